//! What machine code reads and writes apart from the warps' frames and the device's memory.

use std::cell::Cell;
use std::mem::offset_of;
use std::ops::{Deref, DerefMut};

use ir::code::Pc;
use ir::geometry::LANES;
use ir::semantics::Unpacked;
use ir::simd::Row;
use ir::{Dim3, LaneMask};
use machine::patterns::{Exemptions, Logged};
use machine::spin::SpinDetector;
use machine::window::Window;

use crate::masm::{Address, LanePlaces, POINTERS, Register};

/// A bank is the vector registers that hold one row.
pub const MOST_BANKS: usize = 13;
pub const HOMES: usize = 1024;
pub const STASH: usize = 20;
pub const SLOTS: usize = 128;
pub const LOG: usize = 256;
pub const LOCAL_WINDOWS: usize = 64;
/// The most words in one lane's access.
pub const MOST_WORDS: usize = 4;
/// The most rows in a matrix product.
pub const MOST_SUMS: usize = 128;
const MOST_WARPS: usize = 1024 / LANES;

/// What machine code gives in place of a site: a call back has stopped it, or it has come to a warp that
/// has nowhere to resume.
pub const STOPPED: u32 = u32::MAX;
pub const PASSED: u32 = u32::MAX - 1;
/// What a warp has in place of a site.
pub const UNPARKED: u32 = u32::MAX;
pub const EXITED: u32 = u32::MAX - 1;

/// One warp, to machine code. Its size is an odd number of cache lines, so that warps don't evict each other.
#[repr(C, align(64))]
pub struct WarpContext {
    pub frame: *mut Row,
    pub spin: *mut SpinDetector,
    pub stack: *mut Row,
    pub number: usize,
    /// Where its next turn starts.
    pub resume: *const u8,
    /// The `Region` that that is in.
    pub region: *const (),
    /// The `Region` that a chain has last found for it in this launch, or null, and its step.
    pub found: (*const (), Pc),
    /// The site of the barrier at which it is parked, with its values not yet in their rows.
    pub site: u32,
    /// Where it is, if it is in a chain and not parked. Under an observer also if it is, or has exited there.
    pub pc: Pc,
    /// Of each lane's stack.
    pub stack_bytes: u32,
    /// The scalars of rows that have shapes.
    pub homes: [u32; HOMES],
}

/// The local object that some access has used last.
#[derive(Clone, Copy, Default)]
pub struct LocalWindow {
    /// The address of its first byte.
    pub high: u32,
    pub lowest: u32,
    pub size: u32,
    /// Its offsets in a stack.
    pub start: u32,
    pub end: u32,
}

/// The addresses of C functions that take `Scratch::caller` first.
#[derive(Clone, Copy)]
pub struct CallBacks {
    pub run_step: *const (),
    pub observe: *const (),
    pub observe_local: *const (),
    pub journal: *const (),
}

/// Each worker has one.
#[repr(C)]
pub struct Scratch {
    /// It must be up to date even while all are active.
    pub active: LaneMask,
    /// The lanes that have come into the region.
    pub entered: LaneMask,
    /// The interpreter takes any jump to this step or beyond.
    pub meeting: Pc,
    pub words: [u32; 2],
    /// Not 0 if a warp that comes to a barrier or its end hands over to the next.
    pub is_chained: u32,
    /// How many more times the last warp may hand over to the first.
    pub passes_left: u32,
    /// The variables whose reads need only be logged.
    pub quiet: u32,
    pub logged_bytes: u32,
    /// Under a debugger, how many have begun that the block's trace lacks.
    pub instructions: u32,
    /// The next access that the observer expects, and the first that it hasn't been told of.
    pub expected: *const Logged,
    pub first_expected: *const Logged,
    pub caller: *mut (),
    pub call_backs: CallBacks,
    pub windows: *const Window,
    pub shared: *mut u8,
    pub position: Dim3,
    /// The warp at which machine code has stopped.
    pub current: *mut WarpContext,
    /// Where it goes on after a miss, and its pointers meanwhile.
    pub back: *const u8,
    pub pointers: [usize; POINTERS],

    /// The rows that were in registers, during a call and after an exit.
    pub banks: [Row; MOST_BANKS],
    /// The offsets of an access that has no pattern, and those in the lanes' stacks of a local one.
    pub offsets: Row,
    pub local_offsets: Row,
    /// What is about to be taken lane by lane.
    pub data: [Row; MOST_WORDS],
    /// Words that were loaded ahead of their steps.
    pub stash: [Row; STASH],
    room: Row,

    /// The lanes that wait at each of the running region's slots. All are empty between regions.
    pub waiting: [LaneMask; SLOTS],
    pub local_windows: [LocalWindow; LOCAL_WINDOWS],
    pub log: [Logged; LOG],
    /// The one after a block's last warp ends a pass.
    pub warps: [WarpContext; MOST_WARPS + 1],
    /// A matrix product's result and its factors.
    pub sums: [Row; MOST_SUMS],
    pub unpacked: Unpacked,
}

impl Scratch {
    #[inline(always)]
    pub fn exempt(&mut self, Exemptions { loggable, expected }: Exemptions) {
        (self.quiet, self.expected, self.first_expected) = (loggable, expected, expected);
    }
}

/// `in_scratch!(field)` is the address that machine code has for it.
macro_rules! in_scratch {
    ($($field:tt)+) => {
        $crate::masm::Address::at(
            $crate::masm::Register::Scratch,
            std::mem::offset_of!($crate::scratch::Scratch, $($field)+),
        )
    };
}
pub(crate) use in_scratch;

/// The same for the running warp's `WarpContext`.
macro_rules! in_warp {
    ($field:ident) => {
        $crate::masm::Address::at(
            $crate::masm::Register::Warp,
            std::mem::offset_of!($crate::scratch::WarpContext, $field),
        )
    };
}
pub(crate) use in_warp;

pub fn lane_places() -> LanePlaces {
    LanePlaces {
        active: in_scratch!(active),
        room: Address::at(Register::Scratch, offset_of!(Scratch, room)),
    }
}

thread_local! {
    /// Making one takes longer than a small launch does.
    static SPARE: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// A thread's scratch, for one launch.
pub struct Lease(Option<Box<Scratch>>);

impl Lease {
    pub fn new() -> Lease {
        let mut scratch = SPARE.take().unwrap_or_else(new_scratch);
        scratch.local_windows.fill(LocalWindow::default());
        scratch.warps.iter_mut().for_each(|warp| warp.found.0 = std::ptr::null());
        Lease(Some(scratch))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A panic may have left lanes waiting.
        SPARE.set(self.0.take().filter(|_| !std::thread::panicking()));
    }
}

impl Deref for Lease {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        self.0.as_ref().expect("only `drop` takes it")
    }
}

impl DerefMut for Lease {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Scratch {
        self.0.as_mut().expect("only `drop` takes it")
    }
}

#[cold]
fn new_scratch() -> Box<Scratch> {
    // SAFETY: it is made of numbers and raw pointers, for all of which zero is a value.
    unsafe { Box::new_zeroed().assume_init() }
}
