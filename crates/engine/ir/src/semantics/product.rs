//! Matrix products ("mma"). PTX leaves the order and rounding of a sum open. Here it starts from C and
//! takes the terms in a fixed order with fused multiply-adds, in singles unless the factors are doubles.
//!
//! The factors are unpacked once into planes: rows of singles, one for each element of a word.
//! Small integers go the same way, since their sums stay exact.

use super::float::{canonical, directed_double};
use super::narrow::{from_half, to_half};
use crate::geometry::LANES;
use crate::matrix::{Element, Product, Variant};
use crate::operation::{ByteFloat, FloatOp, Format, Rounding};
use crate::simd::{Isa, OnQuads, Quads, Row, RowId, on_quads};

/// One matrix's words, among a frame's rows.
#[derive(Clone, Copy)]
pub struct Fragment<'r> {
    pub rows: &'r [Row],
    pub ids: &'r [RowId],
}

impl<'r> Fragment<'r> {
    /// A word past the last is zero.
    #[inline(always)]
    pub fn word(&self, index: usize) -> &'r Row {
        self.ids.get(index).map_or(&Row::ZERO, |id| &self.rows[id.index() as usize])
    }
}

/// The planes of a factor's tiles along the sum. The terms go through each two planes word by word.
type Strip = [Row; 16];

/// Room for the unpacked factors, which is kept because clearing it would take longer than a product.
pub struct Unpacked {
    left: [Strip; Product::MOST_ROWS],
    right: Strip,
    wave: [super::waves::Planes; 2],
}

impl Unpacked {
    pub const fn new() -> Unpacked {
        Unpacked { left: [[Row::ZERO; _]; _], right: [Row::ZERO; _], wave: [[Row::ZERO; _]; _] }
    }
}

impl Default for Unpacked {
    fn default() -> Unpacked {
        Unpacked::new()
    }
}

/// The operands of a product, split into A, B and C. C is empty where it doesn't count.
#[inline(always)]
pub fn factors<'r>(product: &Product, all: Fragment<'r>) -> [Fragment<'r>; 3] {
    let [a, b, c, _] = product.words();
    let counts = !product.gated || all.word(a + b + c).0[0] != 0;
    let part = |start: usize, len: usize| Fragment { ids: &all.ids[start..start + len], ..all };
    [part(0, a), part(a, b), part(a + b, if counts { c } else { 0 })]
}

pub fn multiply(isa: Isa, product: &Product, operands: Fragment, results: &mut [Row], room: &mut Unpacked) {
    use Element::{Brain, Half, Single};
    let work = Multiplication { product, operands, results, room };
    match *product {
        Product {
            a: a @ (Half | Brain),
            c: Single,
            d: Single,
            rows: 2,
            depth: 2,
            variant: Variant::Plain,
            ..
        } => {
            if a == Half {
                on_quads(isa, Common::<true>(work))
            } else {
                on_quads(isa, Common::<false>(work))
            }
        }
        _ => on_quads(isa, work),
    }
}

struct Multiplication<'a> {
    product: &'a Product,
    operands: Fragment<'a>,
    results: &'a mut [Row],
    room: &'a mut Unpacked,
}

impl OnQuads for Multiplication<'_> {
    #[inline(always)]
    fn run(self, simd: impl Quads) {
        let Multiplication { product: p, operands, results: d, room } = self;
        match (p.variant, p.a.bits()) {
            (Variant::Quads { by_rows }, _) => quads(p, by_rows, factors(p, operands), d),
            (Variant::Wave(layout), _) => {
                super::waves::multiply(simd, p, layout, factors(p, operands), d, &mut room.wave)
            }
            (_, 1) => bits(p, factors(p, operands), d),
            (_, 64) => doubles(p, factors(p, operands), d),
            _ => singles(simd, p, operands, d, room),
        }
    }
}

/// The commonest products, of halves or of bfloat16, get code of their own with no decisions in it.
struct Common<'a, const OF_HALVES: bool>(Multiplication<'a>);

impl<const OF_HALVES: bool> OnQuads for Common<'_, OF_HALVES> {
    #[inline(always)]
    fn run(self, simd: impl Quads) {
        let Multiplication { product, operands, results, room } = self.0;
        let (a, c) = (if OF_HALVES { Element::Half } else { Element::Brain }, Element::Single);
        let known = Product { a, b: a, c, d: c, rows: 2, depth: 2, variant: Variant::Plain, ..*product };
        singles(simd, &known, operands, results, room);
    }
}

/// A line's four words.
#[inline(always)]
fn lines(tile: &Row) -> &[[u32; 4]] {
    tile.0.as_chunks().0
}

/// The even or the odd bytes of a word as halves. An E4M3 comes out 256 times too small.
#[inline(always)]
fn bytes_as_halves(word: u32, odd: bool, format: ByteFloat) -> u32 {
    let bytes = (if odd { word } else { word << 8 }) & 0xff00_ff00;
    let (signs, sizes) = (bytes & 0x8000_8000, bytes & 0x7f00_7f00);
    let nans = sizes.wrapping_add(0x0100_0100) & 0x8000_8000;
    if format == ByteFloat::E5M2 { bytes } else { signs | (nans | sizes) >> 1 }
}

/// Unpacks the tile with this index along the sum.
#[inline(always)]
fn unpack(simd: impl Quads, element: Element, (index, tile): (usize, &Row), strip: &mut Strip) {
    match element {
        Element::Half => [strip[2 * index], strip[2 * index + 1]] = simd.halves(tile),
        Element::Brain => {
            strip[2 * index] = Row::from_fn(|lane| tile.0[lane] << 16);
            strip[2 * index + 1] = Row::from_fn(|lane| tile.0[lane] & !0xffff);
        }
        Element::Byte(format) => {
            let scale = if format == ByteFloat::E4M3 { 256.0 } else { 1.0 };
            for (odd, planes) in strip[4 * index..][..4].chunks_exact_mut(2).enumerate() {
                let halves = Row::from_fn(|lane| bytes_as_halves(tile.0[lane], odd == 1, format));
                for (plane, unscaled) in planes.iter_mut().zip(&simd.halves(&halves)) {
                    *plane = Row::from_fn(|lane| (f32::from_bits(unscaled.0[lane]) * scale).to_bits());
                }
            }
        }
        Element::Int { bits, signed } => {
            let (count, mask, sign) =
                (32 / usize::from(bits), !(!0 << bits), i32::from(signed) << (bits - 1));
            for (place, plane) in (0..).zip(&mut strip[count * index..][..count]) {
                let field = |lane: usize| (tile.0[lane] >> (place * bits) & mask) as i32;
                *plane = Row::from_fn(|lane| ((field(lane) ^ sign).wrapping_sub(sign) as f32).to_bits());
            }
        }
        // The bits below the format's ten of fraction are ignored. A lone tile is padded with zeros.
        _ => [strip[index], strip[index + 1]] = [Row::from_fn(|lane| tile.0[lane] & !0x1fff), Row::ZERO],
    }
}

/// How many vectors of each side of the sums are worked on together, so that no addition waits for another.
const TOGETHER: usize = 4;

/// A tile of sums is in two rows, of its even and its odd columns.
#[inline(always)]
fn singles<S: Quads>(simd: S, p: &Product, operands: Fragment, d: &mut [Row], room: &mut Unpacked) {
    let ([a, b, c], rows, depth) = (factors(p, operands), usize::from(p.rows), usize::from(p.depth));
    let (pairs, in_row) = ((depth * p.a.per_line()).div_ceil(8), LANES / S::LANES);
    let tiles = TOGETHER / in_row;
    for (row, strip) in room.left[..rows].iter_mut().enumerate() {
        for index in 0..depth {
            unpack(simd, p.a, (index, a.word(index * rows + row)), strip);
        }
    }
    for column in 0..usize::from(p.columns) {
        for index in 0..depth {
            unpack(simd, p.b, (index, &simd.transposed(b.word(column * depth + index))), &mut room.right);
        }
        // Broadcasting from memory takes no shuffle, so the compiler must not keep these in registers.
        let right = std::hint::black_box(&room.right);
        // Past the last row of tiles, the work is on whatever is there.
        for group in 0..rows.div_ceil(tiles) {
            let (first, left) = (column * rows + group * tiles, &room.left[group * tiles..][..tiles]);
            let mut sums = [[simd.load(&Row::ZERO, 0); 2]; TOGETHER];
            for tile in 0..tiles {
                let start = match p.c {
                    Element::Single => [*c.word(2 * (first + tile)), *c.word(2 * (first + tile) + 1)],
                    Element::Half => simd.halves(c.word(first + tile)),
                    _ => [Row::ZERO; 2],
                };
                for part in 0..in_row {
                    sums[tile * in_row + part] = [simd.load(&start[0], part), simd.load(&start[1], part)];
                }
            }
            for pair in 0..pairs {
                macro_rules! terms {
                    ($($plane:literal $word:literal),*) => {{
                        $(add_term::<S, { $word * 0x55 }>(simd, &mut sums, (left, right), 2 * pair + $plane);)*
                    }};
                }
                if p.a.bits() == 32 {
                    terms!(0 0, 0 1, 0 2, 0 3, 1 0, 1 1, 1 2, 1 3)
                } else {
                    terms!(0 0, 1 0, 0 1, 1 1, 0 2, 1 2, 0 3, 1 3)
                }
            }
            for tile in (0..tiles).filter(|tile| group * tiles + tile < rows) {
                let mut sides = [Row::ZERO; 2];
                for part in 0..in_row {
                    let [even, odd] = sums[tile * in_row + part];
                    simd.store(&mut sides[0], part, even);
                    simd.store(&mut sides[1], part, odd);
                }
                finish(p, first + tile, &sides, c, d);
            }
        }
    }
}

/// For one word of a plane's lines, which `PICKS` names as for `Quads::spread`.
#[inline(always)]
fn add_term<S: Quads, const PICKS: i32>(
    simd: S,
    sums: &mut [[S::V; 2]; TOGETHER],
    (left, right): (&[Strip], &Strip),
    plane: usize,
) {
    let (in_row, word, columns) = (LANES / S::LANES, PICKS as usize % 4, lines(&right[plane]));
    let (even, odd) = (simd.repeated(&columns[word]), simd.repeated(&columns[4 + word]));
    for (index, sum) in sums.iter_mut().enumerate() {
        let factor = simd.spread::<PICKS>(simd.load(&left[index / in_row][plane], index % in_row));
        *sum = [simd.mul_add(factor, even, sum[0]), simd.mul_add(factor, odd, sum[1])];
    }
}

/// Gives a tile of singles the result's type. Integers get C added only now, as a single can't hold it.
#[inline(always)]
fn finish(p: &Product, tile: usize, sums: &[Row; 2], c: Fragment, d: &mut [Row]) {
    /// Adding this leaves a whole number below 2^22 in the low bits.
    const SHIFTER: f32 = 12_582_912.0;
    let sum = |side: usize, lane: usize| f32::from_bits(sums[side].0[lane]);
    if p.d == Element::Half {
        return d[tile] = Row::from_fn(|lane| to_half(sum(0, lane)) | to_half(sum(1, lane)) << 16);
    }
    for side in 0..2 {
        let whole = |lane| (sum(side, lane) + SHIFTER).to_bits().wrapping_sub(SHIFTER.to_bits());
        d[2 * tile + side] = if p.d == Element::Single {
            Row::from_fn(|lane| canonical(sum(side, lane)).to_bits())
        } else if let (start, Variant::Saturating) = (c.word(2 * tile + side), p.variant) {
            Row::from_fn(|lane| start.0[lane].cast_signed().saturating_add(whole(lane).cast_signed()) as u32)
        } else {
            let start = c.word(2 * tile + side);
            Row::from_fn(|lane| start.0[lane].wrapping_add(whole(lane)))
        };
    }
}

/// For each tile of the result and each side of it: its place, and its tile down A and across B.
#[inline(always)]
fn sides(p: &Product) -> impl Iterator<Item = (usize, usize, usize)> {
    let rows = usize::from(p.rows);
    (0..2 * rows * usize::from(p.columns)).map(move |place| (place, place / 2 % rows, place / 2 / rows))
}

/// The lines of A and of B that meet in a lane's element.
#[inline(always)]
fn meeting(lane: usize, place: usize) -> (usize, usize) {
    (lane / 4, lane % 4 * 2 + place % 2)
}

#[inline(always)]
fn bits(p: &Product, [a, b, c]: [Fragment; 3], d: &mut [Row]) {
    let (rows, depth) = (usize::from(p.rows), usize::from(p.depth));
    let combine = |x: u32, y: u32| if p.variant == Variant::Differences { x ^ y } else { x & y };
    for (place, row, column) in sides(p) {
        d[place] = *c.word(place);
        for tile in 0..depth {
            let (left, right) = (lines(a.word(tile * rows + row)), lines(b.word(column * depth + tile)));
            for (lane, sum) in d[place].0.iter_mut().enumerate() {
                let (i, j) = meeting(lane, place);
                for word in 0..4 {
                    *sum = sum.wrapping_add(combine(left[i][word], right[j][word]).count_ones());
                }
            }
        }
    }
}

#[inline(always)]
fn doubles(p: &Product, [a, b, c]: [Fragment; 3], d: &mut [Row]) {
    #[inline(always)]
    fn joined(fragment: Fragment, index: usize) -> [f64; LANES] {
        let (low, high, mut doubles) = (fragment.word(2 * index), fragment.word(2 * index + 1), [0.0; LANES]);
        for (lane, double) in doubles.iter_mut().enumerate() {
            *double = f64::from_bits(u64::from(high.0[lane]) << 32 | u64::from(low.0[lane]));
        }
        doubles
    }
    let (rows, depth) = (usize::from(p.rows), usize::from(p.depth));
    for (place, row, column) in sides(p) {
        let mut sums = joined(c, place);
        for tile in 0..depth {
            let (left, right) = (joined(a, tile * rows + row), joined(b, column * depth + tile));
            for term in 0..4 {
                let factors = [0, 1, 2, 3].map(|lane| right[4 * meeting(lane, place).1 + term]);
                for (sums, line) in sums.as_chunks_mut::<4>().0.iter_mut().zip(left.as_chunks::<4>().0) {
                    *sums = match p.variant {
                        Variant::Rounded(rounding) if rounding != Rounding::NearestEven => {
                            directed(line[term], factors, *sums, rounding)
                        }
                        _ => {
                            let fused = |at: usize| line[term].mul_add(factors[at], sums[at]);
                            [fused(0), fused(1), fused(2), fused(3)]
                        }
                    };
                }
            }
        }
        let bits =
            |lane: usize| if sums[lane].is_nan() { Format::Double.nan() } else { sums[lane].to_bits() };
        d[2 * place] = Row::from_fn(|lane| bits(lane) as u32);
        d[2 * place + 1] = Row::from_fn(|lane| (bits(lane) >> 32) as u32);
    }
}

#[inline(never)]
fn directed(a: f64, b: [f64; 4], c: [f64; 4], rounding: Rounding) -> [f64; 4] {
    std::array::from_fn(|at| directed_double(FloatOp::MulAdd, [a, b[at], c[at]], rounding))
}

/// "Matrix Fragments for mma.m8n8k4 with .f16 floating point type".
#[inline(never)]
fn quads(p: &Product, by_rows: [bool; 2], [a, b, c]: [Fragment; 3], d: &mut [Row]) {
    let half = |fragment: Fragment, lane: usize, index: usize| {
        from_half(fragment.word(index / 2).0[lane] >> (index % 2 * 16))
    };
    d.fill(Row::ZERO);
    for (first, row, column) in (0..256).map(|index| (index / 64 * 4, index / 8 % 8, index % 8)) {
        // A product has four lanes from `first`, and the four that are 16 above.
        let lane = |line: usize, within: usize| first + line / 4 * 16 + within;
        let factor = |fragment, along_sum: bool, line: usize, term: usize| match along_sum {
            true => half(fragment, lane(line, line % 4), term),
            false => half(fragment, lane(line, term), line % 4),
        };
        let place = |element| match element {
            Element::Half => (lane(row, row % 4), column),
            _ => (lane(row, row & 1 | column & 2), column & 5 | row & 2),
        };
        let (lane, index) = place(p.c);
        let start =
            if p.c == Element::Half { half(c, lane, index) } else { f32::from_bits(c.word(index).0[lane]) };
        // A product of halves is exact, so this is fused.
        let sum = (0..4).fold(start, |sum, term| {
            sum + factor(a, by_rows[0], row, term) * factor(b, !by_rows[1], column, term)
        });
        match place(p.d) {
            (lane, index) if p.d == Element::Half => d[index / 2].0[lane] |= to_half(sum) << (index % 2 * 16),
            (lane, index) => d[index].0[lane] = canonical(sum).to_bits(),
        }
    }
}
