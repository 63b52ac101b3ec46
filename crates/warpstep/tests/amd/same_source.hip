// Each expression is computed by the device and by the host, on edge values and on random ones. So this holds the
// sequences that the compiler and the maths library make of vector instructions to the host's arithmetic.
#include <hip/hip_runtime.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <limits>
#include <type_traits>

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f16 = _Float16;
using f16x2 = f16 __attribute__((ext_vector_type(2)));
using i16x2 = short __attribute__((ext_vector_type(2)));
using f32x2 = float __attribute__((ext_vector_type(2)));

constexpr int COUNT = 1000, EDGES = 20;
int failures, cases;

template <class To, class From> __host__ __device__ To as(From from) { return __builtin_bit_cast(To, from); }

u64 random_bits() {
  static u64 state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return state ^ state >> 29;
}

template <class T> constexpr bool is_float = std::is_floating_point_v<T> || std::is_same_v<T, f16>;

template <class T> T edge(int index) {
  if constexpr (is_float<T>) {
    double least = sizeof(T) == 8 ? 0x1p-1022 : sizeof(T) == 4 ? 0x1p-126 : 0x1p-14;
    const double sizes[] = {0, 1, 0.5, 2.5, 3, least, least * 0.375, 3.75 / least, INFINITY, NAN};
    return T(index % 2 ? -sizes[index / 2] : sizes[index / 2]);
  } else {
    const u64 top = 1ull << (8 * sizeof(T) - 1), sizes[] = {0, 1, 2, 7, 31, 32, 255, 0x800000, top - 1, top + 1};
    return T(index % 2 ? ~sizes[index / 2] : sizes[index / 2]);
  }
}

// Every pair of edges comes first. Of the random floats, half are moderate, and half have any bits.
template <class T> T operand(int place, int which) {
  if (place < EDGES * EDGES) return edge<T>(which == 0 ? place % EDGES : which == 1 ? place / EDGES : random_bits() % EDGES);
  u64 bits = random_bits();
  if constexpr (!is_float<T>) return T(place % 2 ? bits : bits >> random_bits() % 64);
  T any;
  memcpy(&any, &bits, sizeof any);
  return place % 2 && any == any ? any : T(ldexp(double(i64(bits)), int(random_bits() % 10) - 67));
}

template <class T> bool agree(T device, T host, int places) {
  if constexpr (is_float<T>) {
    if (device != device || host != host) return device != device && host != host;
    using Bits = std::conditional_t<sizeof(T) == 8, i64, std::conditional_t<sizeof(T) == 4, int, short>>;
    return (as<Bits>(device) < 0) == (as<Bits>(host) < 0) && llabs(i64(as<Bits>(device)) - as<Bits>(host)) <= places;
  }
  return device == host;
}

template <class T, class R, class F> __global__ void apply(const T *in, R *out, F function) {
  int place = blockIdx.x * blockDim.x + threadIdx.x;
  if (place < COUNT) out[place] = function(in[place], in[COUNT + place], in[2 * COUNT + place]);
}

template <class T, class F> void compare(const char *text, int places, F function) {
  using R = decltype(function(T(), T(), T()));
  T *in;
  R *out;
  if (hipMallocManaged(&in, 3 * COUNT * sizeof(T)) || hipMallocManaged(&out, COUNT * sizeof(R))) exit(2);
  for (int at = 0; at < 3 * COUNT; at++) in[at] = operand<T>(at % COUNT, at / COUNT);
  apply<<<COUNT / 128 + 1, 128>>>(in, out, function);
  if (hipDeviceSynchronize()) exit(2);
  for (int at = 0; at < COUNT; at++) {
    T a = in[at], b = in[COUNT + at], c = in[2 * COUNT + at];
    if (R host = function(a, b, c); !agree(out[at], host, places)) {
      using L = long double;
      printf("%s of %La, %La, %La: %La, not %La\n", text, L(a), L(b), L(c), L(out[at]), L(host));
      failures++;
      break;
    }
  }
  cases++;
  if (hipFree(in) || hipFree(out)) exit(2);
}

// Within so many units in the last place.
#define NEAR(T, places, ...) compare<T>(#T " " #__VA_ARGS__, places, [] __host__ __device__(T a, T b, T c) { return __VA_ARGS__; });
#define SAME(T, ...) NEAR(T, 0, __VA_ARGS__)

#define INTEGER(T)                                                                                    \
  SAME(T, T(a * 1ull * b + c ^ (a - 3ull * b)))                                                       \
  SAME(T, b == 0 || b == T(-1) ? T(0) : T(a / b ^ a % b * 5ull))                                      \
  SAME(T, T(a / 7 ^ b % 1000))                                                                        \
  SAME(T, T(u64(a) << (b & (8 * sizeof(T) - 1)) ^ a >> (c & (8 * sizeof(T) - 1))))                    \
  SAME(T, T((a < b ? a : b) ^ (b > c ? b : c) ^ (a <= c) ^ 2 * (a != b)))                             \
  SAME(T, T(__builtin_elementwise_add_sat(a, b) ^ __builtin_elementwise_sub_sat(b, c)))               \
  SAME(T, double(float(a)) + double(b))

#define EXACT(T)                                                                                      \
  SAME(T, T(T(a * b) - c))                                                                            \
  SAME(T, T(a / b))                                                                                   \
  SAME(T, __builtin_elementwise_fma(-a, __builtin_elementwise_abs(b), c))                             \
  SAME(T, __builtin_elementwise_sqrt(a))                                                              \
  SAME(T, T(__builtin_elementwise_floor(a) - __builtin_elementwise_ceil(b)))                          \
  SAME(T, T(__builtin_elementwise_trunc(a) + __builtin_elementwise_rint(b)))                          \
  SAME(T, T(T(0) + __builtin_elementwise_min(a, __builtin_elementwise_max(b, c))))                    \
  SAME(T, (a < b) + 2 * (a >= c) + 4 * (a != b) + 8 * __builtin_isunordered(b, c) + 16 * !(b > c))    \
  SAME(T, __builtin_isnormal(a) + 2 * __builtin_isinf(b) + 4 * __builtin_isfinite(c) + 8 * __builtin_isfpclass(a, 0x90)) \
  SAME(T, __builtin_elementwise_abs(a) < T(3e4) ? int(a) + u32(a < 0 ? -a : a) : 0u)

// The bounds are those of HIP's documentation, and one more for the host.
#define LIBRARY(T)                                                                                    \
  SAME(T, ldexp(a, int(b == b ? as<u32>(float(b)) % 4400 : 0) - 2200 >> (sizeof(T) == 4 ? 3 : 0)))                 \
  SAME(T, [&] { int exponent; T part = frexp(a, &exponent); return isfinite(a) ? part + 2 * exponent : part; }()) \
  SAME(T, fmod(a, b))                                                                                 \
  SAME(T, round(a))                                                                                   \
  SAME(T, fabs(a) < 9e18 ? i64(a) : 0)                                                                \
  NEAR(T, 3, exp(a))                                                                                  \
  NEAR(T, 3, log(a))                                                                                  \
  NEAR(T, 3, sin(a))                                                                                  \
  NEAR(T, 3, tan(a))                                                                                  \
  NEAR(T, 3, atan2(a, b))                                                                             \
  NEAR(T, 3, pow(a, b))                                                                               \
  NEAR(T, 5, erf(a))                                                                                  \
  NEAR(T, 3, tanh(a))                                                                                 \
  NEAR(T, 4, cbrt(a))                                                                                 \
  NEAR(T, 3, hypot(a, b))

int main() {
  INTEGER(i8) INTEGER(u16) INTEGER(short) INTEGER(int) INTEGER(u32) INTEGER(i64) INTEGER(u64)
  SAME(u32, __builtin_popcount(a) + 64 * __builtin_clzg(b, 32) + 4096 * __builtin_ffs(c) ^ __builtin_bitreverse32(a))
  SAME(u32, __builtin_bswap32(a) ^ __builtin_rotateleft32(b, c) ^ (a & b | ~a & c))
  SAME(u32, (a & 0xffffff) * (b >> 8) + (c >> 5 & 0x3ff) + u8(a >> 8) * u16(b >> 16))
  SAME(int, i64(a) * b + (i64(c) << 3))
  SAME(u64, u64(__uint128_t(a) * b + c >> 64) + __builtin_clzg(a, 64) + __builtin_popcountll(b))
  SAME(u32, as<u32>(__builtin_elementwise_max(as<i16x2>(a) * as<i16x2>(b).yx, as<i16x2>(c) >> 3)))
  EXACT(f16) EXACT(float) EXACT(double)
  LIBRARY(float) LIBRARY(double)
  SAME(float, f16(a))
  SAME(double, float(a))
  SAME(f16, fmaf(a, b, float(c) * 3))
  SAME(f16, [&] { f16x2 sums = __builtin_elementwise_fma(f16x2{a, b}, -f16x2{c, a}, f16x2{b, b}); return f16(sums.x - sums.y); }())
  SAME(float, [&] { f32x2 sums = f32x2{a, b} * f32x2{c, -a} + f32x2{b, 2}; return sums.x - sums.y; }())
  printf("%d of %d differ\n", failures, cases);
}
