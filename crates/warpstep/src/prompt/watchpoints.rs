//! `watch`, `rwatch` and `awatch`, and `scheduler-locking`.

use anyhow::{Result, bail};
use debugger::{Breakpoint, Detail, Reason, SchedulerLocking, Style, Touch, WatchKind};
use engine::Access;

use super::breakpoints::split_condition;
use super::commands::expand;
use super::console::{complain, show};
use super::{Prompt, split_word};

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

pub fn show_end(number: u32) {
    show!(
        "\nWatchpoint {number} deleted because the program has left the block in\nwhich its expression is valid."
    );
}

impl Prompt {
    pub(super) fn watch(&mut self, kind: WatchKind, arguments: &str) -> Result<()> {
        let (text, condition) = split_condition(arguments);
        // The location is what is watched in any case.
        let text = match split_word(text) {
            ("-l" | "-location", rest) => rest,
            _ => text,
        };
        if text.is_empty() || condition == Some("") {
            bail!("Argument required (expression to compute).");
        }
        show!("{}", heading(self.debugger.add_watchpoint(text, kind, condition.map(str::to_owned))?));
        Ok(())
    }

    pub(super) fn show_watchpoints(&mut self) -> Result<()> {
        let watchpoints = self.debugger.breakpoints().filter(|breakpoint| breakpoint.watch.is_some());
        let numbers: Vec<_> = watchpoints.map(|watchpoint| watchpoint.number.to_string()).collect();
        if numbers.is_empty() {
            show!("No watchpoints.");
            return Ok(());
        }
        self.show_breakpoints(&numbers.join(" "))
    }

    /// Why the program has stopped, for the reasons that are no breakpoint's.
    pub(super) fn show_cause(&self, reason: &Reason) {
        match reason {
            Reason::Watchpoints(touches) => {
                touches.iter().for_each(|(watchpoint, touch)| self.show_touch(watchpoint, touch))
            }
            Reason::NoHistory { is_cut } => {
                show!("\nNo more reverse-execution history.");
                if *is_cut {
                    show!(
                        "The launch's earlier past was too long to keep, or other work has changed memory since."
                    );
                }
            }
            Reason::LockedOut { has_exited } => {
                let state = if *has_exited { "has exited" } else { "waits for other warps" };
                show!(
                    "\nThe locked thread {state}. Use \"set scheduler-locking step\" to let the others run."
                );
            }
            _ => {}
        }
    }

    fn show_touch(&self, watchpoint: &Breakpoint, touch: &Touch) {
        if let Some(error) = &touch.error {
            complain(&format!(
                "Error in testing the condition of watchpoint {}:\n{error}",
                watchpoint.number
            ));
        }
        let style = Style { detail: Detail::Typed, ..self.settings.style };
        let text = |value| self.debugger.describe(value, style).unwrap_or_else(|error| format!("<{error}>"));
        show!("\n{}\n", heading(watchpoint));
        match &touch.old {
            Some(old) => show!("Old value = {}\nNew value = {}", text(old), text(&touch.new)),
            None => show!("Value = {}", text(&touch.new)),
        }
        let verb = match touch.access {
            Access::Read => "Read",
            Access::Write => "Written",
            Access::Atomic => "Updated atomically",
        };
        let others = match touch.others {
            0 => String::new(),
            count => format!(", and by {count} more of its warp"),
        };
        show!("{verb} by {}{others}.", self.culprit(touch.thread, touch.location.as_ref()));
    }

    pub(super) fn set_scheduler_locking(&mut self, value: &str) -> Result<()> {
        let Ok(name) = expand("", value, LOCKINGS.map(|(name, _)| name)) else {
            bail!("Requires an argument. Valid arguments are off, on, step, replay.");
        };
        let chosen = LOCKINGS.into_iter().filter(|(known, _)| *known == name);
        chosen.for_each(|(_, locking)| self.debugger.set_scheduler_locking(locking));
        Ok(())
    }

    pub(super) fn show_scheduler_locking(&self) {
        for (name, _) in LOCKINGS.iter().filter(|(_, locking)| *locking == self.debugger.scheduler_locking())
        {
            show!("Mode for locking scheduler during execution is \"{name}\".");
        }
    }
}
