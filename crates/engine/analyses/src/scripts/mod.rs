//! Proves once that a block's accesses to shared memory are clean, and doesn't check them again.
//!
//! Most kernels make the same accesses between two barriers in every block, and in every lap of a loop. Whether
//! those race, or read unset bytes, depends only on their sequence and on which bytes were set when it began. So each
//! sequence that has passed the checks is kept as a script. Machine code compares each access with the script's next
//! entry, and the shadows hear of none of them. If the block departs from all scripts, the shadows are given what it
//! has done so far, and the checks go on from there.
//!
//! The scripts form a tree for each state of the unset bytes. A barrier leads from one tree to the root of another.

pub mod tree;

use std::ops::Range;

use ir::Native;
use ir::geometry::LANES;
use machine::launched::Launched;
use machine::patterns::Logged;
use memory::lock;

use self::tree::{
    ALL_SET, BARRIER, Cursor, MOST_ENTRIES, REJOIN, ROOT, START, Scripts, State, WARP_BARRIER, marker,
};
use crate::races::cells::Class;
use crate::races::deferred::{Deferred, Moment};
use crate::state::{BlockAnalyses, KernelAnalyses};
use crate::stretches::Stretches;
use crate::unset::set_bytes;

/// Whether the launch has shared memory, whole barriers are all that orders its threads, and machine code may run them.
#[inline(always)]
fn suit(known: &KernelAnalyses, launched: &Launched) -> bool {
    let (kernel, checks) = (&launched.kernel, &launched.checks);
    launched.shared.len() > 1
        && checks.races
        && checks.unset
        && !(kernel.traits.partial_order
            || known.is_asynchronous
            || kernel.teams.is_some()
            || launched.is_clustered())
        && kernel.options.native != Native::Never
}

fn borrow(known: &KernelAnalyses, launched: &Launched) -> Box<Scripts> {
    let kept = lock(&known.scripts)
        .pop()
        .filter(|it| it.shared == launched.shared && it.entries.len() < MOST_ENTRIES);
    Box::new(kept.unwrap_or_else(|| Scripts::new(&launched.shared)))
}

/// Tells whether the block follows a script, and so has no need of its unset marks yet.
#[inline(always)]
pub(crate) fn start(watch: &mut BlockAnalyses, launched: &Launched) -> bool {
    let cursor = &mut watch.script;
    if !suit(&watch.launch.kernel, launched) {
        return false;
    }
    if cursor.scripts.is_none() {
        cursor.scripts = Some(borrow(&watch.launch.kernel, launched));
        watch.shared_unset.start(launched);
    }
    cursor.path.clear();
    cursor.has_stale_marks = true;
    cursor.begin(START, watch.order.time);
    true
}

/// Gives the scripts back to the kernel. The block must not be following one, unless it is over.
pub(crate) fn give_back(watch: &mut BlockAnalyses) {
    watch.script.state = State::Off;
    lock(&watch.launch.kernel.scripts).extend(watch.script.scripts.take().map(|scripts| *scripts));
}

/// Tells whether some script has the access next. If not, it is for the checks, and then for `Cursor::record`.
#[inline(always)]
pub(crate) fn try_follow(watch: &mut BlockAnalyses, entry: Logged) -> bool {
    let is_followed = watch.script.is_following() && watch.script.try_follow(entry);
    if watch.script.is_following() && !is_followed {
        catch_up(watch);
    }
    is_followed
}

/// Something that no script can hold is about to need the shadows of shared memory.
#[inline(always)]
pub(crate) fn interrupt(watch: &mut BlockAnalyses) {
    if watch.script.is_following() {
        catch_up(watch);
    }
    watch.script.state = State::Off;
}

/// `floor` is the warp's from before the barrier.
pub(crate) fn pass_warp_barrier(watch: &mut BlockAnalyses, warp: usize, floor: u32) {
    let entry = marker(WARP_BARRIER, warp as u32, (watch.order.warp_floor(warp) != floor).into());
    if !try_follow(watch, entry) {
        watch.script.record(entry);
    }
    if !watch.script.is_off() {
        watch.script.times.push(watch.order.time);
    }
}

/// The whole block has passed a barrier that orders shared memory. The race check's shadow is about to be emptied.
#[inline(always)]
pub(crate) fn pass_barrier(watch: &mut BlockAnalyses) {
    let cursor = &mut watch.script;
    if cursor.scripts.is_none() {
        return;
    }
    if !try_follow(watch, marker(BARRIER, 0, 0)) {
        return pass_new_barrier(watch);
    }
    let cursor = &mut watch.script;
    let (barrier, root) = (cursor.at - 1, cursor.root());
    if cursor.scripts().entries[barrier as usize].place == root {
        cursor.path.truncate(cursor.since_barrier);
    } else {
        cursor.path.push(cursor.start..cursor.at);
    }
    cursor.begin(barrier, watch.order.time);
}

#[inline(never)]
fn pass_new_barrier(watch: &mut BlockAnalyses) {
    let (cursor, unset) = (&mut watch.script, watch.shared_unset.words());
    if cursor.state == State::Recording {
        let (root, open) = (cursor.root(), cursor.start..cursor.at);
        let Cursor { scripts: Some(scripts), path, since_barrier, .. } = &*cursor else { return };
        let entries = |stretch: &Range<u32>| &scripts.entries[stretch.start as usize..stretch.end as usize];
        // SAFETY: the scripts are their kernel's, and so are the patterns.
        let may_set_part =
            |entry: &Logged| entry.key > BARRIER && unsafe { entry.pattern() }.sets_part_of_word();
        let is_same = scripts.entries[root as usize].place == unset
            && !path[*since_barrier..].iter().chain([&open]).flat_map(entries).any(may_set_part);
        cursor.record(marker(BARRIER, 0, 0));
        if cursor.state == State::Recording {
            let (barrier, entries) = (cursor.at - 1, &mut cursor.scripts().entries);
            let next = match () {
                _ if unset == 0 => ALL_SET,
                _ if is_same => root,
                _ => (entries.push(marker(ROOT, unset, 0)), entries.len() as u32 - 1).1,
            };
            entries[barrier as usize] = marker(BARRIER, next, next);
            cursor.path.clear();
            return cursor.begin(barrier, watch.order.time);
        }
    }
    // A script would hide the read that an open dispute waits for.
    if unset == 0 && watch.disputes.get_mut().is_empty() {
        cursor.path.clear();
        cursor.begin(REJOIN, watch.order.time);
    }
}

/// Gives the shadows the accesses that the block has made on its scripts. It records from there on.
#[inline(never)]
fn catch_up(watch: &mut BlockAnalyses) {
    let BlockAnalyses { script: cursor, shared_unset, races, launch, .. } = watch;
    let Some(scripts) = &cursor.scripts else { return };
    if std::mem::take(&mut cursor.has_stale_marks) {
        shared_unset.reset();
    }
    let (mut times, mut warp_floors) = (cursor.times.iter().copied(), [0; LANES]);
    let mut time = times.next().unwrap_or_default();
    for (number, stretch) in cursor.path.iter().chain([&(cursor.start..cursor.at)]).enumerate() {
        let is_recent = number >= cursor.since_barrier;
        for entry in &scripts.entries[stretch.start as usize..stretch.end as usize] {
            if entry.key == WARP_BARRIER && is_recent {
                time = times.next().unwrap_or(time);
                let floor = &mut warp_floors[entry.place as usize];
                *floor = if entry.lanes.is_empty() { *floor } else { time };
            }
            if entry.key <= BARRIER {
                continue;
            }
            // SAFETY: as in `pass_new_barrier`.
            let (pattern, slot) = (unsafe { entry.pattern() }, entry.slot());
            if pattern.is_store && !shared_unset.is_all_set(slot) {
                for stretch in Stretches::of_pattern(pattern, entry.position().into(), entry.lanes) {
                    set_bytes::set_shared(shared_unset, slot, stretch.bytes(pattern.size));
                }
            }
            if is_recent {
                let stamp = launch.races.layout.stamp(cursor.block, time, entry.warp() * LANES, 0);
                let moment = Moment { stamp, time, warp_floor: warp_floors[entry.warp()] };
                let class = if pattern.is_store { Class::Write } else { Class::Read };
                races.shared[slot].list(Deferred::of(entry, pattern, class, moment));
            }
        }
    }
    cursor.state = State::Recording;
}
