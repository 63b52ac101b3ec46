// What a thread learns from omp_get_*, for the driver to compare with what the OMPD library says.
#include <omp.h>

#define MOST_RECORDS 32
#define MOST_LEVELS 4

// How the thread's task came about.
enum origin { IMPLICIT, UNDEFERRED, DEFERRED, ORPHAN };

struct record {
  // While this is set, the thread stays in the same task.
  int is_current;
  int origin, state;
  // How many tasks lie between its own and the initial task, that included.
  int generations;
  // An address a little way into the task's function.
  unsigned long code;
  unsigned long pthread;
  int lwp;
  int thread_num, num_threads, level, active_level, team_num, num_teams, in_final;
  int ancestors[MOST_LEVELS], sizes[MOST_LEVELS];
  int max_threads, dynamic, thread_limit, max_active_levels, bind, default_device, chunk;
  omp_sched_t schedule;
  long allocator;
  int max_teams, teams_thread_limit, cancellation, max_task_priority;
};

#pragma omp declare target
struct record records[MOST_RECORDS];
int record_count;

static struct record *note(enum origin origin, int generations) {
  struct record *it = &records[__atomic_fetch_add(&record_count, 1, __ATOMIC_SEQ_CST)];
  it->origin = origin;
  it->generations = generations;
  it->thread_num = omp_get_thread_num();
  it->num_threads = omp_get_num_threads();
  it->level = omp_get_level();
  // ompt_state_work_parallel or ompt_state_work_serial
  it->state = it->level > 0;
  it->active_level = omp_get_active_level();
  it->team_num = omp_get_team_num();
  it->num_teams = omp_get_num_teams();
  it->in_final = omp_in_final();
  for (int level = 0; level <= it->level; level++) {
    it->ancestors[level] = omp_get_ancestor_thread_num(level);
    it->sizes[level] = omp_get_team_size(level);
  }
  it->max_threads = omp_get_max_threads();
  it->dynamic = omp_get_dynamic();
  it->thread_limit = omp_get_thread_limit();
  it->max_active_levels = omp_get_max_active_levels();
  it->bind = omp_get_proc_bind();
  it->default_device = omp_get_default_device();
  omp_get_schedule(&it->schedule, &it->chunk);
  it->allocator = omp_get_default_allocator();
  it->max_teams = omp_get_max_teams();
  it->teams_thread_limit = omp_get_teams_thread_limit();
  it->cancellation = omp_get_cancellation();
  it->max_task_priority = omp_get_max_task_priority();
  return it;
}
#pragma omp end declare target
