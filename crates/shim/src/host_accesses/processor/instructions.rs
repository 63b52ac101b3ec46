//! Which bytes a faulting instruction accesses, and whether it is polling them.

use std::ops::Range;

use iced_x86::{Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register};
use libc::*;

use super::{Context, Shape, copy, read};
use crate::host_accesses::addresses::{page_size, span};
use crate::loader::objects;

const LONGEST: usize = 15;
const WRITE_FAULT: u64 = 1 << 1;
const DIRECTION_FLAG: u64 = 1 << 10;
/// In the order of their numbers.
const REGISTERS: [c_int; 16] = [
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11,
    REG_R12, REG_R13, REG_R14, REG_R15,
];
/// A loop that waits has at most so many instructions, and one call, as of `usleep`.
const LONGEST_WAIT: usize = 64;
const MOST_TRIES: usize = 2000;

/// The decoder allocates its tables when first used.
pub fn prepare() {
    let _ = Decoder::new(64, &[0x90], 0).decode();
}

fn decode_here(at: u64) -> Instruction {
    let decode = |code: &[u8]| Decoder::with_ip(64, code, at, 0).decode();
    // The next page may not be there.
    let bytewise =
        || decode(&std::array::from_fn::<u8, LONGEST, _>(|index| read(at + index as u64).unwrap_or(0)));
    let is_inside = at % page_size() + LONGEST as u64 <= page_size();
    is_inside.then(|| read::<[u8; LONGEST]>(at)).flatten().map_or_else(bytewise, |code| decode(&code))
}

fn operand_of(instruction: &Instruction, kind: OpKind) -> Option<u32> {
    (0..instruction.op_count()).find(|&operand| instruction.op_kind(operand) == kind)
}

impl Context {
    /// Of the instruction that has faulted at this address: its bytes, and whether it writes them.
    pub fn accesses(&self, address: u64) -> (Shape, [(Range<u64>, bool); 2]) {
        use Mnemonic::*;
        let (instruction, writes) = (decode_here(self.instruction()), self.get(REG_ERR) & WRITE_FAULT != 0);
        let size = instruction.memory_size().size() as u64;
        let is_repeated = instruction.is_string_instruction() && instruction.has_rep_prefix();
        let has = |kind| operand_of(&instruction, kind).is_some();
        if is_repeated
            && instruction.op0_kind() == OpKind::MemoryESRDI
            && self.get(REG_EFL) & DIRECTION_FLAG == 0
        {
            let from = |register| span(self.get(register), size.saturating_mul(self.get(REG_RCX)));
            let source = if has(OpKind::MemorySegRSI) { from(REG_RSI) } else { 0..0 };
            return (Shape::Repeated, [(source, false), (from(REG_RDI), true)]);
        }
        let value = |register: Register, _, _| match register {
            Register::ES | Register::CS | Register::SS | Register::DS => Some(0),
            _ => register.is_gpr().then(|| self.get(REGISTERS[register.full_register().number()])),
        };
        let is_masked = instruction.op_mask() != Register::None
            || matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq);
        let operand = operand_of(&instruction, OpKind::Memory).filter(|_| !is_masked);
        let bytes = operand
            .and_then(|operand| instruction.virtual_address(operand, 0, value))
            .map(|it| span(it, size));
        // Of a masked or scattered access, and of one to the stack, only this byte is sure.
        let bytes = bytes.filter(|bytes| bytes.contains(&address)).unwrap_or(address..address + 1);
        let shape = if !writes && size >= 16 { Shape::VectorLoad } else { Shape::Exact };
        (shape, [(bytes, writes), (0..0, false)])
    }

    /// Does the part of a [`Shape::Repeated`] instruction that lies in the page where it has faulted, which must be
    /// open by now. Says whether it has.
    pub fn repeat_in_page(&mut self, address: u64) -> bool {
        let instruction = decode_here(self.instruction());
        let (size, is_copy) = (
            instruction.memory_size().size() as u64,
            operand_of(&instruction, OpKind::MemorySegRSI).is_some(),
        );
        let [count, to, from] = [REG_RCX, REG_RDI, REG_RSI].map(|register| self.get(register));
        let elements = count.min((page_size() - address % page_size()).div_ceil(size));
        let (bytes, value) = (elements * size, self.get(REG_RAX).to_le_bytes());
        let is_done = match instruction.mnemonic() {
            _ if is_copy => to.abs_diff(from) >= bytes && copy(to, from, bytes),
            Mnemonic::Stosb | Mnemonic::Stosw | Mnemonic::Stosd | Mnemonic::Stosq => {
                // A copy goes upwards byte by byte, and so repeats the first element.
                copy(to, value.as_ptr().expose_provenance() as u64, size) && copy(to + size, to, bytes - size)
            }
            _ => false,
        };
        if is_done {
            self.set(REG_RCX, count - elements);
            self.set(REG_RDI, to + bytes);
            self.set(REG_RSI, if is_copy { from + bytes } else { from });
        }
        is_done
    }
}

fn decode(at: u64) -> Option<Instruction> {
    Some(Decoder::with_ip(64, &objects::code_at(at, LONGEST)?, at, 0).decode()).filter(|it| !it.is_invalid())
}

fn uses(instruction: &Instruction, operand: u32, register: Register) -> bool {
    operand < instruction.op_count()
        && instruction.op_kind(operand) == OpKind::Register
        && instruction.op_register(operand).full_register() == register.full_register()
}

/// Whether the load is compared, in or just before a short loop that loads from the same place.
pub fn is_polling(at: u64) -> bool {
    use Mnemonic::*;
    let Some(load) = decode(at) else { return false };
    let place = |it: &Instruction| {
        let has_one = it.mnemonic() != Lea && operand_of(it, OpKind::Memory).is_some();
        has_one.then(|| (it.memory_base(), it.memory_index(), it.memory_displacement64()))
    };
    let compares =
        |it: &Instruction| matches!(it.mnemonic(), Cmp | Test | Ucomiss | Ucomisd | Comiss | Comisd);
    let mut following = std::iter::successors(decode(load.next_ip()), |it| decode(it.next_ip())).take(8);
    let is_compared = compares(&load)
        || following.any(|it| compares(&it) && (0..2).any(|operand| uses(&it, operand, load.op0_register())));
    let waits = |cycle: &[Instruction]| {
        let changes = |register, how: &[Mnemonic]| {
            cycle.iter().any(|it| how.contains(&it.mnemonic()) && uses(it, 0, register))
        };
        let advances = |register| changes(register, &[Add, Sub, Inc, Dec]) && !changes(register, &[Mov]);
        cycle.iter().any(|it| place(it) == place(&load))
            && !advances(load.memory_base())
            && !advances(load.memory_index())
    };
    let mut paths = Vec::from_iter(is_compared.then(|| vec![load]));
    for _ in 0..MOST_TRIES {
        let Some(path) = paths.pop() else { break };
        let last = path[path.len() - 1];
        let next = match last.flow_control() {
            _ if path.len() > LONGEST_WAIT || path.iter().filter(|it| it.mnemonic() == Call).count() > 1 => {
                continue;
            }
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => vec![last.next_ip()],
            FlowControl::ConditionalBranch => vec![last.next_ip(), last.near_branch_target()],
            FlowControl::UnconditionalBranch => vec![last.near_branch_target()],
            _ => continue,
        };
        for next in next {
            match path.iter().position(|it| it.ip() == next) {
                Some(start) if waits(&path[start..]) => return true,
                Some(_) => {}
                None => paths.extend(decode(next).map(|next| [&path[..], &[next]].concat())),
            }
        }
    }
    false
}
