//! What there is to name or to open up: for completion, and for an editor's tree of variables.

use std::collections::BTreeSet;
use std::ops::Range;

use debuginfo::{Type, TypeKind};

use crate::scope::Scope;
use crate::value::Scalar;
use crate::value::numba::{self, Array};
use crate::{Inspector, Result, Value};

/// What a value opens up into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Leaf,
    /// Members, or what a pointer points at.
    Named,
    Indexed(u64),
}

/// One part of a value.
#[derive(Debug, Clone)]
pub struct Part {
    pub name: String,
    /// An expression for it.
    pub path: String,
    pub value: Result<Value>,
}

/// Bases nest no deeper than this unless the DWARF is malformed.
const MAX_BASES: usize = 32;

impl Value {
    pub fn shape(&self) -> Shape {
        // Without a thread, only an array whose own fields have been read has a length.
        let scope = Scope { modules: &[], site: None, thread: None };
        let length = match Array::of(self, false, &scope) {
            Ok(Some(array)) => array.axes.first().map(|axis| axis.length.max(0) as u64),
            _ => numba::items(self, &scope).ok().flatten().map(|items| items.len() as u64),
        };
        length.map_or_else(|| shape_of(&self.ty), Shape::Indexed)
    }
}

fn shape_of(ty: &Type) -> Shape {
    match ty.resolved() {
        TypeKind::Array { count: 0, .. } => Shape::Leaf,
        TypeKind::Array { count, .. } => Shape::Indexed(*count),
        TypeKind::Reference { target, .. } if !matches!(target.resolved(), TypeKind::Reference { .. }) => {
            shape_of(target)
        }
        TypeKind::Pointer { target, .. } => match target.resolved() {
            TypeKind::Void | TypeKind::Function { .. } => Shape::Leaf,
            _ => Shape::Named,
        },
        TypeKind::Record(_) if Scalar::of(ty).is_none() => Shape::Named,
        _ => Shape::Leaf,
    }
}

/// A record's members, with those of its bases and anonymous members.
fn member_names(ty: &Type, depth: usize, names: &mut Vec<String>) {
    match ty.resolved() {
        _ if depth == MAX_BASES || names.len() > 10_000 => {}
        TypeKind::Pointer { target, .. } | TypeKind::Reference { target, .. } => {
            member_names(target, depth + 1, names);
        }
        TypeKind::Record(record) => {
            for member in record.members().unwrap_or_default() {
                match &member.name {
                    Some(name) => names.push(name.clone()),
                    None => member_names(&member.ty, depth + 1, names),
                }
            }
        }
        _ => {}
    }
}

impl Inspector<'_> {
    /// The functions, with and without their namespaces, and the source files, each with a colon.
    pub fn place_names(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for module in self.code.modules().into_iter().map(|info| info.module()) {
            for function in module.functions().iter().filter(|function| function.is_defined) {
                let name = debuginfo::qualified_name(&function.name);
                let name = name.split('<').next().unwrap_or_default();
                names.extend([name, name.rsplit("::").next().unwrap_or_default()].map(str::to_owned));
            }
            let own = module.files().values().filter(|path| sources::is_users_file(path));
            names.extend(own.filter_map(|path| path.rsplit('/').next()).map(|name| format!("{name}:")));
        }
        names
    }

    /// The parts of a value of the selected frame, whose expression is `path`. Of an array, only `wanted`.
    pub fn parts(&self, value: &Value, path: &str, wanted: Range<u64>) -> Result<Vec<Part>> {
        let is_postfix = path.chars().all(|c| debuginfo::is_word(c) || "$.[]".contains(c));
        let path = if is_postfix { path.to_owned() } else { format!("({path})") };
        self.in_selected_scope(|scope| {
            let (whole, separator) = match value.ty.resolved() {
                TypeKind::Reference { target, .. } => {
                    (Value::at(target.clone(), value.target_address(scope)?), ".")
                }
                _ => (value.clone(), "."),
            };
            let (whole, separator) = match whole.ty.resolved() {
                TypeKind::Pointer { target, .. } => {
                    let target = Value::at(target.clone(), whole.target_address(scope)?);
                    if !matches!(target.ty.resolved(), TypeKind::Record(_)) || target.shape() == Shape::Leaf {
                        let path = format!("*{path}");
                        return Ok(vec![Part { name: path.clone(), path, value: Ok(target) }]);
                    }
                    (target, "->")
                }
                _ => (whole, separator),
            };
            if let Shape::Indexed(count) = whole.shape() {
                let (array, items) = (Array::of(&whole, false, scope)?, numba::items(&whole, scope)?);
                let element = |index: u64| {
                    let value = match (&array, &items) {
                        _ if index >= count => return None,
                        (Some(array), _) => array.at(0, index as i64).into_value(scope),
                        (_, Some(items)) => Ok(items[index as usize].clone()),
                        _ => Ok(whole.element(index)?),
                    };
                    Some(Part { name: format!("[{index}]"), path: format!("{path}[{index}]"), value })
                };
                return Ok(wanted.map_while(element).collect());
            }
            let mut names = Vec::new();
            member_names(&whole.ty, 0, &mut names);
            let member = |name: String| {
                let value = whole.member_named(&name, scope).transpose()?;
                Some(Part { path: format!("{path}{separator}{name}"), name, value })
            };
            Ok(names.into_iter().filter_map(member).collect())
        })
    }

    /// The names that may follow `expression.` in the selected frame.
    pub fn member_names(&self, expression: &str) -> Vec<String> {
        let mut names = Vec::new();
        self.type_of(expression).iter().for_each(|(ty, _)| member_names(ty, 0, &mut names));
        names
    }

    /// The variables that the selected frame can see.
    pub fn variable_names(&self) -> Vec<String> {
        let mut names = self.member_names("this");
        self.in_selected_scope(|scope| {
            names.extend(scope.variables().into_iter().flatten().map(|variable| variable.name.clone()));
            names.extend(scope.mapped_variables().into_iter().map(|(name, _)| name));
            let globals = scope.modules.iter().filter_map(|module| module.globals().ok());
            names.extend(globals.flat_map(|globals| globals.names()).map(str::to_owned));
            let built_in = ["threadIdx", "blockIdx", "blockDim", "gridDim", "warpSize"];
            names.extend(built_in.into_iter().filter(|name| scope.is_variable(name)).map(str::to_owned));
        });
        names
    }
}
