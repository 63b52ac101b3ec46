//! An allocation that holds several variables, split so that each is an object with its own bounds.

use std::ops::Range;

use ir::Address;
use ir::tables::ObjectKind;

use crate::Memory;
use crate::backing::Backing;
use crate::object::{Object, Origin, OutOfMemory};

/// How far around a byte of a mapped variable must be unset for it to count as never written.
const BLANK_REACH: u64 = 4096;

/// One variable, at a multiple of 4.
#[derive(Debug, Clone)]
pub struct Part {
    pub addresses: Range<u64>,
    /// The clause that mapped it, or `None` for the runtime's own data.
    pub clause: Option<String>,
}

/// As `UnsetBytes::gaps` gives them.
fn blanks_in(blanks: &[Range<u64>], part: &Range<u64>) -> Vec<(u64, u64, u32)> {
    let inside = blanks.iter().filter(|blank| part.start <= blank.start && blank.end <= part.end);
    let mut gaps = Vec::from_iter(inside.map(|blank| (blank.start - part.start, blank.end - blank.start, 0)));
    gaps.sort_unstable();
    gaps
}

impl Memory {
    /// An allocation that is mostly gaps, and so may exceed the capacity until it is given to `split`.
    pub fn allocate_spaced(&mut self, size: u64, origin: Origin) -> Result<Address, OutOfMemory> {
        self.capacity = self.capacity.checked_add(size).ok_or(OutOfMemory)?;
        self.allocate(size, origin).inspect_err(|_| self.capacity -= size)
    }

    /// Replaces such an allocation by its parts, which must lie within it and apart. With none it stays.
    /// The bytes in `blanks` count as unset, whatever was copied over them.
    pub fn split(
        &mut self,
        whole: Range<u64>,
        parts: &[Part],
        blanks: &[Range<u64>],
        origin: &Origin,
    ) -> Result<(), OutOfMemory> {
        self.capacity -= whole.end - whole.start;
        let found = self.table.locate(Address(whole.start), whole.end - whole.start);
        let Some((_, source, _)) = found.filter(|_| !parts.is_empty()) else { return Ok(()) };
        for (unset, blank) in source.unset.iter().flat_map(|unset| blanks.iter().map(move |it| (unset, it))) {
            unset.unset_range(blank.start - whole.start, blank.end - blank.start, 0);
        }
        let copy = |Part { addresses, .. }: &Part| {
            let (start, size) = (addresses.start - whole.start, addresses.end - addresses.start);
            let mut backing = Backing::displaced(size, addresses.start as usize % 16, self.unset)?;
            let gaps = match &source.unset {
                Some(unset) => unset.gaps(start, size),
                None if self.unset.is_poisoned => blanks_in(blanks, addresses),
                None => Vec::new(),
            };
            let mut done = 0;
            for (gap, len, _) in gaps.into_iter().chain([(size, 0, 0)]) {
                let bytes = &source.bytes()[(start + done) as usize..(start + gap) as usize];
                backing.bytes_mut()[done as usize..gap as usize].copy_from_slice(bytes);
                backing.unset.iter_mut().for_each(|unset| unset.set_range(done, gap - done));
                done = gap + len;
            }
            Ok(backing)
        };
        let needed: u64 = parts.iter().map(|part| part.addresses.end - part.addresses.start).sum();
        if needed > (self.capacity + (whole.end - whole.start)).saturating_sub(self.used_here()) {
            return Err(OutOfMemory);
        }
        let backings = parts.iter().map(copy).collect::<Result<Vec<_>, _>>()?;
        let rights = self.table.rights(Address(whole.start)).unwrap_or_default();
        self.table.replace(Address(whole.start), None);
        self.used_on[usize::from(rights.owner)] -= whole.end - whole.start;
        for (Part { addresses, clause }, backing) in parts.iter().zip(backings) {
            let kind = if clause.is_some() { ObjectKind::MappedSection } else { ObjectKind::Device };
            let object =
                Object::declared(kind, Address(addresses.start), backing.len() as u64, clause.as_deref());
            self.used_on[usize::from(rights.owner)] += object.size;
            self.table.insert_with(Object { allocated: origin.clone(), ..object }, backing, rights);
        }
        Ok(())
    }

    /// Whether the address is in a mapped variable, and nothing near it there has been written. Padding
    /// is never so far from a member, so a copy of such bytes is no innocent move.
    pub fn is_blank_mapping(&self, address: Address) -> bool {
        let found =
            self.table.locate(address, 1).filter(|(object, ..)| object.kind == ObjectKind::MappedSection);
        let Some((object, Backing { unset: Some(unset), .. }, offset)) = found else { return false };
        let (start, end) = ((offset as u64).saturating_sub(BLANK_REACH), offset as u64 + BLANK_REACH);
        (start / 4..end.min(object.size).div_ceil(4)).all(|word| unset.unset(word) == 0xf)
    }

    /// The host's address of a byte of an object, if all of the aligned 8 bytes around it are backed.
    pub fn padded_word(&self, address: Address) -> Option<*mut u8> {
        self.with_table(address, |table| {
            let (_, backing, offset) = table.locate(address, 1)?;
            // Every kind of backing ends at a multiple of 16 in the host's memory.
            let at = backing.start().wrapping_add(offset);
            (at.addr() as u64 ^ address.0).is_multiple_of(8).then_some(at)
        })
    }
}
