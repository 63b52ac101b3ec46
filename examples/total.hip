// Sums 256 numbers, a wave at a time. It is right on an Instinct, whose waves have 64 lanes, and wrong on a Radeon.
#include <hip/hip_runtime.h>

#include <cstdio>

constexpr int THREADS = 256;

__global__ void total(int *result) {
  __shared__ int sums[THREADS / 64];
  int sum = threadIdx.x;
  for (int step = warpSize / 2; step > 0; step /= 2) sum += __shfl_down(sum, step);
  if (threadIdx.x % warpSize == 0) sums[threadIdx.x / warpSize] = sum;
  __syncthreads();
  if (threadIdx.x == 0) *result = sums[0] + sums[1] + sums[2] + sums[3];
}

int main() {
  int *result;
  if (hipMallocManaged(&result, sizeof *result) != hipSuccess) return 1;
  total<<<1, THREADS>>>(result);
  if (hipDeviceSynchronize() != hipSuccess) return 1;
  printf("%d\n", *result);
}
