//! What each volatile or atomic access is used for: as data, or to signal other threads.
//!
//! A read's `Role` follows from where its value goes. A store is a flag if it may go where a signal is read,
//! and an atomic with no result if it may go where any strong read does.
//! Wherever the value or the address is lost from sight, the access counts as a signal.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::flow::{Flow, Site, SiteId, ValueId};
use crate::address::{LOCAL_MARK, SHARED_SLOT_BITS};
use crate::operation::{AtomicOp, IntOp, Operation, Relation, WordOp};
use crate::{Function, Kind, Role, Scope, Space, Transfer};

/// What a value may come from: the bits below, and a hashed one for each argument or variable that it may point into.
type Origin = u64;
const LOADED: Origin = 1 << 60;
const ZERO: Origin = 1 << 61;
const FRAME: Origin = 1 << 62;
/// A pointer that was in memory.
const UNKNOWN: Origin = 1 << 63;
const OBJECTS: Origin = LOADED - 1;
/// A value that reaches more others than this is lost from sight.
const MOST_REACHED: usize = 1 << 12;

/// The lowest bit of `OBJECTS` is for addresses that show none. The others are shared out between these two.
const SHARE: u32 = 29;

fn argument(offset: u32) -> Origin {
    2 << (offset / 8 % SHARE)
}

fn variable(low_word: u32) -> Origin {
    2 << (SHARE + (low_word >> SHARED_SLOT_BITS) % SHARE)
}

fn transfer_of(kind: Kind) -> Option<Transfer> {
    match kind {
        Kind::Load(transfer) | Kind::Store(transfer) | Kind::Atomic(transfer, _) => Some(transfer),
        _ => None,
    }
}

/// What becomes of a read's value.
#[derive(Default)]
struct Reach {
    values: FxHashSet<ValueId>,
    comparisons: Vec<SiteId>,
    branches: Vec<SiteId>,
    is_lost: bool,
}

struct Analysis<'f> {
    flow: Flow<'f>,
    origins: Vec<Origin>,
    /// For each bit of `OBJECTS`, the loads from there.
    loads: Vec<Vec<SiteId>>,
}

/// Gives each access's `Transfer` with its marks, in the order of the code. `None` if there is nothing to mark.
pub fn mark_roles(functions: &[Function]) -> Option<Vec<Transfer>> {
    let is_strong = |kind| transfer_of(kind).is_some_and(|it| it.strong);
    functions.iter().flat_map(Function::ops).find(|op| is_strong(op.kind))?;
    let analysis = Analysis::new(Flow::new(functions));
    let (flow, roles) = (&analysis.flow, analysis.read_roles());
    let signals = (0..roles.len()).filter(|&site| roles[site] >= Role::Flag);
    let flags = signals.fold(0, |all, site| all | analysis.objects(&flow.sites[site]));
    let readers = flow.sites.iter().filter(|site| is_strong(site.op.kind) && !site.outs.is_empty());
    let read = readers.fold(0, |all, site| all | analysis.objects(site));
    let fenced = fenced_sites(flow);
    let marked = flow.sites.iter().enumerate().filter_map(|(id, site)| {
        let (transfer, [after, before]) = (transfer_of(site.op.kind)?, &fenced[site.function]);
        let role = match site.op.kind {
            Kind::Store(_) if analysis.objects(site) & flags != 0 => Role::Flag,
            Kind::Atomic(..) if site.outs.is_empty() && analysis.objects(site) & read != 0 => Role::Flag,
            _ => roles[id],
        };
        let (follows_fence, precedes_fence) = (after.contains(&id), before.contains(&id));
        Some(if transfer.strong {
            Transfer { role, follows_fence, precedes_fence, ..transfer }
        } else {
            transfer
        })
    });
    Some(marked.collect())
}

/// For each function, the sites that may run after a fence for the whole device, and those that may run before one.
fn fenced_sites(flow: &Flow) -> Vec<[Range<SiteId>; 2]> {
    let is_fence =
        |&site: &SiteId| matches!(flow.sites[site].op.kind, Kind::Fence(it) if it.scope >= Scope::Device);
    let mut fenced = vec![[SiteId::MAX..SiteId::MAX, 0..0]; flow.shapes.len()];
    for fence in flow.with_callers((0..flow.sites.len()).filter(is_fence)) {
        let function = flow.sites[fence].function;
        let around = flow.loops_around(fence).last().map(|blocks| flow.sites_in(function, blocks));
        let ([after, before], around) = (&mut fenced[function], around.unwrap_or(fence + 1..fence));
        (after.start, before.end) = (after.start.min(around.start), before.end.max(around.end));
    }
    for side in 0..2 {
        let is_left = |fenced: &[[Range<SiteId>; 2]], function: usize| {
            let is_fenced = |call: &SiteId| fenced[flow.sites[*call].function][side].contains(call);
            fenced[function][side] != (0..SiteId::MAX) && flow.shapes[function].callers.iter().any(is_fenced)
        };
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for function in 0..fenced.len() {
                if is_left(&fenced, function) {
                    (fenced[function][side], has_changed) = (0..SiteId::MAX, true);
                }
            }
        }
    }
    fenced
}

/// Whether one of the sorted sites is in the range.
fn has_one_in(sites: &[SiteId], range: &Range<SiteId>) -> bool {
    sites.get(sites.partition_point(|&site| site < range.start)).is_some_and(|site| range.contains(site))
}

impl<'f> Analysis<'f> {
    fn new(flow: Flow<'f>) -> Analysis<'f> {
        let origins = flow.values.iter().map(|value| match value.constant {
            Some(0) => ZERO,
            Some(word)
                if word.cast_signed().unsigned_abs() >> (SHARED_SLOT_BITS - 1) != 0 && word != LOCAL_MARK =>
            {
                variable(word)
            }
            _ if value.is_exposed => FRAME | UNKNOWN,
            _ => 0,
        });
        let loads = vec![Vec::new(); LOADED.ilog2() as usize];
        let mut analysis = Analysis { origins: origins.collect(), flow, loads };
        let mut pending: Vec<ValueId> = (0..analysis.origins.len()).rev().collect();
        (0..analysis.flow.sites.len()).for_each(|site| analysis.derive(site, &mut pending));
        while let Some(value) = pending.pop() {
            for index in 0..analysis.flow.values[value].copies.len() {
                analysis.widen(
                    analysis.flow.values[value].copies[index],
                    analysis.origins[value],
                    &mut pending,
                );
            }
            for index in 0..analysis.flow.values[value].users.len() {
                analysis.derive(analysis.flow.values[value].users[index], &mut pending);
            }
        }
        for (id, site) in analysis.flow.sites.iter().enumerate() {
            let objects =
                if matches!(site.op.kind, Kind::Load(_)) { analysis.address(site) & OBJECTS } else { 0 };
            let lists = analysis.loads.iter_mut().zip(0..).filter(|(_, bit)| objects >> bit & 1 != 0);
            lists.for_each(|(loads, _)| loads.push(id));
        }
        analysis
    }

    fn widen(&mut self, value: ValueId, origin: Origin, pending: &mut Vec<ValueId>) {
        if origin & !self.origins[value] != 0 {
            self.origins[value] |= origin;
            pending.push(value);
        }
    }

    fn origin_of(&self, values: &[ValueId]) -> Origin {
        values.iter().fold(0, |all, &value| all | self.origins[value])
    }

    fn derive(&mut self, site: SiteId, pending: &mut Vec<ValueId>) {
        let Site { op, ins, outs, .. } = &self.flow.sites[site];
        let pointer = |operands: &[ValueId]| self.origin_of(operands) & !ZERO | self.origin_of(ins) & LOADED;
        let origin = match op.kind {
            Kind::Call(_) => return,
            Kind::Argument(offset) => argument(offset),
            Kind::FrameAddress { .. } => FRAME,
            Kind::Load(it) | Kind::Atomic(it, _) if it.size < 8 => LOADED,
            Kind::Load(_) | Kind::Atomic(..) => LOADED | UNKNOWN | self.origin_of(&ins[..2]) & FRAME,
            Kind::CallIndirect | Kind::Service(_) | Kind::GrowStack { .. } => LOADED | UNKNOWN | FRAME,
            Kind::Compute(Operation::Copy) => self.origin_of(ins),
            Kind::Compute(Operation::Word(WordOp::Index { .. })) => pointer(&ins[..2]),
            Kind::Compute(Operation::Int(IntOp::MulAdd, _)) => pointer(&ins[ins.len() - outs.len()..]),
            Kind::Compute(
                Operation::Select
                | Operation::Int(IntOp::Add | IntOp::Sub, _)
                | Operation::Word(WordOp::And | WordOp::Or | WordOp::Widen { shift: 0, .. }),
            ) => pointer(ins),
            _ => pointer(&[]),
        };
        outs.clone().for_each(|out| self.widen(out, origin, pending));
    }

    fn address(&self, access: &Site) -> Origin {
        self.origin_of(&access.ins[..2])
    }

    /// Those that an access may reach.
    fn objects(&self, access: &Site) -> Origin {
        let origin = self.address(access);
        if origin & UNKNOWN != 0 { OBJECTS } else { (origin & OBJECTS).max(1) }
    }

    /// Whether no more than one of the operation's operands, each of `words` words, comes from memory.
    fn has_one_input(&self, site: &Site, words: usize) -> bool {
        site.ins.iter().filter(|&&value| self.origins[value] & LOADED != 0).count() <= words
    }

    /// Follows values that come from the read. With `alone`, only until they are mixed with other loaded data.
    fn follow(&self, read: &Site, mut pending: Vec<ValueId>, alone: bool, reach: &mut Reach) {
        while let Some(id) = pending.pop() {
            let value = &self.flow.values[id];
            reach.is_lost |= value.is_exposed || reach.values.len() > MOST_REACHED;
            if reach.is_lost {
                return;
            } else if !reach.values.insert(id) {
                continue;
            }
            pending.extend(&value.copies);
            for &user in &value.users {
                let site = &self.flow.sites[user];
                match site.op.kind {
                    Kind::Branch | Kind::Switch => reach.branches.push(user),
                    Kind::CallIndirect => reach.is_lost = true,
                    Kind::Store(it) if site.ins[2..].contains(&id) => {
                        let address = self.address(site);
                        reach.is_lost |=
                            it.space == Space::Local || it.space == Space::Generic && address & FRAME != 0;
                        // One thread often polls for its whole block, and passes the value on.
                        let objects = address & OBJECTS & !self.address(read);
                        let lists = self.loads.iter().zip(0..).filter(|(_, bit)| objects >> bit & 1 != 0);
                        let loads = lists.flat_map(|(loads, _)| loads).map(|&load| &self.flow.sites[load]);
                        pending.extend(loads.flat_map(|load| load.outs.clone()));
                    }
                    Kind::Compute(
                        Operation::CompareInt(..) | Operation::CompareFloat { .. } | Operation::Classify(..),
                    ) => {
                        reach.comparisons.push(user);
                        pending.extend(site.outs.clone());
                    }
                    Kind::Compute(
                        Operation::Float(..) | Operation::Elementary(..) | Operation::Primitive(..),
                    ) => {}
                    Kind::Compute(operation)
                        if alone
                            && operation.moved_words().is_none()
                            && !self.has_one_input(site, site.outs.len()) => {}
                    Kind::Compute(_) | Kind::Collective(_) | Kind::Barrier { .. } => {
                        pending.extend(site.outs.clone())
                    }
                    _ => {}
                }
            }
        }
    }

    /// Adds what the branches inside loops decide, as in `if (*flag) done = true`.
    fn follow_control(&self, read: &Site, reach: &mut Reach) {
        let (flow, mut next, mut known) = (&self.flow, 0, FxHashSet::default());
        while let Some(&branch) = reach.branches.get(next).filter(|_| !reach.is_lost) {
            next += 1;
            let Some(blocks) = flow.loops_around(branch).next() else { continue };
            if !flow.targets(&flow.sites[branch]).iter().all(|to| blocks.contains(to))
                || !known.insert(branch)
            {
                continue;
            }
            for id in flow.guarded_by(branch, *blocks.end()).flatten() {
                let site = &flow.sites[id];
                match site.op.kind {
                    Kind::Branch if !known.contains(&id) => reach.branches.push(id),
                    Kind::Compute(Operation::Copy) if flow.values[site.ins[0]].constant.is_some() => {
                        self.follow(read, site.outs.clone().collect(), false, reach);
                    }
                    _ => {}
                }
            }
            reach.is_lost |= reach.branches.len() > MOST_REACHED;
        }
    }

    /// Whether doing it again would be to wait, and not to count, to search or to retry an update.
    fn could_wait(&self, read: &Site, reach: &Reach) -> bool {
        let is_fed = |values: &[ValueId]| values.iter().any(|value| reach.values.contains(value));
        !is_fed(&read.ins[..2])
            && match read.op.kind {
                Kind::Atomic(_, AtomicOp::CompareExchange) => !is_fed(&read.ins[2..3]),
                Kind::Atomic(_, AtomicOp::Exchange | AtomicOp::And | AtomicOp::Or) | Kind::Load(_) => true,
                _ => self.origins[read.ins[2]] & ZERO != 0,
            }
    }

    /// The role that a read has by itself, and the sites of the loop in which it waits.
    fn role_in_loop(&self, id: SiteId) -> (Role, Option<Range<SiteId>>) {
        let (flow, read, mut reach) = (&self.flow, &self.flow.sites[id], Reach::default());
        let places = flow.with_callers([id]);
        if places.iter().all(|&place| flow.loops_around(place).next().is_none()) {
            return (Role::Data, None);
        }
        self.follow(read, read.outs.clone().collect(), false, &mut reach);
        let role = if self.could_wait(read, &reach) { Role::Polled } else { Role::Flag };
        self.follow_control(read, &mut reach);
        let ended = reach.branches.iter().flat_map(|&branch| {
            let site = &flow.sites[branch];
            let left =
                flow.loops_around(branch).filter(|it| !flow.targets(site).iter().all(|to| it.contains(to)));
            left.map(|blocks| flow.sites_in(site.function, blocks))
        });
        match ended.filter(|sites| has_one_in(&places, sites)).min_by_key(Range::len) {
            Some(sites) => {
                let is_idle = role == Role::Polled
                    && !flow.sites[sites.clone()].iter().any(|it| matches!(it.op.kind, Kind::Store(_)));
                (role, is_idle.then_some(sites))
            }
            None => (if reach.is_lost { role } else { Role::Data }, None),
        }
    }

    /// For each site.
    fn read_roles(&self) -> Vec<Role> {
        let (flow, mut roles, mut wait_ends) =
            (&self.flow, vec![Role::Data; self.flow.sites.len()], Vec::new());
        let is_read =
            |site: &Site| transfer_of(site.op.kind).is_some_and(|it| it.strong) && !site.outs.is_empty();
        let reads = || (0..flow.sites.len()).filter(|&id| is_read(&flow.sites[id]));
        for id in reads() {
            let (role, wait) = self.role_in_loop(id);
            roles[id] = role;
            wait_ends.extend(wait.map(|sites| sites.start));
        }
        // What is read after a wait is what was waited for.
        let follows_wait = flow.after(&flow.with_callers(wait_ends));
        let is_signal =
            |&id: &SiteId| roles[id] == Role::Polled || matches!(flow.sites[id].op.kind, Kind::Fence(_));
        let signals = flow.with_callers((0..flow.sites.len()).filter(is_signal));
        for id in reads() {
            let (read, mut reach) = (&flow.sites[id], Reach::default());
            if roles[id] != Role::Data {
                continue;
            }
            self.follow(read, read.outs.clone().collect(), true, &mut reach);
            // Such as the first try of a poll, or the flag of a fence pattern.
            let guards_signal = reach.branches.iter().any(|&branch| {
                let last = flow.functions[flow.sites[branch].function].blocks.len() - 1;
                flow.guarded_by(branch, last).any(|sites| has_one_in(&signals, &sites))
            });
            roles[id] = match reach.comparisons.iter().any(|&site| self.tests_state(&flow.sites[site])) {
                _ if reach.is_lost => Role::Flag,
                true if guards_signal || !follows_wait[id] => Role::Flag,
                _ if reach.comparisons.is_empty() && reach.branches.is_empty() => Role::Data,
                _ => Role::Tested,
            };
        }
        roles
    }

    /// Whether a comparison looks for a state, where others put two pieces of data in order.
    fn tests_state(&self, comparison: &Site) -> bool {
        match comparison.op.kind {
            Kind::Compute(Operation::CompareInt(Relation::Equal | Relation::Unequal, _)) => true,
            _ => self.has_one_input(comparison, comparison.ins.len().div_ceil(2)),
        }
    }
}
