// One bug in each kernel, on the line that ends with its name. The argument chooses the kernel.
#include <hip/hip_runtime.h>

#include <cstring>

__global__ void overrun(int *data, int n) {
  if (threadIdx.x == 104) data[threadIdx.x + 20 * n] = 1;  // overrun
}

__global__ void lds(int *data, int n) {
  __shared__ int tile[128];
  tile[threadIdx.x] = n;
  __syncthreads();
  data[threadIdx.x] = tile[threadIdx.x + n / 10];  // lds
}

__global__ void scratch(int *data, int n) {
  int own[80];
  for (int k = 0; k < 80; k++) own[k] = data[k];
  __syncthreads();
  data[threadIdx.x] = own[threadIdx.x == 40 ? n * 1000 : data[threadIdx.x]];  // scratch
}

__device__ int variable[100];
__global__ void global(int *data, int n) {
  if (threadIdx.x <= 10 * n) variable[threadIdx.x] = n;  // global
}

__attribute__((noinline)) __device__ int fill(int count, int which) {
  int own[80];
  for (int k = 0; k < count; k++) own[k] = k * which;
  return own[which];  // stack
}

__global__ void stack(int *data, int n) {
  int first = fill(8 * n, threadIdx.x % 80);
  data[threadIdx.x] = first + fill(n, threadIdx.x == 40 ? 20 : 1);
}

__global__ void one_store(int *data, int n) {
  if (threadIdx.x < 2) data[threadIdx.x / n] = threadIdx.x + 1;  // one_store
}

__global__ void two_waves(int *data, int n) {
  __shared__ int tile[128];
  if (threadIdx.x == 40) tile[threadIdx.x] = n;
  __builtin_amdgcn_sched_barrier(0);
  if (threadIdx.x == 104) data[0] = tile[4 * n];  // two_waves
}

__global__ void relaxed(int *data, int n) {
  if (threadIdx.x == 0) {
    while (!__hip_atomic_load(data + 64, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) && blockIdx.x) {}
    data[n]++;  // relaxed
    __hip_atomic_store(data + 64, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
  }
}

__global__ void unwaited(int *data, int n) {
  int value, *address = data + threadIdx.x;
#ifdef __GFX9__
  asm volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(address));
#else
  asm volatile("global_load_b32 %0, %1, off" : "=v"(value) : "v"(address));
#endif
  asm volatile("v_xor_b32 %0, 1, %0" : "+v"(value));  // unwaited
  *address = value;
}

__global__ void lacking(int *data, int n) {
  if (n == 10) asm volatile("s_rfe_b64 s[0:1]");  // lacking
}

int main(int argc, char **argv) {
  int *data;
  hipMalloc(&data, 128 * sizeof(int));
  hipMemset(data, 0, 128 * sizeof(int));
#define RUN(kernel, blocks) if (!strcmp(argv[1], #kernel)) kernel<<<blocks, 128>>>(data, 10)
  RUN(overrun, 1); RUN(lds, 1); RUN(scratch, 1); RUN(global, 1); RUN(stack, 1);
  RUN(one_store, 1); RUN(two_waves, 1); RUN(relaxed, 2); RUN(unwaited, 1); RUN(lacking, 1);
  hipDeviceSynchronize();
  hipFree(data);
}
