//! Loading images, and finding their kernels and variables.

use std::sync::Arc;

use codeobject::{ArgumentKind, CodeObject};
use engine::{LinkError, Origin, Program, Service};
use protocol::{
    AmdGpu, Image, ImageProblem, KernelId, KernelInfo, MemoryKind, Pages, ProgramId, Refusal, Reply, Wave,
    Work,
};
use ptx::{LoadProblem, Module};

use crate::answer::{Answer, Caller, Stop};
use crate::programs::Loaded;
use crate::state::Device;

pub enum Code {
    Ptx(Vec<Arc<Module>>),
    Amd(Vec<Arc<CodeObject>>),
}

/// Takes the images' bytes off the channel, all of them even if one is bad.
pub fn receive_code(device: &mut Device, images: &[Image], eager: bool) -> Result<Code, Stop> {
    let mut bytes = vec![Vec::new(); images.len()];
    for (image, bytes) in images.iter().zip(&mut bytes) {
        device.link.line.receive_bytes(image.size, bytes)?;
    }
    if !bytes.iter().any(|bytes| codeobject::is_code_object(bytes)) {
        return modules(device, images, bytes, eager).map(Code::Ptx);
    }
    let parse = |(image, bytes): (&Image, Vec<u8>)| {
        let damaged = |error| Refusal::BadImage(ImageProblem::Damaged, format!("{}: {error}", image.name));
        let object = CodeObject::parse(image.name.clone(), bytes).map_err(damaged)?;
        match object.kernels.iter().find_map(|kernel| lacking_service(&kernel.metadata)) {
            Some(why) => {
                Err(Refusal::BadImage(ImageProblem::NoCodeForDevice, format!("{}: {why}", image.name)))
            }
            None => Ok(Arc::new(object)),
        }
    };
    Ok(Code::Amd(images.iter().zip(bytes).map(parse).collect::<Result<_, _>>()?))
}

/// What a kernel would need of AMD's runtime that ours doesn't do.
fn lacking_service(kernel: &codeobject::Metadata) -> Option<&'static str> {
    if kernel.arguments.iter().any(|argument| argument.kind == ArgumentKind::PrintfBuffer) {
        Some(
            "its kernels print into a buffer, which is not supported; build it without `-mprintf-kind=buffered`",
        )
    } else if matches!(kernel.kind.as_deref(), Some("init" | "fini")) {
        Some("it has constructors or destructors that run on the device, which are not supported")
    } else {
        None
    }
}

fn modules(
    device: &mut Device,
    images: &[Image],
    bytes: Vec<Vec<u8>>,
    eager: bool,
) -> Result<Vec<Arc<Module>>, Stop> {
    let mut modules = Vec::new();
    let usual = device.config.settings.architecture.capability;
    let capability = ptx::Capability(device.client.programs.newest_ptx.unwrap_or(usual));
    for (image, bytes) in images.iter().zip(bytes) {
        for source in ptx::load(&image.name, &bytes, capability).map_err(bad_container)? {
            let mut module = source.parse().map_err(malformed)?;
            module.files.values_mut().for_each(crate::directives::mend_path);
            if let Some(pid) = device.client.pid.filter(|_| device.config.engine.mode != engine::Mode::Run)
                && engine::has_constructs(&module)
            {
                let changes = crate::directives::complete_paths(&mut module, pid);
                if let Some(recorder) = device.link.recorder() {
                    recorder.add_paths(changes);
                }
            } else if let Some(recorded) = &device.client.recorded {
                recorded.process.complete_paths(module.files.values_mut());
            }
            if let Some(pid) = device.client.pid.filter(|_| device.config.engine.mode != engine::Mode::Run) {
                crate::builds::note_image(
                    &device.config.sources,
                    pid,
                    image,
                    crate::builds::files_of(&module),
                );
            }
            if eager {
                (0..module.functions.len())
                    .try_for_each(|index| module.body(index).map(drop))
                    .map_err(malformed)?;
            }
            modules.push(Arc::new(module));
        }
    }
    Ok(modules)
}

fn with_runtime(mut modules: Vec<Arc<Module>>) -> Result<Vec<Arc<Module>>, Refusal> {
    let mut functions = modules.iter().flat_map(|module| &module.functions);
    if functions.any(|function| !function.is_defined && &*function.name == "cudaGraphSetConditional") {
        let setter = Module::parse("warpstep's device runtime", include_bytes!("condition.ptx"));
        modules.push(Arc::new(setter.map_err(malformed)?));
    }
    Ok(modules)
}

pub fn load(device: &mut Device, caller: Caller, id: ProgramId, images: &[Image], eager: bool) -> Answer {
    let code = receive_code(device, images, eager)?;
    device.health.check(caller.context)?;
    let (mut variables, memory) = (Vec::new(), &mut device.space.memory);
    let mut share = |name: &str, size| {
        let (shared, pages) = device.space.arena.fresh(size)?;
        variables.push((name.to_owned(), pages));
        Ok(shared)
    };
    let linked = match code {
        Code::Ptx(modules) => {
            Program::link(with_runtime(modules)?, device.engine, memory, &mut |it| share(&it.name, it.size()))
        }
        Code::Amd(objects) => Program::link_code_objects(objects, device.engine, memory, &mut share),
    };
    let program = linked.map_err(bad_link)?;
    if let Some(pid) = device.client.pid.filter(|_| device.config.engine.mode != engine::Mode::Run) {
        for (image, info) in images.iter().zip(program.all_debug_info()).take(program.code_objects().len()) {
            let files = info.module().files().values().map(|path| (path.as_str(), None));
            crate::builds::note_image(&device.config.sources, pid, image, files);
        }
    }
    device.supervisor.loaded(&program);
    if let Some(recorder) = device.link.recorder() {
        recorder.add_program(&program, &device.client);
    }
    let placed =
        |(name, pages): (String, Pages)| Some(Pages { address: program.variable(&name)?.0.0, ..pages });
    let managed: Vec<Pages> = variables.into_iter().filter_map(placed).collect();
    managed.iter().for_each(|pages| super::host::watch(device, pages.address, Some(*pages)));
    device.client.programs.add(id, Loaded { context: caller.context, program, managed: managed.clone() });
    Ok(Reply::Loaded(managed))
}

pub fn load_instance(device: &mut Device, caller: Caller, id: ProgramId, of: ProgramId) -> Answer {
    device.health.check(caller.context)?;
    let Loaded { program, managed, .. } = device.client.programs.get(of)?;
    let (program, managed) =
        (program.new_instance(&mut device.space.memory).map_err(bad_link)?, managed.clone());
    device.supervisor.loaded(&program);
    device.client.programs.add(id, Loaded { context: caller.context, program, managed });
    Ok(Reply::Done)
}

pub fn unload(device: &mut Device, caller: Caller, id: ProgramId) -> Answer {
    device.schedule.after(caller, Work::Context)?;
    device.note_implied_wait(caller.context, Work::Context);
    device.link.deliver_output();
    Ok(Reply::Released(drop_program(device, id, caller.origin())))
}

pub fn kernel_names(device: &Device, id: ProgramId) -> Answer {
    let program = &device.client.programs.get(id)?.program;
    let functions = program.all_debug_info().iter().flat_map(|info| info.module().functions());
    let kernels = functions.filter(|function| function.is_kernel && function.is_defined);
    Ok(Reply::Names(kernels.map(|kernel| kernel.name.to_string()).collect()))
}

pub fn ready_kernel(device: &mut Device, program: ProgramId, name: &str, id: KernelId) -> Answer {
    let program = Arc::clone(&device.client.programs.get(program)?.program);
    if device.config.engine.checks.races {
        program.learn_atomic_lines(|path| crate::directives::atomic_lines(&device.config.sources, path));
    }
    let sources = device.config.sources.clone();
    program.read_sources_with(move |path| sources.read(path).ok());
    let kernel = device.supervisor.lower(&program, name).map_err(bad_link)?.ok_or(Refusal::NotFound)?;
    let info = describe(&kernel, device.config.settings.architecture.capability);
    device.client.programs.add_kernel(id, kernel);
    Ok(Reply::Kernel(info))
}

/// `capability` is the device's.
fn describe(kernel: &engine::Kernel, capability: u32) -> KernelInfo {
    let (modules, amd) = (kernel.program().modules(), kernel.code_object_kernel());
    let constants =
        modules.iter().flat_map(|module| &module.variables).filter(|it| it.space == ptx::Space::Const);
    let processor = kernel.program().code_objects().first().and_then(|it| AmdGpu::named(&it.processor));
    let generation = processor.map(AmdGpu::generation).map(|(major, minor)| 10 * major + minor);
    let mut info = KernelInfo {
        parameters: kernel.parameters().iter().map(|parameter| (parameter.offset, parameter.size)).collect(),
        wants_sites: is_library_kernel(kernel.symbol()),
        prints: kernel.services().any(|it| it == Service::Print),
        uses_heap: kernel.services().any(|it| matches!(it, Service::Allocate | Service::Free)),
        static_shared: amd.map_or(kernel.static_shared_bytes(), |it| it.descriptor.group_segment_bytes),
        local: amd.map_or(kernel.local_bytes(), |it| it.descriptor.private_segment_bytes),
        constant: constants.map(ptx::Variable::size).sum(),
        max_threads: amd.map(|it| [it.metadata.max_workgroup_size, 1, 1]),
        required_threads: amd.and_then(|it| it.metadata.required_workgroup_size),
        cluster: None,
        largest_cluster: None,
        needs_cluster: false,
        counts_clusters: false,
        target: modules
            .iter()
            .filter_map(|module| module.capability())
            .max()
            .or(generation)
            .unwrap_or(capability),
        wave: amd
            .map(|it| Wave { lanes: it.descriptor.wave_size(), registers: it.metadata.vector_registers }),
    };
    if let Some(ptx::Function { max_threads, required_threads, clusters, .. }) = kernel.declaration() {
        (info.max_threads, info.required_threads) = (*max_threads, *required_threads);
        (info.cluster, info.largest_cluster) = (clusters.size, clusters.most_blocks);
        (info.needs_cluster, info.counts_clusters) = (clusters.is_explicit, clusters.fill_grid);
    }
    info
}

/// A ready kernel, lowered for these checks.
pub fn variant(
    device: &mut Device,
    id: KernelId,
    checks: engine::Checks,
) -> Result<Arc<engine::Kernel>, Refusal> {
    if let Some(known) = device.client.programs.kernel_for(id, checks) {
        return Ok(known);
    }
    let first = device.client.programs.kernel(id).ok_or(Refusal::NotFound)?;
    let lowered = device.supervisor.lower(&first.program().with_checks(checks), first.symbol());
    let kernel = lowered.map_err(bad_link)?.ok_or(Refusal::NotFound)?;
    device.client.programs.add_variant(id, kernel.clone());
    Ok(kernel)
}

pub fn variable(device: &Device, program: ProgramId, name: &str) -> Answer {
    let (address, size) =
        device.client.programs.get(program)?.program.variable(name).ok_or(Refusal::NotFound)?;
    Ok(Reply::Variable { address: address.0, size })
}

/// Returns the pages of its managed variables.
pub fn drop_program(device: &mut Device, id: ProgramId, origin: Origin) -> Vec<(MemoryKind, Pages)> {
    let Some(Loaded { program, managed, .. }) = device.client.programs.remove(id) else { return Vec::new() };
    program.unload(&mut device.space.memory, origin);
    for &pages in &managed {
        device.space.arena.release(pages);
        device.ordering.streams.forget(pages.address..pages.address + pages.len);
    }
    managed.into_iter().map(|pages| (MemoryKind::Managed, pages)).collect()
}

fn bad_container(error: ptx::LoadError) -> Refusal {
    let problem = match error.problem {
        LoadProblem::MachineCodeOnly(_) | LoadProblem::TooNew { .. } => ImageProblem::NoCodeForDevice,
        _ => ImageProblem::Damaged,
    };
    Refusal::BadImage(problem, error.to_string())
}

fn malformed(error: impl std::error::Error) -> Refusal {
    Refusal::BadImage(ImageProblem::Malformed, error.to_string())
}

fn bad_link(error: LinkError) -> Refusal {
    match error {
        LinkError::OutOfMemory(_) => Refusal::OutOfMemory,
        error => malformed(error),
    }
}

/// Whether a kernel may have none of the user's code in it, so that its findings need the host's stack.
/// Taking that stack for every launch would slow small ones down.
fn is_library_kernel(symbol: &str) -> bool {
    ["_ZN3cub", "_ZN6thrust", "_ZN7rocprim", "_ZN6hipcub"]
        .iter()
        .any(|namespace| symbol.starts_with(namespace))
}
