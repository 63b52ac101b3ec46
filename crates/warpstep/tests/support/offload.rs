//! Programs that GCC offloads with OpenMP or OpenACC.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{compile, fixture};

/// Builds a [`fixture`] with `gcc-12`, `g++-12` or `gfortran-12`, and `-g`. It is OpenMP unless the flags
/// have `-fopenacc`.
pub fn offloaded(compiler: &str, source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
    let (source, mut command) = (fixture(source), Command::new(compiler));
    command.args(["-g", "-foffload=nvptx-none", "-fcf-protection=none", "-fno-stack-protector", "-no-pie"]);
    command.args((!flags.contains(&"-fopenacc")).then_some("-fopenmp")).arg(&source).args(flags);
    compile(source.file_stem().unwrap().to_str().unwrap(), &mut command)
}
