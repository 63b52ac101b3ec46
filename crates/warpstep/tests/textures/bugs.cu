// Each scenario but the last has one bug.
#include "setup.cuh"

__device__ float sink[64];

__global__ void fetch(cudaTextureObject_t texture, float shift) {
  float texel = tex2D<float>(texture, threadIdx.x + shift, 0.5f);
  sink[threadIdx.x] = texel * 2;
}
__global__ void write(cudaSurfaceObject_t surface, int step, int row) {
  surf2Dwrite(100.f + threadIdx.x, surface, threadIdx.x * step, row);
}
__global__ void in_place(cudaTextureObject_t texture, cudaSurfaceObject_t surface) {
  float left = tex2D<float>(texture, threadIdx.x - 1.f, 0);
  surf2Dwrite(left + 1, surface, threadIdx.x * 4, 0);
}

struct Image {
  cudaArray_t array;
  cudaTextureObject_t texture;
  cudaSurfaceObject_t surface;

  Image(std::vector<float> texels = counting(16), cudaExtent extent = {8, 2}, unsigned flags = 0) {
    cudaResourceDesc resource = over(array = array_of(extent, texels, flags | cudaArraySurfaceLoadStore));
    cudaTextureDesc how = sampler(cudaAddressModeClamp, true);
    OK(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    OK(cudaCreateSurfaceObject(&surface, &resource));
  }
  ~Image() { puts(cudaGetErrorName(cudaDeviceSynchronize())); }
};

SCENARIO(destroyed) {
  Image image;
  cudaDestroyTextureObject(image.texture);
  fetch<<<1, 8>>>(image.texture, 0.5f);
}
SCENARIO(freed_array) {
  Image image;
  cudaFreeArray(image.array);
  fetch<<<1, 8>>>(image.texture, 0.5f);
}
SCENARIO(freed_under_surface) {
  Image image;
  OK(cudaFreeArray(image.array));
  write<<<1, 8>>>(image.surface, 4, 0);
}
SCENARIO(never_made) { fetch<<<1, 8>>>(Image().texture + 98, 0.5f); }
SCENARIO(surface_as_texture) { fetch<<<1, 8>>>(Image().surface, 0.5f); }
SCENARIO(layered) { fetch<<<1, 8>>>(Image(counting(16), {8, 1, 2}, cudaArrayLayered).texture, 0.5f); }
SCENARIO(past_the_row) { write<<<1, 9>>>(Image().surface, 4, 0); }
SCENARIO(past_the_last_row) { write<<<1, 8>>>(Image().surface, 4, 2); }
SCENARIO(texels_for_bytes) { write<<<1, 2>>>(Image().surface, 1, 0); }
SCENARIO(one_texel) { write<<<1, 8>>>(Image().surface, 0, 0); }
SCENARIO(blur_in_place) {
  Image image;
  in_place<<<1, 8>>>(image.texture, image.surface);
}
SCENARIO(two_streams) {
  Image image;
  cudaStream_t streams[2];
  for (auto &stream : streams) cudaStreamCreate(&stream);
  write<<<1, 8, 0, streams[0]>>>(image.surface, 4, 0);
  fetch<<<1, 8, 0, streams[1]>>>(image.texture, 0.5f);
}
SCENARIO(column_never_copied) {
  Image image(std::vector<float>{});
  cudaMemcpy2DToArray(image.array, 0, 0, counting(14).data(), 28, 28, 2, cudaMemcpyHostToDevice);
  fetch<<<1, 7>>>(image.texture, 0.75f);
}
SCENARIO(longer_than_its_memory) {
  Image image;
  float *memory;
  cudaMalloc(&memory, 16), cudaMemset(memory, 0, 16);
  cudaResourceDesc resource = over(memory, 16);
  cudaTextureDesc how = sampler();
  cudaCreateTextureObject(&image.texture, &resource, &how, nullptr);
  fetch<<<1, 5>>>(image.texture, 0);
}

// No bug: this one is for the debugger.
__global__ void twice(cudaTextureObject_t texture, cudaSurfaceObject_t surface) {
  int x = threadIdx.x * 4;
  float value = tex2D<float>(texture, threadIdx.x + 1.f, 1.5f);
  surf2Dwrite(value, surface, x, 0);
  surf2Dwrite(surf2Dread<float>(surface, x, 0) * 2, surface, x, 0);
  value = surf2Dread<float>(surface, x, 0);
  sink[threadIdx.x] = value;
}
SCENARIO(correct) {
  Image image;
  twice<<<1, 8>>>(image.texture, image.surface);
}
