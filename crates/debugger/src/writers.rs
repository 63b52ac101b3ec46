//! Who last wrote a value.

use std::sync::atomic::Ordering;

use engine::{Address, ObjectKind, Origin, Space, ThreadId};

use crate::backwards::{Found, Retreat};
use crate::breakpoints::Armed;
use crate::control::no_focus;
use crate::frame::modules_of;
use crate::launch::Runner;
use crate::link::{HostCall, Loan};
use crate::watchpoints::{Subject, Watch, WatchKind, Watcher, Watchers, users_location};
use crate::{CodeLocation, Debugger, Error, Result, Value};

#[derive(Debug, Clone)]
pub enum Writer {
    Thread {
        /// The launch's `%gridid`, and its kernel's symbol.
        grid: u64,
        kernel: String,
        thread: ThreadId,
        location: Option<CodeLocation>,
    },
    /// A copy or a fill.
    Host(HostCall),
    /// An assignment or a call by the user.
    Debugger,
    /// It is an argument of the kernel, or of the function.
    Caller,
    /// Nothing has written it. For memory from the host's API, this is the call that allocated it.
    Nobody(Option<HostCall>),
    /// It was written before the history that is left.
    Forgotten,
}

#[derive(Debug, Clone)]
pub struct Provenance {
    pub writer: Writer,
    pub value: Value,
    /// Whether host code can store to it directly, which nothing sees.
    pub is_shared_with_host: bool,
}

impl Debugger {
    /// The last write to any byte of a value, as of the moment that the launch is at.
    pub fn who_wrote(&mut self, text: &str) -> Result<Provenance> {
        let (watch, value) = self.watch_of(text, WatchKind::Write)?;
        let variables =
            self.frames().get(self.selected_frame()).map(|frame| self.variables(frame)).transpose()?;
        let is_argument =
            variables.flatten().into_iter().flatten().find(|variable| variable.name == text.trim());
        let is_argument = is_argument.is_some_and(|variable| variable.is_parameter);
        self.interrupt.store(false, Ordering::Relaxed);
        let run = self.run.as_mut().ok_or_else(no_focus)?;
        let is_parameter =
            |address| run.focused().is_some_and(|(view, _)| view.space_of(address) == Space::Param);
        let writer = match watch.subject {
            Subject::Memory(address) if is_parameter(address) => Writer::Caller,
            Subject::Memory(address) if watch.owner.is_none() => {
                return Ok(in_global_memory(
                    run.loan.as_ref().ok_or_else(no_focus)?,
                    address,
                    watch.ty.size(),
                    value,
                ));
            }
            _ if value.is_unavailable() => return Err(Error::new("value has been optimized out")),
            _ => {
                let (loan, armed) = (run.loan.as_mut().ok_or_else(no_focus)?, &Armed::default());
                let watchers = Watchers::new(vec![Watcher::of_every_write(watch.clone())], loan);
                let (history, seen, interrupt) = (&self.history, &mut run.seen, &self.interrupt);
                let runner =
                    Runner { loan, armed, history, seen, interrupt, watchers, locking: self.locking };
                in_block(runner, &watch, &value, is_argument)?
            }
        };
        Ok(Provenance { writer, value, is_shared_with_host: false })
    }
}

fn in_global_memory(loan: &Loan, address: Address, len: u64, value: Value) -> Provenance {
    let object = loan.memory.object_near(address);
    let writer = match loan.grid.last_writer(&loan.memory, address, len) {
        Some(engine::Writer::Thread { launch, kernel, thread, stack }) => {
            let location = users_location(&modules_of(kernel.program()), &stack);
            Writer::Thread { grid: launch, kernel: kernel.declaration().name.to_string(), thread, location }
        }
        Some(engine::Writer::Host(site)) => Writer::Host(loan.host_call(site)),
        Some(engine::Writer::Debugger) => Writer::Debugger,
        Some(engine::Writer::Forgotten) => Writer::Forgotten,
        None => Writer::Nobody(match object.as_ref().map(|object| &object.allocated) {
            Some(&Origin::Host(site)) => Some(loan.host_call(site)),
            _ => None,
        }),
    };
    let is_shared_with_host =
        object.is_some_and(|object| matches!(object.kind, ObjectKind::Managed | ObjectKind::Pinned));
    Provenance { writer, value, is_shared_with_host }
}

/// Shared and local memory and registers last no longer than a block, so its past is searched.
fn in_block(mut runner: Runner, watch: &Watch, value: &Value, is_argument: bool) -> Result<Writer> {
    let (now, thread) = (runner.loan.grid.moment(), watch.owner.ok_or_else(no_focus)?.thread);
    let (_, found) = runner.search_back(Retreat { thread, stepper: None, is_locked: true })?;
    let Loan { grid, memory, .. } = runner.loan;
    let is_whole = grid.block_state(thread.block) == engine::BlockState::NotStarted;
    grid.seek(memory, now)?;
    Ok(match found {
        Found::Alarm(ref alarm) if let Some(touch) = &alarm.touch => match &touch.old {
            // Backwards, the old value is the one that was written.
            written if !written.as_ref().unwrap_or(&touch.new).is_like(value) => Writer::Debugger,
            _ if is_argument && touch.new.is_unavailable() => Writer::Caller,
            _ => Writer::Thread {
                grid: grid.launch().id,
                kernel: grid.kernel().declaration().name.to_string(),
                thread: touch.thread,
                location: touch.location.clone(),
            },
        },
        Found::Assigned => Writer::Debugger,
        Found::Interrupted => return Err(Error::new("Quit")),
        Found::NoHistory if !is_whole => Writer::Forgotten,
        _ if is_argument => Writer::Caller,
        _ => Writer::Nobody(None),
    })
}
