// report NAME: the bugs whose terminal reports are snapshots. Moving a line here changes those.
#include <cassert>
#include <cstring>

__device__ int load(const int *values, int i) {
  return values[i];
}

__global__ void gather(const int *values, int *out, int shift) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int value = load(values, i + shift);
  atomicAdd(out + i, value);
}

__global__ void positive(int n) {
  assert(n > 0);
}

int main(int, char **argv) {
  int *values, *out;
  cudaMalloc(&values, 60 * sizeof(int));
  cudaMalloc(&out, 62 * sizeof(int));
  cudaMemset(values, 0, 60 * sizeof(int));
  cudaMemset(out, 0, 62 * sizeof(int));
  if (!strcmp(argv[1], "overrun")) gather<<<2, 32>>>(values, out, 0);
  if (!strcmp(argv[1], "assert")) positive<<<1, 2>>>(0);
  cudaFree(values);
  if (!strcmp(argv[1], "stale")) gather<<<1, 8>>>(values, out, 2);
  if (!strcmp(argv[1], "twice")) cudaFree(values);
  cudaDeviceSynchronize();
}
