//! The software GPU: serves one client process its modules, memory, streams and launches.
//!
//! Each client has one event loop, on one thread, so the same requests always do the same things in the
//! same order. Only a launch that polls memory gives way to later work.

mod allocations;
mod arena;
mod client;
mod constructs;
mod directives;
mod events;
mod host_calls;
mod launches;
mod ordering;
mod placement;
mod programs;
mod queues;
mod ranges;
mod server;
mod supervisor;
mod transfers;
mod vigil;

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;

pub use client::restore_name;
pub use ranges::MAX_SHARED_BYTES;
pub use supervisor::{Config, HostThread, Supervisor};

/// The compute capability that the device presents by default.
pub const CAPABILITY: ptx::Capability = ptx::Capability(protocol::Architecture::DEFAULT.capability);

/// Serves one client on the calling thread, until it has gone and its last launches have run.
/// Whatever goes wrong is told to the supervisor.
pub fn serve(stream: UnixStream, config: &Config, supervisor: &mut dyn Supervisor) {
    let pid = rustix::net::sockopt::socket_peercred(&stream).ok().map(|peer| peer.pid.as_raw_pid());
    let report_errors = config.engine.mode != engine::Mode::Run;
    match protocol::accept(stream, protocol::Greeting { log_calls: config.log_calls, report_errors }) {
        Ok(link) => server::Server::new(config, supervisor, link, client::Client::new(pid)).run(),
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {}
        Err(error) => supervisor.failure(&format!("cannot make a device for the program: {error}")),
    }
}
