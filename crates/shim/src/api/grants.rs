//! The access that a program gives each device to a pool, a mapping or a graph's allocation.

use protocol::Grants;

use crate::errors::{Error, Result};
use crate::ffi::In;
use crate::records::pools::Access;
use crate::state::State;

// `CUmemAccess_flags`
const NONE: u32 = 0;
const READ: u32 = 1;
pub const READ_WRITE: u32 = 3;

pub fn only(device: u8) -> Grants {
    Grants { read: 1 << device, write: 1 << device }
}

/// The device's access, as `CUmemAccess_flags`.
pub fn flags(grants: Grants, device: u8) -> u32 {
    u32::from(grants.read >> device & 1) | u32::from(grants.write >> device & 1) << 1
}

/// Devices that the list doesn't name keep what they have.
pub fn amended(state: &mut State, mut grants: Grants, list: In<Access>, count: usize) -> Result<Grants> {
    for index in 0..count {
        let Access { location, flags } = list.at(index)?;
        let bit = 1 << state.located_device(location)?;
        let (read, write) = match flags {
            NONE => (0, 0),
            READ => (bit, 0),
            READ_WRITE => (bit, bit),
            _ => return Err(Error::InvalidValue),
        };
        grants = Grants { read: grants.read & !bit | read, write: grants.write & !bit | write };
    }
    Ok(grants)
}

crate::layouts::layouts! {
    [Access] == "cudaMemAccessDesc" in .. => { location: "location", flags: "flags" }
    [Access] == "hipMemAccessDesc" in .. => { location: "location", flags: "flags" }
    [Access] == "CUmemAccessDesc" in .. => { location: "location", flags: "flags" }
}
