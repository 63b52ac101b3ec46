//! LLDB as the host debugger, through `lldb-dap` and the Debug Adapter Protocol.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{BufRead, Read};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::backend::*;
use super::{HostFrame, HostValue, HostVariable};
use crate::{Error, LocationSpec, Result, SourceLine};

/// The terminal's signals reach the program too.
const SETUP: &str = "process handle SIGINT SIGTSTP SIGCONT --stop false --pass false --notify false";
/// The protocol doesn't tell parameters from locals, so frames' names are made to, after a mark.
const FRAME_FORMAT: &str = "${function.name-without-args}{\u{1}${function.name-with-args}}";
/// The name of the local variable in which LLDB shows a function's result.
const RESULT: &str = "(Return Value)";
const MAX_DEPTH: usize = 6;

pub(super) struct Lldb {
    peer: Peer,
    requests: u64,
    /// What came while we waited for an answer.
    unread: VecDeque<Json>,
    /// Those that have had breakpoints.
    files: BTreeSet<String>,
    thread: ThreadNumber,
}

fn read_message(input: &mut impl BufRead) -> Option<Json> {
    let mut length = None;
    for line in input.by_ref().lines() {
        let line = line.ok()?;
        match (line.trim().strip_prefix("Content-Length:"), length) {
            (Some(digits), _) => length = digits.trim().parse().ok(),
            (None, Some(_)) if line.trim().is_empty() => break,
            _ => {}
        }
    }
    let mut body = Vec::new();
    input.take(length?).read_to_end(&mut body).ok()?;
    serde_json::from_str(&String::from_utf8_lossy(&body)).ok()
}

fn is_stop(message: &Json) -> bool {
    // Other threads that stopped at the same moment get events too, which don't ask for the focus.
    (message["event"] == "stopped" && message["body"]["preserveFocusHint"] != true)
        || message["event"] == "exited"
}

fn body_of(mut response: Json) -> Result<Json> {
    if response["success"] == true {
        return Ok(response["body"].take());
    }
    let message = response["body"]["error"]["format"].as_str().unwrap_or(text(&response["message"]));
    // The compiler's diagnostics quote the expression, and say where in LLDB's wrapper it is.
    let line = message.split_once("error: ").map_or(message, |(_, rest)| rest).replacen(":\n ", ":", 1);
    let line = line.lines().next().unwrap_or_default();
    let line = line
        .strip_prefix("<user expression")
        .and_then(|rest| rest.split_once(": "))
        .map_or(line, |(_, rest)| rest);
    Err(Error::new(if line.ends_with("couldn't read its memory") {
        "Cannot access memory."
    } else {
        line.trim()
    }))
}

impl Lldb {
    pub fn attach(program: &Path, around: Surroundings) -> Result<Lldb> {
        let target = around.target.as_raw_pid();
        let peer = Peer::start("LLDB", program, &[], around, |output| {
            let message = read_message(output)?;
            let is_stop = is_stop(&message);
            Some((message, is_stop))
        })?;
        let mut lldb = Lldb {
            peer,
            requests: 0,
            unread: VecDeque::new(),
            files: BTreeSet::new(),
            thread: target as u64,
        };
        let hello = json!({ "adapterID": "lldb-dap", "pathFormat": "path", "linesStartAt1": true, "$__lldb_sourceInitFile": false });
        lldb.ask("initialize", hello)?;
        let settings = json!({
            "pid": target, "stopOnEntry": true, "postRunCommands": [SETUP], "customFrameFormat": FRAME_FORMAT,
        });
        // Some versions answer this only after `configurationDone`.
        let attach = lldb.send("attach", settings)?;
        loop {
            let message = lldb.peer.read(false)?;
            if message["event"] == "initialized" {
                break;
            } else if message["request_seq"] == attach {
                body_of(message)?;
            }
        }
        lldb.ask("configurationDone", json!({}))?;
        lldb.next_stop(ATTACH_TIME)?.ok_or_else(|| Error::new("no answer"))?;
        Ok(lldb)
    }

    fn send(&mut self, command: &str, arguments: Json) -> Result<u64> {
        self.requests += 1;
        let request =
            json!({ "seq": self.requests, "type": "request", "command": command, "arguments": arguments });
        let body = request.to_string();
        self.peer.write(&format!("Content-Length: {}\r\n\r\n{body}", body.len())).map(|()| self.requests)
    }

    fn ask(&mut self, command: &str, arguments: Json) -> Result<Json> {
        let request = self.send(command, arguments)?;
        loop {
            let message = self.peer.read(command == "evaluate")?;
            if message["request_seq"] == request {
                return body_of(message);
            }
            self.unread.push_back(message);
        }
    }

    fn stack(&mut self, at: At, levels: usize) -> Result<Json> {
        let range = json!({ "threadId": at.thread, "startFrame": at.frame, "levels": levels });
        Ok(self.ask("stackTrace", range)?["stackFrames"].take())
    }

    /// GDB's `first@count` as a cast to an array.
    fn without_repeat(&mut self, at: At, expression: &str) -> Result<String> {
        let repeat = expression.rsplit_once('@').filter(|(_, count)| !count.contains(['"', '\'']));
        let Some((first, count)) = repeat else { return Ok(expression.to_owned()) };
        let count = self.expression(at, &format!("(long)({count})"), false)?;
        let (count, element) = (text(&count["result"]), self.type_of(at, first, false)?);
        let (element, extents) = element.split_at(element.find('[').unwrap_or(element.len()));
        Ok(format!("*({element} (*)[{count}]{extents})&({first})"))
    }

    /// With the context `watch` the text is an expression, and never one of LLDB's commands.
    fn expression(&mut self, at: At, expression: &str, is_hex: bool) -> Result<Json> {
        let (frame, expression) = (self.stack(at, 1)?[0]["id"].take(), self.without_repeat(at, expression)?);
        let format = json!({ "hex": is_hex });
        self.ask(
            "evaluate",
            json!({ "frameId": frame, "expression": expression, "context": "watch", "format": format }),
        )
    }

    fn command(&mut self, line: &str) -> Result<String> {
        let answer = self.ask("evaluate", json!({ "expression": format!("`{line}"), "context": "repl" }))?;
        let lines = text(&answer["result"]).lines().filter(|line| !line.starts_with("(lldb)"));
        let output = lines.collect::<Vec<_>>().join("\n");
        output.strip_prefix("error: ").map(Error::new).map_or(Ok(output.clone()), Err)
    }

    fn children(&mut self, parent: &Json, is_hex: bool) -> Result<Vec<Json>> {
        let reference = &parent["variablesReference"];
        if *reference == 0 {
            return Ok(Vec::new());
        }
        let range = json!({ "variablesReference": reference, "start": 0, "count": MAX_ELEMENTS + 1, "format": { "hex": is_hex } });
        let mut children = items(&self.ask("variables", range)?["variables"]).to_vec();
        children.retain(|child| child["name"] != "[raw]");
        Ok(children)
    }

    /// A value as GDB would write it, since LLDB gives only a summary of one that has members.
    fn spell(&mut self, value: &Json, is_hex: bool, depth: usize) -> Result<String> {
        let own = value["result"].as_str().unwrap_or(text(&value["value"]));
        if let Some(why) = own.strip_prefix("<error: ").filter(|_| depth == 0) {
            return Err(Error::new(why.trim_end_matches('>')));
        }
        if let Some(rest) = own.strip_prefix("0x").filter(|_| is_hex || text(&value["type"]).contains('*')) {
            let (digits, summary) = rest.split_at(rest.find(' ').unwrap_or(rest.len()));
            let summary = if summary.starts_with(" \"") { summary } else { "" };
            return Ok(format!("{:#x}{summary}", u64::from_str_radix(digits, 16).unwrap_or_default()));
        }
        if value["variablesReference"] == 0 || own.starts_with('"') {
            return Ok(own.to_owned());
        }
        if depth == MAX_DEPTH {
            return Ok("{...}".to_owned());
        }
        let children = self.children(value, is_hex)?;
        let mut members = Vec::new();
        for child in children.iter().take(MAX_ELEMENTS) {
            let (name, text) = (text(&child["name"]), self.spell(child, is_hex, depth + 1)?);
            members.push(if name.starts_with(['[', '&']) { text } else { format!("{name} = {text}") });
        }
        if text(&value["type"]).ends_with('&')
            && children.len() == 1
            && text(&children[0]["name"]).starts_with('&')
        {
            return Ok(members.concat());
        }
        Ok(format!("{{{}{}}}", members.join(", "), if children.len() > MAX_ELEMENTS { "..." } else { "" }))
    }

    fn value(&mut self, value: &Json, is_hex: bool) -> Result<HostValue> {
        let (text, type_name) = (self.spell(value, is_hex, 0)?, text(&value["type"]).to_owned());
        let shows_type = type_name.ends_with('*') && !is_hex && !text.ends_with('"');
        Ok(HostValue { text: if shows_type { format!("({type_name}) {text}") } else { text }, type_name })
    }

    /// A frame's variables, and its name.
    fn locals(&mut self, at: At) -> Result<(Vec<Json>, String)> {
        let frame = self.stack(at, 1)?[0].take();
        let scopes = self.ask("scopes", json!({ "frameId": frame["id"] }))?;
        let all = self
            .ask("variables", json!({ "variablesReference": scopes["scopes"][0]["variablesReference"] }))?;
        Ok((items(&all["variables"]).to_vec(), text(&frame["name"]).to_owned()))
    }
}

impl Backend for Lldb {
    fn set_breakpoints(&mut self, traps: &[Trap]) -> Result<Vec<(u64, Option<Error>)>> {
        // A request replaces all the breakpoints of one file, or all those on functions.
        let mut groups: BTreeMap<Option<String>, Vec<(usize, Json)>> =
            self.files.iter().cloned().map(Some).chain([None]).map(|file| (file, Vec::new())).collect();
        for (index, trap) in traps.iter().enumerate() {
            // LLDB keeps one breakpoint for each place.
            let alike = traps.iter().filter(|other| other.place == trap.place);
            let conditions: Option<Vec<_>> =
                alike.map(|other| Some(format!("({})", other.condition.as_ref()?))).collect();
            let condition = conditions.unwrap_or_default().join(" || ");
            let (file, entry) = match &trap.place {
                LocationSpec::Line { file, line } => {
                    (file.clone(), json!({ "line": line, "condition": condition }))
                }
                LocationSpec::Address(_) => unreachable!("only device code is found by its address"),
                LocationSpec::Function { name, .. } => {
                    (None, json!({ "name": name, "condition": condition }))
                }
            };
            groups.entry(file).or_default().push((index, entry));
        }
        let mut ids = vec![(0, None); traps.len()];
        for (file, group) in groups {
            let entries: Vec<_> = group.iter().map(|(_, entry)| entry).collect();
            let answer = match &file {
                Some(file) => {
                    self.ask("setBreakpoints", json!({ "source": { "path": file }, "breakpoints": entries }))
                }
                None => self.ask("setFunctionBreakpoints", json!({ "breakpoints": entries })),
            }?;
            for ((index, _), set) in group.iter().zip(items(&answer["breakpoints"])) {
                ids[*index].0 = set["id"].as_u64().unwrap_or_default();
            }
            self.files.extend(file);
        }
        Ok(ids)
    }

    fn resume(&mut self, thread: ThreadNumber, pace: Pace) -> Result<()> {
        let command = match pace {
            Pace::Continue => "continue",
            Pace::Over => "next",
            Pace::Into => "stepIn",
            Pace::Out => "stepOut",
        };
        self.unread.retain(|message| message["event"] == "exited");
        self.thread = thread;
        self.ask(command, json!({ "threadId": thread })).map(drop)
    }

    fn pause(&mut self) -> Result<()> {
        // It may have stopped already, and then `next_stop` tells why.
        self.ask("pause", json!({ "threadId": self.thread })).map(drop).or(Ok(()))
    }

    fn next_stop(&mut self, patience: Duration) -> Result<Option<Stop>> {
        let event = loop {
            match self.unread.pop_front().map_or_else(|| self.peer.poll(patience), |next| Ok(Some(next)))? {
                Some(message) if is_stop(&message) => break message,
                // Only `attach` is answered so late.
                Some(message) if message["type"] == "response" => drop(body_of(message)?),
                Some(_) => {}
                None => return Ok(None),
            }
        };
        let body = &event["body"];
        let signal = text(&body["description"]).split([' ', ':']).find(|word| word.starts_with("SIG"));
        let cause = match (text(&body["reason"]), signal) {
            _ if event["event"] == "exited" => Cause::Exited,
            (reason, _) if reason.ends_with("breakpoint") => {
                Cause::Breakpoints(items(&body["hitBreakpointIds"]).iter().filter_map(Json::as_u64).collect())
            }
            ("step", _) => Cause::Stepped,
            (_, None | Some("SIGSTOP")) => Cause::Paused,
            (_, Some(name)) => Cause::Signal(name.to_owned()),
        };
        Ok(Some(Stop { thread: body["threadId"].as_u64().unwrap_or(self.thread), cause }))
    }

    fn thread(&mut self, id: i32) -> Result<ThreadNumber> {
        Ok(id as u64)
    }

    fn frames(&mut self, thread: ThreadNumber) -> Result<Vec<HostFrame>> {
        let frame = |frame: &Json| {
            let name =
                text(&frame["name"]).split('\u{1}').next().unwrap_or_default().trim_start_matches("::");
            // The name of an `extern "C"` function comes with its parameters all the same.
            let name = name
                .split_once('(')
                .filter(|(bare, _)| !bare.is_empty() && !bare.contains([':', '<']) && *bare != "operator")
                .map_or(name, |(bare, _)| bare);
            let has_lines = frame["source"]["sourceReference"].as_u64().unwrap_or(0) == 0;
            let place = frame["source"]["path"]
                .as_str()
                .zip(frame["line"].as_u64().filter(|&line| has_lines && line > 0));
            HostFrame {
                function: if name.is_empty() || name.starts_with("___lldb_unnamed") { "??" } else { name }
                    .to_owned(),
                source: place.map(|(file, line)| SourceLine { file: file.to_owned(), line: line as u32 }),
                address: address(&frame["instructionPointerReference"]),
                binary: None,
            }
        };
        Ok(items(&self.stack(At { thread, frame: 0 }, MAX_FRAMES)?).iter().map(frame).collect())
    }

    fn variables(&mut self, at: At) -> Result<Vec<HostVariable>> {
        let (locals, heading) = self.locals(at)?;
        let mut variables = Vec::new();
        for local in locals.iter().filter(|local| local["name"] != RESULT && local["name"] != "<error>") {
            // A name that is in scope twice is followed by ` @ FILE:LINE`.
            let name = text(&local["name"]).split(" @ ").next().unwrap_or_default().to_owned();
            let is_parameter = ["(", ", "].iter().any(|before| heading.contains(&format!("{before}{name}=")));
            let text = self.spell(local, false, 0).unwrap_or_else(|error| format!("<error: {error}>"));
            variables.push(HostVariable { name, is_parameter, text });
        }
        Ok(variables)
    }

    fn evaluate(&mut self, at: At, expression: &str, format: Option<char>) -> Result<HostValue> {
        if let Some(letter) = format.filter(|&letter| letter != 'x') {
            return Err(Error::new(format!("LLDB has only the format /x here, not /{letter}.")));
        }
        let value = self.expression(at, expression, format.is_some())?;
        self.value(&value, format.is_some())
    }

    fn members(&mut self, at: At, expression: &str) -> Result<Vec<(String, String)>> {
        let value = self.expression(at, expression, false)?;
        let member = |child: &Json| {
            Some((text(&child["name"]).to_owned(), child["evaluateName"].as_str()?.to_owned()))
        };
        Ok(self.children(&value, false)?.iter().filter_map(member).take(MAX_ELEMENTS).collect())
    }

    fn type_of(&mut self, at: At, expression: &str, spells_out: bool) -> Result<String> {
        let expression = self.without_repeat(at, expression)?;
        // These forms, for an object and for a type's name, evaluate nothing.
        let forms = [format!("0 ? &({expression}) : 0"), format!("({expression} *)0")];
        let name = match forms.iter().find_map(|form| self.expression(at, form, false).ok()) {
            Some(pointer) => match text(&pointer["type"]) {
                name if name.contains("(*)") => name.replacen("(*)", "", 1),
                name => name.strip_suffix('*').unwrap_or(name).trim_end().to_owned(),
            },
            None if ["++", "--", "=", "("].iter().any(|effect| expression.contains(effect)) => {
                return Err(Error::new("LLDB would have to run that expression to tell its type."));
            }
            None => text(&self.expression(at, &expression, false)?["type"]).to_owned(),
        };
        let is_plain = name.chars().all(|c| debuginfo::is_word(c) || ":<>, ".contains(c));
        let body =
            if spells_out && is_plain { self.command(&format!("type lookup -- {name}")).ok() } else { None };
        Ok(body.filter(|body| body.contains('{')).unwrap_or(name))
    }

    fn examine(&mut self, at: At, letters: &str, expression: &str) -> Result<String> {
        let start = self.expression(at, &format!("(unsigned long)({expression})"), true)?;
        self.command(&format!("x/{letters} {:#x}", address(&start["result"])))
    }

    fn returned(&mut self, thread: ThreadNumber) -> Result<Option<HostValue>> {
        let (locals, _) = self.locals(At { thread, frame: 0 })?;
        locals.iter().find(|local| local["name"] == RESULT).map(|value| self.value(value, false)).transpose()
    }
}
