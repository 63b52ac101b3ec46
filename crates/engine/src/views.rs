//! The machine's views of stopped threads, with the front end's names for their registers and variables.

use std::ops::Deref;
use std::sync::Arc;

use ir::code::Item;
use ir::geometry::LANES;
use ir::{Address, CodeAddress, LaneMask, Space};
use machine::debug::invoke::{Call, CallError, Returned};
use machine::debug::view;
use memory::Miss;

use crate::kernel::Kernel;
use crate::lanes::Lanes;
use crate::program::Program;

/// One thread. Frame 0 is the innermost; frames are real calls, not inlined ones.
#[derive(Clone, Copy)]
pub struct ThreadView<'a> {
    pub(crate) thread: view::ThreadView<'a>,
    pub(crate) kernel: &'a Kernel,
}

impl<'a> Deref for ThreadView<'a> {
    type Target = view::ThreadView<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.thread
    }
}

/// `v1[35]` is one lane of a wave's register. Any other name is in the `own` half and lane.
pub(crate) fn split_lane(name: &str, own: (usize, usize)) -> (&str, (usize, usize)) {
    let parts = name.strip_suffix(']').and_then(|rest| rest.split_once('['));
    let parts =
        parts.and_then(|(name, lane)| Some((name, lane.parse().ok().filter(|&lane| lane < 2 * LANES)?)));
    parts.map_or((name, own), |(name, lane): (_, usize)| (name, (lane / LANES, lane % LANES)))
}

/// Whether one of a wave's registers has a value for each lane.
pub fn is_vector(name: &str) -> bool {
    name.strip_prefix(['v', 'a']).is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()))
}

impl ThreadView<'_> {
    /// Whether it is a lane of one of AMD's waves.
    pub fn is_in_wave(&self) -> bool {
        self.kernel.amd().is_some()
    }

    /// The lanes of its warp or wave that have threads.
    pub fn present_lanes(&self) -> Lanes {
        let rest = self.launch().block.count() - u64::from(self.warp.number * self.width());
        Lanes(u64::MAX >> (64 - rest.min(self.width().into())))
    }

    /// The lanes of its wave that run the next instruction. A spill's change of EXEC doesn't count.
    pub fn active_lanes(&self) -> Lanes {
        let Some(frame) = self.frames().next() else { return Lanes::NONE };
        // A wave that has yet to start has no registers.
        if frame.pc == 0 {
            return self.present_lanes();
        }
        let CodeAddress { module, function, statement } = self.kernel.code.point(frame.pc);
        let saved = self.program().debug_info(module).module().saved_mask(function, statement);
        let names =
            saved.as_ref().map_or(["exec_lo", "exec_hi"], |names| names.each_ref().map(|it| it.as_str()));
        // A function that never reads EXEC has no lanes of its own.
        let word = |name| {
            self.kernel.register(frame.pc, name, 0).map_or(u32::MAX.into(), |it| self.register_in(frame, &it))
        };
        Lanes(word(names[0]) | word(names[1]) << 32) & self.present_lanes()
    }

    /// False for a lane that EXEC has switched off.
    pub fn is_active(&self) -> bool {
        !self.is_in_wave() || self.active_lanes().contains(self.half * LANES + self.lane)
    }

    /// The engine's own address for what one of the thread's pointers holds, as a watchpoint needs it.
    pub fn resolve(&self, pointer: Address) -> Address {
        self.kernel.resolve(self.half, pointer)
    }

    pub fn read(&self, address: Address, into: &mut [u8]) -> Result<(), Miss> {
        self.thread.read(self.resolve(address), into)
    }

    /// Like `cvta`. An address that is generic already is unchanged.
    pub fn to_generic(&self, space: Space, address: u64) -> Address {
        match (self.kernel.amd(), space, u32::try_from(address)) {
            (Some(kernel), Space::Shared | Space::Local, Ok(offset)) => kernel.pointer(space, offset),
            _ => self.thread.to_generic(space, address),
        }
    }

    pub fn program(&self) -> &Arc<Program> {
        self.kernel.program()
    }

    /// `None` unless the kernel is OpenMP's or OpenACC's.
    pub fn in_team(&self) -> Option<ir::teams::TeamThread> {
        self.team_thread()
    }

    /// The registers that a frame's function uses, in no order.
    pub fn registers(&self, frame: usize) -> impl Iterator<Item = (&str, debuginfo::RegisterType)> {
        self.frames().nth(frame).into_iter().flat_map(|frame| self.kernel.registers(frame.pc))
    }

    /// The register's bits, zero-extended; a predicate is 0 or 1. Only `Mode::Debug` keeps names.
    /// `None` too if machine code has not kept its value.
    pub fn register(&self, frame: usize, name: &str) -> Option<u64> {
        let frame = self.frames().nth(frame)?;
        let (name, (half, lane)) = split_lane(name, (self.half, self.lane));
        let register = self.kernel.register(frame.pc, name, half)?;
        let is_stale =
            self.block.has_stale_rows && !self.kernel.jit.keeps(&self.kernel.code, frame.pc, &register);
        (!is_stale).then(|| view::ThreadView { lane, ..self.thread }.register_in(frame, &register))
    }

    /// The generic address of a PTX variable as that frame sees it. In a wave, `s32` and `s33` stand for the frame.
    pub fn address_of(&self, frame: usize, symbol: &str) -> Option<Address> {
        if let Some(kernel) = self.kernel.amd().filter(|_| matches!(symbol, "s32" | "s33")) {
            let is_kernels = self.frames().nth(frame)?.depth == 0;
            return Some(kernel.frame_pointer(if is_kernels {
                0
            } else {
                self.register(frame, symbol)? as u32
            }));
        }
        let frame = self.frames().nth(frame)?;
        self.kernel.ptx()?.address_of(frame.pc, frame.base, symbol)
    }

    /// The address of a frame's local variable as the program's own pointers to it have it, with its
    /// object inside. Any other address is unchanged.
    pub fn as_pointer(&self, frame: usize, address: Address) -> Address {
        let frame = self.frames().nth(frame);
        frame
            .and_then(|frame| self.kernel.ptx()?.local_pointer(frame.pc, frame.base, address))
            .unwrap_or(address)
    }

    /// Runs a function for this thread. Nothing has changed afterwards, until the caller makes the writes.
    pub fn call(&self, call: &Call) -> Result<Returned, CallError> {
        let callee = Item { module: call.module, index: call.function };
        let kernel = self
            .kernel
            .ptx()
            .ok_or_else(|| CallError::Refused("AMD's machine code can't be called".into()))?;
        let caller = kernel.caller_of(callee).map_err(|error| CallError::Refused(error.to_string()))?;
        let parameters = &self.program().modules()[call.module].functions[call.function].params;
        self.invoke(caller, &parameters.iter().map(ptx::Variable::size).collect::<Vec<_>>(), call)
    }
}

/// Lanes that are about to execute a trapped instruction together.
pub struct WarpView<'a> {
    pub(crate) warp: view::WarpView<'a>,
    pub(crate) kernel: &'a Kernel,
}

impl<'a> Deref for WarpView<'a> {
    type Target = view::WarpView<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.warp
    }
}

impl<'a> WarpView<'a> {
    pub fn thread(&self, lane: usize) -> ThreadView<'a> {
        ThreadView { thread: self.warp.thread(lane), kernel: self.kernel }
    }

    pub fn active(&self) -> Lanes {
        match self.kernel.amd() {
            Some(_) => self.thread(0).active_lanes(),
            None => Lanes::of_half(0, self.warp.active()),
        }
    }

    /// The view whose columns are those of one half of a wave. They are the lower one's at first.
    pub fn half(&self, half: usize) -> WarpView<'a> {
        WarpView { warp: view::WarpView { first: self.warp.thread(half * LANES), ..self.warp }, ..*self }
    }

    /// Like [`ThreadView::register`], in the innermost frame of the active lanes.
    pub fn register(&self, name: &str) -> Option<[u64; LANES]> {
        Some(self.column(&self.kernel.register(self.pc(), name, self.first.half)?))
    }

    /// See [`view::WarpView::read`].
    pub fn read(&self, lanes: LaneMask, addresses: &[u64; LANES], size: usize) -> Option<[u64; LANES]> {
        let resolved = addresses.map(|it| self.kernel.resolve(self.first.half, Address(it)).0);
        self.warp.read(lanes, &resolved, size)
    }
}
