//! `info omp`, and `omp`, which shows or moves the focus by OpenMP's coordinates.

use anyhow::{Context, Result, bail};
use debugger::{OpenMpMapping, OpenMpThread, SourceLine, Spans, Worker};
use engine::{BlockState, Model, Seat, ThreadId};

use super::commands::expand;
use super::console::show;
use super::table::{numbers, show_table};
use super::{Prompt, parse_number};

pub const TOPICS: [&str; 5] = ["threads", "parallel", "tasks", "icvs", "maps"];
pub const AXES: [&str; 3] = ["team", "thread", "lane"];

/// `team 1, thread 3`
pub fn coordinates(seat: Seat) -> String {
    let [lane, thread, team] = seat.model.levels();
    let lane = seat.lane.map(|number| format!(", {lane} {number}")).unwrap_or_default();
    format!("{team} {}, {thread} {}{lane}", seat.team, seat.thread)
}

/// `1.2` for thread 2 of the team that thread 1 has started.
fn thread_name(thread: &OpenMpThread) -> String {
    match thread.numbers.as_deref() {
        None => "-".to_owned(),
        Some([]) => "0".to_owned(),
        Some(numbers) => numbers.iter().map(i32::to_string).collect::<Vec<_>>().join("."),
    }
}

fn worker_name(worker: Worker) -> String {
    match worker {
        Worker::Host { lwp } => format!("LWP {lwp}"),
        Worker::Warp { block, warp } => format!("block {block}, warp {warp}"),
    }
}

fn member_names(members: &[Option<Worker>]) -> String {
    let own = |member: &Option<Worker>| match *member {
        Some(Worker::Host { lwp }) => lwp.to_string(),
        Some(Worker::Warp { warp, .. }) => warp.to_string(),
        None => "?".to_owned(),
    };
    let plural = if members.len() > 1 { "s" } else { "" };
    let kind = match members.iter().flatten().next() {
        Some(Worker::Warp { block, .. }) => format!("block {block}, warp"),
        _ => "LWP".to_owned(),
    };
    format!("{kind}{plural} {}", members.iter().map(own).collect::<Vec<_>>().join(", "))
}

/// The value given for each of [`AXES`].
fn parse(arguments: &str) -> Result<[Option<u32>; 3]> {
    let (mut words, mut values) =
        (arguments.split([' ', '\t', ',']).filter(|word| !word.is_empty()), [None; 3]);
    while let Some(word) = words.next() {
        let axis = expand("omp ", word, AXES)?;
        let value = words.next().with_context(|| format!("\"omp {axis}\" needs a number."))?;
        values[AXES.iter().position(|known| *known == axis).unwrap_or(0)] = Some(parse_number(value)?);
    }
    Ok(values)
}

impl Prompt {
    /// That of the launch's programming model.
    pub(super) fn model_name(&self) -> &'static str {
        match self.debugger.model() {
            Some(Model::OpenMp) => "OpenMP",
            Some(Model::OpenAcc) => "OpenACC",
            None => "CUDA",
        }
    }

    /// Another thread of a target region, unless blocks run several teams in turn and so don't tell which.
    pub(super) fn openmp_name(&self, id: ThreadId) -> Option<String> {
        let (own, focus) = self.debugger.seat().zip(self.debugger.focus())?;
        (own.model == Model::OpenMp && own.team == focus.thread.block.x)
            .then(|| Seat { lane: None, ..Seat::at(own.model, id) }.to_string())
    }

    fn function_and_line(&self, place: Option<(String, Option<SourceLine>)>) -> String {
        match place {
            Some((function, Some(at))) => {
                format!("{function} at {}:{}", self.settings.file_name(&at.file), at.line)
            }
            Some((function, None)) => function,
            None => "-".to_owned(),
        }
    }

    pub(super) fn info_omp(&mut self, topic: &str) -> Result<()> {
        if topic.is_empty() {
            bail!("\"info omp\" takes one of: {}.", TOPICS.join(", "));
        }
        match expand("info omp ", topic, TOPICS)? {
            "threads" => self.list_openmp_threads()?,
            "parallel" => {
                let rows = self.debugger.openmp_regions()?.into_iter().enumerate().map(|(index, region)| {
                    let numbers = [
                        region.level,
                        region.active_level,
                        region.members.len() as i64,
                        region.number.into(),
                    ];
                    let [level, active, size, number] = numbers.map(|number| number.to_string());
                    (index == 0, [level, active, size, number, member_names(&region.members)])
                });
                show_table(["Level", "Active level", "Team size", "Thread", "Members"], rows);
            }
            "tasks" => self.list_openmp_tasks()?,
            "icvs" => {
                let rows = self.debugger.openmp_icvs()?.into_iter().map(|icv| {
                    let value = icv
                        .value
                        .map_or_else(|| "<unavailable>".to_owned(), |text| text.escape_debug().to_string());
                    (false, [icv.name, icv.scope.to_owned(), value])
                });
                show_table(["ICV", "Scope", "Value"], rows);
            }
            _ => self.list_openmp_mappings()?,
        }
        Ok(())
    }

    fn list_openmp_threads(&mut self) -> Result<()> {
        let threads = self.debugger.openmp_threads()?;
        let is_on_device = threads.iter().any(|thread| matches!(thread.worker, Worker::Warp { .. }));
        let rows = threads.into_iter().map(|thread| {
            let (team, name, worker) =
                (thread.team.to_string(), thread_name(&thread), worker_name(thread.worker));
            (thread.is_current, [team, name, thread.state, worker, self.function_and_line(thread.place)])
        });
        show_table(["Team", "Thread", "State", "Runs on", "Where"], rows);
        if is_on_device {
            let waiting =
                self.debugger.survey()?.blocks().into_iter().filter(|(_, it)| *it == BlockState::NotStarted);
            let waiting = Spans(waiting.flat_map(|(blocks, _)| blocks.0).collect());
            match waiting.count() {
                0 => {}
                1 => show!("Team {} has not started.", waiting.first()),
                _ => show!("Teams {} have not started.", numbers(&waiting)),
            }
        }
        Ok(())
    }

    fn list_openmp_tasks(&mut self) -> Result<()> {
        let tasks = self.debugger.openmp_tasks()?;
        let is_cut = tasks.last().is_some_and(|task| !task.is_implicit);
        let rows = tasks.into_iter().enumerate().map(|(index, task)| {
            let kind = match (task.is_implicit, task.level, task.is_final) {
                (true, 0, _) => "initial",
                (true, ..) => "implicit",
                (.., true) => "explicit, final",
                _ => "explicit",
            };
            let function = self.function_and_line(task.function);
            (index == 0, [format!("#{index}"), kind.to_owned(), task.level.to_string(), function])
        });
        show_table(["Task", "Kind", "Level", "Function"], rows);
        if is_cut {
            show!("The task that generated the last one has ended.");
        }
        Ok(())
    }

    fn list_openmp_mappings(&mut self) -> Result<()> {
        let mappings = self.debugger.openmp_mappings()?;
        if mappings.is_empty() {
            show!("Nothing is mapped to a device.");
            return Ok(());
        }
        let rows = mappings.into_iter().map(|OpenMpMapping { device, mapping, name }| {
            let references =
                mapping.references.map_or_else(|| "always".to_owned(), |count| count.to_string());
            let (host, copy) = (format!("{:#014x}", mapping.host), format!("{:#014x}", mapping.device));
            let name = name.unwrap_or_else(|| "-".to_owned());
            (false, [device.to_string(), host, copy, mapping.size.to_string(), references, name])
        });
        show_table(["Device", "Host address", "Device address", "Bytes", "References", "Variable"], rows);
        Ok(())
    }

    /// `team 0, thread 1.2 (LWP 812)`
    fn host_coordinates(&mut self) -> Result<String> {
        let thread = self.debugger.openmp_threads()?.into_iter().find(|thread| thread.is_current);
        let thread = thread.context("This is not an OpenMP thread.")?;
        Ok(format!("team {}, thread {} ({})", thread.team, thread_name(&thread), worker_name(thread.worker)))
    }

    pub(super) fn omp(&mut self, arguments: &str) -> Result<()> {
        let [team, thread, lane] = parse(arguments)?;
        let is_asking = team.or(thread).or(lane).is_none();
        match self.debugger.seat() {
            Some(seat) if is_asking => show!("{}", coordinates(seat)),
            _ if self.debugger.focus().is_some() => {
                return self.move_focus(|debugger| debugger.set_openmp_focus(team, thread, lane));
            }
            _ if is_asking => show!("{}", self.host_coordinates()?),
            _ if lane.is_some() => bail!("A host thread has no lanes."),
            _ => {
                self.debugger.set_openmp_host_thread(team, thread)?;
                show!("[Switching to OpenMP {}]", self.host_coordinates()?);
                self.select_host_frame(0)?;
            }
        }
        Ok(())
    }
}
