//! Plain PTX text, and bundles: several modules in one text, each after a numbered comment.

use std::io::{self, Write};

use memchr::memmem;

use super::{Found, LoadProblem, Search};
use crate::lexer::{Kind, Lexer, TextPosition};
use crate::module::content_range;

/// How far into a file its first directive is looked for.
const SNIFFED_BYTES: usize = 16 << 20;

fn heading(number: usize) -> String {
    format!("// warpstep module {number}:")
}

/// Writes modules' texts as one that [`load`](super::load) takes apart again. One module is
/// written as it is, so that any tool can read it.
pub fn bundle(texts: &[&[u8]], out: &mut impl Write) -> io::Result<()> {
    for (text, number) in texts.iter().zip(1..) {
        if texts.len() > 1 {
            writeln!(out, "{}", heading(number))?;
        }
        out.write_all(text)?;
        if !text.ends_with(b"\n") {
            out.write_all(b"\n")?;
        }
    }
    Ok(())
}

/// Malformed PTX should get the parser's message and its line, so this only rules out other kinds of file.
fn looks_like_ptx(text: &[u8]) -> bool {
    let first = Lexer::new(text, TextPosition::START).next_token();
    let mentions = |word: &str| memmem::find(text, word.as_bytes()).is_some();
    first.kind == Kind::Dotted
        || (memchr::memchr(0, text).is_none() && mentions(".version") && mentions(".target"))
}

impl Search {
    pub(super) fn plain_text(&mut self, bytes: &[u8]) -> Found {
        let head = &bytes[..bytes.len().min(SNIFFED_BYTES)];
        if !looks_like_ptx(&head[content_range(head)]) {
            return Err(LoadProblem::Unrecognized);
        } else if bytes.len() > self.bytes_left {
            return Err(LoadProblem::TooLarge);
        }
        let mut text = &bytes[content_range(bytes)];
        let mut number = 1;
        while text.starts_with(heading(number).as_bytes()) {
            number += 1;
            text = memchr::memchr(b'\n', text).map_or(&[], |newline| &text[newline + 1..]);
            let Some(newline) = memmem::find(text, format!("\n{}", heading(number)).as_bytes()) else {
                break;
            };
            let module = self.copy(&text[..=newline])?;
            self.add_ptx(module, None)?;
            text = &text[newline + 1..];
        }
        let module = self.copy(text)?;
        self.add_ptx(module, None)
    }
}
