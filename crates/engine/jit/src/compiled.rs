//! A kernel's regions: when one is compiled, and which one a warp takes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use ir::code::{Code, Pc};
use ir::simd::{Isa, RowId};
use ir::{Kernel, LaneMask, Mode, Native, Options};
use machine::Verdicts;

use crate::back_end;
use crate::compiler::{self, Arrival, Job, Liveness, Need};
use crate::region::{Guess, Reason, Region, Site};
use crate::stubs::Stubs;

/// Compiling a step costs about as much as interpreting it this many times.
const HOT: u32 = 128;
/// The heat of a step from which nothing will be compiled.
const NEVER: u32 = u32::MAX;
/// An entry's first versions take the shapes as they come. Later ones keep only what has always
/// held, and the last assumes nothing.
const FRESH_VERSIONS: usize = 8;
const MOST_VERSIONS: usize = 24;

/// Workers only read it, except while a step is warming up.
pub struct Compiled {
    isa: Isa,
    eager: bool,
    /// How often a step runs before a region starts there.
    hot: u32,
    watched: bool,
    pub is_debugged: bool,
    pub stubs: &'static Stubs,
    /// For each step: with some lanes, and with all.
    entries: Box<[[Entry; 2]]>,
    /// For each step, the `Guess`es that have failed there.
    wrong_guesses: Box<[AtomicU8]>,
    liveness: Box<[OnceLock<[Liveness; 2]>]>,
    /// The offset in its frame and the size of each local object.
    locals: Box<[(u32, u32)]>,
    compiled_steps: AtomicUsize,
    /// How many regions there are. It is locked while one is compiled.
    regions: Mutex<usize>,
}

#[derive(Default)]
struct Entry {
    heat: AtomicU32,
    first: OnceLock<Box<Region>>,
}

#[inline(always)]
fn versions(first: &OnceLock<Box<Region>>) -> impl Iterator<Item = &Region> {
    std::iter::successors(first.get(), |region| region.next.get()).map(|region| &**region)
}

impl Compiled {
    /// `None` if there is no back end, or the options need the interpreter to see every step.
    pub fn new(kernel: &Kernel, &Options { mode, isa, native, checks, .. }: &Options) -> Option<Compiled> {
        if native == Native::Never || !back_end::can_compile(isa) || checks.coverage || checks.nan {
            return None;
        }
        let code = &kernel.code;
        let entry = |step| Entry {
            heat: AtomicU32::new(if compiler::may_start_region(step) { 0 } else { NEVER }),
            first: OnceLock::new(),
        };
        Some(Compiled {
            isa,
            eager: native == Native::Always,
            // AMD's unoptimised code is all calls, spills and masks, which are slow to compile.
            hot: if kernel.wave_size.is_some() && code.functions[0].attributes.for_debugging {
                32 * HOT
            } else {
                HOT
            },
            watched: checks.any() || mode == Mode::Debug,
            is_debugged: mode == Mode::Debug,
            stubs: Stubs::get(isa)?,
            entries: code.steps.iter().map(|step| [entry(step), entry(step)]).collect(),
            wrong_guesses: code.steps.iter().map(|_| AtomicU8::new(0)).collect(),
            liveness: code.functions.iter().map(|_| OnceLock::new()).collect(),
            locals: kernel.tables.locals.iter().map(|object| (object.offset, object.size)).collect(),
            compiled_steps: AtomicUsize::new(0),
            regions: Mutex::new(0),
        })
    }

    pub fn has_regions(&self) -> bool {
        self.compiled_steps.load(Relaxed) > 0
    }

    /// Whether `find` has any chance.
    #[inline(always)]
    pub fn may_enter(&self, pc: Pc, lanes: LaneMask) -> bool {
        let entry = &self.entries[pc as usize][usize::from(lanes == LaneMask::ALL)];
        entry.heat.load(Relaxed) != NEVER || entry.first.get().is_some()
    }

    /// The first region that suits the warp, or the first after one whose guards have refused the path.
    #[inline(always)]
    pub fn find<'c>(
        &'c self,
        code: &Code,
        arrival: &mut Arrival,
        refused: Option<&'c Region>,
    ) -> Option<&'c Region> {
        let entry = &self.entries[arrival.pc as usize][usize::from(arrival.lanes == LaneMask::ALL)];
        let Arrival { verdicts, warp, frame, .. } = arrival;
        for region in versions(refused.map_or(&entry.first, |region| &region.next)) {
            if !region.retired.load(Relaxed)
                && (region.suited(verdicts) & 1 << *warp != 0 || region.judge(verdicts, *warp, frame))
            {
                return Some(region);
            }
        }
        if entry.heat.load(Relaxed) == NEVER {
            None
        } else {
            self.warm(entry, code, arrival, refused.is_some())
        }
    }

    /// For whole warps.
    #[inline(always)]
    pub fn has_regions_at(&self, pc: Pc) -> bool {
        self.entries[pc as usize][1].first.get().is_some()
    }

    /// A region for whole warps that is known to suit this one.
    #[inline(never)]
    pub fn find_for_chain(&self, pc: Pc, verdicts: &[Verdicts], warp: usize) -> Option<&Region> {
        versions(&self.entries[pc as usize][1].first)
            .find(|region| region.suited(verdicts) >> warp & 1 != 0 && !region.retired.load(Relaxed))
    }

    /// Regions will be compiled without that guess from now on.
    #[inline(always)]
    pub fn give_up(&self, pc: Pc, guess: Guess) {
        if self.wrong_guesses[pc as usize].load(Relaxed) & guess as u8 == 0 {
            self.wrong_guesses[pc as usize].fetch_or(guess as u8, Relaxed);
        }
    }

    /// Regions will end before these steps from now on. None may be running.
    pub fn end_regions_at(&self, traps: impl Iterator<Item = usize>) {
        let is_new = |&pc: &usize| {
            self.wrong_guesses[pc].fetch_or(Guess::NoTrap as u8, Relaxed) & Guess::NoTrap as u8 == 0
        };
        if traps.filter(is_new).count() > 0 {
            let regions = self.entries.iter().flatten().flat_map(|entry| versions(&entry.first));
            regions.for_each(|region| region.retired.store(true, Relaxed));
        }
    }

    /// Whether the row is sure to be up to date when the interpreter is about to run the step.
    pub fn keeps(&self, code: &Code, pc: Pc, row: RowId) -> bool {
        self.liveness[code.function_index(pc)]
            .get()
            .is_none_or(|[liveness, _]| liveness.is_live(code, pc, row))
    }

    #[inline(never)]
    fn warm<'c>(
        &self,
        entry: &'c Entry,
        code: &Code,
        arrival: &Arrival,
        was_refused: bool,
    ) -> Option<&'c Region> {
        // Regions overlap, so the more has been compiled, the longer the next must wait.
        let copies = self.compiled_steps.load(Relaxed) / (code.steps.len() + 256);
        let heat = entry.heat.load(Relaxed).saturating_add(1);
        entry.heat.store(heat, Relaxed);
        // Until a hot step has a version for each warp, all the steps after it warm up in vain.
        let enough = if entry.first.get().is_some() && !was_refused { self.hot / 16 } else { self.hot };
        if heat == NEVER || !self.eager && heat < enough.saturating_mul(1 + copies as u32) {
            return None;
        }
        let mut count = self.regions.try_lock().ok()?;
        let Some(region) = self.compile(entry, code, arrival, *count) else {
            entry.heat.store(NEVER, Relaxed);
            return None;
        };
        *count += 1;
        entry.heat.store(0, Relaxed);
        // The steps after its barriers are as hot as this one, but warps won't come in there any more.
        for site in region.sites.iter().filter(|site| site.reason == Reason::Parked) {
            let heat = &self.entries[site.pc as usize + 1][1].heat;
            _ = heat.fetch_update(Relaxed, Relaxed, |heat| (heat != NEVER).then_some(0));
        }
        self.compiled_steps.fetch_add(region.steps, Relaxed);
        let end = versions(&entry.first).last().map_or(&entry.first, |last| &last.next);
        let region = end.get_or_init(|| Box::new(region));
        Some(region)
    }

    fn compile(&self, entry: &Entry, code: &Code, arrival: &Arrival, number: usize) -> Option<Region> {
        let count = versions(&entry.first).count();
        if count == MOST_VERSIONS {
            return None;
        }
        // The newest version that was meant for such a warp gives way to a more general one.
        let suits = |region: &&Region| region.suits_warp(&arrival.frame);
        let previous = versions(&entry.first).filter(suits).last();
        let previous = previous.or(versions(&entry.first).last().filter(|_| count >= FRESH_VERSIONS));
        previous.inspect(|previous| previous.retired.store(true, Relaxed));
        let function = code.function_index(arrival.pc);
        let [liveness, nan_bits] = self.liveness[function]
            .get_or_init(|| [Need::Value, Need::NanBits].map(|need| Liveness::new(code, function, need)));
        compiler::compile(&Job {
            isa: self.isa,
            code,
            function: &code.functions[function],
            liveness,
            nan_bits,
            locals: &self.locals,
            arrival,
            previous,
            modest: count >= FRESH_VERSIONS,
            cautious: count + 1 == MOST_VERSIONS,
            wrong_guesses: &self.wrong_guesses,
            watched: self.watched,
            is_debugged: self.is_debugged,
            eager: self.eager,
            number,
        })
    }

    /// Has the region compiled again without its guess, once that has failed often enough to matter.
    #[cold]
    pub fn guessed_wrong(&self, region: &Region, site: &Site, guess: Guess) {
        if site.failures.fetch_add(1, Relaxed) >= HOT || self.eager {
            self.give_up(site.pc, guess);
            region.retired.store(true, Relaxed);
        }
    }
}
