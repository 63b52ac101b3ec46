// CUDA's maths library against the host's in `long double`, and its 16-bit and 128-bit numbers.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <limits>

#include "expect.h"

// The name, its arguments, and the CUDA C++ Programming Guide's bounds in ulps for float and double.
// clang-format off
#define MATHS_FUNCTIONS(F) \
  F(cbrt, (x), 1, 1) F(hypot, (x, y), 3, 2) F(pow, (x, y), 4, 2) F(ldexp, (x, -130), 0, 0) F(logb, (x), 0, 0) \
  F(exp, (x), 2, 1) F(exp2, (x), 2, 1) F(exp10, (x), 2, 1) F(expm1, (x), 1, 1) \
  F(log, (x), 1, 1) F(log2, (x), 1, 1) F(log10, (x), 2, 1) F(log1p, (x), 1, 1) \
  F(sin, (x), 2, 2) F(cos, (x), 2, 2) F(tan, (x), 4, 2) F(asin, (x), 2, 2) F(acos, (x), 2, 2) F(atan, (x), 2, 2) \
  F(atan2, (x, y), 3, 2) F(sinh, (x), 3, 2) F(cosh, (x), 2, 1) F(tanh, (x), 2, 1) \
  F(asinh, (x), 3, 3) F(acosh, (x), 4, 3) F(atanh, (x), 3, 2) \
  F(erf, (x), 2, 2) F(erfc, (x), 4, 5) F(tgamma, (x), 5, 10) F(lgamma, (fabs(x)), 6, 4) \
  F(fmod, (x, y), 0, 0) F(remainder, (x, y), 0, 0) F(copysign, (x, y), 0, 0) \
  F(round, (x), 0, 0) F(rint, (x), 0, 0) F(floor, (x), 0, 0) F(ceil, (x), 0, 0) F(trunc, (x), 0, 0)
// clang-format on

constexpr int maths_inputs = 2048;

template <class T>
__global__ void evaluate(const T *inputs, T *out) {
  T x = inputs[global_id()], y = inputs[maths_inputs + global_id()];
  out += global_id();
#define EVALUATE(name, arguments, ...) *out = name arguments, out += maths_inputs;
  MATHS_FUNCTIONS(EVALUATE)
}

template <class T>
void expect_close(const char *name, T x, T y, T got, T wanted, int ulps) {
  T low = wanted, high = wanted;
  for (int i = 0; i < ulps; i++) low = std::nextafter(low, -T(INFINITY)), high = std::nextafter(high, T(INFINITY));
  comparisons++;
  if (std::isnan(wanted) ? std::isnan(got) : low <= got && got <= high && std::signbit(got) == std::signbit(wanted))
    return;
  if (++failures <= 40) printf("%s of %zu bytes, x=%a y=%a: got %a, wanted %a\n", name, sizeof(T), x, y, got, wanted);
}

template <class T>
void maths_in() {
  using Limits = std::numeric_limits<T>;
  const T edges[] = {0,        -T(0),     1,  -1, 0.5, 2, -3, Limits::denorm_min(), Limits::min(), Limits::max(),
                     INFINITY, -INFINITY, NAN};
#define COUNT(...) +1
  T *inputs = zeroed<T>(2 * maths_inputs), *out = zeroed<T>((MATHS_FUNCTIONS(COUNT)) * maths_inputs);
  for (int i = 0; i < 2 * maths_inputs; i++) {
    int row = i % maths_inputs, spread = row % 4 ? 6 : Limits::max_exponent;
    long double fraction = int(scramble(i + 1)) * 0x1p-31L + scramble(~i) * 0x1p-63L;
    inputs[i] = row < 13 * 13 ? edges[i == row ? row % 13 : row / 13]
                              : ldexpl(fraction, int(scramble(i * 7) % (2 * spread)) - spread);
  }
  evaluate<<<maths_inputs / 128, 128>>>(inputs, out);
  finish_launch();
#define COMPARE(name, arguments, float_ulps, double_ulps)                                               \
  for (int i = 0; i < maths_inputs; i++) {                                                              \
    long double x = inputs[i], y = inputs[maths_inputs + i];                                            \
    expect_close<T>(#name, x, y, *out++, name##l arguments, sizeof(T) == 4 ? float_ulps : double_ulps); \
  }
  MATHS_FUNCTIONS(COMPARE)
}

// nvcc expands these into long sequences that lean on details of the carry flag and of `rcp.approx`.
BOTH u64 wide_integers(unsigned id) {
  using u128 = unsigned __int128;
  u128 state = id, total = 0;
  auto next = [&] { return state = state * (u128(0x2360ed051fc65da4) << 64 | 0x4385df649fccf645) + 12345; };
  for (unsigned i = 0; i < 64; i++) {
    __int128 a = __int128(next()) >> scramble(id + i) % 100, b = __int128(next()) >> (id + 2 * i) % 128 | 1;
    total = total * 3 + a / b + a % b + u128(a) / u128(b) + u128(a) % u128(b) + (a < b);
    total += __int128(double(a / 2)) + u128(float(u128(b) / 2)) + (total >> 64);
  }
  return total;
}

// The headers emulate on the host what they do with instructions on the device.
template <class Narrow>
BOTH u64 narrow_floats(unsigned id) {
  u64 total = 0;
  for (unsigned i = 0; i < 16; i++) {
    Narrow a = int(scramble(id * 16 + i)) * 0x1p-26f, b = (int(scramble(~id - i)) >> 8 | 1 << 12) * 0x1p-20 + 9;
    for (Narrow result : {a + b, a - b, a * b, a / b, -a, __habs(b), __hmax(a, b), Narrow(int(a) * 101)}) {
      total = total * 31 + (long long)(float(result) * 0x1p30f) + (result < a);
    }
  }
  return total;
}

inline void maths() {
  SAME_AS_HOST(wide_integers);
  SAME_AS_HOST(narrow_floats<__half>);
  SAME_AS_HOST(narrow_floats<__nv_bfloat16>);
  maths_in<float>();
  maths_in<double>();
}
