//! Accesses to the lanes' own stacks by address. Each word of a stack is a row, so those at one index are
//! moves of a row.

use std::mem::offset_of;

use ir::address::{LOCAL_MARK, LocalAddress, STACK_BYTES};
use ir::code::Step;
use ir::geometry::LANES;
use ir::simd::RowId;
use ir::{Kind, Space, Transfer};

use super::banks::{nth_row, row_place};
use super::compute::define_vectors;
use super::exits::Miss;
use super::expansion::Sink;
use super::formula::{ALL, Formula, Value, constant, splat};
use super::loads::{self, low_bytes};
use super::state::Compiler;
use super::{locate, stores};
use crate::masm::Register::{A, B};
use crate::masm::{Address, Condition, Input, Lanes, Offsets, ScalarOp, Test, VectorOp, Width};
use crate::region::Reason;
use crate::scratch::{LOCAL_WINDOWS, LocalWindow, in_scratch, in_warp};
use crate::shape::line;

const ABOVE: Condition = Condition::Greater { signed: false };

/// An access, with its object if that is known as it is compiled. Otherwise its window has the last one.
type Target = (Transfer, Option<LocalWindow>);

/// `in_window!(step, field)`
macro_rules! in_window {
    ($step:expr, $field:ident) => {
        in_scratch!(local_windows)
            .plus($step.window() % LOCAL_WINDOWS * size_of::<LocalWindow>() + offset_of!(LocalWindow, $field))
    };
}

/// The access may be to the frame's own rows, so they must be there, and nothing is known of them after a write.
fn expose_memory(compiler: &mut Compiler, is_write: bool) {
    let rows =
        compiler.values.known.keys().copied().chain(compiler.banks.iter().flatten().map(|bank| bank.row));
    let rows: Vec<RowId> = rows.filter(|row| row.index() < compiler.job.function.memory_words).collect();
    for row in rows {
        compiler.write_row(row);
        if is_write {
            compiler.values.known.remove(&row);
            compiler.drop_banks(|_, held| held == row);
        }
    }
}

/// Of a step whose address is local, or may be.
pub fn access(compiler: &mut Compiler, step: &Step, transfer: Transfer) {
    expose_memory(compiler, !matches!(step.kind, Kind::Load(_)));
    if transfer.strong || transfer.offset.unsigned_abs() > STACK_BYTES {
        return compiler.call_back(false);
    }
    let (data, [low, high, ..]) = (stores::prepare_data(compiler, step, transfer), step.rows.ins);
    let is_uniform = compiler.is_uniform(low) && compiler.is_uniform(high);
    if !is_uniform {
        compiler.reserve_temporaries(locate::TEMPORARIES);
    }
    let (miss, mark) =
        (compiler.begin_miss(Reason::LocalMiss), if transfer.space == Space::Local { LOCAL_MARK } else { 0 });
    let array = known_array(compiler, high, mark).filter(|array| array.size >= transfer.size.into());
    if array.is_none() {
        compiler.masm.load(Width::Word, A, in_window!(step, end).into());
        compiler.masm.jump_if((ABOVE, Width::Word, A.into(), in_warp!(stack_bytes).into()), miss.label);
    }
    if let Some(array) = array {
        let high = compiler.scalar(high);
        compiler.masm.jump_if((Condition::Unequal, Width::Word, high, array.high.into()), miss.label);
    } else if compiler.is_uniform(high) {
        compiler.load_scalar(A, high);
        compiler.masm.operate(ScalarOp::Or, Width::Word, A.into(), mark.into());
        compiler
            .masm
            .jump_if((Condition::Unequal, Width::Word, A.into(), in_window!(step, high).into()), miss.label);
    } else {
        let f = &mut Formula::default();
        let high = compiler.value(f, high);
        let marked = f.or(high, constant(mark));
        let strays = f.xor(marked, splat(in_window!(step, high)));
        let strays = compiler.only_active(f, strays);
        compiler.expand(f, &[(strays, Sink::IfAny(u32::MAX, miss.label))]);
    }
    if is_uniform {
        at_one_index(compiler, step, (transfer, array), &data, miss);
    } else {
        at_any_indexes(compiler, step, (transfer, array), &data, miss);
    }
    compiler.end_miss(miss);
}

/// The object in the kernel's own frame that an upper word from the setup names. Its `high` lacks the mark.
fn known_array(compiler: &Compiler, high: RowId, mark: u32) -> Option<LocalWindow> {
    let job = compiler.job;
    let high = job.arrival.frame.get(compiler.invariant_behind(high)?).0[0];
    let address = Some(ir::Address::join(0, high | mark)).filter(|address| address.is_local())?;
    let pointer = LocalAddress::decode(address);
    let &(start, size) = job.locals.get(usize::from(pointer.object).checked_sub(1)?)?;
    let (lowest, end) =
        (LocalAddress { offset: start.cast_signed(), ..pointer }.encode().low(), start + size);
    (job.is_in_kernel() && pointer.frame == 0 && end <= 4 * job.function.memory_words)
        .then_some(LocalWindow { high, lowest, size, start, end })
}

/// Shows the checks the local offsets in the scratch.
fn observe(compiler: &mut Compiler, miss: Miss) {
    compiler.masm.load(Width::Word, B, compiler.pc.into());
    compiler.call_observer(in_scratch!(call_backs.observe_local), miss);
}

fn at_one_index(compiler: &mut Compiler, step: &Step, (transfer, array): Target, data: &[Value], miss: Miss) {
    let (size, kept) = (u32::from(transfer.size), in_scratch!(words));
    compiler.load_scalar(A, step.rows.ins[0]);
    let masm = &mut compiler.masm;
    if let Some(LocalWindow { lowest, size: bytes, start, .. }) = array {
        masm.operate(
            ScalarOp::Add,
            Width::Word,
            A.into(),
            transfer.offset.cast_unsigned().wrapping_sub(lowest).into(),
        );
        masm.jump_if((ABOVE, Width::Word, A.into(), (bytes - size).into()), miss.label);
        if start != 0 {
            masm.operate(ScalarOp::Add, Width::Word, A.into(), start.into());
        }
    } else {
        masm.operate(ScalarOp::Add, Width::Word, A.into(), transfer.offset.cast_unsigned().into());
        masm.operate(ScalarOp::Sub, Width::Word, A.into(), in_window!(step, lowest).into());
        masm.load(Width::Word, B, in_window!(step, start).into());
        masm.operate(ScalarOp::Add, Width::Wide, A.into(), B.into());
        masm.load(Width::Word, B, in_window!(step, end).into());
        masm.operate(ScalarOp::Sub, Width::Wide, B.into(), size.into());
        masm.jump_if((Condition::Greater { signed: true }, Width::Wide, A.into(), B.into()), miss.label);
    }
    masm.jump_if((Condition::Overlap, Width::Word, A.into(), (size - 1).into()), miss.label);
    if compiler.job.watched {
        masm.store(Width::Word, kept, A.into());
        compiler.expand(&mut Formula::default(), &[(splat(kept), Sink::Row(in_scratch!(local_offsets)))]);
        observe(compiler, miss);
        compiler.masm.load(Width::Word, A, kept.into());
    }
    let masm = &mut compiler.masm;
    if size < 4 {
        masm.load(Width::Word, B, A.into());
        masm.operate(ScalarOp::And, Width::Word, B.into(), 3.into());
        masm.operate(ScalarOp::Sub, Width::Word, A.into(), B.into());
        masm.operate(ScalarOp::ShiftLeft, Width::Word, B.into(), 3.into());
        masm.store(Width::Word, kept, B.into());
    }
    masm.operate(ScalarOp::ShiftLeft, Width::Wide, A.into(), LANES.ilog2().into());
    masm.operate(ScalarOp::Add, Width::Wide, A.into(), in_warp!(stack).into());

    let (shift, mask) =
        (if size < 4 { splat(kept) } else { constant(0) }, constant(low_bytes(transfer.size)));
    let row = |word| nth_row(Address::at(A, 0), word);
    for (word, out) in compiler.job.code.results(step).enumerate() {
        let f = &mut Formula::default();
        let lowered = f.right(Value::At(row(word)), shift, false);
        let value = f.and(lowered, mask);
        define_vectors(compiler, f, &[out], &[value]).expect("a move needs few temporaries");
    }
    for (word, &value) in data.iter().enumerate() {
        let (f, mut value, old) = (&mut Formula::default(), value, Value::At(row(word)));
        if size < 4 {
            let (raised, mask) = (f.left(value, shift), f.left(mask, shift));
            let changes = f.xor(raised, old);
            let changes = f.and(changes, mask);
            value = f.xor(changes, old);
        }
        if !compiler.values.whole {
            value = f.blend(Lanes::Active, value, old);
        }
        compiler.expand(f, &[(value, Sink::Row(row(word)))]);
    }
}

fn at_any_indexes(
    compiler: &mut Compiler,
    step: &Step,
    (transfer, array): Target,
    data: &[Value],
    miss: Miss,
) {
    let (size, f) = (u32::from(transfer.size), &mut Formula::default());
    let (low, offset) = (compiler.value(f, step.rows.ins[0]), transfer.offset.cast_unsigned());
    let (bound, within, start) = match array {
        Some(array) => {
            let within = f.add(low, constant(offset.wrapping_sub(array.lowest)));
            (compiler.masm.constant(&[array.size - size]), within, constant(array.start))
        }
        None => {
            let (masm, bound) = (&mut compiler.masm, in_scratch!(words));
            masm.load(Width::Word, A, in_window!(step, size).into());
            masm.jump_if((Condition::Less { signed: false }, Width::Word, A.into(), size.into()), miss.label);
            masm.operate(ScalarOp::Sub, Width::Word, A.into(), size.into());
            masm.store(Width::Word, bound, A.into());
            let low = f.add(low, constant(offset));
            (bound, f.sub(low, splat(in_window!(step, lowest))), splat(in_window!(step, start)))
        }
    };
    let offsets = f.add(within, start);
    // Up to here, choosing among all of an array's rows takes less than going lane by lane.
    let most = if compiler.file.has_masks { 64 } else { 32 };
    let elements = array.filter(|array| size >= 4 && array.size <= most).map(|array| {
        (array.start.next_multiple_of(size)..=array.end - size).step_by(size as usize).collect::<Vec<_>>()
    });
    let chosen = if compiler.values.whole { offsets } else { f.blend(Lanes::Active, offsets, ALL) };
    let [within, offsets] = [within, offsets].map(|value| compiler.only_active(f, value));
    let (words, bytes) = if size < 4 {
        (f.and(offsets, constant(!3)), f.and(offsets, constant(3)))
    } else {
        (offsets, constant(0))
    };
    let (rows, lanes) =
        (f.left(words, constant(LANES.ilog2())), f.add(compiler.constant_row(&line(4)), bytes));
    let mut sinks = vec![
        (if elements.is_some() { chosen } else { f.add(rows, lanes) }, Sink::Row(in_scratch!(offsets))),
        (within, Sink::IfAbove(bound, miss.label)),
        (offsets, Sink::IfAny(size - 1, miss.label)),
    ];
    sinks.extend(compiler.job.watched.then_some((offsets, Sink::Row(in_scratch!(local_offsets)))));
    compiler.expand(f, &sinks);
    if compiler.job.watched {
        observe(compiler, miss);
    }
    compiler.release();
    if let Some(elements) = elements {
        return among_rows(compiler, step, &elements, data);
    }

    compiler.masm.load(Width::Wide, A, in_warp!(stack).into());
    let (size, row) = (transfer.size.min(4), |word| nth_row(Address::at(A, 0), word));
    for (word, out) in compiler.job.code.results(step).enumerate() {
        let bank = compiler.reserve_bank();
        loads::gather(compiler, size, bank, row(word), None);
        compiler.deliver(out, bank);
    }
    for (word, &value) in data.iter().enumerate() {
        stores::scatter(compiler, (size, None), (row(word), Offsets::At(in_scratch!(offsets))), &[value]);
    }
}

/// Each active lane's offset, which is in the scratch, is that of one of these elements of the frame.
fn among_rows(compiler: &mut Compiler, step: &Step, elements: &[u32], data: &[Value]) {
    let row = |element: u32, word: usize| row_place(RowId::new(element / 4 + word as u32));
    for (word, out) in compiler.job.code.results(step).enumerate() {
        let f = &mut Formula::default();
        let offsets = f.computed(Value::At(in_scratch!(offsets)));
        let choices = elements.iter().map(|&element| (constant(element), Value::At(row(element, word))));
        let chosen = choices.reduce(|(_, others), (element, own)| {
            (element, f.choose(Test::Equal, [offsets, element], own, others))
        });
        let value = chosen.map_or(ALL, |(_, value)| value);
        define_vectors(compiler, f, &[out], &[value]).expect("a choice needs few temporaries");
    }
    let [offsets, new] = [0, 1].map(|index| compiler.temporaries[index]);
    for part in (0..compiler.parts()).filter(|_| !data.is_empty()) {
        compiler.masm.load_line(4, offsets, compiler.part_place(in_scratch!(offsets), part));
        for (&element, (word, &value)) in
            elements.iter().flat_map(|it| std::iter::repeat(it).zip(data.iter().enumerate()))
        {
            let (place, value) = (compiler.part_place(row(element, word), part), compiler.input(value, part));
            let inputs = [Input::Register(offsets), Input::word(element), Input::Memory(place), value];
            compiler.masm.compute(VectorOp::Choose(Test::Unequal), part, new, &inputs);
            compiler.masm.store_line(4, place, Input::Register(new), None);
        }
    }
}
