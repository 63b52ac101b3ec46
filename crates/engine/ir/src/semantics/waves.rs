//! AMD's matrix products, MFMA and WMMA. The layouts are those of AMD's Matrix Instruction Calculator.
//! As in `product`, a sum starts from C and takes its terms in a fixed order with fused multiply-adds.

use super::float::canonical;
use super::narrow::{from_brain, from_half};
use super::primitive::from_byte;
use super::product::Fragment;
use super::word::field;
use crate::geometry::LANES;
use crate::matrix::{Element, Product, WaveLayout};
use crate::simd::Row;

/// The most elements that a factor has.
const MOST: usize = 1024;

/// A word of the whole wave is in a row for each half.
#[inline(always)]
fn word(fragment: Fragment, layout: WaveLayout, index: usize, lane: usize) -> u32 {
    fragment.word(index * usize::from(layout.halves) + lane / LANES).0[lane % LANES]
}

#[inline(always)]
fn double(fragment: Fragment, layout: WaveLayout, index: usize, lane: usize) -> f64 {
    let [low, high] = [0, 1].map(|side| u64::from(word(fragment, layout, 2 * index + side, lane)));
    f64::from_bits(high << 32 | low)
}

/// By block, then along the sum, then by line. Takes an element's place in its lane, and the lane.
#[inline(always)]
fn unpacked<T: Copy + Default>(
    p: &Product,
    layout: WaveLayout,
    element: impl Fn(usize, usize) -> T,
) -> [T; MOST] {
    let [side, blocks, depth] = [layout.side, layout.blocks, p.depth].map(usize::from);
    let per_lane = usize::from(layout.factor_words) * 32 / p.a.bits();
    let mut all = [T::default(); MOST];
    for group in 0..blocks * depth / per_lane {
        for place in 0..per_lane {
            let start = (group % blocks * depth + group / blocks * per_lane + place) * side;
            for (line, slot) in all[start..start + side].iter_mut().enumerate() {
                *slot = element(place, group * side + line);
            }
        }
    }
    all
}

#[inline(always)]
fn singles(p: &Product, layout: WaveLayout, element: Element, factor: Fragment) -> [f32; MOST] {
    let bits = element.bits();
    let raw = |place: usize, lane| word(factor, layout, place * bits / 32, lane) >> (place * bits % 32);
    match element {
        Element::Half => unpacked(
            p,
            layout,
            #[inline(always)]
            |place, lane| from_half(raw(place, lane)),
        ),
        Element::Brain => unpacked(
            p,
            layout,
            #[inline(always)]
            |place, lane| from_brain(raw(place, lane)),
        ),
        _ => unpacked(p, layout, |place, lane| match element {
            Element::Byte(byte) => from_byte(raw(place, lane), byte, layout.one_zero),
            Element::Int { bits, signed } => field(raw(place, lane).into(), 0, bits.into(), signed) as f32,
            Element::Tensor => f32::from_bits(raw(place, lane) & !0x1fff),
            _ => f32::from_bits(raw(place, lane)),
        }),
    }
}

/// For each line of the result: its place in its lanes, the first of those, and where its block's factors start,
/// and its number in the block.
fn lines(p: &Product, layout: WaveLayout) -> impl Iterator<Item = (usize, usize, usize, usize)> {
    let [side, blocks, run, depth] = [layout.side, layout.blocks, layout.run, p.depth].map(usize::from);
    let groups = usize::from(layout.halves) * LANES / side;
    // Small blocks lie side by side.
    let abreast = (groups * run / side).max(1);
    let places = side * abreast / groups;
    (0..blocks * side).map(move |index| {
        let (place, group) = (index / groups, index % groups);
        let down = if layout.is_crossed { group % 2 * 2 + group / 2 } else { group / abreast };
        let line = (place % places / run * (groups / abreast) + down) * run + place % run;
        (place, group * side, (place / places * abreast + group % abreast) * depth * side, line)
    })
}

#[inline(always)]
pub fn multiply(p: &Product, layout: WaveLayout, factors: [Fragment; 3], d: &mut [Row]) {
    match layout.side {
        _ if p.d == Element::Double => of_doubles(p, layout, factors, d),
        side => {
            let [a, b] = [(p.a, factors[0]), (p.b, factors[1])].map(
                #[inline(always)]
                |(element, factor)| singles(p, layout, element, factor),
            );
            match side {
                4 => of_singles::<4>(p, layout, [&a, &b], factors[2], d),
                16 => of_singles::<16>(p, layout, [&a, &b], factors[2], d),
                _ => of_singles::<32>(p, layout, [&a, &b], factors[2], d),
            }
        }
    }
}

/// Sums of small integers are exact in singles, until C is added.
#[inline(always)]
fn of_singles<const SIDE: usize>(
    p: &Product,
    layout: WaveLayout,
    [a, b]: [&[f32]; 2],
    c: Fragment,
    d: &mut [Row],
) {
    for (place, lane, start, line) in lines(p, layout) {
        let (row, lanes) =
            (place * usize::from(layout.halves) + lane / LANES, lane % LANES..lane % LANES + SIDE);
        let old = &c.word(row).0[lanes.clone()];
        let mut sums: [f32; SIDE] =
            std::array::from_fn(|at| if p.d.is_int() { 0.0 } else { f32::from_bits(old[at]) });
        let [left, right] = [a, b].map(|factor| &factor[start..].as_chunks::<SIDE>().0[..p.depth.into()]);
        for (left, right) in left.iter().zip(right) {
            for at in 0..SIDE {
                sums[at] = left[line].mul_add(right[at], sums[at]);
            }
        }
        for ((new, old), sum) in d[row].0[lanes].iter_mut().zip(old).zip(sums) {
            *new = match (p.d.is_int(), layout.saturates) {
                (false, _) => canonical(sum).to_bits(),
                (true, false) => old.wrapping_add_signed(sum as i32),
                (true, true) => old.cast_signed().saturating_add(sum as i32).cast_unsigned(),
            };
        }
    }
}

fn of_doubles(p: &Product, layout: WaveLayout, [a, b, c]: [Fragment; 3], d: &mut [Row]) {
    let [a, b] = [a, b].map(|factor| unpacked(p, layout, |place, lane| double(factor, layout, place, lane)));
    let side = usize::from(layout.side);
    for (place, first, start, line) in lines(p, layout) {
        for (column, lane) in (first..first + side).enumerate() {
            let terms = (start..).step_by(side).take(p.depth.into());
            let sum = terms
                .fold(double(c, layout, place, lane), |sum, at| a[at + line].mul_add(b[at + column], sum));
            for word in 0..2 {
                let row = (2 * place + word) * usize::from(layout.halves) + lane / LANES;
                d[row].0[lane % LANES] = (sum.to_bits() >> (32 * word)) as u32;
            }
        }
    }
}
