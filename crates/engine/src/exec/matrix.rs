//! Runs the operations on matrices. Each waits until all of the warp's live lanes have come to it.

use std::cell::RefCell;

use super::access::access_fault;
use super::warp::Wait;
use super::{Flow, Runner};
use crate::code::{CallRows, Step};
use crate::ir::Transfer;
use crate::matrix::{MatrixOp, Product};
use crate::memory::address::shared_base;
use crate::semantics::{self, Descriptor, Fragment, Unpacked};
use crate::simd::{Octets, Portable, Row, RowId};
use crate::{Access, Address, LaneMask, Problem};

/// The results wait here, since their rows may also be operands.
struct Scratch {
    results: Vec<Row>,
    unpacked: Unpacked,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> =
        const { RefCell::new(Scratch { results: Vec::new(), unpacked: Unpacked::new() }) };
}

/// The operands of a product, split into A, B and C. C is empty where it doesn't count.
pub(super) fn factors<'r>(product: &Product, all: Fragment<'r>) -> [Fragment<'r>; 3] {
    let [a, b, c, _] = product.words();
    let counts = !product.gated || all.word(a + b + c).0[0] != 0;
    let part = |start: usize, len: usize| Fragment { ids: &all.ids[start..start + len], ..all };
    [part(0, a), part(a, b), part(a + b, if counts { c } else { 0 })]
}

impl<'a> Runner<'_, 'a> {
    pub(super) fn matrix_rows(&self, step: &Step) -> &'a CallRows {
        &self.code.calls[step.targets[0] as usize]
    }

    pub(super) fn fragment<'r>(&'r self, ids: &'r [RowId]) -> Fragment<'r> {
        Fragment { rows: &self.warp.stack.rows()[self.path.base as usize..], ids }
    }

    #[inline(never)]
    pub(super) fn matrix(&mut self, step: &Step, op: MatrixOp) -> Flow {
        if self.path.lanes != self.warp.live {
            self.park(Wait::Collective);
            self.complete_collectives();
            return Flow::Switch;
        }
        let rows = self.matrix_rows(step);
        if let MatrixOp::RequireAligned { transfer, access, lanes } = op {
            return self.require_aligned(&rows.arguments, transfer, access, lanes);
        }
        if let MatrixOp::Locate(factor) = op {
            let descriptor = Descriptor(self.wide(&rows.arguments, self.path.lanes.first()));
            if descriptor.is_unmasked(factor, shared_base(self.slot_described(descriptor.start()))) {
                let text = "a wgmma descriptor seems to hold more than 18 bits of a shared address; \
                            build it from `(address & 0x3FFFF) >> 4`";
                return self.fail(crate::FaultKind::Unsupported(text.to_owned()), self.path.lanes);
            }
        }
        SCRATCH.with_borrow_mut(|Scratch { results, unpacked }| {
            results.resize(results.len().max(rows.results.len()), Row::ZERO);
            let results = &mut results[..rows.results.len()];
            self.evaluate(op, self.fragment(&rows.arguments), results, unpacked);
            self.deliver(&rows.results, results);
        });
        Flow::Next
    }

    fn deliver(&mut self, rows: &[RowId], results: &[Row]) {
        let (mut frame, active) = (self.warp.stack.frame(self.path.base), &self.warp.active);
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = self.cx.launched.avx2 {
            return crate::simd::Vectors::apart(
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
    pub(super) fn preview(&self, op: MatrixOp, operands: Fragment, count: usize) -> Vec<Row> {
        let mut results = vec![Row::ZERO; count];
        SCRATCH.with_borrow_mut(|scratch| self.evaluate(op, operands, &mut results, &mut scratch.unpacked));
        results
    }

    #[inline(never)]
    fn evaluate(&self, op: MatrixOp, operands: Fragment, results: &mut [Row], room: &mut Unpacked) {
        #[cfg(target_arch = "x86_64")]
        if let Some(fused) = self.cx.launched.avx2.and_then(crate::simd::Fused::detect) {
            return fused.run(
                #[inline(always)]
                || self.evaluate_with(fused, op, operands, results, room),
            );
        }
        crate::simd::Vectors::apart(Portable, || self.evaluate_with(Portable, op, operands, results, room));
    }

    #[inline(always)]
    fn evaluate_with<S: Octets>(
        &self,
        simd: S,
        op: MatrixOp,
        operands: Fragment,
        results: &mut [Row],
        room: &mut Unpacked,
    ) {
        match op {
            MatrixOp::Multiply(product) => {
                semantics::multiply(simd, &product, factors(&product, operands), results, room)
            }
            MatrixOp::Move(movement) => semantics::moved(movement, operands, results),
            MatrixOp::Locate(factor) => {
                let word = |index| u64::from(operands.word(index).0[self.path.lanes.first()]);
                let descriptor = Descriptor(word(1) << 32 | word(0));
                let slot = self.slot_described(descriptor.start());
                descriptor.locate(factor, self.warp.number, shared_base(slot), results);
            }
            MatrixOp::RequireAligned { .. } => {}
        }
    }

    /// The slot of the shared variable that holds, or is nearest to, an address with these low bits.
    fn slot_described(&self, low: u32) -> usize {
        let launched = self.cx.launched;
        let distance = |slot: &usize| {
            let start = launched.shared_start(*slot).low() - shared_base(*slot);
            start.saturating_sub(low).max((low + 1).saturating_sub(start + launched.shared[*slot].1))
        };
        (1..launched.shared.len()).min_by_key(distance).unwrap_or(0)
    }

    fn require_aligned(&mut self, rows: &[RowId], transfer: Transfer, access: Access, lanes: u8) -> Flow {
        let (low, stride, mask) = (self.row(rows[0]), self.row(rows[2]), u32::from(transfer.size) - 1);
        let lanes = self.path.lanes & LaneMask(u32::MAX >> (32 - lanes));
        let is_wrong =
            |lane: usize| (low.0[lane].wrapping_add_signed(transfer.offset) | stride.0[lane]) & mask != 0;
        let wrong = lanes.filter(is_wrong);
        if wrong.is_empty() {
            return Flow::Next;
        }
        let first =
            Address(self.wide(rows, wrong.first())).offset(transfer.offset.into()).generic(transfer.space);
        let address =
            if first.low() & mask != 0 { first } else { first.offset(stride.0[wrong.first()].into()) };
        let miss = self.cx.launched.miss(self.cx.memory, address, Problem::Misaligned);
        let fault = access_fault(access, address, transfer.size, miss);
        self.skip_or_stop(vec![(wrong, fault)]).map_or_else(|flow| flow, |()| Flow::Next)
    }
}
