//! The suffixes and modifiers of the vector ALU's instructions.

use super::{Line, operands};
use crate::{Dpp, Encoding, Instruction, Kind, Part, Pattern, Target, Unused};

pub(super) fn list(instruction: &Instruction, line: &mut Line) {
    let modifiers = &instruction.modifiers;
    line.operands = operands::all(instruction);
    match instruction.encoding {
        Encoding::Vopd => {
            line.mnemonic.insert_str(2, "dual_");
            line.operands.truncate(if instruction.name == "v_cndmask_b32" { 3 } else { 4 });
        }
        Encoding::Vop3p => packed(instruction, line),
        Encoding::Vop3 => op_sel(instruction, line),
        _ => {}
    }
    line.mnemonic += suffix(instruction);
    line.flag(modifiers.clamp, "clamp");
    line.flag(modifiers.omod != 0, ["", "mul:2", "mul:4", "div:2"][usize::from(modifiers.omod)]);
    if let Some(unused) = modifiers.sdwa {
        sdwa(instruction, unused, line);
    }
    if let Some(dpp) = modifiers.dpp {
        lanes(dpp, instruction.target, line);
    }
}

fn suffix(instruction: &Instruction) -> &'static str {
    let Instruction { modifiers, row, encoding, .. } = instruction;
    match encoding {
        Encoding::Vop3 | Encoding::Vop3p if modifiers.dpp.is_some() => "_e64_dpp",
        // RDNA's listing gives a comparison with DPP no suffix.
        Encoding::Vopc if modifiers.dpp.is_some() => "",
        _ if modifiers.dpp.is_some() => "_dpp",
        _ if modifiers.sdwa.is_some() => "_sdwa",
        Encoding::Vop3p | Encoding::Vopd => "",
        _ if row.is_bare => "",
        Encoding::Vop3 if row.has_short_form => "_e64",
        Encoding::Vop3 => "",
        _ => "_e32",
    }
}

/// Such as `op_sel:[0,1]`, unless all the bits are as usual.
fn bits(line: &mut Line, name: &str, bits: u8, count: usize, usual: bool) {
    let each: Vec<&str> = (0..count).map(|at| if bits >> at & 1 != 0 { "1" } else { "0" }).collect();
    line.flag(each.contains(&if usual { "0" } else { "1" }), &format!("{name}:[{}]", each.join(",")));
}

fn op_sel(instruction: &Instruction, line: &mut Line) {
    let (op_sel, name, count) = (instruction.modifiers.op_sel, instruction.name, instruction.sources.len());
    let is_rdna4 = instruction.target == Target::Gfx1201;
    match name {
        "v_cvt_f32_fp8" | "v_cvt_f32_bf8" => line.number("byte_sel", (op_sel & 1) << 1 | op_sel >> 1 & 1),
        "v_cvt_sr_fp8_f32" | "v_cvt_sr_bf8_f32" if is_rdna4 => line.number("byte_sel", op_sel >> 2),
        "v_cvt_sr_fp8_f32" | "v_cvt_sr_bf8_f32" | "v_fmac_f16" => bits(line, "op_sel", op_sel, 4, false),
        _ if name.starts_with("v_permlane") => bits(line, "op_sel", op_sel, 2, false),
        "v_cndmask_b16" => {}
        _ if instruction.destination.is_none() => bits(line, "op_sel", op_sel, count, false),
        _ => bits(line, "op_sel", op_sel & !(8 | 1 << count) | op_sel >> 3 << count, count + 1, false),
    }
}

fn packed(instruction: &Instruction, line: &mut Line) {
    let (name, count, packed) = (instruction.name, instruction.sources.len(), instruction.modifiers.packed);
    if name.contains("mfma") {
        let [cbsz, abid, blgp] = instruction.modifiers.broadcast;
        line.number("cbsz", cbsz);
        line.number("abid", abid);
        if instruction.target == Target::Gfx942 && name.contains("f64") {
            bits(line, "neg", blgp, 3, false);
        } else {
            line.number("blgp", blgp);
        }
    } else if !name.contains("accvgpr") {
        let is_mixed = name.contains("_mix");
        if name.contains("swmmac") {
            line.number("index_key", packed.op_sel);
        } else {
            bits(line, "op_sel", packed.op_sel, count, false);
            bits(line, "op_sel_hi", packed.op_sel_hi, count, !is_mixed);
        }
        if !is_mixed {
            bits(line, "neg_lo", packed.neg_lo, count, false);
            bits(line, "neg_hi", packed.neg_hi, count, false);
        }
    }
}

fn sdwa(instruction: &Instruction, unused: Unused, line: &mut Line) {
    let text = |part| match part {
        Part::Whole => "DWORD".to_owned(),
        Part::Byte(byte) => format!("BYTE_{byte}"),
        Part::Half(half) => format!("WORD_{half}"),
    };
    if let Some(destination) = instruction.destination.filter(|operand| operand.kind != Kind::Mask) {
        let unused = ["PAD", "SEXT", "PRESERVE"][unused as usize];
        line.modifiers.push(format!("dst_sel:{} dst_unused:UNUSED_{unused}", text(destination.part)));
    }
    for (source, index) in instruction.sources.iter().zip(0..2) {
        line.modifiers.push(format!("src{index}_sel:{}", text(source.part)));
    }
}

fn lanes(dpp: Dpp, target: Target, line: &mut Line) {
    let list = |selectors: u32, bits: u32| {
        let each = (0..1 << bits).map(|lane| (selectors >> (bits * lane) & ((1 << bits) - 1)).to_string());
        each.collect::<Vec<_>>().join(",")
    };
    line.modifiers.push(match dpp.pattern {
        Pattern::Quad(selectors) => format!("quad_perm:[{}]", list(selectors.into(), 2)),
        Pattern::Octet(selectors) => format!("dpp8:[{}]", list(selectors, 3)),
        Pattern::RowShiftLeft(count) => format!("row_shl:{count}"),
        Pattern::RowShiftRight(count) => format!("row_shr:{count}"),
        Pattern::RowRotateRight(count) => format!("row_ror:{count}"),
        Pattern::WaveShiftLeft => "wave_shl:1".to_owned(),
        Pattern::WaveRotateLeft => "wave_rol:1".to_owned(),
        Pattern::WaveShiftRight => "wave_shr:1".to_owned(),
        Pattern::WaveRotateRight => "wave_ror:1".to_owned(),
        Pattern::RowMirror => "row_mirror".to_owned(),
        Pattern::RowHalfMirror => "row_half_mirror".to_owned(),
        Pattern::RowBroadcast(lane) => format!("row_bcast:{lane}"),
        Pattern::RowShare(lane) if target.is_cdna() => format!("row_newbcast:{lane}"),
        Pattern::RowShare(lane) => format!("row_share:{lane}"),
        Pattern::RowXor(mask) => format!("row_xmask:{mask}"),
    });
    if !matches!(dpp.pattern, Pattern::Octet(_)) {
        line.modifiers.push(format!("row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask));
        line.flag(dpp.bound_ctrl, "bound_ctrl:1");
    }
    line.flag(dpp.fetch_inactive, "fi:1");
}
