//! Hands out addresses from the zones of the address space.

use ir::Address;
use ir::address::Zone;

use crate::object::OutOfMemory;

/// Hands out addresses, none of them twice.
#[derive(Debug)]
pub struct Arena {
    pub(super) zones: &'static [Zone],
    pub(super) next: u64,
    /// What lies from here on has been taken from the far end.
    last: u64,
}

impl Arena {
    pub fn new(zones: &'static [Zone]) -> Arena {
        Arena { zones, next: 0, last: zones.last().map_or(0, |zone| zone.end) }
    }

    pub fn reserve(&mut self, size: u64) -> Result<Address, OutOfMemory> {
        for zone in self.zones {
            // Clear of multiples of 2^32, so that a warp's addresses nearly always share their upper half.
            let base = self.next.max(zone.start + zone.gap + (1 << 30));
            let span = size.checked_next_multiple_of(zone.gap).and_then(|size| size.checked_add(zone.gap));
            if let Some(end) = span.and_then(|span| base.checked_add(span)).filter(|&end| end <= zone.end) {
                self.next = end;
                return Ok(Address(base));
            }
        }
        Err(OutOfMemory)
    }

    /// Takes from the far end of the last zone.
    pub fn reserve_last(&mut self, size: u64) -> Result<Address, OutOfMemory> {
        let zone = self.zones.last().ok_or(OutOfMemory)?;
        let span = size.checked_next_multiple_of(zone.gap).and_then(|size| size.checked_add(zone.gap));
        let base = span.and_then(|span| self.last.checked_sub(span));
        self.last = base.filter(|&base| base >= self.next.max(zone.start)).ok_or(OutOfMemory)?;
        Ok(Address(self.last))
    }

    /// Whether these addresses come after all that it has given out in order.
    pub fn is_ahead(&self, base: u64, size: u64) -> bool {
        base >= self.next && base.saturating_add(size) < self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ir::Space;
    use ir::address::ALLOCATIONS;

    #[test]
    fn an_arena_moves_on_when_a_zone_is_full() {
        let mut arena = Arena::new(ALLOCATIONS);
        let bases: Vec<u64> = (0..100_000).map(|_| arena.reserve(4096).unwrap().0).collect();
        assert!(bases.windows(2).all(|pair| pair[1] - pair[0] >= 1 << 28));
        assert!(bases[..10_000].iter().all(|&base| base < 1 << 47));
        assert!(bases.iter().all(|&base| base % 256 == 0 && Address(base).space() == Space::Global));
        assert_eq!(arena.reserve(u64::MAX), Err(OutOfMemory));
    }
}
