// As mistakes.c, in OpenACC. The scenarios with no mark are right either way.
#include <openacc.h>

#include "scenarios.h"

int n = N;

SCENARIO(sum_in_gangs) {
  int *a = counting(), sum = 0;
#pragma acc parallel loop gang num_gangs(4) copyin(a[0:n]) copy(sum) FIX(reduction(+: sum))
  for (int i = 0; i < n; i++)
    sum += a[i];  // sum_in_gangs: race
  EXPECT(sum == TOTAL);
}

SCENARIO(shared_temporary) {
  int *a = counting(), t[1];
#pragma acc parallel num_gangs(1) num_workers(4) copy(a[0:n]) create(t)
#pragma acc loop worker FIX(private(t))
  for (int i = 0; i < n; i++)
    a[i] = t[0] = a[i] + 1;  // shared_temporary: race
  EXPECT(a[4] == 5);
}

SCENARIO(same_element) {
  int *a = counting(), b[N];
#pragma acc parallel loop vector copyin(a[0:n]) copyout(b)
  for (int i = 0; i < n; i++)
    b[EITHER(i / 2, i)] = a[i];  // same_element: race
  EXPECT(b[4] == 4);
}

SCENARIO(short_section) {
  int *a = counting(), *b = counting();
#pragma acc data copyin(a[0:n - EITHER(1, 0)]) copyout(b[0:n])
#pragma acc parallel loop gang vector num_gangs(2)
  for (int i = 0; i < n; i++)
    b[i] = -a[i];  // short_section: out-of-bounds
  EXPECT(b[N - 1] == 1 - N);
}

SCENARIO(short_by_call) {
  int *a = counting();
  acc_copyin(a, (n - EITHER(1, 0)) * sizeof *a);
#pragma acc parallel num_gangs(1) present(a[0:1])
  a[n - 1] = 0;  // short_by_call: out-of-bounds
  acc_copyout(a, (n - EITHER(1, 0)) * sizeof *a);
  EXPECT(a[N - 1] == 0);
}

SCENARIO(not_present) {
  int *a = counting();
#pragma acc parallel loop num_gangs(2) FIX(copy(a[0:n]))
  for (int i = 0; i < n; i++)
    a[i] = 3;  // not_present: host-pointer
  EXPECT(a[0] == 3);
}

SCENARIO(copyout_is_read) {
  int *a = counting(), *b = counting();
#pragma acc parallel loop num_gangs(2) copyin(a[0:n]) EITHER(copyout, copy)(b[0:n]) async(1)
  for (int i = 0; i < n; i++)
    b[i] += a[i];  // copyout_is_read: uninitialized
#pragma acc wait
  EXPECT(b[2] == 4);
}

SCENARIO(levels) {
  int grid[4][4][N], sums[4][4], all = 0;
  double most = 0;
#pragma acc enter data create(grid) async(2)
#pragma acc parallel loop gang num_gangs(2) num_workers(2) copyout(sums) reduction(+: all) reduction(max: most) wait(2)
  for (int g = 0; g < 4; g++) {
#pragma acc loop worker reduction(+: all) reduction(max: most)
    for (int w = 0; w < 4; w++) {
#pragma acc loop vector
      for (int v = 0; v < N; v++) grid[g][w][v] = v;
      int sum = grid[g][w][N - 1] - (N - 1);
#pragma acc loop vector reduction(+: sum)
      for (int v = 0; v < N; v++) sum += grid[g][w][N - 1 - v];
      all += sums[g][w] = sum;
      most = g + w > most ? g + w : most;
    }
  }
#pragma acc exit data delete(grid)
  EXPECT(sums[3][3] == TOTAL && all == 16 * TOTAL && most == 6);
}

SCENARIO(two_queues) {
  int *a = counting(), b[N];
#pragma acc data create(a[0:n]) copyout(b)
  {
#pragma acc parallel loop num_gangs(2) async(1)
    for (int i = 0; i < n; i++) a[i] = i + 1;
#pragma acc parallel loop num_gangs(2) async(2) FIX(wait(1))
    for (int i = 0; i < n; i++)
      b[i] = a[i];  // two_queues: race
#pragma acc wait
  }
  EXPECT(b[4] == 5);
}

SCENARIO(region_after_queue) {
  int *a = counting(), b[N];
#pragma acc data copyin(a[0:n]) copyout(b)
  {
#pragma acc parallel loop num_gangs(2) async
    for (int i = 0; i < n; i++) a[i] += 1;
#pragma acc parallel loop num_gangs(2) FIX(wait)
    for (int i = 0; i < n; i++)
      b[i] = a[i];  // region_after_queue: race
  }
  EXPECT(b[4] == 5);
}

SCENARIO(update_after_queue) {
  int *a = counting();
#pragma acc enter data copyin(a[0:n])
#pragma acc parallel loop num_gangs(2) present(a[0:n]) async(1)
  for (int i = 0; i < n; i++) a[i] += 1;
#pragma acc update self(a[0:n]) FIX(wait(1))  // update_after_queue: race
#pragma acc wait
#pragma acc exit data delete(a[0:n])
  EXPECT(a[4] == 5);
}

SCENARIO(pipeline) {
  int *a = counting(), *b = counting();
#pragma acc data create(a[0:n], b[0:n])
  for (int round = 0; round < 2; round++) {
    for (int part = 0; part < 4; part++) {
      int first = part * n / 4, count = n / 4;
#pragma acc update device(a[first:count]) async(part % 2)
#pragma acc parallel loop num_gangs(2) async(part % 2)
      for (int i = first; i < first + count; i++) b[i] = a[i] + round;
#pragma acc update self(b[first:count]) async(part % 2)
    }
    if (round) acc_wait_all();
    else while (!acc_async_test_all()) {}
    EXPECT(b[N - 1] == N - 1 + round);
  }
}

SCENARIO(result_before_wait) {
  int *a = counting();
#pragma acc parallel loop num_gangs(2) copy(a[0:n]) async(1)
  for (int i = 0; i < n; i++) a[i] += 1;
  acc_wait(EITHER(2, 1));
  int fifth = ((volatile int *)a)[4];  // result_before_wait: race
#pragma acc wait
  EXPECT(fifth == 5);
}

SCENARIO(past_a_declared_array) {
  int a[N] = {0}, b[N] = {0}, last;
#pragma acc declare copy(a, b)
#pragma acc serial copyout(last)
  last = a[n - EITHER(0, 1)] + b[0];  // past_a_declared_array: out-of-bounds
  EXPECT(last == 0);
}
