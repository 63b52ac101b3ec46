//! A precedence parser for C expressions, with GDB's `@` and `{type}`.

use debuginfo::{Type, TypeKind};

use super::lexer::{self, Token};
use super::{Binary, Expression, Unary, opencl, type_names, vectors};
use crate::scope::Scope;
use crate::value::{Number, Scalar, builtin};
use crate::{Error, ExpressionError, Language, Result, Value};

/// Loosest first. `None` is `@`, which GDB puts between the shifts and addition.
const PRECEDENCE: [&[(&str, Option<Binary>)]; 11] = [
    &[("||", Some(Binary::Or))],
    &[("&&", Some(Binary::And))],
    &[("|", Some(Binary::BitOr))],
    &[("^", Some(Binary::BitXor))],
    &[("&", Some(Binary::BitAnd))],
    &[("==", Some(Binary::Equal)), ("!=", Some(Binary::NotEqual))],
    &[
        ("<", Some(Binary::Less)),
        ("<=", Some(Binary::LessOrEqual)),
        (">", Some(Binary::Greater)),
        (">=", Some(Binary::GreaterOrEqual)),
    ],
    &[("<<", Some(Binary::ShiftLeft)), (">>", Some(Binary::ShiftRight))],
    &[("@", None)],
    &[("+", Some(Binary::Add)), ("-", Some(Binary::Subtract))],
    &[("*", Some(Binary::Multiply)), ("/", Some(Binary::Divide)), ("%", Some(Binary::Remainder))],
];

const PREFIXES: [(&str, Unary); 6] = [
    ("+", Unary::Plus),
    ("-", Unary::Negate),
    ("~", Unary::Complement),
    ("!", Unary::Not),
    ("*", Unary::Dereference),
    ("&", Unary::AddressOf),
];

const ASSIGNMENTS: [(&str, Option<Binary>); 11] = [
    ("=", None),
    ("+=", Some(Binary::Add)),
    ("-=", Some(Binary::Subtract)),
    ("*=", Some(Binary::Multiply)),
    ("/=", Some(Binary::Divide)),
    ("%=", Some(Binary::Remainder)),
    ("&=", Some(Binary::BitAnd)),
    ("|=", Some(Binary::BitOr)),
    ("^=", Some(Binary::BitXor)),
    ("<<=", Some(Binary::ShiftLeft)),
    (">>=", Some(Binary::ShiftRight)),
];

const INCREMENTS: [(&str, Binary); 2] = [("++", Binary::Add), ("--", Binary::Subtract)];

/// OpenCL's, which say nothing that a generic address doesn't.
const ADDRESS_SPACES: [&str; 5] = ["global", "local", "constant", "private", "generic"];

/// In the language of the scope's code.
pub(crate) fn parse(text: &str, scope: &Scope) -> Result<Expression> {
    parse_in(text, scope, scope.language())
}

pub(crate) fn parse_in(text: &str, scope: &Scope, language: Language) -> Result<Expression> {
    let text = &lexer::respelled(text, language)?;
    if language == Language::Python {
        return super::python::parse(text, scope);
    }
    let mut parser = Parser { text, tokens: lexer::tokens(text)?, next: 0, scope, language };
    let expression = parser.comma()?;
    if parser.next < parser.tokens.len() { Err(parser.unexpected()) } else { Ok(expression) }
}

/// The type, if the whole text names one.
pub(crate) fn parse_type(text: &str, scope: &Scope, language: Language) -> Result<Option<Type>> {
    if language == Language::Python {
        return Ok(None);
    }
    let text = &lexer::respelled(text, language)?;
    let mut parser = Parser { text, tokens: lexer::tokens(text)?, next: 0, scope, language };
    Ok(parser.type_name()?.filter(|_| parser.next == parser.tokens.len()))
}

impl Binary {
    pub(super) fn sign(self) -> &'static str {
        PRECEDENCE
            .into_iter()
            .flatten()
            .find(|(_, operator)| *operator == Some(self))
            .map_or("", |(sign, _)| sign)
    }
}

impl Unary {
    pub(super) fn sign(self) -> &'static str {
        PREFIXES.into_iter().find(|(_, operator)| *operator == self).map_or("", |(sign, _)| sign)
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(usize, Token<'a>)>,
    next: usize,
    scope: &'a Scope<'a>,
    language: Language,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<&Token<'a>> {
        self.tokens.get(self.next).map(|(_, token)| token)
    }

    fn offset(&self) -> usize {
        self.tokens.get(self.next).map_or(self.text.len(), |(offset, _)| *offset)
    }

    fn is(&self, text: &str) -> bool {
        matches!(self.peek(), Some(Token::Punctuator(found) | Token::Word(found)) if *found == text)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.is(text);
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn word_if(&mut self, wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
        let &Token::Word(word) = self.peek()? else { return None };
        wanted(word).then(|| self.next += 1).map(|()| word)
    }

    fn unexpected(&self) -> Error {
        Error::from(ExpressionError::Syntax { rest: self.text[self.offset()..].to_string() })
    }

    fn comma(&mut self) -> Result<Expression> {
        let mut left = self.assignment()?;
        while self.eat(",") {
            left = Expression::Comma(Box::new([left, self.assignment()?]));
        }
        Ok(left)
    }

    fn assignment(&mut self) -> Result<Expression> {
        let target = self.conditional()?;
        Ok(match ASSIGNMENTS.into_iter().find(|(text, _)| self.eat(text)) {
            Some((_, operator)) => Expression::Assign(operator, Box::new([target, self.assignment()?])),
            None => target,
        })
    }

    /// Arguments or initialisers, after their opening bracket.
    fn list(&mut self, close: &str) -> Result<Vec<Expression>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(self.assignment()?);
        }
        Ok(items)
    }

    fn increment(&mut self) -> Option<Binary> {
        INCREMENTS.into_iter().find(|(text, _)| self.eat(text)).map(|(_, operator)| operator)
    }

    fn conditional(&mut self) -> Result<Expression> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.comma()?;
        self.expect(":")?;
        Ok(Expression::Conditional(Box::new([condition, then, self.conditional()?])))
    }

    fn binary(&mut self, loosest: usize) -> Result<Expression> {
        let mut left = self.unary()?;
        while let Some((level, operator)) =
            PRECEDENCE.iter().enumerate().skip(loosest).find_map(|(level, operators)| {
                operators.iter().find(|(text, _)| self.is(text)).map(|&(_, operator)| (level, operator))
            })
        {
            self.next += 1;
            let operands = Box::new([left, self.binary(level + 1)?]);
            left = match operator {
                Some(operator) => Expression::Binary(operator, operands),
                None => Expression::Repeat(operands),
            };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expression> {
        if let Some((_, operator)) = PREFIXES.into_iter().find(|(text, _)| self.eat(text)) {
            return Ok(Expression::Unary(operator, Box::new(self.unary()?)));
        }
        if let Some(operator) = self.increment() {
            return Ok(Expression::Increment { operator, is_prefix: true, target: Box::new(self.unary()?) });
        }
        if self.eat("sizeof") {
            let operand = match self.enclosed_type("(", ")")? {
                Some(ty) => Expression::Literal(Value::unavailable(ty)),
                None => self.unary()?,
            };
            return Ok(Expression::Unary(Unary::SizeOf, Box::new(operand)));
        }
        if let Some(ty) = self.enclosed_type("(", ")")? {
            let items = match () {
                _ if self.eat("{") => self.list("}")?,
                _ if vectors::shape(&ty).is_some() && self.eat("(") => self.list(")")?,
                _ => return Ok(Expression::Cast(ty, Box::new(self.unary()?))),
            };
            return self.postfix(Expression::List(Some(ty), items));
        }
        if let Some(ty) = self.enclosed_type("{", "}")? {
            let pointer = Expression::Cast(ty.pointer(), Box::new(self.unary()?));
            return Ok(Expression::Unary(Unary::Dereference, Box::new(pointer)));
        }
        let primary = self.primary()?;
        self.postfix(primary)
    }

    fn postfix(&mut self, mut operand: Expression) -> Result<Expression> {
        loop {
            if self.eat("[") {
                operand = self.subscript(operand)?;
            } else if self.eat(".") || self.eat("->") {
                let name = self.callable_name(true).ok_or_else(|| self.unexpected())?;
                operand = Expression::Member(Box::new(operand), name);
            } else if self.eat("(") {
                operand = Expression::Call(Box::new(operand), self.list(")")?);
            } else if let Some(operator) = self.increment() {
                operand = Expression::Increment { operator, is_prefix: false, target: Box::new(operand) };
            } else {
                return Ok(operand);
            }
        }
    }

    /// After the bracket: an index, or OpenMP's array section `[first:length]`.
    fn subscript(&mut self, base: Expression) -> Result<Expression> {
        let zero =
            || Expression::Literal(Value::from_bytes(crate::value::builtin::integer(4, true), &[0; 4]));
        let element = Expression::Index(Box::new([base, if self.is(":") { zero() } else { self.comma()? }]));
        if !self.eat(":") {
            return self.expect("]").map(|()| element);
        }
        if self.is("]") {
            return Err(ExpressionError::SectionWithoutLength.into());
        }
        let section = Expression::Repeat(Box::new([element, self.comma()?]));
        self.expect("]")?;
        if self.is("[") { Err(ExpressionError::InnerSection.into()) } else { Ok(section) }
    }

    fn primary(&mut self) -> Result<Expression> {
        let token = match self.peek() {
            Some(Token::Literal(value)) => Expression::Literal(value.clone()),
            Some(Token::History(index)) => Expression::History(*index),
            Some(Token::Convenience(name)) => Expression::Convenience((*name).to_owned()),
            Some(Token::Word(word @ ("true" | "false"))) => {
                Expression::Literal(Value::from_bool(*word == "true"))
            }
            Some(Token::Word("nullptr" | "NULL")) => Expression::Literal(Value::from_number(
                Type::from(TypeKind::Void).pointer(),
                Number::Signed(0),
            )?),
            Some(Token::Punctuator("(")) => return self.parenthesized(),
            Some(Token::Punctuator("{")) => {
                self.next += 1;
                return Ok(Expression::List(None, self.list("}")?));
            }
            _ => return self.named(),
        };
        self.next += 1;
        Ok(token)
    }

    fn parenthesized(&mut self) -> Result<Expression> {
        self.expect("(")?;
        let inner = self.comma()?;
        self.expect(")")?;
        Ok(inner)
    }

    /// A name, or a cast in one of C++'s spellings.
    fn named(&mut self) -> Result<Expression> {
        let start = self.next;
        let cast =
            match self.word_if(|word| matches!(word, "static_cast" | "reinterpret_cast" | "const_cast")) {
                Some(_) => Some(self.enclosed_type("<", ">")?.ok_or_else(|| self.unexpected())?),
                None if matches!(self.peek(), Some(Token::Word(word)) if type_names::is_specifier(word)) => {
                    self.base_type()?
                }
                None => None,
            };
        if let Some(ty) = cast {
            return Ok(Expression::Cast(ty, Box::new(self.parenthesized()?)));
        }
        let name = self.callable_name(false).ok_or_else(|| self.unexpected())?;
        if self.is("(") || self.is("{") {
            let end = std::mem::replace(&mut self.next, start);
            match self.base_type()?.filter(|_| self.next == end) {
                Some(ty) if self.eat("{") => return Ok(Expression::List(Some(ty), self.list("}")?)),
                Some(ty) if vectors::shape(&ty).is_some() && self.eat("(") => {
                    return Ok(Expression::List(Some(ty), self.list(")")?));
                }
                Some(ty) if Scalar::of(&ty).is_none() => {
                    return Err(ExpressionError::Constructor { name: name.to_string() }.into());
                }
                Some(ty) => return Ok(Expression::Cast(ty, Box::new(self.parenthesized()?))),
                None => self.next = end,
            }
        }
        Ok(Expression::Name(name))
    }

    /// A name with any template arguments. After a variable or a member, `<` is mostly a comparison.
    fn callable_name(&mut self, is_member: bool) -> Option<String> {
        let mut name = self.qualified_name()?;
        while self.is("<") && self.language == Language::Cpp && (is_member || !self.scope.is_variable(&name))
        {
            let (start, arguments) = (self.next, self.template_arguments());
            let is_comparison = is_member && ["&&", "||", "?"].iter().any(|sign| arguments.contains(sign));
            let goes_on =
                self.is("(") || (!is_member && (self.is("::") || self.is("{") || self.peek().is_none()));
            if is_comparison || !goes_on || !arguments.ends_with('>') {
                self.next = start;
                break;
            }
            name += arguments;
            if self.is("::") {
                name += &self.qualified_name()?;
            }
        }
        Some(name)
    }

    fn qualified_name(&mut self) -> Option<String> {
        let mut name = String::from(if self.eat("::") { "::" } else { "" });
        loop {
            name += self.word_if(|_| true)?;
            if !self.eat("::") {
                return Some(name);
            }
            name += "::";
        }
    }

    /// Consumes nothing unless a type is there, between these brackets.
    fn enclosed_type(&mut self, open: &str, close: &str) -> Result<Option<Type>> {
        let start = self.next;
        let ty = if self.eat(open) { self.type_name()?.filter(|_| self.eat(close)) } else { None };
        if ty.is_none() {
            self.next = start;
        }
        Ok(ty)
    }

    fn type_name(&mut self) -> Result<Option<Type>> {
        let qualifiers = self.qualifiers();
        let Some(base) = self.base_type()? else { return Ok(None) };
        let base = qualify(base, qualifiers.into_iter().chain(self.qualifiers()));
        let element = self.indirections(base);
        // In `int (*)[3]` the stars apply last.
        let stars = self.next + 1;
        let is_nested = self.eat("(");
        if is_nested {
            self.indirections(element.clone());
            if self.next == stars || !self.eat(")") {
                return Ok(None);
            }
        }
        let mut counts = Vec::new();
        while self.eat("[") {
            let Some(Token::Literal(count)) = self.peek() else { return Err(self.unexpected()) };
            counts.push(count.number(self.scope)?.to_integer() as u64);
            self.next += 1;
            self.expect("]")?;
        }
        let mut ty = counts.into_iter().rev().fold(element, |element, count| element.array(count));
        if is_nested {
            let end = std::mem::replace(&mut self.next, stars);
            ty = self.indirections(ty);
            self.next = end;
        }
        Ok(Some(ty))
    }

    fn indirections(&mut self, mut ty: Type) -> Type {
        while self.eat("*") {
            ty = qualify(ty.pointer(), self.qualifiers());
        }
        if self.eat("&") { TypeKind::Reference { target: ty, is_rvalue: false }.into() } else { ty }
    }

    fn qualifiers(&mut self) -> Vec<&'static str> {
        let is_opencl = self.language == Language::OpenCl;
        let is_space =
            |word: &str| is_opencl && ADDRESS_SPACES.contains(&word.strip_prefix("__").unwrap_or(word));
        let next = || {
            self.word_if(is_space);
            ["const", "volatile"].into_iter().find(|qualifier| self.eat(qualifier))
        };
        std::iter::from_fn(next).collect()
    }

    fn base_type(&mut self) -> Result<Option<Type>> {
        let specifiers: Vec<_> = std::iter::from_fn(|| self.word_if(type_names::is_specifier)).collect();
        if !specifiers.is_empty() {
            return type_names::from_specifiers(&specifiers).map(Some).ok_or_else(|| self.unexpected());
        }
        let keyword = self.word_if(|word| matches!(word, "struct" | "class" | "union" | "enum"));
        let Some(mut name) = self.qualified_name() else { return Ok(None) };
        if keyword.is_none() && self.scope.is_variable(&name) {
            return Ok(None);
        }
        name += self.template_arguments();
        let built_in = opencl::named_type(&name).filter(|_| self.language == Language::OpenCl);
        let ty = built_in.or(self.scope.named_type(&name)?).or_else(|| type_names::well_known(&name));
        match keyword {
            Some(keyword) if ty.is_none() => {
                Err(ExpressionError::NoType { keyword: keyword.to_string(), name: name.to_string() }.into())
            }
            _ => Ok(ty.or_else(|| (name == "dim3").then(|| builtin::triple("dim3")))),
        }
    }

    /// The text from a `<` to its `>`, or nothing.
    fn template_arguments(&mut self) -> &'a str {
        let start = self.offset();
        let mut depth = 0;
        while (depth > 0 || self.is("<")) && self.peek().is_some() {
            depth += i32::from(self.is("<")) - i32::from(self.is(">")) - 2 * i32::from(self.is(">>"));
            self.next += 1;
        }
        self.text[start..self.offset()].trim_end()
    }
}

fn qualify(ty: Type, qualifiers: impl IntoIterator<Item = &'static str>) -> Type {
    qualifiers.into_iter().fold(ty, |target, qualifier| TypeKind::Qualified { qualifier, target }.into())
}
