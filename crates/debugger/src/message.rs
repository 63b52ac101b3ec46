//! The text of `printf` and `dprintf`: a format and its expressions.

use std::collections::HashMap;
use std::rc::Rc;

use debuginfo::{Encoding, Type, TypeKind};
use engine::printf::{self, Dialect};
use engine::{CodeAddress, WarpView};

use crate::expression::{self, Evaluator, Expression};
use crate::frame::modules_of;
use crate::lane_filter::LaneFilter;
use crate::scope::{Scope, Site};
use crate::value::{Number, Scalar};
use crate::{Error, Result, Style, Value, value};

/// The most of one `%s` that is read from memory.
const MAX_STRING_BYTES: u64 = 4096;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    /// As the user wrote it.
    pub written: String,
    /// Each has one conversion at its end, the letter given, but for the last.
    pieces: Vec<(String, Option<char>)>,
    arguments: Vec<String>,
}

/// `"FORMAT", EXPRESSION...`
impl std::str::FromStr for Message {
    type Err = Error;

    fn from_str(written: &str) -> Result<Message> {
        let (format, rest) = quoted(written.trim())?;
        let arguments = match rest.trim() {
            "" => Vec::new(),
            rest => split_list(rest.strip_prefix(',').ok_or_else(|| Error::new("Invalid argument syntax"))?),
        };
        let (mut pieces, mut start, mut at) = (Vec::new(), 0, 0);
        while let Some(found) = format[at..].find('%') {
            let rest = format[at + found + 1..].trim_start_matches(|c| "-+ #.0123456789hlLjzt".contains(c));
            let letter = rest
                .chars()
                .next()
                .ok_or_else(|| Error::new("Incomplete format specifier at end of format string"))?;
            if !"%diuoxXcsfFeEgGaAp".contains(letter) {
                return Err(Error::new(format!("Unrecognized format specifier '{letter}' in printf")));
            }
            at = format.len() - rest.len() + 1;
            if letter != '%' {
                pieces.push((format[std::mem::replace(&mut start, at)..at].to_owned(), Some(letter)));
            }
        }
        if pieces.len() != arguments.len() {
            return Err(Error::new("Wrong number of arguments for specified format-string"));
        }
        pieces.push((format[start..].to_owned(), None));
        Ok(Message { written: written.trim().to_owned(), pieces, arguments })
    }
}

/// The string that `text` starts with, and what follows it.
fn quoted(text: &str) -> Result<(String, &str)> {
    let mut rest = text.strip_prefix('"').ok_or_else(|| Error::new("Bad format string"))?.chars();
    let (mut string, unended) = (String::new(), || Error::new("Bad format string, non-terminated '\"'."));
    loop {
        string.push(match rest.next().ok_or_else(unended)? {
            '"' => return Ok((string, rest.as_str())),
            '\\' => match rest.next().ok_or_else(unended)? {
                'n' => '\n',
                't' => '\t',
                same @ ('\\' | '"') => same,
                other => {
                    return Err(Error::new(format!(
                        "Unrecognized escape character \\{other} in format string."
                    )));
                }
            },
            plain => plain,
        });
    }
}

/// Splits at the commas that are outside brackets and quotes.
fn split_list(text: &str) -> Vec<String> {
    let (mut depth, mut quote, mut is_escaped) = (0, None, false);
    let is_separator = |c: char| {
        match (quote, c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, ',') => return depth == 0,
            _ => {}
        }
        false
    };
    text.split(is_separator).map(|part| part.trim().to_owned()).collect()
}

/// The argument of one conversion.
struct Argument {
    bits: u64,
    string: Vec<u8>,
}

impl printf::Arguments for Argument {
    fn align(&mut self, _: u8) {}

    fn next(&mut self, _: u8) -> u64 {
        self.bits
    }

    fn string(&mut self, _: u64, _: usize) -> Vec<u8> {
        std::mem::take(&mut self.string)
    }
}

impl Argument {
    fn number(bits: u64) -> Argument {
        Argument { bits, string: Vec::new() }
    }

    fn text(string: Vec<u8>) -> Argument {
        Argument { bits: 1, string }
    }

    /// Unlike C, converts a number to what the format wants.
    fn of(value: &Value, letter: char, scope: &Scope) -> Result<Argument> {
        Ok(match letter {
            's' => Argument::text(string_of(value, scope)?),
            'p' if Scalar::of(&value.ty).is_none() => Argument::number(value.required_address()?),
            _ if "fFeEgGaA".contains(letter) => Argument::number(value.number(scope)?.to_float().to_bits()),
            _ => Argument::number(value.number(scope)?.to_integer() as u64),
        })
    }
}

/// A string's characters. Any other value is written as `print` would.
pub(crate) fn string_of(value: &Value, scope: &Scope) -> Result<Vec<u8>> {
    let is_character = |ty: &Type| {
        matches!(
            ty.resolved(),
            TypeKind::Base { encoding: Encoding::SignedChar | Encoding::UnsignedChar, .. }
        )
    };
    let array = match value.ty.resolved() {
        TypeKind::Array { element, .. } if is_character(element) => value.clone(),
        TypeKind::Pointer { target, .. } if is_character(target) => {
            Value::at(target.array(0), value.target_address(scope)?)
        }
        _ => return Ok(value::describe(value, Style::default(), scope)?.into_bytes()),
    };
    let bytes = (0..MAX_STRING_BYTES).map_while(|index| array.element(index)).map(|at| at.number(scope));
    bytes
        .map(|byte| byte.map(|byte: Number| byte.to_integer() as u8))
        .take_while(|byte| *byte != Ok(0))
        .collect()
}

impl Message {
    pub(crate) fn parse_arguments(&self, scope: &Scope) -> Result<Vec<Expression>> {
        self.arguments.iter().map(|text| expression::parse(text, scope)).collect()
    }

    /// Checks that the expressions make sense in a scope that has no thread.
    pub(crate) fn check(&self, scope: &Scope, history: &crate::History) -> Result<()> {
        let arguments = self.parse_arguments(scope)?;
        arguments.iter().try_for_each(|argument| Evaluator::new(scope, history).type_of(argument).map(drop))
    }

    pub(crate) fn render(
        &self,
        arguments: &[Expression],
        scope: &Scope,
        history: &crate::History,
    ) -> Result<String> {
        let (mut text, mut arguments) = (Vec::new(), arguments.iter());
        for (piece, letter) in &self.pieces {
            let mut argument = match letter.zip(arguments.next()) {
                Some((letter, expression)) => {
                    Argument::of(&Evaluator::new(scope, history).value(expression)?, letter, scope)?
                }
                None => Argument::number(0),
            };
            printf::format(piece.as_bytes(), Dialect::Cuda, &mut argument, &mut text);
        }
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}

/// Where the text of `dprintf` goes.
pub(crate) type Printer = Rc<dyn Fn(&str)>;

/// The `dprintf`s of one program. Unlike a breakpoint, each acts in every thread that passes it.
#[derive(Default)]
pub(crate) struct Logpoints {
    by_point: HashMap<CodeAddress, Vec<Logpoint>>,
    pub printer: Option<Printer>,
}

struct Logpoint {
    site: Site,
    message: Message,
    condition: Option<Result<Expression>>,
    filter: Option<LaneFilter>,
    arguments: Result<Vec<Expression>>,
}

impl Logpoints {
    pub fn add(&mut self, site: Site, message: &Message, condition: Option<&str>, scope: &Scope) {
        let condition = condition.map(|text| expression::parse(text, scope));
        let filter =
            condition.iter().flatten().map(|parsed| LaneFilter::new(scope.modules, site, parsed)).next();
        let logpoint = Logpoint {
            site,
            message: message.clone(),
            condition,
            filter,
            arguments: message.parse_arguments(scope),
        };
        self.by_point.entry(site.point).or_default().push(logpoint);
    }

    pub fn contains(&self, point: CodeAddress) -> bool {
        self.by_point.contains_key(&point)
    }

    /// Prints for the lanes that are about to run the warp's instruction.
    pub fn pass(&self, warp: &WarpView, history: &crate::History) {
        let Some(printer) = self.printer.as_ref().filter(|_| !self.by_point.is_empty()) else { return };
        for logpoint in self.by_point.get(&warp.at()).into_iter().flatten() {
            let text_of = |lane| {
                let thread = warp.thread(lane);
                let modules = &modules_of(thread.program());
                let scope = Scope { modules, site: Some(logpoint.site), thread: Some((&thread, 0)) };
                logpoint.text(&scope, history).unwrap_or_else(|error| {
                    let id = thread.id();
                    format!("<error in the dprintf of thread {} of block {}: {error}>\n", id.thread, id.block)
                })
            };
            let (first, mut active) = (warp.thread(0), warp.active());
            // Outside `simd` loops a warp's lanes are one OpenMP thread.
            if first.in_team().is_some_and(|in_team| in_team.lane.is_none()) {
                active.0 &= active.0.wrapping_neg();
            }
            let narrow = |filter: &LaneFilter| filter.narrow(&modules_of(first.program()), warp, active);
            let text: String = logpoint.filter.as_ref().map_or(active, narrow).lanes().map(text_of).collect();
            if !text.is_empty() {
                printer(&text);
            }
        }
    }
}

impl Logpoint {
    fn text(&self, scope: &Scope, history: &crate::History) -> Result<String> {
        if let Some(condition) = &self.condition
            && !Evaluator::new(scope, history).is_true(condition.as_ref().map_err(Error::clone)?)?
        {
            return Ok(String::new());
        }
        self.message.render(self.arguments.as_ref().map_err(Error::clone)?, scope, history)
    }
}
