// What the scenarios of graphs and of devices share.
#pragma once
#include <atomic>
#include <cuda.h>
#include <dlfcn.h>
#include <thread>

#include "../api/kernels.cuh"  // Its `upload` waits until the bytes have landed.

// NVIDIA's driver isn't here to link against. The header's macros pick each function's current form.
#define NAMED(symbol) ((decltype(&symbol))dlsym(RTLD_DEFAULT, #symbol))
#define DRIVER(function) NAMED(function)

using Nodes = std::vector<cudaGraphNode_t>;

__global__ void put(int *data, int value) { data[threadIdx.x] = value; }  // @put
__global__ void get(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x]; }  // @get
__global__ void scale(int *data, int factor) { data[threadIdx.x] *= factor; }  // @scale

// A scenario whose name starts with `bug` has one, unless it is given this argument.
inline bool fixed() { return arguments[0] && !strcmp(arguments[0], "fixed"); }

inline cudaGraph_t new_graph() {
  cudaGraph_t graph;
  OK(cudaGraphCreate(&graph, 0));
  return graph;
}

template <class... Arguments>
cudaGraphNode_t kernel_node(cudaGraph_t graph, Nodes after, int threads, void (*kernel)(Arguments...),
                            typename std::remove_reference<Arguments>::type... values) {
  void *pointers[] = {&values...};
  cudaKernelNodeParams parameters = {(void *)kernel, 1, threads, 0, pointers, nullptr};
  cudaGraphNode_t node;
  OK(cudaGraphAddKernelNode(&node, graph, after.data(), after.size(), &parameters));
  return node;
}

inline cudaGraphNode_t copy_node(cudaGraph_t graph, Nodes after, void *to, const void *from, size_t size) {
  cudaGraphNode_t node;
  OK(cudaGraphAddMemcpyNode1D(&node, graph, after.data(), after.size(), to, from, size, cudaMemcpyDefault));
  return node;
}

inline cudaGraphNode_t host_node(cudaGraph_t graph, Nodes after, cudaHostFn_t function, void *data) {
  cudaHostNodeParams parameters = {function, data};
  cudaGraphNode_t node;
  OK(cudaGraphAddHostNode(&node, graph, after.data(), after.size(), &parameters));
  return node;
}

inline cudaGraphNode_t allocation_node(cudaGraph_t graph, Nodes after, size_t size, int **pointer) {
  cudaMemAllocNodeParams parameters = {};
  parameters.poolProps.allocType = cudaMemAllocationTypePinned;
  parameters.poolProps.location.type = cudaMemLocationTypeDevice;
  parameters.bytesize = size;
  cudaGraphNode_t node;
  OK(cudaGraphAddMemAllocNode(&node, graph, after.data(), after.size(), &parameters));
  *pointer = (int *)parameters.dptr;
  return node;
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0) {
  cudaGraphExec_t executable;
  OK(cudaGraphInstantiate(&executable, graph, flags));
  return executable;
}

inline void run(cudaGraphExec_t executable, cudaStream_t stream = 0) {
  OK(cudaGraphLaunch(executable, stream));
  OK(cudaStreamSynchronize(stream));
}

template <class Work> cudaGraph_t captured(cudaStream_t stream, Work work) {
  cudaGraph_t graph;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  OK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

// The second stream waits for what is in the first.
inline void order(cudaStream_t first, cudaStream_t second) {
  cudaEvent_t event;
  OK(cudaEventCreate(&event));
  OK(cudaEventRecord(event, first));
  OK(cudaStreamWaitEvent(second, event));
  OK(cudaEventDestroy(event));
}

// A host function that holds its stream until the flag is set.
inline void hold(void *flag) {
  while (!*(std::atomic<bool> *)flag) std::this_thread::yield();
}
