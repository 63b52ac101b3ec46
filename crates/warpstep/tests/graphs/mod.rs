//! Graphs, stream capture, pools, virtual memory and several devices.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{check, nvcc, run, warpstep};

const THREE: &[&str] = &["--devices", "3"];

fn program(name: &str) -> PathBuf {
    nvcc(format!("graphs/{name}.cu"), &["-g", "-lineinfo"])
}

/// Those with no bug make wrong calls on purpose, and end with status 3 if another call fails.
fn assert_correct_scenarios_pass(program: &Path, options: &[&str]) {
    let listed = run(warpstep(&["run"]).arg(program)).exits(0).stdout;
    assert!(listed.lines().count() > 10, "{listed}");
    for name in listed.lines().filter(|name| !name.starts_with("bug")) {
        let ran = run(warpstep(&["run"]).args(options).arg(program).arg(name));
        assert!(ran.status == 0 && ran.stderr.is_empty(), "{name}: {ran:#?}");
        let checked = check(options, program, &[name]);
        let is_clean = checked.findings().iter().all(|finding| finding["kind"] == "api-error");
        assert!(is_clean && checked.report["exit_status"] == 0, "{name}: {}", checked.ran.stderr);
    }
}

/// Whether a location has this role, and is the line that ends with this name.
fn is_at(location: &Value, role: &str, name: &str) -> bool {
    let text = fs::read_to_string(location["file"].as_str().unwrap()).unwrap_or_default();
    let line = text.lines().zip(1..).find(|(_, number)| location["line"] == *number);
    location["role"] == role && line.is_some_and(|(line, _)| line.ends_with(&format!("// @{name}")))
}

/// Each row has a scenario, its one finding's kind, a part of the message, and places as `role:name`.
fn assert_bugs_are_found(program: &Path, options: &[&str], bugs: &[[&str; 4]]) {
    for [name, kind, words, places] in bugs {
        let name = format!("bug_{name}");
        let fixed = check(options, program, &[&name, "fixed"]);
        assert!(fixed.findings().is_empty() && fixed.ran.status == 0, "{name}: {}", fixed.ran.stderr);
        let checked = check(options, program, &[&name]);
        let [finding] = checked.findings() else { panic!("{name}: {}", checked.ran.stderr) };
        let locations = finding["locations"].as_array().unwrap();
        let mut places = places.split(' ').map(|place| place.split_once(':').unwrap());
        assert!(
            finding["kind"] == *kind
                && finding["message"].as_str().unwrap().contains(words)
                && places.all(|(role, name)| locations.iter().any(|location| is_at(location, role, name))),
            "{name}: {finding:#}"
        );
    }
}

#[test]
fn graphs_and_captures_work() {
    assert_correct_scenarios_pass(&program("graphs"), &[]);
}

#[test]
fn bugs_in_graphs_are_found_at_their_nodes() {
    let unordered = "in a graph node that nothing orders with it";
    let bugs = [
        ["missing_edge", "race", unordered, "fault:get other:put node:reader node:writer"],
        ["beside_the_host", "race", unordered, "fault:get other:put"],
        ["captured_branches", "race", unordered, "fault:download other:put node:captured"],
        ["graph_and_stream", "race", unordered, "fault:get other:put"],
        ["overrun_in_a_node", "out-of-bounds", "16-byte", "fault:put node:overrun allocated:allocation"],
        ["beside_its_allocation", "race", "races with its allocation", "fault:put other:early"],
        ["after_its_free", "use-after-free", "16-byte", "fault:put freed:freed"],
        ["kept_from_the_last_launch", "uninitialized", "", "fault:scale"],
        ["long_copy", "out-of-bounds", "runs 4 bytes over", "fault:long"],
        ["freed_since_the_capture", "use-after-free", "cudaMemsetAsync", "fault:stale"],
    ];
    assert_bugs_are_found(&program("graphs"), &[], &bugs);
}

#[test]
fn two_nodes_race_exactly_when_no_path_joins_them() {
    let (program, mut races) = (program("graphs"), 0);
    for seed in 1..=40 {
        let checked = check(&[], &program, &["bug_unless_there_is_a_path", &seed.to_string()]);
        let kinds: Vec<_> = checked.findings().iter().map(|finding| finding["kind"].as_str()).collect();
        let expected = if checked.ran.stdout == "1" { vec![] } else { vec![Some("race")] };
        assert_eq!(kinds, expected, "seed {seed}: {}", checked.ran.stderr);
        races += kinds.len();
    }
    assert!((8..32).contains(&races), "{races}");
}

#[test]
fn devices_pools_and_mappings_work() {
    assert_correct_scenarios_pass(&program("devices"), THREE);
}

#[test]
fn bugs_with_devices_pools_and_mappings_are_found() {
    let bugs = [
        ["no_peer_access", "no-access", "on device 0, to which device 1 has no peer access", "fault:put"],
        ["race_across_devices", "race", "on device 0", "fault:get other:put"],
        ["pool_without_access", "no-access", "device 1 has not been granted", "fault:put"],
        ["pool_overrun", "out-of-bounds", "16-byte", "fault:put allocated:pooled"],
        ["pool_after_free", "use-after-free", "16-byte", "fault:put freed:returned"],
        ["past_the_mapping", "out-of-bounds", "where there is no memory", "fault:put allocated:reserved"],
        ["copy_past_the_mapping", "out-of-bounds", "1 byte at offset 2097152", "fault:filled"],
        ["access_not_set", "no-access", "device 0 has not been granted", "fault:put"],
        ["read_only_mapping", "read-only", "mapping", "fault:put"],
        ["unmapped", "use-after-free", "was unmapped", "fault:put freed:unmapped"],
        ["endless_wait", "deadlock", "cuStreamWaitValue32", "fault:waits"],
    ];
    assert_bugs_are_found(&program("devices"), THREE, &bugs);
}

#[test]
fn a_fault_fails_only_its_own_device() {
    let ran = run(warpstep(&["run"]).args(THREE).arg(program("devices")).arg("bug_no_peer_access")).exits(0);
    assert!(ran.stdout == "cudaErrorIllegalAddress\n" && ran.stderr.contains("no-access"), "{ran:?}");
}

/// The rules are those of the CUDA programming guide's table of environment variables.
#[test]
fn the_variable_picks_among_the_devices() {
    let third = "GPU-77617270-7374-6570-2d64-657669636532";
    for (options, visible, expected) in [
        (THREE, None, "10 21 32 "),
        (THREE, Some("2,0"), "32 10 "),
        (THREE, Some("1,7,2"), "21 "),
        (THREE, Some(third), "32 "),
        (THREE, Some(""), ""),
        (&[], Some(""), "10 "),
    ] {
        let mut command = warpstep(&["check"]);
        command.env_remove("CUDA_VISIBLE_DEVICES").envs(visible.map(|list| ("CUDA_VISIBLE_DEVICES", list)));
        assert_eq!(
            run(command.args(options).arg(program("devices")).arg("listing")).exits(0).stdout,
            expected
        );
    }
    let refused = run(&mut warpstep(&["run", "--devices", "17", "true"])).exits(125);
    assert!(refused.stderr.contains("give a number from 1 to 16"), "{refused:?}");
}

#[test]
fn the_debugger_stops_in_a_node_on_the_second_device() {
    let mut command = warpstep(&["debug", "-batch", "--host-debugger", "none", "--devices", "2"]);
    let commands = ["break scale", "run", "cuda device", "continue"];
    command.args(commands.iter().flat_map(|text| ["-ex", text])).arg("--args").arg(program("devices"));
    let shown = run(command.arg("a_graph_across_devices")).exits(0).stdout;
    assert!(shown.contains("\ndevice 1\n") && shown.contains("exited normally"), "{shown}");
}
