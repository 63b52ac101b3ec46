//! The software GPU: serves one client process its modules, memory, streams and launches.
//!
//! Each client has one event loop, on one thread, so the same requests always do the same things in the
//! same order. Only a launch that polls memory gives way to later work.
//!
//! `server` is that loop, `state` lists the parts of a device, and `commands` has what each request does to them.

mod answer;
mod arena;
mod builds;
mod client;
mod commands;
mod constructs;
mod declared;
mod directives;
mod failed_calls;
mod health;
mod host_threads;
mod isolation;
mod leftovers;
mod link;
mod lookahead;
mod ordering;
mod programs;
mod queues;
mod recordings;
mod schedule;
mod scrutiny;
mod server;
mod space;
mod state;
mod supervisor;
mod tasks;
mod untouched;
mod usage;
mod watchdog;

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::net::UnixStream;

use protocol::Channel;

pub use builds::note_module;
pub use client::restore_name;
pub use commands::ranges::MAX_SHARED_BYTES;
pub use recordings::recorder::Recorder;
pub use recordings::replay::{images as recorded_images, replay};
pub use recordings::stored::{can_replay, settings as recorded_settings};
pub use supervisor::{Config, HostThread, Leftovers, Supervisor};
pub use usage::Usage;

/// The compute capability that the device presents by default.
pub const CAPABILITY: ptx::Capability = ptx::Capability(protocol::Architecture::DEFAULT.capability);

/// For a thread that serves a device. The engine recurses over a program's structure, and the default
/// 2 MiB is tight for that.
pub const STACK_BYTES: usize = 16 << 20;

/// Serves one client on the calling thread, until it has gone and its last launches have run.
/// Whatever goes wrong is told to the supervisor.
pub fn serve(stream: UnixStream, config: &Config, supervisor: &mut dyn Supervisor) {
    serve_recorded(stream, config, supervisor, None)
}

/// [`serve`], which also writes down what [`replay`] needs. The settings must say so.
pub fn serve_recorded(
    stream: UnixStream,
    config: &Config,
    supervisor: &mut dyn Supervisor,
    recorder: Option<Recorder>,
) {
    let pid = rustix::net::sockopt::socket_peercred(&stream).ok().map(|peer| peer.pid.as_raw_pid());
    let report_errors = config.engine.mode != engine::Mode::Run;
    match protocol::accept(stream, protocol::Greeting { log_calls: config.log_calls, report_errors }) {
        Ok(link) => attend(link, pid, config, supervisor, recorder),
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {}
        Err(error) => supervisor.failure(&format!("cannot make a device for the program: {error}")),
    }
}

/// [`serve_recorded`] after the handshake, for a client that is no other process.
pub fn serve_channel(
    link: (Channel, File),
    config: &Config,
    supervisor: &mut dyn Supervisor,
    recorder: Option<Recorder>,
) {
    attend(link, None, config, supervisor, recorder)
}

fn attend(
    (channel, memory): (Channel, File),
    pid: Option<i32>,
    config: &Config,
    supervisor: &mut dyn Supervisor,
    recorder: Option<Recorder>,
) {
    let line = match recorder {
        Some(recorder) => link::Line::Recorded(channel, Box::new(recorder)),
        None => link::Line::Live(channel),
    };
    let device = state::Device::new(config, supervisor, (line, memory), client::Client::new(pid));
    server::Server::new(device).run()
}
