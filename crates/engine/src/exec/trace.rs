//! What a debugger learns of a block as it runs: how many instructions its warps have begun, what
//! they overwrite in global memory, and which watched bytes they touch.

use std::ops::Range;
use std::sync::Arc;

use super::{Runner, ThreadView, WarpView};
use crate::code::{Pc, Step};
use crate::ir::Transfer;
use crate::memory::address::LocalAddress;
use crate::memory::journal::{Journal, Store};
use crate::{Access, Address, CodePoint, Moment, Space, WARP_SIZE};

/// What [`crate::Grid::debug`] asks about, besides its traps.
#[derive(Debug, Clone, Default)]
pub struct Watches {
    pub memory: Vec<Watched>,
    /// Warps, each with its block, that trap at every instruction.
    pub followed: Vec<(u64, u32)>,
}

#[derive(Debug, Clone)]
pub struct Watched {
    /// The caller's own.
    pub id: u32,
    pub address: Address,
    pub len: u64,
    pub reads: bool,
    pub writes: bool,
    /// Whose bytes they are, if they are shared or local.
    pub block: u64,
    pub thread: u32,
}

/// One instruction's access to watched bytes. Its warp traps at the next instruction.
#[derive(Debug, Clone)]
pub struct Touch {
    pub id: u32,
    /// Of the watched bytes, as the warp has it: they may be another block's.
    pub address: Address,
    pub access: Access,
    /// The instruction, then each call that led to it.
    pub stack: Vec<CodePoint>,
    /// Just before the instruction.
    pub moment: Moment,
    /// Each lane, with its part of the watched bytes.
    pub lanes: Vec<(usize, Range<usize>)>,
    pub before: Vec<u8>,
}

pub struct Trace {
    /// `tick` counts the instructions begun in this stretch. Every one from `alarm` on traps.
    pub now: Moment,
    pub alarm: u64,
    pub sees_writes: bool,
    pub sees_reads: bool,
    pub watches: Option<Arc<Watches>>,
    pub touches: Vec<Touch>,
    pub journal: Journal,
    /// The tick of the last write, and how many stores the journal had before it.
    last_write: (u64, usize),
}

impl Default for Trace {
    fn default() -> Trace {
        Trace {
            now: Moment::default(),
            alarm: u64::MAX,
            sees_writes: false,
            sees_reads: false,
            watches: None,
            touches: Vec::new(),
            journal: Journal::default(),
            last_write: (0, 0),
        }
    }
}

/// A trace belongs to one run of a block, so a copy of the block has none.
impl Clone for Trace {
    fn clone(&self) -> Trace {
        Trace::default()
    }
}

impl Trace {
    /// Counts the instruction that starts at `pc`, unless a debugger wants to stop there.
    #[inline(always)]
    pub(super) fn pass_point(&mut self, traps: &[bool], pc: crate::code::Pc) -> bool {
        let passes = traps.get(pc as usize) != Some(&true) && self.now.tick < self.alarm;
        self.now.tick += u64::from(passes);
        passes
    }

    pub fn new(now: Moment, watches: Option<Arc<Watches>>, journal: Journal) -> Trace {
        let sees_reads = watches.iter().flat_map(|watches| &watches.memory).any(|watched| watched.reads);
        Trace { now, sees_writes: true, sees_reads, watches, journal, ..Trace::default() }
    }

    pub fn journal(&mut self) -> Option<&mut Journal> {
        self.sees_writes.then_some(&mut self.journal)
    }

    pub fn follows(&self, block: u64, warp: usize) -> bool {
        self.watches.as_ref().is_some_and(|watches| watches.followed.contains(&(block, warp as u32)))
    }

    /// An instruction that loops has made its last write, whatever holds it next.
    pub fn keep_last_write(&mut self) {
        self.last_write = (0, 0);
    }

    /// The current instruction was held by a fault, so it has yet to happen.
    pub fn take_back(&mut self) {
        if self.last_write.0 == self.now.tick && self.now.tick > 0 {
            self.journal.truncate(std::mem::take(&mut self.last_write).1);
        }
        self.touches.clear();
    }
}

/// The same for all pointers to one byte.
fn plain(address: Address) -> u64 {
    match address.is_local() {
        true => LocalAddress { object: 0, frame: 0, ..LocalAddress::decode(address) }.encode().0,
        false => address.0,
    }
}

impl Runner<'_, '_> {
    /// Called before each access that the trace sees.
    #[inline(never)]
    pub(super) fn trace_access(&mut self, step: &Step, transfer: Transfer, access: Access) {
        let (low, high) = (self.row(step.rows.ins[0]), self.row(step.rows.ins[1]));
        let addresses: [Address; WARP_SIZE as usize] = std::array::from_fn(|lane| {
            Address::join(low.0[lane], high.0[lane]).offset(transfer.offset.into()).generic(transfer.space)
        });
        self.trace_touches(|lane| addresses[lane], transfer.size, access);
        if access != Access::Read && !matches!(transfer.space, Space::Shared | Space::Local) {
            self.trace_stores(&addresses, transfer.size.into());
        }
    }

    /// An access to the frame's own memory, which lowering has made a copy between rows.
    pub(super) fn trace_frame_access(&mut self, offset: u32, size: u8, access: Access) {
        let offset = (self.path.base * 4 + offset).cast_signed();
        self.trace_touches(|_| LocalAddress { object: 0, frame: 0, offset }.encode(), size, access);
    }

    fn trace_stores(&mut self, addresses: &[Address], size: u64) {
        let trace = &mut self.block.trace;
        trace.last_write = (trace.now.tick, trace.journal.stores.len());
        let first_thread = self.block.index.wrapping_mul(self.cx.launched.launch.block.count())
            + u64::from(self.warp.number * WARP_SIZE);
        let (mut next, mut stack) = (0, [Pc::MAX; _]);
        stack.iter_mut().zip(self.warp.frames(self.path)).for_each(|(pc, frame)| *pc = frame.pc);
        for lane in self.path.lanes.lanes() {
            if lane < next {
                continue;
            }
            let address = addresses[lane];
            let joins = |count: &usize| {
                self.path.lanes.contains(lane + count)
                    && addresses[lane + count].0 == address.0.wrapping_add(*count as u64 * size)
            };
            let count = 1 + (1..addresses.len() - lane).take_while(joins).count();
            next = lane + count;
            if address.space() != Space::Global || !address.0.is_multiple_of(size) {
                continue;
            }
            let mut record = |skipped: u64, count: u64| {
                let (address, thread) =
                    (address.0.wrapping_add(skipped * size), first_thread + lane as u64 + skipped);
                let store = Store { address, len: count * size, thread, stack, size: size as u32 };
                trace.journal.record(self.cx.regions.find(self.cx.memory, Address(address)), store)
            };
            if !record(0, count as u64) {
                (0..count as u64).for_each(|skipped| _ = record(skipped, 1));
            }
        }
    }

    #[inline(always)]
    pub(super) fn trace_touches(&mut self, address_in: impl Fn(usize) -> Address, size: u8, access: Access) {
        let Some(watches) = &self.block.trace.watches else { return };
        let mut touches = Vec::new();
        for watched in &watches.memory {
            let space = watched.address.space();
            if !(watched.reads && access != Access::Write || watched.writes && access != Access::Read)
                || matches!(space, Space::Shared | Space::Local) && watched.block != self.block.host()
            {
                continue;
            }
            let part = |lane: usize| {
                let start = plain(address_in(lane)).wrapping_sub(plain(watched.address)).cast_signed();
                let part = start.max(0)..start.saturating_add(size.into()).min(watched.len.cast_signed());
                let is_own =
                    space != Space::Local || self.warp.number * WARP_SIZE + lane as u32 == watched.thread;
                (is_own && !part.is_empty()).then_some((lane, part.start as usize..part.end as usize))
            };
            let lanes: Vec<_> = self.path.lanes.lanes().filter_map(part).collect();
            let Some(&(lane, _)) = lanes.first() else { continue };
            let (launched, memory) = (self.cx.launched, self.cx.memory);
            let mut before = vec![0; watched.len as usize];
            let thread = ThreadView { launched, memory, block: self.block, warp: self.warp, lane };
            if thread.read(watched.address, &mut before).is_ok() {
                let now = self.block.trace.now;
                let moment = Moment { tick: now.tick.saturating_sub(1), ..now };
                let stack = self.warp.frames(self.path).map(|frame| self.code.point(frame.pc)).collect();
                let address = self.block.hosted(watched.address);
                touches.push(Touch { id: watched.id, address, access, stack, moment, lanes, before });
            }
        }
        if !touches.is_empty() {
            self.block.trace.touches.append(&mut touches);
            self.block.trace.alarm = 0;
        }
    }
}

impl<'a> WarpView<'a> {
    /// What the warp's last instruction did to watched memory.
    pub fn touches(&self) -> &'a [Touch] {
        &self.first.block.trace.touches
    }

    /// In a replay, now. `None` if the warp is shown only for what it has just done, and does not go on yet.
    pub fn moment(&self) -> Option<Moment> {
        let trace = &self.first.block.trace;
        (trace.now.tick < trace.alarm).then_some(trace.now)
    }
}
