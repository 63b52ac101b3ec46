// Stands in for a closed library: it is built with machine code only, and copied to such a library's name.
#include <cuda_runtime.h>

__global__ void kernel() {}

extern "C" int version() { return 7; }

extern "C" int launch() {
  kernel<<<1, 1>>>();
  return cudaDeviceSynchronize();
}

extern "C" int load() {
  cudaLibrary_t library;
  return cudaLibraryLoadData(&library, "no PTX", nullptr, nullptr, 0, nullptr, nullptr, 0) != cudaSuccess;
}

// This name shows a cuBLAS that is linked statically.
extern "C" int cublasCreate_v2() {
  const void *table;
  cudaUUID_t id = {};
  int status = cudaGetExportTable(&table, &id);
  return status != cudaSuccess;
}
