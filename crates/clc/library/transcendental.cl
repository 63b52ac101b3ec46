// The mathematical functions that rest on operations of the engine (its lower/elementary.rs lists them).
// A half is computed as a float.

#ifdef T_double
#define WORK double
#define ENGINE_NAME(name) __warpstep_##name##_f64
#else
#define WORK float
#define ENGINE_NAME(name) __warpstep_##name##_f32
#endif
#define W VECTOR(WORK)
#define D VECTOR(double)

#define ENGINE_1(name, x) ({ \
  __attribute__((const)) WORK ENGINE_NAME(name)(WORK); \
  W first = CAST(WORK, x); \
  EACH(WORK, ENGINE_NAME(name)(AT(first))); })
#define ENGINE_2(name, x, y) ({ \
  __attribute__((const)) WORK ENGINE_NAME(name)(WORK, WORK); \
  W first = CAST(WORK, x), second = CAST(WORK, y); \
  EACH(WORK, ENGINE_NAME(name)(AT(first), AT(second))); })
#define UNARY(name) BUILTIN V name(V x) { return CAST(T, ENGINE_1(name, x)); }
#define BINARY(name) BUILTIN V name(V x, V y) { return CAST(T, ENGINE_2(name, x, y)); }

UNARY(exp) UNARY(exp2) UNARY(exp10) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(sinpi) UNARY(cospi) UNARY(tanpi) UNARY(asin) UNARY(acos)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(cbrt) UNARY(erf) UNARY(erfc) UNARY(tgamma) UNARY(lgamma)
BINARY(atan2) BINARY(fmod) BINARY(remainder)

BUILTIN V atan(V x) { return atan2(x, (V)1); }
BUILTIN V asinpi(V x) { return CAST(T, ENGINE_1(asin, x) / (WORK)M_PI); }
BUILTIN V acospi(V x) { return CAST(T, ENGINE_1(acos, x) / (WORK)M_PI); }
BUILTIN V atan2pi(V y, V x) { return CAST(T, ENGINE_2(atan2, y, x) / (WORK)M_PI); }
BUILTIN V atanpi(V x) { return atan2pi(x, (V)1); }

BUILTIN V hypot(V x, V y) {
#ifdef T_double
  return ENGINE_2(hypot, x, y);
#else
  D a = CAST(double, x), b = CAST(double, y);
  V length = CAST(T, SQRT(a * a + b * b));
  return IS_INFINITE(x) | IS_INFINITE(y) ? (V)INFINITY : length;
#endif
}

#define IS_ODD(x) ((TRUNC(x) == x) & (TRUNC(x * (T)0.5) != x * (T)0.5))

BUILTIN V pow(V x, V y) {
  V size = CAST(T, ENGINE_2(power, ABS(x), y));
  V result = IS_ODD(y) ? COPYSIGN(size, x) : size;
  result = (x < 0) & IS_FINITE(x) & (TRUNC(y) != y) ? (V)NAN : result;
  return (x == 1) | (y == 0) | (x == -1) & IS_INFINITE(y) ? (V)1 : result;
}

BUILTIN V powr(V x, V y) {
  V size = CAST(T, ENGINE_2(power, ABS(x), y));
  S undefined = (y == 0) & ((x == 0) | IS_INFINITE(x)) | (x == 1) & IS_INFINITE(y);
  return (x < 0) | (x != x) | (y != y) | undefined ? (V)NAN : size;
}

// |x|^y, where y may have more bits than a float holds.
HELPER D wide_power(V x, D y) {
#ifdef T_double
  return ENGINE_2(power, ABS(x), y);
#else
  __attribute__((const)) double __warpstep_exp2_f64(double), __warpstep_log2_f64(double);
  D base = CAST(double, ABS(x));
  return EACH(double, __warpstep_exp2_f64(AT(y) * __warpstep_log2_f64(AT(base))));
#endif
}

BUILTIN V pown(V x, I n) {
  V size = CAST(T, wide_power(x, CAST(double, n)));
  V result = CAST(SIGNED, (n & 1) != 0) ? COPYSIGN(size, x) : size;
  return CAST(SIGNED, n == 0) ? (V)1 : result;
}

BUILTIN V rootn(V x, I n) {
  D degree = CAST(double, n), inverse = 1 / degree;
  V size = CAST(T, wide_power(x, inverse));
#ifdef T_double
  // The logarithm magnifies the rounding error of 1 / n.
  V corrected = FMA(size, FMA(-inverse, degree, (V)1) * inverse * log(ABS(x)), size);
  size = IS_FINITE(corrected) ? corrected : size;
#endif
  V result = CAST(SIGNED, (n & 1) != 0) ? COPYSIGN(size, x) : x < 0 ? (V)NAN : size;
  return CAST(SIGNED, n == 0) ? (V)NAN : result;
}

#define WITH_SECOND_RESULT(space) \
  BUILTIN V sincos(V x, space V *cosine) { \
    *cosine = cos(x); \
    return sin(x); \
  } \
  BUILTIN V remquo(V x, V y, space I *quotient) { \
    *quotient = CAST(int, ENGINE_2(quotient, x, y)); \
    return remainder(x, y); \
  } \
  BUILTIN V lgamma_r(V x, space I *sign) { \
    V whole = FLOOR(x); \
    *sign = CAST(int, (x <= 0) & (whole == x) ? (S)0 : (x < 0) & IS_ODD(whole) ? (S)-1 : (S)1); \
    return lgamma(x); \
  }
WRITABLE_SPACES(WITH_SECOND_RESULT)

#ifdef T_float
// These may be less exact than the others. Here they are not.
#define RELAXED(name, parameters, value) \
  BUILTIN V native_##name parameters { return value; } \
  BUILTIN V half_##name parameters { return value; }
#define SAME(name) RELAXED(name, (V x), name(x))
SAME(cos) SAME(sin) SAME(tan) SAME(exp) SAME(exp2) SAME(exp10) SAME(log) SAME(log2) SAME(log10)
RELAXED(powr, (V x, V y), powr(x, y))
RELAXED(divide, (V x, V y), x / y)
RELAXED(recip, (V x), 1 / x)
RELAXED(sqrt, (V x), SQRT(x))
RELAXED(rsqrt, (V x), EACH(T, __nvvm_rsqrt_approx_f(AT(x))))
#endif
