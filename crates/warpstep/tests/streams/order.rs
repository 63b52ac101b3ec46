//! What orders commands and what only seems to.

use std::path::PathBuf;

use super::{assert_clean, only_finding};
use crate::recordings::replays_alike_with;
use crate::support::{nvcc, run, warpstep};

pub const SOURCE: &str = "streams/order.cu";

pub fn program() -> PathBuf {
    nvcc(SOURCE, &["-g", "-lineinfo", "-arch=sm_90"])
}

/// Each has a scenario, the lines of its race, and some of the finding's words.
fn assert_races(options: &[&str], races: &[(&str, &[&str], &str)]) {
    for (scenario, places, words) in races {
        let finding = only_finding(SOURCE, options, scenario, "race", places);
        assert!(finding.to_string().contains(words), "{scenario}: {finding:#}");
    }
}

#[test]
fn a_copy_from_pageable_memory_waits_only_for_earlier_work() {
    let lands_later = ("upload_lands_later", &["get", "upload"][..], "may return before its bytes arrive");
    assert_races(&[], &[lands_later, ("upload_waits_first", &["get", "put"], "")]);
}

#[test]
fn only_a_wait_for_a_launch_spares_it_its_footprint() {
    let scenarios = [
        "waits_for_another_stream",
        "waits_for_an_older_event",
        "waits_for_the_legacy_stream",
        "copies_within_the_device",
    ];
    assert_races(&[], &scenarios.map(|scenario| (scenario, &["get", "spread"][..], "")));
}

#[test]
fn a_copy_may_not_overlap_itself() {
    assert_races(
        &[],
        &[("overlapping_copy", &["shift"], "overlap"), ("overlapping_rows", &["rows"], "overlap")],
    );
}

#[test]
fn a_pools_memory_lives_in_its_streams_order() {
    let races: [(_, &[_], _); 3] = [
        ("pool_used_early", &["put", "allocate"], "its allocation by cudaMallocAsync"),
        ("pool_freed_early", &["free", "put"], "the host has not waited for"),
        ("pool_free_is_no_wait", &["get", "put"], ""),
    ];
    assert_races(&[], &races);
}

#[test]
fn work_is_not_ready_at_the_first_query() {
    assert_clean(SOURCE, &[], &["queries"]);
    assert_races(&[], &[("one_query", &["get", "put"], "")]);
    let finding = only_finding(SOURCE, &[], "time_ignored", "api-error", &["time"]);
    assert!(finding["message"].as_str().unwrap().contains("cudaErrorNotReady"), "{finding:#}");
}

#[test]
fn work_is_over_after_a_sleep() {
    assert_clean(SOURCE, &[], &["sleeps_and_asks", "long"]);
    run(warpstep(&["run", "--"]).arg(program()).arg("sleeps_and_asks")).exits(0);
}

#[test]
fn a_dependent_launch_is_ordered_only_by_its_wait() {
    for way in ["streams", "graph"] {
        for name in "reads_early with_no_trigger after_copy two_back with_flag by_event".split_whitespace() {
            assert_races(&[], &[(&format!("{name}_in_{way}"), &["get", "put"], "griddepcontrol.wait")]);
        }
        assert_races(&[], &[(&format!("writes_early_in_{way}"), &["put", "get"], "griddepcontrol.wait")]);
        assert_races(&[], &[(&format!("writes_at_start_in_{way}"), &["put", "get"], "griddepcontrol.wait")]);
        assert_races(&[], &[(&format!("by_completion_event_in_{way}"), &["get", "put"], "")]);
    }
    assert!(replays_alike_with(&program(), &["writes_at_start_in_streams"]));
}

#[test]
fn a_wait_for_a_programmatic_event_is_for_what_precedes_its_trigger() {
    for scenario in ["host_waits_for_trigger", "host_waits_for_start"] {
        assert_races(&[], &[(scenario, &["get", "put"], "")]);
        assert!(replays_alike_with(&program(), &[scenario]), "{scenario}");
    }
}

#[test]
fn atomics_order_launches_only_as_signals() {
    assert_races(&[], &[("counter", &["get", "put"], ""), ("flag_without_release", &["get", "put"], "")]);
}

#[test]
fn atomics_race_outside_their_scope() {
    assert_races(&[], &[("block_scope", &["add", "add"], "covers the device")]);
    assert_races(&["--devices", "2"], &[("device_scope", &["add", "add"], "system scope")]);
}

#[test]
fn no_amount_of_work_hides_a_race() {
    let races: [(_, &[_], _); 3] = [
        ("long_ago", &["get", "put"], ""),
        ("one_of_many_readers", &["put", "get"], ""),
        ("columns", &["column", "column"], ""),
    ];
    assert_races(&[], &races);
}

#[test]
fn two_mappings_of_one_memory_race() {
    assert_races(&[], &[("two_mappings", &["get", "put"], "mapping")]);
}
