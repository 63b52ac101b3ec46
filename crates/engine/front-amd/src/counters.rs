//! Which loads and stores may be unfinished at each instruction, by the counters that `s_waitcnt` waits for.
//!
//! Vector loads finish in order, and so do LDS operations. Scalar loads finish in any order. As in the compiler,
//! every way through the code is taken to be possible.

use std::collections::{BTreeMap, BTreeSet};

use amdgpu::{Encoding, Instruction, Waits};

use crate::body::{self, Body};
use crate::references;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Counter {
    Vector,
    Lds,
    Scalar,
}

#[derive(Clone, Copy, PartialEq)]
struct Load {
    counter: Counter,
    /// At least this many operations of its counter have started since.
    age: u8,
    statement: u32,
}

#[derive(Clone, Default, PartialEq)]
struct Unfinished {
    /// By register.
    loads: BTreeMap<u16, Load>,
    has_stores: bool,
}

/// What holds before one instruction.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pending {
    /// The load that fills one of its operands.
    pub load: Option<u32>,
    /// Some store to memory other than LDS.
    pub has_stores: bool,
}

/// Whether no store is unfinished after it.
pub(crate) fn drains_stores(instruction: &Instruction) -> bool {
    instruction
        .waits()
        .is_some_and(|it| if instruction.target.is_cdna() { it.loads } else { it.stores } == Some(0))
}

impl Unfinished {
    fn wait(&mut self, waits: Waits) {
        self.loads.retain(|_, load| match load.counter {
            Counter::Vector => waits.loads.is_none_or(|most| load.age < most),
            Counter::Lds => waits.lgkm.or(waits.ds).is_none_or(|most| load.age < most),
            Counter::Scalar => waits.lgkm.or(waits.km) != Some(0),
        });
    }

    fn pass(&mut self, instruction: &Instruction, statement: u32) {
        use Encoding::*;
        instruction.waits().inspect(|&waits| self.wait(waits));
        self.has_stores &= !drains_stores(instruction);
        // A function starts by waiting for every load.
        if matches!(instruction.name, "s_swappc_b64" | "s_call_b64") {
            *self = Unfinished { has_stores: true, ..Unfinished::default() };
        }
        let counter = match instruction.encoding {
            Flat | Global | Scratch | Buffer | TypedBuffer => Some(Counter::Vector),
            Ds => Some(Counter::Lds),
            Smem => Some(Counter::Scalar),
            _ => None,
        };
        let is_store = counter == Some(Counter::Vector)
            && instruction.destination.is_none()
            && !instruction.sources.is_empty();
        self.has_stores |= is_store && instruction.encoding != Scratch;
        for load in self.loads.values_mut() {
            let counts = Some(load.counter) == counter && (!is_store || instruction.target.is_cdna());
            load.age = load.age.saturating_add(
                (counts || (load.counter, instruction.encoding) == (Counter::Lds, Flat)).into(),
            );
        }
        // The other half of the register may be in use.
        let counter = counter.filter(|_| !instruction.name.contains("_d16"));
        for register in references::results(instruction).flat_map(body::registers) {
            match counter {
                Some(counter) => self.loads.insert(register, Load { counter, age: 0, statement }),
                None => self.loads.remove(&register),
            };
        }
    }

    /// Adds what holds on another way. Tells whether that is news.
    fn join(&mut self, other: &Unfinished) -> bool {
        let mut is_news = other.has_stores && !std::mem::replace(&mut self.has_stores, true);
        for (&register, &load) in &other.loads {
            if self.loads.get(&register).is_none_or(|known| load.age < known.age) {
                (is_news, _) = (true, self.loads.insert(register, load));
            }
        }
        is_news
    }
}

/// For each statement.
pub(crate) fn pending(body: &Body, is_kernel: bool) -> Vec<Pending> {
    let mut all = vec![Pending::default(); body.statements.len()];
    let mut starts = BTreeMap::from([(0, Unfinished { has_stores: !is_kernel, ..Unfinished::default() })]);
    let mut changed = BTreeSet::from([0]);
    while let Some(start) = changed.pop_first() {
        let mut state = starts[&start].clone();
        for (index, statement) in body.statements.iter().enumerate().skip(start) {
            let Ok(instruction) = &statement.instruction else { break };
            let mut read = references::operands(instruction).flat_map(body::registers);
            let load = read.find_map(|register| state.loads.get(&register)).map(|load| load.statement);
            all[index] = Pending { load, has_stores: state.has_stores };
            state.pass(instruction, index as u32);
            let next = body.successors(index);
            if next[..] == [index + 1] && !body.statements[index + 1].starts_block {
                continue;
            }
            for next in next {
                if !starts.contains_key(&next) | starts.entry(next).or_default().join(&state) {
                    changed.insert(next);
                }
            }
            break;
        }
    }
    all
}
