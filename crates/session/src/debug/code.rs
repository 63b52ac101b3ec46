//! The file that is debugged, and the device code that is known before it runs.

use std::path::{Path, PathBuf};

use codeobject::CodeObject;
use debuginfo::DebugInfo;
use protocol::AmdGpu;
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
) -> Result<Vec<DebugInfo>> {
    let bytes = std::fs::read(path).map_err(Error::device_code)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let objects = code_objects(&name, &bytes, device.amd_gpu);
    if !objects.is_empty() {
        return Ok(described(Vec::new(), objects));
    }
    let sources = match ptx::load(&name, &bytes, device.capability_for(&bytes)) {
        Err(error) if matches!(error.problem, LoadProblem::Unrecognized | LoadProblem::NoDeviceCode) => {
            Vec::new()
        }
        sources => sources.map_err(Error::device_code)?,
    };
    let modules: Result<Vec<_>, _> = sources.into_iter().map(ptx::Source::parse).collect();
    let modules = modules.map_err(Error::device_code)?;
    modules.iter().for_each(|module| device::note_module(known, path, module));
    Ok(described(modules, Vec::new()))
}

/// What a run would load from each of a file's bundles.
fn code_objects(name: &str, file: &[u8], asked: Option<AmdGpu>) -> Vec<(String, Vec<u8>)> {
    let bundles = codeobject::bundles(file).unwrap_or_default();
    let gpu = asked.or_else(|| AmdGpu::first(|gpu| bundles.iter().any(|it| it.entry_for(gpu).is_some())));
    let contents =
        |bundle: &codeobject::Bundle| Some(bundle.contents(bundle.entry_for(gpu?.name())?).to_vec());
    bundles.iter().filter_map(contents).map(|bytes| (name.to_owned(), bytes)).collect()
}

/// A code object that is damaged is reported when the program loads it.
fn described(modules: Vec<ptx::Module>, objects: Vec<(String, Vec<u8>)>) -> Vec<DebugInfo> {
    let objects = objects.into_iter().filter_map(|(name, bytes)| CodeObject::parse(name, bytes).ok());
    let modules = modules.into_iter().map(|module| engine::debug_info(module.into()));
    modules.chain(objects.map(|object| engine::code_object_debug_info(object.into()))).collect()
}

/// The device code of all that a recording loaded.
pub(super) fn of_recording(recording: &recording::Recording) -> Result<Vec<DebugInfo>> {
    let (sources, objects) = recordings::device_code(recording)?;
    let mut modules: Vec<_> = sources.into_iter().filter_map(|source| source.parse().ok()).collect();
    for process in &recording.processes {
        process.complete_paths(modules.iter_mut().flat_map(|module| module.files.values_mut()));
    }
    Ok(described(modules, objects))
}
