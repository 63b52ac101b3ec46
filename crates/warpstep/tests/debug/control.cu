// Kernels to stop in and step through. The first argument picks one.
#include <cassert>
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>
#include <string>

struct Range { int low; float high; };

namespace maths {
template <typename T> __device__ T twice(T x) {
  T doubled = x + x;
  return doubled;
}
}

__device__ int factorial(int n) {
  if (n <= 1)
    return 1;
  return n * factorial(n - 1);
}

__device__ Range widen(int centre) {
  Range range = {centre - 1, centre + 1.5f};
  return range;
}

__device__ __forceinline__ int scaled(int v) {
  int product = v * 3;
  return maths::twice(product) + 1;
}

// Each thread calls each function.
__global__ void calls(int *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int a = factorial(n);
  // No code is on this line.
  Range range = widen(i);
  int b = scaled(i);
  float c = maths::twice(range.high);
  out[i] = a + b + c;
}

__global__ void branches(int *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int x = i * 10;
  if (i % 2) {
    x = 7;
    out[i] = x;
  } else {
    out[i] = -1;
    x = x + 1;
  }
  int total = 0;
  for (int k = 0; k < n; k++) {
    int x = k * k;
    total += x;
  }
  while (n > i)
    n--;
  out[i] = total + x + n;
}

__device__ void rotate(int *ring) {
  int next = ring[(threadIdx.x + 1) % blockDim.x];
  __syncthreads();
  ring[threadIdx.x] = next;
  __syncthreads();
}

__global__ void barriers(int *out, int) {
  __shared__ int ring[64];
  int t = threadIdx.x;
  ring[t] = t + 100 * blockIdx.x;
  __syncthreads();
  int opposite = ring[63 - t];
  rotate(ring);
  int neighbour = __shfl_down_sync(~0u, opposite, 1);
  out[blockIdx.x * 64 + t] = opposite + ring[t] + neighbour;
}

__global__ void whole_grid(int *out, int) {
  if (threadIdx.x == 0) out[blockIdx.x] = 50 + blockIdx.x;
  cooperative_groups::this_grid().sync();
  out[4 + blockIdx.x] = out[2];
}

__global__ void faults(int *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i + 30] = i;
  if (i == 170)
    atomicAdd(out - n, 1);
  assert(i != 191);
}

__global__ void spin(volatile int *out, int) {
  while (out[0] == 0) out[64 + threadIdx.x] = out[64 + threadIdx.x] + 1;
}

__global__ void stuck(int *, int) {
  if (threadIdx.x < 32)
    asm volatile("bar.sync 1, 64;");
  else
    asm volatile("bar.sync 2, 64;");
}

int main(int argc, char **argv) {
  std::string name = argv[1];
  int *out, n = argc > 2 ? atoi(argv[2]) : 3, host[192] = {};
  void *arguments[] = {&out, &n};
  cudaMalloc(&out, sizeof host);
  cudaMemset(out, 0, sizeof host);
  if (name == "calls" || name == "twice") calls<<<3, 64>>>(out, n);
  if (name == "twice") calls<<<1, 2>>>(out, n + 1);
  if (name == "branches") branches<<<3, 64>>>(out, n);
  if (name == "barriers") barriers<<<3, 64>>>(out, n);
  if (name == "whole_grid") cudaLaunchCooperativeKernel((void *)whole_grid, 3, 64, arguments);
  if (name == "faults") faults<<<3, 64>>>(out, n);
  if (name == "stuck") stuck<<<1, 64>>>(out, n);
  if (name == "bad_free") cudaFree(out + 1);
  if (name == "crash") abort();
  if (name == "spin" || name == "read") printf("started\n"), fflush(stdout);
  if (name == "spin") spin<<<1, 64>>>(out, n);
  if (name == "read" && scanf("%d", &n) == 1) return n;
  cudaError_t error = cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("out[0] = %d, out[191] = %d\n", host[0], host[191]);
  return error == cudaSuccess ? 0 : 9;
}
