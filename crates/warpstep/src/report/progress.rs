//! The line that shows, on a terminal, how far a long launch has come.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use engine::{Grid, Kernel};

use super::{output, printable};

/// A shorter launch shows nothing.
const PATIENCE: Duration = Duration::from_secs(2);
const REFRESH: Duration = Duration::from_millis(250);

/// For the launches of one process.
pub struct Progress(Arc<Mutex<Option<Launch>>>);

struct Launch {
    id: u64,
    kernel: Arc<Kernel>,
    started: Arc<AtomicU64>,
    blocks: u64,
    since: Instant,
    is_running: bool,
}

impl Progress {
    /// `None` unless stderr is a terminal. Call it from a thread that has the relayed signals blocked.
    pub fn start() -> Option<Progress> {
        if !output::is_screen() {
            return None;
        }
        let progress = Progress(Arc::default());
        let shared = Arc::downgrade(&progress.0);
        let draw = move || {
            while let Some(progress) = shared.upgrade().map(Progress) {
                let launch = progress.launch();
                if let Some(launch) =
                    launch.as_ref().filter(|it| it.is_running && it.since.elapsed() >= PATIENCE)
                {
                    output::show_status(&launch.describe());
                }
                drop(launch);
                thread::sleep(REFRESH);
            }
        };
        thread::Builder::new().spawn(draw).ok().map(|_| progress)
    }

    pub fn resume(&self, grid: &Grid) {
        let (mut current, launch) = (self.launch(), grid.launch());
        let since =
            current.take().filter(|last| last.id == launch.id).map_or_else(Instant::now, |last| last.since);
        *current = Some(Launch {
            id: launch.id,
            kernel: grid.kernel().clone(),
            started: grid.started_blocks(),
            blocks: launch.grid.count(),
            since,
            is_running: true,
        });
    }

    pub fn pause(&self) {
        if let Some(launch) = &mut *self.launch() {
            launch.is_running = false;
        }
        output::clear_status();
    }

    fn launch(&self) -> MutexGuard<'_, Option<Launch>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Launch {
    /// The name comes last, as a narrow terminal cuts the line.
    fn describe(&self) -> String {
        let name = printable(&check::abbreviate(&debuginfo::qualified_name(self.kernel.symbol())));
        let progress = share_done(self.started.load(Ordering::Relaxed), self.blocks, self.since.elapsed());
        format!("warpstep: {progress}, in {name}")
    }
}

/// The time left goes by the blocks so far. The first to start tell nothing of that.
fn share_done(started: u64, blocks: u64, elapsed: Duration) -> String {
    let share = started.min(blocks - 1) as f64 / blocks as f64;
    let done = format!("{}, {}% done", roughly(elapsed.as_secs_f64()), (100.0 * share) as u32);
    if share == 0.0 {
        return done;
    }
    format!("{done}, {} left", roughly((elapsed.as_secs_f64() * (1.0 / share - 1.0)).ceil()))
}

fn roughly(seconds: f64) -> String {
    match seconds {
        ..100.0 => format!("{} s", seconds as u64),
        ..6000.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_is_in_proportion_to_the_blocks_left() {
        let after = |started, blocks, seconds| share_done(started, blocks, Duration::from_secs(seconds));
        assert_eq!(after(250, 1000, 10), "10 s, 25% done, 30 s left");
        assert_eq!(after(10, 1000, 120), "2 min, 1% done, 3.3 h left");
        assert_eq!(after(0, 1, 5), "5 s, 0% done");
    }
}
