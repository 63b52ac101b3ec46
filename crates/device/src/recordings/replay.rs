//! Serves a recorded process. Requests and turns come in their recorded order, so nothing depends on time.
//!
//! Launches and copies really run, and what they give is compared with what the program got. A recording
//! names files and addresses, but nothing here opens the one or maps the other.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;

use check::Host;
use engine::{Address, Mode};
use protocol::{ContextId, MemoryKind, Message, Pages, QueueId, Reply, Request, Response, Tick};
use recording::{Answer, Entry, Process, Progress, Recording};
use rustix::fs::{MemfdFlags, memfd_create};

use super::player::Player;
use super::recorder::progress;
use super::tally::digest;
use super::{share, stored};
use crate::answer::Stop;
use crate::arena::page_size;
use crate::client::{Client, UNKNOWN_SITE};
use crate::commands::run_task;
use crate::link::Line;
use crate::queues::Position;
use crate::scrutiny::Scrutiny;
use crate::server::Server;
use crate::state::Device;
use crate::supervisor::{Config, Supervisor};
use crate::tasks::Task;

/// A launch gives way more often under some options than under others. So one that has yet to end when
/// the recorded one did gets this many turns more, and this many for each that it has had.
const SPARE_TURNS: (u64, u64) = (256, 8);
/// Changes in shared memory that are kept to be made again, while a launch is late.
const MAX_REDONE_BYTES: u64 = 64 << 20;
const TOO_MUCH_CODE: &str = "its device code is larger than the limit of 1 GiB";
const OUT_OF_STEP: &str = "the replay has diverged from the recording, and can't go on";

/// Replays one process, and says whether the supervisor let it come to its end.
///
/// Findings and output come only from the launches in `share`, counted from 1, and from the calls between
/// each of those and the next launch. 0 stands for the calls before the first. Earlier launches still run.
pub fn replay(
    recording: &Recording,
    process: &Process,
    share: RangeInclusive<u64>,
    config: &Config,
    supervisor: &mut dyn Supervisor,
) -> bool {
    if process.launches.end < *share.start() || process.launches.start > *share.end() || share.is_empty() {
        return true;
    }
    let memory = match memfd_create("warpstep-replay", MemfdFlags::CLOEXEC) {
        Ok(memory) => File::from(memory),
        Err(error) => {
            supervisor.failure(&format!("cannot make a device for the recording: {error}"));
            return false;
        }
    };
    let player = Player::new(recording.entries(process), process.entries.start);
    let link = (Line::Replayed(Box::new(player)), memory);
    let mut replay = Replay {
        server: Server::new(Device::new(config, supervisor, link, Client::recorded(process.clone()))),
        launches: process.launches.start,
        last: process.launches.end,
        own_queued: 0,
        numbers_turns: recording.version >= 3,
        is_placed: false,
        settled: if *share.start() > 1 {
            share::settled_before(recording, process, *share.start())
        } else {
            0
        },
        share,
        started: BTreeMap::new(),
        turn: None,
        late: None,
        call: None,
        kernel: None,
        has_diverged: false,
    };
    if *replay.share.start() > 0 || *replay.share.end() < recording.launches() {
        replay.server.device.scrutiny = Scrutiny::for_shard();
    }
    match replay.play() {
        // What would follow the end is another shard's, or is missing from the file.
        Ok(()) if recording.ending.is_some() && replay.share.contains(&replay.launches) => {
            replay.server.device.is_muted = false;
            replay.server.close();
        }
        Err(Stop::Interrupted) => return false,
        Err(Stop::Channel(error)) if error.kind() != ErrorKind::UnexpectedEof => {
            replay.server.device.fail(&format!("{OUT_OF_STEP}: {error}"));
        }
        _ => {}
    }
    true
}

/// A launch that has had a turn, and is first in its queue until the recorded one ends.
struct Started {
    turns: u64,
    progress: Progress,
}

/// A launch that should have ended. It may be waiting for what the host wrote during its last turn,
/// which the recording has only together with the launch's own results.
struct Late {
    queue: QueueId,
    recorded: Progress,
    writes: Vec<(u64, Vec<u8>)>,
    room: u64,
}

struct Replay<'a> {
    server: Server<'a>,
    share: RangeInclusive<u64>,
    /// How many have been asked for, in the whole recording.
    launches: u64,
    /// The number of the process's last.
    last: u64,
    /// How many of the share's have yet to end.
    own_queued: u64,
    started: BTreeMap<QueueId, Started>,
    /// The queue of the launch that had the last turn.
    turn: Option<QueueId>,
    late: Option<Late>,
    /// For messages: the site of the last request, and the last launch with its kernel.
    call: Option<u64>,
    kernel: Option<(u64, ptx::Name)>,
    has_diverged: bool,
    /// Whether turns go by their requests' numbers, and whether addresses are given. Both came with version 3.
    numbers_turns: bool,
    is_placed: bool,
    /// See [`share::settled_before`].
    settled: u64,
}

fn out_of_step(why: impl Into<String>) -> Stop {
    Stop::Channel(io::Error::other(why.into()))
}

impl<'a> Replay<'a> {
    fn player(&mut self) -> &mut Player<'a> {
        match &mut self.server.device.link.line {
            Line::Replayed(player) => player,
            _ => unreachable!("`replay` makes this server"),
        }
    }

    fn play(&mut self) -> Result<(), Stop> {
        while self.launches <= *self.share.end() || self.own_queued > 0 {
            let (position, entry) = (self.player().position, self.player().next_entry()?);
            if !matches!(entry, Some(Entry::Wrote { .. })) {
                self.end_late_launch()?;
            }
            self.server.device.supervisor.reached(position);
            match entry {
                Some(Entry::Site { function, frames }) => {
                    self.server.device.client.add_recorded(function, frames)
                }
                Some(Entry::Request { context, site, overtaken, ahead_of, placed, request }) => {
                    let horizon = self.make_ready(overtaken, ahead_of, placed)?;
                    self.request(ContextId(context), site, horizon, stored::load(request))?
                }
                Some(Entry::PutOff) => self.server.device.ordering.before_command(),
                Some(Entry::Answer(recorded)) => self.compare(recorded)?,
                Some(Entry::Turn { queue, request: None, gives_up }) => {
                    self.give_turn(QueueId(queue), gives_up)?
                }
                Some(Entry::Turn { queue, request: Some(request), gives_up }) => {
                    self.give_turn_to(QueueId(queue), request, gives_up)?
                }
                Some(Entry::Ran(recorded)) => self.ran(recorded)?,
                Some(Entry::Wrote { address, size }) => self.write(address, size)?,
                Some(Entry::Untouched { address, holes }) => {
                    self.server.device.space.memory.set_untouched(Address(address), holes)
                }
                Some(Entry::Holds { address, size, digest: recorded }) => {
                    let held = self.server.device.space.memory.bytes(Address(address), size).map(digest);
                    // A launch that has more turns to come may have come further, or less far.
                    if held.ok() != Some(recorded) && self.started.is_empty() {
                        self.diverge(&format!("managed or pinned memory at {address:#x} holds other bytes"));
                    }
                }
                // Opening the file has taken the rest, but for data that a refused request left.
                Some(_) => {}
                None => break,
            }
        }
        Ok(())
    }

    /// Brings the device to where the next request found it, and gives that request's horizon.
    fn make_ready(
        &mut self,
        overtaken: Option<u64>,
        ahead_of: Option<u64>,
        placed: Vec<u64>,
    ) -> Result<Option<Tick>, Stop> {
        self.catch_up(u64::MAX)?;
        let Device { schedule, space, .. } = &mut self.server.device;
        self.is_placed |= !placed.is_empty();
        if self.is_placed {
            space.memory.placement.place_next(placed);
        }
        let (now, queues) = (schedule.queues.now(), &mut schedule.queues);
        queues.request += 1;
        let first_of = |request| queues.first_where(|it| it.request >= request).map_or(now, |it| it.tick);
        Ok(ahead_of.map(first_of).or(overtaken.map(|count| Tick(now.0.saturating_sub(count)))))
    }

    /// Runs the commands of the requests up to `last` that need only their turn, as a live device does at once.
    /// So this release may queue a command that the recorded one didn't.
    fn catch_up(&mut self, last: u64) -> Result<(), Stop> {
        let device = &mut self.server.device;
        while self.numbers_turns
            && let Some((position, timeline, mut task)) =
                device.schedule.queues.take_next(device.schedule.untried)
        {
            if position.request > last {
                device.schedule.queues.settle(position, Some(task));
                return Ok(());
            }
            device.schedule.untried = Tick(position.tick.0 + 1);
            device.enter(timeline.context);
            device.is_muted = !self.share.contains(&self.launches);
            let is_timed = matches!(task, Task::Launch(_) | Task::AwaitWord(..) | Task::Gate(..));
            let is_over = !is_timed && run_task(device, timeline, &mut task)?;
            device.schedule.queues.settle(position, (!is_over).then_some(task));
        }
        device.schedule.untried = device.schedule.queues.now();
        Ok(())
    }

    /// This release may have run the command already, or have no need of it.
    fn give_turn_to(&mut self, queue: QueueId, request: u64, gives_up: bool) -> Result<(), Stop> {
        self.catch_up(request)?;
        let head = self.server.device.schedule.queues.head_of(queue);
        if head.is_some_and(|head| head.request <= request) {
            self.give_turn(queue, gives_up)
        } else {
            Ok(())
        }
    }

    /// What waited for the command may now have its turn.
    fn finish(&mut self, position: Position) {
        let schedule = &mut self.server.device.schedule;
        schedule.queues.settle(position, None);
        schedule.untried = schedule.untried.min(position.tick);
    }

    fn request(
        &mut self,
        context: ContextId,
        site: Option<u64>,
        horizon: Option<Tick>,
        request: Request,
    ) -> Result<(), Stop> {
        if let Request::Load { images, .. } = &request
            && images.iter().fold(0, |sum, image| image.size.saturating_add(sum)) > ptx::MAX_TEXT_BYTES as u64
        {
            return Err(out_of_step(TOO_MUCH_CODE));
        }
        let (is_launch, now) =
            (matches!(request, Request::Launch(_)), self.server.device.schedule.queues.now());
        // Pages that are registered again still hold what they did, and the recorder counted from zeros.
        let registered =
            if let Request::Register { address, size, .. } = request { Some((address, size)) } else { None };
        self.launches += u64::from(is_launch);
        self.server.device.is_muted = !self.share.contains(&self.launches);
        let is_transfer =
            matches!(request, Request::Copy { .. } | Request::Fill { .. } | Request::Access { .. });
        self.call = site.or(is_transfer.then_some(UNKNOWN_SITE));
        let site = self.call.map(|site| {
            self.server.device.client.site(site).ok_or_else(|| out_of_step("a call has no site"))
        });
        self.server.device.scrutiny.is_before_share = self.launches <= self.settled;
        self.player().tally.take();
        self.server.handle(Message {
            context,
            site: site.transpose()?,
            site_number: None,
            horizon,
            waiter: None,
            request,
        })?;
        if self.server.device.space.memory.placement.has_refused() {
            return Err(out_of_step(format!("{} gave an address that this device can't", self.call())));
        }
        self.own_queued += u64::from(
            is_launch && !self.server.device.is_muted && self.server.device.schedule.queues.now() != now,
        );
        for Response { result, stdout, stderr } in std::mem::take(&mut self.player().responses) {
            if !self.server.device.is_muted && stdout.len() + stderr.len() > 0 {
                self.server.device.supervisor.output(&stdout, &stderr);
            }
            match (result, registered) {
                (Ok(Reply::Pending(_)), _) => {
                    return Err(out_of_step("a call waits for work that never ran"));
                }
                (Ok(Reply::Allocated { .. }), Some((address, size))) => {
                    self.server.device.space.arena.clear_mirror(address, size)
                }
                (Ok(Reply::Released(all)), _) => {
                    let registered = all.into_iter().filter(|(kind, _)| *kind == MemoryKind::Registered);
                    registered.for_each(|(_, pages)| self.release_registered(pages));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Does the client's part, without which the pages would take memory for good.
    fn release_registered(&self, Pages { address, offset, len }: Pages) {
        // A page at either end may hold another registration too.
        let kept = |page: u64| {
            let last = self.server.device.space.last_before(page + page_size());
            let last = last.and_then(|(base, _)| self.server.device.describe(base));
            if last.is_some_and(|it| it.base + it.size > page) { page_size() } else { 0 }
        };
        let Some(last) = len.checked_sub(page_size()) else { return };
        let (start, end) = (kept(address), len - kept(address + last));
        if start < end {
            self.server.device.space.arena.release(Pages {
                address: address + start,
                offset: offset + start,
                len: end - start,
            });
        }
    }

    fn compare(&mut self, recorded: Answer) -> Result<(), Stop> {
        let own = self.player().tally.take();
        // A debugger takes the output to show it sooner.
        let has_output = self.server.device.config.engine.mode != Mode::Debug;
        if own.address.zip(recorded.address).is_some_and(|(own, recorded)| own != recorded) {
            return Err(out_of_step(format!("{} gives another address", self.call())));
        } else if own.refused != recorded.refused {
            let verb = if own.refused { "fails" } else { "succeeds" };
            self.diverge(&format!("{} {verb}, unlike the recorded one", self.call()));
        } else if own.copied != recorded.copied {
            self.diverge(&format!("{} reads back other bytes than the program got", self.call()));
        } else if has_output && own.printed != recorded.printed {
            self.diverge("kernels print other text");
        }
        Ok(())
    }

    fn call(&self) -> String {
        let Some(site) = self.call else { return "a call".to_owned() };
        let name = self.server.device.client.call_name(site);
        self.server
            .device
            .client
            .line_of(site)
            .map_or_else(|| name.to_owned(), |place| format!("{name} at {place}"))
    }

    fn last_launch(&self) -> String {
        let name = |(id, kernel): &(u64, ptx::Name)| {
            format!("launch {id} (`{}`)", debuginfo::qualified_name(kernel))
        };
        self.kernel.as_ref().map_or_else(|| "the start".to_owned(), name)
    }

    /// Only the first is told, as the rest follow from it.
    fn diverge(&mut self, what: &str) {
        if !std::mem::replace(&mut self.has_diverged, true) {
            let message = format!(
                "warning: the replay diverges from the recording after {}: {what}\n  \
                 A race, an unset value, another --seed or an assignment can do that. \
                 The replay goes on with the recorded calls.",
                self.last_launch()
            );
            self.server.device.supervisor.note(&message);
        }
    }

    fn give_turn(&mut self, queue: QueueId, gives_up: bool) -> Result<(), Stop> {
        let head = self.server.device.schedule.queues.take_first(queue);
        let (position, timeline, mut task) = head.ok_or_else(|| out_of_step("a queue has nothing to run"))?;
        self.server.device.watchdog.gives_up = gives_up;
        self.server.device.enter(timeline.context);
        let Task::Launch(running) = &task else {
            self.server.device.is_muted = !self.share.contains(&self.launches);
            if !run_task(&mut self.server.device, timeline, &mut task)? {
                self.diverge("a stream would still wait");
            }
            self.finish(position);
            return Ok(());
        };
        let grid = &running.grid;
        self.server.device.is_muted = grid.launch().is_muted;
        self.kernel = Some((grid.launch().id, grid.kernel().symbol().into()));
        self.turn = Some(queue);
        let started = self.started.entry(queue).or_insert(Started { turns: 0, progress: Progress::Stalled });
        if started.progress == Progress::Stalled {
            let is_over = run_task(&mut self.server.device, timeline, &mut task)?;
            *started = Started {
                turns: started.turns + 1,
                progress: progress(self.server.device.health.check(timeline.context), is_over),
            };
        }
        self.server.device.schedule.queues.settle(position, Some(task));
        Ok(())
    }

    fn ran(&mut self, recorded: Progress) -> Result<(), Stop> {
        let queue = self.turn.take().ok_or_else(|| out_of_step("a launch ends without having begun"))?;
        if recorded == Progress::Stalled {
            return Ok(());
        } else if !self.hurry(queue)? {
            self.late = Some(Late { queue, recorded, writes: Vec::new(), room: MAX_REDONE_BYTES });
            return Ok(());
        }
        self.retire(queue, recorded);
        Ok(())
    }

    /// Gives a launch spare turns, with those that it may be waiting for, and says whether it is over.
    fn hurry(&mut self, queue: QueueId) -> Result<bool, Stop> {
        let is_over = |started: &BTreeMap<_, Started>| started[&queue].progress != Progress::Stalled;
        for _ in 0..SPARE_TURNS.0 + SPARE_TURNS.1 * self.started[&queue].turns {
            if is_over(&self.started) {
                break;
            }
            let others = self.started.keys().copied().filter(|&other| other != queue);
            for next in others.chain([queue]).collect::<Vec<_>>() {
                self.give_turn(next, false)?;
            }
        }
        self.turn = None;
        Ok(is_over(&self.started))
    }

    fn retire(&mut self, queue: QueueId, recorded: Progress) {
        if let Some((position, _, task)) = self.server.device.schedule.queues.take_first(queue) {
            self.own_queued -= u64::from(matches!(&task, Task::Launch(it) if !it.grid.launch().is_muted));
            self.finish(position);
        }
        if std::mem::take(&mut self.server.device.scrutiny.has_misled) && *self.share.end() < self.last {
            self.share = *self.share.start()..=self.last;
            let launch = self.last_launch();
            self.server.device.supervisor.note(&format!(
                "{launch} leaves unset values that later shards don't know of, so this one checks their launches too"
            ));
        }
        if self.started.remove(&queue).is_some_and(|started| started.progress != recorded) {
            self.diverge(match recorded {
                Progress::Failed => "the recorded launch failed, and this one ends otherwise",
                Progress::TimedOut => "the recorded launch ran out of time, and this one doesn't",
                _ => "the recorded launch finished, and this one doesn't",
            });
        }
    }

    fn end_late_launch(&mut self) -> Result<(), Stop> {
        let Some(Late { queue, recorded, writes, .. }) = self.late.take() else { return Ok(()) };
        if writes.is_empty() || !self.hurry(queue)? {
            return Err(out_of_step(format!(
                "{} waits for ever, and the recorded one ended. If the host answered the kernel while it ran, \
                 the recording has only the last answer",
                self.last_launch()
            )));
        }
        // The launch has now added its results to those that came with the host's answer.
        for (address, bytes) in writes {
            self.server
                .device
                .space
                .memory
                .bytes_mut(Address(address), bytes.len() as u64)?
                .copy_from_slice(&bytes);
        }
        self.retire(queue, recorded);
        Ok(())
    }

    fn write(&mut self, address: u64, size: u64) -> Result<(), Stop> {
        let Line::Replayed(player) = &mut self.server.device.link.line else { return Ok(()) };
        let Some(bytes) = self.server.device.space.memory.host_bytes_mut(Address(address), size) else {
            self.diverge(&format!("the host wrote at {address:#x}, where there is no memory"));
            return Ok(());
        };
        player.read_attached(bytes)?;
        if let Some(late) = self.late.as_mut().filter(|late| size.max(64) <= late.room) {
            late.room -= size.max(64);
            late.writes.push((address, bytes.to_vec()));
        }
        Ok(())
    }
}

/// The images that the processes loaded, each once and with its name.
pub fn images(recording: &Recording) -> io::Result<Vec<(String, Vec<u8>)>> {
    let (mut all, mut seen, mut room) = (Vec::new(), HashSet::new(), ptx::MAX_TEXT_BYTES as u64);
    for process in &recording.processes {
        let player = Player::new(recording.entries(process), 0);
        let mut line = Line::Replayed(Box::new(player));
        while let Line::Replayed(player) = &mut line
            && let Some(entry) = player.next_entry()?
        {
            let Entry::Request { request: recording::Request::Load { images, .. }, .. } = entry else {
                continue;
            };
            for image in images {
                let mut bytes = Vec::new();
                if image.size > room {
                    return Err(io::Error::other(TOO_MUCH_CODE));
                } else if line.receive_bytes(image.size, &mut bytes).is_ok()
                    && seen.insert((image.size, digest(&bytes)))
                {
                    room -= image.size;
                    all.push((image.name, bytes));
                }
            }
        }
    }
    Ok(all)
}
