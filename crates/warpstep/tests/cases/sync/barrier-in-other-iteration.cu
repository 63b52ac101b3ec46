// Each warp comes to the barrier four times, but not in the same iterations of the two loops (PTX ISA, "bar").
// BUILD: -G
#include "case.h"

__device__ void meet() {
  __syncthreads();  // BUG: barrier-divergence
}
__global__ void nest(int *out) {
  int t = threadIdx.x, outer = FIXED || t < 32 ? 4 : 1, count = 0;
  for (int i = 0; i < outer; i++)
    for (int j = 0; j < 4 / outer; j++) meet(), count++;
  // Only loops around a barrier count, so these are right.
  int round = 0, step = 0;
  do {
    do step++;
    while (abs(step) % (t + 1));
    meet();
  } while (++round < 3);
  for (int i = t; i < 100; i += 64)
    if (outer == 0) meet();
  meet();
  out[t] = t + count - 4;
}
int main() {
  int *out = to_device(Ints(64));
  nest<<<1, 64>>>(out);
  return verdict(take(out, 64) == counting(64));
}
