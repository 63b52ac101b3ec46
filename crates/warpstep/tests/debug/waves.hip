// Kernels to debug as AMD's machine code.
#include <hip/hip_runtime.h>
#include <cassert>
#include <cstring>

struct Point {
  int x;
  float weight;
};

__device__ int bias = 100;
__constant__ int scales[4] = {2, 3, 5, 7};

__device__ int square(int value) {
  int product = value * value;
  return product;
}

__device__ Point weigh(const Point *point, double factor) {
  Point heavier = {square(point->x), (float)(point->weight * factor)};
  return heavier;
}

__device__ long factorial(int n) {
  if (n <= 1)
    return 1;
  return n * factorial(n - 1);
}

__global__ void calls(int *out, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  Point point = {i, 0.5f * i};
  Point heavier = weigh(&point, 4.0);
  long orders = factorial(i % 5);
  out[i] = heavier.x + scales[i % 4] + bias + orders;
}

__global__ void branches(int *out) {
  int i = threadIdx.x, sum = 0;
  if (i % 2 == 1)
    sum = 10 * i;
  else
    sum = -i;
  for (int lap = 0; lap < i % 4; lap++)
    sum += 1000;
  out[i] = sum;
}

__global__ void rotate(int *out) {
  __shared__ int tile[96];
  int i = threadIdx.x;
  tile[i] = 3 * i;
  __syncthreads();
  int next = tile[(i + 1) % 96];
  out[i] = next;
}

__global__ void overrun(int *out) {
  int i = threadIdx.x;
  out[i == 41 ? 500 : i] = i;
}

__global__ void several(int *out) {
  __shared__ char letters[3];
  __shared__ double halves[5];
  __shared__ int one, other;
  __shared__ short grid[4][6];
  int i = threadIdx.x;
  letters[i % 3] = 'a' + i % 3, halves[i % 5] = i % 5 + 0.5, one = 11, other = 22, grid[i % 4][i % 6] = 7;
  __syncthreads();
  out[i] = letters[out[i]] + halves[out[i]] + one + other + grid[out[i]][0];
}

__global__ void sums(int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
  for (int k = 0; k < i % 7; k++) sum += square(k + i);
  if (i % 97 == 0)
    out[i / 97] = sum;
}

struct __attribute__((packed)) Tagged {
  char tag;
  int value;
};

// Its unaligned store could be taken for an atomic one, as the kernel signals.
__global__ void fails(int *out) {
  ((Tagged *)(out + 1))[threadIdx.x].value = atomicAdd(out, 1);
  assert(threadIdx.x != 44);
}

int main(int, char **arguments) {
  int *out;
  (void)hipMalloc(&out, 192 * sizeof(int));
  (void)hipMemset(out, 0, 192 * sizeof(int));
  if (!strcmp(arguments[1], "calls")) calls<<<2, 96>>>(out, 192);
  if (!strcmp(arguments[1], "branches")) branches<<<1, 64>>>(out);
  if (!strcmp(arguments[1], "rotate")) rotate<<<1, 96>>>(out);
  if (!strcmp(arguments[1], "overrun")) overrun<<<1, 64>>>(out);
  if (!strcmp(arguments[1], "several")) several<<<1, 60>>>(out);
  if (!strcmp(arguments[1], "sums")) sums<<<48, 96>>>(out);
  if (!strcmp(arguments[1], "fails")) fails<<<1, 128>>>(out);
  return hipDeviceSynchronize();
}
