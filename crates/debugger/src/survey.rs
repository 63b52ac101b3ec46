//! Many threads at a glance: where each is, folded into ranges, and one expression in all of them.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use engine::{BlockState, CodeAddress, FaultKind, Grid, Hazard, Memory, ThreadId, ThreadState, ThreadView};

use crate::expression::{self, Evaluator};
use crate::frame::{frames, levels_at, locate, modules_of};
use crate::scope::{Scope, Site};
use crate::{CodeLocation, Error, Focus, Inspector, Result, Style, value};

/// Every `step`th linear index from `first` to `last`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub first: u64,
    pub last: u64,
    pub step: u64,
}

/// A set of linear indices, of blocks, warps or threads.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Spans(pub Vec<Span>);

impl Spans {
    /// `indices` must ascend.
    pub fn of(mut indices: &[u64]) -> Spans {
        let mut spans = Vec::new();
        while let [first, rest @ ..] = indices {
            let step = rest.first().map_or(1, |second| second - first);
            let mut length = 1 + indices.windows(2).take_while(|pair| pair[1] - pair[0] == step).count();
            // Any two indices are evenly spaced, and the second may well start a run of its own.
            if step > 1 && length == 2 {
                length = 1;
            }
            spans.push(Span {
                first: *first,
                last: indices[length - 1],
                step: if length > 1 { step } else { 1 },
            });
            indices = &indices[length..];
        }
        Spans(spans)
    }

    fn whole(range: Range<u64>) -> Spans {
        Spans(vec![Span { first: range.start, last: range.end - 1, step: 1 }])
    }

    pub fn first(&self) -> u64 {
        self.0.first().map_or(0, |span| span.first)
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|span| (span.last - span.first) / span.step + 1).sum()
    }

    pub fn contains(&self, index: u64) -> bool {
        self.0.iter().any(|span| {
            (span.first..=span.last).contains(&index) && (index - span.first).is_multiple_of(span.step)
        })
    }
}

/// Gathers the indices that have equal keys. The groups are in the order of their first members.
pub fn fold<K: Eq + Hash + Clone>(items: impl IntoIterator<Item = (u64, K)>) -> Vec<(Spans, K)> {
    let (mut groups, mut known) = (Vec::<(Vec<u64>, K)>::new(), HashMap::new());
    for (index, key) in items {
        let group = *known.entry(key.clone()).or_insert(groups.len());
        if group == groups.len() {
            groups.push((Vec::new(), key));
        }
        groups[group].0.push(index);
    }
    groups.into_iter().map(|(indices, key)| (Spans::of(&indices), key)).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Activity {
    NotStarted,
    Ready,
    /// A lane that its wave's EXEC has switched off.
    Inactive,
    /// `expected` threads complete the barrier; 0 for all that have not exited.
    AtBarrier {
        number: u32,
        expected: u32,
    },
    /// In a shuffle, a vote or `__syncwarp`.
    AtWarpSync,
    Exited,
}

/// What a thread is doing, and where.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Standing {
    pub activity: Activity,
    stack: Vec<CodeAddress>,
}

impl Standing {
    fn nowhere(activity: Activity) -> Standing {
        Standing { activity, stack: Vec::new() }
    }

    fn of(thread: &ThreadView) -> Standing {
        let activity = match (thread.state(), thread.barrier()) {
            (ThreadState::Exited, _) => Activity::Exited,
            _ if !thread.is_active() => Activity::Inactive,
            (_, Some((number, expected))) => Activity::AtBarrier { number, expected },
            (ThreadState::AtWarpSync, _) => Activity::AtWarpSync,
            _ => Activity::Ready,
        };
        Standing { activity, stack: thread.stack() }
    }

    /// Whether both are at one place, whatever they do there.
    pub fn is_beside(&self, other: &Standing) -> bool {
        self.stack == other.stack
    }

    /// Whether it has started and not exited.
    pub fn is_live(&self) -> bool {
        !self.stack.is_empty()
    }
}

/// The same threads of each of some blocks, all with one standing.
#[derive(Debug, Clone)]
pub struct ThreadGroup {
    pub blocks: Spans,
    pub threads: Spans,
    pub standing: Standing,
}

/// The earlier of the two accesses in a race.
#[derive(Debug, Clone)]
pub struct Rival {
    pub thread: ThreadId,
    /// As OpenMP or OpenACC counts it, if the kernel is theirs and the thread's block is still there.
    pub in_team: Option<engine::TeamThread>,
    pub access: Option<CodeLocation>,
    pub block_state: BlockState,
    pub standing: Standing,
}

/// The launch that is stopped, seen as a whole.
pub struct Survey<'a> {
    pub focus: Focus,
    grid: &'a Grid,
    memory: &'a Memory,
}

impl<'a> Inspector<'a> {
    pub fn survey(&self) -> Result<Survey<'a>> {
        let (focus, loan) = self.focus().zip(self.loan).ok_or(Error::NoFocus)?;
        Ok(Survey { focus, grid: &loan.grid, memory: &loan.memory })
    }

    /// An expression in these threads of the focused block, each in its own call of the selected frame's
    /// function. A thread that is in no such call has `None`.
    pub fn across(
        &self,
        text: &str,
        threads: Range<u64>,
        style: Style,
    ) -> Result<Vec<Option<Result<String>>>> {
        let survey = self.survey()?;
        let own = self.frames();
        let selected = own.get(self.selected_frame()).ok_or(Error::NoFocus)?;
        let (depth, modules) =
            (own.len() - 1 - self.selected_frame(), &modules_of(survey.grid.kernel().program()));
        let scope = Scope { modules, site: Some(selected.site), thread: None };
        let expression = expression::parse(text, &scope)?;
        Evaluator::new(&scope, self.history).type_of(&expression)?;
        let value_in = |index| {
            let thread = survey.view(survey.focused_block(), index)?;
            let frame = frames(modules, &thread, None).into_iter().rev().nth(depth);
            let frame = frame.filter(|frame| frame.location.symbol == selected.location.symbol)?;
            let scope = Scope { modules, site: Some(frame.site), thread: Some((&thread, frame.real)) };
            let value = Evaluator::new(&scope, self.history).value(&expression);
            Some(value.and_then(|value| value::describe(&value, style, &scope)))
        };
        Ok(threads.map(value_in).collect())
    }
}

impl Survey<'_> {
    /// Mangled.
    pub fn kernel(&self) -> &str {
        self.grid.kernel().symbol()
    }

    /// What AMD's code was built for, such as `gfx942`.
    pub fn processor(&self) -> Option<&str> {
        self.grid.kernel().program().code_objects().first().map(|object| object.processor.as_str())
    }

    /// Those that have started and not finished.
    pub fn resident_blocks(&self) -> Vec<u64> {
        self.grid.resident_blocks()
    }

    pub fn focused_block(&self) -> u64 {
        self.focus.grid_extent.index_of(self.focus.thread.block)
    }

    /// Its index in its block.
    pub fn focused_thread(&self) -> u64 {
        self.focus.block_extent.index_of(self.focus.thread.thread)
    }

    /// The threads of a warp, by their indices in the block.
    pub fn warp(&self, warp: u64) -> Range<u64> {
        let size = u64::from(self.focus.width);
        warp * size..self.focus.block_extent.count().min((warp + 1) * size)
    }

    fn view(&self, block: u64, thread: u64) -> Option<ThreadView<'_>> {
        self.grid.thread(self.memory, block, thread as u32)
    }

    pub fn standing(&self, block: u64, thread: u64) -> Standing {
        match self.view(block, thread) {
            Some(thread) => Standing::of(&thread),
            None if self.grid.block_state(block) == BlockState::NotStarted => {
                Standing::nowhere(Activity::NotStarted)
            }
            None => Standing::nowhere(Activity::Exited),
        }
    }

    /// All blocks in order, as runs in one state.
    pub fn blocks(&self) -> Vec<(Spans, BlockState)> {
        let mut runs = self.grid.block_runs();
        runs.dedup_by(|(later, state), (earlier, same)| {
            if state == same {
                earlier.end = later.end;
            }
            state == same
        });
        runs.into_iter().map(|(blocks, state)| (Spans::whole(blocks), state)).collect()
    }

    /// Every thread of the grid. The cost depends on the resident blocks alone.
    pub fn threads(&self) -> Vec<ThreadGroup> {
        let all = 0..self.focus.block_extent.count();
        let mut groups = Vec::new();
        for (blocks, _) in self.blocks().into_iter().filter(|(_, state)| *state != BlockState::Resident) {
            let standing = self.standing(blocks.first(), 0);
            groups.push(ThreadGroup { blocks, threads: Spans::whole(all.clone()), standing });
        }
        let mut alike: Vec<(Vec<u64>, Spans, Standing)> = Vec::new();
        for block in self.grid.resident_blocks() {
            for (threads, standing) in fold(all.clone().map(|thread| (thread, self.standing(block, thread))))
            {
                match alike.iter_mut().rfind(|known| (&known.1, &known.2) == (&threads, &standing)) {
                    Some((blocks, ..)) => blocks.push(block),
                    None => alike.push((vec![block], threads, standing)),
                }
            }
        }
        groups.extend(alike.into_iter().map(|(blocks, threads, standing)| ThreadGroup {
            blocks: Spans::of(&blocks),
            threads,
            standing,
        }));
        groups.sort_by_key(|group| (group.blocks.first(), group.threads.first()));
        groups
    }

    /// Where such threads are: in the innermost frame of the user's own code, if they have one.
    pub fn whereabouts(&self, standing: &Standing) -> Option<CodeLocation> {
        self.place_of(&standing.stack)
    }

    fn place_of(&self, stack: &[CodeAddress]) -> Option<CodeLocation> {
        let modules = &modules_of(self.grid.kernel().program());
        let mut places = stack.iter().flat_map(|&point| {
            (0..levels_at(modules, point).len())
                .rev()
                .filter_map(move |level| locate(modules, Site { point, level }))
        });
        let is_users = |place: &CodeLocation| {
            place.source.as_ref().is_some_and(|line| sources::is_users_file(&line.file))
        };
        places.clone().find(is_users).or_else(|| places.next())
    }

    /// If the focused thread is stopped at a race, the thread that it races with.
    pub fn rival(&self) -> Option<Rival> {
        let mut faults = self.grid.held(self.focused_block()).into_iter().filter_map(|held| held.fault);
        let fault = faults.find(|fault| fault.thread == self.focus.thread)?;
        let FaultKind::Hazard(Hazard::Race(race)) = fault.kind else { return None };
        let thread = race.other.thread;
        let block = self.focus.grid_extent.index_of(thread.block);
        Some(Rival {
            thread,
            in_team: self
                .view(block, self.focus.block_extent.index_of(thread.thread))
                .and_then(|view| view.in_team()),
            access: self.place_of(&race.other.stack),
            block_state: self.grid.block_state(block),
            standing: self.standing(block, self.focus.block_extent.index_of(thread.thread)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Spans;

    #[test]
    fn spans_hold_exactly_their_indices() {
        for set in 0..1u64 << 12 {
            let indices: Vec<u64> = (0..12).filter(|bit| set >> bit & 1 == 1).collect();
            let spans = Spans::of(&indices);
            assert_eq!((0..13).filter(|&index| spans.contains(index)).collect::<Vec<_>>(), indices);
            assert_eq!(spans.count(), indices.len() as u64);
        }
    }
}
