// Runs the kernel `vectors` of vectors.cl on 8 work-items, from 100 on, and prints what they leave.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>

int main(void) {
  static char text[4096];
  const char *source = text;
  int out[8] = {0};
  size_t offset = 100, global = 8, local = 4;
  FILE *file = fopen("vectors.cl", "r");
  if (!file || !fread(text, 1, sizeof text - 1, file)) return 1;
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 0, NULL, "", NULL, NULL)) return 2;
  cl_kernel kernel = clCreateKernel(program, "vectors", NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof out, out, NULL);
  clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
  clSetKernelArg(kernel, 1, local * sizeof(int), NULL);
  clEnqueueNDRangeKernel(queue, kernel, 1, &offset, &global, &local, 0, NULL, NULL);
  if (clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL)) return 3;
  printf("%d %d %d\n", out[4], out[5], out[6]);
}
