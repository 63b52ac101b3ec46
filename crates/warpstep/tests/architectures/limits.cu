// Prints which PTX runs, and the limits that depend on the architecture.
#include <cstdio>

__global__ void which() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  printf("%da ", __CUDA_ARCH__);
#elif defined(__CUDA_ARCH__)
  printf("%d ", __CUDA_ARCH__);
#endif
}

__global__ void touch_last(int bytes) {
  extern __shared__ volatile char space[];
  space[bytes - 1] = 1;
}

int main() {
  which<<<1, 1>>>();
  if (cudaDeviceSynchronize()) return 1;
  cudaDeviceProp device;
  cudaGetDeviceProperties(&device, 0);
  int most = device.sharedMemPerBlockOptin, blocks;
  if (!cudaFuncSetAttribute(touch_last, cudaFuncAttributeMaxDynamicSharedMemorySize, most + 1)) return 2;
  cudaGetLastError();
  if (cudaFuncSetAttribute(touch_last, cudaFuncAttributeMaxDynamicSharedMemorySize, most)) return 3;
  touch_last<<<1, 1, most>>>(most);
  if (cudaGetLastError() || cudaDeviceSynchronize()) return 4;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, touch_last, 128, 0);
  printf("%d.%d %d KiB %d blocks clusters %d\n", device.major, device.minor, most >> 10, blocks, device.clusterLaunch);
}
