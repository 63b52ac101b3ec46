//! Compaction in place, which leaves two races to the hardware. `Checks::strict` reports them all the same.
//!
//! Each block loads its tile, passes a barrier, and posts how many items it keeps. A later block needs those counts to
//! know where to store, so it can't overwrite an item that is still to be loaded, though no fence says so. The rules, in
//! a kernel that has barriers and waits for flags in global memory:
//!
//! - A read precedes another block's store if it came before a barrier, a flag that followed that barrier has reached
//!   the storing block, and the store's address comes from what the launch has written.
//! - No read races with a store that leaves its bytes as they were, if such data decides where or whether it stores.
//!   So a block may look at the item before its tile, which the block before stores again only if nothing has moved.

use std::sync::atomic::Ordering::Relaxed;

use ir::code::Step;
use ir::geometry::LANES;
use ir::{Access, Kind, LaneMask, Role};
use machine::linear::Linear;
use machine::runner::Runner;
use memory::lock;

use crate::footprint;
use crate::races::cells::PAGE;
use crate::races::checked::Checked;
use crate::races::harmless::Racer;
use crate::races::ordering::Event;
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Touch};

const LINE: u64 = u128::BITS as u64;

/// Any access of a launch that `looks_back`, before the race check.
#[inline(never)]
pub(super) fn observe(runner: &Runner, watch: &mut BlockAnalyses, attempt: Attempt) {
    let Attempt { step, transfer, access, touch } = attempt;
    if touch.linear.shared_slot().is_some() {
        return;
    } else if !transfer.strong && access == Access::Write {
        if watch.heard.get_mut().noted.take() != Some((runner.warp.number, runner.path.pc)) {
            note_store(runner, watch, step, touch);
        }
        return;
    }
    if !(transfer.strong && transfer.role >= Role::Flag || transfer.is_uncached) {
        return;
    }
    let (heard, mut posts) = (watch.heard.get_mut(), lock(&watch.launch.postings.posts));
    let words =
        || touch.lanes.lanes().map(|lane| runner.cx.memory.first_alias(touch.linear.address(lane)).0 / 4);
    if step.out_count > 0 {
        words().filter_map(|word| posts.latest.get(&word)).for_each(|&id| heard.hear(id));
    }
    if access != Access::Read && watch.order.barriers > 0 {
        let (block, floor) = (runner.block.index, watch.order.floor);
        let own = heard.post(&mut posts, block, floor);
        for word in words() {
            // An update carries on what was there.
            let earlier =
                posts.latest.get(&word).copied().filter(|_| access == Access::Atomic && step.out_count == 0);
            let id = earlier.map_or(own, |earlier| posts.add(block, floor, [earlier, own].into()));
            posts.latest.insert(word, id);
        }
    }
}

/// A plain store to global memory is about to be made.
#[inline(never)]
pub(crate) fn note_store(runner: &Runner, watch: &mut BlockAnalyses, step: &Step, touch: &Touch) {
    let (Kind::Store(transfer), postings) = (step.kind, &watch.launch.postings) else { return };
    let (linear, mut silent) = (&touch.linear, footprint::silent_lanes(runner, step, touch, transfer.size));
    if !silent.is_empty() {
        // Only what is read too can be in place.
        let object =
            watch.launch.races.objects.find(&mut watch.races.objects, runner.cx.memory, &linear.region);
        if !object.page(linear.offset(silent.first()) / PAGE * PAGE).lock().has_reads() {
            silent = LaneMask::NONE;
        }
    }
    if silent.is_empty() && !postings.has_kept.load(Relaxed) {
        return;
    }
    postings.has_kept.store(true, Relaxed);
    let mut kept = lock(&postings.kept);
    for lane in touch.lanes.lanes() {
        let (line, bytes) = bytes_of(linear, lane, transfer.size);
        if silent.contains(lane) {
            *kept.entry(line).or_default() |= bytes;
        } else {
            kept.entry(line).and_modify(|known| *known &= !bytes);
        }
    }
}

fn bytes_of(linear: &Linear, lane: usize, size: u8) -> (u64, u128) {
    let address = linear.address(lane).0;
    (address / LINE, !(!0 << size) << (address % LINE))
}

/// Whether the rules allow a lane's plain access and another block's, of which one is a read and one a store.
pub(super) fn allows(
    runner: &Runner,
    checked: &Checked,
    lane: usize,
    (earlier, event): (Racer, Event),
) -> bool {
    let (launch, mut heard) = (checked.launch, checked.heard.borrow_mut());
    let own = Racer {
        block: runner.block.index,
        thread: runner.warp.number as usize * LANES + lane,
        site: checked.accessor.layout.site(checked.accessor.stamp),
        access: checked.access,
    };
    let is_posted = own.access == Access::Write && event.is_in(heard.clock(&launch.postings));
    let (line, bytes) = bytes_of(&checked.touch.linear, lane, checked.transfer.size);
    let is_kept = || lock(&launch.postings.kept).get(&line).is_some_and(|kept| kept & bytes == bytes);
    if !is_posted && !is_kept() {
        return false;
    }
    let store = if own.access == Access::Write { own } else { earlier };
    heard.asked.take_if(|(site, _)| *site != store.site);
    let ask = || (store.site, launch.follows_data((runner.cx.launched, runner.cx.memory), store));
    let (_, [is_placed, is_chosen]) = *heard.asked.get_or_insert_with(ask);
    is_placed || is_chosen && is_kept()
}
