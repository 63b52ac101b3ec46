//! The race check of a plain access to global memory whose lanes are far apart, as long as nothing is in doubt.

use ir::LaneMask;
use ir::code::Step;
use machine::runner::Runner;

use crate::races::accessor::Accessor;
use crate::races::cells::{Class, PAGE};
use crate::races::pages::ObjectShadow;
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
    let (mut lanes, conflicts) = (lanes.lanes().peekable(), class.conflicting());
    while let Some(&first) = lanes.peek() {
        let start = linear.offset(first) / PAGE * PAGE;
        let (mut page, mut stamped) = (object.page(start).lock(), LaneMask::NONE);
        let cells = page.cells(object, start, accessor.layout);
        cells.fit(size);
        let mut is_plain = true;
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
