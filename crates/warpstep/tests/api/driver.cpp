// The driver API, from a program that no CUDA compiler has touched.
#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>

#include <thread>

#include "scenario.h"

#define HEADER ".version 7.0\n.target sm_70\n.address_size 64\n"
// data[tid] = data[tid] * factor + bias()
static const std::string scale = R"(
.visible .entry scale(.param .u32 factor, .param .u64 data) {
  .reg .u32 %r<4>;
  .reg .u64 %d<2>;
  ld.param.u64 %d0, [data];
  ld.param.u32 %r0, [factor];
  mov.u32 %r1, %tid.x;
  mad.wide.u32 %d1, %r1, 4, %d0;
  ld.global.u32 %r2, [%d1];
  { .param .u32 result; call (result), bias, (); ld.param.u32 %r3, [result]; }
  mad.lo.u32 %r2, %r2, %r0, %r3;
  st.global.u32 [%d1], %r2;
  ret;
})";
static const std::string bias = R"(
.visible .global .u32 offset = 100;
.visible .func (.param .u32 result) bias() {
  .reg .u32 %r;
  ld.global.u32 %r, [offset];
  st.param.u32 [result], %r;
  ret;
})";
static std::string whole = HEADER + bias + scale, callee = HEADER + bias;
static std::string caller = HEADER ".extern .func (.param .u32 result) bias();" + scale;

using Ints = std::vector<int>;

static CUcontext start() {
  CUcontext context;
  OK(cuInit(0));
  OK(cuCtxCreate(&context, nullptr, 0, 0));
  return context;
}

static CUdeviceptr upload(const Ints &values) {
  CUdeviceptr data;
  OK(cuMemAlloc(&data, values.size() * 4));
  OK(cuMemcpyHtoD(data, values.data(), values.size() * 4));
  return data;
}

static Ints download(CUdeviceptr data, int count) {
  Ints values(count);
  OK(cuMemcpyDtoH(values.data(), data, count * 4));
  return values;
}

static Ints scaled(CUfunction function) {
  CUdeviceptr data = upload({1, 2});
  int factor = 3;
  void *parameters[] = {&factor, &data};
  OK(cuLaunchKernel(function, 1, 1, 1, 2, 1, 1, 0, nullptr, parameters, nullptr));
  return download(data, 2);
}

static CUfunction scale_of(CUmodule module) {
  CUfunction function;
  OK(cuModuleGetFunction(&function, module, "scale"));
  return function;
}

SCENARIO(contexts) {
  CUdeviceptr data;
  CUcontext current, second;
  GIVES(CUDA_ERROR_NOT_INITIALIZED, cuMemAlloc(&data, 4));
  OK(cuInit(0));
  GIVES(CUDA_ERROR_INVALID_CONTEXT, cuMemAlloc(&data, 4));
  CUcontext first = start();
  GIVES(CUDA_ERROR_INVALID_VALUE, cuMemAlloc(&data, 0));
  data = upload({5});
  OK(cuCtxCreate(&second, nullptr, 0, 0));
  CUdeviceptr lost = upload({6});
  std::thread([&] {
    GIVES(CUDA_ERROR_INVALID_CONTEXT, cuCtxSynchronize());
    OK(cuCtxPushCurrent(first));
    OK(cuCtxPopCurrent(&current));
    EXPECT(current == first);
  }).join();
  OK(cuCtxDestroy(second));
  OK(cuCtxGetCurrent(&current));
  EXPECT(current == first && download(data, 1) == Ints{5});
  GIVES(CUDA_ERROR_INVALID_VALUE, cuPointerGetAttribute(&current, CU_POINTER_ATTRIBUTE_CONTEXT, lost));
  OK(cuPointerGetAttribute(&current, CU_POINTER_ATTRIBUTE_CONTEXT, data));
  EXPECT(current == first);

  unsigned flags;
  int active;
  OK(cuDevicePrimaryCtxRetain(&current, 0));
  EXPECT(cuDevicePrimaryCtxGetState(0, &flags, &active) == CUDA_SUCCESS && active);
  OK(cuDevicePrimaryCtxRelease(0));
  EXPECT(cuDevicePrimaryCtxGetState(0, &flags, &active) == CUDA_SUCCESS && !active);
}

SCENARIO(modules) {
  start();
  CUmodule module;
  CUfunction function;
  CUdeviceptr offset, data = upload({4});
  size_t size;
  OK(cuModuleLoadData(&module, whole.c_str()));
  GIVES(CUDA_ERROR_NOT_FOUND, cuModuleGetFunction(&function, module, "absent"));
  GIVES(CUDA_ERROR_FILE_NOT_FOUND, cuModuleLoad(&module, "/absent.ptx"));
  function = scale_of(module);
  EXPECT(scaled(function) == Ints{103, 106});
  OK(cuModuleGetGlobal(&offset, &size, module, "offset"));
  OK(cuMemsetD32(offset, 1000, size / 4));

  struct { int factor; CUdeviceptr data; } packed = {2, data};
  size = sizeof packed;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
  CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, 0};
  OK(cuLaunchKernelEx(&config, function, nullptr, extra));
  EXPECT(download(data, 1) == Ints{3016});
  size = 8;
  GIVES(CUDA_ERROR_INVALID_VALUE, cuLaunchKernelEx(&config, function, nullptr, extra));
  GIVES(CUDA_ERROR_INVALID_VALUE, cuLaunchKernelEx(&config, function, nullptr, nullptr));
  int grid, block;
  OK(cuOccupancyMaxPotentialBlockSize(&grid, &block, function, nullptr, 0, 256));
  EXPECT(block == 256);
  OK(cuModuleUnload(module));
  GIVES(CUDA_ERROR_INVALID_HANDLE, cuLaunchKernelEx(&config, function, nullptr, extra));
}

SCENARIO(libraries) {
  CUlibrary library;
  CUkernel kernel, listed;
  CUfunction function;
  const char *name;
  OK(cuInit(0));
  OK(cuLibraryLoadData(&library, whole.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetKernel(&kernel, library, "scale"));
  OK(cuLibraryEnumerateKernels(&listed, 1, library));
  OK(cuKernelGetName(&name, kernel));
  EXPECT(listed == kernel && !strcmp(name, "scale"));
  for (int context = 0; context < 2; context++) {
    start();
    OK(cuKernelGetFunction(&function, kernel));
    EXPECT(scaled(function) == Ints{103, 106});
    CUdeviceptr offset;
    OK(cuLibraryGetGlobal(&offset, nullptr, library, "offset"));
    OK(cuMemsetD8(offset, 0, 4));
  }
  OK(cuLibraryUnload(library));
}

SCENARIO(linking) {
  start();
  char log[256];
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)sizeof log}, *image;
  CUlinkState linker;
  CUmodule module;
  size_t size;
  OK(cuLinkCreate(2, options, values, &linker));
  OK(cuLinkAddData(linker, CU_JIT_INPUT_PTX, caller.data(), caller.size(), "caller", 0, nullptr, nullptr));
  OK(cuLinkAddData(linker, CU_JIT_INPUT_PTX, callee.data(), callee.size() + 1, nullptr, 0, nullptr, nullptr));
  OK(cuLinkComplete(linker, &image, &size));
  std::vector<char> kept((char *)image, (char *)image + size);
  OK(cuLinkAddData(linker, CU_JIT_INPUT_PTX, callee.data(), callee.size() + 1, "again", 0, nullptr, nullptr));
  EXPECT(cuLinkComplete(linker, &image, &size) != CUDA_SUCCESS && strstr(log, "twice"));
  OK(cuLinkDestroy(linker));
  OK(cuModuleLoadData(&module, kept.data()));
  EXPECT(scaled(scale_of(module)) == Ints{103, 106});
}

SCENARIO(compiler_log) {
  start();
  char log[200];
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_ERROR_LOG_BUFFER};
  CUmodule module;
  for (size_t capacity : {sizeof log - 1, size_t(8)}) {
    memset(log, 'x', sizeof log);
    void *values[] = {(void *)capacity, log};
    GIVES(CUDA_ERROR_INVALID_PTX, cuModuleLoadDataEx(&module, HEADER ".entry k() {\n ld [; }", 2, options, values));
    EXPECT(size_t(values[0]) == strlen(log) + 1 && log[capacity] == 'x' && (capacity == 8 || strstr(log, ":5:")));
  }
  EXPECT(cuModuleLoadData(&module, "") != CUDA_SUCCESS);
  const char *name;
  OK(cuGetErrorName(CUDA_ERROR_INVALID_PTX, &name));
  EXPECT(!strcmp(name, "CUDA_ERROR_INVALID_PTX"));
}

SCENARIO(shaped_copies) {
  start();
  Ints back(4);
  CUdeviceptr data = upload({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  OK(cuMemsetD2D16(data + 4, 24, 0xffff, 2, 2));
  CUDA_MEMCPY2D plane = {};
  plane.srcMemoryType = CU_MEMORYTYPE_DEVICE, plane.srcDevice = data, plane.srcPitch = 12;
  plane.srcXInBytes = 4, plane.srcY = 1, plane.WidthInBytes = 8, plane.Height = 2;
  plane.dstMemoryType = CU_MEMORYTYPE_HOST, plane.dstHost = back.data(), plane.dstPitch = 8;
  OK(cuMemcpy2D(&plane));
  EXPECT(back == Ints{4, 5, -1, 8});
  CUDA_MEMCPY3D volume = {};
  volume.srcMemoryType = CU_MEMORYTYPE_UNIFIED, volume.srcDevice = data, volume.srcPitch = 8, volume.srcHeight = 2;
  volume.srcZ = 1, volume.WidthInBytes = 4, volume.Height = 2, volume.Depth = 2;
  volume.dstMemoryType = CU_MEMORYTYPE_HOST, volume.dstHost = back.data(), volume.dstPitch = 4, volume.dstHeight = 2;
  OK(cuMemcpy3D(&volume));
  EXPECT(back == Ints{4, 6, 8, 10});
}

// As cuda-bindings does it.
SCENARIO(entry_points) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  auto look_up = (PFN_cuGetProcAddress_v12000)dlsym(driver, "cuGetProcAddress_v2");
  auto finds = [&](const char *name, int version, int flags, const char *symbol) {
    void *function;
    CUdriverProcAddressQueryResult status;
    OK(look_up(name, &function, version, flags, &status));
    if (!symbol) return !function && status == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return function && function == dlsym(driver, symbol) && status == CU_GET_PROC_ADDRESS_SUCCESS;
  };
  EXPECT(finds("cuMemAlloc", 3020, 0, "cuMemAlloc_v2") && finds("cuInit", 13000, 0, "cuInit"));
  EXPECT(finds("cuCtxCreate", 3020, 0, "cuCtxCreate_v2") && finds("cuCtxCreate", 13000, 0, "cuCtxCreate_v4"));
  EXPECT(finds("cuCtxSynchronize", 12000, 0, "cuCtxSynchronize"));
  EXPECT(finds("cuMemcpyHtoD", 13000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, "cuMemcpyHtoD_v2_ptds"));
  EXPECT(finds("cuNothing", 13000, 0, nullptr) && finds("cuserid", 13000, 0, nullptr));
}
