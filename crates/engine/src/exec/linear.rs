//! A warp's access to one object in global or shared memory: one bounds check for all its lanes,
//! and a vector move wherever neighbouring lanes read the same word or neighbouring words.

use std::marker::PhantomData;

use crate::Address;
use crate::memory::Region;
use crate::simd::{Active, CHUNK, CHUNKS, Row, Vectors};

/// Accesses that are all aligned and inside one region.
pub struct Linear<'m> {
    /// `size` bytes are valid at each of these offsets from `start`. Inactive lanes repeat an active one's.
    start: *mut u8,
    pub offsets: Row,
    pub region: Region,
    /// How far `start` is into the region.
    pub position: u64,
    size: u8,
    pub uniform: bool,
    memory: PhantomData<&'m ()>,
}

/// A warp's addresses, before `offset` is added. `high` is `None` when it is known to be uniform.
pub struct Addresses<'r> {
    pub low: &'r Row,
    pub high: Option<&'r Row>,
    /// The first active lane's, with the offset.
    pub first: Address,
}

impl<'m> Linear<'m> {
    /// # Safety
    /// `region.host` must be valid for `region.size` bytes throughout `'m`.
    #[inline(always)]
    pub unsafe fn new<S: Vectors>(
        simd: S,
        region: Region,
        addresses: &Addresses,
        size: u8,
        active: &Active,
    ) -> Option<Linear<'m>> {
        let lane = active.lanes.first();
        let (first_low, position) = (addresses.low.0[lane], addresses.first.0.wrapping_sub(region.base));
        let room = region.size.checked_sub(size.into())?.checked_sub(position)?;
        // The lower words that stay in the region, given the first lane's upper word.
        let (below, above) = (position.min(first_low.into()) as u32, room.min((!first_low).into()) as u32);

        let (first, lowest, zero) = (simd.splat(first_low), simd.splat(first_low - below), simd.splat(0));
        let (mut differences, mut largest, mut strays) = (zero, zero, zero);
        let mut offsets = Row::ZERO;
        for index in 0..CHUNKS {
            let on = simd.chunk(&active.row, index);
            let difference = simd.and(simd.xor(simd.chunk(addresses.low, index), first), on);
            let offset = simd.sub(simd.xor(difference, first), lowest);
            (differences, largest) = (simd.or(differences, difference), simd.max(largest, offset));
            offsets.0.as_chunks_mut().0[index] = simd.to_array(offset);
            if let Some(high) = addresses.high {
                strays = simd
                    .or(strays, simd.and(simd.xor(simd.chunk(high, index), simd.splat(high.0[lane])), on));
            }
        }
        let limit = simd.splat(below + above);
        let misaligned = simd
            .and(simd.or(differences, simd.splat(addresses.first.low())), simd.splat(u32::from(size) - 1));
        let wrong = simd.or(simd.or(strays, misaligned), simd.xor(simd.max(largest, limit), limit));
        if !simd.disjoint(wrong, wrong) {
            return None;
        }
        let position = position - u64::from(below);
        let start = region.host.wrapping_add(position as usize);
        Some(Linear {
            region,
            position,
            start,
            offsets,
            size,
            uniform: simd.disjoint(differences, differences),
            memory: PhantomData,
        })
    }

    /// A lane's offset in the region.
    #[inline(always)]
    pub fn offset(&self, lane: usize) -> u64 {
        self.position + u64::from(self.offsets.0[lane])
    }

    pub fn address(&self, lane: usize) -> Address {
        Address(self.region.base + self.offset(lane))
    }

    /// The lanes whose offsets are in a range that holds some lane's.
    #[inline]
    pub fn lanes_in(&self, start: u64, len: u64) -> crate::LaneMask {
        let first = start.wrapping_sub(self.position) as u32;
        let inside =
            Row::from_fn(|lane| u32::from(self.offsets.0[lane].wrapping_sub(first) < len as u32) << 31);
        crate::simd::Portable.true_lanes(&inside)
    }

    #[inline(always)]
    pub fn shared_slot(&self) -> Option<usize> {
        let base = Address(self.region.base);
        (base.high() == crate::memory::address::SHARED_WINDOW).then(|| base.shared_slot())
    }

    #[inline(always)]
    pub fn unset(&self) -> Option<&'m crate::memory::UnsetBytes> {
        // SAFETY: it is valid as long as the region's bytes.
        unsafe { self.region.unset.as_ref() }
    }

    #[inline(always)]
    pub fn pointer(&self, lane: usize) -> *mut u8 {
        self.start.wrapping_add(self.offsets.0[lane] as usize)
    }

    /// Word `word` of a lane's access, zero-extended.
    #[inline(always)]
    pub fn read(&self, lane: usize, word: usize) -> u32 {
        let pointer = self.pointer(lane);
        // SAFETY: each read stays within the `size` bytes that `new` checked.
        unsafe {
            match self.size {
                1 => pointer.read().into(),
                2 => pointer.cast::<u16>().read_unaligned().into(),
                size => pointer.cast::<u32>().add(word & (usize::from(size) / 4 - 1)).read_unaligned(),
            }
        }
    }

    #[inline(always)]
    fn is_run<S: Vectors>(&self, simd: S, index: usize, step: u32) -> bool {
        let steps = simd.vector(std::array::from_fn(|lane| lane as u32 * step));
        simd.equal(
            simd.sub(simd.chunk(&self.offsets, index), steps),
            simd.splat(self.offsets.0[index * CHUNK]),
        )
    }

    /// Whether a chunk's lanes access neighbouring words, without their offsets wrapping.
    #[inline(always)]
    fn is_contiguous<S: Vectors>(&self, simd: S, index: usize) -> bool {
        self.size == 4
            && self.is_run(simd, index, 4)
            && self.offsets.0[index * CHUNK] < u32::MAX - 4 * CHUNK as u32
    }

    #[inline(always)]
    pub fn load<S: Vectors>(&self, simd: S, word: usize, into: &mut Row, active: &Active) {
        for index in 0..CHUNKS {
            let first = index * CHUNK;
            if active.lanes.0 >> first & 0xff == 0 {
                continue;
            }
            let mut value = if self.is_contiguous(simd, index) {
                // SAFETY: the chunk's eight words are each in bounds, and follow each other.
                simd.vector(unsafe { self.pointer(first).cast::<[u32; CHUNK]>().read_unaligned() })
            } else if self.is_run(simd, index, 0) {
                simd.splat(self.read(first, word))
            } else {
                let mut words = [0; CHUNK];
                for (lane, slot) in words.iter_mut().enumerate() {
                    *slot = self.read(first + lane, word);
                }
                simd.vector(words)
            };
            if !active.alone {
                let old = simd.chunk(into, index);
                value = simd.xor(old, simd.and(simd.xor(old, value), simd.chunk(&active.row, index)));
            }
            into.0.as_chunks_mut().0[index] = simd.to_array(value);
        }
    }

    /// The region must be writable. Where lanes collide, the highest wins.
    #[inline(always)]
    pub fn store<S: Vectors>(&self, simd: S, word: usize, from: &Row, active: &Active) {
        for index in 0..CHUNKS {
            let first = index * CHUNK;
            let lanes = active.lanes & crate::LaneMask(0xff << first);
            if lanes.0 >> first == 0xff && self.is_contiguous(simd, index) {
                // SAFETY: as in `load`.
                unsafe {
                    self.pointer(first).cast::<[u32; CHUNK]>().write_unaligned(from.0.as_chunks().0[index])
                };
                continue;
            }
            for lane in lanes.lanes() {
                self.write(lane, word, from.0[lane]);
            }
        }
    }

    #[inline(always)]
    pub fn write(&self, lane: usize, word: usize, value: u32) {
        let pointer = self.pointer(lane);
        // SAFETY: as in `read`.
        unsafe {
            match self.size {
                1 => pointer.write(value as u8),
                2 => pointer.cast::<u16>().write_unaligned(value as u16),
                size => pointer.cast::<u32>().add(word & (usize::from(size) / 4 - 1)).write_unaligned(value),
            }
        }
    }
}
