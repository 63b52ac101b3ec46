//! What a client asks.

use serde::{Deserialize, Serialize};

use crate::{Extent, Region};

macro_rules! identifiers {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub u64);
    )*};
}

// The client chooses these, so making one takes no round trip.
identifiers! {
    /// Owns allocations, programs and queued work, and fails as a whole.
    ContextId,
    QueueId,
    EventId,
    /// A point in a queue at which the device waits for the client.
    GateId,
    ProgramId,
    KernelId,
    /// Failed calls that the program can learn of all at once.
    FailureId,
}

/// A count of the commands queued so far, which tells earlier work from later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize)]
pub struct Tick(pub u64);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Message {
    pub context: ContextId,
    /// Sent with whatever allocates or frees, and after [`crate::Reply::WhoCalls`].
    pub site: Option<CallSite>,
    /// Stands for the site that first came with it.
    pub site_number: Option<u64>,
    /// From [`crate::Reply::Pending`]: work queued since then is not waited for.
    pub horizon: Option<Tick>,
    /// The thread, if it does nothing but ask again until it has its answer.
    pub waiter: Option<i32>,
    pub request: Request,
}

impl Message {
    pub fn new(context: ContextId, request: Request) -> Message {
        Message { context, site: None, site_number: None, horizon: None, waiter: None, request }
    }
}

/// An API call and the stack that made it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallSite {
    pub function: String,
    /// Paths of executables and shared libraries.
    pub binaries: Vec<Vec<u8>>,
    /// Innermost first: an index into `binaries`, and a return address as that file counts addresses.
    pub frames: Vec<(usize, u64)>,
    /// The interpreted code that called all of `frames`, innermost first.
    pub script: Vec<ScriptFrame>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ScriptFrame {
    pub file: String,
    pub function: String,
    pub line: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queue {
    pub id: QueueId,
    pub order: Order,
}

/// How a queue's work is ordered against that of its context's other queues.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// It waits for, and holds up, every queue that is not independent.
    Exclusive,
    Shared,
    Independent,
    /// An independent one that runs a path through a graph. The client library makes it, and what that waits
    /// for in it, the program has not waited for.
    Graph,
    /// One of OpenACC's. It runs as a shared one does, but the program may count only on its explicit waits.
    Activity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryKind {
    Device,
    Managed,
    Pinned,
    /// The client's own pages, which it has lent to the device.
    Registered,
    /// A program's variable or a kernel's own allocation, which the client can't free.
    Internal,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Work {
    Context,
    Queue(Queue),
    Event(EventId),
}

/// A fatbin, a cubin, an object file or PTX text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Image {
    /// What messages call it.
    pub name: String,
    pub size: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub queue: Queue,
    pub kernel: KernelId,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u32,
    pub cooperative: bool,
    /// In blocks.
    pub cluster: Option<[u32; 3]>,
    pub arguments: Vec<u8>,
    pub range: Option<crate::Range>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Transfer {
    pub queue: Queue,
    pub to: Region,
    pub extent: Extent,
    /// If the client can see either end, the transfer is over by the time of the reply.
    pub blocking: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Request {
    /// An API call with its arguments and result.
    Log(String),
    Note(String),
    /// Something that makes a clean check mean less, for its summary. It is about the message's site, if any.
    Caveat(String),
    /// The client can't go on, through warpstep's fault or a limit of it.
    Fail(String),
    /// A call has returned an error for something that warpstep lacks. A `Note` has told the user.
    Refused(String),
    Settings,

    /// `tag` is the client's own, and comes back in [`crate::Allocation`].
    Allocate {
        kind: MemoryKind,
        size: u64,
        tag: u32,
    },
    Register {
        address: u64,
        size: u64,
        tag: u32,
    },
    /// What has just been allocated here is a pool's, and the program may use it only from this point of the queue on.
    AllocatedInOrder {
        queue: Queue,
        address: u64,
    },
    /// Waits for the context's work, unless the memory is a pool's. Any kind but those listed is refused.
    Free {
        address: u64,
        kinds: Vec<MemoryKind>,
    },
    /// Frees what a client's own pool would have kept. Unlike `Free`, it orders no work and refuses nothing.
    Release {
        address: u64,
    },
    /// The client's own pool would give this allocation to the queue's next one, once the `recorded` queues
    /// had come as far as they have now.
    Cached {
        address: u64,
        queue: QueueId,
        recorded: Vec<QueueId>,
    },
    /// That pool would have taken this new allocation from what it keeps for the queue.
    TakenFromCache {
        address: u64,
        queue: QueueId,
    },
    FreeInOrder {
        queue: Queue,
        address: u64,
        kind: MemoryKind,
    },
    Describe {
        address: u64,
    },
    /// A texture or a surface.
    CreateTexture(Box<texture::Texture>),
    DestroyTexture(u64),
    PlaceMemory(crate::Placement),
    MemoryUsage,
    SetHeapLimit(u64),
    Declare(crate::Declaration),
    Copy {
        transfer: Transfer,
        from: Region,
    },
    /// Repeats a pattern of bytes.
    Fill {
        transfer: Transfer,
        pattern: Vec<u8>,
    },

    /// Checks the ends of a copy or fill that is to run later.
    CheckTransfer {
        to: Region,
        from: Option<Region>,
        extent: Extent,
    },

    /// From now on, images give the PTX that a device of this compute capability would take.
    TakePtxUpTo(u32),
    /// Parses an image, whose bytes follow, and keeps nothing.
    Validate(Image),
    /// Links images, whose bytes follow. Unless `eager`, a function is parsed when first needed.
    Load {
        program: ProgramId,
        images: Vec<Image>,
        eager: bool,
    },
    /// Loads another context's program. The two share their managed variables.
    LoadInstance {
        program: ProgramId,
        of: ProgramId,
    },
    Unload(ProgramId),
    KernelNames(ProgramId),
    /// Readies a kernel, to be launched as `kernel`.
    Kernel {
        program: ProgramId,
        name: String,
        kernel: KernelId,
    },
    Variable {
        program: ProgramId,
        name: String,
    },

    Launch(Launch),
    Record {
        queue: Queue,
        event: EventId,
    },
    AwaitEvent {
        queue: Queue,
        event: EventId,
    },
    /// Waits only until the launch just before the event lets its dependents start. If it `is_prerequisite`,
    /// `griddepcontrol.wait` in the queue's next launch waits for its end.
    AwaitTrigger {
        queue: Queue,
        event: EventId,
        is_prerequisite: bool,
        /// That is as soon as its blocks have started.
        is_at_start: bool,
    },
    /// The host's wait for the event's latest recording lasts only as long as such a queue's.
    FiresEarly {
        event: EventId,
        is_at_start: bool,
    },
    /// The queue's next launch depends in that way on the one before it.
    OverlapLaunches(QueueId),
    /// It will have no more commands.
    ForgetQueue(QueueId),
    AwaitWord {
        queue: Queue,
        expectation: crate::Expectation,
    },
    ForgetEvent(EventId),
    Elapsed {
        from: EventId,
        to: EventId,
    },
    Gate {
        queue: Queue,
        gate: GateId,
    },
    /// The earliest gate that its queue has reached.
    NextGate,
    OpenGate(GateId),
    /// A gate for a routine. If its turn has come the caller runs it, and otherwise whoever gets it from `NextGate`.
    Hold {
        queue: Queue,
        gate: GateId,
    },
    /// In the queue's turn, the rows that are read follow the reply, and then the client sends those that it
    /// writes. The program has not waited for anything by this.
    Access {
        queue: Queue,
        operands: Vec<crate::Operand>,
    },

    /// For a debugger: the thread that makes the next requests, and whether it waits in a launch.
    Caller {
        thread: i32,
        launches: bool,
    },
    /// Allocates device memory whose pages the client maps too, for a host debugger to read.
    AllocateInspectable {
        size: u64,
    },

    /// Allocates device memory whose pages the client maps too, to compute on them in place. They may be those
    /// at `offset` that it had for an earlier one, and it gives them back to the system itself.
    AllocateWindow {
        size: u64,
        offset: Option<u64>,
    },
    /// Refused unless accesses are compared with those of other queues.
    WatchesAccesses,
    /// What the client's routines read and write depends on which bytes are unset. So a recording is of full use
    /// only if they are followed while it is made. That can't start once a program is loaded.
    FollowUnset,

    /// Allocates device memory that is mostly gaps. It counts as used only once `Mapped` has named it.
    AllocateSpaced {
        size: u64,
    },
    /// The message's site is the construct's.
    Mapped(crate::Construct),

    /// The call at the message's site has returned an error that is no mere answer.
    CallFailed {
        error: String,
        arguments: String,
    },
    /// The same, unless `FailureRead` comes before the client ends.
    FailedUnlessRead {
        id: FailureId,
        error: String,
        arguments: String,
    },
    FailureRead(FailureId),
    /// It has no effect. Recordings of versions 1 and 2 hold it.
    MoreQueues,
    /// This context's copies and frees promise the program nothing about other work, as in OpenCL.
    WaitsAreExplicit,
    /// Puts this context on a device, with peer access to the devices whose bits are set. Until then it is on
    /// device 0, with none.
    SetDevice {
        device: u8,
        peers: u16,
    },
    /// This process runs tests. From now on what warpstep lacks fails a context and not the client, and a
    /// context that has failed still frees memory.
    IsolateTests,
    /// What has gone wrong since the last of these. With `may_wait`, it waits for the work queued since then.
    Verdict {
        may_wait: bool,
    },
    /// Every context forgets its failure, and keeps all that it owns.
    Recover,
    /// The process is ending of its own accord.
    Exiting,

    /// Refused unless the client's own loads and stores are checked. It may name a queue, to hear of that too.
    Guards(Option<Queue>),
    /// The client is about to access these bytes, some of which are guarded. The site's function is the
    /// system call that does so, if any. `is_wide` says that it may need only some of them, and `is_polled`
    /// that it waits in a loop for their value.
    HostAccess {
        address: u64,
        size: u64,
        writes: bool,
        is_wide: bool,
        is_polled: bool,
    },
    /// The client has changed these guarded bytes since its last call, on a page that it couldn't protect.
    HostStored {
        address: u64,
        size: u64,
    },
    /// Whether the client sees each of its loads of guarded bytes from now on. If not, it may have missed some.
    WatchesFlags(bool),
    /// The queue's last copy has these rows of the client's ordinary memory in use, until it is waited for.
    HostRows {
        queue: Queue,
        rows: Region,
        extent: Extent,
        writes: bool,
    },
    /// The message's site has freed the memory that the next `UsesFreed` names.
    HostFreed,
    /// The graph's copy at the message's site uses ordinary memory that has been freed, or a local variable
    /// whose function has returned.
    UsesFreed {
        address: u64,
        size: u64,
        writes: bool,
        is_local: bool,
    },

    /// Waits for the work.
    Finish(Work),
    /// The same, but the first time that the program asks about work that it has not waited for, that is pending.
    Query(Work),
    /// Takes the output of whatever could run, in any context.
    Drain,
    /// Waits for the context's work, then drops all that it owns, and its failure.
    Reset,
}

impl Request {
    pub fn is_answered(&self) -> bool {
        use Request::*;
        !matches!(
            self,
            Log(_)
                | Caller { .. }
                | FailedUnlessRead { .. }
                | FailureRead(_)
                | HostAccess { .. }
                | HostStored { .. }
                | WatchesFlags(_)
                | FiresEarly { .. }
                | HostFreed
                | UsesFreed { .. }
                | MoreQueues
                | Declare(_)
                | FollowUnset
                | TakePtxUpTo(_)
                | SetDevice { .. }
                | WaitsAreExplicit
                | Refused(_)
                | IsolateTests
                | Recover
                | Exiting
                | Launch(_)
                | Record { .. }
                | AwaitEvent { .. }
                | AwaitTrigger { .. }
                | OverlapLaunches(_)
                | AllocatedInOrder { .. }
                | Cached { .. }
                | TakenFromCache { .. }
                | ForgetQueue(_)
                | ForgetEvent(_)
                | Gate { .. }
                | OpenGate(_)
        )
    }
}
