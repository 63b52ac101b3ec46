//! Expressions that may change the stopped program.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};

use debuginfo::DebugInfo;
use engine::{Address, Fault, Problem};

use crate::expression::Live;
use crate::focus::Thread;
use crate::link::Loan;
use crate::scope::Scope;
use crate::value::Change;
use crate::{Error, ExpressionError, Frame, Result};

/// One frame of the focused thread.
pub(crate) struct Stopped<'a> {
    pub loan: RefCell<&'a mut Loan>,
    pub thread: Thread,
    pub frame: &'a Frame,
    pub modules: &'a [&'a DebugInfo],
    pub interrupt: &'a AtomicBool,
    pub printed: &'a dyn Fn(&[u8]),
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
            true => Err(ExpressionError::InThePast.into()),
            false => Ok(()),
        }
    }

    fn apply(&self, changes: &[Change]) -> Result<()> {
        let Loan { grid, memory, .. } = &mut **self.loan.borrow_mut();
        let Thread { block, index, .. } = self.thread;
        let mut thread = grid.edit(memory, block, index).ok_or(Error::NoFocus)?;
        // Nothing is written unless everything can be.
        for change in changes {
            if let Change::Memory(address, bytes) = change {
                thread.check(Address(*address), bytes.len()).map_err(|miss| match miss.problem {
                    Problem::ReadOnly => Error::from(ExpressionError::ReadOnly),
                    _ => Error::from(ExpressionError::Unwritable { address: *address }),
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
