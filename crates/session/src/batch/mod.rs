//! Runs, checks or records a program, or replays a recording, at full speed and to its end.

mod monitor;
mod runner;
mod watchdog;

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::Duration;

use engine::Mode;
use recording::Recording;

use crate::launcher::{Client, Ending, ProcessTree, signals};
use crate::{Error, Installation, Result, recordings};
pub use monitor::{Event, Monitor, Process, ProcessMonitor};
use runner::Runner;
use watchdog::Watchdog;

#[derive(Clone)]
pub struct Session {
    pub installation: &'static Installation,
    /// Its engine's mode and checks make this a run or a check. See [`crate::isa::engine_options`].
    pub device: device::Config,
    /// How many threads run each process's kernels.
    pub jobs: NonZeroUsize,
    /// How long one launch may run.
    pub timeout: Option<Duration>,
    /// Whether signals to this process are passed on to the program. They then stay blocked here, so
    /// [`Session::run`] must come before any thread is started.
    pub relays_signals: bool,
}

/// Part `index` of `count` of a recording's launches, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub const WHOLE: Shard = Shard { index: 1, count: 1 };

    /// Shards are runs of launches, as even as can be. The first has 0 too, for the calls before any launch.
    pub fn launches(self, total: u64) -> RangeInclusive<u64> {
        let end = |index: u32| (u128::from(total) * u128::from(index)).div_ceil(self.count.into()) as u64;
        end(self.index - 1) + u64::from(self.index > 1)..=end(self.index)
    }
}

impl Session {
    /// Runs the command, and waits for it and for every device that its processes have used.
    pub fn run(&self, mut command: Command, monitor: Arc<dyn Monitor>) -> Result<Ending> {
        if self.device.leak_check {
            // Numba puts frees off, and never makes the last few.
            command.env("NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT", "0");
        }
        if self.device.settings.debug {
            command.env(protocol::DEBUG_INFO_VARIABLE, "1");
        }
        crate::environment::describe(&self.device, &mut command);
        let held = self.relays_signals.then(|| signals::Held::new(&mut command));
        let (session, shared) = (self.clone(), monitor.clone());
        let tree = ProcessTree::start(self.installation, command, move |it| session.serve(it, &*shared))?;
        let _relay = held.map(|held| held.relay(&tree));
        monitor.started();
        tree.wait()
    }

    fn serve(&self, Client { stream, pid, interrupt }: Client, monitor: &dyn Monitor) {
        let is_checked = monitor.checks(pid);
        let watcher = monitor.watch(if is_checked { Process::Checked(pid) } else { Process::Unchecked });
        let mut runner = self.runner(watcher, interrupt, self.timeout);
        if is_checked {
            let recorder = monitor.archive().map(|it| device::Recorder::new(it, debugger::host_code));
            device::serve_recorded(stream, &self.device, &mut runner, recorder);
        } else {
            device::serve(stream, &self.unchecked_device(), &mut runner);
        }
        runner.finish();
    }

    fn unchecked_device(&self) -> device::Config {
        let checks = self.device.engine.checks.none();
        let engine = engine::Options { mode: Mode::Run, checks, ..self.device.engine };
        device::Config { engine, leak_check: false, leftovers: Default::default(), ..self.device.clone() }
    }

    /// The first entry of a recording of this session.
    pub fn recording_start(&self, program: &Path) -> recording::Start {
        let settings = &self.device.settings;
        recording::Start {
            warpstep: env!("CARGO_PKG_VERSION").to_owned(),
            program: program.file_name().unwrap_or_default().to_string_lossy().into(),
            capability: settings.architecture.capability,
            devices: settings.devices,
            memory_bytes: settings.memory_bytes,
            ends_only: settings.ends_only,
            seed: self.device.engine.checks.seed,
            revision: 2,
            timeout_ms: self.timeout.map(|limit| limit.as_millis().max(1) as u64),
        }
    }

    /// Takes a recording from [`recordings::prepare`]. The result is `None` if that is cut off.
    pub fn replay(
        &self,
        recording: &Recording,
        shard: Shard,
        monitor: &dyn Monitor,
    ) -> Result<Option<Ending>> {
        let settings = device::recorded_settings(&recording.start);
        let config = device::Config { settings, ..self.device.clone() };
        let (config, share) =
            (recordings::device_for(recording, config), shard.launches(recording.launches()));
        monitor.started();
        let play = || {
            for process in &recording.processes {
                let recorded_limit = recording.start.timeout_ms.filter(|_| process.has_timed_out);
                let limit = self.timeout.or(recorded_limit.map(Duration::from_millis));
                let mut runner = self.runner(monitor.watch(Process::Replayed), Arc::default(), limit);
                runner.endless_turn = process.endless_turn.filter(|_| limit.is_none());
                device::replay(recording, process, share.clone(), &config, &mut runner);
                runner.finish();
            }
        };
        let device = thread::Builder::new().name("device".to_owned()).stack_size(device::STACK_BYTES);
        thread::scope(|scope| device.spawn_scoped(scope, play).map(drop))
            .map_err(Error::system("start the replay"))?;
        Ok(recording.ending.map(Ending::from))
    }

    fn runner<'a>(
        &self,
        monitor: Box<dyn ProcessMonitor + 'a>,
        interrupt: Arc<AtomicBool>,
        limit: Option<Duration>,
    ) -> Runner<'a> {
        let watchdog = limit.map(|limit| Watchdog::start(limit, interrupt.clone(), self.installation.abort));
        Runner::new(monitor, self.jobs, interrupt, watchdog)
    }
}
