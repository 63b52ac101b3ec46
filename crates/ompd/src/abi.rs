//! The types of `omp-tools.h`, and the constants that the standard's additional definitions recommend.

use core::ffi::{c_char, c_int, c_void};

/// `ompd_rc_t`. No enum, since a callback may return any number.
#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rc(pub u32);

impl Rc {
    pub const OK: Rc = Rc(0);
    pub const UNAVAILABLE: Rc = Rc(1);
    pub const STALE_HANDLE: Rc = Rc(2);
    pub const BAD_INPUT: Rc = Rc(3);
    pub const ERROR: Rc = Rc(4);
    pub const UNSUPPORTED: Rc = Rc(5);
    pub const INCOMPATIBLE: Rc = Rc(7);
    pub const DEVICE_READ_ERROR: Rc = Rc(8);
    pub const NOMEM: Rc = Rc(10);
    pub const CALLBACK_ERROR: Rc = Rc(12);
}

/// `ompd_scope_t`
#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scope(pub u32);

impl Scope {
    pub const GLOBAL: Scope = Scope(1);
    pub const ADDRESS_SPACE: Scope = Scope(2);
    pub const THREAD: Scope = Scope(3);
    pub const PARALLEL: Scope = Scope(4);
    pub const IMPLICIT_TASK: Scope = Scope(5);
    pub const TASK: Scope = Scope(6);
}

/// OpenMP 5.1's.
pub const API_VERSION: i64 = 202011;
/// `ompt_state_undefined`, with which the enumeration of states starts.
pub const STATE_UNDEFINED: i64 = 0x102;

pub const DEVICE_KIND_CUDA: u64 = 2;

pub const THREAD_ID_PTHREAD: u64 = 0;
pub const THREAD_ID_LWP: u64 = 1;
pub const THREAD_ID_CUDA: u64 = 3;

pub const SEGMENT_NONE: u64 = 0;
pub const SEGMENT_CUDA_CODE: u64 = 1;
pub const SEGMENT_CUDA_GENERIC: u64 = 12;

/// `ompd_address_t`
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Address {
    pub segment: u64,
    pub address: u64,
}

/// `ompd_cudathread_coord_t`, the id of a thread on the device.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct CudaThread {
    pub device: u64,
    pub context: u64,
    pub warp_size: u64,
    pub grid: u64,
    pub grid_extent: [u64; 3],
    pub block_extent: [u64; 3],
    pub block: [u64; 3],
    pub thread: [u64; 3],
}

/// `ompd_device_type_sizes_t`
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sizes {
    pub char: u8,
    pub short: u8,
    pub int: u8,
    pub long: u8,
    pub long_long: u8,
    pub pointer: u8,
}

impl Sizes {
    pub const LP64: Sizes = Sizes { char: 1, short: 2, int: 4, long: 8, long_long: 8, pointer: 8 };
}

/// The debugger's own name for an address space or a thread.
pub type Context = *mut c_void;
/// The library's name for an address space, a thread, a parallel region or a task.
pub type Handle = *mut c_void;

type Access = unsafe extern "C" fn(Context, Context, *const Address, u64, *mut c_void) -> Rc;
type Convert = unsafe extern "C" fn(Context, *const c_void, u64, u64, *mut c_void) -> Rc;

/// `ompd_callbacks_t`
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Callbacks {
    pub alloc_memory: Option<unsafe extern "C" fn(u64, *mut *mut c_void) -> Rc>,
    pub free_memory: Option<unsafe extern "C" fn(*mut c_void) -> Rc>,
    pub print_string: Option<unsafe extern "C" fn(*const c_char, c_int) -> Rc>,
    pub sizeof_type: Option<unsafe extern "C" fn(Context, *mut Sizes) -> Rc>,
    pub symbol_addr_lookup:
        Option<unsafe extern "C" fn(Context, Context, *const c_char, *mut Address, *const c_char) -> Rc>,
    pub read_memory: Option<Access>,
    pub write_memory: Option<Access>,
    pub read_string: Option<Access>,
    pub device_to_host: Option<Convert>,
    pub host_to_device: Option<Convert>,
    pub get_thread_context_for_thread_id:
        Option<unsafe extern "C" fn(Context, u64, u64, *const c_void, *mut Context) -> Rc>,
}
