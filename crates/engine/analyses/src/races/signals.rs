//! What fences, and volatile and atomic accesses, release and acquire (PTX ISA, "Release and Acquire Patterns").
//!
//! A strong write publishes what its thread knew at its last fence, or at its last release to that place.
//! It also publishes the fences that other threads made before a barrier that they shared with it. A fence
//! acquires what its thread has read, and what others had read before a barrier that they shared with it.

use ir::geometry::LANES;
use ir::{Access, Address, Fence, LaneMask, Role, Scope, Transfer};
use machine::runner::Runner;
use machine::teams;
use memory::lock;

use crate::races::ordering::{BlockOrder, Seen, reach};
use crate::races::publications::Published;
use crate::races::{libraries, rule};
use crate::state::BlockAnalyses;
use crate::touch::Attempt;

impl BlockOrder {
    /// A thread's strong read has seen this.
    fn observe(
        &mut self,
        (thread, address): (usize, Address),
        transfer: Transfer,
        mut seen: Seen,
        may_acquire_later: bool,
    ) {
        if transfer.acquire {
            self.glimpsed.remove(&(thread, address)).inspect(|earlier| seen.join(earlier));
        } else if may_acquire_later && !seen.is_empty() {
            self.glimpsed.entry((thread, address)).or_default().join(&seen);
        }
        if !seen.is_empty() {
            // CUB's grid barrier has only the fence before it, which also empties the multiprocessor's cache.
            let acquires = transfer.acquire || transfer.is_uncached && !self.fenced.is_empty();
            let own = self.thread(thread);
            if acquires {
                seen.give(&mut own.knows, if transfer.is_uncached { Scope::Device } else { transfer.scope });
            }
            own.seen.join(&seen);
        }
    }

    /// Adds what a thread's strong write releases, and tells whether it has anything.
    fn publish(
        &mut self,
        address: Address,
        transfer: Transfer,
        is_clustered: bool,
        released: &mut Published,
    ) -> bool {
        let Published { thread, ref mut clocks, ref mut snapshots, .. } = *released;
        if transfer.release {
            let snapshot = self.snapshot(thread, self.time);
            self.sequences.entry((thread, address)).or_default()[..reach(transfer.scope)]
                .fill(Some(snapshot));
        }
        let sequence = if self.sequences.is_empty() { None } else { self.sequences.get(&(thread, address)) };
        let own = self.existing_thread(thread);
        for made in own.map(|own| &own.fenced).into_iter().chain(sequence) {
            snapshots.extend((0..made.len()).filter_map(|number| Some((number, made[number].clone()?))));
        }
        let narrow = 0..reach(if is_clustered { Scope::Cluster } else { Scope::Block });
        snapshots.extend(narrow.filter_map(|number| Some((number, self.fenced_by_others(thread, number)?))));
        snapshots.retain(|(number, _)| is_clustered || *number + 1 != reach(Scope::Cluster));
        if self.reads_volatile_data && !transfer.is_volatile_data() {
            snapshots.push((Seen::READS, self.snapshot(thread, self.time)));
        }
        let inherited = self.inherited(thread);
        for seen in self.seen_by(thread) {
            clocks.reads.join(&seen.reads);
            // A block that gathers the others' signals passes them on.
            if !inherited.is_empty() {
                clocks.far.join(&seen.far);
            }
        }
        clocks.far.join(&inherited);
        !snapshots.is_empty() || !inherited.is_empty() || !clocks.reads.is_empty()
    }
}

pub(crate) fn fence(runner: &Runner, watch: &mut BlockAnalyses, fence: Fence) {
    let (scope, warp) = (runner.cx.launched.launch.narrowed(fence.scope), runner.warp.number as usize);
    let order = &mut watch.order;
    let (time, seen) = (order.tick(), order.seen_by_warp(warp));
    for thread in threads(runner).lanes().map(|lane| warp * LANES + lane) {
        if fence.acquire {
            let own = order.thread(thread);
            own.seen.give(&mut own.knows, scope);
            seen.give(&mut own.knows, scope);
            if !order.locks.is_empty() {
                order.locks.entry(thread).and_modify(|held| held.fence = held.fence.max(scope));
            }
        }
        if fence.release {
            let snapshot = order.snapshot(thread, time);
            order.thread(thread).fenced[..reach(scope)].fill(Some(snapshot));
        }
    }
    if fence.release && runner.cx.launched.teams.is_none() {
        order.note_fence(warp, runner.path.lanes, scope);
    }
}

/// Whether a strong access may acquire or release anything. Most counters in shared memory don't.
#[inline(always)]
pub(crate) fn may_signal(
    runner: &Runner,
    order: &mut BlockOrder,
    Attempt { step, transfer, access, touch }: Attempt,
) -> bool {
    let (launched, is_data) = (runner.cx.launched, rule::is_data(runner, transfer));
    order.reads_volatile_data |= is_data && access == Access::Read;
    // What seems to be data in global memory may be polled through another pointer.
    let is_plain = touch.linear.shared_slot().is_some()
        && !transfer.release
        && transfer.role != Role::Polled
        && order.locks.is_empty()
        && !launched.kernel.is_offloaded
        && !launched.is_clustered();
    let is_unread = access == Access::Atomic && step.out_count == 0 && transfer.role == Role::Data;
    !(is_plain && (is_data || is_unread || order.published.is_empty() && order.has_nothing_to_release()))
}

/// What a strong access acquires and releases, lane by lane.
pub(crate) fn synchronise(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    Attempt { step, transfer, access, touch }: Attempt,
) {
    let (launched, order, block) = (runner.cx.launched, &mut watch.order, runner.block.index);
    let mut transfer = Transfer { scope: launched.launch.narrowed(transfer.scope), ..transfer };
    if let Some(slots) = libraries::tile_slots(runner, step, touch) {
        // Below sm_70 the last warp to arrive makes no fence afterwards.
        (order.tile_slots, transfer.acquire) = (slots, true);
    }
    transfer.acquire |= libraries::is_at_grid_barrier(runner, touch);
    if transfer.release || order.reads_volatile_data && access != Access::Read {
        order.tick();
    }
    let is_clustered = launched.launch.narrowed(Scope::Cluster) == Scope::Cluster;
    // An atomic with no result tells its thread nothing, so it starts no acquire pattern.
    let has_result = step.out_count > 0;
    let learns = has_result || access == Access::Read || transfer.acquire || launched.kernel.is_offloaded;
    let mut own = std::mem::take(&mut order.published);
    let mut global = touch.linear.shared_slot().is_none().then(|| lock(&watch.launch.publications));
    let published = global.as_deref_mut().unwrap_or(&mut own);
    for lane in touch.lanes.lanes() {
        let (thread, address) = (runner.warp.number as usize * LANES + lane, touch.linear.address(lane));
        let address = runner.cx.memory.first_alias(address);
        // A read-modify-write carries on what earlier writes released, and a store starts afresh.
        let mut clocks = Seen::default();
        if access != Access::Write {
            clocks = published.read(address, transfer.size, &launched.launch, block);
        }
        if access != Access::Write && learns {
            order.observe((thread, address), transfer, clocks.clone(), launched.kernel.traits.has_acquires);
        }
        if access != Access::Read {
            let mut released = Published { block, thread, clocks, snapshots: Default::default() };
            let adds = order.publish(address, transfer, is_clustered, &mut released);
            if adds || access == Access::Write {
                published.write(address, transfer.size, adds.then_some(&released));
            }
        }
    }
    order.published = own;
}

/// The lanes that are threads in their own right.
pub(crate) fn threads(runner: &Runner) -> LaneMask {
    if teams::is_one_thread(runner) { LaneMask::only(runner.path.lanes.first()) } else { runner.path.lanes }
}
