// An overrun of one local array into the next, in optimised code.
// BUILD: -lineinfo
#include "case.h"

__global__ void histograms(int *data, int bins) {
  int even[8] = {}, odd[8] = {}, t = threadIdx.x;
  even[t % bins] += 1;  // BUG: out-of-bounds
  odd[t % bins] += 1;
  for (int *bin = odd + 8; bin > odd + t % 8;) data[t] = *--bin;
  data[t] += even[data[t] * t % 8];
}
int main() {
  int *data = to_device(Ints(32));
  histograms<<<1, 32>>>(data, FIXED ? 8 : 9);
  return verdict(take(data, 32) == Ints(32, 2));
}
