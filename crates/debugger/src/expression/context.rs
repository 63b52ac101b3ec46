//! What an expression is evaluated in, and what it may change there.

use engine::Fault;

use crate::scope::Scope;
use crate::value::Change;
use crate::{ExpressionError, History, Language, Result};

/// A stopped thread that can be changed. Its scope can't be borrowed across a change.
pub(crate) trait Live {
    fn look(&self, action: &mut dyn FnMut(&Scope));
    fn may_change(&self) -> Result<()>;
    fn apply(&self, changes: &[Change]) -> Result<()>;
    fn is_interrupted(&self) -> bool;
    /// Shows what a called function printed.
    fn print(&self, text: &[u8]);
    fn describe(&self, fault: &Fault) -> Option<String>;
}

#[derive(Clone, Copy)]
enum Subject<'a> {
    Still(&'a Scope<'a>),
    Live(&'a dyn Live),
}

#[derive(Clone, Copy)]
pub(crate) struct Evaluator<'a> {
    subject: Subject<'a>,
    pub(super) history: &'a History,
    pub(super) language: Language,
    /// As in `sizeof`: nothing is read or changed, and only the result's type means anything.
    pub(super) types_only: bool,
    may_assign: bool,
}

impl<'a> Evaluator<'a> {
    /// One that changes nothing, in the language of the scope's code.
    pub fn new(scope: &'a Scope<'a>, history: &'a History) -> Evaluator<'a> {
        Evaluator {
            subject: Subject::Still(scope),
            history,
            language: scope.language(),
            types_only: false,
            may_assign: false,
        }
    }

    pub fn changing(live: &'a dyn Live, history: &'a History, language: Language) -> Evaluator<'a> {
        Evaluator { subject: Subject::Live(live), history, language, types_only: false, may_assign: true }
    }

    pub fn in_language(self, language: Language) -> Evaluator<'a> {
        Evaluator { language, ..self }
    }

    /// Without a thread to change, that leaves convenience variables.
    pub fn assigning(self) -> Evaluator<'a> {
        Evaluator { may_assign: true, ..self }
    }

    pub(super) fn with_types_only(self, types_only: bool) -> Evaluator<'a> {
        Evaluator { types_only, ..self }
    }

    pub fn look<T>(self, action: impl FnOnce(&Scope) -> T) -> T {
        match self.subject {
            Subject::Still(scope) => action(scope),
            Subject::Live(live) => {
                let (mut action, mut result) = (Some(action), None);
                live.look(&mut |scope| result = action.take().map(|action| action(scope)));
                result.expect("a live thread lends its scope once")
            }
        }
    }

    pub(super) fn live(self) -> Option<&'a dyn Live> {
        match self.subject {
            Subject::Still(_) => None,
            Subject::Live(live) => Some(live),
        }
    }

    /// Whether an assignment is to be carried out.
    pub(super) fn assigns(self) -> Result<bool> {
        match self.may_assign {
            true => Ok(!self.types_only),
            false => Err(ExpressionError::MayNotChange.into()),
        }
    }

    pub(super) fn apply(self, changes: Vec<Change>) -> Result<()> {
        if changes.iter().any(|change| !matches!(change, Change::Convenience(..))) {
            let live = self.live().ok_or(ExpressionError::ChangeWithoutKernel)?;
            live.may_change()?;
            live.apply(&changes)?;
        }
        for change in changes {
            if let Change::Convenience(name, value) = change {
                self.history.set(name, value);
            }
        }
        Ok(())
    }
}
