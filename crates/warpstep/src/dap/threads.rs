//! The threads that an editor lists, and their frames.
//!
//! No editor can list a million. It gets the focused warp, a thread of each other warp of that block, and
//! one for each other group of threads that are in one place. The console's `cuda` reaches the rest.

use anyhow::{Context, Result};
use debugger::{Inspector, Survey};
use engine::ThreadId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Adapter, State};

const MOST_LISTED: usize = 100;
/// Stands for the program while no kernel is stopped.
const HOST: i64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FrameId {
    pub thread: ThreadId,
    pub index: usize,
}

#[derive(Default)]
pub struct Threads {
    /// Those that have had a number, which is kept for the session. A grid has too many for 32 bits.
    numbered: Vec<ThreadId>,
    /// The focus as the editor knows it.
    pub shown: Option<ThreadId>,
}

impl Threads {
    pub fn number_of(&mut self, thread: Option<ThreadId>) -> i64 {
        let Some(thread) = thread else { return HOST };
        let index = self.numbered.iter().rposition(|&known| known == thread).unwrap_or_else(|| {
            self.numbered.push(thread);
            self.numbered.len() - 1
        });
        HOST + 1 + index as i64
    }

    pub fn id_of(&self, number: i64) -> Option<ThreadId> {
        self.numbered.get(usize::try_from(number.checked_sub(HOST + 1)?).ok()?).copied()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StackQuery {
    thread_id: i64,
    start_frame: Option<usize>,
    levels: Option<usize>,
}

/// Each as its block and its index, with how many threads it stands for.
fn representatives(survey: &Survey) -> Vec<(u64, u64, u64)> {
    let (block, own_warp) = (survey.focused_block(), u64::from(survey.focus.warp));
    let mut listed = Vec::new();
    let warps = survey.focus.warps_in_block();
    for warp in std::iter::once(own_warp).chain((0..warps).filter(|&warp| warp != own_warp)) {
        let standings = survey.warp(warp).map(|thread| (thread, survey.standing(block, thread)));
        let live = standings.filter(|(_, standing)| standing.is_live());
        if warp == own_warp {
            listed.extend(live.map(|(thread, _)| (block, thread, 1)));
        } else {
            listed.extend(
                debugger::fold(live).iter().map(|(threads, _)| (block, threads.first(), threads.count())),
            );
        }
    }
    // Whatever one block does, the others get some room.
    listed.truncate(MOST_LISTED * 3 / 4);
    for group in survey.threads().into_iter().filter(|group| group.standing.is_live()) {
        let others = group.blocks.count() - u64::from(group.blocks.contains(block));
        let mut blocks = group.blocks.0.iter().flat_map(|span| [span.first, span.last]);
        listed.extend(
            blocks
                .find(|&other| other != block)
                .map(|other| (other, group.threads.first(), others * group.threads.count())),
        );
    }
    listed.truncate(MOST_LISTED);
    listed
}

impl Adapter {
    pub(super) fn list_threads(&mut self) -> Value {
        let survey = self.session.debugger.inspector().survey().ok().filter(|_| self.state == State::Stopped);
        let Some(survey) = survey else { return json!({"threads": [{"id": HOST, "name": "host"}]}) };
        let describe = |(block, thread, count)| {
            let (block, thread) =
                (survey.focus.grid_extent.point_at(block), survey.focus.block_extent.point_at(thread));
            let more = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            let number = self.threads.number_of(Some(ThreadId { block, thread }));
            json!({"id": number, "name": format!("block {block} thread {thread}{more}")})
        };
        json!({"threads": representatives(&survey).into_iter().map(describe).collect::<Vec<_>>()})
    }

    pub(super) fn stack_trace(&mut self, query: StackQuery) -> Result<Value> {
        let mut frames =
            if query.thread_id == HOST { Vec::new() } else { self.kernel_frames(query.thread_id)? };
        let first = query.start_frame.unwrap_or(0);
        let levels = query.levels.filter(|&levels| levels > 0).unwrap_or(usize::MAX);
        // A page that ends in the kernel doesn't wait for the host debugger, and leaves the total open.
        let is_whole = first.saturating_add(levels) > frames.len() || !self.debugger().debugs_host();
        if is_whole {
            frames.extend(self.host_frames());
        }
        let total = frames.len();
        let mut body =
            json!({"stackFrames": frames.into_iter().skip(first).take(levels).collect::<Vec<_>>()});
        if is_whole {
            body["totalFrames"] = total.into();
        }
        Ok(body)
    }

    fn kernel_frames(&mut self, thread: i64) -> Result<Vec<Value>> {
        let thread = self.threads.id_of(thread).context("There is no such thread.")?;
        let frames = self.look_at(FrameId { thread, index: 0 })?.frames();
        let describe = |(index, frame): (usize, &debugger::Frame)| {
            let launch =
                frame.launch.map(|(grid, block)| format!("<<<{grid},{block}>>>")).unwrap_or_default();
            let name = debuginfo::qualified_name(&frame.location.symbol) + &launch;
            let id = self.handles.of_frame(FrameId { thread, index });
            let mut description = json!({"id": id, "name": name, "line": 0, "column": 0});
            if let Some(at) = &frame.location.source {
                description["source"] = self.sources.describe(&at.file, &self.console);
                description["line"] = (at.line - 1 + self.first_line).into();
                description["column"] = self.first_column.into();
            }
            description
        };
        Ok(frames.iter().enumerate().map(describe).collect())
    }

    /// Looks at a frame without moving the focus.
    pub(super) fn look_at(&self, frame: FrameId) -> Result<Inspector<'_>> {
        Ok(self.session.debugger.inspector().at(frame.thread, frame.index)?)
    }

    /// Moves the focus to a frame that the user acts on in the editor.
    pub(super) fn visit(&mut self, frame: FrameId) -> Result<()> {
        // This refuses a thread whose block would have to be started.
        self.look_at(frame)?;
        if self.debugger().inspector().focus().is_none_or(|focus| focus.thread != frame.thread) {
            self.session.set_focus(frame.thread)?;
        }
        self.threads.shown = Some(frame.thread);
        Ok(self.debugger().select_frame(frame.index)?)
    }

    /// The frame that a request names, or else the selected one if there is any.
    pub(super) fn frame_or_focus(&mut self, handle: Option<usize>) -> Result<Option<FrameId>> {
        let debugger = &self.session.debugger;
        match handle {
            Some(handle) => self.handles.frame(handle).map(Some),
            None => Ok(debugger
                .inspector()
                .focus()
                .map(|focus| FrameId { thread: focus.thread, index: debugger.inspector().selected_frame() })),
        }
    }
}
