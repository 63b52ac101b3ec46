// Each way that OpenMP has to order accesses, and other things that must raise no finding.
#define FIXED
#include <math.h>
#include <omp.h>

#include "scenarios.h"

enum { THREADS = 4 };
int n = N, flag;
#pragma omp declare target(flag)

SCENARIO(barriers) {
  int a[THREADS], b[THREADS];
#pragma omp target parallel num_threads(THREADS) map(from: a, b)
  for (int round = 0, me = omp_get_thread_num(); round < 3; round++) {
    a[me] = me + round;
#pragma omp barrier
    b[me] = a[(me + 1) % THREADS];
#pragma omp barrier
  }
  EXPECT(b[0] == 3);
}

SCENARIO(exclusion) {
  int plain = 0, named = 0, locked = 0, nested = 0;
#pragma omp target map(plain, named, locked, nested)
  {
    omp_lock_t lock;
    omp_nest_lock_t nest;
    omp_init_lock(&lock);
    omp_init_nest_lock(&nest);
#pragma omp parallel num_threads(THREADS)
    {
#pragma omp critical
      plain++;
#pragma omp critical(name)
      named++;
      while (!omp_test_lock(&lock)) {}
      locked++;
      omp_unset_lock(&lock);
      omp_set_nest_lock(&nest);
      omp_set_nest_lock(&nest);
      omp_unset_nest_lock(&nest);
      nested++;
      omp_unset_nest_lock(&nest);
    }
  }
  EXPECT(plain + named + locked + nested == 4 * THREADS);
}

SCENARIO(atomics) {
  char small = 0;
  short medium = 0;
  double product = 1;
  int tickets = 0, seen[2 * THREADS];
#pragma omp target teams num_teams(2) map(small, medium, product, tickets) map(from: seen)
#pragma omp parallel num_threads(THREADS)
  {
    int mine, so_far;
#pragma omp atomic
    small++;
#pragma omp atomic
    medium += 2;
#pragma omp atomic
    product *= 2;
#pragma omp atomic capture
    mine = tickets++;
#pragma omp atomic read
    so_far = tickets;
    seen[mine] = so_far;
#pragma omp atomic write
    flag = mine;
  }
  EXPECT(small == 8 && medium == 16 && product == 256 && seen[7] == 8);
}

SCENARIO(flags) {
  int first, second, ready = 0, result;
#pragma omp target parallel num_threads(2) map(ready) map(from: result) map(alloc: first, second)
  if (omp_get_thread_num() == 1) {
    first = 1;
#pragma omp atomic write release
    ready = 1;
    second = 2;
#pragma omp flush
#pragma omp atomic write
    flag = -1;
  } else {
    for (int seen = 0; !seen;) {
#pragma omp atomic read acquire
      seen = ready;
    }
    result = first;
    for (int seen = 0; seen != -1;) {
#pragma omp atomic read
      seen = flag;
    }
#pragma omp flush
    result += second;
  }
  EXPECT(result == 3);
}

SCENARIO(worksharing) {
  int once, parts[2], in_turn = 0, last, copies[THREADS], chain[N] = {0};
#pragma omp target parallel num_threads(THREADS) map(from: once, parts, last, copies) map(in_turn)
  {
    int own;
#pragma omp single copyprivate(own)
    once = own = 5;
    copies[omp_get_thread_num()] = own + once;
#pragma omp sections
    {
      parts[0] = 1;
#pragma omp section
      parts[1] = 2;
    }
#pragma omp for ordered schedule(static, 1) lastprivate(last)
    for (int i = 0; i < 12; i++) {
      last = parts[i % 2];
#pragma omp ordered
      in_turn = in_turn * 2 % 1000 + i;
    }
#pragma omp for schedule(guided)
    for (int i = 0; i < N; i++) chain[i] = in_turn > 0;
#pragma omp for ordered(1) schedule(static, 1)
    for (int i = 1; i < n; i++) {
#pragma omp ordered depend(sink: i - 1)
      chain[i] += chain[i - 1];
#pragma omp ordered depend(source)
    }
  }
  EXPECT(copies[3] == 10 && last == 2 && chain[11] == 12);
}

SCENARIO(tasks) {
  int a[N], x, y, sum = 0, result;
#pragma omp target parallel num_threads(THREADS) map(alloc: a, x, y) map(sum) map(from: result)
#pragma omp single
  {
#pragma omp task depend(out: x)
    x = 1;
#pragma omp task depend(in: x) depend(out: y)
    y = x + 1;
#pragma omp taskwait
#pragma omp taskloop num_tasks(6)
    for (int i = 0; i < N; i++) a[i] = y;
#pragma omp taskgroup task_reduction(+: sum)
    for (int i = 0; i < 6; i++) {
#pragma omp task in_reduction(+: sum)
      sum += a[i];
    }
    for (int i = 0; i < 8; i++) {
#pragma omp task depend(inout: x)
      result = ++x;
    }
  }
  EXPECT(sum == 12 && result == 9);
}

SCENARIO(reductions) {
  int *a = counting(), least = N, bins[4] = {0};
  float sum = 0;
  double most = 0;
  _Bool any = 0;
#pragma omp target teams distribute parallel for simd num_teams(3) map(to: a[0:n]) \
    reduction(+: sum) reduction(max: most) reduction(min: least) reduction(||: any) reduction(+: bins)
  for (int i = 0; i < n; i++) {
    sum += a[i];
    most = a[i] > most ? a[i] : most;
    least = a[i] < least ? a[i] : least;
    any = any || a[i] == 7;
    bins[i % 4]++;
  }
  EXPECT(sum == TOTAL && most == N - 1 && least == 0 && any && bins[1] == N / 4);
}

SCENARIO(lanes) {
  int *a = counting(), last, in_turn = 0, sum = 0;
#pragma omp target map(a[0:n], in_turn, sum) map(from: last)
  {
    a[0] = 1;
#pragma omp simd lastprivate(last)
    for (int i = 0; i < n - 1; i++) last = a[i] = a[i + 1];
#pragma omp simd
    for (int i = 0; i < n; i++) {
#pragma omp ordered simd
      in_turn = a[i] - in_turn;
    }
    for (int i = 0; i < n; i++) sum += a[i];
  }
  EXPECT(last == N - 1 && sum == TOTAL + N - 1 && in_turn == 49);
}

SCENARIO(library) {
  char text[5] = "warp", copy[5];
  struct { char tag; double value; } made[2], kept[2];
  int length;
#pragma omp target map(to: text) map(from: copy, length, kept) map(alloc: made)
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 2; i++) {
    double *root = malloc(sizeof *root);
    *root = sqrt(i + 3.0 * n / N);
    made[i].tag = text[i];
    made[i].value = *root;
    kept[i] = made[i];
    free(root);
    if (i == 0) length = strlen(strcpy(copy, text));
  }
  EXPECT(length == 4 && !strcmp(copy, "warp") && kept[1].value == 2);
}

SCENARIO(mappings) {
  int *a = counting(), *same = a, *raw = omp_target_alloc(sizeof(int), 0), on_host;
  struct { char tag[3], text[7]; int *data; } s = {"ab", "cdefgh", counting()};
#pragma omp target data map(a[0:n])
  {
#pragma omp target map(to: a[0:10]) map(from: same[0:n]) is_device_ptr(raw)
    *raw = same[N - 1] = a[1];
#pragma omp target update from(a[N - 1:1])
    EXPECT(a[N - 1] == 1);
  }
#pragma omp target map(s.text, s.data, s.data[2:3]) is_device_ptr(raw)
  s.text[0] = s.text[5] + s.data[4] + *raw;
#pragma omp target if (0) firstprivate(s) map(from: on_host)
  on_host = omp_is_initial_device() + s.tag[2];
  omp_target_free(raw, 0);
  EXPECT(s.text[0] == 'h' + 5 && on_host);
}
