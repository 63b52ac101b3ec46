//! An instruction's operands (PTX ISA, "Instruction Operands").

use std::collections::HashMap;

use super::{Parsed, Parser, ascii};
use crate::lexer::{Kind, Token};
use crate::{Function, Module, Name, Operand, Variable};

/// The element size of each array in scope, which turns `array[2]` into an offset in bytes.
pub(super) struct ElementSizes<'m> {
    module: &'m Module,
    /// Innermost last.
    scopes: Vec<HashMap<Name, u32>>,
}

fn element_size(variable: &Variable) -> Option<u32> {
    (!variable.dimensions.is_empty()).then(|| variable.ty.size() * variable.vector)
}

impl<'m> ElementSizes<'m> {
    pub fn new(module: &'m Module, function: &Function) -> Self {
        let mut sizes = ElementSizes { module, scopes: vec![HashMap::new()] };
        function.params.iter().chain(&function.returns).for_each(|param| sizes.declare(param));
        sizes
    }

    /// Returns how deep the new scope is.
    pub fn open_scope(&mut self) -> usize {
        self.scopes.push(HashMap::new());
        self.scopes.len() - 1
    }

    /// False if that was the function's own scope.
    pub fn close_scope(&mut self) -> bool {
        self.scopes.pop();
        !self.scopes.is_empty()
    }

    pub fn declare(&mut self, variable: &Variable) {
        if let (Some(size), Some(scope)) = (element_size(variable), self.scopes.last_mut()) {
            scope.insert(variable.name.clone(), size);
        }
    }

    fn of(&self, array: &Name) -> Option<u32> {
        let local = self.scopes.iter().rev().find_map(|scope| scope.get(array).copied());
        local.or_else(|| element_size(&self.module.variables[*self.module.deferred.variables.get(array)?]))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Context<'c> {
    pub sizes: &'c ElementSizes<'c>,
    /// The opcode without its modifiers.
    pub mnemonic: &'c [u8],
}

impl<'a> Parser<'a> {
    /// `first` and the dotted words after it, without any blanks between them.
    pub(super) fn dotted_name(&mut self, first: Token<'a>) -> Name {
        let mut end = first.at.offset + first.text.len();
        while self.token.kind == Kind::Dotted && self.token.at.offset == end {
            end += self.advance().text.len();
        }
        let adjacent = ascii(&self.text[first.at.offset..end]);
        if self.token.kind != Kind::Dotted {
            return Name::new(adjacent);
        }
        let mut name = adjacent.to_owned();
        while self.token.kind == Kind::Dotted {
            name.push_str(ascii(self.advance().text));
        }
        name.into()
    }

    fn selected_name(&mut self) -> Parsed<Name> {
        let first = self.take(Kind::Word, "a name")?;
        Ok(self.dotted_name(first))
    }

    pub(super) fn operand(&mut self, context: Context) -> Parsed<Operand> {
        let first = self.single_operand(context)?;
        if !self.eat("|") {
            return Ok(first);
        }
        self.charge::<Operand>(2)?;
        Ok(Operand::Pair(Box::new([first, self.single_operand(context)?])))
    }

    fn operands_until(&mut self, close: &str, context: Context) -> Parsed<Vec<Operand>> {
        self.advance();
        self.nested(|parser| parser.list_until(close, |parser| parser.operand(context)))
    }

    fn name_follows(&self) -> bool {
        let next = self.peek();
        next.kind == Kind::Word && next.text != b"WARP_SZ"
    }

    fn single_operand(&mut self, context: Context) -> Parsed<Operand> {
        match self.token.text {
            _ if self.at_name() => self.named_operand(context),
            b"[" => self.address(context),
            b"{" => self.operands_until("}", context).map(Operand::Vector),
            b"(" if context.mnemonic == b"call" => self.operands_until(")", context).map(Operand::List),
            b"!" | b"-" if self.name_follows() => {
                let make = if self.advance().text == b"!" { Operand::Not } else { Operand::Negated };
                self.selected_name().map(make)
            }
            _ => self.constant().map(Operand::Literal),
        }
    }

    fn named_operand(&mut self, context: Context) -> Parsed<Operand> {
        let name = self.selected_name()?;
        match self.token.text {
            b"+" | b"-" => Ok(Operand::Offset(name, self.offset()?)),
            b"[" => self.element(name, context),
            _ => Ok(Operand::Name(name)),
        }
    }

    /// `array[2]` or `array[index+2]` (PTX ISA, "Arrays as Operands").
    fn element(&mut self, array: Name, context: Context) -> Parsed<Operand> {
        let Some(size) = context.sizes.of(&array) else {
            // Most likely a comma is missing, as in `ld.u32 %r1 [%rd1]`.
            return Err(self.error(format!("expected `,` or `;` after `{array}`, which is not an array")));
        };
        self.advance();
        let operand = if self.at_name() {
            let index = self.selected_name()?;
            let offset = i32::try_from(self.offset()?).map_err(|_| self.error("the index is too large"))?;
            Operand::Element { array, index, offset }
        } else {
            let offset = self.integer()?.wrapping_mul(size.into()) as i64;
            match context.mnemonic {
                b"mov" | b"cvta" => Operand::Offset(array, offset),
                _ => Operand::Address { base: Some(array), offset },
            }
        };
        self.expect("]").map(|()| operand)
    }

    fn address(&mut self, context: Context) -> Parsed<Operand> {
        self.advance();
        let address = if self.at_name() {
            let base = self.selected_name()?;
            if self.is(",") {
                let mut operands = self.operands_until("]", context)?;
                operands.insert(0, Operand::Name(base));
                return Ok(Operand::Coordinates(operands));
            }
            Operand::Address { base: Some(base), offset: self.offset()? }
        } else {
            Operand::Address { base: None, offset: self.integer()? as i64 }
        };
        self.expect("]")?;
        self.eat(".unified");
        Ok(address)
    }
}
