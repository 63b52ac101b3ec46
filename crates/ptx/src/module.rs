//! A module's text, and the parts of it that are parsed when first asked for.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use memchr::{memchr_iter, memmem};

use crate::lexer::TextPosition;
use crate::parser::{self, Parser};
use crate::{Body, DebugSections, Error, Function, MAX_TEXT_BYTES, Name, Variable};

/// The index of lines keeps the start of one in this many.
const LINE_STRIDE: usize = 256;

#[derive(Default)]
pub(crate) struct Deferred {
    text: Vec<u8>,
    /// Parallel to `Module::functions`.
    pub bodies: Vec<Option<DeferredBody>>,
    /// Each `.section`, and where its contents start.
    pub sections: Vec<(Name, TextPosition)>,
    /// Indices into `Module::variables`.
    pub variables: HashMap<Name, usize>,
    debug_sections: OnceLock<Result<DebugSections, Error>>,
    line_starts: OnceLock<Vec<usize>>,
    /// The memory that the tree takes so far, in bytes.
    tree_bytes: AtomicUsize,
}

pub(crate) struct DeferredBody {
    /// Just after the opening brace.
    start: TextPosition,
    may_have_statics: bool,
    parsed: OnceLock<Result<Body, Error>>,
}

impl DeferredBody {
    pub fn at(start: TextPosition, text: &[u8]) -> Self {
        DeferredBody { start, may_have_statics: may_declare(text), parsed: OnceLock::new() }
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "<{} bytes of PTX>", self.text.len())
    }
}

/// What is left of `text` without a byte-order mark and the NULs that end a C string.
pub(crate) fn content_range(text: &[u8]) -> Range<usize> {
    let start = if text.starts_with(b"\xEF\xBB\xBF") { 3 } else { 0 };
    start..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}

impl Module {
    /// Parses a module's declarations. Function bodies wait until [`Module::body`] asks for them.
    pub fn parse(name: &str, text: &[u8]) -> Result<Module, Error> {
        check_size(name, text)?;
        Module::parse_owned(name, text.to_vec())
    }

    pub(crate) fn parse_owned(name: &str, mut text: Vec<u8>) -> Result<Module, Error> {
        check_size(name, &text)?;
        let content = content_range(&text);
        text.truncate(content.end);
        text.drain(..content.start);
        let mut parser = Parser::new(name, &text, TextPosition::START, 0);
        let mut module = parser::declarations(&mut parser)?;
        module.deferred.tree_bytes = parser.tree_bytes().into();
        module.deferred.text = text;
        for function in 0..module.functions.len() {
            if module.deferred.bodies[function].as_ref().is_some_and(|body| body.may_have_statics) {
                module.lift_statics(function);
            }
        }
        Ok(module)
    }

    /// The body of `self.functions[function]`, or `None` for a declaration.
    pub fn body(&self, function: usize) -> Result<Option<&Body>, Error> {
        let Some(Some(body)) = self.deferred.bodies.get(function) else { return Ok(None) };
        let parsed = body.parsed.get_or_init(|| {
            let before = self.deferred.tree_bytes.load(Ordering::Relaxed);
            let mut parser = Parser::new(&self.name, self.text(), body.start, before);
            let parsed = parser::body(&mut parser, self, &self.functions[function])?;
            self.deferred.tree_bytes.fetch_add(parser.tree_bytes() - before, Ordering::Relaxed);
            Ok(parsed)
        });
        parsed.as_ref().map(Some).map_err(Error::clone)
    }

    /// The compute capability that `.target` names, such as 80.
    pub fn capability(&self) -> Option<u32> {
        self.target
            .iter()
            .find_map(|word| word.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok())
    }

    /// The module's `.section`s, assembled to bytes.
    pub fn debug_sections(&self) -> Result<&DebugSections, Error> {
        let sections = self.deferred.debug_sections.get_or_init(|| DebugSections::assemble(self));
        sections.as_ref().map_err(Error::clone)
    }

    /// The PTX, without a byte-order mark or trailing NUL.
    pub fn text(&self) -> &[u8] {
        &self.deferred.text
    }

    /// The text of a line of the PTX, counted from 1, trimmed.
    pub fn line_text(&self, line: u32) -> Option<String> {
        let text = self.text();
        let starts = self.deferred.line_starts.get_or_init(|| {
            let later = memchr_iter(b'\n', text).map(|newline| newline + 1);
            std::iter::once(0).chain(later).step_by(LINE_STRIDE).collect()
        });
        let index = (line as usize).checked_sub(1)?;
        let start = *starts.get(index / LINE_STRIDE)?;
        let line = text[start..].split_inclusive(|&byte| byte == b'\n').nth(index % LINE_STRIDE)?;
        Some(String::from_utf8_lossy(line.trim_ascii()).into_owned())
    }
}

fn check_size(name: &str, text: &[u8]) -> Result<(), Error> {
    if text.len() <= MAX_TEXT_BYTES {
        return Ok(());
    }
    let message = "the PTX is larger than the limit of 1 GiB; split it into several modules".to_owned();
    Err(Error { module: name.to_owned(), line: 1, message })
}

#[derive(Debug)]
pub struct Module {
    /// What messages call this module.
    pub name: String,
    /// The PTX ISA version, major and minor.
    pub version: (u32, u32),
    /// The words of `.target`, such as `sm_80` and `debug`.
    pub target: Vec<Name>,
    pub address_size: u32,
    /// As in [`crate::Source`].
    pub may_fuse: bool,
    /// Source paths by their `.file` number.
    pub files: BTreeMap<u32, String>,
    /// The bytes that each had when it was compiled, where its `.file` says.
    pub file_sizes: BTreeMap<u32, u64>,
    /// One entry for each name; a definition replaces an earlier declaration.
    pub variables: Vec<Variable>,
    /// One entry for each name; a definition replaces an earlier declaration.
    pub functions: Vec<Function>,
    /// `.alias` pairs: the new name, then the function that it stands for.
    pub aliases: Vec<(Name, Name)>,
    pub(crate) deferred: crate::module::Deferred,
}

/// Whether the text of a body may declare one. Few do, and the others are not parsed until they are needed.
fn may_declare(body: &[u8]) -> bool {
    // An opcode has a word just before the dot.
    let starts_token = |at: usize| !body[..at].last().is_some_and(u8::is_ascii_alphanumeric);
    [".global", ".const"].iter().any(|space| memmem::find_iter(body, space).any(starts_token))
}
