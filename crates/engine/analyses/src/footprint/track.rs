//! The elements of one object that one worker has accessed in one way, and who was the first to.

use ir::Address;
use memory::Region;

use super::bitmap::{Addresses, Bitmap, runs};
use crate::stretches::Stretches;

/// A track names the threads of this many runs. Regular kernels need few, and further ones go unnamed.
const MOST_RUNS: usize = 1 << 14;

/// Neighbouring elements that neighbouring threads accessed, counting all the grid's threads.
struct Run {
    element: u64,
    thread: u64,
    count: u64,
}

struct Site {
    number: u32,
    /// The elements that it was the first to access. The track's first site has those that no other has.
    own: Option<Bitmap>,
}

pub struct Track {
    /// The address of element 0, which is aligned for any size, and the object's distance from there.
    origin: u64,
    skew: u64,
    /// An element is `1 << shift` bytes.
    shift: u32,
    elements: u64,
    seen: Bitmap,
    unseen: u64,
    sites: Vec<Site>,
    runs: Vec<Run>,
}

impl Track {
    pub fn new(region: &Region, size: u8) -> Track {
        let (skew, shift) = (region.base % 16, size.ilog2());
        let elements = (skew + region.size).div_ceil(size.into());
        Track {
            origin: region.base - skew,
            skew,
            shift,
            elements,
            seen: Bitmap::new(elements),
            unseen: region.size >> shift,
            sites: Vec::new(),
            runs: Vec::new(),
        }
    }

    /// Gives its place, for `note`.
    pub fn add_site(&mut self, number: u32) -> usize {
        self.sites.push(Site { number, own: None });
        self.sites.len() - 1
    }

    /// Whether no access can add to it.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.unseen == 0
    }

    /// `warp` is the thread of lane 0, and `offset` gives a lane's.
    #[inline(always)]
    pub fn note(&mut self, site: usize, warp: u64, stretches: Stretches, offset: impl Fn(usize) -> u64) {
        let stretches = stretches.distinct();
        if let Some(lanes) = stretches.scattered() {
            for lane in lanes.lanes() {
                let element = (offset(lane) + self.skew) >> self.shift;
                let origin = (warp + lane as u64).wrapping_sub(element);
                self.add(site, element / 64, 1 << (element % 64), origin);
            }
            return;
        }
        for stretch in stretches {
            let element = (stretch.offset + self.skew) >> self.shift;
            let origin = (warp + stretch.lane as u64).wrapping_sub(element);
            let bits = u128::from(u64::MAX >> (64 - stretch.count)) << (element % 64);
            self.add(site, element / 64, bits as u64, origin);
            if bits >> 64 != 0 {
                self.add(site, element / 64 + 1, (bits >> 64) as u64, origin);
            }
        }
    }

    /// Each element's thread is `origin` plus its number.
    #[inline(always)]
    fn add(&mut self, site: usize, word: u64, bits: u64, origin: u64) {
        let seen = self.seen.word(word);
        let new = bits & !*seen;
        if new == 0 {
            return;
        }
        *seen |= new;
        self.unseen -= u64::from(new.count_ones());
        if site != 0 {
            *self.sites[site].own.get_or_insert_with(|| Bitmap::new(self.elements)).word(word) |= new;
        }
        if self.runs.len() < MOST_RUNS {
            for run in runs(new) {
                let (element, count) = (64 * word + run.start, run.end - run.start);
                let thread = origin.wrapping_add(element);
                match self.runs.last_mut() {
                    Some(last) if (last.element + last.count, last.thread + last.count) == (element, thread) => {
                        last.count += count
                    }
                    _ => self.runs.push(Run { element, thread, count }),
                }
            }
        }
    }

    pub fn sites(&self) -> impl Iterator<Item = u32> {
        self.sites.iter().map(|site| site.number)
    }

    pub fn add_to(&self, addresses: &mut Addresses) {
        self.seen.add_to(addresses, self.origin, self.shift);
    }

    /// Each site, with the bytes that it was the first to access.
    pub fn by_site(&self) -> Vec<(u32, roaring::RoaringTreemap)> {
        let bytes = |bitmap: Option<&Bitmap>| {
            let mut addresses = Addresses::new();
            bitmap.inspect(|bitmap| bitmap.add_to(&mut addresses, self.origin, self.shift));
            roaring::RoaringTreemap::from_bitmaps(addresses)
        };
        let mut all: Vec<_> = self.sites.iter().map(|site| (site.number, bytes(site.own.as_ref()))).collect();
        all[0].1 = all.iter().fold(bytes(Some(&self.seen)), |rest, (_, own)| rest - own);
        all
    }

    /// The site that first accessed a byte, and its thread if that is known.
    pub fn first_at(&self, address: Address) -> Option<(u32, Option<u64>)> {
        let element = Some(address.0.checked_sub(self.origin)? >> self.shift).filter(|&it| self.seen.contains(it))?;
        let site = self.sites.iter().find(|site| site.own.as_ref().is_some_and(|own| own.contains(element)));
        let run = self.runs.iter().find(|run| element.wrapping_sub(run.element) < run.count);
        Some((site.unwrap_or(&self.sites[0]).number, run.map(|run| run.thread + element - run.element)))
    }
}
