//! What a user may choose about the device. `None` leaves a choice to warpstep, or to a recording.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use protocol::{AmdGpu, Architecture, Settings};

use crate::{Error, Result};

#[derive(Debug, Clone, Default)]
pub struct DeviceChoice {
    pub architecture: Option<Architecture>,
    pub amd_gpu: Option<AmdGpu>,
    pub count: Option<u8>,
    pub memory_bytes: Option<u64>,
    pub opencl: OpenClChoice,
}

#[derive(Debug, Clone, Default)]
pub struct OpenClChoice {
    /// Added to those of every build.
    pub build_options: Vec<OsString>,
    pub max_work_items: Option<u32>,
    pub local_bytes: Option<u32>,
    pub global_bytes: Option<u64>,
}

impl DeviceChoice {
    /// The device for a program.
    pub fn settings(&self) -> Settings {
        let (usual, opencl) = (Settings::default(), &self.opencl);
        Settings {
            architecture: self.architecture.unwrap_or(Architecture::DEFAULT),
            chooses_architecture: self.architecture.is_none(),
            amd_gpu: self.amd_gpu,
            devices: self.count,
            memory_bytes: self.memory_bytes.or(opencl.global_bytes).unwrap_or(usual.memory_bytes),
            build_options: opencl.build_options.join(" ".as_ref()).as_bytes().to_vec(),
            max_block_threads: opencl.max_work_items.unwrap_or(usual.max_block_threads),
            shared_bytes: opencl.local_bytes.unwrap_or(usual.shared_bytes),
            ..usual
        }
    }

    /// A recording's device. Only its memory can be changed, to hold a stranger's recording to a size.
    pub fn adopt(&self, recorded: &Settings) -> Result<Settings> {
        let changes = [
            ("--arch", self.architecture.is_some_and(|chosen| chosen != recorded.architecture)),
            ("--arch", self.amd_gpu.is_some()),
            ("--devices", self.count.is_some_and(|count| count != recorded.devices.unwrap_or(1))),
            ("--build-options", !self.opencl.build_options.is_empty()),
            ("--max-wgsize", self.opencl.max_work_items.is_some()),
            ("--local-mem-size", self.opencl.local_bytes.is_some()),
            ("--global-mem-size", self.opencl.global_bytes.is_some()),
        ];
        if let Some((option, _)) = changes.into_iter().find(|(_, is_changed)| *is_changed) {
            return Err(Error::RecordedDevice(option));
        }
        Ok(Settings { memory_bytes: self.memory_bytes.unwrap_or(recorded.memory_bytes), ..recorded.clone() })
    }

    /// The capability by which a run would choose among this file's PTX.
    pub fn capability_for(&self, file: &[u8]) -> ptx::Capability {
        let usual = ptx::Capability(self.architecture.unwrap_or(Architecture::DEFAULT).capability);
        let needed = self.architecture.is_none().then(|| ptx::needs(file, usual).into_iter().max()).flatten();
        needed.map_or(usual, |it| it.max(ptx::Capability(Architecture::at_least(it.0).capability)))
    }
}
