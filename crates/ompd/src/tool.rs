//! The debugger's callbacks, behind a safe interface.

use core::ffi::{CStr, c_char, c_void};
use core::{fmt, ptr};
use std::sync::{PoisonError, RwLock};

use crate::Result;
use crate::abi::{Address, Callbacks, Context, Rc, Sizes};

static TOOL: RwLock<Option<Tool>> = RwLock::new(None);

#[derive(Clone, Copy)]
pub struct Tool(Callbacks);

fn checked(rc: Rc, failure: Rc) -> Result<()> {
    if rc == Rc::OK { Ok(()) } else { Err(failure) }
}

impl Tool {
    /// # Safety
    /// The callbacks behave as the standard says.
    pub unsafe fn install(callbacks: Callbacks) -> Result<()> {
        let Callbacks { alloc_memory, free_memory, symbol_addr_lookup, read_memory, .. } = callbacks;
        alloc_memory.and(free_memory).and(symbol_addr_lookup).and(read_memory).ok_or(Rc::BAD_INPUT)?;
        *TOOL.write().unwrap_or_else(PoisonError::into_inner) = Some(Tool(callbacks));
        Ok(())
    }

    pub fn remove() -> Option<Tool> {
        TOOL.write().unwrap_or_else(PoisonError::into_inner).take()
    }

    pub fn current() -> Result<Tool> {
        TOOL.read().unwrap_or_else(PoisonError::into_inner).ok_or(Rc::CALLBACK_ERROR)
    }

    pub fn allocate(&self, size: usize) -> Result<*mut u8> {
        let (allocate, mut block) = (self.0.alloc_memory.ok_or(Rc::CALLBACK_ERROR)?, ptr::null_mut());
        // SAFETY: `install`'s promise.
        checked(unsafe { allocate(size as u64, &mut block) }, Rc::NOMEM)?;
        if block.is_null() { Err(Rc::NOMEM) } else { Ok(block.cast()) }
    }

    /// # Safety
    /// The block came from [`Tool::allocate`], and isn't used again.
    pub unsafe fn free(&self, block: *mut c_void) -> Result<()> {
        // SAFETY: the caller's promise.
        checked(unsafe { self.0.free_memory.ok_or(Rc::CALLBACK_ERROR)?(block) }, Rc::CALLBACK_ERROR)
    }

    /// A string for the debugger to own. `write` is called twice, first to measure.
    pub fn string(&self, write: impl Fn(&mut Text) -> Result<()>) -> Result<*const c_char> {
        self.text_after(0, write).map(|(block, _)| block.cast_const().cast())
    }

    /// A null-terminated vector of at most `most` strings, in one block. `write` ends each with a NUL.
    pub fn strings(
        &self,
        most: usize,
        write: impl Fn(&mut Text) -> Result<()>,
    ) -> Result<*const *const c_char> {
        let (block, text) = self.text_after((most + 1) * size_of::<*const c_char>(), write)?;
        let mut strings =
            text.split(|&byte| byte == 0).take_while(|string| !string.is_empty()).take(most).fuse();
        for index in 0..=most {
            let string = strings.next().map_or(ptr::null(), <[u8]>::as_ptr);
            // SAFETY: the block starts with room for this many pointers.
            unsafe { block.cast::<*const u8>().add(index).write_unaligned(string) };
        }
        Ok(block.cast_const().cast())
    }

    /// A block with `gap` bytes, a text and a NUL.
    fn text_after(&self, gap: usize, write: impl Fn(&mut Text) -> Result<()>) -> Result<(*mut u8, &[u8])> {
        let mut measure = Text { into: &mut [], length: 0 };
        write(&mut measure)?;
        let size = gap + measure.length + 1;
        let block = self.allocate(size)?;
        // SAFETY: the block is ours, and has that size.
        let into = unsafe {
            block.write_bytes(0, size);
            core::slice::from_raw_parts_mut(block.add(gap), measure.length)
        };
        let mut text = Text { into, length: 0 };
        if let Err(rc) = write(&mut text) {
            // SAFETY: nobody else has seen the block.
            return unsafe { self.free(block.cast()) }.and(Err(rc));
        }
        Ok((block, text.into))
    }
}

/// Counts all that is written, and keeps what fits.
pub struct Text<'a> {
    into: &'a mut [u8],
    length: usize,
}

impl Text<'_> {
    pub fn push(&mut self, bytes: &[u8]) {
        self.into.iter_mut().skip(self.length).zip(bytes).for_each(|(slot, byte)| *slot = *byte);
        self.length += bytes.len();
    }

    pub fn number(&mut self, number: i64) {
        let _ = fmt::write(self, format_args!("{number}"));
    }
}

impl fmt::Write for Text<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// An address space as one of its threads sees it. Every target that we know is little-endian.
#[derive(Clone, Copy)]
pub struct Memory {
    pub tool: Tool,
    pub context: Context,
    thread: Context,
    /// That of the target's own pointers.
    segment: u64,
}

impl Memory {
    pub fn new(tool: Tool, context: Context, segment: u64) -> Result<Memory> {
        let mut sizes = Sizes::default();
        // SAFETY: `install`'s promise, as in the rest of this file.
        let is_told =
            tool.0.sizeof_type.is_some_and(|sizes_of| unsafe { sizes_of(context, &mut sizes) } == Rc::OK);
        if is_told && sizes != Sizes::LP64 {
            return Err(Rc::INCOMPATIBLE);
        }
        Ok(Memory { tool, context, thread: ptr::null_mut(), segment })
    }

    pub fn in_thread(self, kind: u64, id: &[u8]) -> Result<Memory> {
        let (find, mut thread) = (self.tool.0.get_thread_context_for_thread_id, ptr::null_mut());
        // SAFETY: as above.
        let rc = unsafe {
            find.ok_or(Rc::CALLBACK_ERROR)?(
                self.context,
                kind,
                id.len() as u64,
                id.as_ptr().cast(),
                &mut thread,
            )
        };
        checked(rc, Rc::UNAVAILABLE).map(|()| Memory { thread, ..self })
    }

    pub fn symbol(&self, name: &CStr) -> Option<Address> {
        let (look_up, mut found) = (self.tool.0.symbol_addr_lookup?, Address::default());
        // SAFETY: as above.
        let rc = unsafe { look_up(self.context, self.thread, name.as_ptr(), &mut found, ptr::null()) };
        (rc == Rc::OK).then_some(found)
    }

    /// The address `offset` bytes after one of the target's pointers.
    pub fn at(&self, pointer: u64, offset: u64) -> Address {
        Address { segment: self.segment, address: pointer.wrapping_add(offset) }
    }

    pub fn bytes<const N: usize>(&self, at: Address) -> Result<[u8; N]> {
        let (read, mut bytes) = (self.tool.0.read_memory.ok_or(Rc::CALLBACK_ERROR)?, [0; N]);
        // SAFETY: as above.
        let rc = unsafe { read(self.context, self.thread, &at, N as u64, bytes.as_mut_ptr().cast()) };
        checked(rc, Rc::DEVICE_READ_ERROR).map(|()| bytes)
    }

    pub fn byte(&self, pointer: u64, offset: u64) -> Result<u8> {
        self.bytes(self.at(pointer, offset)).map(u8::from_le_bytes)
    }

    pub fn word(&self, pointer: u64, offset: u64) -> Result<u32> {
        self.bytes(self.at(pointer, offset)).map(u32::from_le_bytes)
    }

    pub fn pointer(&self, pointer: u64, offset: u64) -> Result<u64> {
        self.bytes(self.at(pointer, offset)).map(u64::from_le_bytes)
    }

    pub fn has_string(&self, pointer: u64, wanted: &CStr) -> bool {
        (0..).zip(wanted.to_bytes_with_nul()).all(|(offset, &byte)| self.byte(pointer, offset) == Ok(byte))
    }
}
