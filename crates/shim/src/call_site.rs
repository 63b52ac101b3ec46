//! The stack of an API call, as return addresses. The device turns them into lines if a finding needs them.

use std::ffi::{c_int, c_void};
use std::os::unix::ffi::OsStringExt;

use protocol::{CallSite, ScriptFrame};

use crate::loader::objects;
use crate::python;

/// Enough to get out of Thrust's layers when they aren't inlined.
const MAX_FRAMES: usize = 48;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void)
    -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// Gives `visit` the unwinder's frames, innermost first, for as long as it returns true. It allocates nothing.
fn unwind(mut visit: &mut dyn FnMut(*mut c_void) -> bool) {
    extern "C" fn call(frame: *mut c_void, visit: *mut c_void) -> c_int {
        // SAFETY: it is the reference below.
        c_int::from(!unsafe { (*visit.cast::<&mut dyn FnMut(*mut c_void) -> bool>())(frame) })
    }
    // SAFETY: `call` takes the pointer for what it is, and the closure outlives the walk.
    unsafe { _Unwind_Backtrace(call, (&raw mut visit).cast()) };
}

/// Return addresses, innermost first.
pub struct Stack([u64; MAX_FRAMES], usize);

impl Stack {
    pub fn here() -> Stack {
        let (mut addresses, mut count) = ([0; MAX_FRAMES], 0);
        unwind(&mut |frame| {
            // SAFETY: the unwinder passes a live frame.
            addresses[count] = unsafe { _Unwind_GetIP(frame) } as u64;
            count += 1;
            count < MAX_FRAMES
        });
        Stack(addresses, count)
    }

    pub fn addresses(&self) -> &[u64] {
        &self.0[..self.1]
    }
}

fn return_addresses() -> Vec<u64> {
    Stack::here().addresses().to_vec()
}

/// One call of a function. Its local variables lie between the end of the frame before it and its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    function: u64,
    pub end: u64,
}

/// All of this thread's, innermost first.
pub fn frames() -> Vec<Frame> {
    let mut starts = Vec::new();
    unwind(&mut |frame| {
        // SAFETY: the unwinder passes a live frame.
        starts.push(unsafe { (_Unwind_GetRegionStart(frame) as u64, _Unwind_GetCFA(frame) as u64) });
        true
    });
    starts.windows(2).map(|pair| Frame { function: pair[0].0, end: pair[1].1 }).collect()
}

/// The return addresses outside this library, innermost first.
pub fn callers() -> Vec<u64> {
    let mut addresses = return_addresses();
    objects::for_each(|object| addresses.retain(|&address| !object.is_ours() || !object.contains(address)));
    addresses
}

/// The frames outside this library.
pub fn capture(function: &str) -> CallSite {
    of(function, return_addresses(), python::frames::capture())
}

/// The same, of a stack that was taken earlier.
pub fn of(function: &str, mut addresses: Vec<u64>, script: Vec<ScriptFrame>) -> CallSite {
    if let Some(interpreter) = python::frames::interpreter().filter(|_| !script.is_empty()) {
        objects::for_each(|object| {
            let first = addresses.iter().position(|&address| object.contains(address));
            addresses.truncate(first.filter(|_| object.contains(interpreter)).unwrap_or(usize::MAX));
        });
    }
    let (mut binaries, mut frames) = (Vec::new(), vec![None; addresses.len()]);
    objects::for_each(|object| {
        if object.is_ours() || !addresses.iter().any(|&address| object.contains(address)) {
            return;
        }
        for (frame, &address) in frames.iter_mut().zip(&addresses) {
            if object.contains(address) {
                *frame = Some((binaries.len(), address - object.bias));
            }
        }
        binaries.push(object.path().into_os_string().into_vec());
    });
    CallSite {
        function: function.to_owned(),
        binaries,
        frames: frames.into_iter().flatten().collect(),
        script,
    }
}
