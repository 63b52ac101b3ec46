//! Tensor maps: the 128 bytes that describe a tensor and a box in it (PTX ISA, "Tensors").
//!
//! Their layout is opaque, so this one is warpstep's own. The host API and kernels both write it, and
//! kernels build maps field by field from zeroed bytes, so it has no header.

mod traversal;

pub const BYTES: usize = 128;
pub const ALIGNMENT: u64 = 64;
pub const MAX_RANK: usize = 5;
/// Addresses, strides and a box's rows are multiples of this many bytes.
pub const CHUNK: u32 = 16;

/// In the order that `tensormap.replace` numbers them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    U8,
    U16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F32,
    F32Flushed,
    F64,
    Bf16,
    Tf32,
    Tf32Flushed,
}

impl Element {
    pub const ALL: [Element; 13] = {
        use Element::*;
        [U8, U16, U32, S32, U64, S64, F16, F32, F32Flushed, F64, Bf16, Tf32, Tf32Flushed]
    };

    pub fn size(self) -> u32 {
        use Element::*;
        match self {
            U8 => 1,
            U16 | F16 | Bf16 => 2,
            U32 | S32 | F32 | F32Flushed | Tf32 | Tf32Flushed => 4,
            U64 | S64 | F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        self as u8 >= Element::F16 as u8
    }
}

/// Where `count` values of `size` bytes lie in a map.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field {
    pub offset: u8,
    pub size: u8,
    pub count: u8,
}

impl Field {
    pub const ADDRESS: Field = Field::new(0, 8, 1);
    /// One less than the number of dimensions.
    pub const RANK: Field = Field::new(8, 1, 1);
    pub const ELEMENT: Field = Field::new(9, 1, 1);
    /// Triton and CUTLASS clear bit 5 of this byte, to work round a fault in some drivers.
    pub const INTERLEAVE: Field = Field::new(10, 1, 1);
    pub const SWIZZLE: Field = Field::new(11, 1, 1);
    pub const FILL: Field = Field::new(12, 1, 1);
    const MODE: Field = Field::new(13, 1, 1);
    pub const STRIDES: Field = Field::new(16, 8, 4);
    pub const EXTENTS: Field = Field::new(48, 4, 5);
    pub const BOX: Field = Field::new(68, 4, 5);
    pub const STEPS: Field = Field::new(88, 4, 5);
    const CORNERS: Field = Field::new(108, 2, 6);

    const fn new(offset: u8, size: u8, count: u8) -> Field {
        Field { offset, size, count }
    }

    fn bytes(self, index: usize) -> std::ops::Range<usize> {
        let start = usize::from(self.offset) + index * usize::from(self.size);
        start..start + usize::from(self.size)
    }

    fn get(self, map: &[u8; BYTES], index: usize) -> u64 {
        map[self.bytes(index)].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    pub fn set(self, map: &mut [u8; BYTES], values: &[u64]) {
        for (index, value) in values.iter().enumerate() {
            map[self.bytes(index)].copy_from_slice(&value.to_le_bytes()[..self.size.into()]);
        }
    }
}

/// Dimension 0 is the innermost.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TensorMap {
    pub address: u64,
    pub rank: usize,
    pub element: Element,
    /// 0 for none, 1 for 16 bytes and 2 for 32.
    pub interleave: u8,
    /// 0 for none, then 32, 64 and 128 bytes.
    pub swizzle: u8,
    /// Whether what lies outside the tensor reads as NaN, and not as zero.
    pub fills_nan: bool,
    pub extents: [u32; MAX_RANK],
    /// In bytes, from dimension 1 on.
    pub strides: [u64; MAX_RANK - 1],
    /// For im2col: the channels of a pixel, then the pixels of a column.
    pub box_extents: [u32; MAX_RANK],
    pub steps: [u32; MAX_RANK],
    /// For im2col: what to add to the first and to the last pixel, from dimension 1 on.
    pub corners: Option<[[i16; 3]; 2]>,
}

/// The part of a map that breaks a rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    Element,
    Rank,
    Layout,
    Interleave,
    Fill,
    Address,
    Stride,
    Box,
    Step,
    Corners,
    UnevenRows,
    WideRows,
}

impl TensorMap {
    pub fn to_bytes(&self) -> [u8; BYTES] {
        let mut map = [0; BYTES];
        let corners = self.corners.unwrap_or_default().concat();
        Field::ADDRESS.set(&mut map, &[self.address]);
        Field::RANK.set(&mut map, &[self.rank as u64 - 1]);
        Field::ELEMENT.set(&mut map, &[self.element as u64]);
        Field::INTERLEAVE.set(&mut map, &[self.interleave.into()]);
        Field::SWIZZLE.set(&mut map, &[self.swizzle.into()]);
        Field::FILL.set(&mut map, &[self.fills_nan.into()]);
        Field::MODE.set(&mut map, &[self.corners.is_some().into()]);
        Field::STRIDES.set(&mut map, &self.strides);
        Field::EXTENTS.set(&mut map, &self.extents.map(u64::from));
        Field::BOX.set(&mut map, &self.box_extents.map(u64::from));
        Field::STEPS.set(&mut map, &self.steps.map(u64::from));
        Field::CORNERS.set(&mut map, &corners.into_iter().map(|corner| corner as u64).collect::<Vec<_>>());
        map
    }

    pub fn from_bytes(map: &[u8; BYTES]) -> Result<TensorMap, Flaw> {
        let words = |field: Field| std::array::from_fn(|index| field.get(map, index) as u32);
        let corner =
            |side: usize| std::array::from_fn(|axis| Field::CORNERS.get(map, 3 * side + axis) as i16);
        let element = Element::ALL.get(Field::ELEMENT.get(map, 0) as usize);
        let map = TensorMap {
            address: Field::ADDRESS.get(map, 0),
            rank: Field::RANK.get(map, 0) as usize + 1,
            element: *element.ok_or(Flaw::Element)?,
            interleave: Field::INTERLEAVE.get(map, 0) as u8,
            swizzle: Field::SWIZZLE.get(map, 0) as u8,
            fills_nan: Field::FILL.get(map, 0) != 0,
            extents: words(Field::EXTENTS),
            strides: std::array::from_fn(|index| Field::STRIDES.get(map, index)),
            box_extents: words(Field::BOX),
            steps: words(Field::STEPS),
            corners: (Field::MODE.get(map, 0) != 0).then(|| [corner(0), corner(1)]),
        };
        map.check().map(|()| map)
    }

    /// The rules of `cuTensorMapEncodeTiled` and `cuTensorMapEncodeIm2col`.
    pub fn check(&self) -> Result<(), Flaw> {
        let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(otherwise) };
        let fewest = if self.corners.is_some() || self.interleave != 0 { 3 } else { 1 };
        require((fewest..=MAX_RANK).contains(&self.rank), Flaw::Rank)?;
        require(self.interleave <= 2 && self.swizzle <= 3, Flaw::Layout)?;
        require(self.interleave != 2 || self.swizzle == 1, Flaw::Interleave)?;
        require(!self.fills_nan || self.element.is_float(), Flaw::Fill)?;

        let unit = u64::from(CHUNK) << u32::from(self.interleave == 2);
        let is_stride = |&stride: &u64| stride.is_multiple_of(unit) && stride < 1 << 40;
        require(self.address.is_multiple_of(unit), Flaw::Address)?;
        require(self.strides[..self.rank - 1].iter().all(is_stride), Flaw::Stride)?;

        let within = |values: &[u32], most| values.iter().all(|value| (1..=most).contains(value));
        let fits = match self.corners {
            Some(_) => within(&self.box_extents[..1], 256) && within(&self.box_extents[1..2], 1024),
            None => within(&self.box_extents[..self.rank], 256),
        };
        require(fits, Flaw::Box)?;
        require(within(&self.steps[..self.rank], 8), Flaw::Step)?;
        let has_pixels =
            self.corners.is_none() || (1..self.rank - 1).all(|axis| !self.pixels(axis).is_empty());
        require(has_pixels, Flaw::Corners)?;

        let (row, is_plain) = (self.row_bytes(), self.interleave == 0);
        require(!is_plain || row.is_multiple_of(CHUNK), Flaw::UnevenRows)?;
        let is_narrow = self.swizzle_bytes().is_none_or(|span| row <= span);
        require(!is_plain || is_narrow, Flaw::WideRows)
    }
}
