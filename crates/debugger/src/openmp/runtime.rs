//! Threads, parallel regions, tasks and ICVs, on the side that the selected frame is on.

use engine::{Model, WARP_SIZE};
use object::{Object, ObjectSymbol};
use ompd::abi::{Rc, Scope};

use super::callbacks::Owner;
use super::client::{Answer, Icv, Icvs, Region, Space, Task, Thread};
use super::targets::{Device, Process, in_image};
use crate::host::{Host, code_of};
use crate::{Error, Inspector, Result, SourceLine};

/// Nobody reads a longer line of tasks, and a corrupt one may have no end.
const MOST_TASKS: usize = 1000;

/// What runs an OpenMP thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worker {
    Host { lwp: i32 },
    Warp { block: u64, warp: u32 },
}

#[derive(Debug, Clone)]
pub struct OpenMpThread {
    pub worker: Worker,
    pub is_current: bool,
    pub team: u32,
    /// Its number in each enclosing region, outermost first. `None` if it is in no team just now.
    pub numbers: Option<Vec<i32>>,
    /// As the standard names it, without `ompt_state_`.
    pub state: String,
    /// The innermost function of the user's own, if it is in one.
    pub place: Option<(String, Option<SourceLine>)>,
}

#[derive(Debug, Clone)]
pub struct OpenMpRegion {
    pub level: i64,
    pub active_level: i64,
    /// The number of the current thread, or of its ancestor.
    pub number: i32,
    /// `None` for one that has yet to start.
    pub members: Vec<Option<Worker>>,
}

#[derive(Debug, Clone)]
pub struct OpenMpTask {
    pub is_implicit: bool,
    pub is_final: bool,
    pub level: i64,
    /// If libgomp has kept it, with the line that it starts on.
    pub function: Option<(String, Option<SourceLine>)>,
}

#[derive(Debug, Clone)]
pub struct OpenMpIcv {
    pub name: String,
    pub scope: &'static str,
    /// `None` if libgomp doesn't show it.
    pub value: Option<String>,
}

pub(super) fn explain(rc: Rc) -> Error {
    Error::new(match rc {
        Rc::UNAVAILABLE => "This thread is in no OpenMP team just now.",
        Rc::INCOMPATIBLE => {
            "This libgomp is not one that warpstep knows: GCC 12 to 16 on x86-64, and GCC 12 on the device."
        }
        Rc::UNSUPPORTED => "OpenMP's host threads can be found only with glibc 2.34 or later.",
        _ => {
            "libgomp's data makes no sense just now. A team may be starting or ending, or the data is corrupt."
        }
    })
}

/// One look at the program through the library.
pub(super) struct Runtime<'a> {
    pub space: &'a Space<'a>,
    device: Option<Device<'a>>,
    process: i32,
    pub current: Worker,
    icvs: Vec<Icv>,
}

impl<'a> Runtime<'a> {
    pub fn icv(&self, owner: Icvs, name: &str) -> Answer<i64> {
        owner.number(self.icvs.iter().find(|icv| icv.name == name).ok_or(Rc::ERROR)?)
    }

    pub fn thread(&self, worker: Worker) -> Answer<Thread<'a>> {
        match worker {
            Worker::Host { lwp } => self.space.host_thread(lwp),
            Worker::Warp { block, warp } => {
                self.space.device_thread(&self.device.ok_or(Rc::ERROR)?.id(block, warp))
            }
        }
    }

    pub fn worker(&self, thread: &Thread) -> Answer<Worker> {
        match self.device {
            Some(_) => {
                thread.coordinates().map(|id| Worker::Warp { block: id.block[0], warp: id.thread[1] as u32 })
            }
            None => thread.lwp().map(|lwp| Worker::Host { lwp }),
        }
    }

    fn workers(&self) -> Vec<Worker> {
        let mut workers: Vec<Worker> = match self.device {
            Some(Device { loan, focus }) => {
                let warps = |block| (0..focus.block_extent.y).map(move |warp| Worker::Warp { block, warp });
                loan.grid.resident_blocks().into_iter().flat_map(warps).collect()
            }
            None => crate::host::threads_of(self.process).map(|lwp| Worker::Host { lwp }).collect(),
        };
        workers.sort_unstable();
        workers
    }

    /// Each region around a thread, innermost first, with the number that it or its ancestor has there.
    fn nest(&self, thread: &Thread<'a>) -> Answer<Vec<(Region<'a>, i32)>> {
        let mut nest = vec![(thread.region()?, self.icv(thread.scope(), "thread-num-var")? as i32)];
        while let Some((inner, _)) = nest.last()
            && self.icv(inner.scope(), "levels-var")? > 0
        {
            let (primary, outer) = (inner.thread(0)?, inner.enclosing()?);
            let mut numbers = 0..self.icv(outer.scope(), "team-size-var")? as i32;
            let number = numbers.find(|&number| outer.thread(number).is_ok_and(|other| other.is(&primary)));
            nest.push((outer, number.ok_or(Rc::UNAVAILABLE)?));
        }
        Ok(nest)
    }

    /// `None` for a thread that has nothing to do with OpenMP.
    fn describe(&self, worker: Worker, states: &[(i64, String)]) -> Answer<Option<OpenMpThread>> {
        let thread = match self.thread(worker) {
            Err(Rc::UNAVAILABLE) => return Ok(None),
            thread => thread?,
        };
        let state = states.iter().find(|(state, _)| thread.state() == Ok(*state));
        let numbers =
            |nest: Vec<(Region, i32)>| nest.iter().rev().skip(1).map(|(_, number)| *number).collect();
        Ok(Some(OpenMpThread {
            worker,
            is_current: worker == self.current,
            team: self.icv(thread.scope(), "team-num-var")? as u32,
            numbers: self.nest(&thread).ok().map(numbers),
            state: state.map_or("undefined", |(_, name)| name.trim_start_matches("ompt_state_")).to_owned(),
            place: None,
        }))
    }

    fn function_at(&self, address: u64) -> Option<(String, Option<SourceLine>)> {
        if let Some(Device { loan, .. }) = self.device {
            let program = loan.grid.kernel().program();
            let modules = program.all_debug_info().iter().map(|info| info.module()).enumerate();
            let mut all =
                modules.flat_map(|(module, it)| (0..it.functions().len()).map(move |index| (module, index)));
            let (module, index) =
                all.find(|&(module, index)| program.code_address(module, index).0 == address)?;
            let line = program.construct(module, index).map(|at| SourceLine { file: at.file, line: at.line });
            return Some((
                debuginfo::qualified_name(&program.debug_info(module).module().functions()[index].name),
                line,
            ));
        }
        let (range, path) = code_of(self.process).into_iter().find(|(range, _)| range.contains(&address))?;
        in_image(&path, range.start, |elf, bias| {
            let own = address.wrapping_sub(bias);
            let name = elf.symbols().find(|symbol| symbol.address() == own).and_then(|it| it.name().ok());
            let line = addr2line::Loader::new(debugfile::or_itself(&path)).ok().and_then(|lines| {
                let at = lines.find_location(own).ok()??;
                Some(SourceLine { file: at.file?.to_owned(), line: at.line? })
            });
            Some((name.map_or_else(|| format!("{address:#x}"), debuginfo::qualified_name), line))
        })
    }

    fn describe_task(&self, task: &Task) -> Answer<OpenMpTask> {
        Ok(OpenMpTask {
            is_implicit: self.icv(task.scope(), "implicit-task-var")? != 0,
            is_final: self.icv(task.scope(), "final-task-var")? != 0,
            level: self.icv(task.region()?.scope(), "levels-var")?,
            function: task.function().ok().and_then(|address| self.function_at(address)),
        })
    }
}

/// Looks at a stopped OpenMP program, on the host and on the device.
pub struct OpenMp<'a> {
    pub(crate) host: &'a mut Host,
    pub(crate) device: Inspector<'a>,
    pub(crate) is_running: bool,
    pub(crate) is_recorded: bool,
    /// The process that made the last launch.
    pub(crate) last_launcher: Option<i32>,
}

impl OpenMp<'_> {
    fn require_run(&self) -> Result<()> {
        if self.is_running { Ok(()) } else { Err(Error::NotRunning) }
    }

    /// The process that the stop is in.
    pub(super) fn process(&self) -> Result<i32> {
        if self.is_recorded {
            return Err(Error::new(
                "That needs libgomp's state on the host, which a recording doesn't have.",
            ));
        }
        self.require_run()?;
        let lender = self.device.loan.filter(|_| self.device.focus().is_some()).map(|loan| loan.process);
        lender.or(self.host.process()).or(self.last_launcher).ok_or_else(|| {
            Error::new(
                "Without a host debugger, OpenMP can be looked at only once a target region has started.",
            )
        })
    }

    pub(super) fn in_runtime<T>(
        &mut self,
        on_host: bool,
        look: impl FnOnce(&Runtime) -> Answer<T>,
    ) -> Result<T> {
        self.require_run()?;
        // That also stops all the process's threads.
        let lwp = if on_host && self.host.is_debugged() {
            Some(self.host.stopped_thread(self.device.code)?)
        } else {
            None
        };
        let process = self.process()?;
        let device = self
            .device
            .loan
            .zip(self.device.focus())
            .filter(|_| !on_host)
            .map(|(loan, focus)| Device { loan, focus });
        match device.map(|device| device.loan.grid.kernel().model()) {
            Some(Some(Model::OpenAcc)) => return Err(Error::new("This kernel is OpenACC's, not OpenMP's.")),
            Some(None) => return Err(Error::new("This kernel is not an OpenMP target region.")),
            _ => {}
        }
        let current = match device {
            Some(Device { focus, .. }) => {
                Worker::Warp { block: focus.thread.block.x.into(), warp: focus.warp }
            }
            None => Worker::Host { lwp: lwp.unwrap_or(process) },
        };
        let host: Owner = Box::new(Process::open(process)?);
        let owner = device.map(|device| (Box::new(device) as Owner, device.focus.device.into()));
        let answer = Space::of_process(&host).and_then(|host| {
            let own = owner.as_ref().map(|(owner, ordinal)| host.device(owner, *ordinal)).transpose()?;
            let space = own.as_ref().unwrap_or(&host);
            look(&Runtime { space, device, process, current, icvs: space.icvs()? })
        });
        answer.map_err(explain)
    }

    fn in_selected_runtime<T>(&mut self, look: impl FnOnce(&Runtime) -> Answer<T>) -> Result<T> {
        let has_focus = self.device.focus().is_some();
        self.in_runtime(!has_focus || self.host.selected_frame(has_focus).is_some(), look)
    }

    /// In order of their teams and numbers. On the device those are the threads of the teams that are running.
    pub fn threads(&mut self) -> Result<Vec<OpenMpThread>> {
        let mut threads = self.in_selected_runtime(|runtime| {
            let states = runtime.space.states()?;
            let all = runtime.workers().into_iter().map(|worker| runtime.describe(worker, &states));
            all.filter_map(Result::transpose).collect::<Answer<Vec<_>>>()
        })?;
        for thread in &mut threads {
            thread.place = match thread.worker {
                Worker::Host { lwp } => self.host.place_of(lwp).map(|frame| (frame.function, frame.source)),
                Worker::Warp { block, warp } => {
                    let survey = self.device.survey()?;
                    let place = survey.whereabouts(&survey.standing(block, u64::from(warp * WARP_SIZE)));
                    let place = place.filter(|place| place.source.is_some());
                    place.map(|place| (debuginfo::qualified_name(&place.symbol), place.source))
                }
            };
        }
        threads.sort_by_key(|thread| (thread.team, thread.numbers.is_none(), thread.numbers.clone()));
        Ok(threads)
    }

    /// Those around the current thread, innermost first.
    pub fn regions(&mut self) -> Result<Vec<OpenMpRegion>> {
        self.in_selected_runtime(|runtime| {
            let describe = |(region, number): (Region, i32)| {
                let member = |number| region.thread(number).and_then(|thread| runtime.worker(&thread)).ok();
                Ok(OpenMpRegion {
                    level: runtime.icv(region.scope(), "levels-var")?,
                    active_level: runtime.icv(region.scope(), "active-levels-var")?,
                    number,
                    members: (0..runtime.icv(region.scope(), "team-size-var")? as i32).map(member).collect(),
                })
            };
            runtime.nest(&runtime.thread(runtime.current)?)?.into_iter().map(describe).collect()
        })
    }

    /// The current thread's task, then the one that generated it, and so on while they last.
    pub fn tasks(&mut self) -> Result<Vec<OpenMpTask>> {
        self.in_selected_runtime(|runtime| {
            let first = runtime.thread(runtime.current)?.task()?;
            let tasks = std::iter::successors(Some(first), |task| task.generating().ok());
            tasks.take(MOST_TASKS).map(|task| runtime.describe_task(&task)).collect()
        })
    }

    /// As the current thread has them.
    pub fn icvs(&mut self) -> Result<Vec<OpenMpIcv>> {
        self.in_selected_runtime(|runtime| {
            let thread = runtime.thread(runtime.current)?;
            let (region, task) = (thread.region()?, thread.task()?);
            let describe = |icv: &Icv| {
                let (scope, owner) = match icv.scope {
                    Scope::THREAD => ("thread", thread.scope()),
                    Scope::PARALLEL => ("parallel", region.scope()),
                    Scope::TASK => ("task", task.scope()),
                    _ => ("device", runtime.space.scope()),
                };
                OpenMpIcv { name: icv.name.clone(), scope, value: owner.text(icv).ok() }
            };
            // The others are older names for the same.
            Ok(runtime.icvs.iter().filter(|icv| !icv.name.starts_with("ompd-")).map(describe).collect())
        })
    }
}
