//! Finds the file that a source string was read from, so that reports and the debugger use its name.
//!
//! The C library's `open` and `fopen` pass through here, and the latest paths are kept. Any code may call
//! those, even an allocator or a signal handler, so noting a path takes no lock and no allocation.

use std::ffi::{CStr, OsString, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use crate::ffi::{Pointer, Text};

const PATHS_KEPT: usize = 128;
const PATH_BYTES: usize = 512;
/// An interpreter opens hundreds of these between a kernel's file and its first OpenCL call.
const IGNORED_ENDS: [&[u8]; 3] = [b".py", b".pyc", b".so"];
const IGNORED_STARTS: [&[u8]; 3] = [b"/proc/", b"/sys/", b"/dev/"];
/// PyOpenCL appends one declaration to each source, which moves no line.
const PYOPENCL_TAIL: &[u8] = b"__constant int pyopencl_defeat_cache_";

/// Each ends with a NUL. A race may tear one, which then fails to match.
static PATHS: [[AtomicU8; PATH_BYTES]; PATHS_KEPT] =
    [const { [const { AtomicU8::new(0) }; PATH_BYTES] }; PATHS_KEPT];
static COUNT: AtomicUsize = AtomicUsize::new(0);

fn note(path: Text) {
    let Ok(path) = path.c_str().map(CStr::to_bytes) else { return };
    let is_ignored = IGNORED_ENDS.iter().any(|end| path.ends_with(end))
        || IGNORED_STARTS.iter().any(|start| path.starts_with(start));
    if !is_ignored && path.len() < PATH_BYTES {
        let slot = &PATHS[COUNT.fetch_add(1, Relaxed) % PATHS_KEPT];
        slot.iter().zip(path.iter().chain(&[0])).for_each(|(kept, &byte)| kept.store(byte, Relaxed));
    }
}

/// Defines a function that calls the next one of its name, and notes the path if the file could be opened.
/// One that is being created may be a scratch copy, which will be gone when a report needs it.
macro_rules! watch {
    ($([$($name:ident),+] $parameters:tt -> $result:ty, $is_open:expr;)*) => {$($(
        watch!(@one $name $parameters -> $result, $is_open);
    )+)*};
    (@one $name:ident ($($argument:ident: $type:ty),*) -> $result:ty, $is_open:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(path: Text, $($argument: $type),*) -> $result {
            static NEXT: AtomicUsize = AtomicUsize::new(0);
            if NEXT.load(Relaxed) == 0 {
                let name = concat!(stringify!($name), "\0");
                // SAFETY: the name ends with a NUL.
                let next = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) };
                NEXT.store(next.expose_provenance(), Relaxed);
            }
            let next = std::ptr::with_exposed_provenance::<()>(NEXT.load(Relaxed));
            // SAFETY: the C library has this function. Linux passes variadic integers like any others.
            let next: extern "C" fn(Text, $($type),*) -> $result = unsafe { std::mem::transmute(next) };
            let result = next(path, $($argument),*);
            if $is_open(result) {
                note(path);
            }
            result
        }
    };
}

watch! {
    [open, open64](flags: c_int, mode: libc::mode_t) -> c_int, |descriptor| descriptor >= 0 && flags & libc::O_CREAT == 0;
    [fopen, fopen64](mode: Text) -> Pointer, |stream| stream != Pointer::NULL;
}

/// What doesn't change a text's lines: carriage returns, a byte-order mark, and blanks at the end.
fn essence(text: &[u8]) -> Vec<u8> {
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    let end =
        text.iter().rposition(|byte| *byte != 0 && !byte.is_ascii_whitespace()).map_or(0, |last| last + 1);
    text[..end].iter().copied().filter(|&byte| byte != b'\r').collect()
}

/// The file with this content that the program opened last.
pub fn file_holding(source: &[u8]) -> Option<PathBuf> {
    let mut wanted = essence(source);
    let last_line = wanted.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    if wanted[last_line..].starts_with(PYOPENCL_TAIL) {
        wanted = essence(&wanted[..last_line]);
    }
    let count = COUNT.load(Relaxed);
    let path = |number: usize| {
        let bytes =
            PATHS[number % PATHS_KEPT].iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0);
        PathBuf::from(OsString::from_vec(bytes.collect()))
    };
    // Reading a candidate notes it again, so all are taken first.
    let paths: Vec<PathBuf> = (count.saturating_sub(PATHS_KEPT)..count).rev().map(path).collect();
    let sizes = wanted.len() as u64..=wanted.len() as u64 * 2 + 4096;
    let holds = |path: &&PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && sizes.contains(&file.len()))
            && std::fs::read(path).is_ok_and(|text| essence(&text) == wanted)
    };
    std::path::absolute(paths.iter().filter(|_| !wanted.is_empty()).find(holds)?).ok()
}
