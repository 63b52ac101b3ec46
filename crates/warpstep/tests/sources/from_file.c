// Runs the kernel `k` of the file that is named, on a buffer of 64 bytes. The file is PTX or OpenCL C.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define DRIVER(name) ((__typeof__(name) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

static int ptx(const char *text) {
  CUcontext context;
  CUmodule module;
  CUfunction kernel;
  CUdeviceptr buffer;
  void *args[] = {&buffer};
  return DRIVER(cuInit)(0) || DRIVER(cuDevicePrimaryCtxRetain)(&context, 0) || DRIVER(cuCtxSetCurrent)(context) ||
         DRIVER(cuModuleLoadData)(&module, text) || DRIVER(cuModuleGetFunction)(&kernel, module, "k") ||
         DRIVER(cuMemAlloc_v2)(&buffer, 64) || DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, 0, args, 0);
}

static int opencl(const char *text) {
  cl_platform_id platform;
  cl_device_id device;
  size_t one = 1;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, "k", NULL);
  cl_mem buffer = clCreateBuffer(context, 0, 64, NULL, NULL);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  return clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL) || clFinish(queue);
}

int main(int argc, char **argv) {
  static char text[1 << 16];
  if (argc != 2 || !fread(text, 1, sizeof text - 1, fopen(argv[1], "rb"))) return 2;
  return strstr(argv[1], ".ptx") ? ptx(text) : opencl(text);
}
