// Mathematical, common, relational and geometric functions. Bounds are from "Relative Error as ULPs" in the
// OpenCL C specification, and special values from its "Edge Case Behavior".
#pragma once
#include <climits>

#include "elementwise.h"

inline bool is_odd(Real x) { return fabsl(fmodl(x, 2)) == 1; }

inline Real sin_pi(Real x) {
  Real rest = x - rintl(x);
  return rest == 0 ? copysignl(0, x) : sinl(M_PIl * rest) * (is_odd(rintl(x)) ? -1 : 1);
}

inline Real cos_pi(Real x) {
  return sinl(M_PIl * (0.5 - fabsl(x - rintl(x)))) * (is_odd(rintl(x)) ? -1 : 1) + 0;
}

inline Real host_powr(Real x, Real y) {
  bool undefined = (y == 0 && (x == 0 || std::isinf(x))) || (x == 1 && std::isinf(y));
  return x < 0 || undefined || std::isunordered(x, y) ? NAN : powl(fabsl(x), y);
}

inline Real host_rootn(Real x, Real n) {
  if (n == 0 || (x < 0 && !is_odd(n))) return NAN;
  return copysignl(powl(fabsl(x), 1 / n), is_odd(n) ? x : 1);
}

inline Real host_nextafter(const Type &t, Real x, Real y) {
  if (std::isunordered(x, y) || x == y) return std::isnan(x) ? x : y;
  if (std::isinf(x)) return copysignl(t.highest(), x);
  return t.rounded(x + copysignl(t.ulp(x) / 4, y - x), x < y ? ceill : floorl);
}

// The sign and the low seven bits of the quotient, from what is left of x after a multiple of 128 y.
inline Real host_quotient(Real x, Real y) {
  if (std::isnan(remainderl(x, y))) return 0;
  Real rest = fmodl(x, 128 * y);
  return fmodl(rintl((rest - remainderl(rest, y)) / y), 128);
}

// Rounding a long double's fused sum again is safe unless it lies just half-way.
inline Wanted host_fma(const Type &t, Real x, Real y, Real z) {
  Real sum = fmal(x, y, z);
  return WHERE(!std::isfinite(sum) || fabsl(fmodl(sum / t.ulp(sum), 1)) != 0.5, sum);
}

inline bool are_zeros(Real x, Real y) { return x == 0 && y == 0; }

inline void maths(const Type &t) {
  std::vector<Case> cases;
  // No function of halves may be out by more than 2 ulp, apart from a few that we hold to the same.
  auto add = [&](const char *expression, std::vector<Type> operands, Real ulps, decltype(Case::host) host) {
    cases.push_back({expression, t, operands, host, t.bits == 16 ? fminl(ulps, 2) : ulps});
  };
#define UNARY(name, ulps) add(#name "(x)", {t}, ulps, HOST(name##l(x)))
#define BINARY(name, ulps) add(#name "(x, y)", {t, t}, ulps, HOST(name##l(x, y)))
  UNARY(acos, 4), UNARY(acosh, 4), UNARY(asin, 4), UNARY(asinh, 4), UNARY(atan, 5), UNARY(atanh, 5), UNARY(cbrt, 2);
  UNARY(cos, 4), UNARY(cosh, 4), UNARY(erf, 16), UNARY(erfc, 16), UNARY(exp, 3), UNARY(exp2, 3), UNARY(exp10, 3);
  UNARY(expm1, 3), UNARY(log, 3), UNARY(log2, 3), UNARY(log10, 3), UNARY(log1p, 2), UNARY(sin, 4), UNARY(sinh, 4);
  UNARY(tan, 5), UNARY(tanh, 5), UNARY(tgamma, 16), UNARY(sqrt, 0.501), UNARY(ceil, 0), UNARY(floor, 0);
  UNARY(fabs, 0), UNARY(logb, 0), UNARY(rint, 0), UNARY(round, 0), UNARY(trunc, 0);
  BINARY(atan2, 6), BINARY(hypot, 4), BINARY(copysign, 0), BINARY(fdim, 0.501), BINARY(fmod, 0);
  BINARY(remainder, 0);
  add("acospi(x)", {t}, 5, HOST(acosl(x) / M_PIl));
  add("asinpi(x)", {t}, 5, HOST(asinl(x) / M_PIl));
  add("atanpi(x)", {t}, 5, HOST(atanl(x) / M_PIl));
  add("atan2pi(x, y)", {t, t}, 6, HOST(atan2l(x, y) / M_PIl));
  add("sinpi(x)", {t}, 4, HOST(sin_pi(x)));
  add("cospi(x)", {t}, 4, HOST(cos_pi(x)));
  add("tanpi(x)", {t}, 6, HOST(sin_pi(x) / cos_pi(x)));
  add("rsqrt(x)", {t}, 2, HOST(1 / sqrtl(x)));
  add("x / y", {t, t}, 0.501, HOST(x / y));
  // It has no bound, and cancels for negative numbers.
  add("lgamma(x)", {t}, 16, HOST(WHERE(x > 0, lgammal(x))));
  // glibc gets powl(-inf, -2^63) wrong.
  add("pow(x, y)", {t, t}, 16, HOST(powl(y == -0x1p63 ? fabsl(x) : x, y)));
  add("powr(x, y)", {t, t}, 16, HOST(host_powr(x, y)));
  add("pown(x, y)", {t, INT}, 16, HOST(powl(x, y)));
  add("rootn(x, y)", {t, INT}, 16, HOST(host_rootn(x, y)));
  add("ldexp(x, y)", {t, INT}, 0, HOST(ldexpl(x, fminl(fmaxl(y, -5000), 5000))));
  add("ldexp(x, y % 2200)", {t, INT}, 0, HOST(ldexpl(x, fmodl(y, 2200))));
  add("nextafter(x, y)", {t, t}, 0, HOST(host_nextafter(t, x, y)));
  add("fma(x, y, z)", {t, t, t}, 0, HOST(host_fma(t, x, y, z)));
  add("fmin(x, y)", {t, t}, 0, HOST(WHERE(!are_zeros(x, y), fminl(x, y))));
  add("fmax(x, y)", {t, t}, 0, HOST(WHERE(!are_zeros(x, y), fmaxl(x, y))));
  add("maxmag(x, y)", {t, t}, 0, HOST(WHERE(!are_zeros(x, y), fabsl(x) > fabsl(y) ? x : fabsl(y) > fabsl(x) ? y : fmaxl(x, y))));
  add("minmag(x, y)", {t, t}, 0, HOST(WHERE(!are_zeros(x, y), fabsl(x) < fabsl(y) ? x : fabsl(y) < fabsl(x) ? y : fminl(x, y))));
  add("({ X c; sincos(x, &c); })", {t}, 4, HOST(sinl(x)));
  add("({ X c; sincos(x, &c); c; })", {t}, 4, HOST(cosl(x)));
  add("({ X w; modf(x, &w); })", {t}, 0, HOST(modfl(x, &y)));
  add("({ X w; modf(x, &w); w; })", {t}, 0, HOST(truncl(x)));
  add("({ X w; fract(x, &w); w; })", {t}, 0, HOST(floorl(x)));
  add("({ X w; fract(x, &w); })", {t}, 0.501,
      HOST(std::isinf(x) || x == 0 ? copysignl(0, x) : std::min(x - floorl(x), 1 - t.ulp(0.5))));
  add("({ int@ e; frexp(x, &e); })", {t}, 0, HOST(({ int e; frexpl(x, &e); })));
  add("({ int@ q; remquo(x, y, &q); })", {t, t}, 0, HOST(remainderl(x, y)));
  add("degrees(x)", {t}, 2, HOST(x * 180 / M_PIl));
  add("radians(x)", {t}, 2, HOST(x * M_PIl / 180));
  add("sign(x)", {t}, 0, HOST(std::isnan(x) ? 0 : x == 0 ? x : copysignl(1, x)));
  add("step(x, y)", {t, t}, 0, HOST(y < x ? 0 : 1));
  add("clamp(x, y, z)", {t, t, t}, 0, HOST(WHERE(y <= z && y != 0 && z != 0, fminl(fmaxl(x, y), z))));
  add("mix((X)2, (X)6, x)", {t}, 1, HOST(WHERE(x >= 0 && x <= 1, 2 + 4 * x)));
  add("smoothstep((X)0, (X)2, x)", {t}, 3, HOST(WHERE(x < 0 || x > 0.1, x < 0 ? 0 : x > 2 ? 1 : x * x / 4 * (3 - x))));
  cases.push_back({"nan(x)", t, {integer(t.bits, false)}, HOST(NAN)});
  cases.push_back({"ilogb(x)", INT, {t}, HOST(x == 0 ? INT_MIN : std::isfinite(x) ? ilogbl(x) : INT_MAX)});
  cases.push_back({"({ R e; frexp(x, &e); e; })", INT, {t}, HOST(std::isfinite(x) && x != 0 ? ilogbl(x) + 1 : 0)});
  cases.push_back({"({ R q; remquo(x, y, &q); q % 128; })", INT, {t, t}, HOST(host_quotient(x, y))});
  cases.push_back({"({ R s; lgamma_r(x, &s); s; })", INT, {t},
                   HOST(WHERE(std::isfinite(x), x > 0 ? 1 : x == floorl(x) ? 0 : is_odd(floorl(x)) ? -1 : 1))});
  if (t.bits == 32) {
    add("native_exp(x)", {t}, 3, HOST(expl(x))), add("half_log(x)", {t}, 3, HOST(logl(x)));
    add("native_rsqrt(x)", {t}, 2, HOST(1 / sqrtl(x))), add("half_divide(x, y)", {t, t}, 1, HOST(x / y));
  }
  // Truth is 1 in a scalar and -1 in a vector.
#define RELATION(call, operands, truth) \
  cases.push_back({"convert_int@(" call ") * (vec_step(X) == 1 ? 1 : -1)", INT, std::vector<Type>(operands, t), HOST(truth)})
  RELATION("isequal(x, y)", 2, x == y), RELATION("isnotequal(x, y)", 2, x != y), RELATION("isless(x, y)", 2, x < y);
  RELATION("islessequal(x, y)", 2, x <= y), RELATION("isgreater(x, y)", 2, x > y);
  RELATION("isgreaterequal(x, y)", 2, x >= y), RELATION("islessgreater(x, y)", 2, std::islessgreater(x, y));
  RELATION("isordered(x, y)", 2, !std::isunordered(x, y)), RELATION("isunordered(x, y)", 2, std::isunordered(x, y));
  RELATION("isfinite(x)", 1, std::isfinite(x)), RELATION("isinf(x)", 1, std::isinf(x));
  RELATION("isnan(x)", 1, std::isnan(x)), RELATION("signbit(x)", 1, std::signbit(x));
  RELATION("isnormal(x)", 1, std::isfinite(x) && fabsl(x) >= ldexpl(1, 1 - t.bias()));

  // Each call's vectors are made of a and b, which are one element each of x and y.
  auto geometric = [&](std::string call, Real ulps, decltype(Case::host) host) {
    std::string each = "({ R r; for (int n = 0; n < max(@ + 0, 1); n++) { "
                       "T a = ((T *)&x)[n], b = ((T *)&y)[n]; ((T *)&r)[n] = " + call + "; } r; })";
    cases.push_back({replaced(each, "T", t.name), t, {t, t}, host, ulps});
  };
  auto moderate = [](Real x, Real y) { return x > 0.1 && x < 50 && y > 0.1 && y < 50; };
  geometric("length((T2)(a, b))", 3, HOST(WHERE(!std::isunordered(x, y), hypotl(x, y))));
  geometric("distance((T3)(a, b, 7), (T3)(0, 0, 2))", 5, HOST(WHERE(!std::isunordered(x, y), hypotl(hypotl(x, y), 5))));
  geometric("normalize((T4)(0, a, 0, b)).y", 6,
            HOST(std::isunordered(x, y) ? NAN : std::isinf(x) ? copysignl(std::isinf(y) ? sqrtl(0.5) : 1, x) : x == 0 ? x : x / hypotl(x, y)));
  if (t.bits == 64)
    geometric("normalize((T2)(0x1p501, a * 0x1p-500)).y", 6, HOST(WHERE(moderate(x, y), x * 0x1p-1001L)));
  geometric("dot((T3)(a, b, 1), (T3)(b, 2, 3))", 3, HOST(WHERE(moderate(x, y), x * y + 2 * y + 3)));
  geometric("cross((T4)(a, 1, b, 9), (T4)(2, 5, -b, 9)).y", 3, HOST(WHERE(moderate(x, y), 2 * y + x * y)));
  run_cases(cases);
}
