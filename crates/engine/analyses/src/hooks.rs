//! Sends each of the machine's events to the analyses that care about it.

use std::mem::swap;
use std::ops::Range;

use ir::asynchrony::MbarrierOp;
use ir::code::{CallRows, FunctionCode, Pc, Step};
use ir::simd::{Row, Vectors};
use ir::{Address, Kind, LaneMask, Space, Transfer};
use machine::TexelRead;
use machine::block::{Block, BlockData};
use machine::fault::FaultKind;
use machine::launched::{Launched, Location};
use machine::linear::Linear;
use machine::mbarrier::Use;
use machine::patterns::{Exemptions, Logged};
use machine::runner::{Context, Flow, Runner};
use machine::warp::{Path, Warp};
use machine::{Interest, Observer, ObserverSlot};

use crate::races::{asynchrony, compaction, flights, logged, phases, visits};
use crate::state::BlockAnalyses;
use crate::touch::Touch;
use crate::unset::{locals, values};
use crate::{footprint, scripts, steps, texels};

impl Observer for BlockAnalyses {
    fn start(&mut self, launched: &Launched, warps: &mut [Warp]) {
        let (checks, code) = (&launched.checks, &launched.kernel.code);
        self.order.start(warps.len(), launched.kernel.traits.partial_order || launched.teams.is_some());
        self.order.reads_are_private = launched.teams.is_some();
        self.order.is_isolated = !self.launch.kernel.orders_blocks && !launched.is_clustered();
        self.races.start(launched);
        if self.launch.follows_dependency {
            self.dependency = Default::default();
        }
        if let Some(trace) = &self.launch.trace {
            self.trace = trace.start_block();
        }
        asynchrony::start(self, launched);
        (self.barriers, self.seen_not_finite) = Default::default();
        self.taints.resize_with(warps.len(), Default::default);
        if self.launch.is_orderly() {
            self.shared_unset.start_set(launched);
        } else if !scripts::start(self, launched) && checks.unset {
            self.shared_unset.start(launched);
        }
        for (warp, taint) in warps.iter_mut().zip(&mut self.taints) {
            taint.clear();
            if checks.unset && !self.launch.is_orderly() {
                taint.enter(&code.functions[0], 0, warp.present);
            }
            warp.observe_computes = taint.needs_steps() || checks.nan;
        }
    }

    #[inline(always)]
    fn before_step<S: Vectors>(&mut self, runner: &mut Runner, simd: S, step: &Step) -> Result<(), Flow> {
        if matches!(step.kind, Kind::Load(_) | Kind::Store(_) | Kind::Atomic(..)) {
            self.order.touch(runner.warp.number as usize);
        }
        if !self.script.is_off() && may_use_shared(step) {
            scripts::interrupt(self);
        }
        steps::observe(runner, self, simd, step)?;
        self.coverage.as_mut().map_or(Ok(()), |coverage| coverage.before_step(runner, simd, step))
    }

    fn sees_object(&self, cx: &Context, linear: &Linear, is_write: bool) -> Interest {
        let (launched, base, is_orderly) = (cx.launched, linear.region.base, self.launch.is_orderly());
        if linear.shared_slot().is_some() {
            return if is_orderly { Interest::None } else { Interest::AtOnce };
        }
        // Unless the launch is orderly, a store may bring an unset value.
        let may_find = !is_orderly && (is_write || launched.may_be_written(cx.memory, base))
            || self.launch.may_race((launched, cx.memory), base, is_write)
            || self.launch.trace.is_some()
            || is_write && launched.launch.keep_footprint && launched.launch.compares_stores
            || linear.unset().is_some_and(|bytes| !bytes.has_become_all_set());
        match cx.launched.launch.keep_footprint && cx.launched.checks.races {
            _ if may_find => Interest::AtOnce,
            true => Interest::Later,
            false => Interest::None,
        }
    }

    #[inline(always)]
    fn sees_branches(&self) -> bool {
        self.coverage.is_some()
    }

    fn before_call(&mut self, runner: &mut Runner, callee: &FunctionCode, call: &CallRows, base: u32) {
        self.barriers.laps.call(runner);
        values::observe_call(runner, self, callee, call, base);
    }

    fn returned(&mut self, runner: &mut Runner, call: &CallRows, callee: Path) {
        values::observe_return(runner, self, call, callee);
    }

    fn before_print(
        &mut self,
        runner: &mut Runner,
        (place, address): (Location, Address),
        lane: usize,
        size: u8,
    ) -> Option<FaultKind> {
        runner
            .cx
            .launched
            .checks
            .unset
            .then(|| values::printed_unset(runner, self, place, address, lane, size))?
    }

    fn fetched(
        &mut self,
        runner: &mut Runner,
        step: &Step,
        call: &CallRows,
        reads: &[TexelRead],
    ) -> Result<(), Flow> {
        self.order.touch(runner.warp.number as usize);
        texels::observe_texels(runner, self, step, call, reads)
    }

    fn edited(&mut self, thread: (usize, usize), slot: Option<usize>, bytes: Range<usize>) {
        if slot.is_none() || self.launch.checks.unset {
            self.count_as_set(thread, slot, bytes);
        }
    }

    #[inline]
    fn arrived(&mut self, block: u64, warp: usize, barrier: usize, whole: bool) {
        if !whole {
            self.barriers.arrived(warp, barrier);
            self.order.touch(warp);
        }
        self.order.arrived(block, warp, barrier, whole);
    }

    #[inline]
    fn released(&mut self, barrier: usize, warps: u32, whole: bool) {
        self.barriers.released(barrier);
        self.trace.iter_mut().for_each(|trace| trace.meet());
        self.order.released(barrier, warps, whole);
        if whole {
            flights::passed_barrier(&mut self.flights, &self.order);
        }
        if whole && self.order.held_floor(true).is_none() {
            scripts::pass_barrier(self);
            self.races.forget_shared();
        } else {
            scripts::interrupt(self);
        }
    }

    fn warp_synced(&mut self, block: u64, warp: &Warp, lanes: LaneMask, masks: &Row) {
        let (number, floor) = (warp.number as usize, self.order.warp_floor(warp.number as usize));
        self.order.warp_synced(block, number, (warp.present, warp.live), lanes, masks);
        if !self.script.is_off() {
            scripts::pass_warp_barrier(self, number, floor);
        }
    }

    fn before_mbarrier(&mut self, runner: &mut Runner, used: &Use, op: MbarrierOp) -> Result<(), Flow> {
        phases::check_use(runner, self, used, op)
    }

    fn used_mbarrier(&mut self, runner: &mut Runner, used: &Use, op: MbarrierOp, ordered: bool) {
        self.trace.iter_mut().for_each(|trace| trace.use_mbarrier(runner, op == MbarrierOp::Test));
        phases::order_mbarrier(runner, self, used, op, ordered);
    }

    fn arrived_in_cluster(&mut self, runner: &mut Runner, ordered: bool) {
        self.trace.iter_mut().for_each(|trace| trace.meet_nearby(runner));
        phases::order_cluster_arrival(runner, self, ordered);
    }

    fn cluster_released(&mut self, block: u64, warps: &[Warp], peers: &mut dyn Iterator<Item = &mut Block>) {
        phases::order_cluster_phase(self, (block, warps), peers);
    }

    fn waited_for_cluster(&mut self, runner: &mut Runner) {
        self.trace.iter_mut().for_each(|trace| trace.meet_nearby(runner));
        phases::order_cluster_wait(runner, self);
    }

    fn before_remote_access(
        &mut self,
        runner: &mut Runner,
        to: (usize, Address),
        transfer: Transfer,
    ) -> Result<(), Flow> {
        visits::check_visit(runner, self, to, transfer)
    }

    fn traded_shared(&mut self, peer: &mut ObserverSlot) {
        let Some(peer) = peer.get::<BlockAnalyses>() else { return };
        swap(&mut self.races, &mut peer.races);
        swap(&mut self.shared_unset, &mut peer.shared_unset);
        self.order.trade_published(&mut peer.order);
    }

    fn came_forward(&mut self, previous: &mut ObserverSlot) {
        let Some(previous) = previous.get::<BlockAnalyses>() else { return };
        swap(&mut self.flights, &mut previous.flights);
        swap(&mut self.phases, &mut previous.phases);
        swap(&mut self.proxies, &mut previous.proxies);
    }

    fn left_cluster(&mut self, cx: &Context, block: &mut BlockData) {
        visits::check_departure(self, cx, block);
    }

    #[inline(always)]
    fn try_access(
        &mut self,
        runner: &mut Runner,
        step: &Step,
        linear: &Linear,
        logged: Option<Logged>,
    ) -> bool {
        self.order.touch(runner.warp.number as usize);
        if runner.cx.memory.has_alias(linear.region.base) {
            return false;
        }
        let is_noted = self.launch.looks_back
            && matches!(step.kind, Kind::Store(it) if !it.strong)
            && linear.shared_slot().is_none();
        if is_noted {
            compaction::note_store(runner, self, step, &Touch { lanes: runner.path.lanes, linear: *linear });
        }
        let is_done = steps::observe_quietly(runner, self, step, linear, logged);
        if is_noted && !is_done {
            self.heard.get_mut().noted = Some((runner.warp.number, runner.path.pc));
        }
        is_done
    }

    #[inline(always)]
    fn try_local_access(&mut self, runner: &mut Runner, step: &Step, offsets: &Row) -> bool {
        locals::follow_set_locals(runner, self, step, offsets)
    }

    #[inline(always)]
    fn try_barrier(&mut self, (block, warp): (u64, usize), barrier: usize, pc: Pc) -> bool {
        let agrees = self.barriers.agrees(warp, barrier, pc);
        if agrees {
            self.order.barrier_orders = self.launch.kernel.barrier_orders.get(pc as usize).copied();
            self.arrived(block, warp, barrier, true);
        }
        agrees
    }

    #[inline(always)]
    fn try_exit(&mut self, launched: &Launched, warp: usize) -> bool {
        self.order.floors.exit(warp);
        self.barriers.allows_exit(launched, warp)
    }

    #[inline(always)]
    fn allows_chain(&self) -> bool {
        !self.launch.kernel.is_asynchronous
    }

    #[inline(always)]
    fn try_pass(&mut self, warps: u32, pc: Pc) -> bool {
        let is_plain = self.barriers.is_plain(0) && self.order.is_plain();
        if is_plain {
            self.order.barrier_orders = self.launch.kernel.barrier_orders.get(pc as usize).copied();
            self.released(0, warps, true);
        }
        is_plain
    }

    #[inline(always)]
    fn exemptions(&self, runner: &Runner) -> Exemptions {
        Exemptions { loggable: logged::quiet_variables(runner, self), expected: self.script.expected() }
    }

    #[inline(always)]
    fn followed(&mut self, block: u64, accesses: u32) {
        self.script.advance(block, accesses);
    }

    #[inline(always)]
    fn logged(&mut self, runner: &mut Runner, reads: &[Logged]) {
        let launched = runner.cx.launched;
        launched.with_vectors(
            #[inline(always)]
            || logged::keep_reads(runner, self, reads),
        );
    }
}

#[inline(always)]
fn may_use_shared(step: &Step) -> bool {
    match step.kind {
        Kind::Load(it) | Kind::Store(it) | Kind::Atomic(it, _) => {
            matches!(it.space, Space::Shared | Space::Generic)
        }
        kind => matches!(kind, Kind::Service(_)),
    }
}

impl BlockAnalyses {
    /// Gives back what belongs to its worker, as the block may not run again for long.
    pub fn leave_worker(&mut self) {
        scripts::interrupt(self);
        self.give_back();
    }

    fn give_back(&mut self) {
        scripts::give_back(self);
        footprint::give_back(self);
        memory::lock(&self.launch.repeats).extend(self.repeats.get_mut().take());
    }
}

impl Drop for BlockAnalyses {
    fn drop(&mut self) {
        self.give_back();
    }
}
