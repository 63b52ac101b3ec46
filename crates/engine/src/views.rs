//! The machine's views of stopped threads, with the front end's names for their registers and variables.

use std::ops::Deref;
use std::sync::Arc;

use ir::Address;
use ir::code::Item;
use ir::geometry::LANES;
use machine::debug::invoke::{Call, CallError, Returned};
use machine::debug::view;

use crate::kernel::Kernel;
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

impl ThreadView<'_> {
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
        let register = self.kernel.register(frame.pc, name)?;
        let is_stale = self.block.has_stale_rows && !self.kernel.jit.keeps(&self.kernel.code, frame.pc, &register);
        (!is_stale).then(|| self.register_in(frame, &register))
    }

    /// The generic address of a PTX variable as that frame sees it.
    pub fn address_of(&self, frame: usize, symbol: &str) -> Option<Address> {
        let frame = self.frames().nth(frame)?;
        self.kernel.ptx()?.address_of(frame.pc, frame.base, symbol)
    }

    /// The address of a frame's local variable as the program's own pointers to it have it, with its
    /// object inside. Any other address is unchanged.
    pub fn as_pointer(&self, frame: usize, address: Address) -> Address {
        let frame = self.frames().nth(frame);
        frame.and_then(|frame| self.kernel.ptx()?.local_pointer(frame.pc, frame.base, address)).unwrap_or(address)
    }

    /// Runs a function for this thread. Nothing has changed afterwards, until the caller makes the writes.
    pub fn call(&self, call: &Call) -> Result<Returned, CallError> {
        let callee = Item { module: call.module, index: call.function };
        let kernel = self.kernel.ptx().ok_or_else(|| CallError::Refused("AMD's machine code can't be called".into()))?;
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

    /// Like [`ThreadView::register`], in the innermost frame of the active lanes.
    pub fn register(&self, name: &str) -> Option<[u64; LANES]> {
        Some(self.column(&self.kernel.register(self.pc(), name)?))
    }
}
