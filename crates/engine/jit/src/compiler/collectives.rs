//! Shuffles and votes of a whole warp.

use ir::code::Step;
use ir::geometry::LANES;
use ir::simd::{Row, RowId};
use ir::{Collective, LaneMask, Shuffle};
use machine::instructions::collective::shuffle_source;

use super::branches::true_lanes;
use super::compute::define_vectors;
use super::expansion::Sink;
use super::formula::{Formula, Value, constant};
use super::state::Compiler;
use crate::masm::Register::A;
use crate::masm::{Condition, Input, ScalarOp, Test, VectorOp, Width};
use crate::scratch::in_scratch;
use crate::shape::{Shape, UNIFORM};

const LAST: u32 = LANES as u32 - 1;

pub fn collective(compiler: &mut Compiler, step: &Step, collective: Collective) {
    let ([members, a, b, c, ..], outs) = (step.rows.ins, &step.rows.outs[..step.out_count.into()]);
    let (names_all, is_watched) =
        (compiler.constant_of(members) == Some(LaneMask::ALL.0), compiler.job.watched);
    match collective {
        _ if !compiler.values.whole || !compiler.has_homes() => compiler.call_back(false),
        // With all the lanes here, only the checks care which of them are named.
        Collective::Sync if !is_watched => {}
        Collective::Shuffle(mode) if (names_all || !is_watched) && !outs.is_empty() => {
            match (compiler.constant_of(b), compiler.constant_of(c)) {
                (Some(b), Some(c)) => fixed_shuffle(compiler, mode, outs, a, [b, c]),
                _ => any_shuffle(compiler, mode, outs, [a, b, c]),
            }
        }
        Collective::Ballot | Collective::All | Collective::Any if names_all && !outs.is_empty() => {
            let lanes = true_lanes(compiler, a);
            if collective == Collective::Ballot {
                compiler.masm.load(Width::LANES, A, lanes);
                return compiler.define_scalar(outs[0], A, Shape::Stepping(UNIFORM));
            }
            let (condition, set) = if collective == Collective::All {
                (Condition::Equal, LaneMask::ALL)
            } else {
                (Condition::Unequal, LaneMask::NONE)
            };
            compiler.masm.load_truth((condition, Width::LANES, lanes, set.0.into()), A);
            compiler.define_scalar(outs[0], A, Shape::Truth);
        }
        _ => compiler.call_back(false),
    }
}

fn fixed_shuffle(compiler: &mut Compiler, mode: Shuffle, outs: &[RowId], data: RowId, [b, c]: [u32; 2]) {
    let source = |lane: usize| shuffle_source(mode, lane as i32, b.cast_signed(), c.cast_signed());
    let (data, bank, width) = (compiler.plain_value(data), compiler.reserve_bank(), compiler.file.lanes);
    if let Some(lane) = source(0).filter(|_| (0..LANES).all(|lane| source(lane) == source(0))) {
        compiler.expand(&mut Formula::default(), &[(data, Sink::Row(in_scratch!(data)))]);
        compiler.masm.load(Width::Word, A, in_scratch!(data).plus(4 * lane).into());
        compiler.define_scalar(outs[0], A, Shape::Stepping(UNIFORM));
    } else {
        for part in 0..compiler.parts() {
            let lanes = (part * width..).take(width).map(|lane| source(lane).unwrap_or(lane));
            let words: Vec<_> =
                lanes.map(|lane| Some((compiler.input(data, lane / width), lane % width))).collect();
            compiler.masm.shuffle(compiler.vector(bank, part), &words);
        }
        compiler.deliver(outs[0], bank);
    }
    if let Some(&found) = outs.get(1).filter(|row| !compiler.dying.contains(row)) {
        compiler.masm.load(Width::LANES, A, LaneMask::ALL.filter(|lane| source(lane).is_some()).0.into());
        compiler.define_scalar(found, A, Shape::Lanes);
    }
}

/// `shuffle_source`, for each lane.
fn any_shuffle(compiler: &mut Compiler, mode: Shuffle, outs: &[RowId], [data, b, c]: [RowId; 3]) {
    let (f, table) = (&mut Formula::default(), in_scratch!(data));
    let data = compiler.value(f, data);
    compiler.expand(f, &[(data, Sink::Row(table))]);
    if mode == Shuffle::Index && compiler.is_uniform(b) && compiler.constant_of(c) == Some(LAST) {
        compiler.load_scalar(A, b);
        compiler.masm.operate(ScalarOp::And, Width::Word, A.into(), LAST.into());
        compiler.masm.load(Width::Word, A, table.indexed(A, 2).into());
        compiler.define_scalar(outs[0], A, Shape::Stepping(UNIFORM));
        return outs[1..].iter().for_each(|&found| compiler.define(found, Shape::Constant(u32::MAX)));
    }
    let (lane, [b, c]) =
        (compiler.constant_row(&Row::from_fn(|lane| lane as u32)), [b, c].map(|row| compiler.value(f, row)));
    let segment = c.word().map_or_else(|| f.right(c, constant(8), false), |c| constant(c >> 8));
    let [b, clamp, segment] = [b, c, segment].map(|operand| f.and(operand, constant(LAST)));
    let first = f.and(lane, segment);
    let mut in_segment = |within| {
        let within = if segment.word() == Some(0) { within } else { f.and_not(segment, within) };
        f.or(first, within)
    };
    let (bound, indexed) = (in_segment(clamp), in_segment(b));
    let source = match mode {
        Shuffle::Up => f.sub(lane, b),
        Shuffle::Down => f.add(lane, b),
        Shuffle::Butterfly => f.xor(lane, b),
        Shuffle::Index => indexed,
    };
    let (test, order) =
        (Test::AtMost { signed: true }, if mode == Shuffle::Up { [bound, source] } else { [source, bound] });
    let (found, mut inputs) = (in_scratch!(words), vec![f.choose(test, order, source, lane)]);
    let found_row = outs.get(1).filter(|row| !compiler.dying.contains(row));
    if found_row.is_some() {
        compiler.expand(f, &[(order[0], Sink::Lanes(test, order[1], found))]);
    }
    inputs.extend(
        (0..compiler.parts()).map(|part| Value::Same(Input::Memory(compiler.part_place(table, part)))),
    );
    let picked = f.push(VectorOp::Pick, &inputs);
    define_vectors(compiler, f, &outs[..1], &[picked]).expect("a shuffle needs few temporaries");
    if let Some(&row) = found_row {
        compiler.masm.load(Width::LANES, A, found.into());
        compiler.define_scalar(row, A, Shape::Lanes);
    }
}
