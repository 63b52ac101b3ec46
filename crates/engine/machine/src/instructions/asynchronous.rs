//! The steps of asynchronous copies, mbarriers and clusters, each sent to its module.

use ir::asynchrony::AsyncOp;
use ir::code::Step;

use crate::fault::FaultKind;
use crate::instructions::{bulk, cluster_barrier, mbarrier, remote};
use crate::misuse::WrongOperand;
use crate::observer::Observer;
use crate::runner::{Flow, Runner};

#[inline(never)]
pub(crate) fn asynchronous(
    runner: &mut Runner,
    observer: &mut impl Observer,
    step: &Step,
    op: AsyncOp,
) -> Flow {
    let outcome = match op {
        AsyncOp::InFlight { .. } | AsyncOp::Commit(_) | AsyncOp::Wait { .. } => Ok(Flow::Next),
        AsyncOp::CheckSourceSize(size) => check_source_size(runner, step, size),
        AsyncOp::MapToBlock => remote::map_to_block(runner, step),
        AsyncOp::RankOf => Ok(remote::rank_of(runner, step)),
        _ if runner.block.cluster.is_none() => {
            let text = "a function that the debugger calls can't use mbarriers, clusters or bulk copies";
            Err(runner.fail(FaultKind::Unsupported(text.to_owned()), runner.path.lanes))
        }
        AsyncOp::Mbarrier { op, ordered } => mbarrier::mbarrier(runner, observer, step, op, ordered),
        AsyncOp::ClusterArrive { ordered } => cluster_barrier::arrive_in_cluster(runner, observer, ordered),
        AsyncOp::ClusterWait => Ok(cluster_barrier::wait_for_cluster(runner, observer)),
        AsyncOp::Corner => Ok(bulk::note_corner(runner, step)),
        AsyncOp::Plan(bulk) => bulk::plan_copies(runner, step, bulk),
        AsyncOp::NextPiece => Ok(bulk::next_piece(runner, observer, step)),
    };
    outcome.unwrap_or_else(|stopped| stopped)
}

fn check_source_size(runner: &mut Runner, step: &Step, size: u8) -> Result<Flow, Flow> {
    let counts = runner.row(step.rows.ins[0]);
    let wrong = runner.path.lanes.filter(|lane| counts.0[lane] > size.into());
    if wrong.is_empty() {
        return Ok(Flow::Next);
    }
    let read = counts.0[wrong.first()].cast_signed();
    Err(runner.fail(WrongOperand::SourceSize { size, read }.into(), wrong))
}
