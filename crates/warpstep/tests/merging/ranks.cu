// Every rank overruns its part of an array, and rank 2 has a race too. With one argument, none has a bug.
#include <mpi.h>
#include <unistd.h>
#include <cstdio>

__global__ void fill(int *part, int n, int rank) {
  int i = threadIdx.x;
  if (i < n) part[i] = rank;  // overrun
  if (rank == 3 && i == 0)
    part[0] = 100;  // last rank
}

__global__ void racy(int *part) {
  part[0] = threadIdx.x;  // race
}

// Each rank passes a long message on, from pages whose other bytes are in flight. Then it reads those too early.
static void share_pages(int rank) {
  const int COUNT = 1 << 16;
  int *pinned;
  cudaMallocHost(&pinned, (32 + 2 * COUNT) * sizeof(int));
  for (int i = 0; i < COUNT; i++) pinned[32 + i] = rank;
  fill<<<1, 32>>>(pinned, 16, rank);
  MPI_Sendrecv(pinned + 32, COUNT, MPI_INT, (rank + 1) % 4, 0, pinned + 32 + COUNT, COUNT, MPI_INT, (rank + 3) % 4, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (pinned[32 + COUNT] != (rank + 3) % 4 || pinned[1] != rank) puts("wrong");
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, first, sum, *part, has_bugs = argc == 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc == 3) share_pages(rank);
  cudaMalloc(&part, 16 * sizeof(int));
  fill<<<1, 32>>>(part, 16 + has_bugs, rank);
  cudaMemcpy(&first, part, sizeof first, cudaMemcpyDeviceToHost);
  MPI_Reduce(&first, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("sum %d\n", sum);
  MPI_Finalize();
  if (rank == 2 && has_bugs) {
    // Long enough for mpirun to have killed this rank, if the others' findings let it.
    for (int i = 0; i < 15; i++) usleep(100000);
    racy<<<1, 2>>>(part);
    cudaDeviceSynchronize();
  }
}
