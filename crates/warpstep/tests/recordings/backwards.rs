//! Going backwards across launches. `chain` fills `data[i]` with `100 + i`, doubles it twice, and overruns it.

use super::Recorded;

/// The lines that start so, which must be all that do and in this order.
#[track_caller]
fn assert_shows(commands: &[&str], starts: &[&str], expected: &[&str]) {
    let ran = Recorded::scenario(&["chain"], 0).debug(commands).exits(0);
    let shown: Vec<_> =
        ran.stdout.lines().filter(|line| starts.iter().any(|it| line.starts_with(it))).collect();
    assert!(shown == expected && !ran.stderr.contains("diverge"), "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn a_breakpoint_is_found_in_earlier_launches() {
    assert_shows(
        &[
            "run",
            "break 19 if i == 40",
            "rc",
            "p doubled",
            "rc",
            "p doubled",
            "rc",
            "p data[0]",
            "c",
            "p doubled",
            "c",
            "p doubled",
        ],
        &["$", "No more", "first is"],
        &[
            "first is 200",
            "$1 = 560",
            "$2 = 280",
            "No more reverse-execution history.",
            "$3 = -1",
            "$4 = 280",
            "first is 200",
            "$5 = 560",
        ],
    );
}

#[test]
fn a_watchpoint_follows_a_value_to_its_origin() {
    assert_shows(
        &["break 19 if data[0] == 400", "run", "delete", "watch data[3]", "rc", "rc", "rc"],
        &["Old value", "New value"],
        &[
            "Old value = 412",
            "New value = 206",
            "Old value = 206",
            "New value = 103",
            "Old value = 103",
            "New value = -1",
        ],
    );
}

#[test]
fn a_step_goes_from_a_launchs_start_to_the_end_of_the_last() {
    assert_shows(
        &["tbreak show", "run", "reverse-next", "p data[0]", "reverse-step", "p data[0]", "p doubled"],
        &["$"],
        &["$1 = 200", "$2 = 100", "$3 = 200"],
    );
}

#[test]
fn the_end_of_a_recording_can_be_left_backwards() {
    assert_shows(
        &["run", "c", "c", "tbreak fill", "rc", "p value", "kill"],
        &["$", "[Inferior"],
        &["[Inferior 1 (recording) exited normally]", "$1 = 100", "[Inferior 1 (recording) killed]"],
    );
}
