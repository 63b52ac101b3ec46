//! The process's standard streams, and its last words.

use std::io::Write;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
}

/// Writes kernels' output through C's streams, so that it keeps its place among the host's.
pub fn print(out: &[u8], errors: &[u8]) {
    // SAFETY: the C library sets these before any code of ours runs.
    let streams = unsafe { [(out, stdout), (errors, stderr)] };
    for (bytes, stream) in streams.into_iter().filter(|(bytes, _)| !bytes.is_empty()) {
        // SAFETY: the bytes are a live slice, and the standard streams are never freed.
        unsafe {
            libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), stream);
            libc::fflush(stream);
        }
    }
}

/// For a failure that the device can't be told of.
pub fn die(message: &str) -> ! {
    let _ = writeln!(std::io::stderr(), "warpstep: error: {message}");
    exit_failed()
}

/// The program's exit handlers don't run, since they may call CUDA.
pub fn exit_failed() -> ! {
    // SAFETY: the standard streams are never freed, and `_exit` has no conditions.
    unsafe {
        libc::fflush(stdout);
        libc::_exit(protocol::FAILURE_STATUS)
    }
}
