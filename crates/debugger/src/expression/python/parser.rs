//! Python's expressions, as far as a kernel has them. What means the same in C becomes C's expression.

use super::Operation;
use crate::expression::lexer::{self, Token};
use crate::expression::{Binary, Expression, Unary};
use crate::scope::Scope;
use crate::value::{Number, Scalar, numba};
use crate::{Error, ExpressionError, Result, Value};

const COMPARISONS: [(&str, Binary); 6] = [
    ("==", Binary::Equal),
    ("!=", Binary::NotEqual),
    ("<", Binary::Less),
    ("<=", Binary::LessOrEqual),
    (">", Binary::Greater),
    (">=", Binary::GreaterOrEqual),
];

/// Between the comparisons and the products, loosest first.
const PRECEDENCE: [&[(&str, Binary)]; 5] = [
    &[("|", Binary::BitOr)],
    &[("^", Binary::BitXor)],
    &[("&", Binary::BitAnd)],
    &[("<<", Binary::ShiftLeft), (">>", Binary::ShiftRight)],
    &[("+", Binary::Add), ("-", Binary::Subtract)],
];

const ASSIGNMENTS: [(&str, Option<Binary>); 4] =
    [("=", None), ("+=", Some(Binary::Add)), ("-=", Some(Binary::Subtract)), ("*=", Some(Binary::Multiply))];

const KEYWORDS: [&str; 9] = ["and", "or", "not", "if", "else", "in", "is", "for", "lambda"];

/// Each level of brackets costs a dozen frames of the parser's.
const MAX_DEPTH: usize = 50;

pub fn parse(text: &str, scope: &Scope) -> Result<Expression> {
    let mut tokens = Vec::new();
    for (offset, token) in lexer::tokens(text)? {
        match token {
            Token::Punctuator(double @ ("::" | "--" | "++")) => {
                tokens.extend([offset, offset + 1].map(|offset| (offset, Token::Punctuator(&double[1..]))));
            }
            token => tokens.push((offset, token)),
        }
    }
    let mut parser = Parser { text, tokens, next: 0, depth: 0, scope };
    let mut expression = parser.tuple()?;
    if let Some((_, operator)) = ASSIGNMENTS.into_iter().find(|(text, _)| parser.eat(text)) {
        expression = Expression::Assign(operator, Box::new([expression, parser.tuple()?]));
    }
    if parser.next < parser.tokens.len() { Err(parser.unexpected()) } else { Ok(expression) }
}

fn binary(operator: Binary, left: Expression, right: Expression) -> Expression {
    Expression::Binary(operator, Box::new([left, right]))
}

/// One of `threadIdx.x` and its kin.
fn coordinate(name: &str, axis: &str) -> Expression {
    Expression::Member(Box::new(Expression::Name(name.to_owned())), axis.to_owned())
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(usize, Token<'a>)>,
    next: usize,
    depth: usize,
    scope: &'a Scope<'a>,
}

impl<'a> Parser<'a> {
    /// Also for `//` and `**`, which the lexer takes for two signs.
    fn length_of(&self, text: &str) -> Option<usize> {
        let (offset, Token::Punctuator(found) | Token::Word(found)) = self.tokens.get(self.next)? else {
            return None;
        };
        match ["//", "**"].into_iter().find(|double| self.text[*offset..].starts_with(double)) {
            Some(double) => (double == text && !self.text[offset + 2..].starts_with('=')).then_some(2),
            None => (*found == text).then_some(1),
        }
    }

    fn eat(&mut self, text: &str) -> bool {
        self.length_of(text).inspect(|length| self.next += length).is_some()
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> Error {
        let offset = self.tokens.get(self.next).map_or(self.text.len(), |(offset, _)| *offset);
        Error::from(ExpressionError::Syntax { rest: self.text[offset..].to_string() })
    }

    fn name(&mut self) -> Result<&'a str> {
        match self.tokens.get(self.next) {
            Some(&(_, Token::Word(word))) if !KEYWORDS.contains(&word) => {
                self.next += 1;
                Ok(word)
            }
            _ => Err(self.unexpected()),
        }
    }

    fn tuple(&mut self) -> Result<Expression> {
        let mut items = vec![self.conditional()?];
        if self.length_of(",").is_none() {
            return Ok(items.remove(0));
        }
        while self.eat(",") && self.next < self.tokens.len() && self.length_of(")").is_none() {
            items.push(self.conditional()?);
        }
        Ok(Expression::Python(Operation::Tuple, items))
    }

    fn conditional(&mut self) -> Result<Expression> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(ExpressionError::TooDeep { limit: MAX_DEPTH }.into());
        }
        let mut value = self.either()?;
        if self.eat("if") {
            let condition = self.either()?;
            self.expect("else")?;
            value = Expression::Conditional(Box::new([condition, value, self.conditional()?]));
        }
        self.depth -= 1;
        Ok(value)
    }

    fn either(&mut self) -> Result<Expression> {
        let mut left = self.both()?;
        while self.eat("or") {
            left = binary(Binary::Or, left, self.both()?);
        }
        Ok(left)
    }

    fn both(&mut self) -> Result<Expression> {
        let mut left = self.comparison()?;
        while self.eat("and") {
            left = binary(Binary::And, left, self.comparison()?);
        }
        Ok(left)
    }

    fn comparison(&mut self) -> Result<Expression> {
        if self.eat("not") {
            return Ok(Expression::Unary(Unary::Not, Box::new(self.comparison()?)));
        }
        let (mut left, mut chain) = (self.binary(0)?, None);
        while let Some((_, operator)) = COMPARISONS.into_iter().find(|(text, _)| self.eat(text)) {
            let right = self.binary(0)?;
            let link = binary(operator, std::mem::replace(&mut left, right.clone()), right);
            chain = Some(chain.into_iter().fold(link, |link, before| binary(Binary::And, before, link)));
        }
        Ok(chain.unwrap_or(left))
    }

    fn binary(&mut self, level: usize) -> Result<Expression> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.product() };
        let mut left = self.binary(level + 1)?;
        while let Some(&(_, operator)) = operators.iter().find(|(text, _)| self.eat(text)) {
            left = binary(operator, left, self.binary(level + 1)?);
        }
        Ok(left)
    }

    fn product(&mut self) -> Result<Expression> {
        let divisions = [("/", Operation::Divide), ("//", Operation::FloorDivide), ("%", Operation::Modulo)];
        let mut left = self.signed()?;
        loop {
            if self.eat("*") {
                left = binary(Binary::Multiply, left, self.signed()?);
            } else if let Some((_, operation)) = divisions.iter().find(|(text, _)| self.eat(text)) {
                left = Expression::Python(operation.clone(), vec![left, self.signed()?]);
            } else {
                return Ok(left);
            }
        }
    }

    fn signed(&mut self) -> Result<Expression> {
        let signs = [("+", Unary::Plus), ("-", Unary::Negate), ("~", Unary::Complement)];
        if let Some((_, operator)) = signs.into_iter().find(|(text, _)| self.eat(text)) {
            return Ok(Expression::Python(Operation::Sign(operator), vec![self.signed()?]));
        }
        let base = self.postfix()?;
        Ok(if self.eat("**") {
            Expression::Python(Operation::Power, vec![base, self.signed()?])
        } else {
            base
        })
    }

    fn postfix(&mut self) -> Result<Expression> {
        let mut operand = self.atom()?;
        loop {
            if self.eat("[") {
                let mut parts = vec![operand, self.index()?];
                while self.eat(",") {
                    parts.push(self.index()?);
                }
                self.expect("]")?;
                operand = Expression::Python(Operation::Subscript, parts);
            } else if self.eat(".") {
                operand = match self.name()? {
                    name @ ("size" | "ndim") => {
                        Expression::Python(Operation::Attribute(name.to_owned()), vec![operand])
                    }
                    name => Expression::Member(Box::new(operand), name.to_owned()),
                };
            } else {
                return Ok(operand);
            }
        }
    }

    /// An expression or a slice.
    fn index(&mut self) -> Result<Expression> {
        let (mut given, mut bounds) = ([false; 3], Vec::new());
        for (position, is_given) in given.iter_mut().enumerate() {
            *is_given = [":", ",", "]"].iter().all(|sign| self.length_of(sign).is_none());
            if *is_given {
                bounds.push(self.conditional()?);
            }
            match position < 2 && self.eat(":") {
                true => {}
                false if position == 0 => return bounds.pop().ok_or_else(|| self.unexpected()),
                false => break,
            }
        }
        Ok(Expression::Python(Operation::Slice(given), bounds))
    }

    fn atom(&mut self) -> Result<Expression> {
        if self.eat("(") {
            let inner = self.tuple()?;
            return self.expect(")").map(|()| inner);
        }
        let token = match self.tokens.get(self.next).map(|(_, token)| token) {
            Some(Token::Literal(value))
                if !self.text[self.tokens[self.next].0..].starts_with(['\'', '"']) =>
            {
                let ty = match value.number(self.scope)? {
                    Number::Float(_) => numba::widened(Scalar::Double),
                    _ => numba::widened(Scalar::required(&value.ty)?),
                };
                Expression::Literal(Value::from_number(ty, value.number(self.scope)?)?)
            }
            Some(Token::History(index)) => Expression::History(*index),
            Some(Token::Convenience(name)) => Expression::Convenience((*name).to_owned()),
            Some(Token::Word(word @ ("True" | "False"))) => {
                Expression::Literal(Value::from_bytes(numba::boolean(), &[u8::from(*word == "True")]))
            }
            _ => return self.named(),
        };
        self.next += 1;
        Ok(token)
    }

    /// A variable, a call, or something of `numba.cuda`'s.
    fn named(&mut self) -> Result<Expression> {
        let mut name = self.name()?;
        while matches!(name, "numba" | "cuda") && !self.scope.is_variable(name) && self.eat(".") {
            name = self.name()?;
        }
        if !self.eat("(") {
            return Ok(Expression::Name(if name == "warpsize" { "warpSize" } else { name }.to_owned()));
        }
        let argument = self.tuple()?;
        self.expect(")")?;
        if !matches!(name, "grid" | "gridsize") {
            return Ok(Expression::Python(Operation::Call(name.to_owned()), vec![argument]));
        }
        let count = match argument {
            Expression::Literal(count) => count.number(self.scope)?.to_integer(),
            _ => 0,
        };
        let along = |axis: &&str| match name {
            "grid" => {
                let first =
                    binary(Binary::Multiply, coordinate("blockIdx", axis), coordinate("blockDim", axis));
                binary(Binary::Add, first, coordinate("threadIdx", axis))
            }
            _ => binary(Binary::Multiply, coordinate("gridDim", axis), coordinate("blockDim", axis)),
        };
        match count {
            1 => Ok(along(&"x")),
            2 | 3 => {
                let axes = ["x", "y", "z"].iter().take(count as usize);
                Ok(Expression::Python(Operation::Tuple, axes.map(along).collect()))
            }
            _ => Err(ExpressionError::Dimensions { name: name.to_string() }.into()),
        }
    }
}
