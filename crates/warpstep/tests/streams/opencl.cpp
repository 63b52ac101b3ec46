// Bugs between OpenCL commands, in the form of cuda.cu. What is ordered comes from the OpenCL API
// specification's section on synchronisation.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "../api/scenario.h"

#define FIXED (arguments[0] != nullptr)
const size_t N = 64, BYTES = N * sizeof(int);
static int host[N];

struct Setting {
  cl_device_id device;
  cl_context context;
  cl_program program;
  cl_command_queue a, b;
  cl_mem data, out;
  cl_event written = nullptr;

  // With the flag, `a` and `b` are one queue.
  Setting(cl_command_queue_properties out_of_order = 0) {
    const char *text =
        "kernel void put(global int *data) { data[get_global_id(0)] = 1; }\n"
        "kernel void get(global int *data, global int *out) { out[get_global_id(0)] = data[get_global_id(0)]; }\n"
        "kernel void spin(global volatile int *data) { while (!*data) {} }\n";
    cl_platform_id platform;
    OK(clGetPlatformIDs(1, &platform, nullptr));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    program = clCreateProgramWithSource(context, 1, &text, nullptr, nullptr);
    OK(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr));
    a = clCreateCommandQueue(context, device, out_of_order, nullptr);
    b = out_of_order ? a : clCreateCommandQueue(context, device, 0, nullptr);
    for (cl_mem *buffer : {&data, &out})
      *buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, host, nullptr);  // @buffer
  }

  cl_kernel kernel(const char *name) {
    cl_kernel made = clCreateKernel(program, name, nullptr);
    OK(clSetKernelArg(made, 0, sizeof data, &data));
    return made;
  }

  Setting &put() {
    OK(clEnqueueNDRangeKernel(a, kernel("put"), 1, nullptr, &N, nullptr, 0, nullptr, &written));
    return *this;
  }

  void get(bool waits = false) {
    cl_kernel made = kernel("get");
    OK(clSetKernelArg(made, 1, sizeof out, &out));
    OK(clEnqueueNDRangeKernel(b, made, 1, nullptr, &N, nullptr, waits, waits ? &written : nullptr, nullptr));
  }
};

const auto UNORDERED = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;

SCENARIO(wait_list) { Setting().put().get(FIXED); }
SCENARIO(finish) { Setting s; (FIXED ? clFinish : clFlush)(s.put().a); s.get(); }
SCENARIO(wait_for_events) { Setting s; s.put(); if (FIXED) clWaitForEvents(1, &s.written); s.get(); }
SCENARIO(blocking_read) {
  Setting s;
  clEnqueueReadBuffer(s.put().a, s.out, FIXED, 0, BYTES, host, 0, nullptr, nullptr);
  s.out = clCreateBuffer(s.context, 0, BYTES, nullptr, nullptr);
  s.get();
}
SCENARIO(release_orders_nothing) {
  Setting s;
  s.put();
  clReleaseMemObject(clCreateBuffer(s.context, CL_MEM_COPY_HOST_PTR, BYTES, host, nullptr));
  s.get(FIXED);
}
SCENARIO(out_of_order) { Setting(UNORDERED).put().get(FIXED); }
SCENARIO(barrier) {
  Setting s(UNORDERED);
  (FIXED ? clEnqueueBarrierWithWaitList : clEnqueueMarkerWithWaitList)(s.put().a, 0, nullptr, nullptr);
  s.get();
}
SCENARIO(read_too_early) {
  Setting s;
  s.put();
  clEnqueueReadBuffer(FIXED ? s.a : s.b, s.data, true, 0, BYTES, host, 0, nullptr, nullptr);  // @read
}
SCENARIO(spins) {
  Setting s;
  clEnqueueTask(s.a, s.kernel("spin"), 0, nullptr, nullptr);
  clEnqueueWriteBuffer(s.b, s.data, false, 0, 4, FIXED ? (const void *)&N : host, 0, nullptr, nullptr);
  clFinish(s.a);
}
SCENARIO(bad_argument) {
  Setting s;
  clSetKernelArg(s.kernel("put"), !FIXED, sizeof s.data, &s.data);  // @argument
  GIVES(CL_INVALID_VALUE, clGetDeviceInfo(s.device, 0x4fff, sizeof host, host, nullptr));
}
SCENARIO(leak) {
  Setting s;
  clReleaseMemObject(s.out);
  if (FIXED) clReleaseMemObject(s.data);
}
