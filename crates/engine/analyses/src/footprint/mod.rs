//! What a launch does to global memory, for comparing with work in other streams.
//!
//! Every checked launch has a footprint, so it must be cheap. Each worker sets bits in maps of its own, and
//! notes who made an access only if that sets new ones. Once an instruction has nothing left to add to its
//! object's map, it isn't observed for this any more.

mod bitmap;
pub mod dependency;
mod signalled;
mod touched;
pub mod trace;
pub mod track;

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use ir::code::Step;
use ir::geometry::LANES;
use ir::simd::Row;
use ir::{Access, Address, Kind, LaneMask, Transfer};
use machine::launched::Launched;
use machine::patterns::Logged;
use machine::runner::Runner;
use memory::{Region, lock};
use rustc_hash::FxHashMap;

pub(crate) use self::bitmap::runs;
pub use self::signalled::{Side, Trace};
pub use self::touched::{TouchClass, Touched, Witness};
use self::trace::{Accessed, Event};
use self::track::Track;
use crate::races::harmless::Racer;
use crate::sites;
use crate::state::{BlockAnalyses, LaunchAnalyses};
use crate::stretches::{Stretch, Stretches};
use crate::touch::{Attempt, Touch};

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
    /// By window, for logged reads: the object's base, the track, and the site's place in it.
    logged: Vec<(u64, u32, u32)>,
}

/// One instruction's accesses to one object.
#[derive(Clone, Copy)]
pub(crate) struct Noted<'a> {
    pub site: u32,
    pub transfer: &'a Transfer,
    pub access: Access,
    pub region: &'a Region,
}

#[inline(always)]
fn use_of(noted: Noted, flags: u8) -> Use {
    (noted.region.base, u64::from(noted.site) << 16 | u64::from(noted.transfer.size) << 8 | u64::from(flags))
}

fn class_of(Noted { transfer, access, .. }: Noted, flags: u8) -> TouchClass {
    let [silent, early, late] = [SILENT, EARLY, LATE].map(|flag| flags & flag != 0);
    TouchClass { silent, early, late, ..TouchClass::of(*transfer, access) }
}

impl Footprint {
    #[cold]
    #[inline(never)]
    fn find(
        &mut self,
        runner: &Runner,
        launch: &LaunchAnalyses,
        noted: Noted,
        (key, flags): (Use, u8),
    ) -> Cursor {
        let Entry::Vacant(entry) = self.cursors.entry(key) else { return self.cursors[&key] };
        let Noted { site, transfer, access, region } = noted;
        let (launched, memory) = (runner.cx.launched, runner.cx.memory);
        let thread = runner.warp.number as usize * LANES + runner.path.lanes.first();
        if access == Access::Read
            && !transfer.strong
            && launched.may_be_written(memory, region.base)
            && launch
                .only_guesses((launched, memory), Racer { block: runner.block.index, thread, site, access })
        {
            return *entry.insert(None);
        }
        let class = class_of(noted, flags);
        let track = *self.by_class.entry((region.base, transfer.size, class.key())).or_insert_with(|| {
            self.tracks.push((Address(region.base), class, Track::new(region, transfer.size)));
            self.tracks.len() as u32 - 1
        });
        *entry.insert(Some((track, self.tracks[track as usize].2.add_site(site) as u32)))
    }

    /// The track and the site's place in it, unless the accesses can add nothing.
    #[inline(always)]
    fn open_track(
        &mut self,
        runner: &Runner,
        launch: &LaunchAnalyses,
        noted: Noted,
        flags: u8,
    ) -> Option<(&mut Track, usize)> {
        let key = use_of(noted, flags);
        let slot = (noted.site as usize + 5 * usize::from(flags)) % RECENT;
        if self.recent[slot].0 != key {
            self.recent[slot] = (key, self.find(runner, launch, noted, (key, flags)));
        }
        let (track, site) = self.recent[slot].1?;
        let track = &mut self.tracks[track as usize].2;
        (!track.is_full()).then_some((track, site as usize))
    }
}

/// The lanes that store what is there already.
#[inline(always)]
pub(crate) fn silent_lanes(
    runner: &Runner,
    step: &Step,
    Touch { lanes, linear }: &Touch,
    size: u8,
) -> LaneMask {
    let mut changing = 0;
    for (word, &row) in step.rows.ins[2..][..linear.words()].iter().enumerate() {
        for (lane, new) in runner.row(row).0.iter().enumerate() {
            changing |= u32::from((linear.read(lane, word) ^ new) << (32 - 8 * size.min(4)) != 0) << lane;
        }
    }
    *lanes & !LaneMask(changing)
}

impl BlockAnalyses {
    /// Gives `note` the track, the site's place in it, and the grid's thread for the warp's lane 0. Tells whether it did.
    #[inline(always)]
    pub(crate) fn with_track(
        &mut self,
        (runner, warp): (&Runner, u32),
        noted: Noted,
        flags: u8,
        note: impl FnOnce(&mut Track, usize, u64),
    ) -> bool {
        let footprint = match &mut self.footprint {
            Some(footprint) => footprint,
            None if !runner.cx.launched.launch.keep_footprint => return false,
            none => none.insert(borrow_footprint(&self.launch)),
        };
        let Some((track, site)) = footprint.open_track(runner, &self.launch, noted, flags) else {
            return false;
        };
        note(track, site, runner.block.index * self.launch.block_threads + u64::from(warp) * LANES as u64);
        true
    }
}

#[cold]
#[inline(never)]
fn borrow_footprint(launch: &LaunchAnalyses) -> Box<Footprint> {
    Box::new(lock(&launch.footprints).pop().unwrap_or_default())
}

/// Some lanes of a warp, and their offsets beyond a position.
#[derive(Clone, Copy)]
struct Lanes<'a> {
    warp: u32,
    lanes: LaneMask,
    offsets: (&'a Row, bool),
    position: u64,
}

/// Tells whether a further access like it may add anything.
#[inline(always)]
fn note_lanes(runner: &Runner, watch: &mut BlockAnalyses, noted: Noted, lanes: Lanes, flags: u8) -> bool {
    watch.with_track(
        (runner, lanes.warp),
        noted,
        flags,
        #[inline(always)]
        |track, site, thread| {
            track.note(
                site,
                thread,
                Stretches::new(lanes.offsets, lanes.position, noted.transfer.size, lanes.lanes),
            )
        },
    )
}

#[inline(never)]
fn note_by_class(runner: &Runner, watch: &mut BlockAnalyses, noted: Noted, all: Lanes, silent: LaneMask) {
    let (mut rest, is_dependent) = (all.lanes, runner.cx.launched.launch.is_dependent);
    let warp = (runner.block.index, all.warp as usize);
    let early = if is_dependent { watch.dependency.early(warp, &watch.order, rest) } else { LaneMask::NONE };
    let sets = [(SILENT, silent), (EARLY, early), (LATE, watch.dependency.late(warp.1))];
    while !rest.is_empty() {
        let (first, mut lanes, mut flags) = (rest.first(), rest, 0);
        for (flag, set) in sets {
            (lanes, flags) =
                if set.contains(first) { (lanes & set, flags | flag) } else { (lanes & !set, flags) };
        }
        note_lanes(runner, watch, noted, Lanes { lanes, ..all }, flags);
        if let Some(trace) = &mut watch.trace {
            let (Noted { site, transfer, region, .. }, class) = (noted, class_of(noted, flags));
            let (object, size, (address, thread, count, end, straggles)) =
                (region.base, transfer.size, Default::default());
            let like = Accessed { object, address, class, site, thread, size, count, end, straggles };
            // Before sm_70 CUB signals with uncached accesses.
            let is_strong =
                transfer.strong || transfer.is_uncached && runner.cx.launched.kernel.traits.has_fences;
            trace.access(runner, like, is_strong, Stretches::new(all.offsets, all.position, size, lanes));
        }
        rest &= !lanes;
    }
}

/// Tells whether no further access like it can add anything.
#[inline(always)]
fn note(runner: &Runner, watch: &mut BlockAnalyses, noted: Noted, lanes: Lanes, silent: LaneMask) -> bool {
    if !silent.is_empty() || watch.launch.follows_dependency || watch.trace.is_some() {
        note_by_class(runner, watch, noted, lanes, silent);
        return false;
    }
    !note_lanes(runner, watch, noted, lanes, 0)
}

/// Gives the block's worker's footprint back to the launch.
pub(crate) fn give_back(watch: &mut BlockAnalyses) {
    if let Some(footprint) = watch.footprint.take() {
        lock(&watch.launch.footprints).push(*footprint);
    }
}

/// Notes an access to global memory. Tells whether no further access like it can add anything.
#[inline(always)]
pub(crate) fn note_access(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    Attempt { step, transfer, access, touch }: Attempt,
) -> bool {
    let (launched, linear) = (runner.cx.launched, &touch.linear);
    if !launched.launch.keep_footprint {
        return true;
    }
    let compares = launched.launch.compares_stores && access == Access::Write && !launched.checks.strict;
    let silent = if compares { silent_lanes(runner, step, touch, transfer.size) } else { LaneMask::NONE };
    let noted =
        Noted { site: sites::site(runner, watch), transfer: &transfer, access, region: &linear.region };
    let (warp, offsets) = (runner.warp.number, (&linear.offsets, linear.is_line));
    note(runner, watch, noted, Lanes { warp, lanes: touch.lanes, offsets, position: linear.position }, silent)
}

/// Notes the first of the accesses that machine code has logged, for as long as they are to global memory, and gives
/// the rest. Their objects are wholly set, and can have no race.
#[inline(always)]
pub(crate) fn note_logged<'r>(
    runner: &mut Runner,
    watch: &mut BlockAnalyses,
    mut reads: &'r [Logged],
) -> &'r [Logged] {
    let block = runner.block.index * watch.launch.block_threads;
    loop {
        if let (Some(footprint), Some(windows)) = (&mut watch.footprint, &runner.cx.regions.windows) {
            while let [read, rest @ ..] = reads {
                // SAFETY: the kernel is running.
                let pattern = unsafe { read.pattern() };
                let Some(&(base, track, site)) = footprint.logged.get(pattern.window as usize) else { break };
                if base != windows.at(pattern.window).region.base {
                    break;
                }
                let (track, thread) =
                    (&mut footprint.tracks[track as usize].2, block + (read.warp() * LANES) as u64);
                if track.is_full() {
                    break;
                } else if pattern.is_line && read.lanes == LaneMask::ALL {
                    track.note_stretch(
                        site as usize,
                        thread,
                        Stretch { lane: 0, count: LANES as u32, offset: read.place.into() },
                    );
                } else {
                    track.note(
                        site as usize,
                        thread,
                        Stretches::of_pattern(pattern, read.place.into(), read.lanes),
                    );
                }
                reads = rest;
            }
        }
        // SAFETY: as above.
        let Some((read, rest)) = reads.split_first().filter(|(read, _)| unsafe { read.pattern() }.is_global)
        else {
            return reads;
        };
        note_unfamiliar(runner, watch, read);
        reads = rest;
    }
}

#[inline(never)]
fn note_unfamiliar(runner: &mut Runner, watch: &mut BlockAnalyses, read: &Logged) {
    // SAFETY: the kernel is running.
    let pattern = unsafe { read.pattern() };
    let (step, region) = (
        &runner.code.steps[pattern.pc as usize],
        runner.cx.regions.windows(runner.code).at(pattern.window).region,
    );
    let (Kind::Load(transfer) | Kind::Store(transfer)) = &step.kind else {
        unreachable!("no atomic is logged")
    };
    let access = if pattern.is_store { Access::Write } else { Access::Read };
    let noted = Noted { site: pattern.pc, transfer, access, region: &region };
    let (warp, offsets) = (read.warp() as u32, (&pattern.offsets, pattern.is_line));
    if note(
        runner,
        watch,
        noted,
        Lanes { warp, lanes: read.lanes, offsets, position: read.place.into() },
        LaneMask::NONE,
    ) {
        runner.cx.regions.windows(runner.code).unwatch(step, &region);
    } else if let Some(footprint) = watch.footprint.as_mut().filter(|_| !watch.launch.follows_dependency)
        && let Some(&Some((track, site))) = footprint.cursors.get(&use_of(noted, 0))
    {
        footprint.logged.resize(footprint.logged.len().max(step.window() + 1), (0, 0, 0));
        footprint.logged[step.window()] = (region.base, track, site);
    }
}

pub(crate) fn trigger_dependents(runner: &Runner, watch: &mut BlockAnalyses) {
    if !watch
        .dependency
        .early((runner.block.index, runner.warp.number as usize), &watch.order, runner.path.lanes)
        .is_empty()
    {
        watch.launch.triggers_early.store(true, std::sync::atomic::Ordering::Relaxed);
    }
    watch.dependency.trigger(runner);
    watch.trace.iter_mut().for_each(|trace| trace.trigger(runner));
}

impl LaunchAnalyses {
    /// Of a launch that is over.
    pub fn take_trace(&self, launched: &Launched) -> Option<Trace> {
        let (blocks, code, mut sites) =
            (self.trace.as_ref()?.take()?, &launched.kernel.code, FxHashMap::default());
        let half =
            |site| (launched.kernel.wave_size == Some(64)).then(|| code.half(self.sites.pc(code, site)));
        for event in blocks.iter().flat_map(|block| &block.events) {
            if let Event::Plain(Accessed { site, .. }) | Event::Strong(Accessed { site, .. }, _) = *event {
                sites.entry(site).or_insert_with(|| (self.sites.stack(code, site), half(site)));
            }
        }
        Some(Trace { blocks, sites, extents: [launched.launch.grid, launched.launch.block] })
    }

    /// Empties the shadows of a launch that is over. Gives its footprint, in order of object.
    pub fn retire(&self, launched: &Launched) -> Vec<Touched> {
        self.races.objects.clear();
        let mut all = BTreeMap::new();
        for (object, class, track) in lock(&self.footprints).drain(..).flat_map(|it| it.tracks) {
            all.entry((object, class.key())).or_insert((class, Vec::new())).1.push(track);
        }
        let (stack, launch) = (|site| self.sites.stack(&launched.kernel.code, site), &launched.launch);
        let (code, is_wide) = (&launched.kernel.code, launched.kernel.wave_size == Some(64));
        let half = |site| is_wide.then(|| code.half(self.sites.pc(code, site)));
        let touched = |((object, _), (class, tracks))| {
            Touched::new((object, class), tracks, stack, half, [launch.grid, launch.block])
        };
        all.into_iter().map(touched).collect()
    }
}
