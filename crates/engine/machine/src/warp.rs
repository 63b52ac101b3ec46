//! A warp's lanes, grouped by where they are.
//!
//! Lanes that are at the same step of the same call form a path. The path in the deepest call, and
//! then the earliest, runs first; `passes::order` makes that reconverge them. A path that waits or
//! spins lets the others run, so lanes progress independently, as on Volta and later.

use ir::LaneMask;
use ir::code::{Code, FunctionCode, Pc};
use ir::simd::{Active, Row, Stack};

use crate::fault::Fault;
use crate::spin::SpinDetector;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Wait {
    #[default]
    Nothing,
    /// It was spinning, and runs again once no other path can.
    Yielded,
    Barrier,
    Collective,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Path {
    pub lanes: LaneMask,
    pub pc: Pc,
    /// The frame's first row, and the first beyond it.
    pub base: u32,
    pub top: u32,
    /// An index into the warp's calls; meaningless at depth 0.
    pub call: u32,
    pub depth: u32,
    pub wait: Wait,
    /// A debugger has seen this instruction's fault.
    pub excused: bool,
}

impl Path {
    #[inline(always)]
    fn shares_call(&self, other: &Path) -> bool {
        self.depth == other.depth && self.call == other.call
    }

    #[inline(always)]
    pub fn can_run(&self) -> bool {
        matches!(self.wait, Wait::Nothing | Wait::Yielded)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Ready,
    /// At a barrier, or stuck.
    Waiting,
    Held,
    Exited,
}

/// The last of the warp's paths was stopped by a debugger, and goes on as if it had not been.
#[derive(Debug, Clone, Copy)]
pub struct Interruption {
    /// The start of its instruction.
    pub point: Pc,
    pub meeting: Pc,
}

#[derive(Clone)]
pub struct Warp {
    pub number: u32,
    /// The lanes that have threads.
    pub present: LaneMask,
    pub live: LaneMask,
    pub status: Status,
    pub stack: Stack,
    pub active: Active,
    pub paths: Vec<Path>,
    /// For each call in progress, the caller at its call step, with the lanes that are still inside.
    calls: Vec<Path>,
    free_calls: Vec<u32>,
    pub spin: SpinDetector,
    /// Whether the checks need to see computations too.
    pub observe_computes: bool,
    pub held: Option<Held>,
    /// The path to move past its trap when the warp is released.
    pub trapped: Option<Path>,
    pub interrupted: Option<Interruption>,

    /// Machine code has just stopped at its next step.
    pub needs_interpreter: bool,
}

impl Warp {
    pub fn new(code: &Code, number: u32, present: LaneMask) -> Warp {
        Warp {
            number,
            present,
            live: present,
            status: Status::Ready,
            stack: code.new_stack(),
            active: Active::new(present, true),
            paths: Vec::new(),
            calls: Vec::new(),
            free_calls: Vec::new(),
            spin: SpinDetector::default(),
            observe_computes: false,
            held: None,
            trapped: None,
            interrupted: None,

            needs_interpreter: false,
        }
    }

    /// Puts the warp at the kernel's start. What the kernel's setup computed stays.
    #[inline(always)]
    pub fn restart(&mut self, kernel: &FunctionCode, unset: u8) {
        self.paths.clear();
        self.paths.push(Path { lanes: self.present, pc: kernel.entry, top: kernel.rows, ..Path::default() });
        if !self.calls.is_empty() {
            self.calls.clear();
            self.free_calls.clear();
        }
        self.revive(kernel, unset);
    }

    /// The same for a warp that is in no call, but it gets no path.
    #[inline(always)]
    pub fn revive(&mut self, kernel: &FunctionCode, unset: u8) {
        (self.live, self.status, self.spin) = (self.present, Status::Ready, SpinDetector::default());
        let rows = self.stack.rows_mut();
        if kernel.memory_words != 0 {
            rows[..kernel.memory_words as usize].fill(Row::splat(u32::from_ne_bytes([unset; 4])));
        }
        kernel.unset.iter().for_each(|row| rows[row.index() as usize] = Row::ZERO);
    }

    /// The step of a warp that is ready, with all 32 lanes together in the kernel's frame of `top` rows.
    #[inline(always)]
    pub fn whole_at(&self, top: u32) -> Option<Pc> {
        let [ref path @ Path { lanes: LaneMask::ALL, depth: 0, wait: Wait::Nothing, .. }] = self.paths[..]
        else {
            return None;
        };
        (path.top == top && self.status == Status::Ready).then_some(path.pc)
    }

    /// Whether lanes in another call could run before those that this path would meet.
    #[inline(always)]
    pub fn has_rival(&self, path: &Path) -> bool {
        path.depth > 0 && self.paths.iter().any(|other| other.depth == path.depth && other.call != path.call)
    }

    /// Adds a path, merged with one that is in the same place.
    #[inline(always)]
    pub fn put(&mut self, path: Path) {
        let joins = |other: &&mut Path| {
            other.pc == path.pc
                && other.shares_call(&path)
                && (other.wait == path.wait || other.can_run() && path.can_run())
        };
        match self.paths.iter_mut().find(joins) {
            Some(other) => {
                let wait = if path.wait == other.wait { path.wait } else { Wait::Nothing };
                *other = Path { lanes: other.lanes | path.lanes, top: other.top.max(path.top), wait, ..path };
            }
            None => self.paths.push(path),
        }
    }

    /// Removes the path that should run next, and finds the nearest place where it can meet another.
    #[inline(always)]
    pub fn take(&mut self) -> Option<(Path, Pc)> {
        if let [only] = self.paths[..] {
            return (only.wait == Wait::Nothing).then(|| {
                self.paths.clear();
                (only, Pc::MAX)
            });
        }
        let ready = self.paths.iter().enumerate().filter(|(_, path)| path.wait == Wait::Nothing);
        // The list's order depends on what ran in machine code, so it must decide nothing.
        let (index, _) = ready.min_by_key(|(_, path)| {
            (u64::from(!path.depth) << 32 | u64::from(path.pc), path.lanes.first())
        })?;
        let path = self.paths.swap_remove(index);
        let ahead = self
            .paths
            .iter()
            .filter(|other| other.can_run() && other.shares_call(&path) && other.pc > path.pc);
        Some((path, ahead.map(|other| other.pc).min().unwrap_or(Pc::MAX)))
    }

    #[inline(always)]
    pub fn activate(&mut self, lanes: LaneMask) {
        if self.active.lanes != lanes {
            self.active = Active::new(lanes, false);
        }
        self.active.alone = lanes == self.live;
    }

    /// Records that `caller` has entered a function, and returns the call's number.
    #[inline]
    pub fn begin_call(&mut self, caller: Path) -> u32 {
        match self.free_calls.pop() {
            Some(call) => {
                self.calls[call as usize] = caller;
                call
            }
            None => {
                self.calls.push(caller);
                self.calls.len() as u32 - 1
            }
        }
    }

    /// The path's lanes, back at the step that called them.
    #[inline]
    pub fn end_call(&mut self, path: &Path) -> Path {
        let caller = &mut self.calls[path.call as usize];
        caller.lanes &= !path.lanes;
        if caller.lanes.is_empty() {
            self.free_calls.push(path.call);
        }
        Path { lanes: path.lanes, ..*caller }
    }

    /// Makes one path of all, if they wait at one step and made the same calls to get there, though apart.
    pub fn merge_waiting(&mut self) -> bool {
        let places = |path| self.frames(path).map(|frame| (frame.pc, frame.base));
        let is_like_first =
            |path: &Path| path.wait == Wait::Collective && places(*path).eq(places(self.paths[0]));
        if !self.paths.iter().all(is_like_first) {
            return false;
        }
        for mut path in self.paths.split_off(1) {
            self.paths[0].top = self.paths[0].top.max(path.top);
            while path.depth > 0 {
                path = self.end_call(&path);
            }
        }
        let mut frame = &mut self.paths[0];
        while frame.depth > 0 {
            frame.lanes = self.live;
            let call = frame.call as usize;
            frame = &mut self.calls[call];
        }
        frame.lanes = self.live;
        true
    }

    /// The path, then each of its callers.
    pub fn frames(&self, path: Path) -> impl Iterator<Item = Path> {
        std::iter::successors(Some(path), |path| (path.depth > 0).then(|| self.calls[path.call as usize]))
    }

    pub fn path_of(&self, lane: usize) -> Option<Path> {
        self.paths.iter().copied().find(|path| path.lanes.contains(lane))
    }

    /// Moves a path past the trap that it stopped at.
    pub fn pass(&mut self, trapped: Path) {
        if let Some(path) = self.paths.iter_mut().find(|path| path.lanes.covers(trapped.lanes)) {
            (path.pc, path.excused) = (path.pc + 1, false);
        }
    }

    pub fn release(&mut self) {
        if self.held.take().is_some() && self.status == Status::Held {
            self.status = Status::Ready;
        }
        if let Some(trapped) = self.trapped.take() {
            self.pass(trapped);
        }
    }
}

/// A warp that a debugger has stopped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Held {
    pub warp: u32,
    /// The lanes that chose to stop, or that fault.
    pub lanes: LaneMask,
    pub fault: Option<Fault>,
}
