//! Shadow memory for the race check: who accessed each byte, when, and with which instruction.

use std::sync::Mutex;

use ir::WARP_SIZE;
use machine::launch::Launch;
use memory::lock;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::races::crowds::Crowd;

/// Global memory is shadowed in pages of this many bytes.
pub const PAGE: u64 = 4096;
const POOLED: usize = PAGE as usize / 4;

/// A stamp for each element of a stretch of memory; 0 where there is none.
pub type Plane = Box<[u64]>;
/// Planes of whole pages of words, kept between launches because fresh memory is slow to touch.
/// A page always uses the same shard, so workers seldom meet and no shard grows for ever.
static POOL: [Shard<Vec<Plane>>; SHARDS] = [const { Shard(Mutex::new(Vec::new())) }; SHARDS];

pub const SHARDS: usize = 256;

#[derive(Default)]
#[repr(align(64))]
pub struct Shard<T>(pub Mutex<T>);

/// How a stamp packs, from the top, a block, a time, a thread and a site. In this order, "in my
/// block and before that time" is one comparison.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub thread: u32,
    pub time: u32,
    pub block: u32,
    /// How many bits a block's index needs.
    pub grid_bits: u32,
}

impl Layout {
    pub fn new(launch: &Launch, sites: u32) -> Layout {
        let bits = |count: u64| u64::BITS - (count - 1).leading_zeros();
        let thread = bits(sites.max(2).into());
        let time = thread + bits(launch.block.count().max(WARP_SIZE.into()));
        let grid_bits = bits(launch.grid.count());
        Layout { thread, time, block: (63 - grid_bits.min(63)).clamp(time, time + 31), grid_bits }
    }

    /// The latest time that a stamp can hold.
    #[inline]
    pub fn last_time(self) -> u32 {
        (1 << (self.block - self.time)) - 1
    }

    #[inline]
    pub fn stamp(self, block: u64, time: u32, thread: usize, site: u32) -> u64 {
        block << self.block | u64::from(time) << self.time | (thread as u64) << self.thread | u64::from(site)
    }

    /// The block, the thread and the time.
    #[inline]
    pub fn who(self, stamp: u64) -> (u64, usize, u32) {
        let field = |from: u32, to: u32| stamp >> from & !(!0 << (to - from));
        (stamp >> self.block, field(self.thread, self.time) as usize, field(self.time, self.block) as u32)
    }

    pub fn site(self, stamp: u64) -> u32 {
        (stamp & !(!0 << self.thread)) as u32
    }

    /// The bits that name the thread in the grid.
    #[inline]
    pub fn identity(self) -> u64 {
        !0 << self.block | !(!0 << self.time) & !0 << self.thread
    }

    /// 2 for different blocks, 1 for different warps, otherwise 0.
    #[inline]
    pub fn distance(self, a: u64, b: u64) -> u8 {
        let differences = (a ^ b) & self.identity();
        u8::from(differences >> self.block != 0)
            + u8::from(differences >> (self.thread + WARP_SIZE.ilog2()) != 0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Write,
    /// A plain store of the value that was there.
    Silent,
    Read,
    StrongWrite,
    StrongRead,
    /// These two are in global memory, and strong only within their block.
    NarrowWrite,
    NarrowRead,
}

pub const CLASSES: [Class; 7] = {
    use Class::*;
    [Write, Silent, Read, StrongWrite, StrongRead, NarrowWrite, NarrowRead]
};

/// A set of classes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Classes(u8);

impl Classes {
    pub const NONE: Classes = Classes(0);
    pub const ALL: Classes = Classes(!0);

    #[inline(always)]
    pub fn only(class: Class) -> Classes {
        Classes(1 << class as u8)
    }

    #[inline(always)]
    pub fn indexes(self) -> impl Iterator<Item = usize> {
        ir::LaneMask(self.0.into()).lanes()
    }
}

impl std::ops::BitOr for Classes {
    type Output = Classes;

    #[inline(always)]
    fn bitor(self, other: Classes) -> Classes {
        Classes(self.0 | other.0)
    }
}

impl std::ops::BitAnd for Classes {
    type Output = Classes;

    #[inline(always)]
    fn bitand(self, other: Classes) -> Classes {
        Classes(self.0 & other.0)
    }
}

impl Class {
    /// `conflicts` as a set.
    #[inline(always)]
    pub fn conflicting(self) -> Classes {
        const SETS: [Classes; CLASSES.len()] = {
            let (mut sets, mut class) = ([Classes::NONE; CLASSES.len()], 0);
            while class < CLASSES.len() {
                let mut rest = CLASSES[class].conflicts();
                while let [other, later @ ..] = rest {
                    (sets[class].0, rest) = (sets[class].0 | 1 << *other as u8, later);
                }
                class += 1;
            }
            sets
        };
        SETS[self as usize]
    }

    /// The classes that an access of this one may race with. Plain writes meet each other separately.
    const fn conflicts(self) -> &'static [Class] {
        use Class::*;
        match self {
            Write | Silent => CLASSES.split_at(1).1,
            Read | NarrowRead => &[Write, Silent, StrongWrite, NarrowWrite],
            StrongWrite => &[Write, Silent, Read, NarrowWrite, NarrowRead],
            StrongRead => &[Write, Silent, NarrowWrite],
            NarrowWrite => &CLASSES,
        }
    }
}

/// The shadow of a page of global memory, or of a shared variable.
#[derive(Clone)]
pub struct Cells {
    bytes: usize,
    shard: u8,
    /// An element is `1 << shift` bytes: a word, until something smaller is accessed.
    pub shift: u32,
    /// For each class, as many planes as some element has accesses that are unordered among themselves.
    pub planes: [SmallVec<[Plane; 2]>; CLASSES.len()],
    /// Those that have a plane.
    pub classes: Classes,
    /// For each class, how many of its first planes `Accessor::record` has stamped since this was cleared.
    pub depths: [u8; CLASSES.len()],
    /// Those that have a crowd.
    pub crowded: Classes,
    /// The last block that was added to the `forgotten_readers`.
    pub last_forgotten: u64,
    pub overflow: Option<Box<Overflow>>,
}

/// What the planes have had no room for.
#[derive(Clone, Default)]
pub struct Overflow {
    pub crowds: [Option<Box<Crowd>>; CLASSES.len()],
    pub serial: u32,
    /// The blocks that have made a read which is in neither.
    pub forgotten_readers: FxHashSet<u64>,
}

impl Cells {
    pub fn new(bytes: usize, shard: u8) -> Cells {
        Cells {
            bytes,
            shard,
            shift: 2,
            planes: Default::default(),
            classes: Classes::NONE,
            depths: Default::default(),
            crowded: Classes::NONE,
            last_forgotten: u64::MAX,
            overflow: None,
        }
    }

    /// By the number of its class, ready to be looked at.
    pub fn crowd(&mut self, class: usize) -> Option<&mut Crowd> {
        let crowd = self.overflow.as_mut()?.crowds[class].as_deref_mut()?;
        crowd.close();
        Some(crowd)
    }

    /// `is_followed` is as for `Crowd::add`.
    #[inline(never)]
    pub fn add_to_crowd(
        &mut self,
        layout: Layout,
        class: Class,
        (index, stamp): (usize, u64),
        is_followed: impl Fn(u64) -> bool,
    ) {
        let lane_bits = u64::from(WARP_SIZE - 1) << layout.thread;
        let (cells, Overflow { crowds, serial, .. }) =
            (self.bytes.div_ceil(1 << self.shift), &mut **self.overflow.get_or_insert_default());
        let crowd = crowds[class as usize]
            .get_or_insert_with(|| Crowd::new(cells, 2 - self.shift, layout.identity() & !lane_bits).into());
        crowd.add(
            index,
            (stamp & !lane_bits, ((stamp & lane_bits) >> layout.thread) as usize, layout.site(stamp)),
            serial,
            is_followed,
        );
        self.crowded = self.crowded | Classes::only(class);
    }

    #[cold]
    pub fn forget_reader(&mut self, block: u64) {
        self.last_forgotten = block;
        self.overflow.get_or_insert_default().forgotten_readers.insert(block);
    }

    #[inline(always)]
    pub fn fit(&mut self, size: u8) {
        if u32::from(size) >> self.shift == 0 {
            self.refine(size.ilog2());
        }
    }

    #[cold]
    fn refine(&mut self, shift: u32) {
        let (finer, len) = (self.shift - shift, self.bytes.div_ceil(1 << shift));
        for plane in self.planes.iter_mut().flatten() {
            *plane = (0..len).map(|index| plane[index >> finer]).collect();
        }
        for crowd in self.overflow.iter_mut().flat_map(|it| it.crowds.iter_mut().flatten()) {
            crowd.refine(finer, len);
        }
        self.shift = shift;
    }

    #[inline(always)]
    pub fn first_plane(&mut self, class: Class) -> &mut Plane {
        if self.planes[class as usize].is_empty() {
            self.add_plane(class);
        }
        &mut self.planes[class as usize][0]
    }

    #[cold]
    pub fn add_plane(&mut self, class: Class) -> &mut Plane {
        let len = self.bytes.div_ceil(1 << self.shift);
        let mut pooled = if len == POOLED { lock(&POOL[usize::from(self.shard)].0).pop() } else { None };
        pooled.iter_mut().for_each(|plane| plane.fill(0));
        self.classes = self.classes | Classes::only(class);
        let planes = &mut self.planes[class as usize];
        planes.push(pooled.unwrap_or_else(|| vec![0; len].into()));
        planes.last_mut().expect("one was just added")
    }

    pub fn recycle(&mut self) {
        lock(&POOL[usize::from(self.shard)].0).extend(
            self.planes.iter_mut().flat_map(|planes| planes.drain(..)).filter(|plane| plane.len() == POOLED),
        );
    }
}
