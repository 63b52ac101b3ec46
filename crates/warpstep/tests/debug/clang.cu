// Built by clang, without the toolkit's headers, and loaded at run time by `loader.cu`.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))

struct Cell { float weight; unsigned kind : 3; int charge : 5; };
namespace tables { __constant__ int primes[4] = {2, 3, 5, 7}; }

__device__ inline __attribute__((always_inline)) int triple(int v) {
  int product = v * 3;
  return product + 1;
}

__device__ Cell heavier(Cell cell, int by) {
  cell.weight += by;
  return cell;
}

extern "C" __global__ void loaded(int *out, Cell cell) {
  __shared__ _Float16 tile[4];
  int i = __nvvm_read_ptx_sreg_tid_x();
  tile[i] = i + 0.5f;
  Cell result = heavier(cell, i);
  for (int k = 0; k < 2; k++)
    out[i] += triple(i + k) + tables::primes[k] + result.weight + tile[i];
}
