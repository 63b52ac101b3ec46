//! Operations on the matrices that a whole warp holds. Tiles move by shuffles, and a product is a plain call.

use ir::code::{CallRows, Pc, Step};
use ir::geometry::LANES;
use ir::matrix::{MatrixOp, Movement, Product, Variant};
use ir::semantics::{self, Fragment};
use ir::simd::{Row, RowId};
use ir::{Kind, Transfer};

use super::banks::nth_row;
use super::expansion::Sink;
use super::formula::{Formula, Value, constant};
use super::state::Compiler;
use crate::masm::Register::{A, B, C};
use crate::masm::{Address, Input, Offsets, Register, ScalarOp, Vector, VectorOp, Width};
use crate::region::{Guess, Multiplication, Reason};
use crate::scratch::{MOST_SUMS, MOST_WORDS, Scratch, in_scratch};

/// The bytes in each of a tile's lines.
const LINE: u8 = 16;
/// How many steps on a product may be that is made with an earlier one.
const LOOK_AHEAD: usize = 100;

fn rows_of<'a>(compiler: &Compiler<'a>, step: &Step) -> &'a CallRows {
    &compiler.job.code.calls[step.targets[0] as usize]
}

pub fn matrix(compiler: &mut Compiler, step: &Step, op: MatrixOp) {
    let rows = rows_of(compiler, step);
    match op {
        _ if !compiler.values.whole || !compiler.has_homes() => compiler.call_back(false),
        MatrixOp::Multiply(product) if rows.results.len() <= MOST_SUMS => multiply(compiler, product, rows),
        MatrixOp::Move(movement) if rows.results.len() <= MOST_WORDS => move_tiles(compiler, movement, rows),
        MatrixOp::RequireAligned { transfer, lanes, is_uniform, .. }
            if !(is_uniform && compiler.job.watched) =>
        {
            require_aligned(compiler, transfer, lanes.into(), &rows.arguments)
        }
        _ => compiler.call_back(false),
    }
}

/// This step and the later ones of its run that multiply the same A, for as long as their operands are there already.
fn with_same_left<'a>(
    compiler: &Compiler<'a>,
    product: Product,
    rows: &'a CallRows,
) -> Vec<(Pc, &'a CallRows)> {
    let (code, left) = (compiler.job.code, &rows.arguments[..product.words()[0]]);
    let (mut all, mut written) = (vec![(compiler.pc, rows)], rows.results.clone());
    let most = match product {
        Product { gated: true, .. } | Product { variant: Variant::Quads { .. } | Variant::Wave(_), .. } => 1,
        _ => MOST_SUMS / rows.results.len(),
    };
    for pc in (compiler.pc + 1..compiler.run.end).take(LOOK_AHEAD) {
        let step = &code.steps[pc as usize];
        match step.kind {
            Kind::Matrix(MatrixOp::Multiply(other)) => {
                let theirs = rows_of(compiler, step);
                let is_ready = theirs.arguments.iter().all(|row| !written.contains(row));
                if all.len() == most || other != product || !theirs.arguments.starts_with(left) || !is_ready {
                    break;
                }
                all.push((pc, theirs));
            }
            Kind::Compute(_) | Kind::Load(_) | Kind::Matrix(_) => {}
            _ => break,
        }
        written.extend(code.results(step));
    }
    all
}

/// Products with one A are made as one with more columns, so that A is unpacked once.
fn multiply<'a>(compiler: &mut Compiler<'a>, product: Product, rows: &'a CallRows) {
    if !compiler.run.multiplied.contains(&compiler.pc) {
        let (all, [left, right, ..]) = (with_same_left(compiler, product, rows), product.words());
        let mut operands = rows.arguments[..left].to_vec();
        operands.extend(all.iter().flat_map(|(_, rows)| &rows.arguments[left..][..right]));
        operands.extend(all.iter().flat_map(|(_, rows)| &rows.arguments[left + right..]));
        compiler.before_call(compiler.step());
        operands.iter().for_each(|&row| compiler.store_row(row));
        compiler.run.multiplied = all.iter().map(|&(pc, _)| pc).collect();
        let work = Multiplication {
            isa: compiler.job.isa,
            product: Product { columns: product.columns * all.len() as u8, ..product },
            operands: operands.into(),
            results: rows.results.len() * all.len(),
            frame_rows: compiler.job.function.rows as usize,
        };
        let work = &raw const **compiler.pass.multiplications.push_mut(Box::new(work));
        compiler.masm.load(Width::Wide, A, work.into());
        compiler.masm.load(Width::Wide, B, Register::Frame.into());
        compiler.masm.load(Width::Wide, C, Register::Scratch.into());
        compiler.masm.call((run_multiplication as *const ()).into());
    }
    let earlier = compiler.run.multiplied.partition_point(|&pc| pc < compiler.pc);
    for (index, &row) in (earlier * rows.results.len()..).zip(&rows.results) {
        compiler.deliver_from(row, nth_row(in_scratch!(sums), index));
    }
}

/// # Safety
/// `frame` must be that of the product's function, and `scratch` the running region's.
unsafe extern "C" fn run_multiplication(work: &Multiplication, frame: *const Row, scratch: *mut Scratch) {
    // SAFETY: by this function's contract. Nothing else uses these two parts of the scratch meanwhile.
    let (rows, sums, room) = unsafe {
        (std::slice::from_raw_parts(frame, work.frame_rows), &mut (*scratch).sums, &mut (*scratch).unpacked)
    };
    let operands = Fragment { rows, ids: &work.operands };
    semantics::multiply(work.isa, &work.product, operands, &mut sums[..work.results], room);
}

/// For each result, which of the operands' 16-bit elements each of its own is. They are counted row by row.
fn sources(movement: Movement, count: usize) -> Vec<Row> {
    let numbered = |row: usize| Row::from_fn(|lane| (row * LANES + lane) as u32 * 0x2_0002 + 0x1_0000);
    let (rows, ids): (Vec<_>, Vec<_>) = (0..count).map(|row| (numbered(row), RowId::new(row as u32))).unzip();
    let mut results = vec![Row::ZERO; count];
    semantics::moved(movement, Fragment { rows: &rows, ids: &ids }, &mut results);
    results
}

/// Fills one part of a result, given each part of each operand.
fn rearrange(compiler: &mut Compiler, (to, part): (Vector, usize), sources: &Row, operands: &[Input]) {
    let (width, spare, own) = (compiler.file.lanes, compiler.temporaries[0], Input::Register);
    let sources = &sources.0[part * width..][..width];
    let words = |shift: u32| -> Vec<_> {
        let words = sources.iter().map(|both| (both >> shift & 0xffff) as usize / 2);
        words.map(|word| Some((operands[word / width], word % width))).collect()
    };
    compiler.masm.shuffle(to, &words(16));
    if sources.iter().all(|both| both % 2 == 0 && both >> 16 == (both & 0xffff) + 1) {
        return;
    }
    compiler.masm.shuffle(spare, &words(0));
    let [down, up] = [|both: &u32| both % 2 * 16, |both: &u32| 16 - (both >> 16) % 2 * 16]
        .map(|shift| Input::Memory(compiler.masm.constant(&sources.iter().map(shift).collect::<Vec<_>>())));
    for (op, result, second) in [
        (VectorOp::ShiftRight { signed: false }, spare, down),
        (VectorOp::And, spare, Input::word(0xffff)),
        (VectorOp::ShiftLeft, to, up),
        (VectorOp::And, to, Input::word(!0xffff)),
        (VectorOp::Or, to, own(spare)),
    ] {
        compiler.masm.compute(op, part, result, &[own(result), second]);
    }
}

fn move_tiles(compiler: &mut Compiler, movement: Movement, rows: &CallRows) {
    let sources = sources(movement, rows.results.len());
    if let (Movement::Spread(_), &[from], &[to]) = (movement, &rows.arguments[..], &rows.results[..])
        && let Some(offsets) = compiler.offsets_of(from)
    {
        let spread = sources[0].0.map(|both| offsets.0[(both & 0xffff) as usize / 2]);
        let least = spread.into_iter().min().unwrap_or(0);
        compiler.load_scalar(A, from);
        compiler.masm.operate(ScalarOp::Add, Width::Word, A.into(), least.into());
        let shape = compiler.stepping(Row(spread.map(|offset| offset - least)));
        return compiler.define_scalar(to, A, shape);
    }
    let values: Vec<Value> = rows.arguments.iter().map(|&row| compiler.plain_value(row)).collect();
    let parts = 0..compiler.parts();
    let operands = values.iter().flat_map(|&value| parts.clone().map(move |part| (value, part)));
    let operands: Vec<Input> = operands.map(|(value, part)| compiler.input(value, part)).collect();
    // The results wait in the stash, since their rows may also be operands.
    let (stashed, result) = (|index| nth_row(in_scratch!(stash), index), compiler.temporaries[1]);
    for (index, sources) in sources.iter().enumerate() {
        for part in parts.clone() {
            rearrange(compiler, (result, part), sources, &operands);
            compiler.masm.store_line(
                4,
                compiler.part_place(stashed(index), part),
                Input::Register(result),
                None,
            );
        }
    }
    rows.results.iter().enumerate().for_each(|(index, &row)| compiler.deliver_from(row, stashed(index)));
}

/// If the step loads lines only for the next one to make tiles of them, whether it transposes those.
pub fn makes_tiles(compiler: &Compiler, step: &Step) -> Option<bool> {
    let next = compiler.next_step()?;
    let (
        Kind::Load(Transfer { size: LINE, .. }),
        Kind::Matrix(MatrixOp::Move(Movement::ToTiles { transposed })),
    ) = (step.kind, next.kind)
    else {
        return None;
    };
    let (rows, words) = (rows_of(compiler, next), step.rows.outs);
    let is_spent = |(index, word): (usize, &RowId)| {
        !words[..index].contains(word)
            && (rows.results.contains(word) || compiler.run.dying_next.contains(word))
    };
    let is_free = compiler.values.whole && !compiler.job.watched && compiler.may_guess(Guess::Group);
    (is_free && rows.arguments == words && words.iter().enumerate().all(is_spent)).then_some(transposed)
}

/// Does both of those steps: each eight lanes' lines are a tile as they are.
pub fn load_tiles(compiler: &mut Compiler, from: (Address, Offsets), transposed: bool) {
    let next = compiler.take_next();
    let (rows, lines) = (rows_of(compiler, next), compiler.file.lanes / 4);
    let transposition = sources(Movement::ToTiles { transposed: true }, 1)[0];
    let staging = transposed.then(|| compiler.reserve_bank());
    for (tile, &row) in rows.results.iter().enumerate() {
        let (bank, parts) = (compiler.reserve_bank(), 0..compiler.parts());
        let loaded: Vec<Vector> =
            parts.clone().map(|part| compiler.vector(staging.unwrap_or(bank), part)).collect();
        for part in parts.clone() {
            let lanes: Vec<usize> = (8 * tile + part * lines..).take(lines).collect();
            compiler.masm.gather(LINE, loaded[part], from, &lanes);
        }
        let operands: Vec<Input> = loaded.into_iter().map(Input::Register).collect();
        for part in parts.filter(|_| transposed) {
            rearrange(compiler, (compiler.vector(bank, part), part), &transposition, &operands);
        }
        compiler.deliver(row, bank);
    }
}

fn require_aligned(compiler: &mut Compiler, transfer: Transfer, lanes: usize, rows: &[RowId]) {
    let (f, exit, bits) = (&mut Formula::default(), compiler.masm.label(), u32::from(transfer.size) - 1);
    let [low, stride] = [rows[0], rows[2]].map(|row| compiler.value(f, row));
    let first = f.add(low, constant(transfer.offset.cast_unsigned()));
    let counted = compiler.constant_row(&Row::from_fn(|lane| if lane < lanes { bits } else { 0 }));
    let both = f.or(first, stride);
    let strays = f.and(both, counted);
    compiler.expand(f, &[(strays, Sink::IfAny(bits, exit))]);
    compiler.bind_exit(exit, Reason::Step);
}
