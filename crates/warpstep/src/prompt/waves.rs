//! ROCgdb's commands for AMD's waves. To them a wave is a thread, which has lanes, and the host is thread 1.

use anyhow::{Context, Result, bail, ensure};
use debugger::{Activity, Focus, Survey};
use engine::{Dim3, ThreadId};
use protocol::AmdGpu;

use super::output::{complain, show};
use super::state::Prompt;
use super::table::show_table;
use super::words::{parse_number, split_word};
use super::{focus, naming, overview, stack};

/// Runs a line, as the prompt would.
type Execute = fn(&mut Prompt, &str) -> Result<()>;

fn focused_wave(prompt: &Prompt) -> Result<Focus> {
    match prompt.inspector().focus() {
        Some(focus) if focus.is_in_wave => Ok(focus),
        Some(_) => bail!("Only HIP kernels have waves. Use \"cuda\" and \"info cuda\"."),
        None => bail!("No wave is stopped. Host threads can't be listed or chosen."),
    }
}

/// Whether a list such as `1 3-5` has a number. An empty one has all.
fn selection(list: &str) -> Result<impl Fn(u64) -> bool + use<>> {
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        Ok(parse_number::<u64>(first)?..=parse_number(last)?)
    };
    let ranges = list.split_whitespace().map(range).collect::<Result<Vec<_>>>()?;
    Ok(move |number| ranges.is_empty() || ranges.iter().any(|range| range.contains(&number)))
}

/// Each wave that has started and not ended, as its block and its number in that.
fn live_waves(survey: &Survey) -> Vec<(u64, u64)> {
    let all = survey
        .resident_blocks()
        .into_iter()
        .flat_map(|block| (0..survey.focus.warps_in_block()).map(move |it| (block, it)));
    all.filter(|&(block, wave)| survey.standing(block, survey.warp(wave).start).is_live()).collect()
}

/// Its first active lane.
fn representative(survey: &Survey, (block, wave): (u64, u64)) -> ThreadId {
    let index = survey.warp(wave).find(|&it| survey.standing(block, it).activity != Activity::Inactive);
    let index = index.unwrap_or(survey.warp(wave).start);
    ThreadId {
        block: survey.focus.grid_extent.point_at(block),
        thread: survey.focus.block_extent.point_at(index),
    }
}

fn wave_id(focus: &Focus, (block, wave): (u64, u64)) -> String {
    let path = naming::wave_path(focus, focus.wave_number(block, wave));
    format!("AMDGPU Wave {path} {}/{wave}", focus.grid_extent.point_at(block))
}

/// `None` for a lane that has no thread.
fn is_active(survey: &Survey, lane: u32) -> Option<bool> {
    let index = survey.warp(survey.focus.warp.into()).nth(lane as usize)?;
    Some(survey.standing(survey.focused_block(), index).activity != Activity::Inactive)
}

fn in_lane(focus: &Focus, lane: u32) -> ThreadId {
    ThreadId { thread: focus.block_extent.point_at((focus.warp * focus.width + lane).into()), ..focus.thread }
}

/// `all` or some numbers, and then a command.
fn split_targets(arguments: &str) -> Result<(impl Fn(u64) -> bool + use<>, &str)> {
    let (list, command) = match split_word(arguments) {
        ("all", command) => ("", command),
        (first, _) => {
            ensure!(
                first.starts_with(|c: char| c.is_ascii_digit()),
                "Please specify \"all\" or a list of numbers."
            );
            arguments.split_at(arguments.find(char::is_alphabetic).unwrap_or(arguments.len()))
        }
    };
    ensure!(!command.is_empty(), "Please specify a command at the end of the list.");
    Ok((selection(list)?, command))
}

/// Runs a command in each of some threads, and comes back.
fn apply(
    prompt: &mut Prompt,
    targets: Vec<(String, ThreadId)>,
    command: &str,
    execute: Execute,
) -> Result<()> {
    let (home, frame) = (focused_wave(prompt)?.thread, prompt.inspector().selected_frame());
    let result = targets.into_iter().try_for_each(|(title, id)| {
        prompt.session.set_focus(id)?;
        show!(prompt, "\n{title}:");
        execute(prompt, command)
    });
    if prompt.session.set_focus(home).is_ok() {
        // The command may have left that frame.
        _ = prompt.session.debugger.select_frame(frame);
    }
    result
}

pub fn thread(prompt: &mut Prompt, arguments: &str, execute: Execute) -> Result<()> {
    let focus = focused_wave(prompt)?;
    let survey = prompt.inspector().survey()?;
    match split_word(arguments) {
        ("", _) if prompt.session.debugger.selected_host_frame().is_some() => {
            show!(prompt, "[Current thread is 1 (the host's)]")
        }
        ("", _) => {
            let (number, lane) = (focus.own_wave_number(), naming::lane_id(&focus, focus.lane));
            show!(prompt, "[Current thread is {number}, lane {} ({lane})]", focus.lane)
        }
        ("apply", rest) => {
            let (is_wanted, command) = split_targets(rest)?;
            let target = |wave: (u64, u64)| {
                let number = focus.wave_number(wave.0, wave.1);
                is_wanted(number).then(|| {
                    (format!("Thread {number} ({})", wave_id(&focus, wave)), representative(&survey, wave))
                })
            };
            let targets = live_waves(&survey).into_iter().filter_map(target).collect();
            apply(prompt, targets, command, execute)?
        }
        _ if arguments == "1" => {
            ensure!(
                prompt.session.debugger.has_host_frames(),
                "Thread 1 is the host's, which has no frames here."
            );
            show!(prompt, "[Switching to thread 1 (the host's)]");
            stack::select(prompt, prompt.inspector().frames().len())?
        }
        _ => {
            let (index, count) = (parse_number::<u64>(arguments)?.checked_sub(2), focus.warps_in_block());
            let index = index.filter(|index| index / count < focus.grid_extent.count());
            let index = index.with_context(|| format!("Unknown thread {arguments}."))?;
            let is_same = index + 2 == focus.own_wave_number();
            let id =
                if is_same { focus.thread } else { representative(&survey, (index / count, index % count)) };
            focus::move_focus(prompt, id)?
        }
    }
    Ok(())
}

pub fn lane(prompt: &mut Prompt, arguments: &str, execute: Execute) -> Result<()> {
    let focus = focused_wave(prompt)?;
    let survey = prompt.inspector().survey()?;
    match split_word(arguments) {
        ("", _) => show!(
            prompt,
            "[Current lane is {}, thread {} ({})]",
            focus.lane,
            focus.own_wave_number(),
            naming::lane_id(&focus, focus.lane)
        ),
        ("apply", rest) => {
            let (is_wanted, command) = split_targets(rest)?;
            // As in ROCgdb, `all` means the active ones.
            let is_meant = |lane: &u32| {
                is_active(&survey, *lane).is_some_and(|it| it || !rest.starts_with("all"))
                    && is_wanted((*lane).into())
            };
            let target =
                |lane| (format!("Lane {lane} ({})", naming::lane_id(&focus, lane)), in_lane(&focus, lane));
            let targets = (0..focus.width).filter(is_meant).map(target).collect();
            apply(prompt, targets, command, execute)?
        }
        _ => {
            let lane = parse_number(arguments)?;
            ensure!(lane < focus.width, "Lane {lane} does not exist on this thread.");
            let is_active = is_active(&survey, lane)
                .with_context(|| format!("Lane {lane} is unused: the work-group ends before it."))?;
            focus::move_focus(prompt, in_lane(&focus, lane))?;
            if !is_active {
                complain("warning: Current lane is inactive.");
            }
        }
    }
    Ok(())
}

pub fn info(prompt: &mut Prompt, topic: &str, arguments: &str) -> Result<()> {
    if prompt.inspector().focus().is_none() && !matches!(topic, "threads" | "lanes") {
        show!(prompt, "No {topic} are currently active.");
        return Ok(());
    }
    let (focus, survey) = (focused_wave(prompt)?, &prompt.inspector().survey()?);
    let (agent, triple) = (focus.device + 1, |Dim3 { x, y, z }| format!("[{x},{y},{z}]"));
    match topic {
        "threads" => return show_threads(prompt, survey, arguments),
        "lanes" => return show_lanes(prompt, survey, arguments),
        _ if !arguments.is_empty() => bail!("\"info {topic}\" takes no arguments."),
        "agents" => {
            let processor = survey.processor().unwrap_or_default();
            let gpu = prompt.session.device.amd_gpu.or(AmdGpu::named(processor));
            let cores = gpu.map(|gpu| gpu.processors().to_string()).unwrap_or_default();
            let target = format!("AMDGPU Agent (GPUID {})", focus.device);
            let cells = [agent.to_string(), "A".into(), target, processor.into(), "warpstep".into(), cores];
            show_table(
                prompt,
                ["Id", "State", "Target Id", "Architecture", "Device Name", "Cores"],
                [(true, cells)],
            );
        }
        "queues" => {
            let cells = ["1".into(), format!("AMDGPU Queue {agent}:1 (QID 0)"), "HSA".into()];
            show_table(prompt, ["Id", "Target Id", "Type"], [(true, cells)]);
        }
        _ => {
            let (Dim3 { x, y, z }, block) = (focus.grid_extent, focus.block_extent);
            let items = [(x, block.x), (y, block.y), (z, block.z)]
                .map(|(blocks, threads)| (u64::from(blocks) * u64::from(threads)).to_string());
            let cells = [
                focus.grid.to_string(),
                format!("AMDGPU Dispatch {agent}:1:{} (PKID {})", focus.grid, focus.grid.saturating_sub(1)),
                format!("[{}]", items.join(",")),
                triple(block),
                check::abbreviate(&debuginfo::demangle(survey.kernel())),
            ];
            show_table(prompt, ["Id", "Target Id", "Grid", "Workgroup", "Kernel Function"], [(true, cells)]);
        }
    }
    Ok(())
}

fn frame_in(prompt: &Prompt, survey: &Survey, block: u64, thread: u64) -> String {
    let [address, place] = overview::place_cells(prompt, survey, &survey.standing(block, thread));
    format!("{address} in {place}")
}

fn show_threads(prompt: &Prompt, survey: &Survey, list: &str) -> Result<()> {
    let (focus, is_wanted) = (&survey.focus, selection(list)?);
    let (is_in_host, name) =
        (prompt.session.debugger.selected_host_frame().is_some(), debuginfo::qualified_name(survey.kernel()));
    let host = (1, is_in_host, "Host".to_owned(), "(host code)".to_owned());
    let waves = live_waves(survey).into_iter().map(|wave| {
        let number = focus.wave_number(wave.0, wave.1);
        let target = format!("{} \"{}\"", wave_id(focus, wave), check::abbreviate(&name));
        (
            number,
            number == focus.own_wave_number() && !is_in_host,
            target,
            frame_in(prompt, survey, wave.0, survey.warp(wave.1).start),
        )
    });
    let wanted = std::iter::once(host).chain(waves).filter(|row| is_wanted(row.0));
    let rows = Vec::from_iter(
        wanted.map(|(number, is_own, target, frame)| (is_own, [number.to_string(), target, frame])),
    );
    match rows.is_empty() {
        true => show!(prompt, "No threads match '{list}'."),
        false => show_table(prompt, ["Id", "Target Id", "Frame"], rows),
    }
    Ok(())
}

fn show_lanes(prompt: &Prompt, survey: &Survey, arguments: &str) -> Result<()> {
    let (filter, list) = if arguments.starts_with('-') { split_word(arguments) } else { ("", arguments) };
    let states = match filter {
        "" => "AI",
        "-all" => "AIU",
        "-active" => "A",
        "-inactive" => "I",
        _ => bail!("Unknown option \"{filter}\". Give -all, -active or -inactive."),
    };
    let (focus, is_wanted) = (&survey.focus, selection(list)?);
    let frame = frame_in(prompt, survey, survey.focused_block(), survey.focused_thread());
    let row = |lane: u32| {
        let (state, target, frame) = match is_active(survey, lane) {
            Some(true) => ("A", naming::lane_id(focus, lane), frame.as_str()),
            Some(false) => ("I", naming::lane_id(focus, lane), "(inactive)"),
            None => ("U", String::new(), "(unused)"),
        };
        let cells = [lane.to_string(), state.to_owned(), target, frame.to_owned()];
        (states.contains(state) && is_wanted(lane.into())).then_some((lane == focus.lane, cells))
    };
    show_table(prompt, ["Id", "State", "Target Id", "Frame"], (0..focus.width).filter_map(row));
    Ok(())
}
