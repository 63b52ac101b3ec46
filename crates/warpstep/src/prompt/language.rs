//! `set language`, `show`, and `directory`: how source is read, and where it is found.

use std::path::PathBuf;

use anyhow::{Result, bail};
use debugger::Language;

use super::commands::expand;
use super::console::show;
use super::{Prompt, split_word};

impl Prompt {
    pub(super) fn set_language(&mut self, name: &str) -> Result<()> {
        let language = Language::ALL.into_iter().find(|language| language.name() == name);
        if language.is_none() && !matches!(name, "auto" | "local") {
            bail!("Unknown language \"{name}\". Give auto, c, c++, opencl or python.");
        }
        self.debugger.set_language(language);
        Ok(())
    }

    pub(super) fn show(&mut self, arguments: &str) -> Result<()> {
        match expand("show ", split_word(arguments).0, ["directories", "language", "scheduler-locking"])? {
            "directories" => show_directories(),
            "language" => {
                let prefix = if self.debugger.chosen_language().is_none() { "auto; currently " } else { "" };
                show!("The current source language is \"{prefix}{}\".", self.debugger.language());
            }
            _ => self.show_scheduler_locking(),
        }
        Ok(())
    }

    pub(super) fn directory(&mut self, list: &str) -> Result<()> {
        let mut folders: Vec<PathBuf> =
            list.split(':').filter(|name| !name.is_empty()).map(PathBuf::from).collect();
        if folders.is_empty() {
            self.confirm("Reinitialize source path to empty?")?;
        } else {
            let old: Vec<_> =
                debugger::source_folders().into_iter().filter(|old| !folders.contains(old)).collect();
            folders.extend(old);
        }
        debugger::set_source_folders(folders);
        if self.is_interactive {
            show_directories();
        }
        Ok(())
    }
}

fn show_directories() {
    let folders: String =
        debugger::source_folders().iter().map(|folder| format!("{}:", folder.display())).collect();
    show!("Source directories searched: {folders}$cdir:$cwd");
}
