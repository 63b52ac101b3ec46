//! Prepares a debugger's kernel for machine code, which learns the shapes of values from the kernel's setup.

use crate::operation::Operation;
use crate::{Function, Kind, Op, Slot, Storage};

/// Has the setup read the arguments and the thread's place. Each instruction still writes its own register, and later
/// ones still read that, since a debugger may change it.
pub fn hoist_sources(function: &mut Function) {
    let Function { blocks, slots, setup, .. } = function;
    for block in blocks {
        for mut op in std::mem::take(&mut block.ops) {
            if !op.kind.is_source() {
                block.ops.push(op);
                continue;
            }
            for out in &mut op.outs {
                let own = Slot(slots.len() as u32);
                slots.push(Storage::Pinned);
                let (outs, ins) = ([std::mem::replace(out, own)][..].into(), [own][..].into());
                block.ops.push(Op {
                    kind: Kind::Compute(Operation::Copy),
                    outs,
                    ins,
                    statement: op.statement,
                });
            }
            setup.push(op);
        }
    }
}
