// Kernels and helpers that the runtime's scenarios share.
#pragma once
#include "scenario.h"

using Ints = std::vector<int>;

__global__ void add(int *data, int amount) { data[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void set(volatile int *flag, int value) { *flag = value; }
__global__ void await(volatile int *flag, int *seen) {
  while (!*flag) {}
  *seen = *flag;
}

inline Ints counting(int count, int first = 0) {
  Ints values(count);
  for (int &value : values) value = first++;
  return values;
}

inline int *upload(const Ints &values) {
  int *data;
  OK(cudaMalloc(&data, values.size() * sizeof(int)));
  OK(cudaMemcpy(data, values.data(), values.size() * sizeof(int), cudaMemcpyHostToDevice));
  // The bytes may still be on their way, and not every stream waits for this one.
  OK(cudaStreamSynchronize(0));
  return data;
}

inline Ints download(const int *data, int count) {
  Ints values(count);
  OK(cudaMemcpy(values.data(), data, count * sizeof(int), cudaMemcpyDeviceToHost));
  return values;
}

inline int *pinned(int count) {
  int *data;
  OK(cudaHostAlloc(&data, count * sizeof(int), cudaHostAllocMapped));
  memset(data, 0, count * sizeof(int));
  return data;
}

inline cudaStream_t new_stream(unsigned flags = cudaStreamDefault) {
  cudaStream_t stream;
  OK(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}
