//! glibc's list of threads, through the descriptions of its structures that it exports for `libthread_db`.
//!
//! On x86-64 a `pthread_t` is the thread pointer, from which thread-local data is found.

use core::ffi::CStr;

use crate::Result;
use crate::tool::Memory;

/// A list that is longer has a cycle.
const MOST_THREADS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct ThreadList {
    /// The heads of two circular lists: of threads whose stacks glibc made, and of the others.
    used: u64,
    user: u64,
    /// Offsets in `struct pthread`.
    link: u64,
    tid: u64,
}

/// The psABI has a thread's control block start with its own address.
pub fn is_thread(memory: &Memory, pointer: u64) -> bool {
    memory.pointer(pointer, 0) == Ok(pointer)
}

impl ThreadList {
    pub fn find(memory: &Memory) -> Option<ThreadList> {
        // A description is three words: bits, count and offset.
        let offset = |name: &CStr| memory.word(memory.symbol(name)?.address, 8).ok().map(u64::from);
        let loader = memory.pointer(memory.symbol(c"__nptl_rtld_global")?.address, 0).ok()?;
        Some(ThreadList {
            used: loader.wrapping_add(offset(c"_thread_db_rtld_global__dl_stack_used")?),
            user: loader.wrapping_add(offset(c"_thread_db_rtld_global__dl_stack_user")?),
            link: offset(c"_thread_db_pthread_list")?,
            tid: offset(c"_thread_db_pthread_tid")?,
        })
    }

    fn walk(self, memory: &Memory, head: u64) -> impl Iterator<Item = u64> {
        let next = move |&link: &u64| memory.pointer(link, 0).ok().filter(|&next| next != head && next != 0);
        core::iter::successors(next(&head), next).take(MOST_THREADS).map(move |at| at.wrapping_sub(self.link))
    }

    /// Their thread pointers.
    pub fn threads(self, memory: &Memory) -> impl Iterator<Item = u64> {
        self.walk(memory, self.user).chain(self.walk(memory, self.used))
    }

    /// The one that ran `main`. New threads go to the front.
    pub fn first_thread(self, memory: &Memory) -> Option<u64> {
        self.walk(memory, self.user).last()
    }

    /// The kernel's id for a thread.
    pub fn lwp(self, memory: &Memory, pointer: u64) -> Result<u64> {
        memory.word(pointer, self.tid).map(u64::from)
    }
}
