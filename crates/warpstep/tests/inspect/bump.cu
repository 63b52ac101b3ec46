// The second unit of `library.cu` under -rdc=true.
__device__ int bump(int value) { return value + 1; }
