//! The pages of large managed and pinned allocations that nothing has touched, and that are therefore unset.
//!
//! They are holes in the shared file, so they cost nothing. The device looks for new data before each command.

use std::ops::Range;

use crate::arena::Arena;

/// Each costs a system call for each command. Beyond so many, the smallest count as touched.
const MOST_HOLES: usize = 32;

struct Large {
    base: u64,
    /// In the arena's file.
    offset: u64,
    /// These count from its start.
    holes: Vec<Range<u64>>,
    is_new: bool,
}

#[derive(Default)]
pub struct Untouched(Vec<Large>);

impl Untouched {
    pub fn add(&mut self, base: u64, offset: u64, hole: Range<u64>) {
        self.0.push(Large { base, offset, holes: vec![hole], is_new: true });
    }

    pub fn remove(&mut self, base: u64) {
        self.0.retain(|it| it.base != base);
    }

    /// The objects whose holes have changed, with those that are left. If it `gives_up`, none are.
    pub fn changes(&mut self, arena: &Arena, gives_up: impl FnOnce() -> bool) -> Vec<(u64, Vec<Range<u64>>)> {
        let (mut changes, gives_up) = (Vec::new(), !self.0.is_empty() && gives_up());
        for Large { base, offset, holes, is_new } in &mut self.0 {
            let mut left = Vec::new();
            for &Range { mut start, end } in holes.iter().filter(|_| !gives_up) {
                for data in arena.touched(*offset + start..*offset + end) {
                    left.push(start..data.start - *offset);
                    start = data.end - *offset;
                }
                left.push(start..end);
            }
            left.retain(|hole| !hole.is_empty());
            left.sort_by_key(|hole| u64::MAX - (hole.end - hole.start));
            left.truncate(MOST_HOLES);
            left.sort_by_key(|hole| hole.start);
            if std::mem::take(is_new) || left != *holes {
                holes.clone_from(&left);
                changes.push((*base, left));
            }
        }
        self.0.retain(|it| !it.holes.is_empty());
        changes
    }
}
