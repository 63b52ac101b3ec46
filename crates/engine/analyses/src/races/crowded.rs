//! Compares an access with its cells' crowds, once their planes have shown no race.
//!
//! Many accesses may each meet a crowd of many, as when all threads read a total that all have added to. So one that
//! passes a long list leaves a note, and those like it that know as much skip that part.

use ir::LaneMask;
use ir::geometry::LANES;
use ir::simd::Row;
use machine::runner::Runner;
use smallvec::SmallVec;

use crate::races::cells::{Cells, Class, Classes};
use crate::races::checked::Checked;
use crate::races::crowds::{Crowd, Member, Passed};
use crate::races::knowledge::Knowledge;
use crate::races::ordering::Event;
use crate::races::rule;

/// A list with fewer members is not worth a note, and a note names this many sooner than ask for a witness.
const FEW: usize = 8;
const MOST_NOTES: usize = 16;

/// What becomes of a pair of accesses that no clock orders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ruling {
    Allowed,
    Harmless,
    Race,
}

/// Whether the lanes' cells have no crowd in the `conflicts`, once a write has dropped what plainly precedes it.
#[inline(never)]
pub(super) fn make_way(
    checked: &Checked,
    cells: &mut Cells,
    conflicts: Classes,
    (firsts, count): (&Row, usize),
    lanes: LaneMask,
) -> bool {
    let is_followed = |stamp| checked.class == Class::Write && checked.accessor.follows_warp(stamp);
    conflicts.indexes().all(|class| {
        let Some(crowd) = cells.crowd(class) else { return true };
        lanes.lanes().all(|lane| {
            let first = firsts.0[lane % LANES] as usize;
            (first..first + count).all(|index| crowd.drop_newest(index, is_followed))
        })
    })
}

/// Those of the lanes that could race with an access at one of the crowd's sites.
pub(super) fn concerned(runner: &Runner, checked: &Checked, crowd: &Crowd, lanes: LaneMask) -> LaneMask {
    let never_races =
        |is_silent| crowd.sites.iter().all(|&site| rule::never_races(runner, checked, site, is_silent));
    match () {
        _ if never_races(false) => LaneMask::NONE,
        _ if never_races(true) => lanes.filter(|lane| {
            !rule::is_silent(runner, checked.step, checked.transfer.size, checked.touch, lane)
        }),
        _ => lanes,
    }
}

/// The members up to the serial `sighted` are writes that the lane is known to have read. Tells whether it has a race.
pub(super) fn check(
    runner: &Runner,
    checked: &Checked,
    (crowd, cell): (&mut Crowd, usize),
    (lane, sighted): (usize, u32),
    mut rule_on: impl FnMut(u64) -> Ruling,
) -> bool {
    let (accessor, order, layout) = (&checked.accessor, checked.order, checked.accessor.layout);
    let (mine, block, thread) =
        (accessor.stamp(lane), runner.block.index, runner.warp.number as usize * LANES + lane);
    let is_silent = rule::is_silent(runner, checked.step, checked.transfer.size, checked.touch, lane);
    let (site, mut known) = (layout.site(mine), None::<Knowledge>);
    let mut known = || known.get_or_insert_with(|| order.known_or_seen(thread)).clone();
    let is_alike = |note: &Passed| (note.site, note.is_silent) == (site, is_silent);
    let note = crowd.passed.get(&cell).and_then(|notes| notes.iter().find(|note| is_alike(note)));
    let note = note.filter(|note| note.witness.is_empty() || known().covers(&note.witness));

    let (mut members, mut link) = (SmallVec::<[(Member, bool); FEW]>::new(), crowd.head(cell));
    while crowd.serial(link) > sighted && note.is_none_or(|note| note.from != link) {
        let member;
        (member, link) = crowd.member(cell, link);
        members.push((member, false));
    }
    let (fresh, note) = (members.len(), note.filter(|note| note.from == link));
    members.extend(
        note.into_iter()
            .flat_map(|it| it.rest.iter().map(|&(member, all)| (member, all && it.block == block))),
    );

    // Those that pass only for who the thread is, and those of other blocks that pass for what it knows.
    let (mut rest, mut witnessed) = (Vec::new(), Vec::new());
    let mut raced = SmallVec::<[u32; 2]>::new();
    for &(member, is_settled) in &members {
        let (other_site, distance) = (layout.site(member.stamp), layout.distance(member.stamp, mine));
        if raced.contains(&other_site) {
            continue;
        }
        let (mut is_known, mut is_racing) = (is_settled || accessor.follows_warp(member.stamp), false);
        if !is_known && rule::never_races(runner, checked, other_site, is_silent) {
            continue;
        }
        for other in if is_known { LaneMask::NONE } else { member.lanes }.lanes() {
            let other = member.stamp | (other as u64) << layout.thread;
            let (block, other_thread, time) = layout.who(other);
            match if accessor.follows(other, mine) { None } else { Some(rule_on(other)) } {
                None => is_known = true,
                Some(Ruling::Race) => is_racing = true,
                // This read is thrown away, which says nothing of the next.
                Some(Ruling::Harmless) if checked.access == ir::Access::Read => return false,
                Some(_) => is_known |= order.has_seen(thread, Event { block, thread: other_thread, time }),
            }
            if is_racing {
                raced.push(other_site);
                break;
            }
        }
        match distance {
            _ if is_racing => rest.push((member, false)),
            2 if is_known => witnessed.push((member, false)),
            2 => {}
            _ => rest.push((
                member,
                is_settled || layout.who(member.stamp).2 < order.floor || distance == 1 && !is_known,
            )),
        }
    }

    let is_whole = link == 0 || note.is_some();
    if is_whole && (fresh >= FEW || note.is_some_and(|it| it.block != block)) {
        let mut witness = note.map(|note| note.witness.clone()).unwrap_or_default();
        if witnessed.len() > FEW || !witness.is_empty() {
            witness = known();
        } else {
            rest.append(&mut witnessed);
        }
        let (from, notes) = (crowd.head(cell), crowd.passed.entry(cell).or_default());
        notes.retain(|note| !is_alike(note));
        notes.truncate(MOST_NOTES);
        notes.insert(0, Passed { site, is_silent, block, from, witness, rest });
    }
    !raced.is_empty()
}
