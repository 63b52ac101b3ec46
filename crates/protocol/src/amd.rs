//! The AMD GPUs that the device can present itself as, to HIP.

use serde::{Deserialize, Serialize};

/// In the order in which one is chosen from a binary that has code for several.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum AmdGpu {
    Gfx942,
    Gfx1100,
    Gfx90a,
    Gfx1201,
    Gfx1101,
    Gfx1102,
    Gfx1200,
}

use AmdGpu::*;

impl AmdGpu {
    pub const ALL: [AmdGpu; 7] = [Gfx942, Gfx1100, Gfx90a, Gfx1201, Gfx1101, Gfx1102, Gfx1200];
    /// The LDS of a workgroup, with nothing to opt in to.
    pub const SHARED_BYTES: u32 = 64 << 10;
    pub const PROCESSOR_THREADS: u32 = 2048;

    pub fn name(self) -> &'static str {
        ["gfx942", "gfx1100", "gfx90a", "gfx1201", "gfx1101", "gfx1102", "gfx1200"][self as usize]
    }

    /// Features, as in `gfx942:xnack-`, make no difference here.
    pub fn named(name: &str) -> Option<AmdGpu> {
        AmdGpu::ALL.into_iter().find(|gpu| name.split(':').next() == Some(gpu.name()))
    }

    /// The first whose name a binary has code for.
    pub fn first(has_code: impl Fn(&str) -> bool) -> Option<AmdGpu> {
        AmdGpu::ALL.into_iter().find(|gpu| has_code(gpu.name()))
    }

    /// What to tell a user whose binary has code for these targets, and none that the device takes.
    pub fn no_code(targets: &[String], asked: Option<AmdGpu>) -> String {
        let has = match targets {
            [] => "it has no code for any GPU".to_owned(),
            _ => format!("it has code only for {}", targets.join(", ")),
        };
        match asked.map(AmdGpu::name) {
            Some(asked) if targets.iter().any(|target| AmdGpu::named(target).is_some()) => {
                format!("{has}; leave out `--arch`, or build it with `--offload-arch={asked}`")
            }
            Some(asked) => format!("{has}; build it with `--offload-arch={asked}`"),
            None => format!("{has}; build it with an `--offload-arch` of {}", AmdGpu::names()),
        }
    }

    /// For a message.
    pub fn names() -> String {
        let mut names = AmdGpu::ALL.map(AmdGpu::name);
        names.sort_by_key(|name| (name.len(), *name));
        let [others @ .., last] = names;
        format!("{} or {last}", others.join(", "))
    }

    /// The major and minor numbers in its name.
    pub fn generation(self) -> (u32, u32) {
        match self {
            Gfx90a => (9, 0),
            Gfx942 => (9, 4),
            Gfx1100 | Gfx1101 | Gfx1102 => (11, 0),
            Gfx1200 | Gfx1201 => (12, 0),
        }
    }

    pub fn wave_size(self) -> u32 {
        if self.generation().0 == 9 { 64 } else { 32 }
    }

    /// Those of the MI300X, RX 7900 XTX, MI210, RX 9070 XT, RX 7800 XT, RX 7600 and RX 9060 XT. On a Radeon
    /// HIP counts pairs of compute units.
    pub fn processors(self) -> u32 {
        [304, 48, 104, 32, 30, 16, 16][self as usize]
    }

    /// How many waves a processor's four SIMDs have the vector registers for.
    pub fn resident_waves(self, lanes: u32, registers: u32) -> u32 {
        // For waves of 64 lanes. Those of 32 get twice as many, in steps twice as large.
        let (file, step) = match self {
            Gfx90a | Gfx942 | Gfx1102 => (512, 8),
            _ => (768, 12),
        };
        let scale = if lanes == 32 { 2 } else { 1 };
        4 * (file * scale / registers.clamp(1, 512).next_multiple_of(step * scale))
    }
}
