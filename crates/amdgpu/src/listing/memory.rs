//! The operands and modifiers of accesses to memory.

use super::{Line, immediates, operands};
use crate::{Encoding, Instruction, Operand, Target};

pub(super) fn list(instruction: &Instruction, line: &mut Line) {
    let Instruction { target, memory, destination, sources, encoding, row, .. } = instruction;
    let text = |operand: &Operand| operands::text(operand, *target);
    let or_off = |operand: Option<Operand>| operand.as_ref().map_or("off".to_owned(), text);
    // In `SMEM` and the buffers' encodings, one field names the data and the result.
    let data = sources.first().or(destination.as_ref()).map(text);
    match encoding {
        Encoding::Smem => {
            line.operands.extend(data);
            scalar_address(instruction, line);
        }
        Encoding::Ds => {
            line.operands.extend(destination.iter().chain(&memory.address).chain(sources).map(text));
            if instruction.name == "ds_swizzle_b32" {
                line.flag(
                    memory.offset != 0,
                    &format!("offset:{}", immediates::swizzle(memory.offset as u16)),
                );
            } else {
                line.number(
                    if instruction.name.contains("_2addr") { "offset0" } else { "offset" },
                    memory.offset,
                );
            }
            line.number("offset1", memory.offset1);
            line.flag(memory.gds, "gds");
        }
        _ if row.address_words.is_none() => {}
        Encoding::Buffer | Encoding::TypedBuffer => {
            line.operands.extend(data);
            if !instruction.name.starts_with("buffer_store_lds") {
                line.operands.push(or_off(memory.address));
            }
            line.operands.extend(memory.base.iter().chain(&memory.scalar_offset).map(text));
            line.flag(
                *encoding == Encoding::TypedBuffer && memory.format != 1,
                &format!("format:{}", memory.format),
            );
            line.flag(memory.idxen, "idxen");
            line.flag(memory.offen, "offen");
            line.number("offset", memory.offset);
        }
        _ => {
            line.operands.extend(destination.iter().map(text));
            line.operands.extend((row.address_words != Some(0)).then(|| or_off(memory.address)));
            line.operands.extend(sources.iter().map(text));
            line.operands.extend((*encoding != Encoding::Flat).then(|| or_off(memory.base)));
            line.number("offset", memory.offset);
        }
    }
    cache(instruction, line);
    line.flag(memory.lds && !instruction.name.contains("load_lds"), "lds");
    line.flag(memory.tfe, "tfe");
}

fn scalar_address(instruction: &Instruction, line: &mut Line) {
    let Instruction { target, memory, row, .. } = instruction;
    if row.address_words.is_none() {
        return;
    }
    let number = row.immediate.map(|(style, _)| immediates::text(instruction, style));
    let base = memory.base.map(|base| operands::text(&base, *target));
    let register = memory.scalar_offset.map(|register| operands::text(&register, *target));
    let offset = format!("{}{:#x}", if memory.offset < 0 { "-" } else { "" }, memory.offset.unsigned_abs());
    if instruction.name.contains("prefetch") {
        line.operands
            .extend(base.into_iter().chain([offset, register.unwrap_or("null".to_owned())]).chain(number));
        return;
    }
    let has_offset = !memory.lacks_offset && (memory.offset != 0 || *target != Target::Gfx1100);
    line.flag(has_offset && register.is_some(), &format!("offset:{offset}"));
    let last = register.unwrap_or(if has_offset { offset } else { "null".to_owned() });
    line.operands.extend(number.into_iter().chain(base).chain([last]));
}

fn cache(instruction: &Instruction, line: &mut Line) {
    let cache = instruction.memory.cache;
    let is_renamed = instruction.target == Target::Gfx942 && instruction.encoding != Encoding::Smem;
    let names = if is_renamed { ["sc0", "nt", "dlc", "sc1"] } else { ["glc", "slc", "dlc", "scc"] };
    for (is_set, name) in [cache.glc, cache.slc, cache.dlc, cache.sc1].into_iter().zip(names) {
        line.flag(is_set, name);
    }
    let access = if instruction.name.contains("_store_") { "STORE" } else { "LOAD" };
    let hint = match cache.hint {
        0 => None,
        hint if instruction.name.contains("_atomic_") => Some(match hint {
            1..4 => format!("TH_ATOMIC_{}", ["RETURN", "NT", "NT_RETURN"][usize::from(hint) - 1]),
            _ if cache.scope >= 2 => format!("TH_ATOMIC_CASCADE_{}", if hint & 2 == 0 { "RT" } else { "NT" }),
            _ => format!("TH_ATOMIC_{hint:#x}"),
        }),
        3 if cache.scope == 3 => Some(format!("TH_{access}_BYPASS")),
        3 if access == "LOAD" => Some("TH_LOAD_LU".to_owned()),
        7 if access == "LOAD" => Some("0x7".to_owned()),
        hint => Some(format!(
            "TH_{access}_{}",
            ["NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"][usize::from(hint) - 1]
        )),
    };
    line.modifiers.extend(hint.map(|hint| format!("th:{hint}")));
    line.flag(
        cache.scope != 0,
        &format!("scope:SCOPE_{}", ["CU", "SE", "DEV", "SYS"][usize::from(cache.scope)]),
    );
}
