//! The type names and the functions that OpenCL C has without any declaration.

use debuginfo::{Encoding, Type};
use engine::{Dim3, ThreadView};

use super::Evaluator;
use super::vectors::{self, LENGTHS};
use crate::value::{Number, Scalar, builtin};
use crate::{Error, ExpressionError, Result, Value};

const SCALARS: [(&str, Encoding, u64); 11] = [
    ("char", Encoding::SignedChar, 1),
    ("uchar", Encoding::UnsignedChar, 1),
    ("short", Encoding::Signed, 2),
    ("ushort", Encoding::Unsigned, 2),
    ("int", Encoding::Signed, 4),
    ("uint", Encoding::Unsigned, 4),
    ("long", Encoding::Signed, 8),
    ("ulong", Encoding::Unsigned, 8),
    ("half", Encoding::Float, 2),
    ("float", Encoding::Float, 4),
    ("double", Encoding::Float, 8),
];

/// A function of the launch and one axis, with its value beyond the third.
type WorkItemFunction = (&'static str, fn(&ThreadView, usize) -> u64, u64);

const WORK_ITEM_FUNCTIONS: [WorkItemFunction; 7] = [
    ("get_local_id", |thread, axis| on(thread.id().thread, axis), 0),
    ("get_group_id", |thread, axis| on(thread.id().block, axis), 0),
    ("get_local_size", |thread, axis| on(thread.launch().block, axis), 1),
    ("get_num_groups", |thread, axis| on(thread.launch().grid, axis), 1),
    ("get_global_size", |thread, axis| on(thread.launch().grid, axis) * on(thread.launch().block, axis), 1),
    ("get_global_offset", offset, 0),
    ("get_global_id", global_id, 0),
];

fn on(point: Dim3, axis: usize) -> u64 {
    [point.x, point.y, point.z][axis].into()
}

/// An OpenCL launch's environment is its number of dimensions, then the halves of each offset.
fn environment(thread: &ThreadView, index: usize) -> u64 {
    thread.launch().environment.get(index).copied().unwrap_or(0).into()
}

fn offset(thread: &ThreadView, axis: usize) -> u64 {
    environment(thread, 2 + 2 * axis) << 32 | environment(thread, 1 + 2 * axis)
}

fn global_id(thread: &ThreadView, axis: usize) -> u64 {
    let place = on(thread.id().block, axis) * on(thread.launch().block, axis) + on(thread.id().thread, axis);
    place.wrapping_add(offset(thread, axis))
}

/// `uint`, `half` or `float4`.
pub(super) fn named_type(name: &str) -> Option<Type> {
    let (stem, length) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let &(_, encoding, size) = SCALARS.iter().find(|scalar| scalar.0 == stem)?;
    let count =
        if length.is_empty() { 1 } else { LENGTHS.into_iter().find(|count| count.to_string() == length)? };
    Some(vectors::vector_of(&Type::base(stem, encoding, size), count))
}

/// `None` if `name` is no built-in function that we know.
pub(super) fn call(evaluator: Evaluator, name: &str, arguments: &[Value]) -> Option<Result<Value>> {
    if name == "get_work_dim" && arguments.is_empty() {
        return Some(of_work_item(evaluator, builtin::integer(4, false), |thread| environment(thread, 0)));
    }
    let [argument] = arguments else { return None };
    if let Some(&(_, read, beyond)) = WORK_ITEM_FUNCTIONS.iter().find(|function| function.0 == name) {
        return Some(evaluator.integer(argument).and_then(|axis| {
            let read = |thread: &ThreadView| {
                if (0..3).contains(&axis) { read(thread, axis as usize) } else { beyond }
            };
            of_work_item(evaluator, builtin::integer(8, false), read)
        }));
    }
    if let Some(ty) = name.strip_prefix("as_").and_then(named_type) {
        let problem = || {
            Error::from(ExpressionError::SizesDiffer { from: argument.ty.to_string(), ty: ty.to_string() })
        };
        let is_same_size = ty.size() == argument.ty.size();
        return Some(is_same_size.then(|| argument.part(ty.clone(), 0)).ok_or_else(problem));
    }
    let mut words = name.strip_prefix("convert_")?.split('_').peekable();
    let (ty, saturates) = (named_type(words.next()?)?, words.next_if_eq(&"sat").is_some());
    let is_float = matches!(
        Scalar::of(vectors::shape(&ty).map_or(&ty, |shape| shape.0))?,
        Scalar::Half | Scalar::Single | Scalar::Double
    );
    let round = match (words.next(), words.next(), is_float) {
        (None | Some("rte"), None, true) if !saturates => std::convert::identity,
        (None | Some("rtz"), None, false) => f64::trunc,
        (Some("rte"), None, false) => f64::round_ties_even,
        (Some("rtp"), None, false) => f64::ceil,
        (Some("rtn"), None, false) => f64::floor,
        _ => return None,
    };
    Some(converted_components(evaluator, argument, &ty, round, saturates))
}

fn of_work_item(evaluator: Evaluator, ty: Type, read: impl FnOnce(&ThreadView) -> u64) -> Result<Value> {
    match evaluator.look(|scope| scope.thread.map(|(thread, _)| read(thread))) {
        Some(number) => Value::from_number(ty, Number::Unsigned(number.into())),
        None if evaluator.types_only => Ok(Value::unavailable(ty)),
        None => Err(ExpressionError::NoWorkItem.into()),
    }
}

fn converted_components(
    evaluator: Evaluator,
    value: &Value,
    ty: &Type,
    round: fn(f64) -> f64,
    saturates: bool,
) -> Result<Value> {
    let (element, count) = vectors::shape(ty).unwrap_or((ty, 1));
    let components = evaluator.components(value)?;
    if components.len() as u64 != count {
        return Err(ExpressionError::LengthsDiffer { from: value.ty.to_string(), ty: ty.to_string() }.into());
    }
    let bits = element.size() * 8;
    let (lowest, highest) = match Scalar::of(element) {
        Some(Scalar::Integer { is_signed: true, .. }) => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        _ => (0, (1 << bits) - 1),
    };
    let converted = components.iter().map(|component| {
        let number = if let Number::Float(value) = component.number {
            Number::Float(round(value))
        } else {
            component.number
        };
        if saturates { Number::Signed(number.to_integer().clamp(lowest, highest)) } else { number }
    });
    vectors::assemble(ty, converted)
}
