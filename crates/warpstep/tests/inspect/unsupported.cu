// `frobnicate` is no instruction, so only its PTX can be built. The other kernel runs.
static __device__ __forceinline__ int frobnicate(int value) {
    asm volatile("frobnicate.b32 %0, %0;" : "+r"(value));
    return value;
}

__global__ void odd(int* data) {
    data[0] = frobnicate(data[0]);
    data[1] = frobnicate(data[1]);
}

__global__ void plain(int* data) { data[0] += 1; }
