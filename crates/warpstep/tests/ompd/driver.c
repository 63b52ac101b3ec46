// A small debugger written against omp-tools.h. It prints what is wrong, and then what it has compared.
//   driver host | errors | noise
//   driver unknown LIBRARY
//   driver device WARPSTEP PROGRAM
#define _GNU_SOURCE
#include <glob.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "callbacks.h"
#include "nested.h"
#include "compare.h"

static ompd_address_space_context_t process;

// Counts what the library takes from the heap behind the callbacks.
static char *library_start, *library_end;
static int own_allocations;
void *__libc_malloc(size_t size);

void *malloc(size_t size) {
  char *caller = __builtin_return_address(0);
  own_allocations += library_start <= caller && caller < library_end;
  return __libc_malloc(size);
}

static void fetch(ompd_address_space_context_t *space, uint64_t address, void *into, size_t size) {
  OK(read_memory(space, 0, &(ompd_address_t){0, address}, size, into));
}

static int is_asleep(int pid) {
  char text[512];
  glob_t files;
  int sleeps = 1;
  sprintf(text, "/proc/%d/task/*/stat", pid);
  glob(text, 0, 0, &files);
  for (size_t index = 0; index < files.gl_pathc; index++) {
    FILE *file = fopen(files.gl_pathv[index], "r");
    sleeps &= strrchr(fgets(text, sizeof text, file), ')')[2] == 'S';
    fclose(file);
  }
  globfree(&files);
  return sleeps;
}

// The child is a fork, so its variables are where ours are.
static ompd_address_space_handle_t *stop_child(void) {
  // From GCC 13 on, that settles the default device.
  omp_get_num_devices();
  int pid = fork(), ready = 0;
  if (!pid) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    nest();
  }
  process = open_process(pid);
  while (ready < HOST_RECORDS || !is_asleep(pid)) {
    usleep(2000);
    fetch(&process, (uint64_t)records, records, sizeof records);
    for (ready = 0; records[ready].is_current;) ready++;
  }
  kill(pid, SIGSTOP);
  waitpid(pid, 0, WUNTRACED);
  fetch(&process, (uint64_t)&outsider, &outsider, sizeof outsider);
  fetch(&process, (uint64_t)&idler, &idler, sizeof idler);
  ompd_address_space_handle_t *space = 0;
  OK(ompd_process_initialize(&process, &space));
  if (!space) exit(1);
  learn_icvs(space);
  return space;
}

static void compare_host_thread(ompd_address_space_handle_t *space, const struct record *it) {
  ompd_thread_handle_t *thread = GET(threads, ompd_get_thread_handle, space, ID_LWP, sizeof it->lwp, &it->lwp);
  EXPECT(ORDER(thread, thread, GET(threads, ompd_get_thread_handle, space, ID_PTHREAD, 8, &it->pthread)), 0);
  uint64_t id = 0;
  OK(ompd_get_thread_id(thread, ID_LWP, sizeof id, &id));
  EXPECT(id, it->lwp);
  OK(ompd_get_thread_id(thread, ID_PTHREAD, sizeof id, &id));
  EXPECT(id, it->pthread);
  compare(space, thread, it);
  release_handles();
}

static void list_control_variables(ompd_address_space_handle_t *space) {
  const char *const *variables = 0;
  OK(ompd_get_display_control_vars(space, &variables));
  for (int index = 0; variables && variables[index] && !noise; index++) puts(variables[index]);
  OK(ompd_rel_display_control_vars(&variables));
}

static void show_version(ompd_address_space_handle_t *space) {
  const char *text;
  ompd_word_t number;
  OK(ompd_get_omp_version(space, &number));
  OK(ompd_get_omp_version_string(space, &text));
  printf("%s (%ld)\n", text, number);
  release((void *)text);
}

static void host(void) {
  ompd_address_space_handle_t *space = stop_child();
  show_version(space);
  for (int index = 0; index < HOST_RECORDS; index++) compare_host_thread(space, &records[index]);
  ompd_thread_handle_t *idle = GET(threads, ompd_get_thread_handle, space, ID_LWP, sizeof idler, &idler);
  EXPECT(state_of(idle), ompt_state_idle);
  EXPECT(ompd_get_curr_parallel_handle(idle, &regions[0]), ompd_rc_unavailable);
  EXPECT(ompd_get_curr_task_handle(idle, &tasks[0]), ompd_rc_unavailable);
  EXPECT(ompd_get_thread_handle(space, ID_LWP, sizeof outsider, &outsider, &idle), ompd_rc_unavailable);
  EXPECT(icv(space, "num-procs-var"), omp_get_num_procs());
  char format[256];
  omp_get_affinity_format(format, sizeof format);
  EXPECT(icv_is(space, "affinity-format-var", format), 1);
  for (ompd_word_t state = ompt_state_undefined, more = 1; more;) {
    const char *name;
    OK(ompd_enumerate_states(space, state, &state, &name, &more));
    printf("%#lx %s\n", state, name);
    release((void *)name);
  }
  list_control_variables(space);
  release_handles();
  OK(ompd_rel_address_space_handle(space));
}

// Corrupt memory may give any answer, but no crash, hang or leak.
static void with_noise(void) {
  ompd_address_space_handle_t *space = stop_child(), *again;
  for (int round = 0; round < 150; round++) {
    noise = 4 << round % 8;
    compare_host_thread(space, &records[round % HOST_RECORDS]);
    list_control_variables(space);
    if (!ompd_process_initialize(&process, &again)) ompd_rel_address_space_handle(again);
  }
  noise = 0;
  OK(ompd_rel_address_space_handle(space));
}

static void before_initializing(void) {
  ompd_word_t version;
  const char *text;
  ompd_address_space_handle_t *space;
  OK(ompd_get_api_version(&version));
  EXPECT(version, 202011);
  OK(ompd_get_version_string(&text));
  EXPECT(strncmp(text, "warpstep ", 9), 0);
  EXPECT(ompd_get_api_version(0), ompd_rc_bad_input);
  EXPECT(ompd_get_version_string(0), ompd_rc_bad_input);
  EXPECT(ompd_initialize(version, 0), ompd_rc_bad_input);
  EXPECT(ompd_initialize(version, &(ompd_callbacks_t){0}), ompd_rc_bad_input);
  EXPECT(ompd_initialize(version + 1, &callbacks), ompd_rc_unsupported);
  EXPECT(ompd_initialize(0, &callbacks), ompd_rc_unsupported);
  EXPECT(ompd_finalize(), ompd_rc_unsupported);
  EXPECT(ompd_process_initialize(&process, &space), ompd_rc_callback_error);
  EXPECT(ompd_rel_address_space_handle(0), ompd_rc_stale_handle);
}

#define STALE(call) EXPECT(call, ompd_rc_stale_handle)
#define BAD(call) EXPECT(call, ompd_rc_bad_input)

static void errors(void) {
  ompd_address_space_handle_t *space = stop_child(), *other;
  int lwp = process.pid, nobody = 1, number;
  ompd_thread_handle_t *thread = GET(threads, ompd_get_thread_handle, space, ID_LWP, 4, &lwp), *a_thread;
  ompd_parallel_handle_t *region = GET(regions, ompd_get_curr_parallel_handle, thread), *a_region;
  ompd_task_handle_t *task = GET(tasks, ompd_get_curr_task_handle, thread), *a_task;
  ompd_word_t word;
  ompd_icv_id_t id;
  ompd_scope_t scope;
  ompd_address_t address;
  ompd_frame_info_t frame;
  const char *text, *const *vector;

  // A null handle, and then one of another kind.
  for (int round = 0; round < 2; round++) {
    void *no_task = round ? thread : 0, *none = round ? task : 0;
    STALE(ompd_rel_address_space_handle(none));
    STALE(ompd_device_initialize(none, &process, KIND_CUDA, 0, 0, &other));
    STALE(ompd_get_omp_version(none, &word));
    STALE(ompd_get_omp_version_string(none, &text));
    STALE(ompd_get_thread_in_parallel(none, 0, &a_thread));
    STALE(ompd_get_thread_handle(none, ID_LWP, 4, &lwp, &a_thread));
    STALE(ompd_rel_thread_handle(none));
    STALE(ompd_thread_handle_compare(thread, none, &number));
    STALE(ompd_get_thread_id(none, ID_LWP, 4, &number));
    STALE(ompd_get_curr_parallel_handle(none, &a_region));
    STALE(ompd_get_enclosing_parallel_handle(none, &a_region));
    STALE(ompd_get_task_parallel_handle(no_task, &a_region));
    STALE(ompd_rel_parallel_handle(none));
    STALE(ompd_parallel_handle_compare(none, region, &number));
    STALE(ompd_get_curr_task_handle(none, &a_task));
    STALE(ompd_get_generating_task_handle(no_task, &a_task));
    STALE(ompd_get_scheduling_task_handle(no_task, &a_task));
    STALE(ompd_get_task_in_parallel(none, 0, &a_task));
    STALE(ompd_rel_task_handle(no_task));
    STALE(ompd_task_handle_compare(task, no_task, &number));
    STALE(ompd_get_task_function(no_task, &address));
    STALE(ompd_get_task_frame(no_task, &frame, &frame));
    STALE(ompd_enumerate_states(none, ompt_state_undefined, &word, &text, &word));
    STALE(ompd_get_state(none, &word, 0));
    STALE(ompd_get_display_control_vars(none, &vector));
    STALE(ompd_enumerate_icvs(none, 0, &id, &text, &scope, &number));
    STALE(ompd_get_icv_from_scope(none, ompd_scope_thread, icvs[icv_named("thread-num-var")].id, &word));
    STALE(ompd_get_icv_string_from_scope(none, ompd_scope_thread, icvs[icv_named("thread-num-var")].id, &text));
  }
  STALE(ompd_get_tool_data(0, ompd_scope_task, &word, &address));

  BAD(ompd_process_initialize(0, &other));
  BAD(ompd_process_initialize(&process, 0));
  BAD(ompd_device_initialize(space, 0, KIND_CUDA, 0, 0, &other));
  BAD(ompd_get_thread_handle(space, ID_LWP, 3, &lwp, &a_thread));
  BAD(ompd_get_thread_handle(space, ID_LWP, 4, 0, &a_thread));
  BAD(ompd_get_thread_id(thread, ID_PTHREAD, 4, &number));
  BAD(ompd_get_thread_in_parallel(region, -1, &a_thread));
  BAD(ompd_get_thread_in_parallel(region, 3, &a_thread));
  BAD(ompd_get_task_in_parallel(region, 3, &a_task));
  BAD(ompd_get_curr_task_handle(thread, 0));
  BAD(ompd_enumerate_states(space, 12345, &word, &text, &word));
  BAD(ompd_enumerate_icvs(space, 12345, &id, &text, &scope, &number));
  BAD(ompd_get_icv_from_scope(task, ompd_scope_task, 0, &word));
  BAD(ompd_get_icv_from_scope(task, ompd_scope_task, icvs[icv_named("levels-var")].id, &word));
  BAD(ompd_rel_display_control_vars(0));

  EXPECT(ompd_get_thread_handle(space, ID_CUDA, 4, &lwp, &a_thread), ompd_rc_unsupported);
  EXPECT(ompd_device_initialize(space, &process, 77, 0, 0, &other), ompd_rc_unsupported);

  EXPECT(ompd_get_thread_handle(space, ID_LWP, 4, &nobody, &a_thread), ompd_rc_unavailable);
  EXPECT(ompd_get_thread_handle(space, ID_PTHREAD, 8, &(void *){&lwp}, &a_thread), ompd_rc_unavailable);
  EXPECT(ompd_get_task_frame(task, &frame, &frame), ompd_rc_unavailable);
  EXPECT(ompd_get_tool_data(task, ompd_scope_task, &word, &address), ompd_rc_unavailable);
  id = icvs[icv_named("target-offload-var")].id;
  EXPECT(ompd_get_icv_from_scope(space, ompd_scope_address_space, id, &word), ompd_rc_unavailable);

  EXPECT(ompd_get_icv_from_scope(task, ompd_scope_task, icvs[icv_named("run-sched-var")].id, &word), ompd_rc_incompatible);
  EXPECT(ompd_device_initialize(space, &process, KIND_CUDA, 0, 0, &other), ompd_rc_incompatible);
  // A libgomp of a known release whose omp_get_level reads another field: `mov %fs:0x2c(%rax),%eax`.
  altered = (uint64_t)memmem(dlsym(RTLD_DEFAULT, "omp_get_level"), 32, "\x64\x8b\x40\x2c", 4) + 3;
  EXPECT(ompd_process_initialize(&process, &other), ompd_rc_incompatible);
  altered = 0;

  refuses_memory = 1;
  EXPECT(ompd_get_curr_task_handle(thread, &a_task), ompd_rc_nomem);
  EXPECT(ompd_get_display_control_vars(space, &vector), ompd_rc_nomem);
  refuses_memory = 0;

  kill(process.pid, SIGKILL);
  waitpid(process.pid, 0, 0);
  EXPECT(ompd_get_curr_task_handle(thread, &a_task), ompd_rc_device_read_error);
  OK(ompd_rel_address_space_handle(space));
  release_handles();
}

static void unknown(const char *path) {
  ompd_address_space_handle_t *space;
  process = open_process(getpid());
  process.library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  EXPECT(process.library != 0, 1);
  EXPECT(ompd_process_initialize(&process, &space), ompd_rc_incompatible);
}

static void start_warpstep(const char *warpstep, const char *program) {
  int in[2], out[2];
  if (pipe2(in, O_CLOEXEC) || pipe2(out, O_CLOEXEC)) exit(1);
  if (!fork()) {
    dup2(in[0], 0), dup2(out[1], 1), dup2(out[1], 2);
    execl(warpstep, warpstep, "debug", "-q", "-nx", "--host-debugger", "none", "-ex", "set prompt", program, (char *)0);
    _exit(1);
  }
  close(in[0]), close(out[1]);
  commands = fdopen(in[1], "w"), answers = fdopen(out[0], "r");
  ask("break look");
}

static ompd_thread_handle_t *warp(ompd_address_space_handle_t *space, int team, int number) {
  struct cuda_id id = {0, 0, 32, 1, {2, 1, 1}, {32, 4, 1}, {team}, {0, number}}, back;
  ompd_thread_handle_t *thread = GET(threads, ompd_get_thread_handle, space, ID_CUDA, sizeof id, &id);
  OK(ompd_get_thread_id(thread, ID_CUDA, sizeof back, &back));
  EXPECT(memcmp(&id, &back, sizeof id), 0);
  return thread;
}

static void device(void) {
  ompd_address_space_context_t gpu = {0};
  ompd_address_space_handle_t *host, *space;
  ompd_address_t table;
  unsigned compared = 0;
  char *stop = ask("run");
  process = open_process(atoi(strstr(stop, "process ") + 8));
  OK(ompd_process_initialize(&process, &host));
  OK(ompd_device_initialize(host, &gpu, KIND_CUDA, sizeof(int), &(int){0}, &space));
  OK(look_up(&gpu, 0, "records", &table, 0));
  learn_icvs(space);
  show_version(space);
  list_control_variables(space);
  for (int is_stopped = 1; is_stopped; is_stopped = !!strstr(ask("continue"), "Breakpoint")) {
    focus(0);
    fetch(&gpu, table.address, records, sizeof records);
    for (int index = 0; index < MOST_RECORDS; index++) {
      const struct record *it = &records[index];
      if (!it->is_current || compared >> index & 1) continue;
      compared |= 1u << index;
      compare(space, warp(space, it->team_num, it->ancestors[it->level > 0]), it);
      // The team's fourth warp is never needed.
      for (int number = it->level ? 3 : 1; number < 4; number++)
        EXPECT(state_of(warp(space, it->team_num, number)), ompt_state_idle);
      release_handles();
    }
  }
  printf("%d records\n", __builtin_popcount(compared));
  OK(ompd_rel_address_space_handle(space));
  OK(ompd_rel_address_space_handle(host));
}

int main(int count, char **words) {
  struct dl_find_object library;
  _dl_find_object(dlsym(RTLD_NEXT, "ompd_initialize"), &library);
  library_start = library.dlfo_map_start, library_end = library.dlfo_map_end;
  before_initializing();
  OK(ompd_initialize(202011, &callbacks));
  if (!strcmp(words[1], "host")) host();
  else if (!strcmp(words[1], "errors")) errors();
  else if (!strcmp(words[1], "noise")) with_noise();
  else if (!strcmp(words[1], "unknown")) unknown(words[2]);
  else start_warpstep(words[2], words[3]), device();
  OK(ompd_finalize());
  EXPECT(blocks_held, 0);
  EXPECT(own_allocations, 0);
  return failures > 0;
}
