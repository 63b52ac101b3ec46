//! API OUTLINE: the real engine replaces this file, with the same public names.
#![allow(unused_variables)]
use std::sync::{Arc, atomic::AtomicBool};

pub const WARP_SIZE: u32 = 32;

/// A generic address, as kernels and the host program see it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address(pub u64);
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
pub struct LaneMask(pub u32);
impl LaneMask {
    pub fn lanes(self) -> impl Iterator<Item = usize> { 0..0 }
    pub fn contains(self, lane: usize) -> bool { todo!() }
    pub fn is_empty(self) -> bool { todo!() }
}
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dim3 { pub x: u32, pub y: u32, pub z: u32 }
impl Dim3 {
    pub fn count(self) -> u64 { todo!() }
    /// The linear index of `point` in this extent, x fastest; and back.
    pub fn index_of(self, point: Dim3) -> u64 { todo!() }
    pub fn point_at(self, index: u64) -> Dim3 { todo!() }
}
/// `(x,y,z)`
impl std::fmt::Display for Dim3 { fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result { todo!() } }
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadId { pub block: Dim3, pub thread: Dim3 }
/// `program.modules()[module].body(function).statements[statement]`, always an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CodePoint { pub module: usize, pub function: usize, pub statement: usize }
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Space { Generic, Global, Constant, Shared, Local, Param }

// ---------------------------------------------------------------- memory
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    /// From the host's API.
    Device, Managed, Pinned,
    /// From `malloc` in a kernel.
    Heap,
    GlobalVariable, ConstantVariable, SharedVariable, DynamicShared, LocalVariable,
    /// A function's whole local frame.
    LocalFrame,
    Parameters,
}
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A token of the caller's own choice, such as an index into its table of host call sites.
    Host(u64),
    /// `malloc` or `free` in a kernel: the program's `id()`, and the call.
    Device { program: u64, at: CodePoint },
    /// A variable.
    Declared,
}
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub kind: ObjectKind,
    pub base: Address,
    pub size: u64,
    /// The PTX symbol (mangled), or a local variable's source name.
    pub name: Option<String>,
    pub allocated: Origin,
    pub freed: Option<Origin>,
}
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Problem { OutOfBounds, Misaligned, Freed, ReadOnly,
    /// Near no device object: null, wild, or in the host's memory.
    Unmapped }
/// Why a range of memory can't be used, and the nearest object if there is one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Miss { pub problem: Problem, pub object: Option<Box<Object>> }
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("out of device memory")]
pub struct OutOfMemory;
/// Pages that another process maps too. The object starts `offset` bytes in.
pub struct SharedPages {
    pub pages: memmap2::MmapRaw,
    pub offset: usize,
    /// The object's address if the other process has it mapped already. `None` picks a fresh,
    /// page-aligned one below 2^47 that is normally free in a Linux process.
    pub at: Option<Address>,
}
pub struct Memory {}
impl Memory {
    /// `capacity` bounds the total size of live objects.
    pub fn new(capacity: u64) -> Memory { todo!() }
    pub fn used(&self) -> u64 { todo!() }
    /// The limit of `malloc` in kernels; 8 MiB at first.
    pub fn set_heap_limit(&mut self, bytes: u64) { todo!() }
    /// Zero-filled, backed when touched, at an address that is never reused.
    pub fn allocate(&mut self, size: u64, origin: Origin) -> Result<Address, OutOfMemory> { todo!() }
    pub fn share(&mut self, kind: ObjectKind, size: u64, pages: SharedPages, origin: Origin) -> Result<Address, OutOfMemory> { todo!() }
    /// Frees the live object that starts exactly at `base`, of whatever kind. An object that was
    /// shared `at` a given address is forgotten, as that range is ordinary host memory again.
    pub fn free(&mut self, base: Address, origin: Origin) -> Result<Object, Miss> { todo!() }
    /// The object, live or freed, that the address is in or belongs nearest to.
    pub fn object_near(&self, address: Address) -> Option<Object> { todo!() }
    pub fn live_objects(&self) -> Vec<Object> { todo!() }
    /// The range must lie in one live object.
    pub fn bytes(&self, address: Address, len: u64) -> Result<&[u8], Miss> { todo!() }
    pub fn bytes_mut(&mut self, address: Address, len: u64) -> Result<&mut [u8], Miss> { todo!() }
    /// Like `memmove`.
    pub fn copy(&mut self, to: Address, from: Address, len: u64) -> Result<(), Miss> { todo!() }
}

// ---------------------------------------------------------------- programs
/// Which vector instructions the engine uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Isa { Portable, Avx2, Avx512, Neon }
impl Isa {
    /// Those that this processor has, best last.
    pub fn available() -> Vec<Isa> { todo!() }
    pub fn best() -> Isa { todo!() }
    /// `portable`, `avx2`, `avx512`, `neon`
    pub fn name(self) -> &'static str { todo!() }
}
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The first fault ends the launch.
    Run,
    /// A bad access is recorded and skipped (a load gives 0); local arrays have bounds.
    Check,
    /// As `Check`, but a fault stops its warp before the instruction, and registers keep their names.
    Debug,
}
#[derive(Debug, Clone, Copy)]
pub struct Options { pub mode: Mode, pub isa: Isa }
#[derive(Debug, Clone, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Malformed(#[from] ptx::Error),
    #[error(transparent)]
    DebugInfo(#[from] debuginfo::Error),
    #[error("{0} is defined twice")]
    Duplicate(String),
    #[error("{0} is used but not defined")]
    Undefined(String),
    #[error("{0}")]
    Limit(String),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}
/// Modules linked together, with their variables in memory.
pub struct Program {}
impl Program {
    /// `managed` supplies pages of at least the given size for each `.managed` variable.
    pub fn link(modules: Vec<Arc<ptx::Module>>, options: Options, memory: &mut Memory,
        managed: &mut dyn FnMut(&ptx::Variable) -> Result<SharedPages, OutOfMemory>) -> Result<Arc<Program>, LinkError> { todo!() }
    /// Unique in this process.
    pub fn id(&self) -> u64 { todo!() }
    pub fn modules(&self) -> &[Arc<ptx::Module>] { todo!() }
    pub fn debug_info(&self, module: usize) -> &debuginfo::DebugInfo { todo!() }
    /// A global or constant variable by its PTX name; internal ones too.
    pub fn variable(&self, name: &str) -> Option<(Address, u64)> { todo!() }
    /// Lowers the kernel and all it calls. This is slow, so the caller keeps the result.
    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<Option<Arc<Kernel>>, LinkError> { todo!() }
    /// Frees the variables.
    pub fn unload(&self, memory: &mut Memory, origin: Origin) { todo!() }
}
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parameter { pub offset: u32, pub size: u32 }
pub struct Kernel {}
impl Kernel {
    pub fn program(&self) -> &Arc<Program> { todo!() }
    /// Its name, `.maxntid` and so on.
    pub fn declaration(&self) -> &ptx::Function { todo!() }
    pub fn parameters(&self) -> &[Parameter] { todo!() }
    pub fn static_shared_bytes(&self) -> u32 { todo!() }
    pub fn local_bytes(&self) -> u32 { todo!() }
    /// The instructions for which `wanted` holds, in the kernel and all it can call.
    pub fn traps(&self, wanted: impl FnMut(CodePoint) -> bool) -> Traps { todo!() }
}
/// An instruction that the engine can't run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unsupported { pub function: String, pub line: u32, pub opcode: String, pub reason: String }
/// Lowers every function of the module, without running anything.
pub fn unsupported(module: &Arc<ptx::Module>) -> Result<Vec<Unsupported>, LinkError> { todo!() }

// ---------------------------------------------------------------- launches
#[derive(Debug, Clone)]
pub struct Launch {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared: u32,
    /// Laid out as `Kernel::parameters` says.
    pub arguments: Vec<u8>,
    /// For a cooperative launch, a zeroed allocation of 64 bytes or more for the grid barrier.
    pub cooperative: Option<Address>,
    /// `%gridid`
    pub id: u64,
}
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access { Read, Write, Atomic }
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FaultKind {
    /// `space` is the one that the address lies in (never `Generic`); `address` is generic.
    Access { access: Access, space: Space, address: Address, size: u32, miss: Miss },
    /// `free` of something that `malloc` in a kernel didn't return, or a second time.
    InvalidFree { address: Address, object: Option<Box<Object>> },
    // The rest fail the launch in every mode.
    Assert { expression: String, file: String, line: u32, function: String },
    Trap,
    StackOverflow,
    /// A call through a pointer that names no function of that signature, or a jump outside its table.
    BadTarget { address: Address },
    /// Every live thread of the block waits at a barrier or warp collective that can't complete.
    Deadlock,
    /// warpstep's own failure (status 125): the text names the instruction and says why.
    Unsupported(String),
}
/// Equal faults of a launch are folded: `thread` is the first, in an order that is the same for any number of jobs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub thread: ThreadId,
    /// The instruction, then each call that led to it.
    pub stack: Vec<CodePoint>,
    /// How many times a thread did it.
    pub count: u64,
}
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Finished,
    /// The launch is over because of this fault, which `take_faults` also yields.
    Failed(Box<Fault>),
    /// Every thread in scope that could run is polling memory or waiting. Do other work, then call again.
    Stalled,
    /// The `interrupt` flag was set. Calling again goes on.
    Interrupted,
    /// Only from `debug`: warps of this block (a linear index) are held; see `Grid::held`.
    Stopped { block: u64 },
}
/// What kernels printed, for the program's own streams.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Output { pub stdout: Vec<u8>, pub stderr: Vec<u8> }
/// The threads that run blocks. The caller's thread is one of them. `Send + Sync`.
pub struct Workers {}
impl Workers { pub fn new(jobs: std::num::NonZeroUsize) -> Workers { todo!() } }
/// One launch in progress. `Send`.
pub struct Grid {}
impl Grid {
    /// The caller has checked the extents: none is 0, and a block has at most 1024 threads.
    pub fn new(kernel: Arc<Kernel>, launch: Launch) -> Grid { todo!() }
    pub fn kernel(&self) -> &Arc<Kernel> { todo!() }
    pub fn launch(&self) -> &Launch { todo!() }
    pub fn run(&mut self, memory: &mut Memory, workers: &Workers, interrupt: &AtomicBool) -> Outcome { todo!() }
    /// The faults since the last call.
    pub fn take_faults(&mut self) -> Vec<Fault> { todo!() }
    pub fn take_output(&mut self) -> Output { todo!() }

    /// Runs what is in `scope` on this thread, blocks in order. When lanes are about to execute a
    /// trapped instruction, `stop` says which of them want to stop; if any does, their warp is held.
    /// A fault holds its warp too. The block's other warps in scope run until they are held, wait
    /// or exit, and the outcome is `Stopped`. The next call releases the held warps in its scope:
    /// they execute that instruction without trapping or faulting again (a bad access is skipped; a
    /// fatal fault takes effect). `Finished` means that everything in scope has exited. A block that
    /// is named in `scope` starts if it has not.
    pub fn debug(&mut self, memory: &mut Memory, scope: Scope, traps: &Traps,
        stop: &mut dyn FnMut(&WarpView<'_>) -> LaneMask, interrupt: &AtomicBool) -> Outcome { todo!() }
    /// The block's held warps, in order.
    pub fn held(&self, block: u64) -> Vec<Held> { todo!() }
    pub fn block_state(&self, block: u64) -> BlockState { todo!() }
    /// The blocks that have started and not finished, in order.
    pub fn resident_blocks(&self) -> Vec<u64> { todo!() }
    /// `None` unless the block is resident. `thread` is a linear index in the block.
    pub fn thread<'a>(&'a self, memory: &'a Memory, block: u64, thread: u32) -> Option<ThreadView<'a>> { todo!() }
}
pub struct Traps {}
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope { Grid, Block(u64), Warp { block: u64, warp: u32 } }
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlockState { NotStarted, Resident, Finished }
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Held {
    pub warp: u32,
    /// The lanes that `stop` chose, or that fault.
    pub lanes: LaneMask,
    pub fault: Option<Fault>,
}
/// Lanes that are about to execute a trapped instruction together.
pub struct WarpView<'a> { _p: &'a () }
impl<'a> WarpView<'a> {
    pub fn block(&self) -> u64 { todo!() }
    pub fn warp(&self) -> u32 { todo!() }
    pub fn active(&self) -> LaneMask { todo!() }
    pub fn at(&self) -> CodePoint { todo!() }
    /// The number of frames, 1 in the kernel itself.
    pub fn depth(&self) -> usize { todo!() }
    pub fn thread(&self, lane: usize) -> ThreadView<'a> { todo!() }
}
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ThreadState { Ready, AtBarrier, AtWarpSync, Exited }
/// One thread, at rest. Frame 0 is the innermost; frames are real calls, not inlined ones.
pub struct ThreadView<'a> { _p: &'a () }
impl ThreadView<'_> {
    pub fn id(&self) -> ThreadId { todo!() }
    pub fn launch(&self) -> &Launch { todo!() }
    pub fn program(&self) -> &Arc<Program> { todo!() }
    pub fn state(&self) -> ThreadState { todo!() }
    /// The next instruction (or the one it waits at), then each call in progress. Empty once exited.
    pub fn stack(&self) -> Vec<CodePoint> { todo!() }
    /// The register's bits, zero-extended; a predicate is 0 or 1.
    pub fn register(&self, frame: usize, name: &str) -> Option<u64> { todo!() }
    /// The generic address of a PTX variable as that frame sees it: its `__local_depot`, a kernel or
    /// function parameter, `func_retval0`, a call's `retval0`, or a shared, global or constant variable.
    pub fn address_of(&self, frame: usize, symbol: &str) -> Option<Address> { todo!() }
    /// Like `cvta`. An address that is generic already is unchanged.
    pub fn to_generic(&self, space: Space, address: u64) -> Address { todo!() }
    pub fn space_of(&self, address: Address) -> Space { todo!() }
    pub fn read(&self, address: Address, into: &mut [u8]) -> Result<(), Miss> { todo!() }
}
