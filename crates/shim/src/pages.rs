//! Mapping the file that is shared with the device.
//!
//! Managed and pinned memory are fresh pages of it. To register memory, the program's own pages are
//! swapped for a copy in the file, and swapped back when it is unregistered and around a `fork`. The other
//! threads stand still meanwhile.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{MAP_FAILED, PROT_READ, PROT_WRITE};
use protocol::{Mapping, MemoryKind, Pages, Request};
use rustix::fs::{FallocateFlags, fallocate};

use crate::errors::{Error, Result};
use crate::ffi::host_memory;
use crate::freeze;
use crate::state::{PRIMARY, State};

/// Maps pages of the file, or with no file private ones. `at` must be free, or null for anywhere.
fn map(at: *mut c_void, len: usize, file: Option<(&File, u64)>) -> io::Result<*mut c_void> {
    let (sharing, fd, offset) = match file {
        Some((file, offset)) => (libc::MAP_SHARED, file.as_raw_fd(), offset),
        None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0),
    };
    let flags = sharing | if at.is_null() { 0 } else { libc::MAP_FIXED_NOREPLACE };
    // SAFETY: no existing mapping is replaced.
    let start = unsafe { libc::mmap(at, len, PROT_READ | PROT_WRITE, flags, fd, offset.cast_signed()) };
    if start == MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(start) }
}

/// Replaces a mapping's pages with others that hold the same bytes.
fn swap(mapping: &Mapping, file: Option<(&File, u64)>) -> io::Result<()> {
    #[inline(never)]
    fn copy_and_move(old: *mut c_void, new: *mut c_void, len: usize) -> bool {
        // SAFETY: both ranges are mapped and `len` long, and the old one keeps its content.
        unsafe {
            new.copy_from_nonoverlapping(old, len);
            libc::mremap(new, len, len, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, old) != MAP_FAILED
        }
    }
    let (old, len) =
        (host_memory(mapping.range.start).cast(), (mapping.range.end - mapping.range.start) as usize);
    let new = map(std::ptr::null_mut(), len, file)?;
    // The pages may be this thread's stack. The gap keeps the frames that change in mid-swap off them.
    let gap = MaybeUninit::<[u8; 1 << 16]>::uninit();
    std::hint::black_box(&gap);
    // SAFETY: these are the pages just moved, which get the protection that they had.
    let is_done = copy_and_move(old, new, len)
        && (mapping.writable || unsafe { libc::mprotect(old, len, PROT_READ) } == 0);
    if is_done { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn whole_pages(address: u64, size: u64) -> Range<u64> {
    let page = rustix::param::page_size() as u64;
    address - address % page..address.saturating_add(size).saturating_add(page - 1) / page * page
}

/// The parts of the process's mappings that lie in the range. The caller holds the state.
fn mappings_in(range: Range<u64>) -> Vec<Mapping> {
    crate::host_accesses::lock::open_all();
    let maps = std::fs::read("/proc/thread-self/maps").unwrap_or_default();
    let clip = |mapping: Mapping| Mapping {
        range: mapping.range.start.max(range.start)..mapping.range.end.min(range.end),
        ..mapping
    };
    protocol::mappings(&maps).map(clip).filter(|mapping| !mapping.range.is_empty()).collect()
}

/// Whether the range is ordinary memory. A shared mapping would be cut off from its file by the swap.
pub fn check_registrable(_: &State, address: u64, size: u64) -> Result {
    let pages = whole_pages(address, size);
    let mappings = mappings_in(pages.clone());
    let readable = mappings.iter().filter(|mapping| mapping.readable);
    if readable.map(|mapping| mapping.range.end - mapping.range.start).sum::<u64>() != pages.end - pages.start
    {
        return Err(Error::InvalidValue);
    }
    if mappings.iter().any(|mapping| mapping.shared && !mapping.ours) {
        Err(Error::NotSupported)
    } else {
        Ok(())
    }
}

impl State {
    /// Maps managed or pinned memory at the address that kernels know it by.
    pub fn map_pages(&mut self, pages: Pages) {
        self.shares_memory = true;
        let (at, len) = (host_memory(pages.address).cast(), pages.len as usize);
        match map(at, len, Some((self.shared_file(), pages.offset))) {
            // SAFETY: this only keeps the new pages from a forked child, whose own device reuses the address.
            Ok(start) if start == at => drop(unsafe { libc::madvise(at, len, libc::MADV_DONTFORK) }),
            result => {
                let why = result.err().unwrap_or(io::ErrorKind::AddrInUse.into());
                self.fail(format!("cannot map managed or pinned memory at {:#x}: {why}", pages.address))
            }
        }
        self.watch_writes(pages.address..pages.address + pages.len);
    }

    /// Lets a recorder see which of these pages the program writes. Where that fails, it compares them all.
    fn watch_writes(&mut self, pages: Range<u64>) {
        if self.settings().is_recorded {
            self.write_watch = self.write_watch.take().or_else(|| protocol::WriteWatch::new().ok());
            self.write_watch.iter().for_each(|watch| _ = watch.add(pages.clone()));
        }
    }

    /// Maps device memory with no access at all: host code still faults on it, but `ptrace` reads through.
    pub fn map_for_debugger(&mut self, pages: Pages) {
        let (at, len) = (host_memory(pages.address).cast(), pages.len as usize);
        if let Ok(start) = map(at, len, Some((self.shared_file(), pages.offset))) {
            self.inspectable.insert(pages.address);
            // SAFETY: these are the pages just mapped, which nothing uses.
            unsafe {
                libc::mprotect(start, len, libc::PROT_NONE);
                libc::madvise(start, len, libc::MADV_DONTFORK);
            }
        }
    }

    /// The result has the address that they got.
    pub fn map_anywhere(&mut self, pages: Pages) -> Option<Pages> {
        let start =
            map(std::ptr::null_mut(), pages.len as usize, Some((self.shared_file(), pages.offset))).ok()?;
        Some(Pages { address: start.expose_provenance() as u64, ..pages })
    }

    /// Undoes [`State::map_anywhere`], and gives the pages' memory back to the system.
    pub fn discard(&mut self, pages: Pages) {
        // SAFETY: the mapping is ours, and nothing uses it.
        unsafe { libc::munmap(host_memory(pages.address).cast(), pages.len as usize) };
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        // If this fails, the memory only stays in use until the process ends.
        let _ = fallocate(self.shared_file(), flags, pages.offset, pages.len);
    }

    pub fn lend(&mut self, address: u64, size: u64, pages: Pages) {
        (self.mirror_offset, self.shares_memory) = (pages.offset - pages.address, true);
        self.registered.insert(address, size);
        self.swap_range(whole_pages(address, size), true);
        self.watch_writes(whole_pages(address, size));
    }

    /// Undoes the mappings of what the device has freed. `base` is the allocation's, if it is known.
    pub fn release_pages(&mut self, released: Vec<(MemoryKind, Pages)>, base: Option<u64>) {
        for (kind, pages) in released {
            let mut range = pages.address..pages.address + pages.len;
            if kind == MemoryKind::Device && !self.inspectable.remove(&pages.address) {
                continue;
            }
            if kind != MemoryKind::Registered {
                // SAFETY: `map_pages` made this mapping, and the program has freed it.
                unsafe { libc::munmap(host_memory(range.start).cast(), pages.len as usize) };
                continue;
            }
            let is_this = |&start: &u64, size: &mut u64| {
                base.is_none_or(|base| base == start) && whole_pages(start, *size) == range
            };
            self.registered.extract_if(.., is_this).next();
            // A page at either end may hold another registration too.
            for other in self.registered.iter().map(|(&start, &size)| whole_pages(start, size)) {
                if other.contains(&range.start) {
                    range.start = other.end;
                } else if other.contains(&(range.end - 1)) {
                    range.end = other.start;
                }
            }
            if !range.is_empty() {
                self.swap_range(range.clone(), false);
                let (flags, offset) = (
                    FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
                    self.mirror_offset + range.start,
                );
                // If this fails, the memory only stays in use until the program ends.
                let _ = fallocate(self.shared_file(), flags, offset, range.end - range.start);
            }
        }
    }

    /// Before a `fork`: a child that shared its parent's heap or stack would ruin both.
    pub fn take_back_registered(&mut self) {
        if !self.registered.is_empty() {
            // Any answered request comes back only after the queued work that can run.
            let _ = self.request(PRIMARY, Request::Describe { address: 0 });
            self.swap_registered(false);
        }
    }

    pub fn lend_registered(&mut self) {
        self.swap_registered(true);
        self.registered.clone().into_iter().for_each(|(at, size)| self.watch_writes(whole_pages(at, size)));
    }

    fn swap_registered(&mut self, to_device: bool) {
        for (address, size) in self.registered.clone() {
            self.swap_range(whole_pages(address, size), to_device);
        }
    }

    /// Pages that are already as wanted stay, and so do any that the program has unmapped.
    fn swap_range(&mut self, range: Range<u64>, to_device: bool) {
        let mut mappings = mappings_in(range);
        mappings.retain(|mapping| mapping.readable && mapping.ours != to_device);
        if mappings.is_empty() {
            return;
        }
        let (mirror, file, mut result) = (self.mirror_offset, self.shared_file(), Ok(()));
        // A write between the copy and the move would be lost.
        let stopped = freeze::alone(&mut || {
            result = mappings.iter().try_for_each(|mapping| {
                let start = mapping.range.start;
                swap(mapping, to_device.then_some((file, mirror + start))).map_err(|error| (start, error))
            });
        });
        if let Err((start, error)) = result {
            self.fail(format!("cannot remap registered memory at {start:#x}: {error}"));
        } else if let Err(error) = stopped {
            self.note_once(format!(
                "cannot stop the program's other threads with ptrace ({error}), so what they write beside or in \
                 host memory while it is being registered or unregistered may be lost"
            ));
        }
    }
}
