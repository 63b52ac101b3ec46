//! Expressions that may change the stopped program.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};

use debuginfo::DebugInfo;
use engine::{Address, Fault, Problem};

use crate::expression::{self, Evaluator, Live};
use crate::frame::modules_of;
use crate::launch::Thread;
use crate::link::Loan;
use crate::scope::Scope;
use crate::value::Change;
use crate::{Debugger, Error, Frame, Result, Value};

/// One frame of the focused thread.
struct Stopped<'a> {
    loan: RefCell<&'a mut Loan>,
    thread: Thread,
    frame: &'a Frame,
    modules: &'a [&'a DebugInfo],
    interrupt: &'a AtomicBool,
    printed: &'a dyn Fn(&[u8]),
}

impl Live for Stopped<'_> {
    fn look(&self, action: &mut dyn FnMut(&Scope)) {
        let loan = self.loan.borrow();
        let view = loan.grid.thread(&loan.memory, self.thread.block, self.thread.index);
        let thread = view.as_ref().map(|view| (view, self.frame.real));
        action(&Scope { modules: self.modules, site: Some(self.frame.site), thread });
    }

    fn may_change(&self) -> Result<()> {
        match self.loan.borrow().grid.is_in_past() {
            true => {
                Err(Error::new("The past can't be changed. Go forwards to the end of the history first."))
            }
            false => Ok(()),
        }
    }

    fn apply(&self, changes: &[Change]) -> Result<()> {
        let Loan { grid, memory, .. } = &mut **self.loan.borrow_mut();
        let Thread { block, index } = self.thread;
        let mut thread = grid.edit(memory, block, index).ok_or_else(crate::control::no_focus)?;
        // Nothing is written unless everything can be.
        for change in changes {
            if let Change::Memory(address, bytes) = change {
                thread.check(Address(*address), bytes.len()).map_err(|miss| match miss.problem {
                    Problem::ReadOnly => {
                        Error::new("The kernel's arguments and read-only mappings can't be changed.")
                    }
                    _ => Error::new(format!("Cannot access memory at address {address:#x}")),
                })?;
            }
        }
        for change in changes {
            match change {
                Change::Memory(address, bytes) => _ = thread.write(Address(*address), bytes),
                Change::Free(address, origin) => _ = thread.free(*address, origin.clone()),
                Change::Register(name, bits) => thread.set_register(self.frame.real, name, *bits),
                Change::Convenience(..) => {}
            }
        }
        Ok(())
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    fn print(&self, text: &[u8]) {
        (self.printed)(text);
    }

    fn describe(&self, fault: &Fault) -> Option<String> {
        self.loan.borrow().describe(fault).map(|finding| finding.to_string())
    }
}

impl Debugger {
    /// Like [`Debugger::evaluate`], but the expression may assign, and call functions that write to
    /// memory. `printed` gets what those print.
    pub fn execute(&mut self, text: &str, printed: &dyn Fn(&[u8])) -> Result<Value> {
        let language = self.language();
        let expression = self.in_selected_scope(|scope| expression::parse_in(text, scope, language))?;
        let frame = self.frames().into_iter().nth(self.selected_frame());
        let (Some(frame), Some((loan, thread))) =
            (&frame, self.run.as_mut().and_then(|run| run.focused_loan()))
        else {
            return self.in_selected_scope(|scope| {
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
}
