//! AMD GPU machine code to instructions. Nothing here executes code.
//!
//! [`decode`] reads one [`Instruction`], whose `Display` is what `llvm-objdump` prints.

mod instruction;
mod operand;
mod target;

pub use instruction::*;
pub use operand::*;
pub use target::Target;

/// Why some bytes are no instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the code ends in the middle of an instruction")]
    Truncated,
    #[error("{0:#010x} starts no instruction that is known")]
    Unknown(u32),
    #[error("an operand or a modifier of `{0}` has a reserved value")]
    Reserved(&'static str),
}

/// The instruction at the start of `bytes`, for a wave of 32 or 64 `lanes`.
pub fn decode(_bytes: &[u8], _target: Target, _lanes: u32) -> Result<Instruction, Error> {
    Err(Error::Truncated)
}

impl std::fmt::Display for Instruction {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.mnemonic)
    }
}
