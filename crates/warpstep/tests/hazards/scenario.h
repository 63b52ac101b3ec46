// Each scenario runs with its bug ("bad") or without. `// KIND: name` marks a line that the
// scenario's finding of that kind must involve. These labels are model-labelled.
#pragma once
#include <dlfcn.h>
#include <cuda/atomic>
#include <cstdio>
#include <cstring>

// There are two blocks of 64 threads. `set` has 256 zeros, and `unset` is as long.
#define SCENARIO(name) extern "C" __global__ void name(int *set, int *unset, bool bad)
#define T threadIdx.x
#define B blockIdx.x

struct Scenario {
  void *kernel;
  int *set, *unset;
  bool bad;
  int blocks = 2;

  Scenario(char **argv) : kernel(dlsym(RTLD_DEFAULT, argv[1])), bad(!strcmp(argv[2], "bad")) {
    cudaMalloc(&set, 1024), cudaMalloc(&unset, 1024), cudaMemset(set, 0, 1024);
  }
  void launch(cudaStream_t stream = 0) {
    void *arguments[] = {&set, &unset, &bad};
    cudaLaunchKernel(kernel, blocks, 64, arguments, 0, stream);
  }
  int status() { return kernel == nullptr || cudaDeviceSynchronize() != cudaSuccess; }
};
