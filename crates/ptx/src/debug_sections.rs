//! Assembles the `.b8` to `.b64` lists of `.section` directives, which hold DWARF, to bytes.
//!
//! A label inside a section becomes its offset there, and a section's name becomes 0. Code labels
//! and variables have no address yet, so each gets a made-up one that [`DebugSections::symbol`]
//! maps back. Those addresses say nothing about order in the code.

use std::collections::HashMap;

use crate::lexer::Kind;
use crate::parser::{Parsed, Parser, ascii, name_of};
use crate::{Module, Name};

/// Symbol `n` is at `(n + 1) << SPACING_BITS`, with room for an offset either way.
const SPACING_BITS: u32 = 36;

#[derive(Debug, Default)]
pub struct DebugSections {
    sections: HashMap<Name, Vec<u8>>,
    labels: HashMap<Name, u64>,
    symbols: Vec<Name>,
}

/// A value that waits until all labels are known: `plus - minus + addend`.
struct Reference<'a> {
    section: &'a Name,
    offset: usize,
    width: usize,
    plus: &'a str,
    minus: Option<&'a str>,
    addend: u64,
    line: u32,
}

impl DebugSections {
    /// The contents of a section such as `.debug_info`. Empty if absent.
    pub fn section(&self, name: &str) -> &[u8] {
        self.sections.get(name).map_or(&[], Vec::as_slice)
    }

    /// The code label or variable that an assembled address named, and the offset from it.
    pub fn symbol(&self, value: u64) -> Option<(&Name, i64)> {
        let nearest = value.checked_add(1 << (SPACING_BITS - 1))? >> SPACING_BITS;
        let name = self.symbols.get(usize::try_from(nearest.checked_sub(1)?).ok()?)?;
        Some((name, value.wrapping_sub(nearest << SPACING_BITS) as i64))
    }

    /// Where in its section a label is. A section's own name counts as a label at its start.
    pub fn label_offset(&self, name: &str) -> Option<u64> {
        // `.debug_line` is named but never given: ptxas makes it from `.loc`s.
        if name.starts_with('.') { Some(0) } else { self.labels.get(name).copied() }
    }

    pub(crate) fn assemble(module: &Module) -> Parsed<DebugSections> {
        let mut assembled = DebugSections::default();
        let mut references = Vec::new();
        let mut tree_bytes = 0;
        for (name, start) in &module.deferred.sections {
            let mut parser = Parser::new(&module.name, module.text(), *start, tree_bytes);
            assembled.read_section(&mut parser, name, &mut references)?;
            tree_bytes = parser.tree_bytes();
        }
        let mut addresses = HashMap::new();
        for reference in &references {
            assembled.resolve(reference, &mut addresses).map_err(|message| crate::Error {
                module: module.name.clone(),
                line: reference.line,
                message,
            })?;
        }
        Ok(assembled)
    }

    fn read_section<'a>(
        &mut self,
        parser: &mut Parser<'a>,
        section: &'a Name,
        references: &mut Vec<Reference<'a>>,
    ) -> Parsed<()> {
        let bytes = self.sections.entry(section.clone()).or_default();
        loop {
            let width = match parser.token.text {
                b".b8" => 1,
                b".b16" => 2,
                b".b32" => 4,
                b".b64" => 8,
                b"}" => return Ok(()),
                _ if parser.token.kind == Kind::Word => {
                    parser.charge::<(Name, u64)>(1)?;
                    self.labels.insert(name_of(parser.advance()), bytes.len() as u64);
                    parser.expect(":")?;
                    continue;
                }
                _ => return Err(parser.expected("`.b8`, `.b16`, `.b32`, `.b64` or a label")),
            };
            parser.advance();
            loop {
                let kind = parser.token.kind;
                let value = match kind {
                    Kind::Word | Kind::Dotted => {
                        references.push(Reference::read(parser, section, bytes.len(), width)?);
                        0
                    }
                    _ if parser.eat("-") => parser.integer_literal()?.wrapping_neg(),
                    _ => parser.integer_literal()?,
                };
                bytes.extend_from_slice(&value.to_le_bytes()[..width]);
                if !parser.eat(",") {
                    break;
                }
            }
        }
    }

    fn resolve<'a>(
        &mut self,
        reference: &Reference<'a>,
        addresses: &mut HashMap<&'a str, u64>,
    ) -> Result<(), String> {
        let mut value_of = |name: &'a str| match self.label_offset(name) {
            Some(offset) => Ok(offset),
            None if reference.width < 8 => {
                Err(format!("`{name}` is not a label in a section, so it needs `.b64`"))
            }
            None => Ok(*addresses.entry(name).or_insert_with(|| {
                self.symbols.push(name.into());
                (self.symbols.len() as u64) << SPACING_BITS
            })),
        };
        let plus = value_of(reference.plus)?.wrapping_add(reference.addend);
        let value = plus.wrapping_sub(reference.minus.map_or(Ok(0), value_of)?);
        if let Some(bytes) = self.sections.get_mut(reference.section) {
            bytes[reference.offset..][..reference.width]
                .copy_from_slice(&value.to_le_bytes()[..reference.width]);
        }
        Ok(())
    }
}

impl<'a> Reference<'a> {
    fn read(parser: &mut Parser<'a>, section: &'a Name, offset: usize, width: usize) -> Parsed<Self> {
        parser.charge::<Self>(1)?;
        let line = parser.token.at.line;
        let plus = ascii(parser.symbol()?.text);
        let mut reference = Reference { section, offset, width, plus, minus: None, addend: 0, line };
        loop {
            if parser.eat("+") {
                reference.addend = reference.addend.wrapping_add(parser.integer_literal()?);
            } else if !parser.eat("-") {
                return Ok(reference);
            } else if parser.token.kind == Kind::Number || reference.minus.is_some() {
                reference.addend = reference.addend.wrapping_sub(parser.integer_literal()?);
            } else {
                reference.minus = Some(ascii(parser.symbol()?.text));
            }
        }
    }
}
