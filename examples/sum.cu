// Sums an array, a block at a time. It has a bug that no check reports: the total comes out too small.
#include <cstdio>

constexpr int THREADS = 96, BLOCKS = 100, COUNT = THREADS * BLOCKS;

__global__ void sum(const int *values, int *total) {
  __shared__ int partial[THREADS];
  int t = threadIdx.x;
  partial[t] = values[blockIdx.x * THREADS + t];
  __syncthreads();
  for (int half = THREADS / 2; half > 0; half /= 2) {
    if (t < half)
      partial[t] += partial[t + half];
    __syncthreads();
  }
  if (t == 0)
    atomicAdd(total, partial[0]);
}

int main() {
  int *values, *total;
  cudaMallocManaged(&values, COUNT * sizeof(int));
  cudaMallocManaged(&total, sizeof(int));
  for (int i = 0; i < COUNT; i++) values[i] = 1;
  *total = 0;
  sum<<<BLOCKS, THREADS>>>(values, total);
  cudaDeviceSynchronize();
  printf("%d ones add up to %d\n", COUNT, *total);
}
