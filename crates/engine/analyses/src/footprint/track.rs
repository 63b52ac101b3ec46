//! The elements of one object that one worker has accessed in one way, and who was the first to.

use ir::geometry::LANES;
use ir::simd::Row;
use ir::{Address, LaneMask};
use memory::Region;

use super::bitmap::{Addresses, Bitmap, runs};
use crate::stretches::{Stretch, Stretches};

/// A track names the threads of this many runs. Regular kernels need few, and further ones go unnamed.
const MOST_RUNS: usize = 1 << 14;

/// A scattered access pays for this much of a map of bytes.
const ELEMENTS_FOR_ACCESS: u64 = 2048;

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
    /// How many scattered accesses it has had. After many, each further one only stores its site's place, plus 1,
    /// in a byte for its element. That takes a fraction of the time.
    scattered: u64,
    bytes: Vec<u8>,
}

/// A bit for each byte of the word that is 0.
fn zero_bytes(word: u64) -> u64 {
    const LOW: u64 = u64::from_le_bytes([0x7f; 8]);
    (!(((word & LOW) + LOW) | word | LOW) >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56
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
            scattered: 0,
            bytes: Vec::new(),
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

    /// `warp` is the thread of lane 0.
    #[inline(always)]
    pub fn note(&mut self, site: usize, warp: u64, stretches: Stretches) {
        let stretches = stretches.distinct();
        match stretches.scattered() {
            Some(lanes) => self.note_lanes(site, warp, &stretches, lanes),
            None => {
                for stretch in stretches {
                    self.note_stretch(site, warp, stretch);
                }
            }
        }
    }

    /// Notes the accesses at a position plus each lane's offset, if it has a map of bytes.
    #[inline(always)]
    pub fn try_note_in_bytes(
        &mut self,
        site: usize,
        (offsets, position): (&Row, u64),
        lanes: LaneMask,
    ) -> bool {
        let Some(mark) = u8::try_from(site + 1).ok().filter(|_| !self.bytes.is_empty()) else { return false };
        let (bytes, shift) = (&mut self.bytes[((position + self.skew) >> self.shift) as usize..], self.shift);
        for lane in lanes.lanes() {
            bytes[(offsets.0[lane % LANES] >> shift) as usize] = mark;
        }
        true
    }

    /// Moves what the map of bytes has to the bitmaps.
    pub fn settle(&mut self) {
        for (word, marks) in (0..).zip(std::mem::take(&mut self.bytes).as_chunks::<64>().0) {
            let with = |mark: u8| {
                let eights = marks.as_chunks::<8>().0.iter().map(|&eight| u64::from_le_bytes(eight));
                eights
                    .rev()
                    .fold(0, |all, eight| all << 8 | zero_bytes(eight ^ u64::from_le_bytes([mark; 8])))
            };
            let mut rest = !with(0);
            while rest != 0 {
                let mark = marks[rest.trailing_zeros() as usize];
                let bits = with(mark);
                self.add(usize::from(mark) - 1, word, bits, 0);
                rest &= !bits;
            }
        }
    }

    #[inline(always)]
    pub fn note_stretch(&mut self, site: usize, warp: u64, stretch: Stretch) {
        let element = (stretch.offset + self.skew) >> self.shift;
        let origin = (warp + stretch.lane as u64).wrapping_sub(element);
        let (mut word, mut bits) =
            (element / 64, u128::from(u64::MAX >> (64 - stretch.count)) << (element % 64));
        while bits != 0 {
            self.add(site, word, bits as u64, origin);
            (word, bits) = (word + 1, bits >> 64);
        }
    }

    #[inline(always)]
    fn note_lanes(&mut self, site: usize, warp: u64, stretches: &Stretches, lanes: LaneMask) {
        let (skew, shift) = (self.skew, self.shift);
        let element = |lane: usize| (stretches.offset(lane) + skew) >> shift;
        let new = self.seen.insert_each(lanes, element);
        self.unseen -= u64::from(new.0.count_ones());
        if site != 0 && !new.is_empty() {
            self.own(site).insert_each(new, element);
        }
        self.scattered += 1;
        if self.runs.len() >= MOST_RUNS {
            if self.bytes.is_empty() && self.scattered * ELEMENTS_FOR_ACCESS > self.elements {
                self.bytes = vec![0; self.elements.next_multiple_of(64) as usize];
            }
        } else {
            new.lanes().for_each(|lane| {
                self.add_run(Run { element: element(lane), thread: warp + lane as u64, count: 1 })
            });
        }
    }

    #[inline(always)]
    fn own(&mut self, site: usize) -> &mut Bitmap {
        match &mut self.sites[site].own {
            Some(own) => own,
            none => none.insert(Bitmap::new(self.elements)),
        }
    }

    #[inline(always)]
    fn add_run(&mut self, run: Run) {
        match self.runs.last_mut() {
            Some(last)
                if (last.element + last.count, last.thread + last.count) == (run.element, run.thread) =>
            {
                last.count += run.count
            }
            _ => self.runs.push(run),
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
            *self.own(site).word(word) |= new;
        }
        if self.runs.len() < MOST_RUNS {
            for run in runs(new) {
                let element = 64 * word + run.start;
                self.add_run(Run {
                    element,
                    thread: origin.wrapping_add(element),
                    count: run.end - run.start,
                });
            }
        }
    }

    /// The launch is over, and the track may be kept for long.
    pub fn shrink(&mut self) {
        self.sites
            .iter_mut()
            .filter_map(|site| site.own.as_mut())
            .chain([&mut self.seen])
            .for_each(Bitmap::shrink);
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
        let element =
            Some(address.0.checked_sub(self.origin)? >> self.shift).filter(|&it| self.seen.contains(it))?;
        let site = self.sites.iter().find(|site| site.own.as_ref().is_some_and(|own| own.contains(element)));
        let run = self.runs.iter().find(|run| element.wrapping_sub(run.element) < run.count);
        Some((site.unwrap_or(&self.sites[0]).number, run.map(|run| run.thread + element - run.element)))
    }
}
