//! Distributed shared memory: addresses in other blocks of the cluster, and accesses to them.
//!
//! Such an address lies in no slot, so every quick path turns it down. The block then trades shared
//! memory with its peer for one step, and makes an ordinary access.

use std::mem::swap;

use super::asynchronous::misuse;
use super::block::BlockData;
use super::warp::{Path, Wait};
use super::{Flow, Runner};
use crate::asynchrony::{Absence, ClusterValue, Misuse};
use crate::code::Step;
use crate::ir::{Kind, Transfer};
use crate::memory::address::{SHARED_SLOT_BITS, SHARED_WINDOW};
use crate::simd::{Portable, Row};
use crate::{Address, FaultKind, LaneMask, Space};

/// Such an address has its top bit set, then the rank, then what is left of the slot.
const REMOTE: u32 = 1 << 31;
const RANK_SHIFT: u32 = 27;
const RANKS: u32 = 16;
const PLACE: u32 = (1 << RANK_SHIFT) - 1;

impl Address {
    /// The rank of the block that it points into, if it names one, and the address that that block uses.
    #[inline]
    pub(crate) fn split_rank(self) -> (Option<usize>, Address) {
        if self.high() != SHARED_WINDOW || self.low() & REMOTE == 0 {
            return (None, self);
        }
        (
            Some((self.low() >> RANK_SHIFT & (RANKS - 1)) as usize),
            Address::join(self.low() & PLACE, SHARED_WINDOW),
        )
    }
}

pub(super) fn shared_address(low: u32) -> Address {
    Address::join(low, SHARED_WINDOW)
}

impl BlockData {
    /// The shared memory of a block of the cluster, whether or not it has exited.
    pub(super) fn shared_of(&self, rank: usize) -> Option<&[u8]> {
        let member = self.cluster.as_ref()?.members.get(rank)?;
        Some(member.block.as_ref().map_or(&self.shared, |peer| &peer.data.shared))
    }

    pub(super) fn shared_of_mut(&mut self, rank: usize) -> &mut [u8] {
        let peer = self.cluster.as_mut().and_then(|cluster| cluster.members[rank].block.as_mut());
        peer.map_or(&mut self.shared, |peer| &mut peer.data.shared)
    }

    /// The block whose shared memory is in `shared` now.
    pub(super) fn host(&self) -> u64 {
        self.cluster.as_ref().map_or(self.index, |cluster| cluster.members[cluster.host].index)
    }

    /// The address that this block uses for a place in what is in `shared` now.
    pub(super) fn hosted(&self, address: Address) -> Address {
        let visited = self
            .cluster
            .as_ref()
            .filter(|cluster| cluster.host != cluster.rank && address.space() == Space::Shared);
        visited.map_or(address, |cluster| {
            shared_address(REMOTE | (cluster.host as u32) << RANK_SHIFT | address.low())
        })
    }

    /// Doing it again undoes it.
    fn trade_shared(&mut self, rank: usize) {
        let Some(cluster) = &mut self.cluster else { return };
        let Some(peer) = &mut cluster.members[rank].block else { return };
        cluster.host = if cluster.host == rank { cluster.rank } else { rank };
        swap(&mut self.shared, &mut peer.data.shared);
        if let (Some(own), Some(peer)) = (&mut self.watch, &mut peer.data.watch) {
            own.trade_shared(peer);
        }
    }
}

impl Runner<'_, '_> {
    fn cluster_value(&self, value: ClusterValue) -> u32 {
        self.cx.launched.launch.cluster_value(self.block.position, value)
    }

    /// The rank of the block that an address points into, and the address that that block uses.
    pub(super) fn owner(&self, address: Address) -> (usize, Address) {
        let (rank, own) =
            (address.split_rank(), self.block.cluster.as_ref().map_or(0, |cluster| cluster.rank));
        (rank.0.unwrap_or(own), rank.1)
    }

    /// A rank beyond the cluster is a fault only when the address is used.
    pub(super) fn mapped(&self, address: u32, rank: u32) -> Result<u32, FaultKind> {
        let place = shared_address(address).split_rank().1.low();
        match rank {
            _ if rank == self.cluster_value(ClusterValue::Rank) => Ok(place),
            RANKS.. => Ok(REMOTE | (RANKS - 1) << RANK_SHIFT),
            _ if place <= PLACE => Ok(REMOTE | rank << RANK_SHIFT | place),
            _ => Err(FaultKind::Unsupported(format!(
                "other blocks of a cluster can reach only a kernel's first {} shared variables",
                PLACE >> SHARED_SLOT_BITS
            ))),
        }
    }

    pub(super) fn map_to_block(&mut self, step: &Step) -> Result<Flow, Flow> {
        let (mut mapped, ins) = (Row::ZERO, &step.rows.ins);
        for lane in self.path.lanes.lanes() {
            let address = self.mapped(self.row(ins[0]).0[lane], self.row(ins[1]).0[lane]);
            mapped.0[lane] = address.map_err(|limit| self.fail(limit, LaneMask::only(lane)))?;
        }
        self.set(step.rows.outs[0], &mapped);
        Ok(Flow::Next)
    }

    pub(super) fn rank_of(&mut self, step: &Step) -> Flow {
        let (addresses, own) = (self.row(step.rows.ins[0]), self.cluster_value(ClusterValue::Rank));
        let rank =
            |lane: usize| shared_address(addresses.0[lane]).split_rank().0.map_or(own, |rank| rank as u32);
        self.set(step.rows.outs[0], &Row::from_fn(rank));
        Flow::Next
    }

    /// Why the shared memory of the block of this rank can't be used, if it can't.
    pub(super) fn absence(&self, (rank, address): (usize, Address)) -> Option<FaultKind> {
        let members = &self.block.cluster.as_ref()?.members;
        let Some(member) = members.get(rank) else {
            let (count, or_more) = (members.len(), if rank as u32 == RANKS - 1 { " or more" } else { "" });
            let text = format!(
                "this address is in the block of rank {rank}{or_more}, but the cluster's size is {count}"
            );
            return Some(misuse(Misuse::Operand(text)));
        };
        let block = self.cx.launched.launch.grid.point_at(member.index);
        let absent = || Misuse::AbsentBlock { target: self.target(address), block, absence: Absence::Exited };
        member.has_exited.then(|| misuse(absent()))
    }

    /// Makes an access that some lanes send to other blocks, for the lanes of one block at a time.
    /// `None` if none does.
    #[inline(never)]
    pub(super) fn reach_peers(&mut self, step: &Step, transfer: Transfer) -> Option<Flow> {
        let named = |lane| self.address(step, transfer, lane).split_rank().0;
        let lanes = self.path.lanes;
        if lanes.lanes().all(|lane| named(lane).is_none())
            || matches!(transfer.space, Space::Global | Space::Constant)
        {
            return None;
        }
        // The lanes that stay at home go first, so that the last group comes here too, and waits for the others.
        let rank = lanes.lanes().map(named).min()?;
        let group = lanes.filter(|lane| named(lane) == rank);
        if group != lanes {
            self.warp.put(Path { lanes: lanes & !group, ..self.path });
            self.path.lanes = group;
            self.warp.activate(group);
        }
        let flow = match rank {
            Some(rank) => self.visit(step, transfer, rank).unwrap_or_else(|stopped| stopped),
            None => self.access(step),
        };
        let Flow::Next = flow else { return Some(flow) };
        self.path.pc += 1;
        Some(self.park(Wait::Nothing))
    }

    fn access(&mut self, step: &Step) -> Flow {
        match step.kind {
            Kind::Load(transfer) => self.load(Portable, step, transfer),
            Kind::Store(transfer) => self.store(Portable, step, transfer),
            Kind::Atomic(transfer, op) => self.atomic(Portable, step, transfer, op),
            _ => unreachable!("only accesses have addresses"),
        }
    }

    /// Runs the step on the peer's shared memory, with the peer's own addresses in place of the operand.
    fn visit(&mut self, step: &Step, transfer: Transfer, rank: usize) -> Result<Flow, Flow> {
        let (lanes, outs, row) =
            (self.path.lanes, &step.rows.outs[..step.out_count.into()], step.rows.ins[0]);
        let place = |lane| self.address(step, transfer, lane).split_rank().1;
        let (first, operand) = (place(lanes.first()), *self.row(row));
        let places = Row::from_fn(|lane| place(lane).low().wrapping_sub(transfer.offset.cast_unsigned()));
        if let Some(fault) = self.absence((rank, first)) {
            self.skip_or_stop(vec![(lanes, fault)])?;
            outs.iter().for_each(|&row| self.set(row, &Row::ZERO));
            return Ok(Flow::Next);
        }
        if step.rows.ins[2..step.in_count.into()].contains(&row) {
            let text = "an access to another block can't have its own address as its value";
            return Err(self.fail(FaultKind::Unsupported(text.to_owned()), lanes));
        }
        self.check_visit((rank, first), transfer)?;
        self.set(row, &places);
        self.block.trade_shared(rank);
        let observed = if self.block.watch.is_some() { self.observe(Portable, step) } else { Ok(()) };
        let flow = observed.map(|()| self.access(step));
        self.block.trade_shared(rank);
        if !(matches!(flow, Ok(Flow::Next)) && outs.contains(&row)) {
            self.set(row, &operand);
        }
        flow
    }
}
