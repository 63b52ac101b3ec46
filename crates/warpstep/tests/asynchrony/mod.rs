//! Asynchronous copies, mbarriers, clusters and tensor maps: their results, and the checks on them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Checked, check, fixture, nvcc, run, warpstep};

const HOPPER: [&str; 2] = ["--arch", "sm_90"];

fn build(file: &str, mode: &str) -> PathBuf {
    let arch = if matches!(file, "ampere.cu" | "waits.cu") {
        "-arch=compute_80"
    } else {
        "-gencode=arch=compute_90a,code=compute_90a"
    };
    let flags = [arch, mode, "-w", "-Xcompiler", "-rdynamic", "--device-entity-has-hidden-visibility=false"];
    nvcc(format!("asynchrony/{file}"), &flags)
}

/// What a scenario's marks say about the finding of its bug.
#[derive(Debug, Default)]
struct Bug<'s> {
    kind: &'s str,
    words: &'s str,
    lines: BTreeSet<u64>,
}

impl Bug<'_> {
    fn is(&self, finding: &Value, file: &str) -> bool {
        let places = finding["locations"].as_array().unwrap().iter();
        let own = places.filter(|place| place["file"].as_str().unwrap().ends_with(file));
        let lines: BTreeSet<u64> = own.map(|place| place["line"].as_u64().unwrap()).collect();
        finding["kind"] == self.kind
            && finding["message"].as_str().unwrap().contains(self.words)
            && lines.is_superset(&self.lines)
    }
}

fn scenarios(source: &str) -> BTreeMap<&str, Option<Bug<'_>>> {
    let mut all = BTreeMap::new();
    for (text, line) in source.lines().zip(1..) {
        if let Some(name) = text.strip_prefix("SCENARIO(").and_then(|rest| rest.split([',', ')']).next()) {
            all.insert(name, None);
        }
        let mark = text.trim_start().split_once("  // ").and_then(|(_, mark)| mark.split_once(": "));
        let Some((name, mark)) = mark else { continue };
        let (kind, words) = mark.split_once(' ').unwrap_or((mark, ""));
        let bug: &mut Bug = all.entry(name).or_default().get_or_insert_default();
        (bug.kind, bug.words) = (kind, bug.words.max(words));
        bug.lines.insert(line);
    }
    all
}

fn check_scenarios(file: &str, mode: &str, options: &[&str]) {
    let source = std::fs::read_to_string(fixture("asynchrony").join(file)).unwrap();
    let (all, program, mut complaints) = (scenarios(&source), build(file, mode), Vec::new());
    assert!(all.len() > 15);
    for (name, bug) in all {
        for seed in [&[][..], &["--seed", "5"]] {
            let Checked { ran, .. } = check(&[options, seed].concat(), &program, &[name, "good"]);
            if ran.status != 0 || !ran.stdout.ends_with("PASS\n") {
                complaints.push(format!("{name} {seed:?} isn't clean: {}{}", ran.stdout, ran.stderr));
            }
        }
        let ran = run(warpstep(&["run"]).args(options).arg("--").arg(&program).args([name, "good"]));
        if !ran.stdout.ends_with("PASS\n") {
            complaints.push(format!("{name} doesn't run: {}{}", ran.stdout, ran.stderr));
        }
        let Some(bug) = bug else { continue };
        let bad = check(options, &program, &[name, "bad"]);
        if !bad.findings().iter().any(|finding| bug.is(finding, file)) {
            complaints.push(format!("{name} has no {bug:?}\n{}", bad.ran.stderr));
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn copies_and_mbarriers_are_right_and_their_bugs_are_found() {
    check_scenarios("ampere.cu", "-lineinfo", &[]);
}

#[test]
fn clusters_and_bulk_copies_are_right_and_their_bugs_are_found() {
    check_scenarios("hopper.cu", "-lineinfo", &HOPPER);
}

#[test]
fn a_debug_build_of_clusters_and_bulk_copies_gives_the_same() {
    check_scenarios("hopper.cu", "-G", &HOPPER);
}

#[test]
fn wrong_counts_and_endless_waits_are_found_and_waits_that_end_are_not() {
    ["-lineinfo", "-G"].into_iter().for_each(|mode| check_scenarios("waits.cu", mode, &[]));
}

#[test]
fn a_wait_is_a_deadlock_only_if_neither_the_host_nor_other_work_can_end_it() {
    let (helpers, idlers) = (
        ["thread_with_timeout", "signal", "other_launch"],
        ["nobody", "waiting_threads", "other_stuck_launch"],
    );
    for name in [helpers, idlers].concat() {
        let ran = run(warpstep(&["run", "--"]).arg(build("waits.cu", "-lineinfo")).arg(name)).exits(0);
        let wanted = if idlers.contains(&name) { ("fails\n", true) } else { ("ends\n", false) };
        assert_eq!((&*ran.stdout, ran.stderr.contains("deadlock")), wanted, "{name}: {}", ran.stderr);
    }
}

#[test]
fn only_strict_asks_for_a_proxy_fence_before_a_copy_overwrites_shared_memory() {
    let checked = check(
        &[&HOPPER[..], &["--strict"]].concat(),
        build("hopper.cu", "-lineinfo"),
        &["tile_refilled", "good"],
    );
    let bug = Bug { kind: "race", words: "no proxy fence follows", lines: BTreeSet::new() };
    assert!(checked.findings().iter().any(|finding| bug.is(finding, "hopper.cu")), "{}", checked.ran.stderr);
}

#[test]
fn clusters_give_one_result_for_any_number_of_jobs() {
    for jobs in ["1", "2", "4"] {
        let mut command = warpstep(&["run", "--arch", "sm_90", "--jobs", jobs, "--"]);
        let ran =
            run(command.arg(build("hopper.cu", "-lineinfo")).args(["clusters_in_order", "good"])).exits(0);
        assert_eq!(ran.stdout, "0:1 1:2 2:3 3:4 PASS\n");
    }
}

#[test]
fn tensor_copies_and_cluster_launches_agree_with_the_host() {
    let program = build("tensors.cu", "-lineinfo");
    assert_eq!(run(warpstep(&["run"]).args(HOPPER).arg("--").arg(&program)).exits(0).stdout, "done\n");
    // The program makes some calls fail on purpose.
    let checked = check(&HOPPER, &program, &[]);
    assert_eq!(checked.ran.stdout, "done\n");
    assert!(checked.findings().iter().all(|found| found["kind"] == "api-error"), "{}", checked.ran.stderr);
}

#[test]
fn a_bad_tensor_copy_is_explained() {
    let program = build("tensors.cu", "-lineinfo");
    for (mistake, kind, words) in [
        ("no_map", "invalid-operand", "no valid tensor map"),
        ("wrong_rank", "invalid-operand", "the copy is 3-dimensional"),
        ("odd_column", "invalid-operand", "a multiple of 16 bytes into the tensor's rows, not 4"),
        ("negative_store", "invalid-operand", "negative coordinate"),
        ("map_not_released", "race", "no proxy fence releases"),
        ("map_not_acquired", "race", "no proxy fence acquires"),
        ("tensor_not_fenced", "race", "no proxy fence follows"),
        ("too_tall", "out-of-bounds", "past the end of the 960-byte device allocation"),
    ] {
        let checked = check(&HOPPER, &program, &[mistake]);
        let bug = Bug { kind, words, lines: BTreeSet::new() };
        assert!(bug.is(&checked.findings()[0], "tensors.cu"), "{mistake}: {}", checked.ran.stderr);
    }
    let ran = run(warpstep(&["run"]).args(HOPPER).arg("--").arg(&program).arg("narrow_rows")).exits(125);
    assert!(ran.stderr.contains("narrower than their swizzle are not supported"), "{}", ran.stderr);
}

#[test]
fn the_debugger_goes_both_ways_through_a_cluster() {
    // Each command, with what it must print. A block gets 10 plus its peer's number.
    let script = [
        ("break debugged.cu:14", "Breakpoint 1"),
        ("run", "14\t  outbox[0] ="),
        ("print outbox[0]", "= -1"),
        ("next", "15\t  cluster.sync();"),
        ("print outbox[0]", "= 10"),
        ("delete", ""),
        ("next", "16\t"),
        ("print inbox[0]", "= 11"),
        ("reverse-next", "15\t"),
        ("reverse-next", "14\t"),
        ("print outbox[0]", "= -1"),
        ("watch inbox[0]", "Watchpoint 2"),
        ("continue", "New value = 11\nWritten by thread (0,0,0) of block (1,0,0)"),
        ("continue", "New value = 1\nWritten by thread (0,0,0) of block (0,0,0)"),
        ("delete", ""),
        ("tbreak debugged.cu:15 if blockIdx.x == 2", "breakpoint 3"),
        ("continue", "block (2,0,0)"),
        ("info cuda blocks", "0-1     2      finished"),
        ("print outbox[0] = 99", "= 99"),
        ("continue", "1 2 3 4 11 10 13 99 4 4 4 4 \n"),
    ];
    let mut debug = warpstep(&["debug", "-batch", "--host-debugger", "none", "--arch", "sm_90"]);
    debug.args(script.iter().flat_map(|(command, _)| ["-ex", "echo @@", "-ex", command]));
    let ran = run(debug.arg(build("debugged.cu", "-G"))).exits(0);
    let answers: Vec<&str> = ran.stdout.split("@@").skip(1).collect();
    assert_eq!(answers.len(), script.len(), "{ran:#?}");
    for ((command, wanted), answer) in script.iter().zip(answers) {
        assert!(answer.contains(wanted), "{command}: no {wanted:?} in {answer:?}\n{}", ran.stdout);
    }
}
