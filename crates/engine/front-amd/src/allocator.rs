//! The device library's `malloc` and `free`. The engine stands in for them, so that each block has bounds.
//!
//! With `-fgpu-rdc`, a size that all calls share moves into `malloc`, and is no longer passed. If it is large, the
//! code just asks the host for that much. If it is small, only its class is left, somewhere in the code.

use amdgpu::{Instruction, Operand, Target, Value};
use codeobject::{CodeObject, Symbol};

/// The most that the library cuts from a slab.
const LARGEST_SMALL_SIZE: u32 = 3072;
/// The code that looks after slabs is several times as long as this, and the rest far shorter.
const SLAB_CODE_BYTES: u64 = 6000;

#[derive(Clone, Copy)]
pub(crate) enum StandIn {
    /// With a size that is enough, if none is passed.
    Allocate(Option<u32>),
    Free,
}

/// Each function's address, and what stands in for it.
pub(crate) fn stand_ins(object: &CodeObject, target: Target) -> Vec<(u64, StandIn)> {
    let allocate = object.symbol("__ockl_dm_alloc").and_then(|symbol| {
        let size = (!reads_argument(object, symbol, target)).then_some(LARGEST_SMALL_SIZE);
        (size.is_none() || symbol.size > SLAB_CODE_BYTES).then_some((symbol.address, StandIn::Allocate(size)))
    });
    let free = object.symbol("__ockl_dm_dealloc").map(|symbol| (symbol.address, StandIn::Free));
    allocate.into_iter().chain(free).collect()
}

/// Whether the first instruction that names `v0` reads it.
fn reads_argument(object: &CodeObject, function: &Symbol, target: Target) -> bool {
    let mut code = object.stored(function.address, function.size).unwrap_or_default();
    let is_first = |operand: &Operand| operand.value == Value::Vector(0);
    while let Ok(instruction) = amdgpu::decode(code, target, target.lanes()) {
        let parts: Vec<&Instruction> =
            std::iter::once(&instruction).chain(instruction.dual.as_deref()).collect();
        if parts.iter().any(|it| it.sources.iter().any(is_first)) {
            return true;
        }
        if parts.iter().any(|it| it.destination.iter().any(is_first)) {
            break;
        }
        code = &code[instruction.size.into()..];
    }
    false
}
