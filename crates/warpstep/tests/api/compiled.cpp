// Compiles a kernel with NVRTC and runs it, as Python's CUDA packages do.
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdio>
#include <string>

int main() {
  // NVRTC looks into the driver only once that has started.
  ((int (*)(unsigned))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0);
  nvrtcProgram program;
  size_t size;
  nvrtcCreateProgram(&program, R"(extern "C" __global__ void twice(int *n) { *n *= 2; })", "k.cu", 0, nullptr, nullptr);
  nvrtcCompileProgram(program, 0, nullptr);
  nvrtcGetPTXSize(program, &size);
  std::string ptx(size, 0);
  nvrtcGetPTX(program, ptx.data());

  cudaLibrary_t library;
  cudaKernel_t kernel;
  int *value;
  void *arguments[] = {&value};
  cudaLibraryLoadData(&library, ptx.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  cudaLibraryGetKernel(&kernel, library, "twice");
  cudaMallocManaged(&value, sizeof(int));
  *value = 21;
  cudaLaunchKernel((void *)kernel, 1, 1, arguments, 0, nullptr);
  cudaDeviceSynchronize();
  printf("%d %d\n", cudaGetLastError(), *value);
}
