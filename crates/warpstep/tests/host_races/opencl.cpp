// The host's memory in commands that don't block (OpenCL API, sections 5.2.2 and 5.2.4), in the form of bugs.cu.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "../api/scenario.h"

#define FIXED (arguments[0] != nullptr)
const size_t N = 64, BYTES = N * sizeof(int);

struct Setting {
  cl_command_queue queue;
  cl_mem data;

  Setting() {
    cl_platform_id platform;
    cl_device_id device;
    OK(clGetPlatformIDs(1, &platform, nullptr));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
    data = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, std::vector<int>(N, 7).data(), nullptr);
  }

  void read(int *to, cl_event *event = nullptr) {
    OK(clEnqueueReadBuffer(queue, data, CL_FALSE, 0, BYTES, to, 0, nullptr, event));  // @read
  }

  void write(const int *from) {
    OK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, BYTES, from, 0, nullptr, nullptr));  // @write
  }
};

SCENARIO(local) {
  Setting it;
  int out[N];
  it.read(out);
  OK(FIXED ? clFinish(it.queue) : clFlush(it.queue));
  EXPECT(out[3] == 7);  // @local
}

SCENARIO(heap) {
  Setting it;
  std::vector<int> out(N);
  cl_event done;
  it.read(out.data(), &done);
  printf("%s\n", std::string(100, 'x').c_str());
  if (FIXED) OK(clWaitForEvents(1, &done));
  EXPECT(out[3] == 7);  // @heap
}

SCENARIO(source) {
  static const int constants[N] = {1};
  static int in[N], out[N];
  Setting it;
  it.write(constants), it.write(in);
  OK(clEnqueueReadBuffer(it.queue, it.data, FIXED, 0, BYTES, out, 0, nullptr, nullptr));
  in[0] = constants[0];  // @source
}

SCENARIO(freed) {
  Setting it;
  int *in = (int *)calloc(N, sizeof(int));
  it.write(in);
  if (FIXED) OK(clFinish(it.queue));
  free(in);  // @freed
}

SCENARIO(mapped) {
  Setting it;
  void *out = clEnqueueMapBuffer(it.queue, it.data, FIXED, CL_MAP_READ, 0, BYTES, 0, 0, 0, 0);  // @map
  EXPECT(*(int *)out == 7);  // @mapped
  OK(clEnqueueUnmapMemObject(it.queue, it.data, out, 0, nullptr, nullptr));
  OK(clFinish(it.queue));
}
