//! Contexts: each device's primary one, which the runtime uses, and those that the driver makes.

use protocol::{Reply, Request, Work};

use super::devices::device;
use super::graphs::abandon_captures;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Handle, In, Out, Pointer};
use crate::properties::priorities;
use crate::records::contexts::{Context, DEFAULT_LIMITS, primary, primary_of};
use crate::state::{Locked, State, expect_reply};
use crate::thread::{THREAD, current_context, set_current_context};

const MAP_HOST: u32 = 8;
const PRINTF_LIMIT: usize = 1;
const HEAP_LIMIT: usize = 2;
const SYNC_DEPTH_LIMIT: usize = 3;
const API_VERSION: u32 = 3020;

/// `CUctxCreateParams`
#[derive(Clone, Copy)]
#[repr(C)]
struct Settings {
    affinities: Pointer,
    count: i32,
    graphics: Pointer,
}

/// At most one way of scheduling, in the low three bits, and no unknown flag.
pub fn checked_flags(flags: u32) -> Result<u32> {
    require(flags < 0x100 && (flags & 7).count_ones() <= 1).map(|()| flags)
}

fn flags_of(state: &mut State, context: Handle) -> Result<&mut u32> {
    match primary_of(context) {
        Some(ordinal) => Ok(&mut state.device(ordinal).primary_flags),
        None => Ok(&mut state.context(context)?.flags),
    }
}

fn limit_of(state: &mut State, context: Handle, limit: u32) -> Result<&mut u64> {
    let is_removed = limit as usize == SYNC_DEPTH_LIMIT && state.settings().architecture.capability >= 90;
    state
        .context(context)?
        .limits
        .get_mut(limit as usize)
        .filter(|_| !is_removed)
        .ok_or(Error::UnsupportedLimit)
}

fn destroy(call: Call, state: Locked, context: Handle) -> Result<Locked> {
    let (mut state, reply) = call.ask(state, context, Request::Reset)?;
    state.release_pages(expect_reply!(reply, Reply::Released(pages) => pages), None);
    state.streams.retain(|_, stream| stream.context != context);
    state.events.retain(|_, event| event.context != context);
    state.pools.forget_context(context);
    state.forget_peer(context);
    abandon_captures(&mut state, context);
    state.graphs.memory.forget_context(context);
    state.textures.forget_context(context);
    if state.contexts.remove(&context).is_some_and(|old| old.limits[HEAP_LIMIT] != DEFAULT_LIMITS[HEAP_LIMIT])
    {
        state.request(context, Request::SetHeapLimit(DEFAULT_LIMITS[HEAP_LIMIT]))?;
    }
    Ok(state)
}

fn reset_primary(call: Call, state: Locked, ordinal: u8) -> Result {
    let context = primary(ordinal);
    let Some(Context { programs, .. }) = state.contexts.get(&context) else { return Ok(()) };
    // Host code reaches managed variables through pointers that it never asks for again.
    let managed: Vec<Handle> =
        programs.keys().copied().filter(|&library| state.registry.has_managed(library)).collect();
    let mut state = destroy(call, state, context)?;
    state.device(ordinal).primary_flags = 0;
    if state.device(ordinal).primary_users > 0 || !managed.is_empty() {
        state.start_primary(ordinal);
    }
    managed.into_iter().try_for_each(|library| state.program(context, library).map(drop))
}

fn create(call: Call, result: Out<Handle>, flags: u32, ordinal: i32) -> Result {
    let (mut state, flags) = (device(call, ordinal)?, checked_flags(flags)?);
    let context = state.new_handle();
    result.set(context)?;
    state.contexts.insert(context, Context::new(ordinal as u8, flags));
    state.announce_device(context);
    THREAD.with(|thread| thread.contexts.borrow_mut().push(context));
    Ok(())
}

/// The named context, or for a null handle the current one.
fn named(call: Call, context: Handle) -> Result<(Locked, Handle)> {
    if context == Handle::NULL {
        return call.any_context();
    }
    let state = call.state()?;
    if state.contexts.contains_key(&context) { Ok((state, context)) } else { Err(Error::InvalidContext) }
}

fn synchronize(call: Call, context: Handle) -> Result {
    let (mut state, context) = named(call, context)?;
    state.graphs.captures.refuse_context(context)?;
    call.ask(state, context, Request::Finish(Work::Context)).map(drop)
}

api! {
    fn cudaDeviceSynchronize | cudaThreadSynchronize | cuCtxSynchronize(call) {
        synchronize(call, Handle::NULL)
    }

    fn cuCtxSynchronize_v2(call, context: Handle) {
        synchronize(call, context)
    }

    fn cudaDeviceReset | cudaThreadExit(call) {
        call.runtime.set_last_error(None);
        let state = call.state()?;
        let ordinal = state.current_device();
        reset_primary(call, state, ordinal)
    }

    fn cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2(call, ordinal: i32) {
        reset_primary(call, device(call, ordinal)?, ordinal as u8)
    }

    fn cuDevicePrimaryCtxRetain(call, context: Out<Handle>, ordinal: i32) {
        let (mut state, ordinal) = (device(call, ordinal)?, ordinal as u8);
        context.set(primary(ordinal))?;
        state.device(ordinal).primary_users += 1;
        state.start_primary(ordinal);
        Ok(())
    }

    /// The runtime is a user too, and never lets go.
    fn cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2(call, ordinal: i32) {
        let (mut state, ordinal) = (device(call, ordinal)?, ordinal as u8);
        let device = state.device(ordinal);
        device.primary_users = device.primary_users.checked_sub(1).ok_or(Error::InvalidContext)?;
        let is_unused = device.primary_users == 0 && !device.runtime_uses_primary;
        if is_unused { reset_primary(call, state, ordinal) } else { Ok(()) }
    }

    fn cuDevicePrimaryCtxGetState(call, ordinal: i32, flags: Out<u32>, active: Out<i32>) {
        let (mut state, ordinal) = (device(call, ordinal)?, ordinal as u8);
        flags.set(state.device(ordinal).primary_flags)?;
        active.set(state.contexts.contains_key(&primary(ordinal)).into())
    }

    fn cuDevicePrimaryCtxSetFlags | cuDevicePrimaryCtxSetFlags_v2(call, ordinal: i32, flags: u32) {
        device(call, ordinal)?.device(ordinal as u8).primary_flags = checked_flags(flags)?;
        Ok(())
    }

    fn cudaSetDeviceFlags | cuCtxSetFlags(call, flags: u32) {
        let (mut state, context) = call.any_context()?;
        *flags_of(&mut state, context)? = checked_flags(flags)?;
        Ok(())
    }

    /// The runtime always maps host memory.
    fn cudaGetDeviceFlags | cuCtxGetFlags(call, flags: Out<u32>) {
        let (mut state, context) = call.any_context()?;
        flags.set(*flags_of(&mut state, context)? | if call.is_runtime() { MAP_HOST } else { 0 })
    }

    fn cuCtxCreate | cuCtxCreate_v2(call, context: Out<Handle>, flags: u32, ordinal: i32) {
        create(call, context, flags, ordinal)
    }

    fn cuCtxCreate_v3(call, context: Out<Handle>, _affinity: Pointer, count: i32, flags: u32, ordinal: i32) {
        if count != 0 {
            return call.unsupported(" with execution affinity");
        }
        create(call, context, flags, ordinal)
    }

    fn cuCtxCreate_v4(call, context: Out<Handle>, settings: In<Settings>, flags: u32, ordinal: i32) {
        match settings.get() {
            Ok(Settings { affinities: Pointer::NULL, graphics: Pointer::NULL, .. }) | Err(_) => create(call, context, flags, ordinal),
            Ok(_) => call.unsupported(" with execution affinity or graphics settings"),
        }
    }

    fn cuCtxAttach(call, result: Out<Handle>, flags: u32) {
        let (mut state, context) = call.any_context()?;
        require(flags == 0).and_then(|()| result.set(context))?;
        state.context(context).map(|context| context.attachments += 1)
    }

    /// Detaching from a context that nothing else is attached to destroys it.
    fn cuCtxDestroy | cuCtxDestroy_v2 | cuCtxDetach(call, context: Handle) {
        require(context != Handle::NULL)?;
        if call.own_name() == "cuCtxDetach"
            && let Context { attachments: count @ 1.., .. } = named(call, context)?.0.context(context)?
        {
            *count -= 1;
            return Ok(());
        }
        if primary_of(context).is_some() {
            return Err(Error::InvalidContext);
        }
        destroy(call, named(call, context)?.0, context)?;
        if current_context() == Some(context) {
            set_current_context(Handle::NULL);
        }
        Ok(())
    }

    fn cuCtxGetCurrent(call, context: Out<Handle>) {
        call.state().and_then(|_| context.set(current_context().unwrap_or_default()))
    }

    fn cuCtxSetCurrent(call, context: Handle) {
        if context == Handle::NULL { drop(call.state()?) } else { drop(named(call, context)?) }
        set_current_context(context);
        Ok(())
    }

    fn cuCtxPushCurrent | cuCtxPushCurrent_v2(call, context: Handle) {
        require(context != Handle::NULL)?;
        named(call, context)?;
        THREAD.with(|thread| thread.contexts.borrow_mut().push(context));
        Ok(())
    }

    fn cuCtxPopCurrent | cuCtxPopCurrent_v2(call, context: Out<Handle>) {
        call.state()?;
        context.offer(current_context().ok_or(Error::InvalidContext)?);
        set_current_context(Handle::NULL);
        Ok(())
    }

    fn cuCtxGetDevice(call, ordinal: Out<i32>) {
        call.any_context().and_then(|(state, context)| ordinal.set(state.device_of(context).into()))
    }

    fn cuCtxGetDevice_v2(call, ordinal: Out<i32>, context: Handle) {
        named(call, context).and_then(|(state, context)| ordinal.set(state.device_of(context).into()))
    }

    fn cuCtxGetId(call, context: Handle, id: Out<Handle>) {
        id.set(named(call, context)?.1)
    }

    fn cuCtxGetApiVersion(call, context: Handle, version: Out<u32>) {
        named(call, context).and_then(|_| version.set(API_VERSION))
    }

    fn cudaDeviceGetLimit | cudaThreadGetLimit | cuCtxGetLimit(call, value: Out<u64>, limit: u32) {
        let (mut state, context) = call.context()?;
        value.set(*limit_of(&mut state, context, limit)?)
    }

    /// Only the heap's limit has an effect. Stacks and the printf buffer grow as they need to.
    fn cudaDeviceSetLimit | cudaThreadSetLimit | cuCtxSetLimit(call, limit: u32, value: u64) {
        let (mut state, context) = call.context()?;
        let Context { has_printed, has_used_heap, .. } = *state.context(context)?;
        let is_late = has_printed && limit as usize == PRINTF_LIMIT || has_used_heap && limit as usize == HEAP_LIMIT;
        require(call.is_hip() || !is_late)?;
        if limit as usize == HEAP_LIMIT && !call.is_hip() {
            state.request(context, Request::SetHeapLimit(value))?;
        }
        *limit_of(&mut state, context, limit)? = value;
        Ok(())
    }

    fn cudaDeviceGetCacheConfig | cudaThreadGetCacheConfig | cuCtxGetCacheConfig(call, config: Out<u32>) {
        let (mut state, context) = call.context()?;
        config.set(state.context(context)?.cache_config)
    }

    fn cudaDeviceSetCacheConfig | cudaThreadSetCacheConfig | cuCtxSetCacheConfig(call, config: u32) {
        let (mut state, context) = call.context()?;
        require(config <= 3)?;
        state.context(context)?.cache_config = config;
        Ok(())
    }

    /// Banks are four bytes wide, whatever is asked for.
    fn cudaDeviceGetSharedMemConfig | cuCtxGetSharedMemConfig(call, config: Out<u32>) {
        call.context().and_then(|_| config.set(1))
    }

    fn cudaDeviceSetSharedMemConfig | cuCtxSetSharedMemConfig(call, config: u32) {
        call.context().and_then(|_| require(config <= 2))
    }

    fn cudaDeviceGetStreamPriorityRange | cuCtxGetStreamPriorityRange(
        call, least: Out<i32>, greatest: Out<i32>,
    ) {
        call.context()?;
        least.offer(*priorities(call.is_hip()).end());
        greatest.offer(*priorities(call.is_hip()).start());
        Ok(())
    }
}

crate::layouts::layouts! {
    [Settings] == "CUctxCreateParams" in 12050.. => {
        affinities: "execAffinityParams", count: "numExecAffinityParams", graphics: "cigParams",
    }
}
