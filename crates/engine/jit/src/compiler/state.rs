//! What the compiler is given, and what it knows at each point of a region.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use ir::asynchrony::AsyncOp;
use ir::code::{Code, FunctionCode, Pc, Step};
use ir::geometry::LANES;
use ir::simd::{Frame, Isa, Row, RowId};
use ir::{Kind, LaneMask};
use machine::Verdicts;
use machine::window::Windows;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::liveness::Liveness;
use crate::masm::{Label, MacroAssembler, POINTERS, Vector, VectorFile};
use crate::region::{Ending, Guess, Multiplication, Region, Site, WatchedAccess};
use crate::scratch::{MOST_BANKS, STASH};
use crate::shape::{Guard, Home, Shape};

/// A path that is about to run a step.
pub struct Arrival<'a> {
    pub pc: Pc,
    pub meeting: Pc,
    pub frame: Frame<'a>,
    pub lanes: LaneMask,
    pub warp: u32,
    /// The block's, by region.
    pub verdicts: &'a mut Vec<Verdicts>,
    /// The worker's, as the accesses have left them.
    pub windows: Option<&'a Windows>,
    /// A row of the kernel's frame in the block's other full warps, if they are at hand.
    pub others: &'a dyn Fn(RowId) -> Option<Vec<Row>>,
}

pub struct Job<'a> {
    pub isa: Isa,
    pub code: &'a Code,
    pub function: &'a FunctionCode,
    pub liveness: &'a Liveness,
    pub nan_bits: &'a Liveness,
    /// The offset in its frame and the size of each local object.
    pub locals: &'a [(u32, u32)],
    pub arrival: &'a Arrival<'a>,
    /// The new region assumes no more than this one did.
    pub previous: Option<&'a Region>,
    /// It makes only the guesses that addresses need.
    pub modest: bool,
    /// It assumes nothing.
    pub cautious: bool,
    pub wrong_guesses: &'a [AtomicU8],
    pub watched: bool,
    /// It counts instructions, has its stores to global memory journalled, and ends at traps.
    pub is_debugged: bool,
    /// It expects every branch to split, whether or not one has.
    pub eager: bool,
    pub number: usize,
}

impl Job<'_> {
    /// Whether the region is entered with all the lanes.
    pub fn is_whole(&self) -> bool {
        self.arrival.lanes == LaneMask::ALL
    }

    pub fn is_in_kernel(&self) -> bool {
        self.code.function_index(self.arrival.pc) == 0
    }
}

/// Whether a region can run the step, by itself or by calling the interpreter.
pub fn may_start_region(step: &Step) -> bool {
    matches!(
        step.kind,
        Kind::Compute(_)
            | Kind::Special(_)
            | Kind::Argument(_)
            | Kind::FrameAddress { .. }
            | Kind::Load(_)
            | Kind::Store(_)
            | Kind::Atomic(..)
            | Kind::Fence(_)
            | Kind::Probe(_)
            | Kind::Point
            | Kind::FrameAccess { .. }
            | Kind::InSpace(_)
            | Kind::Collective(_)
            | Kind::Matrix(_)
            | Kind::Async(
                AsyncOp::InFlight { .. }
                    | AsyncOp::Commit(_)
                    | AsyncOp::Wait { .. }
                    | AsyncOp::CheckSourceSize(_)
            )
            | Kind::Jump
            | Kind::Branch
    )
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Known {
    pub shape: Shape,
    /// The row's bank has the value too, or the frame if it has no bank.
    pub stored: bool,
}

/// A shape holds for one group of lanes, and for as long as the row's home is not written.
pub type Shapes = BTreeMap<RowId, Known>;

/// What holds for two groups of lanes at once.
pub fn merged(ours: &Shapes, theirs: &Shapes) -> Shapes {
    ours.iter()
        .filter(|(row, known)| theirs.get(row) == Some(known))
        .map(|(&row, &known)| (row, known))
        .collect()
}

/// What is known of the lanes at one point of a region.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Values {
    /// All the lanes are active.
    pub whole: bool,
    pub known: Shapes,
    /// The steps at which lanes may be waiting. Their rows are stored.
    pub waiting: BTreeMap<Pc, Shapes>,
}

impl Values {
    /// What holds whichever of the two ways the same lanes have come.
    pub fn meet(&self, other: &Values) -> Values {
        let meet = |(&row, ours): (&RowId, &Known)| {
            let theirs = other.known.get(&row)?;
            Some((row, Known { shape: ours.shape.meet(theirs.shape)?, stored: ours.stored && theirs.stored }))
        };
        let mut waiting = other.waiting.clone();
        for (&pc, ours) in &self.waiting {
            waiting.insert(pc, merged(ours, other.waiting.get(&pc).unwrap_or(ours)));
        }
        Values { whole: self.whole, known: self.known.iter().filter_map(meet).collect(), waiting }
    }

    pub fn overwrite_home(&mut self, row: RowId) {
        for known in self.waiting.values_mut() {
            if known.get(&row).is_some_and(|known| known.shape.is_at_home()) {
                known.remove(&row);
            }
        }
    }
}

/// A row in vector registers. It stands in for the frame's, in all the region's lanes, waiting or not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bank {
    pub row: RowId,
    /// The frame's is out of date.
    pub is_dirty: bool,
    /// The rows of a double's low and high words, if it is one of them and their banks are interleaved.
    pub pair: Option<[RowId; 2]>,
}

pub type Banks = [Option<Bank>; MOST_BANKS];

/// A run of steps is compiled once for whole warps, and once for parts of them. All of the first
/// kind come first, so that lanes that meet again can see what whole warps have there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Start {
    pub is_partial: bool,
    pub pc: Pc,
}

/// The host's address for some accesses whose bounds have been tested together.
#[derive(Clone)]
pub struct Group {
    /// The pointer is for an access with this offset.
    pub offset: i32,
    pub members: Vec<Pc>,
    /// What has been fetched ahead, in bytes from the pointer.
    pub fetched: Vec<i32>,
}

/// What one pass over a region makes.
pub struct Pass {
    pub sites: Vec<Site>,
    #[expect(clippy::vec_box, reason = "the text has their addresses")]
    pub accesses: Vec<Box<WatchedAccess>>,
    #[expect(clippy::vec_box, reason = "the text has their addresses")]
    pub multiplications: Vec<Box<Multiplication>>,
    pub labels: FxHashMap<Start, Label>,
    /// The starts that it has yet to compile.
    pub ahead: BTreeSet<Start>,
    pub steps: usize,
    /// Returns the site in `A`. The second saves the banks first.
    pub leave: Label,
    pub save_and_leave: Label,
    /// Calls back for the site in `B`, with all registers saved.
    pub rescue: Label,
}

impl Pass {
    pub fn new(masm: &mut dyn MacroAssembler) -> Pass {
        let [leave, save_and_leave, rescue] = [(); 3].map(|()| masm.label());
        let (sites, accesses, multiplications, labels, ahead, steps) = Default::default();
        Pass { sites, accesses, multiplications, labels, ahead, steps, leave, save_and_leave, rescue }
    }
}

/// What is known within one run of steps.
#[derive(Default)]
pub struct Run {
    pub end: Pc,
    /// The steps that read each row.
    pub readers: FxHashMap<RowId, SmallVec<[Pc; 4]>>,
    /// From the last to the first, the steps whose results may be any NaN.
    pub any_nan: Vec<Pc>,
    /// The rows that the next step is the last to need, and whether this step has done that one too.
    pub dying_next: Vec<RowId>,
    pub has_taken_next: bool,
    /// The steps of the products that the scratch has the sums of, in order.
    pub multiplied: Vec<Pc>,
    /// For each row of the stash, the load whose word it holds.
    pub stashed: [Option<Pc>; STASH],
    /// One for each `Register::Pointer`.
    pub groups: [Option<Group>; POINTERS],
    /// How many of a debugger's instructions have begun since they were last counted.
    pub instructions: u32,
}

pub struct Compiler<'a> {
    pub job: &'a Job<'a>,
    pub masm: Box<dyn MacroAssembler>,
    pub file: VectorFile,

    pub reach: Range<Pc>,
    /// The rows that never change.
    pub fixed: FxHashMap<RowId, Shape>,
    pub invariants: Vec<Guard>,
    pub patterns: Vec<Row>,
    pub homes: FxHashMap<RowId, Home>,
    /// What each run of steps starts with.
    pub starts: BTreeMap<Start, (Values, Banks)>,
    /// For each of `Scratch::waiting`, its step.
    pub slots: Vec<Pc>,
    /// This pass has relied on something that it then changed.
    pub unsettled: bool,

    pub pass: Pass,
    pub run: Run,
    pub values: Values,
    pub banks: Banks,
    /// What the latest loop starts with. A row that goes straight there needs no move at the loop's end.
    pub loop_banks: Banks,
    pub pc: Pc,
    /// The rows that this step is the last to need.
    pub dying: Vec<RowId>,
    /// A bit for each bank that this step has a use for, and the vectors that it may use as it likes.
    pub reserved: u32,
    pub temporaries: SmallVec<[Vector; 8]>,
}

impl<'a> Compiler<'a> {
    pub fn step(&self) -> &'a Step {
        &self.job.code.steps[self.pc as usize]
    }

    /// The step after this one, if the two may be done as one.
    pub fn next_step(&self) -> Option<&'a Step> {
        (self.pc + 1 < self.run.end && !self.job.is_debugged)
            .then(|| &self.job.code.steps[self.pc as usize + 1])
    }

    /// This step does the next one too, and has no way out from here on.
    pub fn take_next(&mut self) -> &'a Step {
        let next = &self.job.code.steps[self.pc as usize + 1];
        self.dying.retain(|&row| self.job.code.results(next).all(|result| result != row));
        self.dying.extend(&self.run.dying_next);
        self.run.has_taken_next = true;
        next
    }

    /// How many vectors a row takes.
    pub fn parts(&self) -> usize {
        LANES / self.file.lanes
    }

    pub fn may_guess(&self, guess: Guess) -> bool {
        !self.job.cautious
            && self.job.wrong_guesses[self.pc as usize].load(Ordering::Relaxed) & guess as u8 == 0
    }

    /// Whether a debugger may want to stop at the step.
    pub fn is_trap(&self, pc: Pc) -> bool {
        self.job.wrong_guesses[pc as usize].load(Ordering::Relaxed) & Guess::NoTrap as u8 != 0
    }

    /// Whether whole warps can go on in the region after this step.
    pub fn parks_at(&self, step: &Step) -> bool {
        Ending::of(step) == Ending::Barrier && self.job.is_whole() && self.job.is_in_kernel()
    }

    /// Whether lanes that wait in the region may still read the row.
    pub fn others_need(&self, row: RowId) -> bool {
        self.values.waiting.keys().any(|&pc| self.job.liveness.at_start(pc).contains(row))
    }

    /// The first step of this run, from `pc` on, that reads the row.
    pub fn next_reader(&self, row: RowId, pc: Pc) -> Option<Pc> {
        let readers = self.run.readers.get(&row)?;
        readers.get(readers.partition_point(|&reader| reader < pc)).copied()
    }

    pub fn label_of(&mut self, start: Start) -> Label {
        *self.pass.labels.entry(start).or_insert_with(|| self.masm.label())
    }
}
