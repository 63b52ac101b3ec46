//! MFMA and WMMA, and their sparse forms. The IR's product is dense and sums in words, so the rest is done here.

use amdgpu::{Kind, Operand, Target};
use ir::matrix::{Element, MatrixOp, Product, Variant, WaveLayout};
use ir::operation::{Format, IntOp};

use super::conversions::byte_format;
use super::operands::{Site, format, vector_register};
use super::words::Word;

/// For each register, its word in each half of the wave.
type Fragment<'s> = Vec<Vec<Word<'s>>>;

/// What a name such as `v_mfma_f32_16x16x32_fp8_bf8` says.
struct Name<'n> {
    side: u8,
    depth: u8,
    types: [&'n str; 2],
    is_sparse: bool,
}

fn parse(name: &str) -> Option<Name<'_>> {
    let (side, rest) = name.splitn(4, '_').nth(3)?.split_once('x')?;
    let rest = rest.split_once('x')?.1.trim_end_matches("_1k");
    let (depth, rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
    let mut types = rest.rsplit('_').filter(|part| !part.is_empty() && !part.ends_with('b'));
    let second = types.next()?;
    let types = [types.next().unwrap_or(second), second];
    Some(Name {
        side: side.parse().ok()?,
        depth: depth.parse().ok()?,
        types,
        is_sparse: name.contains("mac_"),
    })
}

fn element(site: &Site, name: &str, index: usize) -> Element {
    // RDNA's integers have signs if the bits that would negate them are set.
    let signed = name == "i8" || site.instruction.modifiers.packed.neg_lo >> index & 1 != 0;
    match name {
        "f16" => Element::Half,
        "bf16" => Element::Brain,
        "xf32" => Element::Tensor,
        "f32" => Element::Single,
        "f64" => Element::Double,
        "fp8" | "bf8" => Element::Byte(byte_format(site, name).0),
        _ => Element::Int { bits: if name == "iu4" { 4 } else { 8 }, signed },
    }
}

/// These instructions ignore the execution mask.
fn read<'s>(site: &'s Site, operand: &Operand) -> Fragment<'s> {
    let halves = site.emitter().halves();
    let register = |index: u8| match vector_register(operand) {
        Some(first) => site.emitter().whole_vgpr(first + u32::from(index)).map(|value| site.word(value)),
        None if operand.bits == 16 => {
            [site.raw(operand, index).with_field(16, 16, site.raw(operand, index)); 2]
        }
        None => [site.raw(operand, index); 2],
    };
    (0..operand.words).map(|index| register(index)[..halves].to_vec()).collect()
}

/// Gives each lane the words of the lane that `from` makes of its number.
fn rearrange<'s>(site: &'s Site, fragment: &mut Fragment<'s>, from: impl Fn(Word<'s>) -> Word<'s>) {
    for register in fragment {
        let old = [register[0].value, register[1].value];
        for (half, word) in register.iter_mut().enumerate() {
            site.emitter().set_half(half);
            let from = from(site.lane());
            *word = site.word(site.emitter().permute(old, from.value));
        }
    }
}

/// Clears the bits of `abs` in each element's top word, and then flips those of `neg`.
fn change_signs(fragment: &mut Fragment, element: Element, abs: u32, neg: u32) {
    let tops = fragment.iter_mut().skip(element.factor_words() - 1).step_by(element.factor_words());
    tops.flatten().for_each(|word| *word = *word & !abs ^ neg);
}

/// Each two elements of a sparse factor are two of four, and four bits of `indices` say which.
fn expanded<'s>(sparse: &Fragment<'s>, indices: &[Word<'s>], bits: u8, set: u8) -> Fragment<'s> {
    let pairs = sparse.len() as u8 * 16 / bits;
    let mut dense: Fragment = vec![vec![indices[0].of(0); indices.len()]; 2 * sparse.len()];
    for (half, indices) in indices.iter().enumerate() {
        for element in 0..2 * pairs {
            let at = u32::from(element) * u32::from(bits);
            let value = sparse[at as usize / 32][half].field((at % 32) as u8, bits, false);
            let place = indices.field((4 * pairs).wrapping_mul(set) % 32 + 2 * element, 2, false);
            let start = u32::from(element / 2) * 4 * u32::from(bits);
            let moved = value.widened().int(IntOp::ShiftLeft, false, &[place * u32::from(bits) + start % 32]);
            for (register, word) in
                dense[start as usize / 32..].iter_mut().zip(moved.0).take(usize::from(bits).div_ceil(8))
            {
                register[half] = register[half] | word;
            }
        }
    }
    dense
}

/// MFMA's `cbsz` and `abid` share one block's A with its neighbours, and `blgp` rearranges B's quarters.
fn broadcast<'s>(site: &'s Site, side: u8, [a, b]: [&mut Fragment<'s>; 2]) {
    let [cbsz, abid, blgp] = site.instruction.modifiers.broadcast.map(u32::from);
    if cbsz != 0 {
        let shared = ((1 << cbsz) - 1) * u32::from(side);
        rearrange(site, a, |lane| lane & !shared | (abid * u32::from(side)) & shared);
    }
    if blgp != 0 {
        rearrange(site, b, |lane| match blgp {
            1 => lane & 31,
            2 => lane | 32,
            3 => lane + 16,
            _ => lane & 15 | (16 * (blgp - 4)),
        });
    }
}

pub(super) fn lower(site: &Site) -> Option<()> {
    let (instruction, name) = (site.instruction, parse(site.instruction.name)?);
    let (target, modifiers, destination) =
        (instruction.target, instruction.modifiers, instruction.destination?);
    let halves = site.emitter().halves() as u8;
    let elements = [0, 1].map(|index| element(site, name.types[index], index));
    let sum = match (destination.kind, destination.bits) {
        (Kind::Signed, _) => Element::Int { bits: 32, signed: true },
        (_, 64) => Element::Double,
        _ => Element::Single,
    };
    let [mut a, mut b, mut c] = [0, 1, 2].map(|index| read(site, &instruction.sources[index]));
    let [cbsz, abid, blgp] = modifiers.broadcast;
    if name.is_sparse {
        let set = if cbsz == 0 { abid | modifiers.packed.op_sel } else { 0 };
        a = expanded(&a, &c[0], elements[0].bits() as u8, set);
        c = read(site, &destination);
    }
    // gfx1100 has a 16-bit sum in one half of each register, and gfx1201 in both.
    let places: &[u8] = match target {
        _ if destination.bits != 16 => &[],
        Target::Gfx1100 => &[16 * (modifiers.packed.op_sel >> 2)],
        _ => &[0, 16],
    };
    if !places.is_empty() {
        let single = |word: &Word<'_>, at| {
            word.field(at, 16, false).float(format(&destination)).to(Format::Single).word().value
        };
        let widened =
            |register: &Vec<Word>, at| register.iter().map(|word| site.word(single(word, at))).collect();
        c = c.iter().flat_map(|register| places.iter().map(move |&at| widened(register, at))).collect();
    }
    if sum == Element::Double && target == Target::Gfx942 {
        for (index, fragment) in [&mut a, &mut b, &mut c].into_iter().enumerate() {
            change_signs(fragment, sum, 0, u32::from(blgp >> index) << 31);
        }
    } else if target.is_cdna() && sum != Element::Double && !name.is_sparse {
        broadcast(site, name.side, [&mut a, &mut b]);
    } else if sum == Element::Single {
        let bits = |index: usize| {
            [modifiers.packed.neg_lo, modifiers.packed.neg_hi].map(|bits| u32::from(bits >> index & 1))
        };
        for (index, fragment) in [&mut a, &mut b].into_iter().enumerate() {
            change_signs(fragment, elements[index], 0, bits(index)[0] << 15 | bits(index)[1] << 31);
        }
        change_signs(&mut c, sum, bits(2)[1] << 31, bits(2)[0] << 31);
    }
    let sums = c.len() * usize::from(halves) * 32 / sum.factor_words();
    let layout = WaveLayout {
        halves,
        side: name.side,
        blocks: (sums / usize::from(name.side).pow(2)) as u8,
        factor_words: (a.len() == b.len()).then_some(a.len() as u8)?,
        run: match target {
            Target::Gfx1201 => 8 / halves,
            _ if target == Target::Gfx1100 || sum == Element::Double => 1,
            _ => 4,
        },
        is_crossed: target == Target::Gfx1201 && halves == 2,
        one_zero: target == Target::Gfx942,
        saturates: modifiers.clamp,
    };
    let ([left, right], variant) = (elements, Variant::Wave(layout));
    let product = Product {
        a: left,
        b: right,
        c: sum,
        d: sum,
        rows: 1,
        columns: 1,
        depth: name.depth,
        variant,
        gated: false,
    };
    let operands: Vec<_> = [a, b, c].iter().flatten().flatten().map(|word| word.value).collect();
    let results =
        site.emitter().step(ir::Kind::Matrix(MatrixOp::Multiply(product)), &operands, product.words()[3]);
    let old = read(site, &destination);
    for half in 0..usize::from(halves) {
        site.emitter().set_half(half);
        let mut results = results.iter().skip(half).step_by(halves.into()).map(|&value| site.word(value));
        for (number, old) in (vector_register(&destination)?..).zip(&old) {
            let mut word = if places.is_empty() { results.next()? } else { old[half] };
            for &at in places {
                word = word.with_field(
                    at,
                    16,
                    results.next()?.float(Format::Single).to(format(&destination)).word(),
                );
            }
            site.emitter().set_whole_vgpr(number, word.value);
        }
    }
    Some(())
}
