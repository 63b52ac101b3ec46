// Needs no CUDA headers.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))

struct Shape {
    __device__ virtual int sides() const { return 3; }
};

__device__ const char* names[] = {"one", "two"};

__global__ void count(const Shape* shape, int* out) {
    __shared__ int seen[8];
    int lane = __nvvm_read_ptx_sreg_tid_x();
    seen[lane] = shape->sides() + Shape().sides() + names[lane][0];
    __syncthreads();
    out[lane] = seen[7 - lane];
}
