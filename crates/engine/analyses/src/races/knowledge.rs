//! A sparse vector clock that shares its structure with those it was made from.
//!
//! When blocks pass results down a chain, each knows all that the last knew and a little more. A
//! persistent trie makes that step logarithmic, where copying a clock would make the chain quadratic.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const BITS: u32 = 3;
const WIDTH: usize = 1 << BITS;

enum Node {
    Leaf([u32; WIDTH]),
    /// Its children's keys have this many bits.
    Branch(u32, [Knowledge; WIDTH]),
}

/// A node, with what saves looking below it when it is compared.
struct Summed {
    node: Node,
    /// Of all its times. It can't cover a node with a greater one.
    sum: u64,
    /// No other node ever has it.
    serial: u64,
    /// The last node that was found to cover this one. Two chains that pass through the same blocks
    /// share nothing, and would otherwise be compared whole at each link.
    covered_by: AtomicU64,
}

/// For each key, the time before which all its accesses happen before the holder's.
#[derive(Clone, Default)]
pub struct Knowledge(Option<Arc<Summed>>);

impl Node {
    fn bits(&self) -> u32 {
        match self {
            Node::Leaf(_) => BITS,
            Node::Branch(below, _) => below + BITS,
        }
    }
}

/// Each thread takes its numbers in batches, so that they share no counter on the usual path.
fn next_serial() -> u64 {
    const BATCH: u64 = 1 << 16;
    static TAKEN: AtomicU64 = AtomicU64::new(BATCH);
    thread_local!(static NEXT: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    let serial = if NEXT.get().is_multiple_of(BATCH) { TAKEN.fetch_add(BATCH, Relaxed) } else { NEXT.get() };
    NEXT.set(serial + 1);
    serial
}

impl Knowledge {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn of(node: Node) -> Knowledge {
        let sum = match &node {
            Node::Leaf(times) => times.iter().map(|&time| u64::from(time)).sum(),
            Node::Branch(_, children) => children
                .iter()
                .flat_map(|child| &child.0)
                .fold(0u64, |sum, child| sum.saturating_add(child.sum)),
        };
        Knowledge(Some(Arc::new(Summed { node, sum, serial: next_serial(), covered_by: 0.into() })))
    }

    fn node(&self) -> Option<&Node> {
        self.0.as_ref().map(|summed| &summed.node)
    }

    pub fn is(&self, other: &Knowledge) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    pub fn get(&self, mut key: u64) -> u32 {
        let mut at = self;
        while let Some(node) = at.node().filter(|node| key.unbounded_shr(node.bits()) == 0) {
            match node {
                Node::Leaf(times) => return times[key as usize],
                Node::Branch(below, children) => {
                    (at, key) = (&children[(key >> below) as usize], key & !(!0 << below))
                }
            }
        }
        0
    }

    pub fn learn(&mut self, key: u64, time: u32) {
        if self.get(key) < time {
            *self = self.with(key, time);
        }
    }

    /// A copy of the nodes on the way to the key.
    fn with(&self, key: u64, time: u32) -> Knowledge {
        let needed = (u64::BITS - key.leading_zeros()).next_multiple_of(BITS).max(BITS);
        let bits = self.node().map_or(needed, |node| node.bits().max(needed));
        let mut children = match self.node() {
            Some(Node::Branch(below, children)) if below + BITS == bits => children.clone(),
            node if bits == BITS => {
                let mut times = if let Some(Node::Leaf(times)) = node { *times } else { [0; WIDTH] };
                times[key as usize] = time;
                return Knowledge::of(Node::Leaf(times));
            }
            _ => std::array::from_fn(|slot| if slot == 0 { self.clone() } else { Knowledge::default() }),
        };
        let (below, child) = (bits - BITS, &mut children[(key >> (bits - BITS)) as usize]);
        *child = child.with(key & !(!0 << below), time);
        Knowledge::of(Node::Branch(below, children))
    }

    #[inline]
    pub fn join(&mut self, other: &Knowledge) {
        if !other.is_empty() && !self.is(other) {
            *self = self.joined(other);
        }
    }

    /// Whether it knows all that the other does.
    #[inline(always)]
    pub fn covers(&self, other: &Knowledge) -> bool {
        other.is_empty() || self.is(other) || self.covers_another(other)
    }

    fn covers_another(&self, other: &Knowledge) -> bool {
        let (Some(ours), Some(theirs)) = (&self.0, &other.0) else { return false };
        if theirs.covered_by.load(Relaxed) == ours.serial {
            return true;
        }
        let covers = match (&ours.node, &theirs.node) {
            _ if ours.sum < theirs.sum => false,
            (Node::Leaf(ours), Node::Leaf(theirs)) => ours.iter().zip(theirs).all(|(a, b)| a >= b),
            (Node::Branch(below, ours), Node::Branch(same, theirs)) if below == same => {
                ours.iter().zip(theirs).all(|(a, b)| a.covers(b))
            }
            (Node::Branch(below, ours), shorter) if *below >= shorter.bits() => ours[0].covers(other),
            _ => false,
        };
        if covers {
            theirs.covered_by.store(ours.serial, Relaxed);
        }
        covers
    }

    /// Returns one of the two wherever it covers the other, so that later joins end early.
    fn joined(&self, other: &Knowledge) -> Knowledge {
        let (Some(a), Some(b)) = (self.node(), other.node()) else {
            return if self.is_empty() { other.clone() } else { self.clone() };
        };
        match (a, b) {
            _ if other.covers(self) => other.clone(),
            _ if self.covers(other) => self.clone(),
            _ if a.bits() < b.bits() => other.joined(self),
            (Node::Branch(below, children), _) if a.bits() > b.bits() => {
                let mut children = children.clone();
                children[0].join(other);
                Knowledge::of(Node::Branch(*below, children))
            }
            (Node::Branch(below, ours), Node::Branch(_, theirs)) => {
                // A child may be shorter than its parent implies; its keys are then the low ones.
                Knowledge::of(Node::Branch(
                    *below,
                    std::array::from_fn(|slot| ours[slot].joined(&theirs[slot])),
                ))
            }
            (Node::Leaf(ours), Node::Leaf(theirs)) => {
                Knowledge::of(Node::Leaf(std::array::from_fn(|slot| ours[slot].max(theirs[slot]))))
            }
            _ => unreachable!("a leaf is shorter than any branch"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn it_agrees_with_a_plain_map() {
        let mut state = 1u64;
        let mut random = move |below: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 20) % below
        };
        let keys: Vec<u64> = (0..60).map(|index| random(2 << (index % 40))).collect();
        let mut clocks = vec![(Knowledge::default(), HashMap::<u64, u32>::new()); 8];
        for _ in 0..3000 {
            let (other, plain) = clocks[random(8) as usize].clone();
            let clock = &mut clocks[random(8) as usize];
            let mut learnt = vec![(keys[random(60) as usize], random(5000) as u32)];
            clock.0.learn(learnt[0].0, learnt[0].1);
            if random(4) == 0 {
                clock.0.join(&other);
                learnt.extend(plain);
            }
            for (key, time) in learnt {
                let known = clock.1.entry(key).or_default();
                *known = time.max(*known);
            }
            assert!(keys.iter().all(|key| clock.0.get(*key) == clock.1.get(key).copied().unwrap_or(0)));
        }
    }
}
