//! `print` and `whatis`.

use anyhow::{Result, bail};
use debugger::{Detail, Format, Style};
use debuginfo::TypeKind;

use super::Prompt;
use super::console::show;

impl Prompt {
    pub(super) fn print(&mut self, arguments: &str) -> Result<()> {
        let (letters, expression) = match arguments.strip_prefix('/') {
            Some(rest) => {
                rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len()))
            }
            None => ("", arguments),
        };
        let style = Style { format: format(letters)?, detail: Detail::Typed, ..self.settings.style };
        let value = self.debugger.evaluate(if expression.trim().is_empty() { "$" } else { expression })?;
        let text = self.debugger.describe(&value, style)?;
        show!("${} = {text}", self.debugger.remember(value));
        Ok(())
    }

    pub(super) fn whatis(&mut self, text: &str) -> Result<()> {
        let (ty, is_named) = self.debugger.type_of(if text.is_empty() { "$" } else { text })?;
        match ty.kind() {
            TypeKind::Typedef { target, .. } if is_named => show!("type = {target}"),
            _ => show!("type = {ty}"),
        }
        Ok(())
    }
}

fn format(letters: &str) -> Result<Option<Format>> {
    Ok(Some(match letters {
        "" | "s" => return Ok(None),
        "x" => Format::Hexadecimal,
        "z" => Format::Padded,
        "o" => Format::Octal,
        "t" => Format::Binary,
        "d" => Format::Signed,
        "u" => Format::Unsigned,
        "c" => Format::Character,
        "f" => Format::Float,
        "a" => Format::Address,
        _ if letters.starts_with(|c: char| c.is_ascii_digit()) => {
            bail!("Item count other than 1 is meaningless in \"print\" command.")
        }
        _ if letters.contains(['b', 'h', 'w', 'g']) => {
            bail!("Size letters are meaningless in \"print\" command.")
        }
        _ => bail!("Undefined output format \"{letters}\"."),
    }))
}
