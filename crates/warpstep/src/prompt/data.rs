//! `print` and the other commands that take an expression.

use anyhow::{Result, bail};
use debugger::{Detail, Format, Style, Value};
use debuginfo::TypeKind;

use super::Prompt;
use super::console::{self, show};

impl Prompt {
    pub(super) fn print(&mut self, arguments: &str) -> Result<()> {
        let (letters, expression) = split_format(arguments);
        let style = Style { format: format(letters)?, detail: Detail::Typed, ..self.settings.style };
        let value = self.value_of(expression)?;
        let text = self.debugger.describe(&value, style)?;
        show!("${} = {text}", self.debugger.remember(value));
        Ok(())
    }

    /// The expression may change the program. An empty one is the last value.
    pub(super) fn value_of(&mut self, expression: &str) -> Result<Value> {
        let printed = |text: &[u8]| console::write(&String::from_utf8_lossy(text));
        Ok(self.debugger.execute(if expression.is_empty() { "$" } else { expression }, &printed)?)
    }

    pub(super) fn output(&mut self, arguments: &str) -> Result<()> {
        let (letters, expression) = split_format(arguments);
        let style = Style { format: format(letters)?, detail: Detail::Typed, ..self.settings.style };
        let value = self.value_of(expression)?;
        console::write(&self.debugger.describe(&value, style)?);
        Ok(())
    }

    pub(super) fn call(&mut self, expression: &str) -> Result<()> {
        match self.debugger.type_of(expression) {
            Ok((ty, _)) if matches!(ty.resolved(), TypeKind::Void) => self.value_of(expression).map(drop),
            _ => self.print(expression),
        }
    }

    pub(super) fn set_variable(&mut self, expression: &str) -> Result<()> {
        if expression.is_empty() {
            bail!("Argument required (expression to compute).");
        }
        self.value_of(expression).map(drop)
    }

    pub(super) fn ptype(&mut self, text: &str) -> Result<()> {
        let (ty, _) = self.debugger.type_of(if text.is_empty() { "$" } else { text })?;
        show!("type = {}", debugger::definition(&ty)?);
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

/// What follows a leading `/`, and the rest.
pub fn split_format(arguments: &str) -> (&str, &str) {
    let Some(rest) = arguments.strip_prefix('/') else { return ("", arguments) };
    let (letters, rest) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len()));
    (letters, rest.trim())
}

pub fn format(letters: &str) -> Result<Option<Format>> {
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
