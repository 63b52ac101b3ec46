// What the scenarios share. One with a bug has it unless its argument is "fixed".
#pragma once
#include "../api/scenario.h"

#define FIXED (arguments[0] != nullptr)
const int N = 64, BYTES = N * sizeof(int);

__global__ void put(int *out) { out[blockIdx.x * blockDim.x + threadIdx.x] = threadIdx.x + 1; }  // @put
__global__ void get(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x]; }  // @get

template <class T = int> T *pinned(size_t count = N) {
  T *memory;
  OK(cudaMallocHost(&memory, count * sizeof(T)));
  return (T *)memset((void *)memory, 0, count * sizeof(T));
}

template <class T = int> T *managed(size_t count = N) {
  T *memory;
  OK(cudaMallocManaged(&memory, count * sizeof(T)));
  return (T *)memset((void *)memory, 0, count * sizeof(T));
}

inline int *on_device(size_t count = N) {
  int *memory;
  OK(cudaMalloc(&memory, count * sizeof(int)));
  OK(cudaMemset(memory, 0, count * sizeof(int)));
  OK(cudaDeviceSynchronize());
  return memory;
}

inline cudaStream_t new_stream() {
  cudaStream_t stream;
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline void wait_if_fixed() {
  if (FIXED) OK(cudaDeviceSynchronize());
}

// The first N ints are in use by a kernel. The rest of their page is free.
inline int *half_in_flight() {
  int *both = pinned(1024);
  put<<<1, N>>>(both);
  return both;
}
