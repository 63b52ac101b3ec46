//! Holds the process's other threads still for a moment.
//!
//! A signal would cut their sleeps short, and they may block it. So a helper process that shares our memory
//! stops them with `ptrace`, as a debugger would, and does the work.

use std::ffi::{CStr, c_int, c_void};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use rustix::fs::{Mode, OFlags, RawDir, SeekFrom};
use rustix::io::Errno;
use rustix::process::{PTracer, getpid, set_ptracer};

const STACK_BYTES: usize = 256 << 10;
/// For threads that start while the others are being stopped.
const SPARE_THREADS: usize = 1024;
/// A thread stops only once it has left the kernel, where it may be waiting for a disk.
const PATIENCE: Duration = Duration::from_secs(10);

type Work<'a> = dyn FnMut(&[(i32, c_int)]) + 'a;

/// Runs `work` while no other thread or signal handler does. It must neither allocate nor take a lock, as a
/// stopped thread may hold any. An error says why the threads couldn't be stopped: `work` has run all the same.
pub fn alone(work: &mut dyn FnMut()) -> io::Result<()> {
    among_stopped(&mut |_| work())
}

/// Gives `work` each of the other threads while they are all stopped, and are its to trace.
pub fn with_stopped(work: &mut dyn FnMut(i32)) -> io::Result<()> {
    among_stopped(&mut |stopped| stopped.iter().for_each(|&(thread, _)| work(thread)))
}

fn among_stopped(work: &mut Work) -> io::Result<()> {
    // SAFETY: all-zero is a valid set, and the mask is put back below.
    let mask = unsafe {
        let (mut all, mut old) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut old);
        old
    };
    let mut is_done = false;
    let result = stop_and_run(&mut |stopped| {
        work(stopped);
        is_done = true;
    });
    if !is_done {
        work(&[]);
    }
    // SAFETY: this is the mask that the thread had.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut()) };
    result
}

fn stop_and_run(work: &mut Work) -> io::Result<()> {
    let count = std::fs::read_dir("/proc/self/task")?.count();
    if count == 1 {
        work(&[]);
        return Ok(());
    }
    let mut helper = Helper {
        threads: rustix::fs::open("/proc/self/task", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?,
        caller: rustix::thread::gettid().as_raw_pid(),
        stopped: Vec::with_capacity(2 * count + SPARE_THREADS),
        work,
        result: Ok(()),
    };
    match helper.start() {
        // Yama lets only an ancestor attach, unless another process, or one of its ancestors, is named.
        Err(Errno::PERM) if set_ptracer(PTracer::ProcessID(getpid())).is_ok() => Ok(helper.start()?),
        result => Ok(result?),
    }
}

struct Helper<'a> {
    /// The folder that lists them.
    threads: OwnedFd,
    caller: i32,
    /// Each thread, and any signal that it was about to take.
    stopped: Vec<(i32, c_int)>,
    work: &'a mut Work<'a>,
    result: Result<(), Errno>,
}

fn last_error() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}

fn ptrace(request: libc::c_uint, thread: i32, signal: c_int) -> Result<(), Errno> {
    // SAFETY: none of the requests made here reads or writes through its arguments.
    if unsafe { libc::ptrace(request, thread, 0_usize, signal as usize) } == 0 {
        Ok(())
    } else {
        Err(last_error())
    }
}

impl Helper<'_> {
    fn start(&mut self) -> Result<(), Errno> {
        extern "C" fn run(helper: *mut c_void) -> c_int {
            // SAFETY: `start` passes itself, and its thread sleeps until this process has ended.
            let helper = unsafe { &mut *helper.cast::<Helper>() };
            helper.result = helper.stop_all().map(|()| (helper.work)(&helper.stopped));
            // One that has been killed meanwhile needs no letting go.
            helper
                .stopped
                .drain(..)
                .for_each(|(thread, signal)| _ = ptrace(libc::PTRACE_DETACH, thread, signal));
            0
        }
        let mut stack = MmapMut::map_anon(STACK_BYTES).map_err(|_| Errno::NOMEM)?;
        // With no signal for its end, the program's own waits don't see it.
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::CLONE_UNTRACED;
        self.result = Err(Errno::INTR);
        // SAFETY: it has a stack of its own. It borrows this thread's other state, while this thread sleeps.
        let child =
            unsafe { libc::clone(run, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut *self).cast()) };
        if child < 0 {
            return Err(last_error());
        }
        // SAFETY: no status is asked for.
        unsafe { libc::waitpid(child, std::ptr::null_mut(), libc::__WALL) };
        self.result
    }

    /// A thread that has yet to stop may start another, so this goes on until a listing has no new one.
    fn stop_all(&mut self) -> Result<(), Errno> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        loop {
            let known = self.stopped.len();
            rustix::fs::seek(&self.threads, SeekFrom::Start(0))?;
            let mut listing = RawDir::new(&self.threads, &mut buffer);
            while let Some(entry) = listing.next() {
                let Some(thread) = entry?.file_name().to_str().ok().and_then(|it| it.parse().ok()) else {
                    continue;
                };
                if thread == self.caller || self.stopped.iter().any(|&(other, _)| other == thread) {
                    continue;
                } else if self.stopped.len() == self.stopped.capacity() {
                    return Err(Errno::AGAIN);
                } else if let Some(signal) = self.stop(thread)? {
                    self.stopped.push((thread, signal));
                }
            }
            if self.stopped.len() == known {
                return Ok(());
            }
        }
    }

    /// Gives the signal that the thread was about to take, or 0. `None` means that it has ended.
    fn stop(&self, thread: i32) -> Result<Option<c_int>, Errno> {
        let seized =
            ptrace(libc::PTRACE_SEIZE, thread, 0).and_then(|()| ptrace(libc::PTRACE_INTERRUPT, thread, 0));
        let start = Instant::now();
        // A blocking wait would never return for a main thread that is ending before the others.
        loop {
            let mut status = 0;
            // SAFETY: the status is a live integer.
            if unsafe { libc::waitpid(thread, &mut status, libc::__WALL | libc::WNOHANG) } == thread {
                let signal = if status >> 16 == libc::PTRACE_EVENT_STOP { 0 } else { libc::WSTOPSIG(status) };
                return Ok(libc::WIFSTOPPED(status).then_some(signal));
            } else if self.has_ended(thread) {
                return Ok(None);
            } else if start.elapsed() > PATIENCE {
                return Err(Errno::TIMEDOUT);
            }
            seized?;
            std::thread::sleep(Duration::from_micros(20));
        }
    }

    fn has_ended(&self, thread: i32) -> bool {
        let (mut path, mut line) = ([0; 32], [0; 128]);
        let _ = write!(&mut path[..], "{thread}/stat");
        let path = CStr::from_bytes_until_nul(&path).unwrap_or_default();
        let file = rustix::fs::openat(&self.threads, path, OFlags::CLOEXEC, Mode::empty());
        match file.and_then(|file| rustix::io::read(file, &mut line)) {
            // The state follows the name, which is in brackets.
            Ok(_) => matches!(line.rsplit(|&byte| byte == b')').next(), Some([b' ', b'Z' | b'X', ..])),
            Err(error) => matches!(error, Errno::NOENT | Errno::SRCH),
        }
    }
}
