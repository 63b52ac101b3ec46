//! The encodings of accesses to memory.

use super::reader::Reader;
use crate::tables::{Row, Typed};
use crate::{Cache, Encoding, Error, Instruction, Operand, Target, Value};

/// gfx1201's bits for vector memory.
fn scope_and_hint(r: &Reader) -> Cache {
    Cache { scope: r.field(50, 2) as u8, hint: r.field(52, 3) as u8, ..Cache::default() }
}

/// An atomic yields the old value only if a cache bit says so.
fn returns(row: &Row, cache: Cache) -> bool {
    !row.name.contains("_atomic_") || cache.glc || cache.hint & 1 != 0
}

/// Where one field names both the data of an atomic and its result. A comparison's result is half as long.
fn old_value(row: &Row, cache: Cache, data: Option<&Operand>) -> Option<Operand> {
    let data = data.filter(|_| row.name.contains("_atomic_") && returns(row, cache))?;
    let words = if row.name.contains("cmpswap") { data.words / 2 } else { data.words };
    Some(Operand { value: data.value, ..Typed::words(words).operand })
}

fn unless_null(operand: Operand) -> Option<Operand> {
    (operand.value != Value::Null).then_some(operand)
}

/// `SMEM`
pub fn scalar(r: &mut Reader) -> Result<Instruction, Error> {
    r.words = 2;
    let opcode = if r.target == Target::Gfx1201 { r.field(13, 6) } else { r.field(18, 8) };
    let (mut instruction, row) = r.start(Encoding::Smem, opcode)?;
    let (data, memory) = (r.field(6, 7), &mut instruction.memory);
    if let Some(words) = row.address_words {
        memory.base = (words > 0).then(|| r.register(Typed::words(words), 2 * r.field(0, 6))).transpose()?;
        memory.lacks_offset = r.target.is_cdna() && !r.flag(17);
        let register = match (r.target.is_cdna() && !r.flag(14), memory.lacks_offset) {
            (false, _) => Some(r.field(57, 7)),
            (true, true) => Some(r.field(32, 7)),
            (true, false) => None,
        };
        memory.scalar_offset =
            register.map(|code| r.register(Typed::words(1), code)).transpose()?.and_then(unless_null);
        if !memory.lacks_offset {
            memory.offset = r.signed(32, if r.target == Target::Gfx1201 { 24 } else { 21 });
        }
        let cache = &mut memory.cache;
        match r.target {
            Target::Gfx90a | Target::Gfx942 => cache.glc = r.flag(16),
            Target::Gfx1100 => (cache.glc, cache.dlc) = (r.flag(14), r.flag(13)),
            Target::Gfx1201 => (cache.scope, cache.hint) = (r.field(21, 2) as u8, r.field(23, 2) as u8),
        }
    }
    instruction.immediate = if row.immediate.is_some() { data as u16 } else { 0 };
    instruction.sources = r.sources(row, &[data])?;
    instruction.destination = match row.results.first() {
        Some(&typed) => Some(r.register(typed, data)?),
        None => old_value(row, instruction.memory.cache, instruction.sources.first()),
    };
    Ok(instruction)
}

/// `DS`
pub fn shared(r: &mut Reader) -> Result<Instruction, Error> {
    r.words = 2;
    let cdna = r.target.is_cdna();
    let (mut instruction, row) = r.start(Encoding::Ds, r.field(if cdna { 17 } else { 18 }, 8))?;
    let (accumulates, memory) = (cdna && r.flag(25), &mut instruction.memory);
    memory.gds = r.target != Target::Gfx1201 && r.flag(if cdna { 16 } else { 17 });
    if row.name.contains("_2addr") {
        (memory.offset, memory.offset1) = (r.field(0, 8) as i32, r.field(8, 8) as u8);
    } else {
        memory.offset = r.field(0, 16) as i32;
    }
    memory.address =
        row.address_words.map(|_| r.vector(Typed::words(1), r.field(32, 8), false)).transpose()?;
    instruction.destination =
        row.results.first().map(|&typed| r.vector(typed, r.field(56, 8), accumulates)).transpose()?;
    for (&typed, at) in row.sources.iter().zip([40, 48]) {
        instruction.sources.push(r.vector(typed, r.field(at, 8), accumulates)?);
    }
    Ok(instruction)
}

/// `FLAT`, `GLOBAL` and `SCRATCH`.
pub fn flat(r: &mut Reader) -> Result<Instruction, Error> {
    let (cdna, rdna4) = (r.target.is_cdna(), r.target == Target::Gfx1201);
    r.words = if rdna4 { 3 } else { 2 };
    let segment = r.field([14, 14, 16, 24][r.target as usize], 2) as usize;
    let encoding = *[Encoding::Flat, Encoding::Scratch, Encoding::Global].get(segment).ok_or(r.unknown())?;
    let (mut instruction, row) = r.start(encoding, if rdna4 { r.field(14, 8) } else { r.field(18, 7) })?;
    let [result, address, data, base] = if rdna4 { [32, 64, 55, 0] } else { [56, 32, 40, 48] };
    let (accumulates, memory) = (cdna && r.flag(55), &mut instruction.memory);
    memory.cache = match r.target {
        Target::Gfx1201 => scope_and_hint(r),
        Target::Gfx1100 => Cache { glc: r.flag(14), slc: r.flag(15), dlc: r.flag(13), ..Cache::default() },
        _ => Cache { glc: r.flag(16), slc: r.flag(17), sc1: r.flag(25), ..Cache::default() },
    };
    memory.lds = row.name.contains("_lds_") || r.target == Target::Gfx90a && r.flag(13);
    if let Some(mut words) = row.address_words {
        memory.offset = match encoding {
            _ if rdna4 => r.signed(72, 24),
            Encoding::Flat => r.field(0, 13) as i32,
            _ => r.signed(0, 13),
        };
        let base = r.field(base, 7);
        if encoding != Encoding::Flat && base != if cdna { 127 } else { 124 } {
            memory.base =
                Some(r.register(Typed::words(if encoding == Encoding::Global { 2 } else { 1 }), base)?);
            words = words.min(1);
        }
        let has_address = match r.target {
            _ if encoding != Encoding::Scratch => words > 0,
            Target::Gfx90a => memory.base.is_none(),
            target => r.flag([0, 13, 55, 49][target as usize]),
        };
        memory.address =
            has_address.then(|| r.vector(Typed::words(words), r.field(address, 8), false)).transpose()?;
    }
    let yielded = row.results.first().filter(|_| returns(row, memory.cache) && !memory.lds);
    instruction.destination =
        yielded.map(|&typed| r.vector(typed, r.field(result, 8), accumulates)).transpose()?;
    for &typed in &row.sources {
        instruction.sources.push(r.vector(typed, r.field(data, 8), accumulates)?);
    }
    Ok(instruction)
}

/// `MUBUF`, `MTBUF`, and gfx1201's `VBUFFER`, which is both.
pub fn buffer(r: &mut Reader, encoding: Encoding) -> Result<Instruction, Error> {
    let (cdna, rdna4) = (r.target.is_cdna(), r.target == Target::Gfx1201);
    r.words = if rdna4 { 3 } else { 2 };
    let opcode = match encoding {
        Encoding::TypedBuffer => r.field(15, 4),
        _ if rdna4 => r.field(14, 8),
        _ => r.field(18, if cdna { 7 } else { 8 }),
    };
    let (mut instruction, row) = r.start(encoding, opcode)?;
    let (is_typed, memory) = (row.name.starts_with("tbuffer"), &mut instruction.memory);
    if is_typed {
        instruction.encoding = Encoding::TypedBuffer;
        memory.format = r.field(if rdna4 { 55 } else { 19 }, 7) as u8;
    }
    memory.cache = match r.target {
        Target::Gfx1201 => scope_and_hint(r),
        Target::Gfx1100 => Cache { glc: r.flag(14), slc: r.flag(12), dlc: r.flag(13), ..Cache::default() },
        _ if is_typed => Cache { glc: r.flag(14), slc: r.flag(54), sc1: r.flag(53), ..Cache::default() },
        _ => Cache { glc: r.flag(14), slc: r.flag(17), sc1: r.flag(15), ..Cache::default() },
    };
    if row.address_words.is_none() {
        return Ok(instruction);
    }
    let at = [12, 12, 54, 62][r.target as usize];
    (memory.offen, memory.idxen) = (r.flag(at), r.flag(at + 1));
    memory.lds = cdna && !is_typed && r.flag(16);
    memory.tfe = !cdna && r.flag(if rdna4 { 22 } else { 53 });
    let (data, address, descriptor, scalar_offset);
    if rdna4 {
        (data, address, descriptor, scalar_offset) =
            (r.field(32, 8), r.field(64, 8), r.field(41, 7), r.field(0, 7));
        memory.offset = r.signed(72, 24);
    } else {
        (data, address, descriptor, scalar_offset) =
            (r.field(40, 8), r.field(32, 8), 4 * r.field(48, 5), r.field(56, 8));
        memory.offset = r.field(0, 12) as i32;
    }
    let words = u8::from(memory.offen) + u8::from(memory.idxen);
    memory.address = (words > 0).then(|| r.vector(Typed::words(words), address, false)).transpose()?;
    memory.base = Some(r.register(Typed::words(4), descriptor)?);
    memory.scalar_offset = Some(r.operand(Typed::words(1), scalar_offset)?);
    if let Some(typed) = row.results.iter().chain(&row.sources).next().filter(|_| !memory.lds) {
        let data =
            r.vector(Typed::words(typed.operand.words + u8::from(memory.tfe)), data, cdna && r.flag(55))?;
        if row.results.is_empty() {
            instruction.destination = old_value(row, memory.cache, Some(&data));
            instruction.sources.push(data);
        } else {
            instruction.destination = Some(data);
        }
    }
    Ok(instruction)
}
