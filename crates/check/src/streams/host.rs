//! Races between the host and commands.
//!
//! The rule: a load or store of the host's races with a command that has run and has accessed the same byte,
//! if one of the two writes it, and none of the host's threads has learnt that the command is over. They learn
//! that by a wait, from a host function that starts after it, by polling a word that it has written, or by reading
//! its flag.
//!
//! A run that is recorded keeps no accesses. It guards what its commands are likely to use, and a replay decides.

use std::ops::Range;

use engine::{Access, Address, Memory};
use protocol::Guard;

use super::accesses::Part;
use super::bytes::Bytes;
use super::class::Class;
use super::clock::Clock;
use super::command::Actor;
use super::guards::{ORDINARY, may_race};
use super::race::Party;
use super::{Moment, Newcomer, Streams, Timeline, WORD};
use crate::bugs::commands::Action;
use crate::bugs::host::HostRace;
use crate::bugs::races::Conflict;
use crate::bugs::{self, target::Target};
use crate::{Finding, Host, HostCall, MemoryAccess, Role, Vocabulary, location};

const MOST_REPORTED: usize = 64;

/// A load or a store of the host's, or a system call's.
pub struct HostAccess<'a> {
    /// Its function is empty unless it is a system call.
    pub call: HostCall<'a>,
    pub access: Access,
    pub bytes: Range<u64>,
    /// A vectorised loop may load the fields that it skips. So such a load races only if all its bytes do.
    pub is_wide: bool,
    /// Whether it is a loop's that waits for a value.
    pub is_polled: bool,
    /// Whether it is a store that was found only at the next call.
    pub is_past: bool,
}

impl Streams {
    /// A graph's host node has started. The host knows that this is over, though commands may not count on it.
    pub fn host_hears(&mut self, moment: &Moment) {
        self.heard.join(&moment.clock);
    }

    /// Whether the client sees its loads of flags from now on. If not, it may have read any.
    pub fn host_watches_flags(&mut self, watches: bool) {
        let Some(all) = [self.flags.offered.take(), self.flags.watched.take()].into_iter().flatten().reduce(
            |mut all, other| {
                all.join(&other);
                all
            },
        ) else {
            return;
        };
        if watches {
            self.flags.watched = Some(all);
        } else {
            self.host_waits(&Moment::after(all));
        }
    }

    /// The client has gone on without saying that it watches the latest launch's flags.
    pub fn trust_unwatched_flags(&mut self) {
        if let Some(end) = self.flags.offered.take() {
            self.host_waits(&Moment::after(end));
        }
    }

    fn known(&self) -> Clock {
        let mut known = self.timelines.settled().clone();
        known.join(&self.heard);
        known
    }

    pub fn take_guards(&mut self) -> Vec<(Range<u64>, Vec<Guard>)> {
        let known = self.known();
        self.guards.take_changes(&self.accesses, &known)
    }

    /// The queue's last command, whose accesses aren't kept, has these rows in use.
    pub fn guess(&mut self, timeline: Timeline, rows: &[Range<u64>], access: Access, is_ordinary: bool) {
        let Some(bytes) = rows.first().zip(rows.last()).map(|(first, last)| first.start..last.end) else {
            return;
        };
        let (end, is_exact) = (self.timelines.clock_of(timeline.queue.id), rows.len() == 1);
        let parts =
            if is_ordinary { vec![(ORDINARY, bytes)] } else { self.guards.objects_in(&bytes).collect() };
        for (object, bytes) in parts {
            let guard = Guard { bytes, is_written: access != Access::Read, is_exact };
            self.guards.guess(object, guard, (timeline.queue.id, &end));
        }
    }

    /// The same, for a launch with these arguments, which `may_flag` for the host during its call.
    pub fn guess_launch(&mut self, timeline: Timeline, arguments: &[u8], may_flag: bool) {
        let end = self.timelines.clock_of(timeline.queue.id);
        for (object, bytes) in self.guards.within_reach(arguments) {
            self.guards.guess(
                object,
                Guard { bytes, is_written: true, is_exact: false },
                (timeline.queue.id, &end),
            );
        }
        self.guards.has_flags = may_flag && !self.guards.is_empty() && !self.guards.is_full();
    }

    /// The queue's last copy has these rows of the client's ordinary memory in use.
    pub fn lent(
        &mut self,
        timeline: Timeline,
        (site, access, rows): (u64, Access, Vec<Range<u64>>),
        memory: &Memory,
        host: &dyn Host,
    ) -> Vec<Finding> {
        let part = Part { object: ORDINARY, bytes: rows.into_iter().collect(), shift: 0 };
        let newcomer = Newcomer {
            actor: Actor::Call { action: Action::Transfer, site },
            accesses: vec![(Class::plain(access), part, None)],
            start: self.timelines.reach(timeline, None).clock.clone(),
            launch: None,
            // The bytes aren't ours to compare.
            has_changed: &|_| false,
        };
        self.add(timeline, newcomer, memory, host)
    }

    /// Only the host's first race with a command in an object is a finding.
    pub fn host_accessed(&mut self, own: HostAccess, memory: &Memory, host: &dyn Host) -> Option<Finding> {
        self.trust_unwatched_flags();
        let (known, parts) = (self.known(), Vec::from_iter(self.guards.objects_in(&own.bytes)));
        let meets = |is_wanted: fn(Class) -> bool| {
            let mut parts = parts.iter().map(|(object, bytes)| Part {
                object: *object,
                bytes: Bytes::Dense(bytes.clone()),
                shift: 0,
            });
            parts.any(|part| self.accesses.meeting(&part, is_wanted, [&known, &known]).next().is_some())
        };
        // The client lifts a guard that it has run into, and that may have covered a flag too.
        let (is_flag, is_guarded) =
            (meets(|class| class.tells_host), meets(|class| class.access != Access::Read));
        if is_flag {
            self.host_watches_flags(false);
        }
        let finding = self.host_race(own, memory, host);
        if is_guarded {
            self.host_watches_flags(false);
        }
        finding
    }

    fn host_race(&mut self, own: HostAccess, memory: &Memory, host: &dyn Host) -> Option<Finding> {
        let (known, mut parts) = (self.known(), Vec::from_iter(self.guards.objects_in(&own.bytes)));
        parts.push((ORDINARY, own.bytes.clone()));
        let conflicts =
            |class: Class| may_race(class) && (own.access, class.access) != (Access::Read, Access::Read);
        let meeting = |object, bytes| {
            let part = Part { object, bytes: Bytes::Dense(bytes), shift: 0 };
            Vec::from_iter(self.accesses.meeting(&part, conflicts, [&known, &known]))
        };
        let (object, mut met) = parts
            .into_iter()
            .map(|(object, bytes)| (object, meeting(object, bytes)))
            .find(|it| !it.1.is_empty())?;
        if own.is_wide
            && !met
                .iter()
                .flat_map(|it| it.1.ranges())
                .collect::<Bytes>()
                .covers(&Bytes::Dense(own.bytes.clone()))
        {
            return None;
        }
        met.sort_by_key(|(touch, bytes)| (bytes.hull().start, touch.class.access == Access::Read));
        let (touch, bytes) = (met[0].0, met[0].1.ranges().next()?);
        let is_word = || {
            let around = meeting(object, bytes.start.saturating_sub(WORD)..bytes.end.saturating_add(WORD));
            let mut pieces =
                around.iter().filter(|it| std::ptr::eq(it.0, touch)).flat_map(|it| it.1.ranges());
            pieces.any(|piece| piece.contains(&bytes.start) && piece.end - piece.start <= WORD)
        };
        if own.is_polled && is_word() {
            let end = Moment::after(touch.command.end());
            self.host_waits(&end);
            return None;
        }
        self.reported.retain(|&(_, stamp)| !known.has(stamp));
        if self.reported.contains(&(object, touch.command.body())) {
            return None;
        } else if self.reported.len() == MOST_REPORTED {
            self.reported.remove(0);
        }
        self.reported.push((object, touch.command.body()));

        let (other, address) = (Party::at(touch, bytes.start), Address(bytes.start));
        let found = (object != ORDINARY).then(|| memory.object_near(address)).flatten();
        let access = MemoryAccess::new(own.access, own.bytes.end - own.bytes.start);
        let bug = HostRace {
            conflict: Conflict {
                access,
                other_access: touch.class.access.into(),
                target: Target::at(address, found.as_ref()),
            },
            call: Some(own.call.function).filter(|name| !name.is_empty()),
            is_past: own.is_past,
            other: other.command(host),
        };
        let words =
            Vocabulary::of_context(self.is_opencl(touch.command.context)).unless_hip(other.is_hips(host));
        let mut finding = bugs::describe(&bug, words, host);
        let stacks =
            [location::on_host(host, own.call.site, Role::Fault), other.locations(Role::Other, host)];
        finding.locations.splice(0..0, stacks.concat());
        finding.locations.extend(other.node(host));
        finding.call = bug.call.map(str::to_owned);
        finding.symbols.extend(other.symbol());
        finding.others.extend(other.thread());
        Some(finding)
    }
}
