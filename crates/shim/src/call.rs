//! One API call: its context, its requests to the device, its last error and its line in the log.

use std::time::Duration;

use protocol::{ContextId, FailureId, Message, Reply, Request};

use crate::errors::{self, Api, Error, Result};
use crate::ffi::{Handle, Show};
use crate::runtimes::{LastError, Runtime, Version};
use crate::state::{self, Locked, PRIMARY};
use crate::thread::{THREAD, current_context, set_current_context};
use crate::{answers, call_site, host_accesses};

/// Sleeps between tries, longer each time. Only a host callback or a kernel that polls makes a call wait.
#[derive(Default)]
pub struct Patience(u32);

impl Patience {
    pub fn pause(&mut self) {
        self.0 = (self.0 + 10).min(1000);
        std::thread::sleep(Duration::from_micros(self.0.into()));
    }
}

#[derive(Clone, Copy)]
pub struct Call {
    symbol: &'static str,
    /// The same, unless the program has called one of HIP's aliases.
    called: &'static str,
    /// Whether the null stream is the thread's own.
    pub per_thread: bool,
    pub runtime: Runtime,
}

impl Call {
    pub fn new(symbol: &'static str, per_thread: bool) -> Call {
        let (runtime, called) = Runtime::of_call(symbol);
        Call { symbol, called, per_thread, runtime }
    }

    /// Whether it is the call of a runtime that is older than this. A driver's function never changes.
    pub fn predates(self, version: Version) -> bool {
        self.runtime.version < version
    }

    /// The runtime's release, for a function that we know only from CUDA 11.8 on.
    pub fn supported_version(self) -> Result<Version> {
        if self.predates(Version::CUDA_11_8) {
            return self.unsupported(" of a toolkit before CUDA 11.8");
        }
        Ok(self.runtime.version)
    }

    /// The name as the user wrote it.
    pub fn name(self) -> &'static str {
        stem(self.called)
    }

    /// The name of our definition, which for most of HIP's functions is CUDA's.
    pub fn own_name(self) -> &'static str {
        stem(self.symbol)
    }

    /// 2 for a name with `_v2`, and so on.
    pub fn revision(self) -> u32 {
        self.symbol.rsplit_once("_v").and_then(|(_, number)| number.parse().ok()).unwrap_or(1)
    }

    /// Whether it has the structures and errors of the runtime, and not the driver's.
    pub fn is_runtime(self) -> bool {
        ["cuda", "hip"].iter().any(|start| self.own_name().starts_with(start))
    }

    pub fn is_hip(self) -> bool {
        self.runtime == Runtime::HIP
    }

    /// All of HIP's functions start the driver, use the primary context and keep a last error, as a runtime does.
    pub fn api(self) -> Api {
        match self.is_runtime() {
            _ if self.is_hip() => Api::Hip,
            true => Api::Runtime,
            false => Api::Driver,
        }
    }

    pub fn is_async(self) -> bool {
        self.name().ends_with("Async")
            || self.own_name().starts_with("cuStream")
            || self.name().starts_with("hipStream")
    }

    /// For the few errors that the two APIs name differently.
    pub fn either(self, runtime: Error, driver: Error) -> Error {
        if self.is_runtime() { runtime } else { driver }
    }

    pub fn run(self, body: impl FnOnce(Call) -> Result) -> Result {
        host_accesses::enter();
        // A callback that waited for the device would wait for itself.
        if THREAD.with(|thread| thread.runs_callbacks.get()) { Err(Error::NotPermitted) } else { body(self) }
    }

    pub fn finish(self, result: Result, arguments: &[(&str, &dyn Show)]) -> u32 {
        let code = self.conclude(result, arguments);
        host_accesses::settle();
        code
    }

    fn conclude(self, result: Result, arguments: &[(&str, &dyn Show)]) -> u32 {
        let code = self.log(result, arguments);
        let Some(error) = result.err().filter(|&error| error != Error::NotReady) else { return code };
        let earlier = self.runtime.last_error().filter(|earlier| earlier.error == error);
        let mut last = earlier.unwrap_or(LastError { error, unread: None });
        if state::lock().reports_errors() && !answers::is_cuda_answer(self.own_name(), error) {
            let [name, text] = [errors::name, errors::text]
                .map(|words| words(code, self.api()).unwrap_or_default().to_string_lossy());
            let (text, arguments, mut state) =
                (format!("{name} ({text})"), list(arguments, false), state::lock());
            // The program may yet ask for the last error. But a debugger can stop in this call only now.
            if error == Error::OutOfMemory && self.api() != Api::Driver && !crate::debugged::is_on() {
                let id = *last.unread.get_or_insert_with(|| FailureId(state.new_handle().0));
                let request = Request::FailedUnlessRead { id, error: text, arguments };
                state.post_from(Some(call_site::capture(self.name())), PRIMARY, request);
            } else {
                state.report_error(self.name(), text, arguments);
            }
        }
        if self.api() != Api::Driver {
            self.runtime.set_last_error(Some(last));
        }
        code
    }

    /// Returns the status code.
    pub fn log(self, result: Result, arguments: &[(&str, &dyn Show)]) -> u32 {
        let code = result.map_or_else(|error| error.code(self.api()), |()| 0);
        let mut state = state::lock();
        if state.logs_calls() {
            let line = format!("{}({}", self.name(), list(arguments, result.is_ok()));
            let status = errors::name(code, self.api()).unwrap_or_default().to_string_lossy();
            state.post(PRIMARY, Request::Log(format!("{line}) = {status}")));
        }
        code
    }

    /// The state, for a call that needs no context. The runtime starts the driver itself.
    pub fn state(self) -> Result<Locked> {
        let mut state = state::lock();
        if self.api() != Api::Driver {
            state.uses_hip |= self.is_hip();
            state.initialize()?;
        }
        if state.is_initialized { Ok(state) } else { Err(Error::NotInitialized) }
    }

    /// The current context, even if it has failed. For the runtime that is the primary one by default.
    pub fn any_context(self) -> Result<(Locked, Handle)> {
        let mut state = self.state()?;
        if self.api() != Api::Driver
            && let Some(ordinal) = current_context().map_or(Some(0), crate::records::contexts::primary_of)
        {
            state.device(ordinal).runtime_uses_primary = true;
            state.start_primary(ordinal);
            set_current_context(crate::records::contexts::primary(ordinal));
        }
        let context = current_context().ok_or(Error::InvalidContext)?;
        state.context(context)?;
        Ok((state, context))
    }

    /// The current context, or its sticky error.
    pub fn context(self) -> Result<(Locked, Handle)> {
        let (mut state, context) = self.any_context()?;
        state.context(context)?.failure.map_or(Ok((state, context)), Err)
    }

    pub fn message(self, context: Handle, request: Request) -> Message {
        use Request::*;
        let keeps_site = matches!(
            request,
            Allocate { .. }
                | AllocateInspectable { .. }
                | AllocateSpaced { .. }
                | Register { .. }
                | Free { .. }
                | Release { .. }
                | FreeInOrder { .. }
                | PlaceMemory(_)
                | AwaitWord { .. }
                | CreateTexture(_)
                | DestroyTexture(_)
                | Unload(_)
                | Reset
        );
        let site = keeps_site.then(|| call_site::capture(self.name()));
        Message { site, ..Message::new(ContextId(context.0), request) }
    }

    /// Asks until there is an answer. Other threads have the state while this one waits.
    pub fn ask(self, mut state: Locked, context: Handle, request: Request) -> Result<(Locked, Reply)> {
        let mut message = self.message(context, request);
        // The check for races would ask for it.
        if matches!(message.request, Request::Copy { .. } | Request::Fill { .. }) && state.reports_errors() {
            let stack = call_site::Stack::here();
            let site = |script| call_site::of(self.name(), stack.addresses().to_vec(), script);
            state.sites.add_stack(&mut message, (self.name(), stack.addresses()), site);
        }
        self.ask_with(state, message)
    }

    pub fn ask_with(self, state: Locked, mut message: Message) -> Result<(Locked, Reply)> {
        let (mut state, reply) = ask_until_answered(state, &mut message, self.name())?;
        if matches!(message.request, Request::Finish(_)) {
            state.settle_pools();
        }
        Ok((state, reply))
    }

    /// Says that we lack this function, or this use of it.
    pub fn unsupported<T>(self, detail: &str) -> Result<T> {
        if let Some(message) = crate::loader::closed::caller() {
            return Err(state::lock().lack(message));
        }
        state::lock().refuse(format!("{}{detail} is not supported", self.name()));
        Err(Error::NotSupported)
    }
}

fn stem(symbol: &str) -> &str {
    let name = symbol.trim_start_matches('_');
    name.split_once('_').map_or(name, |(name, _suffix)| name)
}

/// Lets go of the state while it waits. If the device asks who calls, the message gets the site of `function`.
pub fn ask_until_answered(
    mut state: Locked,
    message: &mut Message,
    function: &str,
) -> Result<(Locked, Reply)> {
    let mut patience = Patience::default();
    loop {
        match state.exchange(message, &[])? {
            Reply::WhoCalls => message.site = Some(call_site::capture(function)),
            Reply::Pending(horizon) => {
                (message.horizon, message.waiter) =
                    (Some(horizon), Some(rustix::thread::gettid().as_raw_pid()));
                drop(state);
                patience.pause();
                state = state::lock();
            }
            reply => return Ok((state, reply)),
        }
    }
}

/// A call's arguments, with their names.
pub fn list(arguments: &[(&str, &dyn Show)], worked: bool) -> String {
    let show = |(name, value): &(&str, &dyn Show)| {
        format!("{}={}", name.trim_start_matches('_'), std::fmt::from_fn(|f| value.show(f, worked)))
    };
    arguments.iter().map(show).collect::<Vec<_>>().join(", ")
}

/// Exports a function that returns a status, under each of its names. A name with `+ ptsz` or `+ ptds` is
/// also exported with that suffix, for programs in which the null stream is each thread's own.
macro_rules! api {
    ($(
        $(#[doc = $doc:literal])*
        fn $($name:ident $(+ $suffix:ident)?)|+ ($($parameters:tt)*) $body:block
    )*) => {
        $($crate::call::api!(@function [$($name $($suffix)?),+] ($($parameters)*) $body);)*
    };
    (@function [$($name:ident $($suffix:ident)?),+] $parameters:tt $body:block) => {
        const _: () = {
            $crate::call::api!(@define $parameters $body);
            $(
                $crate::call::api!(@export stringify!($name), false, stringify!($name), $parameters);
                $($crate::call::api!(@export stringify!($name), true,
                    concat!(stringify!($name), "_", stringify!($suffix)), $parameters);)?
            )+
        };
    };
    (@define ($call:pat $(, $argument:ident: $type:ty)* $(,)?) $body:block) => {
        #[allow(clippy::too_many_arguments, reason = "the signatures are CUDA's")]
        #[inline(never)]
        fn run(call: $crate::call::Call $(, $argument: $type)*) -> u32 {
            let result = call.run(|$call| $body);
            call.finish(result, &[$((stringify!($argument), &$argument)),*])
        }
    };
    (@export $name:expr, $per_thread:expr, $symbol:expr,
        ($call:pat $(, $argument:ident: $type:ty)* $(,)?)) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn export($($argument: $type),*) -> u32 {
                run($crate::call::Call::new($name, $per_thread) $(, $argument)*)
            }
        };
    };
}

pub(crate) use api;
