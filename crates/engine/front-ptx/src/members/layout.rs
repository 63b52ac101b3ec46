//! What lies at an offset in an object of some type.

use debuginfo::{Member, Placement, Type, TypeKind};

/// Types nest no deeper in programs that people write, though damaged DWARF may have a cycle.
const DEEPEST: usize = 32;

/// An array that is a member of a structure, and has bounds of its own.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct MemberArray {
    pub name: String,
    /// In the object.
    pub start: u64,
    pub size: u64,
}

struct Part<'a> {
    ty: &'a Type,
    start: u64,
    /// If it is such an array, or a row of one.
    member: Option<&'a MemberArray>,
    in_union: bool,
}

/// The last member of a structure has no bounds if it has one element, since programs allocate more for that.
fn bounded_array(members: &[Member], index: usize, start: u64) -> Option<MemberArray> {
    let Member { name, ty, .. } = &members[index];
    let TypeKind::Array { count, is_vector: false, .. } = *ty.resolved() else { return None };
    let name = name.clone().filter(|_| count > 1 || count == 1 && index + 1 < members.len())?;
    Some(MemberArray { name, start, size: ty.size() })
}

/// Visits each member and element that holds the offset. Arrays in a union have no bounds.
fn visit(part: Part, offset: u64, depth: usize, each: &mut dyn FnMut(&Part)) {
    if depth > DEEPEST || offset.wrapping_sub(part.start) >= part.ty.size() {
        return;
    }
    each(&part);
    match part.ty.resolved() {
        TypeKind::Array { element, .. } => {
            let start = offset - (offset - part.start) % element.size().max(1);
            let member = part.member.filter(|_| matches!(element.resolved(), TypeKind::Array { .. }));
            visit(Part { ty: element, start, member, ..part }, offset, depth + 1, each);
        }
        TypeKind::Record(record) => {
            let (members, in_union) =
                (record.members().unwrap_or_default(), part.in_union || record.keyword == "union");
            for (index, member) in members.iter().enumerate() {
                let Placement::Offset(place) = member.placement else { continue };
                let start = part.start.saturating_add(place);
                let is_here = !in_union && offset.wrapping_sub(start) < member.ty.size();
                let array = is_here.then(|| bounded_array(members, index, start)).flatten();
                visit(
                    Part { ty: &member.ty, start, member: array.as_ref(), in_union },
                    offset,
                    depth + 1,
                    each,
                );
            }
        }
        _ => {}
    }
}

/// The arrays with elements of `stride` bytes that start at the offset, each with its bounds if it has any.
pub(crate) fn arrays_at(ty: &Type, offset: u64, stride: u64) -> Vec<Option<MemberArray>> {
    let mut found = Vec::new();
    visit(Part { ty, start: 0, member: None, in_union: false }, offset, 0, &mut |part| {
        if part.start == offset
            && matches!(part.ty.resolved(), TypeKind::Array { element, .. } if element.size() == stride)
        {
            found.push(part.member.cloned());
        }
    });
    found
}

/// The bounded arrays of each structure that holds the offset, each with the name of that structure's member there.
pub(crate) fn arrays_beside(ty: &Type, offset: u64) -> Vec<(MemberArray, Option<String>)> {
    let (mut found, mut unnamed) = (Vec::<(MemberArray, Option<String>)>::new(), 0);
    visit(Part { ty, start: 0, member: None, in_union: false }, offset, 0, &mut |part| {
        let TypeKind::Record(record) = part.ty.resolved() else { return };
        let (members, mut holder) = (record.members().unwrap_or_default(), None);
        for (index, member) in members.iter().enumerate() {
            let bytes = match member.placement {
                Placement::Offset(place) => place..place.saturating_add(member.ty.size()),
                Placement::BitField { offset, width } => {
                    offset / 64 * 8..offset.saturating_add(width).div_ceil(8)
                }
                Placement::Computed(_) => continue,
            };
            holder = holder.or(member.name.as_ref().filter(|_| bytes.contains(&(offset - part.start))));
            let array = bounded_array(members, index, part.start.saturating_add(bytes.start));
            found.extend(array.filter(|_| !part.in_union && record.keyword != "union").map(|it| (it, None)));
        }
        // A base class or an anonymous structure goes by its own member.
        if let Some(holder) = holder {
            found[unnamed..].iter_mut().for_each(|(_, name)| *name = Some(holder.clone()));
            unnamed = found.len();
        }
    });
    found
}

/// What a pointer or a reference at the offset points to.
pub(crate) fn targets_at(ty: &Type, offset: u64) -> Vec<Type> {
    let mut found = Vec::new();
    visit(Part { ty, start: 0, member: None, in_union: false }, offset, 0, &mut |part| {
        found.extend(target_of(part.ty).filter(|_| part.start == offset));
    });
    found
}

/// `None` also if that can't lead to an array in a structure.
pub(crate) fn target_of(pointer: &Type) -> Option<Type> {
    let (TypeKind::Pointer { target, .. } | TypeKind::Reference { target, .. }) = pointer.resolved() else {
        return None;
    };
    leads_on(target).then(|| target.clone())
}

pub(crate) fn leads_on(ty: &Type) -> bool {
    match ty.resolved() {
        TypeKind::Array { element, .. } => leads_on(element),
        kind => matches!(kind, TypeKind::Record(_) | TypeKind::Pointer { .. } | TypeKind::Reference { .. }),
    }
}
