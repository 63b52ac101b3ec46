//! The types that exist without any debug information.

use debuginfo::{Encoding, Member, Placement, Record, Type, TypeKind};

pub fn bool() -> Type {
    Type::base("bool", Encoding::Bool, 1)
}

pub fn char() -> Type {
    Type::base("char", Encoding::SignedChar, 1)
}

pub fn half() -> Type {
    Type::base("half", Encoding::Float, 2)
}

pub fn float() -> Type {
    Type::base("float", Encoding::Float, 4)
}

pub fn double() -> Type {
    Type::base("double", Encoding::Float, 8)
}

pub fn integer(size: u64, is_signed: bool) -> Type {
    let (names, encodings) = match size {
        1 => (["unsigned char", "signed char"], [Encoding::UnsignedChar, Encoding::SignedChar]),
        2 => (["unsigned short", "short"], WORDS),
        4 => (["unsigned int", "int"], WORDS),
        8 => (["unsigned long", "long"], WORDS),
        _ => (["unsigned __int128", "__int128"], WORDS),
    };
    Type::base(names[usize::from(is_signed)], encodings[usize::from(is_signed)], size)
}

pub fn long_long(is_signed: bool) -> Type {
    Type::base(if is_signed { "long long" } else { "unsigned long long" }, WORDS[usize::from(is_signed)], 8)
}

const WORDS: [Encoding; 2] = [Encoding::Unsigned, Encoding::Signed];

/// `uint3` or `dim3`.
pub fn triple(name: &str) -> Type {
    let member = |(name, offset): (&str, u64)| Member {
        name: Some(name.to_owned()),
        ty: integer(4, false),
        is_base: false,
        placement: Placement::Offset(offset),
    };
    TypeKind::Record(Record::new(name, 12, [("x", 0), ("y", 4), ("z", 8)].map(member).to_vec())).into()
}
