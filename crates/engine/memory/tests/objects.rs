//! What is in an object's bounds, and what a miss is blamed on.

use ir::Address;
use warpstep_memory::{Memory, Origin, Problem};

/// The problem, and the start of the object that is blamed.
fn miss(memory: &Memory, address: Address, len: u64) -> Option<(Problem, Option<Address>)> {
    memory.bytes(address, len).err().map(|miss| (miss.problem, miss.object.map(|object| object.base)))
}

#[test]
fn a_range_must_lie_wholly_in_one_object() {
    let mut memory = Memory::new(1 << 20);
    let [_, base, _] = [(); 3].map(|()| memory.allocate(100, Origin::Host(0)).unwrap());
    for (offset, len) in [(0, 100), (99, 1), (100, 0)] {
        assert_eq!(miss(&memory, base.offset(offset), len), None);
    }
    for (offset, len) in [(0, 101), (100, 1), (-1, 2), (1 << 20, 4), (1, u64::MAX)] {
        assert_eq!(miss(&memory, base.offset(offset), len), Some((Problem::OutOfBounds, Some(base))));
    }
    assert_eq!(miss(&memory, Address(0), 1), Some((Problem::Unmapped, None)));
}

#[test]
fn a_freed_object_keeps_its_addresses() {
    let mut memory = Memory::new(100);
    let base = memory.allocate(100, Origin::Host(0)).unwrap();
    assert!(memory.allocate(1, Origin::Host(1)).is_err());
    memory.free(base, Origin::Host(2)).unwrap();
    assert_ne!(memory.allocate(100, Origin::Host(3)).unwrap(), base);
    assert_eq!(miss(&memory, base.offset(8), 4), Some((Problem::Freed, Some(base))));
}

#[test]
fn a_block_of_the_heap_is_zero_and_unset_when_it_is_used_again() {
    let mut memory = Memory::new(0);
    memory.track_unset();
    for _ in 0..2 {
        let base = memory.heap_allocate(8, Origin::Declared, None).unwrap();
        let region = memory.region(base).unwrap();
        // SAFETY: the block is live, and nothing else uses it.
        let (old, unset) = unsafe { (region.host.replace(7), &*region.unset) };
        assert_eq!((old, unset.unset(0)), (0, 0xf));
        unset.mark(0, 0xf, 0);
        memory.heap_free(base, Origin::Declared, None).unwrap();
    }
}

#[test]
fn objects_go_where_they_are_placed_if_they_can() {
    let mut recorded = Memory::new(1 << 20);
    recorded.placement.take_placed();
    let bases = [(); 3].map(|()| recorded.allocate(1000, Origin::Host(0)).unwrap().0);
    assert_eq!(recorded.placement.take_placed(), bases);

    let mut memory = Memory::new(1 << 20);
    let mut place = |given: &[u64]| {
        memory.placement.place_next(given.to_vec());
        let made = memory.allocate(1000, Origin::Host(0)).ok().map(|base| base.0);
        assert_eq!(made.is_none(), memory.placement.has_refused());
        made
    };
    let first = bases[0] + 4096;
    assert_eq!(place(&[first]), Some(first));
    let unplanned = place(&[]).unwrap();
    for wrong in [first, first + 768, first + 2049, unplanned, 4096, u64::MAX - 255] {
        assert_eq!(place(&[wrong]), None, "{wrong:#x}");
    }
    assert_eq!([first + 1024, bases[1]].map(|base| place(&[base])), [Some(first + 1024), Some(bases[1])]);
}
