//! Bytes to an instruction. The positions of fields are those in the chapter "Microcode Formats" of each ISA's manual.

mod memory;
mod reader;
mod scalar;
mod vector;

use crate::{Encoding, Error, Instruction, Target};
use reader::Reader;

/// The instruction at the start of `bytes`, for a wave of 32 or 64 `lanes`.
pub fn decode(bytes: &[u8], target: Target, lanes: u32) -> Result<Instruction, Error> {
    let r = &mut Reader::new(bytes, target, lanes == 64);
    let (cdna, rdna4) = (target.is_cdna(), target == Target::Gfx1201);
    let top = r.field(23, 9);
    let decoded = match top >> 3 {
        0..=0b011110 => vector::short(r, Encoding::Vop2),
        0b011111 => vector::short(r, if top & 4 == 0 { Encoding::Vopc } else { Encoding::Vop1 }),
        0b100000..=0b101111 => scalar::decode(r),
        0b110000 if cdna => memory::scalar(r),
        0b111101 if !cdna => memory::scalar(r),
        0b110100 if cdna && top & 7 == 7 => vector::packed(r),
        0b110011 if !cdna && top & 7 == 0 => vector::packed(r),
        0b110100 if cdna => vector::long(r),
        0b110101 if !cdna => vector::long(r),
        0b110010 if !cdna => vector::dual(r),
        0b110110 => memory::shared(r),
        0b110111 if !rdna4 => memory::flat(r),
        0b111011 if rdna4 => memory::flat(r),
        0b111000 if !rdna4 => memory::buffer(r, Encoding::Buffer),
        0b111010 if !rdna4 => memory::buffer(r, Encoding::TypedBuffer),
        0b110001 if rdna4 => memory::buffer(r, Encoding::Buffer),
        _ => Err(r.unknown()),
    };
    if usize::from(r.size()) > bytes.len() {
        return Err(Error::Truncated);
    }
    Ok(Instruction { size: r.size(), ..decoded? })
}
