//! Loads, stores and atomics that stay inside their window. The interpreter gets all the others, and with them
//! every fault.

use ir::code::{Pc, Step};
use ir::operation::AtomicOp;
use ir::simd::{Row, RowId};
use ir::{Kind, Space, Transfer};
use smallvec::SmallVec;

use super::banks::nth_row;
use super::formula::Value;
use super::state::{Compiler, Group};
use super::{loads, locals, locate, matrices, stores};
use crate::masm::Register::{A, Pointer};
use crate::masm::{Address, Offsets, POINTERS, ScalarOp, VectorOp, Width};
use crate::region::{Guess, Reason};
use crate::scratch::{MOST_WORDS, STASH, in_scratch};
use crate::shape::span;

/// How far ahead of a run of global memory to fetch. The next blocks usually go there, and the processor can't
/// foresee that when each block takes a little of many lines.
const FETCH_AHEAD: usize = 256;
const CACHE_LINE: usize = 64;
/// How many steps on, and how many bytes away, an access may be in another's group.
const GROUP_STEPS: usize = 400;
const GROUP_BYTES: u32 = 1 << 24;

/// What an atomic does to shared memory, if machine code can.
fn update(step: &Step, transfer: Transfer) -> Option<ScalarOp> {
    match step.kind {
        _ if (transfer.space, transfer.size, step.out_count) != (Space::Shared, 4, 0) => None,
        Kind::Atomic(_, AtomicOp::Add) => Some(ScalarOp::Add),
        Kind::Atomic(_, AtomicOp::And) => Some(ScalarOp::And),
        Kind::Atomic(_, AtomicOp::Or) => Some(ScalarOp::Or),
        Kind::Atomic(_, AtomicOp::Xor) => Some(ScalarOp::Xor),
        _ => None,
    }
}

/// The same where all lanes have one address, with a word that changes nothing.
fn reduction(compiler: &Compiler, step: &Step, transfer: Transfer) -> Option<(VectorOp, u32)> {
    let is_uniform = step.rows.ins[..2].iter().all(|&row| compiler.is_uniform(row));
    Some(match step.kind {
        _ if !is_uniform || (transfer.space, transfer.size, step.out_count) != (Space::Shared, 4, 0) => {
            return None;
        }
        Kind::Atomic(_, AtomicOp::Add) => (VectorOp::Add, 0),
        Kind::Atomic(_, AtomicOp::And) => (VectorOp::And, !0),
        Kind::Atomic(_, AtomicOp::Or) => (VectorOp::Or, 0),
        Kind::Atomic(_, AtomicOp::Xor) => (VectorOp::Xor, 0),
        _ if compiler.job.watched => return None,
        Kind::Atomic(_, AtomicOp::Min { signed }) => (VectorOp::Min { signed }, !0 >> u32::from(signed)),
        Kind::Atomic(_, AtomicOp::Max { signed }) => (VectorOp::Max { signed }, u32::from(signed) << 31),
        _ => return None,
    })
}

/// Whether machine code can do the step's access, when it is in its window.
fn is_direct(step: &Step, transfer: Transfer) -> bool {
    match step.kind {
        Kind::Load(_) => !transfer.strong && transfer.space != Space::Param,
        Kind::Store(_) => !transfer.strong || transfer.space == Space::Shared,
        _ => update(step, transfer).is_some(),
    }
}

pub fn access(compiler: &mut Compiler, step: &Step, transfer: Transfer) {
    if let Some(slot) = compiler.run.stashed.iter().position(|&load| load == Some(compiler.pc)) {
        compiler.run.stashed[slot] = None;
        return compiler.deliver_from(step.rows.outs[0], nth_row(in_scratch!(stash), slot));
    }
    let may_be_local =
        transfer.space == Space::Generic && (transfer.strong || !compiler.may_guess(Guess::NotLocal));
    if transfer.space == Space::Local || may_be_local {
        return locals::access(compiler, step, transfer);
    }
    let reduction = reduction(compiler, step, transfer);
    if !is_direct(step, transfer) && reduction.is_none() {
        return compiler.call_back(false);
    }
    let transfer = Transfer { space: locate::space_of(compiler, step, transfer), ..transfer };
    let [low, high, ..] = step.rows.ins;
    let has_guessed = !compiler.values.whole && !compiler.is_uniform(low);
    let offsets = compiler.offsets_of(low).filter(|offsets| {
        compiler.is_uniform(high)
            && offsets.0.iter().all(|offset| offset % u32::from(transfer.size) == 0)
            && (!has_guessed || compiler.may_guess(Guess::AllLanes))
    });
    let data = stores::prepare_data(compiler, step, transfer);
    let Some(offsets) = offsets else { return lane_by_lane(compiler, step, transfer, &data) };

    let grouped = join_group(compiler, transfer);
    if let Some(transposed) = matrices::makes_tiles(compiler, step) {
        let base = grouped.or_else(|| lead_group(compiler, step, transfer, &offsets)).unwrap_or_else(|| {
            locate_group(compiler, step, transfer, (0, span(&offsets)));
            Address::at(A, 0)
        });
        return matrices::load_tiles(compiler, (base, Offsets::Fixed(&offsets)), transposed);
    }
    if loads::needs_gathering(compiler, 4, &offsets)
        && let Some((slot, words)) = stash_neighbours(compiler)
    {
        compiler.reserve_temporaries(MOST_WORDS + 2);
        locate_group(compiler, step, transfer, (0, span(&offsets) + 4 * (words - 1) as u32));
        loads::transposed(compiler, 4 * words as u8, (Address::at(A, 0), Offsets::Fixed(&offsets)), slot);
        compiler.release();
        return compiler.deliver_from(step.rows.outs[0], nth_row(in_scratch!(stash), slot));
    }
    let (base, miss) = match grouped.or_else(|| lead_group(compiler, step, transfer, &offsets)) {
        Some(base) => (base, None),
        None => {
            let miss = compiler.begin_miss(Reason::Miss(has_guessed.then_some(Guess::AllLanes)));
            locate::pattern(compiler, step, transfer, &offsets, miss);
            locate::journal(compiler, step, transfer, Some(&offsets), miss);
            (Address::at(A, 0), Some(miss))
        }
    };
    fetch_ahead(compiler, transfer, base, &offsets);
    match step.kind {
        Kind::Load(_) => loads::in_pattern(compiler, step, transfer.size, base, &offsets),
        _ if let Some(reduction) = reduction => stores::reduce(compiler, reduction, base, data[0]),
        _ => stores::in_pattern(compiler, (transfer.size, update(step, transfer)), base, &offsets, &data),
    }
    miss.inspect(|&miss| compiler.end_miss(miss));
}

fn lane_by_lane(compiler: &mut Compiler, step: &Step, transfer: Transfer, data: &[Value]) {
    compiler.reserve_temporaries(locate::TEMPORARIES);
    let locate_all = |compiler: &mut Compiler, extra| {
        let (again, miss) = (compiler.masm.label(), compiler.begin_miss(Reason::GroupMiss));
        compiler.masm.bind(again);
        locate::each_lane(compiler, step, transfer, extra, miss);
        compiler.rescue(miss, again);
    };
    if let Some(transposed) = matrices::makes_tiles(compiler, step) {
        locate_all(compiler, 0);
        compiler.release();
        return matrices::load_tiles(
            compiler,
            (Address::at(A, 0), Offsets::At(in_scratch!(offsets))),
            transposed,
        );
    }
    if let Some((slot, words)) = stash_neighbours(compiler) {
        locate_all(compiler, 4 * (words - 1) as u32);
        loads::to_stash(compiler, 4 * words as u8, slot);
        return compiler.deliver_from(step.rows.outs[0], nth_row(in_scratch!(stash), slot));
    }
    let miss = compiler.begin_miss(Reason::Miss(None));
    locate::each_lane(compiler, step, transfer, 0, miss);
    locate::journal(compiler, step, transfer, None, miss);
    compiler.release();
    match step.kind {
        Kind::Load(_) => loads::at_offsets(compiler, step, transfer.size),
        _ => stores::at_offsets(compiler, (transfer.size, update(step, transfer)), data),
    }
    compiler.end_miss(miss);
}

/// The steps from this one on, for as long as its address stays in its rows.
fn with_same_address<'a>(compiler: &Compiler<'a>) -> impl Iterator<Item = (&'a Step, Pc)> + use<'a> {
    let (code, address) = (compiler.job.code, &compiler.step().rows.ins[..2]);
    let steps = &code.steps[compiler.pc as usize..compiler.run.end as usize];
    let steps = &steps[..steps.len().min(GROUP_STEPS)];
    let last = steps.iter().position(|step| code.results(step).any(|row| address.contains(&row)));
    steps.iter().zip(compiler.pc..).take(last.map_or(steps.len(), |last| last + 1))
}

/// Tests the bounds of all the accesses ahead that differ from this one only in their offsets. Gives the
/// host's address for this one, if there are some.
fn lead_group(compiler: &mut Compiler, step: &Step, transfer: Transfer, offsets: &Row) -> Option<Address> {
    if compiler.job.watched || !compiler.may_guess(Guess::Group) {
        return None;
    }
    let address: [RowId; 2] = [step.rows.ins[0], step.rows.ins[1]];
    let (mut members, mut least, mut most) = (Vec::new(), 0, 0);
    let stays = |(other, _): &(&Step, Pc)| {
        matches!(
            other.kind,
            Kind::Compute(_) | Kind::Load(_) | Kind::Store(_) | Kind::Atomic(..) | Kind::Collective(_)
        )
    };
    for (other, pc) in with_same_address(compiler).take_while(stays).skip(1) {
        let (Kind::Load(theirs) | Kind::Store(theirs) | Kind::Atomic(theirs, _)) = other.kind else {
            continue;
        };
        // What may be written may be read, and all shared memory may be written.
        let is_allowed = transfer.space == Space::Shared
            || matches!(other.kind, Kind::Load(_))
            || matches!(step.kind, Kind::Store(_));
        let distance = theirs.offset.wrapping_sub(transfer.offset);
        if other.rows.ins[..2] == address
            && (theirs.space, theirs.size) == (transfer.space, transfer.size)
            && theirs.offset.abs_diff(transfer.offset) < GROUP_BYTES
            && distance % i32::from(transfer.size) == 0
            && is_allowed
            && is_direct(other, theirs)
        {
            members.push(pc);
            (least, most) = (least.min(distance), most.max(distance));
        }
    }
    let is_over = |group: &Option<Group>| {
        group.as_ref().is_none_or(|group| group.members.iter().all(|&pc| pc <= compiler.pc))
    };
    let index =
        (0..POINTERS).find(|&index| is_over(&compiler.run.groups[index])).filter(|_| !members.is_empty())?;

    locate_group(compiler, step, transfer, (least, most.abs_diff(least) + span(offsets)));
    let pointer = Pointer(index as u8);
    compiler.masm.load(Width::Wide, pointer, A.into());
    compiler.run.groups[index] =
        Some(Group { offset: transfer.offset + least, members, fetched: Vec::new() });
    Some(Address::at(pointer, 0).moved(-least))
}

fn locate_group(compiler: &mut Compiler, step: &Step, transfer: Transfer, range: (i32, u32)) {
    let (again, miss) = (compiler.masm.label(), compiler.begin_miss(Reason::GroupMiss));
    compiler.masm.bind(again);
    locate::range(compiler, step, transfer, range, miss.label);
    compiler.rescue(miss, again);
}

fn join_group(compiler: &Compiler, transfer: Transfer) -> Option<Address> {
    compiler.run.groups.iter().zip(0..).find_map(|(group, index)| {
        let group = group.as_ref().filter(|group| group.members.contains(&compiler.pc))?;
        Some(Address::at(Pointer(index), 0).moved(transfer.offset - group.offset))
    })
}

/// Unrolled loops and structures load neighbouring words by one address, with no store between.
/// Reserves rows of the stash for them, and gives the first with their number.
fn stash_neighbours(compiler: &mut Compiler) -> Option<(usize, usize)> {
    let first = compiler.step();
    let Kind::Load(transfer @ Transfer { size: 4, .. }) = first.kind else { return None };
    let mut loads = SmallVec::<[Pc; MOST_WORDS]>::new();
    let is_harmless = |(step, _): &(&Step, Pc)| {
        matches!(step.kind, Kind::Compute(_) | Kind::Load(Transfer { strong: false, .. }))
    };
    for (step, pc) in with_same_address(compiler).take_while(is_harmless) {
        let offset = transfer.offset.checked_add(4 * loads.len() as i32)?;
        if step.kind == Kind::Load(Transfer { offset, ..transfer })
            && step.rows.ins[..2] == first.rows.ins[..2]
            && loads.len() < MOST_WORDS
        {
            loads.push(pc);
        }
    }
    loads.truncate(loads.len() / 2 * 2);
    // The first rows are for loads that are several words by themselves.
    let is_free = |&slot: &usize| compiler.run.stashed[slot..][..MOST_WORDS].iter().all(Option::is_none);
    let slot = (MOST_WORDS..STASH).step_by(MOST_WORDS).find(is_free)?;
    if loads.is_empty() || compiler.job.watched || !compiler.may_guess(Guess::Group) {
        return None;
    }
    loads.iter().enumerate().skip(1).for_each(|(word, &pc)| compiler.run.stashed[slot + word] = Some(pc));
    Some((slot, loads.len()))
}

fn fetch_ahead(compiler: &mut Compiler, transfer: Transfer, base: Address, offsets: &Row) {
    let mut lines: Vec<usize> = offsets.0.iter().map(|&offset| offset as usize / CACHE_LINE).collect();
    lines.sort_unstable();
    lines.dedup();
    let is_dense = span(offsets) != 0 && lines.len() <= usize::from(transfer.size).max(4);
    for line in lines.into_iter().filter(|_| is_dense && transfer.space == Space::Global) {
        let ahead = base.plus(line * CACHE_LINE + FETCH_AHEAD * usize::from(transfer.size).div_ceil(4));
        if let Pointer(index) = base.base
            && let Some(Group { fetched, .. }) = &mut compiler.run.groups[usize::from(index)]
        {
            if fetched.iter().any(|earlier| earlier.abs_diff(ahead.offset) < CACHE_LINE as u32) {
                continue;
            }
            fetched.push(ahead.offset);
        }
        compiler.masm.prefetch(ahead);
    }
}
