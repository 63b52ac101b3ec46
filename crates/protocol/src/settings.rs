//! What the user has asked of the device.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub architecture: crate::Architecture,
    /// Whether a client may raise it to what its code needs, as it may if the user has named none.
    pub chooses_architecture: bool,
    /// What the device is to HIP, if the user has said.
    pub amd_gpu: Option<crate::AmdGpu>,
    /// How many devices there are, if the user has said.
    pub devices: Option<u8>,
    /// Added to the options of every compilation.
    pub build_options: Vec<u8>,
    /// Whether kernels should describe their variables, and not be optimised.
    pub debug: bool,
    pub max_block_threads: u32,
    /// For each block.
    pub shared_bytes: u32,
    pub memory_bytes: u64,
    /// Whether a launch of a [`crate::Range`] runs only its first and last block.
    pub ends_only: bool,
    /// Whether the run is being recorded.
    pub is_recorded: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            architecture: crate::Architecture::DEFAULT,
            chooses_architecture: false,
            amd_gpu: None,
            devices: None,
            build_options: Vec::new(),
            debug: false,
            max_block_threads: 1024,
            shared_bytes: 48 << 10,
            memory_bytes: crate::MEMORY_CAPACITY,
            ends_only: false,
            is_recorded: false,
        }
    }
}
