//! Which of a lowered kernel's accesses are signals, where the IR's own pass can't tell.

use ir::code::Pc;
use ir::operation::AtomicOp;
use ir::{CodeAddress, Kernel, Kind, Role, Space};
use rustc_hash::FxHashMap;

use crate::graph::Signals;

/// By instruction, for the strong accesses.
pub(crate) type Roles = FxHashMap<CodeAddress, Role>;

pub(crate) fn roles_of(kernel: &Kernel) -> Roles {
    let role = |(step, pc): (&ir::code::Step, Pc)| match step.kind {
        Kind::Load(it) | Kind::Store(it) | Kind::Atomic(it, _) if it.strong => {
            Some((kernel.code.point(pc), it.role))
        }
        _ => None,
    };
    kernel.code.steps.iter().zip(0..).filter_map(role).collect()
}

/// `known` is from another lowering, in which values were easier to follow.
pub(crate) fn settle(kernel: &mut Kernel, known: Option<&Roles>) {
    let is_unoptimised = kernel.code.functions[0].attributes.for_debugging && kernel.options.checks.races;
    for pc in 0..kernel.code.steps.len() as Pc {
        let at = kernel.code.point(pc);
        let (transfer, could_wait) = match &mut kernel.code.steps[pc as usize].kind {
            Kind::Load(it) | Kind::Atomic(it, AtomicOp::CompareExchange | AtomicOp::Exchange)
                if it.strong =>
            {
                (it, true)
            }
            Kind::Store(it) | Kind::Atomic(it, _) if it.strong => (it, false),
            _ => continue,
        };
        transfer.role = match known {
            // Without optimisation every value is lost from sight on the stack, so any access may be a signal.
            _ if is_unoptimised && could_wait => Role::Polled,
            _ if is_unoptimised => Role::Flag,
            Some(known) => known.get(&at).copied().unwrap_or(Role::Data),
            None => transfer.role,
        };
        // A store that might have been atomic wasn't, if no signal is read where it goes.
        if transfer.is_uncached && transfer.role != Role::Flag {
            kernel.code.weaken(pc);
        }
    }
}

/// Roles are known only if races are checked. `counts` tells whether a step's signals are for other threads.
pub(crate) fn signals_of(kernel: &Kernel, counts: impl Fn(Pc) -> bool) -> Signals {
    let mut signals = Signals::default();
    let steps = kernel.code.steps.iter().zip(0..).filter(|_| kernel.options.checks.races);
    for (step, _) in steps.filter(|&(step, pc)| step.out_count > 0 && counts(pc)) {
        let (Kind::Load(read) | Kind::Atomic(read, _)) = step.kind else { continue };
        signals.has_any |= read.role >= Role::Flag;
        // A counter whose value is only tested is no lock, and no flag that a store sets.
        if read.role >= if matches!(step.kind, Kind::Load(_)) { Role::Flag } else { Role::Polled } {
            signals.hidden_stores[0] |= read.space != Space::Global;
            signals.hidden_stores[1] |= read.space != Space::Shared && kernel.hides_atomic_stores;
        }
    }
    signals
}
