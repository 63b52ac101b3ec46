//! Jumps and branches, and the form that values take where flows of control meet.

use std::mem::offset_of;

use iced_x86::Code::{Jae_rel32_64, Jbe_rel32_64, Je_rel32_64, Jne_rel32_64};
use iced_x86::Register::EAX;

use super::assembler::{Label, Place, SPIN, emit, scratch};
use super::compiler::{Compiler, Start, stays_in_region};
use super::divergence::lanes_place;
use super::region::{QUADS, Reason, Scratch};
use super::shape::{Shape, UNIFORM};
use super::values::{SPARE, Source};
use crate::code::{Pc, Step};
use crate::exec::SpinDetector;

impl Compiler<'_> {
    pub(super) fn branch(&mut self, step: &Step) {
        let ([yes, no], truth) = (step.targets, step.rows.ins[0]);
        let (otherwise, values, mut split) = (self.text.label(), self.values.clone(), None);
        match self.shape(truth) {
            _ if yes == no => return self.jump_to(yes),
            Some(Shape::Constant(word)) => return self.jump_to(if word >> 31 != 0 { yes } else { no }),
            Some(Shape::Stepping(UNIFORM)) => {
                emit!(self.text, Test_rm32_imm32, self.home_place(truth), 1u32 << 31);
                self.text.jump_if(Je_rel32_64, otherwise);
            }
            _ => {
                let uneven = match self.may_wait_at(yes.max(no)) {
                    None => self.side_exit(Reason::Step),
                    Some(_) if self.may_guess() && !self.job.eager => self.side_exit(Reason::WrongGuess),
                    Some(slot) => split.insert((self.text.label(), slot)).0,
                };
                let source = self.source(truth);
                self.true_lanes(source, split.is_some());
                emit!(self.text, And_r32_rm32, EAX, lanes_place(0));
                self.text.jump_if(Je_rel32_64, otherwise);
                emit!(self.text, Cmp_r32_rm32, EAX, lanes_place(0));
                self.text.jump_if(Jne_rel32_64, uneven);
            }
        }
        self.jump_to(yes);
        self.text.bind(otherwise);
        self.values = values.clone();
        self.jump_to(no);
        if let Some((label, slot)) = split {
            self.values = values;
            self.text.bind(label);
            self.split((yes.max(no), slot), yes > no);
            self.jump_to(yes.min(no));
        }
    }

    /// Leaves a bit for each in `eax`. Unless `in_order`, a whole warp's bits are only good for counting.
    fn true_lanes(&mut self, source: Source, in_order: bool) {
        for (half, packed) in SPARE.into_iter().enumerate().take(2) {
            let (a, b) =
                (self.chunk_register(source, 2 * half, SPARE[2]), self.chunk(source, 2 * half + 1, SPARE[3]));
            emit!(self.text, VEX_Vpackssdw_ymm_ymm_ymmm256, packed, a, b);
        }
        emit!(self.text, VEX_Vpacksswb_ymm_ymm_ymmm256, SPARE[0], SPARE[0], SPARE[1]);
        // Packing works within each half of a register.
        if in_order || !self.values.whole {
            let order = self.text.constant([0, 4, 1, 5, 2, 6, 3, 7]);
            self.text.load(SPARE[1], order);
            emit!(self.text, VEX_Vpermd_ymm_ymm_ymmm256, SPARE[0], SPARE[1], SPARE[0]);
        }
        emit!(self.text, VEX_Vpmovmskb_r32_ymm, EAX, SPARE[0]);
    }

    /// The interpreter takes the jump if a loop is due to be looked at, or if it has lanes that wait on the way.
    pub(super) fn jump_to(&mut self, target: Pc) {
        if target <= self.pc {
            let exit = self.side_exit(Reason::Step);
            self.count_repeat(exit);
        } else if !self.values.whole {
            let exit = self.side_exit(Reason::Step);
            emit!(self.text, Cmp_rm32_imm32, scratch(offset_of!(Scratch, meeting)), target);
            self.text.jump_if(Jbe_rel32_64, exit);
            return self.advance_to(target, exit);
        }
        self.edge(target);
    }

    /// `SpinDetector::repeats_quietly`
    fn count_repeat(&mut self, exit: Label) {
        let used = Place::at(SPIN, SpinDetector::USED);
        emit!(self.text, Cmp_rm64_imm32, Place::at(SPIN, SpinDetector::READS), 0u32);
        self.text.jump_if(Jne_rel32_64, exit);
        emit!(self.text, Cmp_rm32_imm32, used, SpinDetector::SLICE - 1);
        self.text.jump_if(Jae_rel32_64, exit);
        emit!(self.text, Inc_rm32, used);
    }

    /// Goes to the start of a run.
    pub(super) fn edge(&mut self, target: Pc) {
        self.values.keep_only(self.job.liveness.at_start(target));
        let step = &self.job.code.steps[target as usize];
        if self.reach.contains(&target) && stays_in_region(step) {
            self.enter(target);
        } else {
            let from = std::mem::replace(&mut self.pc, target);
            self.leave(if stays_in_region(step) { Reason::Edge } else { Reason::Step });
            self.pc = from;
        }
    }

    /// Brings the values to the form that the code at `pc` expects, and jumps there.
    pub(super) fn enter(&mut self, pc: Pc) {
        let start = Start { is_partial: !self.values.whole, pc };
        let mut common = self.starts.get(&start).unwrap_or(&self.values).meet(&self.values);
        (0..QUADS).filter(|&quad| common.quads[quad].is_none()).for_each(|quad| self.evict(quad));
        for (row, known) in self.values.known.clone() {
            match (known.shape, common.known.get(&row).map(|common| common.shape)) {
                (Shape::Constant(word), Some(Shape::Stepping(_))) => {
                    emit!(self.text, Mov_rm32_imm32, self.home_place(row), word);
                    common.overwrite_home(row);
                }
                (_, None) => self.store_row(row),
                _ => {}
            }
        }
        // A change outdates the jumps there that have been compiled, and so does a start that was passed.
        self.unsettled |= match self.starts.get(&start) {
            Some(before) => *before != common,
            None => Some(start) <= self.compiling,
        };
        self.starts.insert(start, common);
        let label = self.label_of(start);
        self.text.jump(label);
    }
}
