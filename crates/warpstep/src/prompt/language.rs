//! `set language` and `show`.

use anyhow::{Result, bail};
use debugger::Language;

use super::commands::expand;
use super::console::show;
use super::{Prompt, source_path, split_word};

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
        let (word, rest) = split_word(arguments);
        match expand("show ", word, ["directories", "language", "scheduler-locking", "substitute-path"])? {
            "directories" => source_path::show_directories(),
            "substitute-path" => source_path::show_substitutions(rest)?,
            "language" => {
                let prefix = if self.debugger.chosen_language().is_none() { "auto; currently " } else { "" };
                show!("The current source language is \"{prefix}{}\".", self.debugger.language());
            }
            _ => self.show_scheduler_locking(),
        }
        Ok(())
    }
}
