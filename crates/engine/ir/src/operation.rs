//! Pure operations on each lane by itself. `semantics` gives them their meaning.
//!
//! Operands are 32-bit words. A 64-bit value is two of them, low first. A truth value is all ones
//! or zero. A narrower value is in the low bits, and the bits above it are unspecified.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    Copy,
    /// `(truth, if_true, if_false)`
    Select,
    Word(WordOp),
    Int(IntOp, Int),
    CompareInt(Relation, Int),
    Float(FloatOp, Format, Modes),
    /// Also true of a NaN when `unordered`.
    CompareFloat {
        relation: Relation,
        unordered: bool,
        format: Format,
        flush: bool,
    },
    Classify(Class, Format),
    Convert {
        to: Number,
        from: Number,
        modes: Modes,
    },
    /// To nearest, with what is too large becoming the largest. With `positive`, what is negative becomes 0.
    SingleToByte {
        format: ByteFloat,
        positive: bool,
    },
    ByteToHalf {
        format: ByteFloat,
        positive: bool,
    },
    /// To a whole number of the same format.
    RoundToWhole(Format, Modes),
    Video(Video),
    /// Of singles or doubles.
    Elementary(Elementary, Format),
    Primitive(Primitive, Format),
}

impl Operation {
    /// For an operation that only moves bits: which operand words are the data. The others steer it.
    pub fn moved_words(self) -> Option<std::ops::Range<usize>> {
        Some(match self {
            Operation::Select => 1..3,
            Operation::Copy
            | Operation::Word(WordOp::Extract { .. } | WordOp::Widen { .. } | WordOp::ExtendFrom { .. }) => {
                0..1
            }
            Operation::Word(WordOp::Insert { .. } | WordOp::FunnelShift { .. } | WordOp::Permute(_)) => 0..2,
            Operation::Int(op, int) => {
                let words = if matches!(int, Int::U32 | Int::S32) { 1 } else { 2 };
                match op {
                    IntOp::ShiftLeft | IntOp::ShiftRight | IntOp::Reverse | IntOp::ExtractField => 0..words,
                    IntOp::InsertField => 0..2 * words,
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}

/// What AMD's instructions need besides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Primitive {
    /// `ldexp` of a single or a double.
    Scale,
    /// Of a single, within 1.1 units in the last place. A subnormal counts as zero.
    Log2,
    /// `(value, divisor, dividend)`: `v_div_scale`'s result, and then its truth value.
    ScaleForDivision,
    ScalesQuotient,
    /// `v_div_fmas` where that truth holds.
    UnscaledMulAdd,
    /// `(estimate, divisor, dividend)`: `v_div_fixup`.
    FixQuotient,
    /// `(angle, part)`: `v_trig_preop_f64`.
    TwoOverPi,
    /// To a single. With `one_zero` it is CDNA 3's format: the bias is one more, and `0x80` is the only NaN.
    FromByte {
        byte: ByteFloat,
        one_zero: bool,
    },
    /// To nearest. What is too large becomes an infinity, or a NaN if there is none.
    ToByte {
        byte: ByteFloat,
        one_zero: bool,
    },
}

/// Mostly the functions of C's that have these names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Elementary {
    Exp,
    Exp2,
    Exp10,
    ExpM1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    SinPi,
    CosPi,
    TanPi,
    Asin,
    Acos,
    Atan2,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Cbrt,
    /// Unspecified for a negative base, and for `0^0`, `inf^0`, `1^inf` and a NaN with 0 or 1.
    Power,
    Hypot,
    Erf,
    Erfc,
    Gamma,
    LogGamma,
    Modulo,
    Remainder,
    /// The sign and the low seven bits of the quotient that goes with `Remainder`.
    Quotient,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum WordOp {
    And,
    Or,
    Xor,
    Not,
    /// The three-input function with this truth table.
    Table(u8),
    /// A field of the word, extended to a word.
    Extract {
        at: u8,
        bits: u8,
        signed: bool,
    },
    /// A word extended to two, and shifted left by less than 32.
    Widen {
        shift: u8,
        signed: bool,
    },
    /// `(low, high, index)`: two words plus an index that is widened in that way.
    Index {
        shift: u8,
        signed: bool,
    },
    /// `(word, field)`
    Insert {
        at: u8,
        bits: u8,
    },
    /// `(low, high, distance)`
    FunnelShift {
        left: bool,
        clamp: bool,
    },
    Permute(Permutation),
    /// `(mask, base, offset)`: the position of the n-th set bit.
    NthSet,
    /// `(position, width)`
    Mask {
        clamp: bool,
    },
    /// `(value, width)`
    ExtendFrom {
        signed: bool,
        clamp: bool,
    },
    /// `(a, b, sum)`: the dot product of `parts` pieces of `a` with bytes of `b`, from byte `first`.
    Dot {
        parts: u8,
        first: u8,
        a_signed: bool,
        b_signed: bool,
    },
    /// `(a, b, carry)` to the sum and the carry out, which is 0 or 1.
    AddCarry,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Permutation {
    Selectors,
    Forward,
    Backward,
    ReplicateByte,
    ClampLeft,
    ClampRight,
    ReplicateHalf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Int {
    U32,
    S32,
    U64,
    S64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum IntOp {
    Add,
    Sub,
    AddSaturating,
    SubSaturating,
    Mul,
    MulHigh,
    /// Of 32-bit operands, to 64 bits.
    MulWide,
    MulAdd,
    Div,
    Rem,
    Abs,
    Min,
    Max,
    /// The distance is a word, and may exceed the width.
    ShiftLeft,
    ShiftRight,
    CountOnes,
    LeadingZeros,
    /// The highest bit that differs from the sign, as a position or as the shift that takes it to the top.
    HighestBit {
        as_shift: bool,
    },
    Reverse,
    /// `(value, position, length)`
    ExtractField,
    /// `(field, value, position, length)`
    InsertField,
}

/// The orderings for which a comparison holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Relation {
    Never,
    Equal,
    Unequal,
    Less,
    LessOrEqual,
    Always,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    Half,
    Brain,
    /// Ten bits of fraction, laid out as a `Single`.
    Tensor,
    Single,
    Double,
}

/// Named by their bits of exponent and of fraction. The first has no infinity, and one NaN of each sign.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ByteFloat {
    E4M3,
    E5M2,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Number {
    Int { bits: u8, signed: bool },
    Float(Format),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub enum Rounding {
    #[default]
    NearestEven,
    NearestAway,
    TowardZero,
    Down,
    Up,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub enum Clamp {
    #[default]
    None,
    /// To [0, 1] with NaN as 0, or to an integer's range.
    Saturate,
    /// Negative results become 0.
    Positive,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Modes {
    pub rounding: Rounding,
    /// Subnormal inputs and results become zeros of their sign.
    pub flush: bool,
    pub clamp: Clamp,
    /// Infinite results become the largest finite value.
    pub finite: bool,
    /// Nothing looks at the bits of a NaN result, so any will do.
    pub any_nan: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    MulAdd,
    Div,
    /// A product with the reciprocal, which is 0 for the largest divisors.
    DivByReciprocal,
    Reciprocal,
    Sqrt,
    ReciprocalSqrt,
    /// These two look at the upper word of a double alone.
    CoarseReciprocal,
    CoarseReciprocalSqrt,
    Abs,
    Neg,
    Min {
        keep_nan: bool,
    },
    Max {
        keep_nan: bool,
    },
    Sin,
    Cos,
    Log2,
    Exp2,
    Tanh,
}

impl FloatOp {
    pub fn operands(self) -> usize {
        use FloatOp::*;
        match self {
            MulAdd => 3,
            Add | Sub | Mul | Div | DivByReciprocal | Min { .. } | Max { .. } => 2,
            _ => 1,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Finite,
    Infinite,
    Number,
    NotANumber,
    /// Zero counts as normal.
    Normal,
    Subnormal,
}

/// `(a, b, c)`: arithmetic on pieces of words, exact until the result is clamped or cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Video {
    pub op: VideoOp,
    /// Of the result, `a` and `b`.
    pub signed: [bool; 3],
    pub saturate: bool,
    /// How the result is combined with `c`. Without one it replaces its piece of `c`.
    pub then: Option<VideoOp>,
    /// For each of up to four results: where it goes, and its pieces of the 64 bits `b:a`.
    pub parts: [Option<[Piece; 3]>; 4],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Piece {
    pub at: u8,
    pub bits: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum VideoOp {
    Add,
    Sub,
    Average,
    Distance,
    Min,
    Max,
    ShiftLeft {
        clamp: bool,
    },
    ShiftRight {
        clamp: bool,
    },
    /// `swapped` compares `b` with `a`.
    Compare {
        relation: Relation,
        swapped: bool,
    },
    /// `(±a * b ± c + plus_one) >> shift`
    MulAdd {
        minus_product: bool,
        minus_c: bool,
        plus_one: bool,
        shift: u8,
    },
}

/// A read-modify-write of memory, given the old value and one or two operands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Add,
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    And,
    Or,
    Xor,
    Increment,
    Decrement,
    Exchange,
    CompareExchange,
    /// On each value of this format that the access holds.
    AddFloat(Format),
    MinFloat(Format),
    MaxFloat(Format),
}

impl AtomicOp {
    /// Whether any order of such updates leaves the same value.
    pub fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Min { .. } | Self::Max { .. } | Self::And | Self::Or | Self::Xor)
    }
}
