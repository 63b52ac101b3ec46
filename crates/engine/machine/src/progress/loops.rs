//! Which turns of a loop a walk keeps apart. Those that it doesn't are merged, and what they count becomes unknown.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use ir::Kind;
use ir::code::{Code, Pc};

/// More turns kept apart prove more, and cost more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unrolling {
    Never,
    /// The first few turns of every loop.
    Few,
    /// All turns of the loops that are inside this many others, as a scan of any number of flags is inside the
    /// loop that waits for them.
    Inside(usize),
}

impl Unrolling {
    pub const ALL: [Unrolling; 5] = {
        use Unrolling::*;
        [Never, Few, Inside(1), Inside(2), Inside(3)]
    };
    pub const FEW: u32 = 40;
}

/// By each one's first step, its last.
pub(super) struct Loops(BTreeMap<Pc, Pc>);

impl Loops {
    pub fn of(code: &Code) -> Loops {
        let jumps = code.steps.iter().zip(0..).flat_map(|(step, pc)| {
            let targets = match step.kind {
                Kind::Jump => &step.targets[..1],
                Kind::Branch => &step.targets[..],
                _ => &[],
            };
            targets.iter().map(move |&target| (target, pc))
        });
        let mut loops = BTreeMap::new();
        loops.extend(jumps.filter(|(target, pc)| target <= pc));
        Loops(loops)
    }

    /// From the inside out.
    pub fn around(&self, pc: Pc) -> impl Iterator<Item = RangeInclusive<Pc>> {
        self.0.range(..=pc).rev().map(|(&first, &last)| first..=last).filter(move |it| it.contains(&pc))
    }
}
