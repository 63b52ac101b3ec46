//! Races that can't change a result. `Checks::strict` reports them all the same.
//!
//! The rules:
//! - A read is harmless if its value is thrown away, or only guesses for an atomic on the same word.
//! - Two stores are, if their values are one sum that was rounded in two orders.
//!
//! `slicing` tells what a thread does with a value. Where it can't, the race stands. One slice stands for all
//! of a launch's threads, and answers most questions. Only the rest need a slice of the reader's own warp.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use ir::code::Pc;
use ir::geometry::LANES;
use ir::{Access, Address, Space};
use machine::launched::Launched;
use memory::{Memory, lock};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::races::cells::PAGE;
use crate::slicing::{Fate, Query, Slice, Subject};
use crate::state::LaunchAnalyses;

/// The slices that are kept took at most this many steps to make.
const KEPT_STEPS: usize = 3 << 20;

/// By block and warp.
type Slices = FxHashMap<(u64, u32), Arc<Slice>>;

#[derive(Default)]
pub struct Harmless {
    /// With the sum of their costs.
    slices: Mutex<(Slices, usize)>,
    /// The pairs of sites that have had a race that matters, and so need no more thought.
    harmful: Mutex<FxHashSet<[u32; 2]>>,
    overview: OnceLock<Overview>,
    /// By the address of their first byte, the cells whose readers have been looked up.
    searched: Mutex<FxHashMap<u64, Searched>>,
    /// By the address of their page.
    forgotten: Mutex<FxHashMap<u64, Forgotten>>,
}

/// What the blocks use whose reads of a page the shadow has had no room for.
#[derive(Default)]
struct Forgotten {
    asked: FxHashSet<u64>,
    /// By the number of a word in memory, the blocks that use it.
    users: FxHashMap<u64, Vec<u64>>,
}

#[derive(Default)]
struct Searched {
    /// Those in which no thread uses the cell, each with the barriers that it had passed, if that was asked.
    blocks: Vec<(u64, Option<u32>)>,
    has_asked_all: bool,
}

/// What holds for all threads of a launch.
struct Overview {
    slice: Slice,
    /// The objects that reads whose values are used go to. `None` if they may go anywhere.
    used: Option<FxHashSet<u64>>,
    /// For each site that has been asked about: whether no thread uses what it reads there.
    unused: Box<[OnceLock<bool>]>,
}

impl Harmless {
    /// Whether a read at this site is known to be harmless in every thread, and so needs no stamp.
    #[inline(always)]
    pub fn ignores(&self, site: u32) -> bool {
        self.overview.get().is_some_and(|overview| overview.unused[site as usize].get() == Some(&true))
    }
}

/// A number for the object at an address.
fn object_of(memory: &Memory, address: Address) -> Option<u64> {
    match address.space() {
        Space::Shared => Some(address.shared_slot() as u64),
        Space::Global => Some(memory.region(address)?.base),
        _ => Some(0),
    }
}

/// One side of a race.
#[derive(Clone, Copy)]
pub struct Racer {
    pub block: u64,
    pub thread: usize,
    pub site: u32,
    pub access: Access,
}

/// Two unordered accesses to some bytes of one word.
pub struct Conflict<'a> {
    pub earlier: Racer,
    pub later: Racer,
    pub bytes: Range<u64>,
    /// How many barriers the later one's block has passed.
    pub barriers: u32,
    /// The address of the shadow's page, and the blocks that have made reads there which it lacks.
    pub page: u64,
    pub forgotten_readers: &'a FxHashSet<u64>,
}

pub enum Verdict {
    Harmless,
    Race,
    /// The earlier read is harmless, but the shadow has kept it in place of this one.
    RaceWith {
        block: u64,
        thread: usize,
        stack: Box<[Pc]>,
    },
}

impl LaunchAnalyses {
    fn slice(&self, (launched, memory): (&Launched, &Memory), block: u64, thread: usize) -> Arc<Slice> {
        let (warp, slices) = ((thread / LANES) as u32, &self.harmless.slices);
        if let Some(slice) = lock(slices).0.get(&(block, warp)) {
            return slice.clone();
        }
        let slice = Arc::new(Slice::of(Subject { launched, memory, block, warp, is_any: false }));
        let (kept, cost) = &mut *lock(slices);
        if *cost > KEPT_STEPS {
            kept.retain(|key, _| key.0 == block);
            *cost = 0;
        }
        *cost += slice.cost + 64;
        kept.insert((block, warp), slice.clone());
        slice
    }

    fn overview(&self, (launched, memory): (&Launched, &Memory)) -> &Overview {
        self.harmless.overview.get_or_init(|| {
            let slice = Slice::of(Subject { launched, memory, block: 0, warp: 0, is_any: true });
            let used = slice.used_reads().and_then(|reads| reads.map(|at| object_of(memory, at)).collect());
            let unused = vec![OnceLock::new(); 1 << self.races.layout.thread].into();
            Overview { slice, used, unused }
        })
    }

    fn is_never_used(&self, (launched, memory): (&Launched, &Memory), site: u32) -> bool {
        let Overview { slice, unused, .. } = self.overview((launched, memory));
        *unused[site as usize].get_or_init(|| {
            let stack = self.sites.frames(&launched.kernel.code, site);
            let mut lanes = 0..LANES.min(launched.launch.block.count() as usize);
            lanes.all(|lane| slice.fate_of_all(&stack, lane) != Fate::Used)
        })
    }

    /// Whether all that a thread reads at a site only guesses for atomics.
    pub(crate) fn only_guesses(
        &self,
        (launched, memory): (&Launched, &Memory),
        Racer { block, thread, site, .. }: Racer,
    ) -> bool {
        if !launched.kernel.traits.has_atomics || self.checks.strict || launched.teams.is_some() {
            return false;
        }
        let stack = self.sites.frames(&launched.kernel.code, site);
        *lock(&self.kernel.guesses).entry(stack).or_insert_with_key(|stack| {
            self.slice((launched, memory), block, thread).fate_of_all(stack, thread % LANES) == Fate::Guess
        })
    }

    /// Whether what the launch writes decides where a thread stores at a site, and whether it decides if it does.
    pub(crate) fn follows_data(&self, (launched, memory): (&Launched, &Memory), store: Racer) -> [bool; 2] {
        let stack = self.sites.frames(&launched.kernel.code, store.site);
        *lock(&self.kernel.steered).entry(stack).or_insert_with_key(|stack| {
            self.slice((launched, memory), store.block, store.thread).unknowns(stack)
        })
    }

    /// Whether the later one's block is sure to use the bytes, before its next barrier but one.
    pub(crate) fn is_read_soon(&self, (launched, memory): (&Launched, &Memory), conflict: &Conflict) -> bool {
        (0..launched.launch.block.count() as usize).step_by(LANES).any(|thread| {
            let slice = self.slice((launched, memory), conflict.later.block, thread);
            (0..2).any(|more| {
                slice.users(conflict.bytes.clone(), Some(conflict.barriers + more)).next().is_some()
            })
        })
    }

    pub(crate) fn judge(&self, (launched, memory): (&Launched, &Memory), conflict: &Conflict) -> Verdict {
        let (harmful, sites) = (&self.harmless.harmful, [conflict.earlier.site, conflict.later.site]);
        // To OpenMP any race is an error.
        if self.checks.strict || launched.teams.is_some() || lock(harmful).contains(&sites) {
            return Verdict::Race;
        }
        let verdict = self.examine((launched, memory), conflict);
        if matches!(verdict, Verdict::Race) {
            lock(harmful).insert(sites);
        }
        verdict
    }

    fn examine(&self, (launched, memory): (&Launched, &Memory), conflict: &Conflict) -> Verdict {
        let Conflict { earlier, later, .. } = *conflict;
        // Within a block, accesses that a barrier parts don't race.
        let barriers = |racer: Racer| (racer.block == later.block).then_some(conflict.barriers);
        let ask = |racer: Racer, question: &dyn Fn(&Slice, &Query) -> Option<u32>| {
            let stack = &self.sites.frames(&launched.kernel.code, racer.site);
            let (lane, bytes) = (racer.thread % LANES, conflict.bytes.clone());
            question(
                &self.slice((launched, memory), racer.block, racer.thread),
                &Query { stack, lane, bytes, barriers: barriers(racer) },
            )
        };
        let is_used = |racer: Racer| {
            !self.is_never_used((launched, memory), racer.site)
                && ask(racer, &|slice, query| (slice.fate(query) == Fate::Used).then_some(0)).is_some()
        };
        let is_harmless = match (earlier.access, later.access) {
            (Access::Read, _) if !is_used(earlier) => {
                return self.hidden_reader((launched, memory), conflict, barriers(earlier));
            }
            (_, Access::Read) => !is_used(later),
            (Access::Write, Access::Write) => ask(earlier, &Slice::rounded_sum)
                .is_some_and(|sum| ask(later, &Slice::rounded_sum) == Some(sum)),
            _ => false,
        };
        if is_harmless { Verdict::Harmless } else { Verdict::Race }
    }

    /// The shadow keeps only some of the reads of a byte, so the rest are looked up. They are by the
    /// block of one that it has kept, or by one that it has noted for the page.
    fn hidden_reader(
        &self,
        (launched, memory): (&Launched, &Memory),
        conflict: &Conflict,
        barriers: Option<u32>,
    ) -> Verdict {
        let (earlier, later, address) = (conflict.earlier, conflict.later, Address(conflict.bytes.start));
        let used = self.overview((launched, memory)).used.as_ref();
        if used.zip(object_of(memory, address)).is_some_and(|(used, object)| !used.contains(&object)) {
            return Verdict::Harmless;
        }
        let asked = (earlier.block, barriers);
        if lock(&self.harmless.searched).get(&address.0).is_some_and(|it| it.blocks.contains(&asked)) {
            return Verdict::Harmless;
        }
        let (verdict, has_users) = self.user_in((launched, memory), conflict, asked);
        let needs_search = {
            let mut searched = lock(&self.harmless.searched);
            let searched = searched.entry(address.0).or_default();
            searched.blocks.truncate(3);
            if !has_users {
                searched.blocks.insert(0, asked);
            }
            !conflict.forgotten_readers.is_empty() && !std::mem::replace(&mut searched.has_asked_all, true)
        };
        let search = || {
            let others = self.forgotten_users((launched, memory), conflict).into_iter();
            let mut others = others.map(|block| (block, (block == later.block).then_some(conflict.barriers)));
            others.find_map(|asked| self.user_in((launched, memory), conflict, asked).0)
        };
        verdict.or_else(|| needs_search.then(search)?).unwrap_or(Verdict::Harmless)
    }

    /// Those of the `forgotten_readers` that use the word. Each block is looked up once for a page.
    fn forgotten_users(&self, (launched, memory): (&Launched, &Memory), conflict: &Conflict) -> Vec<u64> {
        let mut pages = lock(&self.harmless.forgotten);
        let Forgotten { asked, users } = pages.entry(conflict.page).or_default();
        let unasked = conflict
            .forgotten_readers
            .iter()
            .take(if asked.len() < conflict.forgotten_readers.len() { usize::MAX } else { 0 });
        for &block in unasked.filter(|&&block| asked.insert(block)) {
            for thread in (0..launched.launch.block.count() as usize).step_by(LANES) {
                for word in self
                    .slice((launched, memory), block, thread)
                    .used_words(conflict.page..conflict.page + PAGE)
                {
                    let blocks = users.entry(word).or_default();
                    blocks.extend((blocks.last() != Some(&block)).then_some(block));
                }
            }
        }
        let mut blocks = users.get(&(conflict.bytes.start / 4)).cloned().unwrap_or_default();
        blocks.sort_unstable();
        blocks
    }

    /// A thread of this block that uses the bytes and races with the write, and whether any thread uses them.
    fn user_in(
        &self,
        (launched, memory): (&Launched, &Memory),
        conflict: &Conflict,
        (block, barriers): (u64, Option<u32>),
    ) -> (Option<Verdict>, bool) {
        let Conflict { earlier, later, .. } = *conflict;
        let (code, traits) = (&launched.kernel.code, &launched.kernel.traits);
        let (known, mut has_users) = (self.sites.frames(code, earlier.site), false);
        for first in (0..launched.launch.block.count() as usize).step_by(LANES) {
            let is_writers_warp = (block, first / LANES) == (later.block, later.thread / LANES);
            let is_readers_warp = first / LANES == earlier.thread / LANES;
            // Only whole barriers show in a slice. Where there is more, the same read is taken to be as unordered.
            let is_unordered = |stack: &[Pc]| match code.steps[stack[0] as usize].kind {
                _ if traits.partial_order
                    && (block == later.block || self.kernel.orders_blocks || launched.is_clustered())
                    || is_writers_warp && traits.syncs_warps =>
                {
                    is_readers_warp && *stack == *known
                }
                kind => matches!(kind, ir::Kind::Load(it) if !it.strong),
            };
            let slice = self.slice((launched, memory), block, first);
            let mut users = slice.users(conflict.bytes.clone(), barriers).inspect(|_| has_users = true);
            let is_other = |lane| (block, first + lane) != (later.block, later.thread);
            if let Some((lane, stack)) = users.find(|&(lane, stack)| is_other(lane) && is_unordered(stack)) {
                return (Some(Verdict::RaceWith { block, thread: first + lane, stack: stack.into() }), true);
            }
        }
        (None, has_users)
    }
}
