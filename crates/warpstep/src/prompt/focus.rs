//! `cuda`, which shows or moves the focus, with cuda-gdb's coordinates.

use anyhow::{Context, Result, bail};
use check::Finding;
use debugger::{Debugger, Focus};
use engine::{Dim3, WARP_SIZE};

use super::commands::expand;
use super::console::show;
use super::{Prompt, openmp, parse_number};

/// In the order that cuda-gdb shows them.
pub const AXES: [&str; 8] = ["kernel", "grid", "block", "thread", "device", "sm", "warp", "lane"];

fn coordinate(focus: &Focus, axis: &str) -> String {
    match axis {
        // cuda-gdb counts launches from 0 as kernels, and from 1 as grids.
        "kernel" => focus.grid.saturating_sub(1).to_string(),
        "grid" => focus.grid.to_string(),
        "block" => focus.thread.block.to_string(),
        "thread" => focus.thread.thread.to_string(),
        "device" => focus.device.to_string(),
        "warp" => focus.warp.to_string(),
        "lane" => focus.lane.to_string(),
        _ => "0".to_owned(),
    }
}

fn describe<'a>(focus: &Focus, axes: impl IntoIterator<Item = &'a str>) -> String {
    axes.into_iter().map(|axis| format!("{axis} {}", coordinate(focus, axis))).collect::<Vec<_>>().join(", ")
}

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

impl Prompt {
    /// Tells of the focus if it has moved.
    pub(super) fn announce_focus(&mut self) {
        let focus = self.debugger.focus();
        if let Some(focus) = focus.filter(|_| focus != self.announced) {
            let own = self.debugger.seat().map(openmp::coordinates);
            let own = own.unwrap_or_else(|| describe(&focus, AXES));
            show!("[Switching focus to {} {own}]", self.model_name());
        }
        self.announced = focus;
    }

    pub(super) fn cuda(&mut self, arguments: &str) -> Result<()> {
        let parts = parse(if arguments.is_empty() { "kernel block thread" } else { arguments })?;
        let focus = self.debugger.focus().context("Focus not set on any active CUDA kernel.")?;
        if parts.iter().all(|(_, value)| value.is_empty()) {
            show!(
                "{}",
                describe(
                    &focus,
                    AXES.into_iter().filter(|axis| parts.iter().any(|(named, _)| named == axis))
                )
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
            let index = u64::from(warp) * u64::from(WARP_SIZE) + u64::from(lane);
            if lane >= WARP_SIZE || index >= focus.block_extent.count() {
                bail!(
                    "Invalid coordinates: the block has no warp {warp}, lane {lane}. CUDA focus unchanged."
                );
            }
            id.thread = focus.block_extent.point_at(index);
        }
        self.move_focus(|debugger| debugger.set_focus(id))
    }

    /// Shows where a change of focus has led.
    pub(super) fn move_focus(
        &mut self,
        change: impl FnOnce(&mut Debugger) -> debugger::Result<Option<Finding>>,
    ) -> Result<()> {
        let function = |prompt: &Prompt| prompt.debugger.frames().into_iter().next();
        let before = function(self).map(|frame| frame.location.symbol);
        let finding = change(&mut self.debugger);
        super::console::write_raw(&self.debugger.take_output());
        if let Some(finding) = finding? {
            return self.show_finding(&finding);
        }
        self.announced = None;
        self.announce_focus();
        let frame = function(self).context("No stack.")?;
        if frame.location.source.is_none() || before.as_ref() != Some(&frame.location.symbol) {
            show!("{}", self.numbered_frame(0, &frame));
        }
        self.show_line_of(&frame);
        Ok(())
    }
}
