// The host's threads, each of which goes to sleep in a different part of nested regions and tasks.
#include <pthread.h>
#include <unistd.h>

#include "record.h"

#define HOST_RECORDS 15

static int started[2], parent_has_ended;
// The ids of a thread that never uses OpenMP, and of a worker whose team has ended.
static int outsider, idler;

static __attribute__((noinline)) void publish(enum origin origin, int generations, int state) {
  struct record *it = note(origin, generations);
  it->state = state ? state : it->state;
  it->code = (unsigned long)__builtin_return_address(0);
  it->pthread = pthread_self();
  it->lwp = gettid();
  __atomic_store_n(&it->is_current, 1, __ATOMIC_SEQ_CST);
}

#define PARK(origin, generations) \
  for (publish(origin, generations, 0);;) pause()

static void await(int *flag) {
  while (!__atomic_load_n(flag, __ATOMIC_SEQ_CST)) usleep(1000);
}

// Returns once another thread has begun the task.
static void give_away(int *has_started) {
#pragma omp task
  {
    __atomic_store_n(has_started, 1, __ATOMIC_SEQ_CST);
    PARK(DEFERRED, 2);
  }
  await(has_started);
}

static void *outside(void *unused) {
  for (outsider = gettid();;) pause();
}

// The thread that starts the inner team is in no pool's list.
static void *inside_an_inactive_region(void *unused) {
#pragma omp parallel num_threads(1)
#pragma omp parallel num_threads(2)
  PARK(IMPLICIT, 2);
  return 0;
}

static void *after_a_region(void *unused) {
#pragma omp parallel num_threads(2)
  if (omp_get_thread_num() == 1) idler = gettid();
  PARK(IMPLICIT, 0);
}

static void in_second_team(void) {
  if (omp_get_team_num() == 1) {
#pragma omp task
    PARK(UNDEFERRED, 1);
  }
}

static void *in_a_league(void *unused) {
#pragma omp teams num_teams(3) thread_limit(9)
  in_second_team();
  return 0;
}

static void nest(void) {
  void *(*others[])(void *) = {outside, inside_an_inactive_region, after_a_region, in_a_league};
  for (int index = 0; index < 4; index++) pthread_create(&(pthread_t){0}, 0, others[index], 0);
  await(&outsider);
#pragma omp parallel num_threads(8)
  switch (omp_get_thread_num()) {
  case 0:
    omp_set_schedule(omp_sched_monotonic | omp_sched_guided, 7);
#pragma omp parallel num_threads(3)
    if (omp_get_thread_num() != 1) {
      PARK(IMPLICIT, 2);
    } else {
      omp_set_num_threads(2);
#pragma omp parallel
      PARK(IMPLICIT, 3);
    }
  case 1:
#pragma omp task if (0) final(1)
#pragma omp task
    PARK(UNDEFERRED, 3);
  case 2:
    give_away(&started[0]);
    publish(IMPLICIT, 1, ompt_state_wait_taskwait);
#pragma omp taskwait
  case 3:
#pragma omp taskgroup
    {
      give_away(&started[1]);
      publish(IMPLICIT, 1, ompt_state_wait_taskgroup);
    }
  case 4:
    omp_set_dynamic(1);
    omp_set_default_device(5);
    omp_set_max_active_levels(1);
    omp_set_default_allocator(omp_high_bw_mem_alloc);
#pragma omp parallel
    PARK(IMPLICIT, 2);
  case 5:
#pragma omp task if (0)
#pragma omp task
    {
      await(&parent_has_ended);
      PARK(ORPHAN, 0);
    }
    __atomic_store_n(&parent_has_ended, 1, __ATOMIC_SEQ_CST);
    // This thread and the last two run the three deferred tasks, from the barrier.
  }
}
