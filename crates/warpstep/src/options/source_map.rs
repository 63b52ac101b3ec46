//! `--source-map OLD=NEW`, for sources that have moved since the build.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use sources::{Sources, Substitution};

#[derive(clap::Args, Default, Clone)]
pub struct SourceMap {
    /// The sources that the build saw in the folder OLD are now in NEW; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = parse, help_heading = None)]
    source_map: Vec<Substitution>,
}

pub fn parse(text: &str) -> Result<Substitution, String> {
    let (from, to) = text.split_once('=').ok_or("give two folders, as OLD=NEW")?;
    substitution(from, to)
}

/// `to` is made absolute, as reports outlive the working directory.
pub fn substitution(from: &str, to: &str) -> Result<Substitution, String> {
    if from.is_empty() || to.is_empty() {
        return Err("a folder's name is empty; write . for the current one".to_owned());
    }
    let whole = std::path::absolute(to).map_err(|error| format!("`{to}`: {error}"))?;
    // Reports show paths from the working directory, which a `..` would hide.
    let has_detour = Path::new(to).iter().any(|part| part == "..");
    let to = has_detour.then(|| whole.canonicalize().ok()).flatten().unwrap_or(whole);
    Ok(Substitution { from: from.into(), to })
}

impl SourceMap {
    /// Sources of which nothing is known yet but this map.
    pub fn sources(&self) -> Sources {
        let sources = Sources::default();
        self.apply(&sources);
        sources
    }

    pub fn apply(&self, sources: &Sources) {
        self.source_map.iter().for_each(|rule| sources.add_substitution(rule.clone()));
    }

    /// The words that give another command the same map.
    pub fn words(&self) -> Vec<OsString> {
        let pair = |it: &Substitution| [it.from.as_os_str(), it.to.as_os_str()].join(OsStr::new("="));
        self.source_map.iter().flat_map(|it| ["--source-map".into(), pair(it)]).collect()
    }
}
