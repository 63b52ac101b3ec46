// Graphs that are built node by node.
#pragma once
#include "building.cuh"

__device__ int table[4];

SCENARIO(diamond) {
  Ints input = counting(4), output(4);
  int *left = upload(Ints(4)), *right = upload(Ints(4)), sum = 0;
  cudaGraph_t graph = new_graph();
  // The nodes are added in another order than they run in.
  cudaGraphNode_t last = copy_node(graph, {}, output.data(), right, 16);
  cudaGraphNode_t in = copy_node(graph, {}, left, input.data(), 16), fill;
  cudaMemsetParams ones = {right, 0, 1, 4, 4, 1};
  OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &ones));
  cudaGraphNode_t scaled = kernel_node(graph, {in}, 4, scale, left, 10);
  cudaGraphNode_t joined = kernel_node(graph, {scaled, fill}, 3, get, right, left);
  OK(cudaGraphAddDependencies(graph, &joined, &last, nullptr, 1));
  std::pair<Ints *, int *> summed = {&output, &sum};
  host_node(graph, {last}, [](void *data) {
    auto [values, total] = *(std::pair<Ints *, int *> *)data;
    for (int value : *values) *total += value;
  }, &summed);
  cudaGraphExec_t executable = instantiate(graph);
  OK(cudaGraphDestroy(graph));
  run(executable);
  EXPECT(output == Ints({0, 10, 20, 1}) && sum == 31);
  input[1] = 5;
  run(executable, new_stream());
  EXPECT(output == Ints({0, 50, 20, 1}) && sum == 102);
  OK(cudaGraphExecDestroy(executable));
  GIVES(cudaErrorInvalidValue, cudaGraphLaunch(executable, 0));
}

SCENARIO(ordinary_memory_is_used_in_its_turn) {
  static std::atomic<bool> is_open;
  static int input, output;
  int *data = upload({0});
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t node = host_node(graph, {}, [](void *) { hold(&is_open), input = 21; }, nullptr);
  node = kernel_node(graph, {copy_node(graph, {node}, data, &input, 4)}, 1, scale, data, 2);
  copy_node(graph, {node}, &output, data, 4);
  OK(cudaGraphLaunch(instantiate(graph), 0));
  GIVES(cudaErrorNotReady, cudaStreamQuery(0));
  is_open = true;
  OK(cudaDeviceSynchronize());
  EXPECT(output == 42);
}

SCENARIO(structure) {
  cudaGraph_t graph = new_graph(), clone;
  cudaGraphNode_t a, b, c, found[4], to[4];
  OK(cudaGraphAddEmptyNode(&a, graph, nullptr, 0));
  OK(cudaGraphAddEmptyNode(&b, graph, &a, 1));
  OK(cudaGraphAddEmptyNode(&c, graph, Nodes({a, b}).data(), 2));
  GIVES(cudaErrorInvalidValue, cudaGraphAddEmptyNode(found, graph, Nodes({a, a}).data(), 2));
  GIVES(cudaErrorInvalidValue, cudaGraphAddEmptyNode(found, new_graph(), &a, 1));
  GIVES(cudaErrorInvalidValue, cudaGraphAddDependencies(graph, &a, &b, nullptr, 1));
  size_t count = 4;
  OK(cudaGraphGetNodes(graph, found, &count));
  EXPECT(count == 3 && Nodes(found, found + 4) == Nodes({a, b, c, nullptr}));
  OK(cudaGraphGetRootNodes(graph, found, &count));
  EXPECT(count == 1 && found[0] == a);
  OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &count));
  OK(cudaGraphGetEdges(graph, found, to, nullptr, &count));
  EXPECT(count == 3 && Nodes(found, found + 3) == Nodes({a, a, b}) && Nodes(to, to + 3) == Nodes({b, c, c}));
  OK(cudaGraphNodeGetDependentNodes(a, found, nullptr, &count));
  EXPECT(count == 2 && found[1] == c);

  OK(cudaGraphClone(&clone, graph));
  OK(cudaGraphNodeFindInClone(found, c, clone));
  OK(cudaGraphDestroyNode(b));
  OK(cudaGraphNodeGetDependencies(c, nullptr, nullptr, &count));
  EXPECT(count == 1);
  OK(cudaGraphNodeGetDependencies(found[0], nullptr, nullptr, &count));
  EXPECT(count == 2);

  OK(cudaGraphAddDependencies(graph, &c, &a, nullptr, 1));
  cudaGraphExec_t executable;
  cudaGraphInstantiateParams outcome = {};
  GIVES(cudaErrorInvalidValue, cudaGraphInstantiateWithParams(&executable, graph, &outcome));
  EXPECT(outcome.result_out == cudaGraphInstantiateInvalidStructure);
  OK(cudaGraphRemoveDependencies(graph, &c, &a, nullptr, 1));
  run(instantiate(graph));
  run(instantiate(new_graph()));

  char path[] = "/tmp/graph-XXXXXX", text[400] = {};
  FILE *file = fdopen(mkstemp(path), "r");
  OK(cudaGraphDebugDotPrint(graph, path, 0));
  EXPECT(fread(text, 1, 399, file) > 0 && !remove(path) && strstr(text, "digraph") && strstr(text, " -> "));
}

SCENARIO(parameters) {
  int *data = upload(counting(4)), host[4], factor = 3;
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t kernel = kernel_node(graph, {}, 4, scale, data, 2), copy = copy_node(graph, {kernel}, host, data, 16);
  cudaKernelNodeParams launch;
  OK(cudaGraphKernelNodeGetParams(kernel, &launch));
  EXPECT(launch.func == (void *)scale && launch.blockDim.x == 4 && *(int **)launch.kernelParams[0] == data);
  cudaMemcpy3DParms moved;
  OK(cudaGraphMemcpyNodeGetParams(copy, &moved));
  EXPECT(moved.srcPtr.ptr == data && moved.dstPtr.ptr == host && moved.extent.width == 16);
  GIVES(cudaErrorInvalidValue, cudaGraphMemcpyNodeGetParams(kernel, &moved));
  OK(cudaGraphMemcpyNodeSetParams(copy, &moved));

  cudaGraphExec_t before = instantiate(graph);
  cudaKernelNodeAttrValue priority = {};
  priority.priority = -2;
  OK(cudaGraphKernelNodeSetAttribute(kernel, cudaLaunchAttributePriority, &priority));
  void *pointers[] = {&data, &factor};
  launch.kernelParams = pointers;
  OK(cudaGraphKernelNodeSetParams(kernel, &launch));
  priority.priority = 0;
  OK(cudaGraphKernelNodeGetAttribute(kernel, cudaLaunchAttributePriority, &priority));
  EXPECT(priority.priority == -2);
  run(before);
  EXPECT(host[1] == 2);
  run(instantiate(graph));
  EXPECT(host[1] == 6);

  factor = 7;
  OK(cudaGraphExecKernelNodeSetParams(before, kernel, &launch));
  run(before);
  EXPECT(host[1] == 42);
  OK(cudaGraphNodeSetEnabled(before, kernel, 0));
  OK(cudaGraphExecMemcpyNodeSetParams1D(before, copy, host, data + 1, 4, cudaMemcpyDeviceToHost));
  run(before);
  EXPECT(host[0] == 42);
  launch.blockDim.x = 2000;
  EXPECT(cudaGraphKernelNodeSetParams(kernel, &launch) != cudaSuccess);
}

SCENARIO(children_symbols_and_events) {
  int *data = upload({3}), result = 0;
  cudaEvent_t start, end;
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&end));
  cudaGraph_t graph = new_graph(), child = new_graph(), embedded;
  kernel_node(child, {}, 1, scale, data, 2);
  cudaGraphNode_t wait, first, second, in, out, record;
  OK(cudaGraphAddEventWaitNode(&wait, graph, nullptr, 0, start));
  OK(cudaGraphAddChildGraphNode(&first, graph, &wait, 1, child));
  OK(cudaGraphAddChildGraphNode(&second, graph, &first, 1, child));
  OK(cudaGraphChildGraphNodeGetGraph(second, &embedded));
  GIVES(cudaErrorInvalidValue, cudaGraphDestroy(embedded));
  OK(cudaGraphAddMemcpyNodeToSymbol(&in, graph, &second, 1, table, data, 4, 8, cudaMemcpyDeviceToDevice));
  OK(cudaGraphAddMemcpyNodeFromSymbol(&out, graph, &in, 1, &result, table, 4, 8, cudaMemcpyDeviceToHost));
  OK(cudaGraphAddEventRecordNode(&record, graph, &out, 1, end));
  cudaGraphExec_t executable = instantiate(graph);
  cudaStream_t other = new_stream(cudaStreamNonBlocking);
  add<<<1, 1, 0, other>>>(data, 1);
  OK(cudaEventRecord(start, other));
  OK(cudaGraphLaunch(executable, 0));
  OK(cudaEventSynchronize(end));
  EXPECT(result == 16);

  cudaGraph_t replacement = new_graph();
  kernel_node(replacement, {}, 1, add, data, 5);
  OK(cudaGraphExecChildGraphNodeSetParams(executable, second, replacement));
  run(executable);
  EXPECT(result == 37);
}

SCENARIO(launches_of_one_executable_are_ordered) {
  int *data = upload({1});
  cudaGraph_t graph = new_graph();
  kernel_node(graph, {}, 1, scale, data, 2);
  cudaGraphExec_t executable = instantiate(graph);
  for (int round = 0; round < 5; round++) OK(cudaGraphLaunch(executable, new_stream(cudaStreamNonBlocking)));
  OK(cudaDeviceSynchronize());
  EXPECT(download(data, 1)[0] == 32);
}

SCENARIO(memory_nodes) {
  int *scratch, *kept, *result = upload(Ints(4));
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t node = allocation_node(graph, {}, 16, &scratch);
  node = kernel_node(graph, {node}, 4, put, scratch, 9);
  node = allocation_node(graph, {node}, 16, &kept);
  node = copy_node(graph, {node}, kept, scratch, 16);
  OK(cudaGraphAddMemFreeNode(&node, graph, Nodes({node}).data(), 1, scratch));
  GIVES(cudaErrorInvalidValue, cudaGraphAddMemFreeNode(&node, graph, nullptr, 0, result));
  cudaGraphExec_t executable = instantiate(graph), second;
  EXPECT(cudaGraphInstantiate(&second, graph) != cudaSuccess);
  run(executable);
  EXPECT(download(kept, 4) == Ints(4, 9));
  size_t used, peak;
  OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &used));
  OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &peak));
  EXPECT(used >= 16 && peak >= used);
  GIVES(cudaErrorInvalidValue, cudaGraphLaunch(executable, 0));
  OK(cudaFree(kept));
  run(executable);
  OK(cudaGraphExecDestroy(executable));

  // These launches all wait in the stream, with their allocations yet to be made.
  std::atomic<bool> is_open(false);
  executable = instantiate(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
  OK(cudaLaunchHostFunc(0, hold, &is_open));
  for (int round = 0; round < 3; round++) OK(cudaGraphLaunch(executable, 0));
  OK(cudaMemcpyAsync(result, kept, 16, cudaMemcpyDeviceToDevice, 0));
  OK(cudaFreeAsync(kept, 0));
  is_open = true;
  EXPECT(download(result, 4) == Ints(4, 9));
  OK(cudaDeviceGraphMemTrim(0));
  OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemCurrent, &used));
  EXPECT(used == 0);
}

// One step towards 1, with a count of the steps.
__global__ void collatz(cudaGraphConditionalHandle is_odd, int *state) {
  cudaGraphSetConditional(is_odd, state[0] % 2);
  state[1]++;
}
__global__ void halve(int *state) { *state /= 2; }
__global__ void goes_on(cudaGraphConditionalHandle again, int *state) { cudaGraphSetConditional(again, *state != 1); }

inline cudaGraph_t *conditional_node(cudaGraphNode_t *node, cudaGraph_t graph, Nodes after,
                                     cudaGraphConditionalHandle handle, cudaGraphConditionalNodeType type, int size) {
  cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
  parameters.conditional.handle = handle;
  parameters.conditional.type = type;
  parameters.conditional.size = size;
  OK(cudaGraphAddNode(node, graph, after.data(), nullptr, after.size(), &parameters));
  return parameters.conditional.phGraph_out;
}

SCENARIO(conditional_nodes) {
  int *state = upload({27, 0});
  cudaGraph_t graph = new_graph();
  cudaGraphConditionalHandle again, is_odd, which;
  cudaGraphNode_t loop, branch, choice;
  OK(cudaGraphConditionalHandleCreate(&again, graph, 1, cudaGraphCondAssignDefault));
  cudaGraph_t body = *conditional_node(&loop, graph, {}, again, cudaGraphCondTypeWhile, 1);
  OK(cudaGraphConditionalHandleCreate(&is_odd, body));
  cudaGraphNode_t test = kernel_node(body, {}, 1, collatz, is_odd, state);
  cudaGraph_t *arms = conditional_node(&branch, body, {test}, is_odd, cudaGraphCondTypeIf, 2);
  kernel_node(arms[0], {kernel_node(arms[0], {}, 1, scale, state, 3)}, 1, add, state, 1);
  kernel_node(arms[1], {}, 1, halve, state);
  kernel_node(body, {branch}, 1, goes_on, again, state);
  OK(cudaGraphConditionalHandleCreate(&which, graph, 2, cudaGraphCondAssignDefault));
  cudaGraph_t *cases = conditional_node(&choice, graph, {loop}, which, cudaGraphCondTypeSwitch, 3);
  for (int index = 0; index < 3; index++) kernel_node(cases[index], {}, 1, put, state, 4 << index);
  cudaGraphExec_t executable = instantiate(graph);
  run(executable);
  EXPECT(download(state, 2) == Ints({16, 111}));
  run(executable);
  EXPECT(download(state, 2) == Ints({16, 115}));
}

SCENARIO(user_objects) {
  static std::atomic<int> destroyed;
  cudaGraph_t graph = new_graph(), clone;
  cudaUserObject_t object;
  OK(cudaUserObjectCreate(&object, nullptr, [](void *) { destroyed++; }, 1, cudaUserObjectNoDestructorSync));
  OK(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  int *flags = pinned(2);
  kernel_node(graph, {}, 1, await, flags, flags + 1);
  OK(cudaGraphClone(&clone, graph));
  OK(cudaGraphDestroy(graph));
  cudaGraphExec_t executable = instantiate(clone);
  OK(cudaGraphDestroy(clone));
  OK(cudaGraphLaunch(executable, 0));
  OK(cudaGraphExecDestroy(executable));
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  EXPECT(destroyed == 0);
  *(volatile int *)flags = 1;
  while (!destroyed) std::this_thread::yield();
}

SCENARIO(through_the_driver) {
  int *data = upload(counting(4)), host[4] = {}, factor = 5;
  CUcontext context;
  CUgraph graph;
  CUgraphNode fill, kernel, copy;
  OK(DRIVER(cuCtxGetCurrent)(&context));
  OK(DRIVER(cuGraphCreate)(&graph, 0));
  CUDA_MEMSET_NODE_PARAMS twos = {(CUdeviceptr)data, 8, 2, 4, 1, 2}, fill_again;
  OK(DRIVER(cuGraphAddMemsetNode)(&fill, graph, nullptr, 0, &twos, context));
  OK(DRIVER(cuGraphMemsetNodeGetParams)(fill, &fill_again));
  EXPECT(!memcmp(&twos, &fill_again, sizeof twos));
  void *pointers[] = {&data, &factor};
  CUgraphNodeParams any = {CU_GRAPH_NODE_TYPE_KERNEL};
  any.kernel = {nullptr, 1, 1, 1, 4, 1, 1, 0, pointers};
  OK(cudaGetKernel(&any.kernel.kern, scale));
  OK(DRIVER(cuGraphAddNode)(&kernel, graph, &fill, nullptr, 1, &any));
  copy = copy_node(graph, {kernel}, host, data, 16);
  OK(DRIVER(cuGraphNodeGetParams)(copy, &any));
  CUDA_MEMCPY3D moved = any.memcpy.copyParams;
  EXPECT(any.type == CU_GRAPH_NODE_TYPE_MEMCPY && moved.srcDevice == (CUdeviceptr)data && moved.dstHost == host);
  CUgraphExec executable;
  OK(DRIVER(cuGraphInstantiate)(&executable, graph, 0));
  moved.WidthInBytes = 12;
  OK(DRIVER(cuGraphExecMemcpyNodeSetParams)(executable, copy, &moved, context));
  OK(DRIVER(cuGraphLaunch)(executable, nullptr));
  OK(DRIVER(cuCtxSynchronize)());
  EXPECT(Ints(host, host + 4) == Ints({10, 5, 10, 0}));

  // A program for CUDA 11 gets the form that has no edge data.
  CUresult (*old_edges)(CUgraph, CUgraphNode *, CUgraphNode *, size_t *);
  size_t count;
  OK(DRIVER(cuGetProcAddress)("cuGraphGetEdges", (void **)&old_edges, 11000, 0, nullptr));
  OK(old_edges(graph, nullptr, nullptr, &count));
  EXPECT(count == 2);
}
