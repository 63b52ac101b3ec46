//! A graph as a file for Graphviz.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use protocol::Extent;

use super::building::number_of;
use crate::call::{Call, api};
use crate::errors::Error;
use crate::ffi::{Handle, Name};
use crate::records::operations::{KernelNode, Operation};
use crate::state::State;

fn label(state: &State, call: Call, operation: &Operation) -> String {
    let bytes = |extent: &Extent| extent.width * extent.height * extent.depth;
    match operation {
        Operation::Kernel(KernelNode { function, launch, .. }) => {
            let name =
                state.registry.kernel(call, *function).map(|(_, kernel)| kernel.name.to_string_lossy());
            format!("KERNEL\n{}\n{:?} blocks of {:?}", name.unwrap_or_default(), launch.grid, launch.block)
        }
        Operation::Copy { extent, .. } => format!("MEMCPY\n{} bytes", bytes(extent)),
        Operation::Fill { extent, .. } => format!("MEMSET\n{} bytes", bytes(extent)),
        Operation::Routine(routine) => format!("KERNEL\n{}", routine.name),
        Operation::Host { .. } => "HOST".to_owned(),
        Operation::Child(graph) => format!("GRAPH\ngraph_{}", number_of(*graph)),
        Operation::Empty => "EMPTY".to_owned(),
        Operation::Wait(_) => "EVENT_WAIT".to_owned(),
        Operation::Record(_) => "EVENT_RECORD".to_owned(),
        Operation::Allocate(address) => format!("MEM_ALLOC\n{address:#x}"),
        Operation::Free(address) => format!("MEM_FREE\n{address:#x}"),
        Operation::Conditional(conditional) => {
            let bodies = conditional.bodies.iter().map(|&body| format!("\ngraph_{}", number_of(body)));
            format!("CONDITIONAL{}", bodies.collect::<String>())
        }
    }
}

api! {
    /// The flags ask for details, of which there is one level.
    fn cudaGraphDebugDotPrint | cuGraphDebugDotPrint(call, graph: Handle, path: Name, _flags: u32) {
        let mut state = call.state()?;
        state.graphs.graph(graph)?;
        let mut text = "digraph dot {\n".to_owned();
        for graph in state.graphs.family(graph) {
            text += &format!("subgraph cluster_{0} {{\nlabel=\"graph_{0}\"\n", number_of(graph));
            for (handle, node) in state.graphs.nodes_of(graph) {
                let own = number_of(handle);
                text += &format!("node_{own} [label={:?}]\n", label(&state, call, &node.task.operation));
                text.extend(node.dependencies.iter().map(|edge| format!("node_{} -> node_{own}\n", number_of(edge.0))));
            }
            text += "}\n";
        }
        std::fs::write(OsStr::from_bytes(path.0.c_str()?.to_bytes()), text + "}\n").map_err(|_| Error::OperatingSystem)
    }
}
