//! Compiles OpenCL C to PTX with clang, and holds the built-in library. It never runs a kernel.
//!
//! `compile` makes LLVM IR of one source. `link` joins such objects with the parts of the library
//! that they name, and makes PTX. Both keep their results in a cache.

pub mod abi;
mod binary;
pub mod cache;
mod clang;
mod compile;
mod components;
mod error;
mod ir;
mod kernel;
mod language;
mod library;
mod link;
mod options;
mod signature;

pub use binary::{Binary, BinaryKind, Built};
pub use clang::compiler;
pub use compile::{Source, compile};
pub use error::Error;
pub use kernel::{Access, Argument, ArgumentKind, Kernel, Space};
pub use language::{EXTENSIONS, FEATURES, VERSIONS};
pub use link::link;

/// `clBuildProgram`: compiles and links.
pub fn build(source: Source, options: &[u8], debug: bool) -> Result<Built, Error> {
    let object = compile(source, options, debug)?;
    match link(&[&object.binary], b"") {
        Ok(Built { binary, log }) => Ok(Built { binary, log: object.log + &log }),
        Err(Error::Program(log)) => Err(Error::Program(object.log + &log)),
        Err(error) => Err(error),
    }
}

/// `clBuildProgram` of a program that was made from a binary: checks the options, and gives an executable.
pub fn rebuild(binary: &Binary, options: &[u8]) -> Result<Built, Error> {
    options::Options::parse(options)?;
    match binary.kind {
        BinaryKind::Executable => Ok(Built { binary: binary.clone(), log: String::new() }),
        _ => link(&[binary], b""),
    }
}
