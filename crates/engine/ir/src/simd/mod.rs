//! A warp's registers as rows of lanes, and the vector code that works on them.

/// Methods of a token that stands for an instruction set.
#[cfg(target_arch = "x86_64")]
macro_rules! intrinsics {
    ($($name:ident($($arg:ident: $ty:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($arg: $ty),*) -> $result {
            // SAFETY: `self` proves that the instructions are there, and any bytes are a valid vector or array.
            unsafe { $body }
        }
    )*};
}

mod quads;
pub mod racy;
mod routine;
mod stack;
mod vector;

pub use quads::{OnQuads, Quads, on_quads};
pub use routine::{Routine, each_active_lane, every_lane, unless_large};
pub use stack::{Active, Frame, Operands, Row, RowId, Stack};
#[cfg(target_arch = "x86_64")]
pub use vector::Avx2;
pub use vector::{CHUNK, CHUNKS, Portable, Vectors};

/// Which vector instructions the engine uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isa {
    /// Plain loops, vectorised with what every processor of the architecture has: SSE2 or NEON.
    Portable,
    Avx2,
    Avx512,
}

impl Isa {
    /// Those that this processor has, best last.
    pub fn available() -> Vec<Isa> {
        [Isa::Portable, Isa::Avx2, Isa::Avx512].into_iter().filter(|isa| isa.is_available()).collect()
    }

    pub fn best() -> Isa {
        Isa::available().pop().unwrap_or(Isa::Portable)
    }

    pub fn name(self) -> &'static str {
        match self {
            Isa::Portable => "portable",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
        }
    }

    pub(crate) fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        {
            use std::is_x86_feature_detected as has;
            let avx2 = has!("avx2")
                && has!("fma")
                && has!("bmi1")
                && has!("bmi2")
                && has!("lzcnt")
                && has!("popcnt");
            let avx512 = has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl");
            self == Isa::Portable || avx2 && (self == Isa::Avx2 || avx512)
        }
        #[cfg(not(target_arch = "x86_64"))]
        (self == Isa::Portable)
    }
}
