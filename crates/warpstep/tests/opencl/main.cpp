#include "host.h"

#include "bugs.h"
#include "events.h"
#include "images.h"
#include "memory.h"
#include "programs.h"

int main(int, char **argv) {
  cl_platform_id platform;
  OK(clGetPlatformIDs(1, &platform, nullptr));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, nullptr));
  context = MAKE(clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  queue = MAKE(clCreateCommandQueue, context, device, 0);
  arguments = argv + 2;
  scenarios.at(argv[1])();
  OK(clFinish(queue));
}
