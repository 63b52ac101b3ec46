// One launch of a million threads, for timing the debugger.
#include <vector>

constexpr int THREADS = 1 << 20;

__global__ void smooth(const float *in, float *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float left = in[i > 0 ? i - 1 : i];
  float right = in[i < n - 1 ? i + 1 : i];
  float mean = (left + in[i] + right) / 3;
  out[i] = mean; // The breakpoint is here.
}

int main() {
  std::vector<float> values(THREADS, 3);
  size_t bytes = THREADS * sizeof(float);
  float *in, *out;
  cudaMalloc(&in, bytes);
  cudaMalloc(&out, bytes);
  cudaMemcpy(in, values.data(), bytes, cudaMemcpyHostToDevice);
  smooth<<<THREADS / 256, 256>>>(in, out, THREADS);
  values.back() = 0;
  cudaMemcpy(values.data(), out, bytes, cudaMemcpyDeviceToHost);
  return values.back() != 3;
}
