//! A launch's footprint, in the terms of this check.

use std::cell::OnceCell;

use engine::{Access, Address, MemoryScope, SignalRole, TouchClass, Touched, Witness};

use super::bytes::Bytes;
use super::class::Class;

/// Who accessed each byte.
pub(super) struct Witnesses {
    touched: Touched,
    /// Worked out at the first race.
    by_instruction: OnceCell<Vec<Bytes>>,
}

impl Witnesses {
    pub fn at(&self, address: Address) -> Option<Witness> {
        self.touched.witness(address)
    }

    pub fn by_instruction(&self) -> &[Bytes] {
        let split = || self.touched.by_instruction().into_iter().map(|(_, bytes)| bytes.into()).collect();
        self.by_instruction.get_or_init(split)
    }
}

fn class_of(touch: TouchClass, device: u8) -> Class {
    let TouchClass { access, scope, is_volatile, releases, acquires, role, silent, early, late } = touch;
    let plain = Class { silent, early, late, ..Class::plain(access) };
    // Only its reader shows whether a volatile word is a flag, since the writer is another kernel.
    if scope == MemoryScope::Thread || is_volatile && (access, role) == (Access::Read, SignalRole::Data) {
        return plain;
    }
    let waits = access != Access::Write && role == SignalRole::Polled;
    Class { scope, device, is_volatile, releases, acquires, waits, ..plain }
}

/// The bytes that it reads in loops that wait.
pub(super) fn polled(all: &[Touched]) -> Bytes {
    let (mut flags, waits) = (Bytes::default(), |it: &&Touched| class_of(it.class, 0).waits);
    all.iter().filter(waits).for_each(|touched| flags.add(&touched.bytes.clone().into()));
    flags
}

/// For each object and class: the object's base, and the bytes. The launch waits for the `flags`, so its other
/// volatile reads of those are no reads of data.
pub(super) fn convert(
    all: Vec<Touched>,
    device: u8,
    flags: &Bytes,
) -> impl Iterator<Item = (u64, Class, Bytes, Witnesses)> {
    all.into_iter().filter_map(move |mut touched| {
        let (object, class) = (touched.object.0, class_of(touched.class, device));
        let mut bytes = Bytes::from(std::mem::take(&mut touched.bytes));
        if touched.class.is_volatile && !class.is_strong() {
            bytes.remove(flags);
        }
        let witnesses = Witnesses { touched, by_instruction: OnceCell::new() };
        (!bytes.is_empty()).then_some((object, class, bytes, witnesses))
    })
}
