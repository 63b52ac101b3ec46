//! Where values go, in a kernel and all that it calls. Within a block each definition is a value of its own.
//! Between blocks and calls a slot is one value, whichever way is taken.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{BlockId, Function, Kind, Op, Storage};

pub type ValueId = usize;
/// An index into `Flow::sites`. Within a function, a lower one is earlier in the program's flow.
pub type SiteId = usize;

pub struct Site<'f> {
    pub op: &'f Op,
    pub function: usize,
    pub block: BlockId,
    pub ins: SmallVec<[ValueId; 4]>,
    pub outs: std::ops::Range<ValueId>,
}

#[derive(Default, Clone)]
pub struct Value {
    pub users: SmallVec<[SiteId; 2]>,
    /// The values that it becomes with no operation: in later blocks, in a callee or in callers.
    pub copies: SmallVec<[ValueId; 1]>,
    pub constant: Option<u32>,
    /// It is in the frame's memory, where a pointer can reach it.
    pub is_exposed: bool,
}

#[derive(Default)]
pub struct Shape {
    /// The first site of each block, and one past the last.
    pub starts: Vec<SiteId>,
    /// Inner loops come before those around them.
    pub loops: Vec<RangeInclusive<BlockId>>,
    pub callers: Vec<SiteId>,
    /// The value for each word of the frame's memory.
    words: FxHashMap<u32, ValueId>,
}

pub struct Flow<'f> {
    pub functions: &'f [Function],
    pub shapes: Vec<Shape>,
    pub sites: Vec<Site<'f>>,
    pub values: Vec<Value>,
}

/// Whether a pointer can reach this word of the frame's memory.
fn exposure(function: &Function) -> impl Fn(u32) -> bool {
    let mut exposed = vec![false; function.memory_words as usize];
    for op in function.setup.iter().chain(function.ops()) {
        let Kind::FrameAddress { offset, .. } = op.kind else { continue };
        if exposed.get(offset as usize / 4) == Some(&false) {
            let variable = function.local_words.iter().find(|words| words.contains(&(offset / 4)));
            let words = variable.cloned().unwrap_or(0..function.memory_words);
            exposed.iter_mut().take(words.end as usize).skip(words.start as usize).for_each(|it| *it = true);
        }
    }
    move |word| exposed.get(word as usize) == Some(&true)
}

impl<'f> Flow<'f> {
    pub fn new(functions: &'f [Function]) -> Flow<'f> {
        let mut flow = Flow { functions, shapes: Vec::new(), sites: Vec::new(), values: Vec::new() };
        functions.iter().for_each(|function| flow.add(function));
        (0..flow.sites.len()).for_each(|site| flow.link(site));
        flow
    }

    fn add(&mut self, function: &'f Function) {
        let (first, is_exposed, mut shape) = (self.values.len(), exposure(function), Shape::default());
        for storage in &function.slots {
            self.values.push(match *storage {
                Storage::Constant(word) => Value { constant: Some(word), ..Value::default() },
                Storage::Memory(word) => {
                    shape.words.insert(word, self.values.len());
                    Value { is_exposed: is_exposed(word), ..Value::default() }
                }
                _ => Value::default(),
            });
        }
        let mut latest = FxHashMap::<ValueId, ValueId>::default();
        for (index, block) in function.blocks.iter().enumerate() {
            shape.starts.push(self.sites.len());
            shape.loops.extend(block.targets.iter().filter(|&&to| to <= index).map(|&to| to..=index));
            for op in function.setup.iter().filter(|_| index == 0).chain(&block.ops) {
                let slots = op.ins.iter().map(|slot| first + slot.index());
                let ins: SmallVec<[ValueId; 4]> =
                    slots.map(|slot| latest.get(&slot).copied().unwrap_or(slot)).collect();
                ins.iter().for_each(|&value| self.values[value].users.push(self.sites.len()));
                let outs = self.values.len()..self.values.len() + op.outs.len();
                self.values.resize(outs.end, Value::default());
                for (slot, value) in op.outs.iter().map(|slot| first + slot.index()).zip(outs.clone()) {
                    match self.values[slot].is_exposed {
                        true => self.values[value].copies.push(slot),
                        false => _ = latest.insert(slot, value),
                    }
                }
                self.sites.push(Site { op, function: self.shapes.len(), block: index, ins, outs });
            }
            latest.drain().for_each(|(slot, value)| self.values[value].copies.push(slot));
        }
        shape.starts.push(self.sites.len());
        shape.loops.sort_by_key(|blocks| blocks.end() - blocks.start());
        self.shapes.push(shape);
    }

    /// Joins a call's arguments and results to its callee's.
    fn link(&mut self, id: SiteId) {
        let site = &self.sites[id];
        let Kind::Call(callee) = site.op.kind else { return };
        let Some(shape) = self.shapes.get_mut(callee as usize) else { return };
        shape.callers.push(id);
        for (&argument, word) in site.ins.iter().zip(self.functions[callee as usize].result_words..) {
            self.values[argument].copies.extend(shape.words.get(&word).copied());
        }
        for (result, word) in site.outs.clone().zip(0..) {
            shape.words.get(&word).inspect(|&&returned| self.values[returned].copies.push(result));
        }
    }

    pub fn targets(&self, site: &Site) -> &'f [BlockId] {
        &self.functions[site.function].blocks[site.block].targets
    }

    /// From the innermost outwards.
    pub fn loops_around(&self, site: SiteId) -> impl Iterator<Item = &RangeInclusive<BlockId>> {
        let Site { function, block, .. } = self.sites[site];
        self.shapes[function].loops.iter().filter(move |blocks| blocks.contains(&block))
    }

    pub fn sites_in(&self, function: usize, blocks: &RangeInclusive<BlockId>) -> std::ops::Range<SiteId> {
        let starts = &self.shapes[function].starts;
        starts[*blocks.start()]..starts[blocks.end() + 1]
    }

    /// The blocks that run only if the branch goes one of its ways, up to the block `last`.
    pub fn guarded_by(&self, branch: SiteId, last: BlockId) -> impl Iterator<Item = std::ops::Range<SiteId>> {
        let Site { function, block: first, .. } = self.sites[branch];
        let blocks = &self.functions[function].blocks;
        // A way that ends or repeats meets the others only after the last block.
        let ahead = move |from: BlockId| {
            let targets =
                blocks[from].targets.iter().map(move |&to| if to > from { to } else { blocks.len() });
            targets.chain(blocks[from].targets.is_empty().then_some(blocks.len()))
        };
        let mut pending: BTreeSet<BlockId> = ahead(first).collect();
        std::iter::from_fn(move || {
            let next = pending.pop_first().filter(|&next| next <= last && !pending.is_empty())?;
            pending.extend(ahead(next).filter(|&to| to < blocks.len() || blocks[next].targets.is_empty()));
            Some(self.sites_in(function, &(next..=next)))
        })
    }

    /// For each site, whether it may run after one of these, which are in order, in one call of its function.
    pub fn after(&self, earlier: &[SiteId]) -> Vec<bool> {
        let mut is_after = vec![false; self.sites.len()];
        for (id, site) in self.sites.iter().enumerate() {
            if is_after[id] || earlier.binary_search(&id).is_ok() {
                let starts = &self.shapes[site.function].starts;
                match id + 1 < starts[site.block + 1] {
                    true => is_after[id + 1] = true,
                    false => self
                        .targets(site)
                        .iter()
                        .filter(|&&to| to > site.block)
                        .for_each(|&to| is_after[starts[to]] = true),
                }
            }
        }
        is_after
    }

    /// These sites, and the calls that lead to them, in order.
    pub fn with_callers(&self, sites: impl IntoIterator<Item = SiteId>) -> Vec<SiteId> {
        let (mut all, mut is_known) = (Vec::from_iter(sites), vec![false; self.shapes.len()]);
        let mut next = 0;
        while let Some(function) = all.get(next).map(|&site| self.sites[site].function) {
            if !std::mem::replace(&mut is_known[function], true) {
                all.extend(&self.shapes[function].callers);
            }
            next += 1;
        }
        all.sort_unstable();
        all
    }
}
