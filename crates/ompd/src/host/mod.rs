//! Recognises the host's libgomp, and finds a thread's state in it.
//!
//! A distribution's libgomp is stripped, so it has no symbols for its data. Its symbol versions give the
//! release, and the code of its `omp_get_*` functions confirms the layout and gives the addresses.

mod code;
mod pthreads;
mod versions;

use core::ffi::CStr;

use code::{Operand, operands};
use pthreads::ThreadList;

use crate::Result;
use crate::abi::{self, Address, Context, Rc};
use crate::layout::{Release, state, thread};
use crate::space::{Side, Space};
use crate::thread::Thread;
use crate::tool::{Memory, Tool};

#[derive(Clone, Copy)]
pub struct Host {
    pub release: &'static Release,
    /// Where the loader puts the distance from a thread pointer to `gomp_tls_data`.
    distance: Address,
    /// `None` before glibc 2.34.
    list: Option<ThreadList>,
}

/// Which of the global variables that a function refers to is meant.
#[derive(Clone, Copy)]
pub enum Which {
    /// The first from which it loads 32 bits.
    Int,
    /// One of the others, in the order of its code.
    Other(usize),
}

pub fn variable_in(memory: &Memory, function: &CStr, which: Which) -> Option<Address> {
    let mut found = operands(memory, memory.symbol(function)?.address).filter_map(|it| match (it, which) {
        (Operand::Int(address), Which::Int) | (Operand::Variable(address), Which::Other(_)) => Some(address),
        _ => None,
    });
    Some(memory.at(found.nth(if let Which::Other(index) = which { index } else { 0 })?, 0))
}

pub fn recognize(tool: Tool, context: Context) -> Result<Space> {
    let memory = Memory::new(tool, context, abi::SEGMENT_NONE)?;
    let space = || {
        // No other runtime has this symbol, and no program imports it.
        let release = versions::release(&memory, memory.symbol(c"GOMP_PLUGIN_malloc")?.address)?;
        let distance = variable_in(&memory, c"omp_get_level", Which::Other(0))?;
        let initial_icvs = variable_in(&memory, c"omp_get_max_threads", Which::Other(1))?;
        let host = Host { release, distance, list: ThreadList::find(&memory) };
        let space = Space { memory, layout: &release.layout, initial_icvs, side: Side::Host(host) };
        host.fits(&memory).then_some(space)
    };
    space().ok_or(Rc::INCOMPATIBLE)
}

impl Host {
    /// Whether libgomp's own code finds things where the layout says.
    fn fits(&self, memory: &Memory) -> bool {
        use Operand::{Field, ThreadLocal};
        let task = &self.release.layout.task;
        let expected: [(&CStr, &[Operand]); 6] = [
            (c"omp_get_level", &[ThreadLocal(thread::TS + state::LEVEL)]),
            (c"omp_get_active_level", &[ThreadLocal(thread::TS + state::ACTIVE_LEVEL)]),
            (c"omp_get_default_allocator", &[ThreadLocal(thread::TS + state::DEF_ALLOCATOR)]),
            (c"omp_get_team_num", &[ThreadLocal(thread::TEAM_NUM)]),
            (c"omp_get_max_threads", &[ThreadLocal(thread::TASK), Field(task.icv)]),
            (c"omp_in_final", &[ThreadLocal(thread::TASK), Field(task.final_task)]),
        ];
        expected.iter().all(|(function, fields)| {
            memory.symbol(function).is_some_and(|start| {
                let mut found = operands(memory, start.address);
                found.next() == Some(Operand::Variable(self.distance.address))
                    && found
                        .filter(|it| !matches!(it, Operand::Variable(_)))
                        .take(fields.len())
                        .eq(fields.iter().copied())
            })
        })
    }

    /// It is below the thread pointer. Until the loader has relocated libgomp, nothing is anywhere.
    fn distance(&self, memory: &Memory) -> Result<u64> {
        let distance = i64::from_le_bytes(memory.bytes(self.distance)?);
        if distance < 0 { Ok(distance.cast_unsigned()) } else { Err(Rc::UNAVAILABLE) }
    }

    /// Every thread of the process.
    pub fn threads(self, space: &Space) -> impl Iterator<Item = Thread> {
        let known = self.list.zip(self.distance(&space.memory).ok());
        known.into_iter().flat_map(move |(list, distance)| {
            list.threads(&space.memory)
                .map(move |pointer| Thread::new(*space, pointer.wrapping_add(distance)))
        })
    }

    pub fn thread(&self, space: &Space, kind: u64, id: &[u8]) -> Result<Thread> {
        let memory = &space.memory;
        let number = || match *id {
            [a, b, c, d] if kind == abi::THREAD_ID_LWP => Ok(u32::from_le_bytes([a, b, c, d]).into()),
            _ => id.try_into().map(u64::from_le_bytes).map_err(|_| Rc::BAD_INPUT),
        };
        let pointer = match kind {
            abi::THREAD_ID_PTHREAD => Some(number()?).filter(|&pointer| pthreads::is_thread(memory, pointer)),
            abi::THREAD_ID_LWP => {
                let (wanted, list) = (number()?, self.list.ok_or(Rc::UNSUPPORTED)?);
                list.threads(memory).find(|&pointer| list.lwp(memory, pointer) == Ok(wanted))
            }
            _ => return Err(Rc::UNSUPPORTED),
        };
        let pointer = pointer.ok_or(Rc::UNAVAILABLE)?;
        let thread = Thread::new(*space, pointer.wrapping_add(self.distance(memory)?));
        // The program's first thread is an OpenMP thread from the start. Another becomes one by using OpenMP.
        let is_first = self.list.is_none_or(|list| list.first_thread(memory) == Some(pointer));
        if is_first || thread.has_used_openmp()? { Ok(thread) } else { Err(Rc::UNAVAILABLE) }
    }

    pub fn write_id(&self, thread: &Thread, kind: u64, into: &mut [u8]) -> Result<()> {
        let memory = &thread.space.memory;
        let pointer = thread.address.wrapping_sub(self.distance(memory)?);
        let id = match (kind, into.len()) {
            (abi::THREAD_ID_PTHREAD, 8) => pointer,
            (abi::THREAD_ID_LWP, 4 | 8) => self.list.ok_or(Rc::UNSUPPORTED)?.lwp(memory, pointer)?,
            (abi::THREAD_ID_PTHREAD | abi::THREAD_ID_LWP, _) => return Err(Rc::BAD_INPUT),
            _ => return Err(Rc::UNSUPPORTED),
        };
        into.iter_mut().zip(id.to_le_bytes()).for_each(|(slot, byte)| *slot = byte);
        Ok(())
    }
}
