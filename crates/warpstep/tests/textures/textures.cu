// Correct uses of arrays, textures and surfaces. Expected values come from the formulas in the programming
// guide's "Texture Fetching", from the PTX specification, and from host arithmetic.
#include <cuda.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>

#include "setup.cuh"

template <class T, class F> __global__ void each(T *results, int count, F function) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) results[i] = function(i);
}

// What a function gives in each of so many threads.
template <class T, class F> std::vector<T> on_device(int count, F function) {
  std::vector<T> results(count);
  T *memory;
  OK(cudaMalloc(&memory, count * sizeof(T)));
  each<<<(count + 63) / 64, 64>>>(memory, count, function);
  OK(cudaMemcpy(results.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost));
  OK(cudaFree(memory));
  return results;
}
#define GETS(type, count, ...) on_device<type>(count, [=] __device__(int i) -> type { __VA_ARGS__; })
#define ONE(type, ...) GETS(type, 1, return __VA_ARGS__)[0]

cudaTextureObject_t texture_of(cudaResourceDesc resource, cudaTextureDesc how = sampler(),
                               const cudaResourceViewDesc *view = nullptr) {
  cudaTextureObject_t texture;
  OK(cudaCreateTextureObject(&texture, &resource, &how, view));
  return texture;
}

cudaSurfaceObject_t surface_of(cudaArray_t array) {
  cudaSurfaceObject_t surface;
  cudaResourceDesc resource = over(array);
  OK(cudaCreateSurfaceObject(&surface, &resource));
  return surface;
}

template <class T> std::vector<T> rows_of(cudaArray_t array, int width, int height = 1) {
  std::vector<T> texels(width * height);
  size_t bytes = width * sizeof(T);
  OK(cudaMemcpy2DFromArray(texels.data(), bytes, array, 0, 0, bytes, height, cudaMemcpyDeviceToHost));
  return texels;
}

bool operator==(float4 a, float4 b) { return a.x == b.x && a.y == b.y && a.z == b.z && a.w == b.w; }
using Floats = std::vector<float>;
using Ints = std::vector<int>;

#include "arrays.cuh"
#include "fetches.cuh"
#include "surfaces.cuh"
