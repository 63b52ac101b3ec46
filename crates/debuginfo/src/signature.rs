//! What a function takes and returns, as its source says and as its code passes it.

use crate::module::Body;
use crate::{DebugInfo, Error, Type, TypeKind, demangle, type_entries};

#[derive(Debug, Clone)]
pub struct Signature {
    pub result: Type,
    /// The caller passes the address for the result, before any other argument.
    pub result_is_indirect: bool,
    /// The class of a method, with the method's qualifiers.
    pub object: Option<Type>,
    pub parameters: Vec<Type>,
    /// Some class is passed by value that only its own constructor can copy.
    pub needs_constructor: bool,
}

impl Signature {
    pub fn ty(&self) -> Type {
        TypeKind::Function { result: self.result.clone(), parameters: self.parameters.clone() }.into()
    }
}

impl DebugInfo {
    /// `None` for a function that has no body or no DWARF.
    pub fn signature(&self, function: usize) -> Result<Option<Signature>, Error> {
        let (Some(body), dwarf) = (Body::of(&*self.module, function)?, self.dwarf()?) else {
            return Ok(None);
        };
        let Some(entry) = dwarf.subprogram(body)? else { return Ok(None) };
        let declaration = &self.module.functions()[function];
        let mut result = type_entries::read(dwarf, entry.type_offset()?)?;
        let (mut object, mut parameters) = (None, Vec::new());
        for child in entry.children()?.filter(|child| child.tag() == gimli::DW_TAG_formal_parameter) {
            let ty = type_entries::read(dwarf, child.type_offset()?)?;
            match child.name()?.as_deref() {
                Some("this") => object = pointee(&ty),
                _ => parameters.push(ty),
            }
        }
        let is_void = matches!(result.resolved(), TypeKind::Void);
        let mut result_is_indirect = !is_void && declaration.result.is_none();
        // nvcc describes the pointers that the ABI adds, not the source. The symbol has the source's list.
        let name = demangle(&declaration.name);
        if let Some(declared) = declared_parameters(&name) {
            if is_void && parameters.len() == declared.len() + 1 {
                (result, result_is_indirect) = (pointee(&parameters.remove(0)).unwrap_or(result), true);
            }
            for (ty, text) in
                parameters.iter_mut().zip(declared).filter(|(_, text)| !text.contains(['*', '&']))
            {
                if let Some(class) = pointee(ty).filter(|class| class.to_string() == text.trim()) {
                    *ty = class;
                }
            }
        }
        let needs_constructor = parameters
            .iter()
            .rev()
            .zip(declaration.passes_bytes.iter().rev())
            .any(|(ty, is_bytes)| matches!(ty.resolved(), TypeKind::Record(_)) && !is_bytes);
        Ok(Some(Signature { result, result_is_indirect, object, parameters, needs_constructor }))
    }
}

fn pointee(ty: &Type) -> Option<Type> {
    match ty.resolved() {
        TypeKind::Pointer { target, .. } => Some(target.clone()),
        _ => None,
    }
}

/// The last list in a demangled name; `None` for a name in C's style.
fn declared_parameters(name: &str) -> Option<Vec<&str>> {
    let mut end = name.rfind(')')?;
    let (mut parameters, mut depth) = (Vec::new(), 0);
    for (index, character) in name[..end].char_indices().rev() {
        match character {
            '(' | ',' if depth == 0 => {
                parameters.insert(0, &name[index + 1..end]);
                end = index;
                if character == '(' {
                    parameters.retain(|text| !text.is_empty());
                    return Some(parameters);
                }
            }
            ')' | '>' | '}' => depth += 1,
            '(' | '<' | '{' => depth -= 1,
            _ => {}
        }
    }
    None
}
