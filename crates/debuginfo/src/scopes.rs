//! A function's lexical scopes, inlined calls and variables, as its DWARF gives them.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, LittleEndian, RawLocListEntry};

use crate::dwarf::{Dwarf, Entry};
use crate::flow::Flow;
use crate::module::{Action, Body, Name, Position};
use crate::tracking::{Span, Track};
use crate::{Error, Location, Type, TypeKind, machine_code, type_entries};

/// Scopes are kept in preorder, so the function's own is first and a parent precedes its children.
pub(crate) struct Scope {
    pub parent: Option<usize>,
    /// The labels at its start and end.
    pub labels: Option<(Name, Name)>,
    /// In machine code instead.
    pub addresses: Vec<Range<u64>>,
    pub call: Option<InlinedCall>,
    /// How many inlined calls it is in.
    pub level: usize,
    pub variables: Vec<Variable>,
}

pub(crate) struct InlinedCall {
    pub symbol: String,
    pub at: Position,
}

pub struct Variable {
    pub name: String,
    pub is_parameter: bool,
    pub line: u64,
    dwarf: Arc<Dwarf>,
    entry: usize,
    /// In machine code, what its function's frame starts at.
    frame: Option<Name>,
    ty: OnceLock<Result<Type, Error>>,
    place: OnceLock<Result<Whereabouts, Error>>,
}

enum Whereabouts {
    Fixed(Location),
    Moving(Track),
    /// By the addresses of machine code.
    Listed(Vec<(Range<u64>, Location)>),
}

/// Adds to [`read`] what only machine code needs.
pub(crate) fn read_for(function: &Entry, body: Body) -> Result<Vec<Scope>, Error> {
    let mut scopes = read(function)?;
    if !function.dwarf.is_for_machine_code {
        return Ok(scopes);
    }
    let (frame, total) = (machine_code::frame_register(function), body.module.shared_bytes(body.function));
    let shared = total.map(|total| machine_code::shared_variables(function, total)).transpose()?;
    for variable in scopes.iter_mut().flat_map(|scope| &mut scope.variables) {
        variable.frame.clone_from(&frame);
        if let Some((_, location)) = shared.iter().flatten().find(|(entry, _)| *entry == variable.entry) {
            variable.place = Ok(Whereabouts::Fixed(location.clone())).into();
        }
    }
    Ok(scopes)
}

pub(crate) fn read(function: &Entry) -> Result<Vec<Scope>, Error> {
    let mut scopes = vec![Scope::new(function, None, 0)?];
    // The scope at each depth above the current entry. Nested types and functions have none.
    let mut open = vec![Some(0)];
    for (depth, entry) in function.descendants()? {
        open.truncate(depth);
        let mut opened = None;
        match (open.last().copied().flatten(), entry.tag()) {
            (Some(scope), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter) => {
                scopes[scope].variables.extend(Variable::new(&entry, entry.name()?)?);
            }
            (_, gimli::DW_TAG_inlined_subroutine)
                if entry.dwarf.is_for_machine_code
                    && entry.symbol()?.is_some_and(|it| machine_code::is_builtin(&it)) => {}
            (Some(parent), gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine) => {
                opened = Some(scopes.len());
                scopes.push(Scope::new(&entry, Some(parent), scopes[parent].level)?);
            }
            _ => {}
        }
        open.push(opened);
    }
    for scope in &mut scopes {
        // nvcc groups locals by where it keeps them; people expect the source's order.
        scope.variables.sort_by_key(|variable| (!variable.is_parameter).then_some(variable.line));
    }
    Ok(scopes)
}

impl Scope {
    fn new(entry: &Entry, parent: Option<usize>, outer_level: usize) -> Result<Scope, Error> {
        let number = |name| entry.number(name).and_then(|number| number.try_into().ok()).unwrap_or(0);
        let mut call = None;
        if entry.tag() == gimli::DW_TAG_inlined_subroutine {
            let [file, line, column] =
                [gimli::DW_AT_call_file, gimli::DW_AT_call_line, gimli::DW_AT_call_column].map(number);
            call = Some(InlinedCall {
                symbol: entry.symbol()?.unwrap_or_default(),
                at: Position { file, line, column },
            });
        }
        // Static and shared variables are the same in every inlined copy, so only the origin lists them.
        let mut variables = Vec::new();
        if let Some(origin) = entry.origin()?.filter(|origin| origin.tag() == gimli::DW_TAG_subprogram) {
            for (_, shared) in origin.descendants()? {
                if shared.tag() == gimli::DW_TAG_variable && shared.has(gimli::DW_AT_location) {
                    variables.extend(Variable::new(&shared, shared.name()?)?);
                }
            }
        }
        let labels = entry.label(gimli::DW_AT_low_pc).zip(entry.label(gimli::DW_AT_high_pc));
        let addresses =
            if entry.dwarf.is_for_machine_code { machine_code::addresses(entry)? } else { Vec::new() };
        Ok(Scope {
            parent,
            labels,
            addresses,
            level: outer_level + usize::from(call.is_some()),
            call,
            variables,
        })
    }
}

impl Variable {
    pub(crate) fn new(entry: &Entry, name: Option<String>) -> Result<Option<Variable>, Error> {
        let line = entry.inherited(|entry| entry.number(gimli::DW_AT_decl_line))?.unwrap_or(0);
        Ok(name.map(|name| Variable {
            name,
            is_parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
            line,
            dwarf: entry.dwarf.clone(),
            entry: entry.offset(),
            frame: None,
            ty: OnceLock::new(),
            place: OnceLock::new(),
        }))
    }

    pub fn ty(&self) -> Result<Type, Error> {
        self.ty
            .get_or_init(|| type_entries::read(&self.dwarf, self.dwarf.entry(self.entry)?.type_offset()?))
            .clone()
    }

    /// Where the variable is just before a statement of its function's body, which a global lacks.
    pub(crate) fn location(&self, at: Option<(Body, usize)>) -> Result<Option<&Location>, Error> {
        let place = self.place.get_or_init(|| self.place(at.map(|(body, _)| body)));
        Ok(match place.as_ref().map_err(Error::clone)? {
            Whereabouts::Fixed(location) => Some(location),
            Whereabouts::Moving(track) => at.and_then(|(_, statement)| track.at(statement)),
            Whereabouts::Listed(list) => at.and_then(|(body, statement)| {
                let address = body.instruction(statement)?.line.into();
                list.iter().find(|(range, _)| range.contains(&address)).map(|(_, location)| location)
            }),
        })
    }

    /// The registers that hold it just before a statement, if there are several. Ask for its location first.
    pub fn copies(&self, statement: usize) -> Vec<&Name> {
        match self.place.get() {
            Some(Ok(Whereabouts::Moving(track))) => track.copies(statement).collect(),
            _ => Vec::new(),
        }
    }

    /// The location, unless it is a list.
    pub(crate) fn single_location(&self, depot: Option<&Name>) -> Result<Option<Location>, Error> {
        let entry = self.dwarf.entry(self.entry)?;
        if let Some(location) = entry.attribute(gimli::DW_AT_location) {
            return location
                .exprloc_value()
                .map(|bytes| Location::decode(&entry, bytes.0, depot.or(self.frame.as_ref())))
                .transpose();
        }
        let constant =
            entry.inherited(|entry| match entry.attribute(gimli::DW_AT_const_value)?.raw_value() {
                AttributeValue::Block(bytes) => Some(bytes.to_vec()),
                AttributeValue::Sdata(value) => Some(i128::from(value).to_le_bytes().to_vec()),
                value => Some(u128::from(value.udata_value()?).to_le_bytes().to_vec()),
            })?;
        Ok(Some(constant.map(Location::constant).unwrap_or_default()))
    }

    /// Wherever it is at any time.
    pub(crate) fn all_locations(&self, flow: &Flow, depot: Option<&Name>) -> Result<Vec<Location>, Error> {
        if let Some(single) = self.single_location(depot)? {
            return Ok(vec![single]);
        }
        if self.dwarf.is_for_machine_code {
            return Ok(self.listed()?.into_iter().map(|(_, location)| location).collect());
        }
        Ok(self.spans(flow, depot)?.into_iter().map(|span| span.location).collect())
    }

    fn listed(&self) -> Result<Vec<(Range<u64>, Location)>, Error> {
        machine_code::listed_locations(&self.dwarf.entry(self.entry)?, self.frame.as_ref())
    }

    fn place(&self, body: Option<Body>) -> Result<Whereabouts, Error> {
        if self.dwarf.is_for_machine_code {
            let single = self.single_location(None)?.map(Whereabouts::Fixed);
            return single.map_or_else(|| self.listed().map(Whereabouts::Listed), Ok);
        }
        let depot = body.and_then(Body::depot);
        let (single, Some(body)) = (self.single_location(depot)?, body) else {
            return Ok(Whereabouts::Fixed(self.single_location(None)?.unwrap_or_default()));
        };
        let flow = Flow::new(body);
        let spans = match single {
            // The code uses its own copy of a kernel's parameter, so that is the one to show and change.
            Some(location) if let Some((load, register)) = only_load(&flow, &location, &self.ty()?) => vec![
                Span { statements: 0..load + 1, location },
                Span { statements: load + 1..body.len, location: Location::register(register.clone()) },
            ],
            Some(location) if location.as_register().is_none() => {
                return Ok(Whereabouts::Fixed(
                    location.with_addresses(|register| parameter_in(&flow, register)),
                ));
            }
            Some(location) => vec![Span { statements: 0..body.len, location }],
            None => self.spans(&flow, depot)?,
        };
        Ok(Whereabouts::Moving(Track::new(&flow, &spans)))
    }

    fn spans(&self, flow: &Flow, depot: Option<&Name>) -> Result<Vec<Span>, Error> {
        let entry = self.dwarf.entry(self.entry)?;
        let Some(AttributeValue::LocationListsRef(offset)) =
            entry.attribute(gimli::DW_AT_location).map(|at| at.value())
        else {
            return Err(Error::malformed("a location is neither an expression nor a list"));
        };
        let sections = self.dwarf.sections()?;
        let lists = gimli::LocationLists::new(
            gimli::DebugLoc::new(sections.section(".debug_loc"), LittleEndian),
            gimli::DebugLocLists::new(sections.section(".debug_loclists"), LittleEndian),
        );
        let statement = |address| flow.label(sections.symbol(address)?.0, 0);
        let mut entries = lists.raw_locations(offset, entry.encoding())?;
        let mut spans = Vec::new();
        while let Some(raw) = entries.next()? {
            if let RawLocListEntry::AddressOrOffsetPair { begin, end, data }
            | RawLocListEntry::StartEnd { begin, end, data } = raw
                && let Some(start) = statement(begin)
            {
                let location = Location::decode(&entry, data.0, depot)?;
                spans.push(Span {
                    statements: start..statement(end).unwrap_or(flow.statements.len()),
                    location: location.with_addresses(|register| parameter_in(flow, register)),
                });
            }
        }
        Ok(spans)
    }
}

/// The parameter whose address is all that a register ever holds, as clang does for a struct.
fn parameter_in(flow: &Flow, register: &Name) -> Option<Name> {
    let mut writes = flow.writes(register);
    let Action::AddressOf(parameter) = flow.sure_action(writes.next()?)? else { return None };
    writes.next().is_none().then(|| parameter.clone())
}

/// The statement and the register that take a scalar parameter, if nothing else reads the one or writes the other.
fn only_load<'a>(flow: &Flow<'a>, location: &Location, ty: &Type) -> Option<(usize, &'a Name)> {
    let is_scalar = matches!(
        ty.resolved(),
        TypeKind::Base { size: ..=8, .. } | TypeKind::Pointer { .. } | TypeKind::Enum(_)
    );
    let (symbol, _) = location.as_symbol().filter(|&(_, offset)| offset == 0 && is_scalar)?;
    let Body { module, function, len } = flow.body;
    let mut uses = (0..len).filter(|&index| module.mentions(function, index, symbol));
    let index = uses.next().filter(|&index| flow.sure_action(index) == Some(Action::LoadParameter))?;
    let register = *flow.destinations(index).first()?;
    (uses.next().is_none() && flow.writes(register).count() == 1).then_some((index, register))
}
