//! Which bytes of a tensor a copy moves, and where they go in shared memory. A box is a list of rows
//! along dimension 0, which follow each other there.

use std::ops::Range;

use crate::{CHUNK, MAX_RANK, TensorMap};

type Point = [i64; MAX_RANK];

impl TensorMap {
    pub fn row_bytes(&self) -> u32 {
        self.box_extents[0] * self.element.size()
    }

    pub fn row_count(&self) -> u64 {
        match self.corners {
            Some(_) => self.box_extents[1].into(),
            None => (1..self.rank)
                .map(|axis| u64::from(self.box_extents[axis].div_ceil(self.steps[axis])))
                .product(),
        }
    }

    pub fn swizzle_bytes(&self) -> Option<u32> {
        (self.swizzle != 0).then(|| CHUNK << self.swizzle)
    }

    /// Where a byte goes that would otherwise be at this shared address ("Swizzling Modes").
    pub fn swizzled(&self, address: u32) -> u32 {
        address ^ (address >> 7 & !(!0 << self.swizzle)) << 4
    }

    /// Where the base of an im2col filter may be, along one spatial dimension.
    pub(crate) fn pixels(&self, axis: usize) -> Range<i64> {
        let [lower, upper] = self.corners.unwrap_or_default().map(|corner| i64::from(corner[axis - 1]));
        lower..i64::from(self.extents[axis]) + upper
    }

    /// Each row's address at coordinate 0 of dimension 0, or `None` for a row outside the tensor.
    /// `filter` has im2col's offsets, from dimension 1 on.
    pub fn rows(&self, corner: [i32; MAX_RANK], filter: [u16; 3]) -> impl Iterator<Item = Option<u64>> {
        let corner = corner.map(i64::from);
        let points = std::iter::successors(Some(corner), move |&point| Some(self.after(point, &corner)));
        points.take(self.row_count() as usize).map(move |point| {
            (1..self.rank).try_fold(self.address, |address, axis| {
                let at = point[axis] + filter.get(axis - 1).map_or(0, |&offset| offset.into());
                let at = u64::try_from(at).ok().filter(|&at| at < self.extents[axis].into())?;
                Some(address.wrapping_add(at.wrapping_mul(self.strides[axis - 1])))
            })
        })
    }

    /// A tile wraps round in its box. An im2col column wraps round in the image, then goes on to the next.
    fn after(&self, mut point: Point, corner: &Point) -> Point {
        for axis in 1..self.rank {
            let range = match self.corners {
                Some(_) if axis + 1 == self.rank => 0..i64::MAX,
                Some(_) => self.pixels(axis),
                None => corner[axis]..corner[axis] + i64::from(self.box_extents[axis]),
            };
            point[axis] += i64::from(self.steps[axis]);
            if point[axis] < range.end {
                break;
            }
            point[axis] = range.start;
        }
        point
    }
}
