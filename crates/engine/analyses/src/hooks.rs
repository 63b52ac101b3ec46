//! Sends each of the machine's events to the analyses that care about it.

use std::mem::swap;
use std::ops::Range;

use ir::asynchrony::MbarrierOp;
use ir::code::{CallRows, FunctionCode, Pc, Step};
use ir::simd::{Row, Vectors};
use ir::{Address, LaneMask, Transfer};
use machine::TexelRead;
use machine::block::{Block, BlockData};
use machine::fault::FaultKind;
use machine::launched::{Launched, Location};
use machine::linear::Linear;
use machine::mbarrier::Use;
use machine::runner::{Context, Flow, Runner};
use machine::warp::{Path, Warp};
use machine::{Interest, LoggedRead, Observer, ObserverSlot};

use crate::races::{logged, phases};
use crate::state::BlockAnalyses;
use crate::unset::{locals, values};
use crate::{steps, texels};

impl Observer for BlockAnalyses {
    fn start(&mut self, launched: &Launched, warps: &mut [Warp]) {
        let (checks, code) = (&launched.checks, &launched.kernel.code);
        self.order.start(warps.len());
        self.order.reads_are_private = launched.teams.is_some();
        self.races.start(launched);
        if self.launch.follows_dependency {
            self.dependency = Default::default();
        }
        (self.flights, self.phases) = Default::default();
        (self.barriers, self.seen_not_finite) = Default::default();
        self.taints.resize_with(warps.len(), Default::default);
        if checks.unset {
            self.shared_unset.start(launched);
        }
        for (warp, taint) in warps.iter_mut().zip(&mut self.taints) {
            taint.clear(launched.kernel.options.mode != ir::Mode::Debug);
            if checks.unset {
                taint.enter(&code.functions[0], 0, warp.present);
            }
            warp.observe_computes = taint.needs_steps() || checks.nan;
        }
    }

    #[inline(always)]
    fn before_step<S: Vectors>(&mut self, runner: &mut Runner, simd: S, step: &Step) -> Result<(), Flow> {
        steps::observe(runner, self, simd, step)?;
        self.coverage.as_mut().map_or(Ok(()), |coverage| coverage.before_step(runner, simd, step))
    }

    fn sees_object(&self, cx: &Context, linear: &Linear, is_write: bool) -> Interest {
        let may_find = is_write
            || linear.shared_slot().is_some()
            || cx.launched.may_be_written(cx.memory, linear.region.base)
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
        texels::observe_texels(runner, self, step, call, reads)
    }

    fn edited(&mut self, thread: (usize, usize), slot: Option<usize>, bytes: Range<usize>) {
        if slot.is_none() || self.launch.checks.unset {
            self.count_as_set(thread, slot, bytes);
        }
    }

    #[inline]
    fn arrived(&mut self, block: u64, warp: usize, barrier: usize, whole: bool) {
        self.order.arrived(block, warp, barrier, whole);
    }

    fn released(&mut self, barrier: usize, warps: u32, whole: bool) {
        self.barriers.released(barrier);
        self.order.released(barrier, warps, whole);
        if whole && self.order.held_floor(true).is_none() {
            self.races.forget_shared();
        }
    }

    fn warp_synced(&mut self, block: u64, warp: &Warp, lanes: LaneMask, masks: &Row) {
        self.order.warp_synced(block, warp.number as usize, (warp.present, warp.live), lanes, masks);
    }

    fn before_mbarrier(&mut self, runner: &mut Runner, used: &Use, op: MbarrierOp) -> Result<(), Flow> {
        phases::check_initialised(runner, self, used, op)
    }

    fn used_mbarrier(&mut self, runner: &mut Runner, used: &Use, op: MbarrierOp, ordered: bool) {
        phases::order_mbarrier(runner, self, used, op, ordered);
    }

    fn arrived_in_cluster(&mut self, runner: &mut Runner, ordered: bool) {
        phases::order_cluster_arrival(runner, self, ordered);
    }

    fn cluster_released(&mut self, block: u64, warps: &[Warp], peers: &mut dyn Iterator<Item = &mut Block>) {
        phases::order_cluster_phase(self, (block, warps), peers);
    }

    fn waited_for_cluster(&mut self, runner: &mut Runner) {
        phases::order_cluster_wait(runner, self);
    }

    fn before_remote_access(
        &mut self,
        runner: &mut Runner,
        to: (usize, Address),
        transfer: Transfer,
    ) -> Result<(), Flow> {
        phases::check_visit(runner, self, to, transfer)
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
    }

    fn left_cluster(&mut self, cx: &Context, block: &mut BlockData) {
        phases::check_departure(self, cx, block);
    }

    #[inline(always)]
    fn try_access(&mut self, runner: &mut Runner, step: &Step, linear: Linear) -> bool {
        steps::observe_quietly(runner, self, step, linear)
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
        self.barriers.allows_exit(launched, warp)
    }

    #[inline(always)]
    fn loggable_slots(&self, runner: &Runner) -> u32 {
        logged::quiet_variables(runner, self)
    }

    #[inline(always)]
    fn logged(&mut self, runner: &mut Runner, reads: &[LoggedRead]) {
        logged::keep_reads(runner, self, reads);
    }
}
