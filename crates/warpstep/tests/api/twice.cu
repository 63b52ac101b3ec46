// The other unit of plugin.cu's separate compilation.
__device__ int base = 20;
__device__ int twice(int value) { return 2 * value; }
