//! `wgmma`. Each warp of a warpgroup loads its operands and computes its own 16 rows at once.
//! The race check keeps those loads in flight until `wgmma.wait_group`.

use ir::address::SHARED_WINDOW;
use ir::asynchrony::Queue;
use ir::matrix::{Described, Element, MatrixOp, Movement, Product};
use ir::operation::{Int, IntOp, Operation, WordOp};
use ir::{BarrierOp, Kind, Slots, Space, Special};
use ptx::{Literal, Operand, Type};

use super::emit::Lowering;
use super::mma::wrong_shape;
use super::opcode::Opcode;
use super::refusal::{Lowered, exactly, refuse};
use super::{copies, integer, mma};

/// The first of the barriers that PTX can't name. Each warpgroup has one.
const WARPGROUP_BARRIERS: u32 = 16;

fn immediate(operand: &Operand, allowed: std::ops::RangeInclusive<i64>) -> Lowered<i64> {
    match operand {
        Operand::Literal(Literal::Int(value)) if allowed.contains(&value.cast_signed()) => {
            Ok(value.cast_signed())
        }
        _ => Err(refuse(format!("it needs a constant from {} to {}", allowed.start(), allowed.end()))),
    }
}

pub(super) fn warpgroup_matrix(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["sync", "aligned"]);
    if op.take("mma_async") {
        multiply_in_warpgroup(lowering, op, operands)?;
    } else if op.take("commit_group") {
        copies::commit_group(lowering, Queue::Matrix);
    } else if op.take("wait_group") {
        let [pending] = exactly(operands)?;
        copies::wait_group(lowering, Queue::Matrix, immediate(pending, 0..=i32::MAX.into())? as u32, false);
        meet_warpgroup(lowering);
    } else {
        op.require(&[("fence", ())])?;
        copies::probe(lowering, ir::Probe::MatrixFence, &[]);
    }
    Ok(())
}

/// A GPU runs the product for all four warps together. Kernels rely on that when they let one
/// thread, after its own wait, hand the operands' memory back to a producer.
fn meet_warpgroup(lowering: &mut Lowering) {
    let warp = lowering.results(Kind::Special(Special::Warp), 1, &[])[0];
    let [first, threads, none] = [WARPGROUP_BARRIERS, 128, 0].map(|value| lowering.constant(value));
    let group = lowering.extract(warp, 2, 3, false);
    let number = integer::int_value(lowering, IntOp::Add, Int::U32, &[&[group, first]])[0];
    lowering.emit(
        Kind::Barrier { op: BarrierOp::Sync, aligned: true, orders: ir::Spaces::ALL },
        &[],
        &[number, threads, none],
    );
}

fn multiply_in_warpgroup(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    let ([m, n, k], sums) = (op.extents()?, op.element()?);
    let types = [sums, op.element()?, op.element()?, sums];
    let product = op.product([16, n, k], types)?;
    if m != 64 || k * product.a.bits() != 256 || product.a == Element::Double {
        return Err(wrong_shape());
    }
    if !lowering.tables.is_described {
        return Err(refuse("it needs `.target sm_90a`; build with `-arch=sm_90a`"));
    }
    let wrong_count = || refuse("it has the wrong number of operands");
    let ([d, a, b, gate], rest) = operands.split_first_chunk().ok_or_else(wrong_count)?;
    let in_registers = matches!(a, Operand::Vector(_));
    let (scales, transposes) =
        rest.split_at_checked(if product.a.is_int() { 0 } else { 2 }).ok_or_else(wrong_count)?;
    let [a_transposed, b_transposed] = match (product.a.bits(), in_registers, transposes) {
        (16, false, [a, b]) => [immediate(a, 0..=1)? == 1, immediate(b, 0..=1)? == 1],
        (16, true, [b]) => [false, immediate(b, 0..=1)? == 1],
        (bits, _, []) if bits != 16 => [false; 2],
        _ => return Err(wrong_count()),
    };
    let words = product.words();
    let mut ins = match in_registers {
        true => mma::fragment(lowering, a, product.a, words[0])?,
        false => described(lowering, a, Described { columns: None, transposed: a_transposed }, words[0])?,
    };
    if scales.iter().map(|scale| immediate(scale, -1..=1)).product::<Lowered<i64>>()? < 0 {
        let bits = product.a.bits();
        let signs = lowering.constant((0..32).step_by(bits).map(|at| 1 << (at + bits - 1)).sum());
        ins.iter_mut().for_each(|word| *word = lowering.word(Operation::Word(WordOp::Xor), &[*word, signs]));
    }
    ins.extend(described(
        lowering,
        b,
        Described { columns: Some(product.columns), transposed: b_transposed },
        words[1],
    )?);
    let outs = mma::fragment_target(lowering, d, sums, words[3])?;
    ins.extend_from_slice(&outs);
    ins.extend(lowering.source(gate, Type::Pred)?);
    lowering.emit(Kind::Matrix(MatrixOp::Multiply(Product { gated: true, ..product })), &outs, &ins);
    Ok(())
}

/// Loads the tiles of a factor that a descriptor names, four at a time.
fn described(lowering: &mut Lowering, operand: &Operand, factor: Described, count: usize) -> Lowered<Slots> {
    let (descriptor, window) = (lowering.source(operand, Type::B64)?, lowering.constant(SHARED_WINDOW));
    let mut tiles = Slots::new();
    for low in lowering.results(Kind::Matrix(MatrixOp::Locate(factor)), count.div_ceil(4), &descriptor) {
        let lines = copies::read_in_flight(lowering, Queue::Matrix, (Space::Shared, &[low, window]), 16);
        tiles.extend(mma::moved(lowering, Movement::ToTiles { transposed: factor.transposed }, &lines));
    }
    tiles.truncate(count);
    Ok(tiles)
}
