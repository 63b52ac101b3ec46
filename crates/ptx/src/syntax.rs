//! The syntax tree. It keeps what the text says and gives no instruction a meaning.

/// An identifier or an opcode. Short ones need no allocation.
pub type Name = smol_str::SmolStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Linkage {
    #[default]
    Internal,
    Visible,
    Extern,
    Weak,
    Common,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Space {
    Reg,
    Global,
    Const,
    Shared,
    Local,
    Param,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Type {
    Pred,
    B8,
    B16,
    B32,
    B64,
    B128,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    F16,
    F16x2,
    Bf16,
    Bf16x2,
    Tf32,
    F32,
    F64,
    /// `.texref`, `.samplerref` or `.surfref`.
    Opaque,
}

impl Type {
    /// The type with this name, given without its dot.
    pub fn from_name(name: &str) -> Option<Type> {
        use Type::*;
        Some(match name {
            "pred" => Pred,
            "b8" => B8,
            "b16" => B16,
            "b32" => B32,
            "b64" => B64,
            "b128" => B128,
            "u8" => U8,
            "u16" => U16,
            "u32" => U32,
            "u64" => U64,
            "s8" => S8,
            "s16" => S16,
            "s32" => S32,
            "s64" => S64,
            "f16" => F16,
            "f16x2" => F16x2,
            "bf16" => Bf16,
            "bf16x2" => Bf16x2,
            "tf32" => Tf32,
            "f32" => F32,
            "f64" => F64,
            "texref" | "samplerref" | "surfref" => Opaque,
            _ => return None,
        })
    }

    /// The size in bytes. A predicate counts as one.
    pub fn size(self) -> u32 {
        use Type::*;
        match self {
            Pred | B8 | U8 | S8 => 1,
            B16 | U16 | S16 | F16 | Bf16 => 2,
            B32 | U32 | S32 | F16x2 | Bf16x2 | Tf32 | F32 => 4,
            B64 | U64 | S64 | F64 | Opaque => 8,
            B128 => 16,
        }
    }
}

/// A variable, register or parameter. `.reg .b32 a, b;` gives two.
#[derive(Debug, Clone, PartialEq)]
pub struct Variable {
    pub name: Name,
    pub linkage: Linkage,
    pub space: Space,
    pub ty: Type,
    /// 1, or the width from `.v2`, `.v4` or `.v8`.
    pub vector: u32,
    /// The variable's own `.align`; not the one after `.ptr`.
    pub align: Option<u32>,
    /// Array extents, outermost first. `[]` is taken from the initialiser, or is 0 without one.
    pub dimensions: Vec<u64>,
    /// `Some(n)` for `%r<n>`, which declares `%r0` to `%r(n-1)`. Only registers have it.
    pub count: Option<u32>,
    /// `.attribute(.managed)`.
    pub managed: bool,
    /// Scalar elements in memory order, short inner lists padded with zeros. What it leaves out is zero.
    pub initializer: Vec<Initial>,
    pub line: u32,
}

impl Variable {
    /// The size in bytes, saturating.
    pub fn size(&self) -> u64 {
        self.dimensions
            .iter()
            .fold(u64::from(self.ty.size() * self.vector), |size, &n| size.saturating_mul(n))
    }

    pub fn alignment(&self) -> u32 {
        self.align.unwrap_or(self.ty.size() * self.vector)
    }
}

/// A constant. The parser has already folded constant expressions.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Literal {
    /// Two's complement.
    Int(u64),
    /// The bits of `0f...`.
    F32(u32),
    /// The bits of `0d...` or of a decimal fraction.
    F64(u64),
}

/// One element of an initialiser.
#[derive(Debug, Clone, PartialEq)]
pub enum Initial {
    Literal(Literal),
    Address(Box<InitialAddress>),
}

/// `name+4`, `generic(name)+4` or `0xFF00(generic(name)+4)`.
#[derive(Debug, Clone, PartialEq)]
pub struct InitialAddress {
    pub symbol: Name,
    pub offset: i64,
    pub generic: bool,
    /// Which byte of the address a mask picks, counted from the lowest.
    pub byte: Option<u32>,
}

#[derive(Debug)]
pub struct Function {
    pub name: Name,
    pub linkage: Linkage,
    pub is_kernel: bool,
    pub is_defined: bool,
    pub returns: Vec<Variable>,
    pub params: Vec<Variable>,
    /// `.maxntid`, with missing extents as 1.
    pub max_threads: Option<[u32; 3]>,
    /// `.reqntid`, with missing extents as 1.
    pub required_threads: Option<[u32; 3]>,
    pub clusters: Clusters,
    pub line: u32,
}

/// A kernel's directives on clusters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Clusters {
    /// `.reqnctapercluster`, with missing extents as 1.
    pub size: Option<[u32; 3]>,
    /// `.maxclusterrank`
    pub most_blocks: Option<u32>,
    /// `.explicitcluster`
    pub is_explicit: bool,
    /// `.blocksareclusters`
    pub fill_grid: bool,
}

/// A function's statements in order, without its outer braces, `.pragma`s and call prototypes.
#[derive(Debug, Default, PartialEq)]
pub struct Body {
    pub statements: Vec<Statement>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Statement {
    /// `{`, which opens a scope for variables and labels.
    Open,
    Close,
    Declare(Box<Variable>),
    Label(Name),
    /// `name: .branchtargets a, b, c;`
    BranchTargets {
        name: Name,
        targets: Vec<Name>,
    },
    Loc(Loc),
    Instruction(Instruction),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

/// A `.loc` directive.
#[derive(Debug, Clone, PartialEq)]
pub struct Loc {
    pub position: Position,
    /// The inlined function's name, as a label in `.debug_str` and an offset from it.
    pub function_name: Option<(Name, u64)>,
    pub inlined_at: Option<Position>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Instruction {
    /// `@p` is a [`Operand::Name`] and `@!p` a [`Operand::Not`].
    pub guard: Option<Operand>,
    /// With all its modifiers and no white space: `ld.global.L1::no_allocate.v2.f32`.
    pub opcode: Name,
    pub operands: Vec<Operand>,
    /// The line in the PTX text.
    pub line: u32,
    /// A bit for each byte that a `used_bytes_mask` pragma before it leaves out.
    pub unused_bytes: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operand {
    /// A register, variable, function or label, with any selector: `%tid.x`, `%r1.b0`. `_` too.
    Name(Name),
    /// `!p`
    Not(Name),
    /// `-a`, which only `vmad` takes.
    Negated(Name),
    /// `array[index+4]` with a register as index. A constant index gives an `Address` or an `Offset`.
    Element {
        array: Name,
        index: Name,
        offset: i32,
    },
    /// `name+4`
    Offset(Name, i64),
    Literal(Literal),
    /// `[name]`, `[name+4]` or `[4]`.
    Address {
        base: Option<Name>,
        offset: i64,
    },
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `(a, b)` in a call.
    List(Vec<Operand>),
    /// `a|b`
    Pair(Box<[Operand; 2]>),
    /// `[texture, {x, y}]`
    Coordinates(Vec<Operand>),
}
