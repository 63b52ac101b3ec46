//! The state of the API, behind one lock that a call holds from start to end.
//!
//! The lock makes each call atomic. Objects are `Sync` all the same, so that no reference which outlives a
//! call's hold can race: their cells never wait, and refuse a second borrow.

use std::any::Any;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, Once, OnceLock, PoisonError};

use atomic_refcell::AtomicRefCell;
use crossbeam_utils::atomic::AtomicCell;
use protocol::{CallSite, Message, Refusal, Reply, Request, Settings};

use super::objects::Objects;
use crate::call::{Call, Patience};
use crate::ffi::Handle;
use crate::state::{self, Locked, PRIMARY, expect_reply};
use crate::{call_site, stdio};

#[derive(Default)]
pub struct Runtime {
    pub objects: AtomicRefCell<Objects>,
    /// What the modules above this one keep, one value of each type.
    parts: AtomicRefCell<Vec<&'static (dyn Any + Send + Sync)>>,
    due: AtomicRefCell<Vec<Box<dyn FnOnce() + Send + Sync>>>,
    /// The bytes of all live buffers and images.
    pub allocated: AtomicCell<u64>,
    /// The API function that has the lock.
    function: AtomicCell<&'static str>,
    /// While a held command is sent: the call that made it.
    pub site: AtomicRefCell<Option<CallSite>>,
    /// What the call that is failing returns instead of null.
    pub made_despite_error: AtomicCell<Option<Handle>>,
    /// The call that is failing asked for more than one allocation can have.
    pub is_too_large: AtomicCell<bool>,
    settings: OnceLock<Settings>,
}

impl Runtime {
    pub fn part<T: Any + Default + Send + Sync>(&self) -> &'static T {
        let parts = &mut *self.parts.borrow_mut();
        parts.iter().find_map(|&part| (part as &dyn Any).downcast_ref()).unwrap_or_else(|| {
            let part = &*Box::leak(Box::<T>::default());
            parts.push(part);
            part
        })
    }

    /// The callback runs on this thread, once the current call has let go of the lock.
    pub fn after_call(&self, callback: impl FnOnce() + Send + Sync + 'static) {
        self.due.borrow_mut().push(Box::new(callback));
    }
}

#[derive(Default)]
struct Guarded {
    lock: Mutex<()>,
    runtime: Runtime,
}

type Access = (MutexGuard<'static, ()>, &'static Runtime);

/// Null at first, and again in a forked child, which has a device of its own.
static CURRENT: AtomicPtr<Guarded> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    static ACCESS: RefCell<Option<ManuallyDrop<Access>>> = const { RefCell::new(None) };
}

/// `AtomicPtr` doesn't ask this of its target.
fn shareable<T: Sync>(value: &T) -> &T {
    value
}

fn acquire(function: &'static str) {
    extern "C" fn forget() {
        CURRENT.store(std::ptr::null_mut(), SeqCst);
    }
    if CURRENT.load(SeqCst).is_null() {
        static HOOK: Once = Once::new();
        // SAFETY: the handler stays valid, as a preloaded library is never unloaded.
        HOOK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forget)) });
        let fresh = Box::into_raw(Box::default());
        let _ = CURRENT.compare_exchange(std::ptr::null_mut(), fresh, SeqCst, SeqCst);
    }
    // SAFETY: it came from a box and is never freed. Only a forked child, which has one thread, clears it.
    let Guarded { lock, runtime } = shareable(unsafe { &*CURRENT.load(SeqCst) });
    let guard = lock.lock().unwrap_or_else(PoisonError::into_inner);
    runtime.function.store(function);
    ACCESS.set(Some(ManuallyDrop::new((guard, runtime))));
}

fn release() {
    drop(ACCESS.take().map(ManuallyDrop::into_inner));
}

/// Runs one API call, and then the callbacks of the objects that it destroyed.
pub fn locked<T: Send>(function: &'static str, body: impl FnOnce() -> T) -> T {
    if ACCESS.with_borrow(Option::is_some) {
        stdio::die(&format!("{function} was called from a signal handler, during another OpenCL call"));
    }
    crate::host_accesses::enter();
    acquire(function);
    let result = body();
    let due = std::mem::take(&mut *runtime().due.borrow_mut());
    release();
    due.into_iter().for_each(|callback| callback());
    result
}

/// Lets other threads call the API meanwhile. The caller must have no cell borrowed.
pub fn unlocked<T>(body: impl FnOnce() -> T + Send) -> T {
    let function = runtime().function.load();
    release();
    let result = body();
    acquire(function);
    result
}

pub fn runtime() -> &'static Runtime {
    ACCESS.with_borrow(|access| access.as_ref().expect("only a call that has the lock gets here").1)
}

pub fn settings() -> &'static Settings {
    runtime().settings.get_or_init(
        || expect_reply!(state::lock().request(PRIMARY, Request::Settings), Ok(Reply::Settings(it)) => it),
    )
}

/// A number for a context, queue, event, program or kernel of the device.
pub fn new_id() -> u64 {
    state::lock().new_handle().0
}

pub fn current_site() -> CallSite {
    runtime().site.borrow().clone().unwrap_or_else(|| call_site::capture(runtime().function.load()))
}

fn message(context: Handle, request: Request) -> Message {
    let mut message = Call::new(runtime().function.load(), false).message(context, request);
    if let (Some(site), Some(held)) = (&mut message.site, &*runtime().site.borrow()) {
        site.clone_from(held);
    }
    message
}

/// Sends a request that has no answer.
pub fn post(context: Handle, request: Request) {
    state::lock().post(context, request);
}

/// Asks until there is an answer. The device never waits for this process, so the lock can stay taken.
pub fn ask(context: Handle, request: Request) -> Result<(Locked, Reply), Refusal> {
    let (mut message, mut patience) = (message(context, request), Patience::default());
    loop {
        let mut state = state::lock();
        match state.exchange(&message, &[])? {
            Reply::WhoCalls => message.site = Some(current_site()),
            Reply::Pending(horizon) => {
                (message.horizon, message.waiter) =
                    (Some(horizon), Some(rustix::thread::gettid().as_raw_pid()));
                drop(state);
                patience.pause();
            }
            reply => return Ok((state, reply)),
        }
    }
}

/// Waits for something that only another thread's call can bring about.
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let mut patience = Patience::default();
    while !condition() {
        unlocked(|| patience.pause());
    }
}
