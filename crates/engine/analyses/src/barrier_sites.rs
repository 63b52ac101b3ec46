//! Who waits at each of a block's barriers, and where.

use ir::code::Pc;
use ir::geometry::LANES;
use machine::barrier::NAMED;
use machine::launched::Launched;

use crate::laps::Laps;

/// A warp's, at a barrier with a count.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub thread: usize,
    pub time: u32,
    pub site: u32,
    pub count: u32,
    pub reduces: bool,
}

#[derive(Clone, Default)]
pub struct BarrierSites {
    /// For each aligned barrier of the whole block, the first thread that waits at it, and its site.
    pub(crate) waiting: [Option<(u32, u32)>; NAMED],
    /// The digest of that thread's `laps`.
    pub(crate) iterations: [u32; NAMED],
    pub(crate) laps: Laps,
    pub(crate) exited: Option<u32>,
    /// For each barrier, the arrivals with a count in its last phase and in this one. Empty until there is one.
    pub(crate) counted: Vec<[Vec<Arrival>; 2]>,
    /// For each warp, the one that its lanes are gathering for.
    expected: Vec<Option<Arrival>>,
}

impl BarrierSites {
    pub fn released(&mut self, barrier: usize) {
        self.waiting.get_mut(barrier).map(Option::take);
        if let Some(iteration) = self.iterations.get_mut(barrier) {
            *iteration = 0;
        }
        if let Some(phases) = self.counted.get_mut(barrier) {
            phases.swap(0, 1);
            phases[1].clear();
        }
    }

    pub(crate) fn expect(&mut self, arrival: Arrival) {
        self.counted.resize_with(NAMED, Default::default);
        self.expected.resize(LANES, None);
        self.expected[arrival.thread / LANES] = Some(arrival);
    }

    pub fn arrived(&mut self, warp: usize, barrier: usize) {
        let arrival = self.expected.get_mut(warp).and_then(Option::take);
        self.counted.get_mut(barrier).into_iter().for_each(|[_, current]| current.extend(arrival));
    }

    /// Whether whole warps that meet at one instruction of this barrier surely agree.
    #[inline(always)]
    pub fn is_plain(&self, number: usize) -> bool {
        self.exited.is_none()
            && self.laps.is_empty()
            && self.counted.get(number).is_none_or(|phases| phases.iter().all(Vec::is_empty))
    }

    /// What `observe_barrier` does for a whole warp in the kernel itself, with nothing unset. Tells whether
    /// there is nothing to report.
    #[inline(always)]
    pub fn agrees(&mut self, warp: usize, number: usize, pc: Pc) -> bool {
        self.is_plain(number) && self.waiting[number].get_or_insert(((warp * LANES) as u32, pc)).1 == pc
    }

    /// The same for `observe_exit`.
    #[inline(always)]
    pub fn allows_exit(&mut self, launched: &Launched, warp: usize) -> bool {
        if !launched.launch.exits_hold_barriers || !launched.checks.sync {
            return true;
        }
        self.exited.get_or_insert((warp * LANES) as u32);
        self.waiting.iter().all(Option::is_none)
    }
}
