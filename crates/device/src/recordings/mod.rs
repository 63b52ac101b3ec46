//! Recording a client, and serving a recording in place of one.

pub mod player;
pub mod recorder;
pub mod replay;
mod shadows;
mod share;
pub mod stored;
mod stores;
mod tally;
