//! The hints that managed memory has been given.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    ReadMostly,
    Preferred,
    /// By a device's ordinal, or the host's.
    AccessedBy(i32),
    Prefetched,
}

/// `None` takes earlier ones back.
pub struct Hint {
    pub pages: Range<u64>,
    pub topic: Topic,
    pub location: Option<(u32, i32)>,
}

/// Each allocation's hints, the oldest first.
#[derive(Default)]
pub struct Advice(pub BTreeMap<u64, Vec<Hint>>);

impl Advice {
    pub fn forget(&mut self, base: u64) {
        self.0.remove(&base);
    }

    /// The location that all the pages have for a topic, if they agree.
    pub fn common(&self, (base, pages): &(u64, Range<u64>), topic: Topic) -> Option<(u32, i32)> {
        let hints = || self.0.get(base).into_iter().flatten().filter(|hint| hint.topic == topic);
        let at = |address: u64| hints().rfind(|hint| hint.pages.contains(&address))?.location;
        let mut cuts =
            hints().flat_map(|hint| [hint.pages.start, hint.pages.end]).filter(|cut| pages.contains(cut));
        at(pages.start).filter(|&first| cuts.all(|cut| at(cut) == Some(first)))
    }
}
