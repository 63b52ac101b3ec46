// Each argument names one bug. Its line has that name in a comment.
#include <hip/hip_runtime.h>

#include <cassert>
#include <cstdio>
#include <string>

__device__ __forceinline__ int at(const int *values, int index) {
  return values[index];  // overrun
}

__global__ void shift(const int *from, int *to) {
  to[threadIdx.x] = at(from, threadIdx.x + 1);  // caller
}

__global__ void __launch_bounds__(64) set(int *to, int value) {
  to[threadIdx.x] = value;  // streams
}

__global__ void swap(int *to) {
  __shared__ int tile[128];
  tile[threadIdx.x] = threadIdx.x;  // race
  to[threadIdx.x] = tile[127 - threadIdx.x];
}

__global__ void insist(int value) {
  assert(value > 0);  // assert
}

__global__ void heap(int index) {
  auto block = (volatile int *)malloc(16);
  block[index] = 1;  // heap
  free((void *)block);
}

__global__ void show(const int *from) {
  printf("%d\n", *from);  // print
}

int main(int count, char **arguments) {
  int *a, *b;
  hipStream_t streams[2];
  hipMalloc(&a, 512), hipMalloc(&b, 512), hipMemset(a, 0, 512);
  for (auto &stream : streams) hipStreamCreate(&stream);
  for (int i = 1; i < count; i++) {
    std::string bug = arguments[i];
    if (bug == "overrun") shift<<<1, 128>>>(a, b);
    if (bug == "race") swap<<<1, 128>>>(b);
    if (bug == "heap") heap<<<1, 1>>>(4);
    if (bug == "assert") insist<<<1, 1>>>(0);
    if (bug == "print") show<<<1, 1>>>(b);
    if (bug == "streams")
      for (auto &stream : streams) set<<<1, 64, 0, stream>>>(b, &stream - streams);
    if (bug == "copy") hipMemcpy(b, a, 516, hipMemcpyDeviceToDevice);  // copy
    if (bug == "bounds") set<<<1, 65>>>(b, 0);                         // bounds
    if (bug == "free") hipHostFree(a);                                 // free
    if (bug == "lacking") hipIpcGetMemHandle(nullptr, a);
    printf("%s\n", hipGetErrorName(hipDeviceSynchronize()));
  }
}
