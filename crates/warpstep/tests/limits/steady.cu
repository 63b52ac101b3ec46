// steady LAUNCHES [bug]: each launch has a stream, an event and an allocation of its own.
#include <assert.h>
#include <stdlib.h>

#include "growth.h"

#define OK(call) assert((call) == cudaSuccess)

__global__ void count(int *total, int *scratch, int slot) {
  scratch[threadIdx.x + slot] = threadIdx.x;
  if (threadIdx.x == 0) atomicAdd(total, 1);
}

static int *total, has_bug;
static cudaStream_t lasting;

static void one_launch(int round) {
  cudaStream_t stream;
  cudaEvent_t event;
  int *scratch, first;
  OK(cudaStreamCreate(&stream));
  OK(cudaEventCreate(&event));
  OK(round % 2 ? cudaMalloc(&scratch, 128) : cudaMallocAsync(&scratch, 128, stream));
  OK(cudaMemsetAsync(scratch, 0, 128, stream));
  count<<<1, 32, 0, stream>>>(total, scratch, has_bug);
  OK(cudaMemcpyAsync(&first, scratch, sizeof first, cudaMemcpyDeviceToHost, stream));
  OK(cudaEventRecord(event, stream));
  OK(cudaStreamWaitEvent(lasting, event));
  OK(round % 2 ? cudaFree(scratch) : cudaFreeAsync(scratch, stream));
  OK(cudaEventDestroy(event));
  OK(cudaStreamDestroy(stream));
}

int main(int argc, char **argv) {
  int launches = atoi(argv[1]), counted = 0;
  has_bug = argc > 2;
  OK(cudaStreamCreate(&lasting));
  OK(cudaMalloc(&total, sizeof(int)));
  OK(cudaMemset(total, 0, sizeof(int)));
  measure_growth(launches, one_launch, [] { OK(cudaDeviceSynchronize()); });
  OK(cudaMemcpy(&counted, total, sizeof counted, cudaMemcpyDeviceToHost));
  assert(counted == launches);
}
