//! How places, threads and the focus are named.

use debugger::{CodeLocation, Focus};
use engine::{Dim3, Model, TeamThread, ThreadId};

use super::output::{Ink, show};
use super::state::Prompt;

/// In the order that cuda-gdb shows them.
pub const AXES: [&str; 8] = ["kernel", "grid", "block", "thread", "device", "sm", "warp", "lane"];

pub fn coordinate(focus: &Focus, axis: &str) -> String {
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

pub fn describe<'a>(focus: &Focus, axes: impl IntoIterator<Item = &'a str>) -> String {
    axes.into_iter().map(|axis| format!("{axis} {}", coordinate(focus, axis))).collect::<Vec<_>>().join(", ")
}

/// ROCgdb's agent, queue, dispatch and wave.
pub fn wave_path(focus: &Focus, number: u64) -> String {
    format!("{}:1:{}:{}", focus.device + 1, focus.grid, number - 1)
}

/// `AMDGPU Lane 1:1:1:3/5 (1,0,0)[5,0,0]`, for a lane of the focused wave.
pub fn lane_id(focus: &Focus, lane: u32) -> String {
    let Dim3 { x, y, z } = focus.block_extent.point_at((focus.warp * focus.width + lane).into());
    format!(
        "AMDGPU Lane {}/{lane} {}[{x},{y},{z}]",
        wave_path(focus, focus.own_wave_number()),
        focus.thread.block
    )
}

pub fn lane_title(focus: &Focus) -> String {
    format!("thread {}, lane {} ({})", focus.own_wave_number(), focus.lane, lane_id(focus, focus.lane))
}

/// The commands that focus a thread of a launch of waves.
pub fn commands_for(focus: &Focus, id: ThreadId) -> String {
    let (index, width) = (focus.block_extent.index_of(id.thread), u64::from(focus.width));
    format!(
        "thread {}, then lane {}",
        focus.wave_number(focus.grid_extent.index_of(id.block), index / width),
        index % width
    )
}

/// `team 1, thread 3`
pub fn openmp_coordinates(in_team: TeamThread) -> String {
    let [lane, thread, team] = in_team.model.levels();
    let lane = in_team.lane.map(|number| format!(", {lane} {number}")).unwrap_or_default();
    format!("{team} {}, {thread} {}{lane}", in_team.team, in_team.thread)
}

/// `at scan.cu:12`, or without lines, `from` the module.
pub fn whereabouts(prompt: &Prompt, location: &CodeLocation) -> String {
    match &location.source {
        Some(source) => {
            format!(
                "at {}:{}",
                prompt.paint(Ink::File, prompt.state.settings.file_name(&source.file)),
                source.line
            )
        }
        None => format!("from {}", location.module),
    }
}

/// That of the launch's programming model.
pub fn model_name(prompt: &Prompt) -> &'static str {
    match prompt.inspector().model() {
        Some(Model::OpenMp) => "OpenMP",
        Some(Model::OpenAcc) => "OpenACC",
        None if prompt.inspector().has_waves() => "HIP",
        None => "CUDA",
    }
}

/// Another thread of a target region, unless blocks run several teams in turn and so don't tell which.
fn openmp_name(prompt: &Prompt, id: ThreadId) -> Option<String> {
    let (own, focus) = prompt.inspector().offload_thread().zip(prompt.inspector().focus())?;
    (own.model == Model::OpenMp && own.team == focus.thread.block.x)
        .then(|| TeamThread { lane: None, ..TeamThread::at(own.model, id) }.to_string())
}

pub fn culprit(prompt: &Prompt, id: ThreadId, location: Option<&CodeLocation>) -> String {
    let place = location.map(|location| {
        format!(", in {} {}", debuginfo::qualified_name(&location.symbol), whereabouts(prompt, location))
    });
    let who =
        openmp_name(prompt, id).unwrap_or_else(|| format!("thread {} of block {}", id.thread, id.block));
    who + &place.unwrap_or_default()
}

/// Tells of the focus if it has moved.
pub fn announce_focus(prompt: &mut Prompt) {
    let focus = prompt.inspector().focus();
    if let Some(focus) = focus.filter(|_| focus != prompt.state.announced) {
        let own = prompt.inspector().offload_thread().map(openmp_coordinates);
        let own = own.unwrap_or_else(|| describe(&focus, AXES));
        match focus.is_in_wave {
            true => show!(prompt, "[Switching to {}]", lane_title(&focus)),
            false => show!(prompt, "[Switching focus to {} {own}]", model_name(prompt)),
        }
    }
    prompt.state.announced = focus;
}
