// Arrays and objects in one line each.
#pragma once
#include "../api/scenario.h"

// An extent's 0 means that there is no such dimension.
template <class T> void upload(cudaArray_t array, cudaExtent extent, const std::vector<T> &texels) {
  cudaMemcpy3DParms copy = {};
  copy.extent = {extent.width, extent.height ? extent.height : 1, extent.depth ? extent.depth : 1};
  copy.srcPtr = {(void *)texels.data(), extent.width * sizeof(T), extent.width, copy.extent.height};
  copy.dstArray = array;
  copy.kind = cudaMemcpyHostToDevice;
  OK(cudaMemcpy3D(&copy));
}

template <class T>
cudaArray_t array_of(cudaExtent extent, const std::vector<T> &texels, unsigned flags = 0,
                     cudaChannelFormatDesc format = cudaCreateChannelDesc<T>()) {
  cudaArray_t array;
  OK(cudaMalloc3DArray(&array, &format, extent, flags));
  if (!texels.empty()) upload(array, extent, texels);
  return array;
}

inline cudaResourceDesc over(cudaArray_t array) {
  cudaResourceDesc resource = {cudaResourceTypeArray};
  resource.res.array.array = array;
  return resource;
}

template <class T> cudaResourceDesc over(T *memory, size_t count) {
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {memory, cudaCreateChannelDesc<T>(), count * sizeof(T)};
  return resource;
}

inline cudaTextureDesc sampler(cudaTextureAddressMode mode = cudaAddressModeClamp, bool linear = false,
                               bool normalized = false) {
  cudaTextureDesc sampler = {{mode, mode, mode}, linear ? cudaFilterModeLinear : cudaFilterModePoint};
  sampler.normalizedCoords = normalized;
  return sampler;
}

inline std::vector<float> counting(int count, float first = 0) {
  std::vector<float> values;
  while (count--) values.push_back(first++);
  return values;
}
