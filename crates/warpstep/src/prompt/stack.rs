//! `backtrace`, `frame`, `up`, `down`, `info args` and `info locals`.

use anyhow::{Result, bail};
use debugger::{CodeLocation, Detail, Frame, NO_VARIABLES, Style, Variable};

use super::console::{Ink, complain, paint, show};
use super::{Prompt, parse_number};

impl Prompt {
    /// `at scan.cu:12`, or without lines, `from` the module.
    pub(super) fn whereabouts(&self, location: &CodeLocation) -> String {
        match &location.source {
            Some(source) => {
                format!("at {}:{}", paint(Ink::File, self.settings.file_name(&source.file)), source.line)
            }
            None => format!("from {}", location.module),
        }
    }

    /// `scan<<<(2,1,1),(32,1,1)>>> (n=64) at scan.cu:12`
    pub(super) fn frame_heading(&self, frame: &Frame, may_show_address: bool) -> String {
        let location = &frame.location;
        let shows_address = frame.is_mid_line && (may_show_address || location.source.is_none());
        let address = paint(Ink::Address, format!("{:#018x}", location.ptx_line));
        let address = if shows_address { format!("{address} in ") } else { String::new() };
        // A target region's grid is libgomp's business.
        let launch = frame.launch.filter(|_| self.debugger.seat().is_none());
        let launch = launch.map(|(grid, block)| format!("<<<{grid},{block}>>>")).unwrap_or_default();
        let arguments = match self.debugger.variables(frame) {
            Ok(variables) => {
                let parameters = variables.iter().flatten().filter(|variable| variable.is_parameter);
                let assigned = |variable: &Variable| {
                    format!(
                        "{}={}",
                        paint(Ink::Variable, &variable.name),
                        self.value_text(variable, Detail::Brief)
                    )
                };
                parameters.map(assigned).collect::<Vec<_>>().join(", ")
            }
            Err(error) => format!("<error: {error}>"),
        };
        let name = paint(Ink::Function, debuginfo::qualified_name(&location.symbol));
        format!("{address}{name}{launch} ({arguments}) {}", self.whereabouts(location))
    }

    pub(super) fn numbered_frame(&self, index: usize, frame: &Frame) -> String {
        format!("#{index:<2} {}", self.frame_heading(frame, true))
    }

    fn value_text(&self, variable: &Variable, detail: Detail) -> String {
        let text = variable
            .value
            .clone()
            .and_then(|value| self.debugger.describe(&value, Style { detail, ..self.settings.style }));
        text.unwrap_or_else(|error| format!("<error reading variable {} ({error})>", variable.name))
    }

    fn stack(&self) -> Result<Vec<Frame>> {
        let frames = self.debugger.frames();
        match (frames.is_empty(), self.debugger.is_running()) {
            (true, true) if !self.debugger.debugs_host() => {
                bail!("No stack: the program is in host code, and only kernels have frames here.")
            }
            (true, false) => bail!("No stack."),
            _ => Ok(frames),
        }
    }

    pub(super) fn backtrace(&mut self, arguments: &str) -> Result<()> {
        let frames = self.stack()?;
        let (mut first, mut last, mut is_full) = (usize::MAX, usize::MAX, false);
        for word in arguments.split_whitespace() {
            match word.strip_prefix('-') {
                _ if word.trim_start_matches('-') == "full" => is_full = true,
                Some(count) => last = parse_number(count)?,
                None => first = parse_number(word)?,
            }
        }
        let (depth, trouble) = match self.depth(first) {
            Err(error) if !frames.is_empty() => (frames.len(), Some(error)),
            depth => (depth?, None),
        };
        let shown = depth.saturating_sub(last)..depth.min(first);
        for index in shown.clone() {
            if let Some(on_host) = index.checked_sub(frames.len()) {
                self.show_host_frame(on_host, is_full)?;
                continue;
            }
            show!("{}", self.numbered_frame(index, &frames[index]));
            if is_full {
                self.list_variables(&frames[index], false, "        ")?;
            }
        }
        if shown.end < depth && self.is_interactive {
            show!("(More stack frames follow...)");
        }
        trouble.iter().for_each(|why| complain(&format!("note: {why}")));
        Ok(())
    }

    pub(super) fn frame(&mut self, level: &str) -> Result<()> {
        let level = level.strip_prefix("level ").unwrap_or(level);
        self.select(if level.is_empty() { self.selected_level() } else { parse_number(level)? })
    }

    pub(super) fn climb(&mut self, count: &str, direction: isize) -> Result<()> {
        let (from, kernels) = (self.selected_level(), self.stack()?.len());
        let steps = if count.is_empty() { direction } else { direction.saturating_mul(parse_number(count)?) };
        let to = from.saturating_add_signed(steps);
        let depth = match self.depth(to.saturating_add(1)) {
            Err(_) if from + 1 < kernels => kernels,
            depth => depth?,
        };
        let to = to.min(depth.saturating_sub(1));
        match direction {
            1 if to == from && count.is_empty() => bail!("Initial frame selected; you cannot go up."),
            _ if to == from && count.is_empty() => {
                bail!("Bottom (innermost) frame selected; you cannot go down.")
            }
            _ => self.select(to),
        }
    }

    fn select(&mut self, index: usize) -> Result<()> {
        let frames = self.stack()?;
        if index >= frames.len() && self.debugger.has_host_frames() {
            return self.select_host_frame(index - frames.len());
        }
        self.debugger.select_frame(index)?;
        show!("{}", self.numbered_frame(index, &frames[index]));
        self.show_line_of(&frames[index]);
        Ok(())
    }

    pub(super) fn show_variables(&mut self, parameters: bool) -> Result<()> {
        match self.debugger.frames().get(self.debugger.selected_frame()) {
            Some(frame) => self.list_variables(frame, parameters, ""),
            None => bail!("No frame selected."),
        }
    }

    fn list_variables(&self, frame: &Frame, parameters: bool, indent: &str) -> Result<()> {
        let Some(mut variables) = self.debugger.variables(frame)? else {
            let advice = self.debugger.seat().map_or(NO_VARIABLES, |_| "Build the program with -g.");
            show!("{indent}No symbol table info available.\n{indent}{advice}");
            return Ok(());
        };
        variables.retain(|variable| variable.is_parameter == parameters);
        if variables.is_empty() {
            show!("{indent}No {}.", if parameters { "arguments" } else { "locals" });
        }
        for variable in &variables {
            show!(
                "{indent}{} = {}",
                paint(Ink::Variable, &variable.name),
                self.value_text(variable, Detail::Plain)
            );
        }
        Ok(())
    }
}
