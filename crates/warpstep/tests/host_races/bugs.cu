// The host's bugs with memory that it shares. What a call waits for comes from the runtime API's pages on
// synchronisation. `@host` and a scenario's name mark the line that is shown. These labels are model-labelled.
#include <fcntl.h>
#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

#include <thread>

#include "setting.cuh"

__managed__ int variable[N];
__global__ void put_variable() { variable[threadIdx.x] = 1; }  // @put_variable
__global__ void sum(int *total) { atomicAdd(total, 1); }  // @sum
struct Pair { int x, y; };
__global__ void put_x(Pair *pairs) { pairs[blockIdx.x * blockDim.x + threadIdx.x].x = 1; }  // @put_x
__global__ void bump(int *data) { data[threadIdx.x] += 1; }  // @bump
__global__ void choose(int *out, const int *in) { if (in[threadIdx.x] > 0) out[threadIdx.x] = 1; }  // @choose

static void upload(int *from, cudaStream_t stream = 0) {
  static int *to = on_device();
  OK(cudaMemcpyAsync(to, from, BYTES, cudaMemcpyHostToDevice, stream));  // @upload
}

static void download(int *to, cudaStream_t stream = 0) {
  static int *from = on_device();
  OK(cudaMemcpyAsync(to, from, BYTES, cudaMemcpyDeviceToHost, stream));  // @download
}

SCENARIO(result) {
  int *out = managed();
  put<<<1, N>>>(out);
  wait_if_fixed();
  EXPECT(out[N - 1] == N);  // @result
}

SCENARIO(input) {
  int *in = managed();
  get<<<1, N>>>(on_device(), in);
  EXPECT(in[3] == 0);
  wait_if_fixed();
  in[3] = 1;  // @input
}

SCENARIO(managed_variable) {
  put_variable<<<1, N>>>();
  wait_if_fixed();
  EXPECT(variable[5] == 1);  // @managed_variable
}

SCENARIO(atomic_sum) {
  int *total = managed(1);
  sum<<<1, N>>>(total);
  wait_if_fixed();
  EXPECT(*total == N);  // @atomic_sum
}

SCENARIO(refill) {
  int *staging = pinned();
  upload(staging);
  wait_if_fixed();
  memset(staging, 1, BYTES);  // @refill
}

SCENARIO(other_stream) {
  int *out = pinned();
  cudaStream_t streams[] = {new_stream(), new_stream()};
  download(out, streams[0]);
  OK(cudaStreamSynchronize(streams[!FIXED]));
  EXPECT(out[0] == 0);  // @other_stream
}

SCENARIO(other_half) {
  int *both = pinned(2 * N);
  cudaStream_t stream = new_stream();
  cudaEvent_t copied[2];
  for (int half : {0, 1}) {
    OK(cudaEventCreate(&copied[half]));
    upload(both + half * N, stream);
    OK(cudaEventRecord(copied[half], stream));
  }
  OK(cudaEventSynchronize(copied[FIXED]));
  for (int i = 0; i < 2 * N; i++) both[i] = i;  // @other_half
}

SCENARIO(registered) {
  std::vector<int> out(N);
  OK(cudaHostRegister(out.data(), BYTES, 0));
  download(out.data());
  std::string neighbour(100, 'x');
  wait_if_fixed();
  EXPECT(out[7] == 0);  // @registered
  OK(cudaHostUnregister(out.data()));
}

SCENARIO(registered_local) {
  int out[N];
  OK(cudaHostRegister(out, BYTES, 0));
  download(out);
  wait_if_fixed();
  EXPECT(out[7] == 0);  // @registered_local
  OK(cudaHostUnregister(out));
}

SCENARIO(one_field) {
  Pair *pairs = managed<Pair>(1 << 12);
  put_x<<<16, 256>>>(pairs);
  pairs[9].y = 2;
  wait_if_fixed();
  EXPECT(pairs[9].x == 1);  // @one_field
}

SCENARIO(large_copy) {
  int *out = managed(1 << 14);
  std::vector<int> copy(1 << 14);
  put<<<1, N>>>(out + 9000);
  wait_if_fixed();
  copy.assign(out, out + copy.size());  // @large_copy
}

SCENARIO(after_sleep) {
  int *both = half_in_flight();
  usleep(1000);
  printf("%d\n", both[N]);
  fflush(stdout);
  wait_if_fixed();
  EXPECT(both[0] == 1);  // @after_sleep
}

SCENARIO(written_out) {
  int *out = pinned(), file = open("/dev/null", O_WRONLY);
  download(out);
  wait_if_fixed();
  EXPECT(write(file, out, BYTES) == BYTES);  // @written_out
}

SCENARIO(read_in) {
  int *staging = pinned(), file = open("/dev/zero", O_RDONLY);
  iovec part = {staging, BYTES};
  upload(staging);
  wait_if_fixed();
  EXPECT(readv(file, &part, 1) == BYTES);  // @read_in
}

SCENARIO(in_thread) {
  int *out = managed();
  put<<<1, N>>>(out);
  wait_if_fixed();
  std::thread([=] {
    sigset_t all;
    sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, nullptr);
    EXPECT(out[0] == 1);  // @in_thread
  }).join();
}

SCENARIO(behind_host_function) {
  int *out = managed();
  cudaStream_t stream = new_stream();
  OK(cudaLaunchHostFunc(stream, [](void *) {}, nullptr));
  put<<<1, N, 0, stream>>>(out);
  wait_if_fixed();
  printf("%d\n", out[0]);  // @behind_host_function
  OK(cudaDeviceSynchronize());
}

SCENARIO(in_host_function) {
  int *out = pinned();
  cudaStream_t streams[] = {new_stream(), new_stream()};
  download(out, streams[0]);
  OK(cudaLaunchHostFunc(streams[!FIXED], [](void *out) { EXPECT(*(int *)out == 0); }, out));  // @in_host_function
  OK(cudaStreamSynchronize(streams[!FIXED]));
}

static cudaGraphExec_t end_capture(cudaStream_t stream) {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&ready, graph));
  return ready;
}

static cudaStream_t begin_capture() {
  int *warm = pinned();
  upload(warm), download(warm);
  OK(cudaDeviceSynchronize());
  cudaStream_t stream = new_stream();
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  return stream;
}

SCENARIO(graph_input) {
  int *staging = pinned();
  cudaStream_t stream = begin_capture();
  upload(staging, stream);
  cudaGraphExec_t graph = end_capture(stream);
  staging[0] = 1;
  OK(cudaGraphLaunch(graph, stream));
  wait_if_fixed();
  staging[0] = 2;  // @graph_input
}

template <class Free> static void launch_after(int *buffer, void copy(int *, cudaStream_t), Free free) {
  cudaStream_t stream = begin_capture();
  copy(buffer, stream);
  cudaGraphExec_t graph = end_capture(stream);
  if (!FIXED) free();
  OK(cudaGraphLaunch(graph, stream));
  OK(cudaStreamSynchronize(stream));
  if (FIXED) free();
}

SCENARIO(freed_source) {
  auto *source = new std::vector<int>(2 * N);
  launch_after(source->data() + N, upload, [=] { delete source; });  // @freed_source
}

SCENARIO(freed_target) {
  int *target = (int *)malloc(1 << 22);
  launch_after(target, download, [=] { free(target); });  // @freed_target
}

__attribute__((noinline)) static void upload_local(cudaStream_t stream) {
  int local[N] = {};
  upload(local, stream);
}

SCENARIO(returned_source) {
  int kept[N] = {};
  cudaStream_t stream = begin_capture();
  if (FIXED) upload(kept, stream);
  else upload_local(stream);
  OK(cudaGraphLaunch(end_capture(stream), stream));
  OK(cudaStreamSynchronize(stream));
}

// All but the last, unless it is fixed.
static int *nearly_set(int *memory, int value) {
  for (int i = 0; i < N - !FIXED; i++) memory[i] = value;
  return memory;
}

SCENARIO(unset_managed) {
  int *data;
  OK(cudaMallocManaged(&data, BYTES));
  bump<<<1, N>>>(nearly_set(data, -1));
  OK(cudaDeviceSynchronize());
}

SCENARIO(unset_staging) {
  int *staging, *in = on_device(), *out = on_device();
  OK(cudaMallocHost(&staging, BYTES));
  OK(cudaMemcpy(in, nearly_set(staging, 0), BYTES, cudaMemcpyHostToDevice));
  choose<<<1, N>>>(out, in);
  OK(cudaDeviceSynchronize());
}

// A run of `char`s that ends inside a word.
__global__ void choose_char(int *out, const char *in) { if (in[threadIdx.x] > 0) out[threadIdx.x] = 1; }  // @choose_char
SCENARIO(unset_char) {
  char *text;
  OK(cudaMallocManaged(&text, 2 * N));
  memset(text, 'a', FIXED ? N : N - 2);
  choose_char<<<1, N>>>(on_device(), text);
  OK(cudaDeviceSynchronize());
}

// The host stores zeros, which is also what its untouched pages hold.
SCENARIO(unset_in_vast) {
  int *data, *out = on_device();
  OK(cudaMallocManaged(&data, size_t(2) << 30));
  int *first = data + (100 << 20), *second = data + (300 << 20);
  memset(first, 0, BYTES);
  choose<<<1, N>>>(out, first);
  OK(cudaDeviceSynchronize());
  if (FIXED) memset(second, 0, BYTES);
  choose<<<1, N>>>(out, second);
  OK(cudaDeviceSynchronize());
}

__global__ void put_and_flag(int *out, volatile int *flag, bool goes_on) {
  out[threadIdx.x] = 1;  // @put_and_flag
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0) *flag = 1;
  if (goes_on) out[N + threadIdx.x] = 1;  // @go_on
}

SCENARIO(flag_ignored) {
  int *out = pinned();
  volatile int *flag = pinned(1);
  put_and_flag<<<1, N>>>(out, flag, false);
  if (FIXED) while (!*flag) {}
  EXPECT(out[3] == 1);  // @flag_ignored
}

SCENARIO(after_flag) {
  int *out = pinned(1024);
  volatile int *flag = out + 1000;
  put_and_flag<<<1, N>>>(out, flag, true);
  while (!*flag) {}
  EXPECT(out[FIXED ? 3 : N + 3] == 1);  // @after_flag
}

// The C library makes long copies and fills with one instruction.
SCENARIO(after_long_copies) {
  static int other[4096];
  int *both = pinned(4096);
  volatile size_t size = (4096 - N) * sizeof(int);
  put<<<1, N>>>(both);
  memset(both + N, 1, size);
  memcpy(other, both + N, size);
  EXPECT(other[0] == 0x01010101 && other[4095 - N] == 0x01010101);
  for (int i = 0; i < 4096; i++) other[i] = i;
  memcpy(both + N, other, size);
  EXPECT(both[N + 1] == 1 && both[1024] == 1024 - N && both[4095] == 4095 - N);
  wait_if_fixed();
  EXPECT(both[N - 1] == N);  // @after_long_copies
}

SCENARIO(busy_page) {
  volatile int *both = pinned(1024);
  upload((int *)both);
  for (int i = 0; i < 5000; i++) both[N + i % N] = i;
  both[FIXED ? N : 3] = 7;
  OK(cudaDeviceSynchronize());  // @busy_page
}
