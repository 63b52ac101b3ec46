// What orders commands and what only seems to, as the runtime API and the PTX ISA have it. It is built for sm_90.
// A second argument mends each scenario. `// @NAME` names a line for order.rs.
#include <cuda.h>

#include <chrono>
#include <cuda/atomic>
#include <thread>

#include "../api/scenario.h"

#define FIXED (arguments[0] != nullptr)
const int N = 64, BYTES = N * sizeof(int);
static int host[N] = {1, 2, 3};

enum Step { NOTHING, WAIT, TRIGGER, ONE_WAITS, COUNT, RELEASE, ACQUIRE, RAISE, POLL };
__device__ int flag;

template <Step step> __device__ void take() {
  cuda::atomic_ref<int, cuda::thread_scope_device> word(flag);
  if (step == WAIT) cudaGridDependencySynchronize();
  if (step == TRIGGER) cudaTriggerProgrammaticLaunchCompletion();
  if (step == ONE_WAITS && threadIdx.x == 0) cudaGridDependencySynchronize();
  if (step == ONE_WAITS || step == RELEASE) __syncthreads();
  if (step == COUNT) atomicAdd(&flag, 1);
  if (step == RELEASE && threadIdx.x == 0) word.store(1, cuda::memory_order_release);
  if (step == ACQUIRE && !word.load(cuda::memory_order_acquire)) asm("exit;");
  if (step == RAISE && threadIdx.x == 0) atomicExch(&flag, 1);
  if (step == POLL) while (!atomicAdd(&flag, 0)) {}
}
template <Step before = NOTHING, Step after = NOTHING> __global__ void put(int *to) {
  take<before>();
  to[threadIdx.x] = threadIdx.x + 1;  // @put
  take<after>();
}
template <Step before = NOTHING, Step after = NOTHING> __global__ void get(const int *from, int *to) {
  take<before>();
  int value = from[threadIdx.x];  // @get
  to[threadIdx.x] = value;
  take<after>();
}
template <Step first, Step second = NOTHING> __global__ void only() { take<first>(), take<second>(); }
template <cuda::thread_scope scope> __global__ void add(int *sum) {
  cuda::atomic_ref<int, scope>(*sum).fetch_add(1, cuda::memory_order_relaxed);  // @add
}
__global__ void column(int *matrix, int x, int value) {
  matrix[threadIdx.x * N + x] = value;  // @column
}

static int *zeros(size_t bytes = BYTES) {
  int *memory;
  OK(cudaMalloc(&memory, bytes));
  OK(cudaMemset(memory, 0, bytes));
  OK(cudaDeviceSynchronize());
  return memory;
}

static cudaStream_t stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t made;
  OK(cudaStreamCreateWithFlags(&made, flags));
  return made;
}

static cudaEvent_t event(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t made;
  OK(cudaEventCreateWithFlags(&made, flags));
  return made;
}

static cudaEvent_t record(cudaStream_t in) {
  cudaEvent_t made = event(0);
  OK(cudaEventRecord(made, in));
  return made;
}

struct Two {
  int *data = zeros(), *out = zeros(), *spare = zeros();
  cudaStream_t a = stream(), b = stream();
  void order_if(bool wanted) { if (wanted) OK(cudaStreamWaitEvent(b, record(a))); }
  ~Two() { OK(cudaDeviceSynchronize()); }
};

static void upload(int *to) {
  OK(cudaMemcpy(to, host, BYTES, cudaMemcpyHostToDevice));  // @upload
}
SCENARIO(upload_lands_later) { Two t; upload(t.data); get<<<1, N, 0, stream(!FIXED)>>>(t.data, t.out); }
SCENARIO(upload_waits_first) {
  Two t;
  put<<<1, N>>>(t.data);
  if (FIXED) upload(t.spare);
  get<<<1, N, 0, t.b>>>(t.data, t.out);
}
// Each large launch is followed at once by a wait, which is for it only once that is mended.
__global__ void spread(int *to) {
  to[blockIdx.x * N + threadIdx.x] = blockIdx.x + 1;  // @spread
}
const int MANY = 1 << 14;
struct Large : Two {
  int *all = zeros(MANY * BYTES);
  cudaEvent_t done = event();
  void start() { spread<<<MANY, N, 0, a>>>(all); }
  ~Large() { get<<<1, N, 0, b>>>(all, out); }
};
SCENARIO(waits_for_another_stream) { Large t; t.start(); OK(cudaStreamSynchronize(FIXED ? t.a : t.b)); }
SCENARIO(waits_for_an_older_event) {
  Large t;
  OK(cudaEventRecord(t.done, t.a));
  t.start();
  if (FIXED) OK(cudaEventRecord(t.done, t.a));
  OK(cudaEventSynchronize(t.done));
}
SCENARIO(waits_for_the_legacy_stream) {
  Large t;
  t.a = stream(!FIXED);
  t.start();
  OK(cudaMemcpy(host, t.data, BYTES, cudaMemcpyDefault));
}
SCENARIO(copies_within_the_device) {
  Large t;
  t.start();
  OK(cudaMemcpyAsync(FIXED ? host : t.spare, t.data, BYTES, cudaMemcpyDefault, t.a));
}
SCENARIO(overlapping_copy) {
  Two t;
  OK(cudaMemcpy(t.data + !FIXED, t.data, 32, cudaMemcpyDefault));  // @shift
}
SCENARIO(overlapping_rows) {
  Two t;
  OK(cudaMemcpy2DAsync(t.data + (FIXED ? 2 : 3), 16, t.data, 16, 8, 4, cudaMemcpyDefault, t.a));  // @rows
}

static int *pooled(cudaStream_t in) {
  int *memory;
  OK(cudaMallocAsync(&memory, BYTES, in));  // @allocate
  return memory;
}
static void free_at_once(int *memory) {
  OK(cudaFree(memory));  // @free
}
SCENARIO(pool_used_early) { Two t; int *memory = pooled(t.a); t.order_if(FIXED); put<<<1, N, 0, t.b>>>(memory); }
SCENARIO(pool_freed_early) {
  Two t;
  int *memory = pooled(t.a);
  put<<<1, N, 0, t.a>>>(memory);
  if (FIXED) OK(cudaStreamSynchronize(t.a));
  free_at_once(memory);
}
SCENARIO(pool_free_is_no_wait) {
  Two t;
  put<<<1, N, 0, t.a>>>(t.data);
  free_at_once(FIXED ? t.spare : pooled(t.a));
  get<<<1, N, 0, t.b>>>(t.data, t.out);
}

SCENARIO(queries) {
  Two t;
  float time;
  OK(cudaStreamQuery(t.a));
  cudaEvent_t start = record(t.a);
  OK(cudaEventQuery(start));
  put<<<1, N, 0, t.a>>>(t.data);
  OK(cudaStreamQuery(t.b));
  GIVES(cudaErrorNotReady, cudaStreamQuery(t.a));
  OK(cudaStreamQuery(t.a));
  OK(cudaEventQuery(record(t.a)));
  put<<<1, N, 0, t.a>>>(t.data);
  cudaEvent_t stop = record(t.a);
  GIVES(cudaErrorNotReady, cudaEventElapsedTime(&time, start, stop));
  OK(cudaGetLastError());
  OK(cudaEventElapsedTime(&time, start, stop));
  // A wait for later work is one for this too.
  put<<<1, N, 0, t.a>>>(t.data);
  stop = record(t.a);
  t.order_if(true);
  OK(cudaStreamSynchronize(t.b));
  OK(cudaEventQuery(stop));
}
SCENARIO(sleeps_and_asks) {
  Two t;
  OK(cudaMemsetAsync(t.data, 0, BYTES, t.a));
  std::this_thread::sleep_for(std::chrono::milliseconds(FIXED ? 600 : 50));
  OK(cudaStreamQuery(t.a));
}
SCENARIO(one_query) {
  Two t;
  put<<<1, N, 0, t.a>>>(t.data);
  while (cudaStreamQuery(t.a) && FIXED) {}
  get<<<1, N, 0, t.b>>>(t.data, t.out);
}
SCENARIO(time_ignored) {
  Two t;
  float time;
  cudaEvent_t start = record(t.a);
  put<<<1, N, 0, t.a>>>(t.data);
  cudaEvent_t stop = record(t.a);
  if (FIXED) OK(cudaEventSynchronize(stop));
  cudaEventElapsedTime(&time, start, stop);  // @time
}

template <class... Parameters, class... Arguments>
static void launch(cudaLaunchAttribute attribute, cudaStream_t in, void (*kernel)(Parameters...), Arguments... all) {
  cudaLaunchConfig_t config{1, N, 0, in, &attribute, 1};
  OK(cudaLaunchKernelEx(&config, kernel, all...));
}
static cudaLaunchAttribute early() {
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  return attribute;
}
template <class Work> static void as_graph(Work work) {
  Two t;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(t.a, cudaStreamCaptureModeGlobal));
  t.order_if(true);
  work(t);
  OK(cudaStreamWaitEvent(t.a, record(t.b)));
  OK(cudaStreamEndCapture(t.a, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphLaunch(executable, t.a));
  OK(cudaGraphLaunch(executable, t.a));
  get<<<1, N, 0, t.a>>>(t.data, t.out);
}
#define DEPENDENT(name, ...) \
  SCENARIO(name##_in_streams) { Two t; __VA_ARGS__; } \
  SCENARIO(name##_in_graph) { as_graph([](Two &t) { __VA_ARGS__; }); }
DEPENDENT(reads_early,
  put<TRIGGER><<<1, N, 0, t.a>>>(t.data);
  launch(early(), t.a, FIXED ? get<WAIT> : get<NOTHING, WAIT>, t.data, t.out))
DEPENDENT(with_no_trigger,
  put<<<1, N, 0, t.a>>>(t.data);
  launch(early(), t.a, FIXED ? get<ONE_WAITS> : get<>, t.data, t.out))
DEPENDENT(writes_early,
  (FIXED ? get<NOTHING, TRIGGER> : get<TRIGGER>)<<<1, N, 0, t.a>>>(t.data, t.out);
  launch(early(), t.a, put<NOTHING, WAIT>, t.data))
DEPENDENT(after_copy,
  put<<<1, N, 0, t.a>>>(t.data);
  if (FIXED) OK(cudaMemsetAsync(t.spare, 0, BYTES, t.a));
  launch(early(), t.a, get<>, t.data, t.out))
DEPENDENT(two_back,
  put<TRIGGER><<<1, N, 0, t.a>>>(t.data);
  launch(early(), t.a, FIXED ? only<WAIT, TRIGGER> : only<TRIGGER, WAIT>);
  launch(early(), t.a, get<NOTHING, WAIT>, t.data, t.out))
DEPENDENT(with_flag,
  (FIXED ? put<TRIGGER, RELEASE> : put<TRIGGER>)<<<1, N, 0, t.a>>>(t.data);
  launch(early(), t.a, FIXED ? get<ACQUIRE> : get<>, t.data, t.out))
DEPENDENT(by_event,
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticEvent};
  attribute.val.programmaticEvent.event = event();
  launch(attribute, t.a, put<TRIGGER>, t.data);
  OK(cudaStreamWaitEvent(t.b, attribute.val.programmaticEvent.event));
  (FIXED ? get<WAIT> : get<NOTHING, WAIT>)<<<1, N, 0, t.b>>>(t.data, t.out))
static cudaLaunchAttribute fires(bool at_start) {
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticEvent};
  attribute.val.programmaticEvent = {event(), 0, at_start};
  return attribute;
}
DEPENDENT(writes_at_start,
  cudaLaunchAttribute attribute = fires(!FIXED);
  launch(attribute, t.a, get<NOTHING, TRIGGER>, t.data, t.out);
  OK(cudaStreamWaitEvent(t.b, attribute.val.programmaticEvent.event));
  put<NOTHING, WAIT><<<1, N, 0, t.b>>>(t.data))
static void host_waits_for(cudaLaunchAttribute attribute, void (*kernel)(int *)) {
  Two t;
  launch(attribute, t.a, kernel, t.data);
  OK(cudaEventSynchronize(attribute.val.programmaticEvent.event));
  get<<<1, N, 0, t.b>>>(t.data, t.out);
}
SCENARIO(host_waits_for_trigger) { host_waits_for(fires(false), FIXED ? put<NOTHING, TRIGGER> : put<TRIGGER>); }
SCENARIO(host_waits_for_start) { host_waits_for(fires(!FIXED), put<>); }
DEPENDENT(by_completion_event,
  cudaLaunchAttribute attribute{cudaLaunchAttributeLaunchCompletionEvent};
  attribute.val.launchCompletionEvent.event = event();
  if (FIXED) put<<<1, N, 0, t.a>>>(t.data);
  launch(attribute, t.a, put<>, FIXED ? t.spare : t.data);
  OK(cudaStreamWaitEvent(t.b, attribute.val.launchCompletionEvent.event));
  get<WAIT><<<1, N, 0, t.b>>>(t.data, t.out))

SCENARIO(counter) {
  Two t;
  (FIXED ? put<NOTHING, RELEASE> : put<NOTHING, COUNT>)<<<1, N, 0, t.a>>>(t.data);
  (FIXED ? get<ACQUIRE> : get<COUNT>)<<<1, N, 0, t.b>>>(t.data, t.out);
}
// A flag with no fence vouches for earlier launches, but not for its own.
SCENARIO(flag_without_release) {
  Two t;
  (FIXED ? put<> : put<NOTHING, RAISE>)<<<1, N, 0, t.a>>>(t.data);
  if (FIXED) only<RAISE><<<1, 1, 0, t.a>>>();
  get<POLL><<<1, N, 0, t.b>>>(t.data, t.out);
}
SCENARIO(block_scope) {
  Two t;
  for (cudaStream_t in : {t.a, t.b})
    (FIXED ? add<cuda::thread_scope_device> : add<cuda::thread_scope_block>)<<<1, 1, 0, in>>>(t.data);
}
SCENARIO(device_scope) {
  int *sum;
  OK(cudaMallocManaged(&sum, sizeof(int)));
  *sum = 0;
  for (int device : {0, 1}) {
    OK(cudaSetDevice(device));
    (FIXED ? add<cuda::thread_scope_system> : add<cuda::thread_scope_device>)<<<1, 1>>>(sum);
  }
}

// Much other work comes first and between, on ever new bytes.
SCENARIO(long_ago) {
  int *data = zeros(), *out = zeros(), *large = zeros(1 << 20);
  for (int i = 0; i < 1100; i++) OK(cudaMemsetAsync(large + 2 * i, 1, 4));
  for (int i = 0; i < 70; i++) put<<<1, N>>>(out);
  put<<<1, N>>>(data);
  for (int i = 0; i < 6000; i++) OK(cudaMemsetAsync(large + 2 * i, 1, 4));
  get<<<1, N, 0, stream(!FIXED)>>>(data, out);
}
SCENARIO(one_of_many_readers) {
  Two t;
  int *outs = zeros(20 * BYTES);
  for (int i = 0; i < 20; i++) {
    t.a = stream();
    get<<<1, N, 0, t.a>>>(t.data, outs + i * N);
    t.order_if(i > 0 || FIXED);
  }
  put<<<1, N, 0, t.b>>>(t.data);
}
SCENARIO(columns) {
  int *matrix = zeros(N * BYTES);
  Two t;
  for (int x = 0; x < N; x++) column<<<1, N, 0, x % 2 ? t.a : t.b>>>(matrix, x, 1);
  column<<<1, N, 0, t.a>>>(matrix, FIXED ? 9 : 10, 2);
}
static void *entry_point(const char *name) {
  void *function;
  OK(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault));
  return function;
}
#define DRIVER(name) ((decltype(&name))entry_point(#name))
SCENARIO(two_mappings) {
  Two t;
  CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory;
  CUdeviceptr base;
  size_t size;
  OK(DRIVER(cuMemGetAllocationGranularity)(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  OK(DRIVER(cuMemCreate)(&memory, size, &properties, 0));
  OK(DRIVER(cuMemAddressReserve)(&base, 2 * size, 0, 0, 0));
  for (CUdeviceptr at : {base, base + size}) OK(DRIVER(cuMemMap)(at, size, 0, memory, 0));
  OK(DRIVER(cuMemSetAccess)(base, 2 * size, &access, 1));
  OK(cudaMemset((void *)base, 0, 2 * BYTES));
  OK(cudaDeviceSynchronize());
  put<<<1, N, 0, t.a>>>((int *)(base + size));
  get<<<1, N, 0, t.b>>>((int *)base + (FIXED ? N : 0), t.out);
}
