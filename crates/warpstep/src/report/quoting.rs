//! Keeps the user's text from acting on a terminal or a shell.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// The text with control characters, and those that reorder a line, spelled out.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

fn is_active(character: char) -> bool {
    character != '\t'
        && (character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'))
}

/// One word that a shell reads back as exactly these bytes.
pub fn for_shell(word: &OsStr) -> String {
    match word.to_str().filter(|text| !text.contains(|c| c == '\t' || is_active(c))) {
        Some(text)
            if !text.is_empty()
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+./:,@".contains(c)) =>
        {
            text.to_owned()
        }
        Some(text) => format!("'{}'", text.replace('\'', r"'\''")),
        None => {
            let spelled = word.as_bytes().iter().map(|&byte| match byte {
                b' '..=b'~' if !br"'\!".contains(&byte) => char::from(byte).to_string(),
                _ => format!("\\{byte:03o}"),
            });
            format!("$'{}'", spelled.collect::<String>())
        }
    }
}
