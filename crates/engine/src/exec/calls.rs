//! Calls, returns and the stack's growth.

use super::warp::{Path, Wait};
use super::{Flow, Pause, Runner};
use crate::code::{Pc, Step};
use crate::memory::address::{LocalAddress, STACK_BYTES};
use crate::simd::{Row, RowId};
use crate::{Address, FaultKind};

const STACK_ROWS: u32 = STACK_BYTES / 4;
/// Recursion can run for ever with no loop, so deeper calls are preempted as loops are.
const SHALLOW: u32 = 3;

impl Runner<'_, '_> {
    #[inline(always)]
    pub(super) fn call(&mut self, step: &Step, callee: u32) -> Flow {
        let (callee, call) =
            (&self.code.functions[callee as usize], &self.code.calls[step.targets[0] as usize]);
        if call.arguments.len() != callee.parameter_words as usize
            || call.results.len() > callee.result_words as usize
        {
            let address = self.cx.launched.kernel.program().function_address(callee.item);
            return self.fail(FaultKind::BadTarget { address }, self.path.lanes);
        }
        let base = self.path.top.next_multiple_of(callee.align);
        if base + callee.rows > STACK_ROWS {
            return self.fail(FaultKind::StackOverflow, self.path.lanes);
        }
        self.warp.stack.reserve(base);
        if self.block.watch.is_some() {
            self.observe_call(callee, call, base);
        }
        let (below, frame) = self.warp.stack.rows_mut().split_at_mut(base as usize);
        let (caller, active) = (&below[self.path.base as usize..], &self.warp.active);
        let (results, rest) =
            frame[..callee.memory_words as usize].split_at_mut(callee.result_words as usize);
        let (parameters, locals) = rest.split_at_mut(call.arguments.len());
        for (parameter, argument) in parameters.iter_mut().zip(&call.arguments) {
            parameter.update(&caller[argument.index() as usize], active);
        }
        for row in results.iter_mut().chain(locals) {
            row.update(&Row::ZERO, active);
        }
        for row in &callee.unset {
            frame[row.index() as usize].update(&Row::ZERO, active);
        }
        for &(row, value) in &callee.constants {
            frame[row.index() as usize].update(&Row::splat(value), active);
        }
        let (call, depth) = (self.warp.begin_call(self.path), self.path.depth + 1);
        self.path = Path { pc: callee.entry, base, top: base + callee.rows, call, depth, ..self.path };
        self.meeting = Pc::MAX;
        if depth > SHALLOW && self.warp.spin.is_last_call() {
            self.pause(Pause::Preempted)
        } else {
            Flow::Moved
        }
    }

    /// Calls the first lane's function. Lanes that want another stay at this step.
    pub(super) fn call_indirect(&mut self, step: &Step) -> Flow {
        let address = self.wide(&step.rows.ins, self.path.lanes.first());
        let lanes = self.path.lanes.filter(|lane| self.wide(&step.rows.ins, lane) == address);
        let Some(&callee) = self.code.by_address.get(&Address(address)).filter(|&&callee| callee != 0) else {
            return self.fail(FaultKind::BadTarget { address: Address(address) }, lanes);
        };
        if lanes != self.path.lanes {
            self.warp.put(Path { lanes: self.path.lanes & !lanes, ..self.path });
            self.path.lanes = lanes;
            self.warp.activate(lanes);
        }
        self.call(step, callee)
    }

    #[inline(always)]
    pub(super) fn return_to_caller(&mut self) -> Flow {
        let callee = self.path;
        self.path = self.warp.end_call(&self.path);
        let call = &self.code.calls[self.code.steps[self.path.pc as usize].targets[0] as usize];
        if self.warp.observe_computes {
            self.observe_return(call, callee);
        }
        for (word, &row) in (0..).zip(&call.results) {
            let result = *self.warp.stack.get(callee.base, RowId::new(word));
            self.set(row, &result);
        }
        self.path.pc += 1;
        self.park(Wait::Nothing)
    }

    pub(super) fn set_stack_address(&mut self, step: &Step, object: u16, offset: u32) {
        let address = LocalAddress { object, frame: self.path.base * 4, offset: offset.cast_signed() };
        self.set_uniform(&step.rows.outs[..2], address.encode().0);
    }

    /// Every lane gets as much as the greediest asks for.
    pub(super) fn grow_stack(&mut self, step: &Step, align: u32) -> Flow {
        let size = self.path.lanes.lanes().map(|lane| self.wide(&step.rows.ins, lane)).max().unwrap_or(0);
        let start = self.path.top.next_multiple_of(align.max(16) / 4);
        if size.div_ceil(4) + u64::from(start) > STACK_ROWS.into() {
            return self.fail(FaultKind::StackOverflow, self.path.lanes);
        }
        self.path.top = start + size.div_ceil(4) as u32;
        self.warp.stack.reserve(self.path.top);
        for row in &mut self.warp.stack.rows_mut()[start as usize..self.path.top as usize] {
            row.update(&Row::ZERO, &self.warp.active);
        }
        self.set_stack_address(step, 0, start * 4);
        Flow::Next
    }

    pub(super) fn restore_stack(&mut self, step: &Step) {
        let saved = |lane| {
            LocalAddress::decode(Address(self.wide(&step.rows.ins, lane))).offset.max(0).cast_unsigned()
        };
        let top = self.path.lanes.lanes().map(saved).max().unwrap_or(0) / 4;
        self.path.top = top.min(self.path.top).max(self.path.base + self.code.function_at(self.path.pc).rows);
    }
}
