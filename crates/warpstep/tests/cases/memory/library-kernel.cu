// BUILD: -lineinfo
// The kernel is all Thrust's, so the line to show is the call on the host.
#include <thrust/execution_policy.h>
#include <thrust/fill.h>
#include "case.h"

int main() {
  int *data = to_device(Ints(100));
  thrust::fill(thrust::device, data, data + (FIXED ? 100 : 103), 1);  // BUG: out-of-bounds
  return verdict(take(data, 100) == Ints(100, 1));
}
