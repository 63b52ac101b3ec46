// A correct program that uses each part of HIP's runtime. Its argument is module.hip's code object.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <numeric>
#include <vector>

#define EXPECT(condition) (void)((condition) || printf("line %d: %s\n", __LINE__, #condition))
#define GIVES(call, code) EXPECT((call) == (code))
#define OK(call) GIVES(call, hipSuccess)

extern "C" __device__ void __ockl_grid_sync();

constexpr int N = 200;

__device__ int counter = 3;
__device__ int *to_counter = &counter;
__constant__ int steps[4] = {1, 2, 3, 4};
__managed__ int first = 7, second[2] = {8, 9};

__global__ void add(int *values, int amount) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < N) values[i] += amount;
}

__global__ void use_variables() {
  *to_counter += steps[2];
  first += second[1];
}

__global__ void __launch_bounds__(128) tell_shape(unsigned *out) {
  extern __shared__ unsigned late[];
  bool is_last = threadIdx.z == blockDim.z - 1 && blockIdx.y == gridDim.y - 1;
  if (!is_last) return;
  late[16383] = warpSize;
  __threadfence_block();
  unsigned all[] = {gridDim.x, gridDim.y, blockDim.z, threadIdx.z, ((volatile unsigned *)late)[16383]};
  for (int i = 0; i < 5; i++) out[i] = all[i];
}

__global__ void mirror(int *values, int *result) {
  values[blockIdx.x] = blockIdx.x + 1;
  // Without optimisation this device library has a branch that only older GPUs can be built for.
#ifdef __OPTIMIZE__
  __ockl_grid_sync();
  result[blockIdx.x] = values[gridDim.x - 1 - blockIdx.x];
#else
  result[gridDim.x - 1 - blockIdx.x] = values[blockIdx.x];
#endif
}

__global__ void use_heap(int *out) {
  // More than CUDA's heap has by default.
  constexpr int words = 3 << 20;
  auto block = (volatile int *)malloc(words * sizeof(int));
  block[words - 1] = 5;
  *out = block[words - 1];
  free((void *)block);
}

__global__ void print(const char *word) {
  if (threadIdx.x % 33 == 0) printf("thread %u of %s: %5.2f %lld\n", threadIdx.x, word, threadIdx.x / 4.0, -1LL << 40);
  if (threadIdx.x == 69) {
    int count = printf("[%s] [%.2s] %c %*d %d %d %d %d %d %d, and a format that is longer than any one packet\n", "", word,
                       'x', 3, 1, 2, 3, 4, 5, 6, 7);
    printf("%d\n", count);
  }
}

static std::vector<int> read(const int *values, int count = N) {
  std::vector<int> copy(count);
  OK(hipMemcpy(copy.data(), values, count * sizeof(int), hipMemcpyDeviceToHost));
  return copy;
}

static bool all_are(const int *values, int wanted) { return read(values) == std::vector<int>(N, wanted); }

static void devices() {
  hipDeviceProp_t properties;
  int count = 0, wave = 0, shared = 0, processors = 0;
  OK(hipGetDeviceCount(&count));
  OK(hipGetDeviceProperties(&properties, 0));
  OK(hipDeviceGetAttribute(&wave, hipDeviceAttributeWarpSize, 0));
  OK(hipDeviceGetAttribute(&shared, hipDeviceAttributeMaxSharedMemoryPerBlock, 0));
  OK(hipDeviceGetAttribute(&processors, hipDeviceAttributeMultiprocessorCount, 0));
  EXPECT(count == 1 && wave == properties.warpSize && processors == properties.multiProcessorCount);
  EXPECT(shared == 65536 && properties.sharedMemPerBlock == 65536 && properties.maxThreadsDim[2] == 1024);
  EXPECT(properties.cooperativeLaunch && properties.managedMemory && properties.memoryPoolsSupported);
  EXPECT(properties.arch.hasDoubles && properties.arch.has3dGrid && !properties.arch.hasDynamicParallelism);
  printf("%s %d.%d, waves of %d\n", properties.gcnArchName, properties.major, properties.minor, wave);
  EXPECT(!strcmp(hipGetErrorName(hipErrorOutOfMemory), "hipErrorOutOfMemory"));
  EXPECT(!strcmp(hipGetErrorString(hipSuccess), "no error"));
}

static void memory(int *values, hipStream_t stream) {
  int *pinned, *managed, *pooled, ordinary[N];
  OK(hipHostMalloc(&pinned, sizeof ordinary, hipHostMallocNonCoherent));
  OK(hipMallocManaged(&managed, sizeof ordinary));
  OK(hipMemAdvise(managed, sizeof ordinary, hipMemAdviseSetCoarseGrain, 0));
  OK(hipMemPrefetchAsync(managed, sizeof ordinary, 0, stream));
  std::iota(ordinary, ordinary + N, 0);
  // These copies are over when they return, though the stream waits for no other.
  OK(hipMemcpy(values, ordinary, sizeof ordinary, hipMemcpyHostToDevice));
  add<<<4, 64, 0, stream>>>(values, 1);
  OK(hipMemcpyAsync(ordinary, values, sizeof ordinary, hipMemcpyDeviceToHost, stream));
  OK(hipMemcpyWithStream(pinned, values, sizeof ordinary, hipMemcpyDeviceToHost, stream));
  EXPECT(ordinary[N - 1] == N && pinned[N - 1] == N);

  OK(hipMallocAsync(&pooled, sizeof ordinary, stream));
  OK(hipMemsetD32Async(pooled, 6, N, stream));
  OK(hipMemcpyAsync(managed, pooled, sizeof ordinary, hipMemcpyDeviceToDeviceNoCU, stream));
  OK(hipFreeAsync(pooled, stream));
  OK(hipStreamSynchronize(stream));
  EXPECT(managed[N - 1] == 6);

  std::pair<void *, hipMemoryType> kinds[] = {{values, hipMemoryTypeDevice}, {pinned, hipMemoryTypeHost},
                                              {managed, hipMemoryTypeManaged}, {ordinary, hipMemoryTypeUnregistered}};
  for (auto [pointer, kind] : kinds) {
    hipPointerAttribute_t found;
    OK(hipPointerGetAttributes(&found, pointer));
    EXPECT(found.type == kind && found.isManaged == (pointer == managed));
  }
  OK(hipHostFree(pinned));
  OK(hipFree(managed));
}

static void variables() {
  int value = 30;
  EXPECT(first == 7 && second[0] == 8);
  second[1] = 100;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(steps), &value, sizeof value, 2 * sizeof value));
  use_variables<<<1, 1>>>();
  OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(counter), sizeof value));
  EXPECT(value == 33 && first == 107);
}

static void launches(int *values, hipStream_t stream) {
  int wave = 0, blocks = 0, grid = 0, block = 0;
  OK(hipDeviceGetAttribute(&wave, hipDeviceAttributeWarpSize, 0));
  hipLaunchKernelGGL(tell_shape, dim3(1, 3), dim3(1, 1, 100), 65536, 0, (unsigned *)values);
  EXPECT(read(values, 5) == std::vector<int>({1, 3, 100, 99, wave}));
  hipFuncAttributes attributes;
  OK(hipFuncGetAttributes(&attributes, (const void *)tell_shape));
  EXPECT(attributes.maxThreadsPerBlock == 128 && attributes.numRegs > 0 && attributes.sharedSizeBytes == 0);
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, tell_shape, 64, 32768));
  OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, tell_shape));
  EXPECT(blocks == 2 && block == 128 && grid > 0);

  int *result = values + 8;
  void *arguments[] = {&values, &result};
  OK(hipLaunchCooperativeKernel(mirror, 3, 1, arguments, 0, nullptr));
  EXPECT(read(result, 3) == std::vector<int>({3, 2, 1}));
  use_heap<<<1, 1>>>(values);
  EXPECT(read(values, 1)[0] == 5);

  hipEvent_t start, stop;
  float milliseconds = -1;
  OK(hipEventCreate(&start));
  OK(hipEventCreateWithFlags(&stop, hipEventReleaseToDevice));
  OK(hipMemsetAsync(values, 0, N * sizeof(int), stream));
  int amount = 2;
  arguments[1] = &amount;
  OK(hipExtLaunchKernel((const void *)add, 4, 64, arguments, 0, stream, start, stop, 0));
  OK(hipStreamWaitEvent(nullptr, stop, 0));
  EXPECT(all_are(values, 2));
  OK(hipEventElapsedTime(&milliseconds, start, stop));
  EXPECT(milliseconds >= 0);
}

static void graphs(int *values, hipStream_t stream) {
  hipGraph_t graph;
  hipGraphExec_t executable;
  hipGraphNode_t fill, kernel;
  int amount = 10;
  void *arguments[] = {&values, &amount};
  hipMemsetParams filling = {}, filled;
  filling.dst = values, filling.elementSize = 4, filling.value = 1, filling.width = N, filling.height = 1;
  hipKernelNodeParams launch = {}, kept;
  launch.func = (void *)add, launch.gridDim = 2, launch.blockDim = 100, launch.kernelParams = arguments;
  OK(hipGraphCreate(&graph, 0));
  OK(hipGraphAddMemsetNode(&fill, graph, nullptr, 0, &filling));
  OK(hipGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));
  OK(hipGraphAddDependencies(graph, &fill, &kernel, 1));
  OK(hipGraphMemsetNodeGetParams(fill, &filled));
  OK(hipGraphKernelNodeGetParams(kernel, &kept));
  EXPECT(filled.width == N && filled.value == 1 && kept.blockDim.x == 100 && kept.func == launch.func);
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(executable, nullptr));
  EXPECT(all_are(values, 11));

  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  add<<<4, 64, 0, stream>>>(values, 2);
  OK(hipStreamEndCapture(stream, &graph));
  OK(hipGraphInstantiateWithFlags(&executable, graph, 0));
  OK(hipGraphLaunch(executable, stream));
  OK(hipGraphLaunch(executable, stream));
  OK(hipStreamSynchronize(stream));
  EXPECT(all_are(values, 15));
}

static void modules(int *values, const char *path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<char> image(std::istreambuf_iterator<char>(file), {});
  hipModule_t loaded[2];
  OK(hipModuleLoad(&loaded[0], path));
  OK(hipModuleLoadData(&loaded[1], image.data()));
  for (hipModule_t module : loaded) {
    hipFunction_t function;
    hipDeviceptr_t base;
    size_t size;
    GIVES(hipModuleGetFunction(&function, module, "absent"), hipErrorNotFound);
    GIVES(hipGetLastError(), hipErrorNotFound);
    OK(hipModuleGetFunction(&function, module, "fill"));
    OK(hipModuleGetGlobal(&base, &size, module, "base"));
    EXPECT(size == 4 && read((int *)base, 1)[0] == 40);
    struct { int *values, amount; } packed = {values, 2};
    size = sizeof packed;
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
    OK(hipMemset(values, 0, N * sizeof(int)));
    OK(hipModuleLaunchKernel(function, 2, 1, 1, 100, 1, 1, 0, nullptr, nullptr, extra));
    EXPECT(all_are(values, 42));
    OK(hipModuleUnload(module));
  }
}

int main(int, char **arguments) {
  int *values;
  hipStream_t stream;
  devices();
  OK(hipMalloc(&values, N * sizeof(int)));
  OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  memory(values, stream);
  variables();
  launches(values, stream);
  graphs(values, stream);
  modules(values, arguments[1]);
  OK(hipMemcpy(values, "seventy", 8, hipMemcpyHostToDevice));
  print<<<1, 70>>>((const char *)values);
  OK(hipDeviceSynchronize());
  OK(hipGetLastError());
  OK(hipFree(values));
  puts("done");
}
