//! The meanings of the vector ALU's instructions, and of the scalar unit's floats, as operations of the IR.
//! They follow the pseudocode in the chapter "Instructions" of each ISA's manual.

mod call;
mod comparisons;
mod conversions;
mod dots;
mod floats;
mod integers;
mod lanes;
mod matrices;
mod operands;
mod packed;
mod words;

use amdgpu::{Encoding, Instruction, Kind, Operand, Value as Place, scalar};

use crate::emitter::Emitter;
use call::Call;
use operands::Site;
use words::{Wide, Word};

/// It fails with the reason why the instruction can't run.
pub(crate) fn lower(e: &mut Emitter, instruction: &Instruction) -> Result<(), String> {
    let reads_lds = |source: &Operand| source.value == Place::Special(amdgpu::Special::LdsDirect);
    let done = if instruction.sources.iter().any(reads_lds) {
        None
    } else if instruction.name.contains("mfma") || instruction.name.contains("wmma") {
        matrices::lower(&Site::new(e, instruction))
    } else if instruction.name.starts_with("v_s_") {
        by_lane(&Site::new(e, instruction), &instruction.name[4..])
    } else {
        return e.each_half(|e| {
            [instruction]
                .into_iter()
                .chain(instruction.dual.as_deref())
                .try_for_each(|part| in_half(&Site::new(e, part)).ok_or_else(|| unsupported(part)))
        });
    };
    done.ok_or_else(|| unsupported(instruction))
}

/// gfx1201's `s_add_f32` and its kin.
pub(crate) fn scalar_float(e: &mut Emitter, instruction: &Instruction) -> Result<(), String> {
    by_lane(&Site::new(e, instruction), &instruction.name[2..]).ok_or_else(|| unsupported(instruction))
}

fn unsupported(instruction: &Instruction) -> String {
    format!("`{instruction}` is not supported")
}

fn in_half(site: &Site) -> Option<()> {
    let Instruction { name, destination, sources, .. } = site.instruction;
    match &name[2..] {
        "nop" | "clrexcp" | "pipeflush" => {}
        "swap_b32" | "swap_b16" => {
            let (destination, source) = (destination.as_ref()?, &sources[0]);
            let (old, new) = (site.old(), site.modified(source, site.bits(source)));
            // A register's two halves change places in one write.
            if destination.value == source.value {
                let word = site.raw(source, 0);
                site.write_word(
                    destination,
                    0,
                    if destination.part == source.part { word } else { word << 16 | word >> 16 },
                );
            } else {
                site.write(destination, new, None);
                site.write(source, old, None);
            }
        }
        "mqsad_u32_u8" => dots::four_sums(site),
        name if name.starts_with("permlane") => lanes::permute(site)?,
        name => by_lane(site, name)?,
    }
    Some(())
}

/// An instruction in which each lane has its own result.
fn by_lane(site: &Site, name: &str) -> Option<()> {
    let instruction = site.instruction;
    let mut bits = [site.number(0).widened(); 3];
    bits.iter_mut().zip(&instruction.sources).for_each(|(bits, source)| *bits = site.bits(source));
    let mut enabled = None;
    if let Some(dpp) = instruction.modifiers.dpp {
        (bits[0], enabled) = lanes::dpp_source(site, dpp)?;
    }
    let (result, carry) = evaluate(site, name, bits)?;
    if let Some((operand, carry)) = instruction.carry.as_ref().zip(carry) {
        site.write(operand, carry.widened(), enabled);
    }
    if let Some(destination) = &instruction.destination {
        site.write(destination, result, enabled);
    }
    if name.starts_with("cmpx_") {
        let truth = enabled.map_or(result.low(), |enabled| enabled & result.low());
        site.emitter().set_mask(scalar::EXEC.into(), truth.value);
    } else if instruction.encoding == Encoding::Sopc {
        site.emitter().set_scc(result.low().value);
    }
    Some(())
}

/// The result and any carry, from the bits of the sources.
fn evaluate<'s>(
    site: &'s Site,
    name: &'s str,
    mut bits: [Wide<'s>; 3],
) -> Option<(Wide<'s>, Option<Word<'s>>)> {
    let Instruction { destination, sources, modifiers, carry, .. } = site.instruction;
    if name.starts_with("pk_") || name.starts_with("fma_mix") {
        return Some((packed::result(site, name, bits)?, None));
    }
    bits.iter_mut().zip(sources).for_each(|(bits, source)| *bits = site.modified(source, *bits));
    let call = Call::new(name, destination.or(sources.first().copied())?, bits, modifiers.clamp);
    let mut flag = None;
    let result = match call.stem.split('_').next()? {
        "cmp" | "cmpx" => return Some((comparisons::truth(site, &call)?.widened(), None)),
        "cvt" | "pack" | "sat" | "frexp" => conversions::result(site, &call)?,
        family if family.starts_with("dot") || family.ends_with("sad") || family == "lerp" => {
            dots::result(site, &call)?
        }
        _ if call.result.kind == Kind::Float => {
            flag = carry.map(|_| floats::scales_quotient(site, &call));
            floats::result(site, &call)?.bits
        }
        _ if carry.is_some() => {
            return integers::with_carry(site, &call).map(|(sum, carry)| (sum, Some(carry)));
        }
        _ => integers::result(site, &call)?,
    };
    let is_float = matches!(call.result.kind, Kind::Float | Kind::Brain) && call.result.elements == 1;
    Some((if is_float { floats::finished(site, &call, result) } else { result }, flag))
}
