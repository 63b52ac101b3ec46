//! The macro assembler: all that the region compiler may ask of a processor.
//!
//! A back end has a few scalar registers with fixed roles, and vectors of some width. A row takes several
//! vectors, its parts. Any operand may be of any kind, and a result may replace an operand; the back end keeps
//! registers of its own for making that so.

use ir::LaneMask;
use ir::operation::{Relation, Rounding};
use ir::simd::Row;
use memmap2::Mmap;

/// How many `Register::Pointer`s there are.
pub const POINTERS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Register {
    /// These four are temporaries, and a call's arguments. `A` has its result too.
    A,
    B,
    C,
    D,
    /// Only a call changes these unasked.
    Pointer(u8),
    /// Calls preserve the rest.
    Frame,
    Warp,
    Scratch,
    Windows,
    Shared,
    /// Only as the base of an address with no index.
    Constants,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub base: Register,
    /// With its shift, which is at most 3.
    pub index: Option<(Register, u8)>,
    pub offset: i32,
}

impl Address {
    pub fn at(base: Register, offset: usize) -> Address {
        Address { base, index: None, offset: 0 }.plus(offset)
    }

    pub fn plus(self, bytes: usize) -> Address {
        self.moved(i32::try_from(bytes).expect("patterns and frames are small"))
    }

    pub fn moved(self, bytes: i32) -> Address {
        Address { offset: self.offset + bytes, ..self }
    }

    pub fn indexed(self, index: Register, shift: u8) -> Address {
        Address { index: Some((index, shift)), ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scalar {
    Register(Register),
    Memory(Address),
    Number(i64),
}

impl From<Register> for Scalar {
    fn from(register: Register) -> Scalar {
        Scalar::Register(register)
    }
}

impl From<Address> for Scalar {
    fn from(address: Address) -> Scalar {
        Scalar::Memory(address)
    }
}

impl From<u32> for Scalar {
    fn from(word: u32) -> Scalar {
        Scalar::Number(word.into())
    }
}

impl<T> From<*const T> for Scalar {
    fn from(pointer: *const T) -> Scalar {
        Scalar::Number(pointer.expose_provenance() as i64)
    }
}

/// Writing a register clears the bits above the width.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Width {
    /// These two are only for loads and stores.
    Byte,
    Half,
    Word,
    Wide,
}

impl Width {
    /// Of a set of a warp's lanes.
    pub const LANES: Width = Width::of(size_of::<LaneMask>());

    pub const fn of(bytes: usize) -> Width {
        match bytes {
            1 => Width::Byte,
            2 => Width::Half,
            4 => Width::Word,
            _ => Width::Wide,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScalarOp {
    Add,
    Sub,
    And,
    Or,
    Xor,
    /// The rest need a register for their result. A shift's distance must be less than the width.
    Mul,
    ShiftLeft,
    ShiftRight {
        signed: bool,
    },
    /// These two ignore the first operand, and the second must not be 0.
    LowestBit,
    HighestBit,
    WithoutLowestBit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Equal,
    Unequal,
    Less {
        signed: bool,
    },
    AtMost {
        signed: bool,
    },
    Greater {
        signed: bool,
    },
    AtLeast {
        signed: bool,
    },
    /// The operands have a bit in common.
    Overlap,
    Disjoint,
}

impl Condition {
    pub fn opposite(self) -> Condition {
        match self {
            Condition::Equal => Condition::Unequal,
            Condition::Unequal => Condition::Equal,
            Condition::Less { signed } => Condition::AtLeast { signed },
            Condition::AtMost { signed } => Condition::Greater { signed },
            Condition::Greater { signed } => Condition::AtMost { signed },
            Condition::AtLeast { signed } => Condition::Less { signed },
            Condition::Overlap => Condition::Disjoint,
            Condition::Disjoint => Condition::Overlap,
        }
    }
}

/// `(condition, width, first operand, second operand)`
pub type Comparison = (Condition, Width, Scalar, Scalar);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Label(pub usize);

/// Machine code that is ready to run.
pub struct Text {
    pub pages: Mmap,
    /// The offset of each label that `keep` was told of.
    pub kept: Vec<usize>,
}

impl Text {
    #[inline(always)]
    pub fn kept(&self, index: usize) -> *const u8 {
        self.pages.as_ptr().wrapping_add(self.kept[index])
    }
}

pub trait ScalarAssembler {
    fn label(&mut self) -> Label;
    fn bind(&mut self, label: Label);
    /// Code from outside may start here.
    fn keep(&mut self, label: Label);
    /// What comes until `end_aside` is placed out of the way. It must start with a label and end with a jump.
    fn begin_aside(&mut self);
    fn end_aside(&mut self);
    fn constant(&mut self, words: &[u32]) -> Address;
    /// `None` if the system refuses executable memory.
    fn finish(&mut self) -> Option<Text>;

    /// Starts a C function of two pointers, which it leaves in `A` and `B`.
    fn begin_function(&mut self);
    /// Returns `A` from such a function, which may have begun in another text.
    fn end_function(&mut self);
    /// Of a C function. No vector survives it.
    fn call(&mut self, function: Scalar);
    fn jump(&mut self, label: Label);
    fn jump_if(&mut self, comparison: Comparison, label: Label);
    fn jump_through(&mut self, pointer: Address);
    fn store_label(&mut self, to: Address, label: Label);

    fn load(&mut self, width: Width, to: Register, from: Scalar);
    fn store(&mut self, width: Width, to: Address, from: Scalar);
    /// Makes a wide number of a signed word.
    fn extend_sign(&mut self, register: Register);
    fn load_address(&mut self, to: Register, address: Address);
    fn operate(&mut self, op: ScalarOp, width: Width, to: Scalar, with: Scalar);
    /// Divides the unsigned word in `A`. The quotient replaces it, and the remainder goes to `C`.
    fn divide(&mut self, by: Register);
    /// Gives a word of all ones or none.
    fn load_truth(&mut self, comparison: Comparison, to: Register);
    fn load_word_if(&mut self, comparison: Comparison, to: Register, from: Scalar);
    fn prefetch(&mut self, address: Address);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Vector(pub u8);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Register(Vector),
    Memory(Address),
    /// The word there, in every lane.
    Splat(Address),
    /// These 64 bits, again and again.
    Constant(u64),
}

impl Input {
    pub const fn word(word: u32) -> Input {
        Input::Constant(word as u64 * 0x1_0000_0001)
    }
}

/// A set of the warp's lanes, of which an instruction uses those in its part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lanes {
    Active,
    At(Address),
    /// These lanes of each part.
    Fixed(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    Single,
    /// A double takes two lanes.
    Double,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Equal,
    Unequal,
    Less { signed: bool },
    AtMost { signed: bool },
    Overlap,
    Float { relation: Relation, unordered: bool, precision: Precision },
}

/// A NaN result is the first NaN operand made quiet, or else the one with only its sign and top bit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    MulAdd,
    Sqrt,
    /// One over the rounded root.
    ReciprocalSqrt,
    /// The second operand wins against a NaN, and between zeros.
    Min,
    Max,
    ToWhole(Rounding),
    /// Times two to the power of a whole number, if the back end `can_scale`.
    Scale,
}

/// On 64-bit integers, which take two lanes each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WideOp {
    Add,
    Sub,
    Mul,
    /// A distance may exceed the width.
    ShiftLeft,
    ShiftRight {
        signed: bool,
    },
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    Abs,
    ToDouble {
        signed: bool,
    },
    /// Toward zero. What is out of range gives the least integer if it is signed, and else the greatest.
    FromDouble {
        signed: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VectorOp {
    Move,
    Add,
    Sub,
    Mul,
    And,
    /// `!a & b`
    AndNot,
    Or,
    Xor,
    /// A distance may exceed the width.
    ShiftLeft,
    ShiftRight {
        signed: bool,
    },
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    Abs,
    /// Each odd lane's word, in it and in the lane before.
    OddWords,
    /// The 64-bit products of the even lanes.
    EvenProducts {
        signed: bool,
    },
    /// Makes each word of its own bytes, or zeros.
    Bytes([Option<u8>; 4]),
    /// In each four lanes, the lower or the upper two of both operands in turn. So two rows become doubles.
    Interleave {
        upper: bool,
    },
    /// The reverse: in each four lanes, the even or the odd ones of one operand and then of the other.
    Deinterleave {
        odd: bool,
    },
    Float(Arithmetic, Precision),
    IntToSingle,
    /// Of a whole number. What is out of range gives the least integer.
    SingleToInt,
    HalfToSingle,
    SingleToHalf,
    /// These two have the doubles in `Interleave`'s order.
    SingleToDouble {
        upper: bool,
    },
    DoublesToSingle,
    /// These two only if the back end `has_wides`.
    Wide(WideOp),
    WidesToSingle {
        signed: bool,
    },
    /// `(a, b, if_true, if_false)`
    Choose(Test),
    /// `(inside, outside)`
    Blend(Lanes),
    /// `(indexes, table...)`: words of the table, which is in memory. The result must not replace the indexes.
    Pick,
}

/// Each lane's distance in bytes from some address.
#[derive(Clone, Copy)]
pub enum Offsets<'r> {
    Fixed(&'r Row),
    /// They are a row in memory.
    At(Address),
}

#[derive(Clone, Copy)]
pub struct VectorFile {
    /// In each vector. It is a multiple of four.
    pub lanes: usize,
    pub count: usize,
    /// Whether sets of lanes are as cheap as vectors, in any instruction.
    pub has_masks: bool,
    pub can_scale: bool,
    pub has_wides: bool,
}

/// Where a back end finds the active lanes, and a row that is its own.
#[derive(Clone, Copy)]
pub struct LanePlaces {
    pub active: Address,
    pub room: Address,
}

/// Any of these may change `C` and `D`. `part` says which part of a row the vectors are.
pub trait MacroAssembler: ScalarAssembler {
    fn vectors(&self) -> VectorFile;
    /// `Lanes::Active` is out of date until this is called, after the active lanes change and after a call.
    fn activate(&mut self, after_call: bool);
    /// For the sums, products and quotients that follow.
    fn set_rounding(&mut self, rounding: Rounding);
    fn compute(&mut self, op: VectorOp, part: usize, to: Vector, inputs: &[Input]);
    /// Fills each lane with a word of some input, or with anything. No input may be the result.
    fn shuffle(&mut self, to: Vector, words: &[Option<(Input, usize)>]);
    /// Stores the set of lanes that pass. It must be called for each part in turn, with only `compute` between.
    fn test_lanes(&mut self, test: Test, part: usize, operands: [Input; 2], to: Address);
    fn jump_if_any(&mut self, test: Test, operands: [Input; 2], label: Label);

    fn store_first(&mut self, to: Address, from: Input);
    /// Elements of 1, 2 or 4 bytes that follow each other, one for each lane.
    fn load_line(&mut self, size: u8, to: Vector, from: Address);
    /// Storing only some lanes' bytes or halves needs masks.
    fn store_line(&mut self, size: u8, to: Address, from: Input, lanes: Option<(Lanes, usize)>);
    /// Fills a vector with these lanes' elements of up to 16 bytes. Those smaller than a word are extended.
    /// Below 16 bytes, the lanes must come in pairs of neighbours.
    fn gather(&mut self, size: u8, to: Vector, from: (Address, Offsets), lanes: &[usize]);
    /// Stores the active lanes' words, from the lowest lane up. Tells whether it has a good way to.
    fn scatter(&mut self, part: usize, to: (Address, Input), from: Input) -> bool;
}
