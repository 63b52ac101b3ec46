//! Adds a warp's accesses to its block's trace.

use ir::address::LocalAddress;
use ir::code::{Pc, Step};
use ir::simd::Row;
use ir::{Access, Address, Space, Transfer, WARP_SIZE};
use memory::journal::Store;

use crate::debug::trace::{Moment, Touch, Watched};
use crate::debug::view::ThreadView;
use crate::runner::Runner;

/// The same for all pointers to one byte.
fn plain(address: Address) -> u64 {
    match address.is_local() {
        true => LocalAddress { object: 0, frame: 0, ..LocalAddress::decode(address) }.encode().0,
        false => address.0,
    }
}

/// Called before each access that the trace sees.
#[inline(never)]
pub(crate) fn trace_access(runner: &mut Runner, step: &Step, transfer: Transfer, access: Access) {
    let (low, high) = (runner.row(step.rows.ins[0]), runner.row(step.rows.ins[1]));
    let addresses: [Address; WARP_SIZE as usize] = std::array::from_fn(|lane| {
        Address::join(low.0[lane], high.0[lane]).offset(transfer.offset.into()).generic(transfer.space)
    });
    trace_touches(runner, |lane| addresses[lane], transfer.size, access);
    if access != Access::Read && !matches!(transfer.space, Space::Shared | Space::Local) {
        let trace = &mut runner.block.trace;
        (trace.last_write, trace.last_writer) =
            ((trace.now.tick, trace.journal.stores.len()), runner.path.pc);
        trace_stores(runner, &addresses, transfer.size.into());
    }
}

/// For an executor's store to one global object, at these offsets from `first`. Tells whether it may be made, which
/// it may not if a watchpoint could care. The runner's path must be at the step.
pub fn journal_store(runner: &mut Runner, first: Address, offsets: &Row, size: u8) -> bool {
    let addresses = offsets.0.map(|offset| first.offset(offset.into()));
    let is_touched = |watched: &Watched| {
        let meets = |start: u64| {
            start < watched.address.0 + watched.len && watched.address.0 < start + u64::from(size)
        };
        runner.path.lanes.lanes().any(|lane| meets(addresses[lane].0))
    };
    let is_watched = runner.block.trace.watches.iter().flat_map(|watches| &watches.memory).any(is_touched);
    if !is_watched {
        trace_stores(runner, &addresses, size.into());
    }
    !is_watched
}

/// An access to the frame's own memory, which lowering has made a copy between rows.
pub(crate) fn trace_frame_access(runner: &mut Runner, offset: u32, size: u8, access: Access) {
    let offset = (runner.path.base * 4 + offset).cast_signed();
    trace_touches(runner, |_| LocalAddress { object: 0, frame: 0, offset }.encode(), size, access);
}

fn trace_stores(runner: &mut Runner, addresses: &[Address], size: u64) {
    let trace = &mut runner.block.trace;
    let first_thread = runner.block.index.wrapping_mul(runner.cx.launched.launch.block.count())
        + u64::from(runner.cx.launched.kernel.thread_at(runner.warp.number * WARP_SIZE, runner.path.pc));
    let (mut next, mut stack) = (0, [Pc::MAX; _]);
    stack.iter_mut().zip(runner.warp.frames(runner.path)).for_each(|(pc, frame)| *pc = frame.pc);
    for lane in runner.path.lanes.lanes() {
        if lane < next {
            continue;
        }
        let address = addresses[lane];
        let joins = |count: &usize| {
            runner.path.lanes.contains(lane + count)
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
            trace.journal.record(runner.cx.regions.find(runner.cx.memory, Address(address)), store)
        };
        if !record(0, count as u64) {
            (0..count as u64).for_each(|skipped| _ = record(skipped, 1));
        }
    }
}

#[inline(always)]
pub(crate) fn trace_touches(
    runner: &mut Runner,
    address_in: impl Fn(usize) -> Address,
    size: u8,
    access: Access,
) {
    let Some(watches) = &runner.block.trace.watches else { return };
    let (mut touches, half) = (Vec::new(), runner.code.half(runner.path.pc) as usize);
    let first_thread = runner.cx.launched.kernel.thread_at(runner.warp.number * WARP_SIZE, runner.path.pc);
    for watched in &watches.memory {
        let space = watched.address.space();
        if !(watched.reads && access != Access::Write || watched.writes && access != Access::Read)
            || matches!(space, Space::Shared | Space::Local) && watched.block != runner.block.host()
        {
            continue;
        }
        let part = |lane: usize| {
            let start = plain(address_in(lane)).wrapping_sub(plain(watched.address)).cast_signed();
            let part = start.max(0)..start.saturating_add(size.into()).min(watched.len.cast_signed());
            let is_own = space != Space::Local || first_thread + lane as u32 == watched.thread;
            (is_own && !part.is_empty())
                .then_some((half * WARP_SIZE as usize + lane, part.start as usize..part.end as usize))
        };
        let lanes: Vec<_> = runner.path.lanes.lanes().filter_map(part).collect();
        let Some(&(lane, _)) = lanes.first() else { continue };
        let (launched, memory) = (runner.cx.launched, runner.cx.memory);
        let mut before = vec![0; watched.len as usize];
        let thread = ThreadView {
            launched,
            memory,
            block: runner.block,
            warp: runner.warp,
            lane: lane % WARP_SIZE as usize,
            half,
        };
        if thread.read(watched.address, &mut before).is_ok() {
            let now = runner.block.trace.now;
            let moment = Moment { tick: now.tick.saturating_sub(1), ..now };
            let stack = runner.warp.frames(runner.path).map(|frame| runner.code.point(frame.pc)).collect();
            let address = runner.block.hosted(watched.address);
            touches.push(Touch { id: watched.id, address, access, stack, moment, lanes, before });
        }
    }
    let (trace, is_wave) = (&mut runner.block.trace, runner.cx.launched.kernel.wave_size.is_some());
    for touch in touches {
        // A wave's instruction takes a step for each half.
        let is_same =
            |it: &&mut Touch| is_wave && (it.id, it.moment, it.access) == (touch.id, touch.moment, access);
        match trace.touches.iter_mut().find(is_same) {
            Some(earlier) => earlier.lanes.extend(touch.lanes),
            None => trace.touches.push(touch),
        }
        trace.alarm = 0;
    }
}
