//! The program's libraries and kernels.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::marker::PhantomData;

use protocol::{KernelId, KernelInfo};

use crate::ffi::{Handle, In, Out, Pointer};

/// What the program has set for one kernel.
#[derive(Default)]
pub struct ClusterSettings {
    pub size: [u32; 3],
    pub allows_non_portable: bool,
    pub policy: i32,
}

/// Part of one of the program's binaries, which it keeps loaded until it has unregistered the library.
pub struct Registered(Pointer);

impl Registered {
    /// # Safety
    /// It must be kept only in its library's entry, which goes when that is unregistered.
    pub unsafe fn new<T: Copy>(given: In<T>) -> Registered {
        Registered(Handle(given.address()))
    }

    pub fn bytes(&self) -> In<'_, u8> {
        // SAFETY: the entry is still there, so its binary is.
        unsafe { In::kept(self.0) }
    }

    pub fn word(&self) -> Out<'_, Pointer> {
        // SAFETY: as above. This is asked only of a managed variable's slot.
        unsafe { Out::kept(self.0) }
    }
}

pub enum Code {
    /// A fatbin's wrapper in one of the program's binaries.
    Registered(Registered),
    Owned(Vec<(String, Vec<u8>)>),
    /// A module, which is in the one context that loaded it.
    Loaded,
}

pub struct Library {
    pub code: Code,
    pub kernels: BTreeMap<CString, Handle>,
    /// Where host code keeps the address of each managed variable.
    pub managed: Vec<(Registered, String)>,
    /// Unless it is registered: the image as the program gave it, and the limit that came with it.
    pub given: Vec<u8>,
    pub register_limit: Option<u32>,
    /// `None` until it is needed.
    pub registers: Option<ptx::Registers>,
}

pub struct Kernel {
    pub library: Handle,
    pub name: CString,
}

#[derive(Default)]
pub struct Registry {
    pub libraries: BTreeMap<Handle, Library>,
    pub kernels: BTreeMap<Handle, Kernel>,
    /// Kernels, by the host function that stands for each.
    pub stubs: BTreeMap<Pointer, Handle>,
    /// Each variable's library and name, by the host variable that stands for it.
    pub variables: BTreeMap<Pointer, (Handle, String)>,
}

/// A kernel in one context.
pub struct ReadyKernel {
    pub id: KernelId,
    pub info: KernelInfo,
    pub max_dynamic_shared: u32,
    pub carveout: i32,
    pub counted_registers: Option<u32>,
    pub clusters: ClusterSettings,
    pub architecture: protocol::Architecture,
    /// Only for AMD's code.
    pub amd: Option<protocol::AmdGpu>,
}

impl Registry {
    pub fn has_managed(&self, library: Handle) -> bool {
        self.libraries.get(&library).is_some_and(|library| !library.managed.is_empty())
    }

    pub fn remove(&mut self, library: Handle) {
        self.libraries.remove(&library);
        self.kernels.retain(|_, kernel| kernel.library != library);
        self.stubs.retain(|_, kernel| self.kernels.contains_key(kernel));
        self.variables.retain(|_, (owner, _)| *owner != library);
    }

    /// Host code names a managed variable by its real address.
    pub fn variable(&self, symbol: Pointer) -> Option<(Handle, String)> {
        self.variables.get(&symbol).cloned().or_else(|| {
            self.libraries.iter().find_map(|(&handle, library)| {
                let mut managed = library.managed.iter();
                let (_, name) = managed
                    .find(|(slot, _)| symbol != Pointer::NULL && slot.word().as_in().get() == Ok(symbol))?;
                Some((handle, name.clone()))
            })
        })
    }
}

#[derive(Default)]
pub struct Choice {
    /// The last library whose needs have been counted.
    pub surveyed: Handle,
    /// The newest PTX that the device takes, once that is above the default. It may be above any device's.
    pub raised: Option<u32>,
    pub is_told: bool,
    /// What the device is to HIP, once the program or its code has settled that.
    pub amd: Option<protocol::AmdGpu>,
}

#[derive(Clone, Copy)]
pub struct Log {
    pub text: Pointer,
    pub capacity: usize,
    /// The size's place among the option values, where the bytes used are written back.
    pub used: Pointer,
}

/// The options that ask for output, or limit registers. The others tune machine code, which we don't make.
#[derive(Clone, Copy)]
pub struct JitOptions<'a> {
    pub info: Option<Log>,
    pub errors: Option<Log>,
    pub register_limit: Option<u32>,
    /// The logs can be written for so long.
    pub valid: PhantomData<&'a ()>,
}

pub struct Linker {
    pub options: JitOptions<'static>,
    pub inputs: Vec<(String, Vec<u8>)>,
    pub output: Vec<u8>,
}

/// What a launch's attributes say.
#[derive(Clone, Copy, Default)]
pub struct ClusterRequest {
    pub size: Option<[u32; 3]>,
    /// In place of the kernel's setting.
    pub allows_non_portable: Option<bool>,
}
