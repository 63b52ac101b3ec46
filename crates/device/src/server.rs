//! One client's event loop: take a request, answer it, then run all the queued work that can run.

use std::io;
use std::time::{Duration, Instant};

use check::Timeline;
use protocol::{Message, QueueId, Refusal, Reply, Request, Tick};

use crate::answer::{Answer, Caller, Stop};
use crate::commands::{self, frees, waits};
use crate::failed_calls::Unread;
use crate::recordings::recorder::{Recorder, Turn, progress};
use crate::state::Device;
use crate::tasks::Task;
use crate::usage::Usage;
use crate::watchdog::{Attempt, Verdict, Watchdog};

/// A stalled kernel may be polling memory that the client writes with no request, so it is tried again.
const RETRY_PAUSE: Duration = Duration::from_micros(200);
const NEEDS_HOST: &str = "the device waits for a change in memory that only the program can still make; \
                          if it never does, this is a deadlock";

pub struct Server<'a> {
    pub device: Device<'a>,
    usage: Usage,
    /// Whether the client is still there.
    is_served: bool,
}

impl<'a> Server<'a> {
    pub fn new(device: Device<'a>) -> Self {
        Server { device, usage: Usage::default(), is_served: true }
    }

    pub fn run(mut self) {
        use io::ErrorKind::{BrokenPipe, UnexpectedEof};
        let Err(stop) = self.serve();
        self.is_served = false;
        self.device.watchdog = Watchdog::default();
        // A launch that gave way may yet finish and have findings. The supervisor interrupts one that doesn't.
        let finishes =
            matches!(stop, Stop::Channel(_)) && self.device.config.engine.mode != engine::Mode::Debug;
        while finishes && matches!(self.run_queues(), Ok(true)) {
            std::thread::sleep(RETRY_PAUSE);
        }
        if let Stop::Channel(error) = stop
            && !matches!(error.kind(), UnexpectedEof | BrokenPipe)
        {
            self.device.fail(&format!("the connection to the program broke: {error}"));
        }
        self.report_unread();
        self.close();
    }

    /// Tells of what the client has left behind.
    pub fn close(mut self) {
        if self.device.client.has_exited {
            frees::report_leftovers(&mut self.device);
        }
        let unread = [self.device.link.output.stdout, self.device.link.output.stderr].concat();
        if !unread.is_empty() {
            self.device
                .supervisor
                .note("the program ended without synchronising, so it never wrote this kernel output:");
            String::from_utf8_lossy(&unread)
                .lines()
                .for_each(|line| self.device.supervisor.note(&format!("  {line}")));
        }
    }

    fn serve(&mut self) -> Result<std::convert::Infallible, Stop> {
        loop {
            let is_stalled = self.run_queues()?;
            if let Some(message) = self.device.lookahead.next() {
                self.handle(message)?;
            } else if !is_stalled || self.device.link.line.has_input(RETRY_PAUSE)? {
                let message = self.device.link.line.receive()?;
                self.handle(message)?;
            }
        }
    }

    /// Gives each task whose turn has come one try, earliest first, and says whether a launch stalled.
    /// A task waits only for earlier ones, so one pass finds all that can run.
    fn run_queues(&mut self) -> Result<bool, Stop> {
        let (mut since, mut is_stalled) = (self.device.schedule.untried, false);
        let (mut look, mut held_up) = (self.device.watchdog.look(self.device.client.pid), Vec::new());
        while let Some((position, timeline, mut task)) = self.device.schedule.queues.take_next(since) {
            since = Tick(position.tick.0 + 1);
            self.device.enter(timeline.context);
            let is_over = self.take_turn(timeline, position.request, &mut task)?;
            // Once the client has gone, nothing is left to write a word.
            is_stalled |= !is_over
                && (matches!(task, Task::Launch(_)) || matches!(task, Task::AwaitWord(..)) && self.is_served);
            held_up.extend(look.as_ref().filter(|_| !is_over).map(|_| timeline.queue.id));
            if is_over {
                self.device.schedule.last_work = Some(Instant::now());
                (self.device.watchdog, look) = Default::default();
            }
            self.device.schedule.queues.settle(position, (!is_over).then_some(task));
        }
        self.device.schedule.untried =
            if is_stalled { Tick::default() } else { self.device.schedule.queues.now() };
        // Only now, as a later task may have written what an earlier one waits for.
        look.iter_mut()
            .for_each(|look| held_up.iter().for_each(|&queue| look.add(|| self.standstill(queue))));
        let verdict = look.map(|look| self.device.watchdog.judge(look));
        self.device.watchdog.gives_up = is_stalled && verdict == Some(Verdict::Deadlock);
        if verdict == Some(Verdict::NeedsHost) {
            self.device.supervisor.note(NEEDS_HOST);
        }
        Ok(is_stalled)
    }

    /// `None` if the task that holds the queue up may go on by itself.
    fn standstill(&mut self, queue: QueueId) -> Option<engine::Standstill> {
        let (position, timeline, mut task) = self.device.schedule.queues.take_first(queue)?;
        self.device.enter(timeline.context);
        let standstill = match &mut task {
            Task::Launch(running) => running.grid.standstill(&self.device.space.memory),
            Task::AwaitWord(expectation, _) => waits::standstill(&self.device, *expectation),
            _ => None,
        };
        self.device.schedule.queues.settle(position, Some(task));
        standstill
    }

    pub fn handle(&mut self, message: Message) -> Result<(), Stop> {
        let (attempt, Message { context, site, site_number, horizon, request, .. }) =
            (Attempt::of(&message), message);
        let site = self.device.client.numbered_token(site, site_number);
        let caller = Caller { context, site, horizon: horizon.unwrap_or(self.device.schedule.queues.now()) };
        let is_answered = request.is_answered();
        if Usage::of(&request) > self.usage {
            self.usage = Usage::of(&request);
            self.device.supervisor.used(self.usage);
        }
        self.device.enter(context);
        if horizon.is_none() {
            self.device.ordering.before_request(&request);
        }
        let is_work = Usage::of(&request) > Usage::Questions;
        let answer = self.answer(caller, horizon.is_some(), request);
        if is_work {
            self.device.schedule.last_work = Some(Instant::now());
        }
        self.device.watchdog.note(attempt, matches!(answer, Err(Stop::Pending(_))));
        let result = match answer {
            Ok(reply) => Ok(reply),
            Err(Stop::Refused(refusal)) => Err(refusal),
            Err(Stop::Pending(tick)) => Ok(Reply::Pending(tick)),
            Err(Stop::WhoCalls) => Ok(Reply::WhoCalls),
            Err(Stop::Answered) => {
                self.record_answer(true);
                return Ok(());
            }
            Err(stop) => return Err(stop),
        };
        match result {
            result if is_answered => self.device.respond(result)?,
            Ok(_) | Err(Refusal::Failed(_) | Refusal::Fatal) => {}
            Err(refusal) => self.device.fail(&format!("a launch could not be started ({refusal:?})")),
        }
        self.record_answer(is_answered);
        Ok(())
    }

    /// [`commands::answer`], with a recorder looking on.
    fn answer(&mut self, caller: Caller, is_retry: bool, request: Request) -> Answer {
        if matches!(request, Request::Copy { .. } | Request::Access { .. }) {
            commands::host::look_for_touches(&mut self.device, || false);
        }
        let Device { link, client, space, schedule, .. } = &mut self.device;
        if let Some(recorder) = link.recorder() {
            recorder.before_request((caller, is_retry), &request, &mut schedule.queues, client, space);
        }
        let answer = commands::answer(&mut self.device, caller, request);
        let Device { link, client, space, schedule, .. } = &mut self.device;
        if let Some(recorder) = link.recorder()
            && let Err(error) = recorder.after_request(&answer, schedule.queues.now(), client, space)
        {
            self.device
                .fail(&format!("cannot record the memory that the program shares with the device: {error}"));
        }
        self.pass_on_warning();
        answer
    }

    /// [`commands::run_task`], with a recorder looking on.
    fn take_turn(&mut self, timeline: Timeline, request: u64, task: &mut Task) -> Result<bool, Stop> {
        let turn = Turn { timeline, request, gives_up: self.device.watchdog.gives_up };
        if matches!(task, Task::Launch(_) | Task::Transfer(..)) {
            let may_wait =
                || matches!(task, Task::Launch(running) if commands::host::may_poll(running.grid.kernel()));
            commands::host::look_for_touches(&mut self.device, may_wait);
        }
        if let Some(recorder) = self.device.link.recorder() {
            recorder.before_turn(turn, task, &self.device.space);
        }
        let result = commands::run_task(&mut self.device, timeline, task);
        let Device { link, client, space, health, .. } = &mut self.device;
        if let Some(recorder) = link.recorder() {
            let progress =
                result.as_ref().ok().map(|&is_over| progress(health.check(timeline.context), is_over));
            recorder.after_turn(turn, task, progress, client, space);
        }
        self.pass_on_warning();
        result
    }

    fn record_answer(&mut self, is_answered: bool) {
        if let Some(recorder) = self.device.link.recorder() {
            recorder.after_response(is_answered);
        }
    }

    fn pass_on_warning(&mut self) {
        if let Some(warning) = self.device.link.recorder().and_then(Recorder::take_warning) {
            self.device.supervisor.note(warning);
        }
    }

    /// The program has ended, perhaps by a crash that one of these led to. A recording has them as plain failures.
    fn report_unread(&mut self) {
        for Unread { caller, error, arguments, count } in self.device.failed_calls.take_unread() {
            let request = Request::CallFailed { error, arguments };
            (0..count).for_each(|_| drop(self.answer(caller, false, request.clone())));
        }
    }
}
