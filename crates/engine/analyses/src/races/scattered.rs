//! The race check of a plain access to global memory whose lanes are far apart, as long as nothing is in doubt.

use std::sync::atomic::Ordering::Relaxed;

use ir::LaneMask;
use ir::code::Step;
use machine::linear::Linear;
use machine::runner::Runner;

use crate::races::accessor::Accessor;
use crate::races::cells::{Class, Classes, PAGE};
use crate::races::owners::Claim;
use crate::races::pages::{ObjectShadow, Page};
use crate::touch::Touch;

/// Tells whether it has stamped all the lanes. The general code may stamp again those that it has.
#[inline(never)]
pub(super) fn try_stamp(
    runner: &Runner,
    (step, size): (&Step, u8),
    Touch { lanes, linear }: &Touch,
    (accessor, class): (&Accessor, Class),
    object: &ObjectShadow,
) -> bool {
    let rest = claim_words(runner, (step, size), (*lanes, linear), (accessor, class), object);
    let (mut lanes, conflicts) = (rest.lanes().peekable(), class.conflicting());
    while let Some(&first) = lanes.peek() {
        let start = linear.offset(first) / PAGE * PAGE;
        let (mut page, mut stamped) = (object.page(start).lock(), LaneMask::NONE);
        let cells = page.cells(object, start, accessor.layout);
        cells.fit(size);
        let mut is_plain = conflicts & cells.crowded == Classes::NONE;
        while is_plain
            && let Some(lane) = lanes.next_if(|&lane| linear.offset(lane).wrapping_sub(start) < PAGE)
        {
            let (offset, mine) = ((linear.offset(lane) - start) as usize, accessor.stamp(lane));
            let indexes = offset >> cells.shift..(offset + usize::from(size)) >> cells.shift;
            let follows =
                |plane: &[u64]| plane[indexes.clone()].iter().all(|&other| accessor.follows(other, mine));
            for other in (conflicts & cells.classes).indexes() {
                is_plain &= cells.planes[other].iter().all(|plane| follows(plane));
            }
            if class == Class::Write {
                let plane = cells.first_plane(class);
                is_plain &= follows(plane);
                if is_plain {
                    plane[indexes].iter_mut().for_each(|stamp| *stamp = mine);
                    stamped |= LaneMask::only(lane);
                }
            } else if is_plain {
                indexes.for_each(|index| accessor.record(cells, class, index, mine));
            }
        }
        // A block on another worker compares its value with memory as soon as it sees these stamps.
        if !stamped.is_empty() {
            runner.store_early(step, linear, stamped);
        }
        if !is_plain {
            return false;
        }
    }
    true
}

/// Stamps the lanes whose pages are untouched, or have no word that two threads have had. Gives the others.
#[inline(never)]
pub(super) fn claim_words(
    runner: &Runner,
    (step, size): (&Step, u8),
    (lanes, linear): (LaneMask, &Linear),
    (accessor, class): (&Accessor, Class),
    object: &ObjectShadow,
) -> LaneMask {
    let is_whole = |lane| linear.offset(lane).is_multiple_of(size.max(4).into());
    let owners = (size >= 4 && lanes.lanes().all(is_whole)).then(|| object.owners(accessor.layout)).flatten();
    let Some(owners) = owners else { return lanes };
    // Taking a lock waits for every load before it, so all the lanes' misses are started first.
    std::hint::black_box(lanes.lanes().fold(0, |all, lane| {
        let offset = linear.offset(lane);
        all ^ owners.words()[offset as usize / 4].load(Relaxed)
            ^ u32::from(object.page(offset).is_locked())
            ^ linear.read(lane, 0)
    }));
    let (mut rest, mut claim) = (lanes, Claim { class, last: None });
    while !rest.is_empty() {
        let start = linear.offset(rest.first()) / PAGE * PAGE;
        let mut page = object.page(start).lock();
        if matches!(*page, Page::Untouched) {
            *page = Page::Owned { has_reads: false };
        }
        let Page::Owned { has_reads } = &mut *page else { break };
        *has_reads |= class == Class::Read;
        let near = rest.lanes().take_while(|&lane| linear.offset(lane).wrapping_sub(start) < PAGE);
        let claimed = near.take_while(|&lane| {
            let first = linear.offset(lane) as usize / 4;
            (first..first + usize::from(size) / 4)
                .all(|index| owners.try_stamp(index, accessor.stamp(lane), &mut claim))
        });
        let claimed = claimed.fold(LaneMask::NONE, |all, lane| all | LaneMask::only(lane));
        if claimed.is_empty() {
            break;
        } else if class == Class::Write {
            // A block on another worker compares its value with memory as soon as it sees these stamps.
            runner.store_early(step, linear, claimed);
        }
        rest &= !claimed;
    }
    rest
}
