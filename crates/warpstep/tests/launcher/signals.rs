//! Signals reach the program once, and always end the run.

use std::os::unix::process::CommandExt;

use rustix::process::{Signal, kill_process_group};

use super::{run_steps, script, subject};
use crate::support::{Checked, Running, Terminal, run, warpstep};

const CAUGHT: [Signal; 6] =
    [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];

#[test]
fn a_signal_arrives_once_whether_sent_to_warpstep_or_to_its_group() {
    for to_group in [false, true] {
        let mut running = Running::start(run_steps(&["catch", "pause"]).process_group(0));
        assert_eq!(running.line(), "paused");
        for signal in CAUGHT {
            if to_group {
                kill_process_group(running.pid(), signal).unwrap()
            } else {
                running.signal(signal)
            }
            assert_eq!(running.line(), "signal");
        }
        // Signals are passed on lowest first, so any repeat would come before this one.
        running.signal(Signal::WINCH);
        assert_eq!(running.finish().exits(0).stdout, "last\n");
    }
}

#[test]
fn ctrl_c_on_a_terminal_arrives_once_and_the_program_can_read_there() {
    let mut terminal = Terminal::start(run_steps(&["read", "kernel", "catch", "pause"]));
    terminal.type_keys("\n");
    terminal.wait_for("42\npaused\n");
    terminal.type_keys("\x03");
    terminal.wait_for("signal\n");
    terminal.signal(Signal::WINCH);
    assert_eq!(terminal.finish().exits(0).stdout.matches("signal\n").count(), 1);
}

#[test]
fn ctrl_c_ends_an_endless_kernel_and_keeps_the_findings() {
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut command = warpstep(&["check", "--json"]);
    command.arg(report.path()).arg("--").arg(subject()).args(["bug", "endless", "sync"]);
    let mut terminal = Terminal::start(command);
    terminal.wait_for("running\n");
    terminal.type_keys("\x03");
    let checked = Checked::read(terminal.finish().exits(1), report.path());
    assert_eq!(checked.findings().len(), 1);
    assert_eq!(checked.report["exit_status"], 128 + 2);
    assert_eq!(checked.report["complete"], false);
}

#[test]
fn a_signal_ends_an_endless_kernel() {
    for mut command in [run_steps(&["endless", "sync"]), script(&["run"], r#""$0" endless sync; true"#)] {
        let mut running = Running::start(&mut command);
        assert_eq!(running.line(), "running");
        running.signal(Signal::TERM);
        running.finish().exits(128 + 15);
    }
}

#[test]
fn the_kernel_of_a_test_that_timed_out_does_not_outlive_the_run() {
    let kill_it = r#""$0" pid endless sync | { read -r pid; read -r _; kill -9 "$pid"; }; "$0" kernel"#;
    let ran = run(&mut script(&["run"], kill_it)).exits(0);
    assert_eq!(ran.stdout, "42\n");
    assert!(ran.stderr.contains("stopped the kernel `endless("), "{}", ran.stderr);
}
