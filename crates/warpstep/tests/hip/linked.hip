// Linked with module.hip. Its one call of malloc has a constant size, and its null stream is the thread's own.
#define HIP_API_PER_THREAD_DEFAULT_STREAM
#include <hip/hip_runtime.h>

#include <cstdio>

extern __device__ int base;

__global__ void count() {
  auto block = (volatile int *)malloc(400);
  block[99] = base + threadIdx.x;
  printf("%d%c", block[99], threadIdx.x < 3 ? ' ' : '\n');
  free((void *)block);
}

int main() {
  count<<<1, 4>>>();
  return hipStreamSynchronize(nullptr);
}
