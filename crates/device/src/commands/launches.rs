//! Running a launch, and what its faults do to its context.

use std::rc::Rc;

use check::{Finding, Start, Timeline};
use engine::{Address, Dim3, Fault, FaultKind, Grid, Origin, Outcome, Problem};
use protocol::{ContextId, Failure, Launch, Refusal, Reply};

use super::{programs, ranges};
use crate::answer::{Answer, Caller, Stop};
use crate::lookahead::{self, Known};
use crate::scrutiny::Shape;
use crate::state::Device;
use crate::tasks::{Running, Task};

const MAX_GRID_BLOCKS: u64 = 1 << 63;
const MAX_BLOCK_THREADS: u64 = 1024;
/// With room for alignment.
const MAX_BLOCK_SHARED_BYTES: u64 = 2 * ranges::MAX_SHARED_BYTES as u64;
const MAX_CLUSTER_BLOCKS: u64 = 16;
const GRID_BARRIER_BYTES: u64 = 64;
const AVERTED: &str = "libgomp woke more threads for this region's tasks than were waiting; \
    warpstep went on, but on a GPU that can hang or abort";

pub fn launch(device: &mut Device, caller: Caller, launch: Launch) -> Answer {
    let kernel = device.client.programs.kernel(launch.kernel).ok_or(Refusal::NotFound)?;
    let [grid, block] = [launch.grid, launch.block].map(|[x, y, z]| Dim3 { x, y, z });
    let threads = launch.block.iter().fold(1, |threads: u64, &n| threads.saturating_mul(n.into()));
    let size = kernel.parameters().iter().map(|parameter| parameter.offset + parameter.size).max();
    let cluster = launch.cluster.map(|[x, y, z]| Dim3 { x, y, z });
    let arguments = launch.range.iter().flat_map(|range| &range.shared).map(|argument| argument.size);
    let shared: u64 =
        arguments.chain([kernel.static_shared_bytes(), launch.dynamic_shared]).map(u64::from).sum();
    let divides =
        |size: [u32; 3]| launch.grid.into_iter().zip(size).all(|(all, size)| all.is_multiple_of(size));
    if !(1..=MAX_GRID_BLOCKS).contains(&grid.count())
        || shared > MAX_BLOCK_SHARED_BYTES
        || !launch.cluster.is_none_or(divides)
        || cluster.is_some_and(|size| size.count() > MAX_CLUSTER_BLOCKS)
        || !(1..=MAX_BLOCK_THREADS).contains(&threads)
        || launch.arguments.len() != size.unwrap_or(0) as usize
    {
        return Err(Refusal::InvalidValue.into());
    }
    let cooperative =
        launch.cooperative.then(|| device.space.memory.allocate(GRID_BARRIER_BYTES, Origin::Declared));
    if let Some(Ok(barrier)) = cooperative.filter(|_| kernel.wave_size.is_some()) {
        describe_grid(&mut device.space.memory, barrier, grid.count(), threads);
    }
    device.launches += 1;
    let dependent = device.ordering.take_dependent(launch.queue.id);
    let timeline = Timeline { context: caller.context, queue: launch.queue };
    let is_alone = dependent.is_none()
        && device.schedule.queues.is_empty()
        && device.ordering.streams.timelines.follows_everything(timeline);
    let is_awaited = is_alone && is_awaited(device, timeline, &kernel, grid.count().saturating_mul(threads));
    let all_threads = grid.count().saturating_mul(threads);
    let may_meet_others = device.ordering.traces(&launch, all_threads, points_at_host(&launch.arguments));
    let mut settings = engine::Launch {
        may_meet_others,
        dynamic_shared: launch.dynamic_shared,
        cluster,
        cooperative: cooperative.transpose()?,
        id: device.launches,
        device: device.client.viewer(caller.context).device,
        keep_footprint: device.ordering.checks_races() && !is_awaited,
        compares_stores: !is_alone,
        is_dependent: dependent.is_some(),
        is_muted: device.is_muted,
        restrictions: device.space.declared.restrictions(device.client.viewer(caller.context).device),
        unset_byte: device.space.memory.unset_byte(),
        ..engine::Launch::new(grid, block, launch.arguments)
    };
    let range = launch.range.map(|range| ranges::apply(range, &mut settings, device.config));
    let range = range.transpose()?.map(Rc::new);
    let shape = Shape::of(launch.kernel, &settings);
    let is_trusted = device.scrutiny.trusts(shape);
    let mut checks = device.engine.checks;
    if !device.supervisor.checks(&kernel, &settings) {
        // The order that its signals give must be known, or the launches around it would seem to race.
        if !checks.races || !may_signal(&kernel, &settings, is_alone) {
            checks = checks.none();
        }
    } else if is_trusted && device.scrutiny.is_before_share {
        checks = checks.none();
    }
    let kernel = programs::variant(device, launch.kernel, checks)?;
    let running = Box::new(Running {
        shape: (shape, is_trusted),
        grid: Grid::new(kernel, settings),
        site: caller.site,
        range,
        overlaps_previous: dependent == Some(true),
        is_prompt: device.schedule.queues.is_empty(),
    });
    device.schedule.queues.push(caller.context, launch.queue, Task::Launch(running));
    Ok(Reply::Done)
}

/// Whether the host waits for a launch that comes after all earlier work, before it asks for any that doesn't follow.
fn is_awaited(device: &mut Device, timeline: Timeline, kernel: &engine::Kernel, threads: u64) -> bool {
    let has_implied_waits = !device.ordering.streams.is_opencl(timeline.context);
    let known = Known { programs: &device.client.programs, space: &device.space, has_implied_waits };
    device.ordering.checks_races()
        && device.engine.mode == engine::Mode::Check
        && !lookahead::may_stall(kernel)
        && device.lookahead.sees_wait(&mut device.link.line, known, timeline, threads)
}

/// AMD's device library reads the counts of grids, threads and blocks from beside the grid's barrier.
fn describe_grid(memory: &mut engine::Memory, barrier: Address, blocks: u64, block_threads: u64) {
    let words = [0, 1 << 32, 0, blocks.saturating_mul(block_threads), 0, blocks].map(u64::to_le_bytes);
    let bytes = memory.bytes_mut(barrier, size_of_val(&words) as u64).expect("it has just been allocated");
    bytes.copy_from_slice(words.as_flattened());
}

/// Whether it may wait for another queue's flag, or set one for that or for the host.
fn may_signal(kernel: &engine::Kernel, launch: &engine::Launch, is_alone: bool) -> bool {
    (kernel.order_matters || kernel.traits.has_fences) && (!is_alone || points_at_host(&launch.arguments))
}

fn points_at_host(arguments: &[u8]) -> bool {
    let mut words = arguments.as_chunks().0.iter().map(|&bytes| Address(u64::from_le_bytes(bytes)));
    words.any(|word| word.high() > 0 && word.is_host_visible())
}

/// Whether the launch is over. In a context that has failed it is dropped.
pub fn run_launch(device: &mut Device, timeline: Timeline, running: &mut Running) -> Result<bool, Stop> {
    let (context, grid) = (timeline.context, &mut running.grid);
    device.client.launch_site = running.site;
    // Only a recorder takes them, after each launch.
    drop(device.client.take_looked_up());
    device.client.node_site = running.site.filter(|_| timeline.queue.order == protocol::Order::Graph);
    device.client.range.clone_from(&running.range);
    if device.health.check(context).is_ok() {
        if std::mem::take(&mut device.watchdog.gives_up) {
            grid.give_up();
        }
        // A debugger shows the output so far when it stops, so it gets that of earlier launches too.
        *grid.output() = std::mem::take(&mut device.link.output);
        let outcome = device.supervisor.advance(grid, &mut device.space.memory, &device.client);
        device.link.output = grid.take_output();
        device.scrutiny.after_turn(running.shape, grid, &mut device.space.memory);
        let faults = grid.take_faults();
        let describe = |fault| Finding::from_fault(fault, grid.kernel(), &device.client);
        let findings: Vec<Finding> = faults.iter().filter_map(describe).collect();
        device.report(findings);
        let has_summary = device.config.engine.mode != engine::Mode::Run && !device.is_muted;
        if has_summary && faults.iter().any(|fault| fault.kind == FaultKind::Averted) {
            device.supervisor.caveat(&device.client.with_line(running.site, AVERTED.to_owned()));
        }
        if outcome == Outcome::Stalled {
            device.ordering.streams.stalled(timeline);
        }
        match outcome {
            Outcome::Finished => {
                let (streams, memory) = (&mut device.ordering.streams, &device.space.memory);
                let (overlaps_previous, is_prompt) = (running.overlaps_previous, running.is_prompt);
                let races = streams.launched(
                    timeline,
                    grid,
                    Start { overlaps_previous, is_prompt },
                    memory,
                    &device.client,
                );
                device.report(races);
                if device.config.settings.is_recorded && !device.ordering.checks_races() {
                    let may_flag = is_prompt && grid.kernel().traits.stores_strongly;
                    device.ordering.streams.guess_launch(timeline, &grid.launch().arguments, may_flag);
                }
            }
            Outcome::Failed(fault) => fail_context(device, context, &fault),
            Outcome::Stalled | Outcome::Stopped { .. } => return Ok(false),
            Outcome::Interrupted => return Err(Stop::Interrupted),
        }
    }
    device.ordering.streams.ended(timeline);
    if let Some(Address(barrier)) = running.grid.launch().cooperative {
        // Nothing else knows this address, so it is still allocated.
        let _ = device.space.memory.free(Address(barrier), Origin::Declared);
    }
    Ok(true)
}

fn fail_context(device: &mut Device, context: ContextId, fault: &Fault) {
    let failure = match &fault.kind {
        FaultKind::Access { miss, .. } if miss.problem == Problem::Misaligned => Failure::Misaligned,
        FaultKind::Access { .. } | FaultKind::StackOverflow => Failure::IllegalAddress,
        FaultKind::Texture(_) => Failure::IllegalAddress,
        FaultKind::Misuse(misuse) if matches!(**misuse, engine::Misuse::Misaligned { .. }) => {
            Failure::Misaligned
        }
        FaultKind::Misuse(_) => Failure::Other,
        FaultKind::Assert { .. } => Failure::Assert,
        FaultKind::BadTarget { .. } => Failure::BadTarget,
        FaultKind::Timeout { .. } => Failure::Timeout,
        FaultKind::InvalidFree { .. }
        | FaultKind::Trap
        | FaultKind::Averted
        | FaultKind::Deadlock { .. }
        | FaultKind::Hazard(_) => Failure::Other,
        FaultKind::Unsupported(message) => return device.lack(context, message),
    };
    device.health.fail(context, failure);
}
