//! Unordered stores to shared memory, whose outcome nothing has read yet.
//!
//! The rule: two such stores can't change a result if the bytes are overwritten, or the block ends, before any thread
//! reads them. Lanes that have nothing to store often share one spare slot, to save a branch. So the finding waits for
//! a read. `Checks::strict` reports it at once.

use ir::geometry::LANES;
use ir::{Access, Address, LaneMask};
use machine::fault::Fault;
use machine::hazard::Hazard;
use machine::runner::Runner;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::races::ordering::{BlockOrder, Event};
use crate::races::queues::Place;
use crate::touch::{Attempt, Hazards, hazard};

struct Dispute {
    /// The later site and the earlier.
    sites: (u32, u32),
    /// As in a `Place`.
    bytes: u16,
    fault: Box<Fault>,
    /// For each warp, the lanes that have stored, and the time of the latest.
    writers: SmallVec<[(usize, LaneMask, u32); 2]>,
}

/// One block's, by the page and the cell of their `Place`.
#[derive(Default)]
pub struct Disputes(FxHashMap<(u64, usize), Vec<Dispute>>);

/// Two stores, of which the later is to these bytes.
#[derive(Clone, Copy)]
pub(super) struct Clash {
    pub bytes: (Address, u8),
    pub sites: (u32, u32),
    pub writers: [Event; 2],
}

impl Disputes {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Counts it, if it is like one that is open. Tells whether it is.
    pub(super) fn join(&mut self, Clash { bytes: (address, size), sites, writers }: Clash) -> bool {
        let place = Place::of(0, address, size);
        let mut open = self.0.get_mut(&(place.page, place.cell)).into_iter().flatten();
        let Some(dispute) = open.find(|it| it.sites == sites && it.bytes & place.bytes != 0) else {
            return false;
        };
        dispute.bytes |= place.bytes;
        dispute.fault.count += 1;
        for Event { thread, time, .. } in writers {
            let (warp, lane) = (thread / LANES, LaneMask::only(thread % LANES));
            match dispute.writers.iter_mut().find(|it| it.0 == warp) {
                Some(known) => *known = (warp, known.1 | lane, known.2.max(time)),
                None => dispute.writers.push((warp, lane, time)),
            }
        }
        true
    }

    pub(super) fn open(&mut self, clash: Clash, fault: Fault) {
        let (place, fault) =
            (Place::of(0, clash.bytes.0, clash.bytes.1), Box::new(Fault { count: 0, ..fault }));
        let dispute = Dispute { sites: clash.sites, bytes: place.bytes, fault, writers: SmallVec::new() };
        self.0.entry((place.page, place.cell)).or_default().push(dispute);
        self.join(clash);
    }

    #[inline(never)]
    pub(super) fn concern(&self, Attempt { touch, transfer, .. }: Attempt) -> bool {
        touch.lanes.lanes().map(|lane| Place::of(0, touch.linear.address(lane), transfer.size)).any(|place| {
            self.0
                .get(&(place.page, place.cell))
                .is_some_and(|all| all.iter().any(|it| it.bytes & place.bytes != 0))
        })
    }

    /// A read brings out the disputes over its bytes, and a store that follows all their writers ends them.
    #[inline(never)]
    pub(super) fn settle(
        &mut self,
        runner: &Runner,
        order: &BlockOrder,
        attempt: Attempt,
        hazards: &mut Hazards,
    ) {
        let (Attempt { step, transfer, access, touch }, block) = (attempt, runner.block.index);
        for lane in touch.lanes.lanes() {
            let (place, own) = (
                Place::of(0, touch.linear.address(lane), transfer.size),
                runner.warp.number as usize * LANES + lane,
            );
            let Some(all) = self.0.get_mut(&(place.page, place.cell)) else { continue };
            for dispute in all.iter_mut().filter(|it| it.bytes & place.bytes != 0) {
                let mut writers = dispute.writers.iter().flat_map(|&(warp, lanes, time)| {
                    lanes.lanes().map(move |lane| Event { block, thread: warp * LANES + lane, time })
                });
                if access == Access::Write && writers.all(|write| order.precedes(write, block, own)) {
                    dispute.bytes &= !place.bytes;
                } else if access == Access::Read || step.out_count > 0 {
                    hazards.push(hazard(LaneMask::only(lane), Hazard::Earlier(dispute.fault.clone())));
                    dispute.bytes = 0;
                }
            }
            all.retain(|dispute| dispute.bytes != 0);
            if all.is_empty() {
                self.0.remove(&(place.page, place.cell));
            }
        }
    }
}
