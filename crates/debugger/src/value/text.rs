//! Whole values in C's syntax, as GDB writes them. The text has no control characters from the program.

use debuginfo::{Encoding, Record, Type, TypeKind};

use super::notation::{self, Format};
use super::numba::{self, Array};
use super::{Scalar, Value};
use crate::Result;
use crate::scope::Scope;

const UNAVAILABLE: &str = "<optimized out>";
/// A longer run of equal elements is folded.
const REPEAT_THRESHOLD: u64 = 10;
const MAX_DEPTH: usize = 20;
/// Stops a type that contains itself many times over, which only malformed DWARF has.
const MAX_TEXT_BYTES: usize = 16 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Style {
    pub format: Option<Format>,
    pub detail: Detail,
    /// How many elements of an array, or characters of a string, are shown.
    pub elements: u64,
    /// Whether each member of a struct gets a line of its own.
    pub pretty: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// As `print` shows it: a pointer comes with its type.
    Typed,
    /// As `info locals` does.
    Plain,
    /// As a backtrace does: `...` for all but scalars.
    Brief,
}

impl Default for Style {
    fn default() -> Style {
        Style { format: None, detail: Detail::Plain, elements: 200, pretty: false }
    }
}

pub(crate) fn describe(value: &Value, style: Style, scope: &Scope) -> Result<String> {
    let mut writer = Writer { text: String::new(), style, scope, shown: 0, depth: 0, indent: 0 };
    let needs_type = match value.ty.resolved() {
        TypeKind::Pointer { target, .. } => !is_plain_string(&value.ty, target),
        kind => matches!(kind, TypeKind::Reference { .. }),
    };
    if needs_type && style.detail == Detail::Typed && style.format.is_none() && !value.is_unavailable() {
        writer.text = format!("({}) ", value.ty);
    }
    writer.value(value)?;
    Ok(writer.text)
}

/// The string at an address, and how many bytes of it that shows.
pub(crate) fn string_at(address: u64, style: Style, scope: &Scope) -> Result<(String, u64)> {
    scope.read_memory(address, &mut [0])?;
    let mut writer = Writer { text: String::new(), style, scope, shown: 0, depth: 0, indent: 0 };
    let length = writer.terminated_string(address);
    Ok((writer.text, length))
}

/// The string that follows a `char *` says enough about its type.
fn is_plain_string(pointer: &Type, target: &Type) -> bool {
    let unqualified =
        |ty: &Type| ty.to_string().replace("const", "").replace("volatile", "").trim().to_owned();
    unqualified(target) == "char" && unqualified(pointer).starts_with("char *")
}

fn is_character(ty: &Type) -> bool {
    matches!(ty.resolved(), TypeKind::Base { encoding: Encoding::SignedChar | Encoding::UnsignedChar, .. })
}

struct Writer<'a> {
    text: String,
    style: Style,
    scope: &'a Scope<'a>,
    /// The elements so far of the outermost array, those of its rows included.
    shown: u64,
    depth: usize,
    indent: usize,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value) -> Result<()> {
        match (value.ty.resolved(), Scalar::of(&value.ty)) {
            _ if value.is_unavailable() => self.text += UNAVAILABLE,
            (_, Some(scalar)) => match value.bits(self.scope)? {
                Some(bits) => self.scalar(value, scalar, bits)?,
                None => self.text += UNAVAILABLE,
            },
            (TypeKind::Void, _) => self.text += "void",
            (TypeKind::Function { .. }, _) => {
                self.text += &format!("{{{}}} {:#x}", value.ty, value.required_address()?)
            }
            _ if self.style.detail == Detail::Brief => self.text += "...",
            _ if self.depth >= MAX_DEPTH || self.text.len() > MAX_TEXT_BYTES => self.text += "{...}",
            _ if let Some(array) = Array::of(value, false, self.scope)? => self.rows(&array),
            _ if let Some(items) = numba::items(value, self.scope)? => self.nested(|it| it.tuple(items))?,
            // Dynamic shared memory, for one: with no size to go by, GDB shows where it is.
            (TypeKind::Array { element, count: 0, .. }, _) => match value.address() {
                Some(address) => self.pointer(address, address, element),
                None => self.text += "{}",
            },
            (TypeKind::Array { element, count, is_vector }, _) => {
                let value = value.loaded(self.scope)?;
                let bytes = value.contents(self.scope)?.iter().copied().collect::<Option<Vec<u8>>>();
                match bytes.filter(|_| is_character(element) && !is_vector && self.style.format.is_none()) {
                    Some(bytes) => self.string(bytes.strip_suffix(&[0]).unwrap_or(&bytes)),
                    None => self.nested(|writer| writer.array(&value, element, *count, *is_vector))?,
                }
            }
            (TypeKind::Record(record), _) if record.is_incomplete => self.text += "<incomplete type>",
            (TypeKind::Record(record), _) => {
                self.nested(|writer| writer.record(&value.loaded(writer.scope)?, record))?
            }
            _ => self.text += &format!("<values of type {} are not supported>", value.ty),
        }
        Ok(())
    }

    fn nested(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.depth += 1;
        let written = write(self);
        self.depth -= 1;
        written
    }

    /// A part that can't be read doesn't hide the rest.
    fn part(&mut self, value: Result<Value>) {
        if let Err(error) = value.and_then(|value| self.value(&value)) {
            self.text += &format!("<error: {error}>");
        }
    }

    fn scalar(&mut self, value: &Value, scalar: Scalar, bits: u128) -> Result<()> {
        match (value.ty.resolved(), self.style.format) {
            (TypeKind::Reference { target, .. }, format) => {
                if format.is_none() {
                    self.text += &format!("@{bits:#x}: ");
                }
                self.nested(|writer| {
                    writer.part(Ok(Value::at(target.clone(), bits as u64)));
                    Ok(())
                })?;
            }
            (_, Some(format)) => self.text += &notation::formatted(format, scalar, bits, value.ty.size()),
            (TypeKind::Pointer { target, .. }, _) => {
                self.pointer(bits as u64, value.target_address(self.scope)?, target)
            }
            (TypeKind::Enum(definition), _) => {
                self.text += &notation::enumerator(definition, scalar.decode(bits))
            }
            _ if let Some(text) = numba::respelled(&value.ty, &notation::number(scalar, bits)) => {
                self.text += &text
            }
            _ if scalar == Scalar::Bool && bits < 2 => self.text += if bits == 1 { "true" } else { "false" },
            _ if is_character(&value.ty) => self.text += &notation::character(scalar.decode(bits)),
            _ => self.text += &notation::number(scalar, bits),
        }
        Ok(())
    }

    fn pointer(&mut self, shown: u64, generic: u64, target: &Type) {
        self.text += &format!("{shown:#x}");
        if !is_character(target) || shown == 0 || self.style.format.is_some() {
            return;
        }
        self.text += " ";
        self.terminated_string(generic);
    }

    /// Gives the number of bytes that it has dealt with.
    fn terminated_string(&mut self, generic: u64) -> u64 {
        let mut bytes = Vec::new();
        let ending = loop {
            let mut byte = [0];
            match self.scope.read_memory(generic.wrapping_add(bytes.len() as u64), &mut byte) {
                Err(error) => break format!("<error: {error}>"),
                Ok(()) if byte == [0] => break String::new(),
                Ok(()) if bytes.len() as u64 >= self.style.elements => break "...".to_owned(),
                Ok(()) => bytes.extend(byte),
            }
        };
        if !bytes.is_empty() || ending.is_empty() {
            self.string(&bytes);
        }
        self.text += &ending;
        bytes.len() as u64 + u64::from(ending.is_empty())
    }

    fn string(&mut self, bytes: &[u8]) {
        let (mut segments, mut quoted) = (Vec::new(), String::new());
        let (mut budget, mut rest) = (self.style.elements, bytes.len());
        for run in bytes.chunk_by(u8::eq) {
            if budget == 0 {
                break;
            }
            let is_folded = run.len() as u64 > REPEAT_THRESHOLD;
            let taken =
                if is_folded { run.len() } else { run.len().min(budget.try_into().unwrap_or(usize::MAX)) };
            if is_folded {
                segments.extend((!quoted.is_empty()).then(|| format!("\"{}\"", std::mem::take(&mut quoted))));
                segments.push(format!("'{}' <repeats {taken} times>", notation::escaped(run[0], '\'')));
            } else {
                quoted += &notation::escaped(run[0], '"').repeat(taken);
            }
            budget = budget.saturating_sub(REPEAT_THRESHOLD.min(taken as u64));
            rest -= taken;
        }
        if !quoted.is_empty() || segments.is_empty() {
            segments.push(format!("\"{quoted}\""));
        }
        self.text += &segments.join(", ");
        self.text += if rest > 0 { "..." } else { "" };
    }

    fn array(&mut self, array: &Value, element: &Type, count: u64, is_vector: bool) -> Result<()> {
        // A vector's `char`s are numbers.
        let element = &match Scalar::of(element) {
            Some(Scalar::Integer { size: 1, is_signed }) if is_vector => {
                Type::base("", if is_signed { Encoding::Signed } else { Encoding::Unsigned }, 1)
            }
            _ => element.clone(),
        };
        let contents = array.contents(self.scope)?;
        let size = element.size() as usize;
        let bytes = |index: u64| contents.chunks(size.max(1)).nth(index as usize);
        let has_rows =
            matches!(element.resolved(), TypeKind::Array { element, .. } if !is_character(element));
        let mut index = 0;
        self.text += "{";
        while index < count && self.shown < self.style.elements {
            self.text += if index == 0 { "" } else { ", " };
            let differs = |&next: &u64| bytes(next) != bytes(index);
            let run = bytes(index).and_then(|_| (index + 1..count).find(differs)).unwrap_or(count) - index;
            let before = self.shown;
            self.shown = if has_rows { before } else { 0 };
            self.part(Ok(array.part(element.clone(), index.wrapping_mul(size as u64))));
            self.shown = if has_rows { self.shown } else { before + 1 };
            if run > REPEAT_THRESHOLD {
                self.text += &format!(" <repeats {run} times>");
                self.shown = self.shown.max(before + REPEAT_THRESHOLD);
            }
            index += if run > REPEAT_THRESHOLD { run } else { 1 };
        }
        self.text += if index < count { "...}" } else { "}" };
        Ok(())
    }

    /// One of Numba's arrays, as nested lists.
    fn rows(&mut self, array: &Array) {
        let Some(axis) = array.axes.first().filter(|axis| axis.length > 0) else {
            let shown = self.shown;
            match array.axes.is_empty() {
                true => self.part(Ok(Value::at(array.element.clone(), array.data))),
                false => self.text += "[]",
            }
            self.shown = shown + 1;
            return;
        };
        self.text += "[";
        for index in 0..axis.length {
            self.text += if index == 0 { "" } else { ", " };
            if self.shown >= self.style.elements || self.text.len() > MAX_TEXT_BYTES {
                self.text += "...";
                break;
            }
            self.rows(&array.at(0, index));
        }
        self.text += "]";
    }

    fn tuple(&mut self, items: Vec<Value>) -> Result<()> {
        let end = if items.len() == 1 { ",)" } else { ")" };
        self.text += "(";
        for (index, item) in items.into_iter().enumerate() {
            self.text += if index == 0 { "" } else { ", " };
            self.shown = 0;
            self.part(Ok(item));
        }
        self.text += end;
        Ok(())
    }

    fn record(&mut self, value: &Value, record: &Record) -> Result<()> {
        let members = record.members()?;
        if members.is_empty() {
            self.text += "{<No data fields>}";
            return Ok(());
        }
        self.text += "{";
        self.indent += 2;
        for (index, member) in members.iter().enumerate() {
            self.separate(index);
            match &member.name {
                Some(name) => self.text += &format!("{name} = "),
                None if member.is_base => self.text += &format!("<{}> = ", member.ty),
                None => {}
            }
            self.shown = 0;
            self.part(value.member(member, self.scope));
        }
        if members.iter().all(|member| member.is_base) {
            self.text += ", <No data fields>";
        }
        self.indent -= 2;
        self.separate(0);
        self.text += "}";
        Ok(())
    }

    fn separate(&mut self, index: usize) {
        self.text += if index == 0 { "" } else { "," };
        match self.style.pretty {
            true => self.text += &format!("\n{:1$}", "", self.indent),
            false => self.text += if index == 0 { "" } else { " " },
        }
    }
}
