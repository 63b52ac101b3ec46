//! What an atomic operation leaves in memory ("atom").

use super::float::narrow_lane;
use crate::operation::{AtomicOp, FloatOp, Format, Modes};

/// All values are `size` bytes, zero-extended. The result may have other bits above those.
/// In global memory, unlike shared memory, adding singles flushes subnormals.
#[inline(always)]
pub fn apply(op: AtomicOp, size: u8, global: bool, old: u64, a: u64, b: u64) -> u64 {
    let less = |signed: bool, x: u64, y: u64| {
        let flip = u64::from(signed) << (size * 8 - 1);
        x ^ flip < y ^ flip
    };
    let single = |bits: u64| f32::from_bits(bits as u32);
    match op {
        AtomicOp::Add => old.wrapping_add(a),
        AtomicOp::Min { signed } if less(signed, a, old) => a,
        AtomicOp::Max { signed } if less(signed, old, a) => a,
        AtomicOp::And => old & a,
        AtomicOp::Or => old | a,
        AtomicOp::Xor => old ^ a,
        AtomicOp::Increment if old >= a => 0,
        AtomicOp::Increment => old + 1,
        AtomicOp::Decrement if old == 0 || old > a => a,
        AtomicOp::Decrement => old - 1,
        AtomicOp::Exchange => a,
        AtomicOp::CompareExchange if old == a => b,
        AtomicOp::Min { .. } | AtomicOp::Max { .. } | AtomicOp::CompareExchange => old,
        AtomicOp::AddFloat(format) => add_float(format, size, global, old, a),
        AtomicOp::MinFloat(Format::Single) => single(old).min(single(a)).to_bits().into(),
        AtomicOp::MaxFloat(Format::Single) => single(old).max(single(a)).to_bits().into(),
        AtomicOp::MinFloat(Format::Double) => f64::from_bits(old).min(f64::from_bits(a)).to_bits(),
        AtomicOp::MaxFloat(Format::Double) => f64::from_bits(old).max(f64::from_bits(a)).to_bits(),
        AtomicOp::MinFloat(format) => on_halves(FloatOp::Min { keep_nan: false }, format, size, old, a),
        AtomicOp::MaxFloat(format) => on_halves(FloatOp::Max { keep_nan: false }, format, size, old, a),
    }
}

#[inline(always)]
fn add_float(format: Format, size: u8, global: bool, old: u64, a: u64) -> u64 {
    use super::float::{canonical, flush, with_payload};
    let single = |bits: u64| flush(f32::from_bits(bits as u32), global);
    match format {
        Format::Double => {
            let [old, a] = [old, a].map(f64::from_bits);
            with_payload(old + a, [old, a]).to_bits()
        }
        Format::Single => {
            let sum = |at: u8| canonical(flush(single(old >> at) + single(a >> at), global)).to_bits();
            u64::from(sum(0)) | if size == 8 { u64::from(sum(32)) << 32 } else { 0 }
        }
        _ => on_halves(FloatOp::Add, format, size, old, a),
    }
}

fn on_halves(op: FloatOp, format: Format, size: u8, old: u64, a: u64) -> u64 {
    let half = |at: u8| {
        let operands = [(old >> at) as u32, (a >> at) as u32, 0];
        u64::from(narrow_lane(op, format, Modes::default(), operands)) << at
    };
    (0..8 * size).step_by(16).map(half).sum()
}
