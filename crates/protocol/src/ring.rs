//! Two byte rings in shared memory, one for each direction. All of the crate's `unsafe` is here.
//!
//! Whatever the peer writes to the counters, this side stays inside the mapping.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use memmap2::{MmapOptions, MmapRaw};

/// Small enough to stay in a core's cache during a long copy.
const CAPACITY: usize = 256 << 10;
/// The most that moves at once, so that the writer and the reader of a long copy overlap.
const STRIDE: usize = CAPACITY / 4;
const HEADER: usize = 4096;
/// Each counter has cache lines of its own.
const COUNTER_SPACING: usize = 128;
pub const SIZE: usize = HEADER + 2 * CAPACITY;

#[derive(Clone, Copy)]
pub enum End {
    Client,
    Device,
}

#[derive(Clone, Copy)]
enum Counter {
    Written,
    Read,
    Asleep,
}

pub struct Rings {
    map: MmapRaw,
    own: End,
    peer: End,
}

impl Rings {
    pub fn map(file: &File, own: End) -> io::Result<Rings> {
        let peer = match own {
            End::Client => End::Device,
            End::Device => End::Client,
        };
        Ok(Rings { map: MmapOptions::new().len(SIZE).map_raw(file)?, own, peer })
    }

    fn counter(&self, end: End, counter: Counter) -> &AtomicU64 {
        let offset = (end as usize * 3 + counter as usize) * COUNTER_SPACING;
        // SAFETY: the offset is aligned and inside the header, which both sides touch only atomically.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    fn backlog(&self, writer: End, reader: End) -> usize {
        let written = self.counter(writer, Counter::Written).load(SeqCst);
        (written.wrapping_sub(self.counter(reader, Counter::Read).load(SeqCst)) as usize).min(CAPACITY)
    }

    pub fn readable(&self) -> usize {
        self.backlog(self.peer, self.own)
    }

    pub fn writable(&self) -> usize {
        CAPACITY - self.backlog(self.own, self.peer)
    }

    /// Up to `len` contiguous bytes of a writer's ring, as offsets in the mapping.
    fn window(writer: End, position: &AtomicU64, len: usize) -> Range<usize> {
        let at = position.load(SeqCst) as usize % CAPACITY;
        let start = HEADER + writer as usize * CAPACITY + at;
        start..start + len.min(STRIDE).min(CAPACITY - at)
    }

    /// Writes what fits, and says how much that was.
    pub fn write(&mut self, bytes: &[u8]) -> usize {
        let position = self.counter(self.own, Counter::Written);
        let window = Rings::window(self.own, position, bytes.len().min(self.writable()));
        // SAFETY: the window is in the mapping and no longer than `bytes`, and the peer has finished with it.
        unsafe { self.map.as_mut_ptr().add(window.start).copy_from(bytes.as_ptr(), window.len()) };
        position.fetch_add(window.len() as u64, SeqCst);
        window.len()
    }

    /// Reads what is there, and says how much that was.
    pub fn read(&mut self, into: &mut [u8]) -> usize {
        let position = self.counter(self.own, Counter::Read);
        let window = Rings::window(self.peer, position, into.len().min(self.readable()));
        // SAFETY: the window is in the mapping and no longer than `into`, and the peer has filled it.
        unsafe { self.map.as_ptr().add(window.start).copy_to(into.as_mut_ptr(), window.len()) };
        position.fetch_add(window.len() as u64, SeqCst);
        window.len()
    }

    pub fn set_asleep(&self, asleep: bool) {
        self.counter(self.own, Counter::Asleep).store(asleep.into(), SeqCst);
    }

    /// Whether the peer needs waking. It is true once for each sleep.
    pub fn take_peer_asleep(&self) -> bool {
        let flag = self.counter(self.peer, Counter::Asleep);
        flag.load(SeqCst) != 0 && flag.swap(0, SeqCst) != 0
    }
}
