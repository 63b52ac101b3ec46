//! Tells the race check of each use of the registers that a `wgmma` has, and of the copies between them.

use ir::asynchrony::RegisterUse;
use ir::matrix::MatrixOp;
use ir::operation::Operation;
use ir::{Kind, Op, Probe, Slot, Space, Storage};
use rustc_hash::FxHashMap;

use super::emit::Lowering;

const COPY: Kind = Kind::Compute(Operation::Copy);

/// The registers of its first factor, if it is a `wgmma`'s product.
fn factor<'o>(op: &'o Op, is_register: &'o [bool]) -> Option<impl Iterator<Item = Slot> + 'o> {
    let Kind::Matrix(MatrixOp::Multiply(product)) = op.kind else { return None };
    product
        .gated
        .then(|| op.ins[..product.words()[0]].iter().copied().filter(|slot| is_register[slot.index()]))
}

/// Numbers the products' registers, and those that are copied from or to them.
fn number_registers(lowering: &mut Lowering) -> FxHashMap<Slot, u32> {
    let function = &lowering.function;
    let is_plain = |slot: &Slot| matches!(function.slots[slot.index()], Storage::Temporary | Storage::Pinned);
    let mut neighbours = FxHashMap::<Slot, Vec<Slot>>::default();
    for op in function.ops().filter(|op| op.kind == COPY) {
        neighbours.entry(op.outs[0]).or_default().push(op.ins[0]);
        neighbours.entry(op.ins[0]).or_default().push(op.outs[0]);
    }
    let products =
        function.ops().filter_map(|op| Some(factor(op, &lowering.registers)?.chain(op.outs.clone())));
    let (mut pending, mut numbers) = (products.flatten().collect::<Vec<_>>(), FxHashMap::default());
    while let Some(slot) = pending.pop() {
        if is_plain(&slot) && !numbers.contains_key(&slot) {
            numbers.insert(slot, lowering.tables.matrix_registers);
            lowering.tables.matrix_registers += 1;
            pending.extend(neighbours.remove(&slot).unwrap_or_default());
        }
    }
    numbers
}

pub(super) fn watch_registers(lowering: &mut Lowering) {
    let has_products = lowering.function.ops().any(|op| factor(op, &lowering.registers).is_some());
    if !has_products || !lowering.program.options.checks.races {
        return;
    }
    // Without optimisation, the compiler itself takes each product's registers to the stack and back.
    let is_optimised = !lowering.program.is_for_debugging(lowering.item.module);
    let numbers = if is_optimised { number_registers(lowering) } else { FxHashMap::default() };
    let numbered =
        |slots: &[Slot]| slots.iter().filter_map(|slot| numbers.get(slot).copied()).collect::<Box<_>>();
    for block in &mut lowering.function.blocks {
        for op in std::mem::take(&mut block.ops) {
            let (reads, writes) = (numbered(&op.ins), numbered(&op.outs));
            let only_moves = matches!(op.kind, COPY | Kind::Compute(Operation::Select))
                || matches!(op.kind, Kind::Store(transfer) if transfer.space == Space::Local);
            let used = match (factor(&op, &lowering.registers), &reads[..], &writes[..]) {
                (Some(factor), ..) => {
                    Some(RegisterUse::Product { factor: numbered(&factor.collect::<Vec<_>>()), sums: writes })
                }
                (_, &[from], &[to]) if op.kind == COPY => Some(RegisterUse::Copy { from, to }),
                (_, _, []) if reads.is_empty() || only_moves => None,
                _ => Some(RegisterUse::Other {
                    reads: if only_moves { Box::default() } else { reads },
                    writes,
                }),
            };
            if let Some(used) = used {
                let kind = Kind::Probe(Probe::Registers(lowering.tables.register_uses.len() as u32));
                lowering.tables.register_uses.push(used);
                block.ops.push(Op { kind, outs: Default::default(), ins: Default::default(), ..op });
            }
            block.ops.push(op);
        }
    }
}
