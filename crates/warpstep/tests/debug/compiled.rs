//! Long runs go through machine code. What they show must be what the interpreter does, and the host's arithmetic.

use super::steady;
use crate::support::{fixture, nvcc, run, warpstep};

/// The transcript, which must be the same without machine code. `@word` is the line with that comment.
fn transcript(flag: &str, commands: &str) -> String {
    let source = std::fs::read_to_string(fixture("debug/compiled.cu")).unwrap();
    let comments =
        source.lines().zip(1..).filter_map(|(text, line)| Some((text.split_once("; // ")?.1, line)));
    let commands = comments.fold(commands.to_owned(), |text, (word, line)| {
        text.replace(&format!("@{word}"), &format!("{line}"))
    });
    let [interpreted, hot, eager] = ["never", "hot", "always"].map(|native| {
        let mut debug = warpstep(&["debug", "-batch", "--host-debugger", "none"]);
        debug.args(commands.split(';').flat_map(|command| ["-ex", command.trim()]));
        let ran = run(debug.env("WARPSTEP_NATIVE", native).arg(nvcc("debug/compiled.cu", &[flag])));
        steady(&(ran.stdout + &ran.stderr))
    });
    assert_eq!(interpreted, hot);
    assert_eq!(interpreted, eager);
    interpreted
}

fn printed(transcript: &str) -> Vec<i64> {
    let values = transcript.lines().filter_map(|line| line.strip_prefix('$')?.split_once(" = "));
    values.map(|(_, value)| value.parse().unwrap()).collect()
}

fn product(row: i64, column: i64) -> i64 {
    (0..96).map(|k| (row * 96 + k) % 13 * ((k * 96 + column) % 13)).sum()
}

#[test]
fn a_far_stop_has_its_variables_its_past_and_its_writers() {
    let shown = transcript(
        "-G",
        "break compiled.cu:@product if row == 85 && column == 70; run multiply; print sum; print unused; info locals;
         print c[70 * 96 + 3]; who-wrote c[70 * 96 + 3]; print c[95 * 96 + 80]; reverse-next; reverse-next; reverse-next;
         info locals; delete; watch c[40 * 96 + 9]; reverse-continue; print c[70 * 96 + 3]; print sum; delete;
         watch c[95 * 96 + 95]; continue; print c[95 * 96 + 95]; continue",
    );
    let expected = [product(85, 70), 85070, product(70, 3), 0, 0, product(40, 9), product(95, 95)];
    assert_eq!(printed(&shown), expected, "{shown}");
    assert!(
        shown.contains("thread (3,6,0) of block (0,4,0)") && shown.contains("exited normally"),
        "{shown}"
    );
}

#[test]
fn optimised_code_stops_where_it_would_have() {
    let shown = transcript(
        "-lineinfo",
        "break compiled.cu:@product if blockIdx.x == 4 && blockIdx.y == 5; run multiply; reverse-stepi 300;
         info cuda warps; delete; continue",
    );
    assert!(shown.contains("block (4,5,0)") && shown.contains("exited normally"), "{shown}");
}

#[test]
fn findings_stop_lanes_that_have_parted() {
    let shown = transcript(
        "-G",
        "run orbits; print i; print length; print *total; info cuda lanes; who-wrote lengths[999 * 37 % 2048];
         reverse-step 5; backtrace full; continue; print i; info cuda lanes; continue",
    );
    let orbit = |i: i64| {
        let next = |&n: &i64| (n != 1).then(|| if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
        std::iter::successors(Some(i + 1), next).count() as i64 - 1
    };
    assert!(matches!(printed(&shown)[..], [1500, length, _, 1702] if length == orbit(1500)), "{shown}");
    assert!(shown.contains("error[out-of-bounds]") && shown.contains("error[race]"), "{shown}");
}

#[test]
fn without_checks_only_faults_stop() {
    let mut debug = warpstep(&["debug", "-batch", "--no-checks", "--host-debugger", "none"]);
    let ran =
        run(debug.args(["-ex", "run orbits", "-ex", "continue"]).arg(nvcc("debug/compiled.cu", &["-G"])));
    let shown = ran.stdout + &ran.stderr;
    assert!(shown.contains("error[out-of-bounds]") && shown.contains("[Inferior 1"), "{shown}");
    assert!(!shown.contains("error[race]"), "{shown}");
}

#[test]
fn one_long_block_keeps_its_variables_across_snapshots() {
    let shown = transcript(
        "-G",
        "break compiled.cu:@rare if lap == 55999 && threadIdx.x == 33; run grind; print value; print first;
         condition 1 lap == 20999 && threadIdx.x == 33; reverse-continue; print value; print first; delete; continue",
    );
    let after =
        |laps: u32| i64::from((0..laps).fold(33u32, |value, _| value.wrapping_mul(5).wrapping_add(1)));
    assert_eq!(printed(&shown), [after(56000), 231, after(21000), 231], "{shown}");
}
