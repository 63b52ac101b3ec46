// Reaches something that warpstep can't run, but only if the argument names it.
#include <cstring>

__global__ void query(bool reaches, unsigned long long handle, unsigned *out) {
  if (reaches) asm volatile("suq.width.b32 %0, [%1];" : "=r"(*out) : "l"(handle));
}

__device__ int first(int n, ...) { return n; }

__global__ void point_at_variadic(int (**out)(int, ...)) { *out = first; }

int main(int argc, char **argv) {
  const char *wanted = argc > 1 ? argv[1] : "";
  void *out;
  cudaMalloc(&out, 8);
  query<<<1, 1>>>(!strcmp(wanted, "surface"), 0, (unsigned *)out);
  if (!strcmp(wanted, "variadic")) point_at_variadic<<<1, 1>>>((int (**)(int, ...))out);
  return cudaDeviceSynchronize() != cudaSuccess;
}
