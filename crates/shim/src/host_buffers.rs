//! Tells whether ordinary memory that a graph copies from or to is still there when the graph is launched.
//!
//! From the first such copy on, `free`, `realloc` and `munmap` come here first. A local variable is there for
//! as long as its frame is on the stack.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::call_site::{self, Frame, Stack};
use crate::loader::{elf, objects, redirect};

const MOST_BUFFERS: usize = 4096;

/// The function that freed a buffer, and its callers.
type Freeing = (&'static str, Stack);

/// The buffers' addresses, or 0. There is no lock around them, as any thread may free at any time.
static STARTS: [AtomicU64; MOST_BUFFERS] = [const { AtomicU64::new(0) }; _];
static FREEINGS: [Mutex<Option<Box<Freeing>>>; MOST_BUFFERS] = [const { Mutex::new(None) }; _];
/// How many of those have ever been used, and the least and the greatest address that they have had.
static USED: AtomicUsize = AtomicUsize::new(0);
static BOUNDS: [AtomicU64; 2] = [AtomicU64::new(u64::MAX), AtomicU64::new(0)];
/// Stands for the address of a buffer that has been freed.
const FREED: u64 = 1;

/// The functions that ours go on to: `free`, `realloc`, `munmap` and `malloc_usable_size`.
static NEXT: OnceLock<Option<[u64; 4]>> = OnceLock::new();

pub struct HostBuffer {
    pub bytes: Range<u64>,
    /// Whether the graph writes it.
    pub is_target: bool,
    home: Home,
}

enum Home {
    /// In this frame, on the stack whose outermost frame ends there.
    Stack(Frame, u64),
    Slot(usize),
}

pub enum End {
    Returned,
    Freed(protocol::CallSite),
}

impl HostBuffer {
    pub fn watch(bytes: Range<u64>, is_target: bool) -> Option<HostBuffer> {
        let (start, frames) = (bytes.start, call_site::frames());
        let is_above = start > (&raw const frames).addr() as u64;
        let frame = frames.iter().find(|frame| is_above && start < frame.end);
        let home = match frame.zip(frames.last()) {
            Some((&frame, outermost)) => Home::Stack(frame, outermost.end),
            None => {
                intercept();
                let slot =
                    STARTS.iter().position(|it| it.compare_exchange(0, start, SeqCst, Relaxed).is_ok())?;
                USED.fetch_max(slot + 1, SeqCst);
                BOUNDS[0].fetch_min(start, SeqCst);
                BOUNDS[1].fetch_max(start, SeqCst);
                Home::Slot(slot)
            }
        };
        Some(HostBuffer { bytes, is_target, home })
    }

    /// `None` while it is there, or is on another thread's stack.
    pub fn end(&self) -> Option<End> {
        match self.home {
            Home::Stack(frame, outermost) => {
                let frames = call_site::frames();
                (frames.last()?.end == outermost && !frames.contains(&frame)).then_some(End::Returned)
            }
            Home::Slot(slot) => {
                let freeing = FREEINGS[slot].lock().unwrap_or_else(PoisonError::into_inner);
                let (function, stack) = freeing.as_deref()?;
                Some(End::Freed(call_site::of(function, stack.addresses().to_vec(), Vec::new())))
            }
        }
    }

    /// Whether it can be read all the same.
    pub fn is_mapped(&self) -> bool {
        let start = self.bytes.start - self.bytes.start % rustix::param::page_size() as u64;
        let (pages, len) = (crate::ffi::host_memory(start).cast(), (self.bytes.end - start) as usize);
        // SAFETY: with this flag it only looks the range up.
        unsafe { libc::msync(pages, len, libc::MS_ASYNC) == 0 }
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        if let Home::Slot(slot) = self.home {
            STARTS[slot].store(FREED, SeqCst);
            *FREEINGS[slot].lock().unwrap_or_else(PoisonError::into_inner) = None;
            STARTS[slot].store(0, SeqCst);
        }
    }
}

/// The program gives these bytes back.
fn note_freed(function: &'static str, start: *mut c_void, size: usize) {
    let bytes = start as u64..(start as u64).saturating_add(size as u64);
    if bytes.end <= BOUNDS[0].load(Relaxed) || bytes.start > BOUNDS[1].load(Relaxed) {
        return;
    }
    for (start, freeing) in STARTS.iter().zip(&FREEINGS).take(USED.load(Relaxed)) {
        if start
            .try_update(SeqCst, Relaxed, |it| (it > FREED && bytes.contains(&it)).then_some(FREED))
            .is_ok()
        {
            *freeing.lock().unwrap_or_else(PoisonError::into_inner) =
                Some(Box::new((function, Stack::here())));
        }
    }
}

/// # Safety
/// `F` must be the type of the function at this index of [`NEXT`], which is set before any of ours is called.
unsafe fn next<F: Copy>(index: usize) -> F {
    let address = NEXT.get().copied().flatten().unwrap_or_default()[index];
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&address) }
}

unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the caller's promises go on to the allocator's own functions.
    unsafe {
        note_freed("free", block, next::<unsafe extern "C" fn(*mut c_void) -> usize>(3)(block));
        next::<unsafe extern "C" fn(*mut c_void)>(0)(block)
    }
}

unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: as in `free`.
    unsafe {
        let old_size = next::<unsafe extern "C" fn(*mut c_void) -> usize>(3)(block);
        let moved = next::<unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void>(1)(block, size);
        if moved != block && (!moved.is_null() || size == 0) {
            note_freed("realloc", block, old_size);
        }
        moved
    }
}

unsafe extern "C" fn munmap(start: *mut c_void, size: usize) -> c_int {
    note_freed("munmap", start, size);
    // SAFETY: as in `free`.
    unsafe { next::<unsafe extern "C" fn(*mut c_void, usize) -> c_int>(2)(start, size) }
}

fn intercept() {
    const NAMES: [&CStr; 4] = [c"free", c"realloc", c"munmap", c"malloc_usable_size"];
    let found = NAMES.map(objects::next_definition);
    let [free_path, size_path] = [0, 3].map(|index| found[index].and_then(objects::path_of));
    // An allocator that can't tell a block's size is left alone.
    let is_whole = found.iter().all(Option::is_some) && free_path == size_path;
    if NEXT.set(is_whole.then(|| found.map(Option::unwrap_or_default))).is_err() || !is_whole {
        return;
    }
    let ours = [free as *const (), realloc as *const (), munmap as *const ()];
    for ((name, next), ours) in NAMES.into_iter().zip(found.into_iter().flatten()).zip(ours) {
        let mut home = None;
        objects::for_each(|object| {
            home = home.take().or(object.contains(next).then(|| (object.own_path(), object.bias)))
        });
        let Some((file, bias)) = home.and_then(|(path, bias)| Some((elf::map_file(&path)?, bias))) else {
            continue;
        };
        if let Some(export) = redirect::exports(&file).iter().flatten().find(|it| it.name == name.to_bytes())
        {
            // If it fails, the frees that it would have seen go unseen.
            let _ = redirect::redirect(bias, &[(export, ours as u64)]);
        }
    }
}
