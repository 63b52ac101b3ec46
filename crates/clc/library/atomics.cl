// Atomic functions: OpenCL C 1.2's, the extensions' (atom_), and those that OpenCL C 3.0 requires.

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define RELAXED __ATOMIC_RELAXED
#define SPACES(define, ...) define(global, __VA_ARGS__) define(local, __VA_ARGS__)
#define UPDATES(define) \
  SPACES(define, add) SPACES(define, sub) SPACES(define, min) SPACES(define, max) \
  SPACES(define, and) SPACES(define, or) SPACES(define, xor)

// These two work on bits, so they serve floating-point types too.
#define EXCHANGE(space, p, value) \
  AS(T, __atomic_exchange_n((volatile space UNSIGNED *)p, AS(UNSIGNED, value), RELAXED))
#define COMPARE_EXCHANGE(space, p, expected, value) ({ \
  UNSIGNED seen = AS(UNSIGNED, expected); \
  __atomic_compare_exchange_n((volatile space UNSIGNED *)p, &seen, AS(UNSIGNED, value), false, RELAXED, RELAXED); \
  AS(T, seen); })

#define OLD_EXCHANGE(space, prefix) \
  BUILTIN T prefix##xchg(volatile space T *p, T value) { return EXCHANGE(space, p, value); }
SPACES(OLD_EXCHANGE, atomic_)
SPACES(OLD_EXCHANGE, atom_)

#ifndef IS_FLOAT
#define OLD_UPDATE(space, op) \
  BUILTIN T atomic_##op(volatile space T *p, T value) { return __atomic_fetch_##op(p, value, RELAXED); } \
  BUILTIN T atom_##op(volatile space T *p, T value) { return atomic_##op(p, value); }
UPDATES(OLD_UPDATE)

#define OLD_OTHERS(space, prefix) \
  BUILTIN T prefix##inc(volatile space T *p) { return atomic_add(p, (T)1); } \
  BUILTIN T prefix##dec(volatile space T *p) { return atomic_sub(p, (T)1); } \
  BUILTIN T prefix##cmpxchg(volatile space T *p, T expected, T value) { \
    return COMPARE_EXCHANGE(space, p, expected, value); \
  }
SPACES(OLD_OTHERS, atomic_)
SPACES(OLD_OTHERS, atom_)
#endif

#define TEXT(x) QUOTED(x)
#define QUOTED(x) #x
#define SPACE_global "global"
#define SPACE_local "shared"
#if BITS == 64
#define WORD "l"
#else
#define WORD "r"
#endif
#ifdef IS_SIGNED
#define NUMBER "s" TEXT(BITS)
#else
#define NUMBER "u" TEXT(BITS)
#endif
#define RAW "b" TEXT(BITS)

// clang drops an atomic's scope, so these are written in PTX.
#define SCOPED(name, rest, ...) \
  if (scope == memory_scope_device) __asm__ volatile(name ".gpu" rest : __VA_ARGS__ : "memory"); \
  else __asm__ volatile(name ".cta" rest : __VA_ARGS__ : "memory")
#define RELAXED_READ(name, space, rest, ...) ({ \
  UNSIGNED old; \
  SCOPED(name ".relaxed", "." SPACE_##space "." rest, "=" WORD(old) : __VA_ARGS__); \
  AS(T, old); })
#define ATOM(space, op, value) RELAXED_READ("atom", space, op " %0, [%1], %2;", "l"(p), WORD(AS(UNSIGNED, value)))
#define ATOM_add(space, value) ATOM(space, "add." NUMBER, value)
#define ATOM_sub(space, value) ATOM_add(space, -value)
#define ATOM_min(space, value) ATOM(space, "min." NUMBER, value)
#define ATOM_max(space, value) ATOM(space, "max." NUMBER, value)
#define ATOM_and(space, value) ATOM(space, "and." RAW, value)
#define ATOM_or(space, value) ATOM(space, "or." RAW, value)
#define ATOM_xor(space, value) ATOM(space, "xor." RAW, value)

// A relaxed operation between the fences that `order` asks for.
#define ORDERED(operation) ({ \
  if (order >= memory_order_release) { SCOPED("fence.release", ";", :); } \
  T result = operation; \
  if (order != memory_order_relaxed && order != memory_order_release) { SCOPED("fence.acquire", ";", :); } \
  result; })
#define ATOMIC JOIN(atomic_, T)
#define ORDER memory_order order, memory_scope scope

#define NEW_MOVES(space, unused) \
  BUILTIN void atomic_init(volatile space ATOMIC *p, T value) { *(space T *)p = value; } \
  BUILTIN T atomic_load_explicit(volatile space ATOMIC *p, ORDER) { \
    return ORDERED(RELAXED_READ("ld", space, RAW " %0, [%1];", "l"(p))); \
  } \
  BUILTIN void atomic_store_explicit(volatile space ATOMIC *p, T value, ORDER) { \
    ORDERED(({ \
      SCOPED("st.relaxed", "." SPACE_##space "." RAW " [%0], %1;", : "l"(p), WORD(AS(UNSIGNED, value))); \
      value; })); \
  } \
  BUILTIN T atomic_exchange_explicit(volatile space ATOMIC *p, T value, ORDER) { \
    return ORDERED(ATOM(space, "exch." RAW, value)); \
  }
SPACES(NEW_MOVES, )

#define NEW_COMPARE(space, strength, home) \
  BUILTIN bool atomic_compare_exchange_##strength##_explicit(volatile space ATOMIC *p, home T *expected, T value, \
      memory_order order, memory_order on_failure, memory_scope scope) { \
    T wanted = *expected, found = ORDERED(RELAXED_READ("atom", space, "cas." RAW " %0, [%1], %2, %3;", "l"(p), \
                                                       WORD(AS(UNSIGNED, wanted)), WORD(AS(UNSIGNED, value)))); \
    if (AS(UNSIGNED, found) == AS(UNSIGNED, wanted)) return true; \
    *expected = found; \
    return false; \
  }
#define NEW_COMPARES(home) SPACES(NEW_COMPARE, strong, home) SPACES(NEW_COMPARE, weak, home)
WRITABLE_SPACES(NEW_COMPARES)

#ifndef IS_FLOAT
#define NEW_UPDATE(space, op) \
  BUILTIN T atomic_fetch_##op##_explicit(volatile space ATOMIC *p, T value, ORDER) { \
    return ORDERED(ATOM_##op(space, value)); \
  }
UPDATES(NEW_UPDATE)
#endif

#ifdef T_ulong
// An atomic_uintptr_t moves by a ptrdiff_t.
#define NEW_STEP(space, op) \
  BUILTIN T atomic_fetch_##op##_explicit(volatile space ATOMIC *p, long step, ORDER) { \
    return atomic_fetch_##op##_explicit(p, (T)step, order, scope); \
  }
SPACES(NEW_STEP, add)
SPACES(NEW_STEP, sub)
#endif

#ifdef T_int
#define FLAGS(space, unused) \
  BUILTIN bool atomic_flag_test_and_set_explicit(volatile space atomic_flag *p, ORDER) { \
    return atomic_exchange_explicit(p, 1, order, scope); \
  } \
  BUILTIN void atomic_flag_clear_explicit(volatile space atomic_flag *p, ORDER) { \
    atomic_store_explicit(p, 0, order, scope); \
  }
SPACES(FLAGS, )
#endif
