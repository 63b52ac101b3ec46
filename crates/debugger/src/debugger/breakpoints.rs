//! Adds and changes breakpoints and watchpoints, on the device and the host alike.

use super::Debugger;
use crate::watchpoints::watch_of;
use crate::{Breakpoint, LocationSpec, Result, SourceLine, WatchKind};

impl Debugger {
    /// Gives the breakpoint a number. If no known code is at its place it is pending, and waits for some.
    pub fn add_breakpoint(&mut self, mut breakpoint: Breakpoint) -> Result<&Breakpoint> {
        breakpoint.resolve(breakpoint.condition.clone(), &self.code, &self.history)?;
        self.host.add_breakpoint(&self.code, &mut self.breakpoints, breakpoint)
    }

    /// Whether any known code is at the breakpoint's place.
    pub fn has_code_for(&self, breakpoint: &Breakpoint) -> Result<bool> {
        let place = breakpoint.place();
        Ok(!place.sites(&self.code.sources, &self.code.modules())?.is_empty()
            || self.host.has_code_at(&self.code, place))
    }

    /// Why a breakpoint has no locations.
    pub fn why_pending(&self, breakpoint: &Breakpoint) -> String {
        let place = breakpoint.place();
        self.host.absence(&self.code, place, place.absence(&self.code.sources, &self.code.modules()))
    }

    pub fn breakpoints(&self) -> impl Iterator<Item = &Breakpoint> {
        self.breakpoints.iter()
    }

    pub fn delete_breakpoint(&mut self, number: u32) -> Result<()> {
        self.breakpoints.remove(number)
    }

    pub fn enable_breakpoint(&mut self, number: u32, is_enabled: bool) -> Result<()> {
        self.breakpoints.get_mut(number).map(|breakpoint| breakpoint.is_enabled = is_enabled)
    }

    /// Lets the breakpoint's next `count` stops pass.
    pub fn ignore_breakpoint(&mut self, number: u32, count: u64) -> Result<()> {
        self.breakpoints.get_mut(number).map(|breakpoint| breakpoint.ignore_count = count)
    }

    /// The numbers of the breakpoints that made the last stop.
    pub fn stopped_by(&self) -> &[u32] {
        &self.breakpoints.last_stop
    }

    /// Says where the messages of breakpoints go. They come while [`Debugger::wait`] runs.
    pub fn on_message(&mut self, printer: impl Fn(&str) + 'static) {
        self.breakpoints.printer = Some(std::rc::Rc::new(printer));
    }

    pub fn set_condition(&mut self, number: u32, condition: Option<String>) -> Result<()> {
        let mut changed = self.breakpoints.get_mut(number)?.clone();
        changed.resolve(condition, &self.code, &self.history)?;
        self.breakpoints.get_mut(number).map(|breakpoint| *breakpoint = changed)
    }

    /// Watches the bytes that the expression names now, in the selected frame.
    pub fn add_watchpoint(
        &mut self,
        text: &str,
        kind: WatchKind,
        condition: Option<String>,
    ) -> Result<&Breakpoint> {
        let mut breakpoint = Breakpoint::new(text, LocationSpec::Line { file: None, line: 0 });
        breakpoint.watch = Some(watch_of(self.inspector(), text, kind)?.0);
        if let Some(condition) = &condition {
            self.inspector().type_of(condition)?;
        }
        breakpoint.condition = condition;
        Ok(self.breakpoints.add(breakpoint))
    }

    /// The source line that a place names, whether or not it has code. A function's is its heading.
    pub fn find_line(&self, place: &LocationSpec) -> Result<SourceLine> {
        self.code.find_line(place).or_else(|error| self.host.line(&self.code, place).ok_or(error))
    }
}
