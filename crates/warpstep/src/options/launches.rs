//! Which of a process's launches are checked. The others run at full speed.

use std::collections::{HashMap, HashSet};

use engine::{Grid, Kernel, Launch, Outcome};

use crate::report::{Report, say};

#[derive(clap::Args, Default, Clone, Copy)]
#[command(next_help_heading = "Launches")]
pub struct LaunchOptions {
    /// Check only the first N launches of each kernel and shape; the rest have only their bounds checked
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    check_first: Option<u64>,
    /// Don't check a process's first N launches, of the kernels that the filters select
    #[arg(long, short = 's', value_name = "N", default_value_t = 0, hide_default_value = true)]
    launch_skip: u64,
    /// Then check only N of them; 0 is no limit
    #[arg(long, short = 'c', value_name = "N", default_value_t = 0, hide_default_value = true)]
    launch_count: u64,
    /// Print a line for each launch
    #[arg(long)]
    dump_kernel_launches: bool,
}

impl LaunchOptions {
    pub fn leaves_some_out(self) -> bool {
        self.check_first.is_some() || self.launch_skip > 0 || self.launch_count > 0
    }
}

/// A kernel by its program and its symbol, with the extents of its grid and blocks, and its dynamic shared bytes.
type Shape = (u64, String, [u32; 7]);

#[derive(Default)]
pub struct Launches {
    options: LaunchOptions,
    /// How many the kernel filters have selected.
    selected: u64,
    counts: HashMap<Shape, u64>,
    /// Those that aren't over, and whose bad accesses aren't reported either.
    hidden: HashSet<u64>,
    /// Whether the one that ran last is such a one.
    is_hidden: bool,
}

impl Launches {
    pub fn new(options: LaunchOptions) -> Launches {
        Launches { options, ..Launches::default() }
    }

    /// Whether to check a launch that has been asked for.
    pub fn admit(&mut self, kernel: &Kernel, launch: &Launch, report: &Report) -> bool {
        let LaunchOptions { check_first, launch_skip, launch_count, dump_kernel_launches } = self.options;
        if !self.options.leaves_some_out() && !dump_kernel_launches {
            return true;
        }
        let (symbol, Launch { grid, block, .. }) = (kernel.symbol(), launch);
        let is_selected = report.selects(symbol);
        let place = self.selected.checked_sub(launch_skip).filter(|_| is_selected);
        self.selected += u64::from(is_selected);
        let is_in_range = place.is_some_and(|place| launch_count == 0 || place < launch_count);
        // The kernel filters count what they leave out themselves.
        let is_hidden = is_selected && !is_in_range;
        self.hidden.extend(is_hidden.then_some(launch.id));
        let is_checked = !is_hidden
            && check_first.is_none_or(|most| {
                let extents = [grid.x, grid.y, grid.z, block.x, block.y, block.z, launch.dynamic_shared];
                let count =
                    self.counts.entry((kernel.program().id(), symbol.to_owned(), extents)).or_default();
                *count += 1;
                *count <= most
            });
        // A launch of another shard's is counted there.
        if !launch.is_muted {
            report.count_choice(symbol, is_checked);
        }
        if dump_kernel_launches {
            let [grid, block] = [grid, block].map(|it| format!("({},{},{})", it.x, it.y, it.z));
            let verdict = match (is_in_range, is_checked) {
                (false, _) => ", filtered out",
                (true, false) => ", not checked",
                (true, true) => "",
            };
            say(&format!(
                "launch {}: {}, grid {grid}, block {block}{verdict}",
                launch.id,
                debuginfo::demangle(symbol)
            ));
        }
        is_checked
    }

    /// For each of a launch's turns, before its findings come.
    pub fn note_turn(&mut self, grid: &Grid, outcome: &Outcome) {
        let id = &grid.launch().id;
        self.is_hidden =
            if *outcome == Outcome::Stalled { self.hidden.contains(id) } else { self.hidden.remove(id) };
    }

    pub fn hides(&self, finding: &check::Finding) -> bool {
        self.is_hidden && !finding.symbols.is_empty() && finding.kind != check::Kind::Timeout
    }
}
