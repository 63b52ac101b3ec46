//! The checks on a texture fetch.
//!
//! The rule: each texel that has any weight is a non-coherent read. A result is unset if its channel is in any of
//! them, and filtering or normalising counts as arithmetic.

use ir::code::{CallRows, Step};
use ir::simd::{Active, Portable, Row};
use ir::{Access, LaneMask, Space, Transfer};
use machine::TexelRead;
use machine::hazard::Usage;
use machine::linear::{Addresses, Linear};
use machine::runner::{Flow, Runner};
use memory::COMPUTED;

use crate::races::conflicts;
use crate::report;
use crate::state::BlockAnalyses;
use crate::touch::{Attempt, Hazards, Touch};
use crate::unset::taint::Mark;
use crate::unset::values;

/// `reads` is in the order of the lanes.
pub(crate) fn observe_texels(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    call: &CallRows,
    reads: &[TexelRead],
) -> Result<(), Flow> {
    report::with_watch(runner, watch, |runner, watch, hazards| {
        let by_lane: Vec<&[TexelRead]> = reads.chunk_by(|a, b| a.lane == b.lane).collect();
        let rounds = by_lane.iter().map(|reads| reads.len()).max().unwrap_or(0);
        for round in 0..if runner.cx.launched.checks.races { rounds } else { 0 } {
            let reads: Vec<TexelRead> = by_lane.iter().filter_map(|it| it.get(round).copied()).collect();
            race_texels(runner, watch, step, &reads, hazards);
        }
        if runner.cx.launched.checks.unset {
            by_lane.iter().for_each(|reads| follow_texels(runner, watch, call, reads, hazards));
        }
    })
}

/// Each lane has at most one of the reads. Those that are in one object are checked together.
fn race_texels(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    reads: &[TexelRead],
    hazards: &mut Hazards,
) {
    for run in reads.chunk_by(|a, b| (a.address.high(), a.format) == (b.address.high(), b.format)) {
        match touch_of(runner, run) {
            Some(touch) => {
                let transfer =
                    Transfer { is_noncoherent: true, ..Transfer::weak(Space::Global, run[0].format.bytes()) };
                let attempt = Attempt { step, transfer, access: Access::Read, touch: &touch };
                conflicts::check_races(runner, watch, attempt, hazards);
            }
            None if run.len() > 1 => {
                run.chunks(1).for_each(|one| race_texels(runner, watch, step, one, hazards))
            }
            None => {}
        }
    }
}

fn touch_of<'a>(runner: &mut Runner<'_, 'a>, reads: &[TexelRead]) -> Option<Touch<'a>> {
    let (mut low, mut lanes, first) = (Row::ZERO, LaneMask::NONE, reads[0].address);
    for read in reads {
        low.0[read.lane] = read.address.low();
        lanes |= LaneMask::only(read.lane);
    }
    let (region, size) = (runner.cx.regions.find(runner.cx.memory, first), reads[0].format.bytes());
    let addresses = Addresses { low: &low, high: None, first };
    // SAFETY: a global region stays valid while the memory is borrowed, and the touch ends with this step.
    let linear = unsafe { Linear::new(Portable, region, &addresses, size, &Active::new(lanes, false)) }?;
    Some(Touch { lanes, linear })
}

/// The reads are one lane's.
fn follow_texels(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    call: &CallRows,
    reads: &[TexelRead],
    hazards: &mut Hazards,
) {
    for &TexelRead { lane, address, format, gathered } in reads {
        let region = runner.cx.regions.find(runner.cx.memory, address);
        // SAFETY: the region's object lives while the memory is borrowed.
        let Some(bytes) = unsafe { region.unset.as_ref() }.filter(|bytes| !bytes.is_all_set()) else {
            continue;
        };
        let is_computed = format.normalized || gathered.is_none() && reads.len() > 1;
        for channel in
            (0..usize::from(format.channels)).filter(|&it| gathered.is_none_or(|(_, only)| it == only))
        {
            let offset = address.0 - region.base + channel as u64 * u64::from(format.channel_bytes);
            if bytes.unset(offset / 4) >> (offset % 4) & ((1 << format.channel_bytes) - 1) == 0 {
                continue;
            }
            let source = match bytes.source(offset / 4) {
                0 => values::memory_source(runner, watch, address),
                known => known,
            };
            let mark = Mark { bits: u32::MAX, source: source | if is_computed { COMPUTED } else { 0 } };
            if runner.cx.launched.checks.strict {
                return values::used(runner, lane, mark, Usage::Read, hazards);
            }
            let row = call.results[gathered.map_or(channel, |(result, _)| result)];
            watch.taints[runner.warp.number as usize].set(runner.path.base + row.index(), lane, mark);
        }
    }
}
