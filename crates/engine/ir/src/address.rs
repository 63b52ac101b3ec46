//! The map of the generic address space.
//!
//! Objects lie far apart, so that an address tells which object its pointer came from even after
//! it has left it. Everything below 2^47 avoids the ranges where Linux puts a process's own memory.

/// A generic address, as kernels and the host program see it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Space {
    Generic,
    Global,
    Constant,
    Shared,
    Local,
    Param,
}

/// The upper halves of the generic addresses of shared memory, kernel parameters and functions.
pub const SHARED_WINDOW: u32 = 0x0f00;
pub const PARAM_WINDOW: u32 = 0x0f10;
pub const CODE_WINDOW: u32 = 0x0f20;
/// The upper half of the addresses through which AMD's kernels call the host.
pub const HOSTCALL_WINDOW: u32 = 0x0f30;
/// The bit in the upper half that marks local memory.
pub const LOCAL_MARK: u32 = 1 << 30;
pub const PARAM_BASE: Address = Address::join(1 << 31, PARAM_WINDOW);

/// An index that has left a member of a structure gives a pointer with this in its upper half, plus the member's
/// number. The lower half has the offset from the member, plus the bias.
pub const MEMBER_WINDOW: u32 = 5 << 28;
pub const MEMBER_BIAS: u32 = 1 << 31;

/// Each shared variable sits in the middle of a slot of 2^21 addresses. Slot 0 stays empty.
pub const SHARED_SLOT_BITS: u32 = 21;
pub(crate) const SHARED_SLOTS: usize = 1 << (31 - SHARED_SLOT_BITS);

#[inline]
pub const fn shared_base(slot: usize) -> u32 {
    (slot as u32) << SHARED_SLOT_BITS | 1 << (SHARED_SLOT_BITS - 1)
}

impl Address {
    #[inline]
    pub const fn join(low: u32, high: u32) -> Address {
        Address((high as u64) << 32 | low as u64)
    }

    #[inline]
    pub fn low(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub fn high(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub fn offset(self, bytes: i64) -> Address {
        Address(self.0.wrapping_add_signed(bytes))
    }

    /// The generic address of an address in `space`.
    #[inline]
    pub fn generic(self, space: Space) -> Address {
        match space {
            Space::Shared => Address::join(self.low(), SHARED_WINDOW),
            Space::Local => Address::join(self.low(), self.high() | LOCAL_MARK),
            _ => self,
        }
    }

    #[inline]
    pub fn shared_slot(self) -> usize {
        (self.low() >> SHARED_SLOT_BITS) as usize
    }

    /// Whether a kernel can come by a pointer to here without being given one. A pointer into one mapping
    /// leads into the next.
    #[inline]
    pub fn is_reached_by_name(self) -> bool {
        REACHED_BY_NAME.into_iter().flatten().any(|zone| zone.holds(self))
    }

    /// Whether the host program has the memory here mapped too.
    pub fn is_host_visible(self) -> bool {
        self.space() == Space::Global && (reach(self) == 0 || MAPPINGS.iter().any(|zone| zone.holds(self)))
    }

    #[inline]
    pub fn is_local(self) -> bool {
        self.high() >> 28 == LOCAL_MARK >> 28
    }

    /// As `isspacep` has it. Kernel parameters lie in the global window ("Generic Addressing").
    pub fn is_in(self, space: Space) -> bool {
        self.space() == space && self.split_rank().0.is_none()
            || (space, self.space()) == (Space::Global, Space::Param)
    }

    #[inline]
    pub fn space(self) -> Space {
        match self.high() {
            SHARED_WINDOW => Space::Shared,
            PARAM_WINDOW => Space::Param,
            _ if self.is_local() => Space::Local,
            _ if CONSTANTS.iter().any(|zone| zone.holds(self)) => Space::Constant,
            _ => Space::Global,
        }
    }

    /// The rank of the block that it points into, if it names one, and the address that that block uses.
    #[inline]
    pub fn split_rank(self) -> (Option<usize>, Address) {
        if self.high() != SHARED_WINDOW || self.low() & REMOTE == 0 {
            return (None, self);
        }
        (
            Some((self.low() >> RANK_SHIFT & (RANKS - 1)) as usize),
            Address::join(self.low() & PLACE, SHARED_WINDOW),
        )
    }

    /// The range from here, cut wherever one mapping may end and the next begin.
    pub fn pieces(self, len: u64) -> impl Iterator<Item = (Address, u64)> {
        let (mut at, mut rest) = (self, len);
        std::iter::from_fn(move || {
            let size = if in_reservations(at) { rest.min(GRANULE - at.0 % GRANULE) } else { rest };
            let piece = (at, size);
            (at, rest) = (Address(at.0.wrapping_add(size)), rest - size);
            (size > 0).then_some(piece)
        })
    }
}

/// A local address. Variables are packed on the stack, so the pointer itself carries its object:
/// from the top, 4 bits of mark, 16 of object, 16 of frame and 28 of biased offset.
#[derive(Debug, Clone, Copy)]
pub struct LocalAddress {
    /// An index into the kernel's local objects; 0 stands for the whole stack.
    pub object: u16,
    /// The stack offset of the frame that holds the object.
    pub frame: u32,
    /// The stack offset pointed at.
    pub offset: i32,
}

/// The size limit of one thread's stack, its registers included.
pub const STACK_BYTES: u32 = 1 << 20;
const LOCAL_BIAS: i32 = 1 << 27;

impl LocalAddress {
    #[inline]
    pub fn encode(self) -> Address {
        let fields = u64::from(self.object) << 44 | u64::from(self.frame / 16) << 28;
        Address(fields.wrapping_add_signed(i64::from(self.offset) + i64::from(LOCAL_BIAS)))
            .generic(Space::Local)
    }

    #[inline]
    pub fn decode(address: Address) -> LocalAddress {
        LocalAddress {
            object: (address.0 >> 44) as u16,
            frame: u32::from((address.0 >> 28) as u16) * 16,
            offset: (address.low() & 0x0fff_ffff) as i32 - LOCAL_BIAS,
        }
    }
}

/// A range of addresses whose objects are at least `gap` apart.
#[derive(Debug)]
pub struct Zone {
    pub start: u64,
    pub end: u64,
    pub gap: u64,
}

impl Zone {
    const fn new(start: u64, end: u64, gap_bits: u32) -> Zone {
        Zone { start: start << 40, end: end << 40, gap: 1 << gap_bits }
    }

    #[inline]
    fn holds(&self, address: Address) -> bool {
        (self.start..self.end).contains(&address.0)
    }
}

// Bounds are in TiB. Some programs keep tags in a pointer's top 16 bits, so each kind of object
// narrows its gaps before it leaves the low 47 bits. What the host maps too can't leave them at all.
pub const HEAP: &[Zone] = &[Zone::new(0x10, 0x18, 20), Zone::new(0x30_0000, 0x40_0000, 24)];
pub const CONSTANTS: &[Zone] = &[Zone::new(0x18, 0x1a, 30), Zone::new(0x1a, 0x1c, 20)];
pub const VARIABLES: &[Zone] = &[Zone::new(0x1c, 0x20, 30), Zone::new(0x20_0000, 0x30_0000, 30)];
pub const ALLOCATIONS: &[Zone] =
    &[Zone::new(0x20, 0x30, 35), Zone::new(0x30, 0x40, 28), Zone::new(0x100, 0x20_0000, 35)];
pub const RESERVATIONS: &[Zone] = &[Zone::new(0x04, 0x0e, 30), Zone::new(0x80, 0x100, 30)];
pub const MAPPINGS: &[Zone] = &[Zone::new(0x40, 0x48, 33), Zone::new(0x48, 0x54, 21)];

/// See [`Address::is_reached_by_name`].
pub const REACHED_BY_NAME: [&[Zone]; 3] = [HEAP, VARIABLES, RESERVATIONS];

/// How far an address may be from an object of its zone and still be blamed on it.
pub fn reach(address: Address) -> u64 {
    let zones = [HEAP, CONSTANTS, VARIABLES, ALLOCATIONS, RESERVATIONS, MAPPINGS].into_iter().flatten();
    zones.filter(|zone| zone.holds(address)).map(|zone| zone.gap.max(1 << 35)).next().unwrap_or(0)
}

#[inline]
pub fn in_heap(address: Address) -> bool {
    HEAP.iter().any(|zone| zone.holds(address))
}

pub fn in_reservations(address: Address) -> bool {
    RESERVATIONS.iter().any(|zone| zone.holds(address))
}

/// An address in another block's shared memory has its top bit set, then the rank, then what is left of the slot.
pub const REMOTE: u32 = 1 << 31;
pub const RANK_SHIFT: u32 = 27;
pub const RANKS: u32 = 16;
pub const PLACE: u32 = (1 << RANK_SHIFT) - 1;

/// Mappings start and end at multiples of this.
pub const GRANULE: u64 = 2 << 20;

/// The bounds rule: how far into the `size` bytes at `base` an access starts, if it lies wholly inside.
///
/// Whole warps are checked against limits that come from the same rule, once for each object.
#[inline]
pub fn offset_within((base, size): (u64, u64), address: u64, len: u64) -> Option<u64> {
    let offset = address.checked_sub(base)?;
    (offset <= size.checked_sub(len)?).then_some(offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_pointer_keeps_its_object_as_it_wanders() {
        let pointer = LocalAddress { object: 7, frame: 4096, offset: 4100 }.encode();
        for step in [-(1 << 26), -8192, 0, 1 << 26] {
            let moved = LocalAddress::decode(pointer.offset(step.into()));
            assert_eq!((moved.object, moved.frame, moved.offset), (7, 4096, 4100 + step));
        }
    }
}
