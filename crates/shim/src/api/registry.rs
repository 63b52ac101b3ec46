//! Device code and its kernels. A library is loaded into a context when it is first used there.
//!
//! A registered fatbin, a library and a module are all a [`Library`]. A kernel has one handle, which
//! serves as `cudaKernel_t`, `CUkernel` and `CUfunction`.

use std::collections::BTreeMap;
use std::ffi::CStr;

use protocol::{AmdGpu, ContextId, KernelId, Message, ProgramId, Refusal, Reply, Request};

use crate::amd_gpu;
use crate::call::Call;
use crate::errors::{Error, Result};
use crate::ffi::{Handle, Pointer};
use crate::images::{self, Image};
use crate::loader::{closed, objects};
use crate::properties::SHARED_PER_BLOCK;
use crate::records::code::{Code, Kernel, Library, ReadyKernel, Registry};
use crate::state::{State, expect_reply};

impl Registry {
    /// The kernel behind a host function or a handle.
    pub fn kernel(&self, call: Call, function: Pointer) -> Result<(Handle, &Kernel)> {
        let handle = self.stubs.get(&function).copied().unwrap_or(function);
        let unknown = call.either(Error::InvalidDeviceFunction, Error::InvalidHandle);
        Ok((handle, self.kernels.get(&handle).ok_or(unknown)?))
    }
}

impl State {
    pub fn add_library(&mut self, code: Code) -> Handle {
        let handle = self.new_handle();
        let (kernels, managed, given) = (BTreeMap::new(), Vec::new(), Vec::new());
        let library = Library { code, kernels, managed, given, register_limit: None, registers: None };
        self.registry.libraries.insert(handle, library);
        handle
    }

    /// The handle of a library's kernel, whether or not it has one of that name.
    pub fn kernel_handle(&mut self, library: Handle, name: &CStr) -> Result<Handle> {
        let fresh = self.new_handle();
        let kernels = &mut self.registry.libraries.get_mut(&library).ok_or(Error::InvalidHandle)?.kernels;
        let handle = *kernels.entry(name.to_owned()).or_insert(fresh);
        self.registry.kernels.entry(handle).or_insert_with(|| Kernel { library, name: name.to_owned() });
        Ok(handle)
    }

    /// Links images in a context. `eager` finds malformed functions now rather than when they are needed.
    pub fn load(
        &mut self,
        context: Handle,
        images: &[Image],
        eager: bool,
    ) -> std::result::Result<ProgramId, Refusal> {
        let objects = images.iter().map(|(name, bytes)| amd_gpu::code_object(self, name, bytes));
        let objects = objects.collect::<std::result::Result<Vec<_>, _>>()?;
        images.iter().for_each(|(name, bytes)| self.suit_image(name, bytes));
        let program = ProgramId(self.new_handle().0);
        let payload: Vec<&[u8]> = images
            .iter()
            .zip(&objects)
            .map(|((_, bytes), object)| object.as_deref().unwrap_or(bytes))
            .collect();
        let images = images
            .iter()
            .zip(&payload)
            .map(|((name, _), bytes)| protocol::Image { name: name.clone(), size: bytes.len() as u64 });
        let request = Request::Load { program, images: images.collect(), eager };
        let reply = self.exchange(&Message::new(ContextId(context.0), request), &payload)?;
        expect_reply!(reply, Reply::Loaded(managed) => managed)
            .into_iter()
            .for_each(|pages| self.map_pages(pages));
        Ok(program)
    }

    /// A program can't go on without its own kernels, but may have a fallback for code that it loads.
    fn refuse_code(&mut self, library: Handle, refusal: Refusal) -> Error {
        if let Refusal::BadImage(_, message) = &refusal {
            match self.registry.libraries.get(&library) {
                Some(Library { code: Code::Registered(wrapper), .. }) => {
                    let path = objects::path_of(wrapper.bytes().address());
                    let message = path.as_deref().and_then(closed::owner).unwrap_or_else(|| message.clone());
                    if !path.is_some_and(|path| closed::raises_exceptions(&path)) {
                        return self.lack(message);
                    }
                    self.refuse(message);
                }
                _ => self.refuse(message.clone()),
            }
        }
        refusal.into()
    }

    /// Why a kernel that a program has registered may be missing from its separately compiled units.
    fn unit_without_ptx(&self, library: Handle) -> Option<String> {
        let Code::Registered(wrapper) = &self.registry.libraries.get(&library)?.code else { return None };
        let units =
            ptx::units("", &images::at(wrapper.bytes()).ok()?.concat(), ptx::Capability(u32::MAX)).ok()?;
        let problem = units.into_iter().find_map(|unit| unit.problem)?;
        Some(format!("part of {}: {problem}", objects::path_of(wrapper.bytes().address())?.display()))
    }

    pub fn program(&mut self, context: Handle, library: Handle) -> Result<ProgramId> {
        if let Some(&program) = self.context(context)?.programs.get(&library) {
            return Ok(program);
        }
        let is_module =
            matches!(self.registry.libraries.get(&library), None | Some(Library { code: Code::Loaded, .. }));
        if !is_module && let Some(&of) = self.contexts.values().find_map(|other| other.programs.get(&library))
        {
            let program = ProgramId(self.new_handle().0);
            self.request(context, Request::LoadInstance { program, of })?;
            self.context(context)?.programs.insert(library, program);
            return Ok(program);
        }
        let Library { code, managed, .. } =
            self.registry.libraries.get(&library).ok_or(Error::InvalidHandle)?;
        let managed = managed.iter().map(|(_, name)| name.clone()).collect::<Vec<_>>();
        let images = match code {
            Code::Registered(wrapper) => {
                let name =
                    objects::path_of(wrapper.bytes().address()).unwrap_or_default().display().to_string();
                // As one image, units with no PTX are passed over while others have it.
                match images::at(wrapper.bytes()) {
                    Ok(fatbins) => vec![(name, fatbins.concat())],
                    Err(_) => return Err(self.lack(format!("{name}: its fatbin is damaged; build it again"))),
                }
            }
            Code::Owned(images) => images.clone(),
            Code::Loaded => return Err(Error::InvalidHandle),
        };
        let program = self
            .load(context, &images::borrowed(&images), false)
            .map_err(|refusal| self.refuse_code(library, refusal))?;
        self.context(context)?.programs.insert(library, program);
        for (index, name) in managed.into_iter().enumerate() {
            let (address, _) = self.variable(context, library, name)?;
            self.registry.libraries[&library].managed[index].0.word().set(address)?;
        }
        Ok(program)
    }

    pub fn variable(&mut self, context: Handle, library: Handle, name: String) -> Result<(Pointer, u64)> {
        let program = self.program(context, library)?;
        let reply = self.request(context, Request::Variable { program, name })?;
        Ok(expect_reply!(reply, Reply::Variable { address, size } => (Handle(address), size)))
    }

    pub fn ready_kernel(
        &mut self,
        call: Call,
        context: Handle,
        function: Pointer,
    ) -> Result<&mut ReadyKernel> {
        let (handle, _) = self.registry.kernel(call, function)?;
        if !self.context(context)?.kernels.contains_key(&handle) {
            let (_, Kernel { library, name }) = self.registry.kernel(call, handle)?;
            let (library, name) = (*library, name.to_string_lossy().into_owned());
            let (program, id) = (self.program(context, library)?, KernelId(self.new_handle().0));
            let info = match self.request(context, Request::Kernel { program, name, kernel: id }) {
                Ok(reply) => expect_reply!(reply, Reply::Kernel(info) => info),
                Err(Refusal::NotFound) if let Some(why) = self.unit_without_ptx(library) => {
                    return Err(self.lack(why));
                }
                Err(Refusal::NotFound) => {
                    return Err(call.either(Error::InvalidDeviceFunction, Error::NotFound));
                }
                Err(refusal) => return Err(self.refuse_code(library, refusal)),
            };
            let amd = info.wave.map(|_| amd_gpu::told(self));
            let shared = if amd.is_some() { AmdGpu::SHARED_BYTES } else { SHARED_PER_BLOCK };
            let max_dynamic_shared = shared.saturating_sub(info.static_shared);
            // AMD's heap grows until the memory is full.
            if amd.is_some() && info.uses_heap {
                let limit = self.settings().memory_bytes;
                self.request(context, Request::SetHeapLimit(limit))?;
            }
            let counted_registers = info.wave.map(|wave| wave.registers);
            let architecture = self.settings().architecture;
            self.context(context)?.kernels.insert(
                handle,
                ReadyKernel {
                    id,
                    info,
                    max_dynamic_shared,
                    carveout: -1,
                    counted_registers,
                    clusters: Default::default(),
                    architecture,
                    amd,
                },
            );
        }
        self.context(context)?.kernels.get_mut(&handle).ok_or(Error::InvalidHandle)
    }
}

impl Call {
    /// The address and size of the device variable that a host variable stands for.
    pub fn symbol(self, symbol: Pointer) -> Result<(Pointer, u64)> {
        let (mut state, context) = self.context()?;
        let (library, name) = state.registry.variable(symbol).ok_or(Error::InvalidSymbol)?;
        state
            .variable(context, library, name)
            .map_err(|error| if error == Error::NotFound { Error::InvalidSymbol } else { error })
    }
}
