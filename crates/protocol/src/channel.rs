//! A byte stream between two processes.
//!
//! Bytes go through shared memory, so a busy pair makes no system call, and what a crashed client had
//! sent can still be read. The socket only wakes a sleeper and tells when the peer has gone.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use serde::{Serialize, de::DeserializeOwned};

use crate::ring::Rings;

/// Long enough for a small kernel, or for a host loop to come round to its next call.
const SPIN_TIME: Duration = Duration::from_micros(100);
const SPINS_PER_YIELD: u32 = 32;
const LENGTH_BYTES: usize = size_of::<u64>();

pub struct Channel {
    rings: Rings,
    socket: UnixStream,
    peer_gone: bool,
    buffer: Vec<u8>,
}

impl Channel {
    pub(crate) fn new(rings: Rings, socket: UnixStream) -> Channel {
        Channel { rings, socket, peer_gone: false, buffer: Vec::new() }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut frame = std::mem::take(&mut self.buffer);
        frame.clear();
        frame.extend([0; LENGTH_BYTES]);
        let mut frame = postcard::to_extend(message, frame).map_err(io::Error::other)?;
        let length = (frame.len() - LENGTH_BYTES) as u64;
        frame[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        self.write_all(&frame)?;
        self.buffer = frame;
        Ok(())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut length = [0; LENGTH_BYTES];
        self.read_exact(&mut length)?;
        let mut frame = std::mem::take(&mut self.buffer);
        self.receive_bytes(u64::from_le_bytes(length), &mut frame)?;
        let message =
            postcard::from_bytes(&frame).map_err(|error| io::Error::new(ErrorKind::InvalidData, error));
        self.buffer = frame;
        message
    }

    /// Replaces `into` with the next bytes. It grows as they come, so a false length costs nothing.
    pub fn receive_bytes(&mut self, len: u64, into: &mut Vec<u8>) -> io::Result<()> {
        into.clear();
        while (into.len() as u64) < len {
            let have = into.len();
            into.resize(len.min(have as u64 + (1 << 20)) as usize, 0);
            self.read_exact(&mut into[have..])?;
        }
        Ok(())
    }

    /// Waits for at most about `patience`, and says whether a read would now end at once.
    pub fn has_input(&mut self, patience: Duration) -> io::Result<bool> {
        Ok(self.wait(Rings::readable, Some(patience))? || self.peer_gone)
    }

    /// Whether there is anything to move. If not, the peer has gone or the patience ran out.
    fn wait(&mut self, room: fn(&Rings) -> usize, patience: Option<Duration>) -> io::Result<bool> {
        let spin_time = patience.map_or(SPIN_TIME, |patience| patience.min(SPIN_TIME));
        if room(&self.rings) > 0 || (!self.peer_gone && self.spin(room, spin_time)) {
            return Ok(true);
        }
        while !self.peer_gone && patience != Some(spin_time) {
            // Raising the flag before the last look means that no wake-up is lost.
            self.rings.set_asleep(true);
            if room(&self.rings) == 0 {
                self.sleep(patience)?;
            }
            self.rings.set_asleep(false);
            if room(&self.rings) > 0 || patience.is_some() {
                break;
            }
        }
        Ok(room(&self.rings) > 0)
    }

    fn spin(&self, room: fn(&Rings) -> usize, time: Duration) -> bool {
        let start = Instant::now();
        while start.elapsed() < time {
            for _ in 0..SPINS_PER_YIELD {
                if room(&self.rings) > 0 {
                    return true;
                }
                std::hint::spin_loop();
            }
            // The peer may be waiting for this very core.
            std::thread::yield_now();
        }
        false
    }

    fn sleep(&mut self, patience: Option<Duration>) -> io::Result<()> {
        let timeout = patience.and_then(|patience| Timespec::try_from(patience).ok());
        let rung = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], timeout.as_ref())
            .and_then(|_| recv(&self.socket, &mut [0; 64], RecvFlags::DONTWAIT));
        match rung {
            Ok((0, _)) | Err(Errno::CONNRESET) => self.peer_gone = true,
            Ok(_) | Err(Errno::INTR | Errno::AGAIN) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn wake_peer(&self) {
        if self.rings.take_peer_asleep() {
            // This fails if the peer has gone, which the next wait finds, or has wake-ups enough.
            let _ = send(&self.socket, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    }
}

impl Read for Channel {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if into.is_empty() || !self.wait(Rings::readable, None)? {
            return Ok(0);
        }
        let count = self.rings.read(into);
        self.wake_peer();
        Ok(count)
    }
}

impl Write for Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.wait(Rings::writable, None)? {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let count = self.rings.write(bytes);
        self.wake_peer();
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Greeting, accept, connect};

    fn pair() -> (Channel, Channel) {
        let (near, far) = UnixStream::pair().unwrap();
        let (device, _) = accept(near, Greeting { log_calls: true, report_errors: false }).unwrap();
        let (client, _, greeting) = connect(far).unwrap();
        assert!(greeting.log_calls && !greeting.report_errors);
        (client, device)
    }

    #[test]
    fn carries_more_than_a_ring_holds() {
        let (mut client, mut device) = pair();
        let sent: Vec<u32> = (0..300_000u32).map(|n| n.wrapping_mul(2_654_435_761)).collect();
        std::thread::scope(|scope| {
            scope.spawn(|| client.send(&sent).unwrap());
            assert_eq!(device.receive::<Vec<u32>>().unwrap(), sent);
        });
    }

    #[test]
    fn what_was_sent_outlives_the_sender() {
        let (mut client, mut device) = pair();
        client.send(&"last words").unwrap();
        drop(client);
        assert_eq!(device.receive::<String>().unwrap(), "last words");
        assert_eq!(device.receive::<String>().unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }

    #[test]
    fn a_writer_does_not_wait_for_a_dead_reader() {
        let (mut client, device) = pair();
        drop(device);
        assert_eq!(client.write_all(&vec![0; 1 << 20]).unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}
