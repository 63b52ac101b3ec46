// Stream capture, by the rules in the CUDA programming guide.
#pragma once
#include "building.cuh"

inline cudaStreamCaptureStatus status_of(cudaStream_t stream) {
  cudaStreamCaptureStatus status;
  OK(cudaStreamIsCapturing(stream, &status));
  return status;
}

SCENARIO(fork_and_join) {
  cudaStream_t origin = new_stream(), side = new_stream();
  int *data = upload(Ints(8)), *host = pinned(8), calls = 0;
  cudaGraph_t graph = captured(origin, [&] {
    OK(cudaMemsetAsync(data, 0, 32, origin));
    order(origin, side);
    EXPECT(status_of(side) == cudaStreamCaptureStatusActive);
    add<<<1, 4, 0, origin>>>(data, 1);
    add<<<1, 4, 0, side>>>(data + 4, 2);
    order(side, origin);
    OK(cudaMemcpyAsync(host, data, 32, cudaMemcpyDeviceToHost, origin));
    OK(cudaLaunchHostFunc(origin, [](void *count) { ++*(int *)count; }, &calls));
  });
  size_t nodes, edges;
  OK(cudaGraphGetNodes(graph, nullptr, &nodes));
  OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
  OK(cudaDeviceSynchronize());
  EXPECT(nodes == 5 && edges == 5 && calls == 0 && host[0] == 0 && status_of(side) == cudaStreamCaptureStatusNone);
  cudaGraphExec_t executable = instantiate(graph);
  run(executable, side);
  run(executable, origin);
  EXPECT(calls == 2 && Ints(host, host + 8) == Ints({1, 1, 1, 1, 2, 2, 2, 2}));
}

SCENARIO(whole_update) {
  cudaStream_t stream = new_stream();
  int *data = upload({1});
  auto scaling = [&](int factor, int times) {
    return captured(stream, [&] { while (times--) scale<<<1, 1, 0, stream>>>(data, factor); });
  };
  cudaGraphExec_t executable = instantiate(scaling(2, 2));
  cudaGraphExecUpdateResultInfo outcome;
  OK(cudaGraphExecUpdate(executable, scaling(3, 2), &outcome));
  EXPECT(outcome.result == cudaGraphExecUpdateSuccess);
  GIVES(cudaErrorGraphExecUpdateFailure, cudaGraphExecUpdate(executable, scaling(5, 3), &outcome));
  EXPECT(outcome.result == cudaGraphExecUpdateErrorTopologyChanged);
  cudaGraph_t other = captured(stream, [&] {
    scale<<<1, 1, 0, stream>>>(data, 7);
    OK(cudaMemsetAsync(data, 0, 4, stream));
  });
  GIVES(cudaErrorGraphExecUpdateFailure, cudaGraphExecUpdate(executable, other, &outcome));
  EXPECT(outcome.result == cudaGraphExecUpdateErrorNodeTypeChanged && outcome.errorNode);
  run(executable);
  EXPECT(download(data, 1)[0] == 9);
}

SCENARIO(captured_allocations) {
  cudaStream_t stream = new_stream();
  int *result = upload(Ints(4)), *scratch;
  cudaGraphExec_t executable = instantiate(captured(stream, [&] {
    OK(cudaMallocAsync(&scratch, 16, stream));
    OK(cudaMemsetAsync(scratch, 1, 16, stream));
    get<<<1, 4, 0, stream>>>(result, scratch);
    OK(cudaFreeAsync(scratch, stream));
  }));
  for (int round = 0; round < 3; round++) run(executable, stream);
  EXPECT(download(result, 4) == Ints(4, 0x01010101));
}

SCENARIO(nodes_added_during_a_capture) {
  cudaStream_t stream = cudaStreamPerThread;
  int *data = upload({1});
  cudaEvent_t event;
  OK(cudaEventCreate(&event));
  cudaGraph_t graph = new_graph(), same;
  cudaGraphNode_t first = kernel_node(graph, {}, 1, add, data, 1);
  OK(cudaStreamBeginCaptureToGraph(stream, graph, &first, nullptr, 1, cudaStreamCaptureModeRelaxed));
  scale<<<1, 1, 0, stream>>>(data, 10);
  cudaStreamCaptureStatus status;
  const cudaGraphNode_t *tail;
  size_t count;
  OK(cudaStreamGetCaptureInfo(stream, &status, nullptr, &same, &tail, nullptr, &count));
  EXPECT(status == cudaStreamCaptureStatusActive && same == graph && count == 1);
  cudaGraphNode_t added = kernel_node(graph, {tail[0]}, 1, add, data, 3);
  OK(cudaStreamUpdateCaptureDependencies(stream, &added, nullptr, 1, cudaStreamSetCaptureDependencies));
  scale<<<1, 1, 0, stream>>>(data, 2);
  OK(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
  OK(cudaStreamEndCapture(stream, &same));
  OK(cudaGraphLaunch(instantiate(graph), new_stream(cudaStreamNonBlocking)));
  OK(cudaEventSynchronize(event));
  EXPECT(download(data, 1)[0] == 46);
}

SCENARIO(what_spoils_a_capture) {
  cudaStream_t stream = new_stream(), other = new_stream();
  int *data = upload({0}), *more;
  cudaEvent_t inside, outside;
  OK(cudaEventCreate(&inside));
  OK(cudaEventCreate(&outside));
  OK(cudaEventRecord(outside, other));
  cudaGraph_t graph;
#define SPOILS(error, ...) do { \
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)); \
    OK(cudaEventRecord(inside, stream)); \
    GIVES(error, __VA_ARGS__); \
    EXPECT(status_of(stream) == cudaStreamCaptureStatusInvalidated); \
    GIVES(cudaErrorStreamCaptureInvalidated, cudaMemsetAsync(data, 0, 4, stream)); \
    GIVES(cudaErrorStreamCaptureInvalidated, cudaStreamEndCapture(stream, &graph)); \
    EXPECT(!graph && status_of(stream) == cudaStreamCaptureStatusNone); } while (0)
  SPOILS(cudaErrorStreamCaptureUnsupported, cudaStreamSynchronize(stream));
  SPOILS(cudaErrorStreamCaptureUnsupported, cudaDeviceSynchronize());
  SPOILS(cudaErrorStreamCaptureUnsupported, cudaMalloc(&more, 4));
  SPOILS(cudaErrorStreamCaptureImplicit, cudaMemset(data, 0, 4));
  SPOILS(cudaErrorCapturedEvent, cudaEventQuery(inside));
  SPOILS(cudaErrorStreamCaptureIsolation, cudaStreamWaitEvent(stream, outside));
  SPOILS(cudaErrorStreamCaptureUnmatched, (cudaStreamWaitEvent(other, inside), cudaStreamEndCapture(other, &graph)));
  SPOILS(cudaErrorStreamCaptureMerge,
         (cudaStreamBeginCapture(other, cudaStreamCaptureModeGlobal), cudaStreamWaitEvent(other, inside)));
  GIVES(cudaErrorStreamCaptureInvalidated, cudaStreamEndCapture(other, &graph));

  GIVES(cudaErrorStreamCaptureUnsupported, cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
  GIVES(cudaErrorIllegalState, cudaStreamEndCapture(stream, &graph));
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  GIVES(cudaErrorIllegalState, cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  order(stream, other);
  put<<<1, 1, 0, other>>>(data, 1);
  GIVES(cudaErrorStreamCaptureUnjoined, cudaStreamEndCapture(stream, &graph));
  EXPECT(download(data, 1)[0] == 0);
}

SCENARIO(capture_modes) {
  cudaStream_t stream = new_stream(cudaStreamNonBlocking);
  cudaGraph_t graph;
  // Whether a thread in some mode may allocate, during a capture in another.
  auto may_allocate = [&](cudaStreamCaptureMode capture, cudaStreamCaptureMode thread, bool is_another) {
    cudaError_t error;
    auto allocate = [&] {
      void *data;
      OK(cudaThreadExchangeStreamCaptureMode(&thread));
      error = cudaMalloc(&data, 4);
      OK(cudaThreadExchangeStreamCaptureMode(&thread));
    };
    OK(cudaStreamBeginCapture(stream, capture));
    is_another ? std::thread(allocate).join() : allocate();
    EXPECT((cudaStreamEndCapture(stream, &graph) == cudaSuccess) == (error == cudaSuccess));
    return error == cudaSuccess;
  };
  auto global = cudaStreamCaptureModeGlobal, local = cudaStreamCaptureModeThreadLocal;
  auto relaxed = cudaStreamCaptureModeRelaxed;
  EXPECT(!may_allocate(local, global, false) && !may_allocate(global, local, false));
  EXPECT(may_allocate(relaxed, global, false) && may_allocate(global, relaxed, false));
  EXPECT(!may_allocate(global, global, true) && may_allocate(local, global, true) && may_allocate(global, local, true));
  OK(cudaStreamBeginCapture(stream, local));
  std::thread([&] { GIVES(cudaErrorStreamCaptureWrongThread, cudaStreamEndCapture(stream, &graph)); }).join();
}
