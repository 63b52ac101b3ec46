//! Breakpoints, stepping and expressions for GPU threads. Results are data: nothing here formats for a
//! terminal, so the prompt and an editor's adapter can both be thin clients.
//!
//! A client calls [`Debugger::start`], launches the program with devices that the [`Link`] supervises,
//! and then takes turns at [`Debugger::wait`] and [`Debugger::resume`]. Kernels run on the client's thread,
//! inside `wait`, one block after another, so a session can be repeated exactly.
//!
//! [`Debugger`] moves the program and keeps the breakpoints. Three views look at a stop: [`Inspector`] on the
//! device, [`HostInspector`] on the host, and [`OpenMp`] in libgomp on both.

mod backstepping;
mod backwards;
mod breakpoints;
mod code;
mod debugger;
mod doorbell;
mod effects;
mod error;
mod events;
mod expression;
mod expression_error;
mod focus;
mod frame;
mod history;
mod host;
mod inspect;
mod lane_filter;
mod language;
mod launch;
mod link;
mod locking;
mod machine;
mod message;
mod openmp;
mod outline;
mod place;
mod run;
mod scope;
mod source;
mod stepping;
mod survey;
mod value;
mod watchpoints;
mod waves;
mod writers;

pub use breakpoints::Breakpoint;
pub use debugger::{Debugger, LaunchStop};
pub use doorbell::Doorbell;
pub use error::{Error, NO_LINES, Result};
pub use events::{Event, Reason};
pub use expression_error::{ExpressionError, NO_VARIABLES};
pub use focus::Focus;
pub use frame::{CodeLocation, Frame};
use history::History;
pub use host::{HostDebugger, HostFrame, HostInspector, HostValue, HostVariable, NO_HOST_LINES};
pub use inspect::{Inspector, Variable};
pub use language::Language;
pub use link::{Exit, HostCall, Link};
pub use locking::SchedulerLocking;
pub use machine::{Disassembly, Instruction, Register};
pub use message::Message;
pub use openmp::{
    OpenMp, OpenMpIcv, OpenMpMapping, OpenMpRegion, OpenMpTask, OpenMpThread, Worker, host_code,
};
pub use outline::{Part, Shape};
pub use place::LocationSpec;
pub use source::{SourceLine, read_source, source_change};
pub use stepping::Motion;
pub use survey::{Activity, Rival, Span, Spans, Standing, Survey, ThreadGroup, fold};
pub use value::{Detail, Format, Style, Value, definition};
pub use watchpoints::{Touch, Watch, WatchKind};
pub use writers::{Provenance, Writer};
