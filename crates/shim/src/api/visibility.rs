//! Which devices the program sees, and what it knows each by.

use std::ffi::OsStr;

use protocol::Request;

use crate::errors::{Error, Result};
use crate::ffi::{Handle, Location};
use crate::records::contexts::{Context, Device, primary, primary_of, uuid};
use crate::records::pools::ON_DEVICE;
use crate::state::State;
use crate::thread::current_context;

/// A list of numbers, or of the starts of UUIDs, ends before the first entry that names no new device.
fn chosen(count: u8, list: &OsStr) -> Vec<u8> {
    let named = |entry: &str| match entry.strip_prefix("GPU-") {
        None => entry.parse().ok().filter(|&slot| slot < count),
        Some(start) => {
            let start = start.replace('-', "").to_lowercase();
            let digits = |slot| format!("{:032x}", u128::from_be_bytes(uuid(slot)));
            let mut matching = (0..count).filter(|&slot| digits(slot).starts_with(&start));
            matching.next().filter(|_| matching.next().is_none())
        }
    };
    let mut slots = Vec::new();
    for entry in list.to_string_lossy().split(',') {
        match named(entry.trim()) {
            Some(slot) if !slots.contains(&slot) => slots.push(slot),
            _ => break,
        }
    }
    slots
}

impl State {
    /// Machines with no GPU often set the variable to nothing, so it counts only along with `--devices`.
    pub fn devices(&mut self) -> &mut [Device] {
        if self.devices.is_none() {
            let hips = ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"].into_iter().filter(|_| self.uses_hip);
            let list = hips.chain(["CUDA_VISIBLE_DEVICES"]).find_map(std::env::var_os);
            let slots = match (self.settings().devices, list) {
                (Some(count), Some(list)) => chosen(count, &list),
                (count, _) => (0..count.unwrap_or(1)).collect(),
            };
            self.devices = Some(slots.into_iter().map(|slot| Device { slot, ..Device::default() }).collect());
        }
        self.devices.get_or_insert_default()
    }

    pub fn initialize(&mut self) -> Result {
        self.is_initialized = !self.devices().is_empty();
        if self.is_initialized { Ok(()) } else { Err(Error::NoDevice) }
    }

    pub fn ordinal(&mut self, ordinal: i32) -> Result<u8> {
        let count = self.devices().len();
        u8::try_from(ordinal).ok().filter(|&it| usize::from(it) < count).ok_or(Error::InvalidDevice)
    }

    pub fn device(&mut self, ordinal: u8) -> &mut Device {
        &mut self.devices()[usize::from(ordinal)]
    }

    /// A primary context has its device even while it is not started.
    pub fn device_of(&self, context: Handle) -> u8 {
        self.contexts.get(&context).map(|context| context.device).or(primary_of(context)).unwrap_or(0)
    }

    pub fn current_device(&self) -> u8 {
        current_context().map_or(0, |context| self.device_of(context))
    }

    pub fn start_primary(&mut self, ordinal: u8) {
        if let std::collections::btree_map::Entry::Vacant(entry) = self.contexts.entry(primary(ordinal)) {
            entry.insert(Context::new(ordinal, 0));
            self.announce_device(primary(ordinal));
        }
    }

    /// Tells the device where a context is, and who its peers are.
    pub fn announce_device(&mut self, context: Handle) {
        if self.devices().len() > 1
            && let Some(known) = self.contexts.get(&context)
        {
            let peers = known.peers.iter().fold(0, |peers, &peer| peers | 1 << self.device_of(peer));
            self.post(context, Request::SetDevice { device: known.device, peers });
        }
    }

    /// A context that has ended is nobody's peer.
    pub fn forget_peer(&mut self, ended: Handle) {
        let contexts = self.contexts.iter_mut();
        let changed: Vec<_> =
            contexts.filter_map(|(&it, context)| context.peers.remove(&ended).then_some(it)).collect();
        changed.into_iter().for_each(|context| self.announce_device(context));
    }

    pub fn located_device(&mut self, location: Location) -> Result<u8> {
        if location.kind == ON_DEVICE { self.ordinal(location.id) } else { Err(Error::InvalidValue) }
    }
}
