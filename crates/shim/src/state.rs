//! Everything that the process's threads share, behind one lock, which no thread holds while it waits
//! for queued work.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::ops::{Deref, DerefMut};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use protocol::{Channel, ContextId, Message, Refusal, Reply, Request, Response};

use crate::debugged::{await_launch, introduce};
use crate::errors::{Error, Result};
use crate::ffi::Handle;
use crate::records::advice::Advice;
use crate::records::code::{Choice, Linker, Registry};
use crate::records::contexts::{Context, Device};
use crate::records::graphs::Graphs;
use crate::records::host_watch::HostWatch;
use crate::records::pools::Pools;
use crate::records::streams::{Callbacks, Event, Stream};
use crate::records::tensors::Tensors;
use crate::records::textures::Textures;
use crate::records::virtual_memory::VirtualMemory;
use crate::thread::{THREAD, current_context};
use crate::{call_site, lifetime, stdio};

pub use crate::records::contexts::PRIMARY;

#[derive(Default)]
pub struct State {
    /// What the program's own binaries hold. It is all that a forked child keeps.
    pub registry: Registry,
    handles: u64,
    link: Option<Link>,
    /// `None` until [`State::settings`] has asked.
    pub settings: Option<protocol::Settings>,
    pub choice: Choice,
    pub is_initialized: bool,
    pub uses_hip: bool,
    pub contexts: BTreeMap<Handle, Context>,
    /// `None` until the first call looks at the environment.
    pub devices: Option<Vec<Device>>,
    pub virtual_memory: VirtualMemory,
    pub graphs: Graphs,
    /// The call that is failing has had its finding, at another call's site.
    pub is_error_explained: bool,
    pub advice: Advice,
    /// Hints, by the stream's queue and the attribute.
    pub stream_attributes: BTreeMap<(u64, u32), [u32; 16]>,
    pub streams: BTreeMap<Handle, Stream>,
    pub events: BTreeMap<Handle, Event>,
    pub callbacks: Callbacks,
    pub linkers: BTreeMap<Handle, Linker>,
    pub pools: Pools,
    pub textures: Textures,
    /// The size of each registered range of host memory, by its start.
    pub registered: BTreeMap<u64, u64>,
    /// The shared file's offset of a registered page, less its address.
    pub mirror_offset: u64,
    /// Whether the process has ever had memory that the device can reach.
    pub shares_memory: bool,
    /// Over that memory, while the run is recorded.
    pub write_watch: Option<protocol::WriteWatch>,
    pub host_watch: HostWatch,
    /// The device allocations that are mapped here for a debugger.
    pub inspectable: BTreeSet<u64>,
    /// What the device was last told by `introduce`.
    pub caller: Option<(i32, bool)>,
    /// Whether a test runner has asked that each test fail alone.
    pub runs_tests: bool,
    pub launches: u64,
    pub sites: crate::python::sites::Sites,
    pub tensors: Tensors,
    /// Whether a stand-in has been loaded, which a recording must hear of before the next launch.
    pub has_stand_ins: bool,
    has_told_of_stand_ins: bool,
    /// The handles of the pools that the program has declared, and the binding that the device last heard of.
    pub declared_pools: BTreeSet<u64>,
    binding: u64,
    notes: BTreeSet<String>,
}

struct Link {
    channel: Channel,
    memory: File,
    greeting: protocol::Greeting,
}

pub struct Locked(MutexGuard<'static, State>);

pub fn lock() -> Locked {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
        lifetime::install_hooks();
        Mutex::default()
    });
    let guard = STATE.lock().unwrap_or_else(PoisonError::into_inner);
    THREAD.with(|thread| thread.holds_state.set(true));
    Locked(guard)
}

impl Drop for Locked {
    fn drop(&mut self) {
        THREAD.with(|thread| thread.holds_state.set(false));
    }
}

impl Deref for Locked {
    type Target = State;
    fn deref(&self) -> &State {
        &self.0
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.0
    }
}

/// Connects to the socket of warpstep's that this variable names.
pub fn reach(variable: &str) -> io::Result<UnixStream> {
    let name =
        std::env::var_os(variable).ok_or_else(|| io::Error::other(format!("{variable} is not set")))?;
    let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name.as_bytes())?)?;
    // Anyone may take an abstract name once its owner has gone.
    if rustix::net::sockopt::socket_peercred(&socket)?.uid != rustix::process::geteuid() {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok(socket)
}

fn connect() -> io::Result<Link> {
    let (channel, memory, greeting) = protocol::connect(reach(protocol::SOCKET_VARIABLE)?)?;
    Ok(Link { channel, memory, greeting })
}

/// No call can be answered without the device, and an error code would pass for the program's own fault.
pub fn connected<T>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|error| stdio::die(&format!("the program lost its device, so it stops ({error})")))
}

impl State {
    fn link(&mut self) -> &mut Link {
        let reach =
            || connect().unwrap_or_else(|error| stdio::die(&format!("cannot reach the device: {error}")));
        self.link.get_or_insert_with(reach)
    }

    pub fn is_connected(&self) -> bool {
        self.link.is_some()
    }

    pub fn logs_calls(&mut self) -> bool {
        self.link().greeting.log_calls
    }

    pub fn reports_errors(&mut self) -> bool {
        self.link().greeting.report_errors
    }

    pub fn settings(&mut self) -> &protocol::Settings {
        let settings = self.settings.take().unwrap_or_else(
            || expect_reply!(self.request(PRIMARY, Request::Settings), Ok(Reply::Settings(it)) => it),
        );
        self.settings.insert(settings)
    }

    pub fn channel(&mut self) -> &mut Channel {
        &mut self.link().channel
    }

    pub fn shared_file(&mut self) -> &File {
        &self.link().memory
    }

    pub fn new_handle(&mut self) -> Handle {
        self.handles += 1;
        Handle(PRIMARY.0 + 16 * self.handles)
    }

    /// Sends a request that has no answer.
    pub fn post(&mut self, context: Handle, request: Request) {
        self.post_from(None, context, request);
    }

    pub fn post_from(&mut self, site: Option<protocol::CallSite>, context: Handle, request: Request) {
        self.host_watch.before_request(&request, self.shares_memory);
        let is_launch = matches!(request, Request::Launch(_));
        if is_launch {
            let binding = THREAD.with(|thread| thread.binding.get());
            if std::mem::replace(&mut self.binding, binding) != binding {
                self.post(context, Request::Declare(protocol::Declaration::LaunchWith(binding)));
            }
            self.launches += 1;
            if self.has_stand_ins && !std::mem::replace(&mut self.has_told_of_stand_ins, true) {
                self.post(PRIMARY, Request::FollowUnset);
            }
            introduce(self, true);
        }
        connected(self.channel().send(&Message { site, ..Message::new(ContextId(context.0), request) }));
        if is_launch {
            await_launch(self);
        }
    }

    /// One round trip, for a request that never has to wait.
    pub fn request(&mut self, context: Handle, request: Request) -> std::result::Result<Reply, Refusal> {
        self.exchange(&Message::new(ContextId(context.0), request), &[])
    }

    pub fn exchange(&mut self, message: &Message, payload: &[&[u8]]) -> std::result::Result<Reply, Refusal> {
        self.host_watch.before_request(&message.request, self.shares_memory);
        introduce(self, false);
        let channel = self.channel();
        connected(channel.send(message));
        payload.iter().for_each(|bytes| connected(channel.write_all(bytes)));
        self.response(Handle(message.context.0))
    }

    pub fn response(&mut self, context: Handle) -> std::result::Result<Reply, Refusal> {
        let Response { result, stdout, stderr } = connected(self.channel().receive());
        stdio::print(&stdout, &stderr);
        match (&result, self.contexts.get_mut(&context)) {
            (Err(Refusal::Fatal), _) => stdio::exit_failed(),
            // In a test only the calls that the device refuses fail, so that clients can clean up.
            _ if self.runs_tests => {}
            (Err(Refusal::Failed(failure)), Some(context)) => context.failure = Some((*failure).into()),
            _ => {}
        }
        result
    }

    pub fn note_once(&mut self, note: String) {
        if self.notes.insert(note.clone()) {
            let _ = self.request(PRIMARY, Request::Note(note));
        }
    }

    /// Has warpstep say why it can't run this program, and ends the program.
    pub fn fail(&mut self, message: String) -> ! {
        self.lack(message);
        stdio::exit_failed()
    }

    pub fn context(&mut self, context: Handle) -> Result<&mut Context> {
        self.contexts.get_mut(&context).ok_or(Error::ContextIsDestroyed)
    }

    /// In a forked child, which gets a device of its own.
    pub fn start_afresh(&mut self) {
        let old = std::mem::take(self);
        (self.registry, self.handles, self.has_stand_ins) = (old.registry, old.handles, old.has_stand_ins);
        // The thread that it names is the parent's.
        std::mem::forget(old.callbacks);
    }

    /// It waits for the device, so that a debugger stops in this call.
    pub fn report_error(&mut self, function: &str, error: String, arguments: String) {
        if std::mem::take(&mut self.is_error_explained) {
            return;
        }
        let message = Message::new(ContextId(PRIMARY.0), Request::CallFailed { error, arguments });
        let _ = self.exchange(&Message { site: Some(call_site::capture(function)), ..message }, &[]);
    }

    /// [`State::fail`] for a call that can return an error. In a test, only that test ends.
    pub fn lack(&mut self, message: String) -> Error {
        let context = protocol::ContextId(current_context().unwrap_or(PRIMARY).0);
        let message = protocol::Message::new(context, Request::Fail(message));
        let _ =
            self.exchange(&protocol::Message { site: Some(crate::call_site::capture("")), ..message }, &[]);
        if !self.runs_tests {
            crate::stdio::exit_failed();
        }
        Error::NotSupported
    }

    /// For something that we lack, and that the program may well do without.
    pub fn refuse(&mut self, message: String) {
        self.note_once(message.clone());
        self.post(PRIMARY, Request::Refused(message));
    }
}

/// Takes apart the reply that a request always gets.
macro_rules! expect_reply {
    ($reply:expr, $pattern:pat => $value:expr) => {
        match $reply {
            $pattern => $value,
            _ => $crate::stdio::die("the device gave an answer of the wrong kind"),
        }
    };
}

pub(crate) use expect_reply;
