//! The checks' view of an OpenMP launch, whose layout `offload` describes.
//!
//! The rules:
//! - Outside `simd` loops a warp is one thread, and its first lane stands for it. If its lanes store
//!   different values there, a `simd` loop has left each with its own copy of a shared variable, which
//!   is a race between them.
//! - Inside, lanes run a chunk of iterations in step. They race only within a chunk, and only where
//!   a later iteration's access comes first, since OpenMP keeps forward dependences.
//! - GCC marks the start of a `simd` loop only in a function that has calls or atomics. Elsewhere an
//!   access is taken to be inside one unless all lanes make it to one address.
//! - libgomp's own accesses, and those that the C library makes for it, are taken to be right and
//!   leave no stamps. They still order the user's: they are what barriers, locks and tasks are made of.
//! - The threads' stacks are local memory, though they lie in a global allocation. A new frame is unset.
//!
//! Blind spots:
//! - libgomp orders more than OpenMP promises, as when it hands out tasks, and that hides races.
//! - A chunk is taken to end whenever an access repeats, which an inner loop also does.
//! - In an unmarked `simd` loop, lanes that all store one value to one address look like one thread.
//! - Teams that one block runs in turn are ordered.
//! - The frame of a function that calls nothing keeps the state of what was there before.

use super::super::{Path, Runner};
use super::taint::COMPUTED;
use super::{BlockWatch, Hazards, Touch};
use crate::code::Step;
use crate::ir::{Scope, Transfer};
use crate::memory::address::in_heap;
use crate::offload::{Author, Teams};
use crate::simd::{Row, RowId};
use crate::{Access, Address, FaultKind, Hazard, LaneMask};

/// For each warp in a `simd` loop, the sites that it has accessed memory from in this chunk.
pub type Chunks = Vec<Vec<u32>>;

impl Runner<'_, '_> {
    /// The lanes that are threads in their own right.
    pub(super) fn threads(&self) -> LaneMask {
        if self.is_one_thread() { LaneMask::only(self.path.lanes.first()) } else { self.path.lanes }
    }

    pub(super) fn is_on_a_stack(&self, address: Address) -> bool {
        self.cx.launched.watch.teams.is_some_and(|teams| teams.is_on_a_stack(address))
    }

    /// A value from a mapped variable that was never written is as bad to copy as to compute with.
    pub(super) fn blank_flag(&self, watch: &mut BlockWatch, key: u64, address: Address) -> u32 {
        if self.cx.launched.kernel.program().offloaded.is_none() {
            return 0;
        }
        let flag = || if self.cx.memory.is_blank_mapping(address) { COMPUTED } else { 0 };
        let site = self.site(watch);
        *watch.sites.sources.entry((site, !key)).or_insert_with(flag)
    }

    fn is_for_runtime(&self) -> bool {
        let program = self.cx.launched.kernel.program();
        let author = |pc| program.author(self.code.function_at(pc).item.module);
        let mut authors = self.warp.frames(self.path).map(|frame| author(frame.pc));
        authors.find(|&author| author != Author::Library) == Some(Author::Runtime)
    }

    pub(super) fn observe_openmp(
        &self,
        (watch, teams): (&mut BlockWatch, &Teams),
        (step, transfer, access): (&Step, Transfer, Access),
        touches: &[Touch],
        hazards: &mut Hazards,
    ) {
        let Some(first) = touches.first() else { return };
        let (slot, lane) = (first.linear.shared_slot(), first.lanes.first());
        if slot == Some(teams.stack_pointers.slot) {
            if access == Access::Write {
                self.move_stack(teams, self.wide(&step.rows.ins[2..], lane), hazards);
            }
        } else if !self.checks().races {
        } else if slot == Some(teams.modes.slot) {
            if access == Access::Write {
                self.end_chunk(watch);
            }
        } else if self.is_for_runtime() {
            self.gather_lanes(watch);
            self.pass_on_order(watch, transfer, access, touches);
        } else if self.is_one_thread() && self.dissenter(&step.rows.ins[..2], 4).is_none() {
            if transfer.scope != Scope::Thread {
                self.gather_lanes(watch);
            }
            self.check_thread(watch, (step, transfer, access), touches, hazards);
        } else {
            self.check_lanes(watch, (step, transfer, access), touches, hazards);
        }
    }

    /// The runtime's relaxed loads and stores look like plain ones, so any may be a signal.
    fn pass_on_order(&self, watch: &mut BlockWatch, transfer: Transfer, access: Access, touches: &[Touch]) {
        for Touch { lanes, linear } in touches {
            let lanes = *lanes & self.threads();
            let access = match access {
                _ if lanes.is_empty() => continue,
                // A barrier's state changes by plain stores, which must not undo what it has released.
                Access::Write if transfer.scope == Scope::Thread => {
                    if transfer.size != 4 || !in_heap(linear.address(lanes.first())) {
                        continue;
                    }
                    Access::Atomic
                }
                access => access,
            };
            self.synchronise(watch, transfer, access, &Touch { lanes, linear: *linear });
        }
    }

    /// A lane whose operand, of `size` bytes, differs from the first lane's.
    fn dissenter(&self, operand: &[RowId], size: u8) -> Option<usize> {
        let (first, spare) = (self.path.lanes.first(), 32 - 8 * size.min(4));
        let mut rows = operand.iter().map(|&row| &self.row(row).0);
        let differing = |row: &&[u32; crate::geometry::LANES]| {
            row.iter().fold(0, |all, word| all | word ^ row[first]) << spare != 0
        };
        let row = rows.find(differing)?;
        self.path.lanes.lanes().find(|&lane| (row[lane] ^ row[first]) << spare != 0)
    }

    fn check_thread(
        &self,
        watch: &mut BlockWatch,
        (step, transfer, access): (&Step, Transfer, Access),
        touches: &[Touch],
        hazards: &mut Hazards,
    ) {
        let (lane, linear) = (touches[0].lanes.first(), touches[0].linear);
        let touch = Touch { lanes: LaneMask::only(lane), linear };
        self.check_races(watch, step, transfer, access, &touch, hazards);
        hazards.retain(|(_, kind)| !matches!(kind, FaultKind::Hazard(Hazard::Race(race)) if race.same_warp));
        if access == Access::Write
            && let Some(other) = self.dissenter(&step.rows.ins[2..step.in_count.into()], transfer.size)
        {
            let (launched, address) = (self.cx.launched, linear.address(lane));
            let race = crate::Race {
                access,
                address,
                size: transfer.size.into(),
                object: launched.object_at(self.cx.memory, address),
                other: self.block.party(
                    launched,
                    self.warp,
                    Path { lanes: LaneMask::only(other), ..self.path },
                ),
                other_access: access,
                same_warp: true,
                scope_too_narrow: false,
            };
            hazards.push(super::hazard(touch.lanes, Hazard::Race(Box::new(race))));
        }
    }

    fn check_lanes(
        &self,
        watch: &mut BlockWatch,
        (step, transfer, access): (&Step, Transfer, Access),
        touches: &[Touch],
        hazards: &mut Hazards,
    ) {
        let (site, warp) = (self.site(watch), self.warp.number as usize);
        watch.chunks.resize_with(watch.taints.len(), Vec::new);
        if watch.chunks[warp].is_empty() || watch.chunks[warp].contains(&site) {
            self.end_chunk(watch);
        }
        watch.chunks[warp].push(site);
        touches.iter().for_each(|touch| self.check_races(watch, step, transfer, access, touch, hazards));
        hazards.retain(|(lanes, kind)| match kind {
            FaultKind::Hazard(Hazard::Race(race)) if race.same_warp => {
                let is_forward = (race.other.thread.thread.x as usize) < lanes.first();
                !is_forward || race.other.stack == self.stack_of(site)
            }
            _ => true,
        });
    }

    /// The thread is about to synchronise, which it does for any lanes that it has had too.
    fn gather_lanes(&self, watch: &mut BlockWatch) {
        if self.is_one_thread()
            && watch.chunks.get(self.warp.number as usize).is_some_and(|it| !it.is_empty())
        {
            self.end_chunk(watch);
        }
    }

    fn end_chunk(&self, watch: &mut BlockWatch) {
        watch.chunks.get_mut(self.warp.number as usize).into_iter().for_each(Vec::clear);
        watch.warp_synced(self.block.index, self.warp, self.warp.live, &Row::splat(u32::MAX));
    }

    /// The warp is about to set its stack pointer. In a `simd` loop that points into local memory.
    fn move_stack(&self, teams: &Teams, new: u64, hazards: &mut Hazards) {
        let old = u64::from_le_bytes(teams.stack_pointers.element(&self.block.shared, self.warp.number));
        let stack = teams.stack(self.block.index, self.warp.number);
        if new >= old || !(stack.start..=stack.end).contains(&old) || Address(new).is_local() {
            return;
        }
        if new < stack.start {
            return hazards.push((self.path.lanes, FaultKind::StackOverflow));
        }
        if let Some(region) = self.cx.memory.region(Address(new)).filter(|it| old <= it.base + it.size)
            // SAFETY: the region's object lives while the memory is borrowed.
            && let Some(bytes) = unsafe { region.unset.as_ref() }
        {
            bytes.forget_words((new - region.base).div_ceil(4)..(old - region.base) / 4);
        }
    }
}
