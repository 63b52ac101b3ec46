//! A launch's footprint, as the check between streams gets it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ir::{Access, Address, CodeAddress, Dim3, Role, Scope, ThreadId, Transfer};
use roaring::RoaringTreemap;
use rustc_hash::FxHashMap;

use super::bitmap::Addresses;
use super::track::Track;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TouchClass {
    /// `Atomic` is a read-modify-write.
    pub access: Access,
    /// `Thread` for a plain access.
    pub scope: Scope,
    pub is_volatile: bool,
    /// By itself, or with a fence that its thread may make.
    pub releases: bool,
    pub acquires: bool,
    pub role: Role,
    /// A store that left the bytes as they were. Only with `Launch::compares_stores`.
    pub silent: bool,
    /// In a dependent launch, the thread had yet to wait for the launch before it.
    pub early: bool,
    /// The thread had let dependent launches start.
    pub late: bool,
}

impl TouchClass {
    pub(super) fn of(transfer: Transfer, access: Access) -> TouchClass {
        TouchClass {
            access,
            scope: transfer.scope,
            is_volatile: transfer.is_volatile,
            releases: access != Access::Read && (transfer.release || transfer.follows_fence),
            acquires: access != Access::Write && (transfer.acquire || transfer.precedes_fence),
            role: transfer.role,
            silent: false,
            early: false,
            late: false,
        }
    }

    /// Tells classes apart, and orders them.
    pub(super) fn key(self) -> [u8; 4] {
        let flags = [self.is_volatile, self.releases, self.acquires, self.silent, self.early, self.late];
        let flags = flags.into_iter().fold(0, |all, flag| all << 1 | u8::from(flag));
        [self.access as u8, self.scope as u8, self.role as u8, flags]
    }
}

/// The bytes of one object that a launch accessed in one way.
pub struct Touched {
    /// The object's base.
    pub object: Address,
    pub class: TouchClass,
    /// Their addresses. The methods don't need this, so it may be taken.
    pub bytes: RoaringTreemap,
    tracks: Vec<Track>,
    stacks: FxHashMap<u32, Arc<[CodeAddress]>>,
    extents: [Dim3; 2],
    /// In waves of 64 lanes, the half that each site is for.
    halves: FxHashMap<u32, u32>,
}

/// One of the accesses to a byte.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Witness {
    /// `None` for some bytes of a large and irregular footprint.
    pub thread: Option<ThreadId>,
    pub stack: Arc<[CodeAddress]>,
}

impl Touched {
    pub(super) fn new(
        (object, class): (Address, TouchClass),
        mut tracks: Vec<Track>,
        stack: impl Fn(u32) -> Arc<[CodeAddress]>,
        half: impl Fn(u32) -> Option<u32>,
        extents: [Dim3; 2],
    ) -> Touched {
        let mut addresses = Addresses::new();
        tracks.iter_mut().for_each(Track::settle);
        tracks.iter().for_each(|track| track.add_to(&mut addresses));
        tracks.iter_mut().for_each(Track::shrink);
        let stacks = tracks.iter().flat_map(Track::sites).map(|site| (site, stack(site))).collect();
        let halves =
            tracks.iter().flat_map(Track::sites).filter_map(|site| Some((site, half(site)?))).collect();
        Touched {
            object,
            class,
            bytes: RoaringTreemap::from_bitmaps(addresses),
            tracks,
            stacks,
            extents,
            halves,
        }
    }

    /// `None` unless the byte was accessed.
    pub fn witness(&self, address: Address) -> Option<Witness> {
        let firsts = self.tracks.iter().filter_map(|track| track.first_at(address));
        let (site, thread) = firsts.min_by_key(|(_, thread)| thread.unwrap_or(u64::MAX))?;
        let [grid, block] = self.extents;
        let in_wave = |lane: u64| {
            self.halves.get(&site).map_or(lane, |&half| lane + (lane / 32 + u64::from(half)) * 32)
        };
        let id = |thread| ThreadId {
            block: grid.point_at(thread / block.count()),
            thread: block.point_at(in_wave(thread % block.count())),
        };
        Some(Witness { thread: thread.map(id), stack: self.stacks[&site].clone() })
    }

    /// Each instruction, with the bytes that it was the first to access. It costs as much as the footprint did.
    pub fn by_instruction(&self) -> Vec<(Arc<[CodeAddress]>, RoaringTreemap)> {
        let mut all = BTreeMap::<_, RoaringTreemap>::new();
        for (site, bytes) in self.tracks.iter().flat_map(Track::by_site) {
            *all.entry(self.stacks[&site].clone()).or_default() |= bytes;
        }
        all.into_iter().filter(|(_, bytes)| !bytes.is_empty()).collect()
    }
}

impl fmt::Debug for Touched {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = self.by_instruction().into_iter().map(|(_, bytes)| {
            let ends = [bytes.min(), bytes.max()].map(|end| self.witness(Address(end?)));
            (bytes.len(), bytes.iter().fold(0, u64::wrapping_add), ends)
        });
        write!(f, "{:?} {:?} {:?}", self.object, self.class, parts.collect::<Vec<_>>())
    }
}
