//! Races by the book: a full vector clock for every thread, and every pair of accesses compared.

use std::collections::{BTreeSet, HashMap};

use crate::kernel::{ARRAYS, Access, BLOCK, Caching, Scope, Step, THREADS};

struct Event<'a> {
    access: &'a Access,
    thread: usize,
    time: u32,
}

/// Each of `to` learns all that each of `from` knows.
fn pass(clocks: &mut [[u32; THREADS]], from: &[usize], to: &[usize]) {
    let known: [u32; THREADS] =
        std::array::from_fn(|of| from.iter().map(|&thread| clocks[thread][of]).max().unwrap());
    for &thread in to {
        clocks[thread] = std::array::from_fn(|of| clocks[thread][of].max(known[of]));
    }
}

/// For each thread: what happens before it, what a fence of its would add, and what came before any signal
/// that has reached it.
type Clocks = [Vec<[u32; THREADS]>; 3];

fn meet(clocks: &mut Clocks, from: &[usize], to: &[usize]) {
    clocks.iter_mut().for_each(|clocks| pass(clocks, from, to));
}

fn join(clock: &mut [u32; THREADS], other: [u32; THREADS]) {
    *clock = std::array::from_fn(|of| clock[of].max(other[of]));
}

pub fn racy_arrays(steps: &[Step]) -> BTreeSet<usize> {
    let mut all: Clocks = std::array::from_fn(|_| vec![[0; THREADS]; THREADS]);
    let mut bytes: HashMap<(usize, usize, usize), Vec<Event>> = HashMap::new();
    let mut racy = BTreeSet::new();
    let lanes = |warp: usize, mask: u32| {
        (0..32).filter(|lane| mask >> lane & 1 != 0).map(|lane| warp * 32 + lane).collect::<Vec<_>>()
    };
    for step in steps {
        let [clocks, seen, signalled] = &mut all;
        match *step {
            Step::Barrier => {
                (0..THREADS).collect::<Vec<_>>().chunks(BLOCK).for_each(|block| meet(&mut all, block, block))
            }
            Step::WarpBarrier { warp, mask } => meet(&mut all, &lanes(warp, mask), &lanes(warp, mask)),
            Step::Pair { from, to, mutual } => {
                let (both, to) = ([lanes(from, !0), lanes(to, !0)].concat(), lanes(to, !0));
                meet(&mut all, &both, if mutual { &both } else { &to });
            }
            Step::Flag { from, to, .. } => pass(clocks, &[from], &[to]),
            Step::Release { from, to } => {
                join(&mut seen[to], clocks[from]);
                join(&mut signalled[to], clocks[from]);
                pass(signalled, &[from], &[to]);
            }
            Step::Acquire(thread) => join(&mut clocks[thread], seen[thread]),
            Step::Access(ref access) => {
                for thread in access.thread.map_or(0..THREADS, |thread| thread..thread + 1) {
                    clocks[thread][thread] += 1;
                    let start = access.offset + if access.thread.is_none() { thread * 8 } else { 0 };
                    let copy = if access.array < ARRAYS { 0 } else { thread / BLOCK };
                    for byte in start..start + access.size {
                        let earlier = bytes.entry((access.array, copy, byte)).or_default();
                        let races = |other: &Event| {
                            let needed = if other.thread / BLOCK == thread / BLOCK {
                                Scope::Block
                            } else {
                                Scope::Device
                            };
                            let is_in =
                                |clocks: &[[u32; THREADS]]| clocks[thread][other.thread] >= other.time;
                            let is_ordered = is_in(clocks)
                                || (access.caching == Caching::Volatile || !other.access.write)
                                    && is_in(seen)
                                || other.access.caching == Caching::Volatile && is_in(signalled);
                            (access.write || other.access.write)
                                && access.scope.min(other.access.scope) < needed
                                && (!is_ordered || access.caching == Caching::Noncoherent)
                        };
                        if earlier.iter().any(races) {
                            racy.insert(access.array);
                        }
                        earlier.push(Event { access, thread, time: clocks[thread][thread] });
                    }
                }
            }
        }
    }
    racy
}
