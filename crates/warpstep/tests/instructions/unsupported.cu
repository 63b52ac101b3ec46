// Reaches an instruction that warpstep can't run, but only if given an argument.
__global__ void query(bool reaches, unsigned long long handle, unsigned *out) {
  if (reaches) asm volatile("suq.width.b32 %0, [%1];" : "=r"(*out) : "l"(handle));
}

int main(int argc, char **) {
  unsigned *out;
  cudaMalloc(&out, sizeof *out);
  query<<<1, 1>>>(argc > 1, 0, out);
  return cudaDeviceSynchronize() != cudaSuccess;
}
