//! A host thread's stack, without the frames that only carry out a CUDA call.

use std::path::Path;

use super::HostFrame;
use super::backend::At;
use super::state::{Anchor, Host};
use crate::code::Code;
use crate::{Error, Result};

/// The toolkit's headers whose inline functions a launch or an API call passes through.
const GLUE_FILES: [&str; 4] = ["vector_types.h", "cuda_runtime.h", "device_functions.h", ".cudafe1.stub.c"];
const GLUE_FUNCTIONS: [&str; 2] = ["__device_stub_", "cudaLaunchKernel"];
/// As GDB and LLDB name one.
const SIGNAL_FRAMES: [&str; 2] = ["<signal handler called>", "__restore_rt"];
/// What the shim itself calls into.
const SYSTEM_FILES: [&str; 4] = ["libc.so", "libgcc_s.so", "ld-linux", "[vdso]"];
/// With its plug-ins. It stands between the shim and a target construct.
const LIBGOMP: [&str; 1] = ["libgomp"];

fn is_in(frame: &HostFrame, names: &[&str]) -> bool {
    let file = frame.binary.as_deref().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    names.iter().any(|name| file.starts_with(name))
}

pub(super) fn is_in_shim(frame: &HostFrame) -> bool {
    is_in(frame, &["memfd:warpstep-"])
}

pub(super) fn is_users(frame: &HostFrame) -> bool {
    frame.source.is_some() && !is_in_shim(frame) && !is_in(frame, &SYSTEM_FILES) && !is_in(frame, &LIBGOMP)
}

fn is_toolkits(frame: &HostFrame) -> bool {
    GLUE_FUNCTIONS.iter().any(|name| frame.function.contains(name))
        || frame.source.as_ref().is_some_and(|at| GLUE_FILES.iter().any(|name| at.file.ends_with(name)))
}

/// `scale` of `ns::scale<float>(float*)`.
fn bare_name(function: &str) -> &str {
    let name = function.rsplit("(anonymous namespace)").next().unwrap_or(function);
    name.split(['<', '(']).next().and_then(|name| name.rsplit([':', ' ']).next()).unwrap_or(name)
}

impl Host {
    /// Whether a frame is in the host function that nvcc makes for a kernel, and names as it.
    fn is_stub(&self, code: &Code, frame: &HostFrame) -> bool {
        let has_kernel = |modules: Vec<&debuginfo::DebugInfo>| {
            let mut functions = modules.into_iter().flat_map(|info| info.module().functions());
            functions.any(|it| it.is_kernel && debuginfo::name_matches(bare_name(&frame.function), &it.name))
        };
        let in_own_file = |path| self.in_binary(path, |binary| Some(has_kernel(binary.device_code())));
        frame.binary.as_deref().and_then(in_own_file).unwrap_or_else(|| has_kernel(code.modules()))
    }

    /// Whether `step` should pass through a frame.
    pub(super) fn is_launch_glue(&self, code: &Code, frame: &HostFrame) -> bool {
        is_toolkits(frame) || self.is_stub(code, frame)
    }

    /// How many of the innermost frames only carry out a CUDA call.
    fn hidden_frames(&self, code: &Code, frames: &[HostFrame]) -> usize {
        let is_ours = |frame| is_in_shim(frame) || is_in(frame, &SYSTEM_FILES) || is_in(frame, &LIBGOMP);
        let ours = frames.iter().take_while(|frame| is_ours(frame)).count();
        let Some(last) = frames[..ours].iter().rposition(is_in_shim) else { return 0 };
        // The shim also has the handler of a fault on a guarded page.
        let is_glue = |frame: &&HostFrame| is_toolkits(frame) || SIGNAL_FRAMES.contains(&&*frame.function);
        let hidden = last + 1 + frames[last + 1..].iter().take_while(is_glue).count();
        let hidden = hidden + usize::from(frames.get(hidden).is_some_and(|frame| self.is_stub(code, frame)));
        if hidden < frames.len() { hidden } else { 0 }
    }

    /// The program's own frames, and where the first of them is.
    pub(super) fn stack(&mut self, code: &Code) -> Result<(At, Vec<HostFrame>)> {
        self.run()?.bury();
        let pause = self.run()?.pause.as_ref().ok_or_else(|| Error::new("The program is running."))?;
        let thread = match pause.anchor.clone()? {
            Anchor::Known(thread) => thread,
            Anchor::Waiting { process, thread } => self.attach(process)?.backend.thread(thread)?,
        };
        self.run()?.pause.iter_mut().for_each(|pause| pause.anchor = Ok(Anchor::Known(thread)));
        let mut frames = self.session()?.frames(thread)?.to_vec();
        let hidden = self.hidden_frames(code, &frames);
        frames.drain(..hidden);
        // As in GDB, what calls `main` is left out. It still counts for steps.
        Ok((At { thread, frame: hidden }, frames))
    }
}
