//! The vector templates for 64-bit integers whose words are interleaved, as those of doubles are.
//!
//! Interleaving costs about as much as a sum does word by word. So a product or a quotient starts it, and the
//! cheaper operations keep it up.

use ir::Kind;
use ir::code::Step;
use ir::operation::{Int, IntOp, Operation, WordOp};

use super::compute::define_vectors;
use super::formula::{ALL, Formula, NONE, Outcome, Value};
use super::integers::sparse_factor;
use super::state::Compiler;
use crate::masm::{Arithmetic, Input, Precision, VectorOp, WideOp};

const fn wide(number: u64) -> Value {
    Value::Same(Input::Constant(number))
}

fn on_wides(f: &mut Formula, op: WideOp, inputs: &[Value]) -> Value {
    f.push(VectorOp::Wide(op), inputs)
}

/// Whether the operation's result is interleaved, given whether an operand is.
pub fn interleaves(operation: Operation, has_pair: bool) -> bool {
    use IntOp::*;
    match operation {
        Operation::Int(Mul | MulAdd | MulHigh | Div | Rem | Abs, Int::U64 | Int::S64) => true,
        Operation::Int(Add | Sub | Min | Max | ShiftLeft | ShiftRight, Int::U64 | Int::S64) => has_pair,
        _ => false,
    }
}

pub fn template(f: &mut Formula, operation: Operation, operands: [Value; 6]) -> Option<Outcome> {
    let (Operation::Int(op, int), [a, a_high, b, b_high, c, c_high]) = (operation, operands) else {
        return None;
    };
    let has_pair = [[a, a_high], [b, b_high]].into_iter().any(|words| f.doubles_behind(words).is_some());
    let shifts = op == IntOp::Mul && sparse_factor([b, b_high]).is_some();
    if !f.has_wides || !interleaves(operation, has_pair) || shifts && !has_pair {
        return None;
    }
    // The operands that an operation lacks are zeros, so a shift's distance is extended.
    let ([a, b, c], signed) =
        ([[a, a_high], [b, b_high], [c, c_high]].map(|words| f.join(words)), int == Int::S64);
    let results = [0, 1].map(|half| {
        let (a, b, c) = (a[half], b[half], c[half]);
        let simple = match op {
            IntOp::MulAdd => {
                let product = on_wides(f, WideOp::Mul, &[a, b]);
                return on_wides(f, WideOp::Add, &[product, c]);
            }
            IntOp::MulHigh => return upper_product(f, [a, b], signed),
            IntOp::Div | IntOp::Rem => return divide(f, [a, b], signed, op == IntOp::Rem),
            IntOp::Abs => return on_wides(f, WideOp::Abs, &[a]),
            IntOp::Add => WideOp::Add,
            IntOp::Sub => WideOp::Sub,
            IntOp::Mul => WideOp::Mul,
            IntOp::Min => WideOp::Min { signed },
            IntOp::Max => WideOp::Max { signed },
            IntOp::ShiftLeft => WideOp::ShiftLeft,
            _ => WideOp::ShiftRight { signed },
        };
        on_wides(f, simple, &[a, b])
    });
    Some(Outcome::Words(f.part(results)))
}

/// All ones where it is negative.
fn sign(f: &mut Formula, a: Value) -> Value {
    on_wides(f, WideOp::ShiftRight { signed: true }, &[a, wide(63)])
}

fn upper_word(f: &mut Formula, a: Value) -> Value {
    match a {
        Value::Same(Input::Constant(number)) => wide(number >> 32),
        _ => on_wides(f, WideOp::ShiftRight { signed: false }, &[a, wide(32)]),
    }
}

fn upper_product(f: &mut Formula, [a, b]: [Value; 2], signed: bool) -> Value {
    let product_plus = |f: &mut Formula, factors: [Value; 2], more| {
        let product = f.push(VectorOp::EvenProducts { signed: false }, &factors);
        on_wides(f, WideOp::Add, &[product, more])
    };
    let (a_high, b_high) = (upper_word(f, a), upper_word(f, b));
    let lowest = f.push(VectorOp::EvenProducts { signed: false }, &[a, b]);
    let carry = upper_word(f, lowest);
    let first = product_plus(f, [a_high, b], carry);
    let rest = f.and(first, wide(u32::MAX.into()));
    let second = product_plus(f, [a, b_high], rest);
    let carries = [first, second].map(|sum| upper_word(f, sum));
    let carries = on_wides(f, WideOp::Add, &carries);
    let unsigned = product_plus(f, [a_high, b_high], carries);
    [[a, b], [b, a]].into_iter().filter(|_| signed).fold(unsigned, |sum, [one, other]| {
        let is_negative = sign(f, one);
        let excess = f.and(is_negative, other);
        on_wides(f, WideOp::Sub, &[sum, excess])
    })
}

/// Two estimates in doubles, each a little low, leave a remainder below twice the divisor.
fn divide(f: &mut Formula, [a, b]: [Value; 2], signed: bool, wants_remainder: bool) -> Value {
    const ALMOST_ONE: f64 = 1.0 - 4.0 * f64::EPSILON;
    const LEAST: WideOp = WideOp::Min { signed: false };
    let on_doubles = |op| VectorOp::Float(op, Precision::Double);
    let [mut rest, divisor] = [a, b].map(|it| if signed { on_wides(f, WideOp::Abs, &[it]) } else { it });
    let size = on_wides(f, WideOp::ToDouble { signed: false }, &[divisor]);
    let inverse = f.push(on_doubles(Arithmetic::Div), &[wide(ALMOST_ONE.to_bits()), size]);
    let estimates = [(); 2].map(|()| {
        let size = on_wides(f, WideOp::ToDouble { signed: false }, &[rest]);
        let estimate = f.push(on_doubles(Arithmetic::Mul), &[size, inverse]);
        let estimate = on_wides(f, WideOp::FromDouble { signed: false }, &[estimate]);
        let taken = on_wides(f, WideOp::Mul, &[estimate, divisor]);
        rest = on_wides(f, WideOp::Sub, &[rest, taken]);
        estimate
    });
    let less = on_wides(f, WideOp::Sub, &[rest, divisor]);
    let mut result = on_wides(f, LEAST, &[rest, less]);
    if !wants_remainder {
        let taken = f.xor(rest, result);
        let (last, sum) = (on_wides(f, LEAST, &[taken, wide(1)]), on_wides(f, WideOp::Add, &estimates));
        result = on_wides(f, WideOp::Add, &[sum, last]);
    }
    if signed {
        let signs = if wants_remainder { a } else { f.xor(a, b) };
        let is_negative = sign(f, signs);
        let flipped = f.xor(result, is_negative);
        result = on_wides(f, WideOp::Sub, &[flipped, is_negative]);
    }
    let is_some = on_wides(f, LEAST, &[b, wide(1)]);
    let by_zero = on_wides(f, WideOp::Add, &[is_some, ALL]);
    f.or(result, by_zero)
}

/// Logic on 64 bits is a step for each word. Does both at once, if an operand is interleaved.
pub fn on_both_words(compiler: &mut Compiler, step: &Step, operation: Operation) -> Option<()> {
    let op = match operation {
        Operation::Copy | Operation::Word(WordOp::Or) => VectorOp::Or,
        Operation::Word(WordOp::And) => VectorOp::And,
        Operation::Word(WordOp::Xor | WordOp::Not) => VectorOp::Xor,
        _ => return None,
    };
    let next = compiler.next_step().filter(|next| next.kind == Kind::Compute(operation))?;
    let pairs: Vec<_> = (0..step.in_count.into()).map(|at| [step, next].map(|it| it.rows.ins[at])).collect();
    let outs = [step, next].map(|it| it.rows.outs[0]);
    let is_interleaved =
        |&pair: &[_; 2]| compiler.shape(pair[0]).is_none() && compiler.pair_of(pair[0]) == Some(pair);
    // An upper word of zeros is worth knowing of.
    let clears = op == VectorOp::And && pairs.iter().any(|pair| compiler.constant_of(pair[1]) == Some(0));
    if clears
        || outs[0] == outs[1]
        || pairs.iter().any(|it| it[1] == outs[0])
        || !pairs.iter().any(is_interleaved)
    {
        return None;
    }
    compiler.take_next();
    let f = &mut Formula::default();
    let mut operands = [[if operation == Operation::Copy { NONE } else { ALL }; 2]; 2];
    for (operand, pair) in operands.iter_mut().zip(pairs) {
        let words = pair.map(|row| compiler.value(f, row));
        *operand = f.join(words);
    }
    let results = [0, 1].map(|half| f.push(op, &operands.map(|operand| operand[half])));
    let words = f.part(results);
    define_vectors(compiler, f, &outs, &words).expect("logic needs few temporaries");
    Some(())
}
