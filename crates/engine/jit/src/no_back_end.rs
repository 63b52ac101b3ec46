//! What a back end's folder provides, for a processor that has none.

use ir::simd::Isa;
use machine::launched::Launched;

use crate::masm::{LanePlaces, MacroAssembler};

pub type Simd = ir::simd::Portable;

pub fn simd(_: &Launched) -> Option<Simd> {
    None
}

pub fn can_compile(_: Isa) -> bool {
    false
}

pub fn assembler(_: Isa, _: LanePlaces) -> Box<dyn MacroAssembler> {
    unreachable!("`can_compile` has said no")
}
