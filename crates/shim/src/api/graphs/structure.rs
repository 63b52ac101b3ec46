//! Making, copying and destroying graphs, and their edges.

use super::building::{add_graph, clone_graph, destroy_graph, number_of};
use crate::call::{Call, api};
use crate::errors::{Error, Result, require};
use crate::ffi::{Buffer, Handle, In, Out};
use crate::records::graphs::Node;
use crate::records::operations::Edge;
use crate::runtimes::Version;

impl Call {
    /// Whether this form of a function has a parameter for edge data. CUDA 12.3 added one before the count.
    pub fn has_edge_data(self) -> bool {
        self.revision() > 1 || (self.is_runtime() && !self.predates(Version::CUDA_13))
    }
}

/// The edge data and the count, from the two arguments that may be just the count.
pub fn data_and_count(call: Call, data: In<u64>, count: usize) -> (In<u64>, usize) {
    if call.has_edge_data() { (data, count) } else { (In::NULL, data.address() as usize) }
}

pub fn read_edges(nodes: In<Handle>, data: In<u64>, count: usize) -> Result<Vec<Edge>> {
    (0..count).map(|index| Ok((nodes.at(index)?, if data.is_null() { 0 } else { data.at(index)? }))).collect()
}

/// Fills each of the arrays from its column of the rows, and what is left of them with nulls. With no
/// arrays it only counts.
fn list<const N: usize>(
    rows: &[([Handle; N], u64)],
    arrays: [Out<Handle>; N],
    data: Out<u64>,
    count: Out<usize>,
) -> Result {
    if arrays.iter().all(|array| array.is_null()) {
        return require(data.is_null()).and_then(|()| count.set(rows.len()));
    }
    let room = count.as_in().get()?;
    if data.is_null() && rows.iter().take(room).any(|row| row.1 != 0) {
        return Err(Error::LossyQuery);
    }
    for index in 0..room {
        let (nodes, bits) = rows.get(index).copied().unwrap_or(([Handle::NULL; N], 0));
        arrays.iter().zip(nodes).try_for_each(|(array, node)| array.set_at(index, node))?;
        data.offset(index).offer(bits);
    }
    count.set(room.min(rows.len()))
}

/// As [`data_and_count`], for a query.
fn results<'a>(
    call: Call,
    Buffer(data): Buffer<'a, u64>,
    Buffer(count): Buffer<'a, usize>,
) -> (Out<'a, u64>, Out<'a, usize>) {
    if call.has_edge_data() { (data, count) } else { (Out::NULL, data.cast()) }
}

fn list_edges(edges: &[Edge], nodes: Buffer<Handle>, (data, count): (Out<u64>, Out<usize>)) -> Result {
    list(&edges.iter().map(|&(node, data)| ([node], data)).collect::<Vec<_>>(), [nodes.0], data, count)
}

fn list_nodes(
    call: Call,
    graph: Handle,
    only_roots: bool,
    nodes: Buffer<Handle>,
    count: Out<usize>,
) -> Result {
    let graphs = &mut call.state()?.graphs;
    graphs.graph(graph)?;
    let chosen = graphs.nodes_of(graph).filter(|(_, node)| !only_roots || node.dependencies.is_empty());
    list_edges(&chosen.map(|(node, _)| (node, 0)).collect::<Vec<_>>(), nodes, (Out::NULL, count))
}

/// Nothing changes unless every edge can.
fn change_edges(
    call: Call,
    graph: Handle,
    ends: [In<Handle>; 2],
    data: In<u64>,
    count: usize,
    adds: bool,
) -> Result {
    let (data, count) = data_and_count(call, data, count);
    if !adds && call.state()?.graphs.graph(graph)?.has_memory {
        return call.unsupported(" in a graph with memory nodes");
    }
    let graphs = &mut call.state()?.graphs;
    graphs.graph(graph)?;
    let (sources, targets) = (read_edges(ends[0], data, count)?, read_edges(ends[1], In::NULL, count)?);
    let edges = || sources.iter().zip(&targets).map(|(&(from, data), &(to, _))| (from, to, data));
    let mut seen = std::collections::BTreeSet::new();
    for (from, to, data) in edges() {
        graphs.check_dependencies(graph, &[(from, 0), (to, 0)])?;
        let known = graphs.node(to)?.dependencies.iter().find(|edge| edge.0 == from);
        require(
            seen.insert((from, to)) && if adds { known.is_none() } else { known == Some(&(from, data)) },
        )?;
    }
    edges().try_for_each(
        |(from, to, data)| if adds { graphs.connect(from, to, data) } else { graphs.disconnect(from, to) },
    )
}

api! {
    fn cudaGraphCreate | cuGraphCreate(call, graph: Out<Handle>, flags: u32) {
        require(flags == 0)?;
        graph.required()?.set(add_graph(&mut *call.state()?, false))
    }

    fn cudaGraphDestroy | cuGraphDestroy(call, graph: Handle) {
        let mut state = call.state()?;
        require(!state.graphs.graph(graph)?.is_embedded)?;
        if state.graphs.family(graph).into_iter().any(|graph| state.graphs.captures.fills(graph)) {
            return Err(Error::IllegalState);
        }
        destroy_graph(&mut state, graph);
        Ok(())
    }

    fn cudaGraphClone | cuGraphClone(call, clone: Out<Handle>, original: Handle) {
        if call.state()?.graphs.is_unique(original) {
            return call.unsupported(" of a graph with memory or conditional nodes");
        }
        clone.required()?.set(clone_graph(&mut *call.state()?, original, false)?)
    }

    fn cudaGraphNodeFindInClone | cuGraphNodeFindInClone(call, node: Out<Handle>, original: Handle, clone: Handle) {
        let graphs = &mut call.state()?.graphs;
        let copy = *graphs.graph(clone)?.copies.get(&original).ok_or(Error::InvalidValue)?;
        graphs.node(original)?;
        graphs.node(copy).and_then(|_| node.set(copy))
    }

    fn cudaGraphDestroyNode | cuGraphDestroyNode(call, node: Handle) {
        let mut state = call.state()?;
        let Node { graph, dependencies, dependents, task, .. } = state.graphs.node(node)?;
        let edges = dependencies.iter().map(|edge| (edge.0, node)).chain(dependents.iter().map(|edge| (node, edge.0)));
        let (graph, edges, bodies) = (*graph, edges.collect::<Vec<_>>(), task.operation.bodies().to_vec());
        if state.graphs.graph(graph)?.has_memory {
            drop(state);
            return call.unsupported(" in a graph with memory nodes");
        }
        edges.into_iter().try_for_each(|(from, to)| state.graphs.disconnect(from, to))?;
        bodies.into_iter().for_each(|body| destroy_graph(&mut state, body));
        state.graphs.nodes.remove(&node);
        state.graphs.graph(graph)?.nodes.retain(|&other| other != node);
        Ok(())
    }

    fn cudaGraphAddDependencies | cudaGraphAddDependencies_v2 | cuGraphAddDependencies | cuGraphAddDependencies_v2(
        call, graph: Handle, from: In<Handle>, to: In<Handle>, data: In<u64>, count: usize,
    ) {
        change_edges(call, graph, [from, to], data, count, true)
    }

    fn cudaGraphRemoveDependencies | cudaGraphRemoveDependencies_v2
        | cuGraphRemoveDependencies | cuGraphRemoveDependencies_v2(
        call, graph: Handle, from: In<Handle>, to: In<Handle>, data: In<u64>, count: usize,
    ) {
        change_edges(call, graph, [from, to], data, count, false)
    }

    fn cudaGraphGetNodes | cuGraphGetNodes(call, graph: Handle, nodes: Buffer<Handle>, count: Out<usize>) {
        list_nodes(call, graph, false, nodes, count)
    }

    fn cudaGraphGetRootNodes | cuGraphGetRootNodes(call, graph: Handle, nodes: Buffer<Handle>, count: Out<usize>) {
        list_nodes(call, graph, true, nodes, count)
    }

    fn cudaGraphGetEdges | cudaGraphGetEdges_v2 | cuGraphGetEdges | cuGraphGetEdges_v2(
        call, graph: Handle, from: Buffer<Handle>, to: Buffer<Handle>, data: Buffer<u64>, count: Buffer<usize>,
    ) {
        let (graphs, (data, count)) = (&mut call.state()?.graphs, results(call, data, count));
        graphs.graph(graph)?;
        let edges = graphs
            .nodes_of(graph)
            .flat_map(|(to, node)| node.dependencies.iter().map(move |&(from, data)| ([from, to], data)));
        list(&edges.collect::<Vec<_>>(), [from.0, to.0], data, count)
    }

    fn cudaGraphNodeGetDependencies | cudaGraphNodeGetDependencies_v2
        | cuGraphNodeGetDependencies | cuGraphNodeGetDependencies_v2(
        call, node: Handle, nodes: Buffer<Handle>, data: Buffer<u64>, count: Buffer<usize>,
    ) {
        list_edges(&call.state()?.graphs.node(node)?.dependencies, nodes, results(call, data, count))
    }

    fn cudaGraphNodeGetDependentNodes | cudaGraphNodeGetDependentNodes_v2
        | cuGraphNodeGetDependentNodes | cuGraphNodeGetDependentNodes_v2(
        call, node: Handle, nodes: Buffer<Handle>, data: Buffer<u64>, count: Buffer<usize>,
    ) {
        list_edges(&call.state()?.graphs.node(node)?.dependents, nodes, results(call, data, count))
    }

    fn cudaGraphNodeGetType | cuGraphNodeGetType(call, node: Handle, kind: Out<u32>) {
        kind.set(call.state()?.graphs.node(node)?.task.operation.kind())
    }

    fn cudaGraphNodeGetContainingGraph | cuGraphNodeGetContainingGraph(call, node: Handle, graph: Out<Handle>) {
        graph.set(call.state()?.graphs.node(node)?.graph)
    }

    fn cudaGraphNodeGetLocalId | cuGraphNodeGetLocalId(call, node: Handle, id: Out<u32>) {
        id.set(call.state()?.graphs.node(node)?.number)
    }

    fn cudaGraphNodeGetToolsId | cuGraphNodeGetToolsId(call, node: Handle, id: Out<u64>) {
        let mut state = call.state()?;
        let node = state.graphs.node(node)?;
        id.set(u64::from(number_of(node.graph)) << 32 | u64::from(node.number))
    }

    fn cudaGraphGetId | cuGraphGetId(call, graph: Handle, id: Out<u32>) {
        call.state()?.graphs.graph(graph).and_then(|_| id.set(number_of(graph)))
    }
}

crate::layouts::layouts! {
    [u64] == "cudaGraphEdgeData" in 12030.. => {}
    [u64] == "CUgraphEdgeData" in 12030.. => {}
}
