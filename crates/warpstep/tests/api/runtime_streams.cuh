#include <unistd.h>

#include <atomic>
#include <thread>

#include "kernels.cuh"

// A kernel that polls holds its stream up until the host sets the flag.
SCENARIO(default_stream) {
  cudaStream_t blocking = new_stream(), other = new_stream(), free = new_stream(cudaStreamNonBlocking);
  volatile int *flags = pinned(5);
  await<<<1, 1, 0, blocking>>>(flags, (int *)flags + 1);
  set<<<1, 1, 0, other>>>(flags + 2, 1);
  OK(cudaStreamSynchronize(other));
  set<<<1, 1>>>(flags + 3, 1);
  set<<<1, 1, 0, free>>>(flags + 4, 1);
  OK(cudaStreamSynchronize(free));
  GIVES(cudaErrorNotReady, cudaStreamQuery(blocking));
  GIVES(cudaErrorNotReady, cudaStreamQuery(cudaStreamLegacy));
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  OK(cudaStreamSynchronize(0));
  EXPECT(flags[3]);
#else
  EXPECT(!flags[3]);
#endif
  OK(cudaGetLastError());
  EXPECT(!flags[1] && flags[2] && flags[4]);
  flags[0] = 5;
  OK(cudaDeviceSynchronize());
  EXPECT(flags[1] == 5 && flags[3]);
}

SCENARIO(kernels_of_two_streams_meet) {
  int *data = upload(Ints(2));
  await<<<1, 1, 0, new_stream()>>>(data, data + 1);
  set<<<1, 1, 0, new_stream()>>>(data, 4);
  EXPECT(cudaDeviceSynchronize() == cudaSuccess && download(data, 2) == Ints{4, 4});
}

SCENARIO(a_waiting_thread_holds_up_no_other) {
  int *data = upload(Ints(2)), nine = 9;
  std::atomic<bool> launched{false};
  std::thread waiter([&] {
    await<<<1, 1>>>(data, data + 1);
    launched = true;
    OK(cudaDeviceSynchronize());
  });
  while (!launched) {}
  usleep(20000);
  OK(cudaMemcpyAsync(data, &nine, 4, cudaMemcpyHostToDevice, new_stream(cudaStreamNonBlocking)));
  waiter.join();
  EXPECT(download(data, 2)[1] == 9);
}

SCENARIO(pageable_source_is_staged) {
  int *data = upload(Ints(4)), *flags = pinned(2);
  Ints values = counting(4);
  await<<<1, 1>>>(flags, flags + 1);
  OK(cudaMemcpy2DAsync(data, 8, values.data(), 8, 8, 2, cudaMemcpyHostToDevice));
  values.assign(4, -1);
  flags[0] = 1;
  EXPECT(download(data, 4) == counting(4));
}

SCENARIO(events) {
  cudaStream_t first = new_stream(), second = new_stream();
  cudaEvent_t start, end, untimed;
  volatile int *flags = pinned(3);
  float time;
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&end));
  OK(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  OK(cudaEventQuery(end));
  GIVES(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&time, start, end));
  OK(cudaEventRecord(start, first));
  OK(cudaEventSynchronize(start));
  await<<<1, 1, 0, first>>>(flags, (int *)flags + 1);
  OK(cudaEventRecord(end, first));
  OK(cudaStreamWaitEvent(second, end));
  set<<<1, 1, 0, second>>>(flags + 2, 1);
  OK(cudaEventRecord(untimed, second));
  OK(cudaStreamDestroy(first));
  usleep(10000);
  GIVES(cudaErrorNotReady, cudaEventQuery(untimed));
  GIVES(cudaErrorNotReady, cudaEventElapsedTime(&time, start, end));
  EXPECT(!flags[2]);
  flags[0] = 1;
  OK(cudaEventSynchronize(untimed));
  OK(cudaEventElapsedTime(&time, start, end));
  EXPECT(flags[2] && time >= 10);
  GIVES(cudaErrorInvalidResourceHandle, cudaEventElapsedTime(&time, start, untimed));
  OK(cudaEventDestroy(end));
  GIVES(cudaErrorInvalidResourceHandle, cudaEventRecord(end));
}

SCENARIO(callbacks) {
  cudaStream_t stream = new_stream();
  int *value = pinned(1);
  add<<<1, 1, 0, stream>>>(value, 3);
  OK(cudaLaunchHostFunc(stream, [](void *value) {
    usleep(5000);
    GIVES(cudaErrorNotPermitted, cudaDeviceSynchronize());
    *(int *)value *= 10;
  }, value));
  add<<<1, 1, 0, stream>>>(value, 4);
  OK(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t status, void *value) {
    *(int *)value *= status == cudaSuccess ? 2 : 0;
  }, value, 0));
  OK(cudaStreamSynchronize(stream));
  EXPECT(*value == 68);
}

SCENARIO(priorities) {
  int least, greatest, priority;
  unsigned flags;
  cudaStream_t stream;
  OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -1000));
  OK(cudaStreamGetPriority(stream, &priority));
  OK(cudaStreamGetFlags(stream, &flags));
  EXPECT(greatest < least && priority == greatest && flags == cudaStreamNonBlocking);
  GIVES(cudaErrorInvalidValue, cudaStreamCreateWithFlags(&stream, 8));
}
