// With -rdc=true this file is built twice and linked: once as the kernel, once as what it calls.
#ifdef CALLEE
__device__ int counter = 40;
static __device__ int step = 2;

__device__ int bump(int times) {
  return counter + step * times;
}
#else
extern __device__ int bump(int times);

__global__ void caller(int *out) {
  out[threadIdx.x] = bump(threadIdx.x + 1);
}

int main() {
  int *out;
  cudaMalloc(&out, 8);
  caller<<<1, 2>>>(out);
  return cudaDeviceSynchronize();
}
#endif
