// Each scenario runs with its bug ("bad") or without, and then checks its own results. The mark
// `// name: KIND` is on each line that the bug's finding must involve, and may go on with words of its
// message. These labels are model-labelled.
#pragma once
#include <dlfcn.h>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <vector>

// `in[i]` is i + 1, and `out` is unset.
#define SCENARIO(name, ...) extern "C" __global__ void __VA_ARGS__ name(int *in, int *out, bool bad)
#define T int(threadIdx.x)
#define B int(blockIdx.x)
#ifndef BLOCK_THREADS
#define BLOCK_THREADS 64
#endif
constexpr int THREADS = BLOCK_THREADS, BLOCKS = 4, COUNT = 4096;

__device__ int right, wrong;
__device__ inline void expect(bool holds) { atomicAdd(holds ? &right : &wrong, 1); }

__device__ inline unsigned at(const void *shared) { return __cvta_generic_to_shared(shared); }
#define PTX(text, ...) asm volatile(text ";" ::__VA_ARGS__ : "memory")

__device__ inline void init(uint64_t *barrier, int count) {
  PTX("mbarrier.init.shared.b64 [%0], %1", "r"(at(barrier)), "r"(count));
}
__device__ inline void arrive(uint64_t *barrier) { PTX("mbarrier.arrive.shared.b64 _, [%0]", "r"(at(barrier))); }
__device__ inline void wait(uint64_t *barrier, int parity) {
  asm volatile("{.reg .pred p; again: mbarrier.test_wait.parity.shared.b64 p, [%0], %1; @!p bra again;}"
               ::"r"(at(barrier)), "r"(parity) : "memory");
}
__device__ inline bool is_over(uint64_t *barrier, int parity) {
  int yes;
  asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
               : "=r"(yes) : "r"(at(barrier)), "r"(parity) : "memory");
  return yes;
}

inline int run_scenario(char **argv) {
  std::vector<int> numbers(COUNT);
  std::iota(numbers.begin(), numbers.end(), 1);
  int *in, *out, passed = 0, failed = 0;
  bool bad = !strcmp(argv[2], "bad");
  cudaMalloc(&in, COUNT * 4), cudaMalloc(&out, COUNT * 4);
  cudaMemcpy(in, numbers.data(), COUNT * 4, cudaMemcpyHostToDevice);
  void *arguments[] = {&in, &out, &bad};
  cudaLaunchKernel(dlsym(RTLD_DEFAULT, argv[1]), BLOCKS, THREADS, arguments, 0, 0);
  cudaMemcpyFromSymbol(&passed, right, 4), cudaMemcpyFromSymbol(&failed, wrong, 4);
  puts(passed > 0 && failed == 0 ? "PASS" : "FAIL");
  return cudaGetLastError() != cudaSuccess;
}
