//! Requests to the device, as files hold them. `device` converts between these and the live protocol's.
//!
//! Contexts, queues, events, gates, programs and kernels go by the numbers that the program's side chose.

use std::ops::Range;

use serde::{Deserialize, Serialize};

macro_rules! stored {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        $item
    )*};
}

stored! {
    /// Only those that change something on the device, or that may have a finding.
    pub enum Request {
        Note(String),
        /// From version 3.
        Caveat(String),
        /// The program couldn't go on, through warpstep's fault or a limit of it.
        Fail(String),
        CallFailed { error: String, arguments: String },

        Allocate { kind: MemoryKind, size: u64, tag: u32 },
        AllocateInspectable { size: u64 },
        AllocateSpaced { size: u64 },
        Register { address: u64, size: u64, tag: u32 },
        Free { address: u64, kinds: Vec<MemoryKind> },
        Release { address: u64 },
        FreeInOrder { queue: Queue, address: u64, kind: MemoryKind },
        Place(Placement),
        Mapped(Construct),
        SetHeapLimit(u64),
        /// From version 3.
        Declare(Declaration),
        CreateTexture(Box<Texture>),
        DestroyTexture(u64),

        Copy { transfer: Transfer, from: Region },
        Fill { transfer: Transfer, pattern: Vec<u8> },
        /// Checks the ends of a copy or a fill that is to run later.
        Vet { to: Region, from: Option<Region>, extent: Extent },

        TakePtxUpTo(u32),
        /// The images' bytes follow, as data.
        Load { program: u64, images: Vec<Image>, eager: bool },
        /// Another context's instance of a program.
        LoadTwin { program: u64, of: u64 },
        Unload(u64),
        Kernel { program: u64, name: String, kernel: u64 },
        Variable { program: u64, name: String },

        Launch(Launch),
        Record { queue: Queue, event: u64 },
        AwaitEvent { queue: Queue, event: u64 },
        AwaitWord { queue: Queue, expectation: Expectation },
        ForgetEvent(u64),
        Elapsed { from: u64, to: u64 },
        Gate { queue: Queue, gate: u64 },
        NextGate,
        OpenGate(u64),
        /// From version 2.
        Hold { queue: Queue, gate: u64 },
        /// From version 2. The rows that it writes follow, as data.
        Access { queue: Queue, operands: Vec<Operand> },

        MoreQueues,
        WaitsAreExplicit,
        /// Puts the context on a device.
        Seat { device: u8, peers: u16 },
        IsolateTests,
        Recover,
        Exiting,
        /// These four are from version 3. The host touches bytes that a command may be using.
        HostAccess { address: u64, size: u64, writes: bool, is_wide: bool, is_polled: bool },
        /// The queue's last copy has rows of ordinary memory in use until it is waited for.
        HostRows { queue: Queue, rows: Region, extent: Extent, writes: bool },
        /// Its site has freed the ordinary memory that a graph's copy uses in the next `UsesFreed`.
        HostFreed,
        UsesFreed { address: u64, size: u64, writes: bool, is_local: bool },
        Finish(Work),
        /// From version 3, as are the next five. A query that found its work over.
        Query(Work),
        AllocatedInOrder { queue: Queue, address: u64 },
        AwaitTrigger {
            queue: Queue,
            event: u64,
            is_prerequisite: bool,
            /// From version 4.
            #[serde(default, skip_serializing_if = "std::ops::Not::not")]
            is_at_start: bool,
        },
        OverlapLaunches(u64),
        Cached { address: u64, queue: u64, recorded: Vec<u64> },
        TakenFromCache { address: u64, queue: u64 },
        /// These three are from version 4. The host's wait for the event ends at its launch's trigger.
        FiresEarly { event: u64, is_at_start: bool },
        /// The host has changed these bytes at some time before the site's call.
        HostStored { address: u64, size: u64 },
        /// Whether a `HostAccess` will tell of the host's first read of a launch's flag.
        WatchesFlags(bool),
        Drain,
        Reset,
    }

    pub struct Queue { pub id: u64, pub order: Order }
    pub enum Order { Exclusive, Shared, Independent, Graph, Activity }
    pub enum Work { Context, Queue(Queue), Event(u64) }
    pub struct Expectation { pub address: u64, pub size: u8, pub comparison: Comparison, pub value: u64 }
    pub enum Comparison { AtLeast, Equal, ShareABit, ShareAZero }

    pub enum MemoryKind { Device, Managed, Pinned, Registered, Internal }
    pub struct Grants { pub read: u16, pub write: u16 }
    pub enum Placement {
        Reserve { size: u64, alignment: u64, wish: u64 },
        Unreserve(u64),
        Create { pages: u64, size: u64, device: u8 },
        Release(u64),
        Map { address: u64, size: u64, pages: u64 },
        Unmap(u64),
        Grant { address: u64, grants: Grants },
        Promise { size: u64 },
        Fulfil { queue: Queue, address: u64, device: u8, grants: Grants },
        Word,
    }

    pub struct Allowed { pub read: bool, pub write: bool, pub atomic: bool }
    pub enum Declaration {
        Pool { pool: u64, address: u64, size: u64, is_exclusive: bool, name: Option<String> },
        ResetPool(u64),
        DropPool(u64),
        Part { pool: u64, address: u64, size: u64 },
        Resize { address: u64, size: u64 },
        DropPart(u64),
        Name { address: u64, name: String },
        Permit { scope: u64, address: u64, allowed: Option<Allowed> },
        PermitOwner { scope: u64, owner: Option<u8>, allowed: Option<Allowed> },
        Scope { scope: u64, inherited: Allowed },
        ResetScope(u64),
        DropScope(u64),
        Bind { binding: u64, scope: u64, inherited: Allowed },
        Unbind(u64),
        LaunchWith(u64),
        Set { address: u64, size: u64 },
    }

    pub struct Construct {
        pub allocations: Vec<u64>,
        pub items: Vec<MappedItem>,
        pub table: Option<(u64, u64)>,
        pub bare_pointers: Vec<u64>,
    }
    pub struct MappedItem { pub at: ItemAddress, pub size: u64, pub clause: String, pub is_blank: bool }
    pub enum ItemAddress { Known(u64), InTable(u64) }

    pub struct Texture {
        pub format: Format,
        pub geometry: Geometry,
        pub levels: Vec<Level>,
        pub sampler: Option<Sampler>,
    }
    pub struct Format { pub number: Number, pub channel_bytes: u8, pub channels: u8, pub normalized: bool }
    pub enum Number { Signed, Unsigned, Float }
    pub struct Geometry { pub dimensions: u8, pub layered: bool, pub cube: bool }
    pub struct Level { pub address: u64, pub size: [u32; 3], pub row_pitch: u64 }
    /// Its numbers are finite, since JSON has no others.
    pub struct Sampler {
        pub modes: [AddressMode; 3],
        pub border: [u32; 4],
        pub normalized: bool,
        pub linear: bool,
        pub srgb: bool,
        pub seamless: bool,
        pub linear_levels: bool,
        pub level_bias: f32,
        pub level_range: [f32; 2],
    }
    pub enum AddressMode { Wrap, Clamp, Mirror, Border }

    pub struct Transfer { pub queue: Queue, pub to: Region, pub extent: Extent, pub blocking: bool }
    pub struct Region { pub address: u64, pub row_pitch: u64, pub slice_pitch: u64, pub on_device: bool }
    pub struct Extent { pub width: u64, pub height: u64, pub depth: u64 }

    pub struct Image { pub name: String, pub size: u64 }
    pub struct Launch {
        pub queue: Queue,
        pub kernel: u64,
        pub grid: [u32; 3],
        pub block: [u32; 3],
        pub dynamic_shared: u32,
        pub cooperative: bool,
        pub cluster: Option<[u32; 3]>,
        pub arguments: Vec<u8>,
        pub range: Option<NdRange>,
    }
    pub struct NdRange {
        pub offset: [u64; 3],
        pub environment: Vec<u32>,
        pub shared: Vec<SharedArgument>,
        pub buffers: Vec<BufferArgument>,
        pub mapped: Vec<MappedBytes>,
    }
    pub struct SharedArgument { pub name: String, pub offset: u32, pub size: u32 }
    pub struct BufferArgument {
        pub name: String,
        pub address: u64,
        pub size: u64,
        pub readable: bool,
        pub writable: bool,
    }
    pub struct MappedBytes { pub address: u64, pub size: u64, pub for_writing: bool }

    pub struct Operand {
        pub name: String,
        pub used: Use,
        pub address: u64,
        pub alignment: u64,
        pub width: u64,
        pub axes: Vec<Axis>,
        pub unset: Vec<Range<u64>>,
    }
    pub enum Use { Read, Carry, Write, WillRead, WillWrite }
    pub struct Axis { pub count: u64, pub stride: u64 }
}
