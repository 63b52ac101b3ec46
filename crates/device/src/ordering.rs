//! Tells the check for races between streams what has run, and what the host has waited for.

use std::collections::HashMap;
use std::ops::Range;

use check::{Finding, Host, Moment, Moved, Streams, Timeline};
use engine::{Access, Address, Checks, Memory};
use protocol::{ContextId, Extent, Order, QueueId, Region, Request, Transfer, Work};

use crate::schedule::Schedule;

const FEW_THREADS: u64 = 1 << 14;
const FIRST_TRACED: u8 = 2;

pub struct Ordering {
    /// Queries need its order in any mode. It hears of accesses only while races are checked.
    pub streams: Streams,
    checks_races: bool,
    is_strict: bool,
    /// The queues whose next launch is a dependent one, and whether it depends so on the launch before it.
    dependents: HashMap<QueueId, bool>,
    /// How far graphs had come when their host nodes started.
    heard: Vec<Moment>,
    /// Whether a launch has been in any but a legacy default stream.
    has_streams: bool,
    /// How many launches of each kernel have had a trace on the chance.
    traced: HashMap<protocol::KernelId, u8>,
}

/// A transfer that is about to run. An end in the client's ordinary memory is `None`.
pub struct Watched {
    timeline: Timeline,
    touched: Touched,
    is_staged: bool,
    /// From [`Ordering::contested`].
    before: Vec<(u64, Vec<u8>)>,
}

/// A routine's or a transfer's site, and the rows that it has read and written.
pub type Touched = (u64, Vec<Range<u64>>, Vec<Range<u64>>);

impl Ordering {
    /// `guards_host` says that the client is to find its own accesses that may race.
    pub fn new(checks: &Checks, guards_host: bool) -> Ordering {
        let mut streams = Streams::default();
        streams.guards.is_on = guards_host;
        Ordering {
            streams,
            checks_races: checks.races,
            is_strict: checks.strict,
            dependents: HashMap::new(),
            heard: Vec::new(),
            has_streams: false,
            traced: HashMap::new(),
        }
    }

    pub fn checks_races(&self) -> bool {
        self.checks_races
    }

    pub fn note_dependent(&mut self, queue: QueueId, overlaps_previous: bool) {
        *self.dependents.entry(queue).or_default() |= overlaps_previous;
    }

    /// For a launch that is being queued: `None` unless it is a dependent one.
    pub fn take_dependent(&mut self, queue: QueueId) -> Option<bool> {
        self.dependents.remove(&queue)
    }

    /// Whether a launch is to pay for a trace. Most kernels signal only to their own blocks. So until the program has
    /// shown otherwise, only each kernel's first launches do, and of those the large ones only if they may be heard.
    pub fn traces(&mut self, launch: &protocol::Launch, threads: u64, points_at_host: bool) -> bool {
        self.has_streams |= launch.queue.order != Order::Exclusive;
        if !self.checks_races || self.streams.has_signalled {
            return self.checks_races;
        }
        let may_be_heard = self.has_streams || points_at_host || threads <= FEW_THREADS;
        let traced = self.traced.entry(launch.kernel).or_default();
        *traced = traced.saturating_add(may_be_heard.into());
        may_be_heard && *traced <= FIRST_TRACED
    }

    /// A word that the queue waited for has come. Anything that has run may have led to that.
    pub fn signalled(&mut self, timeline: Timeline) {
        let timelines = &mut self.streams.timelines;
        timelines.reach(timeline, Some(&timelines.end()));
    }

    /// What a query asks about, once that has run.
    pub fn end_of(&self, context: ContextId, work: Work, schedule: &Schedule) -> Moment {
        match work {
            Work::Context => self.streams.timelines.end_of_context(context),
            Work::Queue(queue) => self.streams.timelines.end_of_queue(Timeline { context, queue }),
            Work::Event(event) => schedule.fired(event).unwrap_or_default(),
        }
    }

    /// The program has learnt that the work is over.
    pub fn note_wait(&mut self, context: ContextId, work: Work, schedule: &Schedule) {
        let moment = match work {
            Work::Queue(queue) if queue.order == Order::Graph => return,
            Work::Queue(queue) => self.streams.timelines.reach(Timeline { context, queue }, None).clone(),
            _ => self.end_of(context, work, schedule),
        };
        self.streams.host_waits(&moment);
    }

    /// A copy or a free has waited. OpenCL and OpenACC don't promise that, so their programs may not count on it.
    pub fn note_implied_wait(&mut self, context: ContextId, work: Work, schedule: &Schedule) {
        match work {
            _ if self.streams.is_opencl(context) => {}
            Work::Queue(queue) if queue.order == Order::Activity => {}
            Work::Context => self.streams.host_waits(&self.streams.timelines.end_of_streams(context)),
            _ => self.note_wait(context, work, schedule),
        }
    }

    /// A callback starts. What a graph's host node tells the program can't order nodes that are queued already.
    /// Those in OpenACC's queues are libgomp's, and tell it nothing.
    pub fn note_callback(&mut self, timeline: Timeline) {
        let moment = self.streams.timelines.reach(timeline, None).clone();
        if timeline.queue.order == Order::Graph {
            self.streams.host_hears(&moment);
            self.heard.push(moment)
        } else if timeline.queue.order != Order::Activity {
            self.streams.host_waits(&moment)
        }
    }

    pub fn before_request(&mut self, request: &Request) {
        use Request::*;
        if matches!(
            request,
            Launch(_)
                | Copy { .. }
                | Fill { .. }
                | Free { .. }
                | FreeInOrder { .. }
                | Hold { .. }
                | Access { .. }
        ) {
            self.before_command();
        }
    }

    /// What the program asks for now comes after all that host nodes have told it.
    pub fn before_command(&mut self) {
        self.streams.trust_unwatched_flags();
        self.heard.drain(..).for_each(|moment| self.streams.host_waits(&moment));
    }

    pub fn before_transfer(
        &mut self,
        context: ContextId,
        Transfer { queue, extent, blocking, .. }: Transfer,
        ends: [Option<Region>; 2],
        site: Option<u64>,
        memory: &Memory,
    ) -> Option<Watched> {
        let timeline = Timeline { context, queue };
        let Some(site) = site.filter(|_| self.checks_races) else {
            self.streams.timelines.pass(timeline);
            for (end, access) in ends.into_iter().zip([Access::Read, Access::Write]) {
                if let Some(end) = end.filter(|_| self.streams.guards.is_on) {
                    self.streams.guess(timeline, &rows(end, extent), access, false);
                }
            }
            return None;
        };
        let [read, written] = ends.map(|end| end.map_or(Vec::new(), |region| rows(region, extent)));
        let before = self.contested(timeline, &written, memory);
        Some(Watched {
            timeline,
            touched: (site, read, written),
            is_staged: blocking && ends[0].is_none(),
            before,
        })
    }

    pub fn after_transfer(&mut self, watched: Watched, memory: &Memory, host: &dyn Host) -> Vec<Finding> {
        let Watched { timeline, touched: (site, read, written), is_staged, before } = watched;
        let has_changed = |bytes: Range<u64>| {
            let (row, len) =
                (before.partition_point(|(start, _)| *start <= bytes.start), bytes.end - bytes.start);
            let old = before[..row].last().and_then(|(start, old)| old.get((bytes.start - start) as usize..));
            let old = old.and_then(|old| old.get(..len as usize));
            old.is_none() || old != memory.bytes(Address(bytes.start), len).ok()
        };
        // The host may poll for the word that `cuStreamWriteValue32` and its kin write.
        let tells_host =
            ["cuStream", "hipStream"].iter().any(|start| host.call_name(site).starts_with(start))
                && written.iter().any(|row| Address(row.start).is_host_visible());
        let is_staged = is_staged && host.call_name(site).contains("Memcpy");
        let moved = Moved { site, read, written, is_staged, has_changed: &has_changed };
        let findings = self.streams.moved(timeline, moved, memory, host);
        if tells_host {
            self.streams.host_waits(&self.streams.timelines.end_of_queue(timeline));
        }
        findings
    }

    /// What the rows hold, if another queue has written there too. Two stores of one value are no race.
    pub fn contested(&self, timeline: Timeline, rows: &[Range<u64>], memory: &Memory) -> Vec<(u64, Vec<u8>)> {
        if self.is_strict || !self.streams.is_contested(timeline, rows, memory) {
            return Vec::new();
        }
        let held = |row: &Range<u64>| {
            Some((row.start, memory.bytes(Address(row.start), row.end - row.start).ok()?.to_vec()))
        };
        rows.iter().filter_map(held).collect()
    }

    /// `before` is from [`Ordering::contested`].
    pub fn after_routine(
        &mut self,
        timeline: Timeline,
        mut touched: Option<Touched>,
        before: Vec<(u64, Vec<u8>)>,
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        let Some(touched) = touched.take_if(|_| self.checks_races) else {
            self.streams.timelines.pass(timeline);
            if let Some((_, read, written)) = touched {
                read.chunks(1).for_each(|row| self.streams.guess(timeline, row, Access::Read, false));
                written.chunks(1).for_each(|row| self.streams.guess(timeline, row, Access::Write, false));
            }
            return Vec::new();
        };
        self.after_transfer(Watched { timeline, touched, is_staged: false, before }, memory, host)
    }

    /// The bytes of the live object that starts here, while races are checked.
    pub fn watched_object(&self, address: u64, memory: &Memory) -> Option<Range<u64>> {
        let object = self.checks_races.then(|| memory.object_near(Address(address)))??;
        (object.base.0 == address && object.freed.is_none()).then_some(address..address + object.size)
    }

    /// An allocation has had its turn.
    pub fn after_allocation(
        &mut self,
        timeline: Timeline,
        (site, address): (u64, u64),
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        let Some(bytes) = self.watched_object(address, memory) else {
            self.streams.timelines.pass(timeline);
            return Vec::new();
        };
        self.streams.allocated(timeline, (site, bytes), memory, host)
    }

    /// A stream-ordered free has its turn.
    pub fn before_free(
        &mut self,
        timeline: Timeline,
        (site, address): (u64, u64),
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        let Some(bytes) = self.watched_object(address, memory) else {
            self.streams.timelines.pass(timeline);
            return Vec::new();
        };
        self.streams.freeing(timeline, (site, bytes), memory, host)
    }

    /// The first bytes that a copy both reads and writes. Copying bytes onto themselves changes none.
    pub fn overlap(&self, from: Region, to: Region, extent: Extent) -> Option<Range<u64>> {
        let end = |region: Region| region.address.saturating_add(region.span(extent));
        if !self.checks_races || end(from) <= to.address || end(to) <= from.address {
            return None;
        }
        let (read, written) = (rows(from, extent), rows(to, extent));
        let common = |row: &Range<u64>| {
            let other = read.get(read.partition_point(|other| other.end <= row.start))?;
            Some(row.start.max(other.start)..row.end.min(other.end)).filter(|both| !both.is_empty())
        };
        written.iter().find_map(common).filter(|_| self.is_strict || read != written)
    }
}

/// Joined where they touch.
pub fn rows(region: Region, extent: Extent) -> Vec<Range<u64>> {
    let mut rows: Vec<Range<u64>> = Vec::new();
    for start in region.rows(extent).map(|row| region.address + row) {
        match rows.last_mut() {
            Some(last) if last.end == start => last.end += extent.width,
            _ => rows.push(start..start + extent.width),
        }
    }
    rows
}
