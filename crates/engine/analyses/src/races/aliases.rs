//! Missing fences between two mappings of the same memory (PTX ISA, "Proxy-preserved base causality order").
//!
//! The rule: if one byte is accessed through two mappings, once to write it, a `fence.proxy.alias` must come between,
//! even in one thread. The mappings share one shadow, so accesses that nothing orders are ordinary races.
//!
//! Blind spots:
//! - A stamp's mapping is known by its site, so an instruction that has used both counts as using the later one's.
//! - Any fence in another block counts, and any later one in the same block.

use ir::{Access, Kind, LaneMask};
use machine::hazard::Hazard;
use machine::misuse::Missing;
use machine::runner::Runner;
use memory::lock;

use crate::races::cells::{Class, PAGE};
use crate::races::flights;
use crate::races::ordering::Event;
use crate::races::shadow::Aliases;
use crate::sites;
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Hazards, hazard};

pub(super) fn fence(runner: &Runner, watch: &mut BlockAnalyses) {
    let time = watch.order.tick();
    lock(&watch.launch.aliases).fences.insert(runner.block.index, time);
}

/// An access to memory that has several mappings, before it is stamped.
#[inline(never)]
pub(super) fn check(runner: &Runner, watch: &mut BlockAnalyses, attempt: Attempt, hazards: &mut Hazards) {
    let (Attempt { transfer, access, touch, .. }, site) = (attempt, sites::site(runner, watch));
    let (linear, launch, block) = (&touch.linear, &watch.launch, runner.block.index);
    let Aliases { uses, fences } = &mut *lock(&launch.aliases);
    uses.entry(linear.region.base).or_default().insert(site);
    if uses.len() == 1 {
        return;
    }
    let (own_sites, layout) = (&uses[&linear.region.base], launch.races.layout);
    let object = launch.races.objects.find(&mut watch.races.objects, runner.cx.memory, &linear.region);
    let conflicts = if access == Access::Read { Class::Read } else { Class::NarrowWrite }.conflicting();
    for lane in touch.lanes.lanes() {
        let (start, offset) = (linear.offset(lane) / PAGE * PAGE, (linear.offset(lane) % PAGE) as usize);
        let mut page = object.page(start).lock();
        let cells = page.cells(object, start, layout);
        cells.fit(transfer.size);
        let indexes = offset >> cells.shift..(offset + usize::from(transfer.size)) >> cells.shift;
        let planes = conflicts.indexes().flat_map(|class| &cells.planes[class]);
        let unfenced = planes.flat_map(|plane| &plane[indexes.clone()]).find(|&&stamp| {
            let (other, thread, time) = layout.who(stamp);
            let is_fenced = fences.iter().take(2).any(|(&fencer, &then)| fencer != other || then > time);
            stamp != 0
                && !own_sites.contains(&layout.site(stamp))
                && !is_fenced
                && watch.order.precedes(
                    Event { block: other, thread, time },
                    block,
                    flights::thread(runner, lane),
                )
        });
        let Some(&stamp) = unfenced else { continue };
        let ((other, thread, _), site) = (layout.who(stamp), layout.site(stamp));
        let other_access = match runner.code.steps[launch.sites.pc(runner.code, site) as usize].kind {
            Kind::Store(_) => Access::Write,
            Kind::Atomic(..) => Access::Atomic,
            _ => Access::Read,
        };
        let own = (access, linear.address(lane), transfer.size);
        let race = flights::race_with(runner, &launch.sites, own, (other, thread, site), other_access);
        hazards.push(hazard(LaneMask::only(lane), Hazard::Unawaited(race, Missing::AliasFence)));
    }
}
