//! Threads at rest, as a debugger reads them.

use ir::code::{Pc, Register};
use ir::geometry::LANES;
use ir::{Address, CodeAddress, LaneMask, Space, ThreadId, WARP_SIZE};
use memory::{Memory, Miss};

use crate::block::{Block, BlockData};
use crate::debug::trace::{Moment, Touch};
use crate::launch::Launch;
use crate::launched::{Launched, Location, RegionCache};
use crate::warp::{Path, Wait, Warp};

/// Lanes that are about to execute a trapped instruction together.
#[derive(Clone, Copy)]
pub struct WarpView<'a> {
    pub first: ThreadView<'a>,
    pub path: Path,
}

impl<'a> WarpView<'a> {
    pub fn block(&self) -> u64 {
        self.first.block.index
    }

    pub fn warp(&self) -> u32 {
        self.first.warp.number
    }

    pub fn active(&self) -> LaneMask {
        self.path.lanes
    }

    pub fn at(&self) -> CodeAddress {
        self.first.launched.kernel.code.point(self.path.pc)
    }

    /// The number of frames, 1 in the kernel itself.
    pub fn depth(&self) -> usize {
        self.path.depth as usize + 1
    }

    /// In a wave, lanes count on through its upper half.
    pub fn thread(&self, lane: usize) -> ThreadView<'a> {
        ThreadView { lane: lane % LANES, half: lane / LANES, ..self.first }
    }

    pub fn pc(&self) -> Pc {
        self.path.pc
    }

    /// What the warp's last instruction did to watched memory.
    pub fn touches(&self) -> &'a [Touch] {
        &self.first.block.trace.touches
    }

    /// In a replay, now. `None` if the warp is shown only for what it has just done, and does not go on yet.
    pub fn moment(&self) -> Option<Moment> {
        let trace = &self.first.block.trace;
        (trace.now.tick < trace.alarm).then_some(trace.now)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ThreadState {
    Ready,
    AtBarrier,
    AtWarpSync,
    Exited,
}

/// One thread. Frame 0 is the innermost; frames are real calls, not inlined ones.
#[derive(Clone, Copy)]
pub struct ThreadView<'a> {
    pub launched: &'a Launched,
    pub memory: &'a Memory,
    pub block: &'a BlockData,
    pub warp: &'a Warp,
    pub lane: usize,
    /// 1 for the last 32 threads of a wave of 64, which share the lanes of the first.
    pub half: usize,
}

/// A thread's warp, half and lane.
pub(crate) fn seat(launched: &Launched, thread: u32) -> (usize, usize, usize) {
    let width = launched.kernel.wave_size.unwrap_or(WARP_SIZE);
    ((thread / width) as usize, (thread % width / WARP_SIZE) as usize, (thread % WARP_SIZE) as usize)
}

impl ThreadView<'_> {
    pub fn id(&self) -> ThreadId {
        ThreadId { block: self.block.position, thread: self.launch().block.point_at(self.index().into()) }
    }

    /// How many threads a warp or a wave has.
    pub fn width(&self) -> u32 {
        self.launched.kernel.wave_size.unwrap_or(WARP_SIZE)
    }

    /// In its block.
    pub fn index(&self) -> u32 {
        self.warp.number * self.width() + (self.half * LANES + self.lane) as u32
    }

    /// A wave's lanes part only within an instruction, so all are where its running ones are.
    fn path(&self) -> Option<Path> {
        match self.launched.kernel.wave_size {
            Some(_) => self.warp.paths.last().copied(),
            None => self.warp.path_of(self.lane),
        }
    }

    pub fn launch(&self) -> &Launch {
        &self.launched.launch
    }

    pub fn state(&self) -> ThreadState {
        match self.path().map(|path| path.wait) {
            _ if self.waits_for_cluster() => ThreadState::AtBarrier,
            Some(Wait::Nothing | Wait::Yielded) => ThreadState::Ready,
            Some(Wait::Barrier) => ThreadState::AtBarrier,
            Some(Wait::Collective) => ThreadState::AtWarpSync,
            None => ThreadState::Exited,
        }
    }

    pub fn waits_for_cluster(&self) -> bool {
        let is_wait = |pc| {
            self.launched.kernel.code.steps[pc as usize].kind
                == ir::Kind::Async(ir::asynchrony::AsyncOp::ClusterWait)
        };
        self.warp.path_of(self.lane).is_some_and(|path| is_wait(path.pc))
    }

    pub fn frames(&self) -> impl Iterator<Item = Path> {
        self.path().into_iter().flat_map(|path| self.warp.frames(path))
    }

    /// The next instruction (or the one it waits at), then each call in progress. Empty once exited.
    pub fn stack(&self) -> Vec<CodeAddress> {
        self.frames().map(|frame| self.launched.kernel.code.point(frame.pc)).collect()
    }

    /// The number of the barrier that it waits at, and how many threads complete it: 0 for all.
    pub fn barrier(&self) -> Option<(u32, u32)> {
        let path = self.path().filter(|path| path.wait == Wait::Barrier)?;
        let operands = self.launched.kernel.code.steps[path.pc as usize].rows.ins;
        let operand = |index: usize| self.warp.stack.get(path.base, operands[index]).0[self.lane];
        Some((operand(0) % 32, operand(1)))
    }

    /// Like `cvta`. An address that is generic already is unchanged.
    pub fn to_generic(&self, space: Space, address: u64) -> Address {
        if address >> 32 == 0 && address != 0 { Address(address).generic(space) } else { Address(address) }
    }

    pub fn space_of(&self, address: Address) -> Space {
        address.space()
    }

    pub fn read(&self, address: Address, into: &mut [u8]) -> Result<(), Miss> {
        if let (Some(rank), address) = address.split_rank()
            && let Some(peer) = self.block.cluster.as_ref().and_then(|cluster| cluster.members.get(rank))
        {
            let block = peer.block.as_ref().map_or(self.block, |peer| &peer.data);
            return ThreadView { block, ..*self }.read(address, into);
        }
        let (memory, stack) = ((self.memory, &mut RegionCache::new()), self.warp.stack.rows().len() * 4);
        self.launched
            .locate(memory, stack, address, into.len() as u64, false)
            .map(|at| self.read_place(at, into))
    }

    /// The place must have been located for all of `into`.
    pub(crate) fn read_place(&self, place: Location, into: &mut [u8]) {
        let (rows, len) = (self.warp.stack.rows(), into.len());
        match place {
            // SAFETY: the place is valid for `len` bytes, and `into` is no part of device memory.
            Location::Global(at) => unsafe { at.copy_to_nonoverlapping(into.as_mut_ptr(), len) },
            Location::Shared(offset) => into.copy_from_slice(&self.block.shared[offset..][..len]),
            Location::Argument(offset) => into.copy_from_slice(&self.launch().arguments[offset..][..len]),
            Location::Local(offset) => {
                for (byte, at) in into.iter_mut().zip(offset..) {
                    *byte = rows[at / 4].0[self.lane].to_le_bytes()[at % 4];
                }
            }
        }
    }

    /// The bits of one of this frame's registers, zero-extended. A truth value is 0 or 1.
    pub fn register_in(&self, frame: Path, register: &Register) -> u64 {
        let words =
            register.rows.iter().map(|row| self.warp.stack.rows()[(frame.base + row) as usize].0[self.lane]);
        words.rev().fold(0, |bits, word| bits << 32 | u64::from(word)) & register.mask()
    }
}

impl Block {
    pub fn thread<'a>(
        &'a self,
        launched: &'a Launched,
        memory: &'a Memory,
        thread: u32,
    ) -> Option<ThreadView<'a>> {
        let (warp, half, lane) = seat(launched, thread);
        let warp = self.warps.get(warp).filter(|_| u64::from(thread) < launched.launch.block.count())?;
        warp.present.contains(lane).then_some(ThreadView {
            launched,
            memory,
            block: &self.data,
            warp,
            lane,
            half,
        })
    }
}
