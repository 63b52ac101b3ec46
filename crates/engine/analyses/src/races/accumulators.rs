//! The registers of a `wgmma` (PTX ISA, "wgmma.mma_async" and "wgmma.fence").
//!
//! The rules: a product's results may be read only after a wait that covers it. A warp's first product needs a
//! `wgmma.fence` before it, and so does one whose registers an ordinary instruction has written.
//!
//! Compilers copy such registers freely, and move their computations past a fence. So a copy only passes a value's
//! origin on, and a write needs a new fence only once the warp has waited since its last.

use ir::asynchrony::{Queue, RegisterUse};
use ir::{Access, ThreadId};
use machine::hazard::{Hazard, Party};
use machine::runner::Runner;

use crate::races::flights;
use crate::sites;
use crate::state::BlockAnalyses;
use crate::touch::{Hazards, hazard};
use crate::warpgroups::Origin;

pub(crate) fn fence(runner: &Runner, watch: &mut BlockAnalyses) {
    if let Some(groups) = &mut watch.warpgroups {
        let own = &mut groups.warps[runner.warp.number as usize];
        (own.fences, own.has_waited_since_fence) = (own.fences + 1, false);
    }
}

pub(crate) fn use_registers(runner: &Runner, watch: &mut BlockAnalyses, index: u32, hazards: &mut Hazards) {
    let (site, lanes, launched) = (sites::site(runner, watch), runner.path.lanes, runner.cx.launched);
    let Some(groups) = &mut watch.warpgroups else { return };
    let own = &mut groups.warps[runner.warp.number as usize];
    own.registers.resize(launched.kernel.tables.matrix_registers as usize, Origin::Nowhere);
    let (reads, writes, is_product) = match &launched.kernel.tables.register_uses[index as usize] {
        &RegisterUse::Copy { from, to } => return own.registers[to as usize] = own.registers[from as usize],
        RegisterUse::Product { factor, sums } => (factor, sums, true),
        RegisterUse::Other { reads, writes } => (reads, writes, false),
    };
    let track = &watch.flights.tracks.of_warp(flights::issuer(runner, 0, Queue::Matrix))[lanes.first()];
    let party = |site| {
        let thread = launched.launch.block.point_at(flights::thread(runner, lanes.first()) as u64);
        Party {
            thread: ThreadId { block: runner.block.position, thread },
            stack: watch.launch.sites.stack(runner.code, site),
        }
    };
    let early = reads.iter().find_map(|&register| match own.registers[register as usize] {
        Origin::Product { epoch, site } if track.wait_for(epoch, Access::Read).is_none() => Some(site),
        _ => None,
    });
    hazards.extend(early.map(|site| hazard(lanes, Hazard::EarlyResult(party(site)))));
    if is_product && (own.fences == 0 || own.has_waited_since_fence) {
        let written =
            reads.iter().chain(writes).find_map(|&register| match own.registers[register as usize] {
                Origin::Written { fences, site } if fences == own.fences => Some(site),
                _ => None,
            });
        if written.is_some() || own.fences == 0 {
            hazards.push(hazard(lanes, Hazard::UnfencedProduct(written.map(party))));
            // Once is enough for the products that follow it.
            (own.fences, own.has_waited_since_fence) = (own.fences + 1, false);
        }
    }
    let origin = if is_product {
        Origin::Product { epoch: track.epoch, site }
    } else {
        Origin::Written { fences: own.fences, site }
    };
    writes.iter().for_each(|&register| own.registers[register as usize] = origin);
}
