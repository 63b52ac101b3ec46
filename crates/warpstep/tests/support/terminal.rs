//! Runs a command as the foreground job of a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, ioctl_tiocsctty, kill_process, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use super::{Ran, process::DEADLINE};

pub struct Terminal {
    child: Child,
    master: File,
    screen: Vec<u8>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Terminal {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        unlockpt(&master).unwrap();
        let end = || ioctl_tiocgptpeer(&master, flags).unwrap();
        command.stdin(end()).stdout(end()).stderr(end());
        let controlling = end();
        // SAFETY: the closure makes three system calls, and neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(move || {
                // Tests that a shell has started in the background would pass on an ignored Ctrl-C.
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(setsid().and_then(|_| ioctl_tiocsctty(&controlling))?)
            })
        };
        Terminal { child: command.spawn().unwrap(), master: master.into(), screen: Vec::new() }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn type_keys(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        while !self.text().contains(text) {
            assert!(self.read_more(), "no `{text}` in:\n{}", self.text());
        }
    }

    /// Waits for `text`, then forgets the screen up to its end, so that the same text can be awaited again.
    #[track_caller]
    pub fn skip_past(&mut self, text: &str) {
        self.wait_for(text);
        self.screen = self.text().split_once(text).unwrap().1.into();
    }

    /// All that was shown is in `stdout`.
    pub fn finish(mut self) -> Ran {
        while self.read_more() {}
        let status = self.child.wait().unwrap();
        let status = status.code().unwrap_or_else(|| -status.signal().unwrap());
        Ran { status, stdout: self.text(), stderr: String::new() }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.screen).replace("\r\n", "\n")
    }

    fn read_more(&mut self) -> bool {
        let deadline = Timespec::try_from(DEADLINE).unwrap();
        let ready = poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&deadline)).unwrap();
        assert!(ready > 0, "stuck at:\n{}", self.text());
        let mut chunk = [0; 4096];
        // Linux reports the end of a terminal as an error.
        let length = self.master.read(&mut chunk).unwrap_or(0);
        self.screen.extend(&chunk[..length]);
        length > 0
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
