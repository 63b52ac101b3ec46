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
mod ir;
mod kernel;
mod library;
mod link;
mod options;
mod signature;

use std::path::Path;

pub use binary::{Binary, BinaryKind};
pub use clang::compiler;
pub use compile::compile;
pub use kernel::{Access, Argument, ArgumentKind, Kernel, Space};
pub use link::link;

/// The extensions of OpenCL C that programs can use. All are at version 1.0.0.
pub const EXTENSIONS: &[&str] = &[
    "cl_khr_3d_image_writes",
    "cl_khr_byte_addressable_store",
    "cl_khr_fp16",
    "cl_khr_fp64",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
];

/// The optional features of OpenCL C 3.0 that programs can use.
pub const FEATURES: &[&str] =
    &["__opencl_c_3d_image_writes", "__opencl_c_fp64", "__opencl_c_images", "__opencl_c_int64"];

/// The versions that `-cl-std` takes, as major and minor.
pub const VERSIONS: &[(u32, u32)] = &[(1, 0), (1, 1), (1, 2), (3, 0)];

#[derive(Debug, Clone, Copy, Default)]
pub struct Source<'a> {
    pub text: &'a [u8],
    /// The file that holds just this text. Without one, the text is kept in a file of the cache, so that
    /// reports and the debugger can show it.
    pub path: Option<&'a Path>,
    /// The embedded headers of `clCompileProgram`: a name for `#include`, and the text.
    pub headers: &'a [(&'a [u8], &'a [u8])],
}

#[derive(Debug, Clone)]
pub struct Built {
    pub binary: Binary,
    /// The compiler's warnings.
    pub log: String,
}

/// Each variant holds the text for the build log.
#[derive(Debug, Clone)]
pub enum Error {
    /// An option is unknown or malformed.
    Options(String),
    /// The program is wrong.
    Program(String),
    /// There is no suitable clang, or nowhere to write. The user should see this even if the program hides
    /// the log.
    Unavailable(String),
}

impl Error {
    pub fn log(&self) -> &str {
        let (Error::Options(log) | Error::Program(log) | Error::Unavailable(log)) = self;
        log
    }
}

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
