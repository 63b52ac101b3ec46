//! Pairs GCC's device code with the host's half of the same file, and tells the user's frames from libgomp's.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use debuginfo::host_version::{HostVersion, Region};
use debuginfo::{DebugInfo, LazyHostVersion};
use engine::{Author, CodeAddress, Kernel, Model, ThreadView};
use object::{Object, ObjectSection};
use recording::{HostCode, Recording};

use super::targets::Elf;
use crate::Frame;

/// GCC gives a file this section if it has device code.
pub(super) const OFFLOAD_SECTION: &str = ".gnu.offload_funcs";

fn read(paths: &[PathBuf], kernels: &[String]) -> Option<HostCode> {
    for path in paths {
        let Ok(bytes) = std::fs::read(path) else { continue };
        let Some(elf) = Elf::parse(&*bytes).ok().filter(|elf| elf.section_by_name(OFFLOAD_SECTION).is_some())
        else {
            continue;
        };
        let data = elf.section_by_name(".rodata").and_then(|section| section.data().ok()).unwrap_or_default();
        let strings: std::collections::HashSet<_> = data.split(|&byte| byte == 0).collect();
        let Some(text) =
            elf.section_by_name(".text").filter(|_| kernels.iter().all(|it| strings.contains(it.as_bytes())))
        else {
            continue;
        };
        if elf.section_by_name(".debug_info").is_none() {
            break;
        }
        let sections = elf.sections().filter_map(|section| {
            let name = section.name().ok().filter(|name| *name == ".text" || name.starts_with(".debug_"))?;
            Some((name.into(), section.uncompressed_data().ok()?.into_owned()))
        });
        return Some(HostCode {
            kernels: kernels.to_vec(),
            address: text.address(),
            sections: sections.collect(),
        });
    }
    None
}

fn host_version_of(code: Option<HostCode>) -> Result<HostVersion, String> {
    let HostCode { address, mut sections, .. } =
        code.ok_or("Build the program with -g to see those that are mapped.")?;
    let text = sections.extract_if(.., |(name, _)| name == ".text").last().unwrap_or_default().1;
    HostVersion::new(sections.into_iter().collect(), text, address)
        .map_err(|error| format!("The program's host code: {error}."))
}

/// Those that GCC has made of constructs.
fn kernels_of(modules: &[&DebugInfo]) -> Vec<String> {
    let functions =
        modules.iter().filter(|info| info.has_constructs()).flat_map(|info| info.module().functions());
    let kernels = functions.filter(|function| function.is_kernel);
    kernels.map(|kernel| kernel.name.to_string()).collect()
}

/// What a recording needs from a process's files, if the program is GCC's.
pub fn host_code(process: i32, program: &engine::Program) -> Option<HostCode> {
    let kernels =
        Some(kernels_of(&crate::frame::modules_of(program))).filter(|kernels| !kernels.is_empty())?;
    read(&Vec::from_iter(crate::host::code_of(process).into_iter().map(|(_, path)| path)), &kernels)
}

/// If these modules are GCC's, their host version is in the recording, or else in one of the files that `paths` gives.
pub(crate) fn attach_host_version(
    modules: &[&DebugInfo],
    recording: Option<Arc<Recording>>,
    paths: impl FnOnce() -> Vec<PathBuf>,
) {
    let kernels = kernels_of(modules);
    if !kernels.is_empty() {
        let paths = paths();
        let find = move || match recording {
            Some(recording) => {
                recording.host_code.iter().find(|it| it.kernels.contains(&kernels[0])).cloned()
            }
            None => read(&paths, &kernels),
        };
        let version: LazyHostVersion = Arc::new(LazyLock::new(Box::new(move || host_version_of(find()))));
        modules.iter().for_each(|module| module.set_host_version(&version));
    }
}

/// Whether GCC has linked a module in. Its lines are in sources that the user doesn't have, so they don't count.
pub(crate) fn is_library(module: &DebugInfo) -> bool {
    module.host_version().is_some() && !module.has_constructs()
}

/// Whether code is in one of GCC's functions that the host has too.
pub(crate) fn is_declare_target(modules: &[&DebugInfo], point: CodeAddress) -> bool {
    let info = modules[point.module];
    info.host_version().is_some() && !info.module().functions()[point.function].is_outlined
}

pub(super) fn region_of(kernel: &Kernel) -> Option<Arc<Region>> {
    let version = (***kernel.program().debug_info(0).host_version()?).as_ref().ok()?;
    version.region(kernel.symbol(), &kernel.construct()?.file).ok()?
}

/// Leaves out libgomp's frames between the user's, and the kernel that only starts libgomp.
pub(crate) fn hide_runtime(frames: &mut Vec<Frame>, thread: &ThreadView) {
    let Some(in_team) = thread.in_team() else { return };
    if in_team.model == Model::OpenMp && frames.len() > 1 {
        frames.pop();
    }
    let is_runtimes = |frame: &Frame| thread.program().author(frame.site.point.module) == Author::Runtime;
    let mut is_innermost = true;
    frames.retain(|frame| {
        is_innermost &= is_runtimes(frame);
        is_innermost || !is_runtimes(frame)
    });
}
