//! Where a surface access goes (PTX ISA, "Surface Instructions").

use crate::Texture;

/// What becomes of an access that is out of range.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Boundary {
    Trap,
    Clamp,
    Zero,
}

impl Texture {
    /// The bytes in a row, the rows and the slices.
    #[inline]
    pub fn extent(&self) -> [i64; 3] {
        let [width, rows, slices] = self.levels[0].size.map(i64::from);
        [width * i64::from(self.format.bytes()), rows, slices]
    }

    /// The address of `size` bytes at a byte, row and slice, if they are in range or can be clamped.
    #[inline]
    pub fn locate(&self, at: [i64; 3], size: u8, boundary: Boundary) -> Option<u64> {
        let ([bytes, rows, slices], size) = (self.extent(), i64::from(size));
        let mut nearest = [at[0], at[1].clamp(0, rows - 1), at[2].clamp(0, slices - 1)];
        if !(0..=bytes - size).contains(&at[0]) {
            nearest[0] = (bytes >= size).then(|| at[0].clamp(0, bytes - size) / size * size)?;
        }
        let [byte, row, slice] = nearest.map(i64::cast_unsigned);
        (nearest == at || boundary == Boundary::Clamp).then(|| self.levels[0].address_of(byte, row, slice))
    }
}
