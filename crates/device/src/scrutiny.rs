//! Which launches run with no checks, at full speed, and what becomes of the record of unset values then.
//!
//! All that such a launch may have written counts as set, so it causes no false finding later. A shard of a
//! recording must miss none either. So it leaves one of another shard's launches unchecked only if the last of
//! that kernel and shape left everything set. The shard that has the launch sees whether that held again.

use std::collections::HashSet;

use engine::{Grid, Launch, Memory};
use protocol::KernelId;

/// A kernel with the extents of its grid and its blocks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape(KernelId, [u32; 6]);

impl Shape {
    pub fn of(kernel: KernelId, Launch { grid, block, .. }: &Launch) -> Shape {
        Shape(kernel, [grid.x, grid.y, grid.z, block.x, block.y, block.z])
    }
}

#[derive(Default)]
pub struct Scrutiny {
    /// Those whose last launch left nothing unset. `None` outside a shard.
    trusted: Option<HashSet<Shape>>,
    /// In a shard: the launches that are asked for now are over before its own begin.
    pub is_before_share: bool,
    /// A launch has left unset values where later shards take it to leave none.
    pub has_misled: bool,
}

impl Scrutiny {
    pub fn for_shard() -> Scrutiny {
        Scrutiny { trusted: Some(HashSet::new()), ..Scrutiny::default() }
    }

    pub fn trusts(&self, shape: Shape) -> bool {
        self.trusted.as_ref().is_some_and(|trusted| trusted.contains(&shape))
    }

    /// After each of a launch's turns. `was_trusted` is from when it was asked for.
    pub fn after_turn(&mut self, (shape, was_trusted): (Shape, bool), grid: &Grid, memory: &mut Memory) {
        let is_followed = grid.kernel().options.checks.unset;
        let written = |memory: &Memory| grid.launched().written_objects(memory);
        if memory.tracks_unset() && !is_followed {
            memory.count_as_set(written(memory));
        }
        let Some(trusted) = self.trusted.as_mut().filter(|_| grid.is_over()) else { return };
        if !is_followed || memory.partly_unset(written(memory)).is_empty() {
            trusted.insert(shape);
        } else {
            trusted.remove(&shape);
            self.has_misled |= was_trusted && !grid.launch().is_muted;
        }
    }
}
