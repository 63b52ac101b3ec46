//! The hostcall buffer, through which AMD's device library prints, and gets large blocks of memory.
//!
//! A wave takes a packet off a stack, fills in eight words for each lane, pushes it on another stack, adds to
//! a signal, and polls for the host's answer. Here each wave has a buffer of its own that is no memory but a
//! device: the stacks read as 0, so every exchange succeeds, and the signal answers at once. So printing
//! orders nothing, waits for nothing and races with nothing.

use std::collections::BTreeMap;

use ir::address::HOSTCALL_WINDOW;
use ir::code::Step;
use ir::{Access, Address, Transfer};

use crate::fault::{FaultKind, MOST_OUTPUT, Output, add_output};
use crate::instructions::printf::{self, Arguments, Dialect};
use crate::instructions::services;
use crate::runner::{Flow, Runner};

// Offsets in the window. The buffer's own fields come first: three pointers, the stacks, and a mask of 0.
const HEADER: usize = 0x40;
const ACTIVE_LANES: usize = HEADER + 8;
const SERVICE: usize = HEADER + 16;
const CONTROL: usize = HEADER + 20;
const SIGNAL: usize = 0x80;
const SIGNAL_VALUE: usize = SIGNAL + 8;
const PAYLOADS: usize = 0x100;
const PAYLOAD_BYTES: usize = 64;
const WINDOW_BYTES: usize = PAYLOADS + 64 * PAYLOAD_BYTES;

const PRINT: u32 = 2;
const DEVICE_MEMORY: u32 = 3;
// A payload's first word says how many of the others go on the lane's message, and whether they are its ends.
const BEGINS: u64 = 1;
const ENDS: u64 = 2;
const COUNT_SHIFT: u32 = 5;
/// In a message's first word.
const TO_STDERR: u64 = 1;
/// What `__assert_fail` prints, just before it traps.
const ASSERTION: &[u8] = b"%s:%u: %s: Device-side assertion `%s' failed.\n";

const STRIPPED: &str = "calls malloc or free, and is stripped of the symbols that show where";

/// A block's, by the wave's number.
pub type Mailboxes = BTreeMap<u32, Mailbox>;

#[derive(Clone)]
pub struct Mailbox {
    bytes: Vec<u8>,
    /// What each lane has sent so far.
    messages: Vec<Vec<u8>>,
}

/// What is left of a message: 8 bytes for each number, and strings padded to a multiple of that.
struct Message<'a>(&'a [u8]);

impl Arguments for Message<'_> {
    fn align(&mut self, _: u8) {}

    fn next(&mut self, _: u8) -> u64 {
        self.0.split_off(..8).map_or(0, |bytes| word(bytes, 0))
    }

    fn string(&mut self, _: u64, limit: usize) -> Vec<u8> {
        let length = self.0.iter().take_while(|&&byte| byte != 0).count();
        let (text, rest) = self.0.split_at((length + 1).next_multiple_of(8).min(self.0.len()));
        self.0 = rest;
        text[..length.min(limit)].to_vec()
    }

    fn next_string(&mut self, limit: usize) -> Vec<u8> {
        self.string(0, limit)
    }
}

fn word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(*bytes[offset..].first_chunk().expect("the word is within the bytes"))
}

impl Default for Mailbox {
    fn default() -> Mailbox {
        let pointers = [HEADER, PAYLOADS, SIGNAL].map(|offset| Address::join(offset as u32, HOSTCALL_WINDOW));
        let mut bytes = pointers.map(|pointer| pointer.0.to_le_bytes()).concat();
        bytes.resize(WINDOW_BYTES, 0);
        Mailbox { bytes, messages: vec![Vec::new(); 64] }
    }
}

impl Message<'_> {
    fn assertion(mut self) -> FaultKind {
        let text = |rest: &mut Self| String::from_utf8_lossy(&rest.next_string(usize::MAX)).into_owned();
        let (file, line) = (text(&mut self), self.next(4) as u32);
        let (function, expression) = (text(&mut self), text(&mut self));
        FaultKind::Assert { expression, file, line, function }
    }
}

/// The payloads of the lanes that take part, with each one's number.
fn payloads(bytes: &mut [u8]) -> impl Iterator<Item = (usize, &mut [u8])> {
    let active = word(bytes, ACTIVE_LANES);
    bytes[PAYLOADS..]
        .chunks_exact_mut(PAYLOAD_BYTES)
        .enumerate()
        .filter(move |(lane, _)| active >> lane & 1 != 0)
}

fn lack(what: &str) -> FaultKind {
    FaultKind::Unsupported(format!("the kernel {what}"))
}

impl Mailbox {
    fn service(&self) -> u32 {
        word(&self.bytes, SERVICE) as u32
    }

    /// Takes each lane's payload, and leaves its answer there.
    fn serve(&mut self, runner: &mut Runner) -> Option<FaultKind> {
        match self.service() {
            PRINT => self.print(&mut runner.block.log.output),
            DEVICE_MEMORY => self.allocate(runner),
            other => Some(lack(&format!("asks for the host's service {other}, which is not supported"))),
        }
    }

    /// The engine stands in for `malloc`, but the optimiser leaves only this of it if the size is large and known.
    fn allocate(&mut self, runner: &mut Runner) -> Option<FaultKind> {
        for (_, payload) in payloads(&mut self.bytes) {
            if word(payload, 0) != 0 {
                return Some(lack(STRIPPED));
            }
            let origin = services::origin(runner);
            let address =
                runner.cx.memory.heap_allocate(word(payload, 8), origin, runner.block.trace.journal());
            payload[..8].copy_from_slice(&address.map_or(0, |address| address.0).to_le_bytes());
        }
        None
    }

    fn print(&mut self, output: &mut Output) -> Option<FaultKind> {
        let mut failure = None;
        for (lane, payload) in payloads(&mut self.bytes) {
            let message = &mut self.messages[lane];
            let mut answer = word(payload, 0);
            if answer & BEGINS != 0 {
                message.clear();
            }
            if message.len() < MOST_OUTPUT {
                message.extend(&payload[8..][..8 * (answer >> COUNT_SHIFT & 7) as usize]);
            }
            answer &= !BEGINS;
            if answer & ENDS != 0 {
                let mut rest = Message(message);
                let stream =
                    if rest.next(8) & TO_STDERR != 0 { &mut output.stderr } else { &mut output.stdout };
                let (format, mut text) = (rest.next_string(usize::MAX), Vec::new());
                if format == ASSERTION {
                    failure.get_or_insert_with(|| Message(rest.0).assertion());
                }
                printf::format(&format, Dialect::Cuda, &mut rest, &mut text);
                answer = text.len() as u64;
                add_output(stream, text);
            }
            payload[..8].copy_from_slice(&answer.to_le_bytes());
        }
        failure
    }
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
    let failure = is_rung.then(|| mailbox.serve(runner)).flatten();
    runner.block.mailboxes.insert(wave, mailbox);
    Some(failure.map_or(Flow::Next, |fault| runner.fail(fault, lanes)))
}
