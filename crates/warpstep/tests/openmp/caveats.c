// Each comment is part of what the summary says about its region.
#include <omp.h>

int main(int argc, char **argv) {
  int x = 0;
  for (int i = 0; i < 3; i++) {
#pragma omp target map(x) if(argc > 1)  // as its `if` clause was false
    x++;
  }
#pragma omp target map(x) device(omp_get_initial_device())  // as libgomp chose the host
  x++;
#pragma omp target map(x) nowait
  x++;
#pragma omp taskwait
  return x != 5;
}
