//! GDB as the host debugger.

use std::collections::VecDeque;
use std::io::BufRead;
use std::path::Path;
use std::time::Duration;

use serde_json::Value as Json;

use super::backend::*;
use super::mi::{quoted, record};
use super::{HostFrame, HostValue, HostVariable};
use crate::{Error, LocationSpec, Result, SourceLine};

const SETUP: [&str; 7] = [
    "-gdb-set mi-async on",
    "-gdb-set confirm off",
    "-gdb-set width 0",
    "-gdb-set unwindonsignal on",
    // The terminal's signals reach the program too, and `SIGSTOP` is how we pause it.
    "-interpreter-exec console \"handle SIGINT SIGTSTP SIGCONT nostop noprint nopass\"",
    "-interpreter-exec console \"handle SIGSTOP nopass\"",
    "-enable-pretty-printing",
];

pub(super) struct Gdb {
    peer: Peer,
    /// Those that came while we waited for an answer.
    stops: VecDeque<Json>,
    returned: Option<String>,
    has_breakpoints: bool,
}

fn is_stop(record: &Json) -> bool {
    record["kind"] == "*stopped"
}

fn number(value: &Json) -> u64 {
    text(value).parse().unwrap_or_default()
}

impl std::fmt::Display for At {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "--thread {} --frame {}", self.thread, self.frame)
    }
}

impl Gdb {
    pub fn attach(program: &Path, around: Surroundings) -> Result<Gdb> {
        let target = around.target.as_raw_pid();
        let peer = Peer::start("GDB", program, &["--interpreter=mi", "-nx", "-q"], around, |output| {
            let mut line = Vec::new();
            output.read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
            let record = record(&line);
            let is_stop = is_stop(&record);
            Some((record, is_stop))
        })?;
        let mut gdb = Gdb { peer, stops: VecDeque::new(), returned: None, has_breakpoints: false };
        SETUP.into_iter().try_for_each(|command| gdb.ask(command).map(drop))?;
        gdb.ask(&format!("-target-attach {target}"))?;
        gdb.next_stop(ATTACH_TIME)?.ok_or_else(|| Error::new("no answer"))?;
        Ok(gdb)
    }

    fn ask(&mut self, command: &str) -> Result<Json> {
        self.exchange(command, false).map(|(answer, _)| answer)
    }

    /// A command's results and its console output.
    fn exchange(&mut self, command: &str, may_call: bool) -> Result<(Json, String)> {
        self.peer.write(&format!("{command}\n"))?;
        let mut output = String::new();
        loop {
            let record = self.peer.read(may_call)?;
            match text(&record["kind"]) {
                "^error" => return Err(Error::new(text(&record["msg"]))),
                kind if kind.starts_with('^') => return Ok((record, output)),
                "~" => output += text(&record["text"]),
                // A stop in a called function is told by the command's error.
                "*stopped" if may_call && !text(&record["reason"]).starts_with("exited") => {}
                "*stopped" => self.stops.push_back(record),
                _ => {}
            }
        }
    }

    /// For what MI has no command for. The expression is the rest of the line, so it can add no other.
    fn console(&mut self, at: At, command: &str, expression: &str) -> Result<String> {
        let line = quoted(&format!("{command} {expression}"));
        let (_, output) = self.exchange(&format!("-interpreter-exec {at} console {line}"), true)?;
        Ok(output.trim_end().to_owned())
    }

    fn insert(&mut self, place: &LocationSpec, condition: Option<&str>) -> Result<u64> {
        let (file, rest) = match place {
            LocationSpec::Line { file, line } => (file, format!("--line {line}")),
            LocationSpec::Function { file, name } => (file, format!("--function {}", quoted(name))),
            LocationSpec::Address(_) => unreachable!("only device code is found by its address"),
        };
        let file = file.as_ref().map(|file| format!("--source {}", quoted(file))).unwrap_or_default();
        let condition = condition.map(|text| format!("-c {}", quoted(text))).unwrap_or_default();
        Ok(number(&self.ask(&format!("-break-insert -f {condition} {file} {rest}"))?["bkpt"]["number"]))
    }

    /// A variable object's children. GDB puts a C++ class's under `public` and its kin, which have no type.
    fn children(&mut self, object: &Json, found: &mut Vec<(String, String)>) -> Result<()> {
        let answer = self.ask(&format!("-var-list-children {} 0 {MAX_ELEMENTS}", quoted(text(object))))?;
        for child in items(&answer["children"]) {
            if child["type"].is_null() {
                self.children(&child["name"], found)?;
            } else if let Ok(path) =
                self.ask(&format!("-var-info-path-expression {}", quoted(text(&child["name"]))))
            {
                found.push((text(&child["exp"]).to_owned(), text(&path["path_expr"]).to_owned()));
            }
        }
        Ok(())
    }
}

impl Backend for Gdb {
    fn set_breakpoints(&mut self, traps: &[Trap]) -> Result<Vec<(u64, Option<Error>)>> {
        if std::mem::replace(&mut self.has_breakpoints, !traps.is_empty()) {
            self.ask("-break-delete")?;
        }
        let insert = |trap: &Trap| match self.insert(&trap.place, trap.condition.as_deref()) {
            Ok(id) => Ok((id, None)),
            Err(error) => Ok((self.insert(&trap.place, None)?, Some(error))),
        };
        traps.iter().map(insert).collect()
    }

    fn resume(&mut self, thread: ThreadNumber, pace: Pace) -> Result<()> {
        let at = At { thread, frame: 0 };
        let command = match pace {
            Pace::Continue => "-exec-continue".to_owned(),
            Pace::Over => format!("-exec-next {at}"),
            Pace::Into => format!("-exec-step {at}"),
            Pace::Out => format!("-exec-finish {at}"),
        };
        self.ask(&command).map(drop)
    }

    fn pause(&mut self) -> Result<()> {
        self.peer.stop_target();
        Ok(())
    }

    fn next_stop(&mut self, patience: Duration) -> Result<Option<Stop>> {
        let stop = loop {
            match self.stops.pop_front().map_or_else(|| self.peer.poll(patience), |stop| Ok(Some(stop)))? {
                Some(record) if is_stop(&record) => break record,
                Some(_) => {}
                None => return Ok(None),
            }
        };
        self.returned = stop["return-value"].as_str().map(str::to_owned);
        let cause = match (text(&stop["reason"]), text(&stop["signal-name"])) {
            ("breakpoint-hit", _) => Cause::Breakpoints(vec![number(&stop["bkptno"])]),
            ("end-stepping-range" | "function-finished", _) => Cause::Stepped,
            (reason, _) if reason.starts_with("exited") => Cause::Exited,
            (_, "" | "0" | "SIGSTOP") => Cause::Paused,
            (_, name) => Cause::Signal(name.to_owned()),
        };
        Ok(Some(Stop { thread: number(&stop["thread-id"]), cause }))
    }

    fn thread(&mut self, id: i32) -> Result<ThreadNumber> {
        // Its name is such as `Thread 0x7f4c (LWP 12)` or `process 12`.
        let is_it =
            |thread: &&Json| text(&thread["target-id"]).split([' ', ')']).any(|word| word.parse() == Ok(id));
        let answer = self.ask("-thread-info")?;
        let found = items(&answer["threads"]).iter().find(is_it);
        found
            .map(|thread| number(&thread["id"]))
            .ok_or_else(|| Error::new(format!("GDB sees no thread {id}.")))
    }

    fn frames(&mut self, thread: ThreadNumber) -> Result<Vec<HostFrame>> {
        let answer = self.ask(&format!("-stack-list-frames --thread {thread} 0 {}", MAX_FRAMES - 1))?;
        let frame = |frame: &Json| HostFrame {
            function: text(&frame["func"]).to_owned(),
            source: frame["fullname"]
                .as_str()
                .map(|file| SourceLine { file: file.to_owned(), line: number(&frame["line"]) as u32 }),
            address: address(&frame["addr"]),
            binary: None,
        };
        Ok(items(&answer["stack"]).iter().map(frame).collect())
    }

    fn variables(&mut self, at: At) -> Result<Vec<HostVariable>> {
        let answer = self.ask(&format!("-stack-list-variables {at} --all-values"))?;
        let variable = |variable: &Json| HostVariable {
            name: text(&variable["name"]).to_owned(),
            is_parameter: !variable["arg"].is_null(),
            text: text(&variable["value"]).to_owned(),
        };
        Ok(items(&answer["variables"]).iter().map(variable).collect())
    }

    fn evaluate(&mut self, at: At, expression: &str, format: Option<char>) -> Result<HostValue> {
        let command = format.map_or_else(|| "output".to_owned(), |letter| format!("output/{letter}"));
        let text = self.console(at, &command, expression)?;
        Ok(HostValue { text, type_name: self.type_of(at, expression, false).unwrap_or_default() })
    }

    fn members(&mut self, at: At, expression: &str) -> Result<Vec<(String, String)>> {
        let (object, mut found) =
            (self.ask(&format!("-var-create {at} - * {}", quoted(expression)))?, Vec::new());
        let listed = self.children(&object["name"], &mut found);
        self.ask(&format!("-var-delete {}", quoted(text(&object["name"]))))?;
        listed.map(|()| found)
    }

    fn type_of(&mut self, at: At, expression: &str, spells_out: bool) -> Result<String> {
        let output = self.console(at, if spells_out { "ptype" } else { "whatis" }, expression)?;
        Ok(output.trim_start_matches("type = ").to_owned())
    }

    fn examine(&mut self, at: At, letters: &str, expression: &str) -> Result<String> {
        self.console(at, &format!("x/{letters}"), expression)
    }

    fn returned(&mut self, thread: ThreadNumber) -> Result<Option<HostValue>> {
        // `finish` has put it in GDB's history.
        self.returned.take().map(|_| self.evaluate(At { thread, frame: 0 }, "$", None)).transpose()
    }
}
