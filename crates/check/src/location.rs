//! Places in the program, and the choice of which one the user should look at.

use std::fmt;

use debuginfo::SourceFrame;
use engine::{CodeAddress, Origin, Program};
use serde::{Deserialize, Serialize};

use crate::Host;

/// What a place has to do with its finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Where it went wrong.
    Fault,
    /// Where another thread was: the other side of a race, or a place where threads wait.
    Other,
    /// Where an unset value was first read.
    Source,
    /// Where the object was allocated.
    Allocated,
    /// Where the object was freed.
    Freed,
    /// The OpenMP or OpenACC construct that the kernel was made from.
    Construct,
    /// The construct that mapped the object, if it is another.
    Mapped,
    /// Where the graph's node that launched a kernel was added, captured or last changed.
    Node,
    /// The line of Python that launched the kernel.
    Launched,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// A source file. With no line information it is a PTX module, or a host binary.
    pub file: String,
    /// 0 in a host binary with no line information.
    pub line: u32,
    /// 0 when unknown.
    pub column: u32,
    pub function: String,
    pub role: Role,
    /// The place in its role's call stack: 0 is innermost, and inlined calls count.
    pub frame: usize,
    /// The text of the instruction, only where `file` and `line` are those of the PTX.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ptx: Option<String>,
    /// Whether that instruction is AMD's. Then `line` is its address in the code object.
    #[serde(default, rename = "machine_code", skip_serializing_if = "std::ops::Not::not")]
    pub is_machine_code: bool,
}

impl Location {
    /// Whether this is a line of the user's own source, rather than of a header or a generated file.
    pub fn is_users(&self) -> bool {
        self.has_source() && sources::is_users_file(&self.file)
    }

    pub fn has_source(&self) -> bool {
        self.line != 0 && self.ptx.is_none()
    }

    pub(crate) fn of(source: SourceFrame, role: Role) -> Location {
        let SourceFrame { function, file, line, column } = source;
        Location { file, line, column, function, role, frame: 0, ptx: None, is_machine_code: false }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.line, &self.ptx) {
            (0, _) => f.write_str(&self.file),
            (line, None) => write!(f, "{}:{line}", self.file),
            (address, _) if self.is_machine_code => {
                write!(f, "address {address:#x} of the code object in {}", self.file)
            }
            (line, Some(_)) => write!(f, "PTX line {line} of {}", self.file),
        }
    }
}

/// A device call stack, with its inlined calls.
pub(crate) fn on_device(program: &Program, stack: &[CodeAddress], role: Role) -> Vec<Location> {
    arrange(program.users_part(stack).iter().flat_map(|&point| at_instruction(program, point, role)))
}

/// A stack of the running launch. One that is all in headers goes on into the host call behind the launch.
pub(crate) fn in_launch(
    program: &Program,
    stack: &[CodeAddress],
    role: Role,
    host: &dyn Host,
) -> Vec<Location> {
    launched_from(host.launch_site(), program, stack, role, host)
}

/// The same, for any launch.
pub(crate) fn launched_from(
    site: Option<u64>,
    program: &Program,
    stack: &[CodeAddress],
    role: Role,
    host: &dyn Host,
) -> Vec<Location> {
    let mut frames: Vec<Location> =
        program.users_part(stack).iter().flat_map(|&point| at_instruction(program, point, role)).collect();
    if let Some(site) = site.filter(|_| !frames.iter().any(Location::is_users)) {
        let callers = host.call_site(site);
        // A line of PTX is of use to whoever can rebuild the kernel, which a script's author can't.
        if frames.iter().any(Location::has_source) || callers.iter().any(|it| it.file.ends_with(".py")) {
            // What the user's line called is then the kernel, rather than a step on the way to it.
            let is_plumbing =
                |it: &SourceFrame| it.file.ends_with(".py") && !sources::is_users_file(&it.file);
            let first = callers.iter().position(|it| !is_plumbing(it)).unwrap_or(0);
            frames.extend(callers.into_iter().skip(first).map(|source| Location::of(source, role)));
        }
    }
    arrange(frames.into_iter())
}

/// The Python stack behind the running launch, unless the fault's own stack goes on into it.
pub(crate) fn of_launch(fault: &[Location], host: &dyn Host) -> Vec<Location> {
    let stack = host.launch_site().map(|site| on_host(host, site, Role::Launched)).unwrap_or_default();
    let is_new = |shown: &Location| !fault.iter().any(|it| (&it.file, it.line) == (&shown.file, shown.line));
    let is_wanted = stack.first().is_some_and(|it| it.is_users() && it.file.ends_with(".py") && is_new(it));
    if is_wanted { stack } else { Vec::new() }
}

pub(crate) fn on_host(host: &dyn Host, site: u64, role: Role) -> Vec<Location> {
    arrange(host.call_site(site).into_iter().map(|source| Location::of(source, role)))
}

pub(crate) fn of_origin(host: &dyn Host, origin: &Origin, role: Role) -> Vec<Location> {
    match *origin {
        Origin::Host(site) => on_host(host, site, role),
        Origin::Device { program, at } => {
            host.program(program).map(|program| on_device(&program, &[at], role)).unwrap_or_default()
        }
        Origin::Declared => Vec::new(),
    }
}

fn at_instruction(program: &Program, point: CodeAddress, role: Role) -> Vec<Location> {
    let info = program.debug_info(point.module);
    let mut frames = info.frames_at(point.function, point.statement);
    frames.retain(|frame| frame.line != 0);
    if !frames.is_empty() {
        return frames.into_iter().map(|source| Location::of(source, role)).collect();
    }
    let module = info.module();
    let Some(instruction) = info.instruction(point.function, point.statement) else { return Vec::new() };
    vec![Location {
        file: module.name().to_owned(),
        line: instruction.line,
        column: 0,
        function: debuginfo::demangle(&module.functions()[point.function].name),
        role,
        frame: 0,
        ptx: Some(module.line(instruction.line).unwrap_or_default()),
        is_machine_code: module.line_table().is_some(),
    }]
}

/// Numbers a call stack, drops the repeats of a recursion, and puts the frame to show first.
fn arrange(stack: impl Iterator<Item = Location>) -> Vec<Location> {
    let mut frames: Vec<Location> = Vec::new();
    for location in stack {
        if !frames.contains(&location) {
            frames.push(location);
        }
    }
    for (depth, location) in frames.iter_mut().enumerate() {
        location.frame = depth;
    }
    let shown = frames.iter().position(Location::is_users);
    let shown = shown.or_else(|| frames.iter().position(Location::has_source));
    // With no lines at all, at least skip the runtime's C++ wrappers, such as `cudaMalloc<T>`.
    let is_wrapper = |frame: &Location| {
        frame.line == 0 && ["cuda", "hipError_t hip"].iter().any(|it| frame.function.starts_with(it))
    };
    if let Some(shown) = shown.or_else(|| frames.iter().position(|frame| !is_wrapper(frame))) {
        frames[..=shown].rotate_right(1);
    }
    frames
}
