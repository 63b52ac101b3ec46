//! What each load and store remembers of the object that it used last.
//!
//! An instruction nearly always goes to the same object as before. Then checking its addresses
//! against that object's bounds is all the work, and nothing needs looking up.

use super::linear::Linear;
use crate::Address;
use crate::code::Pc;
use crate::ir::Transfer;
use crate::memory::Region;

const WINDOWS: usize = 128;

/// The operand values with which one instruction stays inside one object.
#[derive(Clone, Copy)]
pub struct Window {
    pc: Pc,
    pub high: u32,
    pub lowest: u32,
    /// The largest offset in the object that is in bounds.
    pub span: u32,
    pub size: u8,
    /// Shared memory's `region.host` is an offset, since each block has bytes of its own.
    pub shared: bool,
    /// No check has anything to learn from this access.
    pub unwatched: bool,
    pub region: Region,
}

/// It must not outlive the launch, nor the borrow of the memory.
pub struct Windows(Box<[Window; WINDOWS]>);

impl Windows {
    pub fn new() -> Windows {
        let none = Window {
            pc: Pc::MAX,
            high: 0,
            lowest: 0,
            span: 0,
            size: 0,
            shared: false,
            unwatched: false,
            region: Region::EMPTY,
        };
        Windows(Box::new([none; WINDOWS]))
    }

    #[inline(always)]
    pub fn get(&self, pc: Pc) -> Option<&Window> {
        Some(&self.0[pc as usize % WINDOWS]).filter(|window| window.pc == pc)
    }

    /// Remembers an access that was allowed, unless its object is too awkwardly placed.
    pub fn remember(&mut self, pc: Pc, transfer: Transfer, linear: &Linear, shared: &[u8], unwatched: bool) {
        let mut region = linear.region;
        let first = Address(region.base).offset(-i64::from(transfer.offset));
        let span = u32::try_from(region.size - u64::from(transfer.size)).ok();
        let Some(span) = span.filter(|&span| first.low().checked_add(span).is_some()) else { return };
        // A kernel can free what is on the heap at any time.
        if !region.base.is_multiple_of(16) || crate::memory::address::in_heap(Address(region.base)) {
            return;
        }
        let is_shared = linear.shared_slot().is_some();
        if is_shared {
            region.host = std::ptr::without_provenance_mut(region.host.addr() - shared.as_ptr().addr());
        }
        let (high, lowest, size) = (first.high(), first.low(), transfer.size);
        self.0[pc as usize % WINDOWS] =
            Window { pc, high, lowest, span, size, shared: is_shared, unwatched, region };
    }
}
