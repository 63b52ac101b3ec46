//! Loading images, and finding their kernels and variables.

use std::sync::Arc;

use engine::{LinkError, Origin, Program, Service};
use protocol::{
    Image, ImageProblem, KernelId, KernelInfo, MemoryKind, Pages, ProgramId, Refusal, Reply, Work,
};
use ptx::{LoadProblem, Module};

use crate::answer::{Answer, Caller, Stop};
use crate::programs::Loaded;
use crate::state::Device;

/// Takes the images' bytes off the channel, all of them even if one is bad.
pub fn receive_modules(device: &mut Device, images: &[Image], eager: bool) -> Result<Vec<Arc<Module>>, Stop> {
    let mut bytes = vec![Vec::new(); images.len()];
    for (image, bytes) in images.iter().zip(&mut bytes) {
        device.link.line.receive_bytes(image.size, bytes)?;
    }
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
                crate::builds::note_image(&device.config.sources, pid, image, &module);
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

pub fn load(device: &mut Device, caller: Caller, id: ProgramId, images: &[Image], eager: bool) -> Answer {
    let mut modules = receive_modules(device, images, eager)?;
    let mut functions = modules.iter().flat_map(|module| &module.functions);
    if functions.any(|function| !function.is_defined && &*function.name == "cudaGraphSetConditional") {
        let setter = Module::parse("warpstep's device runtime", include_bytes!("condition.ptx"));
        modules.push(Arc::new(setter.map_err(malformed)?));
    }
    device.health.check(caller.context)?;
    let mut variables = Vec::new();
    let program = Program::link(modules, device.engine, &mut device.space.memory, &mut |variable| {
        let (shared, pages) = device.space.arena.fresh(variable.size())?;
        variables.push((variable.name.clone(), pages));
        Ok(shared)
    })
    .map_err(bad_link)?;
    device.supervisor.loaded(&program);
    if let Some(recorder) = device.link.recorder() {
        recorder.add_program(&program, &device.client);
    }
    let placed =
        |(name, pages): (ptx::Name, Pages)| Some(Pages { address: program.variable(&name)?.0.0, ..pages });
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
    let functions = program.modules().iter().flat_map(|module| &module.functions);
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
    let modules = program.modules();
    let variables = modules.iter().flat_map(|module| &module.variables);
    let info = KernelInfo {
        parameters: kernel.parameters().iter().map(|parameter| (parameter.offset, parameter.size)).collect(),
        wants_sites: is_library_kernel(name),
        prints: kernel.services().any(|it| it == Service::Print),
        uses_heap: kernel.services().any(|it| matches!(it, Service::Allocate | Service::Free)),
        static_shared: kernel.static_shared_bytes(),
        local: kernel.local_bytes(),
        constant: variables
            .filter(|variable| variable.space == ptx::Space::Const)
            .map(ptx::Variable::size)
            .sum(),
        max_threads: kernel.declaration().max_threads,
        required_threads: kernel.declaration().required_threads,
        cluster: kernel.declaration().clusters.size,
        largest_cluster: kernel.declaration().clusters.most_blocks,
        needs_cluster: kernel.declaration().clusters.is_explicit,
        counts_clusters: kernel.declaration().clusters.fill_grid,
        target: modules
            .iter()
            .filter_map(|module| module.capability())
            .max()
            .unwrap_or(device.config.settings.architecture.capability),
    };
    device.client.programs.add_kernel(id, kernel);
    Ok(Reply::Kernel(info))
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
    ["_ZN3cub", "_ZN6thrust"].iter().any(|namespace| symbol.starts_with(namespace))
}
