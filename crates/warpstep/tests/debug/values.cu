// A variable of every kind of type, in every memory space. Each value follows from the source.
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

enum Colour { Red, Green = 5, Blue };
enum Flags { Read = 1, Write = 2, Execute = 4 };
enum class Mode : unsigned char { Fast = 1, Exact = 200 };
typedef unsigned long long u64;
struct Pair { int a; float b; };
struct Base { int id; };
struct Extra { short tag; };
struct Particle : Base, Extra {
  double position[2];
  unsigned kind : 3;
  int charge : 5;
  Colour colour;
  __device__ double moved(double by) const {
    return position[1] + by + id;
  }
};
union Bits { unsigned u; float f; };
struct Node { int value; Node *next; struct { char name[8]; }; };
struct Shared : virtual Base { int own; };
template <typename T> struct Box { T item; };

__constant__ int table[4] = {10, 20, 30, 40};
__device__ Pair origin = {7, 0.5f};
__managed__ long managed = -9;
namespace left { __device__ float grid[2][3] = {{1, 2, 3}, {4, 5, 6}}; __device__ int twin = 1; }
namespace right { __device__ int twin = 2; }

__device__ int sum(Pair pair, const int &extra, const char *label) {
  return pair.a + extra + label[0];
}

__global__ void values(int *out, int n, Pair scale, char letter) {
  __shared__ float tile[64];
  extern __shared__ int spare[];
  int i = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int local[3] = {1, -2, i};
  short small = -i;
  unsigned char byte = 200 + i;
  u64 big = (1ull << 40) + i;
  float third = i / 3.0f;
  double tenth = 0.1 * n;
  const int fixed = 12;
  __half h = __float2half(1.5f);
  __nv_bfloat16 brain = __float2bfloat16(-2.25f);
  float4 vector = make_float4(1, 2, 3, i);
  Particle p;
  p.id = 3, p.tag = 4, p.position[0] = 0.25, p.position[1] = -1e100, p.kind = 5, p.charge = -6, p.colour = Blue;
  Bits bits;
  bits.f = 1.0f;
  Node last = {2, nullptr, {"tail"}}, first = {1, &last, {"head"}};
  Shared diamond;
  diamond.id = 77, diamond.own = 88;
  Box<short> box = {-5};
  Mode mode = n ? Mode::Exact : Mode::Fast;
  Flags flags = Flags(n ? Read | Execute : 0);
  float *middle = &tile[32];
  int *heap = new int[2]{i, 99};
  tile[i % 64] = i % 64 < 40 ? 0.5f : i;
  spare[i % 64] = i * i;
  __syncthreads();
  auto add = [&, small](int to) {
    return to + small + local[1];
  };
  out[i] = sum(scale, local[2], "a\tb\x1b") + add(10) + (p.moved(2) < 0);
  out[i] += byte + big + third + tenth + fixed + __half2float(h) + __bfloat162float(brain) + vector.w + bits.u % 2 +
            first.value + box.item + int(mode) + flags + *middle + heap[0] + letter + table[1] + origin.a + managed +
            left::grid[0][0] + left::twin + right::twin;
  delete[] heap;
}

int main() {
  int *out, host[128];
  for (int i = 0; i < 128; i++) host[i] = 1000 + i;
  cudaMalloc(&out, sizeof host);
  cudaMemcpy(out, host, sizeof host, cudaMemcpyHostToDevice);
  values<<<2, dim3(16, 4), 256>>>(out, 128, {3, 1.5f}, 'q');
  return cudaDeviceSynchronize();
}
