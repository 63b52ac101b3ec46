//! Shuffles, votes, matches and reductions across a warp.

use ir::code::Step;
use ir::semantics::atomic;
use ir::simd::{Active, Portable, Row, Vectors};
use ir::{Collective, Kind, LaneMask, Shuffle};

use crate::observer::Observer;
use crate::runner::{Flow, Runner};
use crate::warp::{Path, Wait};

/// The member masks, then three operands.
type Inputs = [Row; 4];

/// The commonest operations, when all 32 lanes are here and name each other, with vector instructions.
#[inline(always)]
pub fn collective<S: Vectors>(
    runner: &mut Runner,
    observer: &mut impl Observer,
    simd: S,
    step: &Step,
    collective: Collective,
) -> Flow {
    if !is_full_collective(runner, step) || !runner.cx.launched.takes_shortcuts {
        return any_collective(runner, observer, step, collective);
    }
    let [a, b, c] = [1, 2, 3].map(
        #[inline(always)]
        |index| runner.row(step.rows.ins[index]),
    );
    let (yes, everywhere) = (simd.true_lanes(a), |word: u32| [Row::splat(word), Row::ZERO]);
    let results = match collective {
        Collective::Ballot => everywhere(yes.0),
        Collective::All => everywhere(truth(yes == LaneMask::ALL)),
        Collective::Any => everywhere(truth(!yes.is_empty())),
        Collective::Shuffle(Shuffle::Up) => shuffle_all(Shuffle::Up, [a, b, c]),
        Collective::Shuffle(Shuffle::Down) => shuffle_all(Shuffle::Down, [a, b, c]),
        Collective::Shuffle(Shuffle::Butterfly) => shuffle_all(Shuffle::Butterfly, [a, b, c]),
        Collective::Shuffle(Shuffle::Index) => shuffle_all(Shuffle::Index, [a, b, c]),
        _ => return any_collective(runner, observer, step, collective),
    };
    for (&row, result) in step.rows.outs[..step.out_count.into()].iter().zip(&results) {
        runner.set(row, result);
    }
    Flow::Next
}

#[inline(always)]
pub fn is_full_collective(runner: &Runner, step: &Step) -> bool {
    let mut named = runner.path.lanes.0;
    for mask in &runner.row(step.rows.ins[0]).0 {
        named &= mask;
    }
    named == u32::MAX
}

#[inline(never)]
fn any_collective(
    runner: &mut Runner,
    observer: &mut impl Observer,
    step: &Step,
    collective: Collective,
) -> Flow {
    let lanes = runner.path.lanes;
    let inputs: Inputs = std::array::from_fn(|index| *runner.row(step.rows.ins[index]));
    if awaits_others(runner, &inputs[0]) {
        runner.park(Wait::Collective);
        complete_collectives(runner, observer);
        return Flow::Switch;
    }
    if collective == Collective::Sync {
        observer.warp_synced(runner.block.index, runner.warp, lanes, &inputs[0]);
    }
    let results = exchange(collective, lanes, &inputs);
    for (&row, result) in step.rows.outs[..step.out_count.into()].iter().zip(&results) {
        runner.set(row, result);
    }
    Flow::Next
}

/// Whether the masks name live lanes that are not in this path.
pub fn awaits_others(runner: &Runner, masks: &Row) -> bool {
    let named = masks.0.iter().zip(&runner.warp.active.row.0).fold(0, |all, (mask, on)| all | mask & on);
    !runner.path.lanes.covers(LaneMask(named) & runner.warp.live)
}

/// Lanes may meet from different branches, if they run the same operation with the same mask.
pub(crate) fn complete_collectives(runner: &mut Runner, observer: &mut impl Observer) {
    let (steps, warp) = (&runner.code.steps, &mut *runner.warp);
    // An operation on matrices is for one path with all the lanes, which then just runs it again.
    let is_matrix = |path: &Path| matches!(steps[path.pc as usize].kind, Kind::Matrix(_));
    if warp.paths.first().is_some_and(is_matrix) && warp.merge_waiting() {
        warp.paths[0].wait = Wait::Nothing;
    }
    let waiting: Vec<Path> =
        warp.paths.extract_if(.., |path| path.wait == Wait::Collective && !is_matrix(path)).collect();
    let mut inputs: Inputs = [Row::ZERO; 4];
    for path in &waiting {
        let active = Active::new(path.lanes, false);
        for (input, &row) in inputs.iter_mut().zip(&steps[path.pc as usize].rows.ins) {
            input.update(warp.stack.get(path.base, row), &active);
        }
    }
    for path in &waiting {
        let step = &steps[path.pc as usize];
        let Kind::Collective(collective) = step.kind else { unreachable!("it waits at a collective") };
        let peers = waiting.iter().filter(|other| steps[other.pc as usize].kind == step.kind);
        let peers = peers.fold(LaneMask::NONE, |all, other| all | other.lanes);
        let ready = peers.filter(|lane| {
            let members = inputs[0].0[lane];
            peers.filter(|peer| inputs[0].0[peer] == members).covers(LaneMask(members) & warp.live)
        });
        let (going, staying) = (path.lanes & ready, path.lanes & !ready);
        if !staying.is_empty() {
            warp.put(Path { lanes: staying, ..*path });
        }
        // A path that needs no other just runs the step again, where the checks see all of it.
        if !going.is_empty() && going == ready {
            warp.put(Path { lanes: going, wait: Wait::Nothing, ..*path });
            continue;
        }
        // Lanes from several branches meet once, when the first of their paths goes on.
        if collective == Collective::Sync && !ready.is_empty() && path.lanes.contains(ready.first()) {
            observer.warp_synced(runner.block.index, warp, ready, &inputs[0]);
        }
        if !going.is_empty() {
            let (results, active) = (exchange(collective, ready, &inputs), Active::new(going, false));
            for (&row, result) in step.rows.outs[..step.out_count.into()].iter().zip(&results) {
                warp.stack.frame(path.base).set(row, result, &active);
            }
            warp.put(Path { lanes: going, pc: path.pc + 1, wait: Wait::Nothing, ..*path });
        }
    }
}

fn truth(value: bool) -> u32 {
    u32::from(value).wrapping_neg()
}

/// The result and its truth value, for the lanes that are `present`.
pub(crate) fn exchange(collective: Collective, present: LaneMask, [members, a, b, c]: &Inputs) -> [Row; 2] {
    let group = |lane: usize| LaneMask(members.0[lane]) & present;
    let vote = |result: fn(LaneMask, LaneMask) -> u32| {
        let yes = Portable.true_lanes(a);
        [Row::from_fn(|lane| result(group(lane) & yes, group(lane))), Row::ZERO]
    };
    let matching = |lane: usize| {
        let same = Row::from_fn(|peer| truth((a.0[peer] == a.0[lane]) & (b.0[peer] == b.0[lane])));
        group(lane) & Portable.true_lanes(&same)
    };
    match collective {
        Collective::Sync => [Row::ZERO; 2],
        Collective::All => vote(|yes, group| truth(yes == group)),
        Collective::Any => vote(|yes, _| truth(!yes.is_empty())),
        Collective::Same => vote(|yes, group| truth(yes == group || yes.is_empty())),
        Collective::Ballot => vote(|yes, _| yes.0),
        Collective::MatchAny => [Row::from_fn(|lane| matching(lane).0), Row::ZERO],
        Collective::MatchAll => {
            let all = Row::from_fn(|lane| truth(matching(lane) == group(lane)));
            [Row::from_fn(|lane| all.0[lane] & group(lane).0), all]
        }
        Collective::Reduce(op) => {
            let mut last = (LaneMask::NONE, 0);
            let reduce = |lane| {
                if group(lane) != last.0 {
                    let values = group(lane).lanes().map(|peer| a.0[peer]);
                    let combine = |x: u32, y: u32| atomic::apply(op, 4, false, x.into(), y.into(), 0) as u32;
                    last = (group(lane), values.reduce(combine).unwrap_or(0));
                }
                last.1
            };
            [Row::from_fn(reduce), Row::ZERO]
        }
        Collective::Shuffle(mode) => {
            let mut results = [Row::ZERO; 2];
            for lane in 0..a.0.len() {
                let source =
                    shuffle_source(mode, lane as i32, b.0[lane].cast_signed(), c.0[lane].cast_signed());
                // What an absent lane yields is undefined; the reader keeps its own value.
                results[0].0[lane] = a.0[source.filter(|&source| present.contains(source)).unwrap_or(lane)];
                results[1].0[lane] = truth(source.is_some());
            }
            results
        }
    }
}

#[inline(always)]
fn shuffle_all(mode: Shuffle, [a, b, c]: [&Row; 3]) -> [Row; 2] {
    let (mut sources, mut found) = (Row::ZERO, Row::ZERO);
    for lane in 0..a.0.len() {
        let source = shuffle_source(mode, lane as i32, b.0[lane].cast_signed(), c.0[lane].cast_signed());
        (sources.0[lane], found.0[lane]) = (source.unwrap_or(lane) as u32, truth(source.is_some()));
    }
    [Row::from_fn(|lane| a.0[sources.0[lane] as usize % a.0.len()]), found]
}

/// The lane to read, if it is in range ("shfl.sync").
#[inline(always)]
pub fn shuffle_source(mode: Shuffle, lane: i32, b: i32, c: i32) -> Option<usize> {
    const LAST: i32 = ir::WARP_SIZE as i32 - 1;
    let (b, clamp, segment) = (b & LAST, c & LAST, c >> 8 & LAST);
    let bound = lane & segment | clamp & !segment;
    let source = match mode {
        Shuffle::Up => return (lane - b >= bound).then(|| (lane - b) as usize),
        Shuffle::Down => lane + b,
        Shuffle::Butterfly => lane ^ b,
        Shuffle::Index => lane & segment | b & !segment,
    };
    (source <= bound).then_some(source as usize)
}
