//! Races by the book: a full vector clock for every thread, and every pair of accesses compared.

use std::collections::{BTreeSet, HashMap};

use crate::kernel::{ARRAYS, Access, BLOCK, Scope, Step, THREADS};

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

pub fn racy_arrays(steps: &[Step]) -> BTreeSet<usize> {
    let mut clocks = vec![[0; THREADS]; THREADS];
    let mut bytes: HashMap<(usize, usize, usize), Vec<Event>> = HashMap::new();
    let mut racy = BTreeSet::new();
    let lanes = |warp: usize, mask: u32| {
        (0..32).filter(|lane| mask >> lane & 1 != 0).map(|lane| warp * 32 + lane).collect::<Vec<_>>()
    };
    for step in steps {
        match *step {
            Step::Barrier => {
                (0..THREADS).collect::<Vec<_>>().chunks(BLOCK).for_each(|all| pass(&mut clocks, all, all))
            }
            Step::WarpBarrier { warp, mask } => pass(&mut clocks, &lanes(warp, mask), &lanes(warp, mask)),
            Step::Pair { from, to, mutual } => {
                let (both, to) = ([lanes(from, !0), lanes(to, !0)].concat(), lanes(to, !0));
                pass(&mut clocks, &both, if mutual { &both } else { &to });
            }
            Step::Flag { from, to, .. } => pass(&mut clocks, &[from], &[to]),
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
                            (access.write || other.access.write)
                                && access.scope.min(other.access.scope) < needed
                                && clocks[thread][other.thread] < other.time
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
