//! A thread's call stack as its source has it: an inlined call is a frame too.

use debuginfo::{DebugInfo, Level};
use engine::{CodeAddress, Dim3, Program, ThreadView};

use crate::SourceLine;
use crate::openmp::{hide_runtime, is_library};
use crate::scope::{Site, function_at};

/// An instruction, within one function of the source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CodeLocation {
    /// Mangled.
    pub symbol: String,
    /// `None` without line information.
    pub source: Option<SourceLine>,
    /// The instruction's line in its module's PTX, which serves as its address.
    pub ptx_line: u32,
    pub module: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub location: CodeLocation,
    /// Whether some of its line has run already, as in a frame that waits for a call.
    pub is_mid_line: bool,
    /// The grid's and the block's extents, for the kernel's own frame.
    pub launch: Option<(Dim3, Dim3)>,
    pub(crate) site: Site,
    /// Which of the engine's frames it is in.
    pub(crate) real: usize,
}

pub(crate) fn modules_of(program: &Program) -> Vec<&DebugInfo> {
    program.all_debug_info().iter().collect()
}

/// The levels of an instruction, outermost first.
pub(crate) fn levels_at(modules: &[&DebugInfo], point: CodeAddress) -> Vec<Level> {
    function_at(modules, point).map(|function| function.levels(point.statement)).unwrap_or_default()
}

pub(crate) fn line_at(modules: &[&DebugInfo], Site { point, level }: Site) -> Option<SourceLine> {
    let function = function_at(modules, point).filter(|_| !is_library(modules[point.module]))?;
    let own = function.levels(point.statement).get(level).copied().filter(|own| own.position.line != 0);
    let at = own
        .or_else(|| function.levels(function.nearest_with_line(point.statement)).get(level).copied())?
        .position;
    let file = modules[point.module].module().files().get(&at.file).filter(|_| at.line != 0)?;
    Some(SourceLine { file: file.clone(), line: at.line })
}

/// The line on which the site's function starts. For an inlined one, its first code must do.
pub(crate) fn heading(modules: &[&DebugInfo], site: Site) -> Option<SourceLine> {
    let declared_at = function_at(modules, site.point)?.declared_at().filter(|_| site.level == 0);
    line_at(modules, site)
        .map(|first| SourceLine { line: declared_at.map_or(first.line, |at| at.line), ..first })
}

pub(crate) fn locate(modules: &[&DebugInfo], site: Site) -> Option<CodeLocation> {
    let function = function_at(modules, site.point)?;
    Some(CodeLocation {
        symbol: function.symbol(function.levels(site.point.statement).get(site.level)?.instance).to_owned(),
        source: line_at(modules, site),
        ptx_line: function.instruction(site.point.statement)?.line,
        // GCC's modules have no names of their own.
        module: match modules[site.point.module] {
            module if is_library(module) => "GCC's libraries".to_owned(),
            module if module.host_version().is_some() => "the program".to_owned(),
            module => module.module().name().to_owned(),
        },
    })
}

/// Innermost first. A thread at the start of an inlined call is also still in its caller, and `deepest`
/// says how many such calls it has entered.
pub(crate) fn frames(modules: &[&DebugInfo], thread: &ThreadView, deepest: Option<usize>) -> Vec<Frame> {
    let mut frames = Vec::new();
    for (real, point) in thread.stack().into_iter().enumerate() {
        let Some(function) = function_at(modules, point) else { continue };
        let innermost = function.levels(point.statement).len().saturating_sub(1);
        let first = deepest.filter(|_| real == 0).map_or(innermost, |deepest| deepest.min(innermost));
        for level in (0..=first).rev() {
            let site = Site { point, level };
            let Some(location) = locate(modules, site) else { continue };
            let is_mid_line = level == first
                && (real > 0 || location.source.is_none() || !function.starts_line(point.statement));
            frames.push(Frame { location, is_mid_line, launch: None, site, real });
        }
    }
    hide_runtime(&mut frames, thread);
    if let Some(kernel) = frames.last_mut() {
        kernel.launch = Some((thread.launch().grid, thread.launch().block));
    }
    frames
}
