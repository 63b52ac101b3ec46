// Runs the kernel `loaded` from a PTX file, so the debugger can't know it beforehand.
#include <cstdio>
#include <cuda.h>
#include <dlfcn.h>

// The toolkit comes without a driver library to link against.
#define DRIVER(name) ((decltype(&name))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

struct Cell { float weight; unsigned kind : 3; int charge : 5; };

int main(int, char **argv) {
  CUmodule module;
  CUfunction kernel;
  int *out, host[4] = {};
  Cell cell = {2.5f, 6, -3};
  void *arguments[] = {&out, &cell};
  cudaMalloc(&out, sizeof host);
  cudaMemset(out, 0, sizeof host);
  if (DRIVER(cuModuleLoad)(&module, argv[1]) || DRIVER(cuModuleGetFunction)(&kernel, module, "loaded")) return 2;
  if (DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 4, 1, 1, 0, nullptr, arguments, nullptr)) return 3;
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("out[3] = %d\n", host[3]);
}
