//! What compilers call at start-up to declare a binary's device code. None of it reaches the device yet.
//!
//! Trailing arguments that say nothing we need are left out, which the C calling convention allows.

use crate::call::{Call, api};
use crate::ffi::{Handle, In, Out, Pointer, Text};
use crate::records::code::{Code, Registered};
use crate::state;

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinary(wrapper: In<u8>) -> Handle {
    // In a program with a profiling hook of its own, this is the first that we hear of a new library.
    crate::loader::patch_new_objects();
    // SAFETY: it goes into the new entry.
    state::lock().add_library(Code::Registered(unsafe { Registered::new(wrapper) }))
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd() {}

/// What is loaded stays, as queued launches may still need it.
#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(library: Handle) {
    if crate::lifetime::is_between_calls() {
        state::lock().registry.remove(library);
    }
}

/// Files that instantiate the same template share one stub, and any of their kernels will do.
#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFunction(library: Handle, stub: Pointer, _: Text, name: Text) {
    let mut state = state::lock();
    if let Ok(kernel) = name.c_str().and_then(|name| state.kernel_handle(library, name)) {
        state.registry.stubs.entry(stub).or_insert(kernel);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterVar(library: Handle, symbol: Pointer, _: Text, name: Text) {
    if let Ok(name) = name.string() {
        state::lock().registry.variables.entry(symbol).or_insert((library, name));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterManagedVar(library: Handle, slot: Out<Pointer>, _: Text, name: Text) {
    let mut state = state::lock();
    if let Some((entry, name)) = state.registry.libraries.get_mut(&library).zip(name.string().ok()) {
        // SAFETY: it goes into its library's entry.
        entry.managed.push((unsafe { Registered::new(slot.as_in()) }, name.clone()));
        state.registry.variables.insert(Handle(slot.as_in().address()), (library, name));
    }
}

/// CUDA 11's texture and surface references. Binding one is refused, but declaring one does no harm.
#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterTexture() {}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterSurface() {}

/// Host code calls this before it first touches a managed variable.
#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(library: Handle) -> bool {
    let context = Call::new("__cudaInitModule", false).any_context();
    context.and_then(|(mut state, context)| state.program(context, library)).is_ok()
}

api! {
    fn cudaGetSymbolAddress(call, address: Out<Pointer>, symbol: Pointer) {
        address.set(call.symbol(symbol)?.0)
    }

    fn cudaGetSymbolSize(call, size: Out<u64>, symbol: Pointer) {
        size.set(call.symbol(symbol)?.1)
    }
}
