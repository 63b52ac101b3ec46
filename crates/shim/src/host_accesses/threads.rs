//! What the handlers keep for each thread. Thread-local storage may itself lie on a guarded page.

use std::ops::Range;

use super::addresses::around;

const MOST_THREADS: usize = 2048;
/// A thread's frames, and a signal's, are taken to stay this near to where they last were.
pub const NEAR_STACK: u64 = 256 << 10;

/// A few ranges of addresses. One too many makes it cover all.
#[derive(Clone, Copy)]
pub struct Ranges {
    ends: [(u64, u64); 8],
    len: usize,
}

impl Ranges {
    pub const NONE: Ranges = Ranges { ends: [(0, 0); _], len: 0 };

    pub fn add(&mut self, Range { start, end }: Range<u64>) {
        if self.len == self.ends.len() {
            (self.ends[0], self.len) = ((0, u64::MAX), 1);
        } else if start < end {
            self.ends[self.len] = (start, end);
            self.len += 1;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.ends[..self.len].iter().map(|&(start, end)| start..end)
    }
}

#[derive(Clone, Copy)]
pub struct Thread {
    id: i32,
    /// Those of our signals that the program thinks it has blocked.
    pub blocked: u64,
    /// What its latest system call may use.
    pub in_call: Ranges,
    /// The pages that are open for its next instruction.
    pub stepped: Ranges,
    /// An address in its stack, or 0.
    pub stack: u64,
    /// Whether all its signals go to a stack of their own.
    pub has_signal_stack: bool,
    /// The address of its control block, which the kernel writes to at any time, or 0.
    pub control_block: u64,
    /// Whether it is in one of our handlers.
    pub is_busy: bool,
    /// The table's version when it last tried an access again.
    pub retried: u64,
}

const NEW: Thread = Thread {
    id: 0,
    blocked: 0,
    in_call: Ranges::NONE,
    stepped: Ranges::NONE,
    stack: 0,
    has_signal_stack: false,
    control_block: 0,
    is_busy: false,
    retried: 0,
};

pub struct Threads {
    all: [Thread; MOST_THREADS],
    len: usize,
}

impl Threads {
    pub const fn new() -> Threads {
        Threads { all: [NEW; _], len: 0 }
    }

    /// If there are too many, it takes the place of another.
    pub fn of(&mut self, id: i32) -> &mut Thread {
        let index = self.all[..self.len].iter().position(|thread| thread.id == id).unwrap_or_else(|| {
            self.len = MOST_THREADS.min(self.len + 1);
            self.all[self.len - 1] = Thread { id, ..NEW };
            self.len - 1
        });
        &mut self.all[index]
    }

    pub fn remove(&mut self, id: i32) {
        if let Some(index) = self.all[..self.len].iter().position(|thread| thread.id == id) {
            self.len -= 1;
            self.all.swap(index, self.len);
        }
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn stepped(&self) -> impl Iterator<Item = Range<u64>> {
        self.all[..self.len].iter().flat_map(|thread| thread.stepped.iter())
    }

    /// What the kernel may use on the threads' behalf.
    pub fn needed(&self) -> impl Iterator<Item = Range<u64>> {
        self.all[..self.len].iter().flat_map(|thread| {
            let stack = (!thread.has_signal_stack).then(|| around(thread.stack, NEAR_STACK));
            thread.in_call.iter().chain(stack).chain([around(thread.control_block, 4096)])
        })
    }
}
