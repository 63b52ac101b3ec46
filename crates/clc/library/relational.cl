// Relational functions and shuffles.

BUILTIN V bitselect(V a, V b, V c) { return AS(V, (U)(AS(U, a) & ~AS(U, c) | AS(U, b) & AS(U, c))); }
// The operator does just what the function must: it tests a vector's top bits, and a scalar's value.
BUILTIN V select(V a, V b, S c) { return c ? b : a; }
BUILTIN V select(V a, V b, U c) { return select(a, b, AS(S, c)); }

#ifdef IS_SIGNED
BUILTIN int any(V x) {
  T seen = 0;
  FOR_EACH(seen |= AT(x))
  return seen < 0;
}

BUILTIN int all(V x) { return !any((V)~x); }
#endif

#ifdef IS_FLOAT
#undef TRUTH
#if IS_VECTOR
#define TRUTH S
#else
#define TRUTH int
#endif
BUILTIN TRUTH isequal(V x, V y) { return x == y; }
BUILTIN TRUTH isnotequal(V x, V y) { return x != y; }
BUILTIN TRUTH isgreater(V x, V y) { return x > y; }
BUILTIN TRUTH isgreaterequal(V x, V y) { return x >= y; }
BUILTIN TRUTH isless(V x, V y) { return x < y; }
BUILTIN TRUTH islessequal(V x, V y) { return x <= y; }
BUILTIN TRUTH islessgreater(V x, V y) { return (x < y) | (x > y); }
BUILTIN TRUTH isordered(V x, V y) { return (x == x) & (y == y); }
BUILTIN TRUTH isunordered(V x, V y) { return (x != x) | (y != y); }
BUILTIN TRUTH isfinite(V x) { return IS_FINITE(x); }
BUILTIN TRUTH isinf(V x) { return IS_INFINITE(x); }
BUILTIN TRUTH isnan(V x) { return x != x; }
BUILTIN TRUTH isnormal(V x) { return IS_FINITE(x) & (ABS(x) >= SMALLEST_NORMAL); }
BUILTIN TRUTH signbit(V x) { return AS(S, x) < (SIGNED)0; }
#endif

#if IS_VECTOR && WIDTH != 3
#define SHUFFLES(m) \
  BUILTIN V shuffle(JOIN(T, m) x, U mask) { return EACH(T, x[AT(mask) % m]); } \
  BUILTIN V shuffle2(JOIN(T, m) x, JOIN(T, m) y, U mask) { \
    return (mask & (UNSIGNED)m) == (UNSIGNED)0 ? shuffle(x, mask) : shuffle(y, mask); \
  }
SHUFFLES(2) SHUFFLES(4) SHUFFLES(8) SHUFFLES(16)
#endif
