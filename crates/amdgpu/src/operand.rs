//! What an instruction reads and writes.

/// The numbers of scalar registers that have names. They are RDNA's on every target.
pub mod scalar {
    /// Only on CDNA, like the next. RDNA has ordinary registers there.
    pub const FLAT_SCRATCH: u8 = 102;
    pub const XNACK_MASK: u8 = 104;
    pub const VCC: u8 = 106;
    pub const VCC_HI: u8 = 107;
    /// The first of the trap handler's sixteen.
    pub const TTMP: u8 = 108;
    pub const M0: u8 = 125;
    pub const EXEC: u8 = 126;
    pub const EXEC_HI: u8 = 127;
}

/// A register is the first of the operand's `words`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Value {
    /// Below 128: see [`scalar`].
    Scalar(u8),
    Vector(u8),
    /// One of CDNA's accumulation registers.
    Accumulator(u8),
    /// An inline constant or a literal, as the bits of the operand's type. One of many words is repeated in each.
    Constant(u64),
    /// Reads as zero, and drops what is written.
    Null,
    Special(Special),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    ExitingWave,
    VccIsZero,
    ExecIsZero,
    Scc,
    LdsDirect,
}

/// How an instruction takes the bits of an operand, or of each of its elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Bits,
    Unsigned,
    Signed,
    Float,
    /// `bf16`
    Brain,
    /// A bit for each lane.
    Mask,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operand {
    pub value: Value,
    /// A constant that follows the instruction, and is not inline.
    pub is_literal: bool,
    /// How many registers it takes.
    pub words: u8,
    pub kind: Kind,
    /// Of each element: 16, 32 or 64.
    pub bits: u8,
    pub elements: u8,
    /// The part of the register that SDWA, `op_sel` or a name such as `v1.h` picks. Packed instructions have
    /// [`Packed`](crate::Packed) instead, which also has their signs. A 16-bit result whose part is
    /// `Whole` clears the upper half.
    pub part: Part,
    /// This comes before `neg`.
    pub abs: bool,
    pub neg: bool,
    /// The part is extended with its sign.
    pub sext: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Whole,
    Byte(u8),
    Half(u8),
}

impl Operand {
    /// Whether it is one 16-bit value, which may be in either half of a register.
    pub fn is_half(&self) -> bool {
        self.bits == 16 && self.elements == 1
    }

    /// The bits of inline constant `240 + index`: ±0.5, ±1, ±2, ±4 and 1/2π.
    pub(crate) fn inline_float(&self, index: usize) -> u64 {
        let (inverse_two_pi, half, fraction_bits, bits) = match (self.bits, self.kind) {
            (64, _) => (0x3fc4_5f30_6dc9_c882, 0x3fe0 << 48, 52, 64),
            (16, Kind::Float) => (0x3118, 0x3800, 10, 16),
            (16, Kind::Brain) => (0x3e22, 0x3f00, 7, 16),
            _ => (0x3e22_f983, 0x3f00_0000, 23, 32),
        };
        let index = index as u64;
        if index == 8 {
            inverse_two_pi
        } else {
            (half + ((index / 2) << fraction_bits)) | (index % 2) << (bits - 1)
        }
    }
}
