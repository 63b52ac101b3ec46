//! Findings from the host's calls.

use std::collections::HashMap;
use std::ops::Range;

use engine::{Access, Address, Miss, Object, Origin, UnsetSource};

use crate::bugs::calls::{
    BadCallAccess, EndlessWait, FailedCall, Leak, LoadedModule, NeverWritten, UnsetCopy, UnsetOperand,
};
use crate::bugs::commands::OverlappingCopy;
use crate::bugs::host::DeadBuffer;
use crate::bugs::memory::{BadAccess, BadFree};
use crate::bugs::races::Conflict;
use crate::bugs::target::Target;
use crate::bugs::{self, Bug};
use crate::vocabulary::CUDA;
use crate::{Finding, Host, HostCall, MemoryAccess, MemoryObject, Role, Vocabulary, location};

impl Finding {
    /// `error` is the code's name, and `arguments` lists the call's as the log does.
    pub fn from_api_error(call: HostCall, error: &str, arguments: &str, host: &dyn Host) -> Finding {
        let bug = FailedCall { function: call.function, error, arguments };
        Finding { error: Some(error.to_owned()), ..at_call(&bug, call, host) }
    }

    /// A copy or fill of `size` bytes that [`engine::Memory`] refused.
    pub fn from_host_access(
        call: HostCall,
        access: Access,
        address: Address,
        size: u64,
        miss: &Miss,
        host: &dyn Host,
    ) -> Finding {
        let access = BadAccess::new(MemoryAccess::new(access, size), address, miss, host);
        at_call(&BadCallAccess { function: call.function, operand: None, access }, call, host)
    }

    /// A copy that reads and writes these bytes. `object` is the one that they are in.
    pub fn from_overlapping_copy(
        call: HostCall,
        bytes: Range<u64>,
        object: Option<&Object>,
        host: &dyn Host,
    ) -> Finding {
        let conflict = Conflict {
            access: MemoryAccess::new(Access::Write, bytes.end - bytes.start),
            other_access: Access::Read.into(),
            target: Target::at(Address(bytes.start), object),
        };
        at_call(&OverlappingCopy { function: call.function, conflict }, call, host)
    }

    /// Like [`Finding::from_host_access`], for an operand of a library's call, or of a framework's operator.
    pub fn from_bad_operand(
        call: HostCall,
        operand: &str,
        (access, address, size): (Access, Address, u64),
        miss: &Miss,
        host: &dyn Host,
    ) -> Finding {
        let access = BadAccess::new(MemoryAccess::new(access, size), address, miss, host);
        at_call(&BadCallAccess { function: call.function, operand: Some(operand), access }, call, host)
    }

    /// `address` is that of the first unset byte. It has a `source` if a kernel moved it there.
    pub fn from_unset_operand(
        call: HostCall,
        operand: &str,
        (address, object, source): (Address, Option<&Object>, Option<&UnsetSource>),
        host: &dyn Host,
    ) -> Finding {
        let target = Target::at(address, object);
        at_call(&UnsetOperand { function: call.function, operand, target, source }, call, host)
    }

    /// A graph's copy of ordinary memory that the call at the site `freed` has freed, or that was a local variable.
    pub fn from_dead_buffer(
        call: HostCall,
        (access, bytes): (Access, std::ops::Range<u64>),
        is_local: bool,
        freed: Option<u64>,
        host: &dyn Host,
    ) -> Finding {
        let access = MemoryAccess::new(access, bytes.end - bytes.start);
        let mut finding = at_call(&DeadBuffer { function: call.function, access, is_local }, call, host);
        finding
            .locations
            .extend(freed.into_iter().flat_map(|site| location::on_host(host, site, Role::Freed)));
        Finding { address: Some(bytes.start), ..finding }
    }

    /// The same for a copy to the host.
    pub fn from_unset_copy(
        call: HostCall,
        (address, object, source): (Address, Option<&Object>, Option<&UnsetSource>),
        host: &dyn Host,
    ) -> Finding {
        at_call(
            &UnsetCopy { function: call.function, target: Target::at(address, object), source },
            call,
            host,
        )
    }

    /// A free that was refused. `object` is [`engine::Memory::object_near`] the address.
    pub fn from_host_free(
        call: HostCall,
        address: Address,
        object: Option<&Object>,
        host: &dyn Host,
    ) -> Finding {
        at_call(&BadFree::new(call.function, address, object, host), call, host)
    }

    /// The call has queued a wait for a value in memory, which nothing is left to write.
    pub fn from_endless_wait(call: HostCall, host: &dyn Host) -> Finding {
        at_call(&EndlessWait { function: call.function }, call, host)
    }

    /// The allocation has come to its end with so many bytes unset, from this offset on.
    pub fn from_unused(object: &Object, bytes: u64, first_offset: u64, host: &dyn Host) -> Finding {
        let shown = MemoryObject::new(object, object.base);
        at_allocation(&NeverWritten { object: &shown, bytes, first_offset }, object, host)
    }

    pub fn from_loaded_module(name: &str) -> Finding {
        let bug = LoadedModule { name };
        Finding::new(bug.kind(), bug.message(&CUDA))
    }

    /// One finding for each place that allocated any of the objects.
    pub fn from_leaks(objects: &[Object], host: &dyn Host) -> Vec<Finding> {
        let mut groups: Vec<Vec<&Object>> = Vec::new();
        let mut by_origin: HashMap<&Origin, usize> = HashMap::new();
        for object in objects {
            let index = *by_origin.entry(&object.allocated).or_insert(groups.len());
            groups.resize_with(groups.len().max(index + 1), Vec::new);
            groups[index].push(object);
        }
        groups.iter().map(|group| leak(group, host)).collect()
    }
}

fn leak(objects: &[&Object], host: &dyn Host) -> Finding {
    let (first, total_bytes) = (objects[0], objects.iter().map(|object| object.size).sum());
    let bug = Leak { first: &MemoryObject::new(first, first.base), more: objects.len() - 1, total_bytes };
    Finding { count: objects.len() as u64, ..at_allocation(&bug, first, host) }
}

fn at_call(bug: &dyn Bug, call: HostCall, host: &dyn Host) -> Finding {
    let mut finding = bugs::describe(bug, Vocabulary::of_call(call.function), host);
    finding.locations.splice(0..0, location::on_host(host, call.site, Role::Fault));
    Finding { call: Some(call.function.to_owned()), ..finding }
}

/// For a bug in an object's whole life, which is shown where that began.
fn at_allocation(bug: &dyn Bug, object: &Object, host: &dyn Host) -> Finding {
    let call = if let Origin::Host(site) = object.allocated { Some(host.call_name(site)) } else { None };
    Finding {
        locations: location::of_origin(host, &object.allocated, Role::Fault),
        call: call.map(str::to_owned),
        object: Some(MemoryObject::new(object, object.base)),
        ..bugs::describe(bug, Vocabulary::of_call(call.unwrap_or_default()), host)
    }
}
