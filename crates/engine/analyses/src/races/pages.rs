//! The race check's shadow of a launch's global memory: a table of pages for each object.

use std::sync::{Arc, Mutex, OnceLock};

use ir::{Address, Native};
use memory::{Memory, Region, lock};
use rustc_hash::FxHashMap;
use spin::mutex::SpinMutex;
use spin::relax::Yield;

use crate::races::cells::{Cells, Class, Layout, PAGE, SHARDS, Shard};
use crate::races::owners::Owners;
use crate::races::summaries::Summaries;

/// How many pages a table has. Only the tables that are used take room.
const TABLE: u64 = 256;
/// A smaller page goes straight to cells, which are then smaller than summaries.
const LEAST_SUMMARISED: u64 = 256;
/// A smaller object's cells stay in the cache, and it has no owners.
const LEAST_OWNED: u64 = 1 << 18;
const RECENT: usize = 8;

/// Kept between launches, as the planes of cells are.
#[expect(clippy::vec_box, reason = "pages take the boxes")]
static POOL: [Shard<Vec<Box<Summaries>>>; SHARDS] = [const { Shard(Mutex::new(Vec::new())) }; SHARDS];

#[derive(Default)]
pub enum Page {
    #[default]
    Untouched,
    Summarised(Box<Summaries>),
    /// Its words are in its object's `Owners`.
    Owned {
        has_reads: bool,
    },
    Expanded(Box<Cells>),
}

/// Held for one access. Unlike a `Mutex` it is released with a plain store.
type PageLock = SpinMutex<Page, Yield>;

pub struct ObjectShadow {
    size: u64,
    tables: Box<[OnceLock<Box<[PageLock]>>]>,
    owners: OnceLock<Option<Owners>>,
}

/// By the objects' bases. Two mappings of the same memory have one.
pub struct Objects {
    shadows: Mutex<FxHashMap<u64, Arc<ObjectShadow>>>,
    least_owned: u64,
}

/// Those that a block has used lately.
#[derive(Clone, Default)]
pub struct RecentObjects([Option<(u64, Arc<ObjectShadow>)>; RECENT]);

fn shard(start: u64) -> usize {
    (start / PAGE) as usize % SHARDS
}

impl Page {
    /// `None` if it has cells. `start` is its offset in the object.
    #[inline(always)]
    pub fn summaries(&mut self, object: &ObjectShadow, start: u64) -> Option<&mut Summaries> {
        if matches!(self, Page::Untouched) {
            self.start_summaries(object, start);
        }
        if let Page::Summarised(summaries) = self { Some(summaries) } else { None }
    }

    #[inline(never)]
    fn start_summaries(&mut self, object: &ObjectShadow, start: u64) {
        if object.size >= LEAST_SUMMARISED {
            let mut pooled = lock(&POOL[shard(start)].0).pop();
            pooled.iter_mut().for_each(|summaries| **summaries = Summaries::default());
            *self = Page::Summarised(pooled.unwrap_or_default());
        }
    }

    #[inline(always)]
    pub fn cells(&mut self, object: &ObjectShadow, start: u64, layout: Layout) -> &mut Cells {
        if !matches!(self, Page::Expanded(_)) {
            self.expand(object, start, layout);
        }
        let Page::Expanded(cells) = self else { unreachable!("it has been expanded") };
        cells
    }

    #[cold]
    fn expand(&mut self, object: &ObjectShadow, start: u64, layout: Layout) {
        let mut cells = Box::new(Cells::new((object.size - start).min(PAGE) as usize, shard(start) as u8));
        match self {
            Page::Summarised(summaries) => summaries.expand(layout, &mut cells),
            Page::Owned { .. } => object.owners(layout).iter().for_each(|it| it.expand(start, &mut cells)),
            Page::Untouched | Page::Expanded(_) => {}
        }
        std::mem::replace(self, Page::Expanded(cells)).recycle(start);
    }

    pub fn has_reads(&self) -> bool {
        match self {
            Page::Untouched => false,
            Page::Owned { has_reads } => *has_reads,
            Page::Summarised(summaries) => summaries.has_reads(),
            Page::Expanded(cells) => !cells.planes[Class::Read as usize].is_empty(),
        }
    }

    fn recycle(self, start: u64) {
        match self {
            Page::Untouched | Page::Owned { .. } => {}
            Page::Summarised(summaries) => lock(&POOL[shard(start)].0).push(summaries),
            Page::Expanded(mut cells) => cells.recycle(),
        }
    }
}

impl ObjectShadow {
    #[inline(always)]
    pub fn owners(&self, layout: Layout) -> Option<&Owners> {
        self.owners.get_or_init(|| Owners::new(layout, self.size)).as_ref()
    }

    /// Pages count from the object's start.
    #[inline(always)]
    pub fn page(&self, start: u64) -> &PageLock {
        let (table, place) = (start / PAGE / TABLE, start / PAGE % TABLE);
        let pages = || (self.size.div_ceil(PAGE) - table * TABLE).min(TABLE);
        &self.tables[table as usize].get_or_init(|| (0..pages()).map(|_| PageLock::default()).collect())
            [place as usize]
    }
}

impl Objects {
    pub fn new(native: Native) -> Objects {
        Objects {
            shadows: Mutex::default(),
            least_owned: if native == Native::Always { 0 } else { LEAST_OWNED },
        }
    }

    #[inline(always)]
    pub fn find<'r>(
        &self,
        recent: &'r mut RecentObjects,
        memory: &Memory,
        region: &Region,
    ) -> &'r ObjectShadow {
        let entry =
            &mut recent.0[((region.base >> 28).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 61) as usize % RECENT];
        entry.take_if(|(base, _)| *base != region.base);
        &entry.get_or_insert_with(|| (region.base, self.look_up(memory, region))).1
    }

    #[cold]
    fn look_up(&self, memory: &Memory, region: &Region) -> Arc<ObjectShadow> {
        let (base, size) =
            memory.first_mapping(Address(region.base)).unwrap_or((Address(region.base), region.size));
        let tables = || (0..size.div_ceil(PAGE * TABLE)).map(|_| OnceLock::new()).collect();
        let owners = || if size < self.least_owned { OnceLock::from(None) } else { OnceLock::new() };
        let new = || Arc::new(ObjectShadow { size, tables: tables(), owners: owners() });
        lock(&self.shadows).entry(base.0).or_insert_with(new).clone()
    }

    pub fn clear(&self) {
        for (_, object) in lock(&self.shadows).drain() {
            for pages in object.tables.iter().filter_map(OnceLock::get) {
                for (page, start) in pages.iter().zip((0..).step_by(PAGE as usize)) {
                    std::mem::take(&mut *page.lock()).recycle(start);
                }
            }
        }
    }
}
