//! Where a device's requests come from, and where its answers go.

use std::io::{self, Read, Write};
use std::time::Duration;

use protocol::{Channel, Message, Reply, Response};
use recording::{Answer, Digest};

use crate::recorder::Recorder;
use crate::replay::Player;

pub enum Line<'a> {
    Live(Channel),
    Recorded(Channel, Box<Recorder<'a>>),
    Replayed(Box<Player<'a>>),
}

/// Sums up all that is sent in answer to one request.
#[derive(Default)]
pub struct Tally {
    answer: Answer,
    copied: Digest,
    printed: Digest,
}

impl Tally {
    fn add(&mut self, Response { result, stdout, stderr }: &Response) {
        self.answer.refused = result.is_err();
        if let Ok(
            Reply::Allocated { address, .. } | Reply::Variable { address, .. } | Reply::Texture(address),
        ) = result
        {
            self.answer.address = Some(*address);
        }
        self.printed.update(stdout);
        self.printed.update(stderr);
    }

    pub fn take(&mut self) -> Answer {
        let Tally { answer, copied, printed } = std::mem::take(self);
        Answer { copied: copied.finalize(), printed: printed.finalize(), ..answer }
    }
}

impl Line<'_> {
    fn channel(&mut self) -> io::Result<&mut Channel> {
        match self {
            Line::Live(channel) | Line::Recorded(channel, _) => Ok(channel),
            Line::Replayed(_) => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    pub fn has_input(&mut self, patience: Duration) -> io::Result<bool> {
        self.channel()?.has_input(patience)
    }

    pub fn receive(&mut self) -> io::Result<Message> {
        self.channel()?.receive()
    }

    pub fn send(&mut self, response: Response) -> io::Result<()> {
        match self {
            Line::Live(channel) => channel.send(&response),
            Line::Recorded(channel, recorder) => {
                recorder.tally.add(&response);
                channel.send(&response)
            }
            Line::Replayed(player) => {
                player.tally.add(&response);
                player.responses.push(response);
                Ok(())
            }
        }
    }

    /// Replaces `into` with the next bytes. It grows as they come, so a false length costs nothing.
    pub fn receive_bytes(&mut self, len: u64, into: &mut Vec<u8>) -> io::Result<()> {
        into.clear();
        let count = self.take(len).read_to_end(into)?;
        if count as u64 == len { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

impl Read for Line<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match self {
            Line::Live(channel) => channel.read(into),
            Line::Recorded(channel, recorder) => {
                channel.read(into).inspect(|&count| recorder.add_data(&into[..count]))
            }
            Line::Replayed(player) => player.read_data(into),
        }
    }
}

impl Write for Line<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Line::Live(channel) => channel.write(bytes),
            Line::Recorded(channel, recorder) => {
                channel.write(bytes).inspect(|&count| recorder.tally.copied.update(&bytes[..count]))
            }
            Line::Replayed(player) => {
                player.tally.copied.update(bytes);
                Ok(bytes.len())
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
