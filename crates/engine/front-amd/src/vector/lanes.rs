//! Sources from other lanes: DPP and `v_permlane`.

use amdgpu::{Dpp, Operand, Pattern};

use super::operands::{Site, vector_register};
use super::words::{Wide, Word};

/// Where a lane's source is.
struct Route<'s> {
    lane: Word<'s>,
    /// Whether there is such a lane.
    exists: Word<'s>,
    /// It may be in the wave's other half.
    is_far: bool,
}

/// The source's words in that lane, or zeros, and whether they could be read.
fn fetch<'s>(
    site: &'s Site,
    source: &Operand,
    route: Route<'s>,
    fetch_inactive: bool,
) -> Option<(Wide<'s>, Word<'s>)> {
    let moved = |halves: [_; 2]| {
        let mut e = site.emitter();
        let halves = if route.is_far { halves } else { [halves[e.half()]; 2] };
        site.word(e.permute(halves, route.lane.value))
    };
    let exec = site.emitter().whole_exec();
    let is_read = if fetch_inactive { route.exists } else { route.exists & moved(exec) };
    let (first, mut words) = (vector_register(source)?, [is_read.of(0); 2]);
    for (number, word) in (first..).zip(&mut words).take(source.words.into()) {
        let halves = site.emitter().whole_vgpr(number);
        *word = is_read.select(moved(halves), 0);
    }
    Some((Wide(words), is_read))
}

/// The first source, and the lanes that are written unless that is all of them.
pub(super) fn dpp_source<'s>(site: &'s Site, dpp: Dpp) -> Option<(Wide<'s>, Option<Word<'s>>)> {
    let lane = site.lane();
    let (row, place, all) = (lane & !15, lane & 15, lane.of(u32::MAX));
    let picked = |selectors: u32, bits: u32| {
        let last = (1 << bits) - 1;
        lane & !last | lane.of(selectors) >> ((lane & last) * bits) & last
    };
    let (from, exists, is_far) = match dpp.pattern {
        Pattern::Quad(selectors) => (picked(selectors.into(), 2), all, false),
        Pattern::Octet(selectors) => (picked(selectors, 3), all, false),
        Pattern::RowShiftLeft(count) => (lane + u32::from(count), place.below(16 - u32::from(count)), false),
        Pattern::RowShiftRight(count) => (lane - u32::from(count), !place.below(u32::from(count)), false),
        Pattern::RowRotateRight(count) => (row | (lane - u32::from(count)) & 15, all, false),
        Pattern::WaveShiftLeft => (lane + 1, lane.below(63), true),
        Pattern::WaveRotateLeft => (lane + 1, all, true),
        Pattern::WaveShiftRight => (lane - 1, !lane.below(1), true),
        Pattern::WaveRotateRight => (lane - 1, all, true),
        Pattern::RowMirror => (lane ^ 15, all, false),
        Pattern::RowHalfMirror => (lane ^ 7, all, false),
        Pattern::RowBroadcast(15) => (row - 1, !lane.below(16), true),
        Pattern::RowBroadcast(_) => (lane.of(31), !lane.below(32), true),
        Pattern::RowShare(shared) => (row | u32::from(shared), all, false),
        Pattern::RowXor(mask) => (lane ^ u32::from(mask), all, false),
    };
    let route = Route { lane: from, exists, is_far };
    let (words, is_read) = fetch(site, site.instruction.sources.first()?, route, dpp.fetch_inactive)?;
    let masks = [(dpp.row_mask, lane >> 4), (dpp.bank_mask, lane >> 2 & 3)]
        .into_iter()
        .filter(|(mask, _)| *mask != 15);
    let conditions = masks
        .map(|(mask, bit)| lane.of(u32::from(mask)).has_bit(bit))
        .chain((!dpp.bound_ctrl).then_some(is_read));
    Some((words, conditions.reduce(|all, condition| all & condition)))
}

pub(super) fn permute(site: &Site) -> Option<()> {
    let (instruction, lane) = (site.instruction, site.lane());
    let (destination, sources) = (instruction.destination.as_ref()?, &instruction.sources);
    let exists = lane.of(u32::MAX);
    if instruction.name == "v_permlane64_b32" {
        if site.emitter().halves() == 2 {
            let (words, _) = fetch(site, &sources[0], Route { lane: lane ^ 32, exists, is_far: true }, true)?;
            site.write(destination, words, None);
        }
        return Some(());
    }
    let place = match sources.get(2) {
        Some(upper) => {
            (lane & 8).equals(0).select(site.raw(&sources[1], 0), site.raw(upper, 0)) >> ((lane & 7) << 2)
        }
        None => site.raw(&sources[1], 0),
    };
    let row = if instruction.name.starts_with("v_permlanex") { lane & !15 ^ 16 } else { lane & !15 };
    // Here `op_sel` has DPP's `fi` and `bound_ctrl`.
    let op_sel = instruction.modifiers.op_sel;
    let (words, is_read) =
        fetch(site, &sources[0], Route { lane: row | place & 15, exists, is_far: false }, op_sel & 1 != 0)?;
    site.write(destination, words, (op_sel & 3 == 0).then_some(is_read));
    Some(())
}
