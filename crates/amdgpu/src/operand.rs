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
    /// How many registers it takes.
    pub words: u8,
    pub kind: Kind,
    /// Of each element: 16, 32 or 64.
    pub bits: u8,
    /// The part of the register that SDWA, `op_sel` or a name such as `v1.h` picks. Packed instructions have
    /// [`Packed`](crate::Packed) instead, which also has their signs.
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
