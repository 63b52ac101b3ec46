//! One value in every lane of a warp at once, for conditions that a million threads must test.

use ir::code::Register;
use ir::geometry::LANES;
use ir::{Address, LaneMask};

use crate::debug::view::WarpView;
use crate::launched::{Location, RegionCache};

impl WarpView<'_> {
    /// A register of the active lanes' innermost frame.
    pub fn column(&self, register: &Register) -> [u64; LANES] {
        let mut bits = [0; LANES];
        for row in register.rows.iter().rev() {
            let words = &self.first.warp.stack.rows()[(self.path.base + row) as usize].0;
            bits.iter_mut().zip(words).for_each(|(bits, &word)| *bits = *bits << 32 | u64::from(word));
        }
        bits.map(|bits| bits & register.mask())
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
                Location::Local(offset) if size == 4 && offset % 4 == 0 => rows[offset / 4].0[lane].into(),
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

    /// Each lane's `threadIdx` on one axis, in the half of the first thread.
    pub fn thread_indices(&self, axis: u8) -> [u64; LANES] {
        let extent = self.first.launch().block;
        let mut at = extent.point_at(self.first.index().into());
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
