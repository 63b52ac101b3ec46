//! Expressions that need a terminal, or programs of their own.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Terminal, compile, fixture, nvcc, warpstep};

pub fn program() -> PathBuf {
    nvcc("debug/calls.cu", &["-G"])
}

pub fn opencl_program() -> PathBuf {
    compile("range", Command::new("cc").arg(fixture("debug/range.c")).arg("-lOpenCL"))
}

#[test]
fn ctrl_c_ends_an_endless_call_and_undoes_it() {
    let mut debug = warpstep(&["debug", "-q", "-ex", "tbreak calls.cu:76", "-ex", "run"]);
    debug.arg(program()).env("TERM", "xterm").env("NO_COLOR", "1");
    let mut terminal = Terminal::start(debug);
    terminal.skip_past("(warpstep) ");
    // The greeting shows that the expression has begun.
    terminal.type_keys("print greet(), forever(out)\r");
    terminal.skip_past("hello from thread 0");
    for (keys, effect) in [
        ("\x03", "The call of forever was interrupted at calls.cu:51."),
        ("print out[0]\r", "$1 = 0"),
        ("continue\r", "44 47 50"),
    ] {
        terminal.type_keys(keys);
        terminal.skip_past(effect);
        terminal.skip_past("(warpstep) ");
    }
}

#[test]
fn a_breakpoint_with_no_code_is_pending_only_if_the_user_agrees() {
    let mut debug = warpstep(&["debug", "-q"]);
    debug.env("TERM", "xterm").env("NO_COLOR", "1");
    let mut terminal = Terminal::start(debug);
    for (name, answer) in [("declined", "\r"), ("wanted", "y\r")] {
        terminal.skip_past("(warpstep) ");
        terminal.type_keys(&format!("break {name}\r"));
        terminal.skip_past("Make breakpoint pending on future shared library load? (y or [n]) ");
        terminal.type_keys(answer);
    }
    terminal.skip_past("Breakpoint 1 (wanted) pending.");
}
