//! Races between launches, copies, fills, and stream-ordered allocations and frees.
//!
//! The rule: two commands that access the same byte, one with a write, race unless one happens before
//! the other. Order comes from their queue, from events, from the legacy default stream, and from the
//! host's waits (CUDA runtime API, "Stream synchronization behavior" and "API synchronization behavior";
//! OpenCL API, "Execution Model: Synchronization"). Two strong accesses in each other's scope don't race,
//! nor do two stores of one value. A dependent launch comes after the one before it only from
//! `griddepcontrol.wait` on.
//!
//! Kernels also order each other through memory, as `signals` says, and tell the host that they are over by `flags`.
//!
//! The host's threads order each other unseen. So what one has waited for counts for all, and so does a callback.

mod accesses;
mod bytes;
mod class;
mod clock;
mod command;
mod comparison;
mod flags;
mod footprint;
mod guards;
mod history;
mod host;
mod order;
mod race;
mod recycling;
mod rule;
mod signals;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use engine::{Access, Grid, Memory, Trace};
use protocol::{ContextId, Order, QueueId};

use self::accesses::{Accesses, Part};
pub use self::bytes::Bytes;
use self::class::Class;
use self::clock::{Clock, Stamp};
use self::command::{Actor, Command, Touch};
use self::comparison::Comparison;
use self::flags::{Flags, MOST_FLAGS};
use self::footprint::Witnesses;
use self::guards::Guards;
pub use self::host::HostAccess;
use self::order::Stages;
pub use self::order::{Moment, Timeline, Timelines};
use self::race::Race;
use self::recycling::Recycling;
use self::signals::{Traced, Traces};
use crate::bugs::commands::Action;
use crate::{Finding, Host};

/// The most that one store writes as a whole.
const WORD: u64 = 8;

/// A copy, a fill or a routine that has run.
pub struct Moved<'a> {
    pub site: u64,
    pub read: Vec<Range<u64>>,
    pub written: Vec<Range<u64>>,
    /// Whether its call has blocked, but only until its source was staged.
    pub is_staged: bool,
    /// Whether it changed any of these bytes, which [`Streams::is_contested`].
    pub has_changed: &'a dyn Fn(Range<u64>) -> bool,
}

/// A command that has yet to be compared with earlier ones.
struct Newcomer<'a> {
    actor: Actor,
    accesses: Vec<(Class, Part, Option<Witnesses>)>,
    /// What is over when it starts.
    start: Clock,
    launch: Option<NewLaunch>,
    has_changed: &'a dyn Fn(Range<u64>) -> bool,
}

/// What only a launch has.
struct NewLaunch {
    /// Whether its kernel lets dependents start before its end, and whether as early as it has started itself.
    has_trigger: bool,
    triggers_early: bool,
    outrun: Clock,
    /// With its device, and the flags that it polls.
    trace: Option<(Trace, u8, Bytes)>,
}

/// How a launch came to start.
#[derive(Clone, Copy)]
pub struct Start {
    /// It was free to start during the one before in its queue.
    pub overlaps_previous: bool,
    /// It had its first turn during its call.
    pub is_prompt: bool,
}

/// The order of one process's commands, and their races. It hears of each command once that has run.
#[derive(Default)]
pub struct Streams {
    pub timelines: Timelines,
    accesses: Accesses,
    recycling: Recycling,
    opencl: BTreeSet<ContextId>,
    /// The queues whose launches have given way to other work, with the first places of those.
    stalled: BTreeMap<QueueId, (Timeline, Stamp)>,
    /// Whether a command has heard from another through memory, or may have told the host.
    pub has_signalled: bool,
    traces: Traces,
    flags: Flags,
    /// How much more work pays for a sweep of what is kept.
    until_sweep: usize,
    pub guards: Guards,
    /// What graphs' host nodes have told the host is over.
    heard: Clock,
    /// The objects and commands of the host's latest races.
    reported: Vec<(u64, Stamp)>,
}

impl Streams {
    /// In this context no copy or free tells the host that work is over.
    pub fn note_opencl(&mut self, context: ContextId) {
        self.opencl.insert(context);
    }

    pub fn is_opencl(&self, context: ContextId) -> bool {
        self.opencl.contains(&context)
    }

    /// The host knows that this is over.
    pub fn host_waits(&mut self, moment: &Moment) {
        self.timelines.host_waits(moment);
        self.until_sweep = self.until_sweep.saturating_sub(1);
        if self.until_sweep == 0 {
            self.timelines.sweep();
            let settled = self.timelines.settled();
            self.until_sweep =
                self.accesses.sweep(settled) + self.recycling.sweep(settled) + self.timelines.open_queues();
        }
    }

    /// Whether a write to these rows may meet another queue's, so that their values matter.
    pub fn is_contested(&self, timeline: Timeline, rows: &[Range<u64>], memory: &Memory) -> bool {
        let (own, settled) = (self.timelines.end_of_queue(timeline).clock, self.timelines.settled());
        let is_store = |class: Class| class.access == Access::Write;
        let parts = self.accesses.parts(rows, memory);
        parts.iter().any(|part| self.accesses.meeting(part, is_store, [&own, settled]).next().is_some())
    }

    /// A launch has given way to other work, which may see its flags before it ends.
    pub fn stalled(&mut self, timeline: Timeline) {
        self.stalled.entry(timeline.queue.id).or_insert_with(|| (timeline, self.timelines.reserve(timeline)));
    }

    /// It has finished, failed or been dropped.
    pub fn ended(&mut self, timeline: Timeline) {
        if self.stalled.remove(&timeline.queue.id).is_some() && self.timelines.is_reserved(timeline.queue.id)
        {
            self.timelines.pass(timeline);
        }
    }

    /// A launch has finished.
    pub fn launched(
        &mut self,
        timeline: Timeline,
        grid: &mut Grid,
        Start { overlaps_previous, is_prompt }: Start,
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        let (device, has_trigger) = (grid.launch().device, grid.kernel().traits.triggers_dependents);
        let touched = grid.take_footprint();
        let polled = footprint::polled(&touched);
        let mut footprint: Vec<_> = footprint::convert(touched, device, &polled).collect();
        footprint.iter_mut().for_each(|it| it.1.tells_host = flags::is_flag_for_host(it.0, it.1, memory));
        let flags = || footprint.iter().filter(|it| it.1.tells_host);
        let (tells_host, has_stalled) =
            (flags().next().is_some(), self.stalled.contains_key(&timeline.queue.id));
        // A run that is only recorded guards no more than that.
        let is_within_reach =
            |object| self.guards.within_reach(&grid.launch().arguments).iter().any(|it| it.0 == object);
        let can_be_watched = is_prompt
            && !has_stalled
            && flags().flat_map(|it| it.2.ranges()).nth(MOST_FLAGS).is_none()
            && flags().all(|it| is_within_reach(it.0));

        let trace = grid.take_trace();
        if let Some(trace) = &trace {
            let trailing = footprint::convert(trace.trailing(), device, &polled);
            footprint.extend(trailing.map(|it| (it.0, Class { trailing: true, ..it.1 }, it.2, it.3)));
            footprint.extend(footprint::convert(
                if has_trigger { trace.stragglers() } else { Vec::new() },
                device,
                &polled,
            ));
        }
        let part =
            |(object, class, bytes, witnesses)| (class, self.accesses.part(object, bytes), Some(witnesses));
        let (range, [start, outrun]) =
            (host.nd_range().cloned().map(Rc::new), self.timelines.start_launch(timeline, overlaps_previous));
        let (triggers_early, trace) = (grid.triggers_early(), trace.map(|trace| (trace, device, polled)));
        let newcomer = Newcomer {
            actor: Actor::Launch { kernel: grid.kernel().clone(), site: host.launch_site(), range },
            accesses: footprint.into_iter().map(part).collect(),
            start,
            launch: Some(NewLaunch { has_trigger, triggers_early, outrun, trace }),
            has_changed: &|_| true,
        };
        let (command, findings) = self.add_command(timeline, newcomer, memory, host);
        if tells_host && can_be_watched {
            self.trust_unwatched_flags();
            (self.flags.offered, self.guards.has_flags) = (Some(command.end()), true);
        } else if tells_host {
            self.host_waits(&Moment::after(command.end()));
        }
        findings
    }

    pub fn moved(
        &mut self,
        timeline: Timeline,
        moved: Moved,
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        let Moved { site, read, written, is_staged, has_changed } = moved;
        let is_word = [&read, &written]
            .iter()
            .all(|rows| rows.len() <= 1 && rows.iter().all(|row| row.end - row.start <= WORD));
        let mut accesses = Vec::new();
        for (rows, access) in [(read, Access::Read), (written, Access::Write)] {
            let class = Class { is_word, ..Class::plain(access) };
            accesses.extend(self.accesses.parts(&rows, memory).into_iter().map(|part| (class, part, None)));
        }
        let actor =
            Actor::Call { action: if is_staged { Action::StagedCopy } else { Action::Transfer }, site };
        let start = self.timelines.reach(timeline, None).clock.clone();
        self.add(timeline, Newcomer { actor, accesses, start, launch: None, has_changed }, memory, host)
    }

    /// A queue has allocated the object with these bytes. Whatever uses it must come after.
    pub fn allocated(
        &mut self,
        timeline: Timeline,
        (site, bytes): (u64, Range<u64>),
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        self.add_whole(timeline, Actor::Call { action: Action::Allocation, site }, bytes, memory, host)
    }

    /// A queue is about to free the object with these bytes.
    pub fn freeing(
        &mut self,
        timeline: Timeline,
        (site, bytes): (u64, Range<u64>),
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        self.add_whole(timeline, Actor::Call { action: Action::Free, site }, bytes, memory, host)
    }

    /// The host is about to free it, and waits for nothing first.
    pub fn freeing_at_once(
        &self,
        context: ContextId,
        (site, bytes): (u64, Range<u64>),
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        // It is in no queue and no chain, and nothing is compared with it later.
        let (order, stamp, before) = (Order::Independent, Stamp { chain: 0, time: 0 }, Clock::default());
        let actor = Actor::Call { action: Action::FreeAtOnce, site };
        let command =
            Rc::new(Command { actor, context, order, stamp, is_traced: false, has_trailing: false, before });
        let touch = Touch { command, stamp, class: Class::plain(Access::Write), witnesses: None, shift: 0 };
        let (part, settled) =
            (self.accesses.part(bytes.start, Bytes::Dense(bytes)), self.timelines.settled());
        let comparison = Comparison {
            accesses: &self.accesses,
            settled,
            start: settled,
            outrun: settled,
            passed_on: None,
        };
        self.describe(comparison.races(&touch, &part, &|_| true), context, memory, host)
    }

    /// A caching allocator has taken this object back for the queue, and will first wait for `recorded`.
    pub fn cached(&mut self, bytes: Range<u64>, queue: QueueId, recorded: &[QueueId]) {
        let mut over = self.timelines.settled().clone();
        recorded.iter().chain([&queue]).for_each(|&queue| over.join(&self.timelines.clock_of(queue)));
        let latest = self.accesses.outside(bytes.start, &over).filter_map(|mut history| history.next());
        let uses = latest.map(|(touch, bytes)| (Rc::clone(touch), bytes.hull().start)).collect();
        self.recycling.free(queue, bytes.end - bytes.start, uses);
    }

    /// It has given this object to the queue.
    pub fn taken_from_cache(&mut self, bytes: Range<u64>, queue: QueueId) {
        let mut over = self.timelines.clock_of(queue);
        over.join(self.timelines.settled());
        self.recycling.allocate(queue, bytes.start, bytes.end - bytes.start, &over);
    }

    /// The object at `base` is a mapping of this memory.
    pub fn mapped(&mut self, base: u64, pages: u64) {
        self.accesses.map(base, pages);
    }

    /// The objects in these bytes are gone. A later access to them is a finding of another kind.
    pub fn forget(&mut self, bytes: Range<u64>) {
        self.recycling.take(bytes.start);
        self.guards.forget(bytes.clone());
        self.accesses.forget(bytes);
    }

    fn add_whole(
        &mut self,
        timeline: Timeline,
        actor: Actor,
        bytes: Range<u64>,
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        let part = self.accesses.part(bytes.start, Bytes::Dense(bytes));
        let accesses = vec![(Class::plain(Access::Write), part, None)];
        let start = self.timelines.reach(timeline, None).clock.clone();
        let newcomer = Newcomer { actor, accesses, start, launch: None, has_changed: &|_| true };
        self.add(timeline, newcomer, memory, host)
    }

    fn add(
        &mut self,
        timeline: Timeline,
        newcomer: Newcomer,
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        self.add_command(timeline, newcomer, memory, host).1
    }

    /// The launches in other queues that have given way, each with what its signals come after.
    fn others_stalled(&self, queue: QueueId) -> Vec<(Stamp, Clock)> {
        let signalled = |&(timeline, stamp): &(Timeline, Stamp)| {
            let mut clock = self.timelines.end_of_queue(timeline).clock;
            clock.add(stamp.plus(Stamp::BODY));
            (stamp, clock)
        };
        self.stalled.values().filter(|it| it.0.queue.id != queue).map(signalled).collect()
    }

    /// Finds the races of the command that the queue has reached, and keeps its accesses.
    fn add_command(
        &mut self,
        timeline: Timeline,
        Newcomer { actor, accesses, mut start, launch, has_changed }: Newcomer,
        memory: &Memory,
        host: &dyn Host,
    ) -> (Rc<Command>, Vec<Finding>) {
        let (Timeline { context, queue }, mut senders) = (timeline, Clock::default());
        let outrun = &launch.as_ref().map(|it| it.outrun.clone()).unwrap_or_default();
        let passed_on = self.stalled.get(&queue.id).map(|(_, stamp)| stamp.plus(Stamp::BODY));
        let (stalled, settled) = (self.others_stalled(queue.id), &self.timelines.settled().clone());
        let comparison = Comparison { accesses: &self.accesses, settled, start: &start, outrun, passed_on };
        let receipts =
            accesses.iter().map(|it| comparison.receipts((it.0, &it.1), (&self.timelines, &stalled), memory));
        let receipts: Vec<_> = receipts.flatten().collect();
        receipts.iter().for_each(|receipt| senders.join(&receipt.clock));
        self.has_signalled |= !receipts.is_empty() || accesses.iter().any(|it| it.0.tells_host);

        let (queued_after, unsignalled_start) =
            (self.timelines.reach(timeline, None).clock.clone(), start.clone());
        start.join(&senders);
        let before = self.timelines.reach(timeline, Some(&Moment::after(senders))).clock.clone();
        let stages = launch.as_ref().map(|it| {
            Stages::new(
                unsignalled_start,
                if it.triggers_early { &start } else { &before }.clone(),
                it.has_trigger,
            )
        });
        let (stamp, has_trigger) =
            (self.timelines.add(timeline, stages), launch.as_ref().is_some_and(|it| it.has_trigger));
        let is_traced = launch.as_ref().is_some_and(|it| it.trace.is_some());
        let has_trailing = accesses.iter().any(|it| it.0.trailing);
        let command =
            Rc::new(Command { actor, context, order: queue.order, stamp, is_traced, has_trailing, before });
        let touch = |(class, part, witnesses): (Class, Part, _)| {
            let uses =
                if class.access == Access::Read { Vec::new() } else { self.recycling.take(part.object) };
            let stamp = stamp.plus(match class {
                Class { trailing: true, late, .. } if late || !has_trigger => Stamp::REST,
                Class { late: true, .. } => Stamp::BODY,
                Class { access: Access::Write | Access::Atomic, .. } if launch.is_some() => Stamp::TRIGGER,
                _ => 0,
            });
            (Touch { command: Rc::clone(&command), stamp, class, witnesses, shift: part.shift }, part, uses)
        };
        let touches: Vec<_> = accesses.into_iter().map(touch).collect();

        let comparison = Comparison { accesses: &self.accesses, settled, start: &start, outrun, passed_on };
        let trace = launch.and_then(|it| it.trace).filter(|_| !self.accesses.has_aliases());
        let traced = trace.map(|(trace, device, polled)| Traced {
            trace,
            polled,
            command: Rc::clone(&command),
            device,
            queued_after,
            receipts,
        });
        let is_signalled = |it: &&Traced| !it.receipts.is_empty() || passed_on.is_some();
        let unsignalled = traced.iter().filter(is_signalled).flat_map(|traced| {
            let body = touches.iter().filter(|it| !it.0.class.trailing);
            comparison.unsignalled(traced, body.map(|(touch, part, _)| (touch.class, part)), &self.traces)
        });
        let unsignalled: Vec<_> = unsignalled.collect();
        let races = touches.iter().flat_map(|(touch, part, uses)| {
            comparison.races(touch, part, has_changed).chain(comparison.race_in_block(touch, part, uses))
        });
        let findings =
            self.describe(races.chain(unsignalled.iter().flat_map(|it| it.races())), context, memory, host);
        drop(unsignalled);

        if let Some(traced) =
            traced.filter(|_| !self.stalled.is_empty() || touches.iter().any(|it| it.0.class.releases))
        {
            self.traces.keep(traced, settled);
        }
        self.until_sweep = self.until_sweep.saturating_sub(touches.len());
        touches.iter().for_each(|(touch, part, _)| self.guards.add(touch.stamp, touch.class, part));
        touches.into_iter().for_each(|(touch, part, _)| self.accesses.add(Rc::new(touch), part));
        (command, findings)
    }

    /// The first race between each pair of instructions or calls.
    fn describe<'a>(
        &self,
        races: impl Iterator<Item = Race<'a>>,
        context: ContextId,
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        let mut distinct = Vec::<Race>::new();
        for race in races {
            if !distinct.iter().any(|other| other.is_like(&race)) {
                distinct.push(race);
            }
        }
        distinct.iter().map(|race| race.describe(self.is_opencl(context), memory, host)).collect()
    }
}
