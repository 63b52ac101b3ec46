//! Follows one warp to all the places that it may reach.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use ir::code::{Pc, Step};
use ir::simd::{Row, RowId};
use ir::{BarrierOp, Collective, Kind, LaneMask};
use memory::Memory;

use super::loops::{Loops, Unrolling};
use super::place::{Frame, Place};
use super::values::{Value, Values};
use super::{Doubt, Effects};
use crate::block::Block;
use crate::instructions::collective::{exchange, shuffle_source};
use crate::launched::{Launched, RegionCache};
use crate::warp::Warp;

/// In rows copied. Running a step costs as much as this many.
const BUDGET: usize = 1 << 22;
const STEP_COST: usize = 16;
/// Each word that is polled adds this much, so that a scan may be as long as it is.
const WORD_BUDGET: usize = 1 << 13;
const DEEPEST_CALL: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub launched: &'a Launched,
    pub loops: &'a Loops,
    pub memory: &'a Memory,
    /// The block that has the cluster.
    pub front: &'a Block,
    pub block: &'a Block,
    pub warp: &'a Warp,
}

pub(super) struct Walk<'a> {
    pub at: Surroundings<'a>,
    pub regions: &'a mut RegionCache,
    /// Of all warps, so far.
    pub known: &'a Effects,
    pub own: Effects,
    unrolling: Unrolling,
    /// The first steps of the loops whose end depends on something unknown.
    uncounted: BTreeSet<Pc>,
    spent: usize,
    reached: BTreeMap<Place, Values>,
    pending: BTreeSet<Place>,
}

/// Some lanes on their way.
pub(super) struct Lanes {
    pub place: Place,
    pub values: Values,
}

impl Lanes {
    pub fn base(&self) -> u32 {
        self.place.0.last().map_or(0, |frame| frame.base)
    }

    pub fn get(&self, row: RowId) -> Value {
        self.values.get(self.base() + row.index())
    }

    pub fn set(&mut self, row: RowId, value: Value) {
        self.values.set(self.base() + row.index(), value);
    }

    /// The operand that all the lanes must have.
    fn uniform(&self, row: RowId) -> Result<u32, Doubt> {
        let (value, lanes) = (self.get(row), self.values.lanes);
        value.word(lanes.first()).filter(|&word| value.lanes_with(word).covers(lanes)).ok_or(Doubt)
    }
}

impl<'a> Walk<'a> {
    pub fn new(
        at: Surroundings<'a>,
        regions: &'a mut RegionCache,
        known: &'a Effects,
        unrolling: Unrolling,
    ) -> Self {
        let (own, uncounted, reached, pending) = Default::default();
        Walk { at, regions, known, own, unrolling, uncounted, spent: 0, reached, pending }
    }

    pub fn finish(mut self) -> Result<Effects, Doubt> {
        let warp = self.at.warp;
        for &path in &warp.paths {
            self.spend(path.top as usize * STEP_COST)?;
            let rows = warp
                .stack
                .rows()
                .iter()
                .take(path.top as usize)
                .map(|&row| Some(Value::of(row).into()))
                .collect();
            self.reach(Place::of(warp, path), Values { lanes: path.lanes, rows })?;
        }
        while let Some(place) = self.pending.pop_first() {
            let values = self.reached[&place].clone();
            self.run(Lanes { place, values })?;
        }
        if self.may_meet_elsewhere() { Err(Doubt) } else { Ok(self.own) }
    }

    fn spend(&mut self, amount: usize) -> Result<(), Doubt> {
        self.spent = self.spent.saturating_add(amount);
        if self.spent > BUDGET + WORD_BUDGET * self.own.polled.len() { Err(Doubt) } else { Ok(()) }
    }

    /// How many turns to keep apart, if going to the target repeats a loop.
    fn unrolled(&self, place: &Place, target: Pc) -> u32 {
        let (own, callers) = place.0.split_last().expect("the kernel's frame never returns");
        match self.unrolling {
            _ if target > own.pc => 0,
            Unrolling::Never => 0,
            Unrolling::Few => Unrolling::FEW,
            Unrolling::Inside(depth) => {
                let outer = self.at.loops.around(own.pc).filter(|it| *it.start() < target);
                let outer = outer.chain(callers.iter().flat_map(|caller| self.at.loops.around(caller.pc)));
                if outer.count() < depth || self.uncounted.contains(&target) { 1 } else { u32::MAX }
            }
        }
    }

    /// Takes the ways from a branch or a switch. Gives the lanes back if they need not be merged with others.
    fn jump(&mut self, mut lanes: Lanes, step: &Step) -> Result<Option<Lanes>, Doubt> {
        let (pc, ways) = (lanes.place.frame().pc, self.targets(&lanes, step));
        if let [(target, _)] = ways[..]
            && let unrolled = self.unrolled(&lanes.place, target)
            && (target > pc || unrolled == u32::MAX)
            && self.pending.is_empty()
        {
            lanes.place.frame().go_to(target, unrolled);
            return Ok(Some(lanes));
        }
        if let [(a, a_lanes), (b, b_lanes)] = ways[..]
            && !(a_lanes & b_lanes).is_empty()
        {
            let inner = self.at.loops.around(pc).next().filter(|it| it.contains(&a) != it.contains(&b));
            self.uncounted.extend(inner.map(|it| *it.start()));
        }
        ways.into_iter().try_for_each(|way| self.branch(&lanes, way)).map(|()| None)
    }

    fn reach(&mut self, place: Place, values: Values) -> Result<(), Doubt> {
        self.spend(values.rows.len())?;
        match self.reached.get_mut(&place).map(|known| known.merge(&values)) {
            Some(false) => return Ok(()),
            Some(true) => {}
            None => _ = self.reached.insert(place.clone(), values),
        }
        self.pending.insert(place);
        Ok(())
    }

    /// Goes on until the lanes have to be merged with others, or can't go on.
    fn run(&mut self, mut lanes: Lanes) -> Result<(), Doubt> {
        let (code, mut is_merged) = (&self.at.launched.kernel.code, true);
        while !lanes.values.lanes.is_empty() {
            self.spend(STEP_COST)?;
            let pc = lanes.place.frame().pc;
            let step = &code.steps[pc as usize];
            match step.kind {
                Kind::Jump | Kind::Branch | Kind::Switch => match self.jump(lanes, step)? {
                    Some(moved) => lanes = moved,
                    None => return Ok(()),
                },
                Kind::Call(callee) if code.functions[callee as usize].attributes.only_sleeps => {
                    lanes.place.frame().pc += 1
                }
                Kind::Call(callee) => self.call(&mut lanes, step, callee)?,
                Kind::CallIndirect => return self.call_indirect(&lanes, step),
                Kind::Return => self.return_to_caller(&mut lanes),
                Kind::Collective(_) | Kind::Matrix(_) if !is_merged => {
                    return self.reach(lanes.place, lanes.values);
                }
                kind => {
                    match kind {
                        Kind::Collective(collective) => self.collective(&mut lanes, step, collective),
                        Kind::Barrier { op, .. } => self.barrier(&mut lanes, step, op)?,
                        _ => self.execute(&mut lanes, step)?,
                    }
                    lanes.place.frame().pc += 1;
                }
            }
            is_merged = false;
        }
        Ok(())
    }

    /// Each with the lanes that may go there.
    fn targets(&self, lanes: &Lanes, step: &Step) -> Vec<(Pc, LaneMask)> {
        let operand = lanes.get(step.rows.ins[0]);
        let mut ways = match step.kind {
            Kind::Jump => vec![(step.targets[0], LaneMask::ALL)],
            Kind::Branch => step.targets.into_iter().rev().zip(operand.truths()).collect(),
            _ => (self.at.launched.kernel.code.switches[step.targets[0] as usize].iter().zip(0..))
                .map(|(&target, index)| (target, operand.lanes_with(index) | !operand.known))
                .collect(),
        };
        ways.iter_mut().for_each(|(_, taking)| *taking &= lanes.values.lanes);
        ways.retain(|(_, taking)| !taking.is_empty());
        ways
    }

    fn branch(&mut self, lanes: &Lanes, (target, taking): (Pc, LaneMask)) -> Result<(), Doubt> {
        let mut place = lanes.place.clone();
        place.frame().go_to(target, self.unrolled(&lanes.place, target));
        self.reach(place, Values { lanes: taking, rows: lanes.values.rows.clone() })
    }

    fn call(&mut self, lanes: &mut Lanes, step: &Step, callee: u32) -> Result<(), Doubt> {
        let code = &self.at.launched.kernel.code;
        let (callee, call) = (&code.functions[callee as usize], &code.calls[step.targets[0] as usize]);
        self.spend(if lanes.place.0.len() < DEEPEST_CALL { callee.rows as usize } else { usize::MAX })?;
        let base = lanes.place.frame().top.next_multiple_of(callee.align);
        lanes.values.rows.truncate(base as usize);
        lanes.values.rows.resize((base + callee.rows) as usize, None);
        // A byte that is stored here must not get lost in an unknown word, so the frame starts as the machine's does.
        let unset = u32::from_ne_bytes([self.at.launched.launch.unset_byte; 4]);
        let [zero, unset] = [0, unset].map(|word| Some(Rc::new(Value::of(Row::splat(word)))));
        let frame = &mut lanes.values.rows[base as usize..];
        frame[..callee.result_words as usize].fill(zero.clone());
        frame[callee.result_words as usize..callee.memory_words as usize].fill(unset);
        callee.unset.iter().for_each(|row| frame[row.index() as usize] = zero.clone());
        for (&argument, row) in call.arguments.iter().zip(base + callee.result_words..) {
            lanes.values.set(row, lanes.get(argument));
        }
        lanes.place.0.push(Frame::new(callee.entry, base, base + callee.rows));
        callee.constants.iter().for_each(|&(row, word)| lanes.set(row, Value::of(Row::splat(word))));
        Ok(())
    }

    fn call_indirect(&mut self, lanes: &Lanes, step: &Step) -> Result<(), Doubt> {
        let (code, here) = (&self.at.launched.kernel.code, lanes.values.lanes);
        let (call, [low, high]) =
            (&code.calls[step.targets[0] as usize], [0, 1].map(|word| lanes.get(step.rows.ins[word])));
        let (unknown, mut lost) = (here & !(low.known & high.known), here);
        for (address, &index) in code.by_address.iter().filter(|(_, index)| **index != 0) {
            let callee = &code.functions[index as usize];
            let callers = unknown | here & low.lanes_with(address.low()) & high.lanes_with(address.high());
            if !callers.is_empty()
                && call.arguments.len() == callee.parameter_words as usize
                && call.results.len() <= callee.result_words as usize
            {
                let values = Values { lanes: callers, rows: lanes.values.rows.clone() };
                let mut inside = Lanes { place: lanes.place.clone(), values };
                self.call(&mut inside, step, index)?;
                self.reach(inside.place, inside.values)?;
                lost &= !callers;
            }
        }
        if lost.is_empty() { Ok(()) } else { Err(Doubt) }
    }

    fn return_to_caller(&self, lanes: &mut Lanes) {
        let (code, base) = (&self.at.launched.kernel.code, lanes.base());
        lanes.place.0.pop();
        let call = &code.steps[lanes.place.frame().pc as usize];
        code.results(call).zip(base..).for_each(|(result, row)| lanes.set(result, lanes.values.get(row)));
        lanes.values.rows.truncate(lanes.place.frame().top as usize);
        lanes.place.frame().pc += 1;
    }

    /// The lanes whose masks name some that are not here.
    fn held_up(&self, masks: &Value, here: LaneMask) -> LaneMask {
        (here & masks.known).filter(|lane| !here.covers(LaneMask(masks.row.0[lane]) & self.at.warp.live))
    }

    fn collective(&self, lanes: &mut Lanes, step: &Step, collective: Collective) {
        let (ins, here) = ([0, 1, 2, 3].map(|index| lanes.get(step.rows.ins[index])), lanes.values.lanes);
        let given = ins[..step.in_count.into()].iter().fold(here, |all, value| all & value.known);
        let known = given.filter(|lane| match collective {
            Collective::Shuffle(mode) => {
                let [b, c] = [2, 3].map(|index| ins[index].row.0[lane].cast_signed());
                given.contains(shuffle_source(mode, lane as i32, b, c).unwrap_or(lane))
            }
            _ => given.covers(LaneMask(ins[0].row.0[lane]) & here),
        });
        let results = exchange(collective, here, &ins.map(|value| value.row));
        for (&result, row) in step.rows.outs[..step.out_count.into()].iter().zip(results) {
            lanes.set(result, Value::partly(row, known));
        }
        lanes.values.lanes &= !self.held_up(&ins[0], here);
    }

    /// Whether lanes that are held up at a collective may meet the others at another one.
    fn may_meet_elsewhere(&self) -> bool {
        let steps = &self.at.launched.kernel.code.steps;
        let collectives = || {
            self.reached.iter().filter_map(|(place, values)| {
                let frame = place.0.last()?;
                let step = &steps[frame.pc as usize];
                let masks = values.get(frame.base + step.rows.ins[0].index());
                matches!(step.kind, Kind::Collective(_)).then_some((step.kind, masks, values.lanes))
            })
        };
        let at_matrices = self.reached.iter().filter(|(place, values)| {
            let is_matrix = |frame: &Frame| matches!(steps[frame.pc as usize].kind, Kind::Matrix(_));
            place.0.last().is_some_and(is_matrix) && values.lanes != self.at.warp.live
        });
        // Lanes in different turns of a loop are kept apart here, but do meet.
        if self.unrolling != Unrolling::Never && at_matrices.count() > 0 {
            return true;
        }
        collectives().any(|(kind, masks, here)| {
            self.held_up(&masks, here).lanes().map(|lane| masks.row.0[lane]).any(|mask| {
                let alike = collectives().filter(|(other, ..)| *other == kind);
                let comers = alike.map(|(_, masks, there)| there & (masks.lanes_with(mask) | !masks.known));
                comers.fold(LaneMask::NONE, |all, more| all | more).covers(LaneMask(mask) & self.at.warp.live)
            })
        })
    }

    fn barrier(&mut self, lanes: &mut Lanes, step: &Step, op: BarrierOp) -> Result<(), Doubt> {
        let (block, warp, here) = (self.at.block, self.at.warp.number as usize, lanes.values.lanes);
        let (number, count) =
            (lanes.uniform(step.rows.ins[0])? as usize % 32, lanes.uniform(step.rows.ins[1])?);
        let own = self.own.barriers.entry((block.index(), number)).or_default();
        own.lanes[warp] |= here;
        own.may_repeat |= op == BarrierOp::Arrive;
        for (votes, voters) in own.votes.iter_mut().zip(lanes.get(step.rows.ins[2]).truths()) {
            votes[warp] |= if op == BarrierOp::Sync { LaneMask::NONE } else { voters & here };
        }
        let all = self.known.barriers.get(&(block.index(), number)).cloned().unwrap_or_default();
        let comers = block
            .warps
            .iter()
            .filter(|it| !it.live.is_empty() && all.lanes[it.number as usize].covers(it.live));
        let comers = comers.fold(0, |set, it| set | 1 << it.number);
        if !all.may_repeat && !block.barriers.could_complete(number, count, comers) {
            lanes.values.lanes = LaneMask::NONE;
        }
        // For false and for true: whether nobody brings it, and whether somebody always does.
        let never = all.votes.map(|votes| votes.iter().all(|lanes| lanes.is_empty()));
        let always = [0, 1].map(|truth| {
            count == 0
                && all.votes[truth].iter().zip(all.votes[1 - truth]).any(|(&it, other)| !other.covers(it))
        });
        let result = match op {
            BarrierOp::Any | BarrierOp::Count if never[1] => Some(0),
            BarrierOp::Any if always[1] => Some(u32::MAX),
            BarrierOp::All if never[0] => Some(u32::MAX),
            BarrierOp::All if always[0] => Some(0),
            _ => None,
        };
        if step.out_count > 0 {
            lanes.set(step.rows.outs[0], result.map_or(Value::UNKNOWN, |word| Value::of(Row::splat(word))));
        }
        Ok(())
    }
}
