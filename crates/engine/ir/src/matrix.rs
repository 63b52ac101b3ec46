//! Operations on matrices that a whole warp holds between its lanes.
//!
//! The unit is a tile: eight lines of 16 bytes, which fill one row of registers, four lanes to a line.
//! A factor's lines run along the products' sum, so they are rows of A and columns of B. A tile of
//! doubles has the low words in one row and the high words in the next. A tile of sums is 8 by 8, and
//! each lane has two neighbouring elements of it, in as many rows as they need.

use crate::operation::{ByteFloat, Rounding};
use crate::{Access, Transfer};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MatrixOp {
    /// Takes the words of A, B and C, and yields those of `A * B + C`.
    Multiply(Product),
    Move(Movement),
    /// Takes an address and a stride. In the first `lanes`, both must be multiples of the transfer's size.
    RequireAligned {
        transfer: Transfer,
        access: Access,
        lanes: u8,
        /// All lanes must pass the same.
        is_uniform: bool,
    },
    /// Takes a descriptor of a factor in shared memory. Each result has the addresses of the lines of four tiles.
    Locate(Described),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Movement {
    /// From each lane having consecutive words of some tiles' lines, to a row for each tile.
    /// `transposed` also exchanges the rows and columns of each tile's 16-bit elements.
    ToTiles {
        transposed: bool,
    },
    FromTiles {
        transposed: bool,
    },
    /// Each lane gets the word of the lane whose number is its own, shifted right by this.
    Spread(u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Described {
    /// The tiles across B. Without it the factor is A, of which each warp of four has its own 16 rows.
    pub columns: Option<u8>,
    /// The lines in memory run across the sum, not along it.
    pub transposed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Half,
    Brain,
    Tensor,
    Single,
    Double,
    Byte(ByteFloat),
    Int { bits: u8, signed: bool },
}

impl Element {
    pub fn bits(self) -> usize {
        match self {
            Element::Half | Element::Brain => 16,
            Element::Tensor | Element::Single => 32,
            Element::Double => 64,
            Element::Byte(_) => 8,
            Element::Int { bits, .. } => bits.into(),
        }
    }

    pub fn is_int(self) -> bool {
        matches!(self, Element::Int { .. })
    }

    /// The elements in a line of a factor's tile.
    pub fn per_line(self) -> usize {
        128 / self.bits().min(32)
    }

    /// The rows that hold a tile of a factor.
    pub fn factor_words(self) -> usize {
        self.bits().div_ceil(32)
    }

    /// The rows that hold a tile of sums.
    pub fn sum_words(self) -> usize {
        self.bits() / 16
    }
}

/// The tiles of A, C and D go down and then across. Those of B go along the sum and then across.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Product {
    pub a: Element,
    pub b: Element,
    pub c: Element,
    pub d: Element,
    /// In tiles: down A, across B, and along the sum.
    pub rows: u8,
    pub columns: u8,
    pub depth: u8,
    pub variant: Variant,
    /// A last operand tells whether C counts.
    pub gated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Variant {
    Plain,
    /// Of integers.
    Saturating,
    /// Of bits: the sum counts those that differ.
    Differences,
    /// Of doubles.
    Rounded(Rounding),
    /// Four 8 by 8 by 4 products of halves, each in eight lanes, with no tiles. A lane has a row of
    /// each factor for which this is true, and else a column.
    Quads {
        by_rows: [bool; 2],
    },
    /// One of AMD's, with no tiles. `depth` counts elements, and sums have 32 or 64 bits.
    Wave(WaveLayout),
}

/// Each word of an operand is a row for each half of the wave. A line of a factor is spread over lanes that are
/// `side * blocks` apart, and a line of the result is in `side` neighbouring lanes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WaveLayout {
    pub halves: u8,
    /// The rows and the columns of each result.
    pub side: u8,
    /// How many products there are.
    pub blocks: u8,
    pub factor_words: u8,
    /// A lane has one element of each of so many consecutive lines of the result.
    pub run: u8,
    /// The second and third quarters of the wave have each other's lines.
    pub is_crossed: bool,
    /// As in [`Primitive::FromByte`](crate::operation::Primitive::FromByte).
    pub one_zero: bool,
    pub saturates: bool,
}

impl Product {
    pub const MOST_ROWS: usize = 4;

    /// How many words each lane has of A, B, C and D.
    #[inline(always)]
    pub fn words(&self) -> [usize; 4] {
        let [rows, columns, depth] = [self.rows, self.columns, self.depth].map(usize::from);
        let (along, tiles) = match self.variant {
            Variant::Wave(WaveLayout { halves, side, blocks, factor_words, .. }) => {
                let factor = usize::from(factor_words * halves);
                let sums = usize::from(side).pow(2) * usize::from(blocks) * self.d.factor_words()
                    / crate::geometry::LANES;
                return [factor, factor, sums, sums];
            }
            Variant::Quads { .. } => (2, 4),
            _ => (depth * self.a.factor_words(), rows * columns),
        };
        [rows * along, columns * along, tiles * self.c.sum_words(), tiles * self.d.sum_words()]
    }
}
