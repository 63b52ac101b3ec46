//! Frames, variables and expressions in the focused thread.

use debuginfo::{Encoding, Type};
use engine::{Model, TeamThread, ThreadId, ThreadView};

use crate::code::Code;
use crate::expression::{self, Evaluator};
use crate::focus::{Focused, Thread};
use crate::frame::{frames, modules_of};
use crate::history::History;
use crate::link::Loan;
use crate::scope::Scope;
use crate::{Error, Focus, Format, Frame, Language, Message, Result, Style, Value, value};

/// A parameter or a local variable.
#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub is_parameter: bool,
    pub value: Result<Value>,
}

/// Looks at a stopped program through one frame of one thread, and changes nothing.
#[derive(Clone, Copy)]
pub struct Inspector<'a> {
    pub(crate) code: &'a Code,
    pub(crate) history: &'a History,
    /// The user's choice, over that of the frame.
    pub(crate) language: Option<Language>,
    pub(crate) loan: Option<&'a Loan>,
    pub(crate) focus: Option<Focused>,
}

impl<'a> Inspector<'a> {
    pub(crate) fn focused(&self) -> Option<(ThreadView<'a>, Focused)> {
        self.focus?.view(self.loan?).zip(self.focus)
    }

    pub fn focus(&self) -> Option<Focus> {
        Some(Focus::on(&self.focused()?.0))
    }

    /// Looks through a frame of any live thread of the launch. The focus stays where it is.
    pub fn at(self, id: ThreadId, frame: usize) -> Result<Inspector<'a>> {
        let ((view, mut focus), loan) = self.focused().zip(self.loan).ok_or(Error::NoFocus)?;
        if id != view.id() {
            let (block, index) =
                (view.launch().grid.index_of(id.block), view.launch().block.index_of(id.thread));
            (focus.thread, focus.level) = (Thread::new(&loan.grid, block, index as u32), None);
            focus.view(loan).ok_or_else(|| Error::new("That thread is not running."))?;
        }
        Ok(Inspector { focus: Some(Focused { selected_frame: frame, ..focus }), ..self })
    }

    /// The focused thread as OpenMP or OpenACC counts it. `None` in other kernels.
    pub fn offload_thread(&self) -> Option<TeamThread> {
        self.focused()?.0.in_team()
    }

    /// That of the launch which is running or stopped. `None` for CUDA and OpenCL.
    pub fn model(&self) -> Option<Model> {
        self.loan?.grid.kernel().model()
    }

    /// Whether the device code is AMD's: that of the launch, or else all that is known.
    pub fn has_waves(&self) -> bool {
        match self.loan {
            Some(loan) => loan.grid.kernel().amd().is_some(),
            None => crate::scope::are_machine_code(&self.code.modules()),
        }
    }

    /// How to build the program so that it has lines, and how so that it has variables.
    pub fn advice(&self) -> (&'static str, &'static str) {
        crate::error::advice(self.has_waves())
    }

    /// Whether the launch has been run backwards, and has not caught up with where it was.
    pub fn is_in_past(&self) -> bool {
        self.loan.is_some_and(|loan| loan.grid.is_in_past())
    }

    /// The language of expressions: the chosen one, or else the selected frame's.
    pub fn language(&self) -> Language {
        // Without a frame, the program's file need not be read to know this.
        let of_frame =
            || self.focus().map_or(Language::Cpp, |_| self.in_selected_scope(|scope| scope.language()));
        self.language.unwrap_or_else(of_frame)
    }

    /// The focused thread's frames, innermost first. Empty without a focus.
    pub fn frames(&self) -> Vec<Frame> {
        let Some((thread, focus)) = self.focused() else {
            return Vec::new();
        };
        frames(&modules_of(thread.program()), &thread, focus.level)
    }

    /// The index of the frame in which expressions are evaluated.
    pub fn selected_frame(&self) -> usize {
        self.focused().map_or(0, |(_, focus)| focus.selected_frame)
    }

    /// Calls `action` with a frame's scope. With no frame, the scope has the program's types and globals.
    fn in_scope<T>(&self, frame: Option<&Frame>, action: impl FnOnce(&Scope) -> T) -> T {
        match self.focused().zip(frame) {
            Some(((thread, _), frame)) => {
                let modules = &modules_of(thread.program());
                action(&Scope { modules, site: Some(frame.site), thread: Some((&thread, frame.real)) })
            }
            None => action(&Scope { modules: &self.code.modules(), site: None, thread: None }),
        }
    }

    pub(crate) fn in_selected_scope<T>(&self, action: impl FnOnce(&Scope) -> T) -> T {
        self.in_scope(self.frames().get(self.selected_frame()), action)
    }

    /// What is in scope in a frame, innermost first. `None` if the program was built without that knowledge.
    pub fn variables(&self, frame: &Frame) -> Result<Option<Vec<Variable>>> {
        self.in_scope(Some(frame), |scope| {
            if scope.host_version().is_some() {
                let local = |(name, value)| Variable { name, is_parameter: false, value: Ok(value) };
                return Ok(Some(scope.mapped_locals().into_iter().map(local).collect()));
            }
            let variables = scope.variables()?.map(|variable| Variable {
                name: variable.name.clone(),
                is_parameter: variable.is_parameter,
                value: scope.value_of(variable).and_then(|value| match value::numba::is_array(&value.ty) {
                    true => value.loaded(scope),
                    false => Ok(value),
                }),
            });
            Ok(scope.has_variables().then(|| variables.collect()))
        })
    }

    /// The value of an expression in the selected frame, which changes nothing. It keeps what memory holds now.
    pub fn evaluate(&self, text: &str) -> Result<Value> {
        let language = self.language();
        self.in_selected_scope(|scope| {
            let evaluator = Evaluator::new(scope, self.history).in_language(language);
            evaluator.value(&expression::parse_in(text, scope, language)?)?.loaded(scope)
        })
    }

    /// The message's text in the selected frame.
    pub fn format(&self, message: &Message) -> Result<String> {
        self.in_selected_scope(|scope| message.render(&message.parse_arguments(scope)?, scope, self.history))
    }

    /// The type of an expression, or the type that the text names, and whether it was the latter.
    pub fn type_of(&self, text: &str) -> Result<(Type, bool)> {
        let language = self.language();
        self.in_selected_scope(|scope| match expression::parse_type(text, scope, language)? {
            Some(ty) => Ok((ty, true)),
            None => {
                let evaluator = Evaluator::new(scope, self.history).in_language(language).assigning();
                Ok((evaluator.type_of(&expression::parse_in(text, scope, language)?)?, false))
            }
        })
    }

    /// The generic address that a pointer or a number holds, or at which anything else is.
    pub fn address_in(&self, value: &Value) -> Result<u64> {
        self.in_selected_scope(|scope| match value::Scalar::of(&value.ty) {
            Some(_) => value.target_address(scope),
            None => value.required_address(),
        })
    }

    /// `size` bytes of memory as one number.
    pub fn examine(&self, address: u64, size: u64, format: Format) -> Result<String> {
        let (ty, format) = match format {
            Format::Float if size > 1 => (Type::base("float", Encoding::Float, size), format),
            Format::Hexadecimal => (value::builtin::integer(size, false), Format::Padded),
            _ => (value::builtin::integer(size, true), format),
        };
        let text =
            self.describe(&Value::at(ty, address), Style { format: Some(format), ..Style::default() })?;
        Ok(if format == Format::Binary { format!("{text:0>0$}", size as usize * 8) } else { text })
    }

    /// The string at an address, and how many bytes of it that shows.
    pub fn examine_string(&self, address: u64, style: Style) -> Result<(String, u64)> {
        self.in_selected_scope(|scope| value::string_at(address, style, scope))
    }

    /// A value in C's syntax. Strings and references are read through the focused thread.
    pub fn describe(&self, value: &Value, style: Style) -> Result<String> {
        match self.focused() {
            Some((thread, _)) => {
                value::describe(value, style, &Scope { modules: &[], site: None, thread: Some((&thread, 0)) })
            }
            None => value::describe(value, style, &Scope { modules: &[], site: None, thread: None }),
        }
    }
}
