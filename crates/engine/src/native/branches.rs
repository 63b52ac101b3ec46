//! Jumps and branches, and the form that values take where flows of control meet.

use std::collections::BTreeMap;
use std::mem::offset_of;

use iced_x86::Code::{Jae_rel32_64, Jbe_rel32_64, Je_rel32_64, Jne_rel32_64};
use iced_x86::Register::{EAX, ECX, EDX, RCX, RDX};

use super::assembler::{ACTIVE, Label, Place, SCRATCH, emit};
use super::compiler::{Compiler, stays_in_region};
use super::gather::lanes_place;
use super::region::{Reason, Scratch};
use super::shape::{Shape, UNIFORM};
use super::values::{Known, SPARE, Source, mask_place};
use crate::code::{Pc, Step};
use crate::exec::SpinDetector;
use crate::simd::{Active, CHUNK, CHUNKS, RowId};

fn scratch(offset: usize) -> Place {
    Place::at(SCRATCH, offset)
}

impl Compiler<'_> {
    pub(super) fn branch(&mut self, step: &Step) {
        let ([yes, no], truth) = (step.targets, step.rows.ins[0]);
        let (taken, otherwise) = (self.text.label(), self.text.label());
        let (values, mut split) = (self.values.clone(), None);
        match self.shape(truth) {
            _ if yes == no => return self.jump_to(yes),
            Some(Shape::Constant(word)) => return self.jump_to(if word >> 31 != 0 { yes } else { no }),
            Some(Shape::Stepping(UNIFORM)) => {
                emit!(self.text, Test_rm32_imm32, self.home_place(truth), 1u32 << 31);
                self.text.jump_if(Je_rel32_64, otherwise);
            }
            _ => {
                let source = self.source(truth);
                self.true_lanes(source);
                emit!(self.text, And_r32_rm32, EAX, lanes_place(0));
                self.text.jump_if(Je_rel32_64, otherwise);
                emit!(self.text, Cmp_r32_rm32, EAX, lanes_place(0));
                let label =
                    if self.whole { self.side_exit(Reason::Step) } else { *split.insert(self.text.label()) };
                self.text.jump_if(Jne_rel32_64, label);
            }
        }
        self.text.bind(taken);
        self.jump_to(yes);
        self.text.bind(otherwise);
        self.values = values.clone();
        self.jump_to(no);
        if let Some(split) = split {
            self.values = values;
            self.text.set_cold(true);
            self.text.bind(split);
            self.depart(yes.max(no), yes > no);
            self.text.jump(if yes < no { taken } else { otherwise });
            self.text.set_cold(false);
        }
    }

    /// Leaves a bit for each in `eax`.
    fn true_lanes(&mut self, source: Source) {
        for (half, packed) in SPARE.into_iter().enumerate().take(2) {
            let (a, b) =
                (self.chunk_register(source, 2 * half, SPARE[2]), self.chunk(source, 2 * half + 1, SPARE[3]));
            emit!(self.text, VEX_Vpackssdw_ymm_ymm_ymmm256, packed, a, b);
        }
        emit!(self.text, VEX_Vpacksswb_ymm_ymm_ymmm256, SPARE[0], SPARE[0], SPARE[1]);
        // Packing works within each half of a register. With all lanes active their order doesn't matter.
        if !self.whole {
            let order = self.text.constant([0, 4, 1, 5, 2, 6, 3, 7]);
            self.text.load(SPARE[1], order);
            emit!(self.text, VEX_Vpermd_ymm_ymm_ymmm256, SPARE[0], SPARE[1], SPARE[0]);
        }
        emit!(self.text, VEX_Vpmovmskb_r32_ymm, EAX, SPARE[0]);
    }

    /// The lanes in `eax`, or else the other active ones, go to `far`. The path goes on without them.
    fn depart(&mut self, far: Pc, are_taken: bool) {
        let live = self.job.liveness.at_start(far);
        self.all_pending()
            .into_iter()
            .filter(|&(row, _)| live.contains(row))
            .for_each(|(row, _)| self.store_row(row));
        if !are_taken {
            emit!(self.text, Xor_r32_rm32, EAX, lanes_place(0));
        }
        let (count, entry) =
            (scratch(offset_of!(Scratch, departed)), scratch(offset_of!(Scratch, departures)).indexed(RCX));
        emit!(self.text, Mov_r32_rm32, ECX, count);
        emit!(self.text, Inc_rm32, count);
        emit!(self.text, Shl_rm32_imm8, ECX, size_of::<[u32; 2]>().ilog2());
        emit!(self.text, Mov_rm32_imm32, entry, far);
        emit!(self.text, Mov_rm32_r32, entry.plus(4), EAX);

        emit!(self.text, Xor_r32_rm32, EAX, lanes_place(0));
        emit!(self.text, Mov_rm32_r32, lanes_place(0), EAX);
        emit!(self.text, Mov_rm32_r32, Place::at(ACTIVE, offset_of!(Active, lanes)), EAX);
        emit!(self.text, Mov_rm8_imm8, Place::at(ACTIVE, offset_of!(Active, alone)), 0u32);
        emit!(self.text, VEX_Vpbroadcastd_ymm_xmmm32, SPARE[0], lanes_place(0));
        for chunk in 0..CHUNKS {
            let bits = self.text.constant(std::array::from_fn(|lane| 1 << (chunk * CHUNK + lane)));
            emit!(self.text, VEX_Vpand_ymm_ymm_ymmm256, SPARE[1], SPARE[0], bits);
            emit!(self.text, VEX_Vpcmpeqd_ymm_ymm_ymmm256, SPARE[1], SPARE[1], bits);
            self.text.store(mask_place().chunk(chunk), SPARE[1]);
        }
        emit!(self.text, Tzcnt_r32_rm32, EDX, EAX);
        emit!(self.text, Shl_rm32_imm8, EDX, 2u32);
        emit!(self.text, Mov_rm64_r64, scratch(offset_of!(Scratch, first)), RDX);
        let meeting = scratch(offset_of!(Scratch, meeting));
        emit!(self.text, Mov_r32_imm32, EDX, far);
        emit!(self.text, Cmp_r32_rm32, EDX, meeting);
        emit!(self.text, Cmova_r32_rm32, EDX, meeting);
        emit!(self.text, Mov_rm32_r32, meeting, EDX);
    }

    /// The interpreter takes the jump if other lanes wait there, or a loop is due to be looked at.
    pub(super) fn jump_to(&mut self, target: Pc) {
        if !self.whole || target <= self.pc {
            let exit = self.side_exit(Reason::Step);
            if !self.whole {
                emit!(self.text, Cmp_rm32_imm32, Place::at(SCRATCH, offset_of!(Scratch, meeting)), target);
                self.text.jump_if(Jbe_rel32_64, exit);
            }
            if target <= self.pc {
                self.count_repeat(exit);
            }
        }
        self.edge(target);
    }

    /// `SpinDetector::repeats_quietly`
    fn count_repeat(&mut self, exit: Label) {
        let used = Place::at(RCX, SpinDetector::USED);
        emit!(self.text, Mov_r64_rm64, RCX, Place::at(SCRATCH, offset_of!(Scratch, spin)));
        emit!(self.text, Cmp_rm64_imm32, Place::at(RCX, SpinDetector::READS), 0u32);
        self.text.jump_if(Jne_rel32_64, exit);
        emit!(self.text, Cmp_rm32_imm32, used, SpinDetector::SLICE - 1);
        self.text.jump_if(Jae_rel32_64, exit);
        emit!(self.text, Inc_rm32, used);
    }

    /// Goes to the start of a run.
    pub(super) fn edge(&mut self, target: Pc) {
        let live = self.job.liveness.at_start(target);
        self.values.known.retain(|&row, _| live.contains(row));
        self.values.quads.iter_mut().for_each(|quad| _ = quad.take_if(|quad| !live.contains(quad.row)));
        let step = &self.job.code.steps[target as usize];
        if self.reach.contains(&target) && stays_in_region(step) {
            self.unsettled |= self.enter(target) && target <= self.pc;
        } else {
            let from = std::mem::replace(&mut self.pc, target);
            self.leave(if stays_in_region(step) { Reason::Edge } else { Reason::Step });
            self.pc = from;
        }
    }

    /// Brings the values to the form that the code at `target` expects, and jumps there. Tells
    /// whether that form had to change, which also outdates the jumps that have been compiled.
    pub(super) fn enter(&mut self, target: Pc) -> bool {
        self.evict_all();
        let mine = self.values.known.clone();
        let meet = |(&row, theirs): (&RowId, &Known)| {
            let mine = mine.get(&row)?;
            Some((row, Known { shape: mine.shape.meet(theirs.shape)?, stored: mine.stored && theirs.stored }))
        };
        let before = self.starts.get(&target);
        let mut common: BTreeMap<_, _> =
            before.map_or(mine.clone(), |before| before.iter().filter_map(meet).collect());
        common.retain(|row, known| {
            matches!(known.shape, Shape::Constant(_))
                || self.homes.contains_key(row)
                || self.has_homes() && (self.home(*row), true).1
        });
        let before = self.starts.get(&target);
        let changed = before != Some(&common);
        self.unsettled |= changed && before.is_some();
        for (&row, known) in &mine {
            match (known.shape, common.get(&row).map(|common| common.shape)) {
                (_, None) => self.store_row(row),
                (Shape::Constant(word), Some(Shape::Stepping(_))) => {
                    emit!(self.text, Mov_rm32_imm32, self.home_place(row), word)
                }
                _ => {}
            }
        }
        self.starts.insert(target, common);
        let label = self.label_of(target);
        self.text.jump(label);
        changed
    }
}
