//! What a module names outside its functions: variables, types and enumerators.

use std::collections::HashMap;
use std::sync::Arc;

use crate::dwarf::Dwarf;
use crate::{Error, Location, Type, TypeKind, Variable, demangle, name_matches, type_entries};

/// A variable in global, constant or shared memory. Its name is qualified.
pub struct Global(Variable);

impl Global {
    pub fn variable(&self) -> &Variable {
        &self.0
    }

    pub fn location(&self) -> Result<Option<&Location>, Error> {
        self.0.location(None)
    }
}

pub struct Globals {
    dwarf: Arc<Dwarf>,
    /// By the last part of their names.
    variables: HashMap<String, Vec<Global>>,
    /// Names as DWARF has them: nvcc mangles some, and those can be very many and very long.
    types: Vec<(String, usize)>,
    enums: Vec<Type>,
}

impl Globals {
    pub(crate) fn read(dwarf: &Arc<Dwarf>) -> Result<Globals, Error> {
        let mut globals =
            Globals { dwarf: dwarf.clone(), variables: HashMap::new(), types: Vec::new(), enums: Vec::new() };
        for &offset in &dwarf.globals {
            let entry = dwarf.entry(offset)?;
            let is_defined = entry.has(gimli::DW_AT_location) || entry.has(gimli::DW_AT_const_value);
            let name = entry.symbol()?.filter(|_| is_defined).map(|symbol| demangle(&symbol));
            if let Some(variable) = Variable::new(&entry, name)? {
                globals
                    .variables
                    .entry(last_part(&variable.name).to_owned())
                    .or_default()
                    .push(Global(variable));
            }
        }
        for &offset in &dwarf.named_types {
            let entry = dwarf.entry(offset)?;
            if !entry.has(gimli::DW_AT_declaration) {
                globals.types.extend(entry.name()?.map(|name| (name, offset)));
            }
            if entry.tag() == gimli::DW_TAG_enumeration_type {
                globals.enums.push(type_entries::read(dwarf, Some(offset))?);
            }
        }
        Ok(globals)
    }

    pub fn all(&self) -> impl Iterator<Item = &Global> {
        self.variables.values().flatten()
    }

    /// The variables' names, without their namespaces.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    /// The variables that `name` could mean, from whichever namespace.
    pub fn variables<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Global> {
        let candidates = self.variables.get(last_part(name)).into_iter().flatten();
        candidates.filter(move |global| ends_in(&global.0.name, name))
    }

    /// The struct, class, union, enum or typedef of that name.
    pub fn named_type(&self, name: &str) -> Result<Option<Type>, Error> {
        let exact = self.types.iter().find(|(known, _)| known == name);
        let found = exact.or_else(|| {
            self.types.iter().find(|(known, _)| {
                name_matches(name, known) && (name.contains('<') || !demangle(known).ends_with('>'))
            })
        });
        found.map(|&(_, offset)| type_entries::read(&self.dwarf, Some(offset))).transpose()
    }

    /// An enumerator's type and value.
    pub fn enumerator(&self, name: &str) -> Option<(&Type, i128)> {
        self.enums.iter().find_map(|ty| {
            let TypeKind::Enum(definition) = ty.kind() else { return None };
            let scope = name.rsplit_once("::").map(|(scope, _)| scope);
            let is_own_scope =
                scope.zip(definition.name.as_ref()).is_some_and(|(scope, own)| ends_in(own, scope));
            let means =
                |known: &str| ends_in(known, name) || (is_own_scope && last_part(known) == last_part(name));
            Some((ty, definition.enumerators.iter().find(|(known, _)| means(known))?.1))
        })
    }
}

fn last_part(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

fn ends_in(qualified: &str, name: &str) -> bool {
    match name.strip_prefix("::") {
        Some(whole) => qualified == whole,
        None => qualified.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::")),
    }
}
