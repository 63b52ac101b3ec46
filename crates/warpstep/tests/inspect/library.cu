// Something in every memory space, for `inspect` to list.
#include <cstdio>

struct Pair {
    double weight;
    int index;
};

__device__ int table[4] = {1, 2, 3, 4};
__device__ int* cursor = &table[1];
__constant__ float scale[3];
__managed__ long total;

#ifdef __CUDACC_RDC__
__device__ int bump(int value);
#else
__device__ __noinline__ int bump(int value) { return value + 1; }
#endif

namespace maths {
__global__ void __launch_bounds__(128) gather(char tag, float* out, Pair pair, short count) {
    __shared__ float tile[32];
    extern __shared__ int spill[];
    tile[threadIdx.x] = scale[count] * bump(*cursor);
    spill[threadIdx.x] = tag;
    __syncthreads();
    out[threadIdx.x] = tile[pair.index] + spill[count] + total;
}
}

extern "C" __global__ void greet() { printf("hello {\"}\n"); }

int main() { greet<<<1, 1>>>(); }
