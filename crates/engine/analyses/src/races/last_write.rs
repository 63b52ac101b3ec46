//! Asks the race check's shadow who wrote a byte of global memory.

use ir::Address;
use machine::runner::Runner;

use crate::races::cells::{Class, PAGE};
use crate::races::ordering::Event;
use crate::races::pages::Page;
use crate::state::BlockAnalyses;

/// The launch's last plain write of it, with its site.
pub(super) fn last_plain_write(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    address: Address,
) -> Option<(Event, u32)> {
    let (region, shadow) = (runner.cx.regions.find(runner.cx.memory, address), &watch.launch.races);
    let offset = address.0.checked_sub(region.base).filter(|&offset| offset < region.size)?;
    let (object, start) =
        (shadow.objects.find(&mut watch.races.objects, runner.cx.memory, &region), offset / PAGE * PAGE);
    let mut page = object.page(start).lock();
    let cells = match &*page {
        Page::Untouched => return None,
        Page::Summarised(summaries) if !summaries.has_writes => return None,
        _ => page.cells(object, start, shadow.layout),
    };
    let stamp =
        *cells.planes[Class::Write as usize].first()?.get((offset - start) as usize >> cells.shift)?;
    let (block, thread, time) = shadow.layout.who(stamp);
    (stamp != 0).then(|| (Event { block, thread, time }, shadow.layout.site(stamp)))
}
