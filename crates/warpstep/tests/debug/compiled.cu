// Launches that are long enough for the debugger to compile them.
#include <cstring>
#include <vector>

constexpr int N = 96, TILE = 16;

__global__ void multiply(const int *a, const int *b, int *c) {
  __shared__ int left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  int sum = 0, unused = row * 1000 + column;
  for (int t = 0; t < N; t += TILE) {
    left[y][x] = a[row * N + t + x];
    right[y][x] = b[(t + y) * N + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * N + column] = sum; // product
}

__device__ __noinline__ int next(int n) { return n % 2 ? 3 * n + 1 : n / 2; }

// Its lanes part, call, and store all over the place. Some go wrong near the end.
__global__ void orbits(int *lengths, int *total, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, length = 0;
  for (int n = i + 1; n != 1; n = next(n)) length++;
  if (i % 3 == 0) {
    lengths[i * 37 % count + (i == 1500 ? count : 0)] = length; // scattered
    atomicAdd(total, length);
  } else if (i == 1702) {
    lengths[37 * 3] = -1; // racing
  }
}

// One block, with many snapshots.
__global__ void grind(unsigned *out, int laps) {
  unsigned value = threadIdx.x, first = value * 7;
  for (int lap = 0; lap < laps; lap++) {
    value = value * 5 + 1;
    if (lap % 1000 == 999)
      out[lap / 1000 * 64 + threadIdx.x] = value; // rare
  }
}

int main(int, char **arguments) {
  std::vector<int> values(N * N);
  for (int i = 0; i < N * N; i++) values[i] = i % 13;
  int *a, *c, *lengths;
  cudaMalloc(&a, 4 * N * N), cudaMalloc(&c, 4 * N * N), cudaMalloc(&lengths, 4 * 2048);
  cudaMemcpy(a, values.data(), 4 * N * N, cudaMemcpyHostToDevice);
  cudaMemset(c, 0, 4 * N * N), cudaMemset(lengths, 0, 4 * 2048);
  if (!strcmp(arguments[1], "multiply")) multiply<<<dim3(N / TILE, N / TILE), dim3(TILE, TILE)>>>(a, a, c);
  if (!strcmp(arguments[1], "orbits")) orbits<<<32, 64>>>(lengths, c, 2048);
  if (!strcmp(arguments[1], "grind")) grind<<<1, 64>>>((unsigned *)c, 60000);
  return cudaDeviceSynchronize();
}
