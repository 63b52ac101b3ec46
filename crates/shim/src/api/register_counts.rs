//! How many registers a kernel takes on a GPU. We allocate none, so the count is ptxas's: from the machine code
//! that came with the PTX, or else from running ptxas if it is at hand.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{MemfdFlags, memfd_create};

use crate::ffi::Pointer;
use crate::images;
use crate::properties::{REGISTERS_PER_BLOCK, WARP_SIZE};
use crate::records::code::{Code, Kernel, Library, ReadyKernel};
use crate::state::State;

/// What a kernel claims if nothing says. It never limits a launch.
const UNKNOWN: u32 = 32;
const MOST: u32 = 255;
/// These two are as in cuda_occupancy.h. Each partition of a multiprocessor has its share of the registers.
const GRANULE: u32 = 256;
const PARTITIONS: u32 = 4;

impl ReadyKernel {
    pub fn registers(&self) -> u32 {
        self.counted_registers.unwrap_or(UNKNOWN)
    }

    /// How many of its warps a multiprocessor has the registers for.
    pub fn most_warps(&self) -> u32 {
        match self.amd {
            Some(gpu) => gpu.resident_waves(self.warp_size(), self.registers()),
            None => most_warps(self.registers()),
        }
    }

    pub fn warp_size(&self) -> u32 {
        self.info.wave.map_or(WARP_SIZE, |wave| wave.lanes)
    }

    /// Whether a block of this size fits, whatever the count. ptxas keeps to the bounds that a kernel declares.
    pub fn surely_fits(&self, threads: u32) -> bool {
        threads <= most_warps(MOST) * WARP_SIZE
            || self.info.max_threads.or(self.info.required_threads).is_some()
    }
}

fn most_warps(registers: u32) -> u32 {
    REGISTERS_PER_BLOCK / PARTITIONS / (registers.clamp(1, MOST) * WARP_SIZE).next_multiple_of(GRANULE)
        * PARTITIONS
}

fn find_ptxas() -> Option<PathBuf> {
    let roots = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = roots.map(|root| Path::new(&root).join("bin")).chain(std::env::split_paths(&path));
    folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join("ptxas")).find(|it| it.is_file())
}

fn ask_ptxas(image: &[u8], kernel: &str, device: ptx::Capability, limit: Option<u32>) -> Option<u32> {
    let (ptxas, sources) = (find_ptxas()?, ptx::load("", image, device).ok()?);
    // Units that must be linked have no count until they are.
    let [ptx::Source { text, .. }] = &sources[..] else { return None };
    let mut input = std::fs::File::from(memfd_create("ptx", MemfdFlags::CLOEXEC).ok()?);
    input.write_all(text).ok()?;
    let target = ptx::target(text).filter(|it| it.ends_with('a')).map_or(device.0.to_string(), str::to_owned);
    let mut command = Command::new(ptxas);
    command.args(["-v", &format!("-arch=sm_{target}"), "-e", kernel, "-o", "/dev/null", "/dev/stdin"]);
    command.args(limit.map(|limit| format!("--maxrregcount={limit}")));
    let output = command.env_remove("LD_PRELOAD").stdin(input).stdout(Stdio::null()).output().ok()?;
    String::from_utf8_lossy(&output.stderr).split_once("Used ")?.1.split_once(" registers")?.0.parse().ok()
}

fn count(library: &mut Library, kernel: &str, device: ptx::Capability) -> Option<u32> {
    let image = match &library.code {
        Code::Registered(wrapper) => images::linked(wrapper.bytes()).ok()?,
        _ => &library.given,
    };
    let registers = library.registers.get_or_insert_with(|| ptx::registers(image, device));
    let limit = library.register_limit.or(registers.limit);
    registers.counts.get(kernel).copied().or_else(|| ask_ptxas(image, kernel, device, limit))
}

/// Finds the count of a kernel that is ready, once. That takes time, so it is put off until something depends on it.
pub fn count_registers(state: &mut State, context: crate::ffi::Handle, function: Pointer) {
    let State { registry, contexts, .. } = state;
    let handle = registry.stubs.get(&function).copied().unwrap_or(function);
    let ready = contexts.get_mut(&context).and_then(|context| context.kernels.get_mut(&handle));
    if let Some(ready) = ready.filter(|ready| ready.counted_registers.is_none())
        && let Some(Kernel { library, name }) = registry.kernels.get(&handle)
        && let Some(library) = registry.libraries.get_mut(library)
    {
        let device = ptx::Capability(ready.architecture.capability);
        ready.counted_registers = Some(count(library, &name.to_string_lossy(), device).unwrap_or(UNKNOWN));
    }
}
