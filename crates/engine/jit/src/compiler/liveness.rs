//! Which rows a path may still read. Machine code needn't store the others.

use ir::Kind;
use ir::code::{Code, Pc, Step};
use ir::operation::{Format, Number, Operation, WordOp};
use ir::simd::RowId;
use rustc_hash::FxHashMap;

/// Each level of loops may take a pass. Past this many, every row counts as live.
const MOST_PASSES: u32 = 128;

#[derive(Clone, PartialEq, Eq)]
pub struct RowSet(Vec<u64>);

impl RowSet {
    pub fn contains(&self, row: RowId) -> bool {
        self.0[row.index() as usize / 64] >> (row.index() % 64) & 1 != 0
    }

    fn set(&mut self, row: RowId, present: bool) {
        let (word, bit) = (&mut self.0[row.index() as usize / 64], row.index() % 64);
        *word = *word & !(1 << bit) | u64::from(present) << bit;
    }
}

/// What makes a row live.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Value,
    /// Something may tell one NaN in it from another.
    NanBits,
}

/// Whether the step gives the same for any NaN single among its operands.
fn is_blind_to_nans(step: &Step) -> bool {
    use Format::Single;
    matches!(
        step.kind,
        Kind::Compute(
            Operation::Float(_, Single, _)
                | Operation::CompareFloat { format: Single, .. }
                | Operation::RoundToWhole(Single, _)
                | Operation::Convert {
                    from: Number::Float(Single),
                    to: Number::Int { .. } | Number::Float(Single),
                    ..
                }
        )
    )
}

/// For one function. The rows of its addressable memory are always live, and so are a debugger's variables.
pub struct Liveness {
    /// Where each run of steps without a jump in or out starts, then the function's end.
    starts: Vec<Pc>,
    live_in: Vec<RowSet>,
    memory: RowSet,
    need: Need,
    /// The rows that hold just a single's sign bit, and those that hold all its other bits.
    sign_masks: [Vec<RowId>; 2],
    /// For the head of each loop, the last step that jumps back to it.
    loops: FxHashMap<Pc, Pc>,
}

fn successors(code: &Code, pc: Pc) -> Option<&[Pc]> {
    let step = &code.steps[pc as usize];
    match step.kind {
        Kind::Jump => Some(&step.targets[..1]),
        Kind::Branch => Some(&step.targets),
        Kind::Switch => Some(&code.switches[step.targets[0] as usize]),
        Kind::Return | Kind::Exit | Kind::Trap | Kind::Refuse(_) => Some(&[]),
        _ => None,
    }
}

impl Liveness {
    pub fn new(code: &Code, index: usize, need: Need) -> Liveness {
        let function = &code.functions[index];
        let end = code.functions.get(index + 1).map_or(code.steps.len() as Pc, |next| next.setup.start);
        let mut starts = vec![function.entry, end];
        let mut loops = FxHashMap::default();
        for pc in function.entry..end {
            let heads = successors(code, pc).into_iter().flatten().filter(|&&target| target <= pc);
            loops.extend(heads.map(|&head| (head, pc)));
            starts.extend(
                successors(code, pc).into_iter().flat_map(|targets| targets.iter().copied().chain([pc + 1])),
            );
        }
        starts.sort_unstable();
        starts.dedup();
        let mut memory = RowSet(vec![0; function.rows.div_ceil(64) as usize]);
        (0..function.memory_words).for_each(|word| memory.set(RowId::new(word), true));
        function.shown.iter().for_each(|&row| memory.set(row, true));
        let sign_masks = [1 << 31, !(1 << 31)]
            .map(|mask| function.constants.iter().filter(|it| it.1 == mask).map(|it| it.0).collect());
        let mut liveness = Liveness {
            live_in: vec![memory.clone(); starts.len() - 1],
            starts,
            memory,
            loops,
            need,
            sign_masks,
        };
        let (mut changed, mut passes) = (true, 0);
        while std::mem::take(&mut changed) {
            passes += 1;
            if passes > MOST_PASSES {
                let mut all = liveness.memory.clone();
                (0..function.rows).for_each(|row| all.set(RowId::new(row), true));
                liveness.live_in.fill(all);
                break;
            }
            for run in (0..liveness.live_in.len()).rev() {
                let live = liveness.walk_back(code, liveness.starts[run], |_, _| {});
                changed |= live != liveness.live_in[run];
                liveness.live_in[run] = live;
            }
        }
        liveness
    }

    /// Whether the step changes only a sign, so that any NaN stays one.
    fn sets_sign(&self, step: &Step) -> bool {
        let masks = match step.kind {
            Kind::Compute(Operation::Word(WordOp::Or | WordOp::Xor)) => &self.sign_masks[0],
            Kind::Compute(Operation::Word(WordOp::And)) => &self.sign_masks[1],
            _ => return false,
        };
        step.rows.ins[..2].iter().any(|row| masks.contains(row))
    }

    fn run_of(&self, pc: Pc) -> usize {
        self.starts.partition_point(|&start| start <= pc) - 1
    }

    /// The step after the last of `pc`'s run.
    pub fn end_of_run(&self, pc: Pc) -> Pc {
        self.starts[self.run_of(pc) + 1]
    }

    pub fn end_of_loop(&self, head: Pc) -> Option<Pc> {
        self.loops.get(&head).copied()
    }

    /// Before the step.
    pub fn is_live(&self, code: &Code, pc: Pc, row: RowId) -> bool {
        self.memory.contains(row) || self.walk_back(code, pc, |_, _| {}).contains(row)
    }

    /// What is live at the start of a run.
    pub fn at_start(&self, pc: Pc) -> &RowSet {
        &self.live_in[self.run_of(pc)]
    }

    /// What is live before `first`. `visit` sees what is live after each step, from the run's last to that one.
    pub fn walk_back(&self, code: &Code, first: Pc, mut visit: impl FnMut(Pc, &RowSet)) -> RowSet {
        let (end, mut live) = (self.end_of_run(first), self.memory.clone());
        for &target in successors(code, end - 1).unwrap_or(&[end]) {
            live.0.iter_mut().zip(&self.at_start(target).0).for_each(|(word, more)| *word |= more);
        }
        for pc in (first..end).rev() {
            visit(pc, &live);
            let step = &code.steps[pc as usize];
            let needed = match step.kind {
                _ if self.need == Need::Value => usize::MAX,
                Kind::Compute(Operation::Copy) if !live.contains(step.rows.outs[0]) => 0,
                Kind::Compute(Operation::Select) if !live.contains(step.rows.outs[0]) => 1,
                _ if self.sets_sign(step) && !live.contains(step.rows.outs[0]) => 0,
                _ if is_blind_to_nans(step) => 0,
                _ => usize::MAX,
            };
            code.results(step).for_each(|row| live.set(row, self.memory.contains(row)));
            code.operands(step).take(needed).for_each(|row| live.set(row, true));
        }
        live
    }
}
