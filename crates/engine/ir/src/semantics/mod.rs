//! The meaning of each operation in one lane, written once for every mode and instruction set.
//! Section names in comments are those of the PTX ISA specification.

/// An operation that runs on all lanes with vector instructions.
macro_rules! vector {
    ($isa:expr, |$($name:ident: $ty:ty),*| $body:expr) => {
        $crate::simd::every_lane($isa, #[inline(always)] move |($($name,)*): ($($ty,)*)| $body)
    };
}

/// An operation that runs on one active lane after another.
macro_rules! scalar {
    (|$($name:ident: $ty:ty),*| $body:expr) => {
        $crate::simd::each_active_lane(move |($($name,)*): ($($ty,)*)| $body)
    };
}

pub mod atomic;
mod convert;
mod elementary;
pub mod float;
mod integer;
mod narrow;
pub mod primitive;
mod product;
mod rounding;
mod series;
mod tiles;
mod video;
mod waves;
mod word;

use crate::operation::Operation;
use crate::simd::{Isa, Routine};

pub use narrow::from_half;
pub use product::{Fragment, Unpacked, factors, multiply};
pub use rounding::{from_double, to_double};
pub use tiles::{Descriptor, moved};

pub fn routine(operation: Operation, isa: Isa) -> Routine {
    match operation {
        Operation::Copy => vector!(isa, |a: u32| a),
        Operation::Select => vector!(isa, |truth: bool, a: u32, b: u32| if truth { a } else { b }),
        Operation::Word(op) => word::routine(op, isa),
        Operation::Int(op, int) => integer::routine(op, int, isa),
        Operation::CompareInt(relation, int) => integer::compare(relation, int, isa),
        Operation::Float(op, format, modes) => float::routine(op, format, modes, isa),
        Operation::CompareFloat { relation, unordered, format, flush } => {
            float::compare(relation, unordered, format, flush, isa)
        }
        Operation::Classify(class, format) => float::classify(class, format),
        Operation::Convert { to, from, modes } => convert::routine(to, from, modes, isa),
        Operation::SingleToByte { format, positive } => narrow::single_to_byte(format, positive, isa),
        Operation::ByteToHalf { format, positive } => narrow::byte_to_half(format, positive, isa),
        Operation::RoundToWhole(format, modes) => convert::round_to_whole(format, modes, isa),
        Operation::Elementary(function, format) => elementary::routine(function, format, isa),
        Operation::Primitive(primitive, format) => primitive::routine(primitive, format, isa),
        Operation::Video(op) => scalar!(|a: u32, b: u32, c: u32| video::apply(&op, a, b, c)),
    }
}
