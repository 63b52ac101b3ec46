//! The protocol's framing on stdin and stdout, which nothing else may touch.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use serde_json::{Value, json};

const MAX_HEADER_BYTES: u64 = 4096;
const MAX_MESSAGE_BYTES: usize = 16 << 20;

#[derive(serde::Deserialize)]
pub struct Request {
    pub seq: i64,
    pub command: String,
    #[serde(default)]
    pub arguments: Value,
}

pub struct Requests(BufReader<File>);

impl Requests {
    /// `None` once the editor has gone.
    pub fn read(&mut self) -> Result<Option<Request>> {
        let (mut length, mut header) = (None, self.0.by_ref().take(MAX_HEADER_BYTES));
        loop {
            let mut line = Vec::new();
            if header.read_until(b'\n', &mut line)? == 0 {
                ensure!(header.limit() > 0, "a header is longer than {MAX_HEADER_BYTES} bytes");
                return Ok(None);
            }
            match String::from_utf8_lossy(&line).trim() {
                "" => break,
                field => {
                    let (name, value) = field.split_once(':').context("a message starts with no header")?;
                    if name.eq_ignore_ascii_case("Content-Length") {
                        length = value.trim().parse::<usize>().ok();
                    }
                }
            }
        }
        let length = length.context("a header has no Content-Length")?;
        ensure!(length <= MAX_MESSAGE_BYTES, "a message is longer than {MAX_MESSAGE_BYTES} bytes");
        let mut body = vec![0; length];
        self.0.read_exact(&mut body).context("a message is cut short")?;
        serde_json::from_slice(&body).map(Some).context("a message is not a request")
    }
}

/// The way to the editor, for any thread.
#[derive(Clone)]
pub struct Editor(Arc<Mutex<Outgoing>>);

struct Outgoing {
    file: File,
    seq: i64,
    streams: [Stream; 2],
}

/// What is written to stdout or stderr, by the program or by us.
struct Stream {
    category: &'static str,
    pipe: Arc<OwnedFd>,
    /// The start of a character whose end has yet to come.
    partial: Vec<u8>,
}

/// Takes over stdin and stdout. From here on stdin is empty, and whatever we or our children write to
/// stdout and stderr becomes `output` events. The result includes the real stderr.
pub fn open() -> io::Result<(Requests, Editor, Arc<OwnedFd>)> {
    let keep = |fd| rustix::io::fcntl_dupfd_cloexec(fd, 3);
    let (input, output) = (keep(rustix::stdio::stdin())?, keep(rustix::stdio::stdout())?);
    let errors = Arc::new(keep(rustix::stdio::stderr())?);
    dup2_stdin(File::open("/dev/null")?)?;
    let ((stdout, to_stdout), (stderr, to_stderr)) = (io::pipe()?, io::pipe()?);
    dup2_stdout(to_stdout)?;
    dup2_stderr(to_stderr)?;
    let pipes = [stdout, stderr].map(|pipe| Arc::new(OwnedFd::from(pipe)));
    let stream = |category, pipe: &Arc<OwnedFd>| Stream { category, pipe: pipe.clone(), partial: Vec::new() };
    let streams = [stream("stdout", &pipes[0]), stream("stderr", &pipes[1])];
    let editor = Editor(Arc::new(Mutex::new(Outgoing { file: output.into(), seq: 0, streams })));
    let forwarder = editor.clone();
    std::thread::spawn(move || {
        loop {
            let _ = poll(&mut pipes.each_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)), None);
            forwarder.lock().forward();
        }
    });
    let (real, report_panic) = (errors.clone(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        let _ = dup2_stderr(&real);
        report_panic(panic);
    }));
    Ok((Requests(BufReader::new(input.into())), editor, errors))
}

impl Editor {
    fn lock(&self) -> MutexGuard<'_, Outgoing> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What has been written so far goes first, so that no output comes after the stop that followed it.
    fn send(&self, message: Value) {
        let mut outgoing = self.lock();
        outgoing.forward();
        outgoing.send(message);
    }

    pub fn event(&self, name: &str, body: Value) {
        self.send(event(name, body));
    }

    /// Writes to the editor's debug console.
    pub fn say(&self, text: &str) {
        if !text.is_empty() {
            self.event("output", json!({"category": "console", "output": text}));
        }
    }

    pub fn respond(&self, request: &Request, result: Result<Value>) {
        let mut response = json!({
            "type": "response", "request_seq": request.seq, "command": request.command, "success": result.is_ok(),
        });
        response["body"] = result.unwrap_or_else(|error| {
            response["message"] = format!("{error:#}").into();
            json!({})
        });
        self.send(response);
    }
}

fn event(name: &str, body: Value) -> Value {
    json!({"type": "event", "event": name, "body": body})
}

impl Outgoing {
    fn send(&mut self, mut message: Value) {
        self.seq += 1;
        message["seq"] = self.seq.into();
        let body = message.to_string();
        // If the editor has gone, its requests end too, and so does the session.
        let _ = self.file.write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }

    fn forward(&mut self) {
        for message in self.streams.each_mut().map(Stream::take).into_iter().flatten() {
            self.send(message);
        }
    }
}

impl Stream {
    fn take(&mut self) -> Option<Value> {
        let waiting = rustix::io::ioctl_fionread(&self.pipe).ok().filter(|&count| count > 0)?;
        let mut bytes = vec![0; waiting as usize];
        let length = rustix::io::read(&self.pipe, &mut bytes).ok()?;
        self.partial.extend(&bytes[..length]);
        let last = self.partial.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_cut = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let whole = self.partial.len() - if is_cut { last.len() } else { 0 };
        let text = String::from_utf8_lossy(self.partial.drain(..whole).as_slice()).into_owned();
        Some(event("output", json!({"category": self.category, "output": text})))
    }
}
