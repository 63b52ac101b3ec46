//! Reads the memory model's operations back from their code (LLVM's AMDGPU guide, "Memory Model").
//!
//! Cache bits tell an atomic or volatile access and its scope. An invalidate is an acquire, and a write-back is a
//! release. `graph::signals` adds what has no instruction.

use amdgpu::{Encoding, Instruction, Target};
use ir::{Access, Fence, Scope, Transfer};

use crate::counters::Pending;

fn scope_of(instruction: &Instruction, access: Access) -> Scope {
    let cache = instruction.memory.cache;
    match (instruction.target, access) {
        (_, Access::Atomic) if instruction.encoding == Encoding::Ds => Scope::Block,
        _ if matches!(instruction.encoding, Encoding::Ds | Encoding::Scratch) => Scope::Thread,
        (Target::Gfx1201, Access::Atomic) if cache.scope == 0 => Scope::Block,
        (Target::Gfx1201, _) => {
            [Scope::Thread, Scope::Block, Scope::Device, Scope::System][usize::from(cache.scope % 4)]
        }
        (Target::Gfx942, Access::Atomic) if !cache.sc1 => Scope::Device,
        (_, Access::Atomic) => Scope::System,
        (Target::Gfx942, _) => [Scope::Thread, Scope::Block, Scope::Device, Scope::System]
            [usize::from(cache.glc) + 2 * usize::from(cache.sc1)],
        // With `slc` it is only a hint that the data won't be used again.
        (_, Access::Read) if cache.glc && !cache.slc => Scope::System,
        (Target::Gfx1100, Access::Write) if cache.dlc && !cache.slc => Scope::System,
        _ => Scope::Thread,
    }
}

/// Where caches write through, a store has reached the device once it is finished.
pub(super) fn releases_by_waiting(target: Target) -> bool {
    target != Target::Gfx942
}

pub(super) fn ordered(
    transfer: Transfer,
    instruction: &Instruction,
    access: Access,
    pending: Pending,
) -> Transfer {
    let scope = scope_of(instruction, access);
    let is_volatile =
        instruction.target == Target::Gfx1100 && instruction.memory.cache.dlc && scope != Scope::Thread;
    Transfer {
        strong: scope != Scope::Thread,
        scope,
        is_volatile: is_volatile && access != Access::Atomic,
        // It may be volatile.
        is_uncached: !is_volatile && access == Access::Read && scope == Scope::System,
        release: access != Access::Read && !pending.has_stores && releases_by_waiting(instruction.target),
        ..transfer
    }
}

/// For an instruction that controls caches: its fence, unless that is only for the workgroup.
pub(super) fn fence(instruction: &Instruction, pending: Pending) -> Option<Option<Fence>> {
    let (acquire, scope) = match instruction.name {
        "buffer_gl0_inv" | "s_dcache_inv" | "s_dcache_inv_vol" | "s_dcache_wb" | "s_dcache_wb_vol"
        | "s_gl1_inv" => {
            return Some(None);
        }
        "buffer_gl1_inv" | "buffer_invl2" => (true, Scope::System),
        "buffer_wbinvl1" | "buffer_wbinvl1_vol" => (true, Scope::Device),
        "buffer_wbl2" if instruction.target == Target::Gfx90a => (false, Scope::System),
        "buffer_inv" | "global_inv" | "global_wbinv" => (true, scope_of(instruction, Access::Read)),
        "buffer_wbl2" | "global_wb" => (false, scope_of(instruction, Access::Read)),
        _ => return None,
    };
    let release = !acquire || !pending.has_stores && releases_by_waiting(instruction.target);
    Some((scope >= Scope::Device).then_some(Fence { scope, acquire, release }))
}
