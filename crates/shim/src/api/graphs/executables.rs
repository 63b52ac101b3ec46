//! Executable graphs: making, changing and destroying them.

use std::sync::Arc;

use protocol::{EventId, Extent, Request};

use super::building::number_of;
use super::plan::plan_of;
use super::user_objects::release_references;
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, Out};
use crate::records::graphs::{Executable, Graphs, References};
use crate::records::operations::{COPY, FILL, KERNEL, Operation, Task};
use crate::records::plans::{Flaw, Plan, Step};
use crate::state::{PRIMARY, State};

// `CUgraphInstantiate_flags`
pub const AUTO_FREE: u64 = 1;
const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;
/// Both `CUgraphInstantiateResult` and `CUgraphExecUpdateResult` have it.
const OTHER_ERROR: u32 = 1;
const HANDLE_UNUSED: u32 = 5;

/// `cudaGraphInstantiateParams`
#[derive(Clone, Copy)]
#[repr(C)]
struct Instantiation {
    flags: u64,
    stream: Handle,
    node: Handle,
    code: u32,
}

impl Graphs {
    pub(super) fn executable(&mut self, executable: Handle) -> Result<&mut Executable> {
        self.executables.get_mut(&executable).ok_or(Error::InvalidValue)
    }

    pub(super) fn step(&mut self, executable: Handle, node: Handle) -> Result<&mut Step> {
        Arc::make_mut(&mut self.executable(executable)?.plan).step(node).ok_or(Error::InvalidValue)
    }

    /// What an executable takes from a graph besides its nodes. The references are retained for it.
    fn belongings(&mut self, graph: Handle) -> (Vec<(u64, u32)>, References) {
        let family = self.family(graph);
        let conditions = self.conditions.iter().filter(|(_, condition)| family.contains(&condition.graph));
        let defaults = conditions.filter_map(|(&address, it)| Some((address, it.default?))).collect();
        let references = family.iter().flat_map(|graph| &self.graphs[graph].references);
        let references: References = references.map(|(&object, _)| (object, 1)).collect();
        self.retain(&references);
        (defaults, references)
    }

    fn switchable(&mut self, executable: Handle, node: Handle) -> Result<&mut bool> {
        let step = self.step(executable, node)?;
        require(matches!(step.task.operation.kind(), KERNEL | COPY | FILL)).map(|()| &mut step.is_enabled)
    }
}

fn add_executable(state: &mut State, graph: Handle, flags: u64) -> std::result::Result<Handle, Flaw> {
    let (graphs, family) = (&state.graphs, state.graphs.family(graph));
    let is_taken = graphs.executables.values().any(|it| it.graph == graph) && graphs.is_unique(graph);
    if flags >= 16 || is_taken || !graphs.graphs.contains_key(&graph) {
        return Err(Flaw::at(OTHER_ERROR, Handle::NULL));
    } else if graphs.conditions.values().any(|it| !it.is_used && family.contains(&it.graph)) {
        return Err(Flaw::at(HANDLE_UNUSED, Handle::NULL));
    }
    let (plan, handle) = (Arc::new(plan_of(state, graph, false)?), state.new_handle());
    let ((defaults, references), done) = (state.graphs.belongings(graph), EventId(handle.0));
    let executable = Executable { plan, flags: flags & !UPLOAD, done, defaults, graph, references };
    state.graphs.executables.insert(handle, executable);
    Ok(handle)
}

fn update(state: &mut State, executable: Handle, graph: Handle) -> std::result::Result<(), Flaw> {
    let invalid = Flaw::at(OTHER_ERROR, Handle::NULL);
    state.graphs.graph(graph).map_err(|_| invalid)?;
    let new = plan_of(state, graph, false).map_err(|flaw| Flaw::at(OTHER_ERROR, flaw.node))?;
    let mut plan = Plan::clone(&state.graphs.executable(executable).map_err(|_| invalid)?.plan);
    plan.update(new)?;
    let (defaults, references) = state.graphs.belongings(graph);
    let executable = state.graphs.executable(executable).map_err(|_| invalid)?;
    (executable.plan, executable.defaults) = (Arc::new(plan), defaults);
    let (old, done) = (std::mem::replace(&mut executable.references, references), executable.done);
    release_references(state, &old, Some(done));
    Ok(())
}

pub(super) fn change_step(state: &mut State, executable: Handle, node: Handle, task: Task) -> Result {
    let bodies = task
        .operation
        .bodies()
        .iter()
        .map(|&body| plan_of(state, body, false).map_err(|_| Error::InvalidValue));
    let (bodies, step) = (bodies.collect::<Result<_>>()?, state.graphs.step(executable, node)?);
    let has_rows = |it: &Task| matches!(it.operation, Operation::Copy { extent, .. } if extent != Extent::row(extent.width));
    require(!has_rows(&step.task) && !has_rows(&task))?;
    let mut changed = step.clone();
    changed.update(task, bodies, node).map_err(|_| Error::InvalidValue)?;
    *step = changed;
    Ok(())
}

/// `tell` hears how it went, before the call fails.
fn instantiate(
    call: Call,
    result: Out<Handle>,
    graph: Handle,
    flags: u64,
    tell: impl FnOnce(Flaw),
) -> Result {
    if flags & DEVICE_LAUNCH != 0 {
        return call.unsupported(" for launch from a kernel");
    }
    let made = add_executable(&mut *result.required().and_then(|_| call.state())?, graph, flags);
    tell(made.err().unwrap_or(Flaw::at(0, Handle::NULL)));
    result.set(made.map_err(|_| Error::InvalidValue)?)
}

api! {
    fn cudaGraphInstantiate | cudaGraphInstantiateWithFlags | cuGraphInstantiateWithFlags(
        call, executable: Out<Handle>, graph: Handle, flags: u64,
    ) {
        require(flags & UPLOAD == 0).and_then(|()| instantiate(call, executable, graph, flags, drop))
    }

    /// The forms from before CUDA 12.
    fn cudaGraphInstantiate_cuda11 | cuGraphInstantiate | cuGraphInstantiate_v2(
        call, executable: Out<Handle>, graph: Handle, node: Buffer<Handle>, log: Buffer, size: usize,
    ) {
        instantiate(call, executable, graph, 0, |flaw| {
            node.0.offer(flaw.node);
            let _ = log.0.set_text(if flaw.code == 0 { "" } else { "the graph is not valid" }, size);
        })
    }

    fn cudaGraphInstantiateWithParams + ptsz | cuGraphInstantiateWithParams + ptsz(
        call, executable: Out<Handle>, graph: Handle, parameters: Buffer<Instantiation>,
    ) {
        let given = parameters.0.as_in().get()?;
        let tell = |Flaw { code, node, .. }| parameters.0.offer(Instantiation { node, code, ..given });
        let upload = (given.flags & UPLOAD != 0).then_some(given.stream);
        upload.map(|stream| call.stream(stream).map(drop)).transpose()?;
        instantiate(call, executable, graph, given.flags, tell)?;
        upload.map_or(Ok(()), |stream| call.take_turn(stream))
    }

    /// Launches that are queued still run.
    fn cudaGraphExecDestroy | cuGraphExecDestroy(call, executable: Handle) {
        let mut state = call.state()?;
        let Executable { plan, done, references, .. } = state.graphs.executables.remove(&executable).ok_or(Error::InvalidValue)?;
        release_references(&mut state, &references, Some(done));
        plan.events().into_iter().chain([done]).for_each(|event| state.post(PRIMARY, Request::ForgetEvent(event)));
        let bodies = plan.every_step().into_iter().flat_map(|step| &step.bodies);
        let lanes = bodies.chain([&*plan]).flat_map(|plan| &plan.lanes);
        lanes.for_each(|(queue, _)| state.post(PRIMARY, Request::ForgetQueue(queue.id)));
        Ok(())
    }

    fn cudaGraphExecUpdate | cuGraphExecUpdate_v2(call, executable: Handle, graph: Handle, result: Buffer<Flaw>) {
        let updated = update(&mut *result.0.required().and_then(|_| call.state())?, executable, graph);
        result.0.set(updated.err().unwrap_or(Flaw::at(0, Handle::NULL)))?;
        updated.map_err(update_error)
    }

    fn cudaGraphExecUpdate_cuda11 | cuGraphExecUpdate(
        call, executable: Handle, graph: Handle, node: Out<Handle>, code: Out<u32>,
    ) {
        let updated = update(&mut *call.state()?, executable, graph);
        node.offer(updated.err().map_or(Handle::NULL, |flaw| flaw.node));
        code.offer(updated.err().map_or(0, |flaw| flaw.code));
        updated.map_err(update_error)
    }

    fn cudaGraphExecGetFlags | cuGraphExecGetFlags(call, executable: Handle, flags: Out<u64>) {
        flags.set(call.state()?.graphs.executable(executable)?.flags)
    }

    fn cudaGraphExecGetId | cuGraphExecGetId(call, executable: Handle, id: Out<u32>) {
        call.state()?.graphs.executable(executable).and_then(|_| id.set(number_of(executable)))
    }

    fn cudaGraphNodeSetEnabled | cuGraphNodeSetEnabled(call, executable: Handle, node: Handle, is_enabled: u32) {
        *call.state()?.graphs.switchable(executable, node)? = is_enabled != 0;
        Ok(())
    }

    fn cudaGraphNodeGetEnabled | cuGraphNodeGetEnabled(call, executable: Handle, node: Handle, is_enabled: Out<u32>) {
        is_enabled.set((*call.state()?.graphs.switchable(executable, node)?).into())
    }

    /// There is nothing to upload.
    fn cudaGraphUpload + ptsz | cuGraphUpload + ptsz(call, executable: Handle, stream: Handle) {
        call.stream(stream)?.0.graphs.executable(executable)?;
        call.take_turn(stream)
    }
}

fn update_error(flaw: Flaw) -> Error {
    if flaw.code == OTHER_ERROR { Error::InvalidValue } else { Error::GraphUpdateFailure }
}

crate::layouts::layouts! {
    [Instantiation] == "cudaGraphInstantiateParams" in 12000.. => {
        flags: "flags", stream: "uploadStream", node: "errNode_out", code: "result_out",
    }
    [Instantiation] == "CUDA_GRAPH_INSTANTIATE_PARAMS" in 12000.. => {
        flags: "flags", stream: "hUploadStream", node: "hErrNode_out", code: "result_out",
    }
}
