//! Which bytes of managed and pinned memory the host has set.
//!
//! Its stores aren't seen. So such memory starts full of a poison, and a word is set once it holds anything else.
//! A word of which the host has stored only a part counts as set whole.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::backing::Backing;
use crate::unset::UnsetBytes;

/// A NaN as a double, a float, and either half as an `__half`. Unlike -1, no program stores it by design.
const POISON: u32 = 0x7ff5_fda7;
/// Poisoning takes real memory, so a larger object counts as set.
const LARGEST: u64 = 256 << 20;
/// Random bits in more words than this may well hold the poison once.
const FEW_WORDS: u64 = 1 << 12;

/// The words of an object that the host maps too.
pub(crate) struct HostWords {
    /// Of the first, in pages that last as long as this does.
    address: usize,
    count: u64,
}

impl HostWords {
    fn word(&self, index: u64) -> Option<&AtomicU32> {
        let first = std::ptr::with_exposed_provenance::<AtomicU32>(self.address);
        // SAFETY: the object starts a mapping of whole pages, which its backing keeps, as it does this.
        (index < self.count).then(|| unsafe { &*first.add(index as usize) })
    }

    /// Those of a word's `unset` bytes that still are so. Each has a bit.
    pub fn still_unset(&self, index: u64, unset: u8) -> u8 {
        let changes = |index| self.word(index).map(|word| word.load(Relaxed) ^ POISON);
        let bytes = u32::from_le_bytes([0, 1, 2, 3].map(|byte| (unset >> byte & 1) * 0xff));
        if changes(index).is_none_or(|changes| changes & bytes != 0) {
            return 0;
        }
        match [index.wrapping_sub(1), index + 1].map(|next| changes(next).is_some_and(|it| it != 0)) {
            [false, false] => unset,
            [true, true] if self.count > FEW_WORDS => 0,
            // The last `char` or bit-field that the host has stored may equal the poison's first byte.
            _ => unset & !1,
        }
    }
}

pub(crate) fn follow(backing: &mut Backing, poisons: bool, tracks_unset: bool) {
    let (size, address) = (backing.len() as u64, backing.start().expose_provenance());
    let words = HostWords { address, count: size.div_ceil(4) };
    if size > LARGEST || !backing.holds(4 * words.count) || !address.is_multiple_of(4) {
        return;
    }
    if poisons {
        (0..words.count).filter_map(|index| words.word(index)).for_each(|it| it.store(POISON, Relaxed));
    }
    if tracks_unset && let Ok(mut unset) = UnsetBytes::new(size, false) {
        unset.host = Some(words);
        backing.unset = Some(Box::new(unset));
    }
}
