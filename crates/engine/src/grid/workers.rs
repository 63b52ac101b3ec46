//! The threads that run blocks.

use std::num::NonZeroUsize;
use std::sync::OnceLock;

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// The caller's thread is one of them. The others start when a launch first needs them.
pub struct Workers {
    jobs: usize,
    pool: OnceLock<Option<ThreadPool>>,
}

impl Workers {
    pub fn new(jobs: NonZeroUsize) -> Workers {
        Workers { jobs: jobs.get(), pool: OnceLock::new() }
    }

    pub(super) fn jobs(&self) -> usize {
        self.jobs
    }

    /// Calls `work(0, recruit)` on this thread. When it calls `recruit(n)`, `work` runs for 1 to
    /// `n - 1` on other threads too. Returns once all are done.
    pub(super) fn run(&self, blocks: u64, work: impl Fn(usize, &dyn Fn(usize)) + Sync) {
        // Where no thread can be started, the caller's does everything.
        let build = || ThreadPoolBuilder::new().num_threads(self.jobs - 1).build().ok();
        let pool = if self.jobs > 1 && blocks > 1 { self.pool.get_or_init(build).as_ref() } else { None };
        let Some(pool) = pool else { return work(0, &|_| {}) };
        let work = &work;
        pool.in_place_scope(|scope| {
            work(0, &|count| (1..count).for_each(|worker| scope.spawn(move |_| work(worker, &|_| {}))));
        });
    }
}
