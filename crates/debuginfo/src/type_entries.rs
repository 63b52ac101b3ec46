//! Reads [`Type`]s from DWARF entries.

use std::sync::{Arc, OnceLock};

use gimli::AttributeValue;

use crate::dwarf::{Dwarf, Entry};
use crate::{Encoding, Enum, Error, Location, Member, Placement, Record, Type, TypeKind, demangle};

/// Records are read lazily, so real types stay far below these limits; cyclic ones don't.
const MAX_DEPTH: usize = 128;
const MAX_ENTRIES: usize = 10_000;

/// The type at this offset; `None` is `void`.
pub(crate) fn read(dwarf: &Arc<Dwarf>, offset: Option<usize>) -> Result<Type, Error> {
    Reader { dwarf, entries: 0 }.read(offset, 0)
}

struct Reader<'a> {
    dwarf: &'a Arc<Dwarf>,
    entries: usize,
}

impl Reader<'_> {
    fn read(&mut self, offset: Option<usize>, depth: usize) -> Result<Type, Error> {
        let Some(offset) = offset else { return Ok(TypeKind::Void.into()) };
        self.entries += 1;
        if depth > MAX_DEPTH || self.entries > MAX_ENTRIES {
            return Err(Error::malformed("a type is defined in terms of itself"));
        }
        let entry = self.dwarf.entry(offset)?;
        // nvcc gives the mangled name for lambdas and for nested and templated types.
        let name = entry.name()?.map(|name| demangle(&name));
        let size = entry.number(gimli::DW_AT_byte_size).unwrap_or(0);
        let target = self.read(entry.type_offset()?, depth + 1)?;
        let record = |keyword| {
            TypeKind::Record(Record {
                keyword,
                name: name.clone(),
                size,
                is_incomplete: entry.has(gimli::DW_AT_declaration),
                entry: Some((self.dwarf.clone(), offset)),
                members: OnceLock::new(),
            })
        };
        let kind = match entry.tag() {
            gimli::DW_TAG_base_type => base(&entry, name.unwrap_or_default(), size),
            gimli::DW_TAG_unspecified_type if name.as_deref() == Some("void") => TypeKind::Void,
            gimli::DW_TAG_pointer_type => TypeKind::Pointer { target, space: entry.address_space() },
            gimli::DW_TAG_reference_type => TypeKind::Reference { target, is_rvalue: false },
            gimli::DW_TAG_rvalue_reference_type => TypeKind::Reference { target, is_rvalue: true },
            gimli::DW_TAG_const_type => TypeKind::Qualified { qualifier: "const", target },
            gimli::DW_TAG_volatile_type => TypeKind::Qualified { qualifier: "volatile", target },
            gimli::DW_TAG_restrict_type => TypeKind::Qualified { qualifier: "restrict", target },
            gimli::DW_TAG_atomic_type => TypeKind::Qualified { qualifier: "_Atomic", target },
            gimli::DW_TAG_typedef => TypeKind::Typedef { name: name.unwrap_or_default(), target },
            gimli::DW_TAG_structure_type => record("struct"),
            gimli::DW_TAG_class_type => record("class"),
            gimli::DW_TAG_union_type => record("union"),
            gimli::DW_TAG_enumeration_type => TypeKind::Enum(enumeration(&entry, name, size, &target)?),
            gimli::DW_TAG_array_type => return array(&entry, target),
            gimli::DW_TAG_subroutine_type => {
                let parameters = entry
                    .children()?
                    .filter(|child| child.tag() == gimli::DW_TAG_formal_parameter)
                    .map(|child| self.read(child.type_offset()?, depth + 1))
                    .collect::<Result<_, _>>()?;
                TypeKind::Function { result: target, parameters }
            }
            tag => TypeKind::Opaque { name: name.unwrap_or_else(|| tag.to_string()), size },
        };
        Ok(kind.into())
    }
}

fn base(entry: &Entry, name: String, size: u64) -> TypeKind {
    let code = entry.number(gimli::DW_AT_encoding).and_then(|code| u8::try_from(code).ok());
    let encoding = match (gimli::DwAte(code.unwrap_or(0)), size) {
        (gimli::DW_ATE_float, 2) if name == "__bf16" => Encoding::BrainFloat,
        (gimli::DW_ATE_float, 2 | 4 | 8) => Encoding::Float,
        (gimli::DW_ATE_boolean, 1..=16) => Encoding::Bool,
        (gimli::DW_ATE_signed, 1..=16) => Encoding::Signed,
        (gimli::DW_ATE_unsigned | gimli::DW_ATE_UTF, 1..=16) => Encoding::Unsigned,
        (gimli::DW_ATE_signed_char, 1) => Encoding::SignedChar,
        (gimli::DW_ATE_unsigned_char, 1) => Encoding::UnsignedChar,
        _ => return TypeKind::Opaque { name, size },
    };
    TypeKind::Base { name, encoding, size }
}

fn array(entry: &Entry, element: Type) -> Result<Type, Error> {
    let is_fortran = entry.is_fortran();
    // Only a descriptor says where such an array's elements are.
    if entry.has(gimli::DW_AT_data_location) {
        return Ok(TypeKind::Opaque { name: format!("array of {element} with a descriptor"), size: 0 }.into());
    }
    let mut counts: Vec<u64> = entry
        .children()?
        .filter(|child| child.tag() == gimli::DW_TAG_subrange_type)
        .map(|range| {
            let bound = |name| match range.attribute(name)?.raw_value() {
                AttributeValue::Sdata(bound) => Some(i128::from(bound)),
                bound => bound.udata_value().map(i128::from),
            };
            let is_given = range.has(gimli::DW_AT_lower_bound);
            let first = if is_given { bound(gimli::DW_AT_lower_bound) } else { Some(is_fortran.into()) };
            let from_bound = || u64::try_from(bound(gimli::DW_AT_upper_bound)? + 1 - first?).ok();
            range.number(gimli::DW_AT_count).or_else(from_bound).unwrap_or(0)
        })
        .collect();
    if counts.len() > MAX_DEPTH {
        return Err(Error::malformed("an array has too many dimensions"));
    }
    if is_fortran {
        counts.reverse();
    }
    let is_vector = entry.has(gimli::DW_AT_GNU_vector);
    let wrap = |element, &count| TypeKind::Array { element, count, is_vector }.into();
    Ok(counts.iter().rev().fold(element, wrap))
}

fn enumeration(entry: &Entry, name: Option<String>, size: u64, underlying: &Type) -> Result<Enum, Error> {
    let mut enumerators = Vec::new();
    for child in entry.children()? {
        let value = match child.attribute(gimli::DW_AT_const_value).map(gimli::Attribute::raw_value) {
            Some(AttributeValue::Sdata(value)) => Some(i128::from(value)),
            value => value.and_then(|value| value.udata_value()).map(i128::from),
        };
        enumerators.extend(child.name()?.map(|name| demangle(&name)).zip(value));
    }
    let is_signed = match underlying.resolved() {
        TypeKind::Base { encoding, .. } => matches!(encoding, Encoding::Signed | Encoding::SignedChar),
        _ => enumerators.iter().any(|(_, value)| *value < 0),
    };
    let size = if size == 0 { underlying.size() } else { size };
    if size > 16 {
        return Err(Error::malformed("an enumeration is wider than any integer"));
    }
    Ok(Enum { name, size, is_signed, enumerators })
}

pub(crate) fn members(record: &Entry) -> Result<Vec<Member>, Error> {
    let mut members = Vec::new();
    for child in record.children()? {
        let is_base = child.tag() == gimli::DW_TAG_inheritance;
        let is_static = child.has(gimli::DW_AT_external) || child.has(gimli::DW_AT_declaration);
        if is_base || (child.tag() == gimli::DW_TAG_member && !is_static) {
            let ty = read(record.dwarf, child.type_offset()?)?;
            let name = child.name()?.filter(|name| !name.is_empty() && !is_base);
            members.push(Member { name, placement: placement(&child, &ty)?, ty, is_base });
        }
    }
    Ok(members)
}

fn placement(member: &Entry, ty: &Type) -> Result<Placement, Error> {
    let bytes = match member.attribute(gimli::DW_AT_data_member_location).and_then(|at| at.exprloc_value()) {
        None => member.number(gimli::DW_AT_data_member_location).unwrap_or(0),
        Some(expression) => {
            let location = Location::decode(member, expression.0, None)?;
            match location.constant_offset() {
                Some(offset) => offset,
                None => return Ok(Placement::Computed(location)),
            }
        }
    };
    let Some(width) = member.number(gimli::DW_AT_bit_size) else { return Ok(Placement::Offset(bytes)) };
    let offset = match member.attribute(gimli::DW_AT_bit_offset).map(gimli::Attribute::raw_value) {
        None => i128::from(bytes) * 8 + i128::from(member.number(gimli::DW_AT_data_bit_offset).unwrap_or(0)),
        // DWARF 2 counts down from the top bit of a storage unit. It is negative in packed structs.
        Some(from_top) => {
            let unit = member.number(gimli::DW_AT_byte_size).unwrap_or(ty.size());
            let from_top = match from_top {
                AttributeValue::Sdata(bits) => bits,
                bits => bits.udata_value().unwrap_or(0) as i64,
            };
            (i128::from(bytes) + i128::from(unit)) * 8 - i128::from(from_top) - i128::from(width)
        }
    };
    match u64::try_from(offset) {
        Ok(offset) if width <= 64 => Ok(Placement::BitField { offset, width }),
        _ => Err(Error::malformed("a bit field lies outside its struct")),
    }
}
