//! What findings need to know about the client process: its call sites, programs and mappings.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use addr2line::Loader;
use debuginfo::SourceFrame;
use engine::{Address, Program};
use protocol::CallSite;

use crate::programs::Programs;

/// Where Linux puts heaps, stacks and libraries. It stands in for the maps of a process that has died.
const USUAL_MAPPINGS: std::ops::Range<u64> = 0x5500_0000_0000..1 << 47;

/// Call sites are kept as raw addresses, and become source lines only when a finding asks.
pub struct Client {
    pid: Option<i32>,
    sites: Vec<Rc<CallSite>>,
    tokens: HashMap<Rc<CallSite>, u64>,
    binaries: RefCell<HashMap<Vec<u8>, Option<Loader>>>,
    pub programs: Programs,
}

impl Client {
    pub fn new(pid: Option<i32>) -> Client {
        Client {
            pid,
            sites: Vec::new(),
            tokens: HashMap::new(),
            binaries: RefCell::default(),
            programs: Programs::default(),
        }
    }

    pub fn token(&mut self, site: CallSite) -> u64 {
        *self.tokens.entry(Rc::new(site)).or_insert_with_key(|site| {
            self.sites.push(Rc::clone(site));
            self.sites.len() as u64 - 1
        })
    }

    pub fn call(&self, site: u64) -> check::HostCall<'_> {
        check::HostCall { function: &self.sites[site as usize].function, site }
    }

    /// The source frames, inlined ones too, of the call that returns to `address`.
    fn frames(&self, binary: &[u8], address: u64) -> Vec<SourceFrame> {
        let path = Path::new(OsStr::from_bytes(binary));
        let mut binaries = self.binaries.borrow_mut();
        let loader = binaries.entry(binary.to_vec()).or_insert_with(|| Loader::new(path).ok()).as_ref();
        let call = address.saturating_sub(1);
        let symbol = loader.and_then(|loader| loader.find_symbol(call)).unwrap_or_default();
        let mut frames = Vec::new();
        if let Some(Ok(mut found)) = loader.map(|loader| loader.find_frames(call)) {
            while let Ok(Some(frame)) = found.next() {
                let Some(addr2line::Location { file: Some(file), line: Some(line), column }) = frame.location
                else {
                    continue;
                };
                let name = frame.function.as_ref().and_then(|name| name.raw_name().ok());
                let function = debuginfo::demangle(name.as_deref().unwrap_or(symbol));
                frames.push(SourceFrame {
                    function,
                    file: file.to_owned(),
                    line,
                    column: column.unwrap_or(0),
                });
            }
        }
        if frames.is_empty() {
            let (function, file) = (debuginfo::demangle(symbol), path.display().to_string());
            frames.push(SourceFrame { function, file, line: 0, column: 0 });
        }
        frames
    }
}

impl check::Host for Client {
    fn call_site(&self, token: u64) -> Vec<SourceFrame> {
        let Some(site) = self.sites.get(token as usize) else { return Vec::new() };
        let mut frames = Vec::new();
        for &(binary, address) in &site.frames {
            // What lies beyond the C library only starts the program or the thread.
            let Some(binary) = site.binaries.get(binary).filter(|path| !path.ends_with(b"/libc.so.6")) else {
                break;
            };
            frames.extend(self.frames(binary, address));
        }
        frames
    }

    fn program(&self, id: u64) -> Option<Arc<Program>> {
        self.programs.with_engine_id(id)
    }

    fn is_mapped(&self, Address(address): Address) -> bool {
        let maps =
            self.pid.and_then(|pid| std::fs::read(format!("/proc/{pid}/maps")).ok()).unwrap_or_default();
        if maps.is_empty() {
            return USUAL_MAPPINGS.contains(&address);
        }
        protocol::mappings(&maps).any(|mapping| mapping.readable && mapping.range.contains(&address))
    }
}
