// Kernels to watch and to run backwards. The first argument picks one.
#include <cstdio>
#include <string>

struct Pair { int first, second; };

__device__ int total;
__constant__ int step = 1;

__global__ void fill(int *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    out[i] = i * step;
}

__device__ int sum_to(int n) {
  int terms[4] = {};
  int sum = 0;
  for (int k = 0; k < n; k++) {
    terms[k] = k + 1;
    sum += terms[k];
  }
  return sum;
}

__global__ void mix(int *data, Pair *pairs, int n) {
  __shared__ int ring[64];
  int t = threadIdx.x, i = blockIdx.x * 64 + t;
  ring[t] = data[i];
  __syncthreads();
  int opposite = ring[63 - t];
  int sum = sum_to(n);
  data[i] = opposite + sum;
  if (t == 40)
    atomicAdd(&total, sum);
  if (t == 1)
    printf("block %d has %d\n", blockIdx.x, opposite);
  pairs[i].second = t;
}

__global__ void heap(int *data) {
  int *cell = (int *)malloc(sizeof(int));
  *cell = 7 + threadIdx.x;
  data[threadIdx.x] = *cell;
  free(cell);
  data[threadIdx.x] += 100;
}

__global__ void overrun(int *data) {
  int i = threadIdx.x;
  data[i] = 1;
  data[i + 191] = 2;
  data[i] = 3;
}

// Longer than one stretch of the history.
__global__ void count(int *data, int n) {
  for (int k = 0; k < n; k++)
    data[threadIdx.x] += 1;
  data[64 + threadIdx.x] = n;
}

// Half of the threads wait for a flag that nobody sets, and the others for them.
__global__ void hang(volatile int *data) {
  if (threadIdx.x >= 32)
    for (long tries = 0; data[0] == 0; tries++) {}
  __syncthreads();
}

struct Cell { short tag; double weight; unsigned char bytes[3]; };

// Values of many types and in all places, for conditions to test.
__global__ void assorted(Cell *cells) {
  __shared__ long long wide[24];
  int t = threadIdx.x + 4 * threadIdx.y + 12 * threadIdx.z, i = blockIdx.x * 24 + t;
  int negative = 20 - i, local[2] = {i * i, -i};
  float third = i / 3.0f;
  int odd = i & 1;
  wide[t] = (long long)negative << 33;
  Cell *cell = cells + i;
  *cell = {(short)(i * 1000), i * 0.25, {0, 0, (unsigned char)(i * 7)}};
  cell->bytes[0] = negative + local[odd] + third + wide[t];
}

// Writes far more than the history keeps, a byte here and a byte there.
__global__ void churn(unsigned char *bytes, int rounds) {
  for (int k = 0; k < rounds; k++)
    bytes[threadIdx.x * 2] = k;
  bytes[threadIdx.x * 2 + 1] = 0;
}

int main(int, char **argv) {
  std::string name = argv[1];
  int *data, host[192] = {}, two = 2;
  Pair *pairs;
  cudaMalloc(&data, sizeof host);
  cudaMalloc(&pairs, 192 * sizeof(Pair));
  cudaMemset(data, 0, sizeof host);
  if (name == "mix") {
    cudaMemcpy(data + 150, host, 10 * sizeof(int), cudaMemcpyHostToDevice);
    cudaMemcpyToSymbol(step, &two, sizeof two);
    fill<<<5, 32>>>(data, 140);
    mix<<<3, 64>>>(data, pairs, 3);
  }
  if (name == "heap") heap<<<1, 2>>>(data);
  if (name == "overrun") overrun<<<1, 2>>>(data);
  if (name == "count") count<<<1, 64>>>(data, 100000);
  if (name == "hang") hang<<<2, 64>>>(data);
  if (name == "assorted") {
    Cell *cells;
    cudaMalloc(&cells, 72 * sizeof(Cell));
    assorted<<<3, dim3(4, 3, 2)>>>(cells);
  }
  if (name == "churn") {
    fill<<<2, 32>>>(data + 128, 40);
    churn<<<1, 64>>>((unsigned char *)data, 60000);
  }
  cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost);
  printf("data[0] = %d, data[191] = %d\n", host[0], host[191]);
}
