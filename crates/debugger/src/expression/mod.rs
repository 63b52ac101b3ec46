//! C and C++ expressions: their syntax, and their values in a frame.

mod arithmetic;
mod evaluate;
mod lexer;
mod parser;
mod type_names;

use debuginfo::Type;

pub(crate) use evaluate::Evaluator;
pub(crate) use parser::{parse, parse_type};

use crate::Value;

/// Type names are resolved by the parser, since C's grammar depends on them. Other names are not.
#[derive(Debug, Clone)]
pub(crate) enum Expression {
    Literal(Value),
    Name(String),
    History(HistoryIndex),
    Unary(Unary, Box<Expression>),
    Binary(Binary, Box<[Expression; 2]>),
    Conditional(Box<[Expression; 3]>),
    /// Both `a.b` and `a->b`, which GDB takes for each other.
    Member(Box<Expression>, String),
    Index(Box<[Expression; 2]>),
    /// `first@count`
    Repeat(Box<[Expression; 2]>),
    Comma(Box<[Expression; 2]>),
    Cast(Type, Box<Expression>),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum HistoryIndex {
    /// `$3`
    Absolute(usize),
    /// `$` is 0 back, `$$` is 1 and `$$4` is 4.
    Back(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unary {
    Plus,
    Negate,
    Complement,
    Not,
    Dereference,
    AddressOf,
    SizeOf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Binary {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}
