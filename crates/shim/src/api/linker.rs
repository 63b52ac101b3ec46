//! The driver's linker, and the logs of its compiler. What it makes is a bundle of its inputs.

use std::marker::PhantomData;

use protocol::{ContextId, ImageProblem, Message, Refusal, Reply, Request};

use super::modules::read_file;
use crate::call::{Call, api};
use crate::compilers::ptx_behind;
use crate::errors::{Error, Result};
use crate::ffi::{Buffer, Handle, In, Name, Out, Pointer};
use crate::images::{self, Image};
use crate::records::code::{JitOptions, Linker, Log};
use crate::state::{PRIMARY, State, expect_reply};

// `CUjit_option`. Each log's size is the option after its buffer.
const MAX_REGISTERS: u32 = 0;
const WALL_TIME: u32 = 2;
const INFO_LOG: u32 = 3;
const ERROR_LOG: u32 = 5;
// `CUjitInputType`
const LIBRARY_INPUT: u32 = 4;

impl<'a> JitOptions<'a> {
    pub const NONE: Self = JitOptions { info: None, errors: None, register_limit: None, valid: PhantomData };

    pub fn new(count: u32, options: In<u32>, Buffer(values): Buffer<'a, u64>) -> Result<Self> {
        let options = (0..count as usize).map(|index| options.at(index)).collect::<Result<Vec<u32>>>()?;
        let value =
            |wanted| options.iter().position(|&option| option == wanted).map(|index| values.offset(index));
        value(WALL_TIME).into_iter().for_each(|time| time.cast().offer(0f32));
        let log = |option| {
            let (text, used) = (value(option)?.cast().as_in().get().ok()?, value(option + 1)?);
            Some(Log {
                text,
                capacity: used.cast::<u32>().as_in().get().ok()? as usize,
                used: used.address(),
            })
        };
        let register_limit = value(MAX_REGISTERS).and_then(|it| it.cast().as_in().get().ok());
        Ok(JitOptions { info: log(INFO_LOG), errors: log(ERROR_LOG), register_limit, valid: PhantomData })
    }

    /// # Safety
    /// They must be a linker's, whose options "must remain valid for the life of the CUlinkState".
    unsafe fn for_linker(self) -> JitOptions<'static> {
        JitOptions {
            info: self.info,
            errors: self.errors,
            register_limit: self.register_limit,
            valid: PhantomData,
        }
    }

    /// Fills the logs. An error goes to the user too, as few programs print theirs.
    pub fn report<T>(self, state: &mut State, result: std::result::Result<T, Refusal>) -> Result<T> {
        let message = if let Err(Refusal::BadImage(_, message)) = &result { message.as_str() } else { "" };
        for (log, text) in [(self.info, ""), (self.errors, message)] {
            if let Some(log) = log {
                // SAFETY: the caller gave both for this lifetime.
                let (buffer, size) = unsafe { (Out::<u8>::kept(log.text), Out::kept(log.used)) };
                let used = buffer.set_text(text, log.capacity).unwrap_or(0);
                size.offer(if text.is_empty() { 0 } else { used as u64 });
            }
        }
        if !message.is_empty() {
            if let Some(message) = crate::loader::closed::caller() {
                return Err(state.lack(message));
            }
            state.refuse(message.to_owned());
        }
        Ok(result?)
    }
}

pub fn validate(state: &mut State, (name, bytes): &Image) -> std::result::Result<(), Refusal> {
    state.suit_image(name, bytes);
    let request = Request::Validate(protocol::Image { name: name.clone(), size: bytes.len() as u64 });
    state.exchange(&Message::new(ContextId(PRIMARY.0), request), &[bytes]).map(drop)
}

/// What the device gets of a library that another linker has accepted.
pub fn usable_library(state: &mut State, name: &str, bytes: &[u8]) -> Option<(String, Vec<u8>)> {
    let image = (name.to_owned(), bytes);
    stand_in(&image).or_else(|| validate(state, &image).ok().map(|()| (image.0, bytes.to_vec())))
}

fn find(state: &mut State, linker: Handle) -> Result<&mut Linker> {
    state.linkers.get_mut(&linker).ok_or(Error::InvalidHandle)
}

/// Our own version of the library, if it is the toolkit's device runtime.
fn stand_in((name, bytes): &Image) -> Option<(String, Vec<u8>)> {
    crate::loader::elf::contains(bytes, b"cuda_device_runtime.o/")
        .then(|| (name.clone(), include_bytes!("device_runtime.ptx").to_vec()))
}

fn add(call: Call, linker: Handle, kind: u32, name: &str, bytes: &[u8]) -> Result {
    if kind > LIBRARY_INPUT {
        return call.unsupported(" of NVVM code");
    }
    let mut state = call.state()?;
    let options = find(&mut state, linker)?.options;
    for image in images::unbundle(name, bytes)? {
        match validate(&mut state, &image) {
            // A library counts only for what is used from it, and such a use fails as undefined.
            Err(Refusal::BadImage(ImageProblem::NoCodeForDevice, _)) if kind == LIBRARY_INPUT => {
                find(&mut state, linker)?.inputs.extend(stand_in(&image));
                continue;
            }
            checked => options.report(&mut state, checked)?,
        }
        find(&mut state, linker)?.inputs.push((image.0, image.1.to_vec()));
    }
    Ok(())
}

api! {
    fn cuLinkCreate | cuLinkCreate_v2(
        call, count: u32, options: In<u32>, values: Buffer<u64>, linker: Out<Handle>,
    ) {
        let (mut state, _) = call.context()?;
        let (options, handle) = (JitOptions::new(count, options, values)?, state.new_handle());
        // SAFETY: this makes the linker.
        let options = unsafe { options.for_linker() };
        linker.set(handle)?;
        state.linkers.insert(handle, Linker { options, inputs: Vec::new(), output: Vec::new() });
        Ok(())
    }

    fn cuLinkAddData | cuLinkAddData_v2(
        call, linker: Handle, kind: u32, data: In<u8>, size: usize, name: Name,
    ) {
        let count = find(&mut *call.state()?, linker)?.inputs.len();
        let name = name.0.string().ok().filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| format!("link input {}", count + 1));
        let bytes = data.bytes(size)?;
        add(call, linker, kind, &name, ptx_behind(bytes).as_deref().unwrap_or(bytes))
    }

    fn cuLinkAddFile | cuLinkAddFile_v2(call, linker: Handle, kind: u32, path: Name) {
        read_file(path).and_then(|(name, bytes)| add(call, linker, kind, &name, &ptx_behind(&bytes).unwrap_or(bytes)))
    }

    /// A trial link finds what is undefined or defined twice. The output lives as long as the linker.
    fn cuLinkComplete(call, linker: Handle, image: Out<Pointer>, size: Out<usize>) {
        let (mut state, _) = call.context()?;
        let Linker { options, inputs, .. } = find(&mut state, linker)?;
        let (options, bundle) = (*options, images::bundle(inputs));
        // A context of its own, so that unloading waits for none of the program's work.
        let trial = state.new_handle();
        let linked = state.load(trial, &images::unbundle("", &bundle)?, false);
        let program = options.report(&mut state, linked)?;
        let released = state.request(trial, Request::Unload(program))?;
        state.release_pages(expect_reply!(released, Reply::Released(pages) => pages), None);
        let output = &mut find(&mut state, linker)?.output;
        *output = bundle;
        size.offer(output.len());
        image.set(Handle(output.as_ptr().expose_provenance() as u64))
    }

    fn cuLinkDestroy(call, linker: Handle) {
        call.state()?.linkers.remove(&linker).map(drop).ok_or(Error::InvalidHandle)
    }
}
