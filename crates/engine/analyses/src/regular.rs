//! All the checks' work for the commonest accesses, in as few instructions as it takes.
//!
//! These are plain loads and stores in the kernel's own frame, by a warp with no unset values, in a launch that
//! `is_simple`. Whatever is not plainly in order is left to the general code, which may do some of this again.

use ir::code::Step;
use ir::geometry::LANES;
use ir::{Access, Kind};
use machine::last_word;
use machine::linear::Linear;
use machine::runner::Runner;

use crate::footprint::Noted;
use crate::races::accessor::Accessor;
use crate::races::cells::{Class, PAGE};
use crate::races::deferred::Moment;
use crate::state::BlockAnalyses;
use crate::stretches::{Stretch, Stretches};
use crate::unset::set_bytes;

/// Tells whether it has done all the work. The access must be to global memory.
#[inline(always)]
pub(crate) fn try_global(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    linear: &Linear,
) -> bool {
    let launched = runner.cx.launched;
    let (transfer, access) = match &step.kind {
        Kind::Load(transfer) => (transfer, Access::Read),
        Kind::Store(transfer) if !(launched.launch.compares_stores && launched.launch.keep_footprint) => {
            (transfer, Access::Write)
        }
        _ => return false,
    };
    if !watch.launch.is_simple || transfer.strong || transfer.is_uncached || runner.path.depth != 0 {
        return false;
    }
    let (is_store, size, warp) = (access == Access::Write, transfer.size, runner.warp.number);
    let noted = Noted { site: runner.path.pc, transfer, access, region: &linear.region };
    let is_written = is_store || launched.may_be_written(runner.cx.memory, linear.region.base);
    let (unset, lanes) = (linear.unset().filter(|unset| !unset.is_all_set()), runner.path.lanes);
    let may_race =
        is_written && watch.launch.may_race((launched, runner.cx.memory), linear.region.base, is_store);
    if !may_race && unset.is_none() {
        let is_open = watch.with_track(
            (runner, warp),
            noted,
            0,
            #[inline(always)]
            |track, site, thread| {
                if linear.is_line || !track.try_note_in_bytes(site, (&linear.offsets, linear.position), lanes)
                {
                    track.note(site, thread, Stretches::of(linear, size, lanes));
                }
            },
        );
        if !is_open && (!is_written || watch.launch.is_orderly()) {
            runner.cx.regions.windows(runner.code).unwatch(step, &linear.region);
        }
        return true;
    }
    let stretches = Stretches::of(linear, size, lanes);
    if may_race && (transfer.is_noncoherent || stretches.scattered().is_some()) {
        return false;
    }
    if let Some(unset) = unset {
        for stretch in stretches {
            if !set_bytes::follow_global(unset, stretch.bytes(size), is_store) {
                return false;
            }
        }
    }
    watch.with_track(
        (runner, warp),
        noted,
        0,
        #[inline(always)]
        |track, site, thread| track.note(site, thread, stretches),
    );
    if may_race {
        for stretch in stretches {
            if !try_stamp(runner, watch, (step, linear), (is_store, size), stretch) {
                return false;
            }
        }
    }
    true
}

/// The same for an atomic on a shared variable whose result isn't used, which waits for the barrier like a read.
#[inline(always)]
pub(crate) fn try_count(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    linear: &Linear,
    slot: usize,
) -> bool {
    let (launched, order, warp) = (runner.cx.launched, &watch.order, runner.warp.number as usize);
    let (Kind::Atomic(transfer, _), layout) = (&step.kind, watch.launch.races.layout) else { return false };
    let stamp = layout.stamp(runner.block.index, order.time, warp * LANES, runner.path.pc);
    let moment = Moment { stamp, time: order.time, warp_floor: order.warp_floor(warp) };
    watch.launch.is_simple
        && step.out_count == 0
        && runner.path.depth == 0
        && !launched.kernel.traits.partial_order
        && !last_word::may_be_widened(runner, step)
        && watch.may_put_off_reads(launched)
        && watch.shared_unset.is_all_set(slot)
        && watch.races.variable(slot).defer(
            Class::StrongWrite,
            linear,
            (runner.path.lanes, transfer.size),
            (moment, order.floor_of(true)),
        )
}

#[inline(always)]
fn try_stamp(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (step, linear): (&Step, &Linear),
    (is_store, size): (bool, u8),
    stretch: Stretch,
) -> bool {
    let (shadow, order, start) = (&watch.launch.races, &watch.order, stretch.offset / PAGE * PAGE);
    let (layout, block, warp) = (shadow.layout, runner.block.index, runner.warp.number as usize);
    if stretch.bytes(size).end > start + PAGE || order.time > layout.last_time() {
        return false;
    }
    let accessor = Accessor {
        layout,
        stamp: layout.stamp(block, order.time, warp * LANES, runner.path.pc),
        settled: (layout.stamp(block, 0, 0, 0), layout.stamp(0, order.floor_of(false), 0, 0)),
        identity: layout.identity(),
        warp_floor: 0,
        order: None,
        most_planes: 0,
        takes_shortcuts: true,
    };
    let object = shadow.objects.find(&mut watch.races.objects, runner.cx.memory, &linear.region);
    let mut page = object.page(start).lock();
    let Some(summaries) = page.summaries(object, start) else { return false };
    let is_stamped =
        summaries.try_stamp(&accessor, if is_store { Class::Write } else { Class::Read }, size, stretch);
    // A block on another worker compares its value with memory as soon as it sees this stamp.
    if is_stamped && is_store {
        runner.store_early(step, linear, stretch.lanes());
    }
    is_stamped
}
