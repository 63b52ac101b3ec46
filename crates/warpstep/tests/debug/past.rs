//! Properties of going backwards, of compiled conditions, and of Ctrl-C.

use std::path::{Path, PathBuf};

use super::control;
use crate::support::{Terminal, fixture, nvcc, run, warpstep};

pub fn program() -> PathBuf {
    nvcc("debug/past.cu", &["-G", "-g"])
}

/// What each group of commands prints, all in one session.
fn outputs(program: &Path, groups: &[Vec<String>]) -> Vec<String> {
    let mut debug = warpstep(&["debug", "-batch", "--host-debugger", "none"]);
    for group in groups {
        group.iter().for_each(|command| _ = debug.args(["-ex", command]));
        debug.args(["-ex", "echo ====\\n"]);
    }
    let ran = run(debug.arg(program)).exits(0);
    assert_eq!(ran.stderr, "");
    ran.stdout.split_terminator("====\n").map(str::to_owned).collect()
}

fn group(commands: &[&str]) -> Vec<String> {
    commands.iter().map(|&command| command.to_owned()).collect()
}

/// Going back visits the places that going forwards did, with the same variables, and so does the replay.
#[test]
fn stepping_is_the_same_both_ways() {
    for (kernel, thread, motion, count) in [
        ("calls", 70, "step", 15),
        ("calls", 70, "next", 5),
        ("calls", 3, "stepi", 60),
        ("branches", 0, "next", 24),
        ("branches", 33, "step", 18),
        ("barriers", 127, "step", 11),
    ] {
        let stop = format!("tbreak {kernel} if blockIdx.x * 64 + threadIdx.x == {thread}");
        let mut groups = vec![group(&[&stop, &format!("run {kernel}")])];
        for motion in [motion, &format!("reverse-{motion}"), motion] {
            (0..count).for_each(|_| groups.extend([group(&["backtrace full"]), group(&[motion])]));
        }
        let states: Vec<_> = outputs(&control(&["-G"]), &groups).into_iter().skip(1).step_by(2).collect();
        assert_eq!(states.len(), 3 * count);
        assert!(states[..=count].windows(2).all(|pair| pair[0] != pair[1]), "{states:#?}");
        for step in 0..count {
            assert_eq!(states[step], states[2 * count - step], "back to {motion} {step} of {kernel}");
            assert_eq!(states[step], states[2 * count + step], "again at {motion} {step} of {kernel}");
        }
    }
}

#[test]
fn a_condition_stops_the_first_thread_that_meets_it() {
    type Holds = fn(i32) -> bool;
    let conditions: [(&str, Holds); 20] = [
        ("i == 71", |i| i == 71),
        ("negative < -30", |i| 20 - i < -30),
        ("negative > 100u", |i| (20 - i) as u32 > 100),
        ("negative / 7 == -3 && negative % 7 == -2", |i| (20 - i) / 7 == -3 && (20 - i) % 7 == -2),
        ("negative >> 2 == -5", |i| (20 - i) >> 2 == -5),
        ("i << 26 < 0", |i| i << 26 < 0),
        ("(char)(i * 5) < 0", |i| ((i * 5) as i8) < 0),
        ("-i * 100000000 > 0", |i| (-i).wrapping_mul(100_000_000) > 0),
        ("third * 3 == 50", |i| i as f32 / 3.0 * 3.0 == 50.0),
        ("third > 10.3333333", |i| f64::from(i as f32 / 3.0) > 10.333_333_3),
        ("!odd && i > 40 || i == 60", |i| i % 2 == 0 && i > 40),
        ("i != 0 && 600 / i == 13", |i| i != 0 && 600 / i == 13),
        ("(i ^ 21 | 64) == 127", |i| (i ^ 21 | 64) == 127),
        ("local[0] == 2025 && local[odd] == -45", |i| i == 45),
        ("wide[t] < -(1L << 37)", |i| i64::from(20 - i) << 33 < -(1 << 37)),
        ("cell->tag < 0", |i| ((i * 1000) as i16) < 0),
        ("cells[i].weight >= 9.1", |i| f64::from(i) * 0.25 >= 9.1),
        ("(*cell).bytes[2] == 10", |i| (i * 7) as u8 == 10),
        ("blockIdx.x == gridDim.x - 1 && threadIdx.z * threadIdx.y == 2 && threadIdx.x == step", |i| i == 69),
        ("i > 30 && (odd ? i : 0) > 50", |i| i > 50 && i % 2 == 1),
    ];
    let source = std::fs::read_to_string(fixture("debug/past.cu")).unwrap();
    let line = 1 + source.lines().position(|line| line.contains("cell->bytes[0] =")).unwrap();
    let mut groups = vec![group(&["tbreak assorted", "run assorted"])];
    for (condition, _) in conditions {
        groups.push(group(&[&format!("tbreak past.cu:{line} if {condition}"), "continue"]));
        groups.extend([group(&["output i"]), group(&["reverse-continue"])]);
    }
    let found: Vec<_> = outputs(&program(), &groups).into_iter().skip(2).step_by(3).collect();
    assert_eq!(found, conditions.map(|(_, holds)| (0..72).find(|&i| holds(i)).unwrap().to_string()));
}

#[test]
fn ctrl_c_shows_where_the_threads_of_a_hung_kernel_are() {
    let mut debug =
        warpstep(&["debug", "-q", "--host-debugger", "none", "-ex", "tbreak hang", "-ex", "run hang"]);
    debug.arg(program()).env("TERM", "xterm");
    let mut terminal = Terminal::start(debug);
    terminal.skip_past("hit Temporary breakpoint 1");
    terminal.skip_past("(warpstep) ");
    terminal.type_keys("tbreak 66 if blockIdx.x == 1\r");
    terminal.skip_past("Temporary breakpoint 2");
    terminal.skip_past("(warpstep) ");
    terminal.type_keys("continue\r");
    terminal.skip_past("hit Temporary breakpoint 2");
    terminal.skip_past("(warpstep) ");
    terminal.type_keys("continue\r");
    terminal.skip_past("Continuing.");
    terminal.type_keys("\x03");
    for shown in ["SIGINT", "Blocks", "barrier", ":67", ":66", "(warpstep) "] {
        terminal.skip_past(shown);
    }
    terminal.type_keys("set confirm off\r");
    terminal.skip_past("\n");
    terminal.skip_past("(warpstep) ");
    terminal.type_keys("quit\r");
    terminal.finish().exits(0);
}
