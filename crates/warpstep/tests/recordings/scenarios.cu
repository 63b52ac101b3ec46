// Programs to record. The first argument chooses one.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <unistd.h>
#include <vector>

__managed__ int managed_index = 5;

__global__ void fill(int *data, int value) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  data[i] = value + i;
}

__global__ void twice(int *data) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int doubled = data[i] * 2;
  data[i] = doubled;
}

__global__ void poke(int *data, const int *index) { data[*index + threadIdx.x] += 1; }
__global__ void poke_by_variable(int *data) { data[managed_index] += 1; }
__global__ void carry(int *to, const int *from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void last_wins(int *winner) { *winner = blockIdx.x; }

__global__ void show(const int *data) {
  if (data[0] >= 0) printf("first is %d\n", data[0]);
}

__global__ void await(volatile int *flags, int *total) {
  flags[1] = 1;
  while (flags[0] == 0) {}
  *total += flags[0];
}

__global__ void endless(unsigned long long *count) {
  for (;;) count[0]++;
}

static int *device_ints(int count) {
  int *data;
  cudaMalloc(&data, count * sizeof(int));
  return data;
}

static int *zeros(int count) {
  int *data = device_ints(count);
  cudaMemset(data, 0, count * sizeof(int));
  return data;
}

static int first_of(const int *data) {
  int first;
  cudaMemcpy(&first, data, sizeof first, cudaMemcpyDeviceToHost);
  return first;
}

static void chain() {
  int *data = device_ints(64), *index = zeros(1);
  fill<<<2, 32>>>(data, 100);
  twice<<<2, 32>>>(data);
  show<<<1, 1>>>(data);
  cudaDeviceSynchronize();
  twice<<<2, 32>>>(data);
  poke<<<1, 65>>>(data, index);
  first_of(data);
}

// Each bug needs more than one launch, or comes in more than one.
static void bugs() {
  int *data = zeros(32), *unset = device_ints(32), *carried = zeros(32), *index = zeros(1);
  carry<<<1, 32>>>(carried, unset);
  for (int threads = 33; threads < 37; threads++) poke<<<1, threads>>>(data, index);
  cudaFree(data + 1);
  show<<<1, 1>>>(carried);
  cudaStream_t one, other;
  cudaStreamCreate(&one), cudaStreamCreate(&other);
  fill<<<1, 32, 0, one>>>(data, 1);
  twice<<<1, 32, 0, other>>>(data);
  last_wins<<<4, 1>>>(index);
  poke<<<1, 1>>>(data, (int *)malloc(4));
  cudaDeviceSynchronize();
  exit(3);
}

// Only stores of the host's, which no call tells of, take these kernels out of bounds.
static void shared() {
  int *data = zeros(8), *managed, *pinned, *copy = zeros(1);
  alignas(4096) static int registered[1024];
  cudaMallocManaged(&managed, 1 << 30);
  cudaMallocHost(&pinned, sizeof(int));
  for (int *index : {managed + (1 << 27), pinned, registered}) {
    if (index == registered) cudaHostRegister(registered, sizeof registered, 0);
    for (int value : {1, 8, 0}) {
      *index = value;
      poke<<<1, 1>>>(data, index);
      fill<<<1, 1>>>(index, 9);
      cudaDeviceSynchronize();
    }
  }
  cudaHostUnregister(registered);
  registered[0] = 0;
  cudaHostRegister(registered, sizeof registered, 0);
  poke<<<1, 1>>>(data, registered);
  cudaMemcpy(pinned, data, sizeof(int), cudaMemcpyDeviceToHost);
  *pinned = 9;
  cudaMemcpy(copy, pinned, sizeof(int), cudaMemcpyHostToDevice);
  poke<<<1, 1>>>(data, copy);
  for (int value : {0, 10}) {
    managed_index = value;
    poke_by_variable<<<1, 1>>>(data);
    cudaDeviceSynchronize();
  }
  show<<<1, 1>>>(data);
  cudaDeviceSynchronize();
}

static void flag() {
  volatile int *flags;
  int *total;
  cudaMallocHost((void **)&flags, 2 * sizeof(int));
  cudaMallocManaged(&total, sizeof(int)), *total = 0;
  for (int round = 1; round <= 20; round++) {
    flags[0] = flags[1] = 0;
    await<<<1, 1>>>(flags, total);
    while (!flags[1]) {}
    usleep(round * 20);
    flags[0] = round;
    while (cudaStreamQuery(0) == cudaErrorNotReady) {}
  }
  show<<<1, 1>>>(total);
  cudaDeviceSynchronize();
}

static void threads() {
  std::vector<std::thread> all;
  int *total = zeros(1);
  for (int number = 0; number < 4; number++) {
    all.emplace_back([] {
      int *pinned, *data = device_ints(32);
      cudaStream_t stream;
      cudaMallocHost(&pinned, 32 * sizeof(int));
      cudaStreamCreate(&stream);
      for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 32; i++) pinned[i] = round + i;
        twice<<<1, 32, 0, stream>>>(pinned);
        carry<<<1, 32, 0, stream>>>(data, pinned);
        first_of(data);
      }
    });
  }
  for (auto &thread : all) thread.join();
  show<<<1, 1>>>(total);
  cudaDeviceSynchronize();
}

int main(int argc, char **argv) {
  auto is = [&](const char *name) { return !strcmp(argv[1], name); };
  if (is("chain")) chain();
  if (is("bugs")) bugs();
  if (is("shared")) shared();
  if (is("flag")) flag();
  if (is("threads")) threads();
  if (is("racy")) {
    int *winner = zeros(1);
    if (argc > 2) cudaMallocManaged(&winner, sizeof(int));
    last_wins<<<64, 1>>>(winner);
    argc > 2 ? cudaDeviceSynchronize() : first_of(winner);
  }
  if (is("many") || is("aborts") || is("hangs")) {
    int *data = zeros(1 << 20), *last = zeros(1);
    std::vector<int> ordinary(1 << 20);
    cudaMemcpy(data, ordinary.data(), 4 << 20, cudaMemcpyHostToDevice);
    for (int left = atoi(argv[2]); left > 0; left--) poke<<<1, 2>>>(last, data);
    first_of(last);
    if (is("aborts")) abort();
    if (is("hangs")) {
      endless<<<1, 1>>>((unsigned long long *)data);
      puts("launched"), fflush(stdout);
      cudaDeviceSynchronize();
    }
  }
}
