//! Loads, stores and atomics. The whole warp goes at once where it can; otherwise each lane is
//! located by itself, which is also where faults are found.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use ir::address::{LocalAddress, SHARED_WINDOW};
use ir::code::Step;
use ir::geometry::LANES;
use ir::operation::{AtomicOp, Format};
use ir::semantics::atomic;
use ir::simd::{CHUNKS, Portable, Row, Vectors};
use ir::{Access, Address, LaneMask, Mode, Space, Transfer};
use memory::{Miss, Problem};

use crate::debug::tracing;
use crate::fault::access_fault;
use crate::instructions::{hostcall, remote};
use crate::last_word;
use crate::launched::Location;
use crate::linear::{Addresses, Linear};
use crate::observer::Observer;
use crate::restricted;
use crate::runner::{Flow, Runner};

type Locations = [Option<Location>; LANES];

impl<'a> Runner<'_, 'a> {
    #[inline(always)]
    pub fn address(&self, step: &Step, transfer: Transfer, lane: usize) -> Address {
        Address(self.wide(&step.rows.ins, lane)).offset(transfer.offset.into()).generic(transfer.space)
    }

    /// The accesses, if they are all good and in one shared or (unless they are strong) global object.
    #[inline(always)]
    pub fn linear<S: Vectors>(
        &mut self,
        observer: &impl Observer,
        simd: S,
        step: &Step,
        transfer: Transfer,
        write: bool,
    ) -> Option<Linear<'a>> {
        let window = self.cx.regions.windows.as_ref().and_then(|windows| windows.get(step));
        if let Some(window) = window.filter(|window| window.shared || !transfer.strong) {
            let shared = self.block.shared.as_mut_ptr();
            let rows = [self.row(step.rows.ins[0]), self.row(step.rows.ins[1])];
            // SAFETY: the window was made from a region that `find_linear` vouched for.
            if let Some(linear) = unsafe { Linear::in_window(simd, window, shared, rows, &self.warp.active) }
            {
                return Some(linear);
            }
        }
        self.find_linear(observer, step, transfer, write)
    }

    #[inline(never)]
    fn find_linear(
        &mut self,
        observer: &impl Observer,
        step: &Step,
        transfer: Transfer,
        write: bool,
    ) -> Option<Linear<'a>> {
        let frame = self.warp.stack.frame(self.path.base);
        let (low, high, active) =
            (frame.get(step.rows.ins[0]), frame.get(step.rows.ins[1]), &self.warp.active);
        let first = Address::join(low.0[active.lanes.first()], high.0[active.lanes.first()])
            .offset(transfer.offset.into());
        let region = if first.high() == SHARED_WINDOW
            && matches!(transfer.space, Space::Shared | Space::Generic)
        {
            self.cx.launched.shared_region(&mut self.block.shared, first)?
        } else if transfer.strong
            || first.is_local()
            || matches!(transfer.space, Space::Shared | Space::Local)
        {
            return None;
        } else {
            Some(self.cx.regions.find(self.cx.memory, first)).filter(|region| region.writable || !write)?
        };
        let addresses = Addresses { low, high: (transfer.space != Space::Shared).then_some(high), first };
        // SAFETY: the block's shared bytes hold every slot of `Launched::shared`, and a global region
        // stays valid while the memory is borrowed. The caller uses the result within this step.
        let linear = unsafe { Linear::new(ir::simd::Portable, region, &addresses, transfer.size, active) }?;
        // A window would let later accesses have all of the object.
        if linear.shared_slot().is_none() && self.cx.launched.launch.restrictions.guards(region, write) {
            return restricted::allows(self, step, &linear, transfer.size).then_some(linear);
        }
        let interest = observer.sees_object(self.cx, &linear, write);
        self.cx.regions.windows(self.code).remember(
            step,
            transfer,
            (&linear, self.path.lanes),
            &self.block.shared,
            interest,
        );
        Some(linear)
    }

    #[inline(always)]
    pub fn may_be_local(&self, step: &Step) -> bool {
        let words = self.row(step.rows.ins[1]).0.iter().zip(&self.warp.active.row.0);
        words.fold(false, |any, (&high, &on)| any | Address::join(0, high & on).is_local())
    }

    /// The stack row, if all lanes access the same whole words of their own stacks.
    #[inline(always)]
    pub fn local_row<S: Vectors>(&self, simd: S, step: &Step, transfer: Transfer) -> Option<usize> {
        let lane = self.path.lanes.first();
        let address = self.address(step, transfer, lane);
        let whole = transfer.size >= 4 && address.low() & u32::from(transfer.size - 1) == 0;
        if !whole || !address.is_local() || !matches!(transfer.space, Space::Local | Space::Generic) {
            return None;
        }
        for row in [self.row(step.rows.ins[0]), self.row(step.rows.ins[1])] {
            for index in 0..CHUNKS {
                let difference = simd.xor(simd.chunk(row, index), simd.splat(row.0[lane]));
                if !simd.disjoint(difference, simd.chunk(&self.warp.active.row, index)) {
                    return None;
                }
            }
        }
        let stack = self.warp.stack.rows().len() * 4;
        Some(self.cx.launched.local_offset(LocalAddress::decode(address), transfer.size.into(), stack)? / 4)
    }

    #[inline(always)]
    pub fn load<S: Vectors>(
        &mut self,
        observer: &mut impl Observer,
        simd: S,
        step: &Step,
        transfer: Transfer,
    ) -> Flow {
        let outs = &step.rows.outs[..step.out_count.into()];
        if self.block.trace.sees_reads {
            tracing::trace_access(self, step, transfer, Access::Read);
        }
        if let Some(linear) = self.linear(observer, simd, step, transfer, false) {
            linear.load_rows(simd, &mut self.warp.stack.frame(self.path.base), outs, &self.warp.active);
            if transfer.strong {
                self.note_poll(step, false);
            }
        } else if let Some(first) = self.local_row(simd, step, transfer) {
            for (word, &row) in outs.iter().enumerate() {
                let value = self.warp.stack.rows()[first + word];
                self.set(row, &value);
            }
        } else {
            return self.each_lane(observer, step, transfer, Access::Read, |runner, lane, place| {
                runner.set_lane(outs, lane, place.map_or(0, |place| runner.read(place, lane, transfer.size)));
            });
        }
        Flow::Next
    }

    #[inline(always)]
    pub fn store<S: Vectors>(
        &mut self,
        observer: &mut impl Observer,
        simd: S,
        step: &Step,
        transfer: Transfer,
    ) -> Flow {
        let data = &step.rows.ins[2..][..transfer.size.div_ceil(4).into()];
        if self.block.trace.sees_writes {
            tracing::trace_access(self, step, transfer, Access::Write);
        }
        if let Some(linear) = self.linear(observer, simd, step, transfer, true) {
            self.store_rows(simd, step, &linear, self.warp.active.lanes);
        } else if let Some(first) = self.local_row(simd, step, transfer) {
            for (word, &row) in data.iter().enumerate() {
                let value = *self.row(row);
                self.warp.stack.rows_mut()[first + word].update(&value, &self.warp.active);
            }
        } else {
            return self.each_lane(observer, step, transfer, Access::Write, |runner, lane, place| {
                let value = data
                    .iter()
                    .rev()
                    .fold(0, |value, &row| value << 32 | u128::from(runner.row(row).0[lane]));
                place.inspect(|&place| runner.write(place, lane, transfer.size, value));
            });
        }
        Flow::Next
    }

    #[inline(always)]
    pub fn atomic<S: Vectors>(
        &mut self,
        observer: &mut impl Observer,
        simd: S,
        step: &Step,
        transfer: Transfer,
        op: AtomicOp,
    ) -> Flow {
        if self.block.trace.sees_writes {
            tracing::trace_access(self, step, transfer, Access::Atomic);
        }
        match self.linear(observer, simd, step, transfer, true) {
            Some(shared) if transfer.size == 4 => {
                let (a, b, mut olds) = (self.row(step.rows.ins[2]), self.row(step.rows.ins[3]), Row::ZERO);
                with_usual_ops(
                    op,
                    #[inline(always)]
                    |op| {
                        for lane in self.path.lanes.lanes() {
                            let old = shared.read(lane, 0);
                            let new =
                                atomic::apply(op, 4, false, old.into(), a.0[lane].into(), b.0[lane].into());
                            shared.write(lane, 0, new as u32);
                            olds.0[lane] = old;
                        }
                    },
                );
                if step.out_count > 0 {
                    self.set(step.rows.outs[0], &olds);
                    self.note_poll(step, false);
                }
                Flow::Next
            }
            None if matches!(transfer.size, 4 | 8)
                && self.cx.launched.takes_shortcuts
                && let Some(global) =
                    self.linear(observer, simd, step, Transfer { strong: false, ..transfer }, true) =>
            {
                match (op, transfer.size, step.out_count) {
                    (AtomicOp::Add, 4, 0) => self.count_up(step, &global),
                    _ => self.update_object(step, (op, transfer.size), &global),
                }
            }
            _ => self.atomic_by_lane(observer, step, transfer, op),
        }
    }

    /// Adds to words of one global object, where nothing needs their old values.
    fn count_up(&mut self, step: &Step, counters: &Linear) -> Flow {
        if let Err(suspended) = self.in_order() {
            return suspended;
        }
        let amounts = *self.row(step.rows.ins[2]);
        for (at, lanes) in runs(counters, self.path.lanes.filter(|lane| amounts.0[lane] != 0)) {
            let amount = lanes.lanes().fold(0u32, |sum, lane| sum.wrapping_add(amounts.0[lane]));
            // SAFETY: each lane's word is in bounds and aligned.
            unsafe { AtomicU32::from_ptr(at.cast()) }.fetch_add(amount, SeqCst);
            self.block.stirred = true;
        }
        Flow::Next
    }

    /// Any other atomic on one global object.
    #[inline(never)]
    fn update_object(&mut self, step: &Step, (op, size): (AtomicOp, u8), global: &Linear) -> Flow {
        self.block.stirred |= Address(global.region.base).is_host_visible();
        if let Err(suspended) = self.in_order() {
            return suspended;
        }
        let [a, b] = [0, 1].map(|index| match size {
            8 => [2, 3].map(|word| self.row(step.rows.ins[word + 2 * index])),
            _ => [self.row(step.rows.ins[2 + index]), &Row::ZERO],
        });
        let (mut olds, mut changes, mask) = ([Row::ZERO; 2], false, u64::MAX >> (64 - 8 * size));
        with_usual_ops(
            op,
            #[inline(always)]
            |op| {
                for (at, lanes) in runs(global, self.path.lanes) {
                    let change = |mut value: u64| {
                        for lane in lanes.lanes() {
                            let [a, b] = [a, b]
                                .map(|rows| u64::from(rows[1].0[lane]) << 32 | u64::from(rows[0].0[lane]));
                            (olds[0].0[lane], olds[1].0[lane]) = (value as u32, (value >> 32) as u32);
                            let new = atomic::apply(op, size, true, value, a, b) & mask;
                            changes |= std::mem::replace(&mut value, new) != new;
                        }
                        Some(value)
                    };
                    // SAFETY: each lane's bytes are in bounds and aligned.
                    unsafe { update(at, size, change) };
                }
            },
        );
        self.block.stirred |= changes;
        step.rows
            .outs
            .iter()
            .zip(&olds)
            .take(step.out_count.into())
            .for_each(|(&row, old)| self.set(row, old));
        if step.out_count > 0 {
            self.note_poll(step, true);
        }
        Flow::Next
    }

    #[inline(never)]
    fn atomic_by_lane(
        &mut self,
        observer: &mut impl Observer,
        step: &Step,
        transfer: Transfer,
        op: AtomicOp,
    ) -> Flow {
        let (size, ins) = (transfer.size, &step.rows.ins);
        if size == 16 {
            return self.wide_atomic(observer, step, transfer, op);
        }
        self.each_lane(observer, step, transfer, Access::Atomic, |runner, lane, place| {
            let operand = |index: usize| match size {
                8 => runner.wide(&ins[2 + 2 * index..], lane),
                _ => u64::from(runner.row(ins[2 + index]).0[lane]) & u64::MAX >> (64 - 8 * size),
            };
            let (a, b) = (operand(0), operand(1));
            let old = match place {
                // SAFETY: the place was located for `size` aligned bytes.
                Some(Location::Global(at)) => unsafe {
                    update(at, size, |old| Some(atomic::apply(op, size, true, old, a, b)))
                },
                Some(place) => {
                    let old = runner.read(place, lane, size) as u64;
                    runner.write(place, lane, size, atomic::apply(op, size, false, old, a, b).into());
                    old
                }
                None => 0,
            };
            runner.block.stirred |= matches!(place, Some(Location::Global(_)))
                && (atomic::apply(op, size, true, old, a, b) ^ old) << (64 - 8 * size) != 0;
            runner.set_lane(&step.rows.outs[..step.out_count.into()], lane, old.into());
        })
    }

    /// Sixteen bytes, as two halves. No other block can come between them, as this one has waited for its turn.
    fn wide_atomic(
        &mut self,
        observer: &mut impl Observer,
        step: &Step,
        transfer: Transfer,
        op: AtomicOp,
    ) -> Flow {
        self.each_lane(observer, step, transfer, Access::Atomic, |runner, lane, place| {
            let (old, global) = (
                place.map_or(0, |place| runner.read(place, lane, 16)),
                matches!(place, Some(Location::Global(_))),
            );
            let half = |index: usize| {
                let operand = runner.wide(&step.rows.ins[2 + 2 * index..], lane);
                u128::from(atomic::apply(op, 8, global, (old >> (64 * index)) as u64, operand, 0))
                    << (64 * index)
            };
            let new = half(0) | half(1);
            place.inspect(|&place| runner.write(place, lane, 16, new));
            runner.block.stirred |= global && new != old;
            runner.set_lane(&step.rows.outs[..step.out_count.into()], lane, old);
        })
    }

    /// Locates every lane's access and deals with the faults, before any access happens.
    #[inline(never)]
    fn each_lane(
        &mut self,
        observer: &mut impl Observer,
        step: &Step,
        transfer: Transfer,
        access: Access,
        mut perform: impl FnMut(&mut Self, usize, Option<Location>),
    ) -> Flow {
        if self.block.cluster.is_some()
            && let Some(flow) = remote::reach_peers(self, observer, step, transfer)
        {
            return flow;
        }
        if self.cx.launched.kernel.wave_size.is_some()
            && let Some(flow) = hostcall::access(self, step, transfer, access)
        {
            return flow;
        }
        let mut places = [None; LANES];
        let outside = match self.prepare(step, transfer, access, &mut places) {
            Ok(outside) => outside,
            Err(flow) => return flow,
        };
        self.path.lanes.lanes().for_each(|lane| perform(self, lane, places[lane]));
        if transfer.strong && step.out_count > 0 {
            self.note_poll(step, outside);
        }
        Flow::Next
    }

    /// Tells whether any access is to global memory.
    fn prepare(
        &mut self,
        step: &Step,
        transfer: Transfer,
        access: Access,
        places: &mut Locations,
    ) -> Result<bool, Flow> {
        let lanes = self.path.lanes;
        let private =
            |lane| matches!(self.address(step, transfer, lane).space(), Space::Shared | Space::Local);
        let outside = transfer.strong && !lanes.lanes().all(private);
        if outside {
            self.block.stirred |= self.address(step, transfer, lanes.first()).is_host_visible();
            self.in_order()?;
        }
        let mut faults = Vec::new();
        for lane in lanes.lanes() {
            let address = self.address(step, transfer, lane);
            let located = match transfer.space {
                Space::Global | Space::Constant if address.high() == SHARED_WINDOW || address.is_local() => {
                    Err(Miss::bare(Problem::Unmapped))
                }
                _ => self.locate(address, transfer.size, access),
            };
            match located {
                Ok(place) => places[lane] = Some(place),
                Err(_) if address == ir::texturing::NOWHERE => {}
                Err(_) if let Some(place) = last_word::widened_past_end(self, step, transfer, lane) => {
                    places[lane] = Some(place)
                }
                Err(miss) => {
                    let fault = access_fault(access, address, transfer.size, miss);
                    places[lane] = self.place_in_padding(&fault);
                    faults.push((LaneMask::only(lane), fault));
                }
            }
        }
        self.skip_or_stop(faults).map(|()| outside)
    }

    #[inline]
    pub fn locate(&mut self, address: Address, size: u8, access: Access) -> Result<Location, Miss> {
        let (launched, memory, stack) = (self.cx.launched, self.cx.memory, self.warp.stack.rows().len() * 4);
        let place = launched
            .locate((memory, self.cx.regions), stack, address, size.into(), access != Access::Read)
            .or_else(|miss| last_word::last_word(self, miss, address, size, access))?;
        if address.low() & u32::from(size - 1) != 0 {
            return Err(launched.miss(memory, address, Problem::Misaligned));
        }
        if !launched.launch.restrictions.is_empty() && matches!(place, Location::Global(_)) {
            let region = self.cx.regions.find(memory, address);
            restricted::refusal(self, region, address, size, access).map_or(Ok(()), Err)?;
        }
        Ok(place)
    }

    #[inline]
    pub fn read(&self, place: Location, lane: usize, size: u8) -> u128 {
        let size = usize::from(size);
        let from_bytes =
            |bytes: &[u8]| bytes[..size].iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
        match place {
            // SAFETY: the place was located for `size` aligned bytes, and each read stays within them.
            Location::Global(at) => unsafe {
                let low = u128::from(update(at, size.min(8) as u8, |_| None));
                if size == 16 { low | u128::from(update(at.add(8), 8, |_| None)) << 64 } else { low }
            },
            Location::Shared(offset) => from_bytes(&self.block.shared[offset..]),
            Location::Argument(offset) => from_bytes(&self.cx.launched.launch.arguments[offset..]),
            Location::Local(offset) => {
                let rows = self.warp.stack.rows()[offset / 4..][..size.div_ceil(4)].iter().rev();
                let words = rows.fold(0, |value, row| value << 32 | u128::from(row.0[lane]));
                words >> (offset % 4 * 8) & u128::MAX >> (128 - 8 * size)
            }
        }
    }

    #[inline]
    pub fn write(&mut self, place: Location, lane: usize, size: u8, value: u128) {
        let (size, bytes) = (usize::from(size), value.to_le_bytes());
        match place {
            // SAFETY: as in `read`.
            Location::Global(at) => unsafe {
                update(at, size.min(8) as u8, |_| Some(value as u64));
                if size == 16 {
                    update(at.add(8), 8, |_| Some((value >> 64) as u64));
                }
            },
            Location::Shared(offset) => self.block.shared[offset..][..size].copy_from_slice(&bytes[..size]),
            Location::Argument(_) => unreachable!("arguments are read-only"),
            Location::Local(offset) => {
                let (shift, rows) =
                    (offset % 4 * 8, &mut self.warp.stack.rows_mut()[offset / 4..][..size.div_ceil(4)]);
                let mask = u32::MAX >> (32 - 8 * size.min(4)) << shift;
                for (index, row) in rows.iter_mut().enumerate() {
                    row.0[lane] = row.0[lane] & !mask | ((value >> (32 * index)) as u32) << shift & mask;
                }
            }
        }
    }

    /// Tells the spin detector what a volatile or atomic read saw.
    #[inline(never)]
    fn note_poll(&mut self, step: &Step, outside: bool) {
        let mut digest = u64::from(self.path.pc);
        for &row in step.rows.outs[..step.out_count.into()].iter().chain(&step.rows.ins[..1]) {
            let (words, active, mut sum) = (self.row(row), &self.warp.active.row, 0);
            for lane in 0..LANES {
                sum = u64::wrapping_add(sum, (words.0[lane] & active.0[lane]).into());
            }
            digest = digest.rotate_left(21) ^ sum;
        }
        self.warp.spin.polled(digest, outside);
    }

    pub fn in_space(&mut self, step: &Step, space: Space) {
        let holds = |lane| Address(self.wide(&step.rows.ins, lane)).is_in(space);
        self.set(step.rows.outs[0], &Row::from_fn(|lane| u32::from(holds(lane)).wrapping_neg()));
    }

    /// Makes some lanes' part of a store before the step runs, which makes it again.
    ///
    /// An observer calls this while it holds a lock on what it knows of those bytes, if other workers must not
    /// see that before the value. Under a debugger the step may yet be held, so there it does nothing.
    #[inline(always)]
    pub fn store_early(&self, step: &Step, linear: &Linear, lanes: LaneMask) {
        if self.cx.launched.kernel.options.mode == Mode::Debug {
            return;
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = self.cx.launched.avx2 {
            return simd.apart(
                #[inline(always)]
                || self.store_rows(simd, step, linear, lanes),
            );
        }
        Portable.apart(|| self.store_rows(Portable, step, linear, lanes));
    }

    #[inline(always)]
    fn store_rows<S: Vectors>(&self, simd: S, step: &Step, linear: &Linear, lanes: LaneMask) {
        for (word, &row) in step.rows.ins[2..][..linear.words()].iter().enumerate() {
            linear.store(simd, word, self.row(row), lanes);
        }
    }
}

/// The commonest atomics get copies of the work of their own.
#[inline(always)]
fn with_usual_ops(op: AtomicOp, mut work: impl FnMut(AtomicOp)) {
    match op {
        AtomicOp::Add => work(AtomicOp::Add),
        AtomicOp::AddFloat(Format::Single) => work(AtomicOp::AddFloat(Format::Single)),
        _ => work(op),
    }
}

/// The lanes in order, with neighbours that have one address together. They need only one atomic instruction.
#[inline(always)]
fn runs(linear: &Linear, lanes: LaneMask) -> impl Iterator<Item = (*mut u8, LaneMask)> {
    let mut rest = lanes.lanes().peekable();
    std::iter::from_fn(move || {
        let first = rest.next()?;
        let mut run = LaneMask::only(first);
        while let Some(lane) = rest.next_if(|&lane| linear.offsets.0[lane] == linear.offsets.0[first]) {
            run |= LaneMask::only(lane);
        }
        Some((linear.pointer(first), run))
    })
}

/// Atomically replaces a value with what `change` makes of it, if anything, and returns the old one.
/// The host program may be using the same bytes.
///
/// # Safety
/// `at` must be valid for `size` bytes, and aligned to that, which must be 1, 2, 4 or 8.
#[inline]
unsafe fn update(at: *mut u8, size: u8, mut change: impl FnMut(u64) -> Option<u64>) -> u64 {
    macro_rules! as_atomic {
        ($atomic:ty, $int:ty) => {{
            // SAFETY: by this function's contract.
            let cell = unsafe { <$atomic>::from_ptr(at.cast()) };
            let changed = |old: $int| change(old.into()).map(|new| new as $int).filter(|&new| new != old);
            cell.fetch_update(SeqCst, SeqCst, changed).unwrap_or_else(|old| old).into()
        }};
    }
    match size {
        1 => as_atomic!(AtomicU8, u8),
        2 => as_atomic!(AtomicU16, u16),
        4 => as_atomic!(AtomicU32, u32),
        _ => as_atomic!(AtomicU64, u64),
    }
}
