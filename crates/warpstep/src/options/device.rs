//! The options that shape the device, which `run`, `check` and `debug` share.

use std::ffi::OsString;

use protocol::{AmdGpu, Architecture};
use session::DeviceChoice;

use super::opencl::OpenClOptions;

#[derive(clap::Args, Default, Clone)]
pub struct DeviceOptions {
    #[command(flatten)]
    pub arch: ArchOption,
    #[command(flatten)]
    pub count: CountOption,
    /// Each device's memory, such as 512M or 16G; an allocation past it fails as on a GPU [default: 40G]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = None)]
    #[arg(conflicts_with = "global_mem_size")]
    memory: Option<u64>,
    #[command(flatten)]
    opencl: OpenClOptions,
}

#[derive(clap::Args, Default, Clone, Copy)]
pub struct ArchOption {
    /// The GPU: sm_70 to sm_90a, or AMD's gfx90a, gfx942, gfx1100 or gfx1201 [default: sm_80, or what the program's code needs]
    #[arg(long, value_name = "GPU", value_parser = parse_architecture, help_heading = None)]
    arch: Option<Gpu>,
}

/// The other vendor's is still chosen from the program.
#[derive(Clone, Copy)]
pub enum Gpu {
    Nvidia(Architecture),
    Amd(AmdGpu),
}

impl Gpu {
    pub fn choose(self, choice: &mut DeviceChoice) {
        match self {
            Gpu::Nvidia(architecture) => choice.architecture = Some(architecture),
            Gpu::Amd(gpu) => choice.amd_gpu = Some(gpu),
        }
    }

    fn name(self) -> String {
        match self {
            Gpu::Nvidia(architecture) => format!("sm_{}", architecture.capability),
            Gpu::Amd(gpu) => gpu.name().to_owned(),
        }
    }
}

#[derive(clap::Args, Default, Clone, Copy)]
pub struct CountOption {
    /// How many devices there are; CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES then picks among them [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = None)]
    pub devices: Option<u8>,
}

/// Bytes, or a number with a unit. `G`, `GB` and `GiB` all mean 2^30.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let is_unit = |prefix: &&str| {
        ["", "b", "ib"].iter().any(|end| unit.to_ascii_lowercase() == [*prefix, end].concat())
    };
    let power = ["", "k", "m", "g", "t"].iter().position(is_unit);
    let bytes = power
        .zip(number.trim().parse::<f64>().ok())
        .map(|(power, number)| number * (1u64 << (10 * power)) as f64);
    let bytes =
        bytes.map(|bytes| bytes as u64).filter(|bytes| (1..=protocol::LARGEST_MEMORY).contains(bytes));
    bytes.ok_or_else(|| "give a size of up to 1T, in bytes or such as 64K, 512M or 1.5G".to_owned())
}

pub fn parse_count(text: &str) -> Result<u8, String> {
    let count = text.parse().ok().filter(|count| (1..=protocol::MAX_DEVICES).contains(count));
    count.ok_or_else(|| format!("give a number from 1 to {}", protocol::MAX_DEVICES))
}

/// A device of compute capability 9.0 has the features of `sm_90a` too, so both name it.
pub fn parse_architecture(text: &str) -> Result<Gpu, String> {
    let nvidia = Architecture::ALL.map(Gpu::Nvidia);
    let text = if text == "sm_90a" { "sm_90" } else { text };
    let found = nvidia.into_iter().find(|gpu| gpu.name() == text).or(AmdGpu::named(text).map(Gpu::Amd));
    found.ok_or_else(|| {
        format!("give {} or sm_90a; or for AMD, {}", nvidia.map(Gpu::name).join(", "), AmdGpu::names())
    })
}

impl ArchOption {
    pub fn choice(self) -> DeviceChoice {
        let mut choice = DeviceChoice::default();
        self.arch.inspect(|gpu| gpu.choose(&mut choice));
        choice
    }
}

impl DeviceOptions {
    /// Whether this is the name of one of the options. Each takes a value.
    pub fn has(name: &str) -> bool {
        ["arch", "devices", "memory"].contains(&name) || OpenClOptions::NAMES.contains(&name)
    }

    /// For a command line that clap doesn't read.
    pub fn parse(words: Vec<OsString>) -> anyhow::Result<DeviceOptions> {
        use clap::{Args, FromArgMatches};
        let command = DeviceOptions::augment_args(clap::Command::new("warpstep").no_binary_name(true));
        let matches = command.try_get_matches_from(words).map_err(|error| {
            let text = error.to_string();
            anyhow::anyhow!("{}", text.lines().next().unwrap_or_default().trim_start_matches("error: "))
        })?;
        Ok(DeviceOptions::from_arg_matches(&matches)?)
    }

    /// The words that give another command the same device.
    pub fn words(&self) -> Vec<OsString> {
        let mut words = Vec::new();
        if let Some(gpu) = self.arch.arch {
            words.extend(["--arch".into(), gpu.name().into()]);
        }
        if let Some(count) = self.count.devices {
            words.extend(["--devices".into(), count.to_string().into()]);
        }
        words.extend(self.memory.into_iter().flat_map(|bytes| ["--memory".into(), bytes.to_string().into()]));
        words.extend(self.opencl.words());
        words
    }

    pub fn choice(&self) -> DeviceChoice {
        DeviceChoice {
            count: self.count.devices,
            memory_bytes: self.memory,
            opencl: self.opencl.choice(),
            ..self.arch.choice()
        }
    }
}
