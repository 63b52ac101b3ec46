//! The functions of `omp-tools.h`.

use core::ffi::{c_char, c_int, c_void};
use core::slice;

use crate::abi::{self, Address, Callbacks, Context, Handle, Rc, Scope};
pub use crate::handles::Out;
use crate::handles::{create, open, release};
use crate::icvs::{self, Fields, ICVS, Icv, Reader, Value};
use crate::region::Region;
use crate::space::{Side, Space};
use crate::task::Task;
use crate::thread::{STATES, Thread};
use crate::tool::{Memory, Tool};
use crate::{Result, device, host};

/// OpenMP 5.0's interface differs only in the names of some ICVs, and we have both.
const API_VERSIONS: [i64; 2] = [201811, abi::API_VERSION];
const VERSION: &str = concat!("warpstep ", env!("CARGO_PKG_VERSION"), ": OMPD 5.1 for GCC's libgomp\0");
/// No kind of thread id is larger.
const MOST_ID_BYTES: u64 = 1024;

/// The body of each gives a `Result`, and may rely on the standard's rules for its arguments.
macro_rules! export {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(
        /// # Safety
        /// The arguments are as OpenMP 5.1 requires, but that any pointer may be null.
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::redundant_closure_call)]
        pub unsafe extern "C" fn $name($($parameter: $type),*) -> Rc {
            // SAFETY: the caller's promise.
            (|| -> Result<()> { unsafe { $body } })().err().unwrap_or(Rc::OK)
        }
    )*};
}

fn string(text: &str) -> Result<*const c_char> {
    Tool::current()?.string(|into| {
        into.push(text.as_bytes());
        Ok(())
    })
}

fn id_length(id: *const c_void, size: u64) -> Result<usize> {
    if id.is_null() || size > MOST_ID_BYTES { Err(Rc::BAD_INPUT) } else { Ok(size as usize) }
}

fn order<K: Ord>(first: K, second: K) -> Result<c_int> {
    Ok(first.cmp(&second) as c_int)
}

/// # Safety
/// As for [`open`].
unsafe fn read_icv(handle: Handle, scope: Scope, id: u64) -> Result<(Memory, Value)> {
    if handle.is_null() {
        return Err(Rc::STALE_HANDLE);
    }
    let icv = Some(Icv::with_id(id)?).filter(|icv| icv.is_in(scope)).ok_or(Rc::BAD_INPUT)?;
    let of_task = |task: &Task| task.region.space().memory;
    // SAFETY: the caller's promise.
    unsafe {
        match icv.reader {
            Reader::Space(read) => open(handle).and_then(|it: Space| Ok((it.memory, read(&it)?))),
            Reader::Thread(read) => open(handle).and_then(|it: Thread| Ok((it.space.memory, read(&it)?))),
            Reader::Region(read) => open(handle).and_then(|it: Region| Ok((it.space().memory, read(&it)?))),
            Reader::Task(read) => open(handle).and_then(|it| Ok((of_task(&it), read(&it)?))),
            Reader::Inherited(read) => {
                open(handle).and_then(|it| Ok((of_task(&it), read(&Fields(&of_task(&it), it.icvs()))?)))
            }
        }
    }
}

export! {
    fn ompd_initialize(api_version: i64, callbacks: *const Callbacks) {
        let callbacks = *callbacks.as_ref().ok_or(Rc::BAD_INPUT)?;
        if API_VERSIONS.contains(&api_version) { Tool::install(callbacks) } else { Err(Rc::UNSUPPORTED) }
    }
    fn ompd_get_api_version(version: Out<i64>) {
        version.set(|| Ok(abi::API_VERSION))
    }
    fn ompd_get_version_string(version: Out<*const c_char>) {
        version.set(|| Ok(VERSION.as_ptr().cast()))
    }
    fn ompd_finalize() {
        Tool::remove().map(drop).ok_or(Rc::UNSUPPORTED)
    }

    fn ompd_process_initialize(context: Context, process: Out<Handle>) {
        let context = Some(context).filter(|context| !context.is_null()).ok_or(Rc::BAD_INPUT)?;
        process.set(|| create(host::recognize(Tool::current()?, context)?))
    }
    // The context says which device is meant, so its id isn't needed.
    fn ompd_device_initialize(
        process: Handle, context: Context, kind: u64, _size: u64, _id: *mut c_void, device: Out<Handle>
    ) {
        let process: Space = open(process)?;
        device.set(|| match process.side {
            Side::Host(_) if kind != abi::DEVICE_KIND_CUDA => Err(Rc::UNSUPPORTED),
            Side::Host(_) if !context.is_null() => create(device::recognize(Tool::current()?, context)?),
            _ => Err(Rc::BAD_INPUT),
        })
    }
    fn ompd_rel_address_space_handle(space: Handle) {
        release::<Space>(space)
    }
    fn ompd_get_omp_version(space: Handle, version: Out<i64>) {
        let space: Space = open(space)?;
        version.set(|| Ok(space.layout.openmp))
    }
    fn ompd_get_omp_version_string(space: Handle, version: Out<*const c_char>) {
        let Space { memory, layout, .. } = open(space)?;
        version.set(|| memory.tool.string(|text| {
            text.push(b"libgomp of GCC ");
            text.number(layout.gcc);
            text.push(b", OpenMP ");
            text.number(layout.openmp);
            Ok(())
        }))
    }

    fn ompd_get_thread_in_parallel(region: Handle, number: c_int, thread: Out<Handle>) {
        let region: Region = open(region)?;
        thread.set(|| create(region.thread(number)?))
    }
    fn ompd_get_thread_handle(space: Handle, kind: u64, size: u64, id: *const c_void, thread: Out<Handle>) {
        let space: Space = open(space)?;
        let id = slice::from_raw_parts(id.cast(), id_length(id, size)?);
        thread.set(|| create(Thread::with_id(&space, kind, id)?))
    }
    fn ompd_rel_thread_handle(thread: Handle) {
        release::<Thread>(thread)
    }
    fn ompd_thread_handle_compare(first: Handle, second: Handle, result: Out<c_int>) {
        let (first, second): (Thread, Thread) = (open(first)?, open(second)?);
        result.set(|| order(first.space.key(first.address), second.space.key(second.address)))
    }
    fn ompd_get_thread_id(thread: Handle, kind: u64, size: u64, id: *mut c_void) {
        open::<Thread>(thread)?.write_id(kind, slice::from_raw_parts_mut(id.cast(), id_length(id, size)?))
    }

    fn ompd_get_curr_parallel_handle(thread: Handle, region: Out<Handle>) {
        let thread: Thread = open(thread)?;
        region.set(|| create(thread.region()?))
    }
    fn ompd_get_enclosing_parallel_handle(region: Handle, enclosing: Out<Handle>) {
        let region: Region = open(region)?;
        enclosing.set(|| create(region.enclosing()?))
    }
    fn ompd_get_task_parallel_handle(task: Handle, region: Out<Handle>) {
        let task: Task = open(task)?;
        region.set(|| create(task.region))
    }
    fn ompd_rel_parallel_handle(region: Handle) {
        release::<Region>(region)
    }
    fn ompd_parallel_handle_compare(first: Handle, second: Handle, result: Out<c_int>) {
        let (first, second): (Region, Region) = (open(first)?, open(second)?);
        let key = |region: Region| region.identity().map(|identity| region.space().key(identity));
        result.set(|| order(key(first)?, key(second)?))
    }

    fn ompd_get_curr_task_handle(thread: Handle, task: Out<Handle>) {
        let thread: Thread = open(thread)?;
        task.set(|| create(thread.task()?))
    }
    fn ompd_get_generating_task_handle(task: Handle, generating: Out<Handle>) {
        let task: Task = open(task)?;
        generating.set(|| create(task.generating()?))
    }
    fn ompd_get_scheduling_task_handle(task: Handle, scheduling: Out<Handle>) {
        let task: Task = open(task)?;
        scheduling.set(|| create(task.scheduling()?))
    }
    fn ompd_get_task_in_parallel(region: Handle, number: c_int, task: Out<Handle>) {
        let region: Region = open(region)?;
        task.set(|| create(region.task(number)?))
    }
    fn ompd_rel_task_handle(task: Handle) {
        release::<Task>(task)
    }
    fn ompd_task_handle_compare(first: Handle, second: Handle, result: Out<c_int>) {
        let (first, second): (Task, Task) = (open(first)?, open(second)?);
        let key = |task: Task| task.identity().map(|identity| task.region.space().key(identity));
        result.set(|| order(key(first)?, key(second)?))
    }
    fn ompd_get_task_function(task: Handle, entry: Out<Address>) {
        let task: Task = open(task)?;
        entry.set(|| task.function())
    }
    // libgomp records no frames.
    fn ompd_get_task_frame(task: Handle, exit: Out<c_void>, enter: Out<c_void>) {
        open::<Task>(task).and(exit.check()).and(enter.check()).and(Err(Rc::UNAVAILABLE))
    }

    fn ompd_enumerate_states(
        space: Handle, current: i64, next: Out<i64>, name: Out<*const c_char>, more: Out<i64>
    ) {
        open::<Space>(space).and(next.check()).and(more.check())?;
        let mut rest = STATES.iter().skip_while(|(state, _)| *state != current).skip(1);
        let &(state, text) = rest.next().ok_or(Rc::BAD_INPUT)?;
        name.set(|| string(text))?;
        next.set(|| Ok(state)).and(more.set(|| Ok(rest.next().is_some().into())))
    }
    fn ompd_get_state(thread: Handle, state: Out<i64>, wait_id: Out<u64>) {
        let thread: Thread = open(thread)?;
        state.set(|| thread.state())?;
        // The id is optional, and none of our states has one.
        wait_id.set(|| Ok(0)).or(Ok(()))
    }

    fn ompd_get_display_control_vars(space: Handle, variables: Out<*const *const c_char>) {
        let space: Space = open(space)?;
        variables.set(|| space.memory.tool.strings(ICVS.len(), |text| icvs::write_control_variables(&space, text)))
    }
    fn ompd_rel_display_control_vars(variables: *mut *const *const c_char) {
        let variables = variables.as_mut().filter(|vector| !vector.is_null()).ok_or(Rc::BAD_INPUT)?;
        Tool::current()?.free(core::mem::take(variables).cast_mut().cast())
    }
    fn ompd_enumerate_icvs(
        space: Handle, current: u64, next: Out<u64>, name: Out<*const c_char>, scope: Out<Scope>, more: Out<c_int>
    ) {
        open::<Space>(space).and(next.check()).and(scope.check()).and(more.check())?;
        let id = current.wrapping_add(1);
        let icv = Icv::with_id(id)?;
        name.set(|| string(icv.name))?;
        next.set(|| Ok(id)).and(scope.set(|| Ok(icv.scope()))).and(more.set(|| Ok((id < ICVS.len() as u64).into())))
    }
    fn ompd_get_icv_from_scope(handle: Handle, scope: Scope, id: u64, value: Out<i64>) {
        let (_, found) = read_icv(handle, scope, id)?;
        value.set(|| found.number())
    }
    fn ompd_get_icv_string_from_scope(handle: Handle, scope: Scope, id: u64, value: Out<*const c_char>) {
        let (memory, found) = read_icv(handle, scope, id)?;
        value.set(|| memory.tool.string(|text| found.write(&memory, text)))
    }
    // libgomp has no OMPT, so no tool has left data in it.
    fn ompd_get_tool_data(handle: Handle, _scope: Scope, value: Out<i64>, pointer: Out<Address>) {
        if handle.is_null() {
            return Err(Rc::STALE_HANDLE);
        }
        value.check().and(pointer.check()).and(Err(Rc::UNAVAILABLE))
    }
}
