//! Modules and libraries that the program loads itself.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use protocol::{Reply, Request};

use super::linker::validate;
use crate::amd_gpu;
use crate::call::{Call, api};
use crate::compilers::ptx_behind;
use crate::errors::{Error, Result};
use crate::ffi::{Buffer, Handle, In, Name, Out, Pointer};
use crate::images;
use crate::records::code::{Code, JitOptions};
use crate::state::{Locked, PRIMARY, expect_reply};
use crate::thread::current_context;

const LAZY_LOADING: u32 = 2;

/// A name for messages, and the bytes.
type Contents = (String, Vec<u8>);

pub fn read_file(path: Name) -> Result<Contents> {
    let bytes =
        std::fs::read(OsStr::from_bytes(path.0.c_str()?.to_bytes())).map_err(|_| Error::FileNotFound)?;
    Ok((path.0.string()?, bytes))
}

fn read_memory(call: Call, image: In<u8>) -> Result<Contents> {
    let bytes = images::at(image)?.concat();
    Ok((format!("the image given to {}", call.name()), bytes))
}

fn add_given(state: &mut Locked, code: Code, image: Vec<u8>, options: JitOptions) -> Handle {
    let handle = state.add_library(code);
    let library = state.registry.libraries.entry(handle);
    library.and_modify(|it| (it.given, it.register_limit) = (image, options.register_limit));
    handle
}

fn load_module(call: Call, result: Out<Handle>, (name, bytes): Contents, options: JitOptions) -> Result {
    let (mut state, context) = call.context()?;
    result.required()?;
    let loaded =
        state.load(context, &images::unbundle(&name, ptx_behind(&bytes).as_deref().unwrap_or(&bytes))?, true);
    let program = options.report(&mut state, loaded)?;
    let module = add_given(&mut state, Code::Loaded, bytes, options);
    state.context(context)?.programs.insert(module, program);
    result.set(module)
}

fn load_library(call: Call, result: Out<Handle>, (name, bytes): Contents, options: JitOptions) -> Result {
    let mut state = call.state()?;
    result.required()?;
    let ptx = ptx_behind(&bytes);
    let images = images::unbundle(&name, ptx.as_deref().unwrap_or(&bytes))?;
    for image in &images {
        let object = amd_gpu::code_object(&mut state, &image.0, image.1);
        let object = options.report(&mut state, object)?;
        let image = &(image.0.clone(), object.as_deref().unwrap_or(image.1));
        let checked = validate(&mut state, image);
        options.report(&mut state, checked)?;
    }
    let code = Code::Owned(images.into_iter().map(|(name, bytes)| (name, bytes.to_vec())).collect());
    result.set(add_given(&mut state, code, bytes, options))
}

/// A library belongs to no context, so with none current its kernels are looked up in the primary one.
pub fn lookup_context(call: Call) -> Result<(Locked, Handle)> {
    if current_context().is_some()
        || call.is_hip()
        || !(call.name().contains("Library") || call.name().contains("cuKernel"))
    {
        return call.context();
    }
    let mut state = call.state()?;
    state.start_primary(0);
    Ok((state, PRIMARY))
}

fn kernel_names(call: Call, library: Handle) -> Result<(Locked, Vec<String>)> {
    let (mut state, context) = lookup_context(call)?;
    let program = state.program(context, library)?;
    let names =
        expect_reply!(state.request(context, Request::KernelNames(program))?, Reply::Names(names) => names);
    Ok((state, names))
}

api! {
    fn cuModuleLoad(call, module: Out<Handle>, path: Name) {
        load_module(call, module, read_file(path)?, JitOptions::NONE)
    }

    fn cuModuleLoadData | cuModuleLoadFatBinary(call, module: Out<Handle>, image: In<u8>) {
        load_module(call, module, read_memory(call, image)?, JitOptions::NONE)
    }

    fn cuModuleLoadDataEx(
        call, module: Out<Handle>, image: In<u8>, count: u32, options: In<u32>, values: Buffer<u64>,
    ) {
        load_module(call, module, read_memory(call, image)?, JitOptions::new(count, options, values)?)
    }

    /// The library's own options, which follow, only tune how NVIDIA's driver keeps the code.
    fn cudaLibraryLoadData | cuLibraryLoadData(
        call, library: Out<Handle>, image: In<u8>, options: In<u32>, values: Buffer<u64>, count: u32,
    ) {
        load_library(call, library, read_memory(call, image)?, JitOptions::new(count, options, values)?)
    }

    fn cudaLibraryLoadFromFile | cuLibraryLoadFromFile(
        call, library: Out<Handle>, path: Name, options: In<u32>, values: Buffer<u64>, count: u32,
    ) {
        load_library(call, library, read_file(path)?, JitOptions::new(count, options, values)?)
    }

    fn cuModuleUnload | cudaLibraryUnload | cuLibraryUnload(call, library: Handle) {
        let mut state = call.state()?;
        state.registry.libraries.get(&library).ok_or(Error::InvalidHandle)?;
        state.registry.remove(library);
        let (mut programs, crate::state::State { contexts, registry, .. }) = (Vec::new(), &mut *state);
        for (&handle, context) in contexts {
            context.kernels.retain(|kernel, _| registry.kernels.contains_key(kernel));
            programs.extend(context.programs.remove(&library).map(|program| (handle, program)));
        }
        for (context, program) in programs {
            let reply;
            (state, reply) = call.ask(state, context, Request::Unload(program))?;
            state.release_pages(expect_reply!(reply, Reply::Released(pages) => pages), None);
        }
        Ok(())
    }

    fn cuModuleGetFunction | cudaLibraryGetKernel | cuLibraryGetKernel(
        call, kernel: Out<Handle>, library: Handle, name: Name,
    ) {
        let (mut state, context) = lookup_context(call)?;
        let handle = state.kernel_handle(library, name.0.c_str()?)?;
        match state.ready_kernel(call, context, handle) {
            Err(Error::InvalidDeviceFunction) => Err(Error::NotFound),
            ready => ready.and_then(|_| kernel.set(handle)),
        }
    }

    fn cuModuleGetGlobal_v2 | cudaLibraryGetGlobal | cuLibraryGetGlobal
        | cudaLibraryGetManaged | cuLibraryGetManaged(
        call, address: Out<Pointer>, size: Out<u64>, library: Handle, name: Name,
    ) {
        let (mut state, context) = lookup_context(call)?;
        let variable = state.variable(context, library, name.0.string()?)?;
        address.offer(variable.0);
        size.offer(variable.1);
        Ok(())
    }

    fn cuModuleGetFunctionCount | cudaLibraryGetKernelCount | cuLibraryGetKernelCount(
        call, count: Out<u32>, library: Handle,
    ) {
        count.set(kernel_names(call, library)?.1.len() as u32)
    }

    fn cuModuleEnumerateFunctions | cudaLibraryEnumerateKernels | cuLibraryEnumerateKernels(
        call, kernels: Buffer<Handle>, capacity: u32, library: Handle,
    ) {
        let (mut state, names) = kernel_names(call, library)?;
        let mut names =
            names.into_iter().filter_map(|name| CString::new(name).ok()).take(capacity as usize).enumerate();
        names.try_for_each(|(index, name)| kernels.0.set_at(index, state.kernel_handle(library, &name)?))
    }

    fn cuLibraryGetModule(call, module: Out<Handle>, library: Handle) {
        let (mut state, context) = call.context()?;
        state.program(context, library).and_then(|_| module.set(library))
    }

    fn cuModuleGetLoadingMode(_, mode: Out<u32>) {
        mode.set(LAZY_LOADING)
    }
}
