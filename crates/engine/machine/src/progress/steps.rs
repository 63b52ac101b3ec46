//! What the steps that concern no other lanes do in a walk.

use ir::address::{LocalAddress, STACK_BYTES, in_reservations};
use ir::asynchrony::{AsyncOp, MbarrierOp};
use ir::code::Step;
use ir::operation::{Operation, WordOp};
use ir::semantics::atomic;
use ir::simd::{Row, RowId};
use ir::{Address, Kind, LaneMask, Service, Space, Special, Transfer};

use super::pointers::{self, FRESH};
use super::values::Value;
use super::walk::{Lanes, Walk};
use super::{Doubt, Word};
use crate::launched::{Launched, Location};
use crate::mbarrier::State;

/// Some bytes, and their value now.
enum Bytes {
    /// By their offset in the stack.
    Local(usize),
    Fixed(u128),
    /// Other threads can reach them.
    Public(Word, u128),
}

fn words((block, address): Word, size: u8) -> impl Iterator<Item = Word> {
    (0..size.div_ceil(4)).map(move |index| (block, Address((address.0 & !3) + 4 * u64::from(index))))
}

fn low_bytes(value: u128, size: u8) -> u128 {
    value & u128::MAX >> (128 - 8 * size)
}

fn number(words: impl DoubleEndedIterator<Item = Option<u32>>) -> Option<u128> {
    words.rev().try_fold(0, |value, word| Some(value << 32 | u128::from(word?)))
}

impl Lanes {
    fn number(&self, rows: &[RowId], lane: usize) -> Option<u128> {
        number(rows.iter().map(|&row| self.get(row).word(lane)))
    }

    fn set_number(&mut self, rows: &[RowId], lane: usize, value: Option<u128>) {
        for (index, row) in rows.iter().enumerate() {
            let word = value.map(|value| (value >> (32 * index)) as u32);
            self.values.set_word(self.base() + row.index(), lane, word);
        }
    }

    fn address(&self, step: &Step, transfer: Transfer, lane: usize) -> Option<Address> {
        let upper = self.get(step.rows.ins[1]).word(lane);
        // A shared address has only one word.
        let upper = upper.or((transfer.space == Space::Shared).then_some(0))?;
        let address = Address::join(self.get(step.rows.ins[0]).word(lane)?, upper);
        Some(address.offset(transfer.offset.into()).generic(transfer.space))
    }

    /// The lowest and the highest of the pointers from which an unknown address may come.
    fn bases(&self, step: &Step, space: Space, lane: usize) -> Option<[Address; 2]> {
        let [low, high] = [0, 1].map(|word| self.get(step.rows.ins[word]));
        let ends = [(low.row, high.row), (low.highest, high.highest)];
        (low.ranged.contains(lane) && (space == Space::Shared || high.ranged.contains(lane)))
            .then(|| ends.map(|(low, high)| Address::join(low.0[lane], high.0[lane]).generic(space)))
    }

    /// Does what `instructions::calls` does to the top of the stack, and gives the step's result.
    fn move_top(&mut self, launched: &Launched, step: &Step) -> Result<Address, Doubt> {
        let operands = self.values.lanes.lanes().map(|lane| self.number(&step.rows.ins[..2], lane));
        let most = operands.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max()).ok_or(Doubt);
        let frame = self.place.frame();
        let start = match step.kind {
            Kind::GrowStack { align } => {
                let start = frame.top.next_multiple_of(align.max(16) / 4);
                let top = u32::try_from(u128::from(start) + most?.div_ceil(4)).ok();
                frame.top = top.filter(|&top| top <= STACK_BYTES / 4).ok_or(Doubt)?;
                start
            }
            Kind::RestoreStack => {
                let saved = LocalAddress::decode(Address(most? as u64)).offset.max(0).cast_unsigned() / 4;
                frame.top =
                    saved.min(frame.top).max(frame.base + launched.kernel.code.function_at(frame.pc).rows);
                frame.top
            }
            _ => frame.top,
        };
        self.values.rows.resize(frame.top as usize, None);
        Ok(LocalAddress { object: 0, frame: frame.base * 4, offset: (start * 4).cast_signed() }.encode())
    }
}

impl Walk<'_> {
    pub(super) fn execute(&mut self, lanes: &mut Lanes, step: &Step) -> Result<(), Doubt> {
        let (launched, block, ins) = (self.at.launched, &self.at.block.data, step.rows.ins);
        let split = |value: u64| [value as u32, (value >> 32) as u32].map(|word| Value::of(Row::splat(word)));
        let results = match step.kind {
            _ if let Some(routine) = &step.routine => {
                let operands = ins.map(|row| lanes.get(row));
                let known = known_results(step, &operands);
                let mut results =
                    routine.evaluate(operands.map(|value| value.row)).map(|row| Value::partly(row, known));
                if !known.covers(lanes.values.lanes) {
                    pointers::pass_on(launched, step, &operands, &mut results);
                }
                results
            }
            Kind::Special(Special::Clock | Special::ActiveLanes) => [Value::UNKNOWN; 2],
            Kind::Special(special) => {
                launched.special(special, (block.index, block.position), self.at.warp.number).map(Value::of)
            }
            Kind::Argument(offset) => split(launched.argument(offset).into()),
            Kind::FrameAddress { offset, object } => {
                let frame = lanes.base() * 4;
                split(LocalAddress { object, frame, offset: (frame + offset).cast_signed() }.encode().0)
            }
            Kind::InSpace(space) => {
                let [low, high] = [0, 1].map(|index| lanes.get(ins[index]));
                let holds = |lane: usize| Address::join(low.row.0[lane], high.row.0[lane]).is_in(space);
                let row = Row::from_fn(|lane| u32::from(holds(lane)).wrapping_neg());
                [Value::partly(row, low.known & high.known); 2]
            }
            Kind::Load(transfer) | Kind::Store(transfer) | Kind::Atomic(transfer, _) => {
                return lanes
                    .values
                    .lanes
                    .lanes()
                    .try_for_each(|lane| self.access(lanes, step, transfer, lane));
            }
            Kind::Async(AsyncOp::Mbarrier { op: MbarrierOp::Test, .. }) => {
                return lanes.values.lanes.lanes().try_for_each(|lane| self.test_phase(lanes, step, lane));
            }
            Kind::Async(AsyncOp::ClusterWait) => {
                let members = self.at.front.data.cluster.iter().flat_map(|cluster| &cluster.members);
                let own = members.filter(|member| member.index == block.index);
                own.for_each(|member| lanes.values.lanes &= member.released[self.at.warp.number as usize]);
                self.own.waits_for_cluster = true;
                return Ok(());
            }
            Kind::Matrix(_) if lanes.values.lanes != self.at.warp.live => {
                lanes.values.lanes = LaneMask::NONE;
                return Ok(());
            }
            Kind::Exit
            | Kind::Trap
            | Kind::Refuse(_)
            | Kind::Service(Service::AssertFailed)
            | Kind::Async(AsyncOp::Mbarrier { .. } | AsyncOp::ClusterArrive { .. }) => return Err(Doubt),
            // It may also fail, so no lane is known.
            Kind::Service(Service::Allocate) => {
                split(FRESH.0).map(|word| Value { known: LaneMask::NONE, ..word })
            }
            Kind::GrowStack { .. } | Kind::SaveStack | Kind::RestoreStack => {
                split(lanes.move_top(launched, step)?.0)
            }
            // The rest change nothing but their results.
            _ => [Value::UNKNOWN; 2],
        };
        let results = results.into_iter().chain(std::iter::repeat(Value::UNKNOWN));
        launched.kernel.code.results(step).zip(results).for_each(|(row, value)| lanes.set(row, value));
        Ok(())
    }

    fn locate(&mut self, lanes: &Lanes, address: Address, size: u8) -> Result<Bytes, Doubt> {
        let (at, (rank, address)) = (self.at, address.split_rank());
        let stack = lanes.values.rows.len() * 4;
        let place = at.launched.locate((at.memory, self.regions), stack, address, size.into(), false).ok();
        let value =
            |bytes: &[u8]| bytes[..size.into()].iter().rev().fold(0, |all, &it| all << 8 | u128::from(it));
        let is_aligned = address.low().is_multiple_of(size.into());
        Ok(match place.filter(|_| is_aligned).ok_or(Doubt)? {
            Location::Local(offset) => Bytes::Local(offset),
            Location::Argument(offset) => Bytes::Fixed(value(&at.launched.launch.arguments[offset..])),
            Location::Global(_) => {
                let bytes = at.memory.peek(address, size).ok_or(Doubt)?;
                Bytes::Public((None, at.memory.first_alias(address)), value(&bytes))
            }
            Location::Shared(offset) => {
                let index = rank
                    .map_or(Some(at.block.index()), |rank| at.launched.members(at.block.index()).nth(rank));
                let owner = at.front.live_members().find(|it| Some(it.index()) == index).ok_or(Doubt)?;
                Bytes::Public((index, address), value(&owner.data.shared[offset..]))
            }
        })
    }

    /// `None` if they may change.
    fn read(&mut self, lanes: &Lanes, bytes: &Bytes, size: u8, lane: usize) -> Option<u128> {
        match *bytes {
            Bytes::Fixed(value) => Some(value),
            Bytes::Local(offset) => {
                let rows = (offset as u32 / 4..).take(size.div_ceil(4).into());
                let words: Vec<_> = rows.map(|row| lanes.values.get(row).word(lane)).collect();
                Some(low_bytes(number(words.into_iter())? >> (offset % 4 * 8), size))
            }
            Bytes::Public(first, _) if words(first, size).any(|it| self.known.may_change(&it)) => None,
            Bytes::Public(first, value) => {
                self.own.polled.extend(words(first, size));
                Some(value)
            }
        }
    }

    fn access(
        &mut self,
        lanes: &mut Lanes,
        step: &Step,
        transfer: Transfer,
        lane: usize,
    ) -> Result<(), Doubt> {
        let (size, outs) = (transfer.size, &step.rows.outs[..step.out_count.into()]);
        let Some(address) = lanes.address(step, transfer, lane) else {
            lanes.set_number(outs, lane, None);
            return if matches!(step.kind, Kind::Load(_)) {
                Ok(())
            } else {
                self.store_anywhere(lanes, step, transfer, lane)
            };
        };
        let (bytes, count) = (self.locate(lanes, address, size)?, usize::from(size.div_ceil(4)));
        // Without optimisation, pointers are kept on the stack.
        if let (Bytes::Local(offset), 4.., Kind::Load(_) | Kind::Store(_)) = (&bytes, size, step.kind) {
            for (word, stack) in (0..count).zip(*offset as u32 / 4..) {
                let (from, to) = match outs.get(word) {
                    Some(out) => (stack, lanes.base() + out.index()),
                    None => (lanes.base() + step.rows.ins[2 + word].index(), stack),
                };
                lanes.values.set_lanes(to, &lanes.values.get(from), LaneMask::only(lane));
            }
            return Ok(());
        }
        let old =
            if matches!(step.kind, Kind::Store(_)) { None } else { self.read(lanes, &bytes, size, lane) };
        let operands = &step.rows.ins[2..step.in_count.into()];
        let operand = |index: usize| match operands.get(index * count..(index + 1) * count) {
            Some(rows) => lanes.number(rows, lane).map(|value| low_bytes(value, size)),
            None => Some(0),
        };
        let new = match (step.kind, old, operand(0), operand(1)) {
            (Kind::Store(_), _, value, _) => value,
            (Kind::Atomic(_, op), Some(old), Some(a), Some(b)) if size <= 8 => {
                let is_global = matches!(bytes, Bytes::Public((None, _), _));
                Some(low_bytes(
                    atomic::apply(op, size, is_global, old as u64, a as u64, b as u64).into(),
                    size,
                ))
            }
            // What a compare-and-swap would store doesn't matter if it fails.
            (Kind::Atomic(_, ir::operation::AtomicOp::CompareExchange), Some(old), Some(a), _)
                if old != a =>
            {
                Some(old)
            }
            _ => None,
        };
        lanes.set_number(outs, lane, old);
        match bytes {
            _ if matches!(step.kind, Kind::Load(_)) => {}
            Bytes::Fixed(_) => return Err(Doubt),
            Bytes::Public(first, value) if new != Some(value) => self.own.changed.extend(words(first, size)),
            Bytes::Public(..) => {}
            Bytes::Local(offset) => store_local(lanes, (offset, size), lane, new),
        }
        Ok(())
    }

    /// A store or an atomic whose address is unknown.
    fn store_anywhere(
        &mut self,
        lanes: &mut Lanes,
        step: &Step,
        transfer: Transfer,
        lane: usize,
    ) -> Result<(), Doubt> {
        let (at, bases) = (self.at, lanes.bases(step, transfer.space, lane).ok_or(Doubt)?);
        if bases == [FRESH; 2] {
            return Ok(());
        }
        let [lowest, highest] = bases.map(|base| at.launched.object_at(at.memory, base));
        // A pointer into one mapping leads into the next.
        let object =
            lowest.filter(|it| Some(it) == highest.as_ref() && !in_reservations(it.base)).ok_or(Doubt)?;
        let block = match object.base.space() {
            Space::Global => None,
            Space::Shared => Some(at.block.index()),
            Space::Local => {
                let start = LocalAddress::decode(object.base).offset.cast_unsigned();
                let rows = start / 4..(start + object.size as u32).div_ceil(4);
                rows.for_each(|row| lanes.values.set_word(row, lane, None));
                return Ok(());
            }
            _ => return Err(Doubt),
        };
        let words =
            (block, Address(object.base.0 & !3))..(block, object.base.offset(object.size.cast_signed()));
        self.own.changed_objects.insert(words);
        Ok(())
    }

    fn test_phase(&mut self, lanes: &mut Lanes, step: &Step, lane: usize) -> Result<(), Doubt> {
        let address = Address(lanes.number(&step.rows.ins[..2], lane).ok_or(Doubt)? as u64);
        let bytes = self.locate(lanes, address, 8)?;
        let state = self.read(lanes, &bytes, 8, lane).and_then(|bits| State::read(&bits.to_le_bytes(), 0));
        let parity = lanes.get(step.rows.ins[2]).word(lane);
        let is_over = state.zip(parity).map(|(state, parity)| (parity != 0) != state.parity);
        let outs = &step.rows.outs[..step.out_count.into()];
        lanes.set_number(outs, lane, is_over.map(|truth| u128::from(truth).wrapping_neg()));
        Ok(())
    }
}

/// The lanes of a computation's results that don't depend on what is unknown.
fn known_results(step: &Step, operands: &[Value; 6]) -> LaneMask {
    let [a, b, c, ..] = operands;
    let all = operands[..step.in_count.into()].iter().fold(LaneMask::ALL, |all, value| all & value.known);
    match step.kind {
        Kind::Compute(Operation::Word(WordOp::And)) => all | a.lanes_with(0) | b.lanes_with(0),
        Kind::Compute(Operation::Word(WordOp::Or)) => all | a.lanes_with(!0) | b.lanes_with(!0),
        Kind::Compute(Operation::Select) if step.in_count == 3 => {
            let [may_be_false, may_be_true] = a.truths();
            all | !may_be_false & b.known | !may_be_true & c.known
        }
        _ => all,
    }
}

fn store_local(lanes: &mut Lanes, (offset, size): (usize, u8), lane: usize, value: Option<u128>) {
    let (shift, mask) = (offset % 4 * 8, u32::MAX >> (32 - 8 * size.min(4)));
    for (index, row) in (0..size.div_ceil(4)).zip(offset as u32 / 4..) {
        let rest = if size < 4 { lanes.values.get(row).word(lane) } else { Some(0) };
        let word = value
            .zip(rest)
            .map(|(value, rest)| rest & !(mask << shift) | ((value >> (32 * index)) as u32) << shift);
        lanes.values.set_word(row, lane, word);
    }
}
