//! HIP programs on each of AMD's targets. The `wave_*.gdb` scripts show the commands on one.

use std::path::PathBuf;

use crate::support::{hipcc, run, warpstep};

pub fn program(target: &str, flags: &[&str]) -> PathBuf {
    hipcc("debug/waves.hip", target, flags)
}

/// What each `print` shows.
fn printed(target: &str, flags: &[&str], commands: &str) -> Vec<String> {
    let mut debug = warpstep(&["debug", "-batch", "--host-debugger", "none"]);
    debug.args(commands.split(';').flat_map(|command| ["-ex", command.trim()]));
    let shown = run(debug.arg(program(target, flags))).stdout;
    let values = shown.lines().filter_map(|line| line.strip_prefix('$')?.split_once(" = "));
    values.map(|(_, value)| value.to_owned()).collect()
}

#[test]
fn each_target_has_the_same_variables_in_its_frames_and_its_past() {
    let commands = "tbreak square if value == 140; run calls; next; print product; up; print *point; up; print i;
                    print $_lane; down 2; reverse-finish; print factor; tbreak 35 if i == 143; continue; print orders";
    for (target, lane) in [("gfx90a", "44"), ("gfx942", "44"), ("gfx1100", "12"), ("gfx1201", "12")] {
        let expected = ["19600", "{x = 140, weight = 70}", "140", lane, "4", "6"];
        assert_eq!(printed(target, &["-O0", "-g"], commands), expected, "{target}");
    }
}

#[test]
fn shared_variables_are_found_by_llvms_layout() {
    let commands =
        "break 71; run several; print halves; print grid[3][5]; print letters; print one; print other";
    let expected = ["{0.5, 1.5, 2.5, 3.5, 4.5}", "7", "\"abc\"", "11", "22"];
    assert_eq!(printed("gfx942", &["-O0", "-g"], commands), expected);
    let optimised = printed("gfx1100", &["-O2", "-g"], commands);
    let is_right = |(shown, right): (&String, &str)| shown == right || shown == "<optimized out>";
    assert!(optimised.iter().zip(expected).all(is_right), "{optimised:?}");
}

#[test]
fn a_far_stop_is_reached_in_machine_code_and_has_its_past() {
    let commands =
        "break 78 if i == 4559; run sums; print sum; print out[46]; print out[47]; delete; watch out[20];
                    reverse-continue; print i; print sum; print out[20]; print out[46]";
    let sum = |i: i64| (0..i % 7).map(|k| (k + i) * (k + i)).sum::<i64>();
    let expected = [sum(4559), sum(46 * 97), 0, 1940, sum(1940), 0, 0].map(|value| value.to_string());
    assert_eq!(printed("gfx942", &["-O0", "-g"], commands), expected);
}

#[test]
fn a_failed_assertion_is_one_stop_and_ends_its_launch() {
    let mut debug = warpstep(&["debug", "-batch", "--host-debugger", "none"]);
    debug.args(["run fails", "print $_lane", "continue"].map(|it| ["-ex", it]).as_flattened());
    let ran = run(debug.arg(program("gfx90a", &["-O1", "-g"])));
    assert!(
        ran.stderr.contains("error[assert]") && ran.stderr.matches("error[").count() == 1,
        "{}",
        ran.stderr
    );
    assert_eq!((ran.stdout.clone() + &ran.stderr).matches("Device-side assertion").count(), 1);
    assert!(ran.stdout.contains("$1 = 44") && ran.stdout.contains("[Inferior 1"), "{}", ran.stdout);
}
