//! Recognises the libgomp in nvptx code, and finds a thread's state in it.
//!
//! An OpenMP thread is a warp, numbered by `threadIdx.y`. Each block is a contention group of its own, whose
//! threads' states are in the array that the shared variable `nvptx_thrs` points to.

use core::mem::offset_of;

use crate::Result;
use crate::abi::{self, Address, Context, CudaThread, Rc};
use crate::layout::{NVPTX_12, pool, thread};
use crate::space::{Side, Space};
use crate::thread::Thread;
use crate::tool::{Memory, Tool};

const ID_SIZE: usize = size_of::<CudaThread>();
const THREAD_X: usize = offset_of!(CudaThread, thread);
const THREAD_Y: usize = THREAD_X + 8;
const BLOCK_HEIGHT: usize = offset_of!(CudaThread, block_extent) + 8;

#[derive(Clone, Copy)]
pub struct Block {
    /// That of any of its threads.
    id: [u8; ID_SIZE],
    /// `nvptx_thrs`
    pub threads: u64,
    /// `__gomp_team_num`
    pub team_number: Address,
}

pub fn recognize(tool: Tool, context: Context) -> Result<Space> {
    let memory = Memory::new(tool, context, abi::SEGMENT_CUDA_GENERIC)?;
    // GCC 12 added the first of these and GCC 13 the second, in the file that has the ICVs.
    let is_known =
        memory.symbol(c"gomp_nteams_var").is_some() && memory.symbol(c"gomp_default_icv_values").is_none();
    let initial_icvs = memory.symbol(c"gomp_global_icv").filter(|_| is_known).ok_or(Rc::INCOMPATIBLE)?;
    Ok(Space { memory, layout: &NVPTX_12, initial_icvs, side: Side::Device(None) })
}

fn check_id(kind: u64, size: usize) -> Result<()> {
    match (kind, size) {
        (abi::THREAD_ID_CUDA, ID_SIZE) => Ok(()),
        (abi::THREAD_ID_CUDA, _) => Err(Rc::BAD_INPUT),
        _ => Err(Rc::UNSUPPORTED),
    }
}

fn field(id: &[u8], offset: usize) -> u64 {
    id.get(offset..).and_then(<[u8]>::first_chunk).copied().map_or(0, u64::from_le_bytes)
}

pub fn thread(space: &Space, kind: u64, id: &[u8]) -> Result<Thread> {
    check_id(kind, id.len())?;
    let memory = space.memory.in_thread(kind, id)?;
    let shared = |name| memory.symbol(name).ok_or(Rc::UNAVAILABLE);
    let (warp, warps) = (field(id, THREAD_Y), field(id, BLOCK_HEIGHT));
    let threads = u64::from_le_bytes(memory.bytes(shared(c"nvptx_thrs")?)?);
    // The block's first warp sets all this up, and the pool last. OpenACC's kernels never do.
    let pool = if threads == 0 { 0 } else { memory.pointer(threads, thread::THREAD_POOL)? };
    if pool == 0 || warp >= warps {
        return Err(Rc::UNAVAILABLE);
    }
    let address = threads.wrapping_add(warp.wrapping_mul(thread::SIZE_ON_DEVICE));
    if u64::from(memory.word(pool, pool::THREADS_SIZE)?) != warps
        || memory.pointer(memory.pointer(pool, pool::THREADS)?, warp.wrapping_mul(8))? != address
    {
        return Err(Rc::INCOMPATIBLE);
    }
    let id = id.try_into().map_err(|_| Rc::BAD_INPUT)?;
    let block = Block { id, threads, team_number: shared(c"__gomp_team_num")? };
    Ok(Thread::new(Space { memory, side: Side::Device(Some(block)), ..*space }, address))
}

impl Block {
    /// That of the warp's first lane.
    pub fn write_id(&self, thread: &Thread, kind: u64, into: &mut [u8]) -> Result<()> {
        check_id(kind, into.len())?;
        let warp = thread.address.wrapping_sub(self.threads) / thread::SIZE_ON_DEVICE;
        let id =
            self.id.into_iter().take(THREAD_X).chain([0, warp, 0].into_iter().flat_map(u64::to_le_bytes));
        into.iter_mut().zip(id).for_each(|(slot, byte)| *slot = byte);
        Ok(())
    }
}
