// The specification's "common" functions, with the integers' forms of min, max and clamp.

#ifdef IS_FLOAT
BUILTIN V min(V x, V y) { return FMIN(x, y); }
BUILTIN V max(V x, V y) { return FMAX(x, y); }
#else
BUILTIN V min(V x, V y) { return MIN(x, y); }
BUILTIN V max(V x, V y) { return MAX(x, y); }
#endif
BUILTIN V clamp(V x, V low, V high) { return min(max(x, low), high); }

#if IS_VECTOR
BUILTIN V min(V x, T y) { return min(x, (V)y); }
BUILTIN V max(V x, T y) { return max(x, (V)y); }
BUILTIN V clamp(V x, T low, T high) { return clamp(x, (V)low, (V)high); }
#endif

#ifdef IS_FLOAT
BUILTIN V degrees(V x) { return x * (T)(180 / M_PI); }
BUILTIN V radians(V x) { return x * (T)(M_PI / 180); }
BUILTIN V mix(V x, V y, V a) { return FMA(y - x, a, x); }
BUILTIN V step(V edge, V x) { return x < edge ? (V)0 : (V)1; }
BUILTIN V sign(V x) { return x != x ? (V)0 : x == 0 ? x : COPYSIGN((V)1, x); }

BUILTIN V smoothstep(V low, V high, V x) {
  V t = clamp((x - low) / (high - low), (V)0, (V)1);
  return t * t * (3 - 2 * t);
}

#if IS_VECTOR
BUILTIN V mix(V x, V y, T a) { return mix(x, y, (V)a); }
BUILTIN V step(T edge, V x) { return step((V)edge, x); }
BUILTIN V smoothstep(T low, T high, V x) { return smoothstep((V)low, (V)high, x); }
#endif
#endif
