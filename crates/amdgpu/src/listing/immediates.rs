//! The immediates that have names or fields.

use crate::{Instruction, Target};

/// `NUMBER=NAME` for hardware registers, without `HW_REG_`.
const CDNA_REGISTERS: &str = "1=MODE 2=STATUS 3=TRAPSTS 4=HW_ID 5=GPR_ALLOC 6=LDS_ALLOC 7=IB_STS 15=SH_MEM_BASES \
    16=TBA_LO 17=TBA_HI 18=TMA_LO 19=TMA_HI 20=XCC_ID";
const RDNA3_REGISTERS: &str = "1=MODE 2=STATUS 3=TRAPSTS 5=GPR_ALLOC 6=LDS_ALLOC 7=IB_STS 15=SH_MEM_BASES \
    20=FLAT_SCR_LO 21=FLAT_SCR_HI 23=HW_ID1 24=HW_ID2 29=SHADER_CYCLES";
const RDNA4_REGISTERS: &str = "1=WAVE_MODE 2=WAVE_STATUS 4=WAVE_STATE_PRIV 5=WAVE_GPR_ALLOC 6=WAVE_LDS_ALLOC 7=IB_STS \
    17=WAVE_EXCP_FLAG_PRIV 18=WAVE_EXCP_FLAG_USER 19=WAVE_TRAP_CTRL 20=WAVE_SCRATCH_BASE_LO 21=WAVE_SCRATCH_BASE_HI \
    23=WAVE_HW_ID1 24=WAVE_HW_ID2 26=WAVE_SCHED_MODE 29=SHADER_CYCLES_LO 30=SHADER_CYCLES_HI \
    31=WAVE_DVGPR_ALLOC_LO 32=WAVE_DVGPR_ALLOC_HI";
/// The messages that a kernel may send, without `MSG_`.
const CDNA_MESSAGES: &str = "1=INTERRUPT 4=SAVEWAVE 5=STALL_WAVE_GEN 6=HALT_WAVES 10=GET_DOORBELL";
const RDNA_MESSAGES: &str = "1=INTERRUPT 3=DEALLOC_VGPRS 128=RTN_GET_DOORBELL 129=RTN_GET_DDID 130=RTN_GET_TMA \
    131=RTN_GET_REALTIME 132=RTN_SAVE_WAVE 133=RTN_GET_TBA 134=RTN_GET_TBA_TO_PC";
const DELAYS: &str = "1=VALU_DEP_1 2=VALU_DEP_2 3=VALU_DEP_3 4=VALU_DEP_4 5=TRANS32_DEP_1 6=TRANS32_DEP_2 \
    7=TRANS32_DEP_3 8=FMA_ACCUM_CYCLE_1 9=SALU_CYCLE_1 10=SALU_CYCLE_2 11=SALU_CYCLE_3";
const SKIPS: &str = "1=NEXT 2=SKIP_1 3=SKIP_2 4=SKIP_3 5=SKIP_4";

fn named(names: &'static str, prefix: &str, number: u16) -> Option<String> {
    let mut pairs = names.split(' ').filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| key.parse() == Ok(number)).map(|(_, name)| format!("{prefix}{name}"))
}

pub fn text(instruction: &Instruction, style: &str) -> String {
    let (n, target) = (instruction.immediate, instruction.target);
    match style {
        "decimal" if n == 0 && instruction.name == "s_endpgm" => String::new(),
        "branch" | "decimal" => n.to_string(),
        "number" if n <= 64 => n.to_string(),
        "hwreg" => hardware_register(n, target),
        "message" => message(n, target),
        "counters" if target.is_cdna() => counters(
            &[("vmcnt", n & 15 | n >> 14 << 4, 63), ("expcnt", n >> 4, 7), ("lgkmcnt", n >> 8, 15)],
            "",
        ),
        "counters" => counters(&[("vmcnt", n >> 10, 63), ("expcnt", n, 7), ("lgkmcnt", n >> 4, 63)], ""),
        "depctr" if n & 0x60 == 0 => {
            let names = ["hold_cnt", "sa_sdst", "va_vdst", "va_sdst", "va_ssrc", "va_vcc", "vm_vsrc"];
            let fields = [(7, 1), (0, 1), (12, 15), (9, 7), (8, 1), (1, 1), (2, 7)];
            let all: Vec<_> =
                names.into_iter().zip(fields).map(|(name, (at, most))| (name, n >> at, most)).collect();
            counters(&all, "depctr_")
        }
        "delay" if n == 0 => "0".to_owned(),
        "delay" => {
            let fields = [
                ("instid0", DELAYS, n & 15),
                ("instskip", SKIPS, n >> 4 & 7),
                ("instid1", DELAYS, n >> 7 & 15),
            ];
            let set = fields.into_iter().filter(|field| field.2 != 0);
            let texts = set
                .map(|(name, names, n)| format!("{name}({})", named(names, "", n).unwrap_or(n.to_string())));
            texts.collect::<Vec<_>>().join(" | ")
        }
        "index" if n < 16 => {
            let set =
                ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate().filter(|(bit, _)| n >> bit & 1 != 0);
            format!("gpr_idx({})", set.map(|(_, name)| name).collect::<Vec<_>>().join(","))
        }
        _ => format!("{n:#x}"),
    }
}

/// Takes each one's name, value and largest value. Those that wait for nothing are left out, unless all do.
fn counters(all: &[(&str, u16, u16)], prefix: &str) -> String {
    let waits = |&&(_, count, most): &&(&str, u16, u16)| count & most != most;
    let is_idle = !all.iter().any(|counter| waits(&counter));
    let shown = all.iter().filter(|counter| is_idle || waits(counter));
    shown.map(|(name, count, most)| format!("{prefix}{name}({})", count & most)).collect::<Vec<_>>().join(" ")
}

fn hardware_register(n: u16, target: Target) -> String {
    let names = [CDNA_REGISTERS, CDNA_REGISTERS, RDNA3_REGISTERS, RDNA4_REGISTERS][target as usize];
    let name = named(names, "HW_REG_", n & 63).unwrap_or((n & 63).to_string());
    match (n >> 6 & 31, (n >> 11) + 1) {
        (0, 32) => format!("hwreg({name})"),
        (at, bits) => format!("hwreg({name}, {at}, {bits})"),
    }
}

fn message(n: u16, target: Target) -> String {
    match named(if target.is_cdna() { CDNA_MESSAGES } else { RDNA_MESSAGES }, "MSG_", n) {
        Some(name) => format!("sendmsg({name})"),
        None if target.is_cdna() && n & !0x37f == 0 => {
            format!("sendmsg({}, {}, {})", n & 15, n >> 4 & 7, n >> 8)
        }
        None if !target.is_cdna() && n < 256 => format!("sendmsg({n}, 0, 0)"),
        None => n.to_string(),
    }
}

/// The offset of `ds_swizzle_b32`.
pub fn swizzle(n: u16) -> String {
    let (and, or, xor) = (n & 31, n >> 5 & 31, n >> 10 & 31);
    let fields = match n {
        0xe000.. => format!("FFT,{and}"),
        0xc000..0xe000 => format!("ROTATE,{},{or}", xor & 1),
        0x8000..0x8100 => format!("QUAD_PERM,{},{},{},{}", n & 3, n >> 2 & 3, n >> 4 & 3, n >> 6 & 3),
        0x8100..0xc000 => return n.to_string(),
        _ if and == 31 && or == 0 && xor.is_power_of_two() => format!("SWAP,{xor}"),
        _ if and == 31 && or == 0 && xor > 0 && (xor + 1).is_power_of_two() => format!("REVERSE,{}", xor + 1),
        _ if and < 31 && (32 - and).is_power_of_two() && or < 32 - and && xor == 0 => {
            format!("BROADCAST,{},{or}", 32 - and)
        }
        _ => {
            // What becomes of each bit of the lane's number when it is 0, and when it is 1.
            let (zeros, ones) = (or ^ xor, (and | or) ^ xor);
            let letter =
                |bit: u16| ['0', 'p', 'i', '1'][usize::from((zeros >> bit & 1) << 1 | ones >> bit & 1)];
            format!("BITMASK_PERM,\"{}\"", (0..5).rev().map(letter).collect::<String>())
        }
    };
    format!("swizzle({fields})")
}
