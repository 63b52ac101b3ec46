// Each function makes one mistake, on the line marked with its name and the finding's kind.
// With -DFIXED none does, and each checks its result.
#include <omp.h>

#include "scenarios.h"

int n = N;
struct record { int head[N], count, tail[N]; };
struct vector { int length, *data; };

SCENARIO(sum_in_parallel) {
  int *a = counting(), sum = 0;
#pragma omp target parallel for map(to: a[0:n]) map(sum) FIX(reduction(+: sum))
  for (int i = 0; i < n; i++)
    sum += a[i];  // sum_in_parallel: race
  EXPECT(sum == TOTAL);
}

SCENARIO(sum_in_teams) {
  int *a = counting(), sum = 0;
#pragma omp target teams distribute num_teams(4) map(to: a[0:n]) map(sum) FIX(reduction(+: sum))
  for (int i = 0; i < n; i++)
    sum += a[i];  // sum_in_teams: race
  EXPECT(sum == TOTAL);
}

SCENARIO(sum_in_both) {
  int *a = counting();
  double sum = 0;
#pragma omp target teams distribute parallel for num_teams(4) map(to: a[0:n]) map(sum) FIX(reduction(+: sum))
  for (int i = 0; i < n; i++)
    sum += a[i];  // sum_in_both: race
  EXPECT(sum == TOTAL);
}

SCENARIO(sum_never_mapped) {
  int *a = counting(), sum = 0;
#pragma omp target teams distribute parallel for num_teams(2) map(to: a[0:n]) FIX(reduction(+: sum))
  for (int i = 0; i < n; i++)
    sum += a[i];  // sum_never_mapped: race
  EXPECT(sum == TOTAL);
}

SCENARIO(sum_only_inside_teams) {
  int *a = counting(), sum = 0;
#pragma omp target teams distribute num_teams(2) map(to: a[0:n]) map(sum) FIX(reduction(+: sum))
  for (int half = 0; half < 2; half++) {
    int part = 0;
#pragma omp parallel for reduction(+: part)
    for (int i = half; i < n; i += 2) part += a[i];
    sum += part;  // sum_only_inside_teams: race
  }
  EXPECT(sum == TOTAL);
}

SCENARIO(sum_dynamically) {
  int *a = counting(), sum = 0;
#pragma omp target parallel for schedule(dynamic) map(to: a[0:n]) map(sum) FIX(reduction(+: sum))
  for (int i = 0; i < n; i++)
    sum += a[i];  // sum_dynamically: race
  EXPECT(sum == TOTAL);
}

SCENARIO(largest) {
  int *a = counting(), most = -1;
#pragma omp target parallel for map(to: a[0:n]) map(most) FIX(reduction(max: most))
  for (int i = 0; i < n; i++)
    if (a[i] > most) most = a[i];  // largest: race
  EXPECT(most == N - 1);
}

SCENARIO(histogram) {
  int *a = counting(), bins[4] = {0};
#pragma omp target parallel for map(to: a[0:n]) FIX(reduction(+: bins))
  for (int i = 0; i < n; i++)
    bins[a[i] % 4]++;  // histogram: race
  EXPECT(bins[3] == N / 4);
}

// Without optimisation GCC gives a `simd` loop no lanes.
#ifdef __OPTIMIZE__
SCENARIO(sum_in_lanes) {
  int *a = counting(), sum = 0;
#pragma omp target simd map(to: a[0:n]) map(sum) FIX(reduction(+: sum))
  for (int i = 0; i < n; i++)
    sum += a[i];  // sum_in_lanes: race
  EXPECT(sum == TOTAL);
}

SCENARIO(backward_dependence) {
  int *a = counting();
#pragma omp target simd map(a[0:n]) FIX(safelen(4))
  for (int i = 4; i < n; i++)
    a[i] = a[i - 4] + 8;  // backward_dependence: race
  EXPECT(a[N - 4] == 2 * (N - 4));
}
#endif

SCENARIO(no_wait) {
  int a[N], b[N];
#pragma omp target parallel map(from: a, b)
  {
#pragma omp for BUG(nowait)
    for (int i = 0; i < N; i++) a[i] = i;
#pragma omp for
    for (int i = 0; i < N; i++) b[i] = i == 0 ? 0 : a[i - 1];  // no_wait: race
  }
  EXPECT(b[N - 1] == N - 2);
}

SCENARIO(different_criticals) {
  int count = 0;
#pragma omp target parallel num_threads(2) map(count)
  if (omp_get_thread_num() == 0) {
#pragma omp critical(one)
    count++;
  } else {
#pragma omp critical(EITHER(two, one))
    count++;  // different_criticals: race
  }
  EXPECT(count == 2);
}

SCENARIO(short_by_one) {
  int *a = counting();
#pragma omp target map(a[0:n - EITHER(1, 0)])
  for (int i = 0; i < n; i++)
    a[i] *= 2;  // short_by_one: out-of-bounds
  EXPECT(a[N - 1] == 2 * (N - 1));
}

SCENARIO(short_among_several) {
  int *a = counting(), *b = counting(), *c = counting();
#pragma omp target teams distribute parallel for simd num_teams(2) \
    map(to: a[0:n], b[0:n - EITHER(1, 0)]) map(from: c[0:n])
  for (int i = 0; i < n; i++)
    c[i] = a[i] + b[i];  // short_among_several: out-of-bounds
  EXPECT(c[N - 1] == 2 * (N - 1));
}

SCENARIO(short_beside_private) {
  int *a = counting();
  struct vector by_value = {3, NULL};
#pragma omp target firstprivate(by_value) map(a[0:64 - EITHER(1, 0)])
  a[63] = by_value.length;  // short_beside_private: out-of-bounds
  EXPECT(a[63] == 3);
}

SCENARIO(short_bytes) {
  char text[8] = "1234567", *p = text;
#pragma omp target map(p[0:EITHER(6, 7)])
  p[6] = 'x';  // short_bytes: out-of-bounds
  EXPECT(text[6] == 'x');
}

SCENARIO(short_in_data_region) {
  int *a = counting(), *b = counting();
#pragma omp target data map(to: a[0:n]) map(from: b[0:EITHER(n / 2, n)])
#pragma omp target parallel for
  for (int i = 0; i < n; i++)
    b[i] = -a[i];  // short_in_data_region: out-of-bounds
  EXPECT(b[N - 1] == 1 - N);
}

SCENARIO(short_when_entered) {
  int *a = counting(), last;
#pragma omp target enter data map(to: a[0:n - EITHER(1, 0)])
#pragma omp target map(from: last) nowait
  last = a[n - 1];  // short_when_entered: out-of-bounds
#pragma omp taskwait
#pragma omp target exit data map(release: a[0:1])
  EXPECT(last == N - 1);
}

SCENARIO(short_when_entered_in_a_task) {
  int *a = counting(), *b = counting(), last;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
#pragma omp task depend(out: a[0])
    a[N - 1] = 7;
#pragma omp target enter data map(to: a[0:n - EITHER(1, 0)], b[0:n]) nowait depend(inout: a[0])
#pragma omp target map(from: last) nowait depend(in: a[0])
    last = a[n - 1] + b[1];  // short_when_entered_in_a_task: out-of-bounds
  }
#pragma omp target exit data map(release: a[0:1], b[0:1])
  EXPECT(last == 8);
}

SCENARIO(before_the_section) {
  int a[N] = {0}, b[N] = {0};
#pragma omp target map(to: a[EITHER(10, 9):21]) map(b[10:20])
  for (int i = 10; i < 30; i++)
    b[i] = a[i - 1] + 1;  // before_the_section: out-of-bounds
  EXPECT(b[10] == 1);
}

SCENARIO(short_member) {
  struct record r = {0};
#pragma omp target map(r.head[0:N - EITHER(1, 0)], r.count)
  for (int i = 0; i < n; i++)
    r.head[i] = ++r.count;  // short_member: out-of-bounds
  EXPECT(r.head[N - 1] == N);
}

SCENARIO(short_behind_member) {
  struct vector v = {N, counting()};
#pragma omp target map(v, v.data[0:N - EITHER(1, 0)])
  for (int i = 0; i < v.length; i++)
    v.data[i] = 7;  // short_behind_member: out-of-bounds
  EXPECT(v.data[N - 1] == 7);
}

SCENARIO(copy_overruns) {
  int *a = counting(), *b = counting();
#pragma omp target map(to: a[0:n]) map(from: b[0:n - EITHER(2, 0)])
  memcpy(b, a, n * sizeof *a);  // copy_overruns: out-of-bounds
  EXPECT(b[N - 1] == N - 1);
}

SCENARIO(pointer_not_mapped) {
  int *a = counting();
#pragma omp target parallel for FIX(map(a[0:n]))
  for (int i = 0; i < n; i++)
    a[i] = 5;  // pointer_not_mapped: host-pointer
  EXPECT(a[1] == 5);
}

SCENARIO(member_not_mapped) {
  struct vector v = {N, counting()};
#pragma omp target map(v FIX(, v.data[0:N]))
  v.data[3] = v.length;  // member_not_mapped: host-pointer
  EXPECT(v.data[3] == N);
}

SCENARIO(rows_not_mapped) {
  int *row = counting(), *rows[1] = {row}, found;
#pragma omp target data map(to: row[0:n])
  {
#ifdef FIXED
#pragma omp target data use_device_ptr(row)
    rows[0] = row;
#endif
#pragma omp target map(to: rows) map(from: found)
    found = rows[0][2];  // rows_not_mapped: host-pointer
  }
  EXPECT(found == 2);
}

SCENARIO(from_is_updated) {
  int *a = counting(), *b = counting(), *c = counting();
#pragma omp target parallel for map(to: a[0:n]) map(EITHER(from, tofrom): b[0:n]) map(to: c[0:n])
  for (int i = 0; i < n; i++)
    b[i] += a[i] + c[i];  // from_is_updated: uninitialized
  EXPECT(b[2] == 6);
}

SCENARIO(from_scalar) {
  int *a = counting(), sum = 0;
#pragma omp target teams distribute parallel for num_teams(2) map(to: a[0:n]) map(EITHER(from, tofrom): sum)
  for (int i = 0; i < n; i++)
    __atomic_fetch_add(&sum, a[i], __ATOMIC_RELAXED);  // from_scalar: uninitialized
  EXPECT(sum == TOTAL);
}

SCENARIO(from_reduced) {
  double sum = 0;
#pragma omp target parallel for reduction(+: sum) map(EITHER(from, tofrom): sum)  // from_reduced: uninitialized
  for (int i = 0; i < n; i++) sum += i;
  EXPECT(sum == TOTAL);
}

SCENARIO(alloc_is_copied) {
  int *a = counting(), b[N];
#pragma omp target map(EITHER(alloc, to): a[0:n]) map(from: b)
  for (int i = 0; i < n; i++)
    b[i] = a[i];  // alloc_is_copied: uninitialized
  EXPECT(b[5] == 5);
}

SCENARIO(alloc_in_data_region) {
  int *a = counting(), *b = counting(), *c = counting(), odd = 0;
#pragma omp target data map(to: a[0:n]) map(alloc: b[0:n]) map(to: c[0:n])
  {
#ifdef FIXED
#pragma omp target update to(b[0:n])
#endif
#pragma omp target map(odd)
    odd = a[1] * b[1] * c[1];  // alloc_in_data_region: uninitialized
  }
  EXPECT(odd == 1);
}

SCENARIO(alloc_partly_written) {
  int *a = counting(), last;
#pragma omp target enter data map(alloc: a[0:n])
#pragma omp target
  for (int i = 0; i < n - EITHER(1, 0); i++) a[i] = 1;
#pragma omp target map(from: last)
  last = a[n - 2] + a[n - 1];  // alloc_partly_written: uninitialized
#pragma omp target exit data map(delete: a[0:n])
  EXPECT(last == 2);
}

SCENARIO(from_member) {
  struct record r = {.count = 1};
#pragma omp target map(to: r.head) map(EITHER(from, tofrom): r.count) map(to: r.tail)
  r.count += r.head[0] + r.tail[0] + 1;  // from_member: uninitialized
  EXPECT(r.count == 2);
}

SCENARIO(from_is_printed) {
  int answer = 42;
#pragma omp target map(EITHER(from, to): answer)
  printf("%d\n", answer);  // from_is_printed: uninitialized
}

SCENARIO(local_is_unset) {
#pragma omp target
  {
    int own[4];
    for (int i = 0; i < n / EITHER(50, 25); i++) own[i] = i;
    printf("%d\n", own[n / 33]);  // local_is_unset: uninitialized
  }
}

SCENARIO(sum_in_tasks) {
  int sum = 0;
#pragma omp target parallel num_threads(4) map(sum)
#pragma omp single
#pragma omp taskloop num_tasks(4) FIX(reduction(+: sum))
  for (int i = 0; i < n; i++)
    sum += i;  // sum_in_tasks: race
  EXPECT(sum == TOTAL);
}

#pragma omp declare target
__attribute__((noinline)) static void print_from_stack(int value) {
  volatile int many[EITHER(40000, 4000)];
  many[1] = value;  // large_locals: stack-overflow
  printf("%d\n", many[1]);
}
#pragma omp end declare target

SCENARIO(large_locals) {
#pragma omp target parallel num_threads(2)
  if (omp_get_thread_num() == 1) print_from_stack(1);
}

// Only --leak-check minds this one.
SCENARIO(never_exited) {
  int *a = counting();
#pragma omp target enter data map(to: a[0:n])
#ifdef FIXED
#pragma omp target exit data map(delete: a[0:n])
#endif
}
