//! The prompt as a person meets it.

use super::control;
use crate::support::{Terminal, warpstep};

fn start(arguments: &[&str]) -> Terminal {
    let mut debug = warpstep(&["debug", "-q", "--args"]);
    debug.arg(control(&["-G"])).args(arguments).env("TERM", "xterm").env("NO_COLOR", "1");
    let mut terminal = Terminal::start(debug);
    terminal.wait_for("(warpstep) ");
    terminal
}

/// Types keys, and waits for their effect and then for the next prompt.
#[track_caller]
fn exchange(terminal: &mut Terminal, keys: &str, effect: &str) {
    terminal.type_keys(keys);
    terminal.skip_past(effect);
    terminal.skip_past("(warpstep) ");
}

#[test]
fn lines_are_edited_recalled_and_repeated() {
    let mut terminal = start(&["calls"]);
    exchange(&mut terminal, "b calls\r", "line 35.");
    exchange(&mut terminal, "r\r", "35\t  int i");
    exchange(&mut terminal, "n\r", "36\t  int a");
    exchange(&mut terminal, "\r", "38\t  Range range");
    // Ctrl-A goes to the start of the line, and the up arrow recalls the last one.
    exchange(&mut terminal, "a * 7\x01p \r", "$1 = 42");
    exchange(&mut terminal, "\x1b[A0\r", "$2 = 420");
    exchange(&mut terminal, "p 1\x03", "Quit");
    terminal.type_keys("q\r");
    terminal.skip_past("Quit anyway? (y or n) ");
    exchange(&mut terminal, "n\r", "Not confirmed.");
    terminal.type_keys("\x04");
    terminal.skip_past("Quit anyway? (y or n) ");
    terminal.type_keys("y\r");
    terminal.finish().exits(0);
}

#[test]
fn tab_completes_commands_places_and_variables() {
    let mut terminal = start(&["calls"]);
    exchange(&mut terminal, "tbr\twid\t\r", "line 24.");
    exchange(&mut terminal, "set cu\tbr\tno\t\r", "set cuda break_on_launch none");
    exchange(&mut terminal, "r\r", "24\t  Range range");
    exchange(&mut terminal, "n\r", "25\t");
    exchange(&mut terminal, "p cen\t + ran\t.h\t\r", "$1 = 1.5");
    exchange(&mut terminal, "i cu\tk\t\r", "calls(int*, int)");
    // A second Tab lists the choices.
    terminal.type_keys("info cuda b\t\t");
    terminal.skip_past("barriers");
    terminal.skip_past("blocks");
}

#[test]
fn a_list_of_commands_is_typed_and_ctrl_c_ends_its_loop() {
    let mut terminal = start(&["branches", "1000000000"]);
    exchange(&mut terminal, "b 56\r", "line 56.");
    for keys in ["commands\r", "silent\r", "echo lap\\n\r", "continue\r"] {
        terminal.type_keys(keys);
        terminal.skip_past("\n");
        terminal.skip_past(">");
    }
    exchange(&mut terminal, "end\r", "\n");
    terminal.type_keys("run\r");
    terminal.skip_past("lap\nlap\nlap\n");
    exchange(&mut terminal, "\x03", "");
    exchange(&mut terminal, "p 6 * 7\r", "$1 = 42");
}

#[test]
fn a_terminal_gets_colour_until_it_is_turned_off() {
    let mut debug = warpstep(&["debug", "-q", "-ex", "break widen", "-ex", "run", "--args"]);
    debug.arg(control(&["-G"])).arg("calls").env("TERM", "xterm").env_remove("NO_COLOR");
    let mut terminal = Terminal::start(debug);
    terminal.skip_past("\x1b[33mwiden\x1b[m (\x1b[36mcentre\x1b[m=0) at \x1b[32mcontrol.cu\x1b[m:24");
    terminal.skip_past("(warpstep) ");
    exchange(&mut terminal, "set style enabled off\r", "\n");
    exchange(&mut terminal, "frame\r", "#0  widen (centre=0) at control.cu:24");
}

#[test]
fn ctrl_c_stops_an_endless_kernel() {
    let mut terminal = start(&["spin"]);
    exchange(&mut terminal, "tbreak spin\r", "line 97.");
    exchange(&mut terminal, "run\r", "hit Temporary breakpoint 1");
    for _ in 0..2 {
        terminal.type_keys("continue\r");
        terminal.skip_past("Continuing.");
        exchange(&mut terminal, "\x03", "Program received signal SIGINT, Interrupt.");
        exchange(&mut terminal, "backtrace\r", "spin<<<(1,1,1),(64,1,1)>>>");
    }
    exchange(&mut terminal, "set confirm off\r", "\n");
    exchange(&mut terminal, "kill\r", "killed]");
    terminal.type_keys("quit 4\r");
    terminal.finish().exits(4);
}

#[test]
fn the_program_reads_the_terminal_and_survives_ctrl_c() {
    let mut terminal = start(&["read"]);
    terminal.type_keys("run\r");
    terminal.skip_past("started\n");
    exchange(&mut terminal, "\x03", "Program received signal SIGINT");
    terminal.type_keys("continue\r");
    terminal.skip_past("Continuing.");
    exchange(&mut terminal, "10\r", "exited with code 012]");
    terminal.type_keys("\x04");
    terminal.finish().exits(0);
}
