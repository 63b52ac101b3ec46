//! What the strong writes to each location have released, and who holds the locks among them.

use std::sync::Mutex;

use ir::{Address, Scope};
use machine::launch::Launch;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::races::ordering::{Event, Seen, Snapshot};

/// What the strong writes to one location have released.
#[derive(Clone, Default)]
pub struct Published {
    /// The last writer's. The narrower clocks are only for readers that are as near to it.
    pub block: u64,
    pub thread: usize,
    pub clocks: Seen,
    /// Each is added to the clock with that number when a reader first needs it. Most never are.
    pub snapshots: SmallVec<[(usize, Snapshot); 2]>,
}

impl Published {
    fn show(&mut self, launch: &Launch, reader: u64, seen: &mut Seen) {
        let is_near = self.block == reader;
        let is_seen = [
            is_near,
            launch.cluster.is_some() && launch.is_within(Scope::Cluster, [self.block, reader]),
            true,
            true,
        ];
        let mut clocks = self.clocks.clocks_mut();
        self.snapshots.retain(|(number, snapshot)| {
            if is_seen[*number] {
                snapshot.add_to(clocks[*number], self.block, self.thread);
            }
            !is_seen[*number]
        });
        for ((seen, clock), _) in
            seen.clocks_mut().into_iter().zip(&mut clocks).zip(is_seen).filter(|it| it.1)
        {
            seen.join(clock);
        }
    }
}

/// By word. Each entry has a bit for the bytes that it is about, and no byte is in two.
#[derive(Clone, Default)]
pub struct Publications(FxHashMap<u64, Vec<(u8, Published)>>);

pub type GlobalPublications = Mutex<Publications>;

/// Each word of an access, with a bit for its bytes there.
fn words(address: Address, size: u8) -> impl Iterator<Item = (u64, u8)> {
    let bytes = 0xf >> (4 - size.min(4)) << (address.0 % 4);
    (address.0 / 4..).take(size.div_ceil(4).into()).map(move |word| (word, bytes))
}

impl Publications {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn read(&mut self, address: Address, size: u8, launch: &Launch, block: u64) -> Seen {
        let mut seen = Seen::default();
        for (word, bytes) in words(address, size) {
            let entries = self.0.get_mut(&word).into_iter().flatten().filter(|it| it.0 & bytes != 0);
            entries.for_each(|(_, published)| published.show(launch, block, &mut seen));
        }
        seen
    }

    pub(super) fn write(&mut self, address: Address, size: u8, released: Option<&Published>) {
        for (word, bytes) in words(address, size) {
            let entries = match released {
                Some(_) => Some(self.0.entry(word).or_insert_with(|| Vec::with_capacity(1))),
                None => self.0.get_mut(&word),
            };
            let Some(entries) = entries else { continue };
            entries.iter_mut().for_each(|entry| entry.0 &= !bytes);
            entries.retain(|entry| entry.0 != 0);
            entries.extend(released.map(|released| (bytes, released.clone())));
        }
    }
}

/// A spin lock that a thread holds.
#[derive(Clone, Copy)]
pub struct Held {
    /// Its address, and the value that it has when it is free.
    pub lock: (Address, u32),
    /// The widest that its holder has made since taking it.
    pub fence: Scope,
}

/// The last write that a lock's holder made to each address, with its site. Shared memory has its block too.
pub type GuardedWrites = Mutex<FxHashMap<(Option<u64>, Address), (Held, Event, u32)>>;
