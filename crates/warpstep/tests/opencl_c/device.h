// Builds and runs OpenCL C on the first device. Nothing here is particular to warpstep.
#pragma once
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#define CHECK(call) \
  if (cl_int status = (call)) fprintf(stderr, "%s gave %d\n", #call, status), exit(2)
#define CREATE(function, ...) ({ cl_int error; auto made = function(__VA_ARGS__, &error); CHECK(error); made; })

using Bytes = std::vector<unsigned char>;

inline cl_device_id device;
inline cl_context context;
inline cl_command_queue queue;
inline std::string build_options;
inline long checks, failures;

inline void open_device() {
  cl_platform_id platform;
  CHECK(clGetPlatformIDs(1, &platform, nullptr));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
  context = CREATE(clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  queue = CREATE(clCreateCommandQueue, context, device, 0);
}

inline cl_program build(const std::string &source, const std::string &options = "") {
  const char *text = source.c_str();
  cl_program program = CREATE(clCreateProgramWithSource, context, 1, &text, nullptr);
  if (clBuildProgram(program, 1, &device, (build_options + " " + options).c_str(), nullptr, nullptr)) {
    std::vector<char> log(1 << 22);
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, log.size(), log.data(), nullptr);
    fprintf(stderr, "%s", log.data());
    exit(2);
  }
  return program;
}

struct Memory {
  cl_mem handle;
  size_t size;
  Memory(cl_mem image) : handle(image), size(0) {}
  // With no data it is left unset.
  Memory(size_t size, const void *data = nullptr) : size(size) {
    handle = CREATE(clCreateBuffer, context, data ? CL_MEM_COPY_HOST_PTR : 0, size, const_cast<void *>(data));
  }
  template <class T> Memory(const std::vector<T> &data) : Memory(data.size() * sizeof(T), data.data()) {}
  Memory(const Memory &) = delete;
  ~Memory() { clReleaseMemObject(handle); }

  template <class T> std::vector<T> read() const {
    std::vector<T> data(size / sizeof(T));
    CHECK(clEnqueueReadBuffer(queue, handle, CL_TRUE, 0, size, data.data(), 0, nullptr, nullptr));
    return data;
  }
};

struct Argument {
  size_t size;
  const void *value;
  Argument(const Memory &memory) : size(sizeof(cl_mem)), value(&memory.handle) {}
  Argument(size_t size, const void *value) : size(size), value(value) {}
};

using Extent = std::vector<size_t>;

inline void launch(cl_program program, const std::string &name, const std::vector<Argument> &arguments,
                   Extent global, Extent local = {}, Extent offset = {}) {
  cl_kernel kernel = CREATE(clCreateKernel, program, name.c_str());
  for (size_t i = 0; i < arguments.size(); i++) CHECK(clSetKernelArg(kernel, i, arguments[i].size, arguments[i].value));
  CHECK(clEnqueueNDRangeKernel(queue, kernel, global.size(), offset.empty() ? nullptr : offset.data(), global.data(),
                               local.empty() ? nullptr : local.data(), 0, nullptr, nullptr));
  CHECK(clFinish(queue));
  clReleaseKernel(kernel);
}

#define EXPECT(truth, ...) (checks++, (truth) || (failures++ < 60 && (printf(__VA_ARGS__), puts("")), false))
#define EXPECT_EQUAL(got, wanted) \
  EXPECT((got) == (wanted), "%s:%d: %s is %.20Lg, not %.20Lg", __FILE__, __LINE__, #got, (long double)(got), \
         (long double)(wanted))
