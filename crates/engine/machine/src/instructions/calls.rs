//! Calls, returns, exits and the stack's growth.

use ir::Address;
use ir::address::{LocalAddress, STACK_BYTES};
use ir::code::{Pc, Step};
use ir::simd::{Row, RowId};

use crate::fault::FaultKind;
use crate::instructions::collective;
use crate::observer::Observer;
use crate::runner::{Flow, Pause, Runner};
use crate::warp::{Path, Wait};

const STACK_ROWS: u32 = STACK_BYTES / 4;
/// Recursion can run for ever with no loop, so deeper calls are preempted as loops are.
const SHALLOW: u32 = 3;

#[inline(always)]
fn unset_row(runner: &Runner) -> Row {
    Row::splat(u32::from_ne_bytes([runner.cx.launched.launch.unset_byte; 4]))
}

#[inline(always)]
pub fn call(runner: &mut Runner, observer: &mut impl Observer, step: &Step, callee: u32) -> Flow {
    let (callee, call) =
        (&runner.code.functions[callee as usize], &runner.code.calls[step.targets[0] as usize]);
    if call.arguments.len() != callee.parameter_words as usize
        || call.results.len() > callee.result_words as usize
    {
        let address = callee.attributes.address;
        return runner.fail(FaultKind::BadTarget { address }, runner.path.lanes);
    }
    let base = runner.path.top.next_multiple_of(callee.align);
    if base + callee.rows > STACK_ROWS {
        return runner.fail(FaultKind::StackOverflow, runner.path.lanes);
    }
    runner.warp.stack.reserve(base);
    observer.before_call(runner, callee, call, base);
    let unset = unset_row(runner);
    let (below, frame) = runner.warp.stack.rows_mut().split_at_mut(base as usize);
    let (caller, active) = (&below[runner.path.base as usize..], &runner.warp.active);
    let (results, rest) = frame[..callee.memory_words as usize].split_at_mut(callee.result_words as usize);
    let (parameters, locals) = rest.split_at_mut(call.arguments.len());
    for (parameter, argument) in parameters.iter_mut().zip(&call.arguments) {
        parameter.update(&caller[argument.index() as usize], active);
    }
    results.iter_mut().for_each(|row| row.update(&Row::ZERO, active));
    locals.iter_mut().for_each(|row| row.update(&unset, active));
    for row in &callee.unset {
        frame[row.index() as usize].update(&Row::ZERO, active);
    }
    for &(row, value) in &callee.constants {
        frame[row.index() as usize].update(&Row::splat(value), active);
    }
    let (call, depth) = (runner.warp.begin_call(runner.path), runner.path.depth + 1);
    runner.path = Path { pc: callee.entry, base, top: base + callee.rows, call, depth, ..runner.path };
    runner.meeting = Pc::MAX;
    if depth > SHALLOW && runner.warp.spin.is_last_call() {
        runner.pause(Pause::Preempted)
    } else {
        Flow::Moved
    }
}

/// Calls the first lane's function. Lanes that want another stay at this step.
pub(crate) fn call_indirect(runner: &mut Runner, observer: &mut impl Observer, step: &Step) -> Flow {
    let address = runner.wide(&step.rows.ins, runner.path.lanes.first());
    let lanes = runner.path.lanes.filter(|lane| runner.wide(&step.rows.ins, lane) == address);
    let Some(&callee) = runner.code.by_address.get(&Address(address)).filter(|&&callee| callee != 0) else {
        return runner.fail(FaultKind::BadTarget { address: Address(address) }, lanes);
    };
    if lanes != runner.path.lanes {
        runner.warp.put(Path { lanes: runner.path.lanes & !lanes, ..runner.path });
        runner.path.lanes = lanes;
        runner.warp.activate(lanes);
    }
    call(runner, observer, step, callee)
}

#[inline(always)]
pub(crate) fn return_to_caller(runner: &mut Runner, observer: &mut impl Observer) -> Flow {
    let callee = runner.path;
    runner.path = runner.warp.end_call(&runner.path);
    let call = &runner.code.calls[runner.code.steps[runner.path.pc as usize].targets[0] as usize];
    if runner.warp.observe_computes {
        observer.returned(runner, call, callee);
    }
    for (word, &row) in (0..).zip(&call.results) {
        let result = *runner.warp.stack.get(callee.base, RowId::new(word));
        runner.set(row, &result);
    }
    runner.path.pc += 1;
    runner.park(Wait::Nothing)
}

pub(crate) fn set_stack_address(runner: &mut Runner, step: &Step, object: u16, offset: u32) {
    let address = LocalAddress { object, frame: runner.path.base * 4, offset: offset.cast_signed() };
    runner.set_uniform(&step.rows.outs[..2], address.encode().0);
}

/// Every lane gets as much as the greediest asks for.
pub(crate) fn grow_stack(runner: &mut Runner, step: &Step, align: u32) -> Flow {
    let size = runner.path.lanes.lanes().map(|lane| runner.wide(&step.rows.ins, lane)).max().unwrap_or(0);
    let start = runner.path.top.next_multiple_of(align.max(16) / 4);
    if size.div_ceil(4) + u64::from(start) > STACK_ROWS.into() {
        return runner.fail(FaultKind::StackOverflow, runner.path.lanes);
    }
    runner.path.top = start + size.div_ceil(4) as u32;
    runner.warp.stack.reserve(runner.path.top);
    let unset = unset_row(runner);
    for row in &mut runner.warp.stack.rows_mut()[start as usize..runner.path.top as usize] {
        row.update(&unset, &runner.warp.active);
    }
    set_stack_address(runner, step, 0, start * 4);
    Flow::Next
}

pub(crate) fn restore_stack(runner: &mut Runner, step: &Step) {
    let saved =
        |lane| LocalAddress::decode(Address(runner.wide(&step.rows.ins, lane))).offset.max(0).cast_unsigned();
    let top = runner.path.lanes.lanes().map(saved).max().unwrap_or(0) / 4;
    runner.path.top =
        top.min(runner.path.top).max(runner.path.base + runner.code.function_at(runner.path.pc).rows);
}

#[inline]
pub fn exit(runner: &mut Runner, observer: &mut impl Observer) -> Flow {
    while runner.path.depth > 0 {
        runner.path = runner.warp.end_call(&runner.path);
    }
    runner.warp.live &= !runner.path.lanes;
    if runner.warp.paths.iter().any(|path| path.wait == Wait::Collective) {
        collective::complete_collectives(runner, observer);
    }
    Flow::Switch
}
