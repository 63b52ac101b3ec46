//! HIP: its runtime, its findings, and the commands that take its programs. AMD's runtime is never on their path.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::support::{Checked, check, check_python, compile, fixture, generated, hip, hipcc, run, warpstep};

/// With code for three GPUs, in a compressed bundle.
fn optimised() -> PathBuf {
    hipcc(
        "hip/runtime.hip",
        "gfx1100",
        &["-O2", "-w", "--offload-arch=gfx942", "--offload-arch=gfx90a", "--offload-compress"],
    )
}

fn module(target: &str) -> PathBuf {
    let alone: &[&str] = if target == "gfx942" { &["--no-gpu-bundle-output"] } else { &[] };
    hipcc("hip/module.hip", target, &[&["-O2", "--cuda-device-only", "-c"], alone].concat())
}

fn bugs() -> PathBuf {
    hipcc("hip/bugs.hip", "gfx90a", &["-O2", "-g", "-w"])
}

fn line_of(file: &str, mark: &str) -> u64 {
    let text = std::fs::read_to_string(fixture(file)).unwrap();
    text.lines().position(|line| line.ends_with(&format!(" {mark}"))).unwrap() as u64 + 1
}

fn only_finding(checked: &Checked) -> &Value {
    let [finding] = checked.findings() else { panic!("{:#?}", checked.ran) };
    finding
}

#[test]
fn a_correct_program_uses_the_whole_runtime_and_is_clean() {
    let long = "[] [se] x   1 2 3 4 5 6 7, and a format that is longer than any one packet\n";
    let lines = [0, 33, 66]
        .map(|it| format!("thread {it} of seventy: {:5.2} {}\n", f64::from(it) / 4.0, -1i64 << 40));
    let printed = format!("{}{long}{}\ndone\n", lines.concat(), long.len());
    let for_debugging = hipcc("hip/runtime.hip", "gfx1201", &["-O0", "-g", "-w"]);
    for (program, options, target, device) in [
        (optimised(), &[][..], "gfx942", "9.4, waves of 64"),
        (optimised(), &["--arch", "gfx1100"], "gfx1100", "11.0, waves of 32"),
        (optimised(), &["--arch", "gfx90a"], "gfx90a", "9.0, waves of 64"),
        (for_debugging, &[], "gfx1201", "12.0, waves of 32"),
    ] {
        let ran = check(options, program, &[module(target).to_str().unwrap()]).ran.exits(0);
        assert_eq!(ran.stdout, format!("{target} {device}\n{printed}"), "{}", ran.stderr);
    }
}

#[test]
fn findings_have_source_lines_and_hips_words() {
    for (bug, kind, words) in [
        ("overrun", "out-of-bounds", "512-byte device allocation"),
        ("race", "race", "another wave of its block"),
        ("heap", "out-of-bounds", "16-byte device heap allocation"),
        ("assert", "assert", "value > 0"),
        ("print", "uninitialized", "print"),
        ("streams", "race", "hipStreamWaitEvent"),
        ("copy", "out-of-bounds", "hipMemcpy"),
        ("bounds", "api-error", "hipLaunchKernel failed with hipErrorLaunchFailure"),
        ("free", "invalid-free", "hipFree"),
    ] {
        let checked = check(&[], bugs(), &[bug]);
        let finding = only_finding(&checked);
        let shown = &finding["locations"][0];
        assert_eq!(
            (finding["kind"].as_str(), shown["line"].as_u64()),
            (Some(kind), Some(line_of("hip/bugs.hip", bug)))
        );
        assert!(shown["file"].as_str().unwrap().ends_with("hip/bugs.hip"), "{finding:#}");
        assert!(
            checked.ran.stderr.contains(words) && !checked.ran.stderr.contains("cuda"),
            "{}",
            checked.ran.stderr
        );
    }
}

#[test]
fn an_inlined_call_has_both_its_lines_and_a_replay_finds_the_same() {
    let live = check(&[], bugs(), &["overrun"]);
    let frames =
        only_finding(&live)["locations"].as_array().unwrap().iter().filter(|it| it["role"] == "fault");
    let frames: Vec<_> =
        frames.map(|it| (it["function"].as_str().unwrap(), it["line"].as_u64().unwrap())).collect();
    let [inner, outer] = ["overrun", "caller"].map(|mark| line_of("hip/bugs.hip", mark));
    assert_eq!(frames, [("at(int const*, int)", inner), ("shift(int const*, int*)", outer)]);

    let folder = tempfile::tempdir().unwrap();
    let [recording, report, coverage] =
        ["run.wsr", "report.json", "lcov.info"].map(|name| folder.path().join(name));
    run(warpstep(&["record", "-o"]).arg(&recording).arg("--").arg(bugs()).arg("overrun"));
    let replayed =
        run(warpstep(&["check", "--json"]).arg(&report).arg("--coverage").args([&coverage, &recording]));
    assert_eq!(Checked::read(replayed.exits(1), &report).findings(), live.findings());
    assert!(std::fs::read_to_string(coverage).unwrap().contains(&format!("DA:{outer},128\n")));
    assert!(run(warpstep(&["inspect"]).arg(&recording)).exits(0).stdout.contains("shift(int const*, int*)"));
}

#[test]
fn without_lines_a_finding_shows_the_instruction() {
    let ran = check(&[], hipcc("hip/bugs.hip", "gfx1100", &["-O2", "-w"]), &["overrun"]).ran.exits(1);
    for words in ["of the code object in", "global_load_b32", "build with `-g` or `-gline-tables-only`"] {
        assert!(ran.stderr.contains(words), "{}", ran.stderr);
    }
}

#[test]
fn what_cannot_run_is_named() {
    let other = run(warpstep(&["run", "--arch", "gfx942", "--"]).arg(bugs()).arg("race")).exits(125).stderr;
    assert!(other.contains(
        "it has code only for gfx90a; leave out `--arch`, or build it with `--offload-arch=gfx942`"
    ));
    let lacking = run(warpstep(&["run", "--"]).arg(bugs()).arg("lacking")).stderr;
    assert!(lacking.contains("hipIpcGetMemHandle is not supported"), "{lacking}");
    let old = run(warpstep(&["inspect"]).arg(module("gfx906"))).exits(125).stderr;
    assert!(old.contains("it has code only for gfx906"), "{old}");
}

#[test]
fn every_function_of_amds_runtime_is_there_and_survives_null_arguments() {
    let mut nm = Command::new("nm");
    let real = run(nm
        .args(["-D", "--defined-only", "--format=just-symbols"])
        .arg(hip().libraries.join("libamdhip64.so")));
    let names = real.stdout.lines().filter_map(|line| Some(line.split_once('@')?.0));
    // hiprtc is a library of its own, and the last returns a structure.
    let is_wanted = |name: &&str| {
        name.starts_with("hip") && !name.starts_with("hiprtc") && *name != "hipCreateChannelDesc"
    };
    let names: BTreeSet<&str> = names.filter(is_wanted).collect();
    assert!(names.len() > 400);
    let program = compile("every_function", Command::new("cc").arg(fixture("hip/every_function.c")));
    let absent = run(warpstep(&["run", "--"]).arg(program).args(names)).exits(0).stdout;
    // These serve AMD's tracers, and have no status in which to refuse.
    assert_eq!(absent, "hipApiName\nhipGetCmdName\nhipRegisterTracerCallback\n");
}

#[test]
fn inspect_lists_kernels_and_writes_code_objects() {
    let listed = run(warpstep(&["inspect", "--json", "--arch", "gfx1100"]).arg(optimised())).exits(0);
    let module = &serde_json::from_str::<Value>(&listed.stdout).unwrap()["modules"][0];
    assert_eq!((&module["target"], &module["other_targets"][1]), (&"gfx1100".into(), &"gfx942".into()));
    let kernel =
        module["kernels"].as_array().unwrap().iter().find(|it| it["name"] == "_Z10tell_shapePj").unwrap();
    assert_eq!((&kernel["max_threads"][0], &kernel["resources"]["wave_size"]), (&128.into(), &32.into()));
    assert_eq!(kernel["parameters"].as_array().unwrap().len(), 1);
    let text = run(warpstep(&["inspect"]).arg(optimised())).exits(0).stdout;
    assert!(text.contains("first: 4 bytes, managed") && text.contains("steps: 16 bytes"), "{text}");

    let alone = self::module("gfx942");
    let written = warpstep(&["inspect", "--emit", "code-object"]).arg(&alone).output().unwrap();
    assert!(written.stdout == std::fs::read(&alone).unwrap());
    let listing = run(warpstep(&["inspect", "--emit", "asm"]).arg(&alone)).exits(0).stdout;
    assert!(listing.starts_with("fill:\n") && listing.contains("s_endpgm"), "{listing}");
    let cut = run(warpstep(&["inspect"]).arg(generated("cut.co", &written.stdout[..900]))).exits(125).stderr;
    assert!(cut.contains("the code object is cut off"), "{cut}");
}

#[test]
fn damaged_containers_give_errors_and_no_panic() {
    let compressed =
        hipcc("hip/module.hip", "gfx1100", &["-O2", "--cuda-device-only", "-c", "--offload-compress"]);
    for file in [module("gfx942"), module("gfx1100"), compressed] {
        let read = |bytes: &[u8]| {
            let bundle = codeobject::Bundle::parse(bytes)?;
            let parse = |entry| codeobject::CodeObject::parse(String::new(), bundle.contents(entry).to_vec());
            bundle
                .entries
                .iter()
                .map(|entry| Ok(parse(entry)?.kernels.len()))
                .sum::<Result<usize, codeobject::Error>>()
        };
        let mut bytes = std::fs::read(file).unwrap();
        assert_eq!(read(&bytes), Ok(1));
        assert!((0..bytes.len() - 8).step_by(61).all(|length| read(&bytes[..length]).is_err()));
        let mut refused = 0;
        for index in (0..bytes.len()).step_by(3) {
            bytes[index] ^= 0xd5;
            refused += usize::from(read(&bytes).is_err());
            bytes[index] ^= 0xd5;
        }
        assert!(refused > 100, "{refused}");
    }
}

#[test]
fn separately_compiled_code_allocates_with_a_size_that_the_optimiser_has_moved() {
    let other = fixture("hip/module.hip");
    let program = hipcc("hip/linked.hip", "gfx942", &["-O2", "-w", "-fgpu-rdc", other.to_str().unwrap()]);
    assert_eq!(check(&[], program, &[]).ran.exits(0).stdout, "40 41 42 43\n");
}

#[test]
fn the_example_is_right_only_with_waves_of_64() {
    let program =
        hipcc(xtask::root().join("examples/total.hip"), "gfx942", &["-O2", "-g", "--offload-arch=gfx1100"]);
    assert_eq!(check(&[], &program, &[]).ran.exits(0).stdout, format!("{}\n", (0..256).sum::<u32>()));
    let finding = only_finding(&check(&["--arch", "gfx1100"], &program, &[])).clone();
    assert_eq!((&finding["kind"], &finding["locations"][0]["line"]), (&"out-of-bounds".into(), &12.into()));
}

#[test]
fn triton_builds_for_amd_when_the_arch_is_amds() {
    let script = fixture("hip/kernels.py");
    let checked = check_python(&["--arch", "gfx942"], &[script.to_str().unwrap()]);
    assert_eq!(
        checked.ran.stdout,
        format!("hip gfx942 {}.0\n", (0..1000).sum::<u32>()),
        "{}",
        checked.ran.stderr
    );
    let (finding, line) = (only_finding(&checked), line_of("hip/kernels.py", "overrun"));
    assert_eq!((&finding["kind"], &finding["locations"][0]["line"]), (&"out-of-bounds".into(), &line.into()));
}
