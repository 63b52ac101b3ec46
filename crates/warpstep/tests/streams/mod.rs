//! Findings between launches and on the host: races between streams, endless waits, failed calls and leaks.

mod order;
mod probing;
mod signals;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{check, compile, fixture, nvcc, run, warpstep};

const CUDA: &str = "streams/cuda.cu";
const OPENCL: &str = "streams/opencl.cpp";

fn program(source: &str) -> PathBuf {
    match source {
        CUDA => nvcc(CUDA, &["-g", "-lineinfo"]),
        order::SOURCE => order::program(),
        signals::SOURCE => signals::program(),
        _ => compile("queues", Command::new("g++").arg("-g").arg(fixture(source)).arg("-lOpenCL")),
    }
}

/// A place is a line's name in the source, or the name of an OpenCL kernel.
fn is_at(source: &str, location: &Value, place: &str) -> bool {
    let text = fs::read_to_string(fixture(source)).unwrap();
    match (1..).zip(text.lines()).find(|(_, line)| line.ends_with(&format!("// @{place}"))) {
        Some((line, _)) => location["line"] == line && location["file"] == fixture(source).to_str().unwrap(),
        None => source == OPENCL && location["function"] == place,
    }
}

fn assert_clean(source: &str, options: &[&str], arguments: &[&str]) {
    let checked = check(options, program(source), arguments);
    assert!(
        checked.findings().is_empty() && checked.ran.status == 0,
        "{arguments:?}: {}",
        checked.ran.stderr
    );
}

/// The scenario's only finding. Its fix must have none. `places` are the one shown, then a race's other.
fn only_finding(source: &str, options: &[&str], scenario: &str, kind: &str, places: &[&str]) -> Value {
    assert_clean(source, options, &[scenario, "fixed"]);
    let checked = check(options, program(source), &[scenario]);
    let [finding] = checked.findings() else { panic!("{scenario}: {}", checked.ran.stderr) };
    let locations = finding["locations"].as_array().unwrap();
    let shown = [locations.first(), locations.iter().find(|location| location["role"] == "other")];
    let is_placed = places.iter().zip(shown).all(|(place, at)| at.is_some_and(|at| is_at(source, at, place)));
    assert!(finding["kind"] == kind && is_placed && checked.ran.status == 1, "{scenario}: {finding:#}");
    finding.clone()
}

#[test]
fn each_way_to_order_streams_mends_a_race() {
    let scenarios =
        "event event_too_early event_chain stream_synchronize event_synchronize device_synchronize
        stream_query event_query free_synchronizes blocking_copy copy_on_device copy_to_pageable callback
        after_legacy before_legacy through_legacy per_thread two_threads stream_made_later large_program";
    for scenario in scenarios.split_whitespace() {
        only_finding(CUDA, &[], scenario, "race", &["get", "put"]);
    }
}

#[test]
fn any_command_in_the_legacy_stream_joins_the_blocking_ones() {
    let commands = "prefetch prefetches discard attach allocation free fill record wait callback graph upload
        instantiation";
    for command in commands.split_whitespace() {
        only_finding(CUDA, &[], &format!("through_{command}"), "race", &["get", "put"]);
    }
}

#[test]
fn a_copy_between_host_buffers_is_a_wait() {
    for scenario in ["pinned_to_pinned", "pageable_to_registered"] {
        only_finding(CUDA, &[], scenario, "race", &["get", "put"]);
    }
}

#[test]
fn each_kind_of_access_can_race() {
    for (scenario, places) in [
        ("overwritten", ["put", "get"]),
        ("two_values", ["put", "put"]),
        ("atomics", ["get", "add"]),
        ("fill_then_atomic", ["add", "fill"]),
        ("upload", ["get", "upload"]),
        ("download", ["download", "put"]),
        ("symbol", ["symbol", "look_up"]),
        ("staging_buffer", ["unstage", "stage"]),
        ("rows", ["right", "left"]),
        ("two_uploads", ["second", "first"]),
        ("free_in_order", ["free", "get"]),
    ] {
        only_finding(CUDA, &[], scenario, "race", &places);
    }
}

#[test]
fn a_race_names_its_byte_and_both_threads() {
    let finding = only_finding(CUDA, &[], "single_bytes", "race", &["put", "put"]);
    assert_eq!(
        [&finding["object"]["offset"], &finding["thread"], &finding["others"][0]["thread"]],
        [&json!(126), &json!([0, 0, 0]), &json!([63, 0, 0])]
    );
}

#[test]
fn work_may_order_itself_through_flags() {
    for scenario in ["flag_set_earlier", "flag_set_later", "flag_copied", "flag_polled_by_host"] {
        assert_clean(CUDA, &[], &[scenario]);
    }
    assert_clean(CUDA, &[], &["flag_copied", "after the launch"]);
}

#[test]
fn a_wait_that_nothing_can_end_is_a_deadlock() {
    only_finding(CUDA, &[], "setter_queued_behind", "deadlock", &["await"]);
    only_finding(OPENCL, &[], "spins", "deadlock", &["spin"]);
    let ran = run(warpstep(&["run", "--"]).arg(program(CUDA)).arg("setter_queued_behind")).exits(0);
    assert!(ran.stderr.lines().count() == 1 && ran.stderr.contains("deadlock"), "{ran:?}");
}

#[test]
fn a_wait_that_something_may_end_is_no_deadlock() {
    for scenario in ["slow_host", "slow_thread", "slow_callback"] {
        assert_clean(CUDA, &[], &[scenario]);
    }
}

#[test]
fn the_debugger_stops_at_each_kind() {
    for (scenario, kind, place) in [
        ("setter_queued_behind", "deadlock", "while (!*flag) {}"),
        ("event", "race", "stopped in host code"),
        ("bad_launch", "api-error", "stopped in host code"),
    ] {
        let mut debug = warpstep(&["debug", "-batch", "-ex", "run", "-ex", "echo going on\\n", "-ex", "c"]);
        let ran = run(debug.arg("--args").arg(program(CUDA)).arg(scenario)).exits(0);
        let (before, after) = ran.stdout.split_once("going on\n").unwrap();
        assert!(before.contains(place) && after.contains("exited normally"), "{ran:#?}");
        assert_eq!(ran.stderr.matches(&format!("error[{kind}]")).count(), 1, "{ran:#?}");
    }
}

#[test]
fn a_failed_call_is_found_once_at_the_users_line() {
    for (source, scenario, place, error) in [
        (CUDA, "bad_launch", "launch", "cudaErrorInvalidConfiguration"),
        (CUDA, "bad_template_launch", "template", "cudaErrorInvalidConfiguration"),
        (CUDA, "stale_stream", "stale", "cudaErrorInvalidResourceHandle"),
        (OPENCL, "bad_argument", "argument", "CL_INVALID_ARG_INDEX"),
    ] {
        let finding = only_finding(source, &[], scenario, "api-error", &[place]);
        assert!(finding["message"].as_str().unwrap().contains(error), "{finding:#}");
        assert_eq!(run(warpstep(&["run", "--"]).arg(program(source)).arg(scenario)).exits(0).stderr, "");
    }
    only_finding(CUDA, &[], "sticky_error", "trap", &["trap"]);
    assert_clean(CUDA, &[], &["questions"]);
}

#[test]
fn leaks_are_found_on_request() {
    for (source, scenario, place, count) in [
        (CUDA, "leak", "malloc", 2),
        (CUDA, "leak_at_reset", "pinned", 1),
        (CUDA, "leak_in_kernel", "grab", 1),
        (OPENCL, "leak", "buffer", 1),
    ] {
        assert_eq!(only_finding(source, &["--leak-check"], scenario, "leak", &[place])["count"], count);
    }
    assert_clean(CUDA, &["--leak-check"], &["freed_at_exit"]);
}

#[test]
fn the_leak_flag_takes_both_spellings() {
    for (before, after, status) in [
        ("", "--leak-check full", 0),
        ("--leak-check", "", 1),
        ("--leak-check=full", "", 1),
        ("--leak-check full --jobs 1", "", 1),
        ("--leak-check no", "", 0),
    ] {
        let mut command = warpstep(&["check"]);
        command.args(before.split_whitespace()).arg(program(CUDA));
        run(command.arg("flag_set_earlier").args(after.split_whitespace())).exits(status);
    }
}

#[test]
fn opencl_commands_race_unless_something_orders_them() {
    let scenarios =
        "wait_list finish wait_for_events blocking_read release_orders_nothing out_of_order barrier";
    for scenario in scenarios.split_whitespace() {
        let finding = only_finding(OPENCL, &[], scenario, "race", &["get", "put"]);
        assert!(finding["message"].as_str().unwrap().contains("buffer `data`"), "{finding:#}");
    }
    only_finding(OPENCL, &[], "read_too_early", "race", &["read", "put"]);
}
