//! A recursive-descent parser. This file has the cursor over tokens that the grammar's parts share.

mod constants;
mod directives;
mod operands;
mod statements;
mod variables;

use crate::lexer::{Kind, Lexer, TextPosition, Token};
use crate::{Error, Name};

pub(crate) use directives::declarations;
pub(crate) use statements::body;

/// How deep expressions, initialisers, operands and scopes may each nest.
const MAX_NESTING: usize = 100;
const MAX_TREE_BYTES: usize = 2 << 30;

pub(crate) type Parsed<T> = Result<T, Error>;

pub(crate) struct Parser<'a> {
    module: &'a str,
    text: &'a [u8],
    lexer: Lexer<'a>,
    /// The next token to be consumed.
    pub token: Token<'a>,
    depth: usize,
    tree_bytes: usize,
}

impl<'a> Parser<'a> {
    /// `tree_bytes` is what other parsers have already built for this module.
    pub fn new(module: &'a str, text: &'a [u8], at: TextPosition, tree_bytes: usize) -> Self {
        let mut lexer = Lexer::new(text, at);
        let token = lexer.next_token();
        Parser { module, text, lexer, token, depth: 0, tree_bytes }
    }

    pub fn tree_bytes(&self) -> usize {
        self.tree_bytes
    }

    #[inline]
    pub fn advance(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.token, self.lexer.next_token())
    }

    /// The token after the current one.
    fn peek(&self) -> Token<'a> {
        self.lexer.clone().next_token()
    }

    #[inline(always)]
    fn is(&self, text: &str) -> bool {
        self.token.text == text.as_bytes()
    }

    #[inline(always)]
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.is(text);
        if found {
            self.advance();
        }
        found
    }

    #[inline(always)]
    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn take(&mut self, kind: Kind, what: &str) -> Parsed<Token<'a>> {
        if self.token.kind == kind { Ok(self.advance()) } else { Err(self.expected(what)) }
    }

    fn name(&mut self, what: &str) -> Parsed<Name> {
        Ok(name_of(self.take(Kind::Word, what)?))
    }

    /// A label, a variable, or a section such as `.debug_str`.
    pub fn symbol(&mut self) -> Parsed<Token<'a>> {
        let kind = if self.token.kind == Kind::Dotted { Kind::Dotted } else { Kind::Word };
        self.take(kind, "a label")
    }

    /// One or more items, with commas between.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        loop {
            self.charge::<T>(1)?;
            items.push(item(self)?);
            if !self.eat(",") {
                return Ok(items);
            }
        }
    }

    /// A list that may be empty, and the bracket that closes it.
    fn list_until<T>(&mut self, close: &str, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let items = if self.is(close) { Vec::new() } else { self.list(item)? };
        if self.eat(close) { Ok(items) } else { Err(self.expected(&format!("`,` or `{close}`"))) }
    }

    /// Every cycle in the grammar goes through here, so no input overflows the stack.
    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let parsed = inner(self);
        self.depth -= 1;
        parsed
    }

    fn too_deep(&self) -> Error {
        self.error(format!("this is nested deeper than the limit of {MAX_NESTING} levels"))
    }

    /// Accounts for `count` nodes before they are made, so no input exhausts memory.
    pub fn charge<T>(&mut self, count: usize) -> Parsed<()> {
        self.tree_bytes = self.tree_bytes.saturating_add(count.saturating_mul(size_of::<T>()));
        // No real module comes near 128 bytes of tree for each byte of text.
        let limit = self.text.len().saturating_mul(128).saturating_add(64 << 20).min(MAX_TREE_BYTES);
        if self.tree_bytes <= limit {
            return Ok(());
        }
        Err(self.error(format!("the module needs more than its limit of {} MiB to parse", limit >> 20)))
    }

    fn error(&self, message: impl Into<String>) -> Error {
        self.error_at(self.token.at.line, message)
    }

    pub fn error_at(&self, line: u32, message: impl Into<String>) -> Error {
        Error { module: self.module.to_owned(), line, message: message.into() }
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Error {
        self.error(match (self.token.kind, self.token.text) {
            (Kind::End, _) => format!("expected {what}, but the text ends here"),
            (Kind::Invalid, b"\"") => "this string has no closing quote".to_owned(),
            (Kind::Invalid, b"/*") => "this comment has no closing `*/`".to_owned(),
            (_, b"#") => "found a preprocessor directive; run the PTX through `cpp` first".to_owned(),
            (_, text) => format!("expected {what}, found {}", quoted(text)),
        })
    }
}

/// Words and dotted words are ASCII.
#[inline]
pub(crate) fn ascii(text: &[u8]) -> &str {
    str::from_utf8(text).unwrap_or_default()
}

pub(crate) fn name_of(token: Token) -> Name {
    Name::new(ascii(token.text))
}

/// Text for a message: short, and safe to print whatever the input was.
pub(crate) fn quoted(text: &[u8]) -> String {
    const LONGEST: usize = 80;
    let ellipsis = if text.len() > LONGEST { "..." } else { "" };
    format!("`{}{ellipsis}`", text[..text.len().min(LONGEST)].escape_ascii())
}
