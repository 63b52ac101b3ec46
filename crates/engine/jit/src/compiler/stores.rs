//! Moves data from rows to memory, once its bounds are known to hold. Where lanes collide, the highest wins.

use std::collections::BTreeMap;

use ir::code::Step;
use ir::geometry::LANES;
use ir::simd::Row;
use ir::{Kind, Transfer};
use smallvec::SmallVec;

use super::banks::nth_row;
use super::expansion::Sink;
use super::formula::{Formula, Value, splat};
use super::state::Compiler;
use crate::masm::Register::{A, B, C, D};
use crate::masm::{Address, Condition, Input, Label, Lanes, Offsets, Scalar, ScalarOp, VectorOp, Width};
use crate::region::interleaved;
use crate::scratch::{MOST_WORDS, in_scratch};
use crate::shape::{line, span};

/// The size of an element, and what is done to it unless it is simply replaced.
pub type Effect = (u8, Option<ScalarOp>);

/// The words that the step stores, in a form that needs no temporaries.
pub fn prepare_data(
    compiler: &mut Compiler,
    step: &Step,
    transfer: Transfer,
) -> SmallVec<[Value; MOST_WORDS]> {
    let words = if matches!(step.kind, Kind::Load(_)) { 0 } else { transfer.size.div_ceil(4).into() };
    let rows = &step.rows.ins[2..][..words];
    if compiler.job.watched {
        rows.iter().for_each(|&row| compiler.write_row(row));
    }
    rows.iter().map(|&row| compiler.plain_value(row)).collect()
}

/// At `base` plus each active lane's offset.
pub fn in_pattern(compiler: &mut Compiler, effect: Effect, base: Address, offsets: &Row, data: &[Value]) {
    match effect {
        (size, None) if span(offsets) == 0 => {
            let words = staged(compiler, data);
            compiler.masm.operate(ScalarOp::HighestBit, Width::LANES, D.into(), in_scratch!(active).into());
            for (index, word) in words.into_iter().enumerate() {
                put(compiler, (size.min(4), None), base.plus(4 * index), word.of(|row| row.indexed(D, 2)));
            }
        }
        (size, None) if by_vectors(compiler, size, base, offsets, data) => {}
        _ => scatter(compiler, effect, (base, Offsets::Fixed(offsets)), data),
    }
}

/// Combines the active lanes' words and the one at `place`, and leaves the result there.
pub fn reduce(compiler: &mut Compiler, (op, identity): (VectorOp, u32), place: Address, data: Value) {
    let ([total, more], own) = ([0, 1].map(|index| compiler.temporaries[index]), Input::Register);
    for part in 0..compiler.parts() {
        let (mut words, to) = (compiler.input(data, part), if part == 0 { total } else { more });
        if !compiler.values.whole {
            compiler.masm.compute(VectorOp::Blend(Lanes::Active), part, to, &[words, Input::word(identity)]);
            words = own(to);
        }
        match part {
            0 => compiler.masm.compute(VectorOp::Move, part, total, &[words]),
            _ => compiler.masm.compute(op, part, total, &[own(total), words]),
        }
    }
    for distance in (0..compiler.file.lanes.ilog2()).map(|power| 1 << power) {
        let words: Vec<_> =
            (0..compiler.file.lanes).map(|lane| Some((own(total), lane ^ distance))).collect();
        compiler.masm.shuffle(more, &words);
        compiler.masm.compute(op, 0, total, &[own(total), own(more)]);
    }
    compiler.masm.compute(op, 0, total, &[own(total), Input::Splat(place)]);
    compiler.masm.store_first(place, own(total));
}

/// At `A` plus the offsets in the scratch.
pub fn at_offsets(compiler: &mut Compiler, effect @ (size, update): Effect, data: &[Value]) {
    let (scattered, done, base) = (compiler.masm.label(), compiler.masm.label(), Address::at(A, 0));
    if update.is_none()
        && (stores_lines(compiler, size)
            || compiler.values.whole && windows(compiler, size, &line(size), data).is_some())
    {
        unless_in_line(compiler, size, scattered);
        by_vectors(compiler, size, base, &line(size), data);
        compiler.masm.jump(done);
    }
    compiler.masm.bind(scattered);
    scatter(compiler, effect, (base, Offsets::At(in_scratch!(offsets))), data);
    compiler.masm.bind(done);
}

/// Jumps unless the offsets in the scratch are those of elements in a line. If they are, `A` moves to where
/// lane 0's is, or would be.
pub fn unless_in_line(compiler: &mut Compiler, size: u8, otherwise: Label) {
    let (f, start, first) =
        (&mut Formula::default(), in_scratch!(words), compiler.first_word(in_scratch!(offsets)));
    let masm = &mut compiler.masm;
    masm.load(Width::Word, B, first.into());
    masm.jump_if(
        (
            Condition::Greater { signed: false },
            Width::Word,
            B.into(),
            (!0 - u32::from(size) * LANES as u32).into(),
        ),
        otherwise,
    );
    if !compiler.values.whole {
        masm.operate(ScalarOp::ShiftLeft, Width::Wide, D.into(), size.ilog2().into());
        masm.operate(ScalarOp::Sub, Width::Wide, B.into(), D.into());
    }
    masm.store(Width::Word, start, B.into());
    let starts = f.sub(Value::At(in_scratch!(offsets)), compiler.constant_row(&line(size)));
    let strays = f.xor(starts, splat(start));
    let strays = compiler.only_active(f, strays);
    compiler.expand(f, &[(strays, Sink::IfAny(u32::MAX, otherwise))]);
    compiler.masm.operate(ScalarOp::Add, Width::Wide, A.into(), B.into());
}

/// A label to bind after a part's code, which is skipped if the part has no active lane.
pub fn unless_idle(compiler: &mut Compiler, part: usize) -> Label {
    let (next, lanes) =
        (compiler.masm.label(), (u32::MAX >> (32 - compiler.file.lanes)) << (part * compiler.file.lanes));
    if !compiler.values.whole {
        compiler
            .masm
            .jump_if((Condition::Disjoint, Width::LANES, in_scratch!(active).into(), lanes.into()), next);
    }
    next
}

fn stores_lines(compiler: &Compiler, size: u8) -> bool {
    size == 4 || size < 4 && (compiler.values.whole || compiler.file.has_masks)
}

/// The offset of a vector in memory, and where each of its words comes from.
type Window = (u32, Vec<Option<(Input, usize)>>);

/// Vectors that cover a whole warp's words, if there are few.
fn windows(compiler: &Compiler, size: u8, offsets: &Row, data: &[Value]) -> Option<Vec<Window>> {
    let (width, mut words) = (compiler.file.lanes, BTreeMap::new());
    for (lane, offset) in offsets.0.into_iter().enumerate().filter(|_| size >= 4) {
        let places = (offset..).step_by(4);
        words.extend(places.zip(data.iter().map(|&word| (compiler.input(word, lane / width), lane % width))));
    }
    let (mut windows, mut cost) = (Vec::new(), 0);
    while let Some((&start, _)) = words.first_key_value() {
        let picks: Vec<_> = (start..).step_by(4).take(width).map(|place| words.remove(&place)).collect();
        let inputs: Vec<Input> = picks.iter().flatten().map(|pick| pick.0).collect();
        cost += 1 + (0..inputs.len()).filter(|&index| !inputs[..index].contains(&inputs[index])).count();
        if cost > LANES * data.len() * 5 / 8 || inputs.len() < width && !compiler.file.has_masks {
            return None;
        }
        windows.push((start, picks));
    }
    Some(windows).filter(|windows| !windows.is_empty())
}

/// Tells whether it could.
fn by_vectors(compiler: &mut Compiler, size: u8, base: Address, offsets: &Row, data: &[Value]) -> bool {
    let parts = offsets.0.chunks(compiler.file.lanes);
    if stores_lines(compiler, size)
        && parts.clone().all(|part| part.windows(2).all(|pair| pair[1] == pair[0] + u32::from(size)))
    {
        for (part, offsets) in parts.enumerate() {
            let lanes = (!compiler.values.whole).then_some((Lanes::Active, part));
            compiler.masm.store_line(
                size,
                base.plus(offsets[0] as usize),
                compiler.input(data[0], part),
                lanes,
            );
        }
        return true;
    }
    let Some(windows) = windows(compiler, size, offsets, data).filter(|_| compiler.values.whole) else {
        return false;
    };
    for (start, picks) in windows {
        let (spare, filled) = (
            compiler.temporaries[0],
            picks.iter().rev().fold(0, |lanes, pick| lanes << 1 | u64::from(pick.is_some())),
        );
        compiler.masm.shuffle(spare, &picks);
        let lanes = picks.contains(&None).then_some((Lanes::Fixed(filled), 0));
        compiler.masm.store_line(4, base.plus(start as usize), Input::Register(spare), lanes);
    }
    true
}

/// A word of data, where scalar instructions can read it.
#[derive(Clone, Copy)]
enum Staged {
    Uniform(Scalar),
    Row(Address),
}

impl Staged {
    fn of(self, lane: impl FnOnce(Address) -> Address) -> Scalar {
        match self {
            Staged::Uniform(scalar) => scalar,
            Staged::Row(row) => lane(row).into(),
        }
    }
}

fn staged(compiler: &mut Compiler, data: &[Value]) -> SmallVec<[Staged; MOST_WORDS]> {
    let stage = |(index, &word): (usize, &Value)| match (word, compiler.input(word, 0)) {
        (_, Input::Constant(bits)) => Staged::Uniform((bits as u32).into()),
        (_, Input::Splat(home)) => Staged::Uniform(home.into()),
        (_, Input::Memory(row)) => Staged::Row(row),
        _ => {
            let row = nth_row(in_scratch!(data), index);
            compiler.expand(&mut Formula::default(), &[(word, Sink::Row(row))]);
            Staged::Row(row)
        }
    };
    data.iter().enumerate().map(stage).collect()
}

fn put(compiler: &mut Compiler, (size, update): Effect, to: Address, from: Scalar) {
    match update {
        Some(op) => compiler.masm.operate(op, Width::Word, to.into(), from),
        None => compiler.masm.store(Width::of(size.into()), to, from),
    }
}

/// Lane by lane, from the lowest up.
pub fn scatter(compiler: &mut Compiler, effect: Effect, (base, offsets): (Address, Offsets), data: &[Value]) {
    if compiler.values.whole {
        return scatter_all(compiler, effect, (base, offsets), data);
    }
    let row = match offsets {
        Offsets::Fixed(offsets) => compiler.masm.constant(&offsets.0),
        Offsets::At(row) => row,
    };
    let at_once = |compiler: &mut Compiler, part| {
        let (offsets, words) = (compiler.input(Value::At(row), part), compiler.input(data[0], part));
        let next = unless_idle(compiler, part);
        let is_done = compiler.masm.scatter(part, (base, offsets), words);
        compiler.masm.bind(next);
        is_done
    };
    if effect == (4, None)
        && compiler.file.has_masks
        && (0..compiler.parts()).all(|part| at_once(compiler, part))
    {
        return;
    }
    if let Offsets::Fixed(_) = offsets {
        compiler.expand(&mut Formula::default(), &[(Value::At(row), Sink::Row(in_scratch!(offsets)))]);
    }
    let (words, again) = (staged(compiler, data), compiler.masm.label());
    compiler.masm.load(Width::LANES, B, in_scratch!(active).into());
    compiler.masm.bind(again);
    compiler.masm.operate(ScalarOp::LowestBit, Width::LANES, D.into(), B.into());
    compiler.masm.load(Width::Word, C, in_scratch!(offsets).indexed(D, 2).into());
    for (index, word) in words.into_iter().enumerate() {
        put(
            compiler,
            (effect.0.min(4), effect.1),
            base.indexed(C, 0).plus(4 * index),
            word.of(|row| row.indexed(D, 2)),
        );
    }
    compiler.masm.operate(ScalarOp::WithoutLowestBit, Width::LANES, B.into(), B.into());
    compiler.masm.jump_if((Condition::Unequal, Width::LANES, B.into(), 0.into()), again);
}

fn scatter_all(
    compiler: &mut Compiler,
    (size, update): Effect,
    (base, offsets): (Address, Offsets),
    data: &[Value],
) {
    // Several words go two at a time.
    let rows = |pair: usize| [0, 1].map(|half| nth_row(in_scratch!(data), 2 * pair + half));
    for (pair, &words) in data.as_chunks().0.iter().enumerate() {
        let formula = &mut Formula::default();
        let sinks = formula.join(words).into_iter().zip(rows(pair).map(Sink::Row));
        compiler.expand(formula, &sinks.collect::<Vec<_>>());
    }
    let word = (size <= 4).then(|| staged(compiler, data)[0]);
    for lane in 0..LANES {
        let element = match offsets {
            Offsets::Fixed(offsets) => base.plus(offsets.0[lane] as usize),
            Offsets::At(row) if lane % 2 == 0 => {
                compiler.masm.load(Width::Wide, D, row.plus(4 * lane).into());
                compiler.masm.load(Width::Word, C, D.into());
                base.indexed(C, 0)
            }
            Offsets::At(_) => {
                compiler.masm.operate(
                    ScalarOp::ShiftRight { signed: false },
                    Width::Wide,
                    D.into(),
                    32.into(),
                );
                base.indexed(D, 0)
            }
        };
        if let Some(word) = word {
            put(compiler, (size, update), element, word.of(|row| row.plus(4 * lane)));
        }
        for pair in 0..data.len() / 2 {
            let (half, place) = interleaved(lane, 0);
            put(compiler, (8, None), element.plus(8 * pair), rows(pair)[half].plus(4 * place).into());
        }
    }
}
