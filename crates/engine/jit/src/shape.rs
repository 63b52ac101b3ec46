//! What is known of how a value differs between lanes.

use ir::LaneMask;
use ir::geometry::LANES;
use ir::simd::{Row, RowId};

/// An index into a region's patterns. A pattern has each lane's offset from the least of them.
pub type Pattern = u16;
pub const UNIFORM: Pattern = 0;
/// An index into `WarpContext::homes`, where a row's scalar is kept.
pub type Home = u16;

const _: () = assert!(size_of::<LaneMask>() == size_of::<u32>(), "a home holds a word or a set of lanes");

/// Small enough that sums of a few offsets fit a displacement in machine code.
const WIDEST: i64 = 1 << 29;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Constant(u32),
    /// The value of a uniform row that the kernel's setup wrote.
    Invariant(RowId),
    /// In each active lane, a scalar plus the lane's offset, modulo 2^32.
    Stepping(Pattern),
    /// Truth values, as the set of lanes in which they are true.
    Lanes,
    /// One truth value. Its scalar is all ones or none, so it has both of those shapes.
    Truth,
}

impl Shape {
    pub fn pattern(self) -> Option<Pattern> {
        match self {
            Shape::Constant(_) | Shape::Invariant(_) | Shape::Truth => Some(UNIFORM),
            Shape::Stepping(pattern) => Some(pattern),
            Shape::Lanes => None,
        }
    }

    /// Whether its scalar is in the row's home.
    pub fn is_at_home(self) -> bool {
        !matches!(self, Shape::Constant(_) | Shape::Invariant(_))
    }

    /// Whether its scalar is a set of lanes.
    pub fn is_truth(self) -> bool {
        matches!(self, Shape::Lanes | Shape::Truth | Shape::Constant(0 | u32::MAX))
    }

    /// A shape that values of both have.
    pub fn meet(self, other: Shape) -> Option<Shape> {
        let pattern = self.pattern().filter(|_| self.pattern() == other.pattern());
        match self.is_truth() && other.is_truth() {
            _ if self == other => Some(self),
            true => Some(if pattern.is_some() { Shape::Truth } else { Shape::Lanes }),
            false => pattern.map(Shape::Stepping),
        }
    }
}

/// The least of the offsets and the pattern that they make, unless they are too far apart.
pub fn normalised(offsets: &[i64; LANES]) -> Option<(i64, Row)> {
    let (least, most) = (*offsets.iter().min()?, *offsets.iter().max()?);
    (most.checked_sub(least)? < WIDEST).then(|| (least, Row::from_fn(|lane| (offsets[lane] - least) as u32)))
}

/// A lane whose word is the scalar itself.
pub fn anchor(pattern: &Row) -> usize {
    pattern.0.iter().position(|&offset| offset == 0).expect("a pattern's least offset is 0")
}

pub fn span(pattern: &Row) -> u32 {
    pattern.0.into_iter().max().unwrap_or(0)
}

/// The pattern of elements of this size that follow each other.
pub fn line(size: u8) -> Row {
    Row::from_fn(|lane| u32::from(size) * lane as u32)
}

pub fn pattern_of(row: &Row) -> Option<Row> {
    Some(normalised(&row.0.map(|word| i64::from(word.wrapping_sub(row.0[0]).cast_signed())))?.1)
}

/// Whether it looks like a function of the thread's index rather than like data.
pub fn is_regular(pattern: &Row) -> bool {
    let offset = |lane: usize| i64::from(pattern.0[lane % LANES]) - i64::from(pattern.0[0]);
    let in_lines_of = |width: usize| {
        (0..LANES).all(|lane| {
            offset(lane) == (lane % width) as i64 * offset(1) + (lane / width) as i64 * offset(width)
        })
    };
    (1..=LANES.ilog2()).any(|power| in_lines_of(1 << power))
}

/// What a region takes a row to be on entry.
#[derive(Clone)]
pub struct Guard {
    pub pattern: Row,
    pub row: RowId,
    /// Of the scalar. Only an invariant row can be held to one.
    pub value: Option<u32>,
}

impl Guard {
    /// In all the lanes.
    pub fn holds(&self, row: &Row) -> bool {
        let scalar = row.0[0].wrapping_sub(self.pattern.0[0]);
        *row == Row(self.pattern.0.map(|offset| scalar.wrapping_add(offset)))
            && self.value.is_none_or(|value| value == scalar)
    }
}
