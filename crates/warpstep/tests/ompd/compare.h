// Compares all that the library says of one thread with that thread's own record.

static int failures;

// With noise the answers don't matter, only that they come.
#define EXPECT(actual, expected) expect((long)(actual), (long)(expected), #actual, __FILE__, __LINE__)
#define OK(call) EXPECT(call, ompd_rc_ok)

static void expect(long actual, long expected, const char *what, const char *file, int line) {
  if (actual != expected && !noise) {
    printf("%s:%d: %s is %ld, not %ld\n", file, line, what, actual, expected);
    failures++;
  }
}

// Handles are kept here until `release_handles`. One that could not be had stays null.
static ompd_thread_handle_t *threads[256];
static ompd_parallel_handle_t *regions[256];
static ompd_task_handle_t *tasks[256];
static int kept;

#define GET(list, function, ...) ({ int slot = kept++; OK(function(__VA_ARGS__, &list[slot])); list[slot]; })
#define ORDER(kind, first, second) ({ int order = 9; OK(ompd_##kind##_handle_compare(first, second, &order)); order; })

static void release_handles(void) {
  for (; kept > 0; kept--, threads[kept] = 0, regions[kept] = 0, tasks[kept] = 0) {
    if (threads[kept - 1]) OK(ompd_rel_thread_handle(threads[kept - 1]));
    if (regions[kept - 1]) OK(ompd_rel_parallel_handle(regions[kept - 1]));
    if (tasks[kept - 1]) OK(ompd_rel_task_handle(tasks[kept - 1]));
  }
}

static struct {
  char name[64];
  ompd_icv_id_t id;
  ompd_scope_t scope;
} icvs[64];

static void learn_icvs(ompd_address_space_handle_t *space) {
  for (int index = 0, more = 1; more; index++) {
    const char *name;
    OK(ompd_enumerate_icvs(space, index ? icvs[index - 1].id : 0, &icvs[index].id, &name, &icvs[index].scope, &more));
    strcpy(icvs[index].name, name);
    release((void *)name);
  }
}

static int icv_named(const char *name) {
  int index = 0;
  while (icvs[index].id && strcmp(icvs[index].name, name)) index++;
  return index;
}

static long icv(void *handle, const char *name) {
  ompd_word_t value = -99;
  ompd_get_icv_from_scope(handle, icvs[icv_named(name)].scope, icvs[icv_named(name)].id, &value);
  return value;
}

static int icv_is(void *handle, const char *name, const char *expected) {
  const char *text;
  if (ompd_get_icv_string_from_scope(handle, icvs[icv_named(name)].scope, icvs[icv_named(name)].id, &text)) return 0;
  int is_equal = !strcmp(text, expected);
  release((void *)text);
  return is_equal;
}

static ompd_word_t state_of(ompd_thread_handle_t *thread) {
  ompd_word_t state = -1;
  OK(ompd_get_state(thread, &state, &(ompd_wait_id_t){0}));
  return state;
}

static void compare_icvs(ompd_address_space_handle_t *space, ompd_thread_handle_t *thread, const struct record *it) {
  ompd_task_handle_t *task = GET(tasks, ompd_get_curr_task_handle, thread);
  EXPECT(icv(thread, "thread-num-var"), it->thread_num);
  EXPECT(icv(thread, "ompd-thread-num-var"), it->thread_num);
  EXPECT(icv(thread, "team-num-var"), it->team_num);
  EXPECT(icv(thread, "num-teams-var"), it->num_teams);
  EXPECT(icv(thread, "def-allocator-var"), it->allocator);
  EXPECT(icv(task, "final-task-var"), it->in_final);
  EXPECT(icv(task, "implicit-task-var"), it->origin == IMPLICIT);
  EXPECT(icv(task, "nthreads-var"), it->max_threads);
  EXPECT(icv(task, "dyn-var"), it->dynamic);
  EXPECT(icv(task, "thread-limit-var"), it->thread_limit);
  EXPECT(icv(task, "max-active-levels-var"), it->max_active_levels);
  EXPECT(icv(task, "bind-var"), it->bind);
  EXPECT(icv(space, "nteams-var"), it->max_teams);
  EXPECT(icv(space, "teams-thread-limit-var"), it->teams_thread_limit);
  EXPECT(icv(space, "cancel-var"), it->cancellation);
  EXPECT(icv(space, "max-task-priority-var"), it->max_task_priority);
  EXPECT(icv(task, "default-device-var"), it->default_device);
  char schedule[64];
  const char *kinds[] = {"", "static", "dynamic", "guided", "auto"};
  sprintf(schedule, "%s%s,%d", it->schedule & omp_sched_monotonic ? "monotonic:" : "", kinds[it->schedule & 7], it->chunk);
  EXPECT(icv_is(task, "run-sched-var", schedule), 1);
}

static void compare_regions(ompd_thread_handle_t *thread, const struct record *it) {
  ompd_parallel_handle_t *region = GET(regions, ompd_get_curr_parallel_handle, thread), *none;
  EXPECT(icv(region, "team-size-var"), it->num_threads);
  for (int level = it->level, active = it->active_level; level >= 0; active -= it->sizes[level--] > 1) {
    EXPECT(icv(region, "levels-var"), level);
    EXPECT(icv(region, "active-levels-var"), active);
    EXPECT(icv(region, "team-size-var"), it->sizes[level]);
    for (int number = 0; number < it->sizes[level]; number++) {
      ompd_thread_handle_t *member = GET(threads, ompd_get_thread_in_parallel, region, number);
      EXPECT(ORDER(thread, member, thread) == 0, number == it->ancestors[level]);
      EXPECT(ORDER(thread, member, thread), -ORDER(thread, thread, member));
      ompd_task_handle_t *task = GET(tasks, ompd_get_task_in_parallel, region, number);
      EXPECT(icv(task, "implicit-task-var"), 1);
      EXPECT(ORDER(parallel, GET(regions, ompd_get_task_parallel_handle, task), region), 0);
    }
    if (level > 0) {
      ompd_parallel_handle_t *inner = region;
      thread = GET(threads, ompd_get_thread_in_parallel, inner, 0);
      region = GET(regions, ompd_get_enclosing_parallel_handle, inner);
      EXPECT(ORDER(parallel, inner, region) != 0, 1);
    }
  }
  if (!noise) EXPECT(ompd_get_enclosing_parallel_handle(region, &none), ompd_rc_unavailable);
}

static void compare_tasks(ompd_thread_handle_t *thread, const struct record *it) {
  ompd_task_handle_t *task = GET(tasks, ompd_get_curr_task_handle, thread), *other = 0;
  ompd_parallel_handle_t *region = GET(regions, ompd_get_curr_parallel_handle, thread);
  EXPECT(ORDER(parallel, GET(regions, ompd_get_task_parallel_handle, task), region), 0);
  ompd_task_handle_t *implicit = GET(tasks, ompd_get_task_in_parallel, region, it->thread_num);
  EXPECT(ORDER(task, task, implicit) == 0, it->origin == IMPLICIT);

  // Only the device's workers keep the function of their region.
  ompd_address_t entry = {0};
  int has_function = it->origin >= DEFERRED || (it->origin == IMPLICIT && !it->lwp && it->num_threads > 1);
  ompd_rc_t found = ompd_get_task_function(task, &entry);
  EXPECT(found, has_function ? ompd_rc_ok : ompd_rc_unavailable);
  if (has_function && it->lwp) EXPECT(it->code - entry.address < 96, 1);

  int is_scheduled_by_parent = it->origin == UNDEFERRED || (it->origin == IMPLICIT && it->level && !it->thread_num);
  EXPECT(ompd_get_scheduling_task_handle(task, &tasks[kept++]), is_scheduled_by_parent ? ompd_rc_ok : ompd_rc_unavailable);
  if (is_scheduled_by_parent) {
    ompd_task_handle_t *scheduling = tasks[kept - 1];
    EXPECT(ORDER(task, scheduling, GET(tasks, ompd_get_generating_task_handle, task)), 0);
  }
  for (int generation = 0; generation < it->generations; generation++)
    task = GET(tasks, ompd_get_generating_task_handle, task);
  if (!noise) EXPECT(ompd_get_generating_task_handle(task, &other), ompd_rc_unavailable);
  EXPECT(icv(task, "implicit-task-var"), it->origin != ORPHAN);
  EXPECT(icv(GET(regions, ompd_get_task_parallel_handle, task), "levels-var"), it->origin == ORPHAN);
}

static void compare(ompd_address_space_handle_t *space, ompd_thread_handle_t *thread, const struct record *it) {
  int before = failures;
  EXPECT(state_of(thread), it->state);
  compare_icvs(space, thread, it);
  compare_regions(thread, it);
  compare_tasks(thread, it);
  if (failures > before) printf("in thread %d at level %d, origin %d\n", it->thread_num, it->level, it->origin);
}
