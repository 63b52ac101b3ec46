//! Who last wrote a value.

use engine::{Address, ObjectKind, Origin, ThreadId};

use crate::backwards::{Found, ReversePlan};
use crate::frame::modules_of;
use crate::launch::Runner;
use crate::link::{HostCall, Loan};
use crate::watchpoints::{Watch, users_location};
use crate::{CodeLocation, Error, Result, Value};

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

pub(crate) fn in_global_memory(loan: &Loan, address: Address, len: u64, value: Value) -> Provenance {
    let object = loan.memory.object_near(address);
    let writer = match loan.grid.last_writer(&loan.memory, address, len) {
        Some(engine::Writer::Thread { launch, kernel, thread, stack }) => {
            let location = users_location(&modules_of(kernel.program()), &stack);
            Writer::Thread { grid: launch, kernel: kernel.symbol().to_owned(), thread, location }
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
pub(crate) fn in_block(
    mut runner: Runner,
    watch: &Watch,
    value: &Value,
    is_argument: bool,
) -> Result<Writer> {
    let (now, thread) = (runner.loan.grid.moment(), watch.owner.ok_or(Error::NoFocus)?.thread);
    let (_, found) = runner.search_back(ReversePlan { thread, stepper: None, is_locked: true })?;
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
                kernel: grid.kernel().symbol().to_owned(),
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
