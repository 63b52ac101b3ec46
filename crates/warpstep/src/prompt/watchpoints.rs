//! `watch`, `rwatch` and `awatch`, and `scheduler-locking`.

use anyhow::{Result, bail};
use debugger::{Breakpoint, Detail, Reason, SchedulerLocking, Style, Touch, WatchKind};
use engine::Access;

use super::output::{complain, show};
use super::state::Prompt;
use super::words::{expand, split_condition, split_word};
use super::{breakpoints, naming};

const LOCKINGS: [(&str, SchedulerLocking); 4] = [
    ("off", SchedulerLocking::Off),
    ("on", SchedulerLocking::On),
    ("replay", SchedulerLocking::Replay),
    ("step", SchedulerLocking::Step),
];

/// For messages, and for the table of breakpoints.
pub fn names(kind: WatchKind) -> (&'static str, &'static str) {
    match kind {
        WatchKind::Write => ("Watchpoint", "watchpoint"),
        WatchKind::Read => ("Read watchpoint", "read watchpoint"),
        WatchKind::Access => ("Access (read/write) watchpoint", "acc watchpoint"),
    }
}

fn heading(watchpoint: &Breakpoint) -> String {
    let name = watchpoint.watch.as_ref().map_or("", |watch| names(watch.kind).0);
    format!("{name} {}: {}", watchpoint.number, watchpoint.written)
}

pub fn show_watchpoint_end(prompt: &Prompt, number: u32) {
    show!(
        prompt,
        "\nWatchpoint {number} deleted because the program has left the block in\nwhich its expression is valid."
    );
}

pub fn watch(prompt: &mut Prompt, kind: WatchKind, arguments: &str) -> Result<()> {
    let (text, condition) = split_condition(arguments);
    // The location is what is watched in any case.
    let text = match split_word(text) {
        ("-l" | "-location", rest) => rest,
        _ => text,
    };
    if text.is_empty() || condition == Some("") {
        bail!("Argument required (expression to compute).");
    }
    show!(
        prompt,
        "{}",
        heading(prompt.session.debugger.add_watchpoint(text, kind, condition.map(str::to_owned))?)
    );
    Ok(())
}

pub fn show_watchpoints(prompt: &mut Prompt) -> Result<()> {
    let watchpoints = prompt.session.debugger.breakpoints().filter(|breakpoint| breakpoint.watch.is_some());
    let numbers: Vec<_> = watchpoints.map(|watchpoint| watchpoint.number.to_string()).collect();
    if numbers.is_empty() {
        show!(prompt, "No watchpoints.");
        return Ok(());
    }
    breakpoints::show_breakpoints(prompt, &numbers.join(" "))
}

/// Why the program has stopped, for the reasons that are no breakpoint's.
pub fn show_cause(prompt: &Prompt, reason: &Reason) {
    match reason {
        Reason::Watchpoints(touches) => {
            touches.iter().for_each(|(watchpoint, touch)| show_touch(prompt, watchpoint, touch))
        }
        Reason::NoHistory { is_cut } => {
            show!(prompt, "\nNo more reverse-execution history.");
            if *is_cut {
                show!(
                    prompt,
                    "The launch's earlier past was too long to keep, or other work has changed memory since."
                );
            }
        }
        Reason::LockedOut { has_exited } => {
            let state = if *has_exited { "has exited" } else { "waits for other warps" };
            show!(
                prompt,
                "\nThe locked thread {state}. Use \"set scheduler-locking step\" to let the others run."
            );
        }
        _ => {}
    }
}

fn show_touch(prompt: &Prompt, watchpoint: &Breakpoint, touch: &Touch) {
    if let Some(error) = &touch.error {
        complain(&format!("Error in testing the condition of watchpoint {}:\n{error}", watchpoint.number));
    }
    let style = Style { detail: Detail::Typed, ..prompt.state.settings.style };
    let text = |value| prompt.inspector().describe(value, style).unwrap_or_else(|error| format!("<{error}>"));
    show!(prompt, "\n{}\n", heading(watchpoint));
    match &touch.old {
        Some(old) => show!(prompt, "Old value = {}\nNew value = {}", text(old), text(&touch.new)),
        None => show!(prompt, "Value = {}", text(&touch.new)),
    }
    let verb = match touch.access {
        Access::Read => "Read",
        Access::Write => "Written",
        Access::Atomic => "Updated atomically",
    };
    let others = match touch.others {
        0 => String::new(),
        count if prompt.inspector().has_waves() => format!(", and by {count} more of its wave"),
        count => format!(", and by {count} more of its warp"),
    };
    show!(prompt, "{verb} by {}{others}.", naming::culprit(prompt, touch.thread, touch.location.as_ref()));
}

pub fn set_scheduler_locking(prompt: &mut Prompt, value: &str) -> Result<()> {
    let Ok(name) = expand("", value, LOCKINGS.map(|(name, _)| name)) else {
        bail!("Requires an argument. Valid arguments are off, on, step, replay.");
    };
    let chosen = LOCKINGS.into_iter().filter(|(known, _)| *known == name);
    chosen.for_each(|(_, locking)| prompt.session.debugger.set_scheduler_locking(locking));
    Ok(())
}

pub fn show_scheduler_locking(prompt: &Prompt) {
    for (name, _) in
        LOCKINGS.iter().filter(|(_, locking)| *locking == prompt.session.debugger.scheduler_locking())
    {
        show!(prompt, "Mode for locking scheduler during execution is \"{name}\".");
    }
}
