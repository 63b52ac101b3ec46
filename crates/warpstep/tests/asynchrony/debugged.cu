// A cluster to step through. Each block hands a number to the next, and then fetches a tile.
#include <cooperative_groups.h>
#include <cstdio>
#include <cuda/ptx>

__global__ void __cluster_dims__(2, 1, 1) hand_over(int *data) {
  __shared__ alignas(16) int inbox[4];
  __shared__ uint64_t full;
  auto cluster = cooperative_groups::this_cluster();
  int *outbox = cluster.map_shared_rank(inbox, cluster.block_rank() ^ 1);
  inbox[0] = -1;
  cuda::ptx::mbarrier_init(&full, 1);
  cluster.sync();
  outbox[0] = 10 + blockIdx.x;
  cluster.sync();
  data[4 + blockIdx.x] = inbox[0];
  cuda::ptx::mbarrier_arrive_expect_tx(cuda::ptx::sem_release, cuda::ptx::scope_cta, cuda::ptx::space_shared, &full, 16);
  cuda::ptx::cp_async_bulk(cuda::ptx::space_cluster, cuda::ptx::space_global, inbox, data, 16, &full);
  while (!cuda::ptx::mbarrier_try_wait_parity(&full, 0)) {}
  data[8 + blockIdx.x] = inbox[3];
}

int main() {
  int *data, numbers[12] = {1, 2, 3, 4};
  cudaMalloc(&data, sizeof numbers);
  cudaMemcpy(data, numbers, sizeof numbers, cudaMemcpyHostToDevice);
  hand_over<<<4, 1>>>(data);
  cudaMemcpy(numbers, data, sizeof numbers, cudaMemcpyDeviceToHost);
  for (int number : numbers) printf("%d ", number);
  puts("");
}
