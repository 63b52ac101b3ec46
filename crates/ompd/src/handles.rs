//! Handles: our values in the debugger's memory. Each is whole in itself, so they can be released in any order.

use crate::Result;
use crate::abi::{Handle, Rc};
use crate::region::Region;
use crate::space::Space;
use crate::task::Task;
use crate::thread::Thread;
use crate::tool::Tool;

pub trait Entity: Copy {
    /// Starts its handles, so that one of another kind is refused.
    const TAG: [u8; 8];
}

impl Entity for Space {
    const TAG: [u8; 8] = *b"ompd:spc";
}

impl Entity for Thread {
    const TAG: [u8; 8] = *b"ompd:thr";
}

impl Entity for Region {
    const TAG: [u8; 8] = *b"ompd:par";
}

impl Entity for Task {
    const TAG: [u8; 8] = *b"ompd:tsk";
}

#[repr(C)]
struct Tagged<T>([u8; 8], T);

/// Where the debugger wants a result. It is checked before the result is made, so that nothing leaks.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> From<&mut T> for Out<T> {
    fn from(place: &mut T) -> Out<T> {
        Out(place)
    }
}

impl<T> Out<T> {
    pub(crate) fn check(&self) -> Result<()> {
        if self.0.is_null() { Err(Rc::BAD_INPUT) } else { Ok(()) }
    }

    /// # Safety
    /// The pointer is null, or good for a write.
    pub(crate) unsafe fn set(&self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        self.check()?;
        // SAFETY: the caller's promise.
        make().map(|value| unsafe { self.0.write_unaligned(value) })
    }
}

pub fn create<T: Entity>(entity: T) -> Result<Handle> {
    let block = Tool::current()?.allocate(size_of::<Tagged<T>>())?;
    // SAFETY: the block has that size.
    unsafe { block.cast::<Tagged<T>>().write_unaligned(Tagged(T::TAG, entity)) };
    Ok(block.cast())
}

/// # Safety
/// The handle is null, or one of any kind from [`create`].
pub unsafe fn open<T: Entity>(handle: Handle) -> Result<T> {
    // SAFETY: every handle starts with a tag.
    if handle.is_null() || unsafe { handle.cast::<[u8; 8]>().read() } != T::TAG {
        return Err(Rc::STALE_HANDLE);
    }
    Tool::current()?;
    // SAFETY: the tag says what follows.
    Ok(unsafe { handle.cast::<Tagged<T>>().read_unaligned() }.1)
}

/// # Safety
/// As for [`open`].
pub unsafe fn release<T: Entity>(handle: Handle) -> Result<()> {
    // SAFETY: `open` shows that it is ours. Without its tag a second release is refused, while the memory lasts.
    unsafe {
        open::<T>(handle)?;
        handle.cast::<[u8; 8]>().write([0; 8]);
        Tool::current()?.free(handle)
    }
}
