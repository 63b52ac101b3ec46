//! Ranges of the process's addresses.

use std::ops::Range;

pub const EVERYWHERE: Range<u64> = 0..1 << 62;

pub fn address_of<T>(value: &mut T) -> u64 {
    std::ptr::from_mut(value).expose_provenance() as u64
}

pub fn span(start: u64, size: u64) -> Range<u64> {
    start..start.saturating_add(size)
}

pub fn around(address: u64, reach: u64) -> Range<u64> {
    address.saturating_sub(reach)..address.saturating_add(reach)
}

pub fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

pub fn pages_of(bytes: &Range<u64>) -> Range<u64> {
    let [start, end] = [bytes.start, bytes.end].map(|it| it.min(EVERYWHERE.end));
    if start < end { start - start % page_size()..end.next_multiple_of(page_size()) } else { 0..0 }
}
