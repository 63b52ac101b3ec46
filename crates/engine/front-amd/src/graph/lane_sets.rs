//! Sets of lanes as formulas over unknown ones, in reduced binary decision diagrams. Equal sets are equal numbers.

use rustc_hash::FxHashMap;

use super::nodes::Logic;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Set(u32);

impl Set {
    pub const NONE: Set = Set(0);
    pub const ALL: Set = Set(1);
}

/// An unknown, and the sets for the lanes outside and inside it. Later unknowns are nearer the root.
type Choice = (u32, Set, Set);

/// The most work for one operation. It bounds the depth of recursion too.
const PATIENCE: u32 = 200;
/// Each time that this many results are known, the patience halves. Tangled masks then cost time to run, not to lower.
const RESULTS_FOR_HALF: usize = 1 << 14;

pub(super) struct Sets {
    choices: Vec<Choice>,
    numbers: FxHashMap<Choice, Set>,
    results: FxHashMap<(u8, Set, Set), Set>,
    unknowns: u32,
}

impl Sets {
    pub fn new() -> Sets {
        let choices = [Set::NONE, Set::ALL].map(|set| (0, set, set)).into();
        Sets { choices, numbers: FxHashMap::default(), results: FxHashMap::default(), unknowns: 0 }
    }

    pub fn unknown(&mut self) -> Set {
        self.unknowns += 1;
        self.choose((self.unknowns, Set::NONE, Set::ALL))
    }

    fn choose(&mut self, choice: Choice) -> Set {
        if choice.1 == choice.2 {
            return choice.1;
        }
        *self.numbers.entry(choice).or_insert_with(|| {
            self.choices.push(choice);
            Set(self.choices.len() as u32 - 1)
        })
    }

    /// `None` if the formula is too large.
    pub fn apply(&mut self, logic: Logic, a: Set, b: Set) -> Option<Set> {
        self.combine(
            logic,
            a,
            b,
            &mut PATIENCE.unbounded_shr((self.results.len() / RESULTS_FOR_HALF) as u32).max(8),
        )
    }

    fn combine(&mut self, logic: Logic, a: Set, b: Set, patience: &mut u32) -> Option<Set> {
        let (a, b) = (a.min(b), a.max(b));
        match (logic, a) {
            (Logic::And, Set::NONE) | (Logic::Or, Set::ALL) => return Some(a),
            (Logic::And, Set::ALL) | (_, Set::NONE) => return Some(b),
            _ if a == b => return Some(if logic == Logic::Xor { Set::NONE } else { a }),
            _ if let Some(&known) = self.results.get(&(logic as u8, a, b)) => return Some(known),
            _ => *patience = patience.checked_sub(1)?,
        }
        let top = self.choices[a.0 as usize].0.max(self.choices[b.0 as usize].0);
        let [left, right] = [a, b].map(|set| match self.choices[set.0 as usize] {
            (unknown, outside, inside) if unknown == top => (outside, inside),
            _ => (set, set),
        });
        let outside = self.combine(logic, left.0, right.0, patience)?;
        let inside = self.combine(logic, left.1, right.1, patience)?;
        let result = self.choose((top, outside, inside));
        self.results.insert((logic as u8, a, b), result);
        Some(result)
    }

    pub fn without(&mut self, set: Set, other: Set) -> Option<Set> {
        let both = self.apply(Logic::And, set, other)?;
        self.apply(Logic::Xor, set, both)
    }

    /// This and the next say no if they can't tell.
    pub fn is_within(&mut self, inner: Set, outer: Set) -> bool {
        self.apply(Logic::And, inner, outer) == Some(inner)
    }

    pub fn are_apart(&mut self, a: Set, b: Set) -> bool {
        self.apply(Logic::And, a, b) == Some(Set::NONE)
    }
}
