// A code object for runtime.hip to load.
#include <hip/hip_runtime.h>

__device__ int base = 40;

extern "C" __global__ void fill(int *values, int amount) { values[blockIdx.x * blockDim.x + threadIdx.x] = base + amount; }
