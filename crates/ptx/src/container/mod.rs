//! Finds PTX text in whatever holds it: fatbins, cubins, host files, archives, or plain text.

mod cubin;
mod fatbin;
mod host;
mod registers;
mod target;
mod text;

use std::fmt;

use crate::{Error, MAX_TEXT_BYTES, Module};

pub use cubin::KEPT_SECTIONS;
pub use registers::{Registers, registers};
pub use target::target;
pub use text::bundle;

/// One module's PTX text, taken out of its container.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    /// The container's name, with `[N]` after it if it holds several modules.
    pub name: String,
    pub text: Vec<u8>,
    /// False if its container tells ptxas not to fuse products with sums.
    pub may_fuse: bool,
}

impl Source {
    /// Like [`Module::parse`], without copying the text.
    pub fn parse(self) -> Result<Module, Error> {
        Ok(Module { may_fuse: self.may_fuse, ..Module::parse_owned(&self.name, self.text)? })
    }
}

/// A compute capability as `sm_` spells it: 80 is 8.0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Capability(pub u32);

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 10, self.0 % 10)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{name}: {problem}")]
pub struct LoadError {
    pub name: String,
    pub problem: LoadProblem,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LoadProblem {
    #[error("the {0} is cut off (truncated); copy or build it again")]
    CutOff(&'static str),
    #[error("{0}; copy or build it again")]
    Damaged(String),
    #[error("this is not PTX, a fatbin, a cubin, or a 64-bit ELF executable, library, object or archive")]
    Unrecognized,
    #[error(
        "there is no PTX or other CUDA device code in it; name a file that nvcc built from kernels, \
         which may be a shared library that the program loads"
    )]
    NoDeviceCode,
    #[error(
        "it has {} but no PTX, and warpstep runs PTX; build it from clean under warpstep, as in \
         `warpstep run -- make -B`, which keeps the PTX whatever the flags, or {}",
        .0.name(),
        .0.remedy()
    )]
    MachineCodeOnly(MachineCode),
    #[error(
        "its PTX needs compute capability {oldest} or newer, and the device has {device}; {}",
        remedy(*.oldest, *.device)
    )]
    TooNew { oldest: Capability, device: Capability },
    #[error("its device code is larger than the limit of 1 GiB; build fewer kernels into one file")]
    TooLarge,
}

/// What a unit has in place of PTX.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MachineCode {
    /// A cubin that is in no fatbin.
    Cubin,
    Fatbin(Capability),
    /// The input of link-time optimisation.
    LtoIr(Capability),
}

impl MachineCode {
    fn name(self) -> &'static str {
        match self {
            MachineCode::Cubin | MachineCode::Fatbin(_) => "machine code (SASS)",
            MachineCode::LtoIr(_) => "code for link-time optimisation (LTO-IR)",
        }
    }

    /// The flags that its build must have lacked.
    fn remedy(self) -> String {
        let add = |Capability(number)| format!("add `-gencode arch=compute_{number},code=compute_{number}`");
        match self {
            MachineCode::Cubin => "use what `-fatbin` or `-ptx` makes in place of the cubin".to_owned(),
            MachineCode::Fatbin(code) => format!("{} (with clang, `--cuda-include-ptx=all`)", add(code)),
            MachineCode::LtoIr(code) => format!("{} where each file is compiled", add(code)),
        }
    }
}

fn remedy(oldest: Capability, device: Capability) -> String {
    let rebuild = |Capability(number)| {
        format!(
            "rebuild with `-arch=sm_{number}`, or add `-gencode arch=compute_{number},code=compute_{number}`"
        )
    };
    match oldest.0 {
        // There is no `--arch` for some capabilities, so this is the next that has one.
        needed @ ..=90 => {
            let offered = [75, 80, 86, 87, 89].into_iter().find(|&it| it >= needed).unwrap_or(90);
            format!("give warpstep `--arch sm_{offered}`, or {}", rebuild(device))
        }
        _ => format!("warpstep's `--arch` goes up to sm_90a, so {}", rebuild(device)),
    }
}

/// The device code of one translation unit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unit {
    pub name: String,
    /// The PTX that suits the device best, even if it is too new.
    pub text: Option<Vec<u8>>,
    /// Why the device can't run it.
    pub problem: Option<LoadProblem>,
    may_fuse: bool,
}

impl Unit {
    pub fn into_source(self) -> Option<Source> {
        Some(Source { name: self.name, text: self.text?, may_fuse: self.may_fuse })
    }
}

/// The PTX that a device of this capability would run, from a fatbin, cubin, PTX text, host ELF
/// file or archive. Units that it can't run are left out, unless that leaves nothing.
pub fn load(name: &str, bytes: &[u8], device: Capability) -> Result<Vec<Source>, LoadError> {
    let mut sources = Vec::new();
    let mut first_problem = None;
    for unit in units(name, bytes, device)? {
        match unit.problem {
            None => sources.extend(unit.into_source()),
            problem => first_problem = first_problem.or(problem),
        }
    }
    match first_problem {
        Some(problem) if sources.is_empty() => Err(LoadError { name: name.to_owned(), problem }),
        _ => Ok(sources),
    }
}

/// Every unit in a container, whether the device can run it or not.
pub fn units(name: &str, bytes: &[u8], device: Capability) -> Result<Vec<Unit>, LoadError> {
    let mut search = Search::new(name, device);
    search.container(bytes).map_err(|problem| LoadError { name: search.name.clone(), problem })?;
    let mut units = search.units;
    for namesakes in units.chunk_by_mut(|a, b| a.name == b.name) {
        let mut modules: Vec<_> = namesakes.iter_mut().filter(|unit| unit.text.is_some()).collect();
        if modules.len() > 1 {
            modules.iter_mut().zip(1..).for_each(|(unit, number)| unit.name += &format!("[{number}]"));
        }
    }
    Ok(units)
}

/// The capability that each unit needs, of those whose PTX is too new for this device. It is quick, as it
/// unpacks no PTX. Damage ends the list, and is for [`load`] to report.
pub fn needs(bytes: &[u8], device: Capability) -> Vec<Capability> {
    let mut search = Search { is_survey: true, ..Search::new("", device) };
    let _ = search.container(bytes);
    let needed = |unit: Unit| match unit.problem? {
        LoadProblem::TooNew { oldest, .. } => Some(oldest),
        _ => None,
    };
    search.units.into_iter().filter_map(needed).collect()
}

type Found = Result<(), LoadProblem>;

/// One walk through a container.
struct Search {
    device: Capability,
    /// The file or archive member being read.
    name: String,
    units: Vec<Unit>,
    /// How much more may be copied or decompressed.
    bytes_left: usize,
    /// Whether only the units' needs are wanted, and not their text.
    is_survey: bool,
}

impl Search {
    fn new(name: &str, device: Capability) -> Search {
        let name = name.to_owned();
        Search { device, name, units: Vec::new(), bytes_left: MAX_TEXT_BYTES, is_survey: false }
    }

    fn container(&mut self, bytes: &[u8]) -> Found {
        if !host::is_archive(bytes) {
            return self.file(bytes);
        }
        self.archive(bytes)
    }

    fn file(&mut self, bytes: &[u8]) -> Found {
        if fatbin::is_fatbin(bytes) {
            self.fatbins(bytes, |_| false)
        } else if cubin::is_cubin(bytes) {
            self.cubin(bytes, None)
        } else if host::is_elf(bytes) {
            self.host_file(bytes)
        } else {
            self.plain_text(bytes)
        }
    }

    fn spend(&mut self, bytes: usize) -> Found {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(LoadProblem::TooLarge)?;
        Ok(())
    }

    fn copy(&mut self, bytes: &[u8]) -> Result<Vec<u8>, LoadProblem> {
        self.spend(bytes.len()).map(|()| bytes.to_vec())
    }

    /// `needs` is the capability that the container says the PTX is for.
    fn add_ptx(&mut self, text: Vec<u8>, needs: Option<Capability>) -> Found {
        let device = self.device;
        let declared = || target(&text)?.trim_end_matches(char::is_alphabetic).parse().ok().map(Capability);
        let needs = if self.is_survey { needs.or_else(declared) } else { needs };
        let problem =
            needs.filter(|&oldest| oldest > device).map(|oldest| LoadProblem::TooNew { oldest, device });
        self.add(Some(text), problem)
    }

    fn add(&mut self, text: Option<Vec<u8>>, problem: Option<LoadProblem>) -> Found {
        self.spend(size_of::<Unit>() + self.name.len())?;
        self.units.push(Unit { name: self.name.clone(), text, problem, may_fuse: true });
        Ok(())
    }
}
