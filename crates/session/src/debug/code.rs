//! The file that is debugged, and the device code that is known before it runs.

use std::path::{Path, PathBuf};

use ptx::LoadProblem;

use crate::{DeviceChoice, Error, Result, recordings};

/// As GDB does, looks in the working directory and then along `PATH`.
pub fn find_program(name: &Path) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").filter(|_| name.components().count() == 1).unwrap_or_default();
    let on_path = || std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    let found = if name.is_file() { name.to_owned() } else { on_path().unwrap_or_else(|| name.to_owned()) };
    let missing = |error| Error::NoSuchProgram { path: name.to_owned(), error };
    if !found.metadata().map_err(missing)?.is_file() || name.extension().is_some_and(|it| it == "cu") {
        return Err(Error::NotAProgram(name.to_owned()));
    }
    std::path::absolute(found).map_err(missing)
}

/// The device code in the program's own file. A script has none, and nor has a program whose kernels
/// are all in libraries; their breakpoints stay pending until it runs.
pub(super) fn of_program(
    path: &Path,
    device: &DeviceChoice,
    known: &sources::Sources,
) -> Result<Vec<ptx::Module>> {
    let bytes = std::fs::read(path).map_err(Error::device_code)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let sources = match ptx::load(&name, &bytes, device.capability_for(&bytes)) {
        Err(error) if matches!(error.problem, LoadProblem::Unrecognized | LoadProblem::NoDeviceCode) => {
            Vec::new()
        }
        sources => sources.map_err(Error::device_code)?,
    };
    let modules: Result<Vec<_>, _> = sources.into_iter().map(ptx::Source::parse).collect();
    let modules = modules.map_err(Error::device_code)?;
    modules.iter().for_each(|module| device::note_module(known, path, module));
    Ok(modules)
}

/// The device code of all that a recording loaded.
pub(super) fn of_recording(recording: &recording::Recording) -> Result<Vec<ptx::Module>> {
    let (sources, _) = recordings::device_code(recording)?;
    let mut modules: Vec<_> = sources.into_iter().filter_map(|source| source.parse().ok()).collect();
    for process in &recording.processes {
        process.complete_paths(modules.iter_mut().flat_map(|module| module.files.values_mut()));
    }
    Ok(modules)
}
