//! Proves which masks are equal or lie within each other, and so which merges change no lane that is ever read.

use rustc_hash::FxHashMap;

use super::flow::Flow;
use super::lane_sets::{Set, Sets};
use super::nodes::{Action, BlockId, Graph, Logic, Node, Phi, Value};

/// How often guesses about phis are tried again without those that failed.
const MOST_TRIES: usize = 8;
/// How many dominators are asked for a mask that covers a phi's uses.
const MOST_ANCESTORS: usize = 64;

/// What is taken to hold for a phi, of the execution mask at the end of its block's nearest dominator.
#[derive(Clone, Copy, PartialEq)]
enum Guess {
    Within,
    /// It has all of that but this other phi's lanes: those that have left a loop.
    Rest(usize),
    Nothing,
}

struct Masks {
    sets: Sets,
    of_values: Vec<Option<Set>>,
}

fn bound(graph: &Graph, flow: &Flow, block: BlockId, phi: &Phi) -> Value {
    graph.blocks[flow.dominators[block]].masks[phi.half][1]
}

/// A loop ends with `left |= leaving; exec &= ~left`.
fn first_guess(graph: &Graph, block: BlockId, phi: &Phi) -> Guess {
    let operands =
        |value, logic| graph.maker(value).filter(|it| it.action == Action::Logic(logic)).map(|it| &it.ins);
    let block = &graph.blocks[block];
    let rest = phi.incoming.iter().enumerate().find_map(|(source, &value)| {
        let negated = operands(value, Logic::And)?.iter().find_map(|&it| operands(it, Logic::Xor))?;
        block.phis.iter().position(|it| it.is_truth && negated[..] == [it.incoming[source], Value::TRUE])
    });
    match rest {
        _ if !phi.is_truth => Guess::Nothing,
        Some(other) if block.masks[phi.half][0] == phi.value && block.phis[other].value != phi.value => {
            Guess::Rest(other)
        }
        _ => Guess::Within,
    }
}

impl Masks {
    fn of(graph: &Graph, flow: &Flow) -> Masks {
        let guess = |block: BlockId| {
            graph.blocks[block].phis.iter().map(|it| first_guess(graph, block, it)).collect()
        };
        let mut guesses: Vec<Vec<Guess>> = (0..graph.blocks.len()).map(guess).collect();
        for _ in 0..MOST_TRIES {
            let mut masks = Masks::assuming(graph, flow, &guesses);
            if masks.confirm(graph, flow, &mut guesses) {
                return masks;
            }
        }
        guesses.iter_mut().for_each(|block| block.fill(Guess::Nothing));
        Masks::assuming(graph, flow, &guesses)
    }

    fn set(&mut self, value: Value) -> Set {
        *self.of_values[value.index()].get_or_insert_with(|| self.sets.unknown())
    }

    fn assuming(graph: &Graph, flow: &Flow, guesses: &[Vec<Guess>]) -> Masks {
        let mut masks = Masks { sets: Sets::new(), of_values: vec![None; graph.value_count()] };
        masks.of_values[Value::FALSE.index()] = Some(Set::NONE);
        masks.of_values[Value::TRUE.index()] = Some(Set::ALL);
        for &block in &flow.order {
            let phis = &graph.blocks[block].phis;
            for (phi, _) in phis.iter().zip(&guesses[block]).filter(|(_, guess)| **guess == Guess::Within) {
                let (bound, own) = (masks.set(bound(graph, flow, block, phi)), masks.sets.unknown());
                masks.of_values[phi.value.index()] = masks.sets.apply(Logic::And, bound, own);
            }
            for (phi, guess) in phis.iter().zip(&guesses[block]) {
                if let Guess::Rest(other) = *guess {
                    let (bound, left) =
                        (masks.set(bound(graph, flow, block, phi)), masks.set(phis[other].value));
                    masks.of_values[phi.value.index()] = masks.sets.without(bound, left);
                }
            }
            for phi in phis.iter().filter(|phi| phi.is_truth && flow.is_join(graph, block)) {
                if let Some(set) = masks.without_skips(graph, block, phi) {
                    masks.of_values[phi.value.index()] = Some(set);
                }
            }
            for node in graph.blocks[block].nodes.iter().map(|&id| &graph.nodes[id]) {
                if let Action::Logic(logic) = node.action {
                    let (a, b) = (masks.set(node.ins[0]), masks.set(node.ins[1]));
                    masks.of_values[node.out(0).index()] = masks.sets.apply(logic, a, b);
                }
            }
        }
        masks
    }

    /// The lanes that are known to be none on the way from `source`.
    fn skipped(&mut self, graph: &Graph, [source, block]: [BlockId; 2], half: usize) -> Set {
        let source = &graph.blocks[source];
        if source.skips_to == Some(block) { self.set(source.masks[half][1]) } else { Set::NONE }
    }

    /// What the phi would be if the code that is skipped with no lanes were run with none, if that is the same.
    fn without_skips(&mut self, graph: &Graph, block: BlockId, phi: &Phi) -> Option<Set> {
        let ways = || phi.incoming.iter().zip(&graph.blocks[block].sources);
        let (&usual, _) = ways().find(|&(_, &source)| graph.blocks[source].skips_to != Some(block))?;
        let usual = self.set(usual);
        let agrees = |(&value, &source)| {
            let (set, empty) = (self.set(value), self.skipped(graph, [source, block], phi.half));
            self.sets.apply(Logic::Xor, set, usual).is_some_and(|differs| self.sets.is_within(differs, empty))
        };
        ways().all(agrees).then_some(usual)
    }

    /// The operand that a node equals in these lanes.
    fn survivor(&mut self, node: &Node, lanes: Set) -> Option<Value> {
        let mut test = |operand: usize, is_true: bool| {
            let set = self.set(node.ins[operand]);
            if is_true { self.sets.is_within(lanes, set) } else { self.sets.are_apart(lanes, set) }
        };
        Some(match node.action {
            Action::Under => node.ins[1],
            Action::Merge if test(0, true) => node.ins[1],
            Action::Merge if test(0, false) => node.ins[2],
            Action::Logic(logic) if test(0, logic == Logic::And) => node.ins[1],
            Action::Logic(logic) if test(1, logic == Logic::And) => node.ins[0],
            _ => return None,
        })
    }

    /// Weakens the guesses that don't hold on some way in. Tells whether all held, which proves them by induction.
    fn confirm(&mut self, graph: &Graph, flow: &Flow, guesses: &mut [Vec<Guess>]) -> bool {
        let mut all_hold = true;
        for (block, guesses) in guesses.iter_mut().enumerate() {
            let phis = &graph.blocks[block].phis;
            for (phi, guess) in phis.iter().zip(guesses).filter(|(_, guess)| **guess != Guess::Nothing) {
                let bound = self.set(bound(graph, flow, block, phi));
                let holds = phi.incoming.iter().enumerate().all(|(source, &value)| {
                    let set = self.set(value);
                    let Guess::Rest(other) = *guess else { return self.sets.is_within(set, bound) };
                    let left = self.set(phis[other].incoming[source]);
                    self.sets.without(bound, left) == Some(set)
                });
                if !holds {
                    (*guess, all_hold) =
                        (if *guess == Guess::Within { Guess::Nothing } else { Guess::Within }, false);
                }
            }
        }
        all_hold
    }

    /// An earlier value that is the same in these lanes.
    fn simplest(&mut self, graph: &Graph, lanes: Set, mut value: Value) -> Value {
        loop {
            let Some(node) = graph.maker(value) else { return value };
            let mut covers = |operand: usize| {
                let set = self.set(node.ins[operand]);
                self.sets.is_within(lanes, set)
            };
            value = match node.action {
                Action::Merge | Action::Under | Action::Logic(Logic::And) if covers(0) => node.ins[1],
                Action::Logic(Logic::And) if covers(1) => node.ins[0],
                _ => return value,
            };
        }
    }
}

/// Gives equal masks one value.
pub(super) fn simplify(graph: &mut Graph, flow: &Flow) {
    let masks = Masks::of(graph, flow);
    let mut known = FxHashMap::from_iter([(Set::NONE, (Value::FALSE, 0)), (Set::ALL, (Value::TRUE, 0))]);
    for &block in &flow.order {
        let phis = graph.blocks[block].phis.iter().map(|phi| phi.value);
        let made = graph.blocks[block].nodes.iter().flat_map(|&id| graph.nodes[id].outs());
        for value in phis.chain(made).collect::<Vec<_>>() {
            let Some(set) = masks.of_values[value.index()] else { continue };
            match known.get(&set) {
                Some(&(same, place)) if flow.dominates(place, block) && graph.maker(value).is_some() => {
                    graph.replace(value, same)
                }
                _ => _ = known.insert(set, (value, block)),
            }
        }
    }
    graph.settle();
    super::dead::remove_unused(graph);
}

/// For each value, the lanes in which something may read it.
struct Demand<'m> {
    masks: &'m mut Masks,
    lanes: Vec<Set>,
    has_grown: bool,
    /// What the last pass has counted on: nodes that equal an operand, and values that come into a phi unread.
    survivors: Vec<(Value, Value)>,
    unread: Vec<(BlockId, usize, usize)>,
}

impl Demand<'_> {
    fn add(&mut self, value: Value, lanes: Set) {
        let old = self.lanes[value.index()];
        self.lanes[value.index()] = self.masks.sets.apply(Logic::Or, old, lanes).unwrap_or(Set::ALL);
        self.has_grown |= self.lanes[value.index()] != old;
    }

    /// The lanes that are read of each value that comes into a phi.
    fn of_incoming(&mut self, graph: &Graph, flow: &Flow, block: BlockId, phi: &Phi) -> Vec<Set> {
        let (lanes, sources, masks) =
            (self.lanes[phi.value.index()], &graph.blocks[block].sources, &mut *self.masks);
        if lanes == Set::NONE || flow.is_join(graph, block) {
            let rest = |&source| {
                let empty = masks.skipped(graph, [source, block], phi.half);
                masks.sets.without(lanes, empty).unwrap_or(lanes)
            };
            return sources.iter().map(rest).collect();
        }
        // A mask may be another one by the time that a loop comes round, so only some can be carried back.
        let mut covering = |mask: Value| Some(masks.set(mask)).filter(|&it| masks.sets.is_within(lanes, it));
        if covering(graph.blocks[block].masks[phi.half][0]).is_some() {
            return sources
                .iter()
                .map(|&source| masks.set(graph.blocks[source].masks[phi.half][1]))
                .collect();
        }
        let ancestors = std::iter::successors(Some(block), |&it| (it != 0).then(|| flow.dominators[it]));
        let mut outer =
            ancestors.skip(1).take(MOST_ANCESTORS).flat_map(|it| graph.blocks[it].masks[phi.half]);
        vec![outer.find_map(covering).unwrap_or(Set::ALL); sources.len()]
    }

    fn pass_node(&mut self, node: &Node) {
        if !is_by_lanes(node) {
            return node.ins.iter().for_each(|&value| self.add(value, Set::ALL));
        }
        let lanes = self.lanes[node.out(0).index()];
        let mut inside = |mask: Value| {
            let mask = self.masks.set(mask);
            (
                self.masks.sets.apply(Logic::And, lanes, mask).unwrap_or(lanes),
                self.masks.sets.without(lanes, mask).unwrap_or(lanes),
            )
        };
        let ((first, others), second) = (inside(node.ins[0]), node.ins[1]);
        let survivor = self.masks.survivor(node, lanes);
        self.survivors.extend(survivor.map(|survivor| (node.out(0), survivor)));
        match (node.action, survivor) {
            (Action::Under, _) => self.add(second, first),
            (_, Some(survivor)) => self.add(survivor, lanes),
            (Action::Merge, _) => {
                node.ins.iter().zip([lanes, first, others]).for_each(|(&it, lanes)| self.add(it, lanes))
            }
            // Compilers put the execution mask second.
            (Action::Logic(Logic::And), _) => {
                let mask = self.masks.set(second);
                let both = self.masks.sets.apply(Logic::And, lanes, mask).unwrap_or(lanes);
                self.add(node.ins[0], both);
                self.add(second, lanes);
            }
            _ => node.ins.iter().for_each(|&value| self.add(value, lanes)),
        }
    }

    fn pass_back(&mut self, graph: &Graph, flow: &Flow, block: BlockId) {
        graph.blocks[block].nodes.iter().rev().for_each(|&id| self.pass_node(&graph.nodes[id]));
        for (index, phi) in graph.blocks[block].phis.iter().enumerate() {
            let lanes = self.of_incoming(graph, flow, block, phi);
            self.unread.extend(
                (0..lanes.len())
                    .filter(|&source| lanes[source] == Set::NONE)
                    .map(|source| (block, index, source)),
            );
            phi.incoming.iter().zip(lanes).for_each(|(&value, lanes)| self.add(value, lanes));
        }
    }
}

fn is_by_lanes(node: &Node) -> bool {
    matches!(node.action, Action::Merge | Action::Under | Action::Logic(_))
}

/// Leaves only the merges that matter, and no `Under`.
pub(super) fn drop_merges(graph: &mut Graph, flow: &Flow) {
    let mut masks = Masks::of(graph, flow);
    for id in Vec::from_iter(flow.order.iter().flat_map(|&block| &graph.blocks[block].nodes).copied()) {
        if let (Action::Under, &[mask, value]) = (graph.nodes[id].action, &graph.nodes[id].ins[..]) {
            let lanes = masks.set(mask);
            graph.nodes[id].ins[1] = masks.simplest(graph, lanes, value);
        }
    }
    super::dead::remove_unused(graph);

    let (survivors, unread) = Default::default();
    let mut demand = Demand {
        masks: &mut masks,
        lanes: vec![Set::NONE; graph.value_count()],
        has_grown: true,
        survivors,
        unread,
    };
    while std::mem::take(&mut demand.has_grown) {
        (demand.survivors, demand.unread) = Default::default();
        flow.order.iter().rev().for_each(|&block| demand.pass_back(graph, flow, block));
    }
    let Demand { survivors, unread, .. } = demand;
    survivors.into_iter().for_each(|(value, survivor)| graph.replace(value, survivor));
    for (block, phi, source) in unread {
        graph.blocks[block].phis[phi].incoming[source] = Value::UNREAD;
    }
    graph.blocks.iter_mut().for_each(|block| block.masks.clear());
    graph.settle();
}
