//! A thread's side of its cluster's barrier, and of any wait that other blocks may end.

use crate::misuse::WrongOperand;
use crate::observer::Observer;
use crate::runner::{Flow, Runner};
use crate::warp::Wait;

/// A wait has failed in all lanes, so others must run before it can succeed.
pub fn give_way(runner: &mut Runner) -> Flow {
    runner.block.cluster().note_failed_wait(runner.warp.number);
    runner.park(Wait::Yielded)
}

pub(crate) fn arrive_in_cluster(
    runner: &mut Runner,
    observer: &mut impl Observer,
    ordered: bool,
) -> Result<Flow, Flow> {
    let (lanes, warp, cluster) = (runner.path.lanes, runner.warp.number as usize, runner.block.cluster());
    let member = &mut cluster.members[cluster.rank];
    let twice = lanes & (member.arrived[warp] | member.released[warp]);
    if !twice.is_empty() {
        return Err(runner.fail(WrongOperand::SecondClusterArrival.into(), twice));
    }
    member.arrived[warp] |= lanes;
    cluster.signal();
    observer.arrived_in_cluster(runner, ordered);
    Ok(Flow::Next)
}

/// The step is repeated until the phase is over.
pub(crate) fn wait_for_cluster(runner: &mut Runner, observer: &mut impl Observer) -> Flow {
    let (lanes, warp, cluster) = (runner.path.lanes, runner.warp.number as usize, runner.block.cluster());
    let member = &mut cluster.members[cluster.rank];
    if !member.released[warp].covers(lanes) {
        return give_way(runner);
    }
    member.released[warp] &= !lanes;
    member.waited = cluster.phase;
    observer.waited_for_cluster(runner);
    Flow::Next
}
