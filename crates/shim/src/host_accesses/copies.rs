//! Copies of pages that have guards but are open. While the device is idle, only the host can change them.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::processor::read;
use crate::records::host_watch::IS_DEVICE_IDLE;

const PAGE: usize = 4096;
pub const MOST_COPIES: usize = 16;

pub static HAS_COPIES: AtomicBool = AtomicBool::new(false);

pub struct Copies {
    pages: [(u64, [u8; PAGE]); MOST_COPIES],
    len: usize,
}

impl Copies {
    pub const fn new() -> Copies {
        Copies { pages: [(0, [0; _]); _], len: 0 }
    }

    /// The page must be open.
    pub fn keep(&mut self, address: u64) {
        let page = address - address % PAGE as u64;
        if IS_DEVICE_IDLE.load(Relaxed)
            && self.len < MOST_COPIES
            && self.pages().all(|it| it.start != page)
            && let Some(bytes) = read(page)
        {
            self.pages[self.len] = (page, bytes);
            self.len += 1;
            HAS_COPIES.store(true, Relaxed);
        }
    }

    pub fn clear(&mut self) {
        self.len = 0;
        HAS_COPIES.store(false, Relaxed);
    }

    pub fn pages(&self) -> impl Iterator<Item = Range<u64>> {
        self.pages[..self.len].iter().map(|&(page, _)| page..page + PAGE as u64)
    }

    /// For the copy with this number: the first aligned word that has changed, as far as it is in one of `guarded`.
    pub fn first_change(
        &self,
        number: usize,
        mut guarded: impl Iterator<Item = Range<u64>>,
    ) -> Option<Range<u64>> {
        let (page, old) = &self.pages[number];
        let now = read::<[u8; PAGE]>(*page).filter(|now| now != old)?;
        guarded.find_map(|bytes| {
            let differs = |at: &u64| old[(at - page) as usize] != now[(at - page) as usize];
            let word = (bytes.start.max(*page)..bytes.end.min(page + PAGE as u64)).find(differs)? & !3;
            Some(word.max(bytes.start)..bytes.end.min(word + 4))
        })
    }
}
