// Programs of which warpstep has something to say. A mark in a comment is a line that a test looks for.
#include <fcntl.h>
#include <sys/socket.h>

#include <cassert>
#include <csignal>

#include "kernels.cuh"

SCENARIO(interior_free) {
  int *data;
  OK(cudaMalloc(&data, 64));                       // interior_free allocated
  GIVES(cudaErrorInvalidValue, cudaFree(data + 1));  // interior_free fault
  OK(cudaFree(data));
}

SCENARIO(double_free) {
  int *data = upload(Ints(4));
  OK(cudaFree(data));                                 // double_free freed
  GIVES(cudaErrorInvalidValue, cudaFreeAsync(data, 0));  // double_free fault
}

SCENARIO(free_of_pinned) {
  GIVES(cudaErrorInvalidValue, cudaFree(pinned(1)));  // free_of_pinned fault
}

SCENARIO(free_of_ordinary) {
  GIVES(cudaErrorInvalidValue, cudaFreeHost(new int));  // free_of_ordinary fault
}

SCENARIO(long_copy) {
  int *data = upload(Ints(4)), host[5];
  GIVES(cudaErrorInvalidValue, cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost));  // long_copy fault
}

SCENARIO(long_fill) {
  int *data = upload(Ints(8));
  GIVES(cudaErrorInvalidValue, cudaMemset2DAsync(data, 16, 0, 4, 3));  // long_fill fault
}

__constant__ int table[2];
SCENARIO(long_symbol_copy) {
  int host[2] = {};
  GIVES(cudaErrorInvalidValue, cudaMemcpyToSymbol(table, host, 8, 4));  // long_symbol_copy fault
}

SCENARIO(copy_after_reset) {
  int *data = upload(Ints(4)), host = 0;
  OK(cudaDeviceReset());                                                            // copy_after_reset freed
  GIVES(cudaErrorInvalidValue, cudaMemcpy(data, &host, 4, cudaMemcpyHostToDevice));  // copy_after_reset fault
}

SCENARIO(swapped_copy) {
  int *data = upload(Ints(4)), host = 0;
  GIVES(cudaErrorInvalidValue, cudaMemcpy(data, &host, 4, cudaMemcpyDeviceToHost));  // swapped_copy fault
}

SCENARIO(ordinary_argument) {
  set<<<1, 1>>>(new int, 1);
}

SCENARIO(crash) {
  int *data;
  OK(cudaMalloc(&data, 4));  // crash allocated
  set<<<1, 1>>>(data + 1, 1);
  raise(SIGKILL);
}

SCENARIO(sticky) {
  int *data = upload(Ints(2)), *flags = pinned(3);
  bool misaligned = arguments[0];
  cudaError_t error = misaligned ? cudaErrorMisalignedAddress : cudaErrorIllegalAddress;
  await<<<1, 1>>>(flags, flags + 1);
  set<<<1, 1>>>(misaligned ? (int *)((char *)data + 1) : data + 2, 1);
  set<<<1, 1>>>(flags + 1, 99);
  OK(cudaStreamAddCallback(0, [](cudaStream_t, cudaError_t status, void *seen) { *(int *)seen = status; }, flags + 2, 0));
  OK(cudaGetLastError());
  flags[0] = 1;
  GIVES(error, cudaDeviceSynchronize());
  EXPECT(flags[1] == 1 && flags[2] == error);
  GIVES(error, cudaGetLastError());
  GIVES(error, cudaMalloc(&data, 4));
  OK(cudaDeviceReset());
  EXPECT(download(upload(counting(2)), 2) == counting(2));
}

__global__ void insist(int value) { assert(value == 1); }
SCENARIO(assertion) {
  insist<<<1, 1>>>(2);
  GIVES(cudaErrorAssert, cudaDeviceSynchronize());
}

__global__ void say(int number) { printf("kernel %d\n", number); }
SCENARIO(printing) {
  puts("host 1");
  say<<<1, 1>>>(1);
  puts("host 2");
  OK(cudaDeviceSynchronize());
  puts("host 3");
  say<<<1, 1>>>(2);
  download(upload(Ints(1)), 1);
  puts("host 4");
  say<<<1, 1>>>(3);
}

SCENARIO(unsupported) {
  for (int round = 0; round < 2; round++) GIVES(cudaErrorNotSupported, cudaIpcCloseMemHandle(nullptr));
  GIVES(cudaErrorNotSupported, cudaGetLastError());
}

// The shim sees this as it would see warpstep's death.
SCENARIO(cut_off) {
  int *flags = pinned(2);
  await<<<1, 1>>>(flags, flags + 1);
  puts("waiting");
  for (int file = 3; file < 64; file++) {
    // Only the connection that this process made: any that it inherited stay open across exec.
    if (fcntl(file, F_GETFD) == FD_CLOEXEC) shutdown(file, SHUT_RDWR);
  }
  cudaDeviceSynchronize();
  puts("went on");
}
