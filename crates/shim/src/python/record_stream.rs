//! Which streams PyTorch's cache would count a tensor as used in, so that a missing `record_stream` is found.
//!
//! With the cache off its `recordStream` does nothing, and ours takes its place. That is where `Tensor.record_stream`,
//! autograd and `torch.distributed` all end up.

use std::ffi::c_void;
use std::sync::OnceLock;

use protocol::{QueueId, Request};

use crate::ffi::{Handle, host_memory};
use crate::loader::{elf, jump};
use crate::records::contexts;
use crate::records::tensors::Tensor;
use crate::state::{self, State};

const CURRENT_STREAM: &[u8] = b"_ZN3c104cuda20getCurrentCUDAStreamEa";
const HANDLE_OF_STREAM: &[u8] = b"_ZNK3c104cuda10CUDAStream6streamEv";
/// The native allocator's, and the one for any accelerator, which may have that one inlined.
const RECORD_STREAM: [&[u8]; 2] = [
    b"_ZN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator12recordStreamERKNS_7DataPtrENS0_10CUDAStreamE",
    b"_ZN3c104cuda20CUDACachingAllocator13CUDAAllocator12recordStreamERKNS_7DataPtrENS_6StreamE",
];

/// `c10::Stream`, which is all that a `c10::cuda::CUDAStream` holds.
#[derive(Clone, Copy)]
#[repr(C)] // PyTorch's.
struct Stream {
    device_type: i8,
    device: i8,
    id: i64,
}

struct Library {
    current_stream: extern "C" fn(device: i8) -> Stream,
    handle_of: extern "C" fn(&Stream) -> Handle,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

/// `file` is `libc10_cuda.so`, which is loaded at `bias`. Without its symbols no stream is followed.
pub fn install(file: &[u8], bias: u64) -> Option<()> {
    let functions = elf::all_functions(file)?;
    let find = |wanted: &[u8]| Some(bias + functions.iter().find(|(_, name)| *name == wanted)?.0);
    let [current_stream, handle_of] = [find(CURRENT_STREAM)?, find(HANDLE_OF_STREAM)?].map(host_memory);
    let jumps = [find(RECORD_STREAM[0])?, find(RECORD_STREAM[1])?].map(|at| (at, record as *const () as u64));
    // SAFETY: functions start 16 bytes apart at least, and no thread has a tensor to record yet.
    unsafe { jump::write(&jumps) }.ok()?;
    // SAFETY: the mangled names give the parameters, and `c10/cuda/CUDAStream.h` the results.
    let library = unsafe {
        Library {
            current_stream: std::mem::transmute::<*mut u8, extern "C" fn(i8) -> Stream>(current_stream),
            handle_of: std::mem::transmute::<*mut u8, extern "C" fn(&Stream) -> Handle>(handle_of),
        }
    };
    LIBRARY.set(library).ok()
}

/// PyTorch's default stream is the legacy one.
fn queue_of(state: &State, stream: Handle, context: Handle) -> QueueId {
    QueueId(if state.streams.contains_key(&stream) { stream.0 } else { context.0 })
}

/// A `c10::DataPtr` starts with its address.
extern "C" fn record(_allocator: *const c_void, address: &u64, stream: Stream) {
    let Some(library) = LIBRARY.get() else { return };
    let (handle, mut state) = ((library.handle_of)(&stream), state::lock());
    let queue = queue_of(&state, handle, contexts::primary(stream.device.cast_unsigned()));
    if let Some(tensor) = state.tensors.live.get_mut(address).filter(|it| !it.recorded.contains(&queue)) {
        tensor.recorded.push(queue);
    }
}

/// The stream that a new tensor belongs to. PyTorch may call the runtime for it, so the caller must not hold the state.
pub fn current() -> Handle {
    let Some(library) = LIBRARY.get() else { return Handle::NULL };
    let state = state::lock();
    if state.streams.is_empty() {
        return Handle::NULL;
    }
    let device = state.current_device().cast_signed();
    drop(state);
    (library.handle_of)(&(library.current_stream)(device))
}

/// A graph's tensors have a pool of their own.
fn is_followed(state: &State, tensor: &Tensor) -> bool {
    LIBRARY.get().is_some() && !state.streams.is_empty() && tensor.capture.is_none()
}

pub fn allocated(state: &mut State, address: u64, tensor: &Tensor) {
    if is_followed(state, tensor) {
        let queue = queue_of(state, tensor.stream, tensor.context);
        state.post(tensor.context, Request::TakenFromCache { address, queue });
    }
}

pub fn freed(state: &mut State, address: u64, tensor: &Tensor) {
    if is_followed(state, tensor) {
        let queue = queue_of(state, tensor.stream, tensor.context);
        state.post(tensor.context, Request::Cached { address, queue, recorded: tensor.recorded.clone() });
    }
}
