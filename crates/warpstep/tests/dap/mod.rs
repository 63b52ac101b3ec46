//! `warpstep dap`, driven by VS Code's own test client. The scenarios are in `sessions.js`.

use std::process::Command;

use crate::debug::{control, crowd};
use crate::support::{Running, fixture, run, warpstep};

fn session(name: &str) {
    let mut node = Command::new("node");
    node.arg(fixture("dap/sessions.js"))
        .arg(name)
        .env("NODE_PATH", xtask::npm::install(&fixture("dap")).unwrap());
    node.env("WARPSTEP", warpstep(&[]).get_program()).env("CONTROL", control(&["-G"])).env("CROWD", crowd());
    node.env("HOSTED", crate::host::program());
    assert_eq!(run(&mut node).exits(0).stdout, "passed\n");
}

macro_rules! sessions {
    ($($name:ident)*) => { $(#[test] fn $name() { session(stringify!($name)) })* };
}

sessions! {
    stepping_both_ways breakpoints data_breakpoints variables console a_million_threads
    pausing findings output_and_exit bad_requests the_extension
    host_code_with_gdb host_code_with_lldb moved_sources a_recording
}

#[test]
fn a_broken_message_ends_the_session_with_a_reason() {
    for (input, reason) in [
        ("hello\r\n\r\n", "no header"),
        ("Content-Length: 99999999999\r\n\r\n", "longer than"),
        ("Content-Length: 5\r\n\r\n{}", "cut short"),
        ("Content-Length: 2\r\n\r\n[]", "not a request"),
    ] {
        let mut adapter = Running::start(&mut warpstep(&["dap"]));
        adapter.send(input);
        let ran = adapter.finish().exits(125);
        assert!(ran.stderr.contains(reason), "{ran:?}");
    }
    assert_eq!(run(&mut warpstep(&["dap"])).exits(0).stdout, "");
}
