//! The shortcut for a warp with no unset values, in global and shared memory.

use std::ops::Range;

use ir::Access;
use ir::geometry::LANES;
use memory::UnsetBytes;

use crate::state::BlockAnalyses;
use crate::stretches::Stretches;
use crate::touch::Touch;
use crate::unset::shared::SharedUnset;
use crate::unset::taint::Mark;
use crate::unset::values::Store;

/// A bit for each of the word's bytes that is in the range.
#[inline(always)]
fn bytes_of(word: u64, range: &Range<u64>) -> u8 {
    0xf << range.start.saturating_sub(4 * word) & 0xf >> (4 * word + 4).saturating_sub(range.end)
}

#[inline(always)]
fn words(range: &Range<u64>) -> Range<usize> {
    range.start as usize / 4..range.end.div_ceil(4) as usize
}

#[inline(always)]
fn set_global(unset: &UnsetBytes, range: Range<u64>) -> bool {
    if (range.start | range.end).is_multiple_of(4) {
        return unset.set_words(words(&range));
    }
    words(&range).for_each(|word| unset.mark(word as u64, bytes_of(word as u64, &range), 0));
    true
}

/// Tells whether the bytes are set, which they are afterwards if it `sets` them.
#[inline(always)]
fn follow_shared((marks, count): &mut (Vec<Mark>, usize), range: Range<u64>, sets: bool) -> bool {
    let marks = &mut marks[words(&range)];
    if (range.start | range.end).is_multiple_of(4) {
        let unset = marks.iter().fold(0, |count, mark| count + u32::from(mark.bits != 0));
        if sets && unset != 0 {
            marks.fill(Mark::default());
            *count -= unset as usize;
        }
        return sets || unset == 0;
    }
    marks.iter_mut().zip(range.start / 4..).all(|(mark, word)| {
        let field = ((u32::from(bytes_of(word, &range)) * 0x20_4081) & 0x0101_0101) * 0xff;
        if sets && mark.bits != 0 {
            mark.bits &= !field;
            *count -= usize::from(mark.bits == 0);
        }
        mark.bits & field == 0
    })
}

/// Tells whether the bytes are set, which they are afterwards if it `sets` them.
#[inline(always)]
pub(crate) fn follow_global(unset: &UnsetBytes, range: Range<u64>, sets: bool) -> bool {
    if sets { set_global(unset, range) } else { unset.are_words_set(words(&range)) }
}

pub(crate) fn set_shared(unset: &mut SharedUnset, slot: usize, range: Range<u64>) {
    follow_shared(&mut unset.0[slot], range, true);
}

/// Whether all the lanes' bytes of a shared variable are set.
#[inline(never)]
fn are_lanes_set(marks: &[Mark], Touch { lanes, linear }: &Touch, size: u8) -> bool {
    let (field, position) = (u32::MAX >> (32 - 8 * size.min(4)), linear.position as usize);
    (0..linear.words()).all(|word| {
        let marks = &marks[word..];
        lanes.lanes().all(|lane| {
            let offset = position + linear.offsets.0[lane % LANES] as usize;
            marks[offset / 4].bits == 0 || marks[offset / 4].bits >> (offset % 4 * 8) & field == 0
        })
    })
}

impl BlockAnalyses {
    /// All that `follow_unset` would do for a warp with no unset values, if only set ones are involved.
    /// Otherwise it may have done some of that.
    #[inline(always)]
    pub(crate) fn follow_set_bytes(&mut self, touch: &Touch, size: u8, access: Access) -> bool {
        let (store, sets) = (touch.store(), access == Access::Write);
        if self.is_all_set(store) {
            return true;
        }
        let stretches = Stretches::of(&touch.linear, size, touch.lanes);
        if let (Store::Shared(slot), Some(_)) = (store, stretches.scattered()) {
            let are_set = are_lanes_set(&self.shared_unset.0[slot].0, touch, size);
            if are_set || !sets {
                return are_set;
            }
        }
        for stretch in stretches {
            let is_followed = match store {
                Store::Global(unset) => follow_global(unset, stretch.bytes(size), sets),
                Store::Shared(slot) => {
                    follow_shared(&mut self.shared_unset.0[slot], stretch.bytes(size), sets)
                }
                Store::Untracked | Store::Local => false,
            };
            if !is_followed {
                return false;
            }
        }
        true
    }
}
