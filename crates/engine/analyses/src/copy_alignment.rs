//! Bulk and tensor copies to shared variables that are aligned here only by luck.
//!
//! The rule: a variable has just the alignment that it is declared with. That is a finding if the copy needs more, and
//! another of the kernel's variables could come before it and displace it. Code that tests or rounds its addresses
//! is left out.

use ir::asynchrony::{Bulk, Layout};
use ir::code::Step;
use ir::tables::{SharedKey, SharedVariable, Tables};
use ir::{Address, LaneMask, Space};
use machine::misuse::{Misuse, misuse};
use machine::runner::Runner;

use crate::touch::Hazards;

/// Dynamic memory starts at a multiple of this, after the other variables.
const DYNAMIC_ALIGNMENT: u32 = 16;

fn may_be_displaced(tables: &Tables, variable: &SharedVariable, alignment: u32) -> bool {
    let is_other =
        |it: &&SharedVariable| ![variable.key, SharedKey::Dynamic, SharedKey::Reserved].contains(&it.key);
    let mut others = tables.shared.iter().filter(is_other);
    let misses =
        |before: u32, own: u32| own < alignment && !before.next_multiple_of(own).is_multiple_of(alignment);
    match variable.key {
        SharedKey::Reserved => false,
        SharedKey::Dynamic => {
            let end = others.fold(0, |end: u32, it| end.next_multiple_of(it.align.max(1)) + it.size);
            misses(end, variable.align.max(DYNAMIC_ALIGNMENT))
        }
        _ => others.any(|other| misses(other.size, variable.align.max(1))),
    }
}

pub(crate) fn check_plan(runner: &Runner, step: &Step, bulk: Bulk, hazards: &mut Hazards) {
    let tables = &runner.cx.launched.kernel.tables;
    let needed = if matches!(bulk.layout, Layout::Tensor { .. }) { 128 } else { 16 };
    for lane in runner.path.lanes.lanes().filter(|_| !tables.aligns_addresses) {
        let near = Address(runner.row(step.rows.ins[2]).0[lane].into()).generic(Space::Shared);
        let far = Some(Address(runner.wide(&step.rows.ins, lane))).filter(|far| far.space() == Space::Shared);
        for (address, alignment) in [(near, needed)].into_iter().chain(far.map(|far| (far, 16))) {
            let address = address.split_rank().1;
            // The machine reports an address that is misaligned here too.
            if let Some(variable) = tables.shared.get(address.shared_slot().wrapping_sub(1))
                && address.low().is_multiple_of(alignment)
                && may_be_displaced(tables, variable, alignment)
            {
                let (target, declared) = (runner.target(address), variable.align);
                hazards.push((
                    LaneMask::only(lane),
                    misuse(Misuse::Underaligned { target, alignment, declared }),
                ));
            }
        }
    }
}
