//! The back ends for x86-64: one with AVX2 and one with AVX-512, which share their scalar instructions.

mod avx2;
mod avx512;
mod listing;
mod scalar;
mod vector;

use ir::simd::Isa;
use machine::launched::Launched;

use crate::masm::{LanePlaces, MacroAssembler};
use listing::Assembler;

/// What the interpreter uses where there is machine code.
pub type Simd = ir::simd::Avx2;

#[inline(always)]
pub fn simd(launched: &Launched) -> Option<Simd> {
    launched.avx2
}

/// Whether there is a back end for these instructions, and the processor has them.
pub fn can_compile(isa: Isa) -> bool {
    isa != Isa::Portable && Isa::available().contains(&isa) && std::is_x86_feature_detected!("f16c")
}

pub fn assembler(isa: Isa, places: LanePlaces) -> Box<dyn MacroAssembler> {
    match isa {
        Isa::Avx512 => Box::new(Assembler::<avx512::Avx512>::new(places)),
        _ => Box::new(Assembler::<avx2::Avx2>::new(places)),
    }
}
