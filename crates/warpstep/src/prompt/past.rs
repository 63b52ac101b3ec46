//! The reverse motions, and `who-wrote`.

use anyhow::{Result, bail};
use debugger::{Detail, HostCall, Motion, Style, Writer};

use super::output::show;
use super::state::Prompt;
use super::words::parse_number;
use super::{naming, running, stack, stops};

pub fn reverse_step(prompt: &mut Prompt, motion: Motion, count: &str) -> Result<()> {
    let count: u32 = if count.is_empty() { 1 } else { parse_number(count)? };
    for _ in 0..count {
        let before = stops::current_call(prompt);
        prompt.session.reverse(motion)?;
        if !running::await_stop(prompt, Some(before))? {
            break;
        }
    }
    Ok(())
}

pub fn reverse_continue(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    if !arguments.is_empty() {
        bail!("The \"reverse-continue\" command does not take any arguments.");
    }
    reverse_step(prompt, Motion::Continue, "")
}

pub fn reverse_finish(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    if !arguments.is_empty() {
        bail!("The \"reverse-finish\" command does not take any arguments.");
    }
    let (frames, selected) = (prompt.inspector().frames(), prompt.inspector().selected_frame());
    if prompt.state.is_interactive && selected + 1 < frames.len() {
        show!(prompt, "Run back to call of {}", stack::numbered_frame(prompt, selected, &frames[selected]));
    }
    reverse_step(prompt, Motion::Finish, "")
}

pub fn who_wrote(prompt: &mut Prompt, text: &str) -> Result<()> {
    if text.is_empty() {
        bail!("Argument required (expression to trace).");
    }
    let found = prompt.session.debugger.who_wrote(text)?;
    let style = Style { detail: Detail::Typed, ..prompt.state.settings.style };
    show!(prompt, "{text} = {}", prompt.inspector().describe(&found.value, style)?);
    match &found.writer {
        Writer::Thread { grid, kernel, thread, location } => {
            show!(
                prompt,
                "Written in grid {grid} ({}) by {}.",
                debuginfo::qualified_name(kernel),
                naming::culprit(prompt, *thread, location.as_ref())
            );
            quote(prompt, location.as_ref().and_then(|location| location.source.as_ref()));
        }
        Writer::Host(call) => show!(prompt, "Written by {}.", host_call(prompt, call)),
        Writer::Debugger => show!(prompt, "Written from this prompt."),
        Writer::Caller => show!(prompt, "Not written since it was passed as an argument."),
        Writer::Nobody(Some(call)) => {
            show!(prompt, "Not written since it was allocated by {}.", host_call(prompt, call))
        }
        Writer::Nobody(None) => show!(prompt, "Not written since it was created."),
        Writer::Forgotten => show!(prompt, "Not written in the history that is left."),
    }
    if found.is_shared_with_host {
        show!(prompt, "Host code may have stored to this memory since, which is not tracked.");
    }
    Ok(())
}

fn host_call(prompt: &Prompt, call: &HostCall) -> String {
    let is_users = |frame: &&debuginfo::SourceFrame| frame.line != 0 && sources::is_users_file(&frame.file);
    match (
        call.frames.iter().find(is_users),
        call.frames.iter().find(|frame| !frame.function.starts_with(&call.function)),
    ) {
        (Some(frame), _) => {
            format!("{} at {}:{}", call.function, prompt.state.settings.file_name(&frame.file), frame.line)
        }
        (None, Some(frame)) if !frame.function.is_empty() => {
            format!("{} in {}", call.function, frame.function)
        }
        _ => call.function.clone(),
    }
}

fn quote(prompt: &Prompt, source: Option<&debugger::SourceLine>) {
    let Some(source) = source else { return };
    prompt.state.changed.warn_if_changed(&source.file);
    let text = debugger::read_source(prompt.sources(), &source.file).unwrap_or_default();
    text.lines()
        .nth(source.line as usize - 1)
        .iter()
        .for_each(|text| show!(prompt, "{}\t{text}", source.line));
}
