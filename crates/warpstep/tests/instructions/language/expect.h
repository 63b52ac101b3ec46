// Managed buffers, launches and comparisons for the scenarios.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cstring>

using u64 = unsigned long long;

#define BOTH __host__ __device__

inline int comparisons, failures;

inline void expect_equal(u64 got, u64 wanted, const char *what, long long index) {
  comparisons++;
  if (got != wanted && ++failures <= 40) printf("%s, at %lld: got %#llx, wanted %#llx\n", what, index, got, wanted);
}
#define EXPECT_AT(index, got, wanted) expect_equal(got, wanted, #got, index)
#define EXPECT(got, wanted) EXPECT_AT(0, got, wanted)

template <class T>
T *zeroed(size_t count) {
  T *buffer;
  if (cudaMallocManaged(&buffer, count * sizeof(T)) != cudaSuccess) {
    puts("cudaMallocManaged failed");
    exit(2);
  }
  return (T *)memset((void *)buffer, 0, count * sizeof(T));
}

inline void finish_launch() {
  EXPECT(cudaGetLastError(), cudaSuccess);
  EXPECT(cudaDeviceSynchronize(), cudaSuccess);
}

__host__ __device__ inline unsigned scramble(unsigned x) {
  x = (x ^ x >> 15) * 0x2c1b3c6d;
  x = (x ^ x >> 12) * 0x297a2d39;
  return x ^ x >> 15;
}

__device__ inline unsigned global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <u64 (*function)(unsigned)>
__global__ void apply(u64 *out) {
  out[global_id()] = function(global_id());
}

// Runs a function of the thread's number on the device, in blocks that end with a partial warp.
template <u64 (*function)(unsigned)>
void compare_threads(const char *name, u64 (*reference)(unsigned)) {
  const unsigned blocks = 3, threads = 77;
  u64 *out = zeroed<u64>(blocks * threads);
  apply<function><<<blocks, threads>>>(out);
  finish_launch();
  for (unsigned id = 0; id < blocks * threads; id++) expect_equal(out[id], reference(id), name, id);
}
#define SAME_AS_HOST(function) compare_threads<function>(#function, function)
#define GIVES(function, ...) compare_threads<function>(#function, [](unsigned id) -> u64 { return __VA_ARGS__; })
