// Functions to call from the prompt, and variables to change. The host prints what the kernel left.
#include <cassert>
#include <cstdio>
#include <cuda_fp16.h>
#pragma nv_diag_suppress 549
enum Colour { Red, Green = 5, Blue };
struct Pair {
  int a;
  float b;
  __device__ float sum(int more) const { return a + b + more; }
  __device__ int sum() const { return a + int(b); }
  __device__ void bump() { a++; }
  __device__ static int answer() { return 42; }
  __device__ int operator[](int index) const { return a * index; }
};
struct Packed { unsigned low : 3; int high : 9; union { short s; char bytes[2]; }; };
struct Owner {
  int value;
  __device__ Owner(int value) : value(value) {}
  __device__ Owner(const Owner &other) : value(other.value + 1000) {}
};
struct Named { long id = 9; __device__ virtual long name() const { return id; } };
struct Shape { __device__ virtual int sides() const { return 0; } };
struct Square : Named, Shape { int count = 4; __device__ int sides() const override { return count; } };

__device__ int total = 0;
__constant__ int factor = 3;
__device__ Pair operator+(Pair x, Pair y) { return {x.a + y.a, x.b + y.b}; }
__device__ int twice(int x) { return 2 * x; }
__device__ double twice(double x) { return 2 * x; }
__device__ long mixed(signed char c, unsigned short s, bool b, long l) { return c + s + b + l; }
__device__ char negated(char c) { return -c; }
__device__ float4 scaled(float4 v, float by) { return {v.x * by, v.y * by, v.z * by, v.w * by}; }
__device__ Pair swapped(Pair p) { return {int(p.b), float(p.a)}; }
__device__ __half halved(__half h) { return __float2half(__half2float(h) / 2); }
__device__ Colour next(Colour c) { return Colour(c + 1); }
__device__ Owner own(int value) { return Owner(value); }
__device__ int peek(Owner owner) { return owner.value; }
__device__ int length(const char *text) { return *text ? 1 + length(text + 1) : 0; }
__device__ void exchange(int &x, int &y) { int old = x; x = y; y = old; }
__device__ int &element(int *array, int index) { return array[index]; }
__device__ int count(int by) { return atomicAdd(&total, by) + by; }
__device__ void greet() { printf("hello from thread %d\n", threadIdx.x); }
__device__ int *boxed(int value) { return new int(value); }
__device__ void release(int *box, bool fails = false) { delete box; assert(!fails); }
template <typename T, int N> __device__ T times(T x) { return x * N; }

__device__ void scribble(int *out, int *tile, int *local) { out[0] = tile[0] = local[0] = total = -1; }
__device__ int crash(int *out, int *tile, int *local) { scribble(out, tile, local); return out[1000]; }
__device__ void doubt(int *out) { out[0] = -1; assert(out[0] > 0); }
__device__ void forever(volatile int *out) { for (;;) out[0] = out[0] | 0x100; }
__device__ void meet(int *out) { out[0] = -1; __syncthreads(); }
__device__ int neighbour(int x) { return __shfl_down_sync(~0u, x, 1); }

__global__ void calls(int *out, int n, int *fresh) {
  __shared__ int tile[64];
  __shared__ int spare;
  int i = threadIdx.x;
  int copy = i;
  short small = 7;
  int local[3] = {1, 2, 3};
  int unset[2];
  Pair pair = {3, 1.5f};
  Packed packed = {1, -2};
  Colour colour = Green;
  float4 vector = {1, 2, 3, 4};
  Square square;
  Shape *shape = &square;
  int (*function)(int) = twice;
  auto add = [=](int to) { return to + i; };
  tile[i] = i;
  __syncthreads();
  int sum = 0;
  for (int lap = 0; lap < 3; lap++)
    sum += lap;
  out[i] = i + copy + small + sum + n * factor + local[i % 3] + tile[0] + packed.high + colour;
  if (n == 0 && i == 0 && (unset[1] > 0 || spare > 0 || *fresh > 0)) out[0] = 0;
  if (n < 0) pair.bump(), out[i] = pair.sum(1) + pair.sum() + pair[1] + Pair::answer() + add(1) + function(1) +
      shape->sides() + square.name() + times<int, 3>(i) + times<float, 4>(i) + vector.x;
}

int main() {
  int *out, *fresh, host[64] = {};
  cudaMalloc(&out, sizeof host);
  cudaMalloc(&fresh, sizeof(int));
  cudaMemcpy(out, host, sizeof host, cudaMemcpyHostToDevice);
  calls<<<1, 64>>>(out, 10, fresh);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d %d %d\n", host[0], host[1], host[2]);
}
