//! Which register holds a variable at each statement.
//!
//! nvcc's location lists can't be read as they stand. Each range just runs on in text order until the
//! next assignment, so an `else` branch gets the register that its `then` branch set, and the code after
//! a loop gets one from the loop's body. Only the start of a range is true: there the variable was given
//! that location. So we follow those assignments, and copies between registers, along the control flow.
//! Where paths meet, the variable is in the locations that they agree on, and is otherwise unavailable.

use std::ops::Range;

use crate::Location;
use crate::flow::Flow;
use crate::module::{Action, Name};

/// One entry of a location list, over statement indices.
pub(crate) struct Span {
    pub statements: Range<usize>,
    pub location: Location,
}

/// A variable's location before each statement.
pub(crate) struct Track {
    locations: Vec<Location>,
    by_statement: Vec<Option<u32>>,
    /// All that hold the value, at the statements where there are several.
    copies: std::collections::BTreeMap<usize, Vec<u32>>,
}

/// The locations that hold the value, as indices into [`Track::locations`]. `None` is a variable that
/// has no value yet, which agrees with any other path.
type Holders = Option<Vec<u32>>;

struct Tracker<'a> {
    flow: &'a Flow<'a>,
    locations: Vec<Location>,
    /// What the list says at each statement.
    listed: Vec<Option<u32>>,
    /// Whether a range starts or ends there.
    changes: Vec<bool>,
}

impl Track {
    pub fn new(flow: &Flow, spans: &[Span]) -> Track {
        let count = flow.statements.len();
        let mut tracker = Tracker {
            flow,
            locations: Vec::new(),
            listed: vec![None; count],
            changes: vec![false; count + 1],
        };
        let mut current = None;
        for (index, span) in spans.iter().enumerate() {
            current = current.filter(|_| is_belated(flow, &spans[..index], span)).or(Some(&span.location));
            tracker.add(&span.statements, current.unwrap_or(&span.location));
        }
        let states = tracker.solve();
        let several = |(statement, state): (usize, &Option<Holders>)| {
            Some((statement, state.as_ref()?.as_ref().filter(|holders| holders.len() > 1)?.clone()))
        };
        let copies = states.iter().enumerate().filter_map(several).collect();
        let pick = |(state, listed): (Option<Holders>, &Option<u32>)| {
            let holders = state.flatten()?;
            listed.filter(|listed| holders.contains(listed)).or(holders.first().copied())
        };
        Track {
            by_statement: states.into_iter().zip(&tracker.listed).map(pick).collect(),
            locations: tracker.locations,
            copies,
        }
    }

    /// The registers that the value has been copied to, if there are several.
    pub fn copies(&self, statement: usize) -> impl Iterator<Item = &Name> {
        let holders = self.copies.get(&statement).into_iter().flatten();
        holders.filter_map(|&holder| self.locations[holder as usize].as_register())
    }

    pub fn at(&self, statement: usize) -> Option<&Location> {
        Some(&self.locations[(*self.by_statement.get(statement)?)? as usize])
    }
}

impl Tracker<'_> {
    fn add(&mut self, statements: &Range<usize>, location: &Location) {
        let (start, end) = (self.reachable(statements.start), self.reachable(statements.end));
        if start < end {
            let index = self.intern(location);
            self.listed[start..end].fill(Some(index));
            // A register that is listed from the function's entry holds nothing until it is written.
            let at_entry = (0..start).all(|index| self.flow.instruction(index).is_none());
            self.changes[start] |= !(at_entry && location.as_register().is_some());
            self.changes[end] = true;
        }
    }

    /// A label right after a jump stands for the start of the next block.
    fn reachable(&self, label: usize) -> usize {
        let count = self.listed.len();
        let is_instruction = |&index: &usize| self.flow.instruction(index).is_some();
        match (0..label).rfind(is_instruction) {
            Some(previous) if !self.flow.falls_through(previous) => {
                (label..count).find(is_instruction).unwrap_or(count)
            }
            _ => label,
        }
    }

    fn intern(&mut self, location: &Location) -> u32 {
        let known = self.locations.iter().position(|known| known == location);
        known.unwrap_or_else(|| {
            self.locations.push(location.clone());
            self.locations.len() - 1
        }) as u32
    }

    /// The holders at each statement, or `None` for one that can't be reached. A set only ever shrinks,
    /// so this ends.
    fn solve(&mut self) -> Vec<Option<Holders>> {
        let mut arriving: Vec<Option<Holders>> = vec![None; self.listed.len()];
        let mut states = arriving.clone();
        let mut pending = std::collections::BTreeSet::new();
        if let Some(entry) = arriving.first_mut() {
            *entry = Some(None);
            pending.insert(0);
        }
        while let Some(index) = pending.pop_first() {
            let mut holders = arriving[index].clone().flatten();
            if self.changes[index] {
                assign(&mut holders, self.listed[index]);
            }
            states[index] = Some(holders.clone());
            self.execute(index, &mut holders);
            for next in self.flow.successors(index) {
                let met = Some(match (arriving[next].clone().flatten(), &holders) {
                    (Some(old), Some(new)) => {
                        Some(old.into_iter().filter(|holder| new.contains(holder)).collect())
                    }
                    (old, new) => old.or_else(|| new.clone()),
                });
                if met != arriving[next] {
                    arriving[next] = met;
                    pending.insert(next);
                }
            }
        }
        states
    }

    fn execute(&mut self, index: usize, holders: &mut Holders) {
        let is = |holder: u32, name| self.locations[holder as usize].as_register() == Some(name);
        if let Some(Action::Move(to, from)) = self.flow.sure_action(index)
            && let Some(set) = holders.as_mut().filter(|set| set.iter().any(|&holder| is(holder, from)))
        {
            let copy = self.intern(&Location::register(to.clone()));
            set.extend(Some(copy).filter(|copy| !set.contains(copy)));
            return;
        }
        for written in self.flow.destinations(index) {
            match self.listed[index] {
                // Equal neighbouring ranges are merged, which hides a second assignment to one register.
                Some(listed) if is(listed, written) => *holders = Some(vec![listed]),
                _ => holders.iter_mut().for_each(|set| set.retain(|&holder| !is(holder, written))),
            }
        }
    }
}

/// Where branches join, the variable is copied to a new register. nvcc sometimes lists that register
/// only after a later assignment in the same block, and it then holds the old value.
fn is_belated(flow: &Flow, earlier: &[Span], span: &Span) -> bool {
    let (Some(register), Some(previous)) = (span.location.as_register(), earlier.last()) else {
        return false;
    };
    let was_listed = |name| earlier.iter().any(|span| span.location.as_register() == Some(name));
    let block = (0..span.statements.start).rev().filter_map(|index| Some((index, flow.instruction(index)?)));
    let written = block
        .take_while(|(_, instruction)| !instruction.is_jump())
        .find(|&(index, _)| flow.destinations(index).contains(&register));
    written.is_some_and(|(index, _)| {
        index < previous.statements.start
            && matches!(flow.sure_action(index), Some(Action::Move(to, from)) if was_listed(from) && !was_listed(to))
    })
}

fn assign(holders: &mut Holders, location: Option<u32>) {
    let is_same_value = holders.as_ref().zip(location).is_some_and(|(set, location)| set.contains(&location));
    if !is_same_value {
        *holders = Some(Vec::from_iter(location));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::Error;
    use crate::module::{Body, FunctionSymbol, Instruction, Module, Sections, Statement, VariableSymbol};

    /// One function of a made-up instruction set: the words of each statement.
    struct Toy(Vec<Vec<Name>>, BTreeMap<u32, String>);

    #[rustfmt::skip]
    impl Module for Toy {
        fn name(&self) -> &str { "toy" }
        fn files(&self) -> &BTreeMap<u32, String> { &self.1 }
        fn functions(&self) -> &[FunctionSymbol] { &[] }
        fn variables(&self) -> &[VariableSymbol] { &[] }
        fn pointers_in(&self, _: usize, _: u64) -> Option<Vec<&Name>> { None }
        fn length(&self, _: usize) -> Result<Option<usize>, Error> { Ok(Some(self.0.len())) }
        fn mentions(&self, _: usize, index: usize, symbol: &Name) -> bool { self.0[index].contains(symbol) }
        fn listing(&self, _: usize, index: usize) -> String { self.0[index].join(" ") }
        fn line(&self, _: u32) -> Option<String> { None }
        fn sections(&self) -> Result<&dyn Sections, Error> { Err(Error::malformed("there is none")) }

        fn destinations(&self, _: usize, index: usize) -> Vec<&Name> {
            self.0[index].get(1).filter(|word| word.starts_with('%')).into_iter().collect()
        }

        fn statement(&self, _: usize, index: usize) -> Option<Statement<'_>> {
            let words = self.0.get(index)?;
            let action = match (words[0].as_str(), &words[1..]) {
                ("ret", []) => Action::Return,
                (_, []) => return Some(Statement::Label(&words[0])),
                ("jump" | "branch", [label]) => Action::Jump(label),
                ("move", [to, from]) => Action::Move(to, from),
                _ => Action::Other,
            };
            Some(Statement::Instruction(Instruction { line: 0, is_guarded: words[0] == "branch", action }))
        }
    }

    /// Where the variable is at each probe label, if each listed label starts a range that runs to the next.
    fn track(code: &str, list: &[(&str, &str)], probes: &[&str]) -> Vec<String> {
        let words = |statement: &str| statement.split_whitespace().map(Name::from).collect();
        let module = Toy(code.split_terminator([';', ':']).map(words).collect(), BTreeMap::new());
        let flow = Flow::new(Body::of(&module, 0).unwrap().unwrap());
        let at = |label| flow.label(label, 0).unwrap();
        let ends = list.iter().skip(1).map(|(label, _)| at(label)).chain([flow.statements.len()]);
        let span = |(&(label, register), end): (&(_, &str), _)| Span {
            statements: at(label)..end,
            location: Location::register(register.into()),
        };
        let track = Track::new(&flow, &list.iter().zip(ends).map(span).collect::<Vec<_>>());
        let register =
            |probe| track.at(at(probe)).and_then(Location::as_register).map_or("none", |name| name);
        probes.iter().map(|probe| register(probe).to_owned()).collect()
    }

    #[test]
    fn branches_that_disagree_leave_the_variable_nowhere() {
        let code = "first: set %r1; a: branch other; set %r2; b: jump join;
                    other: jump join; join: ret;";
        let found = track(code, &[("a", "%r1"), ("b", "%r2")], &["first", "b", "other", "join"]);
        assert_eq!(found, ["none", "%r2", "%r1", "none"]);
    }

    #[test]
    fn a_join_that_is_listed_late_does_not_undo_an_assignment() {
        let code = "set %r1; a: jump join; join: move %r2 %r1; set %r3;
                    b: set %r4; late: set %r5; end: ret;";
        assert_eq!(track(code, &[("a", "%r1"), ("b", "%r3"), ("late", "%r2")], &["end"]), ["%r3"]);
    }

    #[test]
    fn branches_agree_on_the_register_that_both_copy_to() {
        let code = "set %r1; a: branch other; set %r2; b: move %r3 %r2; jump join;
                    other: move %r3 %r1; jump join; join: ret;";
        assert_eq!(track(code, &[("a", "%r1"), ("b", "%r2")], &["join"]), ["%r3"]);
    }
}
