//! What the OMPD library may ask of us.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use ompd::abi::{self, Address, Callbacks, Context, CudaThread, Rc, Sizes};

/// An address space. A thread is whatever number [`Target::thread`] gave, or 0 for any.
pub(super) trait Target {
    fn symbol(&self, thread: usize, name: &str) -> Option<u64>;
    fn read(&self, thread: usize, address: u64, into: &mut [u8]) -> bool;
    fn thread(&self, _id: &CudaThread) -> Option<usize> {
        None
    }
}

/// A context points to one of these, which outlives its handles.
pub(super) type Owner<'a> = Box<dyn Target + 'a>;

/// Each block starts with its size, padded to the alignment that `malloc` would give.
type Header = u128;

fn outcome(is_done: bool, failure: Rc) -> Rc {
    if is_done { Rc::OK } else { failure }
}

unsafe extern "C" fn allocate(size: u64, block: *mut *mut c_void) -> Rc {
    let count = 1 + (size as usize).div_ceil(size_of::<Header>());
    let start = Box::into_raw(vec![count as Header; count].into_boxed_slice()).cast::<Header>();
    // SAFETY: there is at least the header, and the library gives a place for the result.
    unsafe { *block = start.add(1).cast() };
    Rc::OK
}

/// # Safety
/// The block came from `allocate`, and isn't used again.
pub(super) unsafe extern "C" fn free(block: *mut c_void) -> Rc {
    // SAFETY: the caller's promise.
    unsafe {
        let start = block.cast::<Header>().sub(1);
        drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(start, *start as usize)));
    }
    Rc::OK
}

unsafe extern "C" fn sizes(_: Context, sizes: *mut Sizes) -> Rc {
    // SAFETY: the library gives a place for the result.
    unsafe { *sizes = Sizes::LP64 };
    Rc::OK
}

unsafe extern "C" fn look_up(
    space: Context,
    thread: Context,
    name: *const c_char,
    found: *mut Address,
    _file: *const c_char,
) -> Rc {
    // SAFETY: the context is an `Owner`, and the library gives a string and a place for the result.
    let (target, name, found) = unsafe { (&*space.cast::<Owner>(), CStr::from_ptr(name), &mut *found) };
    let address = target.symbol(thread.addr(), &name.to_string_lossy());
    outcome(
        address.map(|address| *found = Address { segment: abi::SEGMENT_NONE, address }).is_some(),
        Rc::ERROR,
    )
}

unsafe extern "C" fn read(
    space: Context,
    thread: Context,
    at: *const Address,
    size: u64,
    into: *mut c_void,
) -> Rc {
    // SAFETY: the context is an `Owner`, and the library gives an address and a buffer of that size.
    let (target, at, into) =
        unsafe { (&*space.cast::<Owner>(), *at, std::slice::from_raw_parts_mut(into.cast(), size as usize)) };
    outcome(target.read(thread.addr(), at.address, into), Rc::DEVICE_READ_ERROR)
}

unsafe extern "C" fn find_thread(
    space: Context,
    kind: u64,
    size: u64,
    id: *const c_void,
    found: *mut Context,
) -> Rc {
    if (kind, size as usize) != (abi::THREAD_ID_CUDA, size_of::<CudaThread>()) {
        return Rc::UNSUPPORTED;
    }
    // SAFETY: the context is an `Owner`, and the library gives such an id and a place for the result.
    let (target, id, found) =
        unsafe { (&*space.cast::<Owner>(), id.cast::<CudaThread>().read_unaligned(), &mut *found) };
    let thread = target.thread(&id).map(std::ptr::without_provenance_mut);
    outcome(thread.map(|thread| *found = thread).is_some(), Rc::UNAVAILABLE)
}

pub(super) fn initialize() -> Rc {
    static RESULT: OnceLock<Rc> = OnceLock::new();
    let callbacks = Callbacks {
        alloc_memory: Some(allocate),
        free_memory: Some(free),
        sizeof_type: Some(sizes),
        symbol_addr_lookup: Some(look_up),
        read_memory: Some(read),
        get_thread_context_for_thread_id: Some(find_thread),
        ..Callbacks::default()
    };
    // SAFETY: these behave as the standard says.
    *RESULT.get_or_init(|| unsafe { ompd::ompd_initialize(abi::API_VERSION, &callbacks) })
}
