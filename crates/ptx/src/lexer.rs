//! PTX text to tokens. It is written by hand so that it can also jump over a block without
//! making tokens of it, which is most of the work of loading a module.

use memchr::{memchr, memchr_iter, memchr3, memmem};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An identifier, or an opcode up to its first dot.
    Word,
    /// A directive, modifier or selector, with its dot: `.reg`, `.shared::cta`, `.x`.
    Dotted,
    Number,
    /// With its quotes.
    String,
    /// One character, or an operator of two.
    Punctuation,
    /// A stray byte, or the start of a string or comment that never ends.
    Invalid,
    End,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
    pub at: TextPosition,
}

/// A byte offset in a module's text, and the line that it is on.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TextPosition {
    pub offset: usize,
    pub line: u32,
}

impl TextPosition {
    pub const START: TextPosition = TextPosition { offset: 0, line: 1 };
}

#[derive(Clone)]
pub(crate) struct Lexer<'a> {
    text: &'a [u8],
    offset: usize,
    line: u32,
}

const IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 128u8 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8], at: TextPosition) -> Self {
        Lexer { text, offset: at.offset, line: at.line }
    }

    /// Zero past the end.
    #[inline(always)]
    fn byte(&self, offset: usize) -> u8 {
        if offset < self.text.len() { self.text[offset] } else { 0 }
    }

    #[inline(always)]
    fn word_end(&self, mut offset: usize) -> usize {
        while IN_WORD[self.byte(offset) as usize] {
            offset += 1;
        }
        offset
    }

    pub fn next_token(&mut self) -> Token<'a> {
        self.skip_blanks();
        let start = self.offset;
        let (kind, end) = match (self.byte(start), self.byte(start + 1)) {
            (b'0'..=b'9', _) => (Kind::Number, self.number_end(start)),
            (b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$', _) => (Kind::Word, self.word_end(start)),
            (b'%', next) if IN_WORD[next as usize] => (Kind::Word, self.word_end(start + 1)),
            (b'.', next) if IN_WORD[next as usize] => (Kind::Dotted, self.dotted_end(start)),
            (b'"', _) => self.string_end(start).map_or((Kind::Invalid, start + 1), |end| (Kind::String, end)),
            (b'/', b'*') => (Kind::Invalid, start + 2),
            (b'<', b'<') | (b'>', b'>') | (b'&', b'&') | (b'|', b'|') | (b'<' | b'>' | b'=' | b'!', b'=') => {
                (Kind::Punctuation, start + 2)
            }
            (b'!'..=b'~', _) => (Kind::Punctuation, start + 1),
            _ if start == self.text.len() => (Kind::End, start),
            _ => (Kind::Invalid, start + 1),
        };
        self.offset = end;
        Token { kind, text: &self.text[start..end], at: TextPosition { offset: start, line: self.line } }
    }

    /// Reads `token` again as a number: `.5` looks like a modifier, as in `tex.2d`.
    pub fn reread_as_number(&mut self, token: Token<'a>) -> Token<'a> {
        self.offset = self.number_end(token.at.offset);
        Token { kind: Kind::Number, text: &self.text[token.at.offset..self.offset], at: token.at }
    }

    #[inline(always)]
    fn skip_blanks(&mut self) {
        loop {
            match self.byte(self.offset) {
                b'\n' => {
                    self.line += 1;
                    self.offset += 1;
                }
                b' ' | b'\t' | b'\r' | 0x0b | 0x0c => self.offset += 1,
                b'/' => match self.comment_end(self.offset) {
                    Some(end) => self.jump_to(end),
                    None => return,
                },
                // The C preprocessor's line markers, such as `# 1 "file"`.
                b'#' if self.byte(self.offset + 1) == b' ' && self.byte(self.offset + 2).is_ascii_digit() => {
                    self.offset = self.line_end(self.offset);
                }
                _ => return,
            }
        }
    }

    fn line_end(&self, offset: usize) -> usize {
        memchr(b'\n', &self.text[offset..]).map_or(self.text.len(), |found| offset + found)
    }

    fn jump_to(&mut self, offset: usize) {
        self.line += memchr_iter(b'\n', &self.text[self.offset..offset]).count() as u32;
        self.offset = offset;
    }

    fn dotted_end(&self, start: usize) -> usize {
        let mut end = self.word_end(start + 1);
        while self.byte(end) == b':' && self.byte(end + 1) == b':' {
            end = self.word_end(end + 2);
        }
        end
    }

    fn number_end(&self, start: usize) -> usize {
        let mut end = self.word_end(start);
        if self.byte(end) == b'.' && self.text[start..end].iter().all(u8::is_ascii_digit) {
            end = self.word_end(end + 1);
        }
        let signed_exponent = matches!(self.byte(end), b'+' | b'-')
            && matches!(self.text[end - 1], b'e' | b'E')
            && self.text[start..end - 1].iter().all(|&byte| byte.is_ascii_digit() || byte == b'.');
        if signed_exponent { self.word_end(end + 1) } else { end }
    }

    /// `None` if the string does not end on its line.
    fn string_end(&self, start: usize) -> Option<usize> {
        let mut offset = start + 1;
        loop {
            match self.text.get(offset)? {
                b'"' => return Some(offset + 1),
                b'\n' => return None,
                b'\\' if self.byte(offset + 1) != b'\n' => offset += 2,
                _ => offset += 1,
            }
        }
    }

    /// `None` if no comment starts at this slash, or if it never ends.
    fn comment_end(&self, slash: usize) -> Option<usize> {
        match self.byte(slash + 1) {
            b'/' => Some(self.line_end(slash)),
            b'*' => Some(slash + 4 + memmem::find(&self.text[slash + 2..], b"*/")?),
            _ => None,
        }
    }

    /// Moves past the `}` that closes the `{` just read, and tells `on_string` where each string
    /// starts. On failure it stops at the end of the text, or at an unended string or comment.
    pub fn skip_block(&mut self, mut on_string: impl FnMut(usize)) -> bool {
        let text = self.text;
        let mut depth = 1usize;
        let mut offset = self.offset;
        let mut mark = None;
        while depth > 0 {
            // The search takes three bytes at most, so quotes get a search of their own.
            let next = mark.filter(|&mark| mark >= offset).unwrap_or_else(|| {
                memchr3(b'{', b'}', b'/', &text[offset..]).map_or(text.len(), |found| offset + found)
            });
            mark = Some(next);
            offset = memchr(b'"', &text[offset..next]).map_or(next, |found| offset + found);
            let end = match self.byte(offset) {
                b'{' => {
                    depth += 1;
                    Some(offset + 1)
                }
                b'}' => {
                    depth -= 1;
                    Some(offset + 1)
                }
                b'"' => {
                    on_string(offset);
                    self.string_end(offset)
                }
                b'/' if matches!(self.byte(offset + 1), b'/' | b'*') => self.comment_end(offset),
                b'/' => Some(offset + 1),
                _ => None,
            };
            let Some(end) = end else { break };
            offset = end;
        }
        self.jump_to(offset);
        depth == 0
    }
}

/// The bytes that a string token stands for. Compilers use C's escapes.
pub(crate) fn unescape(token: &[u8]) -> Vec<u8> {
    let mut rest = &token[1..token.len() - 1];
    let mut bytes = Vec::with_capacity(rest.len());
    while let [first, tail @ ..] = rest {
        let (byte, after) = match (first, tail) {
            (b'\\', [b'0'..=b'7', ..]) => numeric_escape(tail, 8, 3),
            (b'\\', [b'x', digit, ..]) if digit.is_ascii_hexdigit() => numeric_escape(&tail[1..], 16, 2),
            (b'\\', [byte @ (b'\\' | b'"' | b'\''), after @ ..]) => (*byte, after),
            (b'\\', [b'n', after @ ..]) => (b'\n', after),
            (b'\\', [b'r', after @ ..]) => (b'\r', after),
            (b'\\', [b't', after @ ..]) => (b'\t', after),
            (b'\\', [b'b', after @ ..]) => (0x08, after),
            (b'\\', [b'f', after @ ..]) => (0x0c, after),
            _ => (*first, tail),
        };
        bytes.push(byte);
        rest = after;
    }
    bytes
}

fn numeric_escape(text: &[u8], radix: u32, most_digits: usize) -> (u8, &[u8]) {
    let digits = text.iter().take(most_digits).map_while(|&byte| char::from(byte).to_digit(radix));
    let (value, count) = digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1));
    (value as u8, &text[count..])
}
