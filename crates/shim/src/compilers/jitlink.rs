//! nvJitLink: a cubin stands for the link's inputs. Those that are LTO-IR are linked once more, to PTX.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use super::origins::{self, Inputs};
use super::{Compiler, SUCCESS, locked, read_ptx, result_of, strings, with_list};
use crate::api::usable_library;
use crate::ffi::{Handle, In, Out, Text};
use crate::state;

// `nvJitLinkInputType`
const CUBIN: u32 = 1;
const PTX: u32 = 2;
const LTO_IR: u32 = 3;

#[derive(Clone)]
struct Input {
    kind: u32,
    name: String,
    bytes: Vec<u8>,
}

#[derive(Clone)]
struct Link {
    options: Vec<CString>,
    inputs: Vec<Input>,
}

static LINKS: Mutex<BTreeMap<Handle, Link>> = Mutex::new(BTreeMap::new());

pub fn create(linker: Compiler, link: Out<Handle>, count: u32, options: In<Text>) -> u32 {
    let status = linker.nvJitLinkCreate(link, count, options);
    if status == SUCCESS
        && let Some((link, options)) = link.as_in().get().ok().zip(strings(count as usize, options))
    {
        locked(&LINKS).insert(link, Link { options, inputs: Vec::new() });
    }
    status
}

pub fn destroy(linker: Compiler, link: In<Handle>) -> u32 {
    if let Ok(link) = link.get() {
        locked(&LINKS).remove(&link);
    }
    linker.nvJitLinkDestroy(link)
}

fn note_input(link: Handle, kind: u32, name: Text, bytes: Vec<u8>) {
    if let Some(Link { inputs, .. }) = locked(&LINKS).get_mut(&link) {
        let name = name.string().ok().filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| format!("link input {}", inputs.len() + 1));
        inputs.push(Input { kind, name, bytes });
    }
}

pub fn add_data(linker: Compiler, link: Handle, kind: u32, data: In<u8>, size: usize, name: Text) -> u32 {
    let status = linker.nvJitLinkAddData(link, kind, data, size, name);
    if let (SUCCESS, Ok(bytes)) = (status, data.bytes(size)) {
        note_input(link, kind, name, bytes.to_vec());
    }
    status
}

pub fn add_file(linker: Compiler, link: Handle, kind: u32, path: Text) -> u32 {
    let status = linker.nvJitLinkAddFile(link, kind, path);
    if let (SUCCESS, Ok(name)) = (status, path.c_str())
        && let Ok(bytes) = std::fs::read(OsStr::from_bytes(name.to_bytes()))
    {
        note_input(link, kind, path, bytes);
    }
    status
}

pub fn get_cubin(linker: Compiler, link: Handle, cubin: Out<u8>) -> u32 {
    let status = linker.nvJitLinkGetLinkedCubin(link, cubin);
    let link = locked(&LINKS).get(&link).cloned();
    if let (SUCCESS, Some(link)) = (status, link) {
        match link.as_ptx(linker) {
            Some(inputs) => origins::remember(cubin.as_in(), &inputs),
            None => state::lock().note_once(
                "nvJitLink gives no PTX for a link with -lto, and warpstep runs PTX; link without -lto"
                    .into(),
            ),
        }
    }
    status
}

impl Link {
    fn as_ptx(&self, linker: Compiler) -> Option<Inputs> {
        let optimises = self.options.iter().any(|option| option.as_c_str() == c"-lto");
        // Only nvJitLink can tell whether a fatbin, an object or a library holds LTO-IR.
        let (optimised, others): (Vec<&Input>, _) = self.inputs.iter().partition(|&input| match input.kind {
            LTO_IR => true,
            PTX | CUBIN => false,
            _ => optimises && self.optimise(linker, &[input]).is_some(),
        });
        let mut images = Vec::new();
        if !optimised.is_empty() {
            images.push(("nvJitLink's output".to_owned(), self.optimise(linker, &optimised)?));
        }
        for Input { name, bytes, .. } in others {
            if bytes.starts_with(b"!<arch>\n") {
                images.extend(usable_library(&mut state::lock(), name, bytes));
            } else {
                images
                    .extend(origins::inputs_of(bytes).unwrap_or_else(|| vec![(name.clone(), bytes.clone())]));
            }
        }
        Some(images)
    }

    /// The PTX that link-time optimisation makes of these inputs, if all are LTO-IR.
    fn optimise(&self, linker: Compiler, inputs: &[&Input]) -> Option<Vec<u8>> {
        let mut options = self.options.clone();
        options.retain(|option| ![c"-r", c"-ptx"].contains(&option.as_c_str()));
        options.push(c"-ptx".to_owned());
        let (created, link) = with_list(&options, |list| {
            result_of(|link| linker.nvJitLinkCreate(link, options.len() as u32, list))
        });
        let add = |&Input { kind, bytes, .. }: &&Input| {
            // SAFETY: the call has their count.
            let data = unsafe { In::of(bytes) };
            linker.nvJitLinkAddData(link, *kind, data, bytes.len(), super::text(c"input")) == SUCCESS
        };
        let is_linked =
            created == SUCCESS && inputs.iter().all(add) && linker.nvJitLinkComplete(link) == SUCCESS;
        let measure = |size: Out<usize>| linker.nvJitLinkGetLinkedPtxSize(link, size);
        let ptx =
            is_linked.then(|| read_ptx(measure, |text| linker.nvJitLinkGetLinkedPtx(link, text))).flatten();
        if link != Handle::NULL {
            let link = [link];
            // SAFETY: it takes one handle.
            linker.nvJitLinkDestroy(unsafe { In::of(&link) });
        }
        ptx
    }
}
