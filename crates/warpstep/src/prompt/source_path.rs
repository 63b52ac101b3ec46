//! `directory` and `set substitute-path`: where sources that have moved are found.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use sources::Substitution;

use super::output::{complain, show};
use super::state::Prompt;
use super::words::{expand, lacking, split_word};

pub fn directory(prompt: &mut Prompt, list: &str) -> Result<()> {
    // A folder with spaces in its name needs no quotes.
    let is_plain = list.split(':').all(|name| Path::new(name).is_dir());
    let groups = if is_plain { vec![list.to_owned()] } else { words(list)? };
    let names = groups.iter().flat_map(|group| group.split(':')).filter(|name| !name.is_empty());
    let mut folders = names.map(|name| std::path::absolute(at_home(name))).collect::<Result<Vec<_>, _>>()?;
    for folder in folders.iter().filter(|folder| !folder.is_dir()) {
        complain(&format!("Warning: {}: No such directory.", folder.display()));
    }
    if folders.is_empty() {
        prompt.confirm("Reinitialize source path to empty?")?;
    } else {
        let old: Vec<_> =
            prompt.sources().folders().into_iter().filter(|old| !folders.contains(old)).collect();
        folders.extend(old);
    }
    prompt.sources().set_folders(folders);
    if prompt.state.is_interactive {
        show_directories(prompt);
    }
    Ok(())
}

pub fn unset(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let (word, rest) = split_word(arguments);
    if expand("unset ", word, ["environment", "substitute-path"])? == "environment" {
        return lacking("unset environment");
    }
    match &words(rest)?[..] {
        [] => {
            prompt.confirm("Delete all source path substitution rules?")?;
            prompt
                .sources()
                .substitutions()
                .iter()
                .for_each(|rule| _ = prompt.sources().remove_substitution(&rule.from));
        }
        [from] => {
            ensure!(
                prompt.sources().remove_substitution(Path::new(from)),
                "No substitution rule defined for `{from}'"
            )
        }
        _ => bail!("Incorrect usage, too many arguments in command"),
    }
    Ok(())
}

pub fn substitute(prompt: &Prompt, arguments: &str) -> Result<()> {
    let [from, to] = &words(arguments)?[..] else {
        bail!("Usage: set substitute-path FROM TO.  Put a folder with spaces in quotes.");
    };
    let rule = crate::options::source_map::substitution(from, &at_home(to).to_string_lossy());
    rule.map(|rule| prompt.sources().add_substitution(rule))
        .map_err(|why| anyhow!("Cannot substitute that: {why}."))
}

pub fn show_directories(prompt: &Prompt) {
    let folders: String =
        prompt.sources().folders().iter().map(|folder| format!("{}:", folder.display())).collect();
    show!(prompt, "Source directories searched: {folders}$cdir:$cwd");
}

pub fn show_substitutions(prompt: &Prompt, arguments: &str) -> Result<()> {
    let path = words(arguments)?.pop();
    match &path {
        Some(path) => show!(prompt, "Source path substitution rule matching `{path}':"),
        None => show!(prompt, "List of all source path substitution rules:"),
    }
    for Substitution { from, to } in prompt.sources().substitutions() {
        if path.as_ref().is_none_or(|path| Path::new(path).starts_with(&from)) {
            show!(prompt, "  `{}' -> `{}'.", from.display(), to.display());
        }
    }
    Ok(())
}

fn at_home(name: &str) -> PathBuf {
    let below = Path::new(name).strip_prefix("~").ok().zip(std::env::home_dir());
    below.map_or_else(|| name.into(), |(rest, home)| home.join(rest))
}

/// Split at spaces, but for those in quotes or after a backslash.
fn words(text: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.get_or_insert_default().extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => (quote, word) = (Some(character), word.or(Some(String::new()))),
            _ if quote.is_none() && character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    ensure!(quote.is_none(), "Unmatched quote.");
    words.extend(word);
    Ok(words)
}
