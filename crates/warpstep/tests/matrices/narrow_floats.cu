// Every half, bfloat16 and 8-bit float, through the device's instructions and through the toolkit's host code.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>
#include <cstdio>
#include <cstring>

constexpr int operations = 21, count = 4 << 16;

template <class To, class From>
__host__ __device__ To as(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// NaNs may differ in their other bits.
__host__ __device__ uint32_t seen(float x) { return x != x ? ~0u : as<uint32_t>(x); }

// The host has no fused operation on these, but a long double holds the result, or all but a far-off remainder.
template <class T>
__host__ __device__ T fused(T a, T b, T c) {
#ifdef __CUDA_ARCH__
  return __hfma(a, b, c);
#else
  long double product = (long double)float(a) * float(b), addend = float(c);
  double sum = product + addend;
  long double rest = fabsl(product) > fabsl(addend) ? product - sum + addend : addend - sum + product;
  if ((rest < 0 || rest > 0) && !(as<uint64_t>(sum) & 1)) sum = nextafter(sum, rest > 0 ? INFINITY : -INFINITY);
  return T(sum);
#endif
}

template <class T>
__host__ __device__ uint32_t *arithmetic(uint32_t *out, uint16_t bits, uint32_t noise, float between) {
  T a = as<T>(bits), b = as<T>(uint16_t(noise)), c = as<T>(uint16_t(noise >> 16));
  T results[] = {a, T(between), __hadd(a, b), __hsub(a, b), __hmul(a, b), fused(a, b, c), __hmin(a, b), __hmax(a, b)};
  for (T result : results) *out++ = seen(float(result));
  return out;
}

__host__ __device__ void compute(uint32_t index, uint32_t *out) {
  uint16_t bits = index;
  uint32_t noise = index * 0x9e3779b1;
  // Half of the operands are close in size, where sums cancel and tie.
  if (index >> 16 & 1) noise = (noise & 0x83ff83ff) ^ bits ^ 0x3c000000;
  // Just below, at and just above the middle between two neighbours.
  int nudge = int(index >> 16) - 1;
  float near_half = as<float>(as<uint32_t>(float(as<half>(bits))) + 0x1000 + nudge);
  out = arithmetic<half>(out, bits, noise, near_half);
  out = arithmetic<nv_bfloat16>(out, bits, noise, as<float>((bits << 16) + 0x8000 + nudge));
  for (auto format : {__NV_E4M3, __NV_E5M2}) {
    auto value = [=](uint16_t pair) { return half2(__nv_cvt_fp8x2_to_halfraw2(pair, format)); };
    float2 singles{as<float>(as<uint32_t>(float(as<half>(bits))) + nudge), as<float>(noise)};
    half2 from_singles = value(__nv_cvt_float2_to_fp8x2(singles, __NV_SATFINITE, format));
    half2 from_halves = value(__nv_cvt_halfraw2_to_fp8x2(as<half2>(index * 0x10001), __NV_SATFINITE, format));
    *out++ = seen(from_singles.x) ^ seen(from_singles.y) / 3;
    *out++ = seen(from_halves.x) ^ seen(from_halves.y) / 3;
  }
  *out = (as<half>(bits) < as<half>(uint16_t(noise))) + 2 * (as<nv_bfloat16>(bits) >= as<nv_bfloat16>(uint16_t(noise)));
}

__global__ void all(uint32_t *out) {
  uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
  compute(index, out + index * operations);
}

int main() {
  uint32_t *got, wanted[operations];
  cudaMallocManaged(&got, count * sizeof wanted);
  all<<<count / 256, 256>>>(got);
  if (cudaDeviceSynchronize()) return 1;
  int wrong = 0;
  for (uint32_t index = 0; index < count; index++, got += operations) {
    compute(index, wanted);
    for (int i = 0; i < operations; i++) {
      if (got[i] != wanted[i] && wrong++ < 20) printf("operation %d on %x: %x, not %x\n", i, index, got[i], wanted[i]);
    }
  }
  printf("%d results, %d wrong\n", count * operations, wrong);
  return wrong != 0;
}
