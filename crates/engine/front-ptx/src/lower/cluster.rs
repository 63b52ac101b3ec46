//! Clusters' registers, barrier and addresses, and the election of one lane.

use ir::address::SHARED_WINDOW;
use ir::asynchrony::{AsyncOp, ClusterValue};
use ir::operation::{Int, IntOp, Operation, Relation};
use ir::{Collective, Kind, Slots, Special};
use ptx::{Operand, Type};

use super::emit::Lowering;
use super::opcode::Opcode;
use super::refusal::{Lowered, exactly};

const WORD: Type = Type::B32;
const EQUAL: Operation = Operation::CompareInt(Relation::Equal, Int::U32);

/// `name` has no `%`.
pub(super) fn cluster_register(lowering: &mut Lowering, name: &str) -> Option<Slots> {
    let value = match name.split_once('.') {
        Some((vector, axis)) => {
            let value = match vector {
                "clusterid" => ClusterValue::Position,
                "nclusterid" => ClusterValue::Count,
                "cluster_ctaid" => ClusterValue::BlockPosition,
                "cluster_nctaid" => ClusterValue::Size,
                _ => return None,
            };
            let Some(axis) = ["x", "y", "z"].iter().position(|name| *name == axis) else {
                return (axis == "w").then(|| lowering.constant_words(0, 1));
            };
            value(axis as u8)
        }
        None if name == "cluster_ctarank" => ClusterValue::Rank,
        None if name == "cluster_nctarank" => ClusterValue::Blocks,
        None if name == "is_explicit_cluster" => ClusterValue::IsExplicit,
        None => return None,
    };
    Some(lowering.results(Kind::Special(Special::Cluster(value)), 1, &[]))
}

pub(super) fn cluster_barrier(lowering: &mut Lowering, op: &mut Opcode) -> Lowered {
    op.ignore(&["cluster", "aligned", "release", "acquire"]);
    let arrive = AsyncOp::ClusterArrive { ordered: !op.take("relaxed") };
    lowering.emit(Kind::Async(op.require(&[("arrive", arrive), ("wait", AsyncOp::ClusterWait)])?), &[], &[]);
    Ok(())
}

/// `mapa` and `getctarank`. The low word says the same in a shared address and in a generic one.
pub(super) fn cluster_address(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["shared::cluster"]);
    let ty = op.require(&[("u32", Type::U32), ("u64", Type::U64)])?;
    if op.name == "getctarank" {
        return lowering.apply(Kind::Async(AsyncOp::RankOf), operands, WORD, &[WORD]);
    }
    let [d, address, rank] = exactly(operands)?;
    let (mut address, rank) = (lowering.source(address, ty)?, lowering.source(rank, WORD)?[0]);
    address[0] = lowering.results(Kind::Async(AsyncOp::MapToBlock), 1, &[address[0], rank])[0];
    lowering.assign(d, ty, &address)
}

/// `isspacep.shared::cluster`
pub(super) fn in_cluster(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["shared::cluster"]);
    let [d, address] = exactly(operands)?;
    let sides = [lowering.source(address, Type::U64)?[1], lowering.constant(SHARED_WINDOW)];
    let holds = lowering.word(EQUAL, &sides);
    lowering.assign(d, Type::Pred, &[holds])
}

/// The lowest lane of the mask wins, so one mask always gives one leader.
pub(super) fn elect(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.require(&[("sync", ())])?;
    let [d, members] = exactly(operands)?;
    let (members, yes) = (lowering.source(members, WORD)?[0], lowering.constant(u32::MAX));
    let present = lowering.results(Kind::Collective(Collective::Ballot), 1, &[members, yes, yes, yes])[0];
    let reversed = lowering.word(Operation::Int(IntOp::Reverse, Int::U32), &[present]);
    let (leader, is_leader) = lowering.target_pair(d, WORD)?;
    lowering.compute(Operation::Int(IntOp::LeadingZeros, Int::U32), &leader, &[reversed]);
    let lane = lowering.results(Kind::Special(Special::Lane), 1, &[])[0];
    is_leader.inspect(|&truth| lowering.compute(EQUAL, &[truth], &[lane, leader[0]]));
    Ok(())
}

pub(super) fn grid_dependency(lowering: &mut Lowering, op: &mut Opcode) -> Lowered {
    const PROBES: &[(&str, ir::Probe)] =
        &[("wait", ir::Probe::AwaitDependencies), ("launch_dependents", ir::Probe::TriggerDependents)];
    lowering.emit(Kind::Probe(op.require(PROBES)?), &[], &[]);
    Ok(())
}
