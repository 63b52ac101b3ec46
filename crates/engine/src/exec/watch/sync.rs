//! Barriers that threads disagree on, and warp collectives with wrong masks.
//!
//! The rules (PTX ISA, "bar" and "shfl.sync"): the live threads that meet at an aligned barrier
//! must all be at one instruction, and each lane of a collective must be in its own mask, which all
//! the lanes in it must share. A value shuffled from a lane that takes no part is unset.
//!
//! Blind spot: threads at one barrier instruction in different iterations of a loop look alike.

use super::super::Runner;
use super::super::collective::shuffle_source;
use super::super::warp::Wait;
use super::taint::{COMPUTED, Mark};
use super::{BlockWatch, Hazards, hazard};
use crate::code::Step;
use crate::geometry::LANES;
use crate::ir::{Collective, Kind};
use crate::simd::Row;
use crate::{Hazard, LaneMask, Party, ThreadId, UnsetKind, Usage};

#[derive(Clone, Default)]
pub struct BarrierSites {
    /// For each aligned barrier of the whole block, the first thread that waits at it, and its site.
    waiting: [Option<(u32, u32)>; 16],
    exited: Option<u32>,
}

impl BarrierSites {
    pub fn released(&mut self, barrier: usize) {
        self.waiting.get_mut(barrier).map(Option::take);
    }
}

/// What `observe_barrier` and `observe_exit` do for a whole warp in the kernel itself, with nothing
/// unset. They tell whether there is nothing to report.
#[cfg(target_arch = "x86_64")]
impl BlockWatch {
    #[inline(always)]
    pub(in crate::exec) fn passes_barrier(
        &mut self,
        (block, warp): (u64, usize),
        number: usize,
        pc: crate::code::Pc,
    ) -> bool {
        let first = ((warp * LANES) as u32, pc);
        let agrees =
            self.barriers.exited.is_none() && self.barriers.waiting[number].get_or_insert(first).1 == pc;
        if agrees {
            self.arrived(block, warp, number, true);
        }
        agrees
    }

    #[inline(always)]
    pub(in crate::exec) fn exits(&mut self, launched: &crate::exec::Launched, warp: usize) -> bool {
        if !launched.launch.exits_hold_barriers || !launched.watch.checks.sync {
            return true;
        }
        self.barriers.exited.get_or_insert((warp * LANES) as u32);
        self.barriers.waiting.iter().all(Option::is_none)
    }
}

impl Runner<'_, '_> {
    fn first_thread(&self) -> u32 {
        self.warp.number * LANES as u32 + self.path.lanes.first() as u32
    }

    fn id_of(&self, thread: u32) -> ThreadId {
        ThreadId { block: self.block.position, thread: self.cx.launched.launch.block.point_at(thread.into()) }
    }

    pub(super) fn observe_barrier(
        &self,
        watch: &mut BlockWatch,
        step: &Step,
        aligned: bool,
        hazards: &mut Hazards,
    ) {
        self.use_rows(watch, &step.rows.ins[..2], Usage::Control, hazards);
        self.use_rows(watch, &step.rows.ins[2..3], Usage::Branch, hazards);
        if !aligned || !self.checks().sync {
            return;
        }
        let [number, count] =
            [0, 1].map(|operand| self.row(step.rows.ins[operand]).0[self.path.lanes.first()]);
        let site = self.site(watch);
        let other = if count == 0 {
            // Threads at different barriers of the whole block can never meet, which is a deadlock.
            let (thread, first) =
                *watch.barriers.waiting[number as usize % 16].get_or_insert((self.first_thread(), site));
            (first != site).then(|| Party { thread: self.id_of(thread), stack: self.stack_of(first) })
        } else {
            let elsewhere = self.warp.paths.iter().find(|other| {
                let is_aligned =
                    matches!(self.code.steps[other.pc as usize].kind, Kind::Barrier { aligned: true, .. });
                other.wait == Wait::Barrier && other.pc != self.path.pc && is_aligned
            });
            elsewhere.map(|&path| self.block.party(self.cx.launched, self.warp, path))
        };
        let absent = watch.barriers.exited.filter(|_| other.is_none()).map(|thread| self.id_of(thread));
        if other.is_some() || absent.is_some() {
            hazards.push(hazard(self.path.lanes, Hazard::BarrierDivergence { other, absent }));
        }
    }

    pub(super) fn observe_exit(&self, watch: &mut BlockWatch, hazards: &mut Hazards) {
        if !self.cx.launched.launch.exits_hold_barriers || !self.checks().sync {
            return;
        }
        watch.barriers.exited.get_or_insert(self.first_thread());
        if let Some(&(thread, site)) = watch.barriers.waiting.iter().flatten().next() {
            let other = Some(Party { thread: self.id_of(thread), stack: self.stack_of(site) });
            hazards.push(hazard(
                self.path.lanes,
                Hazard::BarrierDivergence { other, absent: Some(self.id_of(self.first_thread())) },
            ));
        }
    }

    pub(super) fn observe_collective(
        &self,
        watch: &mut BlockWatch,
        step: &Step,
        collective: Collective,
        hazards: &mut Hazards,
    ) {
        let (ins, outs, lanes) = (&step.rows.ins, &step.rows.outs[..step.out_count.into()], self.path.lanes);
        let masks = self.row(ins[0]);
        self.use_rows(watch, &ins[..1], Usage::Control, hazards);
        let uniform = lanes.lanes().all(|lane| masks.0[lane] == masks.0[lanes.first()]);
        if self.checks().sync && !(uniform && LaneMask(masks.0[lanes.first()]).covers(lanes)) {
            self.check_masks(watch, masks, hazards);
        }

        // Lanes that meet from different branches are taken to bring set values.
        if self.awaits_others(masks) {
            return self
                .define(watch, outs.get(usize::from(outs.first() == Some(&ins[1]))..).unwrap_or_default());
        }
        let (warp, base) = (self.warp.number as usize, self.path.base);
        let mut marks = [Mark::default(); LANES];
        if collective != Collective::Sync {
            self.read_marks(watch, base + ins[1].index(), lanes, false, |lane, mark| marks[lane] = mark);
        }
        let group = |lane: usize| LaneMask(masks.0[lane]) & self.warp.live;
        let mut results = [Mark::default(); LANES];
        if let Collective::Shuffle(mode) = collective {
            let (b, c) = (self.row(ins[2]), self.row(ins[3]));
            for lane in lanes.lanes() {
                let source =
                    shuffle_source(mode, lane as i32, b.0[lane].cast_signed(), c.0[lane].cast_signed())
                        .unwrap_or(lane);
                results[lane] =
                    if group(lane).contains(source) || !group(lane).contains(lane) || !self.checks().sync {
                        marks[source]
                    } else {
                        Mark {
                            bits: u32::MAX,
                            source: self.new_source(watch, 2, || UnsetKind::AbsentLane) | COMPUTED,
                        }
                    };
            }
            self.read_marks(watch, base + ins[2].index(), lanes, false, |lane, mark| {
                if mark.bits & 31 != 0 {
                    results[lane] = Mark { bits: u32::MAX, source: mark.source | COMPUTED };
                }
            });
        } else if let tainted @ LaneMask(1..) = lanes.filter(|lane| marks[lane].bits != 0) {
            for lane in lanes.lanes().filter(|&lane| !(group(lane) & tainted).is_empty()) {
                let unset = group(lane) & tainted;
                let bits = if collective == Collective::Ballot { unset.0 } else { u32::MAX };
                results[lane] = Mark { bits, source: marks[unset.first()].source | COMPUTED };
            }
        }
        self.define(watch, outs);
        for (lane, row) in lanes
            .lanes()
            .filter(|&lane| results[lane].bits != 0)
            .filter_map(|lane| Some((lane, outs.first()?)))
        {
            watch.taints[warp].set(base + row.index(), lane, results[lane]);
        }
    }

    fn check_masks(&self, watch: &mut BlockWatch, masks: &Row, hazards: &mut Hazards) {
        let lanes = self.path.lanes;
        let outside = lanes.filter(|lane| !LaneMask(masks.0[lane]).contains(lane));
        if !outside.is_empty() {
            return hazards.push(hazard(outside, Hazard::OutsideMask { mask: masks.0[outside.first()] }));
        }
        let dissenter = |lane: usize| {
            (LaneMask(masks.0[lane]) & lanes).lanes().find(|&other| masks.0[other] != masks.0[lane])
        };
        let wrong = lanes.filter(|lane| dissenter(lane).is_some());
        if let Some(lane) = dissenter(wrong.first()).filter(|_| !wrong.is_empty()) {
            let site = self.site(watch);
            let other = Party {
                thread: self.block.thread_id(self.cx.launched, self.warp, lane),
                stack: self.stack_of(site),
            };
            hazards.push(hazard(
                wrong,
                Hazard::MasksDisagree { mask: masks.0[wrong.first()], other_mask: masks.0[lane], other },
            ));
        }
    }
}
