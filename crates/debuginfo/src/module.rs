//! What a front end tells of a module of its instruction set. The debugger and the findings know no more.
//!
//! A place in the code is a function's index in its module, and a statement's index in that function's body.

use std::collections::{BTreeMap, HashMap};

use crate::{Error, LineTable};

/// A register's, a label's or a symbol's. Short ones need no allocation.
pub type Name = smol_str::SmolStr;

pub trait Module: Send + Sync {
    /// What messages call it.
    fn name(&self) -> &str;

    /// The paths of its sources, by the numbers that positions have.
    fn files(&self) -> &BTreeMap<u32, String>;

    /// Only for machine code, whose statements are all instructions, and whose "lines" are their addresses.
    /// A jump's label is then its target's address, as `0x1f00`.
    fn line_table(&self) -> Option<&LineTable> {
        None
    }

    /// For a kernel in machine code, the size of its static shared memory.
    fn shared_bytes(&self, _function: usize) -> Option<u64> {
        None
    }

    /// In machine code, where all lanes have been switched on to spill a register: the registers that have the
    /// mask of the active ones meanwhile, lower half first.
    fn saved_mask(&self, _function: usize, _index: usize) -> Option<[Name; 2]> {
        None
    }

    fn functions(&self) -> &[FunctionSymbol];

    fn variables(&self) -> &[VariableSymbol];

    /// The symbols that a variable's initial value points to from this byte on, as far as it holds only such
    /// pointers. `None` past that value's end.
    fn pointers_in(&self, variable: usize, offset: u64) -> Option<Vec<&Name>>;

    /// How many statements a function has. `None` if it is only declared.
    fn length(&self, function: usize) -> Result<Option<usize>, Error>;

    /// `None` past the function's end.
    fn statement(&self, function: usize, index: usize) -> Option<Statement<'_>>;

    /// The registers that an instruction writes.
    fn destinations(&self, function: usize, index: usize) -> Vec<&Name>;

    /// Whether one of an instruction's operands is this symbol, or an offset from it.
    fn mentions(&self, function: usize, index: usize, symbol: &Name) -> bool;

    /// An instruction as a disassembly shows it, on one line.
    fn listing(&self, function: usize, index: usize) -> String;

    /// A line of the module's own listing, as it stands.
    fn line(&self, number: u32) -> Option<String>;

    fn sections(&self) -> Result<&dyn Sections, Error>;
}

/// DWARF's sections, and what the numbers in them stand for.
pub trait Sections: Send + Sync {
    /// Such as `.debug_info`. Empty if absent.
    fn section(&self, name: &str) -> &[u8];

    /// The label or the variable that an address is in, and the offset from it.
    fn symbol(&self, address: u64) -> Option<(&Name, i64)>;

    /// The offset in its section of a [`Line::callee`]'s label.
    fn label_offset(&self, name: &str) -> Option<u64>;

    fn register(&self, number: u64) -> Name;
}

/// A host binary's, by their names.
impl Sections for HashMap<String, Vec<u8>> {
    fn section(&self, name: &str) -> &[u8] {
        self.get(name).map_or(&[], Vec::as_slice)
    }

    fn symbol(&self, _: u64) -> Option<(&Name, i64)> {
        None
    }

    fn label_offset(&self, _: &str) -> Option<u64> {
        None
    }

    fn register(&self, number: u64) -> Name {
        number.to_string().into()
    }
}

pub struct FunctionSymbol {
    /// Mangled.
    pub name: Name,
    pub is_kernel: bool,
    pub is_defined: bool,
    /// Whether a compiler made it from an OpenMP or OpenACC construct.
    pub is_outlined: bool,
    /// The variable that holds its result when it returns.
    pub result: Option<Name>,
    /// For each parameter, whether it is passed as an array of bytes, as a structure is.
    pub passes_bytes: Vec<bool>,
}

pub struct VariableSymbol {
    pub name: Name,
    /// Whether it is in global or constant memory.
    pub is_global: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Copy)]
pub enum Statement<'a> {
    Instruction(Instruction<'a>),
    Line(Line<'a>),
    Label(&'a Name),
    /// Its label, and those that an [`Action::IndirectJump`] through it may go to.
    JumpTable(&'a Name, &'a [Name]),
    /// Declares a variable in local memory. DWARF's frame offsets count from the first.
    Local(&'a Name),
    Other,
}

/// Where the instructions that follow come from.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub position: Position,
    pub inlined_at: Option<Position>,
    /// The inlined function's name, as a label in `.debug_str` and an offset from it.
    pub callee: Option<&'a (Name, u64)>,
}

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    /// In the module's own listing. It serves as the instruction's address.
    pub line: u32,
    pub is_guarded: bool,
    pub action: Action<'a>,
}

/// What an instruction does, as far as stepping, locations and findings care.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action<'a> {
    Jump(&'a Name),
    IndirectJump(&'a Name),
    /// From the function, or out of the kernel.
    Return,
    Trap,
    BlockBarrier,
    /// To the first register from the second.
    Move(&'a Name, &'a Name),
    /// Puts a variable's address in a register.
    AddressOf(&'a Name),
    LoadParameter,
    TextureFetch,
    AsynchronousCopy,
    AsynchronousProduct,
    /// Only in machine code, like the next: any other load but a spill's.
    Load,
    /// Lets lanes run again that a branch has masked off.
    Rejoin,
    /// Any other store, call or barrier.
    Effect,
    Other,
}

impl Instruction<'_> {
    /// Whether it may go on elsewhere than at the next.
    pub fn is_jump(&self) -> bool {
        matches!(self.action, Action::Jump(_) | Action::IndirectJump(_) | Action::Return | Action::Trap)
    }
}

/// How a register's bits are shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RegisterType {
    Bool,
    Integer { size: u32, is_signed: bool },
    Float,
    Double,
}

/// One function's statements.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    pub module: &'a dyn Module,
    pub function: usize,
    pub len: usize,
}

impl<'a> Body<'a> {
    pub fn of(module: &'a dyn Module, function: usize) -> Result<Option<Body<'a>>, Error> {
        Ok(module.length(function)?.map(|len| Body { module, function, len }))
    }

    pub fn statement(self, index: usize) -> Option<Statement<'a>> {
        self.module.statement(self.function, index)
    }

    pub fn statements(self) -> impl Iterator<Item = Statement<'a>> {
        (0..self.len).map_while(move |index| self.statement(index))
    }

    pub fn instruction(self, index: usize) -> Option<Instruction<'a>> {
        if let Statement::Instruction(instruction) = self.statement(index)? {
            Some(instruction)
        } else {
            None
        }
    }

    /// The variable that holds the function's frame.
    pub fn depot(self) -> Option<&'a Name> {
        self.statements().find_map(|it| if let Statement::Local(name) = it { Some(name) } else { None })
    }
}
