//! Races between launches, copies, fills, and stream-ordered allocations and frees.
//!
//! The rule: two commands that access the same byte, one with a write, race unless one happens before
//! the other. Order comes from their queue, from events, from the legacy default stream, and from the
//! host's waits (CUDA runtime API, "Stream synchronization behavior" and "API synchronization behavior";
//! OpenCL API, "Execution Model: Synchronization"). Two strong accesses in each other's scope don't race,
//! nor do two stores of one value. A dependent launch comes after the one before it only from
//! `griddepcontrol.wait` on.
//!
//! Kernels also order each other through memory. A footprint doesn't say which accesses came before a
//! signal, so these rules err on the quiet side:
//! - A command that acquires or waits for what another released comes after all of that one.
//! - A launch that had to wait for something outside it comes after all that has run meanwhile.
//! - A launch that writes a flag where the host can poll it counts as waited for by the host.
//!
//! The host's threads order each other unseen. So what one has waited for counts for all, and so does a callback.

mod accesses;
mod bytes;
mod class;
mod clock;
mod command;
mod comparison;
mod footprint;
mod guards;
mod history;
mod host;
mod order;
mod race;
mod recycling;
mod rule;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use engine::{Access, Address, Grid, Memory, ObjectKind};
use protocol::{ContextId, Order, QueueId};

use self::accesses::{Accesses, Part};
pub use self::bytes::Bytes;
use self::class::Class;
use self::clock::{Clock, Stamp};
use self::command::{Actor, Command, Touch};
use self::comparison::Comparison;
use self::footprint::Witnesses;
use self::guards::Guards;
pub use self::host::HostAccess;
pub use self::order::{Moment, Timeline, Timelines};
use self::race::Race;
use self::recycling::Recycling;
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
    /// Only of a launch: whether its dependents may start as early as it has.
    triggers_early: Option<bool>,
    has_changed: &'a dyn Fn(Range<u64>) -> bool,
}

/// The order of one process's commands, and their races. It hears of each command once that has run.
#[derive(Default)]
pub struct Streams {
    pub timelines: Timelines,
    accesses: Accesses,
    recycling: Recycling,
    opencl: BTreeSet<ContextId>,
    /// The queues whose launches have given way to other work.
    stalled: BTreeMap<QueueId, Timeline>,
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
        self.stalled.insert(timeline.queue.id, timeline);
    }

    /// It has finished, failed or been dropped.
    pub fn ended(&mut self, timeline: Timeline) {
        self.stalled.remove(&timeline.queue.id);
    }

    /// A launch has finished. If it `overlaps_previous`, it was free to start during the one before in its queue.
    pub fn launched(
        &mut self,
        timeline: Timeline,
        grid: &mut Grid,
        overlaps_previous: bool,
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        let footprint = footprint::take(grid);
        let has_stalled = self.stalled.contains_key(&timeline.queue.id);
        if has_stalled && footprint.iter().any(|it| it.1.is_strong() && it.1.access != Access::Write) {
            self.timelines.reach(timeline, Some(&self.timelines.end()));
        } else if footprint.iter().any(|it| it.1.waits) {
            // The flag may be from a launch that has no footprint yet.
            for &other in self.stalled.values() {
                self.timelines.reach(timeline, Some(&self.timelines.end_of_queue(other)));
            }
        }
        let tells_host = footprint.iter().any(|&(object, class, ..)| is_flag_for_host(object, class, memory));
        let part =
            |(object, class, bytes, witnesses)| (class, self.accesses.part(object, bytes), Some(witnesses));
        let range = host.nd_range().cloned().map(Rc::new);
        let newcomer = Newcomer {
            actor: Actor::Launch { kernel: grid.kernel().clone(), site: host.launch_site(), range },
            accesses: footprint.into_iter().map(part).collect(),
            start: self.timelines.start_launch(timeline, overlaps_previous),
            triggers_early: Some(grid.triggers_early()),
            has_changed: &|_| true,
        };
        let findings = self.add(timeline, newcomer, memory, host);
        if tells_host {
            self.host_waits(&self.timelines.end_of_queue(timeline));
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
        self.add(
            timeline,
            Newcomer { actor, accesses, start, triggers_early: None, has_changed },
            memory,
            host,
        )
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
        let command = Rc::new(Command { actor, context, order, stamp, before });
        let touch = Touch { command, class: Class::plain(Access::Write), witnesses: None, shift: 0 };
        let (part, settled) =
            (self.accesses.part(bytes.start, Bytes::Dense(bytes)), self.timelines.settled());
        let comparison = Comparison { accesses: &self.accesses, settled, start: settled };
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
        let newcomer = Newcomer { actor, accesses, start, triggers_early: None, has_changed: &|_| true };
        self.add(timeline, newcomer, memory, host)
    }

    /// Finds the races of the command that the queue has reached, and keeps its accesses.
    fn add(
        &mut self,
        timeline: Timeline,
        newcomer: Newcomer,
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        let Newcomer { actor, accesses, mut start, triggers_early, has_changed } = newcomer;
        let mut senders = Clock::default();
        let comparison =
            Comparison { accesses: &self.accesses, settled: self.timelines.settled(), start: &start };
        accesses.iter().for_each(|(class, part, _)| comparison.senders(*class, part, &mut senders));
        start.join(&senders);
        let before = self.timelines.reach(timeline, Some(&Moment::after(senders))).clock.clone();
        let trigger = triggers_early.map(|is_early| if is_early { start.clone() } else { before.clone() });
        let (stamp, Timeline { context, queue }) = (self.timelines.add(timeline, trigger), timeline);
        let command = Rc::new(Command { actor, context, order: queue.order, stamp, before });
        let touch = |(class, part, witnesses): (Class, Part, _)| {
            let uses =
                if class.access == Access::Read { Vec::new() } else { self.recycling.take(part.object) };
            (Touch { command: Rc::clone(&command), class, witnesses, shift: part.shift }, part, uses)
        };
        let touches: Vec<_> = accesses.into_iter().map(touch).collect();
        let comparison =
            Comparison { accesses: &self.accesses, settled: self.timelines.settled(), start: &start };
        let races = touches.iter().flat_map(|(touch, part, uses)| {
            comparison.races(touch, part, has_changed).chain(comparison.race_in_block(touch, part, uses))
        });
        let findings = self.describe(races, context, memory, host);
        self.until_sweep = self.until_sweep.saturating_sub(touches.len());
        touches.iter().for_each(|(touch, part, _)| self.guards.add(stamp, touch.class, part));
        touches.into_iter().for_each(|(touch, part, _)| self.accesses.add(Rc::new(touch), part));
        findings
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

/// Atomics in managed memory are mostly sums, so there only a store or a release counts.
fn is_flag_for_host(object: u64, class: Class, memory: &Memory) -> bool {
    let kind = || memory.object_near(Address(object)).map(|object| object.kind);
    match class.access {
        _ if !class.is_strong() => false,
        Access::Read => false,
        Access::Atomic if !class.releases => kind() == Some(ObjectKind::Pinned),
        _ => matches!(kind(), Some(ObjectKind::Pinned | ObjectKind::Managed)),
    }
}
