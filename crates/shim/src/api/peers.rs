//! Peer access: a context's leave to use another device's memory in its kernels. Any two devices can be peers.

use super::devices::device;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, Out};
use crate::records::contexts::primary;

fn set_access(call: Call, peer: Handle, is_enabled: bool) -> Result {
    let (mut state, context) = call.context()?;
    if peer == context || !state.contexts.contains_key(&peer) {
        return Err(call.either(Error::InvalidDevice, Error::InvalidContext));
    }
    if state.device_of(peer) == state.device_of(context) {
        return Err(call.either(Error::InvalidDevice, Error::PeerAccessUnsupported));
    }
    let peers = &mut state.context(context)?.peers;
    match is_enabled {
        true if !peers.insert(peer) => return Err(Error::PeerAccessAlreadyEnabled),
        false if !peers.remove(&peer) => return Err(Error::PeerAccessNotEnabled),
        _ => state.announce_device(context),
    }
    Ok(())
}

fn started_primary(call: Call, ordinal: i32) -> Result<Handle> {
    let mut state = call.state()?;
    let ordinal = state.ordinal(ordinal)?;
    state.start_primary(ordinal);
    Ok(primary(ordinal))
}

api! {
    /// A device is not its own peer.
    fn cudaDeviceCanAccessPeer | cuDeviceCanAccessPeer(call, can: Out<i32>, ordinal: i32, peer: i32) {
        device(call, ordinal)?.ordinal(peer).and_then(|_| can.set((ordinal != peer).into()))
    }

    /// The rank of the link; whether access, atomics and arrays work over it; whether only some atomics do.
    fn cudaDeviceGetP2PAttribute | cuDeviceGetP2PAttribute(
        call, value: Out<i32>, attribute: u32, from: i32, to: i32,
    ) {
        device(call, from)?.ordinal(to)?;
        // HIP counts them from 0.
        match attribute.saturating_add(call.is_hip().into()) {
            _ if from == to => Err(Error::InvalidDevice),
            1 | 5 => value.set(0),
            2..=4 => value.set(1),
            _ => Err(Error::InvalidValue),
        }
    }

    fn cudaDeviceEnablePeerAccess(call, peer: i32, flags: u32) {
        let peer = started_primary(call, peer)?;
        require(flags == 0).and_then(|()| set_access(call, peer, true))
    }

    fn cudaDeviceDisablePeerAccess(call, peer: i32) {
        set_access(call, started_primary(call, peer)?, false)
    }

    fn cuCtxEnablePeerAccess(call, peer: Handle, flags: u32) {
        require(flags == 0).and_then(|()| set_access(call, peer, true))
    }

    fn cuCtxDisablePeerAccess(call, peer: Handle) {
        set_access(call, peer, false)
    }
}
