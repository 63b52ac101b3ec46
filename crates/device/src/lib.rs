//! The software GPU: serves one client process its modules, memory, streams and launches.
#![allow(unused_variables)]
mod supervisor;
pub use supervisor::{Config, Host, Supervisor};

/// Serves one client on the calling thread, until it has gone and its last launches have run.
/// Whatever goes wrong is told to the supervisor.
pub fn serve(stream: std::os::unix::net::UnixStream, config: &Config, supervisor: &mut dyn Supervisor) {}
