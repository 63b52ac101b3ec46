// subject STEP...: does each step in turn, for the tests of limits and faults.
#include <assert.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <thread>
#include <vector>

#define OK(call) assert((call) == cudaSuccess)

__global__ void store(int *p, int i) { p[i] = 42; }

// Only the threads from `first` on never finish. The others of its block wait for them.
__global__ void loop(unsigned *p, unsigned first) {
  unsigned x = 1;
  if (blockIdx.x * blockDim.x + threadIdx.x >= first)
    while (x) x = x * 3 + 2;  // loop
  __syncthreads();
  *p = x;
}

// It would give up in the end, so it is no deadlock.
__global__ void poll(volatile unsigned *p) {
  for (auto left = 1ull << 60; p[0] == 0 && left; left--) p[1] = p[1] + 1;  // poll
}

__device__ __noinline__ unsigned tree(unsigned n) { return n < 2 ? n : tree(n - 1) ^ tree(n - 2) * 3; }  // recursion
__global__ void recursion(unsigned *p) { *p = tree(90); }

__global__ void chatter() { for (;;) printf("%.99999g", 7.0); }  // chatter

__global__ void grid(unsigned *p) { if (p[0] == 77) p[1] = 1; }  // grid

__device__ __noinline__ unsigned descend(unsigned n) { return n ? descend(n - 1) * 3 + 1 : 0; }
__global__ void depth(unsigned *p, unsigned n) { *p = descend(n); }

__global__ void add(int *p, int amount) { p[threadIdx.x] += amount; }

static void memory() {
  size_t free, total;
  cudaDeviceProp properties;
  void *all, *more;
  OK(cudaGetDeviceProperties(&properties, 0));
  OK(cudaMemGetInfo(&free, &total));
  assert(properties.totalGlobalMem == total && cudaMalloc(&all, free + 1) == cudaErrorMemoryAllocation);
  OK(cudaMalloc(&all, free));
  assert(cudaMalloc(&more, 1) == cudaErrorMemoryAllocation && cudaMallocAsync(&more, 1, 0) == cudaErrorMemoryAllocation);
  assert(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 2 * total) == cudaErrorMemoryAllocation);
  // Pinned memory is the host's, and the error is not sticky.
  OK(cudaMallocHost(&more, 4096));
  store<<<1, 1>>>((int *)all, 0);
  OK(cudaFree(all));
  OK(cudaMalloc(&all, free));
  printf("%zu of %zu\n", free, total);
}

static void work_in_thread(int number) {
  int *p, host[32];
  cudaStream_t stream;
  OK(cudaStreamCreate(&stream));
  for (int round = 0; round < 20; round++) {
    OK(cudaMalloc(&p, sizeof host));
    OK(cudaMemsetAsync(p, 0, sizeof host, stream));
    add<<<1, 32, 0, stream>>>(p, number);
    add<<<1, 32, 0, stream>>>(p, round);
    store<<<1, 1, 0, stream>>>(p, 32);
    OK(cudaMemcpyAsync(host, p, sizeof host, cudaMemcpyDeviceToHost, stream));
    OK(cudaStreamSynchronize(stream));
    for (int value : host) assert(value == number + round);
    OK(cudaFree(p));
  }
}

template <typename Work> static void in_32_threads(Work work) {
  std::vector<std::thread> threads;
  for (int number = 0; number < 32; number++) threads.emplace_back(work, number);
  for (auto &thread : threads) thread.join();
}

// The process is killed when the copy gets to the middle of its buffer.
static void die_in_copy(bool upwards) {
  size_t size = 16 << 20;
  void *device;
  char *host = (char *)mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(host + size / 2, 4096, PROT_NONE);
  signal(SIGSEGV, [](int) { raise(SIGKILL); });
  OK(cudaMalloc(&device, size));
  upwards ? cudaMemcpy(device, host, size, cudaMemcpyDefault) : cudaMemcpy(host, device, size, cudaMemcpyDefault);
}

int main(int argc, char **argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  unsigned *p;
  OK(cudaMalloc(&p, 8));
  OK(cudaMemset(p, 0, 8));
  for (int i = 1; i < argc; i++) {
    std::string step = argv[i];
    if (step == "bug") store<<<1, 1>>>((int *)p, 2);
    if (step == "fine") store<<<1, 1>>>((int *)p, 1);
    if (step == "loop") loop<<<4, 64>>>(p, 3 * 64 + 32);
    if (step == "everywhere") loop<<<1000, 256>>>(p, 0);
    if (step == "poll") poll<<<1, 1>>>(p);
    if (step == "recursion") recursion<<<1, 1>>>(p);
    if (step == "chatter") chatter<<<1, 1>>>();
    if (step == "grid") grid<<<dim3(1 << 30, 60000), 1>>>(p);
    if (step == "depth") depth<<<1, 1>>>(p, atoi(argv[++i]));
    if (step == "sync") puts(cudaGetErrorName(cudaDeviceSynchronize()));
    if (step == "reset") cudaDeviceReset(), cudaMalloc(&p, 8);
    if (step == "sleep") sleep(1);
    if (step == "memory") memory();
    if (step == "threads") in_32_threads(work_in_thread);
    if (step == "die-up" || step == "die-down") die_in_copy(step == "die-up");
    if (step == "wait") {
      signal(SIGPIPE, SIG_IGN);
      in_32_threads([](int number) {
        if (number == 31) puts("waiting");
        cudaDeviceSynchronize();
      });
    }
    if (step == "stale") {
      int *first, *other;
      cudaMalloc(&first, 12), cudaFree(first);
      for (int round = 0; round < 1000; round++) cudaMalloc(&other, 12), cudaFree(other);
      store<<<1, 1>>>(first, 1);
    }
    if (step == "module") {
      cudaLibrary_t library;
      cudaKernel_t kernel;
      void *arguments[] = {&p};
      OK(cudaLibraryLoadFromFile(&library, argv[++i], nullptr, nullptr, 0, nullptr, nullptr, 0));
      OK(cudaLibraryGetKernel(&kernel, library, "k"));
      for (int round = 0; round < 2; round++) OK(cudaLaunchKernel(kernel, 1, 1, arguments, 0, 0));
    }
  }
}
