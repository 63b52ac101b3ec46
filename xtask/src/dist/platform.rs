//! What a binary needs of the system, by its own symbols and those of the libraries embedded in it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

/// A 64-bit, little-endian ELF file.
const MAGIC: &[u8] = b"\x7fELF\x02\x01\x01";
/// From byte 16 on: position-independent, for x86-64.
const KIND: &[u8] = &[3, 0, 62, 0];

/// What manylinux lets a wheel count on, and the shim, which the other embedded libraries name.
const LIBRARIES: &str = "ld-linux-x86-64.so.2 libc.so.6 libdl.so.2 libgcc_s.so.1 libm.so.6 libpthread.so.0 \
    librt.so.1 libutil.so.1 libcuda.so.1";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Glibc(pub u32, pub u32);

impl Glibc {
    /// The oldest release that can run it.
    pub fn needed_by(binary: &Path, scratch: &Path) -> Result<Glibc> {
        let bytes = fs::read(binary)?;
        let is_image = |rest: &[u8]| rest.starts_with(MAGIC) && rest.get(16..20) == Some(KIND);
        ensure!(is_image(&bytes), "only a build for Linux on x86-64 can be packaged");
        let (image, mut needs) = (scratch.join("image"), Vec::new());
        for start in (0..bytes.len()).filter(|&at| bytes[at] == MAGIC[0] && is_image(&bytes[at..])) {
            // readelf ignores what follows a library.
            fs::write(&image, &bytes[start..])?;
            let mut readelf = Command::new("readelf");
            readelf.args(["--dynamic", "--version-info", "--wide"]).arg(&image).env("LC_ALL", "C");
            needs.extend(versions(&crate::answer(&mut readelf).context("readelf cannot read the binary")?)?);
        }
        needs.into_iter().max().context("the binary does not use glibc, which its programs need")
    }
}

fn versions(listing: &str) -> Result<Vec<Glibc>> {
    let mut versions = Vec::new();
    for line in listing.lines() {
        if let Some((_, library)) = line.split_once("Shared library: [") {
            let library = library.trim_end_matches(']');
            ensure!(
                LIBRARIES.split(' ').any(|it| it == library),
                "the binary needs {library}, which users may lack"
            );
        } else if let Some((_, name)) = line.split_once("Name: GLIBC_") {
            let name = name.split(' ').next().unwrap_or_default();
            let mut numbers = name.split('.').map(str::parse);
            versions.push(match (numbers.next(), numbers.next()) {
                (Some(Ok(major)), Some(Ok(minor))) => Glibc(major, minor),
                _ if name == "ABI_DT_RELR" => Glibc(2, 36),
                _ => bail!("the binary needs GLIBC_{name}, whose first release is not known here"),
            });
        }
    }
    Ok(versions)
}
