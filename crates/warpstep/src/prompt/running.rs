//! The commands that run the program, and what is said when it stops.

use std::path::Path;

use anyhow::{Context, Result, bail};
use check::Finding;
use debugger::{Detail, Event, Exit, Motion, NO_LINES, NO_VARIABLES, Reason, Style, Value};

use super::console::{complain, show};
use super::inferior::{self, Arguments, Process};
use super::{Prompt, parse_number};
use crate::launcher::signals;
use crate::report;

/// The names of signals 1 to 15. Their numbers are the same on every Linux that we run on.
const SIGNALS: [&str; 15] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE",
    "ALRM", "TERM",
];

impl Prompt {
    pub(super) fn load(&mut self, name: &Path) -> Result<()> {
        let path = inferior::find(name)?;
        self.end_run();
        self.program = Some(path.clone());
        self.listing = Default::default();
        self.debugger.set_executable(move || inferior::modules(&path));
        Ok(())
    }

    pub(super) fn file(&mut self, name: &str) -> Result<()> {
        if name.is_empty() {
            bail!("Argument required (the program to debug).");
        }
        if self.process.is_some() {
            self.confirm("A program is being debugged already. Kill it?")?;
        }
        self.load(Path::new(name.trim_matches(['"', '\''])))
    }

    pub(super) fn run(&mut self, arguments: &str) -> Result<()> {
        let path =
            self.program.clone().context("No executable file specified.\nUse the \"file\" command.")?;
        if self.process.is_some() {
            self.confirm(
                "The program being debugged has been started already.\nStart it from the beginning?",
            )?;
        }
        self.end_run();
        if !arguments.is_empty() {
            self.arguments = Arguments::Shell(arguments.to_owned());
        }
        if self.is_interactive {
            show!("Starting program: {} {}", path.display(), self.arguments);
        }
        let started = Process::start(&path, &self.arguments, &self.opencl, self.debugger.start());
        self.process = Some(started.inspect_err(|_| self.debugger.abandon())?);
        self.go(Motion::Continue).map(drop)
    }

    pub(super) fn proceed(&mut self, arguments: &str) -> Result<()> {
        if !arguments.is_empty() {
            bail!("A count for \"continue\" is not supported. Give the breakpoint a condition instead.");
        }
        if self.is_interactive && self.process.is_some() {
            show!("Continuing.");
        }
        self.go(Motion::Continue).map(drop)
    }

    pub(super) fn step(&mut self, motion: Motion, count: &str) -> Result<()> {
        let count: u32 = if count.is_empty() { 1 } else { parse_number(count)? };
        for _ in 0..count {
            if !self.go(motion)? {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, arguments: &str) -> Result<()> {
        if !arguments.is_empty() {
            bail!("The \"finish\" command does not take any arguments.");
        }
        let (frames, selected) = (self.debugger.frames(), self.debugger.selected_frame());
        if self.is_interactive && selected + 1 < frames.len() {
            show!("Run till exit from {}", self.numbered_frame(selected, &frames[selected]));
        }
        self.go(Motion::Finish).map(drop)
    }

    pub(super) fn kill(&mut self, _: &str) -> Result<()> {
        let title = self.process.as_ref().context("The program is not being run.")?.title();
        self.confirm("Kill the program being debugged?")?;
        self.end_run();
        show!("[{title} killed]");
        Ok(())
    }

    pub(super) fn quit(&mut self, status: &str) -> Result<()> {
        let status = if status.is_empty() { 0 } else { parse_number::<i32>(status)? as u8 };
        if let Some(title) = self.process.as_ref().map(Process::title) {
            self.confirm(&format!(
                "A debugging session is active.\n\n\t{title} will be killed.\n\nQuit anyway?"
            ))?;
        }
        self.status = Some(status);
        Ok(())
    }

    /// The process dies first, or it would complain that its device has gone.
    pub(super) fn end_run(&mut self) {
        (self.process, self.announced, self.is_paused) = (None, None, false);
        self.debugger.abandon();
    }

    /// Runs until the program stops or ends, and says so. The result is whether a step simply ended.
    fn go(&mut self, motion: Motion) -> Result<bool> {
        let call = |prompt: &Prompt| {
            let frames = prompt.debugger.frames();
            (frames.len(), frames.into_iter().next().map(|frame| frame.location.symbol))
        };
        let before = call(self);
        self.debugger.resume(motion)?;
        self.set_paused(false);
        let reason = loop {
            match self.debugger.wait()? {
                Event::Stopped(reason) => break reason,
                Event::Exited(exit) => {
                    self.show_exit(exit);
                    self.end_run();
                    return Ok(false);
                }
                Event::ThreadExited(id) => show!("[CUDA thread {} of block {} exited]", id.thread, id.block),
                Event::Note(note) => report::say(&note),
                Event::Failure(failure) => {
                    self.has_failed = true;
                    report::say(&format!("error: {failure}"));
                }
            }
        };
        let is_step = matches!(reason, Reason::Stepped);
        self.show_stop(reason, before != call(self))?;
        Ok(is_step)
    }

    fn set_paused(&mut self, is_paused: bool) {
        if std::mem::replace(&mut self.is_paused, is_paused) != is_paused {
            self.process.iter().for_each(|process| process.set_paused(is_paused));
        }
    }

    fn show_exit(&self, exit: Exit) {
        let title = self.process.as_ref().map(Process::title).unwrap_or_default();
        match exit {
            Exit::Code(0) => show!("[{title} exited normally]"),
            Exit::Code(code) => show!("[{title} exited with code 0{code:o}]"),
            Exit::Signal(signal) => {
                let name = SIGNALS
                    .get(signal as usize - 1)
                    .map_or_else(|| signal.to_string(), |name| (*name).to_owned());
                show!("\nProgram terminated with signal SIG{name}, {}.", signals::describe(signal));
                show!("The program no longer exists.");
            }
        }
    }

    fn show_stop(&mut self, reason: Reason, is_in_another_call: bool) -> Result<()> {
        match &reason {
            Reason::Finding(finding) => return self.show_finding(finding),
            Reason::Interrupted => show!("\nProgram received signal SIGINT, Interrupt."),
            Reason::Breakpoint { breakpoint, error: Some(error) } => {
                complain(&format!(
                    "Error in testing the condition of breakpoint {}:\n{error}",
                    breakpoint.number
                ));
            }
            _ => {}
        }
        let Some(frame) = self.debugger.frames().into_iter().next() else {
            self.set_paused(true);
            show!("No kernel is running: the program is in host code.");
            return Ok(());
        };
        self.announce_focus();
        match &reason {
            Reason::Breakpoint { breakpoint, .. } => {
                show!(
                    "\nCUDA thread hit {}, {}",
                    super::breakpoints::title(breakpoint),
                    self.frame_heading(&frame, false)
                );
            }
            Reason::Stepped if !is_in_another_call => {}
            Reason::Stepped => show!("{}", self.frame_heading(&frame, false)),
            _ => show!("{}", self.frame_heading(&frame, true)),
        }
        self.show_line_of(&frame);
        if let Reason::Finished(Some(value)) = reason {
            self.show_result(value)?;
        }
        self.hint();
        Ok(())
    }

    fn show_result(&mut self, value: Value) -> Result<()> {
        if value.is_unavailable() {
            show!("Value returned has type: {}. Cannot determine contents", value.ty);
        } else {
            let text =
                self.debugger.describe(&value, Style { detail: Detail::Typed, ..self.settings.style })?;
            show!("Value returned is ${} = {text}", self.debugger.remember(value));
        }
        Ok(())
    }

    /// Selects the frame that the report points to, so that a fault inside `atomicAdd` shows its caller.
    pub(super) fn show_finding(&mut self, finding: &Finding) -> Result<()> {
        report::write(&report::render(finding, None, report::has_colour()));
        let frames = self.debugger.frames();
        let is_shown = |frame: &debugger::Frame| {
            let places = finding.locations.first().zip(frame.location.source.as_ref());
            places.is_some_and(|(shown, own)| {
                shown.line == own.line
                    && Path::new(&shown.file).file_name() == Path::new(&own.file).file_name()
            })
        };
        let index = frames.iter().position(is_shown).unwrap_or(0);
        let Some(frame) = frames.get(index) else {
            show!(
                "The program is stopped in host code, which has no frames here. Use \"continue\" to go on."
            );
            return Ok(());
        };
        self.debugger.select_frame(index)?;
        self.announce_focus();
        show!(
            "{}",
            if index == 0 { self.frame_heading(frame, true) } else { self.numbered_frame(index, frame) }
        );
        self.show_line_of(frame);
        self.hint();
        Ok(())
    }

    /// Says once what `-G` would give.
    fn hint(&mut self) {
        let Some(kernel) = self.debugger.frames().pop().filter(|_| !self.has_hinted) else { return };
        if let Ok(None) = self.debugger.variables(&kernel) {
            self.has_hinted = true;
            complain(&format!(
                "note: {}",
                if kernel.location.source.is_some() { NO_VARIABLES } else { NO_LINES }
            ));
        }
    }
}
