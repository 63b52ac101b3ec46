//! Writes down all that a replay can't work out: the requests, the order in which queued commands ran,
//! the host's stores to memory that it shares, and what findings ask about the process.

use std::ops::Range;
use std::time::{Duration, Instant};

use check::{Host, Timeline};
use engine::Program;
use protocol::{Extent, Failure, Refusal, Region, Reply, Request, Tick};
use recording::{Archive, Entry, Frame, HostCode, Progress, Request as Stored, Stream};

use super::shadows::Shadows;
use super::stored;
use super::stores::Writers;
use super::tally::{Tally, digest};
use crate::answer::{Answer, Caller, Stop};
use crate::client::Client;
use crate::queues::Queues;
use crate::space::AddressSpace;
use crate::tasks::{Source, Task};

const EVERYWHERE: Range<u64> = 0..u64::MAX;
/// A launch whose end is lost counts as endless, and a replay gives that only so long.
const LONG_LAUNCH: Duration = Duration::from_millis(100);
/// Comparing this much has taken long enough for the user to wonder why.
const SLOW_BYTES: u64 = 8 << 30;

/// Finds the host's half of a program's code in a process.
pub type HostCodeFinder = fn(i32, &Program) -> Option<HostCode>;

pub struct Recorder<'a> {
    archive: &'a Archive,
    stream: Stream,
    find_host_code: HostCodeFinder,
    pub(crate) tally: Tally,
    /// The request in hand. It is written once it has taken effect, as most that wait are tried many times.
    unwritten: Option<Entry>,
    is_stored: bool,
    /// Its data, if it loads code. That waits with it until the variables have their addresses.
    images: Vec<u8>,
    /// How many have been written.
    requests: u64,
    /// Where it writes, and the time before it, if it is a copy or a fill.
    target: Option<(Region, Extent, Tick)>,
    /// Whether the last request was a launch, in which the thread that made it still waits.
    is_in_launch: bool,
    /// Site 0 stands for none, and is not written.
    sites: u64,
    shadows: Shadows,
    /// When the last launch had its turn.
    turn_start: Instant,
    has_warned: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(archive: &'a Archive, find_host_code: HostCodeFinder) -> Self {
        Recorder {
            archive,
            stream: archive.stream(),
            find_host_code,
            tally: Tally::default(),
            unwritten: None,
            is_stored: false,
            images: Vec::new(),
            requests: 0,
            target: None,
            is_in_launch: false,
            sites: 1,
            shadows: Shadows::default(),
            turn_start: Instant::now(),
            has_warned: false,
        }
    }

    fn commit(&mut self) {
        if let Some(request) = self.unwritten.take() {
            self.stream.write(&request);
            self.requests += 1;
            let images = std::mem::take(&mut self.images);
            self.add_data(&images);
        }
    }

    pub(crate) fn add_data(&mut self, bytes: &[u8]) {
        if let Some(Entry::Request { request: Stored::Load { .. }, .. }) = self.unwritten {
            self.images.extend_from_slice(bytes);
        } else if self.is_stored && !bytes.is_empty() {
            self.commit();
            self.stream.write(&Entry::Data { size: bytes.len() as u64 });
            self.stream.attach(bytes);
        }
    }

    fn add_source(&self, path: &str, Client { sources, .. }: &Client) {
        self.archive.add_source(path, |path| Some((sources.bytes(path).ok()?, sources.change(path, path))));
    }

    /// Writes the sites up to this one that the file lacks.
    fn add_sites(&mut self, last: u64, client: &Client) {
        while self.sites <= last {
            let stack = client.call_site(self.sites);
            // With no line, the file is a binary.
            stack
                .iter()
                .filter(|frame| frame.line != 0)
                .for_each(|frame| self.add_source(&frame.file, client));
            let frames = stack.into_iter().map(|debuginfo::SourceFrame { function, file, line, column }| {
                Frame { function, file, line, column }
            });
            let function = client.call_name(self.sites).to_owned();
            self.stream.write(&Entry::Site { function, frames: frames.collect() });
            self.sites += 1;
        }
    }

    /// A request is about to be tried. `is_retry` says that it has had to wait.
    pub(crate) fn before_request(
        &mut self,
        (caller, is_retry): (Caller, bool),
        request: &Request,
        queues: &mut Queues,
        client: &Client,
        space: &mut AddressSpace,
    ) {
        let (Caller { context, site, horizon }, now) = (caller, queues.now());
        queues.request = self.requests + 1;
        space.memory.placement.take_placed();
        self.add_sites(site.unwrap_or(0), client);
        let first_later =
            || queues.first_where(|it| it.tick >= horizon).map_or(queues.request, |it| it.request);
        let (ahead_of, overtaken, placed) = (is_retry.then(first_later), None, Vec::new());
        let entry =
            |request| Entry::Request { context: context.0, site, overtaken, ahead_of, placed, request };
        self.unwritten = stored::store(request).map(entry);
        self.is_stored = self.unwritten.is_some();
        self.is_in_launch = matches!(request, Request::Launch(_));
        self.target = match request {
            Request::Copy { transfer, .. } | Request::Fill { transfer, .. } => {
                Some((transfer.to, transfer.extent, now))
            }
            _ => None,
        };
        if let Request::Copy { transfer, from } = request {
            self.before_read(span(*from, transfer.extent), space);
        }
    }

    /// Call this before the client hears of it, and so may write to what the device just has.
    pub(crate) fn after_request(
        &mut self,
        answer: &Answer,
        now: Tick,
        client: &Client,
        space: &mut AddressSpace,
    ) -> std::io::Result<()> {
        if matches!(answer, Err(Stop::Pending(_) | Stop::WhoCalls)) {
            let is_first_try = matches!(
                self.unwritten.take(),
                Some(Entry::Request {
                    ahead_of: None,
                    request: Stored::Copy { .. } | Stored::Fill { .. } | Stored::Access { .. },
                    ..
                })
            );
            if is_first_try && matches!(answer, Err(Stop::Pending(_))) {
                self.stream.write(&Entry::PutOff);
            }
            self.is_stored = false;
            return Ok(());
        }
        if let Some(Entry::Request { placed, .. }) = &mut self.unwritten {
            *placed = space.memory.placement.take_placed();
        }
        self.commit();
        let (mut shared, target) = (Vec::new(), self.target.take());
        match answer {
            &Ok(Reply::Allocated { address, pages: Some(pages) }) => shared.push((address, pages)),
            Ok(Reply::Loaded(variables)) => shared.extend(variables.iter().map(|&it| (it.address, it))),
            Ok(Reply::Released(all)) => all
                .iter()
                .for_each(|(_, it)| self.shadows.prune(it.address..it.address + it.len, &space.memory)),
            Ok(Reply::Done) if let Some((to, extent, _)) = target.filter(|it| it.2 == now) => {
                self.add_rows(to, extent, space)
            }
            _ => {}
        }
        self.add_lookups(client);
        for (base, pages) in shared {
            self.shadows.add(base, pages, &space.memory, client.pid)?;
            if matches!(answer, Ok(Reply::Loaded(_))) {
                self.after_write(base..base + pages.len, space);
            } else if space.is_poisoned(base) {
                // A replay takes the poison for the host's store, and must have it before anything looks.
                self.before_read(base..base + pages.len, space);
            }
        }
        Ok(())
    }

    pub(crate) fn after_response(&mut self, is_answered: bool) {
        let answer = self.tally.take();
        if self.is_stored && is_answered {
            self.stream.write(&Entry::Answer(answer));
        }
    }

    pub(crate) fn add_program(&mut self, program: &Program, client: &Client) {
        for path in program.all_debug_info().iter().flat_map(|info| info.module().files().values()) {
            self.add_source(path, client);
        }
        if let Some(code) = client.pid.and_then(|pid| (self.find_host_code)(pid, program)) {
            self.archive.add_host_code(code);
        }
    }

    pub(crate) fn add_paths(&mut self, completed: Vec<(String, String)>) {
        completed.into_iter().for_each(|(partial, whole)| self.stream.write(&Entry::Path { partial, whole }));
    }

    pub(crate) fn add_untouched(&mut self, address: u64, holes: Vec<Range<u64>>) {
        self.stream.write(&Entry::Untouched { address, holes });
    }

    /// A task is about to be tried.
    pub(crate) fn before_turn(&mut self, turn: Turn, task: &Task, space: &AddressSpace) {
        let Task::Launch(_) = task else { return self.before_read(read_by(task), space) };
        self.before_read(EVERYWHERE, space);
        self.stream.write(&turn.entry());
        // If this is the launch that hangs or brings warpstep down, the file has it.
        self.stream.flush();
        self.turn_start = Instant::now();
    }

    /// `progress` is `None` if the supervisor has interrupted it.
    pub(crate) fn after_turn(
        &mut self,
        turn: Turn,
        task: &Task,
        progress: Option<Progress>,
        client: &Client,
        space: &AddressSpace,
    ) {
        match (task, progress) {
            (Task::Launch(_), _) => self.after_launch(progress, client, space),
            (_, None | Some(Progress::Stalled)) => {}
            _ => {
                // The word may have changed only just before it was read.
                if matches!(task, Task::AwaitWord(..)) {
                    self.before_read(read_by(task), space);
                }
                self.stream.write(&turn.entry());
                if let Task::Transfer(transfer, ..) = task {
                    self.add_rows(transfer.to, transfer.extent, space);
                }
            }
        }
    }

    fn after_launch(&mut self, progress: Option<Progress>, client: &Client, space: &AddressSpace) {
        self.add_lookups(client);
        let Some(progress) = progress else { return };
        self.stream.write(&Entry::Ran(progress));
        // The host has written nothing meanwhile, if it has only the thread that waits in the launch.
        let is_alone = self.is_in_launch && !self.shadows.is_empty() && client.threads() == 1;
        self.add_changes(EVERYWHERE, if is_alone { Writers::Device } else { Writers::Both }, space);
        if self.turn_start.elapsed() >= LONG_LAUNCH {
            self.stream.flush();
        }
    }

    fn add_lookups(&mut self, client: &Client) {
        for (Range { start, end }, is_mapped) in client.take_looked_up() {
            self.stream.write(&Entry::HostMemory { start, end, is_mapped });
        }
    }

    /// A transfer has run. The bytes between its rows are still the host's.
    fn add_rows(&mut self, to: Region, extent: Extent, space: &AddressSpace) {
        if self.shadows.covers(&span(to, extent)) {
            for start in to.rows(extent).map(|row| to.address + row) {
                self.after_write(start..start + extent.width, space);
            }
        }
    }

    /// The device is about to read these bytes.
    pub(crate) fn before_read(&mut self, bytes: Range<u64>, space: &AddressSpace) {
        self.add_changes(bytes, Writers::Host, space);
    }

    pub(crate) fn after_write(&mut self, bytes: Range<u64>, space: &AddressSpace) {
        self.add_changes(bytes, Writers::Device, space);
    }

    /// What the device wrote, a replay writes too, so a digest is enough.
    fn add_changes(&mut self, range: Range<u64>, writers: Writers, space: &AddressSpace) {
        let Recorder { shadows, stream, .. } = self;
        shadows.update((range, writers), (&space.memory, &space.arena), |address, bytes| {
            let size = bytes.len() as u64;
            if writers == Writers::Device {
                stream.write(&Entry::Holds { address, size, digest: digest(bytes) });
            } else {
                stream.write(&Entry::Wrote { address, size });
                stream.attach(bytes);
            }
        });
    }

    /// What the user should hear, once.
    pub(crate) fn take_warning(&mut self) -> Option<&'static str> {
        let is_news =
            self.shadows.unmarked_bytes >= SLOW_BYTES && !std::mem::replace(&mut self.has_warned, true);
        is_news.then_some(
                "recording is slow, as it compares all managed and pinned memory at each launch; to look only at \
                 what was written it needs Linux 6.7, leave to call userfaultfd, and a program without O_DIRECT, io_uring or RDMA",
)
    }
}

/// One try of a queue's first task.
#[derive(Clone, Copy)]
pub struct Turn {
    pub timeline: Timeline,
    pub request: u64,
    pub gives_up: bool,
}

impl Turn {
    fn entry(self) -> Entry {
        Entry::Turn { queue: self.timeline.queue.id.0, request: Some(self.request), gives_up: self.gives_up }
    }
}

/// What a turn came to, given the health of its context after it.
pub fn progress(health: Result<(), Refusal>, is_over: bool) -> Progress {
    match health {
        _ if !is_over => Progress::Stalled,
        Ok(()) => Progress::Finished,
        Err(Refusal::Failed(Failure::Timeout)) => Progress::TimedOut,
        Err(_) => Progress::Failed,
    }
}

/// The bytes that a task other than a launch reads.
fn read_by(task: &Task) -> Range<u64> {
    match task {
        Task::Transfer(transfer, Source::Memory(from), _) => span(*from, transfer.extent),
        Task::AwaitWord(word, _) => word.address..word.address.saturating_add(word.size.into()),
        _ => 0..0,
    }
}

fn span(region: Region, extent: Extent) -> Range<u64> {
    region.address..region.address.saturating_add(region.span(extent))
}
