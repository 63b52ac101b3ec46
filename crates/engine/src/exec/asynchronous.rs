//! The steps of asynchronous copies, mbarriers and clusters, each sent to its module.

use super::{Flow, Runner};
use crate::asynchrony::{AsyncOp, Misuse, Target};
use crate::code::Step;
use crate::{Address, FaultKind, LaneMask};

pub(super) fn misuse(misuse: Misuse) -> FaultKind {
    FaultKind::Misuse(Box::new(misuse))
}

impl Runner<'_, '_> {
    #[inline(never)]
    pub(super) fn asynchronous(&mut self, step: &Step, op: AsyncOp) -> Flow {
        let outcome = match op {
            AsyncOp::InFlight { .. } | AsyncOp::Commit(_) | AsyncOp::Wait { .. } => Ok(Flow::Next),
            AsyncOp::CheckSourceSize(size) => self.check_source_size(step, size),
            AsyncOp::MapToBlock => self.map_to_block(step),
            AsyncOp::RankOf => Ok(self.rank_of(step)),
            _ if self.block.cluster.is_none() => {
                let text = "a function that the debugger calls can't use mbarriers, clusters or bulk copies";
                Err(self.fail(FaultKind::Unsupported(text.to_owned()), self.path.lanes))
            }
            AsyncOp::Mbarrier { op, ordered } => self.mbarrier(step, op, ordered),
            AsyncOp::ClusterArrive { ordered } => self.arrive_in_cluster(ordered),
            AsyncOp::ClusterWait => Ok(self.wait_for_cluster()),
            AsyncOp::Corner => Ok(self.note_corner(step)),
            AsyncOp::Plan(bulk) => self.plan_copies(step, bulk),
            AsyncOp::NextPiece => Ok(self.next_piece(step)),
        };
        outcome.unwrap_or_else(|stopped| stopped)
    }

    fn check_source_size(&mut self, step: &Step, size: u8) -> Result<Flow, Flow> {
        let counts = self.row(step.rows.ins[0]);
        let wrong = self.path.lanes.filter(|lane| counts.0[lane] > size.into());
        if wrong.is_empty() {
            return Ok(Flow::Next);
        }
        let text =
            format!("a copy of {size} bytes is told to read {}", counts.0[wrong.first()].cast_signed());
        Err(self.bad_operand(text, wrong))
    }

    pub(super) fn bad_operand(&mut self, text: String, lanes: LaneMask) -> Flow {
        self.fail(misuse(Misuse::Operand(text)), lanes)
    }

    pub(super) fn target(&self, address: Address) -> Target {
        Target { address, object: self.cx.launched.object_at(self.cx.memory, address) }
    }
}
