//! Threads at rest, as a debugger reads them.

use std::sync::Arc;

use super::block::BlockData;
use super::locate::Place;
use super::warp::{Path, Wait, Warp};
use super::{Launched, RegionCache};
use crate::lower::{self, SharedKey};
use crate::memory::address::LocalAddress;
use crate::program::Symbol;
use crate::{Address, CodePoint, LaneMask, Launch, Memory, Miss, Program, Space, ThreadId};

/// Lanes that are about to execute a trapped instruction together.
pub struct WarpView<'a> {
    pub(super) first: ThreadView<'a>,
    pub(super) path: Path,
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

    pub fn at(&self) -> CodePoint {
        self.first.launched.kernel.code.point(self.path.pc)
    }

    /// The number of frames, 1 in the kernel itself.
    pub fn depth(&self) -> usize {
        self.path.depth as usize + 1
    }

    pub fn thread(&self, lane: usize) -> ThreadView<'a> {
        ThreadView { lane, ..self.first }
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
    pub(super) launched: &'a Launched,
    pub(super) memory: &'a Memory,
    pub(super) block: &'a BlockData,
    pub(super) warp: &'a Warp,
    pub(super) lane: usize,
}

impl ThreadView<'_> {
    pub fn id(&self) -> ThreadId {
        self.block.thread_id(self.launched, self.warp, self.lane)
    }

    pub fn launch(&self) -> &Launch {
        &self.launched.launch
    }

    pub fn program(&self) -> &Arc<Program> {
        self.launched.kernel.program()
    }

    pub fn state(&self) -> ThreadState {
        match self.warp.path_of(self.lane).map(|path| path.wait) {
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
                == crate::ir::Kind::Async(crate::asynchrony::AsyncOp::ClusterWait)
        };
        self.warp.path_of(self.lane).is_some_and(|path| is_wait(path.pc))
    }

    fn frames(&self) -> impl Iterator<Item = Path> {
        self.warp.path_of(self.lane).into_iter().flat_map(|path| self.warp.frames(path))
    }

    /// The next instruction (or the one it waits at), then each call in progress. Empty once exited.
    pub fn stack(&self) -> Vec<CodePoint> {
        self.frames().map(|frame| self.launched.kernel.code.point(frame.pc)).collect()
    }

    /// The number of the barrier that it waits at, and how many threads complete it: 0 for all.
    pub fn barrier(&self) -> Option<(u32, u32)> {
        let path = self.warp.path_of(self.lane).filter(|path| path.wait == Wait::Barrier)?;
        let operands = self.launched.kernel.code.steps[path.pc as usize].rows.ins;
        let operand = |index: usize| self.warp.stack.get(path.base, operands[index]).0[self.lane];
        Some((operand(0) % 32, operand(1)))
    }

    /// The registers that a frame's function uses, in no order.
    pub fn registers(&self, frame: usize) -> impl Iterator<Item = (&str, ptx::Type)> {
        let function = self.frames().nth(frame).map(|frame| self.launched.kernel.code.function_at(frame.pc));
        function.into_iter().flat_map(|it| &it.names.registers).map(|(name, (_, ty))| (name.as_str(), *ty))
    }

    /// The register's bits, zero-extended; a predicate is 0 or 1. Only `Mode::Debug` keeps names.
    pub fn register(&self, frame: usize, name: &str) -> Option<u64> {
        let frame = self.frames().nth(frame)?;
        let function = self.launched.kernel.code.function_at(frame.pc);
        let (slots, ty) = function.names.registers.get(name)?;
        let mut bits = 0;
        for slot in slots.iter().take(2).rev() {
            let row = frame.base + function.slot_rows[slot.index()]?;
            bits = bits << 32 | u64::from(self.warp.stack.rows()[row as usize].0[self.lane]);
        }
        Some(if *ty == ptx::Type::Pred { bits & 1 } else { bits & !u64::MAX.unbounded_shl(8 * ty.size()) })
    }

    /// The generic address of a PTX variable as that frame sees it: its `__local_depot`, a kernel or
    /// function parameter, `func_retval0`, a call's `retval0`, or a shared, global or constant variable.
    pub fn address_of(&self, frame: usize, symbol: &str) -> Option<Address> {
        let (kernel, frame) = (&self.launched.kernel, self.frames().nth(frame)?);
        let (function, statement) =
            (kernel.code.function_at(frame.pc), kernel.code.point(frame.pc).statement as u32);
        let shared = |key| Some(Address(kernel.tables.shared_address(key)?.into()).generic(Space::Shared));
        let mut own = function.names.variables.iter().rev();
        match own
            .find(|(name, visible, _)| name == symbol && visible.contains(&statement))
            .map(|entry| entry.2)
        {
            Some(lower::Place::Frame(offset)) => Some(
                LocalAddress { object: 0, frame: 0, offset: (frame.base * 4 + offset).cast_signed() }
                    .encode(),
            ),
            Some(lower::Place::Fixed(address)) => Some(address),
            Some(lower::Place::Shared(key)) => shared(key),
            None => match self.program().symbol(function.item.module, symbol) {
                Some(Symbol::Variable(item))
                    if self.program().declaration(item).space == ptx::Space::Shared =>
                {
                    let dynamic = self.program().declaration(item).size() == 0;
                    shared(if dynamic { SharedKey::Dynamic } else { SharedKey::Module(item) })
                }
                Some(symbol) => self.program().address_of(symbol),
                None => shared(kernel.tables.shared.iter().find(|variable| variable.name == symbol)?.key),
            },
        }
    }

    /// The address of a frame's local variable as the program's own pointers to it have it, with its
    /// object inside. Any other address is unchanged.
    pub fn as_pointer(&self, frame: usize, address: Address) -> Address {
        let tagged = self.frames().nth(frame).filter(|_| address.is_local()).and_then(|frame| {
            let (plain, base) = (LocalAddress::decode(address), frame.base * 4);
            let locals = &self.launched.kernel.code.function_at(frame.pc).names.locals;
            let object = *locals.get(&plain.offset.cast_unsigned().checked_sub(base)?)?;
            (plain.object == 0).then(|| LocalAddress { object, frame: base, ..plain }.encode())
        });
        tagged.unwrap_or(address)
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
    pub(super) fn read_place(&self, place: Place, into: &mut [u8]) {
        let (rows, len) = (self.warp.stack.rows(), into.len());
        match place {
            // SAFETY: the place is valid for `len` bytes, and `into` is no part of device memory.
            Place::Global(at) => unsafe { at.copy_to_nonoverlapping(into.as_mut_ptr(), len) },
            Place::Shared(offset) => into.copy_from_slice(&self.block.shared[offset..][..len]),
            Place::Argument(offset) => into.copy_from_slice(&self.launch().arguments[offset..][..len]),
            Place::Local(offset) => {
                for (byte, at) in into.iter_mut().zip(offset..) {
                    *byte = rows[at / 4].0[self.lane].to_le_bytes()[at % 4];
                }
            }
        }
    }
}
