//! The memory of graphs' allocation nodes.

use std::collections::BTreeMap;

use protocol::Grants;

use super::pools::{Access, Gauge, Properties};
use crate::ffi::Handle;

pub struct Allocation {
    pub graph: Handle,
    pub properties: Properties,
    pub access: Vec<Access>,
    pub size: u64,
    pub device: u8,
    pub grants: Grants,
    /// The graphs that have a node to free it.
    pub freed_by: Vec<Handle>,
    /// Its context, from its launch until a free is queued.
    pub live_in: Option<Handle>,
}

#[derive(Default)]
pub struct GraphMemory {
    pub allocations: BTreeMap<u64, Allocation>,
    /// By device: the bytes in use, and those reserved.
    pub gauges: BTreeMap<u8, [Gauge; 2]>,
}

impl GraphMemory {
    pub fn note_live(&mut self, address: u64, context: Handle) {
        if let Some(allocation) = self.allocations.get_mut(&address)
            && allocation.live_in.replace(context).is_none()
        {
            let [used, reserved] = self.gauges.entry(allocation.device).or_default();
            used.set(used.now + allocation.size);
            reserved.set(reserved.now.max(used.now));
        }
    }

    pub fn note_freed(&mut self, address: u64) {
        if let Some(allocation) = self.allocations.get_mut(&address)
            && allocation.live_in.take().is_some()
        {
            self.gauges.entry(allocation.device).or_default()[0].now -= allocation.size;
        }
    }

    pub fn forget_context(&mut self, context: Handle) {
        let owned = self.allocations.iter().filter(|(_, allocation)| allocation.live_in == Some(context));
        let owned: Vec<u64> = owned.map(|(&address, _)| address).collect();
        owned.into_iter().for_each(|address| self.note_freed(address));
    }
}

impl Allocation {
    pub fn new(graph: Handle, properties: Properties, size: u64, device: u8, grants: Grants) -> Allocation {
        Allocation {
            graph,
            properties,
            access: Vec::new(),
            size,
            device,
            grants,
            freed_by: Vec::new(),
            live_in: None,
        }
    }
}
