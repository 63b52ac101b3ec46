//! What a region takes for granted about the rows on entry, and the code that tests it.

use std::collections::BTreeSet;
use std::mem::offset_of;

use iced_x86::Code::Jne_rel32_64;
use iced_x86::Register::{EAX, RCX};
use rustc_hash::FxHashSet;

use super::assembler::{emit, scratch, xmm};
use super::compiler::{Compiler, Job, Start, stays_in_region};
use super::region::{Reason, Scratch};
use super::shape::{Guard, Shape, UNIFORM, observe};
use super::values::{Known, SPARE, row_place};
use crate::code::Pc;
use crate::ir::Kind;
use crate::operation::Operation;
use crate::simd::{CHUNK, CHUNKS, RowId};

const MOST_GUARDS: usize = 64;

impl<'a> Compiler<'a> {
    /// The rows whose values on entry may serve as integers, addresses or conditions.
    fn rows_worth_guarding(&self) -> BTreeSet<RowId> {
        let (code, mut rows) = (self.job.code, BTreeSet::new());
        let (mut seen, mut pending) = (FxHashSet::default(), vec![self.job.arrival.pc]);
        while let Some(pc) = pending.pop() {
            let step = &code.steps[pc as usize];
            if !self.reach.contains(&pc) || !stays_in_region(step) || !seen.insert(pc) {
                continue;
            }
            let (count, next) = match step.kind {
                Kind::Jump => (0, &step.targets[..1]),
                Kind::Branch => (1, &step.targets[..]),
                Kind::Load(_) | Kind::Store(_) | Kind::Atomic(..) => (2, &[pc + 1][..]),
                Kind::Compute(Operation::Float(..) | Operation::CompareFloat { .. }) => (0, &[pc + 1][..]),
                Kind::Compute(_) => (step.in_count.into(), &[pc + 1][..]),
                _ => (0, &[pc + 1][..]),
            };
            rows.extend(&step.rows.ins[..count]);
            pending.extend(next);
        }
        let live = self.job.liveness.walk_back(code, self.job.arrival.pc, |_, _| {});
        rows.retain(|&row| live.contains(row) && !self.fixed.contains_key(&row));
        rows
    }

    /// Takes the shapes from the warp at hand. Gives the guards that each entry must test.
    pub(super) fn guess_shapes(&mut self) -> Vec<Guard> {
        let Job { code, function, arrival, previous, .. } = *self.job;
        let setup = &code.steps[function.setup.start as usize..function.setup.end as usize];
        let invariant: FxHashSet<RowId> = setup.iter().flat_map(|step| code.results(step)).collect();
        let mut guards = Vec::new();
        for row in self.rows_worth_guarding() {
            let is_invariant = invariant.contains(&row);
            let Some(pattern) = observe(arrival.frame.get(row), arrival.active, is_invariant) else {
                continue;
            };
            if previous.is_some() && self.previous_guard(row).is_none_or(|guard| guard.pattern != pattern) {
                continue;
            }
            if is_invariant {
                let shape = Shape::Stepping(self.intern(pattern));
                self.fixed.insert(row, shape);
                self.invariants.push(Guard { pattern, row, value: None });
            } else if guards.len() < MOST_GUARDS {
                guards.push(Guard { pattern, row, value: None });
            }
        }
        guards
    }

    fn previous_guard(&self, row: RowId) -> Option<&'a Guard> {
        let previous = self.job.previous?;
        previous.invariants.iter().chain(&previous.guards).find(|guard| guard.row == row)
    }

    /// Makes a constant of a uniform row that the setup wrote, such as a stride among the arguments.
    pub fn specialise(&mut self, row: RowId) {
        let word = self.job.arrival.frame.get(row).0[0];
        let allowed =
            self.job.previous.is_none() || self.previous_guard(row).is_some_and(|it| it.value == Some(word));
        if allowed && self.fixed.get(&row) == Some(&Shape::Stepping(UNIFORM)) {
            self.fixed.insert(row, Shape::Constant(word));
            self.invariants
                .iter_mut()
                .filter(|guard| guard.row == row)
                .for_each(|guard| guard.value = Some(word));
        }
    }

    /// Both sides of a rare split may compute the same. Testing for that keeps the shapes that the code at
    /// `pc` has from warps that never split.
    pub(super) fn regain_shapes(&mut self, pc: Pc) {
        let usual =
            self.starts.get(&Start { is_partial: false, pc }).into_iter().flat_map(|usual| &usual.known);
        let lost = usual.filter(|(row, _)| !self.values.known.contains_key(row));
        let guard = |(&row, known): (&RowId, &Known)| Guard {
            pattern: *self.pattern(known.shape.pattern()),
            row,
            value: None,
        };
        let guards: Vec<Guard> = lost.map(guard).collect();
        let from = std::mem::replace(&mut self.pc, pc);
        if self.may_guess() && guards.len() <= MOST_GUARDS {
            self.test_guards(&guards, Reason::WrongGuess);
        }
        self.pc = from;
    }

    /// Puts the guarded rows' scalars in their homes, and leaves if any row has another shape.
    pub(super) fn test_guards(&mut self, guards: &[Guard], reason: Reason) {
        let (Some(_), [scalar, difference, strays, _]) = (guards.first(), SPARE) else { return };
        let refusal = self.side_exit(reason);
        emit!(self.text, VEX_Vpxor_ymm_ymm_ymmm256, strays, strays, strays);
        for guard in guards {
            let row = row_place(guard.row);
            if self.values.whole {
                emit!(self.text, Mov_r32_rm32, EAX, row.plus(4 * super::shape::anchor(&guard.pattern)));
            } else {
                emit!(self.text, Mov_r64_rm64, RCX, scratch(offset_of!(Scratch, first)));
                emit!(self.text, Mov_r32_rm32, EAX, row.indexed(RCX));
                emit!(self.text, Sub_r32_rm32, EAX, self.text.row(&guard.pattern).indexed(RCX));
            }
            emit!(self.text, Mov_rm32_r32, self.home_place(guard.row), EAX);
            emit!(self.text, VEX_Vmovd_xmm_rm32, xmm(scalar), EAX);
            emit!(self.text, VEX_Vpbroadcastd_ymm_xmmm32, scalar, xmm(scalar));
            for chunk in 0..CHUNKS {
                let (offsets, mut wanted) = (guard.pattern.0.as_chunks::<CHUNK>().0[chunk], scalar);
                if offsets != [0; CHUNK] {
                    emit!(
                        self.text,
                        VEX_Vpaddd_ymm_ymm_ymmm256,
                        difference,
                        scalar,
                        self.text.constant(offsets)
                    );
                    wanted = difference;
                }
                emit!(self.text, VEX_Vpxor_ymm_ymm_ymmm256, difference, wanted, row.chunk(chunk));
                self.clear_inactive(difference, chunk);
                emit!(self.text, VEX_Vpor_ymm_ymm_ymmm256, strays, strays, difference);
            }
            let shape = Shape::Stepping(self.intern(guard.pattern));
            self.values.known.insert(guard.row, Known { shape, stored: true });
        }
        emit!(self.text, VEX_Vptest_ymm_ymmm256, strays, strays);
        self.text.jump_if(Jne_rel32_64, refusal);
    }
}
