//! Races, unset values and synchronisation within a launch.

mod causes;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{check, fixture, nvcc, nvcc_12, run, warpstep};

fn build(file: &str, mode: &str) -> PathBuf {
    let flags = [mode, "-w", "-Xcompiler", "-rdynamic", "--device-entity-has-hidden-visibility=false"];
    nvcc(format!("hazards/{file}"), &flags)
}

fn scenarios(mode: &str) -> PathBuf {
    build("scenarios.cu", mode)
}

fn source(file: &str) -> String {
    std::fs::read_to_string(fixture("hazards").join(file)).unwrap()
}

fn lines(finding: &Value, file: &str) -> BTreeSet<u64> {
    let places = finding["locations"].as_array().unwrap().iter();
    let own = places.filter(|place| place["file"].as_str().unwrap().ends_with(file));
    own.map(|place| place["line"].as_u64().unwrap()).collect()
}

fn kinds(options: &[&str], args: [&str; 2]) -> Vec<String> {
    let checked = check(options, scenarios("-lineinfo"), &args);
    checked.findings().iter().map(|finding| finding["kind"].as_str().unwrap().to_owned()).collect()
}

fn assert_bugs_are_found_and_fixes_are_clean(file: &str) {
    let source = source(file);
    let mut marked: BTreeMap<(&str, &str), BTreeSet<u64>> = BTreeMap::new();
    for (text, line) in source.lines().zip(1..) {
        if let Some(mark) = text.split_once(";  // ").and_then(|(_, mark)| mark.split_once(": ")) {
            marked.entry(mark).or_default().insert(line);
        }
    }
    assert!(marked.len() > 8);
    let mut complaints = Vec::new();
    for mode in ["-lineinfo", "-G"] {
        let program = build(file, mode);
        for (&(kind, name), wanted) in &marked {
            let bad = check(&[], &program, &[name, "bad"]);
            if !bad
                .findings()
                .iter()
                .any(|finding| finding["kind"] == kind && lines(finding, file).is_superset(wanted))
            {
                complaints.push(format!("{name} {mode}: no {kind} at {wanted:?}\n{}", bad.ran.stderr));
            }
            let good = check(&[], &program, &[name, "good"]);
            if good.ran.status != 0 || !good.findings().is_empty() {
                complaints.push(format!("{name} {mode}: the fix isn't clean\n{}", good.ran.stderr));
            }
            let debugged = run(warpstep(&["debug", "-batch", "-ex", "run", "--args"])
                .arg(&program)
                .args([name, "good"]));
            if !debugged.stdout.contains("exited normally") {
                complaints.push(format!("{name} {mode}: the debugger stops in the fix\n{debugged:#?}"));
            }
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn each_bug_is_found_at_its_lines_and_its_fix_is_clean() {
    assert_bugs_are_found_and_fixes_are_clean("scenarios.cu");
}

#[test]
fn a_race_is_a_finding_only_if_it_can_change_a_result() {
    assert_bugs_are_found_and_fixes_are_clean("harmless.cu");
}

#[test]
fn each_way_to_signal_orders_what_it_should() {
    assert_bugs_are_found_and_fixes_are_clean("signals.cu");
}

#[test]
fn volatile_is_a_signal_only_where_it_is_used_as_one() {
    assert_bugs_are_found_and_fixes_are_clean("volatile.cu");
}

#[test]
fn no_race_hides_among_many_accesses_or_in_a_compaction() {
    assert_bugs_are_found_and_fixes_are_clean("many.cu");
}

#[test]
fn strict_reports_harmless_races() {
    for name in ["clamped_in_the_last_round", "two_swap_loops", "one_sum_rounded_two_ways"] {
        let checked = check(&["--strict"], build("harmless.cu", "-lineinfo"), &[name, "good"]);
        assert!(checked.findings().iter().any(|finding| finding["kind"] == "race"), "{name}");
    }
}

#[test]
fn a_guess_does_not_race_with_another_streams_atomics() {
    for mode in ["-lineinfo", "-G"] {
        for name in ["peek_before_a_maximum", "swap_loop_that_may_not_start"] {
            let checked = check(&[], build("harmless.cu", mode), &[name, "good", "streams"]);
            assert_eq!(checked.ran.status, 0, "{name} {mode}: {}", checked.ran.stderr);
        }
    }
}

#[test]
fn a_race_names_both_threads() {
    let checked = check(&[], scenarios("-lineinfo"), &["bytes_of_a_word", "bad"]);
    let [race] = checked.findings() else { panic!("{}", checked.ran.stderr) };
    let mut blocks = [&race["block"][0], &race["others"][0]["block"][0]].map(|block| block.as_u64().unwrap());
    blocks.sort();
    assert_eq!(blocks, [0, 1]);
}

#[test]
fn a_debug_build_shows_unset_scalars() {
    let [bad, good] = ["bad", "good"].map(|which| check(&[], scenarios("-G"), &["unset_scalar", which]));
    assert_eq!(bad.findings()[0]["kind"], "uninitialized", "{}", bad.ran.stderr);
    assert_eq!(good.findings(), &[] as &[Value]);
}

#[test]
fn strict_adds_equal_stores_and_moved_values() {
    for (args, kind) in [(["different_values", "good"], "race"), (["copies_unset", "good"], "uninitialized")]
    {
        assert_eq!(kinds(&[], args), [""; 0]);
        assert!(kinds(&["--strict"], args).iter().any(|found| found == kind), "{args:?}");
    }
}

#[test]
fn only_the_first_nan_is_told_and_only_on_request() {
    assert_eq!(kinds(&[], ["makes_a_nan", "bad"]), [""; 0]);
    assert_eq!(kinds(&["--check-nan"], ["makes_a_nan", "good"]), [""; 0]);
    let checked = check(&["--check-nan"], scenarios("-lineinfo"), &["makes_a_nan", "bad"]);
    let [finding] = checked.findings() else { panic!("{}", checked.ran.stderr) };
    let line =
        source("scenarios.cu").lines().position(|line| line.ends_with("// NOT FINITE")).unwrap() as u64 + 1;
    assert_eq!(
        (finding["kind"].as_str(), lines(finding, "scenarios.cu")),
        (Some("nan"), BTreeSet::from([line]))
    );
}

#[test]
fn a_seed_gives_another_order_and_the_same_one_each_time() {
    let program = scenarios("-lineinfo");
    let order = |options: &[&str]| {
        run(warpstep(&["run"]).args(options).arg("--").arg(&program).args(["prints_its_order", "good"]))
            .exits(0)
            .stdout
    };
    assert_eq!(order(&[]), "00 01 10 11 ");
    let mut orders = BTreeSet::new();
    for seed in (0..12).map(|seed: u32| seed.to_string()) {
        let first = order(&["--seed", &seed, "--jobs", "1"]);
        assert_eq!(first, order(&["--seed", &seed, "--jobs", "3"]));
        assert_eq!(
            first.split_whitespace().collect::<BTreeSet<_>>(),
            BTreeSet::from(["00", "01", "10", "11"])
        );
        orders.insert(first);
    }
    assert!(orders.len() > 3, "{orders:?}");
}

#[test]
fn thrust_and_cub_are_right_and_raise_no_finding() {
    let checked = check(&[], nvcc("hazards/libraries.cu", &["-std=c++17", "-lineinfo", "-arch=sm_80"]), &[]);
    assert_eq!(
        (checked.ran.stdout.as_str(), checked.findings()),
        ("PASS\n", &[][..]),
        "{}",
        checked.ran.stderr
    );
}

#[test]
fn what_libraries_leave_to_the_hardware_is_no_finding_but_a_callers_bug_is() {
    let program = nvcc_12("hazards/library_races.cu", &["-std=c++17", "-arch=sm_52"]);
    assert_eq!(check(&[], &program, &[]).ran.exits(0).stdout, "PASS\n");
    let strict = check(&["--strict", "--checks", "race"], &program, &[]).ran.stderr;
    for kernel in ["collectives", "DeviceRleSweepKernel", "_kernel_agent"] {
        assert!(strict.contains(kernel), "{kernel}: {strict}");
    }
    for (bug, race) in
        [("shuffle", "a write by another lane"), ("overlap", "a write by a thread of another block")]
    {
        let stderr = check(&[], &program, &[bug]).ran.stderr;
        assert!(stderr.contains(&format!("races with {race}")), "{bug}: {stderr}");
    }
}

#[test]
fn cubs_grid_barrier_orders_blocks() {
    for arch in ["-arch=sm_52", "-arch=sm_80"] {
        let program = nvcc_12("hazards/grid_barrier.cu", &["-lineinfo", arch]);
        assert_eq!(check(&[], &program, &[]).ran.exits(0).stdout, "PASS\n");
        assert_eq!(check(&[], &program, &["without"]).findings()[0]["kind"], "race");
    }
}
