// Makes cubins with NVRTC and nvJitLink, and loads them in a later process, as a client with a cache does.
#include <cuda_runtime.h>
#include <nvJitLink.h>
#include <nvrtc.h>

#include <cstdio>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

using std::string;

const string KERNEL = R"(__device__ void put(int *out, int i);
extern "C" __global__ void fill(int *out) { put(out, threadIdx.x); }
)";

string read(const char *path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

#define COMPILE(kind, source, option) compile(source, option, nvrtcGet##kind##Size, nvrtcGet##kind)

template <typename Measure, typename Get>
string compile(const string &source, const char *option, Measure measure, Get get) {
  nvrtcProgram program;
  size_t size = 0;
  const char *options[] = {"-arch=sm_80", option};
  nvrtcCreateProgram(&program, source.c_str(), "unit.cu", 0, nullptr, nullptr);
  nvrtcCompileProgram(program, 2, options);
  measure(program, &size);
  string output(size, 0);
  get(program, output.data());
  return output;
}

string link(bool optimises, const std::vector<std::pair<nvJitLinkInputType, string>> &inputs) {
  nvJitLinkHandle handle;
  size_t size = 0;
  const char *options[] = {"-arch=sm_80", "-lto"};
  nvJitLinkCreate(&handle, optimises ? 2 : 1, options);
  for (auto &[kind, bytes] : inputs) nvJitLinkAddData(handle, kind, bytes.data(), bytes.size(), "input");
  nvJitLinkComplete(handle);
  nvJitLinkGetLinkedCubinSize(handle, &size);
  string output(size, 0);
  nvJitLinkGetLinkedCubin(handle, output.data());
  nvJitLinkDestroy(&handle);
  return output;
}

int main(int, char **argv) {
  if (string(argv[1]) == "make") {
    string put = read("put.cu"), ir = COMPILE(LTOIR, KERNEL, "-dlto"), ptx = COMPILE(PTX, put, "-rdc=true");
    string cubin = COMPILE(CUBIN, KERNEL, "-rdc=true");
    std::ofstream("whole") << COMPILE(CUBIN, put + KERNEL, "-std=c++17");
    std::ofstream("linked") << link(false, {{NVJITLINK_INPUT_CUBIN, cubin}, {NVJITLINK_INPUT_PTX, ptx}});
    std::ofstream("mixed") << link(true, {{NVJITLINK_INPUT_LTOIR, ir}, {NVJITLINK_INPUT_PTX, ptx}});
    std::ofstream("optimised")
        << link(true, {{NVJITLINK_INPUT_ANY, ir}, {NVJITLINK_INPUT_LTOIR, COMPILE(LTOIR, put, "-dlto")}});
    return 0;
  }
  cudaLibrary_t library;
  cudaKernel_t kernel;
  int *out;
  void *arguments[] = {&out};
  cudaLibraryLoadData(&library, read(argv[1]).data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  cudaLibraryGetKernel(&kernel, library, "fill");
  cudaMallocManaged(&out, 4 * sizeof(int));
  cudaLaunchKernel((void *)kernel, 1, 5, arguments, 0, nullptr);
  cudaDeviceSynchronize();
  printf("%d\n", out[3]);
}
