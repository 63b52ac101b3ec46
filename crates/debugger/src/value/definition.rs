//! Types spelled out, as `ptype` shows them.

use debuginfo::{Enum, Placement, Record, Type, TypeKind};

use crate::Result;

/// Anonymous members nest no deeper in real programs. Malformed DWARF can make them endless.
const MAX_DEPTH: usize = 8;

/// The type without its typedefs, and with the members of the class or enum that it leads to.
pub fn definition(ty: &Type) -> Result<String> {
    Ok(expanded(ty, 0)?.to_string())
}

/// The same type, with its definition for the name at its core.
fn expanded(ty: &Type, depth: usize) -> Result<Type> {
    let inner = |ty| expanded(ty, depth);
    let named = |name| TypeKind::Opaque { name, size: ty.size() };
    Ok(Type::from(match ty.kind() {
        TypeKind::Typedef { target, .. } => return inner(target),
        TypeKind::Record(record) => named(record_definition(record, depth)?),
        TypeKind::Enum(definition) => named(enum_definition(definition)),
        TypeKind::Qualified { qualifier, target } => {
            TypeKind::Qualified { qualifier, target: inner(target)? }
        }
        &TypeKind::Pointer { ref target, space } => TypeKind::Pointer { target: inner(target)?, space },
        &TypeKind::Reference { ref target, is_rvalue } => {
            TypeKind::Reference { target: inner(target)?, is_rvalue }
        }
        &TypeKind::Array { ref element, count, is_vector } => {
            TypeKind::Array { element: inner(element)?, count, is_vector }
        }
        _ => return Ok(ty.clone()),
    }))
}

fn record_definition(record: &Record, depth: usize) -> Result<String> {
    let (bases, fields): (Vec<_>, Vec<_>) = record.members()?.iter().partition(|member| member.is_base);
    let mut text = format!("{} ", record.keyword);
    text.extend(record.name.iter().map(|name| format!("{name} ")));
    if !bases.is_empty() {
        let spelled = bases.iter().map(|base| match base.placement {
            Placement::Computed(_) => format!("virtual {}", base.ty),
            _ => base.ty.to_string(),
        });
        text += &format!(": {} ", spelled.collect::<Vec<_>>().join(", "));
    }
    let indent = "    ".repeat(depth);
    text += "{\n";
    if fields.is_empty() {
        text += &format!(
            "{indent}    <{}>\n",
            if record.is_incomplete { "incomplete type" } else { "no data fields" }
        );
    }
    for field in fields {
        let is_anonymous = matches!(
            field.ty.kind(),
            TypeKind::Record(Record { name: None, .. }) | TypeKind::Enum(Enum { name: None, .. })
        );
        let is_spelled_out = (is_anonymous || field.name.is_none()) && depth < MAX_DEPTH;
        let ty = if is_spelled_out { expanded(&field.ty, depth + 1)? } else { field.ty.clone() };
        text += &format!("{indent}    {}", ty.declare(field.name.as_deref().unwrap_or_default()));
        if let Placement::BitField { width, .. } = field.placement {
            text += &format!(" : {width}");
        }
        text += ";\n";
    }
    Ok(format!("{text}{indent}}}"))
}

fn enum_definition(definition: &Enum) -> String {
    let mut expected = 0;
    let enumerators = definition.enumerators.iter().map(|(name, value)| {
        let is_implied = std::mem::replace(&mut expected, value + 1) == *value;
        if is_implied { name.clone() } else { format!("{name} = {value}") }
    });
    let name = definition.name.iter().map(|name| format!("{name} ")).collect::<String>();
    format!("enum {name}{{{}}}", enumerators.collect::<Vec<_>>().join(", "))
}
