//! Division of words by a uniform divisor. One scalar division gives its inverse, and the lanes multiply by that.

use ir::code::Step;
use ir::operation::{Int, IntOp, Operation};

use super::compute::define_vectors;
use super::formula::{Formula, constant, splat};
use super::integers::wide_product;
use super::state::Compiler;
use crate::masm::Register::{A, B, C};
use crate::masm::{Condition, ScalarOp, VectorOp, Width};
use crate::scratch::in_scratch;

pub fn by_inverse(compiler: &mut Compiler, step: &Step, operation: Operation) -> Option<()> {
    let Operation::Int(op @ (IntOp::Div | IntOp::Rem), int @ (Int::U32 | Int::S32)) = operation else {
        return None;
    };
    let ([dividend, divisor, ..], signed) = (step.rows.ins, int == Int::S32);
    if !compiler.is_uniform(divisor) || compiler.is_uniform(dividend) {
        return None;
    }
    let [size, inverse, divisor_sign, by_zero] = [0, 4, 8, 12].map(|at| in_scratch!(data).plus(at));
    compiler.load_scalar(B, divisor);
    let masm = &mut compiler.masm;
    if signed {
        masm.load_truth((Condition::Less { signed }, Width::Word, B.into(), 0.into()), C);
        masm.store(Width::Word, divisor_sign, C.into());
        masm.operate(ScalarOp::Xor, Width::Word, B.into(), C.into());
        masm.operate(ScalarOp::Sub, Width::Word, B.into(), C.into());
    }
    masm.load_truth((Condition::Equal, Width::Word, B.into(), 0.into()), C);
    masm.store(Width::Word, by_zero, C.into());
    masm.operate(ScalarOp::Or, Width::Word, B.into(), C.into());
    masm.store(Width::Word, size, B.into());
    masm.load(Width::Word, A, u32::MAX.into());
    masm.divide(B);
    masm.store(Width::Word, inverse, A.into());

    // The estimate is right, or one too low.
    let f = &mut Formula::default();
    let given = compiler.value(f, dividend);
    let positive = if signed { f.push(VectorOp::Abs, &[given]) } else { given };
    let estimate = wide_product(f, positive, splat(inverse), false)[1];
    let taken = f.mul(estimate, splat(size));
    let rest = f.sub(positive, taken);
    let less = f.sub(rest, splat(size));
    let mut result = f.min(rest, less, false);
    if op == IntOp::Div {
        let excess = f.xor(rest, result);
        let last = f.min(excess, constant(1), false);
        result = f.add(estimate, last);
    }
    if signed {
        let sign = f.right(given, constant(31), true);
        let sign = if op == IntOp::Div { f.xor(sign, splat(divisor_sign)) } else { sign };
        let flipped = f.xor(result, sign);
        result = f.sub(flipped, sign);
    }
    let result = f.or(result, splat(by_zero));
    define_vectors(compiler, f, &step.rows.outs[..1], &[result])
}
