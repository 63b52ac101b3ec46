//! Gives an array in a structure bounds of its own, in code that was built for debugging.
//!
//! An address that has left the array is replaced by one that names it, and that no access can use. So the
//! machine needs no check of its own for this.

use std::collections::HashMap;

use ir::address::{MEMBER_BIAS, MEMBER_WINDOW};
use ir::code::Item;
use ir::operation::{Int, IntOp, Operation, Relation};
use ir::{Mode, Revision, Slot, Slots};

use super::emit::Lowering;
use super::integer::int_value;
use crate::members::{AddressUse, MemberBound, Members};
use crate::program::Program;

pub(super) fn bounds(program: &Program, item: Item) -> HashMap<usize, Vec<MemberBound>> {
    let is_checked = program.options.mode != Mode::Run && program.options.revision > Revision::Second;
    match program.source_lines.get().filter(|_| is_checked && program.is_for_debugging(item.module)) {
        Some(lines) => {
            let (module, tables) = (&program.modules()[item.module], &program.member_tables[item.module]);
            Members { module, dwarf: program.debug_info(item.module), tables }
                .member_bounds(item.index, lines)
        }
        None => HashMap::new(),
    }
}

/// Whether the current instruction's address has such bounds.
pub(super) fn bounds_access(lowering: &Lowering) -> bool {
    let bounds = lowering.member_bounds.get(&(lowering.statement as usize));
    bounds.is_some_and(|bounds| bounds.iter().any(|bound| bound.usage == AddressUse::Accessed))
}

/// The generic address that the current instruction is to use, if it has such bounds. `displacement` is what the
/// instruction will add to it, and `is_stored` says that it is the value of a store.
pub(super) fn bounded(
    lowering: &mut Lowering,
    address: &[Slot],
    displacement: i32,
    is_stored: bool,
) -> Option<Slots> {
    let bounds = lowering.member_bounds.get(&(lowering.statement as usize))?.clone();
    let mut bounded = None;
    for bound in bounds.into_iter().rev().filter(|it| (it.usage != AddressUse::Accessed) == is_stored) {
        let mut offset = lowering.constant(bound.offset.cast_unsigned());
        for term in &bound.terms {
            let (slots, _) = lowering.register(term)?;
            offset = int_value(lowering, IntOp::Add, Int::U32, &[&slots[..1], &[offset]])[0];
        }
        let limit = lowering.constant(bound.size + u32::from(bound.usage == AddressUse::Returned));
        let is_inside = lowering.word(Operation::CompareInt(Relation::Less, Int::U32), &[offset, limit]);
        let bias = lowering.constant(MEMBER_BIAS.wrapping_sub(displacement.cast_unsigned()));
        let low = int_value(lowering, IntOp::Add, Int::U32, &[&[offset], &[bias]])[0];
        let (members, member) = (&mut lowering.tables.members, (bound.name, bound.size));
        let number = members.iter().position(|known| *known == member).unwrap_or(members.len());
        members.extend((number == members.len()).then_some(member));
        let outside = [low, lowering.constant(MEMBER_WINDOW + number as u32)];
        let inside: Slots = bounded.unwrap_or_else(|| address.into());
        let choose = |(&inside, outside)| lowering.word(Operation::Select, &[is_inside, inside, outside]);
        bounded = Some(inside.iter().zip(outside).map(choose).collect());
    }
    bounded
}
