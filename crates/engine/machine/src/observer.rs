//! The hooks through which checks and counts watch a block run.
//!
//! Observing changes nothing that the program can see, and may be repeated: a debugger holds the warp at a
//! finding, and the step is observed again when it goes on.

use std::any::Any;
use std::ops::Range;

use ir::asynchrony::MbarrierOp;
use ir::code::{CallRows, FunctionCode, Pc, Step};
use ir::simd::{Row, Vectors};
use ir::{Address, LaneMask, Transfer};
use texture::Format;

use crate::block::{Block, BlockData};
use crate::fault::FaultKind;
use crate::launched::{Launched, Location};
use crate::linear::Linear;
use crate::mbarrier::Use;
use crate::patterns::{Exemptions, Logged};
use crate::runner::{Context, Flow, Runner};
use crate::warp::{Path, Warp};
use crate::window::Interest;

/// One block's observer. Each hook does nothing unless it is overridden.
///
/// A hook reports with [`Runner::report`]. If it gives `Err`, the step doesn't run yet.
#[allow(unused_variables)]
pub trait Observer: Any + Send {
    /// A constant. Only [`Unobserved`] says no.
    #[inline(always)]
    fn is_active(&self) -> bool {
        true
    }

    /// The block is about to run from the kernel's start. Observers are used again for later blocks.
    fn start(&mut self, launched: &Launched, warps: &mut [Warp]) {}

    /// The runner's path is about to run the step. It may be left out for:
    /// - a computation, a jump or a special register, unless the warp has `observe_computes`;
    /// - a branch or the start of an instruction, unless that or [`Observer::sees_branches`] holds;
    /// - an access that [`Observer::sees_object`] has turned down.
    #[inline(always)]
    fn before_step<S: Vectors>(&mut self, runner: &mut Runner, simd: S, step: &Step) -> Result<(), Flow>
    where
        Self: Sized,
    {
        Ok(())
    }

    /// How soon it may need to hear of some step's accesses to this object, at any time in the launch.
    #[inline(always)]
    fn sees_object(&self, cx: &Context, linear: &Linear, is_write: bool) -> Interest {
        if self.is_active() { Interest::AtOnce } else { Interest::None }
    }

    /// Whether it wants every branch, and the start of every instruction.
    #[inline(always)]
    fn sees_branches(&self) -> bool {
        false
    }

    /// The path is still at its call, and the callee's frame will start at `base`.
    fn before_call(&mut self, runner: &mut Runner, callee: &FunctionCode, call: &CallRows, base: u32) {}

    /// The path is back at its call. Only for a warp with `observe_computes`.
    fn returned(&mut self, runner: &mut Runner, call: &CallRows, callee: Path) {}

    /// A lane's `printf` or `assert` is about to read these bytes. The fault is reported with its others.
    fn before_print(
        &mut self,
        runner: &mut Runner,
        at: (Location, Address),
        lane: usize,
        size: u8,
    ) -> Option<FaultKind> {
        None
    }

    /// A fetch from a texture has read these texels, which are in the order of the lanes.
    fn fetched(
        &mut self,
        runner: &mut Runner,
        step: &Step,
        call: &CallRows,
        reads: &[TexelRead],
    ) -> Result<(), Flow> {
        Ok(())
    }

    /// A debugger has written these bytes of a shared variable, or without one, of a lane's stack.
    fn edited(&mut self, (warp, lane): (usize, usize), slot: Option<usize>, bytes: Range<usize>) {}

    // Barriers.

    /// All the lanes of a warp have reached a barrier. Unless `whole`, it may not be for all warps.
    fn arrived(&mut self, block: u64, warp: usize, barrier: usize, whole: bool) {}

    /// The barrier lets these warps go on; `whole` if they are all that live.
    fn released(&mut self, barrier: usize, warps: u32, whole: bool) {}

    /// Lanes have met at a warp barrier, each with those that its mask names.
    fn warp_synced(&mut self, block: u64, warp: &Warp, lanes: LaneMask, masks: &Row) {}

    fn before_mbarrier(&mut self, runner: &mut Runner, used: &Use, op: MbarrierOp) -> Result<(), Flow> {
        Ok(())
    }

    /// No lane's operation has a fault, so it takes effect. Unless `ordered`, it is relaxed.
    fn used_mbarrier(&mut self, runner: &mut Runner, used: &Use, op: MbarrierOp, ordered: bool) {}

    // Clusters.

    fn arrived_in_cluster(&mut self, runner: &mut Runner, ordered: bool) {}

    /// The cluster's barrier is complete. The observer is that of the block in front, which has these warps.
    fn cluster_released(&mut self, block: u64, warps: &[Warp], peers: &mut dyn Iterator<Item = &mut Block>) {}

    fn waited_for_cluster(&mut self, runner: &mut Runner) {}

    /// The path is about to access the block of this rank, at this address in its first lane.
    fn before_remote_access(
        &mut self,
        runner: &mut Runner,
        to: (usize, Address),
        transfer: Transfer,
    ) -> Result<(), Flow> {
        Ok(())
    }

    /// The two blocks have traded their shared memory, for one access or after it.
    fn traded_shared(&mut self, peer: &mut ObserverSlot) {}

    /// Its block has taken the other's place in front, so it takes over what belongs to the whole cluster.
    fn came_forward(&mut self, previous: &mut ObserverSlot) {}

    /// Its block has exited.
    fn left_cluster(&mut self, cx: &Context, block: &mut BlockData) {}

    // Shortcuts for an executor. After a no, the interpreter runs the step with the usual hooks.

    /// Does all that `before_step` would for an access, if there is plainly nothing to report. The
    /// step's address need not be in its rows. `logged` is for an access to shared memory that could be expected.
    fn try_access(
        &mut self,
        runner: &mut Runner,
        step: &Step,
        linear: &Linear,
        logged: Option<Logged>,
    ) -> bool {
        false
    }

    /// The same for an access to the lanes' own stacks, at these offsets, which are in bounds.
    fn try_local_access(&mut self, runner: &mut Runner, step: &Step, offsets: &Row) -> bool {
        false
    }

    /// The same, with `arrived`, for a whole warp at a plain barrier in the kernel's own frame.
    fn try_barrier(&mut self, (block, warp): (u64, usize), barrier: usize, pc: Pc) -> bool {
        false
    }

    /// The same for such a warp's exit.
    fn try_exit(&mut self, launched: &Launched, warp: usize) -> bool {
        false
    }

    /// Whether the block's warps may run one after another before it hears of their barriers and exits, under the
    /// same exemptions.
    #[inline(always)]
    fn allows_chain(&self) -> bool {
        !self.is_active()
    }

    /// Does all that `try_barrier` would for each of these warps, which are all that live, and then `released`.
    fn try_pass(&mut self, warps: u32, pc: Pc) -> bool {
        false
    }

    /// For the runner's warp.
    fn exemptions(&self, runner: &Runner) -> Exemptions {
        Exemptions::NONE
    }

    /// Since the last hook, the block has made this many of the accesses that were expected.
    fn followed(&mut self, block: u64, accesses: u32) {}

    /// Since the last hook, the block has made these reads.
    fn logged(&mut self, runner: &mut Runner, reads: &[Logged]) {}
}

/// Stands in where a block has no observer.
pub struct Unobserved;

impl Observer for Unobserved {
    #[inline(always)]
    fn is_active(&self) -> bool {
        false
    }

    #[inline(always)]
    fn arrived(&mut self, _: u64, _: usize, _: usize, _: bool) {}

    #[inline(always)]
    fn released(&mut self, _: usize, _: u32, _: bool) {}

    #[inline(always)]
    fn try_barrier(&mut self, _: (u64, usize), _: usize, _: Pc) -> bool {
        true
    }

    #[inline(always)]
    fn try_exit(&mut self, _: &Launched, _: usize) -> bool {
        true
    }
}

/// Where a block keeps its observer between turns.
#[derive(Default)]
pub struct ObserverSlot(pub Option<Box<dyn Observer>>);

impl ObserverSlot {
    /// `None` if it is empty, or has another kind.
    #[inline]
    pub fn get<O: Observer>(&mut self) -> Option<&mut O> {
        (self.0.as_deref_mut()? as &mut dyn Any).downcast_mut()
    }
}

/// A copy of a block has no observer. It is for a replay, and observers have seen all that already.
impl Clone for ObserverSlot {
    fn clone(&self) -> ObserverSlot {
        ObserverSlot(None)
    }
}

/// A texel that a lane has fetched.
#[derive(Clone, Copy)]
pub struct TexelRead {
    pub lane: usize,
    pub address: Address,
    pub format: Format,
    /// For a gather: the one result that it goes into, and the channel that does.
    pub gathered: Option<(usize, usize)>,
}
