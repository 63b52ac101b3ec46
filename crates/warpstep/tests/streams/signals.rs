//! What a flag between two launches orders, and what it doesn't.

use std::path::PathBuf;

use super::{assert_clean, is_at};
use crate::recordings::replays_alike_with;
use crate::support::{check, nvcc};

pub const SOURCE: &str = "streams/signals.cu";

pub fn program() -> PathBuf {
    nvcc(SOURCE, &["-g", "-lineinfo", "-arch=sm_90"])
}

/// Every finding is a race between the two lines. Which is shown first goes by which launch ends last.
fn assert_race(scenario: &str, places: [&str; 2]) {
    assert_clean(SOURCE, &[], &[scenario, "fixed"]);
    let checked = check(&[], program(), &[scenario]);
    let is_right = |finding: &serde_json::Value| {
        let has = |place| finding["locations"].as_array().unwrap().iter().any(|at| is_at(SOURCE, at, place));
        finding["kind"] == "race" && places.into_iter().all(has)
    };
    assert!(matches!(checked.findings(), [only] if is_right(only)), "{scenario}: {}", checked.ran.stderr);
}

#[test]
fn a_flag_orders_only_what_precedes_it_with_what_follows_the_wait() {
    for (scenario, places) in [
        ("after_release", ["go_on", "consume"]),
        ("before_acquire", ["produce", "peek"]),
        ("no_barrier", ["produce", "consume"]),
        ("other_tile", ["produce", "consume"]),
        ("last_block", ["produce_all", "consume"]),
        ("slot", ["send", "receive"]),
        ("copy_in_flight", ["bulk", "consume"]),
    ] {
        assert_race(scenario, places);
        assert_race(&format!("{scenario}_awaited"), places);
    }
    assert_race("no_end_barrier", ["exchange", "refill"]);
    assert_race("copy_past_trigger", ["load", "refill"]);
}

#[test]
fn a_flag_that_a_later_command_sets_orders_only_what_follows_the_wait() {
    for scenario in ["flag_by_kernel", "flag_by_kernel_awaited", "flag_by_fill", "flag_by_fill_awaited"] {
        assert_race(scenario, ["peek", "peek"]);
    }
}

#[test]
fn order_passes_through_other_threads_launches_and_the_host() {
    for scenario in ["relays", "ring", "lock", "unfenced", "rally", "through_host"] {
        assert_clean(SOURCE, &[], &[scenario]);
    }
}

#[test]
fn a_replay_finds_the_same() {
    for arguments in [&["other_tile"][..], &["slot"], &["no_end_barrier"], &["slot_awaited", "fixed"]] {
        assert!(replays_alike_with(&program(), arguments), "{arguments:?}");
    }
}
