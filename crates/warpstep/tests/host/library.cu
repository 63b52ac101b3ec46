// Loaded while the program runs, with host code and a kernel.
__global__ void plugged(int seed) {
  volatile int doubled = 2 * seed;
  doubled = doubled + 1;
}

extern "C" void plug_in(int seed) {
  plugged<<<1, 1>>>(seed);
  cudaDeviceSynchronize();
}
