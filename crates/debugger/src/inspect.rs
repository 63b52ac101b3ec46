//! Frames, variables and expressions in the focused thread.

use debuginfo::Type;

use crate::expression::{self, Evaluator};
use crate::frame::{frames, modules_of};
use crate::scope::Scope;
use crate::{Debugger, Error, Frame, Result, Style, Value, value};

/// A parameter or a local variable.
#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub is_parameter: bool,
    pub value: Result<Value>,
}

impl Debugger {
    /// The focused thread's frames, innermost first. Empty without a focus.
    pub fn frames(&self) -> Vec<Frame> {
        let Some((thread, focus)) = self.run.as_ref().and_then(|run| run.focused()) else {
            return Vec::new();
        };
        frames(&modules_of(thread.program()), &thread, focus.level)
    }

    /// The index of the frame in which expressions are evaluated.
    pub fn selected_frame(&self) -> usize {
        self.run.as_ref().and_then(|run| run.focused()).map_or(0, |(_, focus)| focus.selected_frame)
    }

    pub fn select_frame(&mut self, index: usize) -> Result<()> {
        let exists = index < self.frames().len();
        let run = self.run.as_mut().filter(|_| exists);
        run.map(|run| run.select_frame(index))
            .ok_or_else(|| Error::new(format!("No frame at level {index}.")))
    }

    /// Calls `action` with a frame's scope. With no frame, the scope has the program's types and globals.
    fn in_scope<T>(&self, frame: Option<&Frame>, action: impl FnOnce(&Scope) -> T) -> T {
        match self.run.as_ref().and_then(|run| run.focused()).zip(frame) {
            Some(((thread, _), frame)) => {
                let modules = &modules_of(thread.program());
                action(&Scope { modules, site: Some(frame.site), thread: Some((&thread, frame.real)) })
            }
            None => action(&Scope { modules: &self.known_code().concat(), site: None, thread: None }),
        }
    }

    fn in_selected_scope<T>(&self, action: impl FnOnce(&Scope) -> T) -> T {
        self.in_scope(self.frames().get(self.selected_frame()), action)
    }

    /// What is in scope in a frame, innermost first. `None` if the program was built without that knowledge.
    pub fn variables(&self, frame: &Frame) -> Result<Option<Vec<Variable>>> {
        self.in_scope(Some(frame), |scope| {
            let variables = scope.variables()?.map(|variable| Variable {
                name: variable.name.clone(),
                is_parameter: variable.is_parameter,
                value: scope.value_of(variable),
            });
            Ok(scope.has_variables().then(|| variables.collect()))
        })
    }

    /// The value of an expression in the selected frame. It keeps what memory holds now.
    pub fn evaluate(&self, text: &str) -> Result<Value> {
        self.in_selected_scope(|scope| {
            Evaluator::new(scope, &self.history).value(&expression::parse(text, scope)?)?.loaded(scope)
        })
    }

    /// The type of an expression, or the type that the text names, and whether it was the latter.
    pub fn type_of(&self, text: &str) -> Result<(Type, bool)> {
        self.in_selected_scope(|scope| match expression::parse_type(text, scope)? {
            Some(ty) => Ok((ty, true)),
            None => {
                Ok((Evaluator::new(scope, &self.history).type_of(&expression::parse(text, scope)?)?, false))
            }
        })
    }

    /// A value in C's syntax. Strings and references are read through the focused thread.
    pub fn describe(&self, value: &Value, style: Style) -> Result<String> {
        match self.run.as_ref().and_then(|run| run.focused()) {
            Some((thread, _)) => {
                value::describe(value, style, &Scope { modules: &[], site: None, thread: Some((&thread, 0)) })
            }
            None => value::describe(value, style, &Scope { modules: &[], site: None, thread: None }),
        }
    }

    /// Adds a value to the history, and gives the number by which `$N` recalls it.
    pub fn remember(&mut self, value: Value) -> usize {
        self.history.push(value);
        self.history.len()
    }
}
