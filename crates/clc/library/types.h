// The start of every part of the library. A part is one file compiled for one element type, T, with T_NAME
// defined. Most files are then read once for each WIDTH, with N as the suffix of that width's types.
//
// Arithmetic avoids branches: lanes stay together, and the checker sees no decision on an unset value.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

// Inlined code with no lines of its own takes the line of the user's call.
#define BUILTIN __attribute__((overloadable, always_inline))
#define HELPER static BUILTIN

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define AS(type, x) __builtin_astype(x, type)

#if defined T_half || defined T_float || defined T_double
#define IS_FLOAT 1
#elif defined T_char || defined T_short || defined T_int || defined T_long
#define IS_SIGNED 1
#endif

#if defined T_char || defined T_uchar
#define BITS 8
#define SIGNED char
#elif defined T_short || defined T_ushort || defined T_half
#define BITS 16
#define SIGNED short
#elif defined T_int || defined T_uint || defined T_float
#define BITS 32
#define SIGNED int
#else
#define BITS 64
#define SIGNED long
#endif
#define UNSIGNED JOIN(u, SIGNED)

// The floating-point type of this size.
#if BITS == 16
#define REAL half
#define FRACTION_BITS 10
#define SMALLEST_NORMAL 0x1p-14h
#elif BITS == 32
#define REAL float
#define FRACTION_BITS 23
#define SMALLEST_NORMAL 0x1p-126f
#else
#define REAL double
#define FRACTION_BITS 52
#define SMALLEST_NORMAL 0x1p-1022
#endif
#define BIAS ((1 << (BITS - FRACTION_BITS - 2)) - 1)

// Types of the current width: of T, and of the integers of T's size.
#define VECTOR(type) JOIN(type, N)
#define V VECTOR(T)
#define S VECTOR(SIGNED)
#define U VECTOR(UNSIGNED)
#define I VECTOR(int)

// Converts each element as a cast does.
#define CAST(type, x) JOIN(CAST_, IS_VECTOR)(VECTOR(type), x)
#define CAST_0(type, x) ((type)(x))
#define CAST_1(type, x) __builtin_convertvector(x, type)

// FOR_EACH repeats a statement for each element, which AT picks. A 3-vector's padding is left alone.
#define AT(x) JOIN(AT_, IS_VECTOR)(x)
#define AT_0(x) (x)
#define AT_1(x) (x)[element]
#define FOR_EACH(...) JOIN(REPEAT_, WIDTH)(0, __VA_ARGS__)
#define REPEAT_1(n, ...) { enum { element = n }; __VA_ARGS__; }
#define REPEAT_2(n, ...) REPEAT_1(n, __VA_ARGS__) REPEAT_1(n + 1, __VA_ARGS__)
#define REPEAT_3(n, ...) REPEAT_2(n, __VA_ARGS__) REPEAT_1(n + 2, __VA_ARGS__)
#define REPEAT_4(n, ...) REPEAT_2(n, __VA_ARGS__) REPEAT_2(n + 2, __VA_ARGS__)
#define REPEAT_8(n, ...) REPEAT_4(n, __VA_ARGS__) REPEAT_4(n + 4, __VA_ARGS__)
#define REPEAT_16(n, ...) REPEAT_8(n, __VA_ARGS__) REPEAT_8(n + 8, __VA_ARGS__)
// The vector of an expression's values for each element.
#define EACH(type, ...) ({ VECTOR(type) each = 0; FOR_EACH(AT(each) = __VA_ARGS__) each; })

#define WRITABLE_SPACES(define) define(global) define(local) define(private)
#define READABLE_SPACES(define) WRITABLE_SPACES(define) define(constant)

// One PTX instruction with one operand. The letters name kinds of register.
#define INSTRUCTION(type, out, opcode, in, x) \
  ({ type result; __asm__(opcode " %0, %1;" : "=" out(result) : in(x)); result; })

#define ABS __builtin_elementwise_abs
#define COPYSIGN __builtin_elementwise_copysign
#define FLOOR __builtin_elementwise_floor
#define FMA __builtin_elementwise_fma
#define FMAX __builtin_elementwise_maxnum
#define FMIN __builtin_elementwise_minnum
#define MAX __builtin_elementwise_max
#define MIN __builtin_elementwise_min
#define SQRT __builtin_elementwise_sqrt
#define TRUNC __builtin_elementwise_trunc
#define IS_INFINITE(x) (ABS(x) == (T)INFINITY)
#define IS_FINITE(x) (ABS(x) < (T)INFINITY)

// LLVM assumes CUDA's limits of the registers that it knows, and OpenCL has none that are lower on y and z.
#define REGISTER(name) ({ uint value; __asm__("mov.u32 %0, %%" name ";" : "=r"(value)); value; })
#define LOCAL_ID (uint3)(__nvvm_read_ptx_sreg_tid_x(), __nvvm_read_ptx_sreg_tid_y(), REGISTER("tid.z"))
#define LOCAL_SIZE (uint3)(__nvvm_read_ptx_sreg_ntid_x(), __nvvm_read_ptx_sreg_ntid_y(), REGISTER("ntid.z"))

HELPER uint local_linear_id(void) {
  uint3 id = LOCAL_ID, size = LOCAL_SIZE;
  return (id.z * size.y + id.y) * size.x + id.x;
}
