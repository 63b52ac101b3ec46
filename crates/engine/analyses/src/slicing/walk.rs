//! The abstract interpreter's control flow. As in the real one, the lanes at the earliest step go first.

use std::collections::BTreeMap;
use std::ops::Range;

use ir::address::LocalAddress;
use ir::code::{Code, FunctionCode, Pc, Step};
use ir::geometry::LANES;
use ir::simd::{Row, RowId};
use ir::{Address, BarrierOp, Kind, LaneMask, Special};
use machine::launched::Launched;
use memory::Memory;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::formula::mix;
use super::graph::{Edge, NodeId, Route};
use super::state::{Condition, LoopHead, State};
use super::values::{Cell, Origins};
use super::{Slice, values};

/// After this many steps for a block, its loops are no longer followed an iteration at a time.
const STEPS_FOR_BLOCK: usize = 1 << 20;
const MOST_FOR_WARP: usize = 1 << 18;
/// With this many times as many, the slice is given up.
const OVERRUN: usize = 8;
const DEEPEST_CALL: usize = 64;

/// The warp to slice.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub launched: &'a Launched,
    pub memory: &'a Memory,
    pub block: u64,
    pub warp: u32,
    /// It stands for every warp of the launch: its place is only a sample, and no loop is counted.
    pub is_any: bool,
}

pub(super) struct Walker<'a> {
    pub subject: Subject<'a>,
    pub code: &'a Code,
    pub slice: Slice,
    pub present: LaneMask,
    /// The calls that have led to the running function, outermost first.
    pub calls: Vec<Pc>,
    /// For the running function and each caller, the rows that a pointer can reach.
    pub frames: Vec<Range<usize>>,
    /// A pointer to the stack has been stored outside it.
    pub stack_has_escaped: bool,
    /// By lane and by the key of an address, the first load from there.
    pub loads: FxHashMap<(usize, u64), NodeId>,
    pub last_load: Option<NodeId>,
    /// The conditions under which some way has exited, which therefore never meets the others.
    unmet: FxHashSet<u32>,
    serial: u32,
    budget: usize,
    zero: Cell,
}

/// The walk needs more steps than it may have, or has met a stack that grows.
pub(super) struct GivenUp;

/// One call of a function.
struct Invocation {
    /// Conditions before this one are the callers'.
    first_condition: u32,
    /// Lanes that have returned are at `Pc::MAX`.
    pending: BTreeMap<Pc, State>,
    loops: BTreeMap<Pc, LoopHead>,
}

impl Slice {
    /// If the walk is given up the slice is empty, and so every read counts as used.
    pub fn of(subject: Subject) -> Slice {
        let (code, threads) = (&subject.launched.kernel.code, subject.launched.launch.block.count() as usize);
        let present = subject.launched.kernel.present_lanes(threads as u32, subject.warp);
        let mut walker = Walker {
            subject,
            code,
            slice: Slice::default(),
            present,
            calls: Vec::new(),
            frames: Vec::new(),
            stack_has_escaped: false,
            loads: FxHashMap::default(),
            last_load: None,
            unmet: FxHashSet::default(),
            serial: 0,
            budget: (STEPS_FOR_BLOCK / threads.div_ceil(LANES)).min(MOST_FOR_WARP) + code.steps.len(),
            zero: Cell::known(Row::ZERO, Origins::default()),
        };
        let state = State { lanes: present, rows: Vec::new(), control: SmallVec::new(), barriers: Some(0) };
        match walker.invoke(&code.functions[0], &[], state) {
            Ok(_) => {
                walker.slice.graph.finish();
                walker.slice
            }
            Err(GivenUp) => Slice::default(),
        }
    }
}

impl Walker<'_> {
    pub fn unknown(&mut self, origins: Origins) -> Cell {
        self.serial += 1;
        let warp = mix(self.subject.block as u32, self.subject.warp);
        Cell::unknown(mix(warp, self.serial), origins.with(Origins::VARYING))
    }

    fn base(&self) -> usize {
        self.frames.last().map_or(0, |frame| frame.start)
    }

    pub fn cell<'s>(&self, state: &'s State, row: RowId) -> &'s Cell {
        &state.rows[self.base() + row.index() as usize]
    }

    pub fn set(&self, state: &mut State, rows: &[RowId], cells: impl IntoIterator<Item = Cell>) {
        rows.iter().zip(cells).for_each(|(row, cell)| state.rows[self.base() + row.index() as usize] = cell);
    }

    /// Records that the step does something which outlasts the warp, and that these edges lead to.
    pub fn effect(&mut self, state: &State, lanes: LaneMask, edges: impl IntoIterator<Item = Edge>) {
        self.slice.graph.effect(edges.into_iter().chain(state.control_edges(lanes)), lanes);
    }

    pub fn edges(
        &self,
        state: &State,
        rows: impl IntoIterator<Item = RowId>,
        route: Route,
    ) -> SmallVec<[Edge; 4]> {
        rows.into_iter().filter_map(|row| self.cell(state, row).edge(state.lanes, route.clone())).collect()
    }

    /// Gives the lanes that return, with the callee's frame still on their stack, and that frame's first row.
    fn invoke(
        &mut self,
        function: &FunctionCode,
        arguments: &[Cell],
        mut state: State,
    ) -> Result<Option<(State, usize)>, GivenUp> {
        let base = state.rows.len().next_multiple_of(function.align as usize);
        state.rows.resize(base + function.rows as usize, self.zero.clone());
        state.rows[base + function.result_words as usize..][..arguments.len()].clone_from_slice(arguments);
        self.frames.push(base..base + function.memory_words as usize);
        for &(row, word) in &function.constants {
            self.set(&mut state, &[row], [Cell::known(Row::splat(word), Origins::default())]);
        }
        let pending = [(function.setup.start, state)].into();
        let mut call = Invocation { first_condition: self.serial + 1, pending, loops: BTreeMap::new() };
        while let Some((pc, mut state)) = call.pending.pop_first() {
            let is_elsewhere =
                |id| call.pending.values().any(|other| other.control.iter().any(|it| it.id == id));
            state.control.retain(|it| {
                it.id < call.first_condition || self.unmet.contains(&it.id) || is_elsewhere(it.id)
            });
            if pc == Pc::MAX {
                self.frames.pop();
                return Ok(Some((state, base)));
            }
            self.run(&mut call, pc, state)?;
        }
        self.frames.pop();
        Ok(None)
    }

    /// Runs a state up to its next jump.
    fn run(&mut self, call: &mut Invocation, start: Pc, mut state: State) -> Result<(), GivenUp> {
        let code = self.code;
        for (step, pc) in code.steps[start as usize..].iter().zip(start..) {
            self.slice.cost += 1;
            if self.slice.cost > OVERRUN * self.budget {
                return Err(GivenUp);
            }
            let ways: SmallVec<[(Pc, LaneMask); 2]> = match step.kind {
                Kind::Jump => [(step.targets[0], state.lanes)][..].into(),
                Kind::Return => [(Pc::MAX, state.lanes)][..].into(),
                Kind::Branch => {
                    let [yes, no] = self.cell(&state, step.rows.ins[0]).truth();
                    [(step.targets[0], !no), (step.targets[1], !yes)].into()
                }
                Kind::Switch => {
                    let index = &self.cell(&state, step.rows.ins[0]).value;
                    let chosen = |way| !index.known | index.known.filter(|lane| index.bits.0[lane] == way);
                    code.switches[step.targets[0] as usize]
                        .iter()
                        .zip(0..)
                        .map(|(&to, way)| (to, chosen(way)))
                        .collect()
                }
                Kind::Exit => {
                    self.unmet.extend(state.control.iter().map(|it| it.id));
                    return Ok(());
                }
                Kind::Trap | Kind::Refuse(_) => {
                    self.effect(&state, state.lanes, []);
                    return Ok(());
                }
                Kind::GrowStack { .. } => return Err(GivenUp),
                Kind::Call(_) | Kind::CallIndirect => {
                    let Some(returned) = self.call(step, pc, state)? else { return Ok(()) };
                    state = returned;
                    continue;
                }
                _ => {
                    self.execute(step, pc, &mut state);
                    continue;
                }
            };
            if step.in_count > 0 && matches!(step.kind, Kind::Branch | Kind::Switch) {
                self.add_condition(&mut state, pc, &step.rows.ins[..1]);
            }
            let mut ways: SmallVec<[_; 2]> =
                ways.into_iter().map(|(to, lanes)| (to, lanes & state.lanes)).collect();
            ways.retain(|(_, lanes)| !lanes.is_empty());
            let states = std::iter::repeat_n(state, ways.len());
            ways.into_iter()
                .zip(states)
                .for_each(|((to, lanes), state)| self.go(call, pc, to, State { lanes, ..state }));
            break;
        }
        Ok(())
    }

    fn add_condition(&mut self, state: &mut State, pc: Pc, rows: &[RowId]) {
        let open = rows.iter().fold(LaneMask::NONE, |all, &row| all | !self.cell(state, row).value.known)
            & state.lanes;
        if !open.is_empty() {
            let edges = self.edges(state, rows.iter().copied(), Route::Mixed);
            let node = self.slice.graph.join(edges.into_iter().map(|edge| Edge { lanes: open, ..edge }));
            self.serial += 1;
            state.control.push(Condition { id: self.serial, pc, node });
        }
    }

    fn go(&mut self, call: &mut Invocation, from: Pc, to: Pc, mut state: State) {
        let graph = &mut self.slice.graph;
        if to <= from {
            // The loops inside this one start afresh.
            drop(call.loops.split_off(&(to + 1)));
            let is_inside = |it: &Condition| it.id >= call.first_condition && (to..=from).contains(&it.pc);
            if self.slice.cost > self.budget
                || self.subject.is_any
                || call.loops.contains_key(&to)
                || state.control.iter().any(is_inside)
            {
                self.slice.cost += state.rows.len() / 8;
                let head = call.loops.entry(to).or_insert_with(|| LoopHead::new(&state, graph));
                // Whether a loop that polls or never ends gets anywhere is an effect too.
                if self.last_load > Some(head.control) || !state.control.iter().any(is_inside) {
                    graph.effect(state.control_edges(state.lanes), state.lanes);
                }
                let Some(again) = head.repeat(state, is_inside, graph) else { return };
                state = again;
            }
        }
        match call.pending.get_mut(&to) {
            Some(waiting) => {
                self.slice.cost += state.rows.len() / 32;
                waiting.merge(state, graph);
            }
            None => _ = call.pending.insert(to, state),
        }
    }

    /// Gives the lanes that return.
    fn call(&mut self, step: &Step, pc: Pc, mut state: State) -> Result<Option<State>, GivenUp> {
        let (code, first_condition) = (self.code, self.serial + 1);
        let rows = &code.calls[step.targets[0] as usize];
        let arguments: Vec<Cell> = rows.arguments.iter().map(|&row| self.cell(&state, row).clone()).collect();
        let callees: Vec<(u32, LaneMask)> = match step.kind {
            Kind::Call(callee) => vec![(callee, state.lanes)],
            _ => {
                self.add_condition(&mut state, pc, &step.rows.ins[..2]);
                let [low, high] = [0, 1].map(|word| &self.cell(&state, step.rows.ins[word]).value);
                let may_call = |address: Address, lane: usize| {
                    !(low.known & high.known).contains(lane)
                        || Address::join(low.bits.0[lane], high.bits.0[lane]) == address
                };
                code.by_address
                    .iter()
                    .map(|(&address, &callee)| (callee, state.lanes.filter(|lane| may_call(address, lane))))
                    .collect()
            }
        };
        let mut merged: Option<State> = None;
        for (index, lanes) in callees.into_iter().filter(|&(index, lanes)| index != 0 && !lanes.is_empty()) {
            let (callee, mut state) = (&code.functions[index as usize], State { lanes, ..state.clone() });
            if arguments.len() != callee.parameter_words as usize
                || rows.results.len() > callee.result_words as usize
            {
                continue;
            }
            let recurs =
                self.calls.iter().chain([&pc]).any(|&caller| code.function_index(caller) == index as usize);
            if recurs || self.calls.len() == DEEPEST_CALL {
                self.opaque(step, &mut state, true);
            } else {
                let top = state.rows.len();
                self.calls.push(pc);
                let returned = self.invoke(callee, &arguments, state)?;
                self.calls.pop();
                let Some((returned, base)) = returned else { continue };
                state = returned;
                let results = state.rows[base..][..rows.results.len()].to_vec();
                state.rows.truncate(top);
                self.set(&mut state, &rows.results, results);
            }
            match &mut merged {
                Some(merged) => merged.merge(state, &mut self.slice.graph),
                None => merged = Some(state),
            }
        }
        for control in merged.iter_mut().map(|state| &mut state.control) {
            control.retain(|it| it.id < first_condition || self.unmet.contains(&it.id));
            control.iter_mut().filter(|it| it.id >= first_condition).for_each(|it| it.pc = pc);
        }
        Ok(merged)
    }

    /// A step that may do anything with its operands, and with the stack if it `reaches_stack`.
    pub fn opaque(&mut self, step: &Step, state: &mut State, reaches_stack: bool) {
        let code = self.code;
        let mut edges = self.edges(state, code.operands(step), Route::Mixed);
        let origins = code
            .operands(step)
            .fold(Origins::default(), |all, row| all.with(self.cell(state, row).value.origins));
        if reaches_stack && (origins.may_be_local || self.stack_has_escaped) {
            edges.extend(self.stack_edges(state, state.lanes));
            self.spoil_stack(state, state.lanes, None);
        }
        self.effect(state, state.lanes, edges);
        for row in code.results(step) {
            let result = self.unknown(Origins { atomic: None, ..origins });
            self.set(state, &[row], [result]);
        }
    }

    /// A step that stays in its block of code.
    fn execute(&mut self, step: &Step, pc: Pc, state: &mut State) {
        let (launched, outs) = (self.subject.launched, &step.rows.outs[..step.out_count.into()]);
        let words = |value: u64, origins| {
            [value as u32, (value >> 32) as u32].map(|word| Cell::known(Row::splat(word), origins))
        };
        match step.kind {
            Kind::Compute(operation) => {
                let ins: SmallVec<[&Cell; 6]> =
                    step.rows.ins[..step.in_count.into()].iter().map(|&row| self.cell(state, row)).collect();
                let results = values::compute(step, operation, &ins, &mut self.slice.graph);
                drop(ins);
                self.set(state, outs, results);
            }
            Kind::Special(Special::Clock | Special::ActiveLanes) => {
                let results = [self.unknown(Origins::VARYING), self.unknown(Origins::VARYING)];
                self.set(state, outs, results);
            }
            Kind::Special(special) => {
                let Subject { block, warp, .. } = self.subject;
                let rows = launched.special(special, (block, launched.launch.grid.point_at(block)), warp);
                let is_known = !self.subject.is_any
                    || matches!(
                        special,
                        Special::BlockSize(_) | Special::GridSize(_) | Special::Environment(_)
                    );
                let known = if is_known { LaneMask::ALL } else { LaneMask::NONE };
                let cells = rows.map(|row| {
                    let formula = self.unknown(Origins::VARYING).value.formula;
                    Cell::partly_known(row, known, formula, Origins::VARYING)
                });
                self.set(state, outs, cells);
            }
            Kind::Argument(offset) => {
                self.set(state, outs, words(launched.argument(offset).into(), Origins::VARYING))
            }
            Kind::FrameAddress { offset, object } => {
                let frame = self.base() as u32 * 4;
                let address = LocalAddress { object, frame, offset: (frame + offset).cast_signed() }.encode();
                self.set(state, outs, words(address.0, Origins { may_be_local: true, ..Origins::VARYING }));
            }
            Kind::Load(transfer) => self.load(step, pc, transfer, state),
            Kind::Store(transfer) => self.store(step, pc, transfer, state),
            Kind::Atomic(transfer, op) => self.atomic(step, transfer, op, state),
            Kind::Collective(collective) => self.collective(step, collective, state),
            Kind::InSpace(space) => self.in_space(step, space, state),
            Kind::Matrix(_) => self.across_lanes(step, state),
            Kind::Barrier { op, .. } => {
                let count = &self.cell(state, step.rows.ins[1]).value;
                let is_whole =
                    op != BarrierOp::Arrive && count.known == LaneMask::ALL && count.bits == Row::ZERO;
                state.barriers = state.barriers.filter(|_| is_whole).map(|count| count + 1);
                self.opaque(step, state, false);
            }
            Kind::Point
            | Kind::Probe(_)
            | Kind::FrameAccess { .. }
            | Kind::Yield
            | Kind::Averted
            | Kind::Fence(_) => {}
            kind => self.opaque(step, state, matches!(kind, Kind::Service(_))),
        }
    }
}
