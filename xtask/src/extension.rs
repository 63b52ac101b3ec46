//! `cargo xtask vsix`.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

pub fn package() -> Result<()> {
    let (source, folder) = (xtask::root().join("editors/vscode"), crate::outputs::target_folder("vscode")?);
    let vsce = xtask::npm::install(&source)?.join(".bin/vsce");
    for name in ["package.json", "extension.js", "README.md"] {
        fs::copy(source.join(name), folder.join(name))?;
    }
    let licence = |name| fs::read_to_string(xtask::root().join(name));
    let both = [
        "Use this under either of the two licences below.\n".to_owned(),
        licence("LICENSE-MIT")?,
        licence("LICENSE-APACHE")?,
    ];
    fs::write(folder.join("LICENSE.txt"), both.join("\n"))?;
    let options = ["package", "--no-dependencies", "--allow-missing-repository", "--out", "warpstep.vsix"];
    xtask::run(Command::new(vsce).args(options).current_dir(&folder))
        .context("vsce needs Node.js 20 or later")?;
    println!("Install it with: code --install-extension {}", folder.join("warpstep.vsix").display());
    Ok(())
}
