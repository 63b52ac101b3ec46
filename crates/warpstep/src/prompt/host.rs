//! Host frames: what commands do in one, and what is said when host code stops.

use anyhow::{Result, anyhow, bail};
use debugger::{HostFrame, HostValue, NO_HOST_LINES, Reason, SourceLine};

use super::commands::{Command, expand};
use super::console::{complain, show};
use super::{Prompt, split_word};
use crate::launcher::signals;

/// These would silently look at a kernel's frame, which isn't the selected one.
const DEVICE_ONLY: [&str; 8] =
    ["display", "printf", "lanes", "disassemble", "watch", "rwatch", "awatch", "who-wrote"];

#[derive(Default)]
pub struct HostView {
    /// The depth and function of the host frame that was last shown. A step within it doesn't name it again.
    call: Option<(usize, String)>,
    has_hinted: bool,
}

/// `/FORMAT EXPRESSION` as its two parts.
fn split_format(arguments: &str) -> (&str, &str) {
    let Some(rest) = arguments.strip_prefix('/') else { return ("", arguments) };
    rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len()))
}

impl Prompt {
    /// Runs a command, with the host debugger if it is about the selected frame and that is the host's.
    pub(super) fn dispatch(&mut self, command: &Command, arguments: &str) -> Result<()> {
        let (word, rest) = split_word(arguments);
        let (name, own) = match command.name {
            "info" if rest.is_empty() => {
                (expand("", word, ["args", "locals"]).ok().filter(|_| word.len() > 1), "")
            }
            "set" if word.len() >= 3 && "variable".starts_with(word) => (Some("set variable"), rest),
            "print" | "output" | "call" | "x" | "whatis" | "ptype" => (Some(command.name), arguments),
            "printf" if arguments.ends_with('"') => (None, ""),
            name => (Some(name).filter(|name| DEVICE_ONLY.contains(name)), ""),
        };
        let Some((name, frame)) = name.zip(self.debugger.selected_host_frame()) else {
            return (command.run)(self, arguments);
        };
        if DEVICE_ONLY.contains(&name) && self.debugger.focus().is_some() {
            bail!("\"{name}\" works only in a kernel's frames. Select one with \"frame 0\".");
        }
        if DEVICE_ONLY.contains(&name) {
            return (command.run)(self, arguments)
                .map_err(|error| anyhow!("{error:#}\n\"{name}\" doesn't see host code."));
        }
        match self.debugger.host_frames() {
            Ok(_) => self.in_host_frame(frame, name, own),
            Err(why) => (command.run)(self, arguments).map_err(|error| anyhow!("{error:#}\n{why}")),
        }
    }

    fn in_host_frame(&mut self, frame: usize, name: &str, arguments: &str) -> Result<()> {
        let (letters, expression) = split_format(arguments);
        let expression = if expression.trim().is_empty() && name != "x" { "$" } else { expression };
        match name {
            "args" | "locals" => self.list_host_variables(frame, name == "args", "")?,
            "whatis" | "ptype" => {
                show!("type = {}", self.debugger.host_type(frame, expression, name == "ptype")?)
            }
            "x" => show!("{}", self.debugger.host_examine(frame, letters, expression)?),
            _ => {
                super::data::format(letters)?;
                let value = self.debugger.host_evaluate(frame, expression, letters.chars().next())?;
                match name {
                    "output" => super::console::write(&value.text),
                    "print" => self.show_host_value("", value),
                    "call" if !matches!(&*value.type_name, "void" | "") => self.show_host_value("", value),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn show_host_value(&mut self, lead: &str, value: HostValue) {
        let text = value.text.clone();
        show!("{lead}${} = {text}", self.debugger.remember_host(value));
    }

    /// How many frames there are. The host's are counted, and so attached to, only if `wanted` reaches them.
    pub(super) fn depth(&mut self, wanted: usize) -> Result<usize> {
        let kernels = self.debugger.frames().len();
        if wanted <= kernels || !self.debugger.has_host_frames() {
            return Ok(kernels);
        }
        Ok(kernels + self.debugger.host_frames()?.len())
    }

    /// The selected frame's number in a backtrace.
    pub(super) fn selected_level(&self) -> usize {
        let on_host = self.debugger.selected_host_frame();
        on_host.map_or_else(|| self.debugger.selected_frame(), |index| self.debugger.frames().len() + index)
    }

    /// The selected frame's line.
    pub(super) fn selected_line(&mut self) -> Option<SourceLine> {
        match self.debugger.selected_host_frame() {
            Some(index) => self.debugger.host_frames().ok()?.into_iter().nth(index)?.source,
            None => self.debugger.frames().into_iter().nth(self.debugger.selected_frame())?.location.source,
        }
    }

    fn host_frame(&mut self, index: usize) -> Result<HostFrame> {
        self.debugger.host_frames()?.into_iter().nth(index).ok_or_else(|| anyhow!("No stack."))
    }

    /// `launch (n=64) at scan.cu:40`
    fn host_heading(&mut self, index: usize, shows_address: bool) -> Result<String> {
        let frame = self.host_frame(index)?;
        let variables =
            if frame.source.is_some() { self.debugger.host_variables(index)? } else { Vec::new() };
        let assigned = variables.iter().filter(|variable| variable.is_parameter).map(|parameter| {
            format!(
                "{}={}",
                parameter.name,
                if parameter.text.ends_with('}') { "..." } else { &parameter.text }
            )
        });
        let arguments = assigned.collect::<Vec<_>>().join(", ");
        let address = if (shows_address && frame.address != 0) || frame.source.is_none() {
            format!("{:#018x} in ", frame.address)
        } else {
            String::new()
        };
        let whereabouts = match (&frame.source, &frame.binary) {
            (Some(source), _) => format!(" at {}:{}", self.settings.file_name(&source.file), source.line),
            (None, Some(binary)) => format!(" from {}", binary.display()),
            (None, None) => String::new(),
        };
        Ok(format!("{address}{} ({arguments}){whereabouts}", frame.function))
    }

    pub(super) fn show_host_frame(&mut self, index: usize, is_full: bool) -> Result<()> {
        let level = self.debugger.frames().len() + index;
        show!("#{level:<2} {}", self.host_heading(index, level > 0)?);
        if is_full { self.list_host_variables(index, false, "        ") } else { Ok(()) }
    }

    pub(super) fn select_host_frame(&mut self, index: usize) -> Result<()> {
        self.debugger.select_host_frame(index)?;
        self.show_host_frame(index, false)?;
        self.show_host_line(index)
    }

    fn show_host_line(&mut self, index: usize) -> Result<()> {
        let (depth, frame) = (self.debugger.host_frames()?.len() - index, self.host_frame(index)?);
        frame.source.iter().for_each(|source| self.show_line(source));
        let has_lines = |it: &HostFrame| it.binary == frame.binary && it.source.is_some();
        if frame.binary == self.program.as_ref().and_then(|path| path.canonicalize().ok())
            && !self.debugger.host_frames()?.iter().any(has_lines)
            && !std::mem::replace(&mut self.host.has_hinted, true)
        {
            complain(&format!("note: {NO_HOST_LINES}"));
        }
        self.host.call = Some((depth, frame.function));
        Ok(())
    }

    fn list_host_variables(&mut self, index: usize, parameters: bool, indent: &str) -> Result<()> {
        // Python's frames have no address.
        if matches!(self.host_frame(index)?, HostFrame { source: None, .. } | HostFrame { address: 0, .. }) {
            show!("{indent}No symbol table info available.");
            return Ok(());
        }
        let mut variables = self.debugger.host_variables(index)?;
        variables.retain(|variable| variable.is_parameter == parameters);
        if variables.is_empty() {
            show!("{indent}No {}.", if parameters { "arguments" } else { "locals" });
        }
        variables.iter().for_each(|variable| show!("{indent}{} = {}", variable.name, variable.text));
        Ok(())
    }

    /// Shows a stop that has no kernel in focus. The result is whether it has host frames to show.
    pub(super) fn show_host_stop(&mut self, reason: &Reason) -> Result<bool> {
        if self.debugger.selected_host_frame().is_none() {
            self.host.call = None;
            return Ok(false);
        }
        let frames =
            self.debugger.host_frames().inspect_err(|why| complain(&why.to_string())).unwrap_or_default();
        let Some(innermost) = frames.first() else { return Ok(false) };
        let is_same_call = self.host.call == Some((frames.len(), innermost.function.clone()));
        if self.announced.take().is_some() {
            show!("[Switching focus to host code]");
        }
        match reason {
            Reason::Breakpoint { breakpoint, .. } => {
                show!("\n{}, {}", super::breakpoints::title(breakpoint), self.host_heading(0, false)?);
            }
            Reason::Stepped if is_same_call => {}
            Reason::Stepped => show!("{}", self.host_heading(0, false)?),
            Reason::Signal(name) => {
                let meaning = super::running::signal_number(name).map(signals::describe);
                show!(
                    "\nProgram received signal {name}{}.",
                    meaning.map(|text| format!(", {text}")).unwrap_or_default()
                );
                show!("{}", self.host_heading(0, true)?);
            }
            _ => show!("{}", self.host_heading(0, true)?),
        }
        self.show_host_line(0)?;
        if let Some(value) = self.debugger.host_result() {
            self.show_host_value("Value returned is ", value);
        }
        Ok(true)
    }
}
