//! Vector clocks that share what they have in common, since every queue, event and command keeps one.

use std::rc::Rc;

const WIDTH: usize = 8;

/// A command's place in its chain, which is a series of commands that each happen before the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub chain: usize,
    /// From 1.
    pub time: u64,
}

impl Stamp {
    /// A launch takes four places in a row: for its reads and then its writes before its trigger, for the rest of
    /// its body, which precedes its signals, and for what follows those.
    pub const TRIGGER: u64 = 1;
    pub const BODY: u64 = 2;
    pub const REST: u64 = 3;

    pub fn plus(self, places: u64) -> Stamp {
        Stamp { time: self.time + places, ..self }
    }
}

/// A set of commands, with all that happen before them: for each chain, the time of its latest.
#[derive(Debug, Clone, Default)]
pub(super) struct Clock(Option<Rc<Node>>);

/// The times of the first chains, and the rest dealt out in turn.
#[derive(Debug, Clone, Default)]
struct Node {
    times: [u64; WIDTH],
    rest: [Clock; WIDTH],
}

impl Clock {
    pub fn time_of(&self, chain: usize) -> u64 {
        match &self.0 {
            None => 0,
            Some(node) if chain < WIDTH => node.times[chain],
            Some(node) => node.rest[chain % WIDTH].time_of(chain / WIDTH - 1),
        }
    }

    pub fn has(&self, stamp: Stamp) -> bool {
        self.time_of(stamp.chain) >= stamp.time
    }

    pub fn add(&mut self, Stamp { chain, time }: Stamp) {
        let node = Rc::make_mut(self.0.get_or_insert_default());
        if chain < WIDTH {
            node.times[chain] = time.max(node.times[chain]);
        } else {
            node.rest[chain % WIDTH].add(Stamp { chain: chain / WIDTH - 1, time });
        }
    }

    pub fn covers(&self, other: &Clock) -> bool {
        match (&self.0, &other.0) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(own), Some(other)) => {
                Rc::ptr_eq(own, other)
                    || own.times.iter().zip(&other.times).all(|(own, other)| own >= other)
                        && own.rest.iter().zip(&other.rest).all(|(own, other)| own.covers(other))
            }
        }
    }

    pub fn join(&mut self, other: &Clock) {
        if other.covers(self) {
            self.clone_from(other);
        } else if !self.covers(other)
            && let (Some(own), Some(other)) = (&mut self.0, &other.0)
        {
            let own = Rc::make_mut(own);
            own.times.iter_mut().zip(other.times).for_each(|(own, other)| *own = other.max(*own));
            own.rest.iter_mut().zip(&other.rest).for_each(|(own, other)| own.join(other));
        }
    }
}
