// Opens the OpenCL library that argv[1] names, and lists its platforms and their GPUs.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>

#define CALL(function, ...) ((__typeof__(&function))dlsym(library, #function))(__VA_ARGS__)

int main(int argc, char **argv) {
  void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND) : NULL;
  cl_platform_id platform;
  cl_device_id device;
  cl_uint platforms = 0, devices = 0;
  char name[64] = "";
  if (!library || CALL(clGetPlatformIDs, 1, &platform, &platforms)) return 1;
  CALL(clGetPlatformInfo, platform, CL_PLATFORM_NAME, sizeof name, name, NULL);
  CALL(clGetDeviceIDs, platform, CL_DEVICE_TYPE_GPU, 1, &device, &devices);
  cl_context context = CALL(clCreateContext, NULL, 1, &device, NULL, NULL, NULL);
  // This comes late in a loader's table, so it shows a gap before it.
  cl_int status = CALL(clEnqueueBarrierWithWaitList, CALL(clCreateCommandQueue, context, device, 0, NULL), 0, NULL, NULL);
  printf("%u %s %u %d\n", platforms, name, devices, status);
}
