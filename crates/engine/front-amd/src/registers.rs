//! The variables that lowering keeps for a wave's registers.

use amdgpu::scalar;

/// The first of the accumulation registers, among the vector ones.
pub(crate) const ACCUMULATORS: u32 = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Register {
    Scalar(u8),
    /// A scalar register again, as a truth value in each lane. Both are kept, and the unused one is dropped.
    Mask(u8),
    Scc,
    /// With its half.
    Vector(u16, u8),
}

impl Register {
    /// Small, and different for each.
    pub fn key(self) -> u16 {
        match self {
            Register::Scalar(number) => number.into(),
            Register::Mask(number) => 256 + u16::from(number),
            Register::Scc => 512,
            Register::Vector(number, half) => 514 + 2 * number + u16::from(half),
        }
    }

    /// What a listing calls it. A mask has no name of its own.
    pub fn name(self) -> Option<String> {
        Some(match self {
            Register::Mask(_) => return None,
            Register::Scc => "scc".into(),
            Register::Scalar(scalar::VCC) => "vcc_lo".into(),
            Register::Scalar(scalar::VCC_HI) => "vcc_hi".into(),
            Register::Scalar(scalar::M0) => "m0".into(),
            Register::Scalar(scalar::EXEC) => "exec_lo".into(),
            Register::Scalar(scalar::EXEC_HI) => "exec_hi".into(),
            Register::Scalar(number @ scalar::TTMP..) => format!("ttmp{}", number - scalar::TTMP),
            Register::Scalar(number) => format!("s{number}"),
            Register::Vector(number @ ..256, _) => format!("v{number}"),
            Register::Vector(number, _) => format!("a{}", number - 256),
        })
    }
}
