//! The scalar ALU's encodings.

use super::reader::Reader;
use crate::{Encoding, Error, Instruction};

pub fn decode(r: &mut Reader) -> Result<Instruction, Error> {
    let (first, second, register) = (r.field(0, 8), r.field(8, 8), r.field(16, 7));
    // The encoding, its opcode, its sources and its immediate.
    let (encoding, opcode, codes, immediate) = match r.field(23, 7) {
        0x7d => (Encoding::Sop1, second, [first, 0], first),
        0x7e => (Encoding::Sopc, register, [first, second], second),
        0x7f => (Encoding::Sopp, register, [0, 0], r.field(0, 16)),
        opcode @ 0x60.. => (Encoding::Sopk, opcode - 0x60, [register, 0], r.field(0, 16)),
        opcode => (Encoding::Sop2, opcode, [first, second], 0),
    };
    let (mut instruction, row) = r.start(encoding, opcode)?;
    instruction.destination = row.results.first().map(|&typed| r.register(typed, register)).transpose()?;
    instruction.sources = r.sources(row, &codes)?;
    instruction.immediate = if row.immediate.is_some() { immediate as u16 } else { 0 };
    Ok(instruction)
}
