#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "kernels.cuh"

SCENARIO(properties) {
  struct { cudaDeviceProp p; char after; } guarded;
  memset(&guarded, 0x55, sizeof guarded);
  cudaDeviceProp &p = guarded.p;
  OK(cudaGetDeviceProperties(&p, 0));
  EXPECT(guarded.after == 0x55 && p.reserved[sizeof p.reserved / sizeof(int) - 1] == 0);
  // The programming guide's table for compute capability 8.0.
  EXPECT(p.major == 8 && p.minor == 0 && p.warpSize == 32 && p.maxThreadsDim[2] == 64);
  EXPECT(p.sharedMemPerBlock == 48 << 10 && p.sharedMemPerBlockOptin == 163 << 10);
#define SAME(field, attribute) do { int value; \
  OK(cudaDeviceGetAttribute(&value, cudaDevAttr##attribute, 0)); EXPECT(value && p.field == value); } while (0)
  SAME(regsPerBlock, MaxRegistersPerBlock); SAME(memPitch, MaxPitch); SAME(maxThreadsPerBlock, MaxThreadsPerBlock);
  SAME(maxGridSize[0], MaxGridDimX); SAME(maxGridSize[2], MaxGridDimZ); SAME(totalConstMem, TotalConstantMemory);
  SAME(texturePitchAlignment, TexturePitchAlignment); SAME(multiProcessorCount, MultiProcessorCount);
  SAME(canMapHostMemory, CanMapHostMemory); SAME(surfaceAlignment, SurfaceAlignment); SAME(pciBusID, PciBusId);
  SAME(asyncEngineCount, AsyncEngineCount); SAME(memoryBusWidth, GlobalMemoryBusWidth); SAME(l2CacheSize, L2CacheSize);
  SAME(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor); SAME(managedMemory, ManagedMemory);
  SAME(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor); SAME(cooperativeLaunch, CooperativeLaunch);
  SAME(concurrentManagedAccess, ConcurrentManagedAccess); SAME(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor);
  SAME(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock); SAME(memoryPoolsSupported, MemoryPoolsSupported);
  SAME(hostRegisterSupported, HostRegisterSupported); SAME(deviceNumaId, NumaId);
  EXPECT(!p.pageableMemoryAccess && !p.clusterLaunch && !p.integrated);

  int count, version, device = 1;
  char bus[32];
  size_t free, total;
  OK(cudaGetDeviceCount(&count));
  OK(cudaRuntimeGetVersion(&version));
  OK(cudaMemGetInfo(&free, &total));
  OK(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
  OK(cudaDeviceGetByPCIBusId(&device, bus));
  EXPECT(count == 1 && device == 0 && version / 1000 == CUDART_VERSION / 1000 && total == p.totalGlobalMem);
  GIVES(cudaErrorInvalidDevice, cudaSetDevice(1));
  GIVES(cudaErrorInvalidValue, cudaDeviceGetAttribute(&count, (cudaDeviceAttr)100000, 0));
}

SCENARIO(last_error) {
  void *huge;
  GIVES(cudaErrorMemoryAllocation, cudaMalloc(&huge, size_t(1) << 50));
  GIVES(cudaErrorMemoryAllocation, cudaMallocManaged(&huge, SIZE_MAX));
  OK(cudaDeviceSynchronize());
  std::thread([] { OK(cudaGetLastError()); }).join();
  GIVES(cudaErrorMemoryAllocation, cudaPeekAtLastError());
  GIVES(cudaErrorMemoryAllocation, cudaGetLastError());
  OK(cudaGetLastError());
  GIVES(cudaErrorInvalidValue, cudaMalloc(nullptr, 4));
#define NAMED(error) EXPECT(!strcmp(cudaGetErrorName(error), #error) && *cudaGetErrorString(error))
  NAMED(cudaSuccess); NAMED(cudaErrorIllegalAddress); NAMED(cudaErrorInvalidTexture); NAMED(cudaErrorUnknown);
  EXPECT(!strcmp(cudaGetErrorString((cudaError_t)777), "unrecognized error code"));
}

__global__ void try_malloc(int *worked, size_t size) {
  void *block = malloc(size);
  *worked = block != nullptr;
  free(block);
}

SCENARIO(limits) {
  size_t size;
  OK(cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize));
  EXPECT(size == 8 << 20);
  OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
  int *worked = pinned(2);
  try_malloc<<<1, 1>>>(worked, 32 << 20);
  try_malloc<<<1, 1>>>(worked + 1, 128 << 20);
  OK(cudaDeviceSynchronize());
  EXPECT(worked[0] && !worked[1]);
  GIVES(cudaErrorUnsupportedLimit, cudaDeviceGetLimit(&size, (cudaLimit)99));
}

__device__ int counter = 7;
__managed__ int tally = 40;
__global__ void bump() { counter++, tally++; }

SCENARIO(reset) {
  size_t before, after, total;
  int value;
  bump<<<1, 1>>>();
  OK(cudaMemGetInfo(&before, &total));
  upload(Ints(1 << 18));
  cudaStream_t stream = new_stream();
  OK(cudaDeviceReset());
  GIVES(cudaErrorInvalidResourceHandle, cudaStreamSynchronize(stream));
  bump<<<1, 1>>>();
  OK(cudaMemcpyFromSymbol(&value, counter, sizeof value));
  OK(cudaMemGetInfo(&after, &total));
  EXPECT(value == 8 && tally == 41 && after == before);
}

// Driver calls through the runtime, on the runtime's context.
SCENARIO(driver_beside_runtime) {
  auto find = [](const char *name) {
    void *function;
    OK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
    EXPECT(function);
    return function;
  };
#define DRIVER(name) ((decltype(&name))find(#name))
  int *data = upload(counting(4));
  CUcontext current, primary;
  OK(DRIVER(cuCtxGetCurrent)(&current));
  OK(DRIVER(cuDevicePrimaryCtxRetain)(&primary, 0));
  EXPECT(current == primary);
  cudaFunction_t function;
  OK(cudaGetFuncBySymbol(&function, (void *)add));
  int amount = 3;
  void *parameters[] = {&data, &amount};
  OK(DRIVER(cuLaunchKernel)(function, 1, 1, 1, 4, 1, 1, 0, nullptr, parameters, nullptr));
  OK(DRIVER(cuDevicePrimaryCtxRelease)(0));
  EXPECT(download(data, 4) == counting(4, 3));
}

SCENARIO(threads) {
  std::vector<std::thread> threads;
  for (int number = 0; number < 32; number++) {
    threads.emplace_back([number] {
      for (int round = 0; round < 5; round++) {
        int *data = upload(counting(64, number));
        add<<<2, 32, 0, cudaStreamPerThread>>>(data, round);
        EXPECT(download(data, 64) == counting(64, number + round));
        OK(cudaFree(data));
      }
    });
  }
  for (auto &thread : threads) thread.join();
}

SCENARIO(fork) {
  int *data = upload(counting(4)), *shared = pinned(1);
  int on_stack[4] = {};
  OK(cudaHostRegister(on_stack, sizeof on_stack, 0));
  int status;
  if (fork() == 0) {
    on_stack[0] = 100;
    int *own = pinned(4);
    add<<<1, 4>>>(own, 9);
    OK(cudaDeviceSynchronize());
    exit(own[3]);
  }
  wait(&status);
  EXPECT(WIFEXITED(status) && WEXITSTATUS(status) == 9);
  add<<<1, 4>>>(on_stack, 2);
  EXPECT(download(data, 4) == counting(4) && on_stack[0] == 2 && *shared == 0);
  OK(cudaHostUnregister(on_stack));
  OK(system(("/proc/" + std::to_string(getpid()) + "/exe limits").c_str()));
}
