//! Distributed shared memory: addresses in other blocks of the cluster, and accesses to them.
//!
//! Such an address lies in no slot, so every quick path turns it down. The block then trades shared
//! memory with its peer for one step, and makes an ordinary access.

use std::mem::swap;

use ir::address::{PLACE, RANK_SHIFT, RANKS, REMOTE, SHARED_SLOT_BITS, SHARED_WINDOW};
use ir::asynchrony::ClusterValue;
use ir::code::Step;
use ir::simd::{Portable, Row};
use ir::{Address, Kind, LaneMask, Space, Transfer};

use crate::block::BlockData;
use crate::fault::FaultKind;
use crate::misuse::WrongOperand;
use crate::misuse::{Absence, Misuse, misuse};
use crate::observer::Observer;
use crate::runner::{Flow, Runner};
use crate::warp::{Path, Wait};

pub(crate) fn shared_address(low: u32) -> Address {
    Address::join(low, SHARED_WINDOW)
}

impl BlockData {
    /// The shared memory of a block of the cluster, whether or not it has exited.
    pub(crate) fn shared_of(&self, rank: usize) -> Option<&[u8]> {
        let member = self.cluster.as_ref()?.members.get(rank)?;
        Some(member.block.as_ref().map_or(&*self.shared, |peer| &peer.data.shared))
    }

    pub(crate) fn shared_of_mut(&mut self, rank: usize) -> &mut [u8] {
        let peer = self.cluster.as_mut().and_then(|cluster| cluster.members[rank].block.as_mut());
        peer.map_or(&mut *self.shared, |peer| &mut peer.data.shared)
    }

    /// The block whose shared memory is in `shared` now.
    pub fn host(&self) -> u64 {
        self.cluster.as_ref().map_or(self.index, |cluster| cluster.members[cluster.host].index)
    }

    /// The address that this block uses for a place in what is in `shared` now.
    pub(crate) fn hosted(&self, address: Address) -> Address {
        let visited = self
            .cluster
            .as_ref()
            .filter(|cluster| cluster.host != cluster.rank && address.space() == Space::Shared);
        visited.map_or(address, |cluster| {
            shared_address(REMOTE | (cluster.host as u32) << RANK_SHIFT | address.low())
        })
    }

    /// Doing it again undoes it.
    fn trade_shared(&mut self, observer: &mut impl Observer, rank: usize) {
        let Some(cluster) = &mut self.cluster else { return };
        let Some(peer) = &mut cluster.members[rank].block else { return };
        cluster.host = if cluster.host == rank { cluster.rank } else { rank };
        swap(&mut self.shared, &mut peer.data.shared);
        observer.traded_shared(&mut peer.data.observer);
    }
}

fn cluster_value(runner: &Runner, value: ClusterValue) -> u32 {
    runner.cx.launched.launch.cluster_value(runner.block.position, value)
}

/// The rank of the block that an address points into, and the address that that block uses.
pub fn owner(runner: &Runner, address: Address) -> (usize, Address) {
    let (rank, own) = (address.split_rank(), runner.block.cluster.as_ref().map_or(0, |cluster| cluster.rank));
    (rank.0.unwrap_or(own), rank.1)
}

/// A rank beyond the cluster is a fault only when the address is used.
pub(crate) fn mapped(runner: &Runner, address: u32, rank: u32) -> Result<u32, FaultKind> {
    let place = shared_address(address).split_rank().1.low();
    match rank {
        _ if rank == cluster_value(runner, ClusterValue::Rank) => Ok(place),
        RANKS.. => Ok(REMOTE | (RANKS - 1) << RANK_SHIFT),
        _ if place <= PLACE => Ok(REMOTE | rank << RANK_SHIFT | place),
        _ => Err(FaultKind::Unsupported(format!(
            "other blocks of a cluster can reach only a kernel's first {} shared variables",
            PLACE >> SHARED_SLOT_BITS
        ))),
    }
}

pub(crate) fn map_to_block(runner: &mut Runner, step: &Step) -> Result<Flow, Flow> {
    let (mut addresses, ins) = (Row::ZERO, &step.rows.ins);
    for lane in runner.path.lanes.lanes() {
        let address = mapped(runner, runner.row(ins[0]).0[lane], runner.row(ins[1]).0[lane]);
        addresses.0[lane] = address.map_err(|limit| runner.fail(limit, LaneMask::only(lane)))?;
    }
    runner.set(step.rows.outs[0], &addresses);
    Ok(Flow::Next)
}

pub(crate) fn rank_of(runner: &mut Runner, step: &Step) -> Flow {
    let (addresses, own) = (runner.row(step.rows.ins[0]), cluster_value(runner, ClusterValue::Rank));
    let rank = |lane: usize| shared_address(addresses.0[lane]).split_rank().0.map_or(own, |rank| rank as u32);
    runner.set(step.rows.outs[0], &Row::from_fn(rank));
    Flow::Next
}

/// Why the shared memory of the block of this rank can't be used, if it can't.
pub fn absence(runner: &Runner, (rank, address): (usize, Address)) -> Option<FaultKind> {
    let members = &runner.block.cluster.as_ref()?.members;
    let Some(member) = members.get(rank) else {
        return Some(
            WrongOperand::Rank { rank, or_more: rank as u32 == RANKS - 1, blocks: members.len() }.into(),
        );
    };
    let block = runner.cx.launched.launch.grid.point_at(member.index);
    let absent = || Misuse::AbsentBlock { target: runner.target(address), block, absence: Absence::Exited };
    member.has_exited.then(|| misuse(absent()))
}

/// Makes an access that some lanes send to other blocks, for the lanes of one block at a time.
/// `None` if none does.
#[inline(never)]
pub(crate) fn reach_peers(
    runner: &mut Runner,
    observer: &mut impl Observer,
    step: &Step,
    transfer: Transfer,
) -> Option<Flow> {
    let named = |lane| runner.address(step, transfer, lane).split_rank().0;
    let lanes = runner.path.lanes;
    if lanes.lanes().all(|lane| named(lane).is_none())
        || matches!(transfer.space, Space::Global | Space::Constant)
    {
        return None;
    }
    // The lanes that stay at home go first, so that the last group comes here too, and waits for the others.
    let rank = lanes.lanes().map(named).min()?;
    let group = lanes.filter(|lane| named(lane) == rank);
    if group != lanes {
        runner.warp.put(Path { lanes: lanes & !group, ..runner.path });
        runner.path.lanes = group;
        runner.warp.activate(group);
    }
    let flow = match rank {
        Some(rank) => visit(runner, observer, step, transfer, rank).unwrap_or_else(|stopped| stopped),
        None => access(runner, observer, step),
    };
    let Flow::Next = flow else { return Some(flow) };
    runner.path.pc += 1;
    Some(runner.park(Wait::Nothing))
}

fn access(runner: &mut Runner, observer: &mut impl Observer, step: &Step) -> Flow {
    match step.kind {
        Kind::Load(transfer) => runner.load(observer, Portable, step, transfer),
        Kind::Store(transfer) => runner.store(observer, Portable, step, transfer),
        Kind::Atomic(transfer, op) => runner.atomic(observer, Portable, step, transfer, op),
        _ => unreachable!("only accesses have addresses"),
    }
}

/// Runs the step on the peer's shared memory, with the peer's own addresses in place of the operand.
fn visit(
    runner: &mut Runner,
    observer: &mut impl Observer,
    step: &Step,
    transfer: Transfer,
    rank: usize,
) -> Result<Flow, Flow> {
    let (lanes, outs, row) = (runner.path.lanes, &step.rows.outs[..step.out_count.into()], step.rows.ins[0]);
    let place = |lane| runner.address(step, transfer, lane).split_rank().1;
    let (first, operand) = (place(lanes.first()), *runner.row(row));
    let places = Row::from_fn(|lane| place(lane).low().wrapping_sub(transfer.offset.cast_unsigned()));
    if let Some(fault) = absence(runner, (rank, first)) {
        runner.skip_or_stop(vec![(lanes, fault)])?;
        outs.iter().for_each(|&row| runner.set(row, &Row::ZERO));
        return Ok(Flow::Next);
    }
    if step.rows.ins[2..step.in_count.into()].contains(&row) {
        let text = "an access to another block can't have its own address as its value";
        return Err(runner.fail(FaultKind::Unsupported(text.to_owned()), lanes));
    }
    observer.before_remote_access(runner, (rank, first), transfer)?;
    runner.set(row, &places);
    runner.block.trade_shared(observer, rank);
    let observed = observer.before_step(runner, Portable, step);
    let flow = observed.map(|()| access(runner, observer, step));
    runner.block.trade_shared(observer, rank);
    if !(matches!(flow, Ok(Flow::Next)) && outs.contains(&row)) {
        runner.set(row, &operand);
    }
    flow
}
