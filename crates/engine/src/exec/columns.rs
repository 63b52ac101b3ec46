//! One value in every lane of a warp at once, for conditions that a million threads must test.

use super::locate::Place;
use super::{RegionCache, WarpView};
use crate::geometry::LANES;
use crate::{Address, LaneMask};

impl WarpView<'_> {
    /// Like [`crate::ThreadView::register`], in the innermost frame of the active lanes.
    pub fn register(&self, name: &str) -> Option<[u64; LANES]> {
        let function = self.first.launched.kernel.code.function_at(self.path.pc);
        let (slots, ty) = function.names.registers.get(name)?;
        let mut bits = [0; LANES];
        for slot in slots.iter().take(2).rev() {
            let row = self.path.base + function.slot_rows[slot.index()]?;
            let words = &self.first.warp.stack.rows()[row as usize].0;
            bits.iter_mut().zip(words).for_each(|(bits, &word)| *bits = *bits << 32 | u64::from(word));
        }
        let mask = if *ty == ptx::Type::Pred { 1 } else { !u64::MAX.unbounded_shl(8 * ty.size()) };
        Some(bits.map(|bits| bits & mask))
    }

    /// What each of `lanes` has in at most 8 bytes at its generic address. `None` if any can't read them.
    pub fn read(&self, lanes: LaneMask, addresses: &[u64; LANES], size: usize) -> Option<[u64; LANES]> {
        let (view, mut regions) = (&self.first, RegionCache::new());
        let rows = view.warp.stack.rows();
        let (mut values, mut last) = ([0; LANES], None);
        for lane in lanes.lanes() {
            let place = match last {
                Some((address, place)) if address == addresses[lane] => place,
                _ => {
                    let (memory, address) = ((view.memory, &mut regions), Address(addresses[lane]));
                    view.launched.locate(memory, rows.len() * 4, address, size as u64, false).ok()?
                }
            };
            last = Some((addresses[lane], place));
            values[lane] = match place {
                Place::Local(offset) if size == 4 && offset % 4 == 0 => rows[offset / 4].0[lane].into(),
                _ => {
                    let mut bytes = [0; 8];
                    self.thread(lane).read_place(place, bytes.get_mut(..size)?);
                    u64::from_le_bytes(bytes)
                }
            };
        }
        Some(values)
    }

    pub fn block_index(&self, axis: u8) -> u32 {
        self.first.block.position.axis(axis)
    }

    /// Each lane's `threadIdx` on one axis.
    pub fn thread_indices(&self, axis: u8) -> [u64; LANES] {
        let extent = self.first.launch().block;
        let mut at = extent.point_at(u64::from(self.warp()) * LANES as u64);
        std::array::from_fn(|_| {
            let own = at.axis(axis);
            at.x += 1;
            if at.x == extent.x {
                (at.x, at.y) = (0, at.y + 1);
                if at.y == extent.y {
                    (at.y, at.z) = (0, at.z + 1);
                }
            }
            own.into()
        })
    }
}
