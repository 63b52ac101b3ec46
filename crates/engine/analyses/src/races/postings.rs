//! What blocks tell each other with relaxed flags, as in a scan with decoupled look-back. `compaction` has the rules.
//!
//! Most launches never ask, so this only lists who has read which flag. Clocks are made when there is a race.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use ir::code::{Code, Step};
use ir::operation::AtomicOp;
use ir::{Kind, Role, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::races::knowledge::Knowledge;
use crate::races::ordering::block_key;

pub(super) type PostId = u32;

pub(crate) fn may_look_back(code: &Code) -> bool {
    let polls = |step: &Step| match step.kind {
        Kind::Atomic(_, AtomicOp::CompareExchange) => false,
        Kind::Load(it) | Kind::Atomic(it, _) => {
            it.space != Space::Shared
                && step.out_count > 0
                && (it.strong && it.role >= Role::Flag || it.is_uncached)
        }
        _ => false,
    };
    code.steps.iter().any(polls) && code.steps.iter().any(|step| matches!(step.kind, Kind::Barrier { .. }))
}

/// A strong write, with the time of its block's last barrier, and the posts that it comes after.
struct Post {
    block: u64,
    floor: u32,
    after: Box<[PostId]>,
}

#[derive(Default)]
pub(super) struct Posts {
    all: Vec<Post>,
    /// Those of the first ones.
    clocks: Vec<Knowledge>,
    /// By word.
    pub latest: FxHashMap<u64, PostId>,
}

/// A launch's.
#[derive(Default)]
pub struct Postings {
    pub(super) posts: Mutex<Posts>,
    /// For each 128 bytes, a bit for those whose last store left them as they were.
    pub(super) kept: Mutex<FxHashMap<u64, u128>>,
    pub(super) has_kept: AtomicBool,
}

/// The posts that a block has read.
#[derive(Default)]
pub struct Heard {
    all: FxHashSet<PostId>,
    /// Those that its own last post lacks, and those that `clock` lacks.
    unposted: Vec<PostId>,
    unjoined: Vec<PostId>,
    clock: Knowledge,
    /// With its floor.
    own: Option<(PostId, u32)>,
    /// The warp and the step of a store that has been noted, and that the checks will see again.
    pub(crate) noted: Option<(u32, u32)>,
    /// The last site that was asked about, and the answer.
    pub(super) asked: Option<(u32, [bool; 2])>,
}

impl Posts {
    pub fn add(&mut self, block: u64, floor: u32, after: Box<[PostId]>) -> PostId {
        self.all.push(Post { block, floor, after });
        self.all.len() as PostId - 1
    }

    fn clock(&mut self, id: PostId) -> &Knowledge {
        while self.clocks.len() <= id as usize {
            let (Post { block, floor, after }, mut clock) =
                (&self.all[self.clocks.len()], Knowledge::default());
            after.iter().for_each(|&earlier| clock.join(&self.clocks[earlier as usize]));
            clock.learn(block_key(*block), *floor);
            self.clocks.push(clock);
        }
        &self.clocks[id as usize]
    }
}

impl Heard {
    pub(super) fn hear(&mut self, id: PostId) {
        if self.all.insert(id) {
            self.unposted.push(id);
            self.unjoined.push(id);
        }
    }

    /// What the block's next flag says.
    pub(super) fn post(&mut self, posts: &mut Posts, block: u64, floor: u32) -> PostId {
        let id = match self.own {
            Some((id, then)) if then == floor && self.unposted.is_empty() => id,
            own => posts.add(block, floor, self.unposted.drain(..).chain(own.map(|it| it.0)).collect()),
        };
        self.own = Some((id, floor));
        id
    }

    /// The barriers that came before the flags.
    pub(super) fn clock(&mut self, postings: &Postings) -> &Knowledge {
        if !self.unjoined.is_empty() {
            let mut posts = memory::lock(&postings.posts);
            self.unjoined.drain(..).for_each(|id| self.clock.join(posts.clock(id)));
        }
        &self.clock
    }
}
