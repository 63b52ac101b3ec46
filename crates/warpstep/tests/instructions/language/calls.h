// Calls, control flow and local memory: the same C++ must give the same values as on the host.
#pragma once
#include <alloca.h>

#include <cstdarg>

#include "expect.h"

#define CALLED __host__ __device__ __noinline__

CALLED unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
CALLED u64 odd_step(unsigned n, u64 total);
CALLED u64 even_step(unsigned n, u64 total) { return n ? odd_step(n - 1, total * 3 + n) ^ n : total; }
CALLED u64 odd_step(unsigned n, u64 total) { return n ? even_step(n / 2, total + 7) * 5 : ~total; }

// Each frame reads its callers' arrays through a pointer, and its own again after the call.
struct Link {
  const Link *caller;
  unsigned values[3];
};
CALLED u64 descend(const Link *caller, unsigned depth, unsigned id) {
  Link own{caller, {id, depth, scramble(id + depth)}};
  u64 total = depth ? descend(&own, depth - 1, id) : 0;
  for (const Link *link = &own; link; link = link->caller) total = total * 31 + link->values[(id + depth) % 3];
  return total;
}
BOTH u64 recursion(unsigned id) { return fibonacci(id % 11) + even_step(id, id) + descend(nullptr, id % 7, id); }

CALLED u64 plus(u64 a, int b) { return a + b; }
CALLED u64 times(u64 a, int b) { return a * b; }
CALLED u64 repeated(u64 a, int b) { return b > 0 ? repeated(a * a + 1, b - 1) : a; }
using Step = u64 (*)(u64, int);
__device__ Step device_steps[] = {plus, times, repeated};
CALLED Step choose(unsigned n) { return n & 1 ? times : repeated; }
BOTH u64 function_pointers(unsigned id) {
#ifdef __CUDA_ARCH__
  Step *steps = device_steps;
#else
  Step steps[] = {plus, times, repeated};
#endif
  u64 value = id;
  for (unsigned i = 0; i < id % 5; i++) value = steps[scramble(id + i) % 3](value, int(i) - 1);
  return choose(id)(value, 3) + (choose(id) == steps[1]);
}

struct Shape {
  unsigned size;
  BOTH Shape(unsigned size) : size(size) {}
  BOTH virtual u64 area() const { return size; }
};
struct Named {
  unsigned seed = 9;
  BOTH virtual u64 name() const = 0;
};
struct Square : Shape {
  using Shape::Shape;
  BOTH u64 area() const override { return size * size; }
};
struct Ring : Named, Square {
  using Square::Square;
  BOTH u64 area() const override { return Square::area() * 3 + seed; }
  BOTH u64 name() const override { return scramble(size); }
};
CALLED u64 area_of(const Shape &shape) { return shape.area(); }
CALLED u64 name_of(const Named &named, u64 (Named::*method)() const) { return (named.*method)(); }
BOTH u64 virtual_calls(unsigned id) {
  Shape shape(id);
  Square square(id + 1);
  Ring ring(id + 2);
  const Shape *all[] = {&shape, &square, &ring};
  return area_of(*all[scramble(id) % 3]) + name_of(ring, &Named::name);
}

struct Mixed {
  signed char tiny;
  double real;
  short small[3];
  bool flag;
  unsigned bits : 5;
};
struct alignas(16) Large {
  unsigned words[21];
};
struct Odd {
  char bytes[3];
};
CALLED Mixed remix(Mixed m, signed char by, Odd odd, float scale) {
  m.tiny += by, m.real *= scale, m.small[m.bits % 3] += odd.bytes[by & 1], m.flag = !m.flag, m.bits += 9;
  return m;
}
CALLED Large rotate(Large large, unsigned by) {
  Large rotated;
  for (unsigned i = 0; i < 21; i++) rotated.words[i] = large.words[(i + by) % 21];
  large.words[by % 21] = 0;
  return rotated;
}
CALLED short narrow(signed char a, unsigned short b) { return a * b; }
CALLED int4 swizzle(int4 v, char2 w) { return {v.w, v.z + w.x, v.y, v.x + w.y}; }
BOTH u64 structs_by_value(unsigned id) {
  Mixed given{(signed char)id, id * 0.5, {1, short(-id), 3}, id % 2 == 0, id % 32};
  Mixed m = remix(given, -int(id % 100), {{4, 5, 6}}, 8);
  Large large;
  for (unsigned i = 0; i < 21; i++) large.words[i] = scramble(id * 21 + i);
  Large rotated = id % 3 ? rotate(large, id) : large;
  int4 v = swizzle({int(id), 2, 3, 4}, {-1, 5});
  return m.tiny + u64(m.real) * 3 + m.small[id % 3] * 5 + m.flag * 7 + m.bits * 11 + given.tiny * 13 +
         rotated.words[id % 20] + large.words[id % 21] + narrow(id, 300) + v.x + v.y * 17 + v.w * 19;
}

CALLED u64 sum_of(int pairs, ...) {
  va_list list;
  va_start(list, pairs);
  u64 total = 0;
  for (int i = 0; i < pairs; i++) {
    total = total * 7 + va_arg(list, int);
    total += u64(va_arg(list, double));
  }
  va_end(list);
  return total;
}
BOTH u64 variadic_calls(unsigned id) {
  return sum_of(id % 3, -int(id), id * 2.0, 5, 1e10) + sum_of(1, 2, 3.0) + sum_of(0);
}

BOTH u64 switches(unsigned id) {
  u64 value = id;
  for (unsigned i = 0; i < 6; i++) {
    switch (scramble(id + i) % 14) {
      case 0: value += 3; break;
      case 1: value *= 5;  // Falls through.
      case 2: value ^= 0x55; break;
      case 3: continue;
      case 4: value = fibonacci(value % 6); break;
      case 5: return value + 1000;
      case 6: value <<= 3; break;
      case 7: value /= i + 1; break;
      case 8: value = ~value; break;
      case 9: value %= 1009; break;
      case 11: value -= id; break;
      default: value = value * value;
    }
    value++;
  }
  return value;
}

BOTH u64 divergent_loops(unsigned id) {
  u64 total = 0;
  unsigned round = 0;
  for (u64 n = id + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2, round++) {
    for (unsigned i = 0; i < n % 5; i++) {
      if ((n + i) % 7 == 0) continue;
      if ((n + i) % 61 == 0) goto done;
      if (i == id % 4) break;
      total += i % 2 ? plus(n, i) : round;
    }
  }
done:
  // A loop with two ways in. Lanes leave it with different counts, though all start alike.
  unsigned count = 0;
  if (id % 2) goto middle;
  while (count < id % 9) {
    total = total * 3 + count;
  middle:
    count++;
  }
  return total + round * 1000 + count;
}

BOTH u64 local_arrays(unsigned id) {
  short sorted[23];
  unsigned char counts[16] = {};
  double halves[5] = {1, 2, 3, 4, 5};
  for (int i = 0; i < 23; i++) {
    short value = scramble(id * 23 + i);
    int at = i;
    for (; at > 0 && sorted[at - 1] > value; at--) sorted[at] = sorted[at - 1];
    sorted[at] = value;
    counts[value & 15]++;
    halves[i * id % 5] += 0.5;
  }
  u64 straddling;
  memcpy(&straddling, counts + id % 8, sizeof straddling);
  return sorted[id % 23] + straddling + u64(halves[id % 5] * 2);
}

CALLED u64 on_the_stack(unsigned count, unsigned depth) {
  unsigned *values = (unsigned *)alloca(count * sizeof(unsigned));
  for (unsigned i = 0; i < count; i++) values[i] = scramble(i + count);
  u64 total = depth ? on_the_stack(count % 5 + 1, depth - 1) : 0;
  for (unsigned i = 0; i < count; i++) total = total * 3 + values[i];
  return total;
}
BOTH u64 allocas(unsigned id) { return on_the_stack(id % 13 + 1, id % 3); }

__device__ u64 jump_table(unsigned id) {
  unsigned value;
  asm("{ targets: .branchtargets first, second, third, first; mov.u32 %0, 100; brx.idx %1, targets;"
      "first: add.u32 %0, %0, 1; second: add.u32 %0, %0, 20; bra.uni end; third: mov.u32 %0, 7; end: }"
      : "=&r"(value)
      : "r"(scramble(id) % 4));
  return value;
}

// Restoring the stack pointer frees the allocation, or this loop would overflow any stack.
__device__ u64 stack_pointer(unsigned id) {
  u64 total = 0;
#pragma unroll 1
  for (unsigned i = 0; i < 3000; i++) {
    asm volatile(
        "{ .reg .u64 saved, at, back; stacksave.u64 saved; alloca.u64 at, 512, 16; st.local.u64 [at+504], %1;"
        "ld.local.u64 back, [at+504]; add.u64 %0, %0, back; stackrestore.u64 saved; }"
        : "+l"(total)
        : "l"(u64(id)));
  }
  return total;
}

__constant__ short constant_table[4] = {-1, 2, -3, 4};
__device__ int global_table[3] = {10, 20, 30};
__device__ int *global_pointer = &global_table[1];
__device__ const char *greeting = "hello";
__device__ __noinline__ int through(const int *pointer) { return *pointer; }

// One load reaches a different space in each lane.
__device__ u64 mixed_spaces(unsigned id) {
  __shared__ int in_shared[77];
  int in_local = -id;
  in_shared[threadIdx.x] = id * 2;
  const int *pointers[] = {&in_local, &in_shared[threadIdx.x], global_pointer};
  return through(pointers[id % 3]) + constant_table[id % 4] + greeting[id % 5];
}

__global__ void take_arguments(signed char tiny, Mixed mixed, const __grid_constant__ Large large, Large changed,
                               u64 *out) {
  changed.words[threadIdx.x] += threadIdx.x;
  out[threadIdx.x] = tiny + mixed.small[threadIdx.x % 3] + through((const int *)&large.words[threadIdx.x]) +
                     through((const int *)&changed.words[20 - threadIdx.x]);
}

inline void calls() {
  EXPECT(cudaDeviceSetLimit(cudaLimitStackSize, 8192), cudaSuccess);
  SAME_AS_HOST(recursion);
  SAME_AS_HOST(function_pointers);
  SAME_AS_HOST(virtual_calls);
  SAME_AS_HOST(structs_by_value);
  SAME_AS_HOST(variadic_calls);
  SAME_AS_HOST(switches);
  SAME_AS_HOST(divergent_loops);
  SAME_AS_HOST(local_arrays);
  SAME_AS_HOST(allocas);
  GIVES(jump_table, scramble(id) % 4 == 1 ? 120 : scramble(id) % 4 == 2 ? 7 : 121);
  GIVES(stack_pointer, 3000 * id);
  GIVES(mixed_spaces, (id % 3 == 0   ? -int(id)
                       : id % 3 == 1 ? int(id) * 2
                                     : 20) +
                          int(id % 4 + 1) * (id % 2 ? 1 : -1) + "hello"[id % 5]);

  Mixed mixed{0, 0, {5, -6, 7}};
  Large large;
  for (int i = 0; i < 21; i++) large.words[i] = i * i;
  u64 *out = zeroed<u64>(21);
  take_arguments<<<1, 21>>>(-3, mixed, large, large, out);
  finish_launch();
  for (int i = 0; i < 21; i++)
    EXPECT_AT(i, out[i], -3 + mixed.small[i % 3] + i * i + (20 - i) * (20 - i) + (i == 10 ? 10 : 0));
}
