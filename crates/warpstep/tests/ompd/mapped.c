// Variables of each kind in a target region.
// With arguments, it has nested regions on the host instead.
#include <omp.h>

struct point { int id; double weight; };
enum mode { SLOW, FAST };

#pragma omp declare target
int gain = 7;
static float table[4] = {1, 2, 3, 4};

int amplify(int whole) {
  return gain * whole + table[1];  // in a call
}
#pragma omp end declare target

__attribute__((noinline)) long work(double *x, int first, int n) {
  int whole[4] = {10, 20, 30, 40}, part[100], passes = 3, only_on_host = 5;
  struct point p = {1, 2.5};
  enum mode mode = FAST;
  long sum = 100;
  for (int i = 0; i < 100; i++) part[i] = i * i;
#pragma omp target data map(to : x[first : n - first])
  {
    // From here on the device's copy differs from the host's.
    x[5] = -1;
#pragma omp target map(x[first : n - first], sum) map(to : whole, p, part[50 : 4], mode)
#pragma omp teams num_teams(2) thread_limit(4) reduction(+ : sum)
#pragma omp distribute parallel for reduction(+ : sum) num_threads(3)
    for (int i = first; i < n; i++) {
      x[i] += whole[i % 4] + p.weight + part[50 + i % 4] + mode;  // in the region
      sum += amplify(i);
    }
#pragma omp target map(from : only_on_host) map(to : whole)
    for (only_on_host = 0; passes > 0; passes--) {
      int whole = passes;
      only_on_host += whole;  // in the second region
    }
  }
  return sum + only_on_host;
}

void meet(void) {}

int main(int count, char **words) {
  double x[16];
  for (int i = 0; i < 16; i++) x[i] = i / 2.0;
  if (count == 1) return work(x, 3 + count, 15 + count) != 928;
  omp_set_max_active_levels(2);
  int arrived = 0;
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(omp_get_thread_num() + 1)
  if (omp_get_thread_num() == 1) {
    while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < 2) {}
    omp_set_num_threads(9);
#pragma omp task final(1) if (0)
    meet();
  } else {
    for (__atomic_fetch_add(&arrived, 1, __ATOMIC_SEQ_CST);;) {}
  }
}
