//! `warpstep debug`: GDB's command language over a session.
//!
//! A command is a function of a [`Prompt`] and its arguments, with a row in [`commands`].

mod actions;
mod breakpoints;
mod changed;
mod command_lists;
mod commands;
mod completion;
mod console;
mod data;
mod embedded;
mod examine;
mod focus;
mod host;
mod interpreter;
mod interrupt;
mod language;
mod listing;
mod machine;
mod naming;
mod openmp;
mod options;
mod output;
mod overview;
mod past;
mod running;
mod settings;
mod source_path;
mod stack;
mod state;
mod stops;
mod table;
mod watchpoints;
mod waves;
mod words;

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use session::debug::{Arguments, Session};

use crate::installation::INSTALLATION;
use crate::options::DeviceOptions;
pub use embedded::DebugConsole;
use interpreter::{attempt, converse, execute, require_end, run_script};
pub use options::USAGE;
use options::{Action, Options};
use output::{Output, complain, show};
use state::{Prompt, State};

#[derive(clap::Args)]
pub struct DebugArgs {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// One whose warnings go to stderr.
pub fn new_session(interrupt: Arc<AtomicBool>) -> Session {
    Session::new(&INSTALLATION, interrupt, |error| complain(&format!("warning: {error}")))
}

pub fn debug(args: DebugArgs) -> Result<u8> {
    let (options, output) = (Options::parse(args.words)?, Output::stdout());
    if options.wants_help {
        show!(output, "{USAGE}");
        return Ok(0);
    }
    if !options.is_quiet && !options.is_batch {
        show!(output, "warpstep {}. For help, type \"help\".", env!("CARGO_PKG_VERSION"));
    }
    let session = &mut new_session(interrupt::catch());
    options.source_map.into_iter().for_each(|rule| session.debugger.sources().add_substitution(rule));
    session.debugger.set_host_debugger(options.host_debugger);
    session.device = DeviceOptions::parse(options.device)?.choice();
    let checks = options.checks.checks();
    session.checks = if options.has_no_checks { checks.none() } else { checks };
    session.arguments = Arguments::Words(options.arguments);
    let state = &mut State::new(session, output, options.is_batch)?;
    let prompt = &mut Prompt { session, state };
    let mut succeeded = true;
    for command in &options.early_commands {
        succeeded = attempt(prompt, |prompt| execute(prompt, command));
    }
    if let Some(program) = &options.program {
        succeeded = attempt(prompt, |prompt| running::load(prompt, program));
    }
    for action in &options.actions {
        succeeded = attempt(prompt, |prompt| match action {
            Action::Command(command) => execute(prompt, command),
            Action::File(path) => run_script(prompt, path),
        });
    }
    if !options.is_batch {
        converse(prompt)?;
    } else if prompt.state.lists.is_recording() {
        succeeded = attempt(prompt, require_end);
    }
    Ok(if state.has_failed { crate::failure::STATUS } else { state.status.unwrap_or(u8::from(!succeeded)) })
}
