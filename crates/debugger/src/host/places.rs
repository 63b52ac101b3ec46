//! Which breakpoints are in host code.

use std::path::{Path, PathBuf};

use super::backend::Trap;
use super::binaries::{Binary, HostSite, code_of, is_for_both};
use super::state::Host;
use crate::breakpoints::Breakpoints;
use crate::code::Code;
use crate::openmp::is_declare_target;
use crate::{Breakpoint, CodeLocation, Error, LocationSpec, Result, SourceLine, frame, place, read_source};

impl Host {
    /// Calls `look` with a file's host code, if it has any.
    pub(super) fn in_binary<T>(&self, path: &Path, look: impl FnOnce(&Binary) -> Option<T>) -> Option<T> {
        let mut binaries = self.binaries.borrow_mut();
        let open = || Binary::open(&self.sources, path, self.program.as_deref() == Some(path));
        binaries.entry(path.to_owned()).or_insert_with(open).as_ref().and_then(look)
    }

    fn find_in(
        &self,
        code: &Code,
        paths: &[PathBuf],
        place: &LocationSpec,
    ) -> Option<(HostSite, CodeLocation)> {
        let place = match place {
            &LocationSpec::Line { file: None, line } => {
                LocationSpec::Line { file: place::main_file(&code.modules()), line }
            }
            place => place.clone(),
        };
        // Python's wheels may keep their builders' lines, and Triton's has all of LLVM, with every likely name.
        let is_meant = |(site, at): &(HostSite, CodeLocation)| {
            !site.binary.iter().any(|part| part == "site-packages" || part == "dist-packages")
                || at.source.as_ref().is_some_and(|source| read_source(&code.sources, &source.file).is_ok())
        };
        paths.iter().find_map(|path| self.in_binary(path, |binary| binary.find(&place)).filter(is_meant))
    }

    /// Host code at a place, in the program's file or in what its processes have loaded.
    fn find(&self, code: &Code, place: &LocationSpec) -> Option<(HostSite, CodeLocation)> {
        let loaded = self.run.iter().flat_map(|run| run.processes()).flat_map(code_of);
        let paths: Vec<_> = self.program.iter().cloned().chain(loaded.map(|(_, path)| path)).collect();
        self.find_in(code, &paths, place)
    }

    /// The same, if a host debugger could stop there.
    pub(crate) fn has_code_at(&self, code: &Code, place: &LocationSpec) -> bool {
        self.choice.tool().is_ok() && self.find(code, place).is_some()
    }

    /// Why a place has no breakpoint, given why it has none in device code.
    pub(crate) fn absence(&self, code: &Code, place: &LocationSpec, on_device: String) -> String {
        let has_lines = |path: &PathBuf| self.in_binary(path, |binary| Some(binary.has_lines()));
        match self.choice.tool() {
            Err(why) if self.find(code, place).is_some() => why.to_string(),
            Ok(_)
                if on_device.starts_with("No device code")
                    && self.program.as_ref().and_then(has_lines) == Some(false) =>
            {
                on_device + " For the lines of host code, build with -g."
            }
            _ => on_device,
        }
    }

    pub(crate) fn line(&self, code: &Code, place: &LocationSpec) -> Option<SourceLine> {
        let found = self.find(code, place)?.1.source?;
        Some(if let &LocationSpec::Line { line, .. } = place { SourceLine { line, ..found } } else { found })
    }

    /// Adds a breakpoint whose device code has been looked for. If it has some, it is the host's too only
    /// in a `__host__ __device__` or `declare target` function.
    pub(crate) fn add_breakpoint<'a>(
        &mut self,
        code: &Code,
        breakpoints: &'a mut Breakpoints,
        mut breakpoint: Breakpoint,
    ) -> Result<&'a Breakpoint> {
        let is_shared = || {
            // Finding the sites again is slow, and most files have no such function.
            let file = breakpoint.locations.first().and_then(|first| first.source.as_ref());
            let text = file.and_then(|at| read_source(&code.sources, &at.file).ok()).unwrap_or_default();
            let modules = code.modules();
            let is_gccs = modules.iter().any(|module| module.host_version().is_some());
            if !is_gccs && !text.contains("__host__") {
                return false;
            }
            let sites = breakpoint.place().sites(&code.sources, &modules).unwrap_or_default();
            if sites.iter().any(|site| is_declare_target(&modules, site.point)) {
                return true;
            }
            sites
                .first()
                .and_then(|&site| frame::heading(&modules, site))
                .is_some_and(|at| is_for_both(&code.sources, &at))
        };
        let is_pending = breakpoint.locations.is_empty();
        let seeks = self.choice.tool().is_ok() && (is_pending || is_shared());
        let found = seeks.then(|| self.find(code, breakpoint.place())).flatten();
        if breakpoint.message.is_some() {
            if is_pending && found.is_some() {
                return Err(Error::new("That place is in host code, where \"dprintf\" is not supported."));
            }
            return Ok(breakpoints.add(breakpoint));
        }
        let (site, location) = found.unzip();
        breakpoint.locations.extend(location);
        let breakpoint = breakpoints.add(breakpoint);
        if seeks {
            self.sites.insert(breakpoint.number, site);
        }
        Ok(breakpoint)
    }

    /// Looks for the pending breakpoints in a process that has loaded more code.
    pub(super) fn place_pending(&mut self, code: &Code, breakpoints: &mut Breakpoints, process: i32) {
        let is_open = |it: &&Breakpoint| it.locations.is_empty() && self.sites.contains_key(&it.number);
        let pending: Vec<_> = breakpoints.iter().filter(is_open).cloned().collect();
        let Some(run) = self.run.as_mut().filter(|_| !pending.is_empty()) else { return };
        let paths = code_of(process).into_iter().map(|(_, path)| path);
        let paths: Vec<_> = paths.filter(|path| run.searched.insert(path.clone())).collect();
        for breakpoint in pending {
            let Some((site, location)) = self.find_in(code, &paths, breakpoint.place()) else { continue };
            self.sites.insert(breakpoint.number, Some(site));
            breakpoints
                .get_mut(breakpoint.number)
                .into_iter()
                .for_each(|it| it.locations = vec![location.clone()]);
        }
    }

    /// The enabled breakpoints in host code, each with the file that it is in.
    pub(super) fn traps(&self, breakpoints: &Breakpoints) -> (Vec<Trap>, Vec<PathBuf>) {
        let trap = |breakpoint: &Breakpoint| {
            let site = self.sites.get(&breakpoint.number)?.clone()?;
            let (number, condition) = (breakpoint.number, breakpoint.condition.clone());
            Some((Trap { number, place: site.place, condition }, site.binary))
        };
        breakpoints.iter().filter(|breakpoint| breakpoint.is_enabled).filter_map(trap).unzip()
    }
}
