#include <cuda_occupancy.h>

#include "kernels.cuh"

struct Mixed { char small; double large; short last; };
__global__ void mix(char first, Mixed mixed, double *sum) { *sum = first + mixed.small + mixed.large + mixed.last; }
__global__ __launch_bounds__(128) void bounded() {}
__global__ void reverse(int *data, int far) {
  __shared__ int near[256];
  extern __shared__ int dynamic[];
  near[threadIdx.x] = data[threadIdx.x];
  dynamic[far + threadIdx.x] = threadIdx.x;
  __syncthreads();
  data[threadIdx.x] = near[dynamic[far + blockDim.x - 1 - threadIdx.x]];
}

SCENARIO(arguments) {
  double *sum = (double *)pinned(2);
  mix<<<1, 1>>>(1, {2, 0.5, 400}, sum);
  OK(cudaDeviceSynchronize());
  EXPECT(*sum == 403.5);
  size_t offset, size;
  OK(cudaFuncGetParamInfo((void *)mix, 1, &offset, &size));
  EXPECT(offset == alignof(Mixed) && size == sizeof(Mixed));
}

SCENARIO(bad_launches) {
  int *data = upload(Ints(1));
#define REFUSED(error, kernel, ...) kernel<<<__VA_ARGS__>>>(data, 1); GIVES(error, cudaGetLastError())
  REFUSED(cudaErrorInvalidConfiguration, add, 1, 1025);
  REFUSED(cudaErrorInvalidConfiguration, add, 0, 1);
  REFUSED(cudaErrorInvalidConfiguration, add, 1, dim3(32, 32, 2));
  REFUSED(cudaErrorInvalidConfiguration, add, dim3(1, 65536), 1);
  REFUSED(cudaErrorInvalidValue, add, 1, 1, 49 << 10);
  REFUSED(cudaErrorInvalidResourceHandle, add, 1, 1, 0, (cudaStream_t)data);
  bounded<<<1, 129>>>();
  EXPECT(cudaGetLastError() != cudaSuccess);
  GIVES(cudaErrorInvalidDeviceFunction, cudaLaunchKernel((void *)puts, 1, 1, nullptr, 0, nullptr));
  EXPECT(download(data, 1) == Ints{0});
}

SCENARIO(large_shared_memory) {
  struct { cudaFuncAttributes a; char after; } guarded;
  memset(&guarded, 0x55, sizeof guarded);
  cudaFuncAttributes &a = guarded.a;
  OK(cudaFuncGetAttributes(&a, reverse));
  EXPECT(a.sharedSizeBytes == 1024 && a.maxDynamicSharedSizeBytes == 47 << 10 && a.maxThreadsPerBlock == 1024);
  EXPECT(a.ptxVersion == 75 && a.preferredShmemCarveout == -1 && guarded.after == 0x55);
  GIVES(cudaErrorInvalidValue, cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 163 << 10));
  OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 162 << 10));
  int *data = upload(counting(3));
  reverse<<<1, 3, 162 << 10>>>(data, (162 << 10) / 4 - 3);
  EXPECT(download(data, 3) == Ints{2, 1, 0});
}

// NVIDIA's own calculator is the peer.
SCENARIO(occupancy) {
  cudaDeviceProp properties;
  cudaFuncAttributes attributes;
  OK(cudaGetDeviceProperties(&properties, 0));
  OK(cudaFuncGetAttributes(&attributes, reverse));
  cudaOccDeviceProp device(properties);
  cudaOccFuncAttributes kernel(attributes);
  cudaOccDeviceState state;
  for (int threads : {1, 33, 96, 256, 1000}) {
    for (size_t shared : {0, 100, 5000, 20000, 47 << 10, 48 << 10}) {
      cudaOccResult expected;
      int blocks;
      OK(cudaOccMaxActiveBlocksPerMultiprocessor(&expected, &device, &kernel, &state, threads, shared));
      OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse, threads, shared));
      GIVES(expected.activeBlocksPerMultiprocessor, blocks);
    }
  }
  int grid, block;
  OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, bounded));
  EXPECT(block == 128 && grid == 16 * properties.multiProcessorCount);
}

// The grid barrier's workspace is only there in a cooperative launch.
__global__ void has_workspace(int *answer) {
  unsigned high, low;
  asm("mov.u32 %0, %%envreg1;\n\tmov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
  *answer = (high | low) != 0;
}

SCENARIO(cooperative) {
  int *answer = pinned(1);
  void *parameters[] = {&answer};
  OK(cudaLaunchCooperativeKernel((void *)has_workspace, 1, 1, parameters));
  EXPECT(cudaDeviceSynchronize() == cudaSuccess && *answer);
  GIVES(cudaErrorCooperativeLaunchTooLarge, cudaLaunchCooperativeKernel((void *)has_workspace, 1 << 20, 32, parameters));
  cudaLaunchAttribute attributes[2] = {};
  attributes[0].id = cudaLaunchAttributePriority;
  attributes[1].id = cudaLaunchAttributeCooperative;
  cudaLaunchConfig_t config = {1, 1, 0, new_stream(), attributes, 2};
  for (int cooperative : {0, 1}) {
    attributes[1].val.cooperative = cooperative;
    OK(cudaLaunchKernelEx(&config, has_workspace, answer));
    EXPECT(cudaDeviceSynchronize() == cudaSuccess && *answer == cooperative);
  }
}
