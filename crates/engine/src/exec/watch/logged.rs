//! Machine code notes its quiet reads of shared memory in a few instructions. They are put off like
//! any others, once something else touches shared memory before the next barrier.

use super::super::Runner;
use super::cells::Class;
use super::deferred::{Deferred, SharedShadow};
use crate::geometry::LANES;
use crate::native::LoggedRead;

const MOST_LOGGED: usize = 4096;

#[derive(Clone, Default)]
pub struct ReadLog {
    reads: Vec<LoggedRead>,
    /// For each stretch of them: its end, the warp's stamp with no site, and the warp's floor.
    stretches: Vec<(usize, u64, u32)>,
}

impl ReadLog {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.reads.clear();
        self.stretches.clear();
    }

    #[inline(always)]
    pub fn hand_over(&mut self, variables: &mut [SharedShadow]) {
        let mut start = 0;
        for &(end, stamp, warp_floor) in &self.stretches {
            for read in &self.reads[std::mem::replace(&mut start, end)..end] {
                // SAFETY: the log is a block's, and a block doesn't outlive its kernel.
                let load = unsafe { read.load() };
                variables[read.slot()].list(Deferred {
                    offsets: load.offsets,
                    position: read.position(),
                    lanes: read.lanes,
                    is_line: load.is_line,
                    size: load.size,
                    class: Class::Read,
                    stamp: stamp | u64::from(load.pc),
                    warp_floor,
                });
            }
        }
        self.clear();
    }
}

impl Runner<'_, '_> {
    /// A bit for each of the first slots for which `observe_quiet_read` would hold.
    #[inline(always)]
    pub(in crate::exec) fn quiet_variables(&self) -> u32 {
        let (launched, mut quiet) = (self.cx.launched, 0);
        if let Some(watch) = &self.block.watch
            && watch.flights.is_empty()
            && !launched.is_clustered()
            && watch.order.time <= launched.watch.races.layout.last_time()
            && watch.races.log.reads.len() < MOST_LOGGED
        {
            for (slot, variable) in watch.races.shared.iter().enumerate().take(u32::BITS as usize) {
                quiet |= u32::from(variable.could_defer(Class::Read) && watch.shared_unset.is_all_set(slot))
                    << slot;
            }
        }
        quiet
    }

    #[inline(always)]
    pub(in crate::exec) fn keep_reads(&mut self, reads: &[LoggedRead]) {
        let (Some(watch), true) = (&mut self.block.watch, self.cx.launched.watch.checks.races) else {
            return;
        };
        let (layout, warp, log) =
            (self.cx.launched.watch.races.layout, self.warp.number as usize, &mut watch.races.log);
        log.reads.extend_from_slice(reads);
        let stamp = layout.stamp(self.block.index, watch.order.time, warp * LANES, 0);
        log.stretches.push((log.reads.len(), stamp, watch.order.warp_floor(warp)));
    }
}
