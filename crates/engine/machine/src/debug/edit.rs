//! A debugger's writes to a thread at rest. What it writes counts as set, and races with nothing.

use ir::code::Register;
use ir::{Address, LaneMask, Space};
use memory::{Memory, Miss, Problem};

use crate::block::Block;
use crate::debug::view::seat;
use crate::launched::{Launched, Location, RegionCache};
use crate::warp::Path;

impl Block {
    /// Like the kernel's own stores, but constant memory can be written too.
    pub(crate) fn place_to_edit(
        &self,
        (launched, memory): (&Launched, &Memory),
        thread: u32,
        address: Address,
        len: usize,
    ) -> Result<Location, Miss> {
        let stack = self.warps[seat(launched, thread).0].stack.rows().len() * 4;
        let is_write = address.space() != Space::Constant;
        launched.locate((memory, &mut RegionCache::new()), stack, address, len as u64, is_write)
    }

    pub(crate) fn edit_memory(
        &mut self,
        (launched, memory): (&Launched, &mut Memory),
        thread: u32,
        address: Address,
        bytes: &[u8],
    ) -> Result<(), Miss> {
        let (warp, _, lane) = seat(launched, thread);
        match self.place_to_edit((launched, memory), thread, address, bytes.len())? {
            Location::Global(at) => {
                // SAFETY: the place is valid for these bytes, and the memory is borrowed exclusively.
                unsafe { at.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                let region = RegionCache::new().find(memory, address);
                // SAFETY: the region's object lives while the memory is borrowed.
                if let Some(unset) = unsafe { region.unset.as_ref() } {
                    let offsets = (address.0 - region.base..).take(bytes.len());
                    offsets.for_each(|offset| unset.mark(offset / 4, 1 << (offset % 4), 0));
                }
            }
            Location::Shared(offset) => {
                self.data.shared[offset..][..bytes.len()].copy_from_slice(bytes);
                let slot = address.shared_slot();
                let start = offset - launched.shared[slot].0 as usize;
                if let Some(observer) = &mut self.data.observer.0 {
                    observer.edited((warp, lane), Some(slot), start..start + bytes.len());
                }
            }
            Location::Local(offset) => self.edit_stack((warp, lane), offset, bytes),
            Location::Argument(_) => return Err(Miss::bare(Problem::ReadOnly)),
        }
        Ok(())
    }

    fn edit_stack(&mut self, (warp, lane): (usize, usize), offset: usize, bytes: &[u8]) {
        for (at, &byte) in (offset..).zip(bytes) {
            let (word, shift) = (&mut self.warps[warp].stack.rows_mut()[at / 4].0[lane], at % 4 * 8);
            *word = *word & !(0xff << shift) | u32::from(byte) << shift;
        }
        if let Some(observer) = &mut self.data.observer.0 {
            observer.edited((warp, lane), None, offset..offset + bytes.len());
        }
    }

    pub(crate) fn edit_register(
        &mut self,
        (warp, lanes): (usize, LaneMask),
        (frame, register): (Path, &Register),
        bits: u64,
    ) {
        let bits =
            if register.bits == 1 { u64::from(bits != 0).wrapping_neg() } else { bits & register.mask() };
        for (row, word) in register.rows.iter().zip(bits.to_le_bytes().chunks(4)) {
            lanes
                .lanes()
                .for_each(|lane| self.edit_stack((warp, lane), (frame.base + row) as usize * 4, word));
        }
    }
}
