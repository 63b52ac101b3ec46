//! Decides where `step`, `next` and `finish` end, from the instructions that one thread arrives at.

use debuginfo::{Action, DebugInfo, Level};
use engine::CodeAddress;

use crate::Frame;
use crate::frame::levels_at;
use crate::openmp::is_library;
use crate::scope::{Site, function_at};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Continue,
    /// To the next line, over calls.
    Next,
    /// To the next line, into calls.
    Step,
    /// Out of the selected frame.
    Finish,
    /// One instruction.
    StepInstruction,
    /// The same, over calls.
    NextInstruction,
    /// Like `Next`, but never back in the code, so out of a loop. With a place: to there in this frame.
    Until,
    /// To a place, in calls too. Like `Until` with one, it also ends when the selected frame returns.
    Advance,
}

#[derive(Debug, Clone)]
pub(crate) struct Stepper {
    motion: Motion,
    /// The calls that lead to the frame being stepped, outermost first.
    callers: Vec<CodeAddress>,
    /// The line that the thread is on, at each level of inlining in that frame.
    levels: Vec<Level>,
    /// The frame's latest instruction.
    statement: usize,
    /// The instruction that it started from in that frame.
    start: usize,
    /// With any, it stops only at one of them, or once it is out of the frame.
    pub goals: Vec<Site>,
}

impl Stepper {
    /// `stack` is the thread's, innermost first.
    pub fn new(motion: Motion, modules: &[&DebugInfo], stack: &[CodeAddress], frame: &Frame) -> Stepper {
        let point = frame.site.point;
        let callers = stack[frame.real + 1..].iter().rev().copied().collect();
        let mut levels = levels_at(modules, point);
        levels.truncate(frame.site.level + 1);
        if let Some((level, shown)) = levels.last_mut().zip(frame.location.source.as_ref()) {
            level.position.line = shown.line;
        }
        Stepper {
            motion,
            callers,
            levels,
            statement: point.statement,
            start: point.statement,
            goals: Vec::new(),
        }
    }

    pub fn is_by_instruction(&self) -> bool {
        matches!(self.motion, Motion::StepInstruction | Motion::NextInstruction)
    }

    /// How many real frames the thread has while it is in the stepped one.
    pub fn depth(&self) -> usize {
        self.callers.len() + 1
    }

    /// The thread is about to run `at`. If it should stop there, the result is the level of inlining to show.
    pub fn arrive(&mut self, modules: &[&DebugInfo], at: CodeAddress, depth: usize) -> Option<usize> {
        let is_inside = depth > self.depth();
        if self.motion == Motion::StepInstruction || (self.motion == Motion::NextInstruction && !is_inside) {
            return Some(levels_at(modules, at).len().saturating_sub(1));
        }
        let goal = self.goals.iter().find(|goal| goal.point == at);
        if let Some(goal) = goal.filter(|_| self.motion == Motion::Advance || !is_inside) {
            return Some(goal.level);
        }
        let leaves_frame = self.motion == Motion::Finish || !self.goals.is_empty();
        if is_inside && self.motion != Motion::Step {
            return None;
        }
        let function = function_at(modules, at)?;
        let levels = function.levels(at.statement);
        let is_users = !is_library(modules[at.module]);
        let has_line = levels.last()?.position.line != 0 && is_users;
        if depth > self.depth() {
            return (has_line && function.prologue_end()? <= at.statement).then_some(0);
        }
        while depth < self.depth() {
            let call = self.callers.pop()?;
            (self.levels, self.statement) = (levels_at(modules, call), call.statement);
            self.start = call.statement;
            if leaves_frame && is_users {
                return Some(shared_levels(&self.levels, &levels).saturating_sub(1));
            }
        }
        let went_back = at.statement < std::mem::replace(&mut self.statement, at.statement);
        let shared = shared_levels(&self.levels, &levels);
        if !has_line || (self.motion == Motion::Until && !leaves_frame && at.statement <= self.start) {
            return None;
        }
        if leaves_frame {
            return (shared < self.levels.len()).then(|| shared.saturating_sub(1));
        }
        let line = |level: &Level| (level.position.file, level.position.line);
        match (0..shared).find(|&index| line(&levels[index]) != line(&self.levels[index])) {
            // Branches often join in code that carries the last one's line, which this thread never ran.
            Some(_) if !function.starts_line(at.statement) && !went_back => {}
            Some(level) => return Some(level),
            None if self.motion == Motion::Step && levels.len() > shared => return Some(shared),
            None => self.levels.truncate(shared),
        }
        None
    }
}

/// How many levels, from the outermost on, are in the same calls.
pub(crate) fn shared_levels(before: &[Level], now: &[Level]) -> usize {
    before.iter().zip(now).take_while(|(before, now)| before.instance == now.instance).count()
}

/// Whether a warp that arrives here has just been let through a block's barrier.
pub(crate) fn follows_barrier(modules: &[&DebugInfo], at: CodeAddress) -> bool {
    let previous = function_at(modules, at)
        .and_then(|function| (0..at.statement).rev().find_map(|index| function.instruction(index)));
    previous.is_some_and(|previous| previous.action == Action::BlockBarrier)
}

pub(crate) fn is_return(modules: &[&DebugInfo], at: CodeAddress) -> bool {
    let instruction = function_at(modules, at).and_then(|function| function.instruction(at.statement));
    instruction.is_some_and(|instruction| instruction.action == Action::Return)
}
