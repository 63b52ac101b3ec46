// One bug for each tool, code for coverage, and ways to end badly. The arguments choose what runs.
#include <cstdio>
#include <cstdlib>
#include <cstring>

struct script {};

template <class Markup> __global__ void overrun(int *out) {
  out[threadIdx.x + 1] = 1;  // overrun: </pre><script>document.title = "a" + "ttacked"</script>
}

__global__ void racy(int *out) {
  __shared__ int cells[96];
  if (blockIdx.x == 2 && threadIdx.x == 5) cells[threadIdx.x] = 7;
  if (blockIdx.x == 2 && threadIdx.x == 70) out[0] = cells[5];  // race
}

__global__ void unset(const int *in, int *out) {
  if (in[0] > 0) out[0] = 1;
}

__global__ void masked() {
  __syncwarp(1);
}

__device__ int twice(int value) {
  return 2 * value;  // callee
}

__global__ void choose(int *out, int limit) {
  int i = threadIdx.x;  // all
  if (i < limit) {      // fork
    out[i] = twice(i);  // some
  }
  if (limit > 1000) {  // one way
    out[i] = -1;       // none
  }
}

__global__ void idle(int *out) {
  if (out[0]) out[1] = 1;  // never launched
}

__global__ void endless(unsigned long long *out, unsigned long long rounds) {
  unsigned long long value = 1;
  while (rounds--) value = value * 6364136223846793005 + 1;
  out[blockIdx.x] = value;
}

int main(int argc, char **argv) {
  int *set, *fresh;
  cudaMalloc(&set, 32 * sizeof(int));
  cudaMalloc(&fresh, 32 * sizeof(int));
  cudaMemset(set, 0, 32 * sizeof(int));
  for (int at = 1; at < argc; at++) {
    auto is = [&](const char *word) { return !strcmp(argv[at], word); };
    if (is("overrun")) overrun<script><<<1, 32>>>(set);
    if (is("race")) racy<<<4, 96>>>(set);
    if (is("unset")) unset<<<1, 1>>>(fresh, set);
    if (is("mask")) masked<<<1, 2>>>();
    if (is("free")) cudaFree(set + 1);
    if (is("choose")) choose<<<1, 32>>>(set, 5);
    if (is("crash")) abort();
    if (is("endless")) {
      puts("started");
      fflush(stdout);
      endless<<<3, 1>>>((unsigned long long *)set, ~0ull);
    }
    cudaDeviceSynchronize();
  }
}
