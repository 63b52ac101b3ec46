//! The OMPD library, which this binary carries for other debuggers.

use std::path::PathBuf;

use anyhow::{Context, Result};

pub const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libompd.so"));

#[derive(clap::Args)]
pub struct WriteArgs {
    /// Where to put it, such as libompd.so
    file: PathBuf,
}

pub fn write(WriteArgs { file }: WriteArgs) -> Result<u8> {
    std::fs::write(&file, BYTES).with_context(|| format!("cannot write {}", file.display())).map(|()| 0)
}
