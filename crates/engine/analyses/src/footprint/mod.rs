//! What a launch does to global memory, for comparing with work in other streams.
//!
//! Every checked launch has a footprint, so it must be cheap. Each worker sets bits in maps of its own, and
//! notes who made an access only if that sets new ones. Once an instruction has nothing left to add to its
//! object's map, it isn't observed for this any more.

mod bitmap;
pub mod dependency;
mod touched;
mod track;

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use ir::code::Step;
use ir::geometry::LANES;
use ir::simd::Row;
use ir::{Access, Address, Kind, LaneMask, Transfer};
use machine::LoggedRead;
use machine::launched::Launched;
use machine::runner::Runner;
use memory::{Region, lock};
use rustc_hash::FxHashMap;

pub use self::touched::{TouchClass, Touched, Witness};
use self::track::Track;
use crate::races::harmless::Racer;
use crate::sites;
use crate::state::{BlockAnalyses, LaunchAnalyses};
use crate::stretches::Stretches;
use crate::touch::Touch;

const RECENT: usize = 16;
const SILENT: u8 = 1;
const EARLY: u8 = 2;
const LATE: u8 = 4;

/// An object's base, and a site with a size and the flags above.
type Use = (u64, u64);
/// The track and the site's place in it. `None` for a read that only guesses for an atomic, which stands for it.
type Cursor = Option<(u32, u32)>;

/// One worker's part of a launch's footprint.
#[derive(Default)]
pub struct Footprint {
    tracks: Vec<(Address, TouchClass, Track)>,
    by_class: FxHashMap<(u64, u8, [u8; 4]), u32>,
    cursors: FxHashMap<Use, Cursor>,
    recent: [(Use, Cursor); RECENT],
}

/// Some lanes' accesses by one instruction to one object.
#[derive(Clone, Copy)]
struct Noted<'a> {
    site: u32,
    transfer: Transfer,
    access: Access,
    region: &'a Region,
    offsets: (&'a Row, bool),
    position: u64,
}

impl Footprint {
    #[cold]
    fn find(&mut self, runner: &Runner, launch: &LaunchAnalyses, noted: &Noted, (key, flags): (Use, u8)) -> Cursor {
        let Entry::Vacant(entry) = self.cursors.entry(key) else { return self.cursors[&key] };
        let Noted { site, transfer, access, region, .. } = *noted;
        let (launched, memory) = (runner.cx.launched, runner.cx.memory);
        let thread = runner.warp.number as usize * LANES + runner.path.lanes.first();
        if access == Access::Read
            && !transfer.strong
            && launched.may_be_written(memory, region.base)
            && launch.only_guesses((launched, memory), Racer { block: runner.block.index, thread, site, access })
        {
            return *entry.insert(None);
        }
        let [silent, early, late] = [SILENT, EARLY, LATE].map(|flag| flags & flag != 0);
        let class = TouchClass { silent, early, late, ..TouchClass::of(transfer, access) };
        let track = *self.by_class.entry((region.base, transfer.size, class.key())).or_insert_with(|| {
            self.tracks.push((Address(region.base), class, Track::new(region, transfer.size)));
            self.tracks.len() as u32 - 1
        });
        *entry.insert(Some((track, self.tracks[track as usize].2.add_site(site) as u32)))
    }

    /// Tells whether no further access like it can add anything.
    #[inline(always)]
    fn note(&mut self, runner: &Runner, launch: &LaunchAnalyses, noted: &Noted, lanes: LaneMask, flags: u8) -> bool {
        let size = noted.transfer.size;
        let key = (noted.region.base, u64::from(noted.site) << 16 | u64::from(size) << 8 | u64::from(flags));
        let slot = (noted.site as usize + 5 * usize::from(flags)) % RECENT;
        if self.recent[slot].0 != key {
            self.recent[slot] = (key, self.find(runner, launch, noted, (key, flags)));
        }
        let Some((track, site)) = self.recent[slot].1 else { return true };
        let track = &mut self.tracks[track as usize].2;
        if !track.is_full() {
            let warp = runner.block.index * launch.block_threads + u64::from(runner.warp.number) * LANES as u64;
            let stretches = Stretches::new(noted.offsets, noted.position, size, lanes);
            track.note(site as usize, warp, stretches, |lane| {
                noted.position + u64::from(noted.offsets.0.0[lane % LANES])
            });
        }
        track.is_full()
    }
}

/// The lanes that store what is there already.
#[inline(always)]
fn silent_lanes(runner: &Runner, step: &Step, Touch { lanes, linear }: &Touch, size: u8) -> LaneMask {
    let mut changing = 0;
    for (word, &row) in step.rows.ins[2..][..linear.words()].iter().enumerate() {
        for (lane, new) in runner.row(row).0.iter().enumerate() {
            changing |= u32::from((linear.read(lane, word) ^ new) << (32 - 8 * size.min(4)) != 0) << lane;
        }
    }
    *lanes & !LaneMask(changing)
}

impl BlockAnalyses {
    /// Gives its worker's footprint back to the launch, as the block may not run again for long.
    pub fn leave_worker(&mut self) {
        if let Some(footprint) = self.footprint.take() {
            lock(&self.launch.footprints).push(*footprint);
        }
    }

    #[cold]
    fn borrow_footprint(launch: &LaunchAnalyses) -> Box<Footprint> {
        Box::new(lock(&launch.footprints).pop().unwrap_or_default())
    }

    /// Tells whether no further access like it can add anything.
    #[inline(always)]
    fn note(&mut self, runner: &Runner, noted: &Noted, lanes: LaneMask, silent: LaneMask) -> bool {
        if !silent.is_empty() || self.launch.follows_dependency {
            self.note_by_class(runner, noted, lanes, silent);
            return false;
        }
        let footprint = self.footprint.get_or_insert_with(|| Self::borrow_footprint(&self.launch));
        footprint.note(runner, &self.launch, noted, lanes, 0)
    }

    #[inline(never)]
    fn note_by_class(&mut self, runner: &Runner, noted: &Noted, mut rest: LaneMask, silent: LaneMask) {
        let is_dependent = runner.cx.launched.launch.is_dependent;
        let early = if is_dependent { self.dependency.early(runner, &self.order, rest) } else { LaneMask::NONE };
        let sets = [(SILENT, silent), (EARLY, early), (LATE, self.dependency.late(runner))];
        let footprint = self.footprint.get_or_insert_with(|| Self::borrow_footprint(&self.launch));
        while !rest.is_empty() {
            let (first, mut lanes, mut flags) = (rest.first(), rest, 0);
            for (flag, set) in sets {
                (lanes, flags) = if set.contains(first) { (lanes & set, flags | flag) } else { (lanes & !set, flags) };
            }
            footprint.note(runner, &self.launch, noted, lanes, flags);
            rest &= !lanes;
        }
    }
}

impl Drop for BlockAnalyses {
    fn drop(&mut self) {
        self.leave_worker();
    }
}

/// Notes an access to global memory. Tells whether no further access like it can add anything.
#[inline(always)]
pub(crate) fn note_access(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    (step, transfer): (&Step, Transfer),
    access: Access,
    touch: &Touch,
) -> bool {
    let (launched, linear) = (runner.cx.launched, &touch.linear);
    if !launched.launch.keep_footprint {
        return true;
    }
    let compares = launched.launch.compares_stores && access == Access::Write && !launched.checks.strict;
    let silent = if compares { silent_lanes(runner, step, touch, transfer.size) } else { LaneMask::NONE };
    let (site, offsets) = (sites::site(runner, watch), (&linear.offsets, linear.is_line));
    let noted = Noted { site, transfer, access, region: &linear.region, offsets, position: linear.position };
    watch.note(runner, &noted, touch.lanes, silent)
}

/// Notes a read that machine code has logged. Its object is wholly set, and the launch doesn't write it.
#[inline(always)]
pub(crate) fn note_logged(runner: &mut Runner, watch: &mut BlockAnalyses, read: &LoggedRead) {
    // SAFETY: the kernel is running.
    let load = unsafe { read.load() };
    let step = &runner.code.steps[load.pc as usize];
    let window = runner.cx.regions.windows.as_ref().and_then(|windows| windows.get(step));
    let (Kind::Load(transfer), Some(window)) = (step.kind, window) else {
        unreachable!("only loads that hit their windows are logged")
    };
    let (offsets, position) = ((&load.offsets, load.is_line), read.place.into());
    let noted = Noted { site: load.pc, transfer, access: Access::Read, region: &window.region, offsets, position };
    if watch.note(runner, &noted, read.lanes, LaneMask::NONE) {
        runner.cx.regions.windows(runner.code).unwatch(step);
    }
}

pub(crate) fn trigger_dependents(runner: &Runner, watch: &mut BlockAnalyses) {
    if !watch.dependency.early(runner, &watch.order, runner.path.lanes).is_empty() {
        watch.launch.triggers_early.store(true, std::sync::atomic::Ordering::Relaxed);
    }
    watch.dependency.trigger(runner);
}

impl LaunchAnalyses {
    /// Empties the shadows of a launch that is over. Gives its footprint, in order of object.
    pub fn retire(&self, launched: &Launched) -> Vec<Touched> {
        self.races.objects.clear();
        let mut all = BTreeMap::new();
        for (object, class, track) in lock(&self.footprints).drain(..).flat_map(|it| it.tracks) {
            all.entry((object, class.key())).or_insert((class, Vec::new())).1.push(track);
        }
        let (stack, launch) = (|site| self.sites.stack(&launched.kernel.code, site), &launched.launch);
        let touched = |((object, _), (class, tracks))| Touched::new((object, class), tracks, stack, [launch.grid, launch.block]);
        all.into_iter().map(touched).collect()
    }
}
