//! Declarations of variables, registers and parameters, with their initialisers (PTX ISA, "Variables").

use super::{Parsed, Parser, ascii, quoted};
use crate::lexer::Kind;
use crate::{Initial, InitialAddress, Linkage, Literal, Name, Space, Type, Variable};

const MAX_DIMENSIONS: usize = 32;

fn space_named(word: &[u8]) -> Option<Space> {
    Some(match word {
        b".reg" => Space::Reg,
        b".global" | b".tex" => Space::Global,
        b".const" => Space::Const,
        b".shared" => Space::Shared,
        b".local" => Space::Local,
        b".param" => Space::Param,
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn linkage(&mut self) -> Linkage {
        let linkage = match self.token.text {
            b".visible" => Linkage::Visible,
            b".extern" => Linkage::Extern,
            b".weak" => Linkage::Weak,
            b".common" => Linkage::Common,
            _ => return Linkage::Internal,
        };
        self.advance();
        linkage
    }

    pub(super) fn at_declaration(&self) -> bool {
        space_named(self.token.text).is_some() || self.is(".align") || self.is(".attribute")
    }

    /// `.reg .b32 a, b;`
    pub(super) fn declaration(&mut self, linkage: Linkage) -> Parsed<Vec<Variable>> {
        let qualified = self.qualifiers(linkage)?;
        let mut variables = Vec::new();
        self.list(|parser| {
            let mut variable = parser.declarator(qualified.clone())?;
            if parser.eat("=") {
                parser.initializer(&mut variable)?;
            }
            parser.spell_out(variable, &mut variables)
        })?;
        self.expect(";")?;
        Ok(variables)
    }

    /// Only registers stay as `name<count>`. GCC also declares parameters that way.
    fn spell_out(&mut self, variable: Variable, into: &mut Vec<Variable>) -> Parsed<()> {
        let Some(count) = variable.count.filter(|_| variable.space != Space::Reg) else {
            self.charge::<Variable>(1)?;
            into.push(variable);
            return Ok(());
        };
        if !variable.dimensions.is_empty() || !variable.initializer.is_empty() {
            return Err(self.error("a name with `<count>` can't have dimensions or an initialiser"));
        }
        let names = self.numbered::<Variable>(&variable.name, count)?;
        into.extend(names.map(|name| Variable { name, count: None, ..variable.clone() }));
        Ok(())
    }

    /// The names that `stem<count>` stands for, each charged as a `T`.
    pub(super) fn numbered<'s, T>(
        &mut self,
        stem: &'s str,
        count: u32,
    ) -> Parsed<impl Iterator<Item = Name> + use<'s, T>> {
        self.charge::<u8>((count as usize).saturating_mul(size_of::<T>() + stem.len()))?;
        Ok((0..count).map(move |index| smol_str::format_smolstr!("{stem}{index}")))
    }

    /// A parameter list in parentheses, if there is one.
    pub(super) fn parameters(&mut self) -> Parsed<Vec<Variable>> {
        if !self.eat("(") {
            return Ok(Vec::new());
        }
        self.list_until(")", |parser| {
            let qualified = parser.qualifiers(Linkage::Internal)?;
            if !matches!(qualified.space, Space::Param | Space::Reg) {
                return Err(parser.error("a parameter must be in `.param` or `.reg` space"));
            }
            parser.declarator(qualified)
        })
    }

    /// `.attribute(...)`, after the keyword. Tells whether `.managed` is among them.
    pub(super) fn attributes(&mut self) -> Parsed<bool> {
        self.expect("(")?;
        let managed = self.list_until(")", |parser| {
            if parser.eat(".unified") {
                parser.expect("(")?;
                return parser.list_until(")", Self::integer).map(|_| false);
            }
            parser.expect(".managed").map(|()| true)
        })?;
        Ok(managed.contains(&true))
    }

    /// Everything before the name, as a variable that has no name yet.
    fn qualifiers(&mut self, linkage: Linkage) -> Parsed<Variable> {
        let (mut space, mut ty, mut align, mut vector, mut managed) = (None, None, None, 1, false);
        let mut is_texture = false;
        while self.token.kind == Kind::Dotted {
            let token = self.advance();
            match token.text {
                b".align" => align = Some(self.alignment()?),
                b".attribute" => managed |= self.attributes()?,
                b".v2" | b".v4" | b".v8" => vector = u32::from(token.text[2] - b'0'),
                // What follows `.ptr` describes the memory pointed to.
                b".ptr" => {
                    if space_named(self.token.text).is_some() {
                        self.advance();
                    }
                    if self.eat(".align") {
                        self.alignment()?;
                    }
                }
                word => match (space_named(word), Type::from_name(ascii(&word[1..]))) {
                    (named @ Some(_), _) if space.is_none() => (space, is_texture) = (named, word == b".tex"),
                    (_, named @ Some(_)) if ty.is_none() => ty = named,
                    _ => {
                        let message = format!("{} does not belong in this declaration", quoted(word));
                        return Err(self.error_at(token.at.line, message));
                    }
                },
            }
        }
        let space = space.ok_or_else(|| self.expected("a state space such as `.reg` or `.param`"))?;
        let ty = ty.ok_or_else(|| self.expected("a type such as `.b32`"))?;
        Ok(Variable {
            name: Default::default(),
            linkage,
            space,
            ty: if is_texture { Type::Opaque } else { ty },
            vector,
            align,
            dimensions: Vec::new(),
            count: None,
            managed,
            initializer: Vec::new(),
            line: 0,
        })
    }

    fn alignment(&mut self) -> Parsed<u32> {
        let line = self.token.at.line;
        match self.small_integer()? {
            align if align.is_power_of_two() => Ok(align),
            align => Err(self.error_at(line, format!("the alignment {align} is not a power of two"))),
        }
    }

    /// The name, with its `<count>` or its dimensions.
    fn declarator(&mut self, mut variable: Variable) -> Parsed<Variable> {
        variable.line = self.token.at.line;
        variable.name = self.name("a name")?;
        if self.eat("<") {
            variable.count = Some(self.small_integer()?);
            self.expect(">")?;
        }
        while self.eat("[") {
            if variable.dimensions.len() == MAX_DIMENSIONS {
                return Err(self.error(format!("an array may have at most {MAX_DIMENSIONS} dimensions")));
            }
            let open = self.is("]") && variable.dimensions.is_empty();
            variable.dimensions.push(if open { 0 } else { self.integer()? });
            self.expect("]")?;
        }
        if variable.size() > i64::MAX as u64 || variable.dimensions.iter().any(|&n| n > i64::MAX as u64) {
            return Err(self.error_at(variable.line, format!("the size of `{}` is too large", variable.name)));
        }
        Ok(variable)
    }

    fn initializer(&mut self, variable: &mut Variable) -> Parsed<()> {
        if !matches!(variable.space, Space::Global | Space::Const) {
            return Err(self.error("only `.global` and `.const` variables can have an initialiser"));
        }
        if variable.ty == Type::Opaque {
            // A sampler's fields, such as `{ filter_mode = nearest }`.
            return self.skip_block("the initialiser").map(drop);
        }
        let mut extents = variable.dimensions.clone();
        if variable.vector > 1 {
            extents.push(variable.vector.into());
        }
        let is_open = extents.first() == Some(&0);
        if is_open {
            extents[0] = u64::MAX;
        }
        let end = self.elements(&extents, 0, &mut variable.initializer)?;
        if is_open {
            variable.dimensions[0] = end.div_ceil(element_count(&extents[1..]).max(1));
        }
        Ok(())
    }

    /// Reads one value or one list for an array that starts at element `start`. Returns where its
    /// last item ends. As in C, inner braces may be left out.
    fn elements(&mut self, extents: &[u64], start: u64, into: &mut Vec<Initial>) -> Parsed<u64> {
        if !self.eat("{") {
            let missing = usize::try_from(start).unwrap_or(usize::MAX) - into.len();
            self.charge::<Initial>(missing.saturating_add(1))?;
            into.resize(into.len() + missing, Initial::Literal(Literal::Int(0)));
            into.push(self.initial()?);
            return Ok(start + 1);
        }
        let inner = extents.get(1..).unwrap_or_default();
        let (stride, limit) = (element_count(inner), start.saturating_add(element_count(extents)));
        let mut next = start;
        while !self.eat("}") {
            let item_end = next.saturating_add(if self.is("{") { stride } else { 1 });
            if item_end > limit {
                return Err(self.error("the initialiser has more elements than the variable"));
            }
            self.nested(|parser| parser.elements(inner, next, into))?;
            next = item_end;
            if !self.eat(",") && !self.is("}") {
                return Err(self.expected("`,` or `}`"));
            }
        }
        Ok(next)
    }

    fn initial(&mut self) -> Parsed<Initial> {
        if self.at_name() {
            return self.initial_address(None);
        }
        let line = self.token.at.line;
        match self.constant()? {
            Literal::Int(mask) if self.eat("(") => {
                let byte = (0..8).find(|byte| mask == 0xff << (8 * byte));
                let byte =
                    byte.ok_or_else(|| self.error_at(line, "a mask must pick one byte, as 0xFF00 does"))?;
                let masked = if self.at_name() {
                    self.initial_address(Some(byte))?
                } else {
                    Initial::Literal(Literal::Int((self.integer()? & mask) >> (8 * byte)))
                };
                self.expect(")")?;
                Ok(masked)
            }
            literal => Ok(Initial::Literal(literal)),
        }
    }

    fn initial_address(&mut self, byte: Option<u32>) -> Parsed<Initial> {
        self.charge::<InitialAddress>(1)?;
        let mut symbol = self.name("a name")?;
        let mut offset = 0;
        let generic = symbol == "generic" && self.eat("(");
        if generic {
            symbol = self.name("a variable")?;
            offset = self.offset()?;
            self.expect(")")?;
        }
        let offset = offset.wrapping_add(self.offset()?);
        Ok(Initial::Address(Box::new(InitialAddress { symbol, offset, generic, byte })))
    }
}

fn element_count(extents: &[u64]) -> u64 {
    extents.iter().fold(1, |count, &extent| count.saturating_mul(extent))
}
