//! What a wave's hostcall buffer holds, and the messages that it prints through that.

use std::collections::BTreeMap;

use ir::Address;
use ir::address::HOSTCALL_WINDOW;

use crate::fault::{FaultKind, MOST_OUTPUT, Output, add_output};
use crate::instructions::printf::{self, Arguments, Dialect};

// Offsets in the window. The buffer's own fields come first: three pointers, the stacks, and a mask of 0.
const HEADER: usize = 0x40;
pub const ACTIVE_LANES: usize = HEADER + 8;
const SERVICE: usize = HEADER + 16;
pub const CONTROL: usize = HEADER + 20;
const SIGNAL: usize = 0x80;
pub const SIGNAL_VALUE: usize = SIGNAL + 8;
pub const PAYLOADS: usize = 0x100;
const PAYLOAD_BYTES: usize = 64;
pub const WINDOW_BYTES: usize = PAYLOADS + 64 * PAYLOAD_BYTES;

pub const PRINT: u32 = 2;
pub const DEVICE_MEMORY: u32 = 3;
// A payload's first word says how many of the others go on the lane's message, and whether they are its ends.
const BEGINS: u64 = 1;
const ENDS: u64 = 2;
const COUNT_SHIFT: u32 = 5;
/// In a message's first word.
const TO_STDERR: u64 = 1;
/// What `__assert_fail` prints, just before it traps.
const ASSERTION: &[u8] = b"%s:%u: %s: Device-side assertion `%s' failed.\n";

/// A block's, by the wave's number.
pub type Mailboxes = BTreeMap<u32, Mailbox>;

#[derive(Clone)]
pub struct Mailbox {
    pub bytes: Vec<u8>,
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

pub fn word(bytes: &[u8], offset: usize) -> u64 {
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

/// Triton's `device_assert` prints this, and traps.
fn tritons_assertion(text: &[u8]) -> Option<FaultKind> {
    let rest = str::from_utf8(text).ok()?.strip_prefix("device assertion failed: '")?;
    let (expression, place) = rest.rsplit_once("', in ")?;
    let (function, (file, line)) =
        place.split_once(" at ").and_then(|(name, at)| Some((name, at.rsplit_once(':')?)))?;
    let [expression, file, function] = [expression, file, function].map(str::to_owned);
    Some(FaultKind::Assert { expression, file, line: line.trim_end().parse().ok()?, function })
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
pub fn payloads(bytes: &mut [u8]) -> impl Iterator<Item = (usize, &mut [u8])> {
    let active = word(bytes, ACTIVE_LANES);
    bytes[PAYLOADS..]
        .chunks_exact_mut(PAYLOAD_BYTES)
        .enumerate()
        .filter(move |(lane, _)| active >> lane & 1 != 0)
}

impl Mailbox {
    pub fn service(&self) -> u32 {
        word(&self.bytes, SERVICE) as u32
    }

    pub fn print(&mut self, output: &mut Output) -> Option<FaultKind> {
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
                let is_error = rest.next(8) & TO_STDERR != 0;
                let stream = if is_error { &mut output.stderr } else { &mut output.stdout };
                let (format, mut text) = (rest.next_string(usize::MAX), Vec::new());
                if format == ASSERTION {
                    failure.get_or_insert_with(|| Message(rest.0).assertion());
                }
                printf::format(&format, Dialect::Cuda, &mut rest, &mut text);
                failure = failure.or_else(|| tritons_assertion(&text).filter(|_| is_error));
                answer = text.len() as u64;
                add_output(stream, text);
            }
            payload[..8].copy_from_slice(&answer.to_le_bytes());
        }
        failure
    }
}
