//! Runs the operations on matrices. Each waits until all of the warp's live lanes have come to it.

use std::cell::RefCell;

use ir::address::shared_base;
use ir::code::{CallRows, Step};
use ir::matrix::MatrixOp;
use ir::semantics::{Descriptor, Fragment, Unpacked};
use ir::simd::{Portable, Row, RowId, Vectors};
use ir::{Access, Address, LaneMask, Transfer, semantics};
use memory::Problem;

use crate::fault::access_fault;
use crate::instructions::collective;
use crate::observer::Observer;
use crate::runner::{Flow, Runner};
use crate::warp::Wait;

/// The results wait here, since their rows may also be operands.
struct Scratch {
    results: Vec<Row>,
    unpacked: Unpacked,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> =
        const { RefCell::new(Scratch { results: Vec::new(), unpacked: Unpacked::new() }) };
}

pub fn matrix_rows<'a>(runner: &Runner<'_, 'a>, step: &Step) -> &'a CallRows {
    &runner.code.calls[step.targets[0] as usize]
}

pub fn fragment<'r>(runner: &'r Runner, ids: &'r [RowId]) -> Fragment<'r> {
    Fragment { rows: &runner.warp.stack.rows()[runner.path.base as usize..], ids }
}

#[inline(never)]
pub fn matrix(runner: &mut Runner, observer: &mut impl Observer, step: &Step, op: MatrixOp) -> Flow {
    if runner.path.lanes != runner.warp.live {
        runner.park(Wait::Collective);
        collective::complete_collectives(runner, observer);
        return Flow::Switch;
    }
    let rows = matrix_rows(runner, step);
    if let MatrixOp::RequireAligned { transfer, access, lanes, .. } = op {
        return require_aligned(runner, &rows.arguments, transfer, access, lanes);
    }
    if let MatrixOp::Locate(factor) = op {
        let descriptor = Descriptor(runner.wide(&rows.arguments, runner.path.lanes.first()));
        if descriptor.is_unmasked(factor, shared_base(slot_described(runner, descriptor.start()))) {
            let text = "a wgmma descriptor seems to hold more than 18 bits of a shared address; \
                        build it from `(address & 0x3FFFF) >> 4`";
            return runner.fail(crate::fault::FaultKind::Unsupported(text.to_owned()), runner.path.lanes);
        }
    }
    SCRATCH.with_borrow_mut(|Scratch { results, unpacked }| {
        results.resize(results.len().max(rows.results.len()), Row::ZERO);
        let results = &mut results[..rows.results.len()];
        evaluate(runner, op, fragment(runner, &rows.arguments), results, unpacked);
        deliver(runner, &rows.results, results);
    });
    Flow::Next
}

fn deliver(runner: &mut Runner, rows: &[RowId], results: &[Row]) {
    let (mut frame, active) = (runner.warp.stack.frame(runner.path.base), &runner.warp.active);
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = runner.cx.launched.avx2 {
        return ir::simd::Vectors::apart(
            avx2,
            #[inline(always)]
            || {
                for (&row, result) in rows.iter().zip(results) {
                    frame.set(row, result, active);
                }
            },
        );
    }
    rows.iter().zip(results).for_each(|(&row, result)| frame.set(row, result, active));
}

/// What the operation would yield from these operands.
pub fn preview(runner: &Runner, op: MatrixOp, operands: Fragment, count: usize) -> Vec<Row> {
    let mut results = vec![Row::ZERO; count];
    SCRATCH.with_borrow_mut(|scratch| evaluate(runner, op, operands, &mut results, &mut scratch.unpacked));
    results
}

#[inline(never)]
fn evaluate(runner: &Runner, op: MatrixOp, operands: Fragment, results: &mut [Row], room: &mut Unpacked) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = runner.cx.launched.avx2 {
        return avx2.apart(
            #[inline(always)]
            || evaluate_inline(runner, op, operands, results, room),
        );
    }
    Portable.apart(|| evaluate_inline(runner, op, operands, results, room));
}

#[inline(always)]
fn evaluate_inline(
    runner: &Runner,
    op: MatrixOp,
    operands: Fragment,
    results: &mut [Row],
    room: &mut Unpacked,
) {
    match op {
        MatrixOp::Multiply(product) => {
            semantics::multiply(runner.cx.launched.kernel.options.isa, &product, operands, results, room)
        }
        MatrixOp::Move(movement) => semantics::moved(movement, operands, results),
        MatrixOp::Locate(factor) => {
            let word = |index| u64::from(operands.word(index).0[runner.path.lanes.first()]);
            let descriptor = Descriptor(word(1) << 32 | word(0));
            let slot = slot_described(runner, descriptor.start());
            descriptor.locate(factor, runner.warp.number, shared_base(slot), results);
        }
        MatrixOp::RequireAligned { .. } => {}
    }
}

/// The slot of the shared variable that holds, or is nearest to, an address with these low bits.
fn slot_described(runner: &Runner, low: u32) -> usize {
    let launched = runner.cx.launched;
    let distance = |slot: &usize| {
        let start = launched.shared_start(*slot).low() - shared_base(*slot);
        start.saturating_sub(low).max((low + 1).saturating_sub(start + launched.shared[*slot].1))
    };
    (1..launched.shared.len()).min_by_key(distance).unwrap_or(0)
}

fn require_aligned(
    runner: &mut Runner,
    rows: &[RowId],
    transfer: Transfer,
    access: Access,
    lanes: u8,
) -> Flow {
    let (low, stride, mask) = (runner.row(rows[0]), runner.row(rows[2]), u32::from(transfer.size) - 1);
    let lanes = runner.path.lanes & LaneMask::lowest(lanes.into());
    let is_wrong =
        |lane: usize| (low.0[lane].wrapping_add_signed(transfer.offset) | stride.0[lane]) & mask != 0;
    let wrong = lanes.filter(is_wrong);
    if wrong.is_empty() {
        return Flow::Next;
    }
    let first =
        Address(runner.wide(rows, wrong.first())).offset(transfer.offset.into()).generic(transfer.space);
    let address = if first.low() & mask != 0 { first } else { first.offset(stride.0[wrong.first()].into()) };
    let miss = runner.cx.launched.miss(runner.cx.memory, address, Problem::Misaligned);
    let fault = access_fault(access, address, transfer.size, miss);
    runner.skip_or_stop(vec![(wrong, fault)]).map_or_else(|flow| flow, |()| Flow::Next)
}
