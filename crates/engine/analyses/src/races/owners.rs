//! The shadow of scattered accesses to an object, for pages in which no two threads have had the same word.
//!
//! A word's four bytes name its thread, and a history that many words share: when and where that thread last read
//! and wrote it. They lie in one flat array, so that a warp's misses in the cache overlap.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::races::cells::{Cells, Class, Layout, PAGE};

const LEAST_HISTORIES: usize = 16;
const MOST_HISTORIES: usize = 64;
const CLASSES: [Class; 2] = [Class::Read, Class::Write];

/// By `CLASSES`: a stamp without its block and thread, or 0.
type History = [u64; 2];

pub struct Owners {
    layout: Layout,
    words: MmapRaw,
    /// The bits of a word that name a thread in the grid. Its history's number is above them, and 0 is for none.
    thread_bits: u32,
    histories: Box<[OnceLock<History>]>,
}

/// One warp's access, with the last change of history that it has made.
pub struct Claim {
    pub class: Class,
    pub last: Option<(u32, u32)>,
}

impl Owners {
    /// `None` if the grid has too many threads to name.
    pub fn new(layout: Layout, size: u64) -> Option<Owners> {
        let thread_bits = layout.grid_bits + layout.time - layout.thread;
        let histories = (1usize << u32::BITS.checked_sub(thread_bits)?).min(MOST_HISTORIES);
        let words = (histories >= LEAST_HISTORIES).then_some(size.next_multiple_of(PAGE) as usize)?;
        let words: MmapRaw = MmapOptions::new().len(words).no_reserve_swap().map_anon().ok()?.into();
        // With a thread for each small page, large ones waste little. They are only a hint.
        if size / PAGE <= 1 << thread_bits {
            let _ = words.advise(Advice::HugePage);
        }
        Some(Owners {
            layout,
            words,
            thread_bits,
            histories: (0..histories).map(|_| OnceLock::new()).collect(),
        })
    }

    /// Each may be changed only under its page's lock.
    #[inline(always)]
    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: the mapping is aligned, starts as zeros, lives as long as `self`, and is reached in no other way.
        unsafe { std::slice::from_raw_parts(self.words.as_ptr().cast(), self.words.len() / 4) }
    }

    fn history(&self, word: u32) -> History {
        self.histories[(word >> self.thread_bits) as usize].get().copied().unwrap_or_default()
    }

    /// Tells whether it could, which it can't if another thread has the word.
    #[inline(always)]
    pub fn try_stamp(&self, index: usize, stamp: u64, claim: &mut Claim) -> bool {
        let ((block, thread, _), word) = (self.layout.who(stamp), &self.words()[index]);
        let (own, old) =
            ((block as u32) << (self.layout.time - self.layout.thread) | thread as u32, word.load(Relaxed));
        let before = old & !0 << self.thread_bits;
        if old != 0 && old != before | own {
            return false;
        }
        if claim.last.is_none_or(|last| last.0 != before) {
            claim.last = self.continued(before, claim.class, stamp).map(|after| (before, after));
        }
        claim.last.inspect(|(_, after)| word.store(after | own, Relaxed)).is_some()
    }

    /// The history that follows from another, as they stand in a word. `None` if there are too many.
    #[inline(never)]
    fn continued(&self, before: u32, class: Class, stamp: u64) -> Option<u32> {
        let mut history = self.history(before);
        history[usize::from(class == Class::Write)] = stamp & !self.layout.identity();
        let number =
            (1..self.histories.len()).find(|&it| *self.histories[it].get_or_init(|| history) == history)?;
        Some((number as u32) << self.thread_bits)
    }

    /// Those of the page at this offset that have been accessed, with their places in it.
    fn in_page(&self, start: u64) -> impl Iterator<Item = (usize, u32)> {
        let words = self.words()[start as usize / 4..][..PAGE as usize / 4].iter();
        words.map(|word| word.load(Relaxed)).enumerate().filter(|&(_, word)| word != 0)
    }

    /// The cells must be new.
    pub fn expand(&self, start: u64, cells: &mut Cells) {
        let in_block = self.layout.time - self.layout.thread;
        for (index, word) in self.in_page(start) {
            let thread = word & !(!0 << self.thread_bits);
            let who =
                self.layout.stamp((thread >> in_block).into(), 0, (thread & !(!0 << in_block)) as usize, 0);
            for (class, rest) in CLASSES.into_iter().zip(self.history(word)).filter(|&(_, rest)| rest != 0) {
                cells.first_plane(class)[index] = who | rest;
            }
        }
    }
}
