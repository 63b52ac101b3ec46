//! Barriers and warp collectives.

use ir::operation::AtomicOp;
use ir::{BarrierOp, Collective, Kind, Shuffle, Slots, Spaces, Special};
use ptx::{Literal, Operand, Type};

use super::emit::Lowering;
use super::opcode::{Opcode, is_signed, wrong_type};
use super::refusal::{Lowered, refuse};

const WORD: Type = Type::B32;
/// Not PTX: the built-in library of OpenCL C writes a barrier's flags in this way.
const ORDERS: &[(&str, Spaces)] = &[
    ("orders::global", Spaces { global: true, shared: false }),
    ("orders::shared", Spaces { global: false, shared: true }),
    ("orders::none", Spaces { global: false, shared: false }),
];

pub(super) fn barrier(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["cta"]);
    let aligned = op.take("aligned") || op.name == "bar";
    let orders = op.choose(ORDERS).unwrap_or(Spaces::ALL);
    if op.take("warp") && op.take("sync") {
        let members = lowering.sources(operands, &[WORD])?;
        lowering.emit(Kind::Collective(Collective::Sync), &[], &members);
        return Ok(());
    }
    let (kind, outs, operands, truth) = match (op.take("red"), operands) {
        (true, [d, operands @ .., truth]) => {
            let kind =
                op.require(&[("popc", BarrierOp::Count), ("and", BarrierOp::All), ("or", BarrierOp::Any)])?;
            let ty = if kind == BarrierOp::Count { op.require(&[("u32", WORD)])? } else { op.ty()? };
            (kind, lowering.target(d, ty)?, operands, lowering.source(truth, Type::Pred)?[0])
        }
        _ => {
            let kind = op.require(&[("sync", BarrierOp::Sync), ("arrive", BarrierOp::Arrive)])?;
            (kind, Slots::new(), operands, lowering.constant(0))
        }
    };
    let (number, count) = match operands {
        [Operand::Literal(Literal::Int(16..)), ..] => return Err(refuse("there are only 16 barriers")),
        [number] => (number, lowering.constant(0)),
        [number, count] => (number, lowering.source(count, WORD)?[0]),
        _ => return Err(refuse("it has the wrong number of operands")),
    };
    let number = lowering.source(number, WORD)?[0];
    lowering.emit(Kind::Barrier { op: kind, aligned, orders }, &outs, &[number, count, truth]);
    Ok(())
}

pub(super) fn collective(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    let ty = op.ty()?;
    if op.name == "activemask" {
        return lowering.apply(Kind::Special(Special::ActiveLanes), operands, WORD, &[]);
    }
    let (d, operands, members) = match (op.take("sync"), operands) {
        (true, [d, operands @ .., members]) => (d, operands, lowering.source(members, WORD)?),
        // Before Volta, whichever lanes were active took part.
        (false, [d, operands @ ..]) => {
            (d, operands, lowering.results(Kind::Special(Special::ActiveLanes), 1, &[]))
        }
        _ => return Err(refuse("it has the wrong number of operands")),
    };
    let (collective, mut ins) = match op.name {
        "shfl" => {
            use Shuffle::*;
            let mode = op.require(&[("up", Up), ("down", Down), ("bfly", Butterfly), ("idx", Index)])?;
            (Collective::Shuffle(mode), lowering.sources(operands, &[WORD; 3])?)
        }
        "vote" => {
            use Collective::*;
            let vote = op.require(&[("all", All), ("any", Any), ("uni", Same), ("ballot", Ballot)])?;
            (vote, lowering.sources(operands, &[Type::Pred])?)
        }
        "match" if matches!(ty.size(), 4 | 8) => {
            let kind = op.require(&[("any", Collective::MatchAny), ("all", Collective::MatchAll)])?;
            (kind, lowering.sources(operands, &[ty])?)
        }
        "redux" if matches!(ty, Type::U32 | Type::S32 | Type::B32) => {
            use AtomicOp::*;
            let signed = is_signed(ty);
            let (min, max) = (Min { signed }, Max { signed });
            let combine = [("add", Add), ("min", min), ("max", max), ("and", And), ("or", Or), ("xor", Xor)];
            (Collective::Reduce(op.require(&combine)?), lowering.sources(operands, &[WORD])?)
        }
        _ => return Err(wrong_type()),
    };
    ins.resize(3, lowering.constant(0));
    let (mut outs, truth) = lowering.target_pair(d, WORD)?;
    outs.extend(truth);
    lowering.emit(Kind::Collective(collective), &outs, &[members, ins].concat());
    Ok(())
}
