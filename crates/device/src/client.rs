//! What findings need to know about the client process: its call sites, programs and mappings.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use addr2line::Loader;
use check::Host;
use debuginfo::SourceFrame;
use engine::{Address, Program, Viewer};
use protocol::ContextId;
use protocol::{CallSite, ScriptFrame};
use sources::Sources;

use crate::programs::Programs;
use crate::supervisor::HostThread;

/// Where Linux puts heaps, stacks and libraries. It stands in for the maps of a process that has died.
const USUAL_MAPPINGS: Range<u64> = 0x5500_0000_0000..1 << 47;

/// The token that stands for a call whose stack wasn't kept.
pub const UNKNOWN_SITE: u64 = 0;

/// Call sites are kept as raw addresses, and become source lines only when a finding asks.
pub struct Client {
    pub pid: Option<i32>,
    /// Whether it has said that it ends of its own accord.
    pub has_exited: bool,
    sites: Vec<Rc<CallSite>>,
    tokens: HashMap<Rc<CallSite>, u64>,
    /// The tokens of the sites that the client has numbered.
    numbered: HashMap<u64, u64>,
    /// The files of the sites' script frames.
    scripts: HashSet<String>,
    pub sources: Sources,
    binaries: RefCell<HashMap<Vec<u8>, Option<Loader>>>,
    pub programs: Programs,
    /// The sites of the constructs whose latest kernel got null for a pointer that was never mapped.
    pub with_lost_pointer: HashSet<u64>,
    /// Of the launch that is running, or ran last.
    pub range: Option<Rc<check::NdRange>>,
    pub launch_site: Option<u64>,
    pub node_site: Option<u64>,
    /// Of the call that freed ordinary memory which a graph is about to use.
    pub freeing_site: Option<u64>,
    /// Empty while there is one device.
    pub viewers: HashMap<ContextId, Viewer>,
    /// For a recorder: the ranges in which a finding has looked for ordinary memory, and the answers.
    looked_up: RefCell<BTreeMap<(u64, u64), bool>>,
    /// In a replay it answers in place of the process and its files.
    pub recorded: Option<Recorded>,
}

pub struct Recorded {
    pub process: recording::Process,
    /// By token.
    stacks: HashMap<u64, Vec<SourceFrame>>,
}

impl Client {
    pub fn new(pid: Option<i32>) -> Client {
        let mut client = Client {
            pid,
            has_exited: false,
            sites: Vec::new(),
            tokens: HashMap::new(),
            numbered: HashMap::new(),
            scripts: HashSet::new(),
            sources: Sources::default(),
            binaries: RefCell::default(),
            programs: Programs::default(),
            with_lost_pointer: HashSet::new(),
            range: None,
            launch_site: None,
            node_site: None,
            freeing_site: None,
            viewers: HashMap::new(),
            looked_up: RefCell::default(),
            recorded: None,
        };
        client.token(CallSite { function: "a queued copy".to_owned(), ..CallSite::default() });
        client
    }

    pub fn recorded(process: recording::Process) -> Client {
        Client { recorded: Some(Recorded { process, stacks: HashMap::new() }), ..Client::new(None) }
    }

    /// It gets the next token.
    pub fn add_recorded(&mut self, function: String, frames: Vec<recording::Frame>) {
        let distinct = vec![(0, self.sites.len() as u64)];
        let token = self.token(CallSite { function, frames: distinct, ..CallSite::default() });
        let frame =
            |recording::Frame { function, file, line, column }| SourceFrame { function, file, line, column };
        if let Some(recorded) = &mut self.recorded {
            recorded.stacks.insert(token, frames.into_iter().map(frame).collect());
        }
    }

    pub fn site(&self, token: u64) -> Option<CallSite> {
        self.sites.get(token as usize).map(|site| CallSite::clone(site))
    }

    pub fn take_looked_up(&self) -> impl Iterator<Item = (Range<u64>, bool)> + use<> {
        self.looked_up.take().into_iter().map(|((start, end), is_mapped)| (start..end, is_mapped))
    }

    pub fn viewer(&self, context: ContextId) -> Viewer {
        self.viewers.get(&context).copied().unwrap_or_default()
    }

    pub fn token(&mut self, site: CallSite) -> u64 {
        *self.tokens.entry(Rc::new(site)).or_insert_with_key(|site| {
            let scripts =
                site.script.iter().filter(|it| self.pid.is_some() && sources::is_users_file(&it.file));
            let scripts = scripts.filter(|frame| self.scripts.insert(frame.file.clone()));
            scripts.for_each(|frame| self.sources.note_loaded(&frame.file));
            self.sites.push(Rc::clone(site));
            self.sites.len() as u64 - 1
        })
    }

    pub fn numbered_token(&mut self, site: Option<CallSite>, number: Option<u64>) -> Option<u64> {
        let Some(site) = site else { return self.numbered.get(&number?).copied() };
        let token = self.token(site);
        self.numbered.extend(number.map(|number| (number, token)));
        Some(token)
    }

    pub fn thread(&self, thread: i32, launch: Option<u64>) -> Option<HostThread> {
        self.pid.map(|process| HostThread { process, thread, launch })
    }

    /// 0 if that is unknown.
    pub fn threads(&self) -> usize {
        self.pid
            .and_then(|pid| std::fs::read_dir(format!("/proc/{pid}/task")).ok())
            .map_or(0, Iterator::count)
    }

    pub fn call(&self, site: u64) -> check::HostCall<'_> {
        check::HostCall { function: &self.sites[site as usize].function, site }
    }

    /// The innermost of a call's lines that is the user's own, as `file:line`.
    pub fn line_of(&self, site: u64) -> Option<String> {
        let frames = self.call_site(site);
        let frame = frames.iter().find(|frame| frame.line != 0 && sources::is_users_file(&frame.file))?;
        Some(format!("{}:{}", frame.file, frame.line))
    }

    /// Starts the message with that line, unless it has it.
    pub fn with_line(&self, site: Option<u64>, message: String) -> String {
        match site.and_then(|site| self.line_of(site)) {
            Some(line) if !message.contains(&line) => format!("{line}: {message}"),
            _ => message,
        }
    }

    /// The source frames, inlined ones too, of the call that returns to `address`.
    fn frames(&self, binary: &[u8], address: u64) -> Vec<SourceFrame> {
        let path = Path::new(OsStr::from_bytes(binary));
        let mut binaries = self.binaries.borrow_mut();
        let open = || Loader::new(debugfile::or_itself(path)).ok();
        let loader = binaries.entry(binary.to_vec()).or_insert_with(open).as_ref();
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
                    file: restore_name(&self.sources, file),
                    line,
                    column: column.unwrap_or(0),
                });
            }
        }
        self.sources.note_build(path, frames.iter().map(|frame| (&frame.file[..], None)));
        if frames.is_empty() {
            let (function, file) = (debuginfo::demangle(symbol), path.display().to_string());
            frames.push(SourceFrame { function, file, line: 0, column: 0 });
        }
        frames
    }
}

/// How many innermost frames are the compiler's own code behind `<<<...>>>`. The last of nvcc's has the
/// kernel's name and line, unless a tail call has removed it.
fn stub_frames(frames: &[SourceFrame]) -> usize {
    let Some(stub) = frames.iter().rposition(|frame| frame.function.contains("__device_stub_")) else {
        return 0;
    };
    let is_namesake = frames.get(stub + 1).is_some_and(|next| {
        let name = next.function.replace("(anonymous namespace)", "");
        let name =
            name.split(['<', '(']).next().and_then(|it| it.rsplit([':', ' ']).next()).unwrap_or_default();
        let forms = [format!("{}{name}", name.len()), format!("__wrapper__device_stub_{name}<")];
        forms.iter().any(|form| frames[stub].function.contains(form))
    });
    (stub + 1 + usize::from(is_namesake)).min(frames.len() - 1)
}

/// nvcc writes a source path's non-ASCII letters into the host's line table as bare octal digits,
/// `na303257ve.cu` for `naïve.cu`. This undoes that, if only the result names a file.
pub fn restore_name(sources: &Sources, file: &str) -> String {
    let letter = |digits: &str| {
        let bytes =
            (0..digits.len()).step_by(3).map(|at| u8::from_str_radix(digits.get(at..at + 3)?, 8).ok());
        String::from_utf8(bytes.collect::<Option<_>>()?).ok().filter(|text| text.chars().count() == 1)
    };
    let (mut restored, mut rest) = (String::new(), file);
    while let Some(next) = rest.chars().next() {
        let escaped = [6, 9, 12].into_iter().find_map(|length| Some((letter(rest.get(..length)?)?, length)));
        let (text, length) = escaped.unwrap_or((next.into(), next.len_utf8()));
        restored += &text;
        rest = &rest[length..];
    }
    let is_better = restored != file && !sources.exists(file) && sources.exists(&restored);
    if is_better { restored } else { file.to_owned() }
}

impl Host for Client {
    fn call_name(&self, token: u64) -> &str {
        self.sites.get(token as usize).map_or("", |site| &site.function)
    }

    fn call_site(&self, token: u64) -> Vec<SourceFrame> {
        if let Some(recorded) = &self.recorded {
            return recorded.stacks.get(&token).cloned().unwrap_or_default();
        }
        let Some(site) = self.sites.get(token as usize) else { return Vec::new() };
        let mut frames = Vec::new();
        for &(binary, address) in &site.frames {
            // What lies beyond the C library only starts the program or the thread.
            let Some(binary) = site.binaries.get(binary).filter(|path| !path.ends_with(b"/libc.so.6")) else {
                break;
            };
            frames.extend(self.frames(binary, address));
        }
        frames.drain(..stub_frames(&frames));
        if !site.script.is_empty() {
            // Bindings that were built elsewhere only stand between the script and the call.
            frames.retain(|frame| frame.line != 0 && self.sources.exists(&frame.file));
        }
        frames.extend(site.script.iter().cloned().map(|ScriptFrame { file, function, line }| SourceFrame {
            function,
            file,
            line,
            column: 0,
        }));
        frames
    }

    fn program(&self, id: u64) -> Option<Arc<Program>> {
        self.programs.with_engine_id(id)
    }

    fn launch_site(&self) -> Option<u64> {
        self.launch_site
    }

    fn node_site(&self) -> Option<u64> {
        self.node_site
    }

    fn device_of(&self, context: ContextId) -> u8 {
        self.viewer(context).device
    }

    /// libgomp turns a pointer to nothing that is mapped into null, so its index is all that is left.
    fn is_lost_pointer(&self, address: Address) -> bool {
        self.launch_site.is_some_and(|site| self.with_lost_pointer.contains(&site)) && address.0 >> 36 == 0
    }

    fn nd_range(&self) -> Option<&check::NdRange> {
        self.range.as_deref()
    }

    fn is_mapped(&self, Address(address): Address) -> bool {
        let maps =
            self.pid.and_then(|pid| std::fs::read(format!("/proc/{pid}/maps")).ok()).unwrap_or_default();
        if maps.is_empty() {
            let recorded = self.recorded.as_ref().and_then(|recorded| recorded.process.is_mapped(address));
            return recorded.unwrap_or(USUAL_MAPPINGS.contains(&address));
        }
        let found =
            protocol::mappings(&maps).find(|mapping| mapping.readable && mapping.range.contains(&address));
        let page = address & !0xfff..(address | 0xfff).saturating_add(1);
        let Range { start, end } = found.as_ref().map_or(page, |mapping| mapping.range.clone());
        self.looked_up.borrow_mut().insert((start, end), found.is_some());
        found.is_some()
    }
}
