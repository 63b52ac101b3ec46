//! AMD GPU machine code to instructions. Nothing here executes code.
//!
//! [`decode`] reads one [`Instruction`], whose `Display` is what `llvm-objdump` prints.

mod decode;
mod instruction;
mod listing;
mod operand;
mod tables;
mod target;

pub use decode::decode;
pub use instruction::*;
pub use operand::*;
pub use tables::names;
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
