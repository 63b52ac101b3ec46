// Reaches something that warpstep can't run, but only if the argument names it.
#include <cstring>

__global__ void multiply(bool reaches, unsigned *out) {
  if (!reaches) return;
  asm volatile("mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%0,%1}, {%0,%1}, {%0,%1}, %0, 0;"
               : "+r"(out[0]), "+r"(out[1]));
}

__device__ int first(int n, ...) { return n; }

__global__ void point_at_variadic(int (**out)(int, ...)) { *out = first; }

int main(int argc, char **argv) {
  const char *wanted = argc > 1 ? argv[1] : "";
  void *out;
  cudaMalloc(&out, 8);
  multiply<<<1, 32>>>(!strcmp(wanted, "sparse"), (unsigned *)out);
  if (!strcmp(wanted, "variadic")) point_at_variadic<<<1, 1>>>((int (**)(int, ...))out);
  return cudaDeviceSynchronize() != cudaSuccess;
}
