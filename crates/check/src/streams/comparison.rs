//! Compares a command with those that ran before it.

use std::ops::Range;

use engine::Access;

use super::accesses::{Accesses, Part};
use super::bytes::Bytes;
use super::clock::{Clock, Stamp};
use super::command::Touch;
use super::race::{Party, Race};
use super::recycling::Uses;
use super::rule::{self, Relation};
use crate::bugs::commands::{Action, Reason};

/// With how many others one access is reported. More would only make a count grow with the square of the work.
const MOST_RIVALS: usize = 64;

pub(super) struct Comparison<'a> {
    pub accesses: &'a Accesses,
    /// What the host has waited for.
    pub settled: &'a Clock,
    /// What is over when the command starts. For a dependent launch that is less than what comes before it.
    pub start: &'a Clock,
    /// The launches that had only to start before it could.
    pub outrun: &'a Clock,
    /// Of a launch that gave way to other work: the place that those which received its signals come after.
    pub passed_on: Option<Stamp>,
}

impl<'a> Comparison<'a> {
    /// `has_changed` says whether the command has changed any of some bytes.
    pub fn races(
        &self,
        later: &'a Touch,
        part: &Part,
        has_changed: &dyn Fn(Range<u64>) -> bool,
    ) -> impl Iterator<Item = Race<'a>> {
        let (class, before) = (later.class, &later.command.before);
        let may_race = move |other| !matches!(rule::relation(other, class), Relation::Harmless);
        let over = if class.early { self.start } else { before };
        let (outrun, passed_on) = (self.outrun, self.passed_on);
        let race = move |earlier: &Touch, bytes: &Bytes| {
            let is_overtaken = before.has(earlier.stamp);
            let has_received = passed_on.is_some_and(|body| earlier.command.before.has(body));
            let actions = [earlier, later].map(|it| it.command.action());
            if is_overtaken && !rule::can_be_overtaken(earlier.class) && !outrun.has(earlier.stamp)
                || has_received && !class.trailing
                // Memory that was never used can be freed at any time.
                || actions == [Action::Allocation, Action::FreeAtOnce]
            {
                return None;
            }
            let are_copies = !actions.iter().any(|action| action.is_about_whole_object());
            let (bytes, reason) = match rule::relation(earlier.class, class) {
                // Only the later store's silence shows that the two values are one.
                Relation::Stores if are_copies && class.silent => return None,
                Relation::Stores if are_copies => {
                    let used = |at: u64| at.wrapping_add(later.shift);
                    (bytes.ranges().find(|it| has_changed(used(it.start)..used(it.end)))?, None)
                }
                Relation::Race(reason) => (bytes.ranges().next()?, reason),
                _ => (bytes.ranges().next()?, None),
            };
            let is_signalled = has_received || before.has(earlier.command.body());
            let reason = reason.or(is_signalled.then_some(Reason::Unsignalled));
            Some((bytes, is_overtaken.then_some(Reason::BeforeWait).or(reason)))
        };
        let meeting = self.accesses.meeting(part, may_race, [over, self.settled]);
        let rivals = meeting.filter(move |(earlier, bytes)| race(earlier, bytes).is_some()).take(MOST_RIVALS);
        rivals.flat_map(move |(earlier, bytes)| {
            let pairs = by_instruction(later, bytes).into_iter().flat_map(|it| by_instruction(earlier, it));
            let race =
                |bytes| race(earlier, &bytes).map(|(bytes, reason)| Race::on(bytes, earlier, later, reason));
            pairs.filter_map(race).collect::<Vec<_>>()
        })
    }

    /// The race of a block's first write with the accesses that it has inherited.
    pub fn race_in_block(&self, later: &'a Touch, part: &Part, uses: &'a Uses) -> Option<Race<'a>> {
        let is_over =
            |touch: &Touch| [&later.command.before, self.settled].iter().any(|it| it.has(touch.stamp));
        let (earlier, address) = uses.iter().find(|(touch, _)| !is_over(touch))?;
        let bytes = part.bytes.ranges().next().filter(|_| later.class.access != Access::Read)?;
        let (earlier, later) = (Party::at(earlier, *address), Party::at(later, bytes.start));
        Some(Race { earlier, later, size: bytes.end - bytes.start, reason: Some(Reason::Recycled) })
    }
}

fn by_instruction(touch: &Touch, bytes: Bytes) -> Vec<Bytes> {
    let Some(witnesses) = &touch.witnesses else { return vec![bytes] };
    let common = |own: &Bytes| match touch.shift {
        0 => bytes.common(own),
        shift => bytes.common(&own.shifted(shift.wrapping_neg())),
    };
    witnesses.by_instruction().iter().map(common).filter(|part| !part.is_empty()).collect()
}
