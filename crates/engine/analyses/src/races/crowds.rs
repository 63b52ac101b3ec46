//! The unordered accesses to a cell for which its planes have no room, in kernels with fences or partial barriers.
//!
//! Each cell has a list, newest first, with one link for the lanes of a warp. Cells that have had the same accesses
//! share their links, so data that every warp reads costs about a link for each warp and page. A list keeps only each
//! thread's latest access, and loses those that a later one follows.

use ir::LaneMask;
use ir::geometry::LANES;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::races::knowledge::Knowledge;

/// A link's number. 0 ends a list.
pub type LinkId = u32;

#[derive(Clone, Copy, Default)]
struct Link {
    /// Lane 0's.
    stamp: u64,
    /// Rotated by the number of the cell's word, so that neighbouring lanes on neighbouring words are alike.
    lanes: u32,
    older: LinkId,
    serial: u32,
}

/// One instruction's accesses to a cell.
#[derive(Clone, Copy)]
pub struct Member {
    /// Lane 0's.
    pub stamp: u64,
    pub lanes: LaneMask,
}

/// What an access that passed a cell's list has found out, for later ones like it.
#[derive(Clone)]
pub struct Passed {
    pub site: u32,
    pub is_silent: bool,
    pub block: u64,
    /// The list from here on holds no race for one who knows the `witness`, but for the `rest`.
    pub from: LinkId,
    pub witness: Knowledge,
    /// Each with whether it is no race for any thread of the block.
    pub rest: Vec<(Member, bool)>,
}

/// Those of one class, for all the cells of a page or a variable.
#[derive(Clone)]
pub struct Crowd {
    heads: Box<[LinkId]>,
    links: Vec<Link>,
    /// The bits of a stamp that name its warp, and how many cells make a word, as a shift.
    warp_bits: u64,
    split: u32,
    /// The latest access has no links yet: its stamp and serial, its lanes for each cell, and the cells that have any.
    open: (u64, u32),
    open_lanes: Box<[u32]>,
    open_cells: Vec<u32>,
    /// The links that the latest warp has made.
    made: FxHashMap<(u64, u32, LinkId), LinkId>,
    /// The warps that have been added, and whether any link may be spare: a warp has come again, or a list has lost one.
    warps: FxHashSet<u64>,
    has_waste: bool,
    /// How many more may then be added to lists before they are rebuilt.
    credit: usize,
    /// Those of all its members, and some that it has had.
    pub sites: SmallVec<[u32; 4]>,
    pub passed: FxHashMap<usize, SmallVec<[Passed; 1]>>,
}

impl Crowd {
    pub fn new(cells: usize, split: u32, warp_bits: u64) -> Crowd {
        Crowd {
            heads: vec![0; cells].into(),
            links: vec![Link::default()],
            warp_bits,
            split,
            open: (0, 0),
            open_lanes: vec![0; cells].into(),
            open_cells: Vec::new(),
            made: FxHashMap::default(),
            warps: FxHashSet::default(),
            has_waste: false,
            credit: 4 * cells + 1024,
            sites: SmallVec::new(),
            passed: FxHashMap::default(),
        }
    }

    /// Each cell becomes `1 << finer`.
    pub fn refine(&mut self, finer: u32, cells: usize) {
        self.close();
        self.heads = (0..cells).map(|cell| self.heads[cell >> finer]).collect();
        (self.open_lanes, self.split) = (vec![0; cells].into(), self.split + finer);
        self.passed.clear();
    }

    /// `serial` counts the accesses of all classes. `is_followed` tells by lane 0's stamp which others need not be kept.
    #[inline]
    pub fn add(
        &mut self,
        cell: usize,
        (stamp, lane, site): (u64, usize, u32),
        serial: &mut u32,
        is_followed: impl Fn(u64) -> bool,
    ) {
        if self.open.0 != stamp || self.open_cells.is_empty() {
            self.close();
            if (self.open.0 ^ stamp) & self.warp_bits != 0 {
                self.made.clear();
                self.made.shrink_to(2 * LANES);
            }
            self.has_waste = self.has_waste || !self.warps.insert(stamp & self.warp_bits);
            if !self.sites.contains(&site) {
                self.sites.push(site);
            }
            *serial = serial.saturating_add(1);
            self.open = (stamp, *serial);
        }
        if self.open_lanes[cell] == 0 {
            self.drop_newest(cell, is_followed);
            self.open_cells.push(cell as u32);
        }
        self.open_lanes[cell] |= 1 << lane;
    }

    /// Tells whether that has left none.
    #[inline]
    pub fn drop_newest(&mut self, cell: usize, is_followed: impl Fn(u64) -> bool) -> bool {
        let head = &mut self.heads[cell];
        while *head != 0 && is_followed(self.links[*head as usize].stamp) {
            (*head, self.has_waste) = (self.links[*head as usize].older, true);
        }
        *head == 0
    }

    /// Puts the latest access in the lists. That must come before they are looked at.
    #[inline]
    pub fn close(&mut self) {
        if !self.open_cells.is_empty() {
            self.link_open();
        }
    }

    fn link_open(&mut self) {
        let (stamp, serial) = self.open;
        self.credit = self.credit.saturating_sub(if self.has_waste { self.open_cells.len() } else { 0 });
        while let Some(cell) = self.open_cells.pop().map(|cell| cell as usize) {
            let lanes = std::mem::take(&mut self.open_lanes[cell]).rotate_right((cell >> self.split) as u32);
            self.heads[cell] = self.intern(Link { stamp, lanes, older: self.heads[cell], serial });
        }
        if self.credit == 0 {
            self.rebuild();
        }
    }

    fn intern(&mut self, link: Link) -> LinkId {
        *self.made.entry((link.stamp, link.lanes, link.older)).or_insert_with(|| {
            self.links.push(link);
            self.links.len() as LinkId - 1
        })
    }

    /// Leaves out the links that no list has, and each thread's earlier accesses.
    #[cold]
    fn rebuild(&mut self) {
        let old = std::mem::replace(&mut self.links, vec![Link::default()]);
        let (mut rebuilt, mut seen) =
            (FxHashMap::<LinkId, LinkId>::default(), FxHashMap::<u64, u32>::default());
        let mut kept: Vec<Link> = Vec::new();
        self.made.clear();
        self.passed.clear();
        self.credit = 4 * self.heads.len() + 1024;
        for cell in 0..self.heads.len() {
            let head = self.heads[cell];
            if let Some(&known) = rebuilt.get(&head) {
                self.heads[cell] = known;
                continue;
            }
            let links = std::iter::successors(Some(head), |&id| Some(old[id as usize].older));
            for link in links.take_while(|&id| id != 0).map(|id| old[id as usize]) {
                let later = seen.entry(link.stamp & self.warp_bits).or_default();
                let lanes = link.lanes & !std::mem::replace(later, *later | link.lanes);
                kept.extend((lanes != 0).then_some(Link { lanes, ..link }));
            }
            let length = kept.len();
            self.credit += 6 * length;
            self.heads[cell] =
                kept.drain(..).rev().fold(0, |older, link| self.intern(Link { older, ..link }));
            rebuilt.insert(head, self.heads[cell]);
            seen.clear();
            seen.shrink_to(length);
        }
        self.made = FxHashMap::default();
    }

    #[inline]
    pub fn head(&self, cell: usize) -> LinkId {
        self.heads[cell]
    }

    /// It is greater for later accesses, and 0 at a list's end.
    pub fn serial(&self, link: LinkId) -> u32 {
        self.links[link as usize].serial
    }

    /// With the next link.
    pub fn member(&self, cell: usize, link: LinkId) -> (Member, LinkId) {
        let Link { stamp, lanes, older, .. } = self.links[link as usize];
        (Member { stamp, lanes: LaneMask(lanes.rotate_left((cell >> self.split) as u32)) }, older)
    }

    pub fn clear(&mut self, cell: usize) {
        (self.heads[cell], self.has_waste) = (0, true);
        if !self.passed.is_empty() {
            self.passed.remove(&cell);
        }
    }
}
