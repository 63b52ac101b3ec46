// What the scenarios share. A scenario is chosen by argv[1], and exits with 3 at its first wrong value.
#pragma once
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

inline void expect(long long got, long long wanted, const char *what, const char *file, int line) {
  if (got == wanted) return;
  fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, what, got, wanted);
  exit(3);
}
#define SAME(got, wanted) expect((long long)(got), (long long)(wanted), #got, __FILE__, __LINE__)
#define HOLDS(condition) SAME(bool(condition), true)
#define OK(call) SAME(call, CL_SUCCESS)
// For a function whose last parameter takes its error code.
#define MAKE(function, ...) \
  [&] { cl_int error = 1; auto made = function(__VA_ARGS__, &error); OK(error); return made; }()
#define REFUSED(wanted, function, ...) \
  do { cl_int error = 1; HOLDS(!function(__VA_ARGS__, &error)); SAME(error, wanted); } while (0)
#define INFO(type, function, ...) \
  [&] { type value; size_t size; OK(function(__VA_ARGS__, sizeof value, &value, &size)); \
        SAME(size, sizeof value); return value; }()
#define TEXT(function, ...) \
  [&] { static char text[1 << 16]; OK(function(__VA_ARGS__, sizeof text, text, nullptr)); return std::string(text); }()
#define NO_EVENTS 0, nullptr, nullptr

inline std::map<std::string, void (*)()> scenarios;
#define SCENARIO(name) \
  void name##_scenario(); \
  static auto name##_entry = scenarios[#name] = name##_scenario; \
  void name##_scenario()

using Ints = std::vector<int>;

inline char **arguments;
inline cl_device_id device;
inline cl_context context;
inline cl_command_queue queue;

inline cl_program from_source(const char *source) { return MAKE(clCreateProgramWithSource, context, 1, &source, nullptr); }

inline std::string read_file(const char *path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

inline cl_program build(const char *source, const char *options = "") {
  cl_program program = from_source(source);
  cl_int status = clBuildProgram(program, 0, nullptr, options, nullptr, nullptr);
  if (status) fputs(TEXT(clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG).c_str(), stderr);
  OK(status);
  return program;
}

// From kernels.cl, in the working folder.
inline cl_kernel kernel(const char *name) {
  static cl_program program = build(read_file("kernels.cl").c_str());
  return MAKE(clCreateKernel, program, name);
}

struct Local { size_t size; };
inline cl_int set(cl_kernel kernel, cl_uint index, Local local) { return clSetKernelArg(kernel, index, local.size, nullptr); }
template <class T> cl_int set(cl_kernel kernel, cl_uint index, T value) { return clSetKernelArg(kernel, index, sizeof value, &value); }

template <class... T> cl_kernel with(cl_kernel kernel, T... values) {
  cl_uint index = 0;
  (OK(set(kernel, index++, values)), ...);
  return kernel;
}

inline cl_event launch(cl_kernel kernel, size_t global, size_t local = 0, cl_command_queue on = queue,
                       std::vector<cl_event> waits = {}) {
  cl_event event;
  OK(clEnqueueNDRangeKernel(on, kernel, 1, nullptr, &global, local ? &local : nullptr, waits.size(),
                            waits.empty() ? nullptr : waits.data(), &event));
  return event;
}

inline Ints counting(size_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

inline cl_mem upload(Ints values, cl_mem_flags flags = 0) {
  return MAKE(clCreateBuffer, context, flags | CL_MEM_COPY_HOST_PTR, values.size() * 4, values.data());
}

inline Ints download(cl_mem buffer) {
  Ints values(INFO(size_t, clGetMemObjectInfo, buffer, CL_MEM_SIZE) / 4);
  OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, values.size() * 4, values.data(), NO_EVENTS));
  return values;
}

// In ints.
inline cl_mem part_of(cl_mem buffer, size_t first, size_t count, cl_mem_flags flags = 0) {
  cl_buffer_region region{first * 4, count * 4};
  return MAKE(clCreateSubBuffer, buffer, flags, CL_BUFFER_CREATE_TYPE_REGION, &region);
}

inline int *map(cl_mem buffer, cl_map_flags flags, size_t first, size_t count) {
  return (int *)MAKE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, flags, first * 4, count * 4, NO_EVENTS);
}

inline cl_int status_of(cl_event event) { return INFO(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS); }
