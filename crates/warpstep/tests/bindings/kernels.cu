extern "C" __global__ void scale(float *values, float factor, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= factor;
}

extern "C" __global__ void halfway(float *values, cudaTextureObject_t texture) {
  values[threadIdx.x] = tex1D<float>(texture, threadIdx.x + 1.0f);
}
