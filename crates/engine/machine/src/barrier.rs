//! A block's sixteen barriers, and after them one for each warpgroup. They count whole warps. Those that
//! have exited hold up only a barrier that the program has given a count (PTX ISA, "exit").

use ir::code::Code;
use ir::simd::{Active, Portable, Row, Vectors};
use ir::{BarrierOp, Kind, WARP_SIZE};

use crate::misuse::Awaited;
use crate::observer::Observer;
use crate::warp::{Status, Wait, Warp};

#[derive(Debug, Default, Clone, Copy)]
struct Barrier {
    /// Sets of warps, a bit for each.
    arrived: u32,
    waiting: u32,
    /// A warp that doesn't wait may arrive twice.
    arrivals: u32,
    /// How many threads complete it; 0 for all.
    expected: u32,
    /// The threads in a reduction, and those of them whose operand is true.
    voters: u32,
    ayes: u32,
}

/// How many of them a program can name.
pub const NAMED: usize = 16;

#[derive(Debug, Default, Clone)]
pub struct Barriers {
    barriers: [Barrier; 32],
    /// The warps that have not exited.
    live: u32,
    /// The barriers that some warp has arrived at.
    pending: u32,
}

#[inline]
fn members(set: u32) -> impl Iterator<Item = usize> {
    ir::LaneMask(set).lanes()
}

impl Barriers {
    pub fn reset(&mut self, warps: usize) {
        members(std::mem::take(&mut self.pending))
            .for_each(|number| self.barriers[number] = Barrier::default());
        self.live = u32::MAX >> (32 - warps);
    }

    #[inline]
    pub fn all_exited(&self) -> bool {
        self.live == 0
    }

    /// Every lane of the warp is at a barrier.
    #[inline(always)]
    pub fn arrive(
        &mut self,
        code: &Code,
        observer: &mut impl Observer,
        warps: &mut [Warp],
        (block, index): (u64, usize),
    ) {
        let warp = &mut warps[index];
        warp.status = Status::Waiting;
        let operand = |path: &crate::warp::Path, operand: usize| {
            warp.stack.get(path.base, code.steps[path.pc as usize].rows.ins[operand])
        };
        let uniform =
            |path: &crate::warp::Path, index: usize| match code.steps[path.pc as usize].targets[index] {
                ir::code::VARIES => operand(path, index).0[path.lanes.first()],
                constant => constant,
            };
        let number_at = |path: &crate::warp::Path| uniform(path, 0) as usize % 32;
        let (first, others) = (&warp.paths[0], &warp.paths[1..]);
        let number = number_at(first);
        if others.iter().any(|path| number_at(path) != number) {
            return;
        }
        let barrier = self.count_arrivals(number, 1 << index, uniform(first, 1));
        let kind = code.steps[first.pc as usize].kind;
        if !matches!(kind, Kind::Barrier { op: BarrierOp::Sync | BarrierOp::Arrive, .. }) {
            barrier.voters += warp.live.0.count_ones();
            for path in &warp.paths {
                barrier.ayes += (Portable.true_lanes(operand(path, 2)) & path.lanes).0.count_ones();
            }
        }
        let passes = matches!(kind, Kind::Barrier { op: BarrierOp::Arrive, .. });
        observer.arrived(block, index, number, barrier.expected == 0 && !passes);
        if passes {
            resume(code, warp, barrier);
        } else {
            barrier.waiting |= 1 << index;
        }
        self.complete(code, observer, warps, number);
    }

    pub fn exit(&mut self, code: &Code, observer: &mut impl Observer, warps: &mut [Warp], index: usize) {
        warps[index].status = Status::Exited;
        self.live &= !(1 << index);
        members(self.pending).for_each(|number| self.complete(code, observer, warps, number));
    }

    #[inline]
    pub fn is_clear(&self) -> bool {
        self.pending == 0
    }

    /// These warps have exited while no barrier was pending.
    #[inline]
    pub fn exit_quietly(&mut self, exited: u32) {
        self.live &= !exited;
    }

    /// The warps in `ahead` have reached a barrier of the whole block, and been put past it. They are
    /// put back unless that completes it.
    #[inline(always)]
    pub fn arrive_ahead(
        &mut self,
        code: &Code,
        observer: &mut impl Observer,
        warps: &mut [Warp],
        number: usize,
        ahead: u32,
    ) {
        self.count_arrivals(number, ahead, 0).waiting |= ahead;
        if self.is_complete(number) {
            return self.release(code, observer, warps, number, ahead);
        }
        for index in members(ahead) {
            let Warp { status, paths, .. } = &mut warps[index];
            (*status, paths[0].wait, paths[0].pc) = (Status::Waiting, Wait::Barrier, paths[0].pc - 1);
        }
    }

    #[inline(always)]
    fn complete(&mut self, code: &Code, observer: &mut impl Observer, warps: &mut [Warp], number: usize) {
        if self.is_complete(number) {
            self.release(code, observer, warps, number, 0);
        }
    }

    /// The warps in `ahead` are past the barrier already.
    #[inline(always)]
    fn release(
        &mut self,
        code: &Code,
        observer: &mut impl Observer,
        warps: &mut [Warp],
        number: usize,
        ahead: u32,
    ) {
        let barrier = std::mem::take(&mut self.barriers[number]);
        self.pending &= !(1 << number);
        if observer.is_active() {
            // A warp that has exited counts as having arrived, unless the barrier is for only some.
            let for_all = barrier.expected == 0 || barrier.arrivals as usize == warps.len();
            observer.released(
                number,
                barrier.waiting,
                for_all && barrier.waiting == self.live && barrier.arrived == self.live,
            );
        }
        members(barrier.waiting & !ahead).for_each(|index| resume(code, &mut warps[index], &barrier));
    }

    /// These warps have come to a barrier that they say is for `expected` threads.
    #[inline(always)]
    fn count_arrivals(&mut self, number: usize, warps: u32, expected: u32) -> &mut Barrier {
        self.pending |= 1 << number;
        let barrier = &mut self.barriers[number];
        barrier.expected = expected;
        barrier.arrived |= warps;
        barrier.arrivals += warps.count_ones();
        barrier
    }

    #[inline(always)]
    fn is_complete(&self, number: usize) -> bool {
        self.could_complete(number, self.barriers[number].expected, 0)
    }

    /// Whether the barrier would be complete if it were for `expected` threads, and these warps came too.
    #[inline(always)]
    pub(crate) fn could_complete(&self, number: usize, expected: u32, warps: u32) -> bool {
        let barrier = &self.barriers[number];
        let arrivals = barrier.arrivals + (warps & !barrier.waiting).count_ones();
        expected != 0 && arrivals * WARP_SIZE >= expected
            || (expected == 0 || number >= NAMED) && self.live & !(barrier.arrived | warps) == 0
    }

    /// What the warp waits for, if it is at a barrier with a count.
    pub(crate) fn awaited_by(&self, warp: u32) -> Option<Awaited> {
        let number = (0..NAMED).find(|&number| self.barriers[number].waiting >> warp & 1 != 0)?;
        let Barrier { expected, arrivals, .. } = self.barriers[number];
        (expected != 0).then_some(Awaited::Barrier {
            number: number as u32,
            expected,
            arrived: arrivals * WARP_SIZE,
        })
    }
}

#[inline(always)]
fn resume(code: &Code, warp: &mut Warp, barrier: &Barrier) {
    warp.status = Status::Ready;
    for path in &mut warp.paths {
        let step = &code.steps[path.pc as usize];
        (path.pc, path.wait) = (path.pc + 1, Wait::Nothing);
        if step.out_count == 0 {
            continue;
        }
        let result = match step.kind {
            Kind::Barrier { op: BarrierOp::Count, .. } => barrier.ayes,
            Kind::Barrier { op: BarrierOp::All, .. } => {
                u32::from(barrier.ayes == barrier.voters).wrapping_neg()
            }
            Kind::Barrier { op: BarrierOp::Any, .. } => u32::from(barrier.ayes != 0).wrapping_neg(),
            _ => continue,
        };
        warp.stack.frame(path.base).set(
            step.rows.outs[0],
            &Row::splat(result),
            &Active::new(path.lanes, false),
        );
    }
}
