//! Source types. A debugger builds its own with the same constructors, for literals and casts.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::dwarf::Dwarf;
use crate::{AddressSpace, Error, Location, type_entries};

#[derive(Debug, Clone)]
pub struct Type(Arc<TypeKind>);

#[derive(Debug)]
pub enum TypeKind {
    Void,
    Base {
        name: String,
        encoding: Encoding,
        size: u64,
    },
    Pointer {
        target: Type,
        space: AddressSpace,
    },
    Reference {
        target: Type,
        is_rvalue: bool,
    },
    /// `count` is 0 when the declaration gives none. A vector is OpenCL's `float4` and its kin.
    Array {
        element: Type,
        count: u64,
        is_vector: bool,
    },
    Record(Record),
    Enum(Enum),
    Typedef {
        name: String,
        target: Type,
    },
    /// `const`, `volatile`, `restrict` or `_Atomic`.
    Qualified {
        qualifier: &'static str,
        target: Type,
    },
    Function {
        result: Type,
        parameters: Vec<Type>,
    },
    /// One whose values we can't interpret, such as a pointer to a member.
    Opaque {
        name: String,
        size: u64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Bool,
    Signed,
    Unsigned,
    SignedChar,
    UnsignedChar,
    Float,
    /// bfloat16, which has the size of a half.
    BrainFloat,
}

#[derive(Debug)]
pub struct Enum {
    pub name: Option<String>,
    pub size: u64,
    pub is_signed: bool,
    pub enumerators: Vec<(String, i128)>,
}

/// A struct, class or union. Its members are read when asked for, so a type may point to itself.
pub struct Record {
    /// `struct`, `class` or `union`.
    pub keyword: &'static str,
    pub name: Option<String>,
    pub size: u64,
    /// Declared, and not defined in this module.
    pub is_incomplete: bool,
    pub(crate) entry: Option<(Arc<Dwarf>, usize)>,
    pub(crate) members: OnceLock<Result<Vec<Member>, Error>>,
}

#[derive(Debug, Clone)]
pub struct Member {
    /// `None` for a base class or an anonymous struct or union.
    pub name: Option<String>,
    pub ty: Type,
    pub is_base: bool,
    pub placement: Placement,
}

#[derive(Debug, Clone)]
pub enum Placement {
    /// Bytes from the record's start.
    Offset(u64),
    /// Bits from the record's start, lowest first.
    BitField { offset: u64, width: u64 },
    /// A virtual base, found from the record's address with [`Location::evaluate_from`].
    Computed(Location),
}

impl Record {
    pub fn new(name: &str, size: u64, members: Vec<Member>) -> Record {
        let (name, members) = (Some(name.to_owned()), OnceLock::from(Ok(members)));
        Record { keyword: "struct", name, size, is_incomplete: false, entry: None, members }
    }

    /// Whether both are the same class, perhaps as two modules describe it.
    pub fn is(&self, other: &Record) -> bool {
        match (&self.name, &self.entry, &other.entry) {
            (None, Some((dwarf, offset)), Some(own)) => Arc::ptr_eq(dwarf, &own.0) && *offset == own.1,
            _ => self.name == other.name,
        }
    }

    /// Bases and non-static data members, in order.
    pub fn members(&self) -> Result<&[Member], Error> {
        let read = || match &self.entry {
            Some((dwarf, offset)) => type_entries::members(&dwarf.entry(*offset)?),
            None => Ok(Vec::new()),
        };
        self.members.get_or_init(read).as_deref().map_err(Error::clone)
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {:?}", self.keyword, self.name)
    }
}

impl From<TypeKind> for Type {
    fn from(kind: TypeKind) -> Type {
        Type(Arc::new(kind))
    }
}

impl Type {
    pub fn base(name: &str, encoding: Encoding, size: u64) -> Type {
        TypeKind::Base { name: name.to_owned(), encoding, size }.into()
    }

    /// A generic pointer to this type.
    pub fn pointer(&self) -> Type {
        TypeKind::Pointer { target: self.clone(), space: AddressSpace::Generic }.into()
    }

    pub fn array(&self, count: u64) -> Type {
        TypeKind::Array { element: self.clone(), count, is_vector: false }.into()
    }

    pub fn kind(&self) -> &TypeKind {
        &self.0
    }

    /// What is left without typedefs and qualifiers.
    pub fn resolved(&self) -> &TypeKind {
        match self.kind() {
            TypeKind::Typedef { target, .. } | TypeKind::Qualified { target, .. } => target.resolved(),
            kind => kind,
        }
    }

    /// In bytes, saturating. As in GNU C, `void` and functions have size 1.
    pub fn size(&self) -> u64 {
        match self.kind() {
            TypeKind::Void | TypeKind::Function { .. } => 1,
            TypeKind::Pointer { .. } | TypeKind::Reference { .. } => 8,
            TypeKind::Array { element, count, is_vector } => {
                // A vector of three has the size of one of four.
                element.size().saturating_mul(if *is_vector && *count == 3 { 4 } else { *count })
            }
            TypeKind::Typedef { target, .. } | TypeKind::Qualified { target, .. } => target.size(),
            TypeKind::Base { size, .. }
            | TypeKind::Opaque { size, .. }
            | TypeKind::Record(Record { size, .. })
            | TypeKind::Enum(Enum { size, .. }) => *size,
        }
    }

    /// The C declaration of `declarator` with this type, spaced as GDB does.
    pub fn declare(&self, declarator: &str) -> String {
        let named = |name: &str| format!("{name} {declarator}").trim_end().to_owned();
        let indirect = |target: &Type, sign: &str| match target.kind() {
            TypeKind::Array { is_vector: false, .. } | TypeKind::Function { .. } => {
                target.declare(&format!("({sign}{declarator})"))
            }
            _ => target.declare(&format!("{sign}{declarator}")),
        };
        match self.kind() {
            TypeKind::Void => named("void"),
            TypeKind::Base { name, .. } | TypeKind::Typedef { name, .. } | TypeKind::Opaque { name, .. } => {
                named(name)
            }
            TypeKind::Record(Record { name: Some(name), .. })
            | TypeKind::Enum(Enum { name: Some(name), .. }) => named(name),
            TypeKind::Record(record) => named(&format!("{} {{...}}", record.keyword)),
            TypeKind::Enum(_) => named("enum {...}"),
            TypeKind::Pointer { target, .. } => indirect(target, "*"),
            TypeKind::Reference { target, is_rvalue } => {
                indirect(target, if *is_rvalue { "&&" } else { "&" })
            }
            TypeKind::Array { element, count, is_vector: true } => {
                named(&format!("{}{count}", element.short_name()))
            }
            TypeKind::Array { element, count: 0, .. } => element.declare(&format!("{declarator}[]")),
            TypeKind::Array { element, count, .. } => element.declare(&format!("{declarator}[{count}]")),
            TypeKind::Qualified { qualifier, target } if target.is_indirection() => {
                target.declare(format!(" {qualifier} {}", declarator.trim_start()).trim_end())
            }
            TypeKind::Qualified { qualifier, target } => {
                format!("{qualifier} {}", target.declare(declarator))
            }
            TypeKind::Function { result, parameters } => {
                let list = parameters.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
                result.declare(&format!("{declarator}({})", if list.is_empty() { "void" } else { &list }))
            }
        }
    }

    /// As OpenCL spells it in a vector's name: `uchar` for `unsigned char`.
    fn short_name(&self) -> String {
        match self.resolved() {
            TypeKind::Base { name, .. } => name.replace("unsigned ", "u").replace("signed ", ""),
            _ => self.to_string(),
        }
    }

    /// Whether a qualifier of this type is written after a `*` or `&`.
    fn is_indirection(&self) -> bool {
        match self.kind() {
            TypeKind::Qualified { target, .. } => target.is_indirection(),
            kind => matches!(kind, TypeKind::Pointer { .. } | TypeKind::Reference { .. }),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.declare(""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_declarators_as_gdb_does() {
        let int = Type::base("int", Encoding::Signed, 4);
        let constant = |target| Type::from(TypeKind::Qualified { qualifier: "const", target });
        let function =
            Type::from(TypeKind::Function { result: int.clone(), parameters: vec![int.pointer()] });
        assert_eq!(int.array(3).array(2).to_string(), "int [2][3]");
        assert_eq!(int.array(3).pointer().to_string(), "int (*)[3]");
        assert_eq!(int.pointer().array(3).declare("p"), "int *p[3]");
        assert_eq!(constant(constant(int.clone()).pointer()).to_string(), "const int * const");
        assert_eq!(constant(int.pointer()).pointer().to_string(), "int * const *");
        assert_eq!(function.pointer().to_string(), "int (*)(int *)");
    }
}
