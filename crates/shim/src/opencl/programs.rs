//! Programs, their binaries and their queries (section 5.8).

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use atomic_refcell::AtomicRefCell;
use clc::{Binary, BinaryKind};
use crossbeam_utils::atomic::AtomicCell;
use opencl_sys::*;
use protocol::{ContextId, KernelId, KernelInfo, Message, ProgramId, Refusal, Reply, Request};
use serde::{Deserialize, Serialize};

use super::contexts::Context;
use super::export::cl;
use super::info::Info;
use super::objects::{Identity, Object, object};
use super::platform::{self, DEVICE};
use super::runtime::{self, new_id};
use super::source_files::file_holding;
use super::status::{Result, Status, require};
use crate::ffi::{Buffer, Handle, In, Text};
use crate::state::{self, expect_reply};

#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub text: Vec<u8>,
    pub path: Option<PathBuf>,
}

/// How a binary was built. It travels with the binary, so that a program that keeps binaries between
/// runs is built afresh when it comes under the debugger or gets other `--build-options`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub source: Source,
    pub options: Vec<u8>,
    pub added_options: Vec<u8>,
    pub debug: bool,
}

pub struct Code {
    context: Arc<Context>,
    pub binary: Binary,
    pub recipe: Option<Recipe>,
    /// Whether it was compiled with `-cl-kernel-arg-info`, without which no driver need tell of arguments.
    pub describes_arguments: bool,
    /// The device gets it with the first kernel.
    loaded: OnceLock<ProgramId>,
    kernels: AtomicRefCell<BTreeMap<usize, (KernelId, Arc<KernelInfo>)>>,
}

impl Code {
    pub fn new(
        context: &Arc<Context>,
        binary: Binary,
        recipe: Option<Recipe>,
        describes_arguments: bool,
    ) -> Arc<Code> {
        let (loaded, kernels) = Default::default();
        Arc::new(Code { context: Arc::clone(context), binary, recipe, describes_arguments, loaded, kernels })
    }

    fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(&(self.binary.to_bytes(), &self.recipe, self.describes_arguments))
            .expect("a vector takes any value")
    }

    fn from_bytes(context: &Arc<Context>, bytes: &[u8]) -> Option<Arc<Code>> {
        let (binary, recipe, describes_arguments) = postcard::from_bytes(bytes).ok()?;
        Some(Code::new(context, Binary::from_bytes(binary)?, recipe, describes_arguments))
    }

    /// Readies one of the binary's kernels on the device.
    pub fn kernel(&self, index: usize) -> Result<(KernelId, Arc<KernelInfo>)> {
        if let Some(known) = self.kernels.borrow().get(&index) {
            return Ok(known.clone());
        }
        let (name, kernel) = (self.binary.kernels[index].symbol.clone(), KernelId(new_id()));
        let request = Request::Kernel { program: self.load()?, name, kernel };
        let (_, reply) = runtime::ask(self.context.id, request).map_err(|refusal| self.refused(refusal))?;
        let ready = (kernel, Arc::new(expect_reply!(reply, Reply::Kernel(info) => info)));
        self.kernels.borrow_mut().insert(index, ready.clone());
        Ok(ready)
    }

    fn load(&self) -> Result<ProgramId> {
        if let Some(&program) = self.loaded.get() {
            return Ok(program);
        }
        let (program, ptx) = (ProgramId(new_id()), self.binary.ptx.as_bytes());
        let images = vec![protocol::Image { name: "an OpenCL program".to_owned(), size: ptx.len() as u64 }];
        let message =
            Message::new(ContextId(self.context.id.0), Request::Load { program, images, eager: false });
        let answer = state::lock().exchange(&message, &[ptx]);
        answer.map_err(|refusal| self.refused(refusal))?;
        Ok(*self.loaded.get_or_init(|| program))
    }

    /// The code came from our own compiler, so it is no fault of the program's if the device can't take it.
    fn refused(&self, refusal: Refusal) -> Status {
        match refusal {
            Refusal::BadImage(_, why) => {
                state::lock().fail(format!("cannot load what clang compiled: {why}"))
            }
            refusal => self.context.status_of(refusal),
        }
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        self.loaded.get().into_iter().for_each(|&program| _ = self.context.ask(Request::Unload(program)));
    }
}

#[derive(Clone)]
pub enum Origin {
    Source(Source),
    Binary(Arc<Code>),
    Linked,
}

/// The outcome of the latest build, compilation or link.
pub struct Build {
    pub status: i32,
    pub options: Vec<u8>,
    pub log: String,
    pub code: Option<Arc<Code>>,
}

pub struct Program {
    identity: Identity,
    pub context: Arc<Context>,
    pub origin: Origin,
    pub build: AtomicRefCell<Build>,
    /// How many kernel objects it has. It can't be built while there are any.
    pub kernels: AtomicCell<u32>,
}

object!(Program, CL_INVALID_PROGRAM, clRetainProgram, clReleaseProgram);

impl Program {
    pub fn new(context: Arc<Context>, origin: Origin) -> Program {
        let code = if let Origin::Binary(code) = &origin { Some(Arc::clone(code)) } else { None };
        let build = AtomicRefCell::new(Build {
            status: CL_BUILD_NONE,
            options: Vec::new(),
            log: String::new(),
            code,
        });
        Program { identity: Identity::new(), context, origin, build, kernels: AtomicCell::new(0) }
    }

    /// As on most drivers, an executable binary serves without being built.
    pub fn executable(&self) -> Result<Arc<Code>> {
        let build = self.build.borrow();
        let code = build.code.clone().filter(|code| code.binary.kind == BinaryKind::Executable);
        code.filter(|_| build.status != CL_BUILD_IN_PROGRESS).ok_or(CL_INVALID_PROGRAM_EXECUTABLE)
    }

    fn binary(&self) -> Vec<u8> {
        self.build.borrow().code.as_ref().map(|code| code.to_bytes()).unwrap_or_default()
    }
}

cl! {
    create clCreateProgramWithSource(context: Handle, count: u32, strings: In<Text>, lengths: In<usize>) {
        let context = Context::find(context)?;
        require(count > 0, CL_INVALID_VALUE)?;
        let mut text = Vec::new();
        for index in 0..count as usize {
            let string = strings.at(index)?;
            let bytes = match lengths.at(index).unwrap_or(0) {
                0 => string.c_str()?.to_bytes(),
                length => string.bytes(length)?,
            };
            // Programs often count a string's closing NUL in its length.
            text.extend(&bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]);
        }
        Ok(Program::new(context, Origin::Source(Source { path: file_holding(&text), text })).publish())
    }

    create clCreateProgramWithBinary(
        context: Handle, count: u32, devices: In<Handle>, lengths: In<usize>, binaries: In<In<u8>>,
        statuses: Buffer<i32>,
    ) {
        let context = Context::find(context)?;
        require(count > 0, CL_INVALID_VALUE)?;
        platform::devices(count, devices)?;
        let read = |index: usize| {
            let bytes = binaries.at(index)?.bytes(lengths.at(index)?)?;
            require(!bytes.is_empty(), CL_INVALID_VALUE)?;
            Code::from_bytes(&context, bytes).ok_or(CL_INVALID_BINARY)
        };
        let all: Vec<Result<_>> = (0..count as usize).map(read).collect();
        for (index, code) in all.iter().enumerate() {
            statuses.0.offset(index).offer(code.as_ref().err().copied().unwrap_or(CL_SUCCESS));
        }
        let code = all.into_iter().collect::<Result<Vec<_>>>()?.swap_remove(0);
        Ok(Program::new(context, Origin::Binary(code)).publish())
    }

    query clGetProgramInfo(program: Handle, name: u32) {
        let program = Program::find(program)?;
        match name {
            CL_PROGRAM_REFERENCE_COUNT => program.identity.references().into(),
            CL_PROGRAM_CONTEXT => program.context.handle().into(),
            CL_PROGRAM_NUM_DEVICES => 1u32.into(),
            CL_PROGRAM_DEVICES => (*DEVICE).into(),
            CL_PROGRAM_SOURCE => {
                Info::text(if let Origin::Source(it) = &program.origin { &it.text } else { b"" })
            }
            CL_PROGRAM_IL => Info::Bytes(Vec::new()),
            CL_PROGRAM_BINARY_SIZES => program.binary().len().into(),
            CL_PROGRAM_BINARIES => Info::Indirect(program.binary()),
            CL_PROGRAM_NUM_KERNELS => program.executable()?.binary.kernels.len().into(),
            CL_PROGRAM_KERNEL_NAMES => {
                let code = program.executable()?;
                code.binary.kernels.iter().map(|it| &*it.name).collect::<Vec<_>>().join(";").into()
            }
            CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT | CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT => false.into(),
            _ => return Err(CL_INVALID_VALUE),
        }
    }

    query clGetProgramBuildInfo(program: Handle, device: Handle, name: u32) {
        let program = Program::find(program)?;
        platform::device(device)?;
        let build = program.build.borrow();
        match name {
            CL_PROGRAM_BUILD_STATUS => build.status.into(),
            CL_PROGRAM_BUILD_OPTIONS => Info::text(&build.options),
            CL_PROGRAM_BUILD_LOG => build.log.as_str().into(),
            CL_PROGRAM_BINARY_TYPE => Info::from(match build.code.as_ref().map(|code| code.binary.kind) {
                None => CL_PROGRAM_BINARY_TYPE_NONE,
                Some(BinaryKind::Object) => CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT,
                Some(BinaryKind::Library) => CL_PROGRAM_BINARY_TYPE_LIBRARY,
                Some(BinaryKind::Executable) => CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
            }),
            CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE => 0usize.into(),
            _ => return Err(CL_INVALID_VALUE),
        }
    }
}
