//! The addresses that code takes of its own image. Each is `s_getpc_b64`, and then the sum with a distance.

use amdgpu::{Encoding, Instruction, Operand, Target, Value};
use codeobject::CodeObject;

/// How many instructions after it are searched for the address's first use.
const FARTHEST_USE: usize = 64;

/// What first happens to an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// A call, a jump or a spill, in this function.
    Control,
    /// The scalar unit loads from just there.
    Direct,
    Indexed,
    /// It is compared or copied.
    Other,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Reference {
    /// Of `s_getpc_b64`, and of the instruction after the sum.
    pub start: u64,
    pub end: u64,
    pub target: u64,
    pub first_use: Use,
}

/// The registers and constants that an instruction reads.
pub(crate) fn operands(instruction: &Instruction) -> impl Iterator<Item = &Operand> {
    let memory = &instruction.memory;
    let second = instruction.dual.iter().flat_map(|dual| &dual.sources);
    instruction
        .sources
        .iter()
        .chain(second)
        .chain(&memory.address)
        .chain(&memory.base)
        .chain(&memory.scalar_offset)
}

pub(crate) fn results(instruction: &Instruction) -> impl Iterator<Item = &Operand> {
    let second = instruction.dual.iter().flat_map(|dual| &dual.destination);
    instruction.destination.iter().chain(&instruction.carry).chain(second)
}

pub(crate) fn only_waits(instruction: &Instruction) -> bool {
    matches!(instruction.name, "s_nop" | "s_delay_alu" | "s_wait_alu" | "s_waitcnt_depctr")
}

fn use_by(instruction: &Instruction) -> Use {
    match instruction.name {
        "s_swappc_b64" | "s_setpc_b64" | "v_writelane_b32" => Use::Control,
        _ if instruction.encoding == Encoding::Smem
            && instruction.memory.scalar_offset.is_none_or(|it| it.value == Value::Null) =>
        {
            Use::Direct
        }
        name if instruction.memory.base.is_some() || name.contains("_add") || name.contains("_mad") => {
            Use::Indexed
        }
        _ => Use::Other,
    }
}

fn reference_at(code: &[u8], start: u64, target: Target) -> Option<Reference> {
    let mut length = 0;
    let decoded = std::iter::from_fn(|| {
        let instruction = amdgpu::decode(&code[length..], target, target.lanes()).ok()?;
        length += usize::from(instruction.size);
        Some((instruction, start + length as u64))
    });
    let mut rest = decoded.filter(|(it, _)| !only_waits(it) && it.name != "s_sext_i32_i16");
    let (Value::Scalar(register), mut end) =
        rest.next().and_then(|(it, end)| Some((it.destination?.value, end)))?
    else {
        return None;
    };
    let mut distance = 0;
    for (word, name) in [(0, "s_add_u32"), (1, "s_addc_u32")] {
        let (sum, own) = (rest.next()?, Value::Scalar(register + word));
        let [Operand { value: from, .. }, Operand { value: Value::Constant(bits), .. }] = sum.0.sources[..]
        else {
            return None;
        };
        if sum.0.name != name || from != own || sum.0.destination?.value != own {
            return None;
        }
        (distance, end) = (distance | u64::from(bits as u32) << (32 * word), sum.1);
    }
    let names_it =
        |it: &Operand| matches!(it.value, Value::Scalar(first) if first == register || first == register + 1);
    let user = rest.take(FARTHEST_USE).find(|(it, _)| operands(it).any(names_it));
    let first_use = user.map_or(Use::Other, |(it, _)| use_by(&it));
    Some(Reference { start, end, target: (start + 4).wrapping_add(distance), first_use })
}

/// In order of address. Only the likely words are decoded.
pub(crate) fn references(object: &CodeObject, target: Target) -> Vec<Reference> {
    let pattern = if target.is_cdna() { 0xbe80_1c00 } else { 0xbe80_4700 };
    let mut found = Vec::new();
    for segment in object.segments.iter().filter(|segment| segment.is_executable) {
        let code = object.stored(segment.address, segment.size).unwrap_or_default();
        for (index, word) in code.as_chunks().0.iter().enumerate() {
            if u32::from_le_bytes(*word) & 0xff80_ffff == pattern {
                found.extend(reference_at(&code[4 * index..], segment.address + 4 * index as u64, target));
            }
        }
    }
    found
}

/// Those whose instructions lie in a range.
pub(crate) fn within(references: &[Reference], start: u64, size: u64) -> &[Reference] {
    let rest = &references[references.partition_point(|it| it.start < start)..];
    &rest[..rest.partition_point(|it| it.start < start + size)]
}
