//! How commands order each other through memory.
//!
//! A command that acquires or waits for what a launch has released comes after that launch, but for the accesses
//! that precede none of its signals. That is what the clocks say, and it holds for later commands too. The
//! traces then tell which of the waiting launch's own accesses don't come after the signal that they need.
//!
//! A launch that had to wait may have heard of other work from the host. Its reads of memory that the host can
//! write come after all that has run.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use engine::{Access, Memory, Side, Touched, Trace};

use super::accesses::Part;
use super::bytes::Bytes;
use super::class::Class;
use super::clock::{Clock, Stamp};
use super::command::{Command, Touch};
use super::comparison::Comparison;
use super::order::Timelines;
use super::race::Race;
use super::rule::{self, Relation, Signal};
use super::{flags, footprint};
use crate::bugs::commands::Reason;

/// The latest launches' traces are kept, up to so many events in all.
const MOST_KEPT: usize = 1 << 21;
/// With how many commands a launch's trace is compared.
const MOST_RIVALS: usize = 64;

/// What a command comes after once it has read these bytes.
pub(super) struct Receipt {
    bytes: Bytes,
    pub clock: Clock,
    /// The command that wrote them, if that is known.
    sender: Option<Stamp>,
}

/// A launch that has a trace.
pub(super) struct Traced {
    pub trace: Trace,
    pub command: Rc<Command>,
    pub device: u8,
    pub polled: Bytes,
    /// What would come before it without any signal.
    pub queued_after: Clock,
    pub receipts: Vec<Receipt>,
}

impl Traced {
    /// The flags that tell it that the other command is over. With `by_others`, not those that this wrote itself.
    fn flags_after(&self, other: &Command, by_others: bool) -> Bytes {
        let (mut flags, stamp) = (Bytes::default(), other.stamp);
        let tells = |it: &&Receipt| it.clock.has(stamp) && !(by_others && it.sender == Some(stamp));
        self.receipts.iter().filter(tells).for_each(|receipt| flags.add(&receipt.bytes));
        flags
    }
}

#[derive(Default)]
pub(super) struct Traces {
    /// The oldest first.
    kept: VecDeque<Traced>,
    events: usize,
}

impl Traces {
    pub fn keep(&mut self, traced: Traced, settled: &Clock) {
        self.events += traced.trace.events();
        self.kept.push_back(traced);
        while let Some(old) =
            self.kept.pop_front_if(|it| self.events > MOST_KEPT || settled.has(it.command.body()))
        {
            self.events -= old.trace.events();
        }
    }

    fn of(&self, command: &Rc<Command>) -> Option<&Traced> {
        self.kept.iter().rev().find(|it| Rc::ptr_eq(&it.command, command))
    }
}

/// A launch's accesses that its trace has picked, with their bytes.
type Picked = Vec<(Touch, Bytes)>;

/// Accesses of a launch, and those of another command that the signals between the two leave unordered.
pub(super) struct Unsignalled<'a> {
    own: Picked,
    /// The other's are from its trace if it has one, and else from its footprint.
    picked: Picked,
    touched: Vec<(&'a Touch, Bytes)>,
}

impl Unsignalled<'_> {
    pub fn races(&self) -> impl Iterator<Item = Race<'_>> {
        self.own.iter().flat_map(|(later, own)| {
            let picked = self.picked.iter().map(|(touch, bytes)| (touch, bytes));
            let others = picked.chain(self.touched.iter().map(|(touch, bytes)| (*touch, bytes)));
            others.filter_map(move |(earlier, bytes)| {
                match rule::relation(earlier.class, later.class) {
                    Relation::Harmless => return None,
                    Relation::Stores if earlier.class.silent || later.class.silent => return None,
                    _ => {}
                }
                Some(Race::on(own.common(bytes).ranges().next()?, earlier, later, Some(Reason::Unsignalled)))
            })
        })
    }
}

fn picked(touched: Vec<Touched>, launch: &Traced) -> Picked {
    let touch = |(_, class, bytes, witnesses)| {
        let (command, stamp) = (Rc::clone(&launch.command), launch.command.stamp);
        (Touch { command, stamp, class, witnesses: Some(witnesses), shift: 0 }, bytes)
    };
    footprint::convert(touched, launch.device, &launch.polled).map(touch).collect()
}

impl<'a> Comparison<'a> {
    /// What an access of this class comes after, by what it has read. `stalled` are the other launches that have
    /// yet to end, and so have no footprints.
    pub fn receipts(
        &self,
        (class, part): (Class, &Part),
        (timelines, stalled): (&Timelines, &[(Stamp, Clock)]),
        memory: &Memory,
    ) -> Vec<Receipt> {
        let has_stalled = self.passed_on.is_some() && class.is_strong();
        let class = Class { waits: class.waits || has_stalled, ..class };
        if !rule::may_receive(class) {
            return Vec::new();
        }
        let (mut receipts, everything) = (Vec::new(), || timelines.end().clock);
        if has_stalled && flags::is_shared_with_host(part.object, memory) {
            receipts.push(Receipt { bytes: part.bytes.clone(), clock: everything(), sender: None });
        }
        for (stamp, clock) in stalled.iter().filter(|_| class.is_strong()) {
            let clock = if has_stalled { everything() } else { clock.clone() };
            receipts.push(Receipt { bytes: part.bytes.clone(), clock, sender: Some(*stamp) });
        }
        let is_sender = |other: Class| {
            rule::signal(other, class).is_some() || has_stalled && other.access != Access::Read
        };
        for (touch, bytes) in self.accesses.meeting(part, is_sender, [self.start, self.settled]) {
            let (sender, command) = (Some(touch.command.stamp), &touch.command);
            receipts.push(match rule::signal(touch.class, class) {
                Some(Signal::End) => Receipt { bytes, clock: command.end(), sender },
                Some(Signal::Start) => {
                    // A read is over once it has its value, so the barrier that ends an exchange needs no fence.
                    let mut clock = command.before.clone();
                    if command.is_traced || has_stalled {
                        clock.add(command.stamp);
                    }
                    Receipt { bytes, clock, sender }
                }
                // The wait has ended, so a plain store or a long copy has served as the flag.
                None => Receipt { bytes, clock: everything(), sender: None },
            });
        }
        receipts
    }

    /// For the commands that the clocks order with this launch only by signals.
    pub fn unsignalled<'p>(
        &self,
        launch: &Traced,
        accesses: impl Iterator<Item = (Class, &'p Part)>,
        traces: &Traces,
    ) -> Vec<Unsignalled<'a>> {
        let has_received = |other: &Command| self.passed_on.is_some_and(|body| other.before.has(body));
        let mut rivals = Vec::<Vec<(&Touch, Bytes)>>::new();
        for (class, part) in accesses {
            let may_race = |other| !matches!(rule::relation(other, class), Relation::Harmless);
            let meeting = self.accesses.meeting(part, may_race, [&launch.queued_after, self.settled]);
            for (touch, bytes) in meeting {
                match rivals.iter().position(|it| Rc::ptr_eq(&it[0].0.command, &touch.command)) {
                    _ if !launch.command.before.has(touch.stamp) && !has_received(&touch.command) => {}
                    Some(known) => rivals[known].push((touch, bytes)),
                    None if rivals.len() < MOST_RIVALS => rivals.push(vec![(touch, bytes)]),
                    None => {}
                }
            }
        }
        let compare = |touched: Vec<(&'a Touch, Bytes)>| {
            let (command, mut contested) = (&touched[0].0.command, Bytes::default());
            touched.iter().for_each(|(_, bytes)| contested.add(bytes));
            let (is_contested, other) = (|bytes: Range<u64>| contested.meets(&bytes), traces.of(command));
            let flags = launch.flags_after(command, other.is_some());
            let own = Side { trace: &launch.trace, follows_other: &|bytes| flags.meets(&bytes) };
            match other {
                Some(other) if !other.queued_after.has(launch.command.stamp) => {
                    let flags = other.flags_after(&launch.command, true);
                    let theirs = Side { trace: &other.trace, follows_other: &|bytes| flags.meets(&bytes) };
                    let [ours, theirs] = Trace::unordered([own, theirs], &is_contested);
                    Some(Unsignalled {
                        own: picked(ours, launch),
                        picked: picked(theirs, other),
                        touched: Vec::new(),
                    })
                }
                _ if has_received(command) => None,
                _ => {
                    let own = picked(Trace::leading(own, &is_contested), launch);
                    Some(Unsignalled { own, picked: Vec::new(), touched })
                }
            }
        };
        rivals.into_iter().filter_map(compare).collect()
    }
}
