//! What lets a host debugger attach only when it is needed. None of it happens outside `warpstep debug`.
//!
//! The process waits for warpstep after loading code, before dying of a crash, and in each launch.

use std::ffi::{c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use protocol::{Notice, Request};
use rustix::io::retry_on_intr;
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{PTracer, geteuid, getpid, set_ptracer};

use crate::state::{PRIMARY, State};

const CRASHES: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];
const HANDLER_STACK_BYTES: usize = 64 << 10;

static DEBUGGER: OnceLock<Option<SocketAddrUnix>> = OnceLock::new();
/// The process that last used a device. A forked child has its parent's here until it uses its own.
static DEVICE_USER: AtomicI32 = AtomicI32::new(0);

pub fn is_on() -> bool {
    matches!(DEBUGGER.get(), Some(Some(_)))
}

/// Gives the debugger a chance to put breakpoints in code that has just been mapped.
pub fn loaded() {
    DEBUGGER.get_or_init(|| {
        let name = std::env::var_os(protocol::NOTICE_VARIABLE)?;
        catch_crashes();
        SocketAddrUnix::new_abstract_name(name.as_bytes()).ok()
    });
    tell(Notice::Loaded);
}

/// Tells the debugger whether `SIGSEGV` comes to our guards first, if that has changed. Async-signal-safe.
pub fn guards_pages(is_guarding: bool) {
    /// The process that has said so.
    static GUARDING: AtomicI32 = AtomicI32::new(0);
    if is_on() {
        let process = if is_guarding { getpid().as_raw_pid() } else { 0 };
        if GUARDING.swap(process, Relaxed) != process {
            tell(Notice::Guarding(is_guarding));
        }
    }
}

/// Async-signal-safe. If warpstep has gone, the process just goes on.
fn tell(notice: Notice) -> Option<()> {
    let address = DEBUGGER.get()?.as_ref()?;
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None).ok()?;
    retry_on_intr(|| net::connect(&socket, address)).ok()?;
    let peer = net::sockopt::socket_peercred(&socket).ok().filter(|peer| peer.uid == geteuid())?;
    // Yama lets only an ancestor attach unless another is named. Without Yama this fails, harmlessly.
    let _ = set_ptracer(PTracer::ProcessID(peer.pid));
    net::send(&socket, &[notice.to_byte()], SendFlags::NOSIGNAL).ok()?;
    retry_on_intr(|| rustix::io::read(&socket, &mut [0])).ok().map(drop)
}

extern "C" fn on_crash(signal: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    tell(Notice::Crashing { uses_device: DEVICE_USER.load(Relaxed) == getpid().as_raw_pid() });
    // SAFETY: both are async-signal-safe. The signal is blocked until we return to where it struck.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// A handler that is there already, such as a sanitizer's, stays.
fn catch_crashes() {
    // SAFETY: all-zero is a valid `sigaction` and `stack_t`, the handler is async-signal-safe, and its
    // stack is never freed.
    unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        if libc::sigaltstack(std::ptr::null(), &mut stack) == 0 && stack.ss_flags == libc::SS_DISABLE {
            static mut STACK: [u8; HANDLER_STACK_BYTES] = [0; _];
            let stack =
                libc::stack_t { ss_sp: (&raw mut STACK).cast(), ss_flags: 0, ss_size: HANDLER_STACK_BYTES };
            libc::sigaltstack(&stack, std::ptr::null_mut());
        }
        for signal in CRASHES {
            let mut action: libc::sigaction = std::mem::zeroed();
            if libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_DFL
            {
                action.sa_sigaction = on_crash as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

/// Tells the device which thread makes the next request, if that has changed.
pub fn introduce(state: &mut State, launches: bool) {
    if !is_on() {
        return;
    }
    let thread = rustix::thread::gettid().as_raw_pid();
    if state.caller.is_none() {
        DEVICE_USER.store(getpid().as_raw_pid(), Relaxed);
        // A forked child has sent no notice, and doesn't inherit the right to be attached to.
        tell(Notice::Loaded);
    }
    if state.caller.replace((thread, launches)) != Some((thread, launches)) {
        state.post(PRIMARY, Request::Caller { thread, launches });
    }
}

/// Keeps this thread's frames as they are while its launch runs. The answer to any request comes
/// once the launch has ended, or has to wait for the host. A recorder needs the wait too, to tell the
/// kernel's stores from this thread's.
pub fn await_launch(state: &mut State) {
    if is_on() || state.shares_memory && state.settings().is_recorded {
        let _ = state.request(PRIMARY, Request::Describe { address: 0 });
    }
}
