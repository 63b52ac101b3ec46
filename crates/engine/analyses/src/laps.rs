//! How often each thread has been round the loops that it is in.

use std::ops::RangeInclusive;

use ir::Kind;
use ir::code::Pc;
use ir::simd::Row;
use machine::runner::Runner;

#[derive(Clone)]
struct Loop {
    /// Of its call.
    depth: u32,
    steps: RangeInclusive<Pc>,
    laps: Row,
}

/// For each warp. It is empty until some loop is repeated.
#[derive(Clone, Default)]
pub struct Laps(Vec<Vec<Loop>>);

impl Laps {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn restart(&mut self, runner: &Runner, is_left: impl Fn(&Loop) -> bool) {
        let loops = self.0.get_mut(runner.warp.number as usize).into_iter().flatten();
        loops.filter(|it| is_left(it)).for_each(|it| it.laps.update(&Row::ZERO, &runner.warp.active));
    }

    #[inline]
    pub fn call(&mut self, runner: &Runner) {
        self.restart(runner, |it| it.depth == runner.path.depth + 1);
    }

    /// The path is at the end of a loop.
    pub fn repeat(&mut self, runner: &Runner) {
        let (warp, depth) = (runner.warp.number as usize, runner.path.depth);
        let mut rest = runner.code.steps[runner.path.pc as usize..].iter().zip(runner.path.pc..);
        let steps = match rest.find(|(step, _)| !matches!(step.kind, Kind::Probe(_))) {
            Some((step, last)) if step.kind == Kind::Jump => step.targets[0]..=last,
            Some((step, last)) if step.kind == Kind::Branch => step.targets[0].min(step.targets[1])..=last,
            _ => return,
        };
        self.restart(runner, |it| it.depth == depth && it.steps != steps && steps.contains(it.steps.end()));
        self.0.resize_with(self.0.len().max(warp + 1), Vec::new);
        let loops = &mut self.0[warp];
        let index =
            loops.iter().position(|it| (it.depth, &it.steps) == (depth, &steps)).unwrap_or(loops.len());
        if index == loops.len() {
            loops.push(Loop { depth, steps, laps: Row::ZERO });
        }
        let laps = &mut loops[index].laps;
        laps.update(&Row::from_fn(|lane| laps.0[lane].wrapping_add(1)), &runner.warp.active);
    }

    /// For each of the path's lanes, a number that differs if any of its counts does.
    pub fn digests(&self, runner: &Runner) -> Row {
        let is_in = |it: &&Loop| {
            runner.warp.frames(runner.path).any(|at| at.depth == it.depth && it.steps.contains(&at.pc))
        };
        let loops = self.0.get(runner.warp.number as usize).into_iter().flatten();
        loops.filter(is_in).fold(Row::ZERO, |sum, it| {
            let weight = (it.steps.end() ^ it.depth << 24).wrapping_mul(0x9e37_79b9).rotate_left(15) | 1;
            Row::from_fn(|lane| sum.0[lane].wrapping_add(it.laps.0[lane].wrapping_mul(weight)))
        })
    }
}
