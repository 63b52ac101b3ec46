//! A decoded instruction, in the same terms for every target.

use crate::tables::Row;
use crate::{Operand, Target};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instruction {
    pub target: Target,
    /// In bytes, with any literal.
    pub size: u8,
    pub encoding: Encoding,
    /// The opcode on every target: gfx1100's mnemonic if that has the instruction, with no `_e32` or `dual_`.
    /// So gfx942's `global_load_dwordx2` is `global_load_b64`, and gfx1201's `s_add_co_u32` is `s_add_u32`.
    pub name: &'static str,
    /// What the target calls it.
    pub mnemonic: &'static str,
    /// The result, what is loaded, or an atomic's old value if that is returned. For `v_cmpx` on RDNA it is none.
    /// A `SOPK` that reads its register has it here too, unless it only reads it.
    pub destination: Option<Operand>,
    /// A vector instruction's second result, a lane mask: the carry, or the flag of `v_div_scale`.
    pub carry: Option<Operand>,
    /// In the listing's order, with the `vcc` that a short form implies. For an access to memory, only the data.
    pub sources: Vec<Operand>,
    /// The 16 bits of `SOPP` and `SOPK`, or the message of `s_sendmsg_rtn`.
    pub immediate: u16,
    pub memory: Memory,
    pub modifiers: Modifiers,
    /// The second half of a `VOPD`. Both read their sources before either writes.
    pub dual: Option<Box<Instruction>>,
    pub(crate) row: &'static Row,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Ds,
    Flat,
    Global,
    Scratch,
    Buffer,
    TypedBuffer,
}

impl Encoding {
    pub fn is_vector_alu(self) -> bool {
        use Encoding::*;
        matches!(self, Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd)
    }
}

/// Where an instruction accesses memory, and how. What the listing shows as `off` is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Memory {
    /// The vector registers with an address or an offset. A buffer's index comes before its offset.
    pub address: Option<Operand>,
    /// `saddr`, `sbase`, or a buffer's descriptor.
    pub base: Option<Operand>,
    /// `soffset`
    pub scalar_offset: Option<Operand>,
    /// In bytes, with its sign. For `ds_*_2addr_*` it is `offset0`, which counts elements like `offset1`.
    pub offset: i32,
    pub offset1: u8,
    pub offen: bool,
    pub idxen: bool,
    /// The load goes to LDS.
    pub lds: bool,
    pub gds: bool,
    pub tfe: bool,
    /// CDNA's scalar accesses may have no offset, which their listing tells from one of 0.
    pub(crate) lacks_offset: bool,
    /// Of a typed buffer.
    pub format: u8,
    pub cache: Cache,
}

/// The bits that the target lacks are zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Cache {
    /// gfx942's `sc0`. For an atomic, it says that the old value is returned.
    pub glc: bool,
    /// gfx942's `nt`.
    pub slc: bool,
    /// gfx90a's `scc`.
    pub sc1: bool,
    pub dlc: bool,
    /// gfx1201's: 0 to 3 for a compute unit, a shader engine, the device and the system.
    pub scope: u8,
    /// gfx1201's temporal hint, `th`.
    pub hint: u8,
}

/// Those of vector instructions that belong to no one operand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Modifiers {
    pub clamp: bool,
    /// 1 to 3 multiply the result by 2, 4 and 0.5.
    pub omod: u8,
    /// `VOP3`'s field, with bit 3 for the result. Some instructions give it a meaning of their own.
    pub op_sel: u8,
    pub packed: Packed,
    pub dpp: Option<Dpp>,
    /// For SDWA: what becomes of the rest of the destination.
    pub sdwa: Option<Unused>,
    /// MFMA's `cbsz`, `abid` and `blgp`.
    pub broadcast: [u8; 3],
}

/// `VOP3P`'s fields, with a bit for each source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Packed {
    pub op_sel: u8,
    pub op_sel_hi: u8,
    pub neg_lo: u8,
    pub neg_hi: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unused {
    Pad,
    SignExtend,
    Preserve,
}

/// The first source comes from another lane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dpp {
    pub pattern: Pattern,
    /// Which rows of 16 lanes are written, and which banks of 4 in each.
    pub row_mask: u8,
    pub bank_mask: u8,
    /// A lane with no source reads zero. Without this it is not written.
    pub bound_ctrl: bool,
    /// Inactive lanes can be read.
    pub fetch_inactive: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// Two bits for each of four lanes.
    Quad(u8),
    /// DPP8: three bits for each of eight.
    Octet(u32),
    RowShiftLeft(u8),
    RowShiftRight(u8),
    RowRotateRight(u8),
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
    RowMirror,
    RowHalfMirror,
    /// Lane 15 or 31.
    RowBroadcast(u8),
    /// CDNA's `row_newbcast`.
    RowShare(u8),
    RowXor(u8),
}

/// How many operations of each counter may still be outstanding after a wait. None is any number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Waits {
    /// `vmcnt`, which on CDNA counts stores too, or `loadcnt`.
    pub loads: Option<u8>,
    /// `vscnt` or `storecnt`.
    pub stores: Option<u8>,
    /// `lgkmcnt`, which gfx1201 splits into the next two.
    pub lgkm: Option<u8>,
    pub ds: Option<u8>,
    pub km: Option<u8>,
    pub exports: Option<u8>,
}

impl Instruction {
    /// Where a branch or `s_call_b64` at `address` goes.
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        let is_branch = self.name.starts_with("s_cbranch_") || matches!(self.name, "s_branch" | "s_call_b64");
        (is_branch && matches!(self.encoding, Encoding::Sopp | Encoding::Sopk))
            .then(|| address.wrapping_add_signed(4 + 4 * i64::from(self.immediate as i16)))
    }

    /// What `s_waitcnt` and its kin wait for.
    pub fn waits(&self) -> Option<Waits> {
        // A counter's largest value waits for nothing.
        let below = |count: u16, most: u16| (count & most != most).then_some((count & most) as u8);
        let (n, none) = (self.immediate, Waits::default());
        Some(match self.name {
            "s_waitcnt" if self.target.is_cdna() => Waits {
                loads: below(n & 15 | n >> 14 << 4, 63),
                exports: below(n >> 4, 7),
                lgkm: below(n >> 8, 15),
                ..none
            },
            "s_waitcnt" => {
                Waits { loads: below(n >> 10, 63), exports: below(n, 7), lgkm: below(n >> 4, 63), ..none }
            }
            "s_waitcnt_vmcnt" | "s_wait_loadcnt" => Waits { loads: below(n, 63), ..none },
            "s_waitcnt_vscnt" | "s_wait_storecnt" => Waits { stores: below(n, 63), ..none },
            "s_waitcnt_lgkmcnt" => Waits { lgkm: below(n, 63), ..none },
            "s_waitcnt_expcnt" | "s_wait_expcnt" => Waits { exports: below(n, 7), ..none },
            "s_wait_dscnt" => Waits { ds: below(n, 63), ..none },
            "s_wait_kmcnt" => Waits { km: below(n, 31), ..none },
            "s_wait_loadcnt_dscnt" => Waits { loads: below(n >> 8, 63), ds: below(n, 63), ..none },
            "s_wait_storecnt_dscnt" => Waits { stores: below(n >> 8, 63), ds: below(n, 63), ..none },
            "s_wait_idle" => {
                let all = Some(0);
                Waits { loads: all, stores: all, lgkm: all, ds: all, km: all, exports: all }
            }
            _ => return None,
        })
    }
}
