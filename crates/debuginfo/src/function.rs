//! One function's code, seen from its source.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use crate::dwarf::Dwarf;
use crate::flow::Flow;
use crate::module::{Action, Body, Instruction, Line, Module, Name, Position, Statement};
use crate::scopes::{self, Scope};
use crate::{Error, LineTable, Location, Type, TypeKind, Variable, machine_code, type_entries};

const NOWHERE: Position = Position { file: 0, line: 0, column: 0 };
/// How many instructions a part of a line may be above the rest.
const HOISTED: usize = 256;

/// The function itself, or one call that was inlined into it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
pub struct Instance(usize);

/// Where a statement is within one instance. Line 0 marks code that belongs to no line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Level {
    pub instance: Instance,
    pub position: Position,
}

struct InstanceData {
    symbol: String,
    called_from: Option<Level>,
}

#[derive(Clone, Copy)]
struct Row {
    innermost: Level,
    /// The first instruction after a `.loc`.
    starts_line: bool,
    is_instruction: bool,
    scope: usize,
}

pub struct Function {
    module: Arc<dyn Module>,
    index: usize,
    instances: Vec<InstanceData>,
    /// One for each statement.
    rows: Vec<Row>,
    /// Empty without DWARF. Lines stay usable when it is malformed.
    scopes: Result<Vec<Scope>, Error>,
    /// The type that it returns.
    result: Option<(Arc<Dwarf>, Option<usize>)>,
    declared_at: Option<Position>,
    prologue_end: Option<usize>,
}

impl Function {
    pub(crate) fn new(module: &Arc<dyn Module>, body: Body, dwarf: Result<&Arc<Dwarf>, Error>) -> Function {
        let (mut result, index) = (None, body.function);
        let scopes = dwarf.and_then(|dwarf| {
            let Some(entry) = dwarf.subprogram(body)? else { return Ok(Vec::new()) };
            result = Some((dwarf.clone(), entry.type_offset()?));
            scopes::read_for(&entry, body)
        });
        let mut function = Function {
            module: module.clone(),
            index,
            instances: vec![InstanceData {
                symbol: module.functions()[index].name.to_string(),
                called_from: None,
            }],
            rows: Vec::with_capacity(body.len),
            scopes,
            result,
            declared_at: None,
            prologue_end: None,
        };
        if let Some(table) = module.line_table() {
            function.read_line_table(body, table);
            return function;
        }
        function.read_lines(body);
        function.place_scopes(body);
        function.prologue_end = function.find_prologue_end(body);
        function
    }

    fn read_lines(&mut self, body: Body) {
        // `inlined_at` gives only a position. It means the latest `.loc` that had that position.
        let mut latest: HashMap<Position, Instance> = HashMap::new();
        let mut known = HashMap::new();
        let innermost = Level { instance: Instance(0), position: NOWHERE };
        let mut row = Row { innermost, starts_line: true, is_instruction: false, scope: 0 };
        for statement in body.statements() {
            if let Statement::Line(loc) = statement {
                let instance = loc.inlined_at.map_or(Instance(0), |position| {
                    let instance = latest.get(&position).copied().unwrap_or_default();
                    *known.entry((instance, position, loc.callee)).or_insert_with(|| {
                        let symbol = self.inlined_symbol(loc).unwrap_or_else(|| "??".to_owned());
                        self.instances
                            .push(InstanceData { symbol, called_from: Some(Level { instance, position }) });
                        Instance(self.instances.len() - 1)
                    })
                });
                latest.insert(loc.position, instance);
                self.declared_at.get_or_insert(loc.position);
                row = Row {
                    innermost: Level { instance, position: loc.position },
                    starts_line: true,
                    is_instruction: false,
                    scope: 0,
                };
            }
            row.is_instruction = matches!(statement, Statement::Instruction(_));
            self.rows.push(row);
            row.starts_line &= !row.is_instruction;
        }
    }

    fn read_line_table(&mut self, body: Body, table: &LineTable) {
        let addresses: Vec<u64> =
            (0..body.len).map_while(|it| Some(body.instruction(it)?.line.into())).collect();
        let Some(&start) = addresses.first() else { return };
        self.declared_at = table.first_row_at(start).and_then(|row| row.position);
        for (index, &address) in addresses.iter().enumerate() {
            let row = table.row_at(address);
            let position = row.and_then(|row| row.position).unwrap_or(NOWHERE);
            let own = row.filter(|row| row.address == address && position.line != 0);
            if own.is_some_and(|row| row.ends_prologue) {
                self.prologue_end.get_or_insert(index);
            }
            let (innermost, starts_line) =
                (Level { instance: Instance(0), position }, own.is_some_and(|row| row.is_statement));
            self.rows.push(Row { innermost, starts_line, is_instruction: true, scope: 0 });
        }
        self.prologue_end.get_or_insert(0);
        let statements = |range: &Range<u64>| {
            let [first, end] =
                [range.start, range.end].map(|edge| addresses.partition_point(|&it| it < edge));
            first..end.max(first)
        };
        // For each call its instance, and where the source has it if it is none there.
        let mut calls: Vec<(Instance, Option<Position>)> = Vec::new();
        for call in table.calls_in(start) {
            let (caller, hidden) = call.caller.map_or((Instance(0), None), |caller| calls[caller]);
            let hidden = hidden.or(machine_code::is_builtin(&call.symbol).then_some(call.at));
            let instance = if hidden.is_some() { caller } else { Instance(self.instances.len()) };
            for statement in call.addresses.iter().flat_map(statements) {
                let level = &mut self.rows[statement].innermost;
                *level = Level { instance, position: hidden.unwrap_or(level.position) };
            }
            calls.push((instance, hidden));
            let called_from = Some(Level { instance: caller, position: call.at });
            self.instances
                .extend(hidden.is_none().then(|| InstanceData { symbol: call.symbol.clone(), called_from }));
        }
        for (index, scope) in self.scopes.iter().flatten().enumerate() {
            scope
                .addresses
                .iter()
                .flat_map(statements)
                .for_each(|statement| self.rows[statement].scope = index);
        }
        self.move_line_starts(body);
    }

    /// LLVM starts a line at its first instruction, even if that is a constant which was hoisted above other lines,
    /// or comes before the lanes that run the line have been switched on.
    fn move_line_starts(&mut self, body: Body) {
        let line =
            |row: &Row| (row.innermost.instance, row.innermost.position.file, row.innermost.position.line);
        let action = |statement| body.instruction(statement).map(|it| it.action);
        for start in 0..self.rows.len() {
            let own = line(&self.rows[start]);
            let is_own = |statement: &usize| line(&self.rows[*statement]) == own;
            let mut rest = (start..self.rows.len()).take_while(|_| self.rows[start].starts_line);
            let Some(busy) = rest.find(|it| !is_own(it) || action(*it) != Some(Action::Other)) else {
                continue;
            };
            let mut straight = (busy..self.rows.len())
                .take_while(|&it| body.instruction(it).is_some_and(|it| !it.is_jump()));
            let later = match is_own(&busy) {
                true => straight.nth(1).filter(|it| is_own(it) && action(busy) == Some(Action::Rejoin)),
                // Optimised code has no order to restore.
                false => straight.take(HOISTED).find(is_own).filter(|_| self.has_frame_variables()),
            };
            if let Some(later) = later {
                (self.rows[start].starts_line, self.rows[later].starts_line) = (false, true);
            }
        }
        let first =
            self.prologue_end.and_then(|end| (end..self.rows.len()).find(|&it| self.rows[it].starts_line));
        self.prologue_end = first.filter(|_| self.has_frame_variables()).or(self.prologue_end);
    }

    /// Whether its first variable has a fixed place in its frame, as all do in unoptimised machine code.
    fn has_frame_variables(&self) -> bool {
        let first =
            self.all_variables().find(|variable| variable.is_parameter).or(self.all_variables().next());
        first.and_then(|it| it.single_location(None).ok()?).is_some_and(|it| it.as_symbol().is_some())
    }

    fn inlined_symbol(&self, loc: Line) -> Option<String> {
        let (label, offset) = loc.callee?;
        let sections = self.module.sections().ok()?;
        let start = usize::try_from(sections.label_offset(label)?.checked_add(*offset)?).ok()?;
        let text = sections.section(".debug_str").get(start..)?.split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(text).into_owned())
    }

    /// Gives each statement its scope, and its inlined calls unless `.loc` did. `.loc` is the more exact,
    /// since a scope has a single range even if optimisation scattered its code.
    fn place_scopes(&mut self, body: Body) {
        let Some(scopes) = self.scopes.as_ref().ok().filter(|scopes| !scopes.is_empty()) else { return };
        let flow = Flow::new(body);
        let lines_have_calls = self.instances.len() > 1;
        let mut instances: Vec<Instance> = Vec::new();
        for (index, scope) in scopes.iter().enumerate() {
            let mut instance = scope.parent.map_or(Instance(0), |parent| instances[parent]);
            if let Some(call) = scope.call.as_ref().filter(|_| !lines_have_calls) {
                let called_from = Some(Level { instance, position: call.at });
                instance = Instance(self.instances.len());
                self.instances.push(InstanceData { symbol: call.symbol.clone(), called_from });
            }
            instances.push(instance);
            let Some((start, end)) = &scope.labels else { continue };
            let Some(start) = flow.label(start, 0) else { continue };
            let end = flow.label(end, 0).unwrap_or(self.rows.len());
            let mut place = |statements, scope| {
                for row in self.rows.get_mut::<Range<usize>>(statements).unwrap_or_default() {
                    row.scope = scope;
                    if !lines_have_calls {
                        row.innermost.instance = instances[scope];
                    }
                }
            };
            place(start..end, index);
            // nvcc marks an inlined call with a jump to its first instruction. The jump has the call's
            // line, but is left out of the callers' ranges if they start at the same place.
            if let Some((call, parent)) = scope.call.as_ref().zip(scope.parent)
                && let Some(marker) = (0..start).rfind(|&before| flow.instruction(before).is_some())
                && flow.successors(marker).eq([start])
                && !flow.falls_through(marker)
                && matches!(&flow.statements[marker.saturating_sub(1)], Statement::Line(loc) if same_line(loc.position, call.at))
            {
                place(marker..marker + 1, parent);
            }
        }
    }

    fn find_prologue_end(&self, body: Body) -> Option<usize> {
        let flow = Flow::new(body);
        let mut instructions =
            (0..self.rows.len()).filter_map(|index| Some((index, flow.instruction(index)?)));
        let first = instructions.clone().next()?.0;
        let Some(declared_at) = self.declared_at else { return Some(first) };
        // GCC's prologue has no line, so its first line is already a statement's.
        if has_constructs(&*self.module) {
            return instructions.map(|(index, _)| index).find(|&index| self.rows[index].starts_line);
        }
        // Numba's prologue has jumps, and all of it is on the line of `def`.
        let is_in_body =
            |&(index, _): &(usize, _)| self.rows[index].innermost.position.line > declared_at.line;
        if crate::numba::function_name(self.symbol(Instance(0))).is_some()
            && let Some((index, _)) = instructions.clone().find(is_in_body)
        {
            return Some(index);
        }
        let end = instructions.find(|&(index, instruction)| {
            let position = self.rows[index].innermost.position;
            (position != declared_at && position.line != 0) || instruction.is_jump()
        });
        Some(end.map_or(first, |(index, _)| index))
    }

    fn body(&self) -> Body<'_> {
        Body { module: &*self.module, function: self.index, len: self.rows.len() }
    }

    pub fn instruction(&self, statement: usize) -> Option<Instruction<'_>> {
        self.body().instruction(statement)
    }

    /// The indices of the statements that are instructions.
    pub fn instructions(&self) -> impl Iterator<Item = usize> {
        (0..self.rows.len()).filter(|&statement| self.rows[statement].is_instruction)
    }

    /// The labels that jumps go to, each with its statement. With `-G` most others serve only DWARF.
    pub fn jump_targets(&self) -> Vec<(usize, &Name)> {
        let flow = Flow::new(self.body());
        let targets: HashSet<_> = self.instructions().flat_map(|statement| flow.targets(statement)).collect();
        let label = |(index, statement)| match statement {
            Statement::Label(name) if targets.contains(name) => Some((index, name)),
            _ => None,
        };
        flow.statements.iter().copied().enumerate().filter_map(label).collect()
    }

    /// Where the function starts in the source; `None` without line information.
    pub fn declared_at(&self) -> Option<Position> {
        self.declared_at
    }

    /// The first instruction at which the arguments can be read.
    pub fn prologue_end(&self) -> Option<usize> {
        self.prologue_end
    }

    /// The function's own level, then each call that was inlined on the way to the statement.
    pub fn levels(&self, statement: usize) -> Vec<Level> {
        let mut levels: Vec<_> = self.levels_outwards(statement).collect();
        levels.reverse();
        levels
    }

    /// [`Function::levels`], innermost first.
    pub fn levels_outwards(&self, statement: usize) -> impl Iterator<Item = Level> {
        let innermost = self.rows.get(statement).map(|row| row.innermost);
        std::iter::successors(innermost, |level| self.instances[level.instance.0].called_from)
    }

    /// The statement, or for code that the compiler gave no line, the next one that has a line: such code
    /// is mostly hoisted or merged from what follows.
    pub fn nearest_with_line(&self, statement: usize) -> usize {
        let has_line = |&index: &usize| self.rows[index].innermost.position.line != 0;
        let before = || (0..statement.min(self.rows.len())).rfind(has_line);
        (statement..self.rows.len()).find(has_line).or_else(before).unwrap_or(statement)
    }

    /// Whether the instruction is the first after a `.loc`.
    pub fn starts_line(&self, statement: usize) -> bool {
        self.rows.get(statement).is_some_and(|row| row.starts_line)
    }

    /// The instance's mangled name.
    pub fn symbol(&self, instance: Instance) -> &str {
        &self.instances[instance.0].symbol
    }

    /// The function itself, then each inlined call.
    pub fn instances(&self) -> impl Iterator<Item = Instance> {
        (0..self.instances.len()).map(Instance)
    }

    /// The instructions at which control first reaches a wanted level, with that level's index.
    /// Optimisation can copy a line into several branches, and each instance counts apart.
    pub fn entries(&self, wanted: impl Fn(Level) -> bool) -> Vec<(usize, usize)> {
        let mut members: BTreeMap<Instance, HashMap<usize, usize>> = BTreeMap::new();
        // Code with no `.loc` of its own may only have inherited its line from the text above it.
        for statement in self.instructions().filter(|&statement| self.starts_line(statement)) {
            for (index, level) in
                self.levels(statement).into_iter().enumerate().filter(|(_, level)| wanted(*level))
            {
                members.entry(level.instance).or_default().insert(statement, index);
            }
        }
        let Some(start) = self.prologue_end.filter(|_| !members.is_empty()) else { return Vec::new() };
        let flow = Flow::new(self.body());
        let mut entries = Vec::new();
        for statements in members.values() {
            // What the prologue holds is entered at its end, where the arguments can be read.
            if statements.keys().any(|&statement| statement < start) {
                entries.push((start, 0));
                continue;
            }
            let mut seen = vec![false; self.rows.len()];
            let mut pending = vec![0];
            while let Some(statement) = pending.pop() {
                match statements.get(&statement) {
                    _ if std::mem::replace(&mut seen[statement], true) => {}
                    Some(&level) => entries.push((statement, level)),
                    None => pending.extend(flow.successors(statement)),
                }
            }
        }
        entries.sort_unstable();
        entries.dedup();
        entries
    }

    /// Whether DWARF describes the function, as it does with `-G`.
    pub fn has_variables(&self) -> bool {
        self.scopes.as_ref().map_or(true, |scopes| !scopes.is_empty())
    }

    /// The variables in scope at one level of a statement, innermost scope first.
    pub fn variables(
        &self,
        statement: usize,
        level: usize,
    ) -> Result<impl Iterator<Item = &Variable>, Error> {
        let scopes = self.scopes.as_ref().map_err(Error::clone)?;
        let innermost = self.rows.get(statement).and_then(|row| scopes.get(row.scope));
        let visible = std::iter::successors(innermost, |scope| Some(&scopes[scope.parent?]))
            .filter(move |scope| scope.level == level);
        // In optimised code a scope's range may cover part of another inlined call.
        let is_this_call = visible.clone().filter_map(|scope| scope.call.as_ref()).all(|call| {
            self.levels(statement).get(level - 1).is_some_and(|caller| caller.position.line == call.at.line)
        });
        Ok(visible.filter(move |_| is_this_call).flat_map(|scope| &scope.variables))
    }

    /// The variable that holds its frame.
    pub fn depot(&self) -> Option<&Name> {
        self.body().depot()
    }

    /// The wanted variables, each with everywhere that it is at any time.
    pub fn all_locations(&self, is_wanted: impl Fn(&Variable) -> bool) -> Vec<(&Variable, Vec<Location>)> {
        let (flow, depot) = (Flow::new(self.body()), self.depot());
        let wanted = self.all_variables().filter(|variable| is_wanted(variable));
        wanted.map(|variable| (variable, variable.all_locations(&flow, depot).unwrap_or_default())).collect()
    }

    /// Every register that [`Function::location`] may name: those that DWARF does, and their copies.
    pub fn variable_registers(&self) -> HashSet<Name> {
        let (locations, mut registers) = (self.all_locations(|_| true), HashSet::new());
        let mut pending =
            Vec::from_iter(locations.iter().flat_map(|(_, all)| all).flat_map(Location::registers));
        let mut copies = HashMap::<_, Vec<_>>::new();
        for statement in self.instructions().filter(|_| !locations.is_empty()) {
            match self.instruction(statement).map(|instruction| instruction.action) {
                Some(Action::Move(to, from)) => copies.entry(from).or_default().push(to),
                Some(Action::LoadParameter) => {
                    pending.extend(self.module.destinations(self.index, statement))
                }
                _ => {}
            }
        }
        while let Some(register) = pending.pop() {
            registers.insert(register.clone());
            pending.extend(copies.remove(register).into_iter().flatten());
        }
        registers
    }

    pub fn all_variables(&self) -> impl Iterator<Item = &Variable> {
        self.scopes.iter().flatten().flat_map(|scope| &scope.variables)
    }

    /// Where one of its variables is just before a statement; `None` if it is nowhere.
    pub fn location<'a>(
        &self,
        variable: &'a Variable,
        statement: usize,
    ) -> Result<Option<&'a Location>, Error> {
        variable.location(Some((self.body(), statement)))
    }

    /// In machine code, where its result is as it returns, if that is known.
    pub fn result_location(&self) -> Option<Location> {
        self.module.line_table()?;
        machine_code::result_location(&self.result_type().ok()??)
    }

    /// What it returns; `None` for `void`, and without DWARF.
    pub fn result_type(&self) -> Result<Option<Type>, Error> {
        let ty =
            self.result.as_ref().map(|(dwarf, offset)| type_entries::read(dwarf, *offset)).transpose()?;
        Ok(ty.filter(|ty| !matches!(ty.resolved(), TypeKind::Void)))
    }
}

pub(crate) fn has_constructs(module: &dyn Module) -> bool {
    module.functions().iter().any(|function| function.is_kernel && function.is_outlined)
}

fn same_line(one: Position, other: Position) -> bool {
    (one.file, one.line) == (other.file, other.line)
}
