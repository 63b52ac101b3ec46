//! A bit for each element of an object. It takes room only around those that are set.

use std::collections::BTreeMap;
use std::ops::Range;

use ir::LaneMask;
use roaring::RoaringBitmap;

const CHUNK_WORDS: usize = 128;
/// A chunk with more edges than this is converted as a bitmap, and not run by run.
const MOST_EDGES: u32 = 64;

#[derive(Clone)]
pub struct Bitmap {
    /// For each chunk, where it ends in `words`, or 0.
    directory: Vec<u32>,
    /// The chunks that are in `words`, in that order.
    chunks: Vec<usize>,
    words: Vec<u64>,
    /// Less than `CHUNK_WORDS` only if there is one chunk.
    chunk_words: usize,
    /// In place of all that, after `shrink`: each word that isn't 0, with its number.
    packed: Vec<(u64, u64)>,
}

/// Addresses, by their upper words.
pub type Addresses = BTreeMap<u32, RoaringBitmap>;

/// Each run of set bits.
#[inline(always)]
pub fn runs(mut bits: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let start = (bits != 0).then(|| bits.trailing_zeros())?;
        let end = start + (bits >> start).trailing_ones();
        bits &= u64::MAX.unbounded_shl(end);
        Some(start.into()..end.into())
    })
}

impl Bitmap {
    #[inline(never)]
    pub fn new(elements: u64) -> Bitmap {
        let words = elements.div_ceil(64) as usize;
        Bitmap {
            directory: vec![0; words.div_ceil(CHUNK_WORDS)],
            chunks: Vec::new(),
            words: Vec::new(),
            chunk_words: words.min(CHUNK_WORDS),
            packed: Vec::new(),
        }
    }

    /// The bits of the elements from `64 * word` on.
    #[inline(always)]
    pub fn word(&mut self, word: u64) -> &mut u64 {
        let (chunk, within) = (word as usize / CHUNK_WORDS, word as usize % CHUNK_WORDS);
        let end = match self.directory[chunk] {
            0 => self.add_chunk(chunk),
            end => end,
        };
        &mut self.words[end as usize - self.chunk_words + within]
    }

    /// Gives the lanes whose elements were not in it yet.
    #[inline(always)]
    pub fn insert_each(&mut self, lanes: LaneMask, element: impl Fn(usize) -> u64) -> LaneMask {
        let (mut rest, mut new) = (lanes.0, 0);
        loop {
            let (directory, words, chunk_words) =
                (&self.directory[..], &mut self.words[..], self.chunk_words);
            let chunk = loop {
                if rest == 0 {
                    return LaneMask(new);
                }
                let (lane, others) = (rest.trailing_zeros(), rest & (rest - 1));
                let element = element(lane as usize) as usize;
                let (chunk, within) = (element / 64 / CHUNK_WORDS, element / 64 % CHUNK_WORDS);
                let Some(start) = (directory[chunk] as usize).checked_sub(chunk_words) else { break chunk };
                let bits = &mut words[start + within];
                new |= ((!*bits >> (element % 64) & 1) as u32) << lane;
                (*bits, rest) = (*bits | 1 << (element % 64), others);
            };
            self.add_chunk(chunk);
        }
    }

    #[cold]
    fn add_chunk(&mut self, chunk: usize) -> u32 {
        self.chunks.push(chunk);
        self.words.resize(self.words.len() + self.chunk_words, 0);
        self.directory[chunk] = self.words.len() as u32;
        self.directory[chunk]
    }

    fn chunk(&self, chunk: usize) -> Option<&[u64]> {
        let end = *self.directory.get(chunk)? as usize;
        Some(&self.words[end.checked_sub(self.chunk_words)?..end])
    }

    /// For one that will get no more elements. A few bytes of a large object then take only a few to keep.
    pub fn shrink(&mut self) {
        let room = size_of_val(&self.words[..]) + size_of_val(&self.directory[..]);
        if self.words.iter().filter(|&&bits| bits != 0).count() * 2 * size_of::<(u64, u64)>() < room {
            let chunks = self.chunks.iter().zip(self.words.chunks(self.chunk_words));
            let words =
                chunks.flat_map(|(chunk, words)| ((chunk * CHUNK_WORDS) as u64..).zip(words.iter().copied()));
            let mut packed: Vec<_> = words.filter(|&(_, bits)| bits != 0).collect();
            packed.sort_unstable();
            *self = Bitmap { packed, ..Bitmap::new(0) };
        }
    }

    pub fn contains(&self, element: u64) -> bool {
        let word = (element / 64) as usize;
        let packed =
            || Some(&self.packed[self.packed.binary_search_by_key(&(element / 64), |it| it.0).ok()?].1);
        let bits =
            self.chunk(word / CHUNK_WORDS).and_then(|words| words.get(word % CHUNK_WORDS)).or_else(packed);
        bits.is_some_and(|bits| bits >> (element % 64) & 1 != 0)
    }

    /// Adds the bytes of its elements, which start at `origin` and have `1 << shift` each.
    pub fn add_to(&self, addresses: &mut Addresses, origin: u64, shift: u32) {
        let (mut chunks, mut open) = (self.chunks.clone(), 0..0);
        chunks.sort_unstable();
        for (chunk, words) in chunks.into_iter().filter_map(|chunk| Some((chunk, self.chunk(chunk)?))) {
            let (start, len) =
                (origin + ((64 * CHUNK_WORDS * chunk) << shift) as u64, (64 * words.len()) << shift);
            let bytes = words.iter().zip(0..).flat_map(|(&bits, word)| {
                runs(bits).map(move |run| (64 * word + run.start) << shift..(64 * word + run.end) << shift)
            });
            let mut extend = |range: Range<u64>| {
                if open.end != start + range.start {
                    add_range(addresses, std::mem::replace(&mut open, start + range.start..0));
                }
                open.end = start + range.end;
            };
            let edges = || words.iter().map(|bits| (bits ^ bits << 1).count_ones() & !1).sum::<u32>();
            if words.iter().all(|&bits| bits == u64::MAX) {
                extend(0..len as u64);
            } else if edges() <= MOST_EDGES || (start as u32).checked_add(len as u32).is_none() {
                bytes.for_each(extend);
            } else {
                let mut bits = vec![0u8; len / 8];
                bytes.flatten().for_each(|byte| bits[byte as usize / 8] |= 1 << (byte % 8));
                *addresses.entry((start >> 32) as u32).or_default() |=
                    RoaringBitmap::from_lsb0_bytes(start as u32, &bits);
            }
        }
        add_range(addresses, open);
        for &(word, bits) in &self.packed {
            let address = |bit: u64| origin + ((64 * word + bit) << shift);
            runs(bits).for_each(|run| add_range(addresses, address(run.start)..address(run.end)));
        }
    }
}

fn add_range(addresses: &mut Addresses, mut range: Range<u64>) {
    while !range.is_empty() {
        let last = (range.end - 1).min(range.start | u64::from(u32::MAX));
        addresses
            .entry((range.start >> 32) as u32)
            .or_default()
            .insert_range(range.start as u32..=last as u32);
        range.start = last + 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_and_strided_elements_become_their_bytes_across_an_upper_word() {
        let elements = (5..20_000u64).chain((30_000..60_000).step_by(3)).chain([99_999]);
        let mut bitmap = Bitmap::new(100_000);
        elements.clone().for_each(|element| *bitmap.word(element / 64) |= 1 << (element % 64));
        for origin in [1 << 40, (1 << 40) - 16 * 10_001] {
            let mut addresses = Addresses::new();
            bitmap.add_to(&mut addresses, origin, 2);
            let wanted = elements.clone().flat_map(|element| origin + 4 * element..origin + 4 * element + 4);
            assert!(roaring::RoaringTreemap::from_bitmaps(addresses).iter().eq(wanted));
        }
        let (mut sparse, mut addresses) = (Bitmap::new(1 << 20), Addresses::new());
        [900_000, 70].into_iter().for_each(|element| *sparse.word(element / 64) |= 1 << (element % 64));
        sparse.shrink();
        sparse.add_to(&mut addresses, 0, 0);
        assert!(sparse.words.is_empty() && sparse.contains(70) && !sparse.contains(71));
        assert!(addresses[&0].iter().eq([70, 900_000]));
        assert!(bitmap.contains(30_003) && !bitmap.contains(30_004) && !bitmap.contains(80_000));
    }
}
