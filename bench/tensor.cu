// A product of two square matrices of halves, by each family of tensor-core instructions, in GFLOP/s.
//
//   nvcc -O2 -gencode arch=compute_90a,code=compute_90a bench/tensor.cu -o tensor
//   warpstep run --arch sm_90 -- ./tensor [SIZE]
#include <cuda_fp16.h>
#include <mma.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

// A block of four warps computes 64 by 64 of the result, 64 terms at a time. A is by rows and B by columns.
constexpr int side = 64, threads = 128;

// Copies a square of a factor to where `place` puts each 8 halves.
template <class Place>
__device__ void stage(half *tile, const half *corner, int size, Place place) {
  for (int i = threadIdx.x; i < side * side / 8; i += threads) {
    *(uint4 *)(tile + place(i / 8, i % 8)) = *(const uint4 *)(corner + i / 8 * size + i % 8 * 8);
  }
}

template <class Place, class Multiply>
__device__ void each_square(const half *a, const half *b, int size, Place place, Multiply multiply) {
  __shared__ __align__(1024) half left[side * side], right[side * side];
  for (int k = 0; k < size; k += side) {
    stage(left, a + blockIdx.y * side * size + k, size, place);
    stage(right, b + blockIdx.x * side * size + k, size, place);
    asm volatile("fence.proxy.async;");
    __syncthreads();
    multiply(left, right);
    __syncthreads();
  }
}

__device__ int plain(int line, int part) { return line * side + part * 8; }
__device__ int swizzled(int line, int part) { return plain(line, part ^ line % 8); }
__device__ uint32_t address(const half *pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void store_tile(float *c, int size, int row, int column, const float *sums) {
  c += (blockIdx.y * side + row + threadIdx.x % 32 / 4) * size + blockIdx.x * side + column + threadIdx.x % 4 * 2;
  *(float2 *)c = {sums[0], sums[1]};
  *(float2 *)(c + 8 * size) = {sums[2], sums[3]};
}

__global__ void by_wmma(const half *a, const half *b, float *c, int size) {
  using namespace nvcuda::wmma;
  int row = threadIdx.x / 64 * 32, column = threadIdx.x / 32 % 2 * 32;
  fragment<accumulator, 16, 16, 16, float> sums[4];
  for (auto &sum : sums) fill_fragment(sum, 0.0f);
  each_square(a, b, size, plain, [&](const half *left, const half *right) {
    for (int k = 0; k < side; k += 16) {
      fragment<matrix_a, 16, 16, 16, half, row_major> rows[2];
      fragment<matrix_b, 16, 16, 16, half, col_major> columns[2];
      for (int i = 0; i < 2; i++) {
        load_matrix_sync(rows[i], left + (row + 16 * i) * side + k, side);
        load_matrix_sync(columns[i], right + (column + 16 * i) * side + k, side);
      }
      for (int i = 0; i < 4; i++) mma_sync(sums[i], rows[i / 2], columns[i % 2], sums[i]);
    }
  });
  c += (blockIdx.y * side + row) * size + blockIdx.x * side + column;
  for (int i = 0; i < 4; i++) store_matrix_sync(c + i / 2 * 16 * size + i % 2 * 16, sums[i], size, mem_row_major);
}

__device__ uint4 load_tiles(const half *line) {
  uint4 tiles;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(tiles.x), "=r"(tiles.y), "=r"(tiles.z), "=r"(tiles.w)
               : "r"(address(line)));
  return tiles;
}

#define FOUR(d) "+f"((d)[0]), "+f"((d)[1]), "+f"((d)[2]), "+f"((d)[3])

__global__ void by_mma(const half *a, const half *b, float *c, int size) {
  int row = threadIdx.x / 64 * 32, column = threadIdx.x / 32 % 2 * 32, lane = threadIdx.x % 32;
  float sums[8][4] = {};
  each_square(a, b, size, swizzled, [&](const half *left, const half *right) {
    for (int k = 0; k < side / 8; k += 2) {
      uint4 rows[2], columns[2];
      for (int i = 0; i < 2; i++) {
        rows[i] = load_tiles(left + swizzled(row + 16 * i + lane % 16, k + lane / 16));
        columns[i] = load_tiles(right + swizzled(column + 16 * i + lane % 16, k + lane / 16));
      }
      for (int i = 0; i < 8; i++) {
        uint4 x = rows[i / 4], y = columns[i % 4 / 2];
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : FOUR(sums[i])
            : "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w), "r"(i % 2 ? y.y : y.x), "r"(i % 2 ? y.w : y.z));
      }
    }
  });
  for (int i = 0; i < 8; i++) store_tile(c, size, row + i / 4 * 16, column + i % 4 * 8, sums[i]);
}

__global__ void by_wgmma(const half *a, const half *b, float *c, int size) {
  float sums[8][4] = {};
  // Lines of 128 bytes, swizzled, with 1,024 bytes to the next eight.
  auto describe = [](const half *start) { return (address(start) & 0x3ffff) >> 4 | 64ull << 32 | 1ull << 62; };
  each_square(a, b, size, swizzled, [&](const half *left, const half *right) {
    asm volatile("wgmma.fence.sync.aligned;");
    for (int k = 0; k < side; k += 16) {
      asm volatile(
          "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
          "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, %32, %33, 1, 1, 1, 0, 0;"
          : FOUR(sums[0]), FOUR(sums[1]), FOUR(sums[2]), FOUR(sums[3]), FOUR(sums[4]), FOUR(sums[5]), FOUR(sums[6]),
            FOUR(sums[7])
          : "l"(describe(left + k)), "l"(describe(right + k)));
    }
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  });
  for (int i = 0; i < 8; i++) store_tile(c, size, threadIdx.x / 32 * 16, 8 * i, sums[i]);
}

int main(int argc, char **argv) {
  int size = argc > 1 ? atoi(argv[1]) : 1024;
  if (size <= 0 || size % side) return fprintf(stderr, "the size must be a multiple of %d\n", side), 2;
  std::vector<half> factors(2 * size * size);
  for (half &value : factors) value = float(rand() % 7 - 3);
  std::vector<float> result(size * size);
  half *a;
  float *c;
  cudaMalloc(&a, factors.size() * sizeof(half)), cudaMalloc(&c, result.size() * sizeof(float));
  cudaMemcpy(a, factors.data(), factors.size() * sizeof(half), cudaMemcpyHostToDevice);
  for (auto [name, kernel] : {std::pair{"wmma", by_wmma}, {"mma", by_mma}, {"wgmma", by_wgmma}}) {
    double best = 1e9;
    cudaMemset(c, 0, result.size() * sizeof(float));
    for (int round = 0; round < 5; round++) {
      auto start = std::chrono::steady_clock::now();
      kernel<<<dim3(size / side, size / side), threads>>>(a, a + size * size, c, size);
      if (cudaDeviceSynchronize()) return 1;
      best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    cudaMemcpy(result.data(), c, result.size() * sizeof(float), cudaMemcpyDeviceToHost);
    for (int at = 0; at < size * size; at += 37) {
      float wanted = 0;
      for (int k = 0; k < size; k++)
        wanted += float(factors[at / size * size + k]) * float(factors[(size + at % size) * size + k]);
      if (result[at] != wanted) return printf("%s: element %d is %g, not %g\n", name, at, result[at], wanted), 1;
    }
    printf("%s %.1f\n", name, 2e-9 * size * size * size / best);
  }
}
