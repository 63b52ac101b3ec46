// y = a * x + y, with a bug: the bounds test lets one thread too many through.
#include <cstdio>
#include <vector>

__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i > n) return;
  y[i] = a * x[i] + y[i];
}

int main() {
  const int n = 1000, padded = 1024;
  std::vector<float> ones(n, 1.0f);
  float *x, *y;
  cudaMalloc(&x, n * sizeof(float));
  cudaMalloc(&y, padded * sizeof(float));
  cudaMemcpy(x, ones.data(), n * sizeof(float), cudaMemcpyHostToDevice);
  cudaMemset(y, 0, padded * sizeof(float));

  saxpy<<<padded / 256, 256>>>(n, 2.0f, x, y);

  float last = 0;
  cudaMemcpy(&last, y + n - 1, sizeof last, cudaMemcpyDeviceToHost);
  printf("y[%d] = %g\n", n - 1, last);
  cudaFree(x);
  cudaFree(y);
}
