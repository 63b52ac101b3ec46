//! Memory pools. None keeps memory back for reuse, so that a use after a free is always seen.

use std::collections::BTreeMap;

use super::devices::device;
use crate::call::Call;
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Location, Out, api};
use crate::state::PRIMARY;

const DEFAULT_POOL: Handle = Handle(PRIMARY.0 + 8);
/// The attributes before it are `int`s that allow kinds of reuse.
const RELEASE_THRESHOLD: u32 = 4;
/// From attribute 1 on.
type Settings = [u64; RELEASE_THRESHOLD as usize];
const DEFAULT_SETTINGS: Settings = [1, 1, 1, 0];

pub struct Pools {
    all: BTreeMap<Handle, Settings>,
    current: Handle,
}

impl Default for Pools {
    fn default() -> Pools {
        Pools { all: [(DEFAULT_POOL, DEFAULT_SETTINGS)].into(), current: DEFAULT_POOL }
    }
}

impl Pools {
    pub fn settings(&mut self, pool: Handle) -> Result<&mut Settings> {
        self.all.get_mut(&pool).ok_or(Error::InvalidValue)
    }
}

/// The start of `cudaMemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Properties {
    allocation_type: u32,
    shareable_as: u32,
    location: Location,
    security: Handle,
    max_size: u64,
}

fn index_of(call: Call, attribute: u32) -> Result<usize> {
    match attribute {
        1..=RELEASE_THRESHOLD => Ok(attribute as usize - 1),
        _ => call.unsupported(&format!(" of attribute {attribute}")),
    }
}

api! {
    fn cudaMemPoolCreate | cuMemPoolCreate(call, pool: Out<Handle>, properties: In<Properties>) {
        let Properties {
            allocation_type: 1, shareable_as: 0, location: Location { kind: 1, id }, max_size: 0, ..
        } = properties.get()? else {
            return call.unsupported(" of anything but unshared device memory with no size limit");
        };
        let mut state = device(call, id)?;
        let handle = state.new_handle();
        pool.set(handle)?;
        state.pools.all.insert(handle, DEFAULT_SETTINGS);
        Ok(())
    }

    fn cudaMemPoolDestroy | cuMemPoolDestroy(call, pool: Handle) {
        let pools = &mut call.state()?.pools;
        require(pool != DEFAULT_POOL && pools.all.remove(&pool).is_some())?;
        if pools.current == pool {
            pools.current = DEFAULT_POOL;
        }
        Ok(())
    }

    fn cudaDeviceGetDefaultMemPool | cuDeviceGetDefaultMemPool(call, pool: Out<Handle>, ordinal: i32) {
        device(call, ordinal).and_then(|_| pool.set(DEFAULT_POOL))
    }

    fn cudaDeviceGetMemPool | cuDeviceGetMemPool(call, pool: Out<Handle>, ordinal: i32) {
        pool.set(device(call, ordinal)?.pools.current)
    }

    fn cudaDeviceSetMemPool | cuDeviceSetMemPool(call, ordinal: i32, pool: Handle) {
        let pools = &mut device(call, ordinal)?.pools;
        pools.settings(pool)?;
        pools.current = pool;
        Ok(())
    }

    fn cudaMemPoolTrimTo | cuMemPoolTrimTo(call, pool: Handle, _keep: u64) {
        call.state()?.pools.settings(pool).map(drop)
    }

    fn cudaMemPoolSetAttribute | cuMemPoolSetAttribute(call, pool: Handle, attribute: u32, value: In<u64>) {
        let index = index_of(call, attribute)?;
        let value =
            if attribute == RELEASE_THRESHOLD { value.get()? } else { value.cast::<u32>().get()?.into() };
        call.state()?.pools.settings(pool)?[index] = value;
        Ok(())
    }

    fn cudaMemPoolGetAttribute | cuMemPoolGetAttribute(
        call, pool: Handle, attribute: u32, result: Buffer<u64>,
    ) {
        let index = index_of(call, attribute)?;
        let value = call.state()?.pools.settings(pool)?[index];
        if attribute == RELEASE_THRESHOLD { result.0.set(value) } else { result.0.cast().set(value as u32) }
    }
}
