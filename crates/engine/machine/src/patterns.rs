//! Accesses whose lanes lie at fixed distances from each other, as an executor tells an observer of them.

use ir::LaneMask;
use ir::address::SHARED_SLOT_BITS;
use ir::code::Pc;
use ir::geometry::LANES;
use ir::simd::Row;

/// The low bits of a `Logged::key`, which have the warp.
const WARP_BITS: usize = align_of::<Patterned>() - 1;

/// What is the same each time that an executor's code for one load or store runs.
#[repr(align(64))]
pub struct Patterned {
    pub offsets: Row,
    pub pc: Pc,
    pub size: u8,
    /// The offsets are those of 32 words in a line, from 0.
    pub is_line: bool,
    /// The lanes whose elements follow those of the lanes below them.
    pub joined: u32,
    /// The index of its window.
    pub window: u32,
    pub is_global: bool,
    pub is_store: bool,
}

/// The lanes whose offsets are `gap` beyond those of the lanes below them.
#[inline(always)]
pub fn following(offsets: &Row, gap: u32) -> u32 {
    let (mut below, mut lanes) = (*offsets, 0);
    below.0[1..].copy_from_slice(&offsets.0[..LANES - 1]);
    for lane in 0..LANES {
        lanes |= u32::from(offsets.0[lane].wrapping_sub(below.0[lane]) == gap).wrapping_neg() & 1 << lane;
    }
    lanes & !1
}

impl Patterned {
    pub fn sets_part_of_word(&self) -> bool {
        self.is_store && self.size < 4
    }
}

/// One such access, as machine code notes it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Logged {
    /// The address of a `Patterned` that the executor keeps, plus the warp's number.
    pub key: usize,
    /// The offset in the object, plus its window's `place`.
    pub place: u32,
    pub lanes: LaneMask,
}

impl std::hash::Hash for Logged {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.key, self.place, self.lanes.0).hash(state);
    }
}

impl Logged {
    /// No access is equal to it.
    pub const NONE: Logged = Logged { key: 0, place: 0, lanes: LaneMask::NONE };

    /// # Safety
    /// An executor must have made it, for a kernel that is still there.
    #[inline(always)]
    pub unsafe fn pattern(&self) -> &Patterned {
        // SAFETY: an executor keeps its patterns for as long as its kernel.
        unsafe { &*std::ptr::with_exposed_provenance(self.key & !WARP_BITS) }
    }

    #[inline(always)]
    pub fn warp(&self) -> usize {
        self.key & WARP_BITS
    }

    /// This and the next are for shared memory.
    #[inline]
    pub fn slot(&self) -> usize {
        (self.place >> SHARED_SLOT_BITS) as usize
    }

    #[inline]
    pub fn position(&self) -> u32 {
        self.place & !(u32::MAX << SHARED_SLOT_BITS)
    }
}

/// Which accesses an executor may make without calling the observer. It holds until the observer's next hook.
#[derive(Clone, Copy)]
pub struct Exemptions {
    /// A bit for each of the first shared slots whose plain reads need only be logged. Bit 0 stands for the global
    /// objects in which the observer's interest is `Later`.
    pub loggable: u32,
    /// The accesses to shared memory that it expects next, up to an entry that equals none. They need only be counted.
    pub expected: *const Logged,
}

impl Exemptions {
    pub const NONE: Exemptions = Exemptions { loggable: 0, expected: &Logged::NONE };
}
