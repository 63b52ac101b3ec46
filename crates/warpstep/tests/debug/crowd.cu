// Kernels with many threads, with output, or with bugs that only a check sees. The argument picks one.
#include <cstdio>
#include <string>

struct Base { int id; };
struct Cell : Base { float weights[3]; Cell *next; };

__global__ void million(int *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  Cell cell;
  cell.id = i, cell.next = &cell;
  for (int k = 0; k < 3; k++) cell.weights[k] = k + 0.5f;
  out[i] = cell.id * 2;
}

__global__ void tiles(int *out) {
  int row = threadIdx.y;
  if (row == 0) return;
  if (row < 6)
    __syncthreads();
  while (((volatile int *)out)[0] == 0)
    row |= 0;
}

__global__ void talk(int round) {
  if (threadIdx.x == 0) printf("round %d, block %d\n", round, blockIdx.x);
  __syncthreads();
  round = 0;
}

__global__ void race_in_block(int *out) {
  __shared__ int slot;
  int mine = threadIdx.x + 100;
  if (threadIdx.x == 3) slot = mine;
  if (threadIdx.x == 40) out[0] = slot;
  __syncthreads();
}

__global__ void race_across_blocks(int *out) {
  if (threadIdx.x == 2)
    out[0] = blockIdx.x + 1;
}

__global__ void unset(int *out) {
  __shared__ int never[32];
  if (never[threadIdx.x] > 0) out[threadIdx.x] = 1;
}

__global__ void split_barrier(int *out) {
  if (threadIdx.x < 16) {
    __syncthreads();
    out[threadIdx.x] = 1;
  } else {
    out[threadIdx.x] = 2;
    __syncthreads();
  }
}

__global__ void wrong_mask(int *out) {
  out[threadIdx.x] = __ballot_sync(0xffff, 1);
}

int main(int, char **argv) {
  std::string name = argv[1];
  int *out;
  cudaMalloc(&out, 4 << 20);
  cudaMemset(out, 0, 4 << 20);
  if (name == "million") million<<<4096, 256>>>(out);
  if (name == "tiles") tiles<<<dim3(2, 2), dim3(32, 8)>>>(out);
  for (int round = 1; name == "talk" && round < 3; round++) talk<<<2, 32>>>(round);
  if (name == "race_in_block") race_in_block<<<1, 64>>>(out);
  if (name == "race_across_blocks") race_across_blocks<<<2, 32>>>(out);
  if (name == "unset") unset<<<1, 32>>>(out);
  if (name == "split_barrier") split_barrier<<<1, 32>>>(out);
  if (name == "wrong_mask") wrong_mask<<<1, 32>>>(out);
  cudaDeviceSynchronize();
  const char *farewell = getenv("FAREWELL");
  printf("%s\n", farewell ? farewell : "done");
  return farewell ? 3 : 0;
}
