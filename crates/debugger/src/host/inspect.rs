//! Frames, variables and expressions in the host thread that belongs to a stop.
//!
//! Host frames are counted from the innermost of the program's own. In a backtrace they follow
//! [`Inspector::frames`]. Asking for any of this attaches the host debugger.

use std::sync::atomic::Ordering;

use super::backend::{At, Backend};
use super::script::{NO_SCRIPT_VARIABLES, script_frames};
use super::state::Host;
use super::{HostFrame, HostValue, HostVariable};
use crate::{Error, Inspector, Result, Style};

impl HostValue {
    /// A scalar as an expression in C.
    pub(crate) fn literal(&self) -> Option<String> {
        let text = self.text.rsplit_once(") 0x").map_or(&*self.text, |(ty, _)| &self.text[ty.len() + 2..]);
        let word = text
            .split(' ')
            .next()
            .filter(|word| word.starts_with(|c: char| c.is_alphanumeric() || c == '-'))?;
        (!word.starts_with("std::")).then(|| format!("(({}){word})", self.type_name))
    }
}

/// The text in pieces: each word, each literal in quotes, and each other character.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    let is_word = |c: char| debuginfo::is_word(c) || c == '$';
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let mut is_escaped = true;
        let closes = |c: char| {
            let was_escaped = is_escaped;
            is_escaped = c == '\\' && !was_escaped;
            c == first && !was_escaped
        };
        let length = match first {
            '"' | '\'' => text.find(closes).map(|end| end + 1),
            _ if is_word(first) => text.find(|c| !is_word(c)),
            _ => Some(first.len_utf8()),
        };
        let piece;
        (piece, text) = text.split_at(length.unwrap_or(text.len()));
        Some(piece)
    })
}

/// Looks at the host thread that belongs to a stop.
pub struct HostInspector<'a> {
    pub(crate) host: &'a mut Host,
    /// The same stop, on the device.
    pub(crate) device: Inspector<'a>,
}

impl HostInspector<'_> {
    /// Innermost first. In a kernel they are those of the thread that launched it.
    pub fn frames(&mut self) -> Result<Vec<HostFrame>> {
        if let Some(frames) = script_frames(self.device) {
            return Ok(frames);
        }
        let (_, mut frames) = self.host.stack(self.device.code)?;
        let main = frames.iter().position(|frame| frame.function == "main");
        frames.truncate(main.map_or(frames.len(), |main| main + 1));
        Ok(frames)
    }

    pub fn select_frame(&mut self, index: usize) -> Result<()> {
        if index >= self.frames()?.len() {
            return Err(Error::NoSuchFrame(self.device.frames().len() + index));
        }
        self.host.run()?.pause.iter_mut().for_each(|pause| pause.selected = Some(index));
        Ok(())
    }

    /// The result of the host function that [`crate::Reason::Finished`] has left.
    pub fn result(&self) -> Option<HostValue> {
        self.host.run.as_ref()?.pause.as_ref()?.returned.clone()
    }

    fn in_frame<T>(
        &mut self,
        frame: usize,
        ask: impl FnOnce(&mut dyn Backend, At) -> Result<T>,
    ) -> Result<T> {
        if script_frames(self.device).is_some() {
            return Err(Error::new(NO_SCRIPT_VARIABLES));
        }
        let (first, _) = self.host.stack(self.device.code)?;
        self.host.interrupt.store(false, Ordering::Relaxed);
        ask(&mut *self.host.session()?.backend, At { frame: first.frame + frame, ..first })
    }

    pub fn variables(&mut self, frame: usize) -> Result<Vec<HostVariable>> {
        if script_frames(self.device).is_some() {
            return Ok(Vec::new());
        }
        self.in_frame(frame, |backend, at| backend.variables(at))
    }

    /// The expression may assign and call. `format` is one of the letters of GDB's `print`.
    pub fn evaluate(&mut self, frame: usize, expression: &str, format: Option<char>) -> Result<HostValue> {
        if let Some(letter) = format.filter(|letter| !"xzotducfas".contains(*letter)) {
            return Err(Error::new(format!("Undefined output format \"{letter}\".")));
        }
        if let Some(value) = self.recall(expression.trim()).filter(|_| format.is_none()) {
            return value;
        }
        let expression = self.for_host(frame, expression)?;
        let value = self.in_frame(frame, |backend, at| backend.evaluate(at, &expression, format));
        value.inspect_err(|_| self.host.session().into_iter().for_each(|session| session.forget_frames()))
    }

    /// The first fields or elements of a value, or its target: each one's name, and an expression for it.
    pub fn members(&mut self, frame: usize, expression: &str) -> Result<Vec<(String, String)>> {
        let expression = self.for_host(frame, expression)?;
        self.in_frame(frame, |backend, at| backend.members(at, &expression))
    }

    /// An expression's type: its name, or with `spells_out` its definition.
    pub fn type_of(&mut self, frame: usize, expression: &str, spells_out: bool) -> Result<String> {
        let expression = self.for_host(frame, expression)?;
        self.in_frame(frame, |backend, at| backend.type_of(at, &expression, spells_out))
    }

    /// The lines that GDB's `x/LETTERS` shows.
    pub fn examine(&mut self, frame: usize, letters: &str, expression: &str) -> Result<String> {
        if !letters.chars().all(|letter| letter.is_ascii_alphanumeric()) {
            return Err(Error::new(format!("Undefined output format \"{letters}\".")));
        }
        let expression = self.for_host(frame, expression)?;
        self.in_frame(frame, |backend, at| backend.examine(at, letters, &expression))
    }

    /// The value that `$`, `$$`, `$$N` or `$N` names. The host debugger's own history is numbered otherwise.
    fn recall(&self, word: &str) -> Option<Result<HostValue>> {
        let back = |steps| self.device.history.len().saturating_sub(steps);
        let number = match (word, word.strip_prefix("$$")) {
            ("$" | "$0", _) => back(0),
            ("$$", _) => back(1),
            (_, Some(steps)) => back(steps.parse().ok()?),
            _ => word.strip_prefix('$')?.parse().ok()?,
        };
        Some(self.host.history.get(&number).cloned().map(Ok).unwrap_or_else(|| {
            let value = self.device.evaluate(word)?;
            Ok(HostValue {
                text: self.device.describe(&value, Style::default())?,
                type_name: value.ty.to_string(),
            })
        }))
    }

    /// An expression as the host debugger can take it.
    fn for_host(&mut self, frame: usize, expression: &str) -> Result<String> {
        let expression = expression.trim();
        if expression.is_empty()
            || expression.starts_with(['/', '`'])
            || expression.contains(['\n', '\r', '\0'])
        {
            return Err(Error::new(format!("A syntax error in expression, near `{expression}'.")));
        }
        let mut written = String::new();
        for piece in pieces(expression) {
            let is_member = written.trim_end().ends_with(['.']) || written.trim_end().ends_with("->");
            // The host has only a placeholder of that name, which never holds the value.
            if !is_member
                && self.is_device_variable(piece)
                && !self.variables(frame)?.iter().any(|it| it.name == piece)
            {
                return Err(Error::new(format!(
                    "\"{piece}\" is a device variable. Print it in a kernel's frame."
                )));
            }
            let unusable = || Error::new(format!("{piece} is no scalar, so a host expression can't use it."));
            match self.recall(piece).transpose()? {
                Some(value) => written += &value.literal().ok_or_else(unusable)?,
                None => written += piece,
            }
        }
        Ok(written)
    }

    fn is_device_variable(&self, name: &str) -> bool {
        let modules = self.device.code.modules();
        let mut variables = modules.iter().flat_map(|info| info.module().variables());
        name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && variables.any(|it| {
                it.is_global && !it.name.starts_with("_ZZ") && debuginfo::name_matches(name, &it.name)
            })
    }
}
