//! A function's body: scopes, declarations, labels, `.loc`s and instructions.

use super::operands::{Context, ElementSizes};
use super::{MAX_NESTING, Parsed, Parser, name_of};
use crate::lexer::Kind;
use crate::{Body, Function, Instruction, Linkage, Loc, Module, Name, Operand, Position, Statement};

/// Parses from just after the body's opening brace.
pub(crate) fn body(parser: &mut Parser, module: &Module, function: &Function) -> Parsed<Body> {
    let mut statements = Vec::new();
    let mut sizes = ElementSizes::new(module, function);
    let mut unused_bytes = 0;
    loop {
        parser.charge::<Statement>(1)?;
        if parser.token.kind == Kind::Word || parser.is("@") {
            let mut statement = parser.instruction_or_label(&sizes)?;
            if let Some(Statement::Instruction(instruction)) = &mut statement {
                instruction.unused_bytes = std::mem::take(&mut unused_bytes);
            }
            statements.extend(statement);
        } else if parser.eat(".loc") {
            statements.push(Statement::Loc(parser.loc()?));
        } else if parser.is("{") {
            if sizes.open_scope() > MAX_NESTING {
                return Err(parser.too_deep());
            }
            parser.advance();
            statements.push(Statement::Open);
        } else if parser.eat("}") {
            if !sizes.close_scope() {
                return Ok(Body { statements });
            }
            statements.push(Statement::Close);
        } else if parser.eat(".pragma") {
            unused_bytes = parser.pragma()?.map_or(unused_bytes, |used| !used);
        } else if parser.eat(".file") {
            parser.file()?;
        } else if parser.eat(".target") {
            parser.targets()?;
        } else if !parser.eat(";") {
            let linkage = parser.linkage();
            if !parser.at_declaration() {
                let is_bare = linkage == Linkage::Internal;
                return Err(parser.expected(if is_bare {
                    "an instruction or a declaration"
                } else {
                    "a variable"
                }));
            }
            for variable in parser.declaration(linkage)? {
                sizes.declare(&variable);
                statements.push(Statement::Declare(Box::new(variable)));
            }
        }
    }
}

impl Parser<'_> {
    /// `None` for a label that only describes the targets of an indirect call.
    fn instruction_or_label(&mut self, sizes: &ElementSizes) -> Parsed<Option<Statement>> {
        let guard = if !self.eat("@") {
            None
        } else if self.eat("!") {
            Some(Operand::Not(self.name("a predicate")?))
        } else {
            Some(Operand::Name(self.name("a predicate")?))
        };
        let first = self.take(Kind::Word, "an instruction")?;
        if guard.is_none() && self.eat(":") {
            return self.labelled(name_of(first));
        }
        let opcode = self.dotted_name(first);
        let context = Context { sizes, mnemonic: first.text };
        let operands = self.list_until(";", |parser| parser.operand(context))?;
        let line = first.at.line;
        Ok(Some(Statement::Instruction(Instruction { guard, opcode, operands, line, unused_bytes: 0 })))
    }

    fn labelled(&mut self, name: Name) -> Parsed<Option<Statement>> {
        if self.eat(".branchtargets") {
            let mut targets = Vec::new();
            self.list_until(";", |parser| parser.branch_target(&mut targets))?;
            Ok(Some(Statement::BranchTargets { name, targets }))
        } else if self.eat(".calltargets") {
            self.list_until(";", |parser| parser.name("a function's name"))?;
            Ok(None)
        } else if self.eat(".callprototype") {
            self.parameters()?;
            self.name("`_`")?;
            self.parameters()?;
            self.tuning()?;
            self.expect(";")?;
            Ok(None)
        } else {
            Ok(Some(Statement::Label(name)))
        }
    }

    /// `label`, or `L<3>` for `L0, L1, L2`.
    fn branch_target(&mut self, targets: &mut Vec<Name>) -> Parsed<()> {
        let label = self.name("a label")?;
        if !self.eat("<") {
            targets.push(label);
            return Ok(());
        }
        let count = self.small_integer()?;
        targets.extend(self.numbered::<Name>(&label, count)?);
        self.expect(">")
    }

    /// What follows `.loc`.
    pub(super) fn loc(&mut self) -> Parsed<Loc> {
        let mut loc = Loc { position: self.position()?, function_name: None, inlined_at: None };
        while self.eat(",") {
            if self.eat("function_name") {
                let label = name_of(self.symbol()?);
                loc.function_name = Some((label, self.offset()? as u64));
            } else if self.eat("inlined_at") {
                loc.inlined_at = Some(self.position()?);
            } else {
                return Err(self.expected("`function_name` or `inlined_at`"));
            }
        }
        Ok(loc)
    }

    fn position(&mut self) -> Parsed<Position> {
        Ok(Position {
            file: self.small_integer()?,
            line: self.small_integer()?,
            column: self.small_integer()?,
        })
    }
}
