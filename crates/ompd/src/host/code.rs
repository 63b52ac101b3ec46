//! The memory operands in a short x86-64 function. Only the few instructions of libgomp's accessors are known.

use crate::tool::Memory;

/// More than any accessor needs.
const MOST_INSTRUCTIONS: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    /// At this address, given relative to the instruction.
    Variable(u64),
    /// The same, where the instruction loads 32 bits from it.
    Int(u64),
    /// At this offset from a register, in the thread's own segment.
    ThreadLocal(u64),
    /// At this offset from a register.
    Field(u64),
}

/// In the order of their addresses, up to the first unknown instruction. If the function begins by calling
/// another, as it does in a libgomp that is optimised for size, they are that one's.
pub fn operands(memory: &Memory, start: u64) -> impl Iterator<Item = Operand> {
    let mut cursor = Cursor { memory, at: start, may_leave: true };
    core::iter::from_fn(move || cursor.instruction()).take(MOST_INSTRUCTIONS).flatten()
}

struct Cursor<'a> {
    memory: &'a Memory,
    at: u64,
    may_leave: bool,
}

impl Cursor<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let bytes = self.memory.bytes(self.memory.at(self.at, 0)).ok()?;
        self.at = self.at.wrapping_add(N as u64);
        Some(bytes)
    }

    fn byte(&mut self) -> Option<u8> {
        self.take().map(u8::from_le_bytes)
    }

    fn displacement(&mut self) -> Option<u64> {
        self.take().map(|bytes| i64::from(i32::from_le_bytes(bytes)).cast_unsigned())
    }

    fn instruction(&mut self) -> Option<Option<Operand>> {
        let (mut opcode, mut is_thread_local, mut is_wide) = (self.byte()?, false, false);
        for _ in 0..4 {
            if matches!(opcode, 0x40..=0x4f | 0x2e | 0x64 | 0x66 | 0xf3) {
                is_thread_local |= opcode == 0x64;
                is_wide |= matches!(opcode, 0x48..=0x4f);
                opcode = self.byte()?;
            }
        }
        match opcode {
            // push, pop, nop, ret
            0x50..=0x5f | 0x90 | 0xc3 => Some(None),
            // A short branch.
            0x70..=0x7f => self.byte().map(|_| None),
            // mov of a constant
            0xb8..=0xbf => self.displacement().map(|_| None),
            // add of a constant to an address
            0x05 => self.displacement().map(|offset| Some(Operand::Field(offset))),
            // call, jmp
            0xe8 | 0xe9 => {
                let by = self.displacement()?;
                self.at = self.at.wrapping_add(if core::mem::take(&mut self.may_leave) { by } else { 0 });
                Some(None)
            }
            0x8b if !is_wide => Some(match self.mod_rm(is_thread_local, 0)? {
                Some(Operand::Variable(address)) => Some(Operand::Int(address)),
                operand => operand,
            }),
            // xor, cmp, test, mov, lea
            0x31 | 0x39 | 0x3b | 0x85 | 0x89 | 0x8b | 0x8d => self.mod_rm(is_thread_local, 0),
            // Arithmetic with a small constant.
            0x83 => self.mod_rm(is_thread_local, 1),
            0x0f => match self.byte()? {
                // endbr64, nop
                0x1e | 0x1f => self.mod_rm(false, 0).map(|_| None),
                // cmov, movzx
                0x40..=0x4f | 0xb6 => self.mod_rm(is_thread_local, 0),
                // A long branch.
                0x80..=0x8f => self.displacement().map(|_| None),
                _ => None,
            },
            _ => None,
        }
    }

    /// The rest of an instruction that ends with `immediate` bytes.
    fn mod_rm(&mut self, is_thread_local: bool, immediate: u64) -> Option<Option<Operand>> {
        let byte = self.byte()?;
        let (mode, register) = (byte >> 6, byte & 7);
        let base = if mode != 3 && register == 4 { self.byte()? & 7 } else { register };
        let offset = match (mode, base) {
            (2, _) | (0, 5) => self.displacement()?,
            (1, _) => i64::from(self.byte()?.cast_signed()).cast_unsigned(),
            _ => 0,
        };
        self.at = self.at.wrapping_add(immediate);
        self.may_leave &= mode == 3;
        Some(match (mode, register) {
            (3, _) => None,
            (0, 5) => Some(Operand::Variable(self.at.wrapping_add(offset))),
            _ if is_thread_local => Some(Operand::ThreadLocal(offset)),
            _ => Some(Operand::Field(offset)),
        })
    }
}
