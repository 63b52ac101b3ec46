// Geometric functions.

#if WIDTH <= 4
#define D VECTOR(double)
#define SUM_OF_PRODUCTS(type, a, b) ({ \
  type sum; \
  FOR_EACH(sum = element == 0 ? AT(a) * AT(b) : FMA(AT(a), AT(b), sum)) \
  sum; })

BUILTIN T dot(V a, V b) { return SUM_OF_PRODUCTS(T, a, b); }

// A power of two that keeps the squares within a double's range. It takes no large vector below 1.
HELPER double safe_scale(V p) {
#ifdef T_double
  double largest = 0;
  FOR_EACH(largest = FMAX(largest, ABS(AT(p))))
  return largest > 0x1p800 ? 0x1p-600 : largest > 0x1p400 ? 0x1p-400 : largest < 0x1p-400 ? 0x1p600 : 1;
#else
  return 1;
#endif
}

BUILTIN T length(V p) {
  double scale = safe_scale(p);
  D scaled = CAST(double, p) * scale;
  return SQRT(SUM_OF_PRODUCTS(double, scaled, scaled)) / scale;
}

BUILTIN T distance(V a, V b) { return length(a - b); }

BUILTIN V normalize(V p) {
  int infinite = 0;
  FOR_EACH(infinite |= IS_INFINITE(AT(p)))
  V finite = infinite ? IS_INFINITE(p) ? COPYSIGN((V)1, p) : 0 * p : p;
  D scaled = CAST(double, finite) * safe_scale(finite);
  double size = SQRT(SUM_OF_PRODUCTS(double, scaled, scaled));
  return CAST(T, scaled / (size == 0 ? 1 : size));
}

#ifdef T_float
BUILTIN T fast_length(V p) { return SQRT(dot(p, p)); }
BUILTIN T fast_distance(V a, V b) { return fast_length(a - b); }

BUILTIN V fast_normalize(V p) {
  T square = dot(p, p);
  return p * (square == 0 ? 1 : __nvvm_rsqrt_approx_f(square));
}
#endif

#if WIDTH == 3
BUILTIN V cross(V a, V b) { return a.yzx * b.zxy - a.zxy * b.yzx; }
#elif WIDTH == 4
BUILTIN V cross(V a, V b) { return (V)(cross(a.xyz, b.xyz), 0); }
#endif
#endif
