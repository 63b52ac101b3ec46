//! Holds accesses to the launch's restrictions, which give parts of an object bounds and rights of their own.

use ir::code::Step;
use ir::{Access, Address, Kind};
use memory::{Attempt, Miss, Region};
use smallvec::SmallVec;

use crate::linear::Linear;
use crate::runner::Runner;

/// The arguments that the step's address comes from, where that is known.
fn pointers(runner: &Runner, step: &Step) -> SmallVec<[Address; 8]> {
    let launched = runner.cx.launched;
    if !matches!(step.kind, Kind::Load(_) | Kind::Store(_) | Kind::Atomic(..)) {
        return SmallVec::new();
    }
    let offsets = launched.kernel.pointer_arguments.of(step.window());
    offsets.map(|at| Address::join(launched.argument(at), launched.argument(at + 4))).collect()
}

/// Whether a warp's accesses are surely all allowed.
#[inline(never)]
pub(crate) fn allows(runner: &Runner, step: &Step, linear: &Linear, size: u8) -> bool {
    let offsets = runner.warp.active.lanes.lanes().map(|lane| linear.offset(lane));
    let (first, last) = offsets.fold((u64::MAX, 0), |(first, last), it| (first.min(it), last.max(it)));
    let access = match step.kind {
        Kind::Store(_) => Access::Write,
        Kind::Atomic(..) => Access::Atomic,
        _ => Access::Read,
    };
    let (region, pointers) = (linear.region, &pointers(runner, step));
    let span = Attempt {
        region,
        address: Address(region.base + first),
        size: last - first + u64::from(size),
        access,
        pointers,
    };
    runner.cx.launched.launch.restrictions.allow_all(runner.cx.memory, span)
}

/// For one lane's access by the path's step.
#[inline(never)]
pub(crate) fn refusal(
    runner: &Runner,
    region: Region,
    address: Address,
    size: u8,
    access: Access,
) -> Option<Miss> {
    let pointers = &pointers(runner, &runner.code.steps[runner.path.pc as usize]);
    let attempt = Attempt { region, address, size: size.into(), access, pointers };
    runner.cx.launched.launch.restrictions.refusal(runner.cx.memory, attempt)
}
