//! Moves data from memory to rows, once its bounds are known to hold.

use ir::Kind;
use ir::code::Step;
use ir::geometry::LANES;
use ir::operation::{Format, Operation};
use ir::simd::{Row, RowId};

use super::banks::nth_row;
use super::edges::pairs_doubles;
use super::locate::last_offset;
use super::state::Compiler;
use super::stores::{unless_idle, unless_in_line};
use crate::masm::Register::{A, B, C, D};
use crate::masm::{
    Address, Condition, Input, Label, Lanes, Offsets, ScalarOp, Test, Vector, VectorOp, Width,
};
use crate::region::interleaved;
use crate::scratch::{MOST_WORDS, in_scratch};
use crate::shape::{Shape, UNIFORM, line, span};

/// Lanes whose addresses are all within this many vectors are loaded by permuting those.
const NEAR: usize = 4;

/// How one vector is loaded from fixed offsets.
enum Way {
    Line,
    /// Each word is spread over its lanes.
    Splats,
    /// From whole vectors that start at these offsets.
    Windows(Vec<u32>),
    Gather,
}

/// `extent` bytes may be read.
fn way_for(offsets: &[u32], size: u8, extent: u32) -> Way {
    let (bytes, size) = (4 * offsets.len() as u32, u32::from(size));
    let mut distinct = offsets.to_vec();
    distinct.sort_unstable();
    distinct.dedup();
    if size <= 4 && offsets.windows(2).all(|pair| pair[1] == pair[0] + size) {
        return Way::Line;
    }
    if size >= 4 && distinct.len() <= if extent < bytes { offsets.len() / 2 } else { 2 } {
        return Way::Splats;
    }
    let Some(last) = extent.checked_sub(bytes) else { return Way::Gather };
    let cover = |alignment: u32| {
        let mut starts: Vec<u32> = Vec::new();
        for &offset in &distinct {
            if starts.last().is_none_or(|start| offset + size > start + bytes) {
                starts.push((offset / alignment * alignment).min(last));
            }
        }
        starts
    };
    // Vectors that are in step with the first address usually keep to their cache lines.
    let starts = std::cmp::min_by_key(cover(bytes), cover(1), Vec::len);
    let most = if size > 4 { offsets.len() / 4 } else { offsets.len() / 3 + 1 };
    if starts.len() <= most { Way::Windows(starts) } else { Way::Gather }
}

/// One word of each element, for the lanes of a part.
fn load_part(
    compiler: &mut Compiler,
    to: Vector,
    (size, word): (u8, usize),
    (base, all): (Address, &Row),
    part: usize,
) {
    load_within(compiler, to, (size, word), (base, all, span(all) + u32::from(size)), part);
}

/// The same, where this many bytes from `base` may be read.
fn load_within(
    compiler: &mut Compiler,
    to: Vector,
    (size, word): (u8, usize),
    (base, all, extent): (Address, &Row, u32),
    part: usize,
) {
    let lanes = part * compiler.file.lanes..(part + 1) * compiler.file.lanes;
    let (offsets, at) = (&all.0[lanes.clone()], |offset: u32| base.plus(offset as usize));
    match way_for(offsets, size, extent) {
        Way::Line => compiler.masm.load_line(size, to, at(offsets[0])),
        Way::Splats => {
            let words: Vec<_> =
                offsets.iter().map(|&offset| Some((Input::Splat(at(offset).plus(4 * word)), 0))).collect();
            compiler.masm.shuffle(to, &words);
        }
        Way::Windows(starts) => {
            let place = |&offset: &u32| {
                let fits = |&&start: &&u32| {
                    start <= offset && offset + u32::from(size) <= start + 4 * offsets.len() as u32
                };
                let start = *starts.iter().find(fits).expect("the windows cover the offsets");
                (start, (offset - start) as usize + 4 * word)
            };
            let places: Vec<_> = offsets.iter().map(place).collect();
            let words: Vec<_> =
                places.iter().map(|&(start, within)| Some((Input::Memory(at(start)), within / 4))).collect();
            compiler.masm.shuffle(to, &words);
            if size < 4 {
                let shifts: Vec<u32> = places.iter().map(|&(_, within)| within as u32 % 4 * 8).collect();
                let (own, shifts) = (Input::Register(to), Input::Memory(compiler.masm.constant(&shifts)));
                compiler.masm.compute(VectorOp::ShiftRight { signed: false }, part, to, &[own, shifts]);
                compiler.masm.compute(VectorOp::And, part, to, &[own, Input::word(low_bytes(size))]);
            }
        }
        Way::Gather => {
            let from = (base.plus(4 * word), Offsets::Fixed(all));
            compiler.masm.gather(size.min(4), to, from, &lanes.collect::<Vec<_>>());
        }
    }
}

pub fn low_bytes(size: u8) -> u32 {
    u32::MAX >> (32 - 8 * size.min(4))
}

pub fn needs_gathering(compiler: &Compiler, size: u8, offsets: &Row) -> bool {
    let extent = span(offsets) + u32::from(size);
    offsets.0.chunks(compiler.file.lanes).any(|part| matches!(way_for(part, size, extent), Way::Gather))
}

/// At `base` plus each lane's offset, active or not.
pub fn in_pattern(compiler: &mut Compiler, step: &Step, size: u8, base: Address, offsets: &Row) {
    let is_transposed = size > 4 && needs_gathering(compiler, size, offsets);
    if is_transposed {
        compiler.reserve_temporaries(MOST_WORDS + 2);
        transposed(compiler, size, (base, Offsets::Fixed(offsets)), 0);
        compiler.release();
    }
    if size == 8 && !is_transposed && span(offsets) != 0 && wants_pair(compiler, step) {
        return interleaved_pair(compiler, [step.rows.outs[0], step.rows.outs[1]], (base, offsets));
    }
    for (word, row) in compiler.job.code.results(step).enumerate() {
        if span(offsets) == 0 && compiler.has_homes() {
            compiler.masm.load(Width::of(size.min(4).into()), B, base.plus(4 * word).into());
            compiler.define_scalar(row, B, Shape::Stepping(UNIFORM));
        } else if is_transposed {
            compiler.deliver_from(row, nth_row(in_scratch!(stash), word));
        } else {
            let bank = compiler.reserve_bank();
            for part in 0..compiler.parts() {
                load_part(compiler, compiler.vector(bank, part), (size, word), (base, offsets), part);
            }
            compiler.deliver(row, bank);
        }
    }
}

/// Whether the loaded words go straight into arithmetic on doubles.
fn wants_pair(compiler: &Compiler, step: &Step) -> bool {
    let [low, high, ..] = step.rows.outs;
    let reader =
        compiler.next_reader(low, compiler.pc + 1).map(|pc| compiler.job.code.steps[pc as usize].kind);
    matches!(reader, Some(Kind::Compute(Operation::Float(_, Format::Double, _))))
        && pairs_doubles(compiler)
        && low != high
        && !compiler.others_need(low)
        && !compiler.others_need(high)
}

/// In memory the words are interleaved already.
fn interleaved_pair(compiler: &mut Compiler, pair: [RowId; 2], (base, offsets): (Address, &Row)) {
    let mut halves = [Row::ZERO; 2];
    for (lane, word) in (0..LANES).flat_map(|lane| [(lane, 0), (lane, 1)]) {
        let (half, place) = interleaved(lane, word);
        halves[half].0[place] = offsets.0[lane] + 4 * word as u32;
    }
    compiler.discard(&pair);
    let (banks, extent) = (pair.map(|_| compiler.reserve_bank()), span(offsets) + 8);
    for (bank, offsets) in banks.into_iter().zip(&halves) {
        for part in 0..compiler.parts() {
            load_within(compiler, compiler.vector(bank, part), (4, 0), (base, offsets, extent), part);
        }
    }
    pair.into_iter().zip(banks).for_each(|(row, bank)| compiler.define_bank(row, bank, Some(pair)));
}

/// At `A` plus the offsets in the scratch.
pub fn at_offsets(compiler: &mut Compiler, step: &Step, size: u8) {
    if size > 4 {
        compiler.reserve_temporaries(MOST_WORDS + 2);
        to_stash(compiler, size, 0);
        for (word, row) in compiler.job.code.results(step).enumerate() {
            compiler.deliver_from(row, nth_row(in_scratch!(stash), word));
        }
        return;
    }
    let (bank, scattered, done) = (compiler.reserve_bank(), compiler.masm.label(), compiler.masm.label());
    if !compiler.file.has_masks && compiler.values.whole {
        unless_in_line(compiler, size, scattered);
        for part in 0..compiler.parts() {
            load_part(
                compiler,
                compiler.vector(bank, part),
                (size, 0),
                (Address::at(A, 0), &line(size)),
                part,
            );
        }
        compiler.masm.jump(done);
    }
    compiler.masm.bind(scattered);
    let last = compiler.file.has_masks.then(|| last_offset(step));
    gather(compiler, size, bank, Address::at(A, 0), last);
    compiler.masm.bind(done);
    compiler.deliver(step.rows.outs[0], bank);
}

/// Fills a bank from `base` plus the offsets in the scratch. `last` has the last offset that may be read, if
/// lanes may well be near each other.
pub fn gather(compiler: &mut Compiler, size: u8, bank: usize, base: Address, last: Option<Address>) {
    for part in 0..compiler.parts() {
        let (to, next, far) =
            (compiler.vector(bank, part), unless_idle(compiler, part), compiler.masm.label());
        if let Some(last) = last {
            nearby(compiler, (size, to, part), (base, last), far);
            compiler.masm.jump(next);
        }
        compiler.masm.bind(far);
        let lanes: Vec<usize> = (part * compiler.file.lanes..).take(compiler.file.lanes).collect();
        compiler.masm.gather(size, to, (base, Offsets::At(in_scratch!(offsets))), &lanes);
        compiler.masm.bind(next);
    }
}

/// Sorting networks, scans, clamped stencils and small tables keep a part's lanes close to its first.
fn nearby(
    compiler: &mut Compiler,
    (size, to, part): (u8, Vector, usize),
    (base, last): (Address, Address),
    otherwise: Label,
) {
    let (bytes, start) = ((4 * NEAR * compiler.file.lanes) as u32, in_scratch!(words));
    let (offsets, room) = (compiler.part_place(in_scratch!(offsets), part), bytes - u32::from(size));
    let table = (0..NEAR).map(|index| Input::Memory(compiler.part_place(base.indexed(B, 0), index)));
    let [within, spare] = [0, 1].map(|index| compiler.temporaries[index]);
    let picked: Vec<Input> = [Input::Register(spare)].into_iter().chain(table).collect();
    let masm = &mut compiler.masm;
    if !compiler.values.whole {
        masm.load(Width::LANES, D, in_scratch!(active).into());
        masm.operate(
            ScalarOp::ShiftRight { signed: false },
            Width::LANES,
            D.into(),
            ((part * compiler.file.lanes) as u32).into(),
        );
        masm.operate(ScalarOp::LowestBit, Width::LANES, D.into(), D.into());
    }
    masm.load(Width::Word, B, if compiler.values.whole { offsets } else { offsets.indexed(D, 2) }.into());
    masm.operate(ScalarOp::And, Width::Word, B.into(), (!(bytes / 2 - 1)).into());
    masm.load(Width::Word, C, last.into());
    masm.jump_if((Condition::Less { signed: false }, Width::Word, C.into(), room.into()), otherwise);
    masm.operate(ScalarOp::Sub, Width::Word, C.into(), room.into());
    masm.operate(ScalarOp::And, Width::Word, C.into(), (!(u32::from(size) - 1)).into());
    masm.load_word_if((Condition::Greater { signed: false }, Width::Word, B.into(), C.into()), B, C.into());
    masm.store(Width::Word, start, B.into());

    let (own, right) = (Input::Register, VectorOp::ShiftRight { signed: false });
    masm.compute(VectorOp::Sub, part, within, &[Input::Memory(offsets), Input::Splat(start)]);
    if !compiler.values.whole {
        masm.compute(VectorOp::Blend(Lanes::Active), part, within, &[own(within), Input::word(0)]);
    }
    masm.jump_if_any(Test::Overlap, [own(within), Input::word(!(bytes - 1))], otherwise);
    masm.compute(right, part, spare, &[own(within), Input::word(2)]);
    masm.compute(VectorOp::Pick, part, to, &picked);
    if size < 4 {
        masm.compute(VectorOp::And, part, within, &[own(within), Input::word(3)]);
        masm.compute(VectorOp::ShiftLeft, part, within, &[own(within), Input::word(3)]);
        masm.compute(right, part, to, &[own(to), own(within)]);
        masm.compute(VectorOp::And, part, to, &[own(to), Input::word(low_bytes(size))]);
    }
}

/// Loads two or four words for each lane, at `A` plus the offsets in the scratch.
pub fn to_stash(compiler: &mut Compiler, size: u8, slot: usize) {
    let (scattered, done, base) = (compiler.masm.label(), compiler.masm.label(), Address::at(A, 0));
    if compiler.values.whole && !needs_gathering(compiler, size, &line(size)) {
        unless_in_line(compiler, size, scattered);
        for (word, part) in (0..usize::from(size / 4))
            .flat_map(|word| (0..compiler.parts()).map(move |part| (word, part)))
            .collect::<Vec<_>>()
        {
            let (spare, to) = (
                compiler.temporaries[0],
                compiler.part_place(nth_row(in_scratch!(stash), slot + word), part),
            );
            load_part(compiler, spare, (size, word), (base, &line(size)), part);
            compiler.masm.store_line(4, to, Input::Register(spare), None);
        }
        compiler.masm.jump(done);
    }
    compiler.masm.bind(scattered);
    transposed(compiler, size, (base, Offsets::At(in_scratch!(offsets))), slot);
    compiler.masm.bind(done);
    compiler.release();
}

/// Loads each lane's words with one move, and sorts them into rows of the stash.
pub fn transposed(compiler: &mut Compiler, size: u8, from: (Address, Offsets), slot: usize) {
    let (words, spare) = (usize::from(size / 4), compiler.temporaries.clone());
    for part in 0..compiler.parts() {
        let next = unless_idle(compiler, part);
        let lanes = part * compiler.file.lanes..(part + 1) * compiler.file.lanes;
        for (index, &vector) in spare[..words].iter().enumerate() {
            let own: Vec<usize> = lanes.clone().filter(|lane| lane % 4 * words / 4 == index).collect();
            compiler.masm.gather(size, vector, from, &own);
        }
        let places: Vec<_> = (0..words)
            .map(|word| compiler.part_place(nth_row(in_scratch!(stash), slot + word), part))
            .collect();
        let mut sort = |odd: usize, to: usize, pair: [usize; 2], word: Option<usize>| {
            let (op, inputs) =
                (VectorOp::Deinterleave { odd: odd == 1 }, pair.map(|index| Input::Register(spare[index])));
            compiler.masm.compute(op, part, spare[to], &inputs);
            word.inspect(|&word| compiler.masm.store_line(4, places[word], Input::Register(spare[to]), None));
        };
        if words == 2 {
            (0..2).for_each(|word| sort(word, 2, [0, 1], Some(word)));
        } else {
            // The even words of lanes 0 and 1, their odd words, and then those of lanes 2 and 3.
            [(0, 4, [0, 1]), (1, 0, [0, 1]), (0, 5, [2, 3]), (1, 2, [2, 3])]
                .into_iter()
                .for_each(|(odd, to, pair)| sort(odd, to, pair, None));
            (0..4).for_each(|word| sort(word / 2, 1, [[4, 5], [0, 2]][word % 2], Some(word)));
        }
        compiler.masm.bind(next);
    }
}
