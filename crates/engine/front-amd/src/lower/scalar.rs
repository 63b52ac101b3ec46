//! The scalar unit's integer arithmetic.

use amdgpu::{Encoding, Instruction};
use ir::operation::{Int, IntOp, Operation, Relation, WordOp};

use super::operands::{UNKNOWN, destination, pair, set_words};
use crate::emitter::{Emitter, Value};
use crate::graph::Logic;
use crate::registers::Register;

type Pair = [Value; 2];

const SIGNED_LESS: Operation = Operation::CompareInt(Relation::Less, Int::S32);

/// What an instruction does to SCC.
enum Flag {
    Keep,
    NonZero,
    Set(Value),
}

fn width(int: Int) -> usize {
    if matches!(int, Int::U64 | Int::S64) { 2 } else { 1 }
}

fn one(value: Value) -> Pair {
    [value, Value::FALSE]
}

fn compute(e: &mut Emitter, operation: Operation, int: Int, ins: &[Value]) -> Pair {
    if width(int) == 2 { e.op2(operation, ins) } else { one(e.op(operation, ins)) }
}

fn wordwise(e: &mut Emitter, op: WordOp, a: Pair, b: Pair) -> Pair {
    [0, 1].map(|index| e.op(Operation::Word(op), &[a[index], b[index]]))
}

fn inverted(e: &mut Emitter, a: Pair, int: Int) -> Pair {
    wordwise(e, WordOp::Xor, a, [Value::TRUE, if width(int) == 2 { Value::TRUE } else { Value::FALSE }])
}

/// The distance wraps at the width.
fn shifted(e: &mut Emitter, op: IntOp, int: Int, a: Pair, by: Value) -> Pair {
    let by = e.bits_by(WordOp::And, by, 32 * width(int) as u32 - 1);
    compute(e, Operation::Int(op, int), int, &[&a[..width(int)], &[by]].concat())
}

fn is_nonzero(e: &mut Emitter, [low, high]: Pair) -> Value {
    let any = e.op(Operation::Word(WordOp::Or), &[low, high]);
    e.compare_with(Relation::Unequal, any, 0)
}

fn count_ones(e: &mut Emitter, a: Pair) -> Value {
    let [low, high] = a.map(|word| e.op(Operation::Int(IntOp::CountOnes, Int::U32), &[word]));
    e.int(IntOp::Add, low, high)
}

/// All ones if there is no bit. The JIT counts ones, and has nothing for zeros.
pub(super) fn lowest_bit(e: &mut Emitter, a: Pair, int: Int) -> Value {
    let all = [Value::TRUE; 2];
    let less =
        compute(e, Operation::Int(IntOp::Add, int), int, &[&a[..width(int)], &all[..width(int)]].concat());
    let others = inverted(e, a, int);
    let below = wordwise(e, WordOp::And, less, others);
    let (count, has_one) = (count_ones(e, below), is_nonzero(e, a));
    e.select(has_one, count, Value::TRUE)
}

fn compare(e: &mut Emitter, test: &str, int: Int, a: Pair, b: Pair) -> Option<Value> {
    let (relation, a, b) = match test {
        "eq" => (Relation::Equal, a, b),
        "lg" => (Relation::Unequal, a, b),
        "lt" => (Relation::Less, a, b),
        "le" => (Relation::LessOrEqual, a, b),
        "gt" => (Relation::Less, b, a),
        "ge" => (Relation::LessOrEqual, b, a),
        _ => return None,
    };
    Some(e.op(Operation::CompareInt(relation, int), &[&a[..width(int)], &b[..width(int)]].concat()))
}

/// SCC tells of a signed overflow.
fn signed_sum(e: &mut Emitter, op: IntOp, a: Value, b: Value) -> (Pair, Flag) {
    let sum = e.int(op, a, b);
    let (has_fallen, should_fall) = (
        e.op(SIGNED_LESS, &[sum, a]),
        match op {
            IntOp::Add => e.op(SIGNED_LESS, &[b, Value::FALSE]),
            _ => e.op(SIGNED_LESS, &[Value::FALSE, b]),
        },
    );
    (one(sum), Flag::Set(e.logic(Logic::Xor, has_fallen, should_fall)))
}

fn field(e: &mut Emitter, int: Int, a: Pair, control: Value) -> Pair {
    let (bits, signed) = (32 * width(int) as u32, int == Int::S32);
    if let Some((at, length)) = e.known(control).map(|it| (it & (bits - 1), it >> 16 & 0x7f))
        && bits == 32
        && length > 0
    {
        let extract = WordOp::Extract { at: at as u8, bits: length.min(32 - at) as u8, signed };
        return one(e.op(Operation::Word(extract), &a[..1]));
    }
    let at = e.bits_by(WordOp::And, control, bits - 1);
    let length = e.op(Operation::Word(WordOp::Extract { at: 16, bits: 7, signed: false }), &[control]);
    compute(e, Operation::Int(IntOp::ExtractField, int), int, &[&a[..width(int)], &[at, length]].concat())
}

fn bit_operation(e: &mut Emitter, name: &str, int: Int, [a, b, old]: [Pair; 3]) -> Option<(Pair, Flag)> {
    let (unit, own) = (one(e.constant(1)), &a[..width(int)]);
    let unsigned = if width(int) == 2 { Int::U64 } else { Int::U32 };
    Some(match name {
        "lshl" => (shifted(e, IntOp::ShiftLeft, int, a, b[0]), Flag::NonZero),
        "lshr" | "ashr" => (shifted(e, IntOp::ShiftRight, int, a, b[0]), Flag::NonZero),
        "bfe" => (field(e, int, a, b[0]), Flag::NonZero),
        "bfm" => {
            let above = shifted(e, IntOp::ShiftLeft, int, [Value::TRUE; 2], a[0]);
            let ones = inverted(e, above, int);
            (shifted(e, IntOp::ShiftLeft, int, ones, b[0]), Flag::Keep)
        }
        "brev" => (compute(e, Operation::Int(IntOp::Reverse, int), int, own), Flag::Keep),
        "bcnt0_i32" | "bcnt1_i32" => {
            let counted = if name == "bcnt0_i32" { inverted(e, a, int) } else { a };
            (one(count_ones(e, counted)), Flag::NonZero)
        }
        "ctz_i32" | "ff0_i32" => {
            let searched = if name == "ff0_i32" { inverted(e, a, int) } else { a };
            (one(lowest_bit(e, searched, int)), Flag::Keep)
        }
        "clz_i32" | "cls" | "cls_i32" => {
            (one(e.op(Operation::Int(IntOp::HighestBit { as_shift: true }, int), own)), Flag::Keep)
        }
        "bitset0" | "bitset1" => {
            let bit = shifted(e, IntOp::ShiftLeft, int, unit, a[0]);
            let set = wordwise(e, WordOp::Or, old, bit);
            (if name == "bitset1" { set } else { wordwise(e, WordOp::Xor, set, bit) }, Flag::Keep)
        }
        "bitcmp0" | "bitcmp1" => {
            let lowered = shifted(e, IntOp::ShiftRight, unsigned, a, b[0]);
            let bit = e.bits_by(WordOp::And, lowered[0], 1);
            (old, Flag::Set(e.compare_with(Relation::Equal, bit, (name == "bitcmp1").into())))
        }
        "bitreplicate_b64" => {
            let doubled = |e: &mut Emitter, at| {
                let half = e.op(Operation::Word(WordOp::Extract { at, bits: 16, signed: false }), &a[..1]);
                let steps = [(8, 0x00ff_00ff), (4, 0x0f0f_0f0f), (2, 0x3333_3333), (1, 0x5555_5555)];
                let spaced = steps.into_iter().fold(half, |bits, (by, mask)| {
                    let moved = e.int_by(IntOp::ShiftLeft, bits, by);
                    let both = e.op(Operation::Word(WordOp::Or), &[bits, moved]);
                    e.bits_by(WordOp::And, both, mask)
                });
                e.int_by(IntOp::Mul, spaced, 3)
            };
            ([doubled(e, 0), doubled(e, 16)], Flag::Keep)
        }
        "wqm" => {
            let quads = a.map(|word| {
                let any = [1, 2].into_iter().fold(word, |bits, by| {
                    let moved = e.int_by(IntOp::ShiftRight, bits, by);
                    e.op(Operation::Word(WordOp::Or), &[bits, moved])
                });
                let firsts = e.bits_by(WordOp::And, any, 0x1111_1111);
                e.int_by(IntOp::Mul, firsts, 15)
            });
            (quads, Flag::NonZero)
        }
        _ => return None,
    })
}

fn arithmetic(e: &mut Emitter, name: &str, int: Int, [a, b, old]: [Pair; 3]) -> Option<(Pair, Flag)> {
    let (both, scc) = ([&a[..width(int)], &b[..width(int)]].concat(), e.read(Register::Scc));
    let plain = |e: &mut Emitter, op| (compute(e, Operation::Int(op, int), int, &both), Flag::Keep);
    let carried = |(sum, carry)| (one(sum), Flag::Set(carry));
    Some(match (name, int) {
        ("add", Int::U32) => carried(e.add_with_carry(a[0], b[0], None)),
        ("addc", _) => carried(e.add_with_carry(a[0], b[0], Some(scc))),
        ("sub", Int::U32) => carried(e.sub_with_borrow(a[0], b[0], None)),
        ("subb", _) => carried(e.sub_with_borrow(a[0], b[0], Some(scc))),
        ("add", _) => signed_sum(e, IntOp::Add, a[0], b[0]),
        ("sub", _) => signed_sum(e, IntOp::Sub, a[0], b[0]),
        ("addk", _) => signed_sum(e, IntOp::Add, old[0], b[0]),
        ("add_nc", _) => plain(e, IntOp::Add),
        ("sub_nc", _) => plain(e, IntOp::Sub),
        ("mul", _) => plain(e, IntOp::Mul),
        ("mul_hi", _) => plain(e, IntOp::MulHigh),
        ("mulk", _) => (one(e.int(IntOp::Mul, old[0], b[0])), Flag::Keep),
        ("movk", _) => (b, Flag::Keep),
        ("cmovk", _) => (one(e.select(scc, b[0], old[0])), Flag::Keep),
        ("min", _) => (plain(e, IntOp::Min).0, Flag::Set(compare(e, "lt", int, a, b)?)),
        ("max", _) => {
            let test = if e.target.is_cdna() { "gt" } else { "ge" };
            (plain(e, IntOp::Max).0, Flag::Set(compare(e, test, int, a, b)?))
        }
        ("abs" | "absdiff", _) => {
            let difference = e.int(IntOp::Sub, a[0], b[0]);
            (one(e.op(Operation::Int(IntOp::Abs, int), &[difference])), Flag::NonZero)
        }
        ("lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add", _) => {
            let index = WordOp::Index { shift: name.as_bytes()[4] - b'0', signed: false };
            let [low, high] = e.op2(Operation::Word(index), &[b[0], Value::FALSE, a[0]]);
            (one(low), Flag::Set(e.compare_with(Relation::Unequal, high, 0)))
        }
        _ => return None,
    })
}

fn halves_and_bytes(e: &mut Emitter, name: &str, a: Value, b: Value) -> Option<Value> {
    let mut part =
        |value, at, bits, signed| e.op(Operation::Word(WordOp::Extract { at, bits, signed }), &[value]);
    let places = match name {
        "s_sext_i32_i8" => return Some(part(a, 0, 8, true)),
        "s_sext_i32_i16" => return Some(part(a, 0, 16, true)),
        "s_pack_ll_b32_b16" => [0, 0],
        "s_pack_lh_b32_b16" => [0, 16],
        "s_pack_hl_b32_b16" => [16, 0],
        "s_pack_hh_b32_b16" => [16, 16],
        _ => return None,
    };
    let halves = [part(a, places[0], 16, false), part(b, places[1], 16, false)];
    Some(e.op(Operation::Word(WordOp::Insert { at: 16, bits: 16 }), &halves))
}

pub(super) fn lower(e: &mut Emitter, instruction: &Instruction) -> Result<(), String> {
    let read = [instruction.sources.first(), instruction.sources.get(1), instruction.destination.as_ref()];
    let [a, mut b, old] = read.map(|operand| operand.map_or([Value::FALSE; 2], |it| pair(e, it)));
    if let Some(result) = halves_and_bytes(e, instruction.name, a[0], b[0]) {
        set_words(e, destination(instruction)?, &[result]);
        return Ok(());
    }
    let (name, int) = match instruction.name[2..].rsplit_once('_').ok_or(UNKNOWN)? {
        (name, "u32" | "b32") => (name, Int::U32),
        (name, "i32") => (name, Int::S32),
        (name, "u64" | "b64") => (name, Int::U64),
        (name, "i64") => (name, Int::S64),
        _ => return Err(UNKNOWN.into()),
    };
    if instruction.encoding == Encoding::Sopk {
        let bits = instruction.immediate;
        b = one(e.constant(if int == Int::S32 {
            i32::from(bits.cast_signed()).cast_unsigned()
        } else {
            bits.into()
        }));
    }
    let (result, flag) = match name.strip_prefix("cmp_").or_else(|| name.strip_prefix("cmpk_")) {
        Some(test) => compare(e, test, int, a, b).map(|truth| (old, Flag::Set(truth))),
        None => arithmetic(e, name, int, [a, b, old]).or_else(|| bit_operation(e, name, int, [a, b, old])),
    }
    .ok_or(UNKNOWN)?;
    instruction.destination.inspect(|it| set_words(e, it, &result));
    let scc = match flag {
        Flag::Keep => return Ok(()),
        Flag::NonZero => is_nonzero(e, result),
        Flag::Set(truth) => truth,
    };
    e.set_scc(scc);
    Ok(())
}
