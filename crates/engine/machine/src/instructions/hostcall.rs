//! The hostcall buffer, through which AMD's device library prints, and gets large blocks of memory.
//!
//! A wave takes a packet off a stack, fills in eight words for each lane, pushes it on another stack, adds to
//! a signal, and polls for the host's answer. Here each wave has a buffer of its own that is no memory but a
//! device: the stacks read as 0, so every exchange succeeds, and the signal answers at once. So printing
//! orders nothing, waits for nothing and races with nothing.

use ir::address::HOSTCALL_WINDOW;
use ir::code::Step;
use ir::{Access, Transfer};

use crate::fault::FaultKind;
use crate::instructions::services;
use crate::mailbox::{
    ACTIVE_LANES, CONTROL, DEVICE_MEMORY, Mailbox, PAYLOADS, PRINT, SIGNAL_VALUE, WINDOW_BYTES, payloads,
    word,
};
use crate::runner::{Flow, Runner};

const STRIPPED: &str = "calls malloc or free, and is stripped of the symbols that show where";

fn lack(what: &str) -> FaultKind {
    FaultKind::Unsupported(format!("the kernel {what}"))
}

/// Takes each lane's payload, and leaves its answer there.
fn serve(mailbox: &mut Mailbox, runner: &mut Runner) -> Option<FaultKind> {
    match mailbox.service() {
        PRINT => mailbox.print(&mut runner.block.log.output),
        DEVICE_MEMORY => allocate(mailbox, runner),
        other => Some(lack(&format!("asks for the host's service {other}, which is not supported"))),
    }
}

/// The engine stands in for `malloc`, but the optimiser leaves only this of it if the size is large and known.
fn allocate(mailbox: &mut Mailbox, runner: &mut Runner) -> Option<FaultKind> {
    for (_, payload) in payloads(&mut mailbox.bytes) {
        if word(payload, 0) != 0 {
            return Some(lack(STRIPPED));
        }
        let origin = services::origin(runner);
        let address = runner.cx.memory.heap_allocate(word(payload, 8), origin, runner.block.trace.journal());
        payload[..8].copy_from_slice(&address.map_or(0, |address| address.0).to_le_bytes());
    }
    None
}

/// Makes the step's accesses, if they are all to the window.
pub(crate) fn access(runner: &mut Runner, step: &Step, transfer: Transfer, access: Access) -> Option<Flow> {
    let (lanes, size) = (runner.path.lanes, usize::from(transfer.size));
    let offset_of = |runner: &Runner, lane| {
        let address = runner.address(step, transfer, lane);
        (address.high() == HOSTCALL_WINDOW).then_some(address.low() as usize)
    };
    let offsets: Vec<usize> = lanes.lanes().map(|lane| offset_of(runner, lane)).collect::<Option<_>>()?;
    // The library's own record of its heap is far beyond the buffer. Only its count of large blocks is of no matter.
    if offsets.iter().any(|offset| offset + size > WINDOW_BYTES) {
        let is_count = access == Access::Atomic && step.out_count == 0;
        return Some(if is_count { Flow::Next } else { runner.fail(lack(STRIPPED), lanes) });
    }
    let (wave, is_rung) = (runner.warp.number, access == Access::Atomic && offsets.contains(&SIGNAL_VALUE));
    if is_rung
        && runner.block.mailboxes.get(&wave).is_some_and(|mailbox| mailbox.service() == DEVICE_MEMORY)
        && let Err(suspended) = runner.in_order()
    {
        return Some(suspended);
    }
    let mut mailbox = runner.block.mailboxes.remove(&wave).unwrap_or_default();
    for (lane, &offset) in lanes.lanes().zip(&offsets) {
        let place = &mut mailbox.bytes[offset..][..size];
        if access != Access::Write {
            let value = place.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
            runner.set_lane(&step.rows.outs[..step.out_count.into()], lane, value);
        } else if offset >= PAYLOADS || (ACTIVE_LANES..CONTROL).contains(&offset) {
            let data = step.rows.ins[2..].iter().flat_map(|&row| runner.row(row).0[lane].to_le_bytes());
            place.iter_mut().zip(data).for_each(|(byte, value)| *byte = value);
        }
    }
    // One store may have filled the whole header.
    mailbox.bytes[CONTROL..][..4].fill(0);
    // A debugger holds the wave before a failure, and then the step runs again.
    let may_hold =
        is_rung && runner.cx.launched.kernel.options.mode == ir::Mode::Debug && !runner.path.excused;
    let unserved = may_hold.then(|| (mailbox.clone(), runner.block.log.output.stderr.len()));
    let failure = is_rung.then(|| serve(&mut mailbox, runner)).flatten();
    if let Some((before, printed)) = unserved.filter(|_| failure.is_some()) {
        mailbox = before;
        runner.block.log.output.stderr.truncate(printed);
    }
    runner.block.mailboxes.insert(wave, mailbox);
    Some(failure.map_or(Flow::Next, |fault| runner.fail(fault, lanes)))
}
