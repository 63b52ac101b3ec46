//! Operations on matrices: lanes that are missing from one, and unset values on their way through.
//!
//! The rules (PTX ISA, "mma" and "wgmma.mma_async"): all 32 lanes of the warp must run it, and all four
//! warps of a warpgroup, with the same addresses. An element of a product is unset if its row of A, its column of B or its
//! element of C has something unset. So padding spoils only the results that it pads. A set integer
//! zero cancels an unset factor, and a floating-point zero doesn't, since the other may be a NaN.
//!
//! Their accesses to memory are ordinary loads and stores, which the other checks see.
//!
//! Blind spot: where a factor has unset values from several sources, its first is named for all.

use ir::code::{CallRows, Step};
use ir::matrix::{Element, MatrixOp, Product, Variant, WaveLayout};
use ir::operation::{ByteFloat, Format};
use ir::semantics::{Fragment, factors};
use ir::simd::{Row, RowId};
use ir::{LaneMask, ThreadId, WARP_SIZE};
use machine::hazard::{Hazard, Party, Usage};
use machine::instructions::matrix;
use machine::runner::Runner;
use memory::COMPUTED;

use crate::state::BlockAnalyses;
use crate::touch::{Hazards, hazard};
use crate::unset::taint::Mark;
use crate::unset::values;

const WARPGROUP: u32 = 4 * WARP_SIZE;

/// The unset bits of some rows, and their sources.
struct Marks {
    bits: Vec<Row>,
    sources: Vec<Row>,
}

impl Marks {
    fn none(count: usize) -> Marks {
        Marks { bits: vec![Row::ZERO; count], sources: vec![Row::ZERO; count] }
    }

    fn first_source(&self, words: std::ops::Range<usize>) -> Option<u32> {
        let marks = words.flat_map(|word| self.bits[word].0.into_iter().zip(self.sources[word].0));
        marks.into_iter().find(|(bits, _)| *bits != 0).map(|(_, source)| source)
    }
}

/// Sets all the bits of each element that has any.
fn fill_elements(rows: &mut [Row], element: Element) {
    let bits = element.bits().min(32) as u32;
    let field = u32::MAX >> (32 - bits);
    let lowest = u32::MAX / field;
    let below_top = lowest * (field >> 1);
    let fill = |word: u32| ((((word & below_top) + below_top) | word) >> (bits - 1) & lowest) * field;
    for rows in rows.chunks_mut(element.factor_words()) {
        let any = Row::from_fn(|lane| fill(rows[0].0[lane] | rows[rows.len() - 1].0[lane]));
        rows.fill(any);
    }
}

/// Whether a matrix has an infinity, and whether it has a NaN.
fn not_finite(fragment: Fragment, element: Element) -> (bool, bool) {
    let bits = element.bits();
    // The size of an infinity. A format that has none gets that of its NaN.
    let limit = match element {
        Element::Int { .. } => return (false, false),
        Element::Half => Format::Half.infinity(),
        Element::Brain => Format::Brain.infinity(),
        Element::Tensor | Element::Single => Format::Single.infinity(),
        Element::Double => Format::Double.infinity(),
        Element::Byte(ByteFloat::E5M2) => 0x7c,
        Element::Byte(ByteFloat::E4M3) => 0x7f,
    };
    let mut found = (false, false);
    for word in (0..fragment.ids.len()).step_by(element.factor_words()) {
        for (low, high) in fragment.word(word).0.into_iter().zip(fragment.word(word + 1).0) {
            for at in (0..32).step_by(bits) {
                let size = (u64::from(high) << 32 | u64::from(low)) >> at & u64::MAX >> (65 - bits);
                found = (found.0 | (size == limit), found.1 | (size > limit));
            }
        }
    }
    found
}

pub(crate) fn observe_matrix(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    step: &Step,
    op: MatrixOp,
    hazards: &mut Hazards,
) {
    let (rows, lanes) = (matrix::matrix_rows(runner, step), runner.path.lanes);
    // It will wait for the others, and be observed again.
    if lanes != runner.warp.live {
        return;
    }
    let group_end = (runner.warp.number * WARP_SIZE + 1).next_multiple_of(WARPGROUP);
    let lacks_warps =
        matches!(op, MatrixOp::Locate(_)) && runner.cx.launched.launch.block.count() < group_end.into();
    if runner.cx.launched.checks.sync && (lanes != LaneMask::ALL || lacks_warps) {
        hazards.push(hazard(lanes, Hazard::LanesMissing { present: lanes.0, lacks_warps }));
    }
    let results = match op {
        MatrixOp::Multiply(product) => {
            if runner.cx.launched.checks.nan && !watch.seen_not_finite {
                check_product_finite(runner, watch, &product, rows, hazards);
            }
            let (operands, gate) = rows.arguments.split_at(rows.arguments.len() - usize::from(product.gated));
            values::use_rows(runner, watch, gate, Usage::Branch, hazards);
            marks_of(runner, watch, operands).map(|marks| spoilt_sums(runner, product, rows, &marks))
        }
        MatrixOp::Move(_) => {
            marks_of(runner, watch, &rows.arguments).map(|marks| moved_marks(runner, op, &marks))
        }
        MatrixOp::Locate(_) => {
            values::use_rows(runner, watch, &rows.arguments, Usage::Address, hazards);
            check_uniform(runner, watch, &rows.arguments, true, hazards);
            None
        }
        // The accesses that follow report an unset address.
        MatrixOp::RequireAligned { is_uniform: false, .. } => None,
        MatrixOp::RequireAligned { transfer, .. } => {
            // A shared address has only one word.
            let upper = rows.arguments[usize::from(transfer.space != ir::Space::Shared)];
            check_uniform(runner, watch, &[rows.arguments[0], upper, rows.arguments[2]], false, hazards);
            None
        }
    };
    values::define(runner, watch, &rows.results);
    let (Some(Marks { bits, sources }), taint) = (results, &mut watch.taints[runner.warp.number as usize])
    else {
        return;
    };
    for ((row, bits), sources) in rows.results.iter().zip(bits).zip(sources) {
        for lane in lanes.filter(|lane| bits.0[lane] != 0).lanes() {
            taint.set(
                runner.path.base + row.index(),
                lane,
                Mark { bits: bits.0[lane], source: sources.0[lane] },
            );
        }
    }
}

/// All lanes must pass the same, and for a descriptor all warps of the warpgroup.
fn check_uniform(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    rows: &[RowId],
    is_descriptor: bool,
    hazards: &mut Hazards,
) {
    let (lanes, warp) = (runner.path.lanes, runner.warp.number as usize);
    let first = warp * WARP_SIZE as usize + lanes.first();
    let differing = rows.iter().map(|&row| runner.row(row)).fold(LaneMask::NONE, |all, row| {
        all | LaneMask::ALL.filter(|lane| row.0[lane] != row.0[lanes.first()]) & lanes
    });
    let in_other_warp = watch.warpgroups.as_mut().filter(|_| is_descriptor).and_then(|groups| {
        // A debugger repeats a step that has a finding.
        let is_repeated = groups.warps[warp].last_step.replace(runner.path.pc) == Some(runner.path.pc)
            && runner.path.excused;
        (!is_repeated).then(|| groups.pass_descriptor(first, runner.wide(rows, lanes.first())))?
    });
    let found = if differing.is_empty() {
        in_other_warp.map(|other| (lanes, other))
    } else {
        Some((differing, first))
    };
    if let Some((lanes, other)) = found.filter(|_| runner.cx.launched.checks.sync) {
        let (site, thread) =
            (crate::sites::site(runner, watch), runner.cx.launched.launch.block.point_at(other as u64));
        let other = Party {
            thread: ThreadId { block: runner.block.position, thread },
            stack: watch.launch.sites.stack(runner.code, site),
        };
        hazards.push(hazard(lanes, Hazard::OperandsDiffer { other, is_descriptor }));
    }
}

/// `None` if all the rows are set.
fn marks_of(runner: &Runner, watch: &mut BlockAnalyses, rows: &[RowId]) -> Option<Marks> {
    let (taint, base) = (&watch.taints[runner.warp.number as usize], runner.path.base);
    if !taint.is_in_use()
        || rows.iter().all(|row| (taint.lanes(base + row.index()) & runner.path.lanes).is_empty())
    {
        return None;
    }
    let mut marks = Marks::none(rows.len());
    for (index, row) in rows.iter().enumerate() {
        values::read_marks(runner, watch, base + row.index(), runner.path.lanes, false, |lane, mark| {
            (marks.bits[index].0[lane], marks.sources[index].0[lane]) = (mark.bits, mark.source);
        });
    }
    Some(marks)
}

fn preview_rows(runner: &Runner, op: MatrixOp, rows: &[Row], count: usize) -> Vec<Row> {
    let ids: Vec<RowId> = (0..rows.len() as u32).map(RowId::new).collect();
    matrix::preview(runner, op, Fragment { rows, ids: &ids }, count)
}

/// Half-words may part, so each carries half of its source's number at a time.
fn moved_marks(runner: &Runner, op: MatrixOp, marks: &Marks) -> Marks {
    let moved = |rows: &[Row]| preview_rows(runner, op, rows, rows.len());
    let [low, high] = [0, 16].map(|at| {
        let doubled = |row: &Row| Row::from_fn(|lane| (row.0[lane] >> at & 0xffff) * 0x1_0001);
        moved(&marks.sources.iter().map(doubled).collect::<Vec<_>>())
    });
    let bits = moved(&marks.bits);
    let source = |word: usize, lane: usize| {
        let at = if bits[word].0[lane] & 0xffff != 0 { 0 } else { 16 };
        low[word].0[lane] >> at & 0xffff | high[word].0[lane] >> at << 16
    };
    Marks { sources: (0..bits.len()).map(|word| Row::from_fn(|lane| source(word, lane))).collect(), bits }
}

/// Runs the product on each operand's unset elements, as NaNs or as positive integers among zeros.
/// Whatever is not zero in the result is spoilt, so no layout is spelt out again here.
fn spoilt_sums(runner: &Runner, product: Product, rows: &CallRows, marks: &Marks) -> Marks {
    let values = factors(&product, matrix::fragment(runner, &rows.arguments));
    let [a, b, c, d] = product.words();
    let parts = [0..a, a..a + b, a + b..a + b + values[2].ids.len()];
    let unsigned = |element| match element {
        Element::Int { bits, .. } => Element::Int { bits, signed: false },
        _ => element,
    };
    let variant = match product.variant {
        Variant::Quads { .. } => product.variant,
        Variant::Wave(layout) => Variant::Wave(WaveLayout { one_zero: false, saturates: false, ..layout }),
        _ => Variant::Plain,
    };
    let probe = Product { a: unsigned(product.a), b: unsigned(product.b), variant, gated: false, ..product };
    // A wave's halves come between the two words of a double.
    let fill = |rows: &mut [Row], element| match (product.variant, element) {
        (Variant::Wave(layout), Element::Double) => {
            for rows in rows.chunks_mut(2 * usize::from(layout.halves)) {
                let (low, high) = rows.split_at_mut(layout.halves.into());
                for (low, high) in low.iter_mut().zip(high) {
                    let mut pair = [*low, *high];
                    fill_elements(&mut pair, element);
                    [*low, *high] = pair;
                }
            }
        }
        _ => fill_elements(rows, element),
    };
    let mut spoilt = Marks::none(d);
    for (index, element) in [product.a, product.b, product.c].into_iter().enumerate() {
        let Some(source) = marks.first_source(parts[index].clone()) else { continue };
        let mut operands = vec![Row::ZERO; a + b + c];
        operands[parts[index].clone()].copy_from_slice(&marks.bits[parts[index].clone()]);
        fill(&mut operands[parts[index].clone()], element);
        if index < 2 && element.is_int() {
            let never_cancels = u32::from(product.variant == Variant::Differences).wrapping_neg();
            for (word, place) in parts[1 - index].clone().enumerate() {
                let (value, unset) = (values[1 - index].word(word), &marks.bits[place]);
                operands[place] = Row::from_fn(|lane| value.0[lane] | unset.0[lane] | never_cancels);
            }
        }
        let mut results = preview_rows(runner, MatrixOp::Multiply(probe), &operands, d);
        fill(&mut results, product.d);
        for ((result, bits), sources) in results.iter().zip(&mut spoilt.bits).zip(&mut spoilt.sources) {
            *sources =
                Row::from_fn(|lane| if bits.0[lane] != 0 { sources.0[lane] } else { source | COMPUTED });
            *bits = Row::from_fn(|lane| bits.0[lane] | result.0[lane]);
        }
    }
    spoilt
}

fn check_product_finite(
    runner: &Runner,
    watch: &mut BlockAnalyses,
    product: &Product,
    rows: &CallRows,
    hazards: &mut Hazards,
) {
    let operands = matrix::fragment(runner, &rows.arguments);
    let mut inputs = factors(product, operands).into_iter().zip([product.a, product.b, product.c]);
    if inputs.any(|(fragment, element)| not_finite(fragment, element) != (false, false)) {
        return;
    }
    let results = matrix::preview(runner, MatrixOp::Multiply(*product), operands, rows.results.len());
    let ids: Vec<RowId> = (0..results.len() as u32).map(RowId::new).collect();
    let (infinite, nan) = not_finite(Fragment { rows: &results, ids: &ids }, product.d);
    if infinite || nan {
        watch.seen_not_finite = true;
        hazards.push(hazard(runner.path.lanes, Hazard::NotFinite { nan }));
    }
}
