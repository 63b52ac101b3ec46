//! What commands did to memory, kept by object until the host has waited for them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use engine::{Address, Memory};

use super::bytes::Bytes;
use super::class::Class;
use super::clock::Clock;
use super::command::Touch;
use super::history::History;

/// Some bytes of one object. Those of a second mapping of some memory have the first one's addresses.
pub(super) struct Part {
    pub object: u64,
    pub bytes: Bytes,
    /// From those addresses to the ones that were used.
    pub shift: u64,
}

/// An object's accesses of one class.
struct Histories {
    class: Class,
    by_chain: BTreeMap<usize, History>,
    /// All their bytes, once there are so many chains that it pays to look here first.
    all: Option<Bytes>,
}

const MANY_CHAINS: usize = 16;

impl Histories {
    fn gather(&mut self) {
        self.all = (self.by_chain.len() >= MANY_CHAINS).then(|| {
            let mut all = Bytes::default();
            self.by_chain.values().for_each(|history| all.add(history.bytes()));
            all
        });
    }

    fn may_meet(&self, bytes: &Bytes) -> bool {
        self.all.as_ref().is_none_or(|all| !bytes.common(all).is_empty())
    }
}

#[derive(Default)]
pub(super) struct Accesses {
    /// By their bases.
    objects: BTreeMap<u64, Vec<Histories>>,
    /// The memory behind each mapping, by the mapping's base.
    mappings: BTreeMap<u64, u64>,
    /// The bases of each memory's mappings, the oldest first.
    mapped_at: BTreeMap<u64, Vec<u64>>,
}

impl Accesses {
    pub fn part(&self, object: u64, bytes: Bytes) -> Part {
        match self.mappings.get(&object).map(|pages| self.mapped_at[pages][0]) {
            Some(first) if first != object => Part {
                object: first,
                bytes: bytes.shifted(first.wrapping_sub(object)),
                shift: object.wrapping_sub(first),
            },
            _ => Part { object, bytes, shift: 0 },
        }
    }

    /// The rows of a host call, which may run from one mapping into the next.
    pub fn parts(&self, rows: &[Range<u64>], memory: &Memory) -> Vec<Part> {
        let (mut by_object, mut object) = (BTreeMap::<u64, Bytes>::new(), 0..0);
        for Range { mut start, end } in rows.iter().cloned() {
            while start < end {
                if !object.contains(&start) {
                    object =
                        memory.object_near(Address(start)).map_or(0..0, |it| it.base.0..it.base.0 + it.size);
                }
                let stop = if object.contains(&start) { end.min(object.end) } else { end };
                by_object.entry(object.start).or_default().add(&Bytes::Dense(start..stop));
                start = stop;
            }
        }
        by_object.into_iter().map(|(object, bytes)| self.part(object, bytes)).collect()
    }

    fn histories(
        &self,
        object: u64,
        is_wanted: impl Fn(&Histories) -> bool,
    ) -> impl Iterator<Item = (&usize, &History)> {
        let classes = self.objects.get(&object).into_iter().flatten();
        classes.filter(move |it| is_wanted(it)).flat_map(|it| &it.by_chain)
    }

    /// The latest accesses of those classes to the part that are in neither clock, with the bytes in common.
    pub fn meeting<'a>(
        &'a self,
        part: &Part,
        is_wanted: impl Fn(Class) -> bool,
        [one, other]: [&Clock; 2],
    ) -> impl Iterator<Item = (&'a Touch, Bytes)> {
        let is_wanted = move |it: &Histories| is_wanted(it.class) && it.may_meet(&part.bytes);
        self.histories(part.object, is_wanted).flat_map(move |(&chain, history)| {
            history.meeting(&part.bytes, one.time_of(chain).max(other.time_of(chain)))
        })
    }

    /// For each history of the object, its accesses that are not in the clock, the newest first.
    pub fn outside<'a>(
        &'a self,
        object: u64,
        clock: &Clock,
    ) -> impl Iterator<Item = impl Iterator<Item = (&'a Rc<Touch>, &'a Bytes)>> {
        self.histories(object, |_| true).map(|(&chain, history)| history.since(clock.time_of(chain)))
    }

    pub fn add(&mut self, touch: Rc<Touch>, Part { object, bytes, .. }: Part) {
        let classes = self.objects.entry(object).or_default();
        let index = classes.iter().position(|it| it.class == touch.class).unwrap_or_else(|| {
            classes.push(Histories { class: touch.class, by_chain: BTreeMap::new(), all: None });
            classes.len() - 1
        });
        let histories = &mut classes[index];
        histories.all.iter_mut().for_each(|all| all.add(&bytes));
        histories.by_chain.entry(touch.stamp.chain).or_default().add(touch, bytes);
        if histories.all.is_none() {
            histories.gather();
        }
    }

    /// Whether some memory has two addresses.
    pub fn has_aliases(&self) -> bool {
        self.mappings.len() > self.mapped_at.len()
    }

    pub fn map(&mut self, base: u64, pages: u64) {
        self.mappings.insert(base, pages);
        self.mapped_at.entry(pages).or_default().push(base);
    }

    /// The objects that start in this range are gone.
    pub fn forget(&mut self, bases: Range<u64>) {
        self.objects.extract_if(bases.clone(), |_, _| true).for_each(drop);
        for (base, pages) in self.mappings.extract_if(bases, |_, _| true) {
            let bases = self.mapped_at.entry(pages).or_default();
            bases.retain(|&other| other != base);
            if bases.is_empty() {
                self.mapped_at.remove(&pages);
            }
        }
    }

    /// Drops what is in the clock, and says how many accesses are left.
    pub fn sweep(&mut self, settled: &Clock) -> usize {
        let mut left = 0;
        self.objects.retain(|_, classes| {
            classes.retain_mut(|histories| {
                histories.by_chain.retain(|&chain, history| {
                    history.forget_until(settled.time_of(chain));
                    left += history.len();
                    history.len() > 0
                });
                histories.gather();
                !histories.by_chain.is_empty()
            });
            !classes.is_empty()
        });
        left
    }
}
