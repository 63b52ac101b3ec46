//! `cp.async`, `st.async` and `red.async`, and the groups that asynchronous operations are waited for in.

use ir::asynchrony::{AsyncOp, MbarrierOp, Queue};
use ir::operation::{AtomicOp, Int, IntOp, Operation, Relation};
use ir::{Access, Kind, Scope, Slot, Slots, Space, Transfer};
use ptx::{Literal, Operand, Type};

use super::access::SPACES;
use super::bulk::{ELEMENTS, REDUCTIONS};
use super::emit::Lowering;
use super::opcode::{Opcode, wrong_type};
use super::operands::elements;
use super::refusal::{Lowered, exactly, refuse};
use super::{bulk, convert, mbarrier};

pub(super) const COMPLETES_BYTES: &str = "mbarrier::complete_tx::bytes";

pub(super) fn immediate(operand: &Operand) -> Lowered<u32> {
    match operand {
        Operand::Literal(Literal::Int(value)) if let Ok(value) = u32::try_from(*value) => Ok(value),
        _ => Err(refuse("an operand must be a small constant")),
    }
}

/// The operands before the cache policy, if there is one.
pub(super) fn without_policy<'o>(op: &mut Opcode, operands: &'o [Operand]) -> &'o [Operand] {
    &operands[..operands.len().saturating_sub(op.take("L2::cache_hint").into())]
}

pub(super) fn weak(space: Space, size: u8) -> Transfer {
    Transfer::weak(space, size)
}

/// One end of a copy: a generic address, and the space that it must lie in.
pub(super) type End<'s> = (Space, &'s [Slot]);

/// The generic address that an operand in brackets stands for.
pub(super) fn bracketed(lowering: &mut Lowering, operand: &Operand, space: Space) -> Lowered<Slots> {
    let Operand::Address { base, offset } = operand else {
        return Err(refuse("this form of address is not supported"));
    };
    let (mut address, space) = match base {
        None => (lowering.constant_words(0, 2), space),
        Some(name) if let Some((slots, _)) = lowering.register(name) => (slots, space),
        Some(name) => lowering.symbol_address(name)?,
    };
    if *offset != 0 {
        address = lowering.displaced(&address, *offset);
    }
    address.resize(2, lowering.constant(0));
    Ok(convert::generic(lowering, &address, space))
}

fn tell_race_check(lowering: &mut Lowering, op: AsyncOp, ins: &[Slot]) {
    if lowering.program.options.checks.races {
        lowering.emit(Kind::Async(op), &[], ins);
    }
}

pub(super) fn probe(lowering: &mut Lowering, probe: ir::Probe, ins: &[Slot]) {
    if lowering.program.options.checks.races {
        lowering.emit(Kind::Probe(probe), &[], ins);
    }
}

/// The access that was just made to this generic address lasts until its queue is waited for.
pub(super) fn mark_in_flight(
    lowering: &mut Lowering,
    queue: Queue,
    access: Access,
    size: u8,
    address: &[Slot],
) {
    tell_race_check(lowering, AsyncOp::InFlight { queue, access, size }, address);
}

pub(super) fn commit_group(lowering: &mut Lowering, queue: Queue) {
    tell_race_check(lowering, AsyncOp::Commit(queue), &[]);
}

pub(super) fn wait_group(lowering: &mut Lowering, queue: Queue, left: u32, reads_only: bool) {
    tell_race_check(lowering, AsyncOp::Wait { queue, left, reads_only }, &[]);
}

pub(super) fn read_in_flight(
    lowering: &mut Lowering,
    queue: Queue,
    (space, address): End,
    size: u8,
) -> Slots {
    let data = lowering.results(Kind::Load(weak(space, size)), size.div_ceil(4).into(), address);
    mark_in_flight(lowering, queue, Access::Read, size, address);
    data
}

/// Stores the data, or with an `update` combines it with what is there.
pub(super) fn write_in_flight(
    lowering: &mut Lowering,
    queue: Queue,
    (space, address): End,
    (size, data): (u8, &[Slot]),
    update: Option<AtomicOp>,
) {
    let atomic = Transfer { strong: true, scope: Scope::Device, ..weak(space, size) };
    let (kind, access) = match update {
        Some(update) => (Kind::Atomic(atomic, update), Access::Atomic),
        None => (Kind::Store(weak(space, size)), Access::Write),
    };
    lowering.emit(kind, &[], &[address, data].concat());
    mark_in_flight(lowering, queue, access, size, address);
}

/// Every instruction that starts with `cp`.
pub(super) fn asynchronous_copy(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.require(&[("async", ())])?;
    let queue = if op.take("bulk") { Queue::Bulk } else { Queue::Copy };
    if op.take("commit_group") {
        commit_group(lowering, queue);
    } else if op.take("wait_group") {
        let [left] = exactly(operands)?;
        wait_group(lowering, queue, immediate(left)?, queue == Queue::Bulk && op.take("read"));
    } else if queue == Queue::Bulk {
        return bulk::bulk_copy(lowering, op, operands);
    } else if op.take("wait_all") {
        commit_group(lowering, queue);
        wait_group(lowering, queue, 0, false);
    } else if op.take("mbarrier") && op.take("arrive") {
        let (space, [barrier]) = (op.choose(SPACES).unwrap_or(Space::Generic), exactly(operands)?);
        op.ignore(&["b64"]);
        let (barrier, zero) = (bracketed(lowering, barrier, space)?, lowering.constant(0));
        mbarrier::use_mbarrier(
            lowering,
            (MbarrierOp::Track { counted: op.take("noinc") }, true),
            &[],
            &barrier,
            [zero; 2],
        );
    } else {
        return small_copy(lowering, op, operands);
    }
    Ok(())
}

fn small_copy(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["ca", "cg", "L2::64B", "L2::128B", "L2::256B"]);
    if (op.choose(SPACES), op.choose(SPACES)) != (Some(Space::Shared), Some(Space::Global)) {
        return Err(refuse("it copies only from global to shared memory"));
    }
    let (to, from, size, read) = match without_policy(op, operands) {
        [to, from, size] => (to, from, size, size),
        [to, from, size, read] => (to, from, size, read),
        _ => return Err(refuse("it has the wrong number of operands")),
    };
    let Ok(bytes @ (4 | 8 | 16)) = u8::try_from(immediate(size)?) else {
        return Err(refuse("it copies 4, 8 or 16 bytes"));
    };
    let copy = |this: &mut Lowering| {
        let (to, from) = (bracketed(this, to, Space::Shared)?, bracketed(this, from, Space::Global)?);
        if read == size {
            let data = read_in_flight(this, Queue::Copy, (Space::Global, &from), bytes);
            this.emit(Kind::Store(weak(Space::Shared, bytes)), &[], &[&to[..], &data].concat());
        } else {
            let count = source_size(this, read, bytes)?;
            padded_copy(this, [&to, &from], bytes, count);
        }
        mark_in_flight(this, Queue::Copy, Access::Write, bytes, &to);
        Ok(())
    };
    if read == size { copy(lowering) } else { lowering.detour(copy) }
}

/// The operand is a size, or a predicate that says to read nothing.
fn source_size(lowering: &mut Lowering, operand: &Operand, size: u8) -> Lowered<Slot> {
    let is_truth = match operand {
        Operand::Name(name) => lowering.register(name).is_some_and(|(_, ty)| ty == Type::Pred),
        other => matches!(other, Operand::Not(_)),
    };
    let value = lowering.source(operand, Type::U32)?[0];
    let choices = [value, lowering.constant(0), lowering.constant(size.into())];
    Ok(if is_truth { lowering.word(Operation::Select, &choices) } else { value })
}

/// Copies `count` bytes, and zeros after them. A part of the source goes byte by byte, since the rest
/// may be out of bounds.
fn padded_copy(lowering: &mut Lowering, [to, from]: [&[Slot]; 2], size: u8, count: Slot) {
    let [whole, part, test, byte, done] = std::array::from_fn(|_| lowering.new_block());
    let [zero, one, full] = [0, 1, size.into()].map(|value| lowering.constant(value));
    let store = |this: &mut Lowering, size, to: &[Slot], data: &[Slot]| {
        this.emit(Kind::Store(weak(Space::Shared, size)), &[], &[to, data].concat())
    };
    let is_whole = lowering.word(Operation::CompareInt(Relation::Equal, Int::U32), &[count, full]);
    lowering.fork(Kind::Branch, is_whole, &[whole, part]);

    lowering.block = whole;
    let data = read_in_flight(lowering, Queue::Copy, (Space::Global, from), size);
    store(lowering, size, to, &data);
    lowering.go_to(done);

    lowering.block = part;
    lowering.emit(Kind::Async(AsyncOp::CheckSourceSize(size)), &[], &[count]);
    store(lowering, size, to, &[zero; 4][..usize::from(size / 4)]);
    let index = lowering.word(Operation::Copy, &[zero]);
    lowering.go_to(test);

    lowering.block = test;
    let has_more = lowering.word(Operation::CompareInt(Relation::Less, Int::U32), &[index, count]);
    lowering.fork(Kind::Branch, has_more, &[byte, done]);

    lowering.block = byte;
    let add = Operation::Int(IntOp::Add, Int::U64);
    let [to, from] = [to, from].map(|base| lowering.value(add, 2, &[base[0], base[1], index, zero]));
    let data = read_in_flight(lowering, Queue::Copy, (Space::Global, &from), 1);
    store(lowering, 1, &to, &data);
    lowering.compute(Operation::Int(IntOp::Add, Int::U32), &[index], &[index, one]);
    lowering.go_to(test);
    lowering.block = done;
}

/// `st.async` and `red.async`.
pub(super) fn asynchronous_store(lowering: &mut Lowering, op: &mut Opcode, operands: &[Operand]) -> Lowered {
    op.ignore(&["async", "weak", "relaxed", "cluster"]);
    op.require(&[(COMPLETES_BYTES, ())])?;
    let (space, [to, value, barrier]) = (op.choose(SPACES).unwrap_or(Space::Generic), exactly(operands)?);
    let (count, ty) = (op.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1), op.ty()?);
    let size = ty.size() as usize * count;
    if !matches!(ty.size(), 4 | 8) || size > 16 {
        return Err(wrong_type());
    }
    let update = match ELEMENTS.iter().find(|(known, _)| *known == ty && count == 1) {
        _ if op.name == "st" => None,
        Some(&(_, element)) => Some(op.require(REDUCTIONS)?.of(element).ok_or_else(wrong_type)?),
        None => return Err(wrong_type()),
    };
    let (to, barrier) = (bracketed(lowering, to, space)?, bracketed(lowering, barrier, space)?);
    let data = lowering.packed(&elements(value, count)?, ty)?;
    write_in_flight(lowering, Queue::Transaction, (space, &to), (size as u8, &data), update);
    let counts = [lowering.constant(0), lowering.constant(size as u32)];
    mbarrier::use_mbarrier(lowering, (MbarrierOp::Complete { by_copy: true }, true), &[], &barrier, counts);
    Ok(())
}
