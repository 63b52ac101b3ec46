//! A construct's clauses, as GCC passes them to libgomp: parallel arrays of addresses, sizes and kinds.
//! A kind's low byte says how to map the item, and its high byte is the logarithm of its alignment.

use protocol::{Construct, ItemAddress, MappedItem};

/// Variables lie at least this far apart, as other device objects do.
const SPACING_BITS: u32 = 28;
/// libgomp may copy `firstprivate` data to the host's stack, with the same alignment.
const STACK_SPACING_BITS: u32 = 16;
/// No more address space than this goes into one construct's gaps.
const MOST_SPACED: u64 = 1 << 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    OpenMp,
    OpenAcc,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Two bits: whether it is copied to the device, and from it.
    Data(u8),
    Private,
    /// The device's copy of a pointer or of a Fortran array's descriptor.
    Pointer,
    Descriptor,
    /// The next items, as many as its size says, are members of one structure.
    Structure,
    /// Sets a pointer within another item.
    Attach,
    /// A pointer that the region uses and no clause names.
    BarePointer,
    TakesNoRoom,
}

fn role(kind: u16) -> Option<Role> {
    const IMPLICIT: u8 = 0x60;
    let kind = kind as u8;
    let kind = if kind & 0x7c == IMPLICIT { kind & !IMPLICIT } else { kind };
    Some(match kind {
        // Plain, `always` and forced.
        0x00..=0x03 | 0x11..=0x13 | 0x80..=0x83 => Role::Data(kind & 3),
        0x04 | 0x08 | 0x1e => Role::Pointer,
        0x05 => Role::Descriptor,
        0x0c => Role::Private,
        0x0f => Role::BarePointer,
        0x1c => Role::Structure,
        0x1d | 0x50 | 0x52 => Role::Attach,
        0x06 | 0x0b | 0x0d | 0x0e | 0x10 => Role::TakesNoRoom,
        _ => return None,
    })
}

pub struct Item {
    pub host: u64,
    pub size: u64,
    pub kind: u16,
}

impl Item {
    fn role(&self) -> Option<Role> {
        if self.host == 0 { Some(Role::TakesNoRoom) } else { role(self.kind) }
    }

    /// The bytes that it may take on the device.
    fn room(&self) -> u64 {
        match self.role() {
            Some(Role::Data(_) | Role::Private | Role::Descriptor) => self.size,
            Some(Role::Pointer) => 8,
            _ => 0,
        }
    }

    fn holds(&self, other: &Item) -> bool {
        other.host.wrapping_sub(self.host) < self.room()
    }
}

/// The kinds with alignments that make libgomp leave a gap after each item. `None` if any is of a kind
/// that we don't know, since then we couldn't say what is where.
pub fn spaced(items: &[Item], dialect: Dialect) -> Option<Vec<u16>> {
    let largest = items.iter().map(Item::room).max().filter(|&size| size <= protocol::MEMORY_CAPACITY)?;
    let fitting = (2 * largest + 64).next_power_of_two().ilog2();
    let bits = fitting.max(SPACING_BITS);
    let realigned = |item: &Item| {
        let bits = match item.role()? {
            // Only OpenMP's table tells where such an item is.
            Role::Private if dialect == Dialect::OpenAcc => return None,
            Role::Private => fitting.min(STACK_SPACING_BITS),
            Role::Data(_) | Role::Pointer | Role::Descriptor | Role::Structure => bits,
            Role::Attach | Role::BarePointer | Role::TakesNoRoom => 0,
        };
        Some(item.kind.max((bits as u16) << 8 | item.kind & 0xff))
    };
    (items.len() as u64 <= MOST_SPACED >> bits).then(|| items.iter().map(realigned).collect())?
}

/// `find` says where the item with an index is on the device.
pub fn describe(
    items: &[Item],
    dialect: Dialect,
    mut find: impl FnMut(usize) -> Option<ItemAddress>,
) -> Construct {
    let (mut construct, mut members_end) = (Construct::default(), 0);
    for (index, item) in items.iter().enumerate() {
        let clause = match (item.role(), dialect) {
            (Some(Role::Structure), _) => {
                members_end = index.saturating_add(item.size as usize);
                continue;
            }
            (Some(Role::BarePointer), _) => {
                construct.bare_pointers.push(index as u64);
                continue;
            }
            (Some(Role::Pointer), _) if items[..index].iter().any(|earlier| earlier.holds(item)) => continue,
            (Some(Role::Pointer | Role::Descriptor), _) => "",
            (Some(Role::Private), _) => "firstprivate",
            (Some(Role::Data(copies)), Dialect::OpenMp) => {
                ["map(alloc:)", "map(to:)", "map(from:)", "map(tofrom:)"][usize::from(copies)]
            }
            (Some(Role::Data(copies)), Dialect::OpenAcc) => {
                ["create", "copyin", "copyout", "copy"][usize::from(copies)]
            }
            _ => continue,
        };
        let sets_part =
            |other: &Item| matches!(other.role(), Some(Role::Attach | Role::Pointer)) && item.holds(other);
        let is_blank = index <= members_end
            && members_end > 0
            && matches!(item.role(), Some(Role::Data(0 | 2)))
            && !items.iter().any(sets_part);
        let mapped = |at| MappedItem { at, size: item.room(), clause: clause.to_owned(), is_blank };
        construct.items.extend(find(index).map(mapped));
    }
    construct
}
