//! Contexts (section 4.4). Each is a context of the device, and fails as a whole if a kernel faults.

use std::ffi::c_char;
use std::sync::{Arc, OnceLock};

use crossbeam_utils::atomic::AtomicCell;
use opencl_sys::*;
use protocol::{Order, QueueId, Refusal, Reply, Request};

use super::callbacks::{Destructors, Notify};
use super::commands::Epoch;
use super::export::{Function, cl};
use super::info::Properties;
use super::objects::{Identity, Object, object};
use super::platform::{self, DEVICE, PLATFORM};
use super::runtime::{self, new_id, runtime};
use super::status::{self, Result, require};
use crate::ffi::{Handle, In, Pointer};
use crate::state::Locked;

type ErrorFunction = extern "C" fn(*const c_char, Pointer, usize, Pointer);

pub struct Context {
    identity: Identity,
    /// The device's name for it.
    pub id: Handle,
    /// For work of our own, which ends before the call that starts it does.
    pub lane: protocol::Queue,
    pub epoch: OnceLock<Epoch>,
    properties: Properties,
    on_error: AtomicCell<Option<(ErrorFunction, Pointer)>>,
    destructors: Destructors,
}

object!(Context, CL_INVALID_CONTEXT, clRetainContext, clReleaseContext);

/// A queue of the device that no other orders.
pub fn new_lane() -> protocol::Queue {
    protocol::Queue { id: QueueId(new_id()), order: Order::Independent }
}

impl Context {
    pub fn ask(&self, request: Request) -> Result<(Locked, Reply)> {
        runtime::ask(self.id, request).map_err(|refusal| self.status_of(refusal))
    }

    pub fn status_of(&self, refusal: Refusal) -> status::Status {
        if let Refusal::Failed(_) = refusal
            && let Some((function, data)) = self.on_error.take()
        {
            let text = c"a kernel has faulted, so nothing more can run in this context";
            runtime().after_call(move || function(text.as_ptr(), Handle::NULL, 0, data));
        }
        status::of_refusal(refusal)
    }

    /// Objects that are used together must belong to one context.
    pub fn is(self: &Arc<Self>, other: &Arc<Context>) -> Result {
        require(Arc::ptr_eq(self, other), CL_INVALID_CONTEXT)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _ = runtime::ask(self.id, Request::Reset);
        self.destructors.fire(self.handle());
    }
}

fn create(list: In<u64>, devices: Result, on_error: Option<ErrorFunction>, data: Pointer) -> Result<Handle> {
    let known = [CL_CONTEXT_PLATFORM as u64, CL_CONTEXT_INTEROP_USER_SYNC as u64];
    let properties = Properties::read(list, &known, CL_INVALID_PROPERTY)?;
    require(properties.get(known[0]).is_none_or(|platform| platform == PLATFORM.0), CL_INVALID_PLATFORM)?;
    require(properties.get(known[1]).is_none_or(|flag| flag <= 1), CL_INVALID_PROPERTY)?;
    require(on_error.is_some() || data == Handle::NULL, CL_INVALID_VALUE)?;
    devices?;
    let context = Context {
        identity: Identity::new(),
        id: Handle(new_id()),
        lane: new_lane(),
        epoch: OnceLock::new(),
        properties,
        on_error: AtomicCell::new(on_error.map(|function| (function, data))),
        destructors: Destructors::default(),
    };
    runtime::post(context.id, Request::WaitsAreExplicit);
    Ok(context.publish())
}

cl! {
    create clCreateContext(
        properties: In<u64>, count: u32, devices: In<Handle>,
        on_error: Function<Option<ErrorFunction>>, data: Pointer,
    ) {
        let devices = require(count > 0, CL_INVALID_VALUE).and_then(|()| platform::devices(count, devices));
        create(properties, devices, on_error.0, data)
    }

    create clCreateContextFromType(
        properties: In<u64>, types: u64, on_error: Function<Option<ErrorFunction>>, data: Pointer,
    ) {
        create(properties, platform::matches(types), on_error.0, data)
    }

    query clGetContextInfo(context: Handle, name: u32) {
        let context = Context::find(context)?;
        match name {
            CL_CONTEXT_REFERENCE_COUNT => context.identity.references().into(),
            CL_CONTEXT_NUM_DEVICES => 1u32.into(),
            CL_CONTEXT_DEVICES => (*DEVICE).into(),
            CL_CONTEXT_PROPERTIES => context.properties.0[..].into(),
            _ => return Err(CL_INVALID_VALUE),
        }
    }

    status clSetContextDestructorCallback(context: Handle, function: Notify, data: Pointer) {
        Context::find(context)?.destructors.add(function, data)
    }
}
