//! Moves, logic and integer arithmetic. A 16-bit source comes extended, and is computed as a word.

use amdgpu::Kind;
use ir::operation::{Int, IntOp, Operation, Permutation, Relation, WordOp};

use super::call::Call;
use super::operands::Site;
use super::words::{Wide, Word, narrow};

pub(super) fn result<'s>(site: &'s Site, call: &Call<'s>) -> Option<Wide<'s>> {
    let ([a, b, c], signed) = (call.sources, call.result.kind == Kind::Signed);
    Some(match (call.stem, call.result.bits) {
        _ if call.clamp => saturated(call)?.widened(),
        ("mov" | "accvgpr_mov" | "accvgpr_read" | "accvgpr_write", _) => a,
        ("lshlrev", 64) => b.int(IntOp::ShiftLeft, false, &[a.low() & 63]),
        ("lshrrev" | "ashrrev", 64) => b.int(IntOp::ShiftRight, signed, &[a.low() & 63]),
        ("lshl_add", 64) => a.int(IntOp::ShiftLeft, false, &[b.low() & 7]).int(IntOp::Add, false, &c.0),
        ("mbcnt_lo_u32" | "mbcnt_hi_u32", _) => (lanes_below(site, call) + b.low()).widened(),
        _ => word(call)?.widened(),
    })
}

/// The factors of a product, which may have only 24 bits.
fn factors<'s>(call: &Call<'s>) -> [Word<'s>; 2] {
    let bits = if call.suffix.ends_with("24") { 24 } else { 32 };
    [0, 1].map(|index| call.sources[index].low().field(0, bits, call.result.kind == Kind::Signed))
}

fn word<'s>(call: &Call<'s>) -> Option<Word<'s>> {
    let ([a, b, c], signed) = (call.sources.map(Wide::low), call.result.kind == Kind::Signed);
    let ([x, y], last_bit) = (factors(call), u32::from(call.result.bits) - 1);
    let min = |a: Word<'s>, b: Word<'s>| a.int(IntOp::Min, signed, b);
    let max = |a: Word<'s>, b: Word<'s>| a.int(IntOp::Max, signed, b);
    let funnel = |by| b.apply(Operation::Word(WordOp::FunnelShift { left: false, clamp: false }), &[a, by]);
    let leading_zeros = |of: Word<'s>| of.equals(0).select(u32::MAX, of.unary(IntOp::LeadingZeros, false));
    Some(match call.stem {
        "cndmask" => c.select(b, a),
        "not" => !a,
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "xnor" => !(a ^ b),
        "or3" => a | b | c,
        "xor3" => a ^ b ^ c,
        "and_or" => a & b | c,
        "bfi" => a & b | !a & c,
        "add" | "add_nc" => a + b,
        "sub" | "sub_nc" => a - b,
        "subrev_nc" => b - a,
        "add3" => a + b + c,
        "xad" => (a ^ b) + c,
        "lshlrev" => b << (a & last_bit),
        "lshrrev" | "ashrrev" => b.int(IntOp::ShiftRight, signed, a & last_bit),
        "lshl_add" => (a << (b & 31)) + c,
        "lshl_or" => a << (b & 31) | c,
        "add_lshl" => (a + b) << (c & 31),
        "alignbit" => funnel(c),
        "alignbyte" => funnel(c << 3),
        "mul_lo" | "mul_u32" | "mul_i32" => x * y,
        "mul_hi" | "mul_hi_u32" | "mul_hi_i32" => x.int(IntOp::MulHigh, signed, y),
        "mad" | "mad_legacy" | "mad_u32" | "mad_i32" => {
            x.apply(Operation::Int(IntOp::MulAdd, Int::U32), &[y, c])
        }
        "min" => min(a, b),
        "max" => max(a, b),
        "min3" => min(min(a, b), c),
        "max3" => max(max(a, b), c),
        "minmax" => max(min(a, b), c),
        "maxmin" => min(max(a, b), c),
        "med3" => max(min(a, b), min(max(a, b), c)),
        "bfe" => match (b.known().map(|at| at as u8 & 31), c.known().map(|bits| bits as u8 & 31)) {
            (Some(at), Some(bits @ 1..)) => a.field(at, bits.min(32 - at), signed),
            _ => a.apply(Operation::Int(IntOp::ExtractField, narrow(signed)), &[b & 31, c & 31]),
        },
        "bfm" => ((a.of(1) << (a & 31)) - 1) << (b & 31),
        "bfrev" => a.unary(IntOp::Reverse, false),
        "bcnt_u32" => a.unary(IntOp::CountOnes, false) + b,
        "clz_i32" => leading_zeros(a),
        "cls" => leading_zeros(a ^ a.int(IntOp::ShiftRight, true, 31)),
        "ctz_i32" => a.equals(0).select(u32::MAX, (!a & (a - 1)).unary(IntOp::CountOnes, false)),
        "perm" => permuted([b, a], c),
        _ => return None,
    })
}

fn saturated<'s>(call: &Call<'s>) -> Option<Word<'s>> {
    let ([a, b, c], signed) = (call.sources.map(Wide::low), call.result.kind == Kind::Signed);
    let (bits, [x, y]) = (call.result.bits, factors(call));
    Some(match call.stem {
        "add" | "add_nc" | "sub" | "sub_nc" | "subrev_nc" if bits == 16 => word(call)?.saturated(16, signed),
        "add_nc" => a.int(IntOp::AddSaturating, signed, b),
        "sub_nc" => a.int(IntOp::SubSaturating, signed, b),
        "subrev_nc" => b.int(IntOp::SubSaturating, signed, a),
        "mul_u32" | "mul_i32" | "mad" | "mad_legacy" | "mad_u32" | "mad_i32" => {
            let addend = c.apply_wide(Operation::Word(WordOp::Widen { shift: 0, signed }), &[]);
            let exact = x.apply_wide(Operation::Int(IntOp::MulWide, narrow(signed)), &[y]).int(
                IntOp::Add,
                false,
                &addend.0,
            );
            exact.saturated(bits, signed)
        }
        // These can't overflow.
        "min" | "max" | "min3" | "max3" | "med3" | "minmax" | "maxmin" => word(call)?,
        _ => return None,
    })
}

/// The result, and the carry or the borrow.
pub(super) fn with_carry<'s>(site: &'s Site, call: &Call<'s>) -> Option<(Wide<'s>, Word<'s>)> {
    let [a, b, c] = call.sources.map(Wide::low);
    if call.result.bits == 64 {
        return wide_mul_add(call);
    }
    let carry = call.stem.ends_with("_ci").then_some(c.value);
    let ((result, carry), limit) = match call.stem.trim_end_matches("_ci") {
        "add_co" => (site.emitter().add_with_carry(a.value, b.value, carry), u32::MAX),
        "sub_co" => (site.emitter().sub_with_borrow(a.value, b.value, carry), 0),
        "subrev_co" => (site.emitter().sub_with_borrow(b.value, a.value, carry), 0),
        _ => return None,
    };
    let (result, carry) = (site.word(result), site.word(carry));
    Some((if call.clamp { carry.select(limit, result) } else { result }.widened(), carry))
}

/// `v_mad_u64_u32` and `v_mad_i64_i32`, whose carry is bit 64 of the exact result.
fn wide_mul_add<'s>(call: &Call<'s>) -> Option<(Wide<'s>, Word<'s>)> {
    let ([a, b, c], signed) = (call.sources, call.result.kind == Kind::Signed);
    let product = a.low().apply_wide(Operation::Int(IntOp::MulWide, narrow(signed)), &[b.low()]);
    let sum = c.int(IntOp::Add, false, &product.0);
    let carry = sum.low().apply(Operation::CompareInt(Relation::Less, Int::U64), &[sum.0[1], c.0[0], c.0[1]]);
    let signs = (product.0[1] ^ c.0[1]).int(IntOp::ShiftRight, true, 31);
    (!call.clamp).then(|| (sum, if signed { carry ^ signs } else { carry }))
}

/// How many bits of the first source, which is one half of a mask, stand for lanes below this one.
fn lanes_below<'s>(site: &'s Site, call: &Call<'s>) -> Word<'s> {
    let (mask, counted) = (call.sources[0].low(), usize::from(call.stem == "mbcnt_hi_u32"));
    let half = site.emitter().half();
    let lane = site.lane() - 32 * half as u32;
    match half.cmp(&counted) {
        std::cmp::Ordering::Less => mask.of(0),
        std::cmp::Ordering::Equal if mask.known() == Some(u32::MAX) => lane,
        std::cmp::Ordering::Equal => (mask & ((mask.of(1) << lane) - 1)).unary(IntOp::CountOnes, false),
        std::cmp::Ordering::Greater => mask.unary(IntOp::CountOnes, false),
    }
}

/// A selector of 8 to 11 picks the sign of an odd byte, 12 gives zeros, and any more gives ones.
fn permuted<'s>([low, high]: [Word<'s>; 2], selectors: Word<'s>) -> Word<'s> {
    let zero = selectors.of(0);
    // The selectors as PTX has them, the bytes that they make, and those that are all ones.
    let (nibbles, kept, ones) = (0..4).fold((zero, zero, zero), |(nibbles, kept, ones), place: u8| {
        let (selector, byte) = (selectors.field(8 * place, 8, false), 0xff << (8 * place));
        let nibble = selector.below(8).select(selector, (selector & 3) << 1 | 9);
        let is_moved = selector.below(12);
        let nibble = (nibble & is_moved) << (4 * u32::from(place));
        (nibbles | nibble, kept | is_moved & byte, ones | !selector.below(13) & byte)
    });
    low.apply(Operation::Word(WordOp::Permute(Permutation::Selectors)), &[high, nibbles]) & kept | ones
}
