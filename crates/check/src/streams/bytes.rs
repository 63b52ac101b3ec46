//! Sets of addresses. Most are one range, which takes no memory and no time to compare.

use std::borrow::Cow;
use std::ops::Range;

use roaring::RoaringTreemap;

#[derive(Debug, Clone)]
pub enum Bytes {
    Dense(Range<u64>),
    Sparse(RoaringTreemap),
}

pub(super) fn overlap(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// Neither is empty.
pub(super) fn hull(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.min(other.start)..one.end.max(other.end)
}

impl Default for Bytes {
    fn default() -> Bytes {
        Bytes::Dense(0..0)
    }
}

impl From<RoaringTreemap> for Bytes {
    fn from(set: RoaringTreemap) -> Bytes {
        let (len, sparse) = (set.len(), Bytes::Sparse(set));
        let hull = sparse.hull();
        if hull.end - hull.start == len { Bytes::Dense(hull) } else { sparse }
    }
}

impl FromIterator<Range<u64>> for Bytes {
    fn from_iter<Ranges: IntoIterator<Item = Range<u64>>>(ranges: Ranges) -> Bytes {
        let mut bytes = Bytes::default();
        ranges.into_iter().for_each(|range| bytes.add(&Bytes::Dense(range)));
        bytes
    }
}

impl Bytes {
    pub fn is_empty(&self) -> bool {
        match self {
            Bytes::Dense(range) => range.is_empty(),
            Bytes::Sparse(set) => set.is_empty(),
        }
    }

    /// From the first to the last.
    pub fn hull(&self) -> Range<u64> {
        match self {
            Bytes::Dense(range) => range.clone(),
            Bytes::Sparse(set) => set.min().zip(set.max()).map_or(0..0, |(first, last)| first..last + 1),
        }
    }

    /// In order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let (dense, sparse) = match self {
            Bytes::Dense(range) => (Some(range.clone()).filter(|range| !range.is_empty()), None),
            Bytes::Sparse(set) => (None, Some(set.bitmaps())),
        };
        dense.into_iter().chain(sparse.into_iter().flatten().flat_map(|(high, bitmap)| {
            let (base, mut values) = (u64::from(high) << 32, bitmap.iter());
            std::iter::from_fn(move || values.next_range())
                .map(move |run| base + u64::from(*run.start())..base + u64::from(*run.end()) + 1)
        }))
    }

    pub fn meets(&self, range: &Range<u64>) -> bool {
        match self {
            Bytes::Dense(own) => !overlap(own, range).is_empty(),
            Bytes::Sparse(set) => !range.is_empty() && set.range_cardinality(range.clone()) > 0,
        }
    }

    pub(super) fn covers(&self, other: &Bytes) -> bool {
        match (self, other) {
            (Bytes::Dense(own), _) => overlap(own, &other.hull()) == other.hull(),
            (Bytes::Sparse(own), Bytes::Dense(other)) => own.contains_range(other.clone()),
            (Bytes::Sparse(own), Bytes::Sparse(other)) => own.is_superset(other),
        }
    }

    /// It holds at least those that lie `within`.
    fn as_set(&self, within: &Range<u64>) -> Cow<'_, RoaringTreemap> {
        match self {
            Bytes::Dense(range) => {
                let mut set = RoaringTreemap::new();
                set.insert_range(overlap(range, within));
                Cow::Owned(set)
            }
            Bytes::Sparse(set) => Cow::Borrowed(set),
        }
    }

    fn make_sparse(&mut self, change: impl FnOnce(&mut RoaringTreemap)) {
        if let Bytes::Dense(range) = self {
            let range = range.clone();
            *self = Bytes::Sparse(self.as_set(&range).into_owned());
        }
        if let Bytes::Sparse(set) = self {
            change(set)
        }
    }

    /// Its time goes by the size of `self`, however large the other is.
    pub(super) fn common(&self, other: &Bytes) -> Bytes {
        let both = overlap(&self.hull(), &other.hull());
        match (self, other) {
            _ if both.is_empty() => Bytes::default(),
            (Bytes::Dense(_), Bytes::Dense(_)) => Bytes::Dense(both),
            _ => Bytes::from(self.as_set(&both).into_owned() & &*other.as_set(&both)),
        }
    }

    pub(super) fn add(&mut self, other: &Bytes) {
        match (&mut *self, other) {
            _ if other.is_empty() => {}
            (own, _) if own.is_empty() => own.clone_from(other),
            (Bytes::Dense(own), Bytes::Dense(other)) if own.start <= other.end && other.start <= own.end => {
                *own = hull(own, other)
            }
            (own @ Bytes::Dense(_), _) if own.covers(other) => {}
            (own, Bytes::Dense(other)) => own.make_sparse(|set| _ = set.insert_range(other.clone())),
            (own, Bytes::Sparse(other)) => own.make_sparse(|set| *set |= other),
        }
    }

    pub(super) fn remove(&mut self, other: &Bytes) {
        let both = overlap(&self.hull(), &other.hull());
        match (&mut *self, other) {
            _ if both.is_empty() => {}
            (Bytes::Dense(own), Bytes::Dense(_)) if both.start == own.start => own.start = both.end,
            (Bytes::Dense(own), Bytes::Dense(_)) if both.end == own.end => own.end = both.start,
            (own, Bytes::Dense(_)) => own.make_sparse(|set| _ = set.remove_range(both)),
            // Roaring would go through all of the other's runs.
            (own, Bytes::Sparse(other)) => own.make_sparse(|set| *set -= set.clone() & other),
        }
    }

    pub(super) fn shifted(&self, distance: u64) -> Bytes {
        self.ranges().map(|it| it.start.wrapping_add(distance)..it.end.wrapping_add(distance)).collect()
    }
}
