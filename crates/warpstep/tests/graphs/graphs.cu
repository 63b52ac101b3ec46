// Graphs with bugs. A comment that starts with @ names a line that a finding must have.
#include "capture.cuh"
#include "explicit.cuh"

inline Nodes if_fixed(cudaGraphNode_t node) { return fixed() ? Nodes({node}) : Nodes(); }

SCENARIO(bug_missing_edge) {
  int *data = upload(Ints(4)), *result = upload(Ints(4));
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t writer = kernel_node(graph, {}, 4, put, data, 1);  // @writer
  kernel_node(graph, if_fixed(writer), 4, get, result, data);  // @reader
  run(instantiate(graph));
}

// Neither a host node nor a copy to ordinary memory orders another branch, though the host takes part.
SCENARIO(bug_beside_the_host) {
  int *data = upload(Ints(4)), *result = upload(Ints(4)), *other = upload({0}), host;
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t first = host_node(graph, {kernel_node(graph, {}, 4, put, data, 1)}, [](void *) {}, nullptr);
  first = copy_node(graph, {first}, &host, other, 4);
  kernel_node(graph, {host_node(graph, if_fixed(first), [](void *) {}, nullptr)}, 4, get, result, data);
  run(instantiate(graph));
}

SCENARIO(bug_captured_branches) {
  cudaStream_t origin = new_stream(), side = new_stream();
  int *data = upload(Ints(4)), *host = pinned(4);
  run(instantiate(captured(origin, [&] {
    order(origin, side);
    put<<<1, 4, 0, side>>>(data, 1);  // @captured
    if (fixed()) order(side, origin);
    OK(cudaMemcpyAsync(host, data, 16, cudaMemcpyDeviceToHost, origin));  // @download
    order(side, origin);
  })));
}

SCENARIO(bug_graph_and_stream) {
  cudaStream_t stream = new_stream(), other = new_stream();
  int *data = upload(Ints(4)), *result = upload(Ints(4));
  OK(cudaGraphLaunch(instantiate(captured(stream, [&] { put<<<1, 4, 0, stream>>>(data, 1); })), stream));
  get<<<1, 4, 0, fixed() ? stream : other>>>(result, data);
}

SCENARIO(bug_overrun_in_a_node) {
  int *data;
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t node = allocation_node(graph, {}, 16, &data);  // @allocation
  kernel_node(graph, {node}, fixed() ? 4 : 5, put, data, 1);  // @overrun
  run(instantiate(graph));
}

SCENARIO(bug_beside_its_allocation) {
  int *data;
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t node = allocation_node(graph, {}, 16, &data);  // @early
  kernel_node(graph, if_fixed(node), 4, put, data, 0);
  run(instantiate(graph));
}

SCENARIO(bug_after_its_free) {
  cudaStream_t stream = new_stream();
  int *data;
  run(instantiate(captured(stream, [&] {
    OK(cudaMallocAsync(&data, 16, stream));
    if (!fixed()) OK(cudaFreeAsync(data, stream));  // @freed
    put<<<1, 4, 0, stream>>>(data, 1);
  })));
}

// Each launch gets fresh memory, though at the same address.
SCENARIO(bug_kept_from_the_last_launch) {
  int *data;
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t node = allocation_node(graph, {}, 4, &data), first = kernel_node(graph, {node}, 1, put, data, 1);
  kernel_node(graph, {first}, 1, scale, data, 2);
  cudaGraphExec_t executable = instantiate(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
  run(executable);
  OK(cudaGraphNodeSetEnabled(executable, first, fixed()));
  run(executable);
}

SCENARIO(bug_long_copy) {
  int *data = upload(Ints(4)), host[5];
  cudaGraphNode_t node;
  cudaGraphAddMemcpyNode1D(&node, new_graph(), nullptr, 0, host, data, fixed() ? 16 : 20, cudaMemcpyDefault);  // @long
}

SCENARIO(bug_freed_since_the_capture) {
  cudaStream_t stream = new_stream();
  int *data = upload(Ints(4));
  cudaGraph_t graph = captured(stream, [&] { OK(cudaMemsetAsync(data, 0, 16, stream)); });  // @stale
  if (!fixed()) OK(cudaFree(data));
  cudaGraphLaunch(instantiate(graph), stream);
}

// Two nodes of a random graph share memory. It prints whether a path joins them. The argument is the seed.
SCENARIO(bug_unless_there_is_a_path) {
  const int COUNT = 14;
  srand(atoi(arguments[0]));
  int *data = upload({0}), *result = upload({0}), *spare = upload({0}), host[COUNT];
  int writer = rand() % COUNT, reader = (writer + 1 + rand() % (COUNT - 1)) % COUNT;
  cudaGraph_t graph = new_graph(), child = new_graph();
  kernel_node(child, {}, 1, put, data, 1);
  Nodes nodes(COUNT);
  unsigned before[COUNT] = {};
  for (int index = 0; index < COUNT; index++) {
    Nodes after;
    for (int earlier = 0; earlier < index; earlier++) {
      if (rand() % 4) continue;
      after.push_back(nodes[earlier]);
      before[index] |= before[earlier] | 1 << earlier;
    }
    int kind = rand() % 3;
    if (index == reader) nodes[index] = kernel_node(graph, after, 1, get, result, data);
    else if (index == writer) OK(cudaGraphAddChildGraphNode(&nodes[index], graph, after.data(), after.size(), child));
    else if (kind == 0) nodes[index] = host_node(graph, after, [](void *) {}, nullptr);
    else if (kind == 1) nodes[index] = copy_node(graph, after, host + index, spare, 4);
    else OK(cudaGraphAddEmptyNode(&nodes[index], graph, after.data(), after.size()));
  }
  run(instantiate(graph));
  printf("%d", (before[reader] >> writer | before[writer] >> reader) & 1);
}
