//! A sparse vector clock that shares its structure with those it was made from.
//!
//! When blocks pass results down a chain, each knows all that the last knew and a little more. A
//! persistent trie makes that step logarithmic, where copying a clock would make the chain quadratic.

use std::sync::Arc;

const BITS: u32 = 3;
const WIDTH: usize = 1 << BITS;

enum Node {
    Leaf([u32; WIDTH]),
    /// Its children's keys have this many bits.
    Branch(u32, [Knowledge; WIDTH]),
}

/// For each key, the time before which all its accesses happen before the holder's.
#[derive(Clone, Default)]
pub struct Knowledge(Option<Arc<Node>>);

impl Node {
    fn bits(&self) -> u32 {
        match self {
            Node::Leaf(_) => BITS,
            Node::Branch(below, _) => below + BITS,
        }
    }
}

impl Knowledge {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn of(node: Node) -> Knowledge {
        Knowledge(Some(Arc::new(node)))
    }

    pub fn is(&self, other: &Knowledge) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    pub fn get(&self, mut key: u64) -> u32 {
        let mut at = self;
        while let Some(node) = at.0.as_deref().filter(|node| key.unbounded_shr(node.bits()) == 0) {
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
        if self.get(key) >= time {
            return;
        }
        let index = |shift: u32| (key >> shift) as usize % WIDTH;
        let mut path = Node::Leaf(std::array::from_fn(|slot| if slot == index(0) { time } else { 0 }));
        while key.unbounded_shr(path.bits()) != 0 {
            let (below, mut children) = (path.bits(), <[Knowledge; WIDTH]>::default());
            children[index(below)] = Knowledge::of(path);
            path = Node::Branch(below, children);
        }
        self.join(&Knowledge::of(path));
    }

    #[inline]
    pub fn join(&mut self, other: &Knowledge) {
        if other.is_empty() || self.is(other) {
            return;
        }
        // Mostly one has nothing to add to the other, which is much quicker to see than to merge.
        if other.covers(self) {
            *self = other.clone();
        } else if !self.covers(other) {
            *self = self.joined(other);
        }
    }

    /// Whether it knows all that the other does. It may say no where their heights differ.
    fn covers(&self, other: &Knowledge) -> bool {
        match (self.0.as_deref(), other.0.as_deref()) {
            _ if other.is_empty() || self.is(other) => true,
            (Some(Node::Leaf(ours)), Some(Node::Leaf(theirs))) => {
                ours.iter().zip(theirs).all(|(a, b)| a >= b)
            }
            (Some(Node::Branch(below, ours)), Some(Node::Branch(same, theirs))) if below == same => {
                ours.iter().zip(theirs).all(|(a, b)| a.covers(b))
            }
            _ => false,
        }
    }

    /// Returns one of the two wherever it covers the other, so that later joins end early.
    fn joined(&self, other: &Knowledge) -> Knowledge {
        let (Some(a), Some(b)) = (self.0.as_deref(), other.0.as_deref()) else {
            return if self.is_empty() { other.clone() } else { self.clone() };
        };
        match (a, b) {
            _ if self.is(other) => self.clone(),
            _ if a.bits() < b.bits() => other.joined(self),
            (Node::Branch(below, children), _) if a.bits() > b.bits() => {
                let mut children = children.clone();
                children[0].join(other);
                Knowledge::of(Node::Branch(*below, children))
            }
            (Node::Branch(below, ours), Node::Branch(_, theirs)) => {
                // A child may be shorter than its parent implies; its keys are then the low ones.
                let children: [Knowledge; WIDTH] =
                    std::array::from_fn(|slot| ours[slot].joined(&theirs[slot]));
                let same = |side: &[Knowledge; WIDTH]| side.iter().zip(&children).all(|(x, y)| x.is(y));
                match (same(ours), same(theirs)) {
                    (_, true) => other.clone(),
                    (true, _) => self.clone(),
                    _ => Knowledge::of(Node::Branch(*below, children)),
                }
            }
            (Node::Leaf(ours), Node::Leaf(theirs)) => {
                match std::array::from_fn(|slot| ours[slot].max(theirs[slot])) {
                    times if times == *theirs => other.clone(),
                    times if times == *ours => self.clone(),
                    times => Knowledge::of(Node::Leaf(times)),
                }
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
