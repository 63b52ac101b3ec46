//! Which commands happen before which, by vector clocks.
//!
//! A command takes its place when it has run. That is exact, as the device runs none before those that it
//! must wait for. Clocks count chains and not queues: a command continues any chain whose last command
//! comes before it. So their size goes by how much work is unordered at once, however many queues there are.

use std::collections::BTreeMap;

use protocol::{ContextId, Order, Queue, QueueId};

use super::clock::{Clock, Stamp};

/// How many chains a command looks at before it starts another. The next one looks on from there.
const CHAINS_TRIED: usize = 32;

/// A queue of the device, in its context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timeline {
    pub context: ContextId,
    pub queue: Queue,
}

/// A point in a queue, as the commands that are over by then. It may leave out what the host has waited for.
#[derive(Debug, Clone, Default)]
pub struct Moment {
    pub(super) clock: Clock,
    /// If the last of them is a launch.
    launch: Option<Stages>,
}

/// What is over by the time a launch starts, and by the time it lets its dependents start.
#[derive(Debug, Clone)]
pub(super) struct Stages {
    pub start: Clock,
    pub trigger: Clock,
    /// Whether its kernel can do that before its end.
    pub has_trigger: bool,
    stamp: Option<Stamp>,
}

impl Stages {
    pub fn new(start: Clock, trigger: Clock, has_trigger: bool) -> Stages {
        Stages { start, trigger, has_trigger, stamp: None }
    }
}

impl Moment {
    pub(super) fn after(clock: Clock) -> Moment {
        Moment { clock, launch: None }
    }

    /// What is over when an event fires that the last launch triggers, or its start.
    pub fn fired(&self, is_at_start: bool) -> Moment {
        Moment::after(match &self.launch {
            Some(launch) if is_at_start => launch.start.clone(),
            Some(Stages { trigger, has_trigger: true, stamp: Some(stamp), .. }) => {
                let mut clock = trigger.clone();
                clock.add(stamp.plus(Stamp::TRIGGER));
                clock
            }
            _ => self.clock.clone(),
        })
    }
}

#[derive(Default)]
struct Progress {
    now: Moment,
    /// The chain of its last command.
    chain: Option<usize>,
    /// What the next launch comes after only once it has run `griddepcontrol.wait`.
    prerequisites: Clock,
    /// Those of them that have only to start first.
    outrun: Clock,
    /// The first place of a launch that has given way to other work.
    reserved: Option<Stamp>,
}

/// All that has been in a context's queues, and in those that wait for each other.
#[derive(Default)]
struct Context {
    /// Other than OpenACC's.
    streams: Clock,
    activities: Clock,
    exclusive: Clock,
    shared: Clock,
}

impl Context {
    /// CUDA runtime API, "Stream synchronization behavior".
    fn implied(&self, order: Order) -> Option<&Clock> {
        match order {
            Order::Exclusive => Some(&self.shared),
            Order::Shared | Order::Activity => Some(&self.exclusive),
            Order::Independent | Order::Graph => None,
        }
    }

    fn note(&mut self, order: Order, clock: &Clock) {
        if order == Order::Activity { &mut self.activities } else { &mut self.streams }.join(clock);
        match order {
            Order::Exclusive => self.exclusive.join(clock),
            Order::Shared => self.shared.join(clock),
            Order::Independent | Order::Graph | Order::Activity => {}
        }
    }
}

#[derive(Default)]
pub struct Timelines {
    queues: BTreeMap<QueueId, Progress>,
    contexts: BTreeMap<ContextId, Context>,
    /// The last command of every chain.
    everything: Clock,
    chains: usize,
    last_tried: usize,
    /// The chains of such launches, which nothing may continue yet.
    held: Vec<usize>,
    /// What any thread of the host has waited for.
    host: Clock,
    /// That, and what it has been told is not ready.
    asked: Clock,
}

impl Timelines {
    /// The queue has come to its next command, which waits for `awaited` too.
    pub fn reach(&mut self, Timeline { context, queue }: Timeline, awaited: Option<&Moment>) -> &Moment {
        let now = &mut self.queues.entry(queue.id).or_default().now;
        let context = self.contexts.entry(context).or_default();
        for other in awaited.map(|it| &it.clock).into_iter().chain(context.implied(queue.order)) {
            now.clock.join(other);
            if let Some(Stages { start, trigger, .. }) = &mut now.launch {
                start.join(other);
                trigger.join(other);
            }
        }
        context.note(queue.order, &now.clock);
        now
    }

    /// The queue goes on once the launch just before `launch` lets it. If `is_prerequisite`, its next launch
    /// can wait for the end of that one.
    pub fn depend(&mut self, timeline: Timeline, launch: &Moment, is_prerequisite: bool, is_at_start: bool) {
        let stage = launch.launch.as_ref().map(|it| if is_at_start { &it.start } else { &it.trigger });
        self.reach(timeline, Some(&Moment::after(stage.unwrap_or(&launch.clock).clone())));
        if is_prerequisite {
            let progress = self.queues.entry(timeline.queue.id).or_default();
            progress.prerequisites.join(&launch.clock);
            if is_at_start {
                progress.outrun.join(&launch.clock);
            }
        }
    }

    /// The queue has come to a launch. Gives what is over when that starts, and what has only to have started.
    /// Takes the queue on to where `griddepcontrol.wait` returns.
    pub(super) fn start_launch(&mut self, timeline: Timeline, overlaps_previous: bool) -> [Clock; 2] {
        let Moment { clock, launch } = self.reach(timeline, None);
        let start = launch.as_ref().filter(|_| overlaps_previous).map_or(clock, |it| &it.trigger).clone();
        let progress = self.queues.entry(timeline.queue.id).or_default();
        progress.now.clock.join(&std::mem::take(&mut progress.prerequisites));
        [start, std::mem::take(&mut progress.outrun)]
    }

    /// The next place in a chain for the command that the queue has reached.
    fn choose(&mut self, queue: QueueId) -> Stamp {
        let Timelines { queues, everything, host, chains, last_tried, held, .. } = self;
        let Progress { now, chain, .. } = queues.entry(queue).or_default();
        let before = &now.clock;
        let others = (0..CHAINS_TRIED.min(*chains)).map(|_| {
            *last_tried = (*last_tried + 1) % *chains;
            *last_tried
        });
        let is_over = |&chain: &usize| {
            before.time_of(chain).max(host.time_of(chain)) == everything.time_of(chain)
                && !held.contains(&chain)
        };
        let chosen = chain.iter().copied().chain(others).find(is_over).unwrap_or(*chains);
        (*chains, *chain) = ((*chains).max(chosen + 1), Some(chosen));
        Stamp { chain: chosen, time: everything.time_of(chosen) + 1 }
    }

    /// The queue's launch has given way to other work, which may come after its signals before it ends.
    pub(super) fn reserve(&mut self, timeline: Timeline) -> Stamp {
        self.reach(timeline, None);
        let stamp = self.choose(timeline.queue.id);
        self.queues.entry(timeline.queue.id).or_default().reserved = Some(stamp);
        self.held.push(stamp.chain);
        self.everything.add(stamp.plus(Stamp::BODY));
        stamp
    }

    pub(super) fn is_reserved(&self, queue: QueueId) -> bool {
        self.queues.get(&queue).is_some_and(|progress| progress.reserved.is_some())
    }

    /// Adds the command that the queue has reached, and gives its first place. Only a launch has `stages`.
    pub(super) fn add(&mut self, timeline: Timeline, stages: Option<Stages>) -> Stamp {
        let reserved = self.queues.get_mut(&timeline.queue.id).and_then(|progress| progress.reserved.take());
        let stamp = reserved.unwrap_or_else(|| self.choose(timeline.queue.id));
        self.held.retain(|&chain| chain != stamp.chain);
        let last = if stages.is_some() || reserved.is_some() { stamp.plus(Stamp::REST) } else { stamp };
        let now = &mut self.queues.entry(timeline.queue.id).or_default().now;
        now.launch = stages.map(|stages| Stages { stamp: Some(stamp), ..stages });
        self.everything.add(last);
        now.clock.add(last);
        self.contexts.entry(timeline.context).or_default().note(timeline.queue.order, &now.clock);
        stamp
    }

    /// A command whose accesses nobody looks at.
    pub fn pass(&mut self, timeline: Timeline) {
        self.reach(timeline, None);
        self.add(timeline, None);
    }

    /// What is in the queue. The legacy stream counts the blocking streams' work as its own.
    pub fn end_of_queue(&self, Timeline { context, queue }: Timeline) -> Moment {
        let mut clock = self.clock_of(queue.id);
        if let Some(context) = self.contexts.get(&context).filter(|_| queue.order == Order::Exclusive) {
            clock.join(&context.shared);
        }
        Moment::after(clock)
    }

    pub(super) fn clock_of(&self, queue: QueueId) -> Clock {
        self.queues.get(&queue).map(|progress| progress.now.clock.clone()).unwrap_or_default()
    }

    /// What is in the context's queues, other than OpenACC's.
    pub fn end_of_streams(&self, context: ContextId) -> Moment {
        Moment::after(self.contexts.get(&context).map(|context| context.streams.clone()).unwrap_or_default())
    }

    pub fn end_of_context(&self, context: ContextId) -> Moment {
        let mut end = self.end_of_streams(context);
        self.contexts.get(&context).inspect(|context| end.clock.join(&context.activities));
        end
    }

    /// Whether the queue's next command comes after all that has run.
    pub fn follows_everything(&self, timeline: Timeline) -> bool {
        let mut over = self.end_of_queue(timeline).clock;
        over.join(&self.host);
        over.covers(&self.everything)
    }

    /// All that has run.
    pub fn end(&self) -> Moment {
        Moment::after(self.everything.clone())
    }

    /// Whether the host has waited for all that comes before the moment, or has asked about it already.
    pub fn ask(&mut self, moment: &Moment) -> bool {
        let is_known = self.asked.covers(&moment.clock);
        self.asked.join(&moment.clock);
        is_known
    }

    pub(super) fn host_waits(&mut self, moment: &Moment) {
        self.host.join(&moment.clock);
        self.asked.join(&moment.clock);
    }

    /// What comes before every command from now on.
    pub(super) fn settled(&self) -> &Clock {
        &self.host
    }

    /// It will have no more commands.
    pub fn forget_queue(&mut self, queue: QueueId) {
        self.queues.remove(&queue);
    }

    pub(super) fn open_queues(&self) -> usize {
        self.queues.len()
    }

    /// Forgets the queues that the host has waited for.
    pub(super) fn sweep(&mut self) {
        self.queues.retain(|_, it| {
            it.reserved.is_some() || !self.host.covers(&it.now.clock) || !self.host.covers(&it.prerequisites)
        });
    }

    #[cfg(test)]
    pub(super) fn chains(&self) -> usize {
        self.chains
    }
}
