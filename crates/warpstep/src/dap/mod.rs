//! `warpstep dap`: the Debug Adapter Protocol on stdin and stdout.
//!
//! One thread reads requests and rings the debugger's doorbell. The main thread answers them, and runs
//! kernels in between. It translates each to a call of the session. Only the debug console goes to the prompt.

mod breakpoints;
mod host;
mod launch;
mod source_files;
mod threads;
mod variables;
mod wire;

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, anyhow, bail, ensure};
use check::Finding;
use debugger::{Debugger, Exit, HostDebugger, Motion};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use session::DeviceChoice;
use session::debug::{Cause, Progress, Session};

use crate::options::source_map::SourceMap;
use crate::prompt::{self, DebugConsole};
use crate::report;
use wire::{Editor, Request};

struct Adapter {
    editor: Editor,
    session: Session,
    console: DebugConsole,
    interrupt: Arc<AtomicBool>,
    /// What the editor calls the first line, and the first column.
    first_line: u32,
    first_column: u32,
    takes_invalidations: bool,
    /// The program starts once both of these are so.
    is_loaded: bool,
    is_configured: bool,
    state: State,
    breakpoints: breakpoints::Breakpoints,
    threads: threads::Threads,
    handles: variables::Handles,
    sources: source_files::SourceFiles,
    /// The one that the program is stopped at.
    finding: Option<Box<Finding>>,
}

/// As the editor knows it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    NotStarted,
    Running,
    Stopped,
    Ended,
}

pub fn serve(device: DeviceChoice, source_map: &SourceMap) -> Result<u8> {
    if std::io::stdin().is_terminal() {
        bail!("`warpstep dap` is for an editor to start; for a prompt, use `warpstep debug`");
    }
    let (mut requests, editor, real_stderr) = wire::open().context("cannot take over stdin and stdout")?;
    let (interrupt, console) = (Arc::new(AtomicBool::new(false)), editor.clone());
    let mut session = prompt::new_session(interrupt.clone());
    session.device = device;
    let sources = session.debugger.sources().clone();
    source_map.apply(&sources);
    session.debugger.set_host_debugger(HostDebugger::Either);
    let mut adapter = Adapter {
        editor,
        console: DebugConsole::new(&mut session, move |text| console.say(text))?,
        session,
        interrupt: interrupt.clone(),
        first_line: 1,
        first_column: 1,
        takes_invalidations: false,
        is_loaded: false,
        is_configured: false,
        state: State::NotStarted,
        breakpoints: Default::default(),
        threads: Default::default(),
        handles: Default::default(),
        sources: source_files::SourceFiles::new(sources),
        finding: None,
    };
    let ((sender, queue), doorbell) = (mpsc::channel(), adapter.debugger().doorbell());
    std::thread::spawn(move || {
        let mut is_last = false;
        while !is_last {
            let read = requests.read();
            let command = read.as_ref().ok().and_then(Option::as_ref).map(|request| request.command.as_str());
            is_last = command.is_none();
            // The doorbell is not heard during a call from the console, or while going backwards.
            if matches!(command, None | Some("pause" | "terminate" | "disconnect")) {
                interrupt.store(true, Ordering::Relaxed);
            }
            is_last |= sender.send(read).is_err();
            doorbell.ring();
        }
    });
    let result = adapter.run(&queue);
    drop(adapter);
    rustix::stdio::dup2_stderr(real_stderr)?;
    result.map(|()| 0).context("the editor broke the Debug Adapter Protocol")
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T> {
    // Clients leave out arguments that are empty.
    let empty = json!({});
    T::deserialize(if arguments.is_null() { &empty } else { arguments })
        .map_err(|error| anyhow!("Invalid arguments: {error}."))
}

impl Adapter {
    fn debugger(&mut self) -> &mut Debugger {
        &mut self.session.debugger
    }

    fn run(&mut self, queue: &mpsc::Receiver<Result<Option<Request>>>) -> Result<()> {
        loop {
            self.debugger().doorbell().answer();
            let next = if self.state == State::Running { queue.try_recv().ok() } else { Some(queue.recv()?) };
            let mut is_announced = true;
            match next.transpose()? {
                Some(None) => return Ok(()),
                Some(Some(request)) => {
                    let result = self.answer(&request.command, &request.arguments);
                    self.editor.respond(&request, result);
                    match request.command.as_str() {
                        "initialize" => self.editor.event("initialized", json!({})),
                        "disconnect" => return Ok(()),
                        "evaluate" => is_announced = false,
                        _ => {}
                    }
                }
                None => self.carry_on().unwrap_or_else(|error| self.editor.say(&format!("{error:#}\n"))),
            }
            self.report_breakpoints();
            self.report_progress(is_announced);
        }
    }

    /// Runs the program until it has something to tell, or a request comes.
    fn carry_on(&mut self) -> Result<()> {
        let event = self.session.wait()?;
        self.console.tell(&mut self.session, event)
    }

    fn answer(&mut self, command: &str, arguments: &Value) -> Result<Value> {
        if self.state == State::Stopped
            && let Some(answer) = self.answer_for_host(command, arguments)
        {
            return answer;
        }
        let by_instruction = arguments["granularity"] == "instruction";
        let pick = |line, instruction| if by_instruction { instruction } else { line };
        let (next, thread) = (pick(Motion::Next, Motion::NextInstruction), arguments["threadId"].as_i64());
        match command {
            "initialize" => self.initialize(arguments),
            "launch" => self.launch(parse(arguments)?),
            "attach" => bail!("warpstep can't attach: it must start the program to give it a device."),
            "configurationDone" => self.finish_configuring(),
            "terminate" | "disconnect" => {
                self.session.end();
                Ok(json!({}))
            }
            "setBreakpoints" => self.set_line_breakpoints(parse(arguments)?),
            "setFunctionBreakpoints" => self.set_function_breakpoints(parse(arguments)?),
            "setDataBreakpoints" => self.set_data_breakpoints(parse(arguments)?),
            // Every finding stops the program, so there is nothing to choose.
            "setExceptionBreakpoints" => Ok(json!({})),
            "threads" => Ok(self.list_threads()),
            "pause" => {
                self.interrupt.store(self.state == State::Running, Ordering::Relaxed);
                Ok(json!({}))
            }
            "source" => self.sources.text(parse(&arguments["sourceReference"])?),
            _ if self.state == State::Running => bail!("The program is running. Pause it first."),
            "continue" => self.forwards(Motion::Continue, None).map(|_| json!({"allThreadsContinued": true})),
            "reverseContinue" => self.backwards(Motion::Continue, None),
            "next" => self.forwards(next, thread),
            "stepIn" => self.forwards(pick(Motion::Step, Motion::StepInstruction), thread),
            "stepOut" => self.forwards(Motion::Finish, thread),
            "stepBack" => self.backwards(next, thread),
            "stackTrace" => self.stack_trace(parse(arguments)?),
            "scopes" => self.scopes(parse(&arguments["frameId"])?),
            "variables" => self.variables(parse(arguments)?),
            "setVariable" => self.set_variable(parse(arguments)?),
            "evaluate" => self.evaluate(parse(arguments)?),
            "completions" => self.completions(parse(arguments)?),
            "dataBreakpointInfo" => self.data_breakpoint_info(parse(arguments)?),
            "exceptionInfo" => {
                let finding = self.finding.as_ref().context("The program is not stopped at a finding.")?;
                Ok(json!({
                    "exceptionId": finding.kind.name(),
                    "description": finding.message,
                    "breakMode": "always",
                    "details": {"stackTrace": report::render(self.session.debugger.sources(), finding, None, Default::default(), false)},
                }))
            }
            _ => bail!("The request \"{command}\" is not supported."),
        }
    }

    fn initialize(&mut self, arguments: &Value) -> Result<Value> {
        if arguments["pathFormat"] == "uri" {
            bail!("Only the path format \"path\" is supported.");
        }
        self.first_line = u32::from(arguments["linesStartAt1"] != false);
        self.first_column = u32::from(arguments["columnsStartAt1"] != false);
        self.takes_invalidations = arguments["supportsInvalidatedEvent"] == true;
        Ok(json!({
            "supportsCompletionsRequest": true,
            "supportsConditionalBreakpoints": true,
            "supportsConfigurationDoneRequest": true,
            "supportsDataBreakpoints": true,
            "supportsDelayedStackTraceLoading": true,
            "supportsEvaluateForHovers": true,
            "supportsExceptionInfoRequest": true,
            "supportsFunctionBreakpoints": true,
            "supportsHitConditionalBreakpoints": true,
            "supportsLogPoints": true,
            "supportsSetVariable": true,
            "supportsStepBack": true,
            "supportsSteppingGranularity": true,
            "supportsTerminateRequest": true,
            "supportsValueFormattingOptions": true,
        }))
    }

    fn launch(&mut self, configuration: launch::Configuration) -> Result<Value> {
        ensure!(!self.is_loaded, "A session debugs one program, and it has been launched already.");
        configuration.apply(&mut self.session)?;
        self.resolve_breakpoints();
        for command in &configuration.commands {
            let text = self.console.execute(&mut self.session, command);
            self.editor.say(&text.with_context(|| format!("commands: {command:?}"))?);
        }
        self.is_loaded = true;
        self.start_if_ready()
    }

    fn finish_configuring(&mut self) -> Result<Value> {
        ensure!(!std::mem::replace(&mut self.is_configured, true), "The session is configured already.");
        self.start_if_ready()
    }

    fn start_if_ready(&mut self) -> Result<Value> {
        if !self.is_loaded || !self.is_configured || self.session.is_running() {
            return Ok(json!({}));
        }
        self.set_off(None, Session::start).inspect_err(|error| {
            // Editors don't show why `configurationDone` has failed, and would wait for ever.
            self.editor.say(&format!("{error:#}\n"));
            self.report_end();
        })
    }

    fn forwards(&mut self, motion: Motion, thread: Option<i64>) -> Result<Value> {
        self.set_off(thread, |session| session.resume(motion, None))
    }

    fn backwards(&mut self, motion: Motion, thread: Option<i64>) -> Result<Value> {
        self.set_off(thread, |session| session.reverse(motion))
    }

    /// Starts a motion, of that thread if one is given. [`Adapter::carry_on`] makes it.
    fn set_off(
        &mut self,
        thread: Option<i64>,
        start: impl FnOnce(&mut Session) -> session::Result<()>,
    ) -> Result<Value> {
        if let Some(thread) = thread.and_then(|number| self.threads.id_of(number)) {
            self.visit(threads::FrameId { thread, index: 0 })?;
        }
        self.console.note_resumption();
        self.debugger().take_interrupt();
        start(&mut self.session)?;
        Ok(json!({}))
    }

    /// Tells the editor what the last request or stretch of running has led to. It knows that its own
    /// buttons resume the program, and `is_announced` is false for anything else that may have.
    fn report_progress(&mut self, is_announced: bool) {
        let focus = self.debugger().inspector().focus().map(|focus| focus.thread);
        match self.session.take_progress() {
            Some(Progress::Exited(exit)) => {
                let code = match exit {
                    Exit::Code(code) => code.into(),
                    Exit::Signal(signal) => 128 + signal,
                };
                self.editor.event("exited", json!({"exitCode": code}));
                self.report_end();
            }
            _ if self.console.has_quit() => self.report_end(),
            _ if self.state != State::NotStarted && !self.session.is_running() => self.report_end(),
            Some(Progress::Running) if is_announced || self.state == State::Running => {
                self.state = State::Running
            }
            Some(Progress::Running) => {
                self.state = State::Running;
                let thread = self.threads.number_of(self.threads.shown);
                self.editor.event("continued", json!({"threadId": thread, "allThreadsContinued": true}));
            }
            Some(Progress::Stopped(cause)) => self.report_stop(Some(cause)),
            // The console's `cuda` has moved the focus, and only a stop makes an editor follow.
            None if self.state == State::Stopped && focus != self.threads.shown => self.report_stop(None),
            None => {}
        }
    }

    fn report_end(&mut self) {
        self.session.end();
        if std::mem::replace(&mut self.state, State::Ended) != State::Ended {
            self.editor.event("terminated", json!({}));
        }
    }

    /// With no cause nothing has run, but the focus has moved.
    fn report_stop(&mut self, cause: Option<Cause>) {
        (self.state, self.handles, self.finding) = (State::Stopped, Default::default(), None);
        self.threads.shown = self.debugger().inspector().focus().map(|focus| focus.thread);
        let mut body =
            json!({"threadId": self.threads.number_of(self.threads.shown), "allThreadsStopped": true});
        if matches!(cause, Some(Cause::Breakpoint | Cause::Watchpoint)) {
            body["hitBreakpointIds"] = self.debugger().stopped_by().into();
        }
        let reason = match cause {
            Some(Cause::Step) => "step",
            Some(Cause::Entry) => "entry",
            Some(Cause::Pause) => "pause",
            None => "goto",
            Some(Cause::Breakpoint) => "breakpoint",
            Some(Cause::Watchpoint) => "data breakpoint",
            Some(Cause::Signal(name)) => {
                (body["description"], body["text"]) = (name.as_str().into(), name.into());
                "signal"
            }
            Some(Cause::Finding(finding)) => {
                (body["description"], body["text"]) =
                    (finding.kind.name().into(), finding.message.as_str().into());
                self.finding = Some(finding);
                "exception"
            }
        };
        body["reason"] = reason.into();
        self.editor.event("stopped", body);
    }
}
