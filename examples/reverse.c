// Reverses each tile of an array through __local memory. The kernel has a bug.
//
//   cc -g reverse.c -o reverse -lOpenCL
//   warpstep check -- ./reverse
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 256, TILE = 64 };

static const char *SOURCE =
    "kernel void reverse(global int *values, local int *tile) {\n"
    "  size_t i = get_local_id(0), n = get_local_size(0);\n"
    "  tile[i] = values[get_global_id(0)];\n"
    "  barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  values[get_global_id(0)] = tile[n - i];\n"
    "}\n";

static void check(cl_int status) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "an OpenCL call failed with %d\n", status);
  exit(2);
}

int main(void) {
  int values[COUNT];
  for (int i = 0; i < COUNT; i++) values[i] = i;

  cl_platform_id platform;
  cl_device_id device;
  cl_int status;
  check(clGetPlatformIDs(1, &platform, NULL));
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, NULL));
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  check(status);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
  check(status);
  cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, &status);
  check(status);
  check(clBuildProgram(program, 1, &device, "", NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "reverse", &status);
  check(status);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, &status);
  check(status);

  size_t global = COUNT, local = TILE;
  check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  check(clSetKernelArg(kernel, 1, TILE * sizeof(int), NULL));
  check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL));
  check(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
  printf("%d %d %d ...\n", values[0], values[1], values[2]);

  clReleaseMemObject(buffer);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
}
