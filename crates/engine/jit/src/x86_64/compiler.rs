//! Walks a region's steps, and compiles its control flow.
//!
//! What is known at the start of each run of steps depends on all the jumps to it, so the region is
//! compiled again and again until that settles.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use iced_x86::Code::{Jae_rel32_64, Jne_rel32_64};
use iced_x86::Register::{EAX, ESI, RAX, RDI, RDX, RSI};
use ir::asynchrony::AsyncOp;
use ir::code::{Code, FunctionCode, Pc, Step};
use ir::operation::Operation;
use ir::simd::{Active, Frame, Row, RowId};
use ir::{Kind, LaneMask};
use machine::Verdicts;
use rustc_hash::FxHashMap;

use super::assembler::{Assembler, FRAME, Label, SPIN, emit, scratch};
use super::guesses;
use super::liveness::Liveness;
use super::region::{ChainedWarp, Ending, Pending, Reason, Region, STASH, Scratch, Site};
use super::shape::{Guard, Home, Shape, UNIFORM};
use super::values::{Known, Values};

/// How far a region reaches from its entry, either way.
pub(super) const REACH: Pc = 2000;

const MOST_STORED: usize = 32;
static WHOLE: Active = Active::ALL;

pub struct Job<'a> {
    pub code: &'a Code,
    pub function: &'a FunctionCode,
    pub liveness: &'a Liveness,
    pub arrival: &'a Arrival<'a>,
    /// The new region assumes no more than this one did.
    pub previous: Option<&'a Region>,
    /// It makes only the guesses that addresses need.
    pub modest: bool,
    /// It assumes nothing.
    pub cautious: bool,
    pub wrong_guesses: &'a [AtomicBool],
    pub watched: bool,
    /// It expects every branch to split, whether or not one has.
    pub eager: bool,
    pub number: usize,
}

impl Job<'_> {
    /// Whether the region is entered with all 32 lanes.
    pub fn is_whole(&self) -> bool {
        self.arrival.active.lanes == LaneMask::ALL
    }
}

/// A run of steps is compiled once for whole warps, and once for parts of them. All of the first
/// kind come first, so that lanes that meet again can see what whole warps have there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Start {
    pub is_partial: bool,
    pub pc: Pc,
}

pub struct Compiler<'a> {
    pub job: &'a Job<'a>,

    pub reach: Range<Pc>,
    /// The rows that never change.
    pub fixed: FxHashMap<RowId, Shape>,
    pub invariants: Vec<Guard>,
    pub patterns: Vec<Row>,
    pub homes: FxHashMap<RowId, Home>,
    /// What is known at each start of a run.
    pub starts: BTreeMap<Start, Values>,
    /// For each of `Scratch::waiting`, its step.
    pub slots: Vec<Pc>,
    /// This pass has relied on something that it then changed.
    pub unsettled: bool,

    pub text: Assembler,
    pub sites: Vec<Site>,
    #[expect(clippy::vec_box, reason = "the text has their addresses")]
    pub loads: Vec<Box<machine::Load>>,
    pub labels: FxHashMap<Start, Label>,
    /// Where a warp comes in.
    pub door: Option<Label>,
    pub compiling: Option<Start>,
    pub values: Values,
    pub pc: Pc,
    /// The rows that this step is the last to need.
    pub dying: Vec<RowId>,
    pub steps: usize,
    /// For each row of the stash, the load whose word it holds.
    pub stashed: [Option<Pc>; STASH],
}

/// Whether a region can run the step, by itself or by calling the interpreter.
pub fn stays_in_region(step: &Step) -> bool {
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

impl<'a> Compiler<'a> {
    pub fn step(&self) -> &'a Step {
        &self.job.code.steps[self.pc as usize]
    }

    /// Whether the code for this step may rest on a guess.
    pub fn may_guess(&self) -> bool {
        !self.job.cautious && !self.job.wrong_guesses[self.pc as usize].load(Ordering::Relaxed)
    }

    pub fn label_of(&mut self, start: Start) -> Label {
        *self.labels.entry(start).or_insert_with(|| self.text.label())
    }

    pub fn compute(&mut self, step: &Step, operation: Operation) {
        if self.compute_scalar(step, operation)
            || guesses::compute_by_guess(self, step, operation)
            || self.compute_vector(step, operation)
        {
            return;
        }
        let uniform = self.job.code.operands(step).all(|row| self.is_uniform(row));
        self.before_call(step);
        self.text.address(RDI, step);
        emit!(self.text, Mov_r64_rm64, RSI, FRAME);
        match self.values.whole {
            true => self.text.address(RDX, &WHOLE),
            false => emit!(self.text, Lea_r64_m, RDX, scratch(offset_of!(Scratch, active))),
        }
        self.text.call(run_routine as *const ());
        self.after_call(step, uniform);
    }

    fn before_call(&mut self, step: &Step) {
        self.job.code.operands(step).for_each(|row| self.store_row(row));
        self.evict_all();
    }

    fn after_call(&mut self, step: &Step, uniform: bool) {
        for row in self.job.code.results(step) {
            self.forget(row);
            if uniform && self.has_homes() {
                self.read_uniform(row);
                self.values.known.insert(row, Known { shape: Shape::Stepping(UNIFORM), stored: true });
            }
        }
    }

    /// Has the interpreter run this step. `uniform` if its results are the same in every lane.
    pub fn call_back(&mut self, reason: Reason, uniform: bool) {
        self.before_call(self.step());
        let site = self.site(reason);
        emit!(self.text, Mov_r32_imm32, ESI, site);
        self.text.call_back();
        self.text.jump_if(Jne_rel32_64, self.text.leave);
        self.after_call(self.step(), uniform);
    }

    /// Describes the state just before this step.
    pub fn site(&mut self, reason: Reason) -> u32 {
        let mut pending = self.all_pending();
        let (code, step) = (self.job.code, self.step());
        let is_operand = |row| code.operands(step).chain(code.results(step)).any(|operand| operand == row);
        pending.sort_by_key(|&(row, _)| !is_operand(row));
        let operands = pending.partition_point(|&(row, _)| is_operand(row));
        let waiting = self.slots.iter().zip(0..).filter(|(pc, _)| self.values.waiting.contains_key(pc));
        self.sites.push(Site {
            waiting: waiting.map(|(&pc, slot)| (pc, slot)).collect(),
            pc: self.pc,
            reason,
            ending: Ending::of(self.step()),
            pending: pending.into(),
            operands,
            calls_next_warp: false,
            failures: 0.into(),
        });
        self.sites.len() as u32 - 1
    }

    /// On a region's usual way out, code is quicker than a site's list.
    pub fn leave(&mut self, reason: Reason) {
        self.evict_all();
        let pending = self.all_pending();
        pending.iter().filter(|_| pending.len() <= MOST_STORED).for_each(|&(row, _)| self.store_row(row));
        let may_chain = !self.job.watched && self.job.code.function_index(self.pc) == 0 && self.values.whole;
        let chains = may_chain && Ending::of(self.step()) != Ending::Other && self.all_pending().is_empty();
        if chains {
            self.call_next_warp();
        }
        self.leave_as_is(reason);
        self.sites.last_mut().into_iter().for_each(|site| site.calls_next_warp = chains);
    }

    /// Starts again with the next warp of `Scratch::chain`, if all before it have stopped at this step.
    fn call_next_warp(&mut self) {
        let (stop, place) = (scratch(offset_of!(Scratch, stop)), scratch(offset_of!(Scratch, place)));
        let (out, same, door) =
            (self.text.label(), self.text.label(), self.door.expect("a pass binds it first"));
        emit!(self.text, Mov_r32_rm32, EAX, place);
        emit!(self.text, Test_rm32_r32, EAX, EAX);
        self.text.jump_if(Jne_rel32_64, same);
        emit!(self.text, Mov_rm32_imm32, stop, self.pc);
        self.text.bind(same);
        emit!(self.text, Cmp_rm32_imm32, stop, self.pc);
        self.text.jump_if(Jne_rel32_64, out);
        emit!(self.text, Inc_rm32, EAX);
        emit!(self.text, Cmp_r32_rm32, EAX, scratch(offset_of!(Scratch, chained)));
        self.text.jump_if(Jae_rel32_64, out);
        emit!(self.text, Mov_rm32_r32, place, EAX);
        emit!(self.text, Shl_rm32_imm8, EAX, size_of::<ChainedWarp>().ilog2());
        let warp_state = scratch(offset_of!(Scratch, chain)).indexed(RAX);
        emit!(self.text, Mov_r64_rm64, FRAME, warp_state.plus(offset_of!(ChainedWarp, frame)));
        emit!(self.text, Mov_r64_rm64, SPIN, warp_state.plus(offset_of!(ChainedWarp, spin)));
        self.text.jump(door);
        self.text.bind(out);
    }

    fn leave_as_is(&mut self, reason: Reason) {
        let site = self.site(reason);
        let saves =
            self.sites[site as usize].pending.iter().any(|(_, value)| matches!(value, Pending::Quad(_)));
        emit!(self.text, Mov_r32_imm32, EAX, site);
        self.text.jump(if saves { self.text.save_and_leave } else { self.text.leave });
    }

    /// A place to jump to that leaves the region, in the present state, before this step.
    pub fn side_exit(&mut self, reason: Reason) -> Label {
        let label = self.text.label();
        self.text.set_cold(true);
        self.text.bind(label);
        self.leave_as_is(reason);
        self.text.set_cold(false);
        label
    }
}

/// # Safety
/// `frame` must be that of the step's function.
unsafe extern "sysv64" fn run_routine(step: &Step, frame: *mut Row, active: &Active) {
    if let Some(routine) = &step.routine {
        // SAFETY: by this function's contract.
        routine.run(unsafe { ir::simd::Frame::at(frame) }, &step.rows, active);
    }
}

/// A path that is about to run a step.
pub(crate) struct Arrival<'a> {
    pub pc: Pc,
    pub meeting: Pc,
    pub frame: Frame<'a>,
    pub active: &'a Active,
    pub warp: u32,
    /// The block's, by region.
    pub verdicts: &'a mut Vec<Verdicts>,
}
