//! `backtrace`, `frame`, `up`, `down`, `info args` and `info locals`.

use anyhow::{Result, bail};
use debugger::{Detail, Frame, Style, Variable};

use super::output::{Ink, complain, show};
use super::state::Prompt;
use super::words::parse_number;
use super::{host, listing, naming};

/// `scan<<<(2,1,1),(32,1,1)>>> (n=64) at scan.cu:12`
pub fn frame_heading(prompt: &Prompt, frame: &Frame, may_show_address: bool) -> String {
    let location = &frame.location;
    let shows_address = frame.is_mid_line && (may_show_address || location.source.is_none());
    let address = prompt.paint(Ink::Address, format!("{:#018x}", location.ptx_line));
    let address = if shows_address { format!("{address} in ") } else { String::new() };
    // A target region's grid is libgomp's business, and ROCgdb shows none.
    let launch = frame
        .launch
        .filter(|_| prompt.inspector().offload_thread().is_none() && !prompt.inspector().has_waves());
    let launch = launch.map(|(grid, block)| format!("<<<{grid},{block}>>>")).unwrap_or_default();
    let arguments = match prompt.inspector().variables(frame) {
        Ok(variables) => {
            let parameters = variables.iter().flatten().filter(|variable| variable.is_parameter);
            let assigned = |variable: &Variable| {
                format!(
                    "{}={}",
                    prompt.paint(Ink::Variable, &variable.name),
                    value_text(prompt, variable, Detail::Brief)
                )
            };
            parameters.map(assigned).collect::<Vec<_>>().join(", ")
        }
        Err(error) => format!("<error: {error}>"),
    };
    let name = prompt.paint(Ink::Function, debuginfo::qualified_name(&location.symbol));
    format!("{address}{name}{launch} ({arguments}) {}", naming::whereabouts(prompt, location))
}

pub fn numbered_frame(prompt: &Prompt, index: usize, frame: &Frame) -> String {
    format!("#{index:<2} {}", frame_heading(prompt, frame, true))
}

fn value_text(prompt: &Prompt, variable: &Variable, detail: Detail) -> String {
    let text = variable.value.clone().and_then(|value| {
        prompt.inspector().describe(&value, Style { detail, ..prompt.state.settings.style })
    });
    text.unwrap_or_else(|error| format!("<error reading variable {} ({error})>", variable.name))
}

fn stack(prompt: &Prompt) -> Result<Vec<Frame>> {
    let frames = prompt.inspector().frames();
    match (frames.is_empty(), prompt.session.debugger.is_running()) {
        (true, true) if !prompt.session.debugger.debugs_host() => {
            bail!("No stack: the program is in host code, and only kernels have frames here.")
        }
        (true, false) => bail!("No stack."),
        _ => Ok(frames),
    }
}

pub fn backtrace(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let frames = stack(prompt)?;
    let (mut first, mut last, mut is_full) = (usize::MAX, usize::MAX, false);
    for word in arguments.split_whitespace() {
        match word.strip_prefix('-') {
            _ if word.trim_start_matches('-') == "full" => is_full = true,
            Some(count) => last = parse_number(count)?,
            None => first = parse_number(word)?,
        }
    }
    let (depth, trouble) = match host::depth(prompt, first) {
        Err(error) if !frames.is_empty() => (frames.len(), Some(error)),
        depth => (depth?, None),
    };
    let shown = depth.saturating_sub(last)..depth.min(first);
    for index in shown.clone() {
        if let Some(on_host) = index.checked_sub(frames.len()) {
            host::show_host_frame(prompt, on_host, is_full)?;
            continue;
        }
        show!(prompt, "{}", numbered_frame(prompt, index, &frames[index]));
        if is_full {
            list_variables(prompt, &frames[index], false, "        ")?;
        }
    }
    if shown.end < depth && prompt.state.is_interactive {
        show!(prompt, "(More stack frames follow...)");
    }
    trouble.iter().for_each(|why| complain(&format!("note: {why}")));
    Ok(())
}

pub fn frame(prompt: &mut Prompt, level: &str) -> Result<()> {
    let level = level.strip_prefix("level ").unwrap_or(level);
    select(prompt, if level.is_empty() { host::selected_level(prompt) } else { parse_number(level)? })
}

pub fn climb(prompt: &mut Prompt, count: &str, direction: isize) -> Result<()> {
    let (from, kernels) = (host::selected_level(prompt), stack(prompt)?.len());
    let steps = if count.is_empty() { direction } else { direction.saturating_mul(parse_number(count)?) };
    let to = from.saturating_add_signed(steps);
    let depth = match host::depth(prompt, to.saturating_add(1)) {
        Err(_) if from + 1 < kernels => kernels,
        depth => depth?,
    };
    let to = to.min(depth.saturating_sub(1));
    match direction {
        1 if to == from && count.is_empty() => bail!("Initial frame selected; you cannot go up."),
        _ if to == from && count.is_empty() => {
            bail!("Bottom (innermost) frame selected; you cannot go down.")
        }
        _ => select(prompt, to),
    }
}

pub fn select(prompt: &mut Prompt, index: usize) -> Result<()> {
    let frames = stack(prompt)?;
    if index >= frames.len() && prompt.session.debugger.has_host_frames() {
        return host::select_host_frame(prompt, index - frames.len());
    }
    prompt.session.debugger.select_frame(index)?;
    show!(prompt, "{}", numbered_frame(prompt, index, &frames[index]));
    listing::show_line_of(prompt, &frames[index]);
    Ok(())
}

pub fn show_variables(prompt: &mut Prompt, parameters: bool) -> Result<()> {
    match prompt.inspector().frames().get(prompt.inspector().selected_frame()) {
        Some(frame) => list_variables(prompt, frame, parameters, ""),
        None => bail!("No frame selected."),
    }
}

fn list_variables(prompt: &Prompt, frame: &Frame, parameters: bool, indent: &str) -> Result<()> {
    let Some(mut variables) = prompt.inspector().variables(frame)? else {
        let advice = prompt
            .inspector()
            .offload_thread()
            .map_or(prompt.inspector().advice().1, |_| "Build the program with -g.");
        show!(prompt, "{indent}No symbol table info available.\n{indent}{advice}");
        return Ok(());
    };
    variables.retain(|variable| variable.is_parameter == parameters);
    if variables.is_empty() {
        show!(prompt, "{indent}No {}.", if parameters { "arguments" } else { "locals" });
    }
    for variable in &variables {
        show!(
            prompt,
            "{indent}{} = {}",
            prompt.paint(Ink::Variable, &variable.name),
            value_text(prompt, variable, Detail::Plain)
        );
    }
    Ok(())
}
