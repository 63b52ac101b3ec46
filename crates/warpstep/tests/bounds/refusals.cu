// Each call must give the status that its comment in cuda_runtime_api.h promises.
#include <cuda_occupancy.h>
#include <cstdio>

int wrong;
#define GIVES(status, ...) \
  if (cudaError_t got = (__VA_ARGS__); got != status) wrong++, printf("%s: %s\n", #__VA_ARGS__, cudaGetErrorName(got))
#define HOLDS(...) GIVES(cudaSuccess, (__VA_ARGS__) ? cudaSuccess : cudaErrorUnknown)

__global__ void nothing() {}
__global__ void say() { printf("%s", ""); }
__global__ void borrow() { free(malloc(8)); }
template <int N> __device__ void mix(double *p, int n) {
  double a[N];
  for (int i = 0; i < N; i++) a[i] = p[i * n];
  for (int k = 0; k < n; k++)
    for (int i = 0; i < N; i++) a[i] = a[i] * a[(i + 7) % N] + k;
  for (int i = 0; i < N; i++) p[i * n] = a[i];
}
extern "C" __global__ void hungry(double *p, int n) { if (n) mix<40>(p, n); }
__global__ void __launch_bounds__(1024) bounded(double *p, int n) { if (n) mix<40>(p, n); }

int main() {
  int *device, *managed, host[64] = {}, blocks;
  static char page[4096];
  void *pointer;
  unsigned flags;
  cudaStream_t stream;
  cudaMemPool_t pool;
  unsigned long long one = 1;
  cudaMalloc(&device, 256), cudaMallocManaged(&managed, 256), cudaStreamCreate(&stream);
  cudaDeviceGetDefaultMemPool(&pool, 0);

  nothing<<<1, 1>>>();
  GIVES(cudaSuccess, cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 2 << 20));
  say<<<1, 1>>>();
  GIVES(cudaErrorInvalidValue, cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 4 << 20));
  GIVES(cudaSuccess, cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
  borrow<<<1, 1>>>();
  GIVES(cudaErrorInvalidValue, cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));

  GIVES(cudaErrorInvalidPitchValue, cudaMemcpy2D(device, 16, host, 64, 64, 1, cudaMemcpyHostToDevice));
  GIVES(cudaErrorInvalidPitchValue, cudaMemcpy2DAsync(device, 64, host, 16, 64, 1, cudaMemcpyHostToDevice));
  GIVES(cudaErrorInvalidPitchValue, cudaMemcpy2D(device, 1ull << 32, host, 64, 64, 1, cudaMemcpyHostToDevice));
  GIVES(cudaSuccess, cudaMemcpy2D(device, 64, host, 64, 64, 1, cudaMemcpyHostToDevice));
  cudaMemcpy3DParms box = {};
  box.srcPtr = {host, 32, 32, 4}, box.dstPtr = {device, 32, 32, 4}, box.extent = {16, 2, 1}, box.kind = cudaMemcpyDefault;
  GIVES(cudaSuccess, (box.dstPos.x = 16, cudaMemcpy3D(&box)));
  GIVES(cudaErrorInvalidPitchValue, (box.dstPos.x = 20, cudaMemcpy3D(&box)));

  cudaDeviceGetAttribute(&blocks, cudaDevAttrHostRegisterReadOnlySupported, 0);
  GIVES((blocks ? cudaSuccess : cudaErrorNotSupported), cudaHostRegister(page, sizeof page, cudaHostRegisterReadOnly));
  GIVES(cudaErrorInvalidValue, cudaHostGetFlags(&flags, managed));
  GIVES(cudaErrorInvalidValue, cudaMallocManaged(&pointer, 0));
  GIVES(cudaErrorInvalidValue, cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachSingle));
  GIVES(cudaErrorInvalidValue, cudaStreamAttachMemAsync(stream, managed, 128, cudaMemAttachSingle));
  GIVES(cudaSuccess, cudaStreamAttachMemAsync(stream, managed, 256, cudaMemAttachSingle));
  GIVES(cudaSuccess, cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachGlobal));
  GIVES(cudaErrorInvalidValue, cudaMemAdvise(managed, 256, cudaMemAdviseSetAccessedBy, {cudaMemLocationTypeHostNuma, 0}));
  GIVES(cudaErrorInvalidValue, cudaGetDriverEntryPointByVersion("cuInit", &pointer, 99000, 0));
  GIVES(cudaErrorInvalidValue, cudaSetValidDevices(host, 64));
  GIVES(cudaErrorInvalidValue, cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &one));
  GIVES(cudaErrorInvalidValue, cudaMemPoolDestroy(pool));
  cudaMemPoolProps shared = {cudaMemAllocationTypePinned, cudaMemHandleTypePosixFileDescriptor, {cudaMemLocationTypeHost}};
  HOLDS(cudaMemPoolCreate(&pool, &shared) != cudaSuccess);
  HOLDS(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal) != cudaSuccess);
  cudaGetLastError();

  // NVIDIA's own calculator says what the registers allow.
  cudaFuncAttributes attributes;
  cudaDeviceProp properties;
  cudaFuncGetAttributes(&attributes, hungry), cudaGetDeviceProperties(&properties, 0);
  cudaOccDeviceProp limits(properties);
  cudaOccFuncAttributes needs(attributes);
  cudaOccDeviceState state;
  needs.maxThreadsPerBlock = 1024;
  for (int threads = 32; threads <= 1024; threads += 32) {
    cudaOccResult fit;
    cudaOccMaxActiveBlocksPerMultiprocessor(&fit, &limits, &needs, &state, threads, 0);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, hungry, threads, 0);
    HOLDS(blocks == fit.activeBlocksPerMultiprocessor && (blocks > 0) == (threads <= attributes.maxThreadsPerBlock));
    hungry<<<1, threads>>>(nullptr, 0);
    GIVES((blocks ? cudaSuccess : cudaErrorLaunchOutOfResources), cudaGetLastError());
  }
  bounded<<<1, 1024>>>(nullptr, 0);
  GIVES(cudaSuccess, cudaGetLastError());
  cudaDeviceReset();
  GIVES(cudaSuccess, cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
  printf("%d registers\n", attributes.numRegs);
  return wrong;
}
