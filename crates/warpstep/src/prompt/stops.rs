//! What is said when the program stops or ends.

use anyhow::Result;
use check::Finding;
use debugger::{Detail, Event, Exit, Reason, Style, Value};
use session::launcher::signals;

use super::output::{complain, show, write_raw};
use super::state::Prompt;
use super::{breakpoints, examine, host, listing, naming, overview, stack, watchpoints};
use crate::{recordings, report};

/// The names of signals 1 to 15. Their numbers are the same on every Linux that we run on.
const SIGNALS: [&str; 15] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE",
    "ALRM", "TERM",
];

/// A thread's count of frames, and its innermost function.
pub type Call = (usize, Option<String>);

fn signal_number(name: &str) -> Option<i32> {
    SIGNALS
        .iter()
        .zip(1..)
        .find(|(known, _)| name.strip_prefix("SIG") == Some(known))
        .map(|(_, number)| number)
}

pub fn current_call(prompt: &Prompt) -> Call {
    let frames = prompt.inspector().frames();
    (frames.len(), frames.into_iter().next().map(|frame| frame.location.symbol))
}

/// As GDB names the program.
pub fn inferior(prompt: &Prompt) -> String {
    let process = prompt.session.pid().map(|pid| format!("process {pid}"));
    format!("Inferior 1 ({})", process.as_deref().unwrap_or("recording"))
}

/// A step that ends in the call that it was in `before` doesn't name it.
pub fn show_event(prompt: &mut Prompt, event: Event, before: Option<&Call>) -> Result<()> {
    match event {
        Event::Stopped(reason) => {
            let output = prompt.session.debugger.take_output();
            match prompt.session.debugger.recording() {
                Some(_) => write_raw(recordings::harmless(&output).as_bytes()),
                None => write_raw(&output),
            }
            let is_silent = prompt.state.lists.note_stop(prompt.session.debugger.stopped_by());
            let is_plain =
                matches!(reason, Reason::Stepped | Reason::Launched | Reason::Breakpoint { error: None, .. });
            if !(is_silent || is_plain && prompt.state.is_embedded) {
                show_stop(prompt, reason, before != Some(&current_call(prompt)))?;
            }
        }
        Event::Exited(exit) => {
            prompt.state.announced = None;
            show_exit(prompt, exit);
        }
        Event::ThreadExited(_) if prompt.inspector().model().is_some() => {
            show!(prompt, "[The {} thread has left its region]", naming::model_name(prompt))
        }
        Event::ThreadExited(id) => {
            show!(
                prompt,
                "[{} thread {} of block {} exited]",
                naming::model_name(prompt),
                id.thread,
                id.block
            )
        }
        Event::Yielded => {}
        Event::WatchpointEnded(number) => watchpoints::show_watchpoint_end(prompt, number),
        Event::Note(note) => report::say(&note),
        Event::Failure(failure) => {
            prompt.state.has_failed = true;
            report::say(&format!("error: {failure}"));
        }
    }
    Ok(())
}

fn show_exit(prompt: &Prompt, exit: Exit) {
    let title = inferior(prompt);
    match exit {
        _ if prompt.session.debugger.recording().is_some_and(|recording| recording.ending.is_none()) => {
            show!(prompt, "[{title} is cut off here]")
        }
        Exit::Code(0) => show!(prompt, "[{title} exited normally]"),
        Exit::Code(code) => show!(prompt, "[{title} exited with code 0{code:o}]"),
        Exit::Signal(signal) => {
            let name = SIGNALS
                .get(signal as usize - 1)
                .map_or_else(|| signal.to_string(), |name| (*name).to_owned());
            show!(prompt, "\nProgram terminated with signal SIG{name}, {}.", signals::describe(signal));
            show!(prompt, "The program no longer exists.");
        }
    }
}

fn show_stop(prompt: &mut Prompt, reason: Reason, is_in_another_call: bool) -> Result<()> {
    match &reason {
        Reason::Finding(finding) => return show_finding(prompt, finding),
        Reason::Interrupted => show!(prompt, "\nProgram received signal SIGINT, Interrupt."),
        Reason::Breakpoint { breakpoint, error: Some(error), .. } => {
            complain(&format!(
                "Error in testing the condition of breakpoint {}:\n{error}",
                breakpoint.number
            ));
        }
        _ => {}
    }
    if show_host_stop(prompt, &reason)? {
        return Ok(());
    }
    let selected = prompt.inspector().selected_frame();
    let Some(frame) = prompt.inspector().frames().into_iter().nth(selected) else {
        show!(prompt, "No kernel is running: the program is in host code.");
        return Ok(());
    };
    naming::announce_focus(prompt);
    match &reason {
        Reason::Breakpoint { breakpoint, lanes, .. }
            if let Ok(survey) = prompt.inspector().survey()
                && survey.focus.is_in_wave =>
        {
            let lanes = debugger::Spans::of(&Vec::from_iter(lanes.lanes().map(|lane| lane as u64)));
            show!(
                prompt,
                "\nThread {} \"{}\" hit {}, with {}, {}",
                survey.focus.own_wave_number(),
                debuginfo::qualified_name(survey.kernel()),
                breakpoints::title(breakpoint),
                if lanes.count() == 1 {
                    format!("lane {}", lanes.first())
                } else {
                    format!("lanes [{}]", super::table::numbers(&lanes))
                },
                stack::frame_heading(prompt, &frame, false)
            );
        }
        Reason::Breakpoint { breakpoint, .. } => {
            show!(
                prompt,
                "\n{} thread hit {}, {}",
                naming::model_name(prompt),
                breakpoints::title(breakpoint),
                stack::frame_heading(prompt, &frame, false)
            );
        }
        Reason::Watchpoints(_) | Reason::NoHistory { .. } | Reason::LockedOut { .. } => {
            watchpoints::show_cause(prompt, &reason);
            let numbered = (selected > 0).then(|| stack::numbered_frame(prompt, selected, &frame));
            show!(prompt, "{}", numbered.unwrap_or_else(|| stack::frame_heading(prompt, &frame, true)));
        }
        Reason::Stepped if !is_in_another_call => {}
        Reason::Stepped | Reason::Launched => {
            show!(prompt, "{}", stack::frame_heading(prompt, &frame, false))
        }
        _ => show!(prompt, "{}", stack::frame_heading(prompt, &frame, true)),
    }
    listing::show_line_of(prompt, &frame);
    examine::show_displays(prompt);
    if matches!(reason, Reason::Interrupted) {
        overview::show_threads(prompt);
    }
    if let Reason::Finished(Some(value)) = reason {
        show_result(prompt, value)?;
    }
    hint(prompt);
    Ok(())
}

fn show_result(prompt: &mut Prompt, value: Value) -> Result<()> {
    if value.is_unavailable() {
        show!(prompt, "Value returned has type: {}. Cannot determine contents", value.ty);
    } else {
        let text = prompt
            .inspector()
            .describe(&value, Style { detail: Detail::Typed, ..prompt.state.settings.style })?;
        show!(prompt, "Value returned is ${} = {text}", prompt.session.debugger.remember(value));
    }
    Ok(())
}

/// The session has selected the frame that the report points to.
pub fn show_finding(prompt: &mut Prompt, finding: &Finding) -> Result<()> {
    report::write(&report::render(prompt.sources(), finding, None, Default::default(), report::has_colour()));
    let (frames, index) = (prompt.inspector().frames(), prompt.inspector().selected_frame());
    let Some(frame) = frames.get(index) else {
        let advice = match prompt.session.debugger.debugs_host() {
            true => ". Use \"backtrace\" to see where, or",
            false => ", which has no frames here. Use",
        };
        show!(prompt, "The program is stopped in host code{advice} \"continue\" to go on.");
        return Ok(());
    };
    naming::announce_focus(prompt);
    show!(
        prompt,
        "{}",
        if index == 0 {
            stack::frame_heading(prompt, frame, true)
        } else {
            stack::numbered_frame(prompt, index, frame)
        }
    );
    listing::show_line_of(prompt, frame);
    overview::show_rival(prompt);
    examine::show_displays(prompt);
    hint(prompt);
    Ok(())
}

/// Says once what `-G` would give.
fn hint(prompt: &mut Prompt) {
    let Some(kernel) = prompt.inspector().frames().pop().filter(|_| !prompt.state.has_hinted) else {
        return;
    };
    if let Ok(None) = prompt.inspector().variables(&kernel) {
        prompt.state.has_hinted = true;
        let advice = match kernel.location.source {
            _ if prompt.inspector().model().is_some() => "Build the program with -g for lines and variables.",
            Some(_) => prompt.inspector().advice().1,
            None => prompt.inspector().advice().0,
        };
        complain(&format!("note: {advice}"));
    }
}

/// Shows a stop that has no kernel in focus. The result is whether it has host frames to show.
fn show_host_stop(prompt: &mut Prompt, reason: &Reason) -> Result<bool> {
    if prompt.session.debugger.selected_host_frame().is_none() {
        prompt.state.host.call = None;
        return Ok(false);
    }
    let frames = prompt.host().frames().inspect_err(|why| complain(&why.to_string())).unwrap_or_default();
    let Some(innermost) = frames.first() else { return Ok(false) };
    let is_same_call = prompt.state.host.call == Some((frames.len(), innermost.function.clone()));
    if prompt.state.announced.take().is_some() {
        show!(prompt, "[Switching focus to host code]");
    }
    match reason {
        Reason::Breakpoint { breakpoint, .. } => {
            show!(prompt, "\n{}, {}", breakpoints::title(breakpoint), host::host_heading(prompt, 0, false)?);
        }
        Reason::Stepped if is_same_call => {}
        Reason::Stepped => show!(prompt, "{}", host::host_heading(prompt, 0, false)?),
        Reason::Signal(name) => {
            let meaning = signal_number(name).map(signals::describe);
            show!(
                prompt,
                "\nProgram received signal {name}{}.",
                meaning.map(|text| format!(", {text}")).unwrap_or_default()
            );
            show!(prompt, "{}", host::host_heading(prompt, 0, true)?);
        }
        _ => show!(prompt, "{}", host::host_heading(prompt, 0, true)?),
    }
    host::show_host_line(prompt, 0)?;
    if let Some(value) = prompt.host().result() {
        host::show_host_value(prompt, "Value returned is ", value);
    }
    Ok(true)
}
