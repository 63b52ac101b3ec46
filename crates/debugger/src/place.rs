//! Places in the source as users write them (`kernel`, `scan.cu:12`, `12`), and the code that is there.

use std::collections::HashMap;

use debuginfo::{DebugInfo, Function, Instance};
use engine::CodeAddress;
use sources::Sources;

use crate::scope::Site;
use crate::source::{is_same_file, read_source};
use crate::{Error, Result, SourceLine};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LocationSpec {
    Function {
        file: Option<String>,
        name: String,
    },
    /// With no file, the line is in the program's first CUDA source.
    Line {
        file: Option<String>,
        line: u32,
    },
    /// `*0x1f00`, in machine code.
    Address(u32),
}

impl std::str::FromStr for LocationSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<LocationSpec> {
        let text = unquoted(text);
        if let Some(address) = text.strip_prefix('*').map(str::trim) {
            let number =
                address.strip_prefix("0x").map_or(address.parse(), |digits| u32::from_str_radix(digits, 16));
            return number
                .map(LocationSpec::Address)
                .map_err(|_| Error::new(format!("Invalid address \"{address}\".")));
        }
        let is_lone_colon =
            |&(index, _): &(usize, _)| !text[..index].ends_with(':') && !text[index + 1..].starts_with(':');
        let (file, rest) = match text.rmatch_indices(':').find(is_lone_colon) {
            Some((index, _)) => (Some(unquoted(&text[..index]).to_owned()), unquoted(&text[index + 1..])),
            None => (None, text),
        };
        let malformed =
            || Error::new(format!("Malformed location \"{text}\". Give FUNCTION, LINE or FILE:LINE."));
        match rest.chars().next().filter(|_| file.as_deref() != Some("")).ok_or_else(malformed)? {
            '0'..='9' | '+' | '-' => Ok(LocationSpec::Line {
                file,
                line: rest.parse().ok().filter(|&line| line > 0).ok_or_else(malformed)?,
            }),
            _ => Ok(LocationSpec::Function { file, name: rest.to_owned() }),
        }
    }
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside =
        |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote));
    inside('\'').or_else(|| inside('"')).unwrap_or(text)
}

impl LocationSpec {
    /// The instructions at which a thread arrives here.
    pub(crate) fn sites(&self, sources: &Sources, modules: &[&DebugInfo]) -> Result<Vec<Site>> {
        match self {
            &LocationSpec::Address(address) => address_sites(modules, address),
            LocationSpec::Function { file, name } => function_sites(sources, modules, file.as_deref(), name),
            LocationSpec::Line { file, line } => match file.clone().or_else(|| main_file(modules)) {
                Some(file) => line_sites(sources, modules, &file, *line),
                None => Ok(Vec::new()),
            },
        }
    }

    /// Why there is no code here, in GDB's words where it has some.
    pub(crate) fn absence(&self, sources: &Sources, modules: &[&DebugInfo]) -> String {
        let has_lines = modules.iter().any(|info| !info.module().files().is_empty());
        let has_functions = modules.iter().any(|info| !info.module().functions().is_empty());
        match self {
            LocationSpec::Address(address) => {
                format!("No instruction of device code starts at {address:#x}.")
            }
            LocationSpec::Function { file: Some(file), name } => {
                format!("Function \"{name}\" not defined in \"{file}\".")
            }
            LocationSpec::Function { name, .. } => format!("Function \"{name}\" not defined."),
            LocationSpec::Line { file: Some(file), .. }
                if is_script(file) && find_file(sources, modules, file).is_none() =>
            {
                format!("No kernel in {file} has been compiled yet.")
            }
            LocationSpec::Line { .. } if has_functions && !has_lines => {
                crate::error::advice(crate::scope::are_machine_code(modules)).0.to_owned()
            }
            LocationSpec::Line { file: Some(file), .. } if find_file(sources, modules, file).is_none() => {
                format!("No source file named {file}.")
            }
            LocationSpec::Line { file: Some(file), line } => {
                format!("No device code at line {line} in file \"{file}\".")
            }
            LocationSpec::Line { line, .. } => format!("No device code at line {line} in the current file."),
        }
    }
}

fn files<'a>(modules: &[&'a DebugInfo]) -> impl Iterator<Item = &'a String> + Clone {
    modules.iter().flat_map(|info| info.module().files().values())
}

pub(crate) fn find_file(sources: &Sources, modules: &[&DebugInfo], name: &str) -> Option<String> {
    files(modules).find(|path| is_same_file(sources, name, path)).cloned()
}

pub(crate) fn main_file(modules: &[&DebugInfo]) -> Option<String> {
    let with_kernels: Vec<_> = modules
        .iter()
        .copied()
        .filter(|info| info.module().functions().iter().any(|function| function.is_kernel))
        .collect();
    let mut files = files(&with_kernels).chain(files(modules));
    let is_main = |path: &&String| {
        path.ends_with(".cu")
            || [".hip", ".cpp", ".cc"].iter().any(|it| path.ends_with(it))
                && crate::scope::are_machine_code(modules)
    };
    files.clone().find(is_main).or_else(|| files.next()).cloned()
}

/// Every function of a module, with the point of its first statement.
fn functions(info: &DebugInfo, module: usize) -> impl Iterator<Item = Result<(CodeAddress, &Function)>> {
    (0..info.module().functions().len()).filter_map(move |function| {
        let found = info.function(function).map_err(Error::from).transpose()?;
        Some(found.map(|found| (CodeAddress { module, function, statement: 0 }, found)))
    })
}

fn sites_in(start: CodeAddress, entries: Vec<(usize, usize)>) -> impl Iterator<Item = Site> {
    entries
        .into_iter()
        .map(move |(statement, level)| Site { point: CodeAddress { statement, ..start }, level })
}

/// Each code object has addresses of its own.
fn address_sites(modules: &[&DebugInfo], address: u32) -> Result<Vec<Site>> {
    let mut sites = Vec::new();
    for (module, info) in modules.iter().enumerate().filter(|(_, info)| info.module().line_table().is_some())
    {
        for function in functions(info, module) {
            let (start, function) = function?;
            let found = function
                .instructions()
                .find(|&it| function.instruction(it).is_some_and(|it| it.line == address));
            sites
                .extend(sites_in(start, Vec::from_iter(found.map(|it| (it, function.levels(it).len() - 1)))));
        }
    }
    Ok(sites)
}

fn function_sites(
    sources: &Sources,
    modules: &[&DebugInfo],
    file: Option<&str>,
    name: &str,
) -> Result<Vec<Site>> {
    let mut sites = Vec::new();
    // Templates inline one function thousands of times, and each match costs a demangling.
    let mut verdicts = HashMap::new();
    for (module, info) in modules.iter().enumerate() {
        for function in functions(info, module) {
            let (start, function) = function?;
            let mut wanted: Vec<Instance> = function.instances().collect();
            wanted.retain(|&instance| {
                let symbol = function.symbol(instance);
                *verdicts.entry(symbol).or_insert_with(|| debuginfo::name_matches(name, symbol))
            });
            if wanted.first() == Some(&Instance::default()) {
                sites.extend(sites_in(
                    start,
                    function.prologue_end().map(|end| (end, 0)).into_iter().collect(),
                ));
                wanted.remove(0);
            }
            if !wanted.is_empty() {
                let entries =
                    function.entries(|level| level.position.line != 0 && wanted.contains(&level.instance));
                sites.extend(sites_in(start, entries));
            }
        }
    }
    if let Some(file) = file {
        sites.retain(|&site| {
            crate::frame::line_at(modules, site).is_some_and(|line| is_same_file(sources, file, &line.file))
        });
    }
    Ok(sites)
}

/// A line with no code stands for the next one that has some, unless that would skip host code.
fn line_sites(sources: &Sources, modules: &[&DebugInfo], file: &str, line: u32) -> Result<Vec<Site>> {
    let mut candidates = Vec::new();
    let mut next: Option<SourceLine> = None;
    let mut is_in_function = false;
    for (module, info) in modules.iter().enumerate() {
        let mut paths = info.module().files().clone();
        paths.retain(|_, path| is_same_file(sources, file, path));
        for function in functions(info, module).take_while(|_| !paths.is_empty()) {
            let (start, function) = function?;
            // For each instance, whether it has code before the line, and its first line from there on.
            let mut extents: HashMap<Instance, (bool, Option<(u32, u32)>)> = HashMap::new();
            let heading = function.declared_at().filter(|at| at.line <= line && paths.contains_key(&at.file));
            // GCC doesn't mark inlined code, whose lines may come before a construct's. That ends on its own line.
            let last = function
                .instructions()
                .last()
                .filter(|_| info.module().functions()[start.function].is_outlined);
            let is_later =
                last.is_some_and(|last| function.levels_outwards(last).all(|it| it.position.line > line));
            extents.insert(Instance::default(), (heading.is_some(), None));
            for level in function.instructions().flat_map(|statement| function.levels_outwards(statement)) {
                let at = level.position;
                if at.line != 0 && paths.contains_key(&at.file) {
                    let (before, after) = extents.entry(level.instance).or_default();
                    *before |= at.line < line;
                    *after =
                        after.iter().copied().chain((at.line >= line).then_some((at.line, at.file))).min();
                }
            }
            for (before, (first, file)) in
                extents.into_values().filter_map(|(before, after)| Some((before, after?)))
            {
                is_in_function |= before && !is_later;
                candidates.push((first, file, start, function));
                if next.as_ref().is_none_or(|next| first < next.line) {
                    next = Some(SourceLine { file: paths[&file].clone(), line: first });
                }
            }
        }
    }
    let Some(next) =
        next.filter(|next| next.line == line || is_in_function || has_no_statement(sources, line, next))
    else {
        return Ok(Vec::new());
    };
    candidates.retain(|candidate| candidate.0 == next.line);
    candidates.sort_by_key(|&(_, file, start, _)| (start, file));
    candidates.dedup_by_key(|&mut (_, file, start, _)| (start, file));
    let sites = candidates.into_iter().flat_map(|(line, file, start, function)| {
        let is_here = |position: debuginfo::Position| (position.file, position.line) == (file, line);
        let mut entries = function.entries(|level| is_here(level.position));
        // clang may count part of a line as inside a call that the line makes. The caller's entry covers it.
        entries.retain(|&(statement, level)| {
            !function.levels(statement).iter().take(level).any(|caller| is_here(caller.position))
        });
        sites_in(start, entries)
    });
    Ok(sites.collect())
}

/// Whether only comments and a function's heading lie between a line and the code after it.
fn has_no_statement(sources: &Sources, from: u32, to: &SourceLine) -> bool {
    let is_statement = |text: &str| match is_script(&to.file) {
        true => text.trim().starts_with(|first| !matches!(first, '#' | '@')),
        false => text.split("//").next().is_some_and(|code| code.contains([';', '}'])),
    };
    let text = read_source(sources, &to.file).unwrap_or_default();
    let lines: Vec<&str> = text.lines().take(to.line as usize).collect();
    lines
        .get(from as usize - 1..to.line as usize - 1)
        .is_some_and(|between| !between.iter().copied().any(is_statement))
}

pub(crate) fn is_script(file: &str) -> bool {
    file.ends_with(".py")
}

impl LocationSpec {
    /// Whether its code can only come from a compilation while the program runs.
    pub fn is_in_script(&self) -> bool {
        matches!(self, LocationSpec::Function { file: Some(file), .. } | LocationSpec::Line { file: Some(file), .. } if is_script(file))
    }
}
