// opencl LAUNCHES [bug] | memory | endless
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "growth.h"

#define OK(call) assert((call) == CL_SUCCESS)

static const char *source =
    "kernel void count(global int *total, global int *scratch, int slot) {\n"
    "  scratch[get_global_id(0) + slot] = 1;\n"
    "  if (get_global_id(0) == 0) atomic_inc(total);\n"
    "  while (slot < 0 && get_global_id(0) == 5) atomic_inc(total);\n"
    "}\n";

static cl_context context;
static cl_command_queue queues[2];
static cl_kernel kernel;
static cl_mem total;
static int slot;

// Each launch has a buffer and an event of its own.
static void one_launch(int round) {
  size_t offset = slot < 0, items = 32;
  cl_event event;
  cl_mem scratch = clCreateBuffer(context, CL_MEM_READ_WRITE, 128, NULL, NULL);
  OK(clSetKernelArg(kernel, 0, sizeof total, &total));
  OK(clSetKernelArg(kernel, 1, sizeof scratch, &scratch));
  OK(clSetKernelArg(kernel, 2, sizeof slot, &slot));
  OK(clEnqueueNDRangeKernel(queues[round % 2], kernel, 1, &offset, &items, NULL, 0, NULL, &event));
  if (slot < 0) exit(clFinish(queues[0]) == CL_OUT_OF_RESOURCES ? 0 : 3);
  OK(clEnqueueMarkerWithWaitList(queues[1 - round % 2], 1, &event, NULL));
  OK(clReleaseEvent(event));
  OK(clReleaseMemObject(scratch));
}

static void finish(void) {
  OK(clFinish(queues[0]));
  OK(clFinish(queues[1]));
}

int main(int argc, char **argv) {
  cl_device_id device;
  cl_platform_id platform;
  cl_int error, counted = 0;
  OK(clGetPlatformIDs(1, &platform, NULL));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  if (!strcmp(argv[1], "memory")) {
    cl_ulong size;
    OK(clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof size, &size, NULL));
    assert(clCreateBuffer(context, 0, size, NULL, NULL) && !clCreateBuffer(context, 0, 1, NULL, &error));
    printf("%lu %d\n", size, error);
    return 0;
  }
  for (int i = 0; i < 2; i++) queues[i] = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 0, NULL, NULL, NULL, NULL) != CL_SUCCESS) return 2;
  kernel = clCreateKernel(program, "count", NULL);
  total = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof counted, &counted, NULL);
  slot = strcmp(argv[1], "endless") ? argc > 2 : -1;
  int launches = slot < 0 ? 1 : atoi(argv[1]);
  measure_growth(launches, one_launch, finish);
  OK(clEnqueueReadBuffer(queues[0], total, CL_TRUE, 0, sizeof counted, &counted, 0, NULL, NULL));
  assert(counted == launches);
}
