//! Finds constant indices that leave an array in a structure. The code has only the offset that they come to, so
//! the sign is a line that subscripts one member, and accesses another that it doesn't name.

use std::collections::{BTreeSet, HashMap};

use super::layout::{self, MemberArray};
use super::subscripts::Line;
use super::{AddressUse, MemberBound, View};

/// The offsets from one array's start that a line accesses.
#[derive(Default)]
struct Uses {
    offsets: BTreeSet<i64>,
    /// Those outside it, each with its statement.
    strays: Vec<(usize, i64)>,
}

/// `accesses` has one line's statements that load or store, each with a view of its address.
pub(super) fn overruns(line: &Line, accesses: &[(usize, &View)]) -> Vec<(usize, MemberBound)> {
    let mut arrays = HashMap::<(String, u64), Uses>::new();
    for &(statement, view) in accesses {
        let at = view.offset_in_type();
        for (MemberArray { name, start, size }, holder) in layout::arrays_beside(&view.ty, at) {
            let offset = at.wrapping_sub(start).cast_signed();
            let is_inside = offset.cast_unsigned() < size;
            if is_inside && view.indexings.iter().all(|it| it.name != name) {
                arrays.entry((name, size)).or_default().offsets.insert(offset);
            } else if !is_inside && holder.is_none_or(|holder| !line.mentions(&holder)) {
                let uses = arrays.entry((name, size)).or_default();
                uses.offsets.insert(offset);
                uses.strays.push((statement, offset));
            }
        }
    }
    // Each subscript is one access, unless the line does something else with it.
    arrays.retain(|(name, _), uses| uses.offsets.len() == line.accessed_constants(name));
    let bound = |name: &str, size: u64, offset: i64| {
        let (size, offset) = (size.try_into().ok()?, offset.try_into().ok()?);
        Some(MemberBound {
            name: name.to_owned(),
            size,
            terms: Vec::new(),
            offset,
            usage: AddressUse::Accessed,
        })
    };
    let strays =
        arrays.iter().flat_map(|((name, size), uses)| uses.strays.iter().map(move |it| (name, *size, it)));
    let mut found = Vec::from_iter(
        strays.filter_map(|(name, size, &(at, offset))| Some((at, bound(name, size, offset)?))),
    );
    found.sort_by(|a, b| (a.0, &a.1.name).cmp(&(b.0, &b.1.name)));
    found
}

/// Whether some access of these could be such an overrun, by the types alone.
pub(super) fn may_overrun(accesses: &[(usize, &View)]) -> bool {
    accesses.iter().any(|(_, view)| {
        let at = view.offset_in_type();
        layout::arrays_beside(&view.ty, at)
            .iter()
            .any(|(array, _)| at.wrapping_sub(array.start) >= array.size)
    })
}
