//! An instruction's operation, apart from where its operands are.

use amdgpu::Operand;

use super::words::Wide;

/// An operation on the values of one lane.
pub(super) struct Call<'s> {
    /// The name without its first and last parts: `mul_hi` of `v_mul_hi_u32`.
    pub stem: &'s str,
    /// The last part, which is mostly the type of the sources.
    pub suffix: &'s str,
    /// The type of the result.
    pub result: Operand,
    /// Those that the instruction lacks are 0.
    pub sources: [Wide<'s>; 3],
    pub clamp: bool,
}

impl<'s> Call<'s> {
    pub fn new(name: &'s str, result: Operand, sources: [Wide<'s>; 3], clamp: bool) -> Call<'s> {
        let (stem, suffix) = name.rsplit_once('_').unwrap_or((name, ""));
        Call { stem: stem.trim_end_matches("_num"), suffix, result, sources, clamp }
    }
}
