//! Accesses to the lanes' own stacks by address. Each word of a stack is a row, so those at one index are
//! moves of a row.

use std::mem::offset_of;

use ir::address::{LOCAL_MARK, STACK_BYTES};
use ir::code::Step;
use ir::geometry::LANES;
use ir::simd::RowId;
use ir::{Kind, Space, Transfer};

use super::banks::nth_row;
use super::compute::define_vectors;
use super::exits::Miss;
use super::expansion::Sink;
use super::formula::{Formula, Value, constant, splat};
use super::loads::{self, low_bytes};
use super::state::Compiler;
use super::{locate, stores};
use crate::masm::Register::{A, B};
use crate::masm::{Address, Condition, Lanes, Offsets, ScalarOp, Width};
use crate::region::Reason;
use crate::scratch::{LOCAL_WINDOWS, LocalWindow, in_scratch, in_warp};
use crate::shape::line;

const ABOVE: Condition = Condition::Greater { signed: false };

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
    compiler.masm.load(Width::Word, A, in_window!(step, end).into());
    compiler.masm.jump_if((ABOVE, Width::Word, A.into(), in_warp!(stack_bytes).into()), miss.label);
    if compiler.is_uniform(high) {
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
        at_one_index(compiler, step, transfer, &data, miss);
    } else {
        at_any_indexes(compiler, step, transfer, &data, miss);
    }
    compiler.end_miss(miss);
}

/// Shows the checks the local offsets in the scratch.
fn observe(compiler: &mut Compiler, miss: Miss) {
    compiler.masm.load(Width::Word, B, compiler.pc.into());
    compiler.call_observer(in_scratch!(call_backs.observe_local), miss);
}

fn at_one_index(compiler: &mut Compiler, step: &Step, transfer: Transfer, data: &[Value], miss: Miss) {
    let (size, kept) = (u32::from(transfer.size), in_scratch!(words));
    compiler.load_scalar(A, step.rows.ins[0]);
    let masm = &mut compiler.masm;
    masm.operate(ScalarOp::Add, Width::Word, A.into(), transfer.offset.cast_unsigned().into());
    masm.operate(ScalarOp::Sub, Width::Word, A.into(), in_window!(step, lowest).into());
    masm.load(Width::Word, B, in_window!(step, start).into());
    masm.operate(ScalarOp::Add, Width::Wide, A.into(), B.into());
    masm.load(Width::Word, B, in_window!(step, end).into());
    masm.operate(ScalarOp::Sub, Width::Wide, B.into(), size.into());
    masm.jump_if((Condition::Greater { signed: true }, Width::Wide, A.into(), B.into()), miss.label);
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

fn at_any_indexes(compiler: &mut Compiler, step: &Step, transfer: Transfer, data: &[Value], miss: Miss) {
    let (size, bound, f) = (u32::from(transfer.size), in_scratch!(words), &mut Formula::default());
    let masm = &mut compiler.masm;
    masm.load(Width::Word, A, in_window!(step, size).into());
    masm.jump_if((Condition::Less { signed: false }, Width::Word, A.into(), size.into()), miss.label);
    masm.operate(ScalarOp::Sub, Width::Word, A.into(), size.into());
    masm.store(Width::Word, bound, A.into());
    let low = compiler.value(f, step.rows.ins[0]);
    let low = f.add(low, constant(transfer.offset.cast_unsigned()));
    let within = f.sub(low, splat(in_window!(step, lowest)));
    let offsets = f.add(within, splat(in_window!(step, start)));
    let [within, offsets] = [within, offsets].map(|value| compiler.only_active(f, value));
    let (words, bytes) = if size < 4 {
        (f.and(offsets, constant(!3)), f.and(offsets, constant(3)))
    } else {
        (offsets, constant(0))
    };
    let (rows, lanes) =
        (f.left(words, constant(LANES.ilog2())), f.add(compiler.constant_row(&line(4)), bytes));
    let mut sinks = vec![
        (f.add(rows, lanes), Sink::Row(in_scratch!(offsets))),
        (within, Sink::IfAbove(bound, miss.label)),
        (offsets, Sink::IfAny(size - 1, miss.label)),
    ];
    sinks.extend(compiler.job.watched.then_some((offsets, Sink::Row(in_scratch!(local_offsets)))));
    compiler.expand(f, &sinks);
    if compiler.job.watched {
        observe(compiler, miss);
    }
    compiler.release();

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
