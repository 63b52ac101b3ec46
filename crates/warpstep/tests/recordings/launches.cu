// Launches of which only some are checked. The first argument chooses a scenario.
#include <cstring>

__global__ void produce(int *data, int count) {
  if (threadIdx.x < count) data[threadIdx.x] = threadIdx.x;
}

__global__ void consume(const int *data, int *flags) {
  if (data[threadIdx.x] > 40) flags[threadIdx.x] = 1;
}

__global__ void last_wins(int *winner) { *winner = blockIdx.x; }

static int *unset(int count) {
  int *data;
  cudaMalloc(&data, count * sizeof(int));
  return data;
}

int main(int argc, char **argv) {
  int *flags = unset(32), *data, *untouched = unset(32);
  for (int round = 0; round < 3; round++) produce<<<1, 32>>>(data = unset(32), 32);
  consume<<<1, 32>>>(data, flags);
  auto is = [&](const char *name) { return !strcmp(argv[1], name); };
  if (is("untouched")) consume<<<1, 16>>>(untouched, flags);
  if (is("late race")) for (int blocks : {1, 1, 2}) last_wins<<<blocks, 1>>>(flags);
  if (is("late spill")) produce<<<1, 32>>>(unset(31), 32);
  if (is("late gap")) {
    produce<<<1, 32>>>(data = unset(32), 16);
    for (int round = 0; round < 2; round++) consume<<<1, 32>>>(data, flags);
  }
  cudaDeviceSynchronize();
}
