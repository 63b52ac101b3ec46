//! The vector templates for operations on bits and integers. `semantics` defines what they must give, and runs
//! those that have none.

use ir::operation::{Int, IntOp, Operation, Permutation, Relation, Rounding, WordOp};

use super::floats::{low_words, to_doubles};
use super::formula::{ALL, Formula, NONE, Outcome, Value, constant};
use crate::masm::{Arithmetic, Lanes, Precision, Test, VectorOp};

const BELOW: Test = Test::Less { signed: false };
const ODD_LANES: Lanes = Lanes::Fixed(0xaaaa_aaaa_aaaa_aaaa);

type Wide = [Value; 2];

pub fn template(f: &mut Formula, operation: Operation, operands: [Value; 6]) -> Option<Outcome> {
    let [a, b, c, ..] = operands;
    match operation {
        Operation::Copy => Some(Outcome::Word(a)),
        Operation::Select => Some(Outcome::Word(f.select(a, b, c))),
        Operation::Word(op) => word(f, op, [a, b, c]),
        Operation::Int(op, int @ (Int::U32 | Int::S32)) => integer(f, op, int == Int::S32, operands),
        Operation::Int(op, int) => wide_integer(f, op, int == Int::S64, operands),
        Operation::CompareInt(relation, int) => compare(f, relation, int, operands),
        _ => None,
    }
}

fn widened(f: &mut Formula, a: Value, shift: u32, signed: bool) -> Wide {
    [f.left(a, constant(shift)), f.right(a, constant(32 - shift), signed)]
}

/// The word plus one where `a` is below `b`, or with `down` minus one.
fn carried(f: &mut Formula, word: Value, [a, b]: [Value; 2], down: bool) -> Value {
    let moved = f.add(word, if down { ALL } else { constant(1) });
    f.choose(BELOW, [a, b], moved, word)
}

fn wide_sum(f: &mut Formula, a: Wide, b: Wide) -> Wide {
    let (low, high) = (f.add(a[0], b[0]), f.add(a[1], b[1]));
    [low, carried(f, high, [low, b[0]], false)]
}

pub fn wide_product(f: &mut Formula, a: Value, b: Value, signed: bool) -> Wide {
    let odd_words = |f: &mut Formula, value| {
        if let Value::Same(_) = value { value } else { f.push(VectorOp::OddWords, &[value]) }
    };
    let odd = [odd_words(f, a), odd_words(f, b)];
    let [odd, even] = [odd, [a, b]].map(|factors| f.push(VectorOp::EvenProducts { signed }, &factors));
    let even = f.push(VectorOp::OddWords, &[even]);
    [f.mul(a, b), f.blend(ODD_LANES, odd, even)]
}

fn word(f: &mut Formula, op: WordOp, [a, b, c]: [Value; 3]) -> Option<Outcome> {
    Some(Outcome::Word(match op {
        WordOp::And => f.and(a, b),
        WordOp::Or => f.or(a, b),
        WordOp::Xor => f.xor(a, b),
        WordOp::Not => f.xor(a, ALL),
        WordOp::Table(table) => by_table(f, table, &[a, b, c]),
        WordOp::Extract { at, bits: bits @ 1.., signed } => f.field(a, at.into(), bits.into(), signed),
        WordOp::Insert { at, bits } => {
            let (mask, field) = (!u32::MAX.unbounded_shl(bits.into()) << at, f.left(b, constant(at.into())));
            let (field, rest) = (f.and(field, constant(mask)), f.and(a, constant(!mask)));
            f.or(field, rest)
        }
        WordOp::FunnelShift { left, clamp } => {
            let distance = if clamp { f.min(c, constant(32), false) } else { f.and(c, constant(31)) };
            let rest = f.sub(constant(32), distance);
            let (down, up) = if left { (rest, distance) } else { (distance, rest) };
            let (low, high) = (f.right(a, down, false), f.left(b, up));
            f.or(low, high)
        }
        WordOp::Permute(Permutation::Selectors) => {
            let selectors = c.word().filter(|selectors| selectors & 0x8888 == 0)?;
            let [low, high] = [(a, 0), (b, 4)].map(|(source, first)| {
                let picks = [0, 4, 8, 12]
                    .map(|at| ((selectors >> at) as u8 & 7).checked_sub(first).filter(|&byte| byte < 4));
                if picks == [None; 4] || source == NONE {
                    NONE
                } else {
                    f.push(VectorOp::Bytes(picks), &[source])
                }
            });
            f.or(low, high)
        }
        WordOp::Dot { parts, first, a_signed, b_signed } => (0..u32::from(parts)).fold(c, |sum, part| {
            let bits = 32 / u32::from(parts);
            let (a, b) = (
                f.field(a, part * bits, bits, a_signed),
                f.field(b, (part + u32::from(first)) * 8, 8, b_signed),
            );
            let product = f.mul(a, b);
            f.add(sum, product)
        }),
        WordOp::Widen { shift, signed } => return Some(Outcome::Words(widened(f, a, shift.into(), signed))),
        WordOp::Index { shift, signed } => {
            let index = widened(f, c, shift.into(), signed);
            return Some(Outcome::Words(wide_sum(f, index, [a, b])));
        }
        WordOp::AddCarry => {
            let partial = f.add(a, b);
            let (sum, first) = (f.add(partial, c), f.choose(BELOW, [partial, a], constant(1), NONE));
            return Some(Outcome::Words([sum, f.choose(BELOW, [sum, partial], constant(1), first)]));
        }
        _ => return None,
    }))
}

/// The function of these inputs with this truth table, whose upper half is for where the first is set.
fn by_table(f: &mut Formula, table: u8, inputs: &[Value]) -> Value {
    let Some((&first, rest)) = inputs.split_first() else { return if table & 1 != 0 { ALL } else { NONE } };
    let (clear, set) = (table, table >> (1 << rest.len()));
    let (base, change) = (by_table(f, clear, rest), by_table(f, clear ^ set, rest));
    let change = f.and(first, change);
    f.xor(base, change)
}

fn count_ones(f: &mut Formula, a: Value) -> Value {
    let counts = [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f)].into_iter().fold(
        a,
        |counts, (width, mask)| {
            let upper = f.right(counts, constant(width), false);
            let (upper, lower) = (f.and(upper, constant(mask)), f.and(counts, constant(mask)));
            f.add(upper, lower)
        },
    );
    let total = f.mul(counts, constant(0x0101_0101));
    f.right(total, constant(24), false)
}

/// It is in the exponent of the word as a single, once no rounding can reach the highest bit.
fn leading_zeros(f: &mut Formula, a: Value) -> Value {
    let lower = f.right(a, constant(1), false);
    let sparse = f.and_not(lower, a);
    let single = f.push(VectorOp::IntToSingle, &[sparse]);
    let exponent = f.right(single, constant(23), false);
    let count = f.sub(constant(127 + 31), exponent);
    let count = f.push(VectorOp::Max { signed: true }, &[count, NONE]);
    f.min(count, constant(32), true)
}

fn wide_leading_zeros(f: &mut Formula, [low, high]: Wide) -> Value {
    let [upper, lower] = [high, low].map(|word| leading_zeros(f, word));
    let both = f.add(lower, constant(32));
    f.choose(Test::Equal, [high, NONE], both, upper)
}

/// Given how many bits of its width are above it.
fn highest_bit(f: &mut Formula, above: Value, width: u32, as_shift: bool) -> Value {
    if as_shift {
        f.choose(Test::Equal, [above, constant(width)], ALL, above)
    } else {
        f.sub(constant(width - 1), above)
    }
}

/// The word with its bits flipped, if it is signed and `top` is negative.
fn unlike_sign(f: &mut Formula, word: Value, top: Value, signed: bool) -> Value {
    let sign = if signed { f.right(top, constant(31), true) } else { NONE };
    f.xor(word, sign)
}

fn reversed(f: &mut Formula, a: Value) -> Value {
    let bytes = f.push(VectorOp::Bytes([3, 2, 1, 0].map(Some)), &[a]);
    [(4, 0x0f0f_0f0f), (2, 0x3333_3333), (1, 0x5555_5555)].into_iter().fold(bytes, |word, (width, mask)| {
        let (upper, lower) = (f.right(word, constant(width), false), f.and(word, constant(mask)));
        let (lowered, raised) = (f.and(upper, constant(mask)), f.left(lower, constant(width)));
        f.or(lowered, raised)
    })
}

fn integer(f: &mut Formula, op: IntOp, signed: bool, [a, b, c, d, ..]: [Value; 6]) -> Option<Outcome> {
    Some(Outcome::Word(match op {
        IntOp::Add => f.add(a, b),
        IntOp::Sub => f.sub(a, b),
        IntOp::Mul => f.mul(a, b),
        IntOp::MulAdd => {
            let product = f.mul(a, b);
            f.add(product, c)
        }
        IntOp::MulHigh => wide_product(f, a, b, signed)[1],
        IntOp::MulWide => return Some(Outcome::Words(wide_product(f, a, b, signed))),
        IntOp::Div | IntOp::Rem => {
            let [dividends, divisors] = [a, b].map(|operand| to_doubles(f, operand, signed));
            let quotients = [0, 1].map(|half| {
                let exact = f.push(
                    VectorOp::Float(Arithmetic::Div, Precision::Double),
                    &[dividends[half], divisors[half]],
                );
                f.push(
                    VectorOp::Float(Arithmetic::ToWhole(Rounding::TowardZero), Precision::Double),
                    &[exact],
                )
            });
            let quotient = low_words(f, quotients);
            let product = f.mul(quotient, b);
            let result = if op == IntOp::Rem { f.sub(a, product) } else { quotient };
            f.choose(Test::Equal, [b, NONE], ALL, result)
        }
        IntOp::Abs => f.push(VectorOp::Abs, &[a]),
        IntOp::Min => f.min(a, b, signed),
        IntOp::Max => f.push(VectorOp::Max { signed }, &[a, b]),
        IntOp::ShiftLeft => f.left(a, b),
        IntOp::ShiftRight => f.right(a, b, signed),
        IntOp::CountOnes => count_ones(f, a),
        IntOp::LeadingZeros => leading_zeros(f, a),
        IntOp::HighestBit { as_shift } => {
            let word = unlike_sign(f, a, a, signed);
            let above = leading_zeros(f, word);
            highest_bit(f, above, 32, as_shift)
        }
        IntOp::Reverse => reversed(f, a),
        IntOp::ExtractField => {
            let (at, len) = (f.and(b, constant(0xff)), f.and(c, constant(0xff)));
            let (shifted, len) = (f.right(a, at, signed), f.min(len, constant(32), false));
            let spare = f.sub(constant(32), len);
            let top = f.left(shifted, spare);
            f.right(top, spare, signed)
        }
        IntOp::InsertField => {
            let (at, len) = (f.and(c, constant(0xff)), f.and(d, constant(0xff)));
            let above = f.left(ALL, len);
            let (ones, field) = (f.xor(above, ALL), f.left(a, at));
            let mask = f.left(ones, at);
            let (field, rest) = (f.and(field, mask), f.and_not(mask, b));
            f.or(field, rest)
        }
        _ => return None,
    }))
}

/// A truth value for `a < b`.
fn wide_less(f: &mut Formula, a: Wide, b: Wide, signed: bool) -> Value {
    let (low, high) =
        (f.choose(BELOW, [a[0], b[0]], ALL, NONE), f.choose(Test::Less { signed }, [a[1], b[1]], ALL, NONE));
    f.choose(Test::Equal, [a[1], b[1]], low, high)
}

/// The places of its bits, if the factor is a word with two.
pub fn sparse_factor([low, high]: Wide) -> Option<[u32; 2]> {
    low.word()
        .filter(|word| word.count_ones() == 2 && high == NONE)
        .map(|word| [word.trailing_zeros(), word.ilog2()])
}

fn wide_integer(f: &mut Formula, op: IntOp, signed: bool, operands: [Value; 6]) -> Option<Outcome> {
    let [a, a_high, b, b_high, c, c_high] = operands;
    Some(Outcome::Words(match op {
        IntOp::Add => wide_sum(f, [a, a_high], [b, b_high]),
        IntOp::Sub => {
            let high = f.sub(a_high, b_high);
            [f.sub(a, b), carried(f, high, [a, b], true)]
        }
        IntOp::Mul if let Some(shifts) = sparse_factor([b, b_high]) => {
            let [lower, upper] = shifts.map(|by| {
                let (moved, carried) = (f.left(a_high, constant(by)), f.right(a, constant(32 - by), false));
                [f.left(a, constant(by)), f.or(moved, carried)]
            });
            wide_sum(f, upper, lower)
        }
        IntOp::Mul | IntOp::MulAdd => {
            let [low, high] = wide_product(f, a, b, false);
            let high = [(a, b_high), (a_high, b)].into_iter().fold(high, |sum, (x, y)| {
                let cross = f.mul(x, y);
                f.add(sum, cross)
            });
            if op == IntOp::Mul { [low, high] } else { wide_sum(f, [low, high], [c, c_high]) }
        }
        IntOp::Min | IntOp::Max => {
            let (x, y) = ([a, a_high], [b, b_high]);
            let is_first =
                if op == IntOp::Min { wide_less(f, x, y, signed) } else { wide_less(f, y, x, signed) };
            [f.select(is_first, a, b), f.select(is_first, a_high, b_high)]
        }
        // A distance that wraps below zero is so large that its shift gives nothing.
        IntOp::ShiftLeft => {
            let (rest, beyond) = (f.sub(constant(32), b), f.sub(b, constant(32)));
            let (carried, moved) = (f.right(a, rest, false), f.left(a, beyond));
            let (incoming, high) =
                (if carried == moved { moved } else { f.or(carried, moved) }, f.left(a_high, b));
            [f.left(a, b), f.or(high, incoming)]
        }
        IntOp::ShiftRight => {
            let (rest, beyond) = (f.sub(constant(32), b), f.sub(b, constant(32)));
            let (carried, low) = (f.left(a_high, rest), f.right(a, b, false));
            let (near, far) = (f.or(carried, low), f.right(a_high, beyond, signed));
            let low = match b.word() {
                Some(distance) => {
                    if distance < 32 {
                        near
                    } else {
                        far
                    }
                }
                None => f.choose(BELOW, [b, constant(32)], near, far),
            };
            [low, f.right(a_high, b, signed)]
        }
        IntOp::LeadingZeros => return Some(Outcome::Word(wide_leading_zeros(f, [a, a_high]))),
        IntOp::HighestBit { as_shift } => {
            let words = [a, a_high].map(|word| unlike_sign(f, word, a_high, signed));
            let above = wide_leading_zeros(f, words);
            return Some(Outcome::Word(highest_bit(f, above, 64, as_shift)));
        }
        IntOp::Reverse => [reversed(f, a_high), reversed(f, a)],
        IntOp::CountOnes => {
            let (low, high) = (count_ones(f, a), count_ones(f, a_high));
            return Some(Outcome::Word(f.add(low, high)));
        }
        _ => return None,
    }))
}

fn compare(f: &mut Formula, relation: Relation, int: Int, [a, b, c, d, ..]: [Value; 6]) -> Option<Outcome> {
    let signed = matches!(int, Int::S32 | Int::S64);
    let test = match relation {
        Relation::Equal => Test::Equal,
        Relation::Unequal => Test::Unequal,
        Relation::Less => Test::Less { signed },
        Relation::LessOrEqual => Test::AtMost { signed },
        Relation::Never | Relation::Always => return None,
    };
    Some(match relation {
        _ if matches!(int, Int::U32 | Int::S32) => Outcome::Truth(test, [a, b]),
        Relation::Less => Outcome::Truth(Test::Unequal, [wide_less(f, [a, b], [c, d], signed), NONE]),
        Relation::LessOrEqual => Outcome::Truth(Test::Equal, [wide_less(f, [c, d], [a, b], signed), NONE]),
        _ if b == d => Outcome::Truth(test, [a, c]),
        _ => {
            let (low, high) = (f.xor(a, c), f.xor(b, d));
            Outcome::Truth(test, [f.or(low, high), NONE])
        }
    })
}
