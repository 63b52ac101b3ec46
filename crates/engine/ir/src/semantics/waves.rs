//! AMD's matrix products, MFMA and WMMA. The layouts are those of AMD's Matrix Instruction Calculator.
//! As in `product`, a sum starts from C and takes its terms in a fixed order with fused multiply-adds.
//!
//! Each word of the whole wave is in a row for each half. A factor is unpacked into planes of that form, one for each
//! of a lane's elements. Every size here is a power of two.

use super::convert::low_word;
use super::float::canonical;
use super::primitive::from_byte;
use super::product::Fragment;
use crate::geometry::LANES;
use crate::matrix::{Element, Product, WaveLayout};
use crate::simd::{Quads, Row};

/// The singles of one factor.
pub type Planes = [Row; 32];

/// How many lines are summed side by side, so that one's multiply-adds need not wait for each other.
const ABREAST: usize = 8;

#[inline(always)]
fn over(dividend: usize, divisor: usize) -> usize {
    dividend >> divisor.trailing_zeros()
}

#[inline(always)]
fn rest(dividend: usize, divisor: usize) -> usize {
    dividend & (divisor - 1)
}

#[inline(always)]
fn unpack(simd: impl Quads, layout: WaveLayout, element: Element, factor: Fragment, planes: &mut Planes) {
    let (halves, bits) = (usize::from(layout.halves), element.bits());
    let per_word = over(32, bits);
    for index in 0..factor.ids.len() {
        let (row, first) =
            (factor.word(index), over(index, halves) * per_word * halves + rest(index, halves));
        if element == Element::Half {
            [planes[first], planes[first + halves]] = simd.halves(row);
            continue;
        }
        for place in 0..per_word {
            let (plane, at) = (&mut planes[first + place * halves].0, (place * bits) as u32);
            macro_rules! each_lane {
                (|$word:ident| $single:expr) => {
                    for lane in 0..LANES {
                        let $word = row.0[lane] >> at;
                        plane[lane] = $single;
                    }
                };
            }
            match element {
                Element::Brain => each_lane!(|word| word << 16),
                Element::Tensor => each_lane!(|word| word & !0x1fff),
                Element::Byte(byte) => each_lane!(|word| from_byte(word, byte, layout.one_zero).to_bits()),
                Element::Int { signed, .. } => {
                    let (all, sign) = ((1 << bits) - 1, i32::from(signed) << (bits - 1));
                    each_lane!(|word| ((((word & all) as i32 ^ sign) - sign) as f32).to_bits())
                }
                _ => *plane = row.0,
            }
        }
    }
}

/// A line of the result.
#[derive(Clone, Copy, Default)]
struct Line {
    /// Its place in its lanes, and the first of those.
    place: usize,
    lane: usize,
    block: usize,
    /// Within its block.
    number: usize,
}

/// Each block's lines have consecutive indices, unless a register has several blocks.
#[inline(always)]
fn line(layout: WaveLayout, index: usize) -> Line {
    let (side, run) = (usize::from(layout.side), usize::from(layout.run));
    let groups = over(usize::from(layout.halves) * LANES, side);
    // Small blocks lie side by side.
    let beside = over(groups * run, side).max(1);
    let (places, place, group) = (over(side * beside, groups), over(index, groups), rest(index, groups));
    let down = if layout.is_crossed { group % 2 * 2 + group / 2 } else { over(group, beside) };
    Line {
        place,
        lane: group * side,
        block: over(place, places) * beside + rest(group, beside),
        number: (over(rest(place, places), run) * over(groups, beside) + down) * run + rest(place, run),
    }
}

/// How many of a factor's elements a lane has, and over how many lanes a line of it is spread.
#[inline(always)]
fn spread(p: &Product, layout: WaveLayout) -> (usize, usize) {
    let per_lane = over(usize::from(layout.factor_words) * 32, p.a.bits());
    (per_lane, over(p.depth.into(), per_lane))
}

#[inline(always)]
pub fn multiply<S: Quads>(
    simd: S,
    p: &Product,
    layout: WaveLayout,
    [a, b, c]: [Fragment; 3],
    d: &mut [Row],
    planes: &mut [Planes; 2],
) {
    if p.d == Element::Double {
        return of_doubles(p, layout, [a, b, c], d);
    }
    unpack(simd, layout, p.a, a, &mut planes[0]);
    unpack(simd, layout, p.b, b, &mut planes[1]);
    for (index, row) in d.iter_mut().enumerate() {
        *row = if p.d.is_int() { Row::ZERO } else { *c.word(index) };
    }
    if usize::from(layout.side) >= S::LANES.max(ABREAST) {
        add_products(simd, p, layout, planes, d);
    } else {
        add_small_products(p, layout, planes, d);
    }
    // Sums of small integers are exact in singles, until C is added.
    for (index, Row(row)) in d.iter_mut().enumerate() {
        if !p.d.is_int() {
            for word in row {
                *word = canonical(f32::from_bits(*word)).to_bits();
            }
            continue;
        }
        for (word, old) in row.iter_mut().zip(c.word(index).0) {
            let (old, sum) = (old.cast_signed(), low_word(f32::from_bits(*word).into()).cast_signed());
            *word = if layout.saturates { old.saturating_add(sum) } else { old.wrapping_add(sum) }
                .cast_unsigned();
        }
    }
}

#[inline(always)]
fn add_products<S: Quads>(simd: S, p: &Product, layout: WaveLayout, [a, b]: &[Planes; 2], d: &mut [Row]) {
    let (halves, side, blocks) =
        (usize::from(layout.halves), usize::from(layout.side), usize::from(layout.blocks));
    let (per_lane, groups) = spread(p, layout);
    for first in (0..blocks * side).step_by(ABREAST) {
        let mut lines = [Line::default(); ABREAST];
        for (index, slot) in lines.iter_mut().enumerate() {
            *slot = line(layout, first + index);
        }
        for vector in 0..side / S::LANES {
            let mut sums = [simd.repeated(&[0; 4]); ABREAST];
            for (sum, line) in sums.iter_mut().zip(&lines) {
                *sum = simd
                    .load(&d[line.place * halves + line.lane / LANES], line.lane % LANES / S::LANES + vector);
            }
            for group in 0..groups {
                let lane = (group * blocks + lines[0].block) * side;
                for place in 0..per_lane {
                    let plane = place * halves + lane / LANES;
                    let right = simd.load(&b[plane], lane % LANES / S::LANES + vector);
                    for (sum, line) in sums.iter_mut().zip(&lines) {
                        *sum = simd.mul_add(
                            simd.repeated(&[a[plane].0[(lane + line.number) % LANES]; 4]),
                            right,
                            *sum,
                        );
                    }
                }
            }
            for (&sum, line) in sums.iter().zip(&lines) {
                simd.store(
                    &mut d[line.place * halves + line.lane / LANES],
                    line.lane % LANES / S::LANES + vector,
                    sum,
                );
            }
        }
    }
}

/// For lines that are shorter than a vector.
#[inline(always)]
fn add_small_products(p: &Product, layout: WaveLayout, [a, b]: &[Planes; 2], d: &mut [Row]) {
    let (halves, side, blocks) =
        (usize::from(layout.halves), usize::from(layout.side), usize::from(layout.blocks));
    let (per_lane, groups) = spread(p, layout);
    for index in 0..blocks * side {
        let line = line(layout, index);
        let sums = &mut d[line.place * halves + line.lane / LANES].0[line.lane % LANES..][..side];
        for term in 0..groups * per_lane {
            let lane = (over(term, per_lane) * blocks + line.block) * side;
            let plane = rest(term, per_lane) * halves + lane / LANES;
            let left = f32::from_bits(a[plane].0[(lane + line.number) % LANES]);
            for (sum, &right) in sums.iter_mut().zip(&b[plane].0[lane % LANES..]) {
                *sum = left.mul_add(f32::from_bits(right), f32::from_bits(*sum)).to_bits();
            }
        }
    }
}

#[inline(always)]
fn of_doubles(p: &Product, layout: WaveLayout, [a, b, c]: [Fragment; 3], d: &mut [Row]) {
    let (halves, side, blocks) =
        (usize::from(layout.halves), usize::from(layout.side), usize::from(layout.blocks));
    let row = |place: usize, word: usize, lane: usize| (2 * place + word) * halves + lane / LANES;
    let double = |fragment: Fragment, place, lane: usize| {
        let word = |word| u64::from(fragment.word(row(place, word, lane)).0[lane % LANES]);
        f64::from_bits(word(1) << 32 | word(0))
    };
    for index in 0..blocks * side {
        let Line { place, lane: first, block, number } = line(layout, index);
        for column in 0..side {
            let (lane, mut sum) = (first + column, double(c, place, first + column));
            // A lane has only one double of each factor.
            for group in 0..p.depth.into() {
                let start = (group * blocks + block) * side;
                sum = double(a, 0, start + number).mul_add(double(b, 0, start + column), sum);
            }
            for word in 0..2 {
                d[row(place, word, lane)].0[lane % LANES] = (sum.to_bits() >> (32 * word)) as u32;
            }
        }
    }
}
