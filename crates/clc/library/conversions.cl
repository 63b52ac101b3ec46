// Explicit conversions from T.

#if !IS_VECTOR
// What `cvt` reads: T, or a wider type that holds it exactly.
#if defined T_double
#define FROM(x) ".f64", "d", (double)(x)
#elif defined IS_FLOAT
#define FROM(x) ".f32", "f", (float)(x)
#elif defined T_long
#define FROM(x) ".s64", "l", (long)(x)
#elif defined T_ulong
#define FROM(x) ".u64", "l", (ulong)(x)
#elif defined T_uint
#define FROM(x) ".u32", "r", (uint)(x)
#else
#define FROM(x) ".s32", "r", (int)(x)
#endif
#define CVT(type, out, opcode, ...) INSTRUCTION(type, out, "cvt." opcode __VA_ARGS__)

// Nearest is what a cast does. So is any other mode, if the result is exact.
#define DIGITS (IS_FLOAT_SOURCE ? FRACTION_BITS + 1 : BITS)
#define TO_half(mode, x) AS(half, CVT(ushort, "h", mode ".f16", FROM(x)))
#define TO_float(mode, x) CVT(float, "f", mode ".f32", FROM(x))
#define TO_double(mode, x) CVT(double, "d", mode ".f64", FROM(x))
#define DIRECTED(type, digits, mode, x) __builtin_choose_expr(DIGITS <= digits, (type)(x), TO_##type(mode, x))

#ifdef IS_FLOAT
#define IS_FLOAT_SOURCE 1
// `cvt` saturates, as the functions without _sat may too. It doesn't always make 0 of a NaN.
#define WHOLE(type, out, opcode, x) CVT(type, out, opcode, FROM(x == x ? x : (T)0))
#define NARROW(mode, x, low, high) MIN(MAX(WHOLE(int, "r", mode ".s32", x), low), high)
#define TO_char(mode, x) NARROW(mode, x, CHAR_MIN, CHAR_MAX)
#define TO_uchar(mode, x) NARROW(mode, x, 0, UCHAR_MAX)
#define TO_short(mode, x) NARROW(mode, x, SHRT_MIN, SHRT_MAX)
#define TO_ushort(mode, x) NARROW(mode, x, 0, USHRT_MAX)
#define TO_int(mode, x) WHOLE(int, "r", mode ".s32", x)
#define TO_uint(mode, x) WHOLE(uint, "r", mode ".u32", x)
#define TO_long(mode, x) WHOLE(long, "l", mode ".s64", x)
#define TO_ulong(mode, x) WHOLE(ulong, "l", mode ".u64", x)
#define WRAPPED(type, mode, x) EACH(type, TO_##type(mode, AT(x)))
#define SATURATED(type, mode, x) WRAPPED(type, mode, x)
#else
#define IS_FLOAT_SOURCE 0
#define IS_SIGNED_TYPE(type) ((type)-1 < 0)
#define HIGHEST(type) (ULONG_MAX >> 64 - 8 * sizeof(type) + IS_SIGNED_TYPE(type))
// The ends of the range that both types hold.
#define HIGH(type) (HIGHEST(type) < HIGHEST(T) ? HIGHEST(type) : HIGHEST(T))
#define LOW(type) (IS_SIGNED_TYPE(type) && IS_SIGNED_TYPE(T) ? ~HIGH(type) : 0)
#define WRAPPED(type, mode, x) CAST(type, x)
#define SATURATED(type, mode, x) CAST(type, MIN(MAX(x, (V)(T)LOW(type)), (V)(T)HIGH(type)))
#endif

#define CONVERSION(type, suffix, value) \
  BUILTIN VECTOR(type) JOIN(VECTOR(convert_##type), suffix)(V x) { return value; }
#define INTEGER_IN_MODE(type, suffix, mode) \
  CONVERSION(type, suffix, WRAPPED(type, mode, x)) \
  CONVERSION(type, _sat##suffix, SATURATED(type, mode, x))
#define INTEGER(type) \
  INTEGER_IN_MODE(type, , "rzi") INTEGER_IN_MODE(type, _rtz, "rzi") INTEGER_IN_MODE(type, _rte, "rni") \
  INTEGER_IN_MODE(type, _rtp, "rpi") INTEGER_IN_MODE(type, _rtn, "rmi")
#define FLOATING(type, digits) \
  CONVERSION(type, , CAST(type, x)) \
  CONVERSION(type, _rte, CAST(type, x)) \
  CONVERSION(type, _rtz, EACH(type, DIRECTED(type, digits, "rz", AT(x)))) \
  CONVERSION(type, _rtp, EACH(type, DIRECTED(type, digits, "rp", AT(x)))) \
  CONVERSION(type, _rtn, EACH(type, DIRECTED(type, digits, "rm", AT(x))))
#endif

// A part holds the conversions to one type, TO.
#if defined TO_IS_half
FLOATING(half, 11)
#elif defined TO_IS_float
FLOATING(float, 24)
#elif defined TO_IS_double
FLOATING(double, 53)
#else
#define EXPANDED(type) INTEGER(type)
EXPANDED(TO)
#endif
