// kernels NAME good|bad [THREADS] runs one kernel that uses tensor cores.
// A line that ends with `// KIND: NAME` must be in a finding of that kind when NAME runs as bad.
// If its name starts with `optimised`, that is not so with -G.
// As good, each must give its right result and no finding.
#include <cuda_fp16.h>
#include <dlfcn.h>
#include <mma.h>

#include <cstdint>
#include <cstdio>
#include <string>

using namespace nvcuda::wmma;

// Each kernel multiplies matrices of ones, and leaves the first sum in out[0].
#define KERNEL(name) extern "C" __global__ void name(bool bad, const half *ones, float *out)

using Left = fragment<matrix_a, 16, 16, 16, half, row_major>;
using Right = fragment<matrix_b, 16, 16, 16, half, row_major>;
using Sums = fragment<accumulator, 16, 16, 16, float>;

__device__ void multiply(Sums &sums, const Left &left, const half *right) {
  Right columns;
  load_matrix_sync(columns, right, 16);
  fill_fragment(sums, 0.0f);
  mma_sync(sums, left, columns, sums);  // warp-mask: lanes_return
}

__device__ void finish(const Left &left, const half *right, float *out) {
  Sums sums;
  multiply(sums, left, right);
  store_matrix_sync(out, sums, 16, mem_row_major);
}

__device__ void fill(half *tile, int count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) tile[i] = 1.0f;
}

__device__ uint32_t shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

KERNEL(stride_too_long) {
  Left left;
  load_matrix_sync(left, ones, bad ? 32 : 16);  // out-of-bounds: stride_too_long
  if (threadIdx.x < 32) finish(left, ones, out);
}

KERNEL(odd_stride) {
  __shared__ __align__(32) half tile[16 * 24];
  fill(tile, 16 * 24);
  __syncthreads();
  Left left;
  load_matrix_sync(left, tile, bad ? 20 : 24);  // misaligned: odd_stride
  if (threadIdx.x < 32) finish(left, ones, out);
}

KERNEL(no_barrier) {
  __shared__ __align__(32) half tile[256];
  tile[threadIdx.x] = tile[threadIdx.x + 128] = 1.0f;  // race: no_barrier
  if (!bad) __syncthreads();
  Left left;
  load_matrix_sync(left, tile, 16);  // race: no_barrier
  if (threadIdx.x < 32) finish(left, ones, out);
}

// Within a warp, a fragment's store needs no barrier.
KERNEL(warps_share_a_tile) {
  __shared__ __align__(32) float tiles[4][256];
  float *tile = tiles[bad ? 0 : threadIdx.x / 32];
  Left left;
  Sums sums;
  load_matrix_sync(left, ones, 16);
  multiply(sums, left, ones);
  store_matrix_sync(tile, sums, 16, mem_col_major);  // race: warps_share_a_tile
  out[threadIdx.x] = tile[threadIdx.x];  // race: warps_share_a_tile
}

// Only five rows of A and three columns of B are set.
KERNEL(stores_padding) {
  __shared__ __align__(32) half rows[256], columns[256];
  __shared__ __align__(32) float results[256];
  fill(rows, 5 * 16);
  if (threadIdx.x < 3 * 16) columns[threadIdx.x / 3 * 16 + threadIdx.x % 3] = 1.0f;
  __syncthreads();
  Left left;
  load_matrix_sync(left, rows, 16);  // uninitialized: stores_padding
  if (threadIdx.x < 32) finish(left, columns, results);
  __syncthreads();
  int at = threadIdx.x;
  if (at / 16 < 5 + bad && at % 16 < 3) out[at] = results[at];  // uninitialized: stores_padding
}

// B has 8 rows of zeros. They cancel the unset half of each row of A, unless it is a float.
KERNEL(zeros_cancel_integers) {
  __shared__ __align__(32) signed char bytes[2][256];
  __shared__ __align__(32) int results[256];
  for (int i = threadIdx.x; i < 256; i += blockDim.x) {
    if (i % 16 < 8) bytes[0][i] = 2;
    bytes[1][i] = i / 16 < 8 + bad;
  }
  __syncthreads();
  if (threadIdx.x >= 32) return;
  fragment<matrix_a, 16, 16, 16, signed char, row_major> left;
  fragment<matrix_b, 16, 16, 16, signed char, row_major> right;
  fragment<accumulator, 16, 16, 16, int> sums;
  load_matrix_sync(left, bytes[0], 16);  // uninitialized: zeros_cancel_integers
  load_matrix_sync(right, bytes[1], 16);
  fill_fragment(sums, 0);
  mma_sync(sums, left, right, sums);
  store_matrix_sync(results, sums, 16, mem_row_major);
  out[threadIdx.x] = results[threadIdx.x];  // uninitialized: zeros_cancel_integers
}

KERNEL(lanes_return) {
  if (threadIdx.x >= (bad ? 16 : 32)) return;
  Left left;
  load_matrix_sync(left, ones, 16);  // warp-mask: lanes_return
  finish(left, ones, out);
}

__noinline__ __device__ void multiply_ones(float *out) {
  float d[4];
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%5,%5,%5,%5};"
               : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3])
               : "r"(0x3c003c00), "f"(0.0f));
  out[threadIdx.x] = d[0];
}

// Lane 0 is still waiting for another warp when the rest call the function.
KERNEL(lanes_come_late) {
  __shared__ volatile int flag;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x == 127) flag = 1;
  if (threadIdx.x >= 32) return;
  while (threadIdx.x == 0 && flag != 1 + bad) continue;  // deadlock: lanes_come_late
  multiply_ones(out);
}

KERNEL(overflows) {
  if (threadIdx.x >= 32) return;
  Left left;
  Right right;
  fragment<accumulator, 16, 16, 16, half> sums;
  fill_fragment(left, bad ? 100.0f : 1.0f), fill_fragment(right, bad ? 100.0f : 1.0f), fill_fragment(sums, 0.0f);
  mma_sync(sums, left, right, sums);  // nan: overflows
  out[threadIdx.x] = sums.x[0];
}

#define LOAD_TILE(word, line)                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" \
               : "=r"(word)                                                 \
               : "r"(shared_address(line))                                  \
               : "memory")

__device__ void store_sixteen_times(uint32_t word, float *out) {
  out[threadIdx.x] = 16 * __half2float(__ushort_as_half(word));
}

KERNEL(line_misaligned) {
  __shared__ __align__(16) half tile[128];
  fill(tile, 128);
  __syncthreads();
  uint32_t word;
  LOAD_TILE(word, tile + threadIdx.x % 32 * (bad ? 12 : 16));  // misaligned: line_misaligned
  store_sixteen_times(word, out);
}

// Transposing puts the odd lines, which are unset, in the upper halves.
KERNEL(half_of_a_word) {
  __shared__ __align__(16) half tile[64];
  if (threadIdx.x < 64 && threadIdx.x / 8 % 2 == 0) tile[threadIdx.x] = 1.0f;
  __syncthreads();
  uint32_t word;
  LOAD_TILE(word, tile + threadIdx.x % 8 * 8);  // uninitialized: half_of_a_word
  store_sixteen_times(word >> 16 * bad, out);
}

// Tiles of 8 by 8 halves, with no swizzle.
__device__ uint64_t describe(const half *tiles) {
  return (shared_address(tiles) & 0x3ffff) >> 4 | 8ull << 16 | 16ull << 32;
}

#define START_PRODUCT(d, a, b)                                                                  \
  asm volatile(                                                                                 \
      "fence.proxy.async; wgmma.fence.sync.aligned;"                                            \
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 0, 1, 1, 0, 0;" \
      "wgmma.commit_group.sync.aligned;"                                                        \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                          \
      : "l"(describe(a)), "l"(describe(b))                                                      \
      : "memory")
#define AWAIT_PRODUCTS(pending) asm volatile("wgmma.wait_group.sync.aligned " #pending ";" ::: "memory")

KERNEL(overwrites_operand) {
  __shared__ __align__(128) half a[64 * 16], b[2][8 * 16];
  fill(a, 64 * 16), fill(b[0], 8 * 16), fill(b[1], 8 * 16);
  __syncthreads();
  float first[4], second[4];
  START_PRODUCT(first, a, b[0]);
  START_PRODUCT(second, a, b[1]);  // race: overwrites_operand
  AWAIT_PRODUCTS(1);
  __syncthreads();
  b[bad][threadIdx.x] = 2.0f;  // race: overwrites_operand
  AWAIT_PRODUCTS(0);
  out[threadIdx.x] = (first[0] + second[3]) / 2;
}

KERNEL(operand_too_short) {
  __shared__ __align__(128) half a[64 * 16], b[8 * 16];
  fill(a, 64 * 16), fill(b, 8 * 16);
  __syncthreads();
  float d[4];
  START_PRODUCT(d, a + 64 * bad, b);  // out-of-bounds: operand_too_short
  AWAIT_PRODUCTS(0);
  out[threadIdx.x] = d[0];
}

// One thread's wait is enough to let the operand go, since the warpgroup's product is one operation.
KERNEL(one_thread_frees) {
  __shared__ __align__(128) half a[64 * 16], b[8 * 16];
  fill(a, 64 * 16), fill(b, 8 * 16);
  __syncthreads();
  float d[4];
  START_PRODUCT(d, a, b);  // race: one_thread_frees
  if (!bad) AWAIT_PRODUCTS(0);
  if (threadIdx.x == 0) b[0] = 5.0f;  // race: one_thread_frees
  AWAIT_PRODUCTS(0);
  if (threadIdx.x == 96) out[0] = d[0];
}

#define PRODUCT(d, a, b, keeps)                                                                       \
  asm volatile(                                                                                       \
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, " #keeps ", 1, 1, 0, 0;" \
      "wgmma.commit_group.sync.aligned;"                                                              \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                                \
      : "l"(describe(a)), "l"(describe(b))                                                            \
      : "memory")
#define FENCE_IF(condition, text) if (condition) asm volatile(text ";" ::: "memory")

KERNEL(operand_not_fenced) {
  __shared__ __align__(128) half a[64 * 16], b[8 * 16];
  fill(a, 64 * 16), fill(b, 8 * 16);
  FENCE_IF(!bad, "fence.proxy.async.shared::cta");
  __syncthreads();
  float d[4];
  FENCE_IF(true, "wgmma.fence.sync.aligned");
  PRODUCT(d, a, b, 0);  // race: operand_not_fenced
  AWAIT_PRODUCTS(0);
  out[threadIdx.x] = d[0];
}

KERNEL(first_product_not_fenced) {
  __shared__ __align__(128) half a[64 * 16], b[8 * 16];
  fill(a, 64 * 16), fill(b, 8 * 16);
  __syncthreads();
  float d[4];
  FENCE_IF(true, "fence.proxy.async");
  FENCE_IF(!bad, "wgmma.fence.sync.aligned");
  PRODUCT(d, a, b, 0);  // race: first_product_not_fenced
  AWAIT_PRODUCTS(0);
  out[threadIdx.x] = d[0];
}

KERNEL(optimised_rescales) {
  __shared__ __align__(128) half a[64 * 16], b[8 * 16];
  fill(a, 64 * 16), fill(b, 8 * 16);
  __syncthreads();
  float d[4];
  START_PRODUCT(d, a, b);
  AWAIT_PRODUCTS(0);
  // Sums that only products have touched need no new fence.
  PRODUCT(d, a, b, 1);
  AWAIT_PRODUCTS(0);
  asm volatile("sub.f32 %0, %0, 32.0;" : "+f"(d[0]));  // race: optimised_rescales
  FENCE_IF(!bad, "wgmma.fence.sync.aligned");
  PRODUCT(d, a, b, 1);  // race: optimised_rescales
  AWAIT_PRODUCTS(0);
  out[threadIdx.x] = d[0];
}

KERNEL(optimised_reads_early) {
  __shared__ __align__(128) half a[64 * 16], b[8 * 16];
  fill(a, 64 * 16), fill(b, 8 * 16);
  __syncthreads();
  float first[4], second[4];
  START_PRODUCT(first, a, b);  // race: optimised_reads_early
  START_PRODUCT(second, a, b);
  if (!bad) AWAIT_PRODUCTS(1);
  out[threadIdx.x] = first[0];  // race: optimised_reads_early
  AWAIT_PRODUCTS(0);
}

KERNEL(descriptors_differ) {
  __shared__ __align__(128) half a[128 * 16], b[8 * 16];
  fill(a, 128 * 16), fill(b, 8 * 16);
  __syncthreads();
  float d[4];
  START_PRODUCT(d, a + bad * (threadIdx.x / 32) * 256, b);  // invalid-operand: descriptors_differ
  AWAIT_PRODUCTS(0);
  out[threadIdx.x] = d[0];
}

KERNEL(pointers_differ) {
  __shared__ __align__(128) half a[32 * 16];
  fill(a, 32 * 16);
  __syncthreads();
  Left left;
  load_matrix_sync(left, a + bad * (threadIdx.x % 2) * 256, 16);  // invalid-operand: pointers_differ
  if (threadIdx.x < 32) finish(left, ones, out);
}

KERNEL(unmasked_descriptor) {
  __shared__ __align__(128) half a[64 * 16], b[8 * 16];
  fill(a, 64 * 16), fill(b, 8 * 16);
  __syncthreads();
  float d[4];
  auto describe = [=](const half *tiles) { return ::describe(tiles) | (bad ? shared_address(tiles) >> 4 : 0); };
  START_PRODUCT(d, a, b);
  AWAIT_PRODUCTS(0);
  out[threadIdx.x] = d[0];
}

int main(int argc, char **argv) {
  bool bad = argv[2] == std::string("bad");
  half *ones, host[256];
  float *out, first = 0;
  for (half &one : host) one = 1.0f;
  cudaMalloc(&ones, sizeof host), cudaMalloc(&out, 256 * sizeof(float));
  cudaMemcpy(ones, host, sizeof host, cudaMemcpyHostToDevice);
  void *arguments[] = {&bad, &ones, &out};
  cudaLaunchKernel(dlsym(RTLD_DEFAULT, argv[1]), 1, argc > 3 ? atoi(argv[3]) : 128, arguments);
  cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
  printf("%g\n", first);
}
