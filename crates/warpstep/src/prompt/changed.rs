//! The warning that a source has changed since the build.

use std::cell::RefCell;
use std::collections::BTreeSet;

use sources::{Change, Sources};

use super::output::complain;

/// The files that the user has been warned of.
pub struct ChangedSources(RefCell<BTreeSet<String>>, Sources);

impl ChangedSources {
    pub fn new(sources: Sources) -> ChangedSources {
        ChangedSources(RefCell::default(), sources)
    }

    /// For a file whose lines are about to be shown. As in GDB, it warns once.
    pub fn warn_if_changed(&self, file: &str) -> Option<Change> {
        let Some(change) = debugger::source_change(&self.1, file) else {
            // It has been built again, and may be edited again.
            self.0.borrow_mut().remove(file);
            return None;
        };
        if self.0.borrow_mut().insert(file.to_owned()) {
            let name = file.rsplit('/').next().unwrap_or(file);
            let what = match change {
                Change::MoreRecent { .. } => "Source file is more recent than executable".to_owned(),
                _ => format!("Source file {change}"),
            };
            complain(&format!("warning: {what}. The lines of {name} may not be those that run."));
        }
        Some(change)
    }
}
