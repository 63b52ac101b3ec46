//! The host memory behind an object.

use memmap2::{MmapOptions, MmapRaw};
use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use ir::Address;

use crate::object::OutOfMemory;
use crate::poison::{POISON, PoisonedPages};
use crate::unset::UnsetBytes;

/// How memory starts that nothing has set.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Unset {
    pub is_tracked: bool,
    pub is_poisoned: bool,
}

impl Unset {
    pub fn byte(self) -> u8 {
        if self.is_poisoned { POISON } else { 0 }
    }
}

/// Pages that another process maps too. The object starts `offset` bytes in.
pub struct SharedPages {
    pub pages: MmapRaw,
    pub offset: usize,
    /// The object's address if the other process has it mapped already. `None` picks a fresh,
    /// page-aligned one below 2^47 that is normally free in a Linux process.
    pub at: Option<Address>,
}

/// Bytes that kernels on several threads read and write through raw pointers.
pub(crate) struct Backing {
    store: Store,
    offset: usize,
    len: usize,
    /// Boxed so that regions can point at it while the backing moves.
    pub unset: Option<Box<UnsetBytes>>,
}

enum Store {
    Small(Box<[UnsafeCell<u128>]>),
    Pages(MmapRaw),
    Poisoned(PoisonedPages),
}

// SAFETY: while workers share a backing, they reach bytes that a kernel may write only with atomics, the
// accesses of `ir::simd::racy`, and machine code. None of those is a plain access. `bytes` is for the rest.
unsafe impl Sync for Backing {}

const SMALL: usize = 1 << 16;
const HUGE_PAGE: usize = 2 << 20;

impl Backing {
    /// It holds zeros.
    pub fn new(size: u64) -> Result<Backing, OutOfMemory> {
        let len = usize::try_from(size).map_err(|_| OutOfMemory)?;
        let store = if len <= SMALL {
            Store::Small((0..len.div_ceil(16)).map(|_| UnsafeCell::new(0)).collect())
        } else {
            Store::Pages(
                MmapOptions::new().len(len).no_reserve_swap().map_anon().map_err(|_| OutOfMemory)?.into(),
            )
        };
        Ok(Backing { store, offset: 0, len, unset: None })
    }

    /// It holds zeros, which count as set.
    pub fn cleared(size: u64) -> Result<Backing, OutOfMemory> {
        Ok(Backing { unset: Some(Box::new(UnsetBytes::new(size, true)?)), ..Backing::new(size)? })
    }

    /// It starts `offset` bytes after a multiple of 16, and none of it is set.
    pub fn displaced(size: u64, offset: usize, how: Unset) -> Result<Backing, OutOfMemory> {
        let unset = how.is_tracked.then(|| UnsetBytes::new(size, false).map(Box::new)).transpose()?;
        let mut store = Backing::new(size + offset as u64)?.store;
        if how.is_poisoned {
            store = store.poisoned();
        }
        Ok(Backing { store, offset, len: size as usize, unset })
    }

    pub fn unset(size: u64, how: Unset) -> Result<Backing, OutOfMemory> {
        Backing::displaced(size, 0, how)
    }

    pub fn shared(shared: SharedPages, size: u64) -> Result<Backing, OutOfMemory> {
        let room = shared.pages.len().checked_sub(shared.offset).ok_or(OutOfMemory)?;
        let len = usize::try_from(size).ok().filter(|&len| len <= room).ok_or(OutOfMemory)?;
        Ok(Backing { store: Store::Pages(shared.pages), offset: shared.offset, len, unset: None })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether this many bytes from its start are there, which may be more than its length.
    pub fn holds(&self, bytes: u64) -> bool {
        let room = match &self.store {
            Store::Small(cells) => size_of_val(&**cells),
            Store::Pages(pages) | Store::Poisoned(PoisonedPages { pages, .. }) => pages.len(),
        };
        bytes <= (room - self.offset) as u64
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        match &self.store {
            Store::Small(cells) => UnsafeCell::raw_get(cells.as_ptr()).cast::<u8>().wrapping_add(self.offset),
            Store::Pages(pages) | Store::Poisoned(PoisonedPages { pages, .. }) => {
                pages.as_mut_ptr().wrapping_add(self.offset)
            }
        }
    }

    /// No worker may write these bytes meanwhile. A grid borrows the memory mutably while it runs, and itself
    /// asks only for objects that it can't write, or under a debugger, which has one worker.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: both constructors make `len` bytes from `start` valid for as long as `self` lives.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }

    #[inline]
    pub fn atomic_bytes(&self) -> &[AtomicU8] {
        // SAFETY: as in `bytes`; atomics may be shared.
        unsafe { std::slice::from_raw_parts(self.start().cast(), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) }
    }

    /// A range that is about to be written whole may as well have huge pages, which fault in faster.
    pub fn expect_write(&mut self, offset: usize, len: usize) {
        let start = self.offset + offset;
        let pages = match &mut self.store {
            Store::Pages(pages) if len >= 2 * HUGE_PAGE => pages,
            Store::Poisoned(poisoned) if len >= 2 * HUGE_PAGE => {
                // That is a multiple of any system's page size.
                poisoned.forgo(start.next_multiple_of(SMALL)..(start + len) / SMALL * SMALL);
                &mut poisoned.pages
            }
            _ => return,
        };
        // Only a hint: a kernel without huge pages refuses it.
        let _ = pages.advise_range(memmap2::Advice::HugePage, start, len);
    }

    /// Fills the first bytes, which a kernel that uses a freed block of the heap may be using too.
    pub fn fill(&self, len: usize, value: u8) {
        self.atomic_bytes()[..len].iter().for_each(|byte| byte.store(value, Relaxed));
    }
}

impl Store {
    fn poisoned(self) -> Store {
        match self {
            Store::Small(mut cells) => {
                cells.iter_mut().for_each(|cell| *cell.get_mut() = u128::from_ne_bytes([POISON; 16]));
                Store::Small(cells)
            }
            Store::Pages(pages) => PoisonedPages::over(pages).map_or_else(
                |pages| {
                    // SAFETY: nothing else has the mapping yet. Most of it may never be used, and stays as it is.
                    unsafe { pages.as_mut_ptr().write_bytes(POISON, pages.len().min(SMALL)) };
                    Store::Pages(pages)
                },
                Store::Poisoned,
            ),
            poisoned => poisoned,
        }
    }
}

/// A live object as the interpreter sees it. `host` is valid for `size` bytes while a grid runs.
#[derive(Debug, Clone, Copy)]
pub struct Region {
    pub base: u64,
    pub size: u64,
    pub host: *mut u8,
    pub writable: bool,
    /// Null unless the object tracks its unset bytes. Valid as long as `host`.
    pub unset: *const UnsetBytes,
}

impl Region {
    pub const EMPTY: Region =
        Region { base: 0, size: 0, host: std::ptr::null_mut(), writable: false, unset: std::ptr::null() };
}
