//! Makes the shim visible to the program, from memory.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::net::{Shutdown, sockopt::socket_peercred};
use rustix::process::geteuid;

use crate::Installation;

const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";
const MEMFD_PREFIX: &str = "warpstep-";

/// What `execvp` searches when there is no `PATH`, and what shells add to that.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The libraries can be loaded for as long as this lives.
pub struct Preloads {
    libraries: Vec<(File, PathBuf)>,
    /// For a debugger to load, not the program.
    ompd: (File, PathBuf),
    stand_ins: StandIns,
}

/// A sealed file in memory, and the path by which other processes open it.
fn in_memory(name: &str, bytes: &[u8]) -> io::Result<(File, PathBuf)> {
    // Not our process id, which `/proc` may know by another number in a container.
    let descriptors = Path::new("/proc").join(fs::read_link("/proc/self")?).join("fd");
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(memfd_create(format!("{MEMFD_PREFIX}{name}"), flags)?);
    file.write_all(bytes)?;
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    let path = descriptors.join(file.as_raw_fd().to_string());
    Ok((file, path))
}

/// The stand-ins are large and few programs need them, so their file is made when a shim first asks for its path.
struct StandIns {
    listener: UnixListener,
    name: String,
}

impl StandIns {
    fn offer(bytes: &'static [u8]) -> io::Result<StandIns> {
        let (listener, name) = super::listen()?;
        let callers = listener.try_clone()?;
        thread::Builder::new().name("stand-ins".to_owned()).spawn(move || {
            let mut made = None;
            for mut shim in callers.incoming().map_while(Result::ok) {
                if socket_peercred(&shim).is_ok_and(|peer| peer.uid == geteuid()) {
                    made = made.or_else(|| in_memory("stand-ins", bytes).ok());
                    // The shim reports an empty answer.
                    let _ = made.as_ref().map(|(_, path)| shim.write_all(path.as_os_str().as_bytes()));
                }
            }
        })?;
        Ok(StandIns { listener, name })
    }
}

impl Drop for StandIns {
    /// Ends the thread.
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.listener, Shutdown::Read);
    }
}

impl Preloads {
    pub fn create(installation: &Installation) -> io::Result<Preloads> {
        let libraries = installation.preloads.iter().map(|(name, bytes)| in_memory(name, bytes));
        Ok(Preloads {
            libraries: libraries.collect::<io::Result<_>>()?,
            ompd: in_memory("libompd.so", installation.ompd)?,
            stand_ins: StandIns::offer(installation.stand_ins)?,
        })
    }

    pub fn add_to(&self, command: &mut Command) {
        let inherited = value_for(command, "LD_PRELOAD");
        let entries = inherited.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes);
        let users = entries.filter(|entry| !entry.is_empty() && !is_from_outer_run(entry));
        let all: Vec<&OsStr> = users.chain(self.libraries.iter().map(|(_, path)| path.as_os_str())).collect();
        command.env("LD_PRELOAD", all.join(OsStr::new(":")));

        // An OpenCL loader that is linked statically or opened by its path finds the shim, and no other driver.
        // ocl-icd reads the first of these, and Khronos's loader both.
        if let Some((_, shim)) = self.libraries.first() {
            command.envs(["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"].map(|name| (name, shim)));
            // NVTX has one tool at a time, and the user may have chosen another.
            let tool = value_for(command, NVTX_VARIABLE);
            if tool.is_empty() || is_from_outer_run(&tool) {
                command.env(NVTX_VARIABLE, shim);
            }
        }

        command.env(protocol::OMPD_VARIABLE, &self.ompd.1);
        command.env(protocol::LIBRARIES_VARIABLE, &self.stand_ins.name);

        // AddressSanitizer refuses to start when a preloaded library comes before its own.
        let mut options = value_for(command, "ASAN_OPTIONS");
        options.push(if options.is_empty() { "" } else { ":" });
        options.push("verify_asan_link_order=0");
        command.env("ASAN_OPTIONS", options);
    }
}

/// Puts the folder of the driver's tools on the command's search paths.
pub fn add_tools(folder: &Path, command: &mut Command) {
    let join = |parts: [OsString; 2]| {
        Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(":".as_ref())
    };
    let inherited = Some(value_for(command, "PATH")).filter(|path| !path.is_empty());
    // First, as a real `nvidia-smi` would describe a GPU that the program can't use.
    command.env("PATH", join([folder.join("bin").into(), inherited.unwrap_or(DEFAULT_PATH.into())]));
    // Last, as the toolkit's own stubs are as good.
    for name in ["LIBRARY_PATH", "CMAKE_LIBRARY_PATH"] {
        command.env(name, join([value_for(command, name), folder.join("lib").into()]));
    }
}

/// What the command would see in this variable.
fn value_for(command: &Command, name: &str) -> OsString {
    match command.get_envs().find(|(key, _)| *key == name) {
        Some((_, value)) => value.unwrap_or_default().to_owned(),
        None => std::env::var_os(name).unwrap_or_default(),
    }
}

/// Under another warpstep, its shim is in `LD_PRELOAD` already. Two would both claim each call.
fn is_from_outer_run(entry: &OsStr) -> bool {
    let target = fs::read_link(entry).unwrap_or_default();
    target.to_string_lossy().strip_prefix("/memfd:").is_some_and(|name| name.starts_with(MEMFD_PREFIX))
}
