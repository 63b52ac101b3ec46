//! The ways out of a region, and its calls.

use ir::LaneMask;
use ir::code::Step;
use ir::simd::{Active, Frame, Row, RowId};

use super::banks::{nth_row, row_place};
use super::state::{Compiler, Known, Pass};
use crate::masm::Register::{A, B, C, Pointer, Warp};
use crate::masm::{Address, Condition, Label, POINTERS, Register, Scalar, Width};
use crate::region::{Ending, Reason, Site};
use crate::scratch::{EXITED, in_scratch, in_warp};
use crate::shape::{Shape, UNIFORM};
use crate::stubs;

/// Beyond this many, a site's list is better than code.
const MOST_STORED: usize = 32;

/// Where an access goes if machine code can't do it. No bank may be evicted before the last jump there.
#[derive(Clone, Copy)]
pub struct Miss {
    pub label: Label,
    site: u32,
}

fn saved_pointer(index: usize) -> Address {
    in_scratch!(pointers).plus(size_of::<usize>() * index)
}

impl Compiler<'_> {
    /// Describes the state just before this step.
    fn site(&mut self, reason: Reason) -> u32 {
        let waiting = self.slots.iter().zip(0..).filter(|(pc, _)| self.values.waiting.contains_key(pc));
        self.pass.sites.push(Site {
            waiting: waiting.map(|(&pc, slot)| (pc, slot)).collect(),
            pc: self.pc,
            reason,
            ending: Ending::of(self.step()),
            banked: self.banked(true),
            pending: self.all_pending().into(),
            reloaded: Box::default(),
            uniform_results: Box::default(),
            failures: 0.into(),
            instructions: self.run.instructions,
        });
        self.pass.sites.len() as u32 - 1
    }

    fn leave_at(&mut self, site: u32) {
        let saves = !self.pass.sites[site as usize].banked.is_empty();
        self.masm.load(Width::Word, A, site.into());
        self.masm.jump(if saves { self.pass.save_and_leave } else { self.pass.leave });
    }

    /// Makes the label leave the region, in the present state, before this step.
    pub fn bind_exit(&mut self, label: Label, reason: Reason) {
        let site = self.site(reason);
        self.masm.begin_aside();
        self.masm.bind(label);
        self.leave_at(site);
        self.masm.end_aside();
    }

    pub fn side_exit(&mut self, reason: Reason) -> Label {
        let label = self.masm.label();
        self.bind_exit(label, reason);
        label
    }

    /// On a region's usual way out, code is quicker than a site's list.
    pub fn leave(&mut self, reason: Reason) {
        if Ending::of(self.step()) == Ending::Exit && self.values.whole && self.job.is_in_kernel() {
            (self.values.known, self.banks) = Default::default();
            let site = self.site(reason);
            return self.hand_over(site, |this| {
                this.masm.store(Width::Word, in_warp!(site), EXITED.into());
                if this.job.watched {
                    this.masm.store(Width::Word, in_warp!(pc), this.pc.into());
                }
                this.masm.store(Width::Word, in_scratch!(passes_left), 1.into());
            });
        }
        self.evict_all();
        let pending = self.all_pending();
        pending.iter().filter(|_| pending.len() <= MOST_STORED).for_each(|&(row, _)| self.store_row(row));
        let site = self.site(reason);
        self.leave_at(site);
    }

    /// A whole warp waits at a plain barrier. Its homes are its own, so it goes on with all its shapes.
    pub fn park(&mut self) {
        self.evict_all();
        let (site, resume) = (self.site(Reason::Parked), self.masm.label());
        self.masm.store(Width::Word, in_warp!(site), site.into());
        self.masm.store_label(in_warp!(resume), resume);
        if self.job.watched {
            self.masm.store(Width::Word, in_warp!(pc), (self.pc + 1).into());
        }
        self.hand_over(site, |_| {});
        self.masm.bind(resume);
        self.run.instructions = 0;
        self.run.groups = Default::default();
    }

    /// Goes on with the next warp in a chain, and otherwise leaves.
    fn hand_over(&mut self, site: u32, if_chained: impl FnOnce(&mut Self)) {
        let alone = self.masm.label();
        self.masm.jump_if((Condition::Equal, Width::Word, in_scratch!(is_chained).into(), 0.into()), alone);
        if_chained(self);
        stubs::resume_next_warp(&mut *self.masm);
        self.masm.begin_aside();
        self.masm.bind(alone);
        self.leave_at(site);
        self.masm.end_aside();
    }

    pub fn before_call(&mut self, step: &Step) {
        self.evict_all();
        self.job.code.operands(step).chain(self.job.code.results(step)).for_each(|row| self.store_row(row));
        self.run.groups = Default::default();
    }

    fn after_call(&mut self, step: &Step, uniform: bool) {
        if !self.values.whole {
            self.masm.activate(true);
        }
        for row in self.job.code.results(step) {
            self.forget(row);
            if uniform && self.has_homes() {
                let (word, home) = (self.first_word(row_place(row)), self.home_place(row));
                self.masm.store(Width::Word, home, word.into());
                self.values.known.insert(row, Known { shape: Shape::Stepping(UNIFORM), stored: true });
            }
        }
    }

    /// Has the interpreter run the site in `B`, and leaves unless the region may go on.
    fn run_site(&mut self) {
        self.masm.load(Width::Wide, A, in_scratch!(caller).into());
        self.masm.load(Width::Wide, C, Warp.into());
        self.masm.call(in_scratch!(call_backs.run_step).into());
        self.masm.jump_if((Condition::Unequal, Width::Word, A.into(), 0.into()), self.pass.leave);
    }

    /// Has the interpreter run this step. `uniform` if its results are the same in every lane.
    pub fn call_back(&mut self, uniform: bool) {
        self.before_call(self.step());
        let site = self.site(Reason::CallBack);
        self.masm.load(Width::Word, B, site.into());
        self.run_site();
        self.after_call(self.step(), uniform);
    }

    /// Runs this computation's routine.
    pub fn call_routine(&mut self) {
        let step = self.step();
        let uniform = self.job.code.operands(step).all(|row| self.is_uniform(row));
        self.before_call(step);
        self.masm.load(Width::Wide, A, std::ptr::from_ref(step).into());
        self.masm.load(Width::Wide, B, Register::Frame.into());
        self.masm.load(Width::LANES, C, in_scratch!(active).into());
        self.masm.load(Width::Word, Register::D, self.job.function.rows.into());
        self.masm.call((run_routine as *const ()).into());
        self.after_call(step, uniform);
    }

    /// Calls one of the observer's shortcuts, whose other arguments are in `B` and `C`, and misses if it gives 0.
    pub fn call_observer(&mut self, function: Address, miss: Miss) {
        let banks = self.banks.into_iter().enumerate().filter_map(|(index, bank)| Some((index, bank?)));
        let saved = |index| nth_row(in_scratch!(banks), index);
        banks
            .clone()
            .filter(|(_, bank)| bank.is_dirty)
            .for_each(|(index, _)| self.copy_bank(index, saved(index)));
        self.masm.load(Width::Wide, A, in_scratch!(caller).into());
        self.masm.load(Width::Wide, Register::D, Warp.into());
        self.masm.call(function.into());
        for (index, bank) in banks {
            self.fill_bank(index, if bank.is_dirty { saved(index) } else { row_place(bank.row) });
        }
        if !self.values.whole {
            self.masm.activate(true);
        }
        self.masm.jump_if((Condition::Equal, Width::Wide, A.into(), 0.into()), miss.label);
    }

    pub fn begin_miss(&mut self, reason: Reason) -> Miss {
        Miss { label: self.masm.label(), site: self.site(reason) }
    }

    /// After the miss, the code goes on at `back`.
    pub fn rescue(&mut self, miss: Miss, back: Label) {
        self.masm.begin_aside();
        self.masm.bind(miss.label);
        self.masm.load(Width::Word, B, miss.site.into());
        self.masm.store_label(in_scratch!(back), back);
        self.masm.jump(self.pass.rescue);
        self.masm.end_aside();
    }

    /// The step is done, whether by machine code or, after the miss, by the interpreter.
    pub fn end_miss(&mut self, miss: Miss) {
        let (done, reloaded) = (self.masm.label(), self.banked(false));
        let uniform: Vec<RowId> =
            self.job.code.results(self.step()).filter(|&row| self.is_uniform(row)).collect();
        let uniform_results = uniform.into_iter().map(|row| (row, self.home(row))).collect();
        let site = &mut self.pass.sites[miss.site as usize];
        (site.reloaded, site.uniform_results) = (reloaded, uniform_results);
        self.rescue(miss, done);
        self.masm.bind(done);
    }

    /// The code that all of a region's exits and misses share.
    pub fn emit_endings(&mut self) {
        let Pass { leave, save_and_leave, rescue, .. } = self.pass;
        let (banks, saved) = (0..self.bank_count(), |index| nth_row(in_scratch!(banks), index));
        self.masm.begin_aside();
        self.masm.bind(rescue);
        banks.clone().for_each(|index| self.copy_bank(index, saved(index)));
        (0..POINTERS).for_each(|index| {
            self.masm.store(Width::Wide, saved_pointer(index), Pointer(index as u8).into())
        });
        self.run_site();
        banks.clone().for_each(|index| self.fill_bank(index, saved(index)));
        (0..POINTERS)
            .for_each(|index| self.masm.load(Width::Wide, Pointer(index as u8), saved_pointer(index).into()));
        self.masm.activate(true);
        self.masm.jump_through(in_scratch!(back));

        self.masm.bind(save_and_leave);
        banks.for_each(|index| self.copy_bank(index, saved(index)));
        self.masm.bind(leave);
        stubs::leave(&mut *self.masm);
        self.masm.end_aside();
    }
}

/// The active lanes, as a number where that is known.
pub fn active_lanes(compiler: &Compiler) -> Scalar {
    if compiler.values.whole { LaneMask::ALL.0.into() } else { in_scratch!(active).into() }
}

/// # Safety
/// `frame` must be that of the step's function, which has this many rows.
unsafe extern "C" fn run_routine(step: &Step, frame: *mut Row, lanes: u32, rows: usize) {
    let Some(routine) = &step.routine else { return };
    // SAFETY: by this function's contract.
    let frame = unsafe { Frame::over(std::slice::from_raw_parts_mut(frame, rows)) };
    match LaneMask(lanes) {
        LaneMask::ALL => routine.run(frame, &step.rows, &Active::ALL),
        lanes => routine.run(frame, &step.rows, &Active::new(lanes, false)),
    }
}
