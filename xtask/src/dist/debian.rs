//! The Debian package.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::platform::Glibc;
use super::{DOCUMENTS, LICENCE, SUMMARY, files, place, set_modes};
use crate::{answer, run};

/// Uses the tree up.
pub fn pack(tree: &Path, version: &str, Glibc(major, minor): Glibc, package: &Path) -> Result<()> {
    let top = tree.with_file_name("debian");
    let usr = place(&top, "usr")?;
    fs::rename(tree, &usr)?;
    // Where Debian's zsh and man look, and what its policy asks for.
    fs::rename(usr.join("share/zsh/site-functions"), usr.join("share/zsh/vendor-completions"))?;
    run(Command::new("gzip").arg("-9n").arg(usr.join("share/man/man1/warpstep.1")))?;
    let copyright = format!(
        "Copyright (c) The warpstep contributors\nLicense: {LICENCE}\n\nSee LICENSE-MIT beside this file, and \
         /usr/share/common-licenses/Apache-2.0.\nTHIRD-PARTY has the licences of the libraries inside.\n"
    );
    fs::write(usr.join(DOCUMENTS).join("copyright"), copyright)?;

    let files = files(&usr)?;
    let kibibytes: u64 = files.iter().flat_map(fs::metadata).map(|file| file.len().div_ceil(1024)).sum();
    let names = files.iter().flat_map(|file| file.strip_prefix(&top));
    let sums = answer(Command::new("md5sum").args(names).current_dir(&top)).context("md5sum failed")?;
    fs::write(place(&top, "DEBIAN/md5sums")?, sums)?;
    let name = std::env::var("DEBFULLNAME").unwrap_or_else(|_| "The warpstep contributors".to_owned());
    let address = std::env::var("DEBEMAIL").map(|address| format!(" <{address}>")).unwrap_or_default();
    let control = format!(
        "Package: warpstep
Version: {version}
Architecture: amd64
Maintainer: {name}{address}
Installed-Size: {kibibytes}
Depends: libc6 (>= {major}.{minor}), libgcc-s1
Suggests: clang-22, gcc-offload-nvptx, gdb
Section: devel
Priority: optional
Description: {SUMMARY}
 warpstep runs unmodified CUDA, OpenCL and OpenMP-offload programs with their
 kernels on the CPU. It finds memory errors, races and unset values, and steps
 through any GPU thread, forwards and backwards.
"
    );
    fs::write(top.join("DEBIAN/control"), control)?;
    set_modes(&top)?;
    answer(
        Command::new("dpkg-deb")
            .args(["--root-owner-group", "-Zgzip", "-z6", "--build"])
            .arg(top)
            .arg(package),
    )
    .map(drop)
    .with_context(|| format!("dpkg-deb cannot write {}", package.display()))
}
