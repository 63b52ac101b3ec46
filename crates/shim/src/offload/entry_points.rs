//! The functions of libgomp that the compiler calls for constructs. Each passes its call on.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use protocol::CallSite;

use super::clauses::{Dialect, Item};
use super::{enter, enter_at, fallback};
use crate::loader::objects;
use crate::{call_site, state, stdio};

/// The device, or for OpenACC the flags, of a construct whose `if` clause is false.
const HOST: i32 = -2;
const NVPTX: i32 = 5;
const NO_WAIT: u32 = 1;
const EXIT_DATA: u32 = 2;
const ENTER_DATA: &str = "target enter data";

/// The compiler's arrays. They last as long as the call that they came with, and libgomp may change them.
#[derive(Clone, Copy)]
pub struct Clauses {
    count: usize,
    hosts: *mut u64,
    sizes: *mut u64,
    pub kinds: *mut u16,
}

impl Clauses {
    pub fn items(self) -> Vec<Item> {
        // SAFETY: each array has `count` elements, and the call is still going on.
        let item = |at| unsafe {
            Item { host: *self.hosts.add(at), size: *self.sizes.add(at), kind: *self.kinds.add(at) }
        };
        (0..self.count).map(item).collect()
    }
}

fn find(name: &CStr) -> usize {
    // SAFETY: the name is a C string.
    let mut address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    if address.is_null() {
        // A library that was opened privately has brought libgomp with it.
        let mut paths = Vec::new();
        objects::for_each(|it| paths.extend(it.soname().starts_with(b"libgomp").then(|| it.path())));
        let paths = paths.into_iter().filter_map(|path| CString::new(path.into_os_string().into_vec()).ok());
        // SAFETY: nothing new is loaded, and the handle is never closed.
        let lookup = |path: CString| unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            (!library.is_null()).then(|| libc::dlsym(library, name.as_ptr())).filter(|it| !it.is_null())
        };
        address = paths.into_iter().find_map(lookup).unwrap_or_else(|| {
            stdio::die(&format!("the program calls {}, but has not loaded libgomp", name.to_string_lossy()))
        });
    }
    address.expose_provenance()
}

/// Calls libgomp's function of that name.
macro_rules! libgomp {
    ($name:literal as $signature:ty, $($argument:expr),* $(,)?) => {{
        static ADDRESS: OnceLock<usize> = OnceLock::new();
        // Finding it may wait for the loader's lock, so it must not happen inside `get_or_init`.
        let address = ADDRESS.get().copied().unwrap_or_else(|| find($name));
        let address = std::ptr::with_exposed_provenance::<c_void>(*ADDRESS.get_or_init(|| address));
        // SAFETY: the signature is libgomp's ABI, and the arguments are as good as the program's own.
        unsafe { std::mem::transmute::<*const c_void, $signature>(address)($($argument),*) }
    }};
}

type DataStart = unsafe extern "C" fn(i32, usize, *mut u64, *mut u64, *mut u16);
type EnterExit = unsafe extern "C" fn(i32, usize, *mut u64, *mut u64, *mut u16, u32, u64);

/// Where libgomp has mapped a host address. None of its locks may be held.
pub fn device_address(dialect: Dialect, device: i32, host: u64) -> Option<u64> {
    const USE_DEVICE_POINTER_IF_PRESENT: u16 = 0x10;
    let (mut address, mut size, mut kind) = (host, 0, USE_DEVICE_POINTER_IF_PRESENT);
    if dialect == Dialect::OpenAcc {
        address = libgomp!(c"acc_deviceptr" as unsafe extern "C" fn(u64) -> u64, host);
    } else {
        libgomp!(c"GOMP_target_data_ext" as DataStart, device, 1, &mut address, &mut size, &mut kind);
        libgomp!(c"GOMP_target_end_data" as unsafe extern "C" fn(),);
    }
    (address != host && address != 0).then_some(address)
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_offload_register_ver(version: u32, host_table: u64, target: i32, code: u64) {
    if target == NVPTX {
        fallback::code_registered();
    }
    type Register = unsafe extern "C" fn(u32, u64, i32, u64);
    libgomp!(c"GOMP_offload_register_ver" as Register, version, host_table, target, code);
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_target_ext(
    device: i32,
    region: u64,
    count: usize,
    hosts: *mut u64,
    sizes: *mut u64,
    kinds: *mut u16,
    flags: u32,
    depend: u64,
    limits: u64,
) {
    type Target = unsafe extern "C" fn(i32, u64, usize, *mut u64, *mut u64, *mut u16, u32, u64, u64);
    let call = |kinds| {
        libgomp!(
            c"GOMP_target_ext" as Target,
            device,
            region,
            count,
            hosts,
            sizes,
            kinds,
            flags,
            depend,
            limits
        )
    };
    if !enter("target", Dialect::OpenMp, device, Clauses { count, hosts, sizes, kinds }, call) {
        fallback::ran_on_host("target", region, device != HOST, flags & NO_WAIT != 0);
    }
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_target_data_ext(
    device: i32,
    count: usize,
    hosts: *mut u64,
    sizes: *mut u64,
    kinds: *mut u16,
) {
    let call = |kinds| libgomp!(c"GOMP_target_data_ext" as DataStart, device, count, hosts, sizes, kinds);
    enter("target data", Dialect::OpenMp, device, Clauses { count, hosts, sizes, kinds }, call);
}

#[unsafe(no_mangle)]
extern "C" fn GOMP_target_enter_exit_data(
    device: i32,
    count: usize,
    hosts: *mut u64,
    sizes: *mut u64,
    kinds: *mut u16,
    flags: u32,
    depend: u64,
) {
    let call = |kinds| {
        libgomp!(
            c"GOMP_target_enter_exit_data" as EnterExit,
            device,
            count,
            hosts,
            sizes,
            kinds,
            flags,
            depend
        )
    };
    let clauses = Clauses { count, hosts, sizes, kinds };
    if flags & EXIT_DATA != 0 {
        call(kinds)
    } else if flags & NO_WAIT == 0 || depend == 0 {
        enter(ENTER_DATA, Dialect::OpenMp, device, clauses, call);
    } else if fallback::has_code() && state::lock().reports_errors() {
        Deferred { site: call_site::capture(ENTER_DATA), device, items: clauses.items() }.start(depend)
    } else {
        call(kinds)
    }
}

/// A `target enter data` with `nowait` and `depend`. libgomp would map its data in a task, unseen, so this is
/// a task of our own with the same dependences.
struct Deferred {
    site: CallSite,
    device: i32,
    items: Vec<Item>,
}

impl Deferred {
    fn start(self, depend: u64) {
        const HAS_DEPENDENCES: u32 = 8;
        type Body = extern "C" fn(&*mut Deferred);
        type Task = unsafe extern "C" fn(Body, &*mut Deferred, u64, i64, i64, bool, u32, u64, i32, u64);
        let (own, size) = (Box::into_raw(Box::new(self)), size_of::<usize>() as i64);
        libgomp!(
            c"GOMP_task" as Task,
            Deferred::run,
            &own,
            0,
            size,
            size,
            true,
            HAS_DEPENDENCES,
            depend,
            0,
            0
        );
    }

    extern "C" fn run(own: &*mut Deferred) {
        // SAFETY: it is the box that `start` gave up, and libgomp runs a task at most once.
        let Deferred { site, device, items } = *unsafe { Box::from_raw(*own) };
        let (mut hosts, mut sizes, mut kinds): (Vec<_>, Vec<_>, Vec<_>) =
            items.iter().map(|item| (item.host, item.size, item.kind)).collect();
        let (count, hosts, sizes, kinds) =
            (items.len(), hosts.as_mut_ptr(), sizes.as_mut_ptr(), kinds.as_mut_ptr());
        enter_at(site, Dialect::OpenMp, device, Clauses { count, hosts, sizes, kinds }, |kinds| {
            libgomp!(c"GOMP_target_enter_exit_data" as EnterExit, device, count, hosts, sizes, kinds, 0, 0)
        });
    }
}

#[unsafe(no_mangle)]
extern "C" fn GOACC_declare(flags: i32, count: usize, hosts: *mut u64, sizes: *mut u64, kinds: *mut u16) {
    let call = |kinds| libgomp!(c"GOACC_declare" as DataStart, flags, count, hosts, sizes, kinds);
    enter("acc declare", Dialect::OpenAcc, flags, Clauses { count, hosts, sizes, kinds }, call);
}

#[unsafe(no_mangle)]
extern "C" fn GOACC_data_start(flags: i32, count: usize, hosts: *mut u64, sizes: *mut u64, kinds: *mut u16) {
    let call = |kinds| libgomp!(c"GOACC_data_start" as DataStart, flags, count, hosts, sizes, kinds);
    enter("acc data", Dialect::OpenAcc, flags, Clauses { count, hosts, sizes, kinds }, call);
}

/// OpenACC's functions that map one range, with its kind.
macro_rules! mappers {
    ($($function:ident $name:literal $kind:literal,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $function(mut host: u64, mut size: u64) -> u64 {
            let (mut kind, mut address, arguments) = ($kind, 0, (host, size));
            let clauses = Clauses { count: 1, hosts: &mut host, sizes: &mut size, kinds: &mut kind };
            enter(stringify!($function), Dialect::OpenAcc, 0, clauses, |_| {
                address = libgomp!($name as unsafe extern "C" fn(u64, u64) -> u64, arguments.0, arguments.1);
            });
            address
        }
    )*};
}

mappers! {
    acc_create c"acc_create" 0,
    acc_copyin c"acc_copyin" 1,
}

/// Ends the program unless a construct's variable arguments are among those that are passed on.
fn require_passed_on(needed: usize, passed: usize) {
    if needed > passed {
        state::lock().fail("an OpenACC construct that waits for so many queues is not supported".to_owned());
    }
}

/// How many words describe a launch: tags, each with its operands, then a zero.
fn launch_words(words: &[u64]) -> usize {
    let mut at = 0;
    while let Some(tag) = words.get(at).map(|&word| word as u32).filter(|&tag| tag != 0) {
        at += 1 + match (tag >> 28, tag & 0xffff) {
            (1, dimensions) => dimensions.count_ones() as usize,
            (2, queue) => usize::from(queue == 0xffff),
            (_, waits) => waits as usize,
        };
    }
    at + 1
}

/// The variable arguments are all integers, which Linux passes as it does named ones. Those that the
/// caller didn't pass are read from its frame, and libgomp ignores them.
macro_rules! variadic {
    ($($word:ident)*) => {
        #[unsafe(no_mangle)]
        extern "C" fn GOACC_parallel_keyed(
            flags: i32, region: u64, count: usize, hosts: *mut u64, sizes: *mut u64, kinds: *mut u16,
            $($word: u64,)*
        ) {
            let words = [$($word),*];
            require_passed_on(launch_words(&words), words.len());
            type Parallel = unsafe extern "C" fn(i32, u64, usize, *mut u64, *mut u64, *mut u16, ...);
            let call = |kinds| {
                libgomp!(c"GOACC_parallel_keyed" as Parallel, flags, region, count, hosts, sizes, kinds, $($word),*)
            };
            if !enter("acc parallel", Dialect::OpenAcc, flags, Clauses { count, hosts, sizes, kinds }, call) {
                fallback::ran_on_host("acc parallel", region, flags != HOST, false);
            }
        }

        #[unsafe(no_mangle)]
        extern "C" fn GOACC_enter_data(
            flags: i32, count: usize, hosts: *mut u64, sizes: *mut u64, kinds: *mut u16, queue: i32,
            waits: i32, $($word: u64,)*
        ) {
            require_passed_on(usize::try_from(waits).unwrap_or(0), [$($word),*].len());
            type Enter = unsafe extern "C" fn(i32, usize, *mut u64, *mut u64, *mut u16, i32, i32, ...);
            let call = |kinds| {
                libgomp!(c"GOACC_enter_data" as Enter, flags, count, hosts, sizes, kinds, queue, waits, $($word),*)
            };
            enter("acc enter data", Dialect::OpenAcc, flags, Clauses { count, hosts, sizes, kinds }, call);
        }
    };
}

variadic!(a b c d e f g h i j k l m n o p q r s t u v w x y z aa ab ac ad ae af ag ah ai aj ak al am an);
