// One kernel: a library's `answer`, or with a `main` a program. With -rdc=true, `twice` is in twice.cu.
#include <cstdio>

#ifdef __CUDACC_RDC__
extern __device__ int twice(int value);
extern __device__ int base;
#else
__device__ int twice(int value) { return 2 * value; }
__device__ int base = 20;
#endif

__global__ void compute(int *result, int more) { *result = twice(base + more); }

extern "C" int answer(int *result) {
  int *on_device;
  cudaMalloc(&on_device, sizeof(int));
  compute<<<1, 1>>>(on_device, 1);
  cudaMemcpy(result, on_device, sizeof(int), cudaMemcpyDeviceToHost);
  return cudaGetLastError();
}

int main() {
  int result = 0, status = answer(&result);
  printf("%d %d\n", status, result);
}
