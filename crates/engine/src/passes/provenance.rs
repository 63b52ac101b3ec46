//! Which of a kernel's arguments its stores may go through. No access to an object that the launch
//! only reads can race with another, so the race check needn't remember those.

use crate::Space;
use crate::ir::{Function, Kind, Storage};

const UNKNOWN: u64 = 1 << 63;

/// The byte offsets of those arguments, or `None` if a store's pointer may come from anywhere.
pub fn written_arguments(kernel: &Function) -> Option<Vec<u32>> {
    let ops = || kernel.setup.iter().chain(kernel.ops());
    let mut arguments: Vec<u32> = Vec::new();
    // For each slot, a bit for each argument that its value may depend on.
    let from_memory = |storage: &Storage| if matches!(storage, Storage::Memory(_)) { UNKNOWN } else { 0 };
    let mut origins: Vec<u64> = kernel.slots.iter().map(from_memory).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for op in ops() {
            let origin = match op.kind {
                Kind::Call(_) | Kind::CallIndirect => return None,
                Kind::Argument(offset) => {
                    let known = arguments.iter().position(|&known| known == offset / 8 * 8);
                    1 << known.unwrap_or_else(|| (arguments.len(), arguments.push(offset / 8 * 8)).0).min(63)
                }
                Kind::Load(transfer) | Kind::Atomic(transfer, _) if transfer.size < 8 => 0,
                Kind::Load(_) | Kind::Atomic(..) | Kind::Service(crate::ir::Service::Texture(_)) => UNKNOWN,
                Kind::Async(crate::asynchrony::AsyncOp::NextPiece) => UNKNOWN,
                _ => op.ins.iter().fold(0, |all, slot| all | origins[slot.index()]),
            };
            for slot in &op.outs {
                changed |= origin & !origins[slot.index()] != 0;
                origins[slot.index()] |= origin;
            }
        }
    }
    let written = ops().fold(0, |all, op| match op.kind {
        Kind::Store(transfer) | Kind::Atomic(transfer, _)
            if !matches!(transfer.space, Space::Shared | Space::Local) =>
        {
            // An address that owes nothing to an argument is a variable's, or was pieced together.
            let origin = origins[op.ins[1].index()];
            all | if origin == 0 && !matches!(kernel.slots[op.ins[1].index()], Storage::Constant(_)) {
                UNKNOWN
            } else {
                origin
            }
        }
        _ => all,
    });
    let chosen = arguments.iter().take(63).enumerate().filter(|(bit, _)| written >> bit & 1 != 0);
    (written & UNKNOWN == 0).then(|| chosen.map(|(_, &offset)| offset).collect())
}
