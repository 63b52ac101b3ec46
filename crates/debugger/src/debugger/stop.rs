//! What can be changed at a stop: the focus, the selected frame, variables, and the value history.

use std::cell::RefCell;
use std::sync::atomic::Ordering;

use check::Finding;
use engine::{BlockState, ThreadId};

use super::Debugger;
use crate::effects::Stopped;
use crate::expression::{self, Evaluator};
use crate::focus::Thread;
use crate::frame::modules_of;
use crate::host::script_frames;
use crate::link::Loan;
use crate::value::builtin;
use crate::{Error, Focus, HostValue, Result, Value};

impl Debugger {
    /// Moves the focus within its launch. A block that has not started first runs to a breakpoint; if it
    /// makes a finding on the way, that is the result, and the focus is on the thread at fault.
    pub fn set_focus(&mut self, id: ThreadId) -> Result<Option<Finding>> {
        self.host.deselect();
        let Focus { grid_extent, block_extent, width, is_in_wave, .. } =
            self.inspector().focus().ok_or(Error::NoFocus)?;
        let unchanged =
            |why: String| Error::new(if is_in_wave { why } else { why + " CUDA focus unchanged." });
        for (what, point, extent) in [("grid", id.block, grid_extent), ("block", id.thread, block_extent)] {
            if point.x >= extent.x || point.y >= extent.y || point.z >= extent.z {
                return Err(unchanged(format!(
                    "Invalid coordinates: {point} is outside the {what}, of size {extent}."
                )));
            }
        }
        let thread = Thread {
            block: grid_extent.index_of(id.block),
            index: block_extent.index_of(id.thread) as u32,
            width,
        };
        let is_unstarted = |loan: &Loan| loan.grid.block_state(thread.block) == BlockState::NotStarted;
        if self.inspector().is_in_past() && self.inspector().loan.is_some_and(is_unstarted) {
            return Err(Error::InThePast("start a block"));
        }
        let mut from = self.inspector().frames().first().map(|frame| frame.site);
        self.interrupt.store(false, Ordering::Relaxed);
        let can_run = self.run.as_ref().is_some_and(|run| run.outcome.is_none());
        let started = self.with_runner(|runner, _| {
            let is_new = can_run && is_unstarted(runner.loan);
            is_new.then(|| runner.start_block(thread, from.map(|site| site.point)))
        })?;
        let run = self.run.as_mut().ok_or(Error::NotRunning)?;
        if let Some(mut halt) = started {
            let first = (!halt.findings.is_empty()).then(|| halt.findings.remove(0));
            run.absorb(&mut halt);
            if let Some((culprit, finding)) = first {
                run.focus_on(Some(culprit), None);
                return Ok(Some(finding));
            }
            from = halt.hits.iter().find(|hit| hit.warp == thread.warp()).map(|hit| hit.site).or(from);
        }
        let Some(view) = run.view(thread) else {
            return Err(unchanged(format!("Thread {} of block {} has exited.", id.thread, id.block)));
        };
        let level = from.filter(|site| view.stack().first() == Some(&site.point)).map(|site| site.level);
        run.focus_on(Some(thread), level);
        Ok(None)
    }

    pub fn select_frame(&mut self, index: usize) -> Result<()> {
        let exists = index < self.inspector().frames().len();
        if exists {
            self.host.deselect();
        }
        let run = self.run.as_mut().filter(|_| exists);
        run.map(|run| run.select_frame(index)).ok_or(Error::NoSuchFrame(index))
    }

    /// The host frame that commands apply to, if they don't to a kernel's.
    pub fn selected_host_frame(&self) -> Option<usize> {
        self.host.selected_frame(self.inspector().focus().is_some()).filter(|_| self.is_running())
    }

    /// Whether a backtrace goes on past the kernel's frames.
    pub fn has_host_frames(&self) -> bool {
        self.debugs_host() || script_frames(self.inspector()).is_some()
    }

    /// Like [`crate::Inspector::evaluate`], but the expression may assign, and call functions that write to
    /// memory. `printed` gets what those print.
    pub fn execute(&mut self, text: &str, printed: &dyn Fn(&[u8])) -> Result<Value> {
        let language = self.inspector().language();
        let expression =
            self.inspector().in_selected_scope(|scope| expression::parse_in(text, scope, language))?;
        let frame = self.inspector().frames().into_iter().nth(self.inspector().selected_frame());
        let (Some(frame), Some((loan, thread))) =
            (&frame, self.run.as_mut().and_then(|run| run.focused_loan()))
        else {
            return self.inspector().in_selected_scope(|scope| {
                Evaluator::new(scope, &self.history)
                    .in_language(language)
                    .assigning()
                    .value(&expression)?
                    .loaded(scope)
            });
        };
        let program = loan.grid.kernel().program().clone();
        let (loan, modules, interrupt) = (RefCell::new(loan), &modules_of(&program), &self.interrupt);
        let stopped = Stopped { loan, thread, frame, modules, interrupt, printed };
        let evaluator = Evaluator::changing(&stopped, &self.history, language);
        let value = evaluator.value(&expression)?;
        evaluator.look(|scope| value.loaded(scope))
    }

    /// Adds a value to the history, and gives the number by which `$N` recalls it.
    pub fn remember(&mut self, value: Value) -> usize {
        self.history.push(value);
        self.history.len()
    }

    /// Adds a value to the history. A kernel's frame can use it too if it is a scalar of a type known there.
    pub fn remember_host(&mut self, value: HostValue) -> usize {
        let scalar = value.literal().and_then(|literal| self.inspector().evaluate(&literal).ok());
        let number = self.remember(scalar.unwrap_or_else(|| Value::unavailable(builtin::char())));
        self.host.remember(number, value);
        number
    }
}
