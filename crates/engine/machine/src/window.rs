//! What each load and store remembers of the object that it used last.
//!
//! An instruction nearly always goes to the same object as before. Then checking its addresses
//! against that object's bounds is all the work, and nothing needs looking up.

use ir::code::{Code, Step};
use ir::{Address, Transfer};
use memory::Region;

use crate::linear::Linear;

/// How an instruction's neighbouring lanes were first seen to differ. It is only a guess.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// By one word, which is what each accesses.
    Neighbours,
    /// Not at all, and each accesses whole words.
    Same,
    Other,
}

/// The operand values with which one instruction stays inside one object.
#[derive(Clone, Copy)]
pub struct Window {
    /// Machine code may access the offsets below this by itself. It is 0 if a check must see them.
    pub limit: u64,
    /// The offsets below this are in bounds. It is 0 until the instruction has run.
    pub end: u64,
    /// For one of the first shared variables, a bit for its slot. 1 for a global object whose accesses may be logged.
    pub quiet_bit: u32,
    /// For a shared variable, its slot above the bits of an offset.
    pub place: u32,
    pub high: u32,
    pub lowest: u32,
    /// The largest offset in the object that is in bounds.
    pub span: u32,
    /// 0 until the instruction has run.
    pub size: u8,
    pub shape: Shape,
    /// Shared memory's `region.host` is an offset, since each block has bytes of its own.
    pub shared: bool,
    /// No check has anything to learn from this access.
    pub unwatched: bool,
    pub region: Region,
}

impl Window {
    /// The object's first byte, given the block's shared bytes.
    #[inline(always)]
    pub fn host(&self, shared: *mut u8) -> *mut u8 {
        if self.shared { shared.wrapping_add(self.region.host.addr()) } else { self.region.host }
    }
}

/// It must not outlive the launch, nor the borrow of the memory.
pub struct Windows(Box<[Window]>);

impl Windows {
    pub fn new(code: &Code) -> Windows {
        let none = Window {
            limit: 0,
            end: 0,
            quiet_bit: 0,
            place: 0,
            high: 0,
            lowest: 0,
            span: 0,
            size: 0,
            shape: Shape::Other,
            shared: false,
            unwatched: false,
            region: Region::EMPTY,
        };
        Windows(vec![none; code.accesses as usize].into())
    }

    #[inline(always)]
    pub fn get(&self, step: &Step) -> Option<&Window> {
        self.0.get(step.window()).filter(|window| window.size != 0)
    }

    #[inline(always)]
    pub fn at(&self, index: u32) -> &Window {
        &self.0[index as usize]
    }

    #[inline(always)]
    pub fn start(&self) -> *const Window {
        self.0.as_ptr()
    }

    pub(crate) fn replace(&mut self, step: &Step, window: Window) {
        self.0[step.window()] = window;
    }

    pub(crate) fn forget(&mut self, step: &Step) {
        let window = &mut self.0[step.window()];
        (window.limit, window.end, window.size) = (0, 0, 0);
    }

    /// The observer has no more to learn from the step's accesses to this object.
    #[inline]
    pub fn unwatch(&mut self, step: &Step, region: &Region) {
        let window = &mut self.0[step.window()];
        if window.region.base == region.base {
            (window.limit, window.unwatched) = (u64::from(window.span) + 1, true);
        }
    }

    /// Remembers an access that was allowed, unless its object is too awkwardly placed.
    pub fn remember(
        &mut self,
        step: &Step,
        transfer: Transfer,
        (linear, lanes): (&Linear, ir::LaneMask),
        shared: &[u8],
        interest: Interest,
    ) {
        let unwatched = interest == Interest::None;
        let mut region = linear.region;
        let first = Address(region.base).offset(-i64::from(transfer.offset));
        let span = u32::try_from(region.size - u64::from(transfer.size)).ok();
        let Some(span) = span.filter(|&span| first.low().checked_add(span).is_some()) else { return };
        // A kernel can free what is on the heap at any time.
        if !region.base.is_multiple_of(16) || ir::address::in_heap(Address(region.base)) {
            return;
        }
        let is_shared = linear.shared_slot().is_some();
        if is_shared {
            region.host = std::ptr::without_provenance_mut(region.host.addr() - shared.as_ptr().addr());
        }
        let (high, lowest, size) = (first.high(), first.low(), transfer.size);
        let pair = ir::LaneMask(lanes.0 & lanes.0 >> 1).lanes().next();
        let shape =
            match pair.map_or(4, |lane| linear.offsets.0[lane + 1].wrapping_sub(linear.offsets.0[lane])) {
                4 if size == 4 => Shape::Neighbours,
                0 if size >= 4 => Shape::Same,
                _ => Shape::Other,
            };
        let limit = if unwatched { u64::from(span) + 1 } else { 0 };
        self.0[step.window()] = Window {
            limit,
            end: u64::from(span) + 1,
            quiet_bit: linear
                .shared_slot()
                .map_or((interest == Interest::Later).into(), |slot| 1u32.unbounded_shl(slot as u32)),
            place: linear.shared_slot().map_or(0, |slot| (slot as u32) << ir::address::SHARED_SLOT_BITS),
            shape,
            high,
            lowest,
            span,
            size,
            shared: is_shared,
            unwatched,
            region,
        };
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    None,
    /// An executor may log them. Only for global memory.
    Later,
    AtOnce,
}
