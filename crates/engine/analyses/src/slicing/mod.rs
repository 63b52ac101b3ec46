//! What becomes of the values that one warp reads: a dynamic slice, made without running the warp.
//!
//! The race check asks only once it has a race, and by then the reader may be long gone. So the warp is
//! interpreted abstractly, from the kernel's start. Its place in the grid, the arguments and the memory that
//! the launch can't write are known. All other loads are unknown, and a branch on them goes both ways. That
//! gives a graph of dependences from each load to the stores and other effects that it could change.

mod accesses;
mod formula;
mod graph;
mod locals;
mod state;
mod values;
mod walk;

use std::ops::Range;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use graph::{Graph, NodeId};
use ir::code::Pc;
use ir::{Address, LaneMask};
use memory::lock;
use values::Addresses;

pub(crate) use walk::Subject;

/// Accesses are found by the line of this many bytes that they are in.
const LINE: u64 = 128;

/// What a thread does with some bytes that it has read. Later ones matter more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Discarded,
    /// They only guess for an atomic on the same word.
    Guess,
    Used,
}

/// One thread's accesses by one instruction to some bytes, all in one word.
#[derive(Clone)]
pub struct Query<'q> {
    /// The instruction, then each call that led to it.
    pub stack: &'q [Pc],
    pub lane: usize,
    pub bytes: Range<u64>,
    /// Only those after just this many barriers of the whole block.
    pub barriers: Option<u32>,
}

/// One execution of a load or a store.
struct Executed {
    site: u32,
    lanes: LaneMask,
    /// No unknown branch decides whether it runs.
    is_certain: bool,
    barriers: Option<u32>,
    addresses: Addresses,
    size: u8,
    data: Data,
}

enum Data {
    /// The node of its first word. Those of the others follow.
    Loaded(NodeId),
    /// The formulas of what is stored, if that comes from rounded sums.
    Stored(Option<Box<ir::simd::Row>>),
}

/// The site, the lane, the barriers and the bytes of the word.
type Question = (u32, usize, Option<u32>, u8);

#[derive(Default)]
pub struct Slice {
    graph: Graph,
    sites: FxHashMap<Box<[Pc]>, u32>,
    accesses: Vec<Executed>,
    /// Indexes into `accesses`: by line where an address is known, and otherwise by site.
    by_line: FxHashMap<u64, Vec<u32>>,
    unplaced: FxHashMap<u32, Vec<u32>>,
    /// The answers about the unplaced reads, which any address may ask for.
    answers: Mutex<FxHashMap<Question, Option<Fate>>>,
    /// How many steps it took to make.
    pub cost: usize,
}

impl Executed {
    fn may_be_at(&self, lane: usize, barriers: Option<u32>) -> bool {
        self.lanes.contains(lane) && self.barriers.zip(barriers).is_none_or(|(own, wanted)| own == wanted)
    }
}

/// A bit for each of the bytes in their word.
fn byte_mask(bytes: &Range<u64>) -> u8 {
    bytes.clone().fold(0, |mask, byte| mask | 1 << (byte % 4))
}

impl Slice {
    fn add(&mut self, stack: &[Pc], access: impl FnOnce(u32) -> Executed) {
        let (next, index) = (self.sites.len() as u32, self.accesses.len() as u32);
        let site = self.sites.get(stack).copied().unwrap_or(next);
        if site == next {
            self.sites.insert(stack.into(), site);
        }
        let access = access(site);
        let mut last = None;
        for lane in access.lanes.lanes() {
            let line = access.addresses.known(lane).map(|address| address.0 / LINE);
            if last.replace(line) != Some(line) {
                let list = match line {
                    Some(line) => self.by_line.entry(line).or_default(),
                    None => self.unplaced.entry(site).or_default(),
                };
                list.extend((list.last() != Some(&index)).then_some(index));
            }
        }
        self.accesses.push(access);
    }

    /// The accesses in which a lane is known to touch this byte, with the byte's offset in each.
    fn placed(
        &self,
        lane: usize,
        byte: u64,
        barriers: Option<u32>,
    ) -> impl Iterator<Item = (&Executed, u64)> {
        let near = self.by_line.get(&(byte / LINE)).into_iter().flatten();
        near.map(|&index| &self.accesses[index as usize]).filter_map(move |access| {
            let offset = byte.wrapping_sub(access.addresses.known(lane)?.0);
            (access.may_be_at(lane, barriers) && offset < access.size.into()).then_some((access, offset))
        })
    }

    fn unplaced(&self, site: u32, query: &Query) -> impl Iterator<Item = &Executed> {
        let all = self.unplaced.get(&site).into_iter().flatten().map(|&index| &self.accesses[index as usize]);
        all.filter(|it| it.may_be_at(query.lane, query.barriers) && it.addresses.known(query.lane).is_none())
    }

    /// `bytes` has a bit for each byte of the word in memory, which is `word` words into the access.
    fn fate_of(&self, access: &Executed, lane: usize, word: u64, bytes: u8) -> Option<Fate> {
        let Data::Loaded(first) = access.data else { return None };
        // A narrow load brings its bytes to the bottom of the register.
        let bytes = if access.size < 4 {
            bytes >> (bytes.trailing_zeros() as u8 / access.size * access.size)
        } else {
            bytes
        };
        let address = access.addresses.key(lane).wrapping_add(4 * word);
        Some(self.graph.fate(NodeId(first.0 + word as u32), lane, bytes, address))
    }

    /// The most that is done with the bytes. A read that the slice doesn't have counts as used.
    pub fn fate(&self, query: &Query) -> Fate {
        let Some(&site) = self.sites.get(query.stack) else { return Fate::Used };
        let (lane, bytes) = (query.lane, byte_mask(&query.bytes));
        let placed = self.placed(lane, query.bytes.start, query.barriers).filter(|(it, _)| it.site == site);
        let placed = placed.filter_map(|(access, offset)| self.fate_of(access, lane, offset / 4, bytes));
        // An access is aligned to its size, so the address tells which of its words is meant.
        let within = (query.bytes.start % 16 / 4) as u8;
        let question = (site, lane, query.barriers, within << 4 | bytes);
        let unplaced = *lock(&self.answers).entry(question).or_insert_with(|| {
            let word = |access: &Executed| u64::from(within % access.size.div_ceil(4));
            self.unplaced(site, query).filter_map(|it| self.fate_of(it, lane, word(it), bytes)).max()
        });
        placed.chain(unplaced).max().unwrap_or(Fate::Used)
    }

    /// The lanes that are sure to read the bytes and may use them, each with the stack of such a read.
    pub fn users(&self, bytes: Range<u64>, barriers: Option<u32>) -> impl Iterator<Item = (usize, &[Pc])> {
        let lanes =
            if self.by_line.contains_key(&(bytes.start / LINE)) { LaneMask::ALL } else { LaneMask::NONE };
        lanes.lanes().filter_map(move |lane| {
            let (access, _) = self.placed(lane, bytes.start, barriers).find(|(access, offset)| {
                access.is_certain
                    && (barriers.is_none() || access.barriers.is_some())
                    && self.fate_of(access, lane, offset / 4, byte_mask(&bytes)) == Some(Fate::Used)
            })?;
            Some((lane, &**self.sites.iter().find(|(_, site)| **site == access.site)?.0))
        })
    }

    /// The numbers of the words near these bytes that some lane may use, and whose addresses are known.
    pub fn used_words(&self, bytes: Range<u64>) -> Vec<u64> {
        let near = (bytes.start / LINE..bytes.end.div_ceil(LINE)).filter_map(|line| self.by_line.get(&line));
        let mut used = Vec::new();
        for read in near.flatten().map(|&index| &self.accesses[index as usize]) {
            for (lane, address) in
                read.lanes.lanes().filter_map(|lane| Some((lane, read.addresses.known(lane)?)))
            {
                let words = (0..read.size.div_ceil(4).into())
                    .filter(|&word| self.fate_of(read, lane, word, 0xf) == Some(Fate::Used));
                used.extend(words.map(|word| address.0 / 4 + word));
            }
        }
        used
    }

    /// Whether the address of some access by the instruction is unknown, and whether it is unknown if one is made.
    pub fn unknowns(&self, stack: &[Pc]) -> [bool; 2] {
        self.sites.get(stack).map_or([true; 2], |site| {
            [
                self.unplaced.contains_key(site),
                self.accesses.iter().any(|it| it.site == *site && !it.is_certain),
            ]
        })
    }

    /// A fingerprint of what is stored, if that is a rounded sum. Two are equal if the values would be in
    /// exact arithmetic.
    pub fn rounded_sum(&self, query: &Query) -> Option<u32> {
        let site = *self.sites.get(query.stack)?;
        let placed = self.placed(query.lane, query.bytes.start, query.barriers).map(|(access, _)| access);
        let stores = placed.filter(|access| access.site == site).chain(self.unplaced(site, query));
        let formulas = stores.map(|access| match &access.data {
            Data::Stored(formulas) => Some(formulas.as_ref()?.0[query.lane]),
            Data::Loaded(_) => None,
        });
        formulas.reduce(|all, next| Some(formula::mix(all?, next?)))?
    }

    /// A sample of the addresses of each read whose value some lane may use. `None` if the slice was given up.
    pub fn used_reads(&self) -> Option<impl Iterator<Item = Address>> {
        let is_used = |read: &&Executed| {
            let mut words =
                read.lanes.lanes().flat_map(|lane| (0..read.size.div_ceil(4)).map(move |word| (lane, word)));
            words.any(|(lane, word)| self.fate_of(read, lane, word.into(), 0xf) == Some(Fate::Used))
        };
        let used = self.accesses.iter().filter(is_used);
        (self.cost > 0).then(|| used.map(|read| read.addresses.sample(read.lanes.first())))
    }

    /// The most that is done with anything that the instruction reads in this lane.
    pub fn fate_of_all(&self, stack: &[Pc], lane: usize) -> Fate {
        let reads = self
            .accesses
            .iter()
            .filter(|it| Some(&it.site) == self.sites.get(stack) && it.lanes.contains(lane));
        let words = reads.flat_map(|read| (0..read.size.div_ceil(4)).map(move |word| (read, word.into())));
        let mut most = None;
        for (read, word) in words {
            most = most.max(self.fate_of(read, lane, word, 0xf));
            if most == Some(Fate::Used) {
                break;
            }
        }
        most.unwrap_or(Fate::Used)
    }
}
