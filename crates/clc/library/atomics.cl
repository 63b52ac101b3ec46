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

HELPER void fence_if(bool wanted, memory_scope scope) {
  if (wanted && scope == memory_scope_device) __nvvm_membar_gl();
  else if (wanted) __nvvm_membar_cta();
}

// A relaxed operation between the fences that `order` asks for.
#define ORDERED(operation) ({ \
  fence_if(order >= memory_order_release, scope); \
  T result = operation; \
  fence_if(order != memory_order_relaxed && order != memory_order_release, scope); \
  result; })
#define ATOMIC JOIN(atomic_, T)
#define ORDER memory_order order, memory_scope scope

#define NEW_MOVES(space, unused) \
  BUILTIN void atomic_init(volatile space ATOMIC *p, T value) { *(space T *)p = value; } \
  BUILTIN T atomic_load_explicit(volatile space ATOMIC *p, ORDER) { \
    return ORDERED(AS(T, __atomic_load_n((volatile space UNSIGNED *)p, RELAXED))); \
  } \
  BUILTIN void atomic_store_explicit(volatile space ATOMIC *p, T value, ORDER) { \
    ORDERED((__atomic_store_n((volatile space UNSIGNED *)p, AS(UNSIGNED, value), RELAXED), value)); \
  } \
  BUILTIN T atomic_exchange_explicit(volatile space ATOMIC *p, T value, ORDER) { \
    return ORDERED(EXCHANGE(space, p, value)); \
  }
SPACES(NEW_MOVES, )

#define NEW_COMPARE(space, strength, home) \
  BUILTIN bool atomic_compare_exchange_##strength##_explicit(volatile space ATOMIC *p, home T *expected, T value, \
      memory_order order, memory_order on_failure, memory_scope scope) { \
    T wanted = *expected, found = ORDERED(COMPARE_EXCHANGE(space, p, wanted, value)); \
    if (AS(UNSIGNED, found) == AS(UNSIGNED, wanted)) return true; \
    *expected = found; \
    return false; \
  }
#define NEW_COMPARES(home) SPACES(NEW_COMPARE, strong, home) SPACES(NEW_COMPARE, weak, home)
WRITABLE_SPACES(NEW_COMPARES)

#ifndef IS_FLOAT
#define NEW_UPDATE(space, op) \
  BUILTIN T atomic_fetch_##op##_explicit(volatile space ATOMIC *p, T value, ORDER) { \
    return ORDERED(atomic_##op((volatile space T *)p, value)); \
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
