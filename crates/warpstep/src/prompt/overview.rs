//! `info cuda` and `lanes`: many threads at a glance.

use anyhow::{Result, bail};
use debugger::{Activity, Detail, Spans, Standing, Style, Survey, ThreadGroup, fold};
use engine::{BlockState, Model};

use super::output::show;
use super::state::Prompt;
use super::table::{coordinates, numbers, show_table};
use super::words::{expand, lacking, split_word};
use super::{data, naming};

pub const TOPICS: [&str; 6] = ["barriers", "blocks", "kernels", "lanes", "threads", "warps"];
const LACKING: [&str; 5] = ["contexts", "devices", "launch", "managed", "sms"];

pub fn activity(standing: &Standing) -> String {
    match standing.activity {
        Activity::NotStarted => "not started".to_owned(),
        Activity::Ready => "ready".to_owned(),
        Activity::Inactive => "inactive".to_owned(),
        Activity::AtBarrier { number, .. } => format!("barrier {number}"),
        Activity::AtWarpSync => "warp sync".to_owned(),
        Activity::Exited => "exited".to_owned(),
    }
}

/// A thread of the focused block is active if it is just where the focused one is.
fn state_beside_focus(survey: &Survey, standing: &Standing) -> String {
    match standing.activity {
        Activity::Inactive => activity(standing),
        Activity::Ready
            if survey.focus.is_in_wave
                && standing.is_beside(&survey.standing(survey.focused_block(), survey.focused_thread())) =>
        {
            "active".to_owned()
        }
        _ if *standing == survey.standing(survey.focused_block(), survey.focused_thread()) => {
            "active".to_owned()
        }
        Activity::Ready => "divergent".to_owned(),
        _ => activity(standing),
    }
}

fn has_focus(survey: &Survey, group: &ThreadGroup) -> bool {
    group.blocks.contains(survey.focused_block()) && group.threads.contains(survey.focused_thread())
}

fn blocks_and_threads(survey: &Survey, group: &ThreadGroup) -> [String; 2] {
    [
        coordinates(&group.blocks, survey.focus.grid_extent),
        coordinates(&group.threads, survey.focus.block_extent),
    ]
}

pub fn info_cuda(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let (word, rest) = split_word(arguments);
    if word.is_empty() {
        bail!("\"info cuda\" must be followed by one of: {}.", TOPICS.join(", "));
    }
    let topic = expand("info cuda ", word, TOPICS.into_iter().chain(LACKING))?;
    if LACKING.contains(&topic) {
        return lacking(&format!("info cuda {topic}"));
    } else if !rest.is_empty() {
        bail!("\"info cuda {topic}\" takes no filter. Move the focus with \"cuda\" to see another block.");
    }
    let Ok(survey) = &prompt.inspector().survey() else {
        show!(prompt, "No CUDA {topic}.");
        return Ok(());
    };
    match topic {
        "barriers" => show_barriers(prompt, survey),
        "blocks" => show_blocks(prompt, survey),
        "kernels" => show_kernel(prompt, survey),
        "lanes" => show_lanes(prompt, survey),
        "threads" => show_threads(prompt),
        _ => show_warps(prompt, survey),
    }
    Ok(())
}

/// The address, then `scan at scan.cu:12`.
pub fn place_cells(prompt: &Prompt, survey: &Survey, standing: &Standing) -> [String; 2] {
    survey.whereabouts(standing).map_or_else(Default::default, |place| {
        let name = check::abbreviate(&debuginfo::qualified_name(&place.symbol));
        [format!("{:#x}", place.ptx_line), format!("{name} {}", naming::whereabouts(prompt, &place))]
    })
}

/// Where each group of threads is, if a kernel is stopped.
pub fn show_threads(prompt: &Prompt) {
    let Ok(survey) = &prompt.inspector().survey() else { return };
    let row = |group: ThreadGroup| {
        let [blocks, threads] = blocks_and_threads(survey, &group);
        let [pc, place] = place_cells(prompt, survey, &group.standing);
        let count = u128::from(group.blocks.count()) * u128::from(group.threads.count());
        (
            has_focus(survey, &group),
            [blocks, threads, count.to_string(), activity(&group.standing), pc, place],
        )
    };
    show_table(
        prompt,
        ["Blocks", "Threads", "Count", "State", "PC", "Where"],
        survey.threads().into_iter().map(row),
    );
}

/// A warp whose lanes have diverged is in several rows.
fn show_warps(prompt: &Prompt, survey: &Survey) {
    let (block, focus) = (survey.focused_block(), survey.focus);
    let paths = (0..focus.warps_in_block()).flat_map(|warp| {
        let lanes = (0..).zip(survey.warp(warp).map(|thread| survey.standing(block, thread)));
        fold(lanes).into_iter().map(move |(lanes, standing)| {
            let mask: u64 =
                (0..focus.width).filter(|&lane| lanes.contains(lane.into())).map(|lane| 1 << lane).sum();
            (warp, (mask, standing))
        })
    });
    let row = |(warps, (mask, standing)): (Spans, (u64, Standing))| {
        let [pc, place] = place_cells(prompt, survey, &standing);
        let is_focused = warps.contains(focus.warp.into()) && mask >> focus.lane & 1 == 1;
        (
            is_focused,
            [
                numbers(&warps),
                format!("{mask:#0digits$x}", digits = 2 + focus.width as usize / 4),
                activity(&standing),
                pc,
                place,
            ],
        )
    };
    show!(prompt, "Block {}", focus.thread.block);
    show_table(prompt, ["Warps", "Lanes", "State", "PC", "Where"], fold(paths).into_iter().map(row));
}

fn show_lanes(prompt: &Prompt, survey: &Survey) {
    let focus = survey.focus;
    let threads = survey.warp(focus.warp.into());
    let groups = fold(threads.map(|thread| (thread, survey.standing(survey.focused_block(), thread))));
    let row = |(threads, standing): (Spans, Standing)| {
        let [pc, place] = place_cells(prompt, survey, &standing);
        let mut lanes = threads.clone();
        for span in &mut lanes.0 {
            (span.first, span.last) =
                (span.first % u64::from(focus.width), span.last % u64::from(focus.width));
        }
        let state = state_beside_focus(survey, &standing);
        let cells = [numbers(&lanes), coordinates(&threads, focus.block_extent), state, pc, place];
        (lanes.contains(focus.lane.into()), cells)
    };
    show!(prompt, "Block {}, warp {}", focus.thread.block, focus.warp);
    show_table(prompt, ["Lanes", "Threads", "State", "PC", "Where"], groups.into_iter().map(row));
}

/// Those who wait, and in their blocks those who are waited for.
fn show_barriers(prompt: &Prompt, survey: &Survey) {
    let waits = |group: &ThreadGroup| {
        matches!(group.standing.activity, Activity::AtBarrier { .. } | Activity::AtWarpSync)
    };
    let all = survey.threads();
    let mut blocks: Vec<&Spans> =
        all.iter().filter(|group| waits(group)).map(|group| &group.blocks).collect();
    blocks.dedup();
    if blocks.is_empty() {
        return show!(prompt, "No thread waits at a barrier.");
    }
    let row = |group: &ThreadGroup| {
        let each =
            group.blocks.0.iter().flat_map(|span| (span.first..=span.last).step_by(span.step as usize));
        let is_live = group.standing.is_live();
        let held: Vec<u64> = each
            .take_while(|_| is_live)
            .filter(|&block| blocks.iter().any(|it| it.contains(block)))
            .collect();
        let group = ThreadGroup { blocks: Spans::of(&held), ..group.clone() };
        let (barrier, needs) = match group.standing.activity {
            Activity::AtBarrier { number, expected: 0 } => (number.to_string(), "all".to_owned()),
            Activity::AtBarrier { number, expected } => (number.to_string(), expected.to_string()),
            Activity::AtWarpSync => ("warp".to_owned(), "its mask".to_owned()),
            _ => ("not there".to_owned(), String::new()),
        };
        let [blocks, threads] = blocks_and_threads(survey, &group);
        let [pc, place] = place_cells(prompt, survey, &group.standing);
        let cells = [blocks, barrier, threads, group.threads.count().to_string(), needs, pc, place];
        (!held.is_empty()).then(|| (has_focus(survey, &group), cells))
    };
    show_table(
        prompt,
        ["Blocks", "Barrier", "Threads", "Count", "Needs", "PC", "Where"],
        all.iter().filter_map(row),
    );
}

pub fn lanes(prompt: &mut Prompt, arguments: &str) -> Result<()> {
    let (letters, rest) = arguments.strip_prefix('/').map_or(("", arguments), split_word);
    let (is_block, expression) = match split_word(rest) {
        ("-block", expression) => (true, expression),
        _ => (false, rest),
    };
    if expression.is_empty() {
        bail!("Argument required (an expression to show for each lane).");
    }
    let format = data::format(letters)?;
    let style = Style { format, detail: Detail::Plain, pretty: false, ..prompt.state.settings.style };
    let survey = &prompt.inspector().survey()?;
    let focus = survey.focus;
    let threads = if is_block { 0..focus.block_extent.count() } else { survey.warp(focus.warp.into()) };
    let values = prompt.inspector().across(expression, threads.clone(), style)?;
    let groups = fold(threads.clone().zip(values).map(|(thread, value)| {
        let standing = survey.standing(survey.focused_block(), thread);
        let value = match value {
            Some(Ok(text)) => text,
            Some(Err(error)) => format!("<{}>", error.to_string().lines().next().unwrap_or_default()),
            None if standing.is_live() => "<not in this call>".to_owned(),
            None => String::new(),
        };
        (thread - threads.start, (value, standing))
    }));
    let row = |(members, (value, standing)): (Spans, (String, Standing))| {
        let mut state = state_beside_focus(survey, &standing);
        if let Some(source) =
            survey.whereabouts(&standing).and_then(|it| it.source).filter(|_| !state.ends_with("active"))
        {
            state += &format!(" at {}:{}", prompt.state.settings.file_name(&source.file), source.line);
        }
        let names = if is_block { coordinates(&members, focus.block_extent) } else { numbers(&members) };
        (members.contains(survey.focused_thread() - threads.start), [names, state, value])
    };
    show_table(
        prompt,
        [if is_block { "Threads" } else { "Lanes" }, "State", expression],
        groups.into_iter().map(row),
    );
    Ok(())
}

/// At a race, says how to look at the other thread.
pub fn show_rival(prompt: &Prompt) {
    let Ok(survey) = &prompt.inspector().survey() else { return };
    let Some(rival) = survey.rival() else { return };
    let (block, thread) = (rival.thread.block, rival.thread.thread);
    let place = rival
        .access
        .as_ref()
        .map(|place| format!(" {}", naming::whereabouts(prompt, place)))
        .unwrap_or_default();
    let in_team = prompt.inspector().offload_thread().and(rival.in_team);
    let in_team = in_team.filter(|in_team| in_team.model == Model::OpenMp);
    let (who, command) = match in_team {
        Some(in_team) => {
            (in_team.to_string(), format!("omp team {} thread {}", in_team.team, in_team.thread))
        }
        None if survey.focus.is_in_wave => {
            (format!("thread {thread} of block {block}"), naming::commands_for(&survey.focus, rival.thread))
        }
        None => (format!("thread {thread} of block {block}"), format!("cuda block {block} thread {thread}")),
    };
    show!(prompt, "The other access was by {who}{place}.");
    if let Some(now) = survey.whereabouts(&rival.standing) {
        let now = naming::whereabouts(prompt, &now);
        return show!(prompt, "That thread is now {now}. To look at it: {command}");
    }
    let gone =
        if rival.block_state == BlockState::Finished { "Its block has finished" } else { "It has exited" };
    show!(prompt, "{gone}, so its variables are gone.");
    if let Some(source) = rival.access.and_then(|place| place.source) {
        let axes =
            [("blockIdx", block, survey.focus.grid_extent), ("threadIdx", thread, survey.focus.block_extent)];
        let tests = axes.into_iter().flat_map(|(name, at, extent)| {
            let all = [('x', at.x, 2), ('y', at.y, extent.y), ('z', at.z, extent.z)];
            all.into_iter()
                .filter(|axis| axis.2 > 1)
                .map(move |(axis, at, _)| format!("{name}.{axis} == {at}"))
        });
        show!(prompt, "To see that access, set this breakpoint and use \"reverse-continue\":");
        let file = prompt.state.settings.file_name(&source.file);
        show!(prompt, "  break {file}:{} if {}", source.line, tests.collect::<Vec<_>>().join(" && "));
    }
}

fn show_kernel(prompt: &Prompt, survey: &Survey) {
    let focus = survey.focus;
    let cells = [
        focus.grid.saturating_sub(1).to_string(),
        focus.grid.to_string(),
        "Active".to_owned(),
        focus.grid_extent.to_string(),
        focus.block_extent.to_string(),
        check::abbreviate(&debuginfo::demangle(survey.kernel())),
    ];
    show_table(prompt, ["Kernel", "Grid", "Status", "GridDim", "BlockDim", "Invocation"], [(true, cells)]);
}

fn show_blocks(prompt: &Prompt, survey: &Survey) {
    let row = |(blocks, state): (Spans, BlockState)| {
        let state = match state {
            BlockState::NotStarted => "not started",
            BlockState::Resident => "running",
            BlockState::Finished => "finished",
        };
        let cells =
            [coordinates(&blocks, survey.focus.grid_extent), blocks.count().to_string(), state.to_owned()];
        (blocks.contains(survey.focused_block()), cells)
    };
    show_table(prompt, ["Blocks", "Count", "State"], survey.blocks().into_iter().map(row));
}
