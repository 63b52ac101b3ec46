//! Which bytes of managed and pinned memory the host has set.
//!
//! Its stores aren't seen. So such memory starts full of a poison, and a word is set once it holds anything else.
//! A stored byte may equal the poison's, so a word that has changed in part counts as set, but at the end of a run
//! of stores. Poisoning takes real memory, so the middle of a large object is unset only while it is untouched.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::backing::Backing;
use crate::unset::UnsetBytes;

/// A NaN as a double, a float, and either half as an `__half`. Unlike -1, no program stores it by design.
const POISON: u32 = 0x7ff5_fda7;
/// A larger object has poison only in so many bytes at each end.
const LARGEST: u64 = 256 << 20;
const ENDS: u64 = 1 << 20;
/// Random bits in more words than this may well hold the poison once.
const FEW_WORDS: u64 = 1 << 12;

/// The words of an object that the host maps too.
pub(crate) struct HostWords {
    /// Of the first, in pages that last as long as this does.
    address: usize,
    count: u64,
    /// The bytes that have no poison, and are in pages that nothing had touched when the command began. In order.
    pub untouched: Vec<Range<u64>>,
}

impl HostWords {
    fn word(&self, index: u64) -> Option<&AtomicU32> {
        let first = std::ptr::with_exposed_provenance::<AtomicU32>(self.address);
        // SAFETY: the object starts a mapping of whole pages, which its backing keeps, as it does this.
        (index < self.count).then(|| unsafe { &*first.add(index as usize) })
    }

    /// Those of a word's `unset` bytes that still are so. Each has a bit.
    pub fn still_unset(&self, index: u64, unset: u8) -> u8 {
        let hole = self.untouched.get(self.untouched.partition_point(|hole| hole.end <= 4 * index));
        if hole.is_some_and(|hole| hole.start <= 4 * index) {
            return unset;
        }
        let changes = |index| self.word(index).map(|word| word.load(Relaxed) ^ POISON);
        let bytes = u32::from_le_bytes([0, 1, 2, 3].map(|byte| (unset >> byte & 1) * 0xff));
        let is_poison = |index| changes(index).is_none_or(|changes| changes == 0);
        match changes(index) {
            Some(changes) if changes & bytes == 0 => {}
            // A run of `char`s or `short`s ends here, and its last byte may be the first that looks like poison.
            // Two bytes are too few to go by at the end of each of many rows.
            Some(..0x100) if is_poison(index + 1) => return unset & 0b1100,
            Some(..0x1_0000) if (index + 1..self.count).take(FEW_WORDS as usize).all(is_poison) => {
                return unset & 0b1000;
            }
            _ => return 0,
        }
        match [index.wrapping_sub(1), index + 1].map(|next| changes(next).is_some_and(|it| it != 0)) {
            [false, false] => unset,
            [true, true] if self.count > FEW_WORDS => 0,
            // The last `char` or bit-field that the host has stored may equal the poison's first byte.
            _ => unset & !1,
        }
    }
}

/// Gives the bytes that it has left without poison.
pub(crate) fn follow(backing: &mut Backing, poisons: bool, tracks_unset: bool) -> Range<u64> {
    let (size, address) = (backing.len() as u64, backing.start().expose_provenance());
    let words = HostWords { address, count: size.div_ceil(4), untouched: Vec::new() };
    if !backing.holds(4 * words.count) || !address.is_multiple_of(4) {
        return 0..0;
    }
    let middle = if size > LARGEST { ENDS..(size / ENDS - 1) * ENDS } else { 0..0 };
    if poisons {
        let ends = (0..middle.start / 4).chain(middle.end / 4..words.count);
        ends.filter_map(|index| words.word(index)).for_each(|it| it.store(POISON, Relaxed));
    }
    if tracks_unset && let Ok(mut unset) = UnsetBytes::new(size, false) {
        unset.host = Some(Box::new(words));
        backing.unset = Some(Box::new(unset));
    }
    middle
}
