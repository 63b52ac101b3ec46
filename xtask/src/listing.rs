//! Compares our listing of AMD's machine code with `llvm-objdump`'s.

use std::path::Path;
use std::process::Command;

use amdgpu::Target;
use anyhow::{Context, Result, ensure};

use crate::packages::{self, Package};

pub const PACKAGES: &[Package] = &[Package { name: "llvm-22", probe: &["llvm-objdump-22", "--version"] }];

/// Where an ELF file's header has its flags.
const FLAGS: usize = 48;

/// The target of a bare code object, and how many instructions it has. It fails unless all agree.
pub fn compare(object: &Path) -> Result<(Target, usize)> {
    let file = std::fs::read(object).with_context(|| format!("cannot read {}", object.display()))?;
    let target = file
        .get(FLAGS)
        .filter(|_| file.starts_with(b"\x7fELF"))
        .and_then(|&flags| Target::from_elf_flags(flags.into()));
    let target =
        target.with_context(|| format!("{} is no code object for a known target", object.display()))?;
    let listing = crate::answer(Command::new("llvm-objdump-22").arg("-d").arg(object))
        .context("llvm-objdump-22 failed")?;
    let mut count = 0;
    // Each is `TEXT // ADDRESS: WORDS`, and a branch's has its target too.
    for (theirs, comment) in listing.lines().filter_map(|line| line.split_once("// ")) {
        let words = comment.split(' ').skip(1).map_while(|word| u32::from_str_radix(word, 16).ok());
        let bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
        let ours =
            amdgpu::decode(&bytes, target, target.lanes()).map(|it| (it.to_string(), usize::from(it.size)));
        let theirs = (theirs.trim().to_owned(), bytes.len());
        ensure!(
            ours.as_ref() == Ok(&theirs),
            "{}: at {comment}, LLVM has {theirs:?} and we have {ours:?}",
            object.display()
        );
        count += 1;
    }
    Ok((target, count))
}

/// Compares the `.co` and `.hsaco` files in a folder, and prints a tally for each target.
pub fn compare_folder(folder: &Path) -> Result<()> {
    packages::require(PACKAGES)?;
    let mut tallies = std::collections::BTreeMap::new();
    for entry in folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "co" || extension == "hsaco") {
            let (target, count) = compare(&path)?;
            let (objects, instructions) = tallies.entry(target).or_insert((0, 0));
            (*objects, *instructions) = (*objects + 1, *instructions + count);
        }
    }
    ensure!(!tallies.is_empty(), "{} has no .co or .hsaco file", folder.display());
    for (target, (objects, instructions)) in tallies {
        println!("{target}: all {instructions} instructions of {objects} code objects agree");
    }
    Ok(())
}
