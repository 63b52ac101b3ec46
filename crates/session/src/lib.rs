//! Runs, checks, records and debugs a GPU program. Nothing here prints: results are data, so the command
//! line and the DAP server only translate.
//!
//! - [`batch`] takes a program or a recording to its end at full speed, and tells a monitor what happens.
//! - [`debug`] moves one from stop to stop.
//!
//! Both start programs through the [`launcher`], with the libraries of an [`Installation`].

pub mod batch;
pub mod debug;
mod device_choice;
mod environment;
mod error;
mod installation;
pub mod isa;
pub mod launcher;
pub mod recordings;

pub use device_choice::{DeviceChoice, OpenClChoice};
pub use error::{Error, Result, without_code};
pub use installation::Installation;
pub use launcher::Ending;
