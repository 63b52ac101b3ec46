//! `break` and the commands that manage breakpoints.

use anyhow::{Context, Result, bail};
use debugger::{Breakpoint, CodeLocation, Place};

use super::console::{complain, show};
use super::{Prompt, parse_number, split_word};

pub fn title(breakpoint: &Breakpoint) -> String {
    let kind = match breakpoint {
        Breakpoint { message: Some(_), .. } => "Dprintf",
        Breakpoint { is_temporary: true, .. } => "Temporary breakpoint",
        _ => "Breakpoint",
    };
    format!("{kind} {}", breakpoint.number)
}

/// `PLACE if CONDITION` as its two parts.
pub fn split_condition(text: &str) -> (&str, Option<&str>) {
    let is_keyword = |&(start, _): &(usize, _)| {
        text[..start].chars().next_back().is_none_or(char::is_whitespace)
            && text[start + 2..].chars().next().is_none_or(|next| next.is_whitespace() || next == '(')
    };
    match text.match_indices("if").find(is_keyword) {
        Some((start, _)) => (text[..start].trim(), Some(text[start + 2..].trim())),
        None => (text, None),
    }
}

impl Prompt {
    pub(super) fn add_breakpoint(&mut self, arguments: &str, is_temporary: bool) -> Result<()> {
        self.add_breakpoint_with(arguments, |breakpoint| breakpoint.is_temporary = is_temporary)
    }

    pub(super) fn add_breakpoint_with(
        &mut self,
        arguments: &str,
        adjust: impl FnOnce(&mut Breakpoint),
    ) -> Result<()> {
        let (written, condition) = split_condition(arguments);
        if condition == Some("") {
            bail!("Argument required (boolean expression).");
        }
        let place = if written.is_empty() || written.starts_with(['+', '-']) {
            let here = self.selected_line().context("No default breakpoint location now selected.")?;
            let offset = if written.is_empty() { 0 } else { parse_number(written)? };
            Place::Line { file: Some(here.file), line: here.line.saturating_add_signed(offset).max(1) }
        } else {
            self.place(written)?
        };
        let may_ask = self.may_ask() && !place.is_in_script();
        let mut breakpoint = Breakpoint::new(written, place);
        breakpoint.condition = condition.map(str::to_owned);
        adjust(&mut breakpoint);
        let needs_leave = self.settings.allows_pending.map_or(may_ask, |allows| !allows);
        if needs_leave && !self.debugger.has_code_for(&breakpoint)? {
            let why = self.debugger.why_pending(&breakpoint);
            if self.settings.allows_pending == Some(false) {
                bail!(why);
            }
            complain(&why);
            if !self.console.opts_in("Make breakpoint pending on future shared library load?")? {
                return Ok(());
            }
        }
        let breakpoint = self.debugger.add_breakpoint(breakpoint)?.clone();
        let title = title(&breakpoint);
        match &breakpoint.locations[..] {
            [] => {
                if !needs_leave {
                    complain(&self.debugger.why_pending(&breakpoint));
                }
                show!("{title} ({written}) pending.");
            }
            [CodeLocation { ptx_line, source: None, .. }] => show!("{title} at {ptx_line:#x}"),
            [CodeLocation { ptx_line, source: Some(source), .. }] => {
                show!(
                    "{title} at {ptx_line:#x}: file {}, line {}.",
                    self.settings.file_name(&source.file),
                    source.line
                );
            }
            all @ [first, ..] => {
                show!("{title} at {:#x}: {written}. ({} locations)", first.ptx_line, all.len())
            }
        }
        Ok(())
    }

    pub(super) fn condition(&mut self, arguments: &str) -> Result<()> {
        let (number, condition) = split_word(arguments);
        if number.is_empty() {
            bail!("Argument required (breakpoint number).");
        }
        self.debugger
            .set_condition(parse_number(number)?, (!condition.is_empty()).then(|| condition.to_owned()))?;
        if condition.is_empty() && self.is_interactive {
            show!("Breakpoint {number} now unconditional.");
        }
        Ok(())
    }

    pub(super) fn delete(&mut self, list: &str) -> Result<()> {
        let numbers = self.breakpoint_numbers(list)?;
        if list.is_empty() && !numbers.is_empty() {
            self.confirm("Delete all breakpoints?")?;
        }
        Ok(numbers.into_iter().try_for_each(|number| self.debugger.delete_breakpoint(number))?)
    }

    pub(super) fn enable(&mut self, list: &str, is_enabled: bool) -> Result<()> {
        let numbers = self.breakpoint_numbers(list)?;
        Ok(numbers.into_iter().try_for_each(|number| self.debugger.enable_breakpoint(number, is_enabled))?)
    }

    /// The breakpoints that a list such as `1 3-5` names. An empty list names all.
    pub(super) fn breakpoint_numbers(&self, list: &str) -> Result<Vec<u32>> {
        let (first, rest) = split_word(list);
        let list = if "breakpoints".starts_with(first) { rest } else { list };
        let all: Vec<u32> = self.debugger.breakpoints().map(|breakpoint| breakpoint.number).collect();
        let mut ranges = Vec::new();
        for word in list.split_whitespace() {
            let (first, last) =
                word.split_once('-').filter(|(first, _)| !first.is_empty()).unwrap_or((word, word));
            let range = parse_number(first)?..=parse_number(last)?;
            if !all.iter().any(|number| range.contains(number)) {
                bail!("No breakpoint number {word}.");
            }
            ranges.push(range);
        }
        Ok(all
            .into_iter()
            .filter(|number| ranges.is_empty() || ranges.iter().any(|range| range.contains(number)))
            .collect())
    }

    pub(super) fn show_breakpoints(&mut self, list: &str) -> Result<()> {
        let numbers = self.breakpoint_numbers(list)?;
        if numbers.is_empty() {
            show!("No breakpoints or watchpoints.");
            return Ok(());
        }
        show!("Num     Type           Disp Enb Address            What");
        for breakpoint in
            self.debugger.breakpoints().filter(|breakpoint| numbers.contains(&breakpoint.number))
        {
            let (number, locations) = (breakpoint.number, &breakpoint.locations[..]);
            let disposition = if breakpoint.is_temporary { "del" } else { "keep" };
            let enabled = if breakpoint.is_enabled { "y" } else { "n" };
            let place = match locations {
                [] if breakpoint.watch.is_some() => format!("{:19}{}", "", breakpoint.written),
                [] => format!("<PENDING>          {}", breakpoint.written),
                [only] => self.address_and_function(only),
                _ => "<MULTIPLE>".to_owned(),
            };
            let kind = if breakpoint.message.is_some() { "dprintf" } else { "breakpoint" };
            let kind =
                breakpoint.watch.as_ref().map_or(kind, |watch| super::watchpoints::names(watch.kind).1);
            show!("{number:<8}{kind:<14} {disposition:<5}{enabled:<4}{place}");
            breakpoint.condition.iter().for_each(|condition| show!("\tstop only if {condition}"));
            if breakpoint.hits > 0 {
                show!(
                    "\tbreakpoint already hit {} time{}",
                    breakpoint.hits,
                    if breakpoint.hits == 1 { "" } else { "s" }
                );
            }
            if breakpoint.ignore_count > 0 {
                show!("\tignore next {} hits", breakpoint.ignore_count);
            }
            breakpoint.message.iter().for_each(|message| show!("        printf {}", message.written));
            self.actions.of(number).iter().for_each(|line| show!("        {line}"));
            for (location, index) in locations.iter().zip(1..).filter(|_| locations.len() > 1) {
                show!(
                    "{:<28}{enabled:<4}{}",
                    format!("{number}.{index}"),
                    self.address_and_function(location)
                );
            }
        }
        Ok(())
    }

    fn address_and_function(&self, location: &CodeLocation) -> String {
        format!(
            "{:#018x} in {} {}",
            location.ptx_line,
            debuginfo::demangle(&location.symbol),
            self.whereabouts(location)
        )
    }
}
