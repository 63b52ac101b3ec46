//! `cuda`, which shows or moves the focus, with cuda-gdb's coordinates.

use anyhow::{Context, Result, bail};
use engine::{Dim3, ThreadId};

use super::naming::{AXES, coordinate, describe};
use super::output::{show, write_raw};
use super::state::Prompt;
use super::words::{expand, parse_number};
use super::{listing, naming, stack, stops};

/// Each axis that the text names, with whatever follows it.
fn parse(mut text: &str) -> Result<Vec<(&'static str, &str)>> {
    let mut parts = Vec::new();
    while !text.is_empty() {
        let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()));
        let (value, rest) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        parts.push((
            expand("cuda ", if word.is_empty() { text } else { word }, AXES)?,
            value.trim().trim_end_matches(','),
        ));
        text = rest;
    }
    Ok(parts)
}

/// `3`, `3,1` or `(3,1,0)`. What is left out stays as it is.
fn point(text: &str, current: Dim3) -> Result<Dim3> {
    let inside = text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).unwrap_or(text);
    Ok(match inside.split(',').map(parse_number).collect::<Result<Vec<u32>>>()?[..] {
        [x] => Dim3 { x, ..current },
        [x, y] => Dim3 { x, y, ..current },
        [x, y, z] => Dim3 { x, y, z },
        _ => bail!("Invalid coordinates \"{text}\". Give X, X,Y or X,Y,Z."),
    })
}

pub fn cuda(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let parts = parse(if arguments.is_empty() { "kernel block thread" } else { arguments })?;
    let focus = prompt.inspector().focus().context("Focus not set on any active CUDA kernel.")?;
    if parts.iter().all(|(_, value)| value.is_empty()) {
        show!(
            prompt,
            "{}",
            describe(&focus, AXES.into_iter().filter(|axis| parts.iter().any(|(named, _)| named == axis)))
        );
        return Ok(());
    }
    let mut id = focus.thread;
    let (mut warp, mut lane) = (None, None);
    for (axis, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
        match axis {
            "block" => id.block = point(value, id.block)?,
            "thread" => id.thread = point(value, id.thread)?,
            "warp" => warp = Some(parse_number(value)?),
            "lane" => lane = Some(parse_number(value)?),
            _ if value == coordinate(&focus, axis) => {}
            _ => bail!("Only {} is stopped here. CUDA focus unchanged.", describe(&focus, [axis])),
        }
    }
    if warp.or(lane).is_some() {
        let (warp, lane) = (warp.unwrap_or(focus.warp), lane.unwrap_or(focus.lane));
        let index = u64::from(warp) * u64::from(focus.width) + u64::from(lane);
        if lane >= focus.width || index >= focus.block_extent.count() {
            bail!("Invalid coordinates: the block has no warp {warp}, lane {lane}. CUDA focus unchanged.");
        }
        id.thread = focus.block_extent.point_at(index);
    }
    move_focus(prompt, id)
}

/// Moves the focus, and shows where that has led.
pub fn move_focus(prompt: &mut Prompt, id: ThreadId) -> Result<()> {
    let function = |prompt: &Prompt| prompt.inspector().frames().into_iter().next();
    let before = function(prompt).map(|frame| frame.location.symbol);
    let finding = prompt.session.set_focus(id);
    write_raw(&prompt.session.debugger.take_output());
    if let Some(finding) = finding? {
        return stops::show_finding(prompt, &finding);
    }
    prompt.state.announced = None;
    naming::announce_focus(prompt);
    let frame = function(prompt).context("No stack.")?;
    if frame.location.source.is_none() || before.as_ref() != Some(&frame.location.symbol) {
        show!(prompt, "{}", stack::numbered_frame(prompt, 0, &frame));
    }
    listing::show_line_of(prompt, &frame);
    Ok(())
}
