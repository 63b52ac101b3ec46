//! `--coverage FILE`: which lines and branches of the user's device code ran, in lcov's format.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use debuginfo::{Action, Statement};
use engine::{CodeAddress, Kernel, Program};
use serde::{Deserialize, Serialize};

use super::printable;

/// The code of one process.
#[derive(Default)]
pub struct Loaded {
    programs: Vec<Arc<Program>>,
    /// By address. One that never ran needs no entry, as the programs have its lines.
    kernels: HashMap<usize, Arc<Kernel>>,
}

impl Loaded {
    pub fn add_program(&mut self, program: &Arc<Program>) {
        self.programs.push(program.clone());
    }

    pub fn add_kernel(&mut self, kernel: &Arc<Kernel>) {
        self.kernels.entry(Arc::as_ptr(kernel).addr()).or_insert_with(|| kernel.clone());
    }

    pub fn measure(&self) -> Coverage {
        let mut programs: HashMap<u64, Counts> = HashMap::new();
        for kernel in self.kernels.values() {
            let counts = programs.entry(kernel.program().id()).or_default();
            for covered in kernel.coverage() {
                let (runs, ways) = counts.entry(covered.at).or_default();
                match covered.branch {
                    Some(branch) => add_ways(ways, branch),
                    None => *runs += covered.count,
                }
            }
        }
        let mut coverage = Coverage::default();
        for program in &self.programs {
            let counts = programs.remove(&program.id()).unwrap_or_default();
            let modules = program.all_debug_info().iter().map(|info| info.module()).enumerate();
            for (module, code) in modules.filter(|(_, it)| !it.files().is_empty()) {
                for function in 0..code.functions().len() {
                    coverage.merge(Coverage::of_function(program, module, function, &counts));
                }
            }
        }
        coverage
    }
}

/// How many threads ran each instruction, and went each way from it.
type Counts = HashMap<CodeAddress, (u64, [u64; 2])>;

fn add_ways(sum: &mut [u64; 2], more: [u64; 2]) {
    *sum = [sum[0].saturating_add(more[0]), sum[1].saturating_add(more[1])];
}

/// By file and line.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Coverage(BTreeMap<String, BTreeMap<u32, Line>>);

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Line {
    pub runs: u64,
    /// In the order of the code. A template's instances are added up in that order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<[u64; 2]>,
}

impl Coverage {
    fn of_function(program: &Program, module: usize, function: usize, counts: &Counts) -> Coverage {
        let mut coverage = Coverage::default();
        let code = program.debug_info(module).module();
        // The optimiser gives line 0 to code that it merged, which says nothing about any one line.
        let (mut has_line, is_machine_code) = (false, code.line_table().is_some());
        let lines = program.debug_info(module).function(function).ok().flatten().filter(|_| is_machine_code);
        // It also moves arithmetic ahead of its condition, so a line with effects is judged by those alone.
        let mut best: HashMap<(String, u32), (bool, u64)> = HashMap::new();
        for (statement, text) in (0..).map_while(|index| code.statement(function, index)).enumerate() {
            if let Some(lines) = lines {
                has_line = lines.levels_outwards(statement).next().is_some_and(|it| it.position.line != 0);
            }
            let instruction = match text {
                Statement::Instruction(instruction) if has_line => instruction,
                Statement::Line(loc) => {
                    has_line = loc.position.line != 0;
                    continue;
                }
                _ => continue,
            };
            let (runs, ways) =
                counts.get(&CodeAddress { module, function, statement }).copied().unwrap_or_default();
            // A wave's jumps don't tell which way each of its lanes went.
            let is_branch =
                !is_machine_code && instruction.is_guarded && matches!(instruction.action, Action::Jump(_));
            let has_effect = is_branch
                || matches!(
                    instruction.action,
                    Action::Effect | Action::BlockBarrier | Action::AsynchronousCopy
                );
            let frames = program.debug_info(module).frames_at(function, statement).into_iter().enumerate();
            for (depth, frame) in frames.filter(|(_, it)| it.line != 0 && sources::is_users_file(&it.file)) {
                let best = best.entry((frame.file.clone(), frame.line)).or_default();
                *best = (has_effect, runs).max(*best);
                let line = coverage.line(&frame.file, frame.line);
                line.runs = best.1;
                line.branches.extend((is_branch && depth == 0).then_some(ways));
            }
        }
        coverage
    }

    pub fn line(&mut self, file: &str, number: u32) -> &mut Line {
        self.0.entry(file.to_owned()).or_default().entry(number).or_default()
    }

    /// With each file's name after `--source-map`.
    pub fn substituted(self, sources: &sources::Sources) -> Coverage {
        let mut moved = Coverage::default();
        for (file, lines) in self.0 {
            moved.merge(Coverage([(sources.substitute(&file), lines)].into()));
        }
        moved
    }

    pub fn merge(&mut self, other: Coverage) {
        for (file, lines) in other.0 {
            let file = self.0.entry(file).or_default();
            for (number, Line { runs, branches }) in lines {
                let line = file.entry(number).or_default();
                line.runs = line.runs.saturating_add(runs);
                line.branches.resize(line.branches.len().max(branches.len()), [0; 2]);
                line.branches.iter_mut().zip(branches).for_each(|(sum, more)| add_ways(sum, more));
            }
        }
    }

    pub fn summary(&self) -> String {
        let (lines, branches) = totals(self.0.values().flat_map(BTreeMap::values));
        if lines.found == 0 {
            return "coverage: no lines of your device code were seen; build with `-G` or `-lineinfo`"
                .to_owned();
        }
        format!(
            "coverage: {} of {} lines and {} of {} branches ran",
            lines.hit, lines.found, branches.hit, branches.found
        )
    }
}

#[derive(Default)]
struct Total {
    found: usize,
    hit: usize,
}

impl Total {
    fn count(&mut self, runs: u64) {
        self.found += 1;
        self.hit += usize::from(runs > 0);
    }
}

/// Of lines, and of branches.
fn totals<'a>(all: impl Iterator<Item = &'a Line>) -> (Total, Total) {
    let (mut lines, mut branches) = <(Total, Total)>::default();
    for line in all {
        lines.count(line.runs);
        line.branches.iter().flatten().for_each(|&runs| branches.count(runs));
    }
    (lines, branches)
}

/// The tracefile format of geninfo(1).
impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (file, lines) in &self.0 {
            writeln!(f, "TN:\nSF:{}", printable(file))?;
            for (number, line) in lines {
                for (block, ways) in line.branches.iter().enumerate() {
                    for (way, runs) in ways.iter().enumerate() {
                        let runs = if *ways == [0; 2] { "-".to_owned() } else { runs.to_string() };
                        writeln!(f, "BRDA:{number},{block},{way},{runs}")?;
                    }
                }
            }
            let (of_lines, of_branches) = totals(lines.values());
            writeln!(f, "BRF:{}\nBRH:{}", of_branches.found, of_branches.hit)?;
            lines.iter().try_for_each(|(number, line)| writeln!(f, "DA:{number},{}", line.runs))?;
            writeln!(f, "LF:{}\nLH:{}\nend_of_record", of_lines.found, of_lines.hit)?;
        }
        Ok(())
    }
}
