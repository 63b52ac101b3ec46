//! The types that C spells with keywords, and the typedefs that every CUDA program may use.

use debuginfo::{Encoding, Type, TypeKind};

use crate::value::builtin;

pub(super) fn is_specifier(word: &str) -> bool {
    matches!(
        word,
        "void"
            | "bool"
            | "char"
            | "short"
            | "int"
            | "long"
            | "signed"
            | "unsigned"
            | "float"
            | "double"
            | "__int128"
    )
}

/// The type that these specifiers name, in any order.
pub(super) fn from_specifiers(words: &[&str]) -> Option<Type> {
    let (signs, mut rest): (Vec<&str>, Vec<&str>) = words.iter().partition(|word| word.ends_with("signed"));
    rest.sort_unstable();
    let is_signed = signs != ["unsigned"];
    Some(match (&signs[..], &rest[..]) {
        ([_, _, ..], _) => return None,
        ([], ["void"]) => TypeKind::Void.into(),
        ([], ["bool"]) => builtin::bool(),
        ([], ["char"]) => builtin::char(),
        ([], ["float"]) => builtin::float(),
        // Device code has no wider type.
        ([], ["double"] | ["double", "long"]) => builtin::double(),
        (_, ["char"]) => builtin::integer(1, is_signed),
        (_, ["short"] | ["int", "short"]) => builtin::integer(2, is_signed),
        (_, [] | ["int"]) => builtin::integer(4, is_signed),
        (_, ["long"] | ["int", "long"]) => builtin::integer(8, is_signed),
        (_, ["long", "long"] | ["int", "long", "long"]) => builtin::long_long(is_signed),
        (_, ["__int128"]) => builtin::integer(16, is_signed),
        _ => return None,
    })
}

/// DWARF leaves out the types that a program doesn't use, but a cast may still want them.
pub(super) fn well_known(name: &str) -> Option<Type> {
    let target = match name {
        "half" | "__half" => return Some(Type::base(name, Encoding::Float, 2)),
        "nv_bfloat16" | "__nv_bfloat16" => return Some(Type::base(name, Encoding::BrainFloat, 2)),
        "size_t" | "uintptr_t" => builtin::integer(8, false),
        "ptrdiff_t" | "intptr_t" => builtin::integer(8, true),
        _ => {
            let signed = name.strip_prefix('u').unwrap_or(name);
            let bits =
                ["int8_t", "int16_t", "int32_t", "int64_t"].iter().position(|&known| known == signed)?;
            builtin::integer(1 << bits, signed == name)
        }
    };
    Some(TypeKind::Typedef { name: name.to_owned(), target }.into())
}
