// The mathematical functions that round, compare, or take a number apart.

BUILTIN V fabs(V x) { return ABS(x); }
BUILTIN V copysign(V x, V y) { return COPYSIGN(x, y); }
BUILTIN V ceil(V x) { return __builtin_elementwise_ceil(x); }
BUILTIN V floor(V x) { return FLOOR(x); }
BUILTIN V trunc(V x) { return TRUNC(x); }
BUILTIN V rint(V x) { return __builtin_elementwise_roundeven(x); }
BUILTIN V round(V x) { return COPYSIGN(TRUNC(ABS(x)) + (ABS(x - TRUNC(x)) >= (T)0.5 ? (V)1 : (V)0), x); }
BUILTIN V fma(V a, V b, V c) { return FMA(a, b, c); }
BUILTIN V mad(V a, V b, V c) { return FMA(a, b, c); }
BUILTIN V fmax(V x, V y) { return FMAX(x, y); }
BUILTIN V fmin(V x, V y) { return FMIN(x, y); }
BUILTIN V fdim(V x, V y) { return x <= y ? (V)0 : x - y; }
BUILTIN V maxmag(V x, V y) { return ABS(x) > ABS(y) ? x : ABS(y) > ABS(x) ? y : FMAX(x, y); }
BUILTIN V minmag(V x, V y) { return ABS(x) < ABS(y) ? x : ABS(y) < ABS(x) ? y : FMIN(x, y); }
BUILTIN V sqrt(V x) { return SQRT(x); }

BUILTIN V rsqrt(V x) {
#ifdef T_double
  return 1 / SQRT(x);
#else
  return EACH(T, __nvvm_rsqrt_approx_f(AT(x)));
#endif
}

BUILTIN V nextafter(V x, V y) {
  V next = AS(V, (U)(AS(U, x) + AS(U, (S)((x < y) == (x > 0) ? (S)1 : (S)-1))));
  next = x == 0 ? COPYSIGN(AS(V, (U)1), y) : next;
  return (x != x) | (y != y) ? x + y : x == y ? y : next;
}

HELPER V power_of_two(I n) { return AS(V, (U)(CAST(UNSIGNED, n + BIAS) << FRACTION_BITS)); }

HELPER V significand(V x, I *exponent) {
  S subnormal = ABS(x) < SMALLEST_NORMAL, ordinary = IS_FINITE(x) & (x != 0);
  S bits = AS(S, subnormal ? x * (T)(1L << FRACTION_BITS) : x), field = (SIGNED)(2 * BIAS + 1) << FRACTION_BITS;
  S biased = ((bits & field) >> FRACTION_BITS) - (subnormal ? (S)FRACTION_BITS : (S)0);
  *exponent = CAST(int, ordinary ? biased - (SIGNED)(BIAS - 1) : (S)0);
  return ordinary ? AS(V, (S)(bits & ~field | AS(SIGNED, (T)0.5))) : x;
}

BUILTIN I ilogb(V x) {
  I exponent;
  significand(x, &exponent);
  return CAST(int, x == 0) ? (I)FP_ILOGB0 : CAST(int, IS_FINITE(x)) ? exponent - 1 : (I)INT_MAX;
}

BUILTIN V logb(V x) { return x == 0 ? (V)-INFINITY : IS_FINITE(x) ? CAST(T, ilogb(x)) : ABS(x); }

// The first product is exact, so a subnormal result is rounded only once.
BUILTIN V ldexp(V x, I n) {
  const I limit = BIAS + FRACTION_BITS + 1;
  I exponent;
  V fraction = significand(x, &exponent);
  exponent = MIN(MAX(exponent + MIN(MAX(n, -4 * limit), 4 * limit), -limit), limit);
  return fraction * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

#if IS_VECTOR
BUILTIN V fmax(V x, T y) { return fmax(x, (V)y); }
BUILTIN V fmin(V x, T y) { return fmin(x, (V)y); }
BUILTIN V ldexp(V x, int n) { return ldexp(x, (I)n); }
#endif

#define WITH_SECOND_RESULT(space) \
  BUILTIN V frexp(V x, space I *exponent) { \
    I found; \
    V fraction = significand(x, &found); \
    *exponent = found; \
    return fraction; \
  } \
  BUILTIN V modf(V x, space V *whole) { \
    *whole = TRUNC(x); \
    return COPYSIGN(IS_INFINITE(x) ? (V)0 : x - TRUNC(x), x); \
  } \
  BUILTIN V fract(V x, space V *whole) { \
    *whole = FLOOR(x); \
    V rest = x - FLOOR(x), below_one = AS(T, (SIGNED)(AS(SIGNED, (T)1) - 1)); \
    return IS_INFINITE(x) | (x == 0) ? COPYSIGN((V)0, x) : rest > below_one ? below_one : rest; \
  }
WRITABLE_SPACES(WITH_SECOND_RESULT)
