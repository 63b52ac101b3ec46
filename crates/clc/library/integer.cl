// Integer functions. Sums that may wrap are unsigned, and scalars are cast back after C's promotions.

#define BITS_OF(x) CAST(UNSIGNED, x)

BUILTIN U abs_diff(V x, V y) { return BITS_OF(MAX(x, y)) - BITS_OF(MIN(x, y)); }
#ifdef IS_SIGNED
BUILTIN U abs(V x) { return x < (T)0 ? (U)0 - BITS_OF(x) : BITS_OF(x); }
#else
BUILTIN U abs(V x) { return x; }
#endif
BUILTIN V add_sat(V x, V y) { return __builtin_elementwise_add_sat(x, y); }
BUILTIN V sub_sat(V x, V y) { return __builtin_elementwise_sub_sat(x, y); }
BUILTIN V hadd(V x, V y) { return (x & y) + ((x ^ y) >> 1); }
BUILTIN V rhadd(V x, V y) { return (x | y) - ((x ^ y) >> 1); }
BUILTIN V clz(V x) { return EACH(T, __builtin_clzg((UNSIGNED)AT(x), BITS)); }
BUILTIN V ctz(V x) { return EACH(T, __builtin_ctzg((UNSIGNED)AT(x), BITS)); }
BUILTIN V popcount(V x) { return EACH(T, __builtin_popcountg((UNSIGNED)AT(x))); }
BUILTIN V rotate(V x, V n) { return EACH(T, JOIN(__builtin_rotateleft, BITS)(AT(x), AT(n))); }

#if BITS < 64
#if BITS == 8
#define SIGNED_TWICE short
#elif BITS == 16
#define SIGNED_TWICE int
#else
#define SIGNED_TWICE long
#endif
#ifdef IS_SIGNED
#define TWICE SIGNED_TWICE
#define LARGEST (((TWICE)1 << BITS - 1) - 1)
#define SMALLEST (-LARGEST - 1)
#else
#define TWICE JOIN(u, SIGNED_TWICE)
#define LARGEST (((TWICE)1 << BITS) - 1)
#define SMALLEST 0
#endif
#define W VECTOR(TWICE)

BUILTIN W upsample(V high, U low) { return CAST(TWICE, high) << BITS | CAST(TWICE, low); }
BUILTIN V mul_hi(V x, V y) { return CAST(T, CAST(TWICE, x) * CAST(TWICE, y) >> BITS); }

BUILTIN V mad_sat(V x, V y, V z) {
  W exact = CAST(TWICE, x) * CAST(TWICE, y) + CAST(TWICE, z);
  return CAST(T, MAX(MIN(exact, (W)LARGEST), (W)SMALLEST));
}
#else
#ifdef IS_SIGNED
#define QUADRUPLE __int128
#else
#define QUADRUPLE unsigned __int128
#endif
BUILTIN V mul_hi(V x, V y) { return EACH(T, (QUADRUPLE)AT(x) * AT(y) >> 64); }

BUILTIN V mad_sat(V x, V y, V z) {
  U low = BITS_OF(x) * BITS_OF(y) + BITS_OF(z);
  V high = mul_hi(x, y) + (low < BITS_OF(z) ? (V)1 : (V)0);
#ifdef IS_SIGNED
  high += z >> 63;
  return high == AS(V, low) >> 63 ? AS(V, low) : high >> 63 ^ LONG_MAX;
#else
  return high == 0 ? low : (V)ULONG_MAX;
#endif
}
#endif

BUILTIN V mad_hi(V x, V y, V z) { return CAST(T, BITS_OF(mul_hi(x, y)) + BITS_OF(z)); }

#if BITS == 32
BUILTIN V mul24(V x, V y) { return CAST(T, BITS_OF(x) * BITS_OF(y)); }
BUILTIN V mad24(V x, V y, V z) { return CAST(T, BITS_OF(x) * BITS_OF(y) + BITS_OF(z)); }
#endif

#if BITS > 8 && !defined IS_SIGNED
BUILTIN VECTOR(REAL) nan(V code) {
  const T quiet = (T)1 << FRACTION_BITS - 1;
  return AS(VECTOR(REAL), (V)(code & (T)(quiet - 1) | quiet | AS(T, (REAL)INFINITY)));
}
#endif
