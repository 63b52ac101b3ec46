//! AMD's waves: control flow, memory and synchronisation on each target, and the checks by AMD's rules.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{check, fixture, hipcc, run, warpstep};

/// Each target optimised, and one without.
const BUILDS: [(&str, &str); 5] =
    [("gfx90a", "-O2"), ("gfx942", "-O2"), ("gfx1100", "-O2"), ("gfx1201", "-O2"), ("gfx90a", "-O0")];

fn build(name: &str, (target, level): (&str, &str)) -> PathBuf {
    hipcc(format!("waves/{name}.hip"), target, &[level, "-g", "-w"])
}

fn line_of(kernel: &str) -> u64 {
    let text = std::fs::read_to_string(fixture("waves/bugs.hip")).unwrap();
    text.lines().position(|line| line.ends_with(&format!("// {kernel}"))).unwrap() as u64 + 1
}

#[test]
fn correct_kernels_agree_with_the_host_and_are_clean() {
    for way in BUILDS {
        let ran = check(&[], build("correct", way), &[]).ran.exits(0);
        assert_eq!(ran.stdout, "done\n", "{way:?}");
    }
}

#[test]
fn the_debugger_finds_nothing_in_them_either() {
    let ran = run(warpstep(&["debug", "--batch", "-ex", "run", "--args"]).arg(build("correct", BUILDS[0])));
    assert!(ran.stdout.contains("done\n") && ran.stdout.contains("exited normally"), "{ran:#?}");
}

#[test]
fn machine_code_gives_the_same_from_the_first_step() {
    for way in &BUILDS[1..3] {
        let ran = run(warpstep(&["run", "--"]).arg(build("correct", *way)).env("WARPSTEP_NATIVE", "always"));
        assert_eq!(ran.exits(0).stdout, "done\n", "{way:?}");
    }
}

#[test]
fn each_bug_is_found_at_its_line_in_its_thread() {
    for way in BUILDS {
        let program = build("bugs", way);
        for (kernel, kind, thread, other) in [
            ("overrun", "out-of-bounds", 104, None),
            ("lds", "out-of-bounds", 127, None),
            ("scratch", "out-of-bounds", 40, None),
            ("global", "out-of-bounds", 100, None),
            ("stack", "uninitialized", 40, None),
            ("one_store", "race", 1, Some(0)),
            ("two_waves", "race", 104, Some(40)),
            ("relaxed", "race", 0, Some(0)),
            ("unwaited", "race", 0, Some(0)),
        ] {
            let checked = check(&[], &program, &[kernel]);
            let [finding] = checked.findings() else { panic!("{way:?} {kernel}: {:#?}", checked.ran) };
            let id = |thread: u32| json!([thread, 0, 0]);
            let found = (finding["kind"].as_str(), &finding["thread"], &finding["others"][0]["thread"]);
            assert_eq!(
                found,
                (Some(kind), &id(thread), &other.map_or(Value::Null, id)),
                "{way:?} {finding:#}"
            );
            let mut lines = finding["locations"].as_array().unwrap().iter().map(|it| it["line"].as_u64());
            // Unoptimised code copies the register at once, on the load's own line.
            let is_copied = (kernel, way.1) == ("unwaited", "-O0");
            assert!(is_copied || lines.any(|line| line == Some(line_of(kernel))), "{way:?} {finding:#}");
        }
    }
}

#[test]
fn an_instruction_that_is_lacking_is_named_with_its_line() {
    let ran = run(warpstep(&["run", "--"]).arg(build("bugs", BUILDS[1])).arg("lacking")).exits(125);
    let place = format!("bugs.hip:{} (", line_of("lacking"));
    assert!(ran.stderr.contains("can't run `s_rfe_b64` at") && ran.stderr.contains(&place), "{}", ran.stderr);
}
