// What unset memory holds. The argument is the scenario.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

__global__ void clear(float *out) { out[threadIdx.x] = 0; }
__global__ void move_out(double *out, int i) {
  __shared__ double shared[4];
  double local[64], *block = (double *)malloc(32);
  shared[i + 1] = local[i + 1] = block[i + 1] = 0;
  out[0] = shared[i], out[1] = local[2 * i], out[2] = block[i];
  free(block);
}
struct Flags { unsigned char ready : 1, failed : 1; };
__global__ void set_ready(Flags *flags) { flags->ready = 1; }
__global__ void decide(const Flags *flags, bool bad) {
  if (bad ? flags->failed : !flags->ready) printf("?");
}

bool is_nan(const void *device) {
  double value;
  cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost);
  auto as = [&](auto narrow) { return memcpy((void *)&narrow, &value, sizeof narrow), std::isnan((float)narrow); };
  return std::isnan(value) && as(0.f) && as(__half()) && as(__nv_bfloat16()) && as(__nv_fp8_e4m3()) &&
         as(__nv_fp8_e5m2()) && as(__nv_fp8_e8m0());
}

int main(int, char **argv) {
  const std::string scenario = argv[1];
  char *device, *other;
  if (scenario == "everywhere") {
    std::vector<char> zeros(5 << 20);
    for (size_t size : {size_t{64}, size_t{1} << 20, size_t{30} << 30}) {
      cudaMalloc(&device, size);
      printf("%d%d", is_nan(device), is_nan(device + size - 8));
    }
    cudaMemcpy(device + 1000, zeros.data(), zeros.size(), cudaMemcpyHostToDevice);
    printf(" %d%d%d", is_nan(device + 992), !is_nan(device + (3 << 20)), is_nan(device + 1000 + zeros.size()));
    cudaMallocAsync(&other, 64, 0);
    printf(" %d ", is_nan(other));
    cudaMemset(other, 0, 64), move_out<<<1, 1>>>((double *)other, 0);
    printf("%d%d%d\n", is_nan(other), is_nan(other + 8), is_nan(other + 16));
    return 0;
  }
  cudaMalloc(&device, 256), cudaMalloc(&other, 256);
  if (scenario == "bits") {
    set_ready<<<1, 1>>>((Flags *)device), cudaMemcpy(other, device, 256, cudaMemcpyDeviceToDevice);
    decide<<<1, 1>>>((Flags *)other, argv[2] == std::string("bad"));
    return cudaDeviceSynchronize();
  }
  float pageable[64], *host = pageable;
  if (scenario == "pinned") cudaMallocHost(&host, 256);
  clear<<<1, 32>>>((float *)device);
  cudaMemcpy(host, device, 128, cudaMemcpyDeviceToHost);
  cudaMemcpy(host, device, 256, cudaMemcpyDeviceToHost);  // the copy
  return host[scenario == "part" ? 31 : 32] != 0;
}
