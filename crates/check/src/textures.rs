//! Findings from a kernel's use of a texture or surface object.
//!
//! The rule: the handle must be a live object of the kind that the instruction takes, a fetch must agree
//! with its texture on layers and faces, and a surface access in trap mode must be in range.
//!
//! Blind spot: a result's type is not compared with the texels', as reading floats as integers is legal.

use engine::{CodePoint, Kernel, TextureFault, TextureProblem};

use crate::memory::{bytes, verb};
use crate::{Finding, Host, Kind, MemoryAccess, Role, location};

pub(crate) fn describe(fault: &TextureFault, host: &dyn Host) -> Finding {
    let (wanted, other) = if fault.is_surface { ("surface", "texture") } else { ("texture", "surface") };
    let invalid = |message: String| Finding::new(Kind::InvalidTexture, message);
    let mut finding = match fault.problem {
        TextureProblem::Unknown => {
            invalid(format!("use of {:#x}, which is no {wanted} object", fault.handle))
        }
        TextureProblem::WrongKind => invalid(format!("use of a {other} object as a {wanted} object")),
        TextureProblem::WrongGeometry { used, actual } => {
            invalid(format!("{used} fetch from a {actual} texture"))
        }
        TextureProblem::Destroyed(_) => {
            Finding::new(Kind::UseAfterFree, format!("use of a {wanted} object that was destroyed"))
        }
        TextureProblem::Outside { access, size, at, extent, geometry } => {
            let (kind, verb) = verb(access);
            let slice = if geometry.dimensions == 3 { "plane" } else { "layer" };
            // Only the coordinates that are out of range.
            let names =
                ["byte", "row", slice].into_iter().zip([size.into(), 1, 1]).zip(at.into_iter().zip(extent));
            let wrong: Vec<String> = names
                .filter(|&((_, len), (at, count))| at < 0 || at + len > count)
                .map(|((name, _), (at, count))| format!("{name} {at} of {count}"))
                .collect();
            let message =
                format!("{verb} of {} outside a surface, at {}", bytes(size.into()), wrong.join(" and "));
            Finding {
                access: Some(MemoryAccess { kind, size: size.into() }),
                ..Finding::new(Kind::OutOfBounds, message)
            }
        }
    };
    finding
        .locations
        .extend(fault.created.iter().flat_map(|it| location::of_origin(host, it, Role::Allocated)));
    if let TextureProblem::Destroyed(destroyed) = &fault.problem {
        finding.locations.extend(location::of_origin(host, destroyed, Role::Freed));
    }
    finding
}

/// What mends a race between the instructions at the tops of these stacks, if either is a texture fetch.
pub(crate) fn race_remedy(kernel: &Kernel, stacks: [&[CodePoint]; 2]) -> Option<String> {
    let is_fetch = |point: &CodePoint| {
        let opcode = crate::location::opcode(kernel.program(), *point);
        opcode.is_some_and(|opcode| opcode.starts_with("tex.") || opcode.starts_with("tld4."))
    };
    let remedy = "a fetch can't see its own launch's writes, even after a barrier: write to a second buffer";
    stacks.iter().filter_map(|stack| stack.first()).any(is_fetch).then(|| remedy.to_owned())
}
