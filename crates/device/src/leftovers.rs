//! What a client leaves behind: leaks, and for compute-sanitizer's options, unwritten memory and modules.

use check::{Finding, Host};
use engine::{Address, Object, ObjectKind, Origin};
use protocol::{ContextId, MemoryKind};

use crate::client::Client;
use crate::health::Health;
use crate::space::AddressSpace;

const REGIONS: [&str; 4] = ["target", "target data", "acc parallel", "acc data"];

/// For an allocation that is about to go: whether some of it is unset, and at least `percent`.
pub fn unused(address: u64, percent: u8, space: &AddressSpace, client: &Client) -> Option<Finding> {
    space.record(address).filter(|record| record.kind == MemoryKind::Device)?;
    // A pool is meant to have room to spare.
    let object =
        space.object_near(address).filter(|it| !space.declared.divides(address..address + it.size))?;
    let unset = space.memory.unset_runs(Address(address), object.size);
    let bytes: u64 = unset.iter().map(|run| run.end - run.start).sum();
    let first = unset.first().filter(|_| bytes * 100 >= object.size * u64::from(percent))?;
    Some(Finding::from_unused(&object, bytes, first.start, client))
}

/// What one context still owns, or all of them. One that has failed could free nothing.
pub fn leaks(
    context: Option<ContextId>,
    space: &AddressSpace,
    client: &Client,
    health: &Health,
) -> Vec<Finding> {
    let owner = |object: &Object| match (object.kind, &object.allocated) {
        (ObjectKind::Heap, &Origin::Device { program, .. }) => client.programs.context_of(program),
        // What a region maps is libgomp's to free, which for members of a structure it may not.
        (_, &Origin::Host(site)) if REGIONS.contains(&client.call_name(site)) => None,
        _ => {
            let record = space.record_of(object)?;
            (record.kind != MemoryKind::Registered).then_some(record.context)
        }
    };
    let mut leaked = space.memory.live_objects();
    leaked.retain(|object| {
        owner(object).is_some_and(|it| context.is_none_or(|only| only == it) && health.check(it).is_ok())
    });
    if context.is_none() && !health.has_failed_context() {
        leaked.extend(space.memory.unreleased_pages().cloned());
    }
    leaked.sort_by_key(|object| match object.allocated {
        Origin::Host(site) => (site, object.base),
        _ => (u64::MAX, object.base),
    });
    Finding::from_leaks(&leaked, client)
}
