//! Finds the accesses of unoptimised code that index an array in a structure.
//!
//! Such code makes an address in steps: a variable or a typed pointer, then each member's offset, then each index
//! times the size of its elements. So following a function's statements in order tells which array an index is
//! for. Casts leave no trace in the code, so a line must also subscript that array in the source, as often.

mod constants;
mod layout;
mod subscripts;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use debuginfo::{DebugInfo, Function, Type, TypeKind};
use ptx::{Instruction, Literal, Name, Operand, Statement};

use crate::description::{destinations, mnemonic};
use layout::MemberArray;
use subscripts::Line;

/// One register may have several types, through casts and unions.
const MOST_VIEWS: usize = 8;

/// Gives a source file's lines.
pub type SourceLines<'a> = &'a dyn Fn(&str) -> Option<Arc<[String]>>;

/// An address that must lie in an array of a structure.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemberBound {
    pub name: String,
    pub size: u32,
    /// The address's offset in the array is the sum of these registers and `offset`.
    pub terms: Vec<Name>,
    pub offset: i32,
    pub usage: AddressUse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressUse {
    Accessed,
    /// The statement stores it as an argument, for a callee that will access it.
    Passed,
    /// The same for a reference that is returned. A caller may want that for the array's end.
    Returned,
}

/// An array that an address has been indexed in.
#[derive(Clone)]
struct Indexing {
    name: String,
    size: u64,
    /// These two are offsets as `View::offset` is. The element is the one that the last index chose.
    start: i64,
    element: Range<i64>,
    terms: Vec<Name>,
    /// The one that added the first index.
    statement: usize,
}

/// Where an address is in an object, with every index that is not a constant taken as 0.
#[derive(Clone)]
struct View {
    ty: Type,
    offset: i64,
    /// Whether the object may be one of an array's.
    has_neighbours: bool,
    indexings: Vec<Indexing>,
}

impl View {
    fn of(ty: Type, has_neighbours: bool) -> View {
        View { ty, offset: 0, has_neighbours, indexings: Vec::new() }
    }

    fn moved(self, bytes: i64) -> View {
        View { offset: self.offset.wrapping_add(bytes), ..self }
    }

    fn offset_in_type(&self) -> u64 {
        let size = i64::try_from(self.ty.size()).ok().filter(|&size| size > 0 && self.has_neighbours);
        size.map_or(self.offset, |size| self.offset.rem_euclid(size)).cast_unsigned()
    }

    /// `None` if no array here has such elements, so that the address has been through a cast.
    fn indexed(mut self, (term, stride): (&Name, u64), statement: usize) -> Option<View> {
        let at = self.offset_in_type();
        if self.has_neighbours && stride == self.ty.size() && at == 0 {
            return Some(self);
        }
        let arrays = layout::arrays_at(&self.ty, at, stride);
        let Some(MemberArray { name, start, size }) = arrays.into_iter().next()? else { return Some(self) };
        let start = self.offset.wrapping_sub((at - start).cast_signed());
        let element = self.offset..self.offset.saturating_add_unsigned(stride);
        match self.indexings.last_mut().filter(|it| (it.start, it.size, &it.name) == (start, size, &name)) {
            // An index that is added to a pointer to an element may bring it back from the array's end.
            Some(row) if row.element.end - row.element.start <= element.end - element.start => return None,
            Some(row) => {
                row.element = element;
                row.terms.push(term.clone());
            }
            None => self.indexings.push(Indexing {
                name,
                size,
                start,
                element,
                terms: vec![term.clone()],
                statement,
            }),
        }
        Some(self)
    }
}

/// What a function's variables say of its addresses.
#[derive(Default)]
struct Declared {
    /// By register or symbol.
    named: HashMap<Name, Vec<View>>,
    /// By their offsets. Variables of different scopes may share a place.
    frame: BTreeMap<i64, Vec<Type>>,
}

struct Walk<'a> {
    info: &'a Members<'a>,
    statements: &'a [Statement],
    writes: HashMap<&'a Name, u32>,
    declared: Declared,
    /// What has been worked out for registers. `unsettled` has those among them that are written again.
    views: HashMap<&'a Name, Vec<View>>,
    unsettled: Vec<&'a Name>,
    strides: HashMap<&'a Name, u64>,
    /// The statements that add a first index, each with its array.
    indexed: BTreeSet<(usize, String)>,
    /// The statement that uses each address, and the one that indexed it.
    found: Vec<(usize, usize, MemberBound)>,
    /// Each load and store, with each view of its address.
    accesses: Vec<(usize, View)>,
}

impl<'a> Walk<'a> {
    fn views(&self, name: &Name) -> Vec<View> {
        self.moved(name, 0)
    }

    /// Of the address so many bytes on from a register's or a symbol's.
    fn moved(&self, name: &Name, bytes: i64) -> Vec<View> {
        let Declared { named, frame } = &self.declared;
        if name == "%SP" || name == "%SPL" {
            let Some((start, types)) = frame.range(..=bytes).next_back() else { return Vec::new() };
            return types
                .iter()
                .take(MOST_VIEWS)
                .map(|ty| View::of(ty.clone(), false).moved(bytes - start))
                .collect();
        }
        let global = || self.info.global_types().get(name).map(|ty| View::of(ty.clone(), false));
        let own = self.views.get(name).into_iter().chain(named.get(name)).flatten().cloned();
        let all = own.chain((!name.starts_with('%')).then(global).flatten());
        all.take(MOST_VIEWS).map(|view| view.moved(bytes)).collect()
    }

    fn sum(&mut self, a: &'a Name, b: &'a Name, statement: usize) -> Vec<View> {
        let mut all = Vec::new();
        for (pointer, term) in
            [(a, b), (b, a)].into_iter().filter(|(_, term)| self.writes.get(term) == Some(&1))
        {
            let stride = self.strides.get(term).copied().unwrap_or(1);
            all.extend(
                self.views(pointer).into_iter().filter_map(|view| view.indexed((term, stride), statement)),
            );
        }
        let new = all.iter().flat_map(|view| &view.indexings).filter(|it| it.statement == statement);
        self.indexed.extend(new.map(|it| (statement, it.name.clone())));
        all
    }

    fn note_use(&mut self, statement: usize, views: &[View], usage: AddressUse) {
        for (view, indexing) in views.iter().flat_map(|view| view.indexings.iter().map(move |it| (view, it)))
        {
            let Indexing { name, size, start, element, terms, .. } = indexing.clone();
            if let (true, Ok(size @ ..0x8000_0000), Ok(offset)) = (
                element.contains(&view.offset),
                u32::try_from(size),
                i32::try_from(view.offset.wrapping_sub(start)),
            ) {
                self.found.push((
                    statement,
                    indexing.statement,
                    MemberBound { name, size, terms, offset, usage },
                ));
            }
        }
    }

    /// The callee's number, and the list of arguments, of a call to a function of this module.
    fn callee(&self, call: &'a Instruction) -> Option<(usize, &'a [Operand])> {
        let at = call.operands.iter().position(|operand| matches!(operand, Operand::Name(_)))?;
        let (Operand::Name(name), rest) = (&call.operands[at], call.operands.get(at + 1)) else {
            return None;
        };
        let arguments = if let Some(Operand::List(arguments)) = rest { &arguments[..] } else { &[] };
        Some((*self.info.function_numbers().get(name)?, arguments))
    }

    /// Whether the next call takes this argument for something that it accesses.
    fn is_accessed_by_callee(&self, statement: usize, argument: &Name) -> Option<bool> {
        let call = self.statements[statement..].iter().find_map(|statement| match statement {
            Statement::Instruction(it) if mnemonic(it) == "call" => Some(it),
            _ => None,
        })?;
        let (callee, arguments) = self.callee(call)?;
        let from_end =
            arguments.iter().rev().position(|it| matches!(it, Operand::Name(it) if it == argument))?;
        let name = debuginfo::qualified_name(&self.info.module.functions[callee].name);
        let own = name.split('<').next()?.rsplit("::").next()?;
        if own.starts_with("atomic") || own.starts_with("__ld") || own.starts_with("__st") && own.len() == 6 {
            return Some(from_end + 1 == arguments.len());
        }
        let signature = self.info.dwarf.signature(callee).ok()??;
        Some(match signature.parameters.iter().rev().nth(from_end) {
            Some(ty) => matches!(ty.resolved(), TypeKind::Reference { .. }) && !own.contains("addressof"),
            None => signature.object.is_some() && from_end == signature.parameters.len(),
        })
    }

    /// What the instruction's first operand holds afterwards.
    fn follow(
        &mut self,
        statement: usize,
        instruction: &'a Instruction,
        returns_reference: bool,
    ) -> Vec<View> {
        let address = instruction.operands.iter().find_map(|operand| match operand {
            Operand::Address { base: Some(base), offset } => Some(self.moved(base, *offset)),
            _ => None,
        });
        let address = address.unwrap_or_default();
        let mnemonic = mnemonic(instruction);
        if matches!(mnemonic, "ld" | "st" | "atom" | "red") {
            self.note_use(statement, &address, AddressUse::Accessed);
            self.accesses.extend(address.iter().map(|view| (statement, view.clone())));
        }
        match (mnemonic, &instruction.operands[..]) {
            ("mov" | "cvt" | "cvta", [_, Operand::Name(from)]) => return self.views(from),
            ("add", [_, Operand::Name(a), Operand::Literal(Literal::Int(b))]) => {
                return self.moved(a, b.cast_signed());
            }
            ("add", [_, Operand::Name(a), Operand::Name(b)]) => return self.sum(a, b, statement),
            ("shl" | "mul", [Operand::Name(to), _, Operand::Literal(Literal::Int(by))]) => {
                self.strides.insert(to, if mnemonic == "shl" { 1 << (by % 64) } else { *by });
            }
            ("ld", [Operand::Name(_), _]) if instruction.opcode.ends_with("64") => {
                let targets =
                    address.iter().flat_map(|view| layout::targets_at(&view.ty, view.offset_in_type()));
                return targets.map(|ty| View::of(ty, true)).collect();
            }
            ("st", [Operand::Address { base: Some(to), offset: 0 }, Operand::Name(value)])
                if instruction.opcode.starts_with("st.param") && instruction.opcode.ends_with("64") =>
            {
                let views = self.views(value);
                if to.starts_with("func_retval") {
                    self.note_use(
                        statement,
                        if returns_reference { &views } else { &[] },
                        AddressUse::Returned,
                    );
                } else if views.iter().any(|view| !view.indexings.is_empty())
                    && self.is_accessed_by_callee(statement, to) == Some(true)
                {
                    self.note_use(statement, &views, AddressUse::Passed);
                }
            }
            ("call", [Operand::List(_), ..]) => {
                let result = self.callee(instruction).and_then(|(callee, _)| self.info.result_type(callee));
                return Vec::from_iter(result.filter(layout::leads_on).map(|ty| View::of(ty, false)));
            }
            _ => {}
        }
        Vec::new()
    }

    fn run(&mut self, returns_reference: bool) {
        for (index, statement) in self.statements.iter().enumerate() {
            match statement {
                // Code may jump to any label but those that mark places for DWARF.
                Statement::Label(name) if !name.contains("tmp") && !name.contains("func_") => {
                    self.unsettled.drain(..).for_each(|name| _ = self.views.remove(name));
                }
                Statement::Instruction(instruction) => {
                    let views = self.follow(index, instruction, returns_reference);
                    for name in destinations(instruction) {
                        self.views.remove(name);
                        if instruction.guard.is_none() && !views.is_empty() {
                            self.views.insert(name, views.clone());
                            self.unsettled.extend((self.writes[name] > 1).then_some(name));
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

fn declared_views(function: &Function) -> Declared {
    let Declared { mut named, mut frame } = Declared::default();
    let depot = function.depot();
    for (variable, locations) in
        function.all_locations(|variable| variable.ty().is_ok_and(|ty| layout::leads_on(&ty)))
    {
        let Ok(ty) = variable.ty() else { continue };
        for location in locations {
            match (location.as_register(), location.as_symbol()) {
                (Some(register), _) => {
                    let view = layout::target_of(&ty).map(|target| View::of(target, true));
                    named.entry(register.clone()).or_default().extend(view);
                }
                (_, Some((symbol, offset))) if Some(symbol) == depot => {
                    frame.entry(offset.cast_signed()).or_default().push(ty.clone())
                }
                (_, Some((symbol, 0))) => {
                    named.entry(symbol.clone()).or_default().push(View::of(ty.clone(), false))
                }
                _ => {}
            }
        }
    }
    Declared { named, frame }
}

/// What is kept for one module.
#[derive(Default)]
pub struct Tables {
    function_numbers: OnceLock<HashMap<Name, usize>>,
    global_types: OnceLock<HashMap<Name, Type>>,
}

/// One module, with what DWARF says of it.
pub struct Members<'a> {
    pub module: &'a ptx::Module,
    pub dwarf: &'a DebugInfo,
    pub tables: &'a Tables,
}

impl Members<'_> {
    /// By statement, the outermost array first. It is empty without DWARF, and for lines that can't be read.
    pub fn member_bounds(&self, index: usize, source: SourceLines) -> HashMap<usize, Vec<MemberBound>> {
        let mut bounds = HashMap::<usize, Vec<MemberBound>>::new();
        let Ok(Some(body)) = self.module.body(index) else { return bounds };
        let instructions = body.statements.iter().filter_map(|statement| match statement {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        });
        let is_access = |it: &Instruction| {
            matches!(mnemonic(it), "ld" | "st" | "atom" | "red") && !it.opcode.contains(".param")
        };
        let may_index =
            |it: &Instruction| is_access(it) || mnemonic(it) == "add" && it.opcode.ends_with("64");
        let function =
            instructions.clone().any(may_index).then(|| self.dwarf.function(index).ok().flatten()).flatten();
        let Some(function) = function else { return bounds };
        let declared = declared_views(function);
        let mut writes = HashMap::new();
        instructions.flat_map(destinations).for_each(|name| *writes.entry(name).or_default() += 1);
        let (views, unsettled, strides, indexed, found, accesses) = Default::default();
        let mut walk = Walk {
            info: self,
            statements: &body.statements,
            writes,
            declared,
            views,
            unsettled,
            strides,
            indexed,
            found,
            accesses,
        };
        walk.run(
            self.result_type(index).is_some_and(|ty| matches!(ty.resolved(), TypeKind::Reference { .. })),
        );

        let variables = HashSet::<&str>::from_iter(function.all_variables().map(|it| it.name.as_str()));
        let spelt = self.spelt_in_source(function, &walk.indexed, source, &variables);
        let found =
            walk.found.iter().filter(|(_, indexed_at, bound)| spelt.contains(&(*indexed_at, &bound.name)));
        let found = found.map(|(statement, _, bound)| (*statement, bound.clone()));
        for (statement, bound) in found.chain(self.constant_overruns(function, &walk, source, &variables)) {
            let known = bounds.entry(statement).or_default();
            known.extend((!known.contains(&bound)).then_some(bound));
        }
        bounds
    }

    fn constant_overruns(
        &self,
        function: &Function,
        walk: &Walk,
        source: SourceLines,
        variables: &HashSet<&str>,
    ) -> Vec<(usize, MemberBound)> {
        let level = |statement: usize| function.levels_outwards(statement).next();
        let mut by_line = BTreeMap::<_, Vec<(usize, &View)>>::new();
        for (statement, view) in &walk.accesses {
            let line = level(*statement).map(|it| (it.instance, it.position.file, it.position.line));
            line.into_iter().for_each(|line| by_line.entry(line).or_default().push((*statement, view)));
        }
        // An element may be passed by reference, to a call or an inlined one, with no access on its line.
        let is_call = |at: &usize| matches!(&walk.statements[*at], Statement::Instruction(it) if mnemonic(it) == "call");
        let callers = |at: usize| function.levels_outwards(at).skip(usize::from(!is_call(&at)));
        let calls = HashSet::<_>::from_iter(
            (0..walk.statements.len()).flat_map(callers).map(|it| (it.instance, it.position.line)),
        );
        by_line.retain(|&(instance, _, line), accesses| {
            !calls.contains(&(instance, line)) && constants::may_overrun(accesses)
        });
        let overruns = |((_, file, line), accesses): (_, Vec<_>)| {
            let lines = source(self.module.files.get(&file)?)?;
            Some(constants::overruns(&Line::new(&lines, line, variables), &accesses))
        };
        by_line.into_iter().filter_map(overruns).flatten().collect()
    }

    /// Those of the indexings whose lines have a subscript for each of their like.
    fn spelt_in_source<'i>(
        &self,
        function: &Function,
        indexed: &'i BTreeSet<(usize, String)>,
        source: SourceLines,
        variables: &HashSet<&str>,
    ) -> HashSet<(usize, &'i String)> {
        let mut by_line = HashMap::<_, Vec<usize>>::new();
        for (statement, name) in indexed {
            if let Some(level) = function.levels_outwards(*statement).next() {
                by_line
                    .entry((level.instance, level.position.file, level.position.line, name))
                    .or_default()
                    .push(*statement);
            }
        }
        let mut spelt = HashSet::new();
        for ((_, file, line, name), statements) in by_line {
            let Some(lines) = self.module.files.get(&file).and_then(|path| source(path)) else { continue };
            let level = function.levels(statements[0]).len() - 1;
            let visible = function.variables(statements[0], level).into_iter().flatten();
            let aliases = visible
                .filter(|it| subscripts::decayed_member(&lines, it.line as u32, &it.name) == Some(name));
            let text = Line::new(&lines, line, variables);
            let by_aliases: usize = aliases.map(|alias| text.varying(&alias.name, false)).sum();
            if statements.len() <= text.varying(name, true) + by_aliases {
                spelt.extend(statements.into_iter().map(|statement| (statement, name)));
            }
        }
        spelt
    }

    fn result_type(&self, function: usize) -> Option<Type> {
        self.dwarf.function(function).ok()??.result_type().ok()?
    }

    fn function_numbers(&self) -> &HashMap<Name, usize> {
        let numbered =
            || self.module.functions.iter().map(|function| function.name.clone()).zip(0..).collect();
        self.tables.function_numbers.get_or_init(numbered)
    }

    /// By their symbols.
    fn global_types(&self) -> &HashMap<Name, Type> {
        let typed = |global: &debuginfo::Global| {
            let (symbol, _) = global.location().ok()??.as_symbol().filter(|(_, offset)| *offset == 0)?;
            Some((symbol.clone(), global.variable().ty().ok().filter(layout::leads_on)?))
        };
        self.tables.global_types.get_or_init(|| {
            self.dwarf.globals().into_iter().flat_map(debuginfo::Globals::all).filter_map(typed).collect()
        })
    }
}
