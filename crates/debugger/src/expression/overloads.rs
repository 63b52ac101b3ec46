//! Finds the function that a call means.

use debuginfo::{DebugInfo, Signature, Type, TypeKind};

use super::assignment::is_same_type;
use super::vectors;
use crate::scope::Scope;
use crate::value::Scalar;
use crate::{Error, ExpressionError, Result, Value};

#[derive(Clone)]
pub(super) struct Callee {
    pub module: usize,
    pub function: usize,
    pub symbol: String,
    pub signature: Signature,
    /// What `this` points to.
    pub object: Option<Value>,
}

/// The functions with code whose symbols are wanted, each once, those of the nearest module first.
pub(super) fn functions(scope: &Scope, wanted: impl Fn(usize, usize, &str) -> bool) -> Result<Vec<Callee>> {
    let (mut found, mut undescribed) = (Vec::<Callee>::new(), None);
    let own = scope.site.map(|site| site.point.module);
    for module in own.into_iter().chain(0..scope.modules.len()) {
        let info = scope.modules[module];
        for (function, declared) in info.module().functions().iter().enumerate() {
            let symbol = declared.name.as_str();
            if !declared.is_defined
                || !wanted(module, function, symbol)
                || found.iter().any(|known| known.symbol == symbol)
            {
                continue;
            }
            match info.signature(function)? {
                Some(signature) => found.push(Callee {
                    module,
                    function,
                    symbol: symbol.to_owned(),
                    signature,
                    object: None,
                }),
                None => undescribed = Some(symbol),
            }
        }
    }
    match undescribed.filter(|_| found.is_empty()).map(debuginfo::qualified_name) {
        Some(name) => Err(ExpressionError::UnknownParameters { name: name.to_string() }.into()),
        None => Ok(found),
    }
}

/// The free functions and static methods of that name.
pub(super) fn named(scope: &Scope, name: &str) -> Result<Vec<Callee>> {
    let mut found = functions(scope, |_, _, symbol| debuginfo::name_matches(name, symbol))?;
    found.retain(|callee| callee.signature.object.is_none());
    // A name that is whole as it stands doesn't mean one in some namespace.
    let is_whole = |callee: &Callee| debuginfo::name_matches(&format!("::{name}"), &callee.symbol);
    if found.iter().any(is_whole) {
        found.retain(is_whole);
    }
    Ok(found)
}

/// The object's methods of that name: its overrides, or its own class's, or else those of its bases.
pub(super) fn methods(scope: &Scope, object: &Value, name: &str) -> Result<Vec<Callee>> {
    let mut found = Vec::new();
    for mut callee in functions(scope, |_, _, symbol| debuginfo::name_matches(name, symbol))? {
        callee.object = match &callee.signature.object {
            Some(class) if is_same_type(class, &object.ty) => Some(object.clone()),
            Some(class) => object.as_base(class, scope)?,
            None => None,
        };
        let is_static = callee.signature.object.is_none()
            && matches!(object.ty.resolved(), TypeKind::Record(record) if record.name.as_ref().is_some_and(|class| {
                debuginfo::name_matches(&format!("{class}::{name}"), &callee.symbol)
            }));
        found.extend((callee.object.is_some() || is_static).then_some(callee));
    }
    let is_own =
        |callee: &Callee| callee.object.as_ref().is_none_or(|part| is_same_type(&part.ty, &object.ty));
    if found.iter().any(is_own) {
        found.retain(is_own);
    }
    if name.contains("::") {
        return Ok(found);
    }
    let part = found.first().and_then(|callee| callee.object.as_ref()).unwrap_or(object);
    let mut overriders = overriders(scope, part, name)?;
    // `_ZN4Base4areaEv` and `_ZN6Circle4areaEv` have the same parameters.
    let parameters = |callee: &Callee| callee.signature.ty().to_string();
    found.retain(|callee| !overriders.iter().any(|overrider| parameters(overrider) == parameters(callee)));
    overriders.append(&mut found);
    Ok(overriders)
}

/// The entries of that name in the table that a polymorphic object starts with (Itanium C++ ABI, 2.5).
fn overriders(scope: &Scope, object: &Value, name: &str) -> Result<Vec<Callee>> {
    let mut pointer = [0; 8];
    let Some(address) = object.address().filter(|&address| scope.read_memory(address, &mut pointer).is_ok())
    else {
        return Ok(Vec::new());
    };
    let modules = scope.modules.iter().map(|info: &&DebugInfo| info.module());
    let variables = modules.flat_map(|module| module.variables().iter().zip(0..).map(move |it| (module, it)));
    let mut tables = variables.filter(|(_, (table, _))| table.name.starts_with("_ZTV"));
    let entries = tables.find_map(|(module, (table, index))| {
        let (start, size) = scope.thread?.0.program().variable(&table.name)?;
        let offset = u64::from_le_bytes(pointer).checked_sub(start.0).filter(|&offset| offset < size)?;
        module.pointers_in(index, offset)
    });
    let mut found = Vec::new();
    for entry in entries.unwrap_or_default() {
        // A thunk, `_ZThn16_N1D1fEv`, moves `this` back 16 bytes and goes on to `_ZN1D1fEv`.
        let thunk = entry.strip_prefix("_ZThn").and_then(|rest| rest.split_once('_'));
        let (back, symbol) = match thunk.and_then(|(bytes, rest)| Some((bytes.parse().ok()?, rest))) {
            Some((bytes, rest)) => (bytes, format!("_Z{rest}")),
            None => (0, entry.to_string()),
        };
        if symbol.starts_with("_ZT") && debuginfo::demangle(&symbol).contains(&format!("::{name}(")) {
            return Err(ExpressionError::VirtualBase { name: name.to_string() }.into());
        }
        if debuginfo::name_matches(name, &symbol) {
            for callee in functions(scope, |_, _, known| known == symbol)? {
                let object =
                    callee.signature.object.clone().map(|class| Value::at(class, address.wrapping_sub(back)));
                found.push(Callee { object, ..callee });
            }
        }
    }
    Ok(found)
}

/// How far an argument is from a parameter's type, as C++ ranks it. A list in braces has no type.
fn distance(argument: Option<&Value>, parameter: &Type, scope: &Scope) -> Option<u32> {
    use TypeKind::*;
    let parameter = if let Reference { target, .. } = parameter.resolved() { target } else { parameter };
    let Some(argument) = argument else { return Some(2) };
    let is_base = |derived: &Type, base| {
        Value::unavailable(derived.clone()).as_base(base, scope).is_ok_and(|part| part.is_some())
    };
    match (argument.ty.resolved(), parameter.resolved(), Scalar::of(&argument.ty), Scalar::of(parameter)) {
        _ if is_same_type(&argument.ty, parameter) => Some(0),
        (Function { .. }, Pointer { target, .. }, ..) => is_same_type(&argument.ty, target).then_some(0),
        (
            Pointer { target: own, .. } | Array { element: own, is_vector: false, .. },
            Pointer { target, .. },
            ..,
        ) => {
            let is_void = |ty: &Type| matches!(ty.resolved(), Void);
            if is_same_type(own, target) {
                Some(0)
            } else {
                (is_void(own) || is_void(target) || is_base(own, target)).then_some(2)
            }
        }
        (_, Pointer { .. }, Some(Scalar::Integer { .. }), _) | (Pointer { .. }, _, _, Some(Scalar::Bool)) => {
            Some(3)
        }
        (Pointer { .. }, ..) | (_, Pointer { .. }, ..) => None,
        (Base { .. } | Enum(_), Base { .. }, Some(own), Some(wanted)) => Some(match (own, wanted) {
            (
                Scalar::Bool | Scalar::Integer { size: ..4, .. },
                Scalar::Integer { size: 4, is_signed: true },
            )
            | (Scalar::Single, Scalar::Double) => 1,
            _ if matches!(argument.ty.resolved(), Enum(_))
                && wanted == (Scalar::Integer { size: 4, is_signed: true }) =>
            {
                1
            }
            _ => 2,
        }),
        (_, _, Some(_), Some(_)) => Some(3),
        (_, _, Some(_), _) if vectors::shape(parameter).is_some() => Some(3),
        _ => is_base(&argument.ty, parameter).then_some(2),
    }
}

/// The candidate that fits the arguments best.
pub(super) fn choose(
    name: &str,
    mut candidates: Vec<Callee>,
    arguments: &[Option<Value>],
    scope: &Scope,
) -> Result<Callee> {
    if let [only] = &candidates[..]
        && only.signature.parameters.len() != arguments.len()
    {
        let are_few = arguments.len() < only.signature.parameters.len();
        return Err(if are_few {
            ExpressionError::TooFewArguments
        } else {
            ExpressionError::TooManyArguments
        }
        .into());
    }
    let cost = |callee: &Callee| {
        let Signature { parameters, object, .. } = &callee.signature;
        let distances =
            arguments.iter().zip(parameters).map(|(argument, ty)| distance(argument.as_ref(), ty, scope));
        let is_const = |ty: &Type| matches!(ty.kind(), TypeKind::Qualified { qualifier: "const", .. });
        let differs = object
            .as_ref()
            .zip(callee.object.as_ref())
            .is_some_and(|(class, object)| is_const(class) != is_const(&object.ty));
        // A plain function wins over a template's instance that fits as well.
        let is_instance = debuginfo::qualified_name(&callee.symbol).ends_with('>');
        Some((
            distances.sum::<Option<u32>>().filter(|_| parameters.len() == arguments.len())?,
            differs,
            is_instance,
        ))
    };
    let best = candidates.iter().filter_map(cost).min();
    candidates.retain(|callee| cost(callee) == best);
    if best.is_some() && candidates.len() == 1 {
        return Ok(candidates.remove(0));
    }
    let (name, candidates) = (name.to_owned(), candidates.iter().map(declaration).collect());
    Err(Error::from(match best {
        Some(_) => ExpressionError::AmbiguousCall { name, candidates },
        None => ExpressionError::WrongArguments { name, candidates },
    }))
}

pub(super) fn declaration(callee: &Callee) -> String {
    callee.signature.ty().declare(&debuginfo::qualified_name(&callee.symbol))
}
