//! Where a device's requests come from, and where its answers go.

use std::io::{self, Read, Write};
use std::time::Duration;

use engine::Output;
use protocol::{Channel, Message, Refusal, Reply, Response};

use crate::recordings::player::Player;
use crate::recordings::recorder::Recorder;

pub struct Link<'a> {
    pub line: Line<'a>,
    /// What kernels have printed since the client last synchronised.
    pub output: Output,
    output_is_due: bool,
}

impl<'a> Link<'a> {
    pub fn new(line: Line<'a>) -> Self {
        Link { line, output: Output::default(), output_is_due: false }
    }

    pub fn recorder(&mut self) -> Option<&mut Recorder<'a>> {
        if let Line::Recorded(_, recorder) = &mut self.line { Some(recorder) } else { None }
    }

    pub fn respond(&mut self, result: Result<Reply, Refusal>) -> io::Result<()> {
        let is_due = std::mem::take(&mut self.output_is_due)
            || matches!(result, Err(Refusal::Failed(_) | Refusal::Fatal));
        let Output { stdout, stderr } =
            if is_due { std::mem::take(&mut self.output) } else { Output::default() };
        self.line.send(Response { result, stdout, stderr })
    }

    /// Sends the kernels' output with the next response.
    pub fn deliver_output(&mut self) {
        self.output_is_due = true;
    }
}

pub enum Line<'a> {
    Live(Channel),
    Recorded(Channel, Box<Recorder<'a>>),
    Replayed(Box<Player<'a>>),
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

    /// `None` also if the line is broken.
    pub fn receive_within(&mut self, patience: Duration) -> Option<Message> {
        self.has_input(patience).ok().filter(|&has_input| has_input).and_then(|_| self.receive().ok())
    }

    fn send(&mut self, response: Response) -> io::Result<()> {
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
                channel.write(bytes).inspect(|&count| recorder.tally.add_copied(&bytes[..count]))
            }
            Line::Replayed(player) => {
                player.tally.add_copied(bytes);
                Ok(bytes.len())
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
