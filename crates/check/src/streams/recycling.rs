//! A caching allocator's reuse of memory, which doesn't happen here.
//!
//! PyTorch gives a freed block to the next tensor of the stream that allocated it, and first waits only for
//! the streams that `record_stream` has named ("CUDA semantics", "CUDA streams"). So a new tensor that would fit
//! inherits the accesses that may still be under way in a freed one, and its first write races with them.

use std::collections::BTreeMap;
use std::rc::Rc;

use protocol::QueueId;

use super::clock::Clock;
use super::command::Touch;

/// PyTorch keeps blocks up to this size in a pool of their own.
const SMALL: u64 = 1 << 20;
/// It rounds sizes up to a multiple of this.
const BLOCK: u64 = 512;

/// Accesses to a freed block, each with one of its addresses.
pub(super) type Uses = Vec<(Rc<Touch>, u64)>;

#[derive(Default)]
pub(super) struct Recycling {
    /// The last block of each size that each queue has got back while it was in use.
    freed: BTreeMap<(QueueId, u64), Uses>,
    /// By the base of each new block that has yet to be written.
    inherited: BTreeMap<u64, Uses>,
}

fn is_in_use(uses: &Uses, over: &Clock) -> bool {
    uses.iter().any(|(touch, _)| !over.has(touch.stamp))
}

impl Recycling {
    pub fn free(&mut self, queue: QueueId, size: u64, uses: Uses) {
        if !uses.is_empty() {
            self.freed.insert((queue, size.next_multiple_of(BLOCK)), uses);
        }
    }

    /// `over` is what comes before the queue's next command.
    pub fn allocate(&mut self, queue: QueueId, base: u64, size: u64, over: &Clock) {
        let fitting = (queue, size)..=(queue, if size <= SMALL { SMALL } else { u64::MAX });
        let best = self.freed.extract_if(fitting, |_, _| true).find(|(_, uses)| is_in_use(uses, over));
        self.inherited.extend(best.map(|(_, uses)| (base, uses)));
    }

    pub fn take(&mut self, base: u64) -> Uses {
        self.inherited.remove(&base).unwrap_or_default()
    }

    /// Drops what is in the clock, and says how many blocks are left.
    pub fn sweep(&mut self, settled: &Clock) -> usize {
        self.freed.retain(|_, uses| is_in_use(uses, settled));
        self.inherited.retain(|_, uses| is_in_use(uses, settled));
        self.freed.len() + self.inherited.len()
    }
}
