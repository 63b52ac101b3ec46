// A debugger's side of OMPD. It reads a process through /proc, and a device through warpstep's prompt.
#include <dlfcn.h>
#include <fcntl.h>
#include <omp-tools.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ID_PTHREAD = 0, ID_LWP = 1, ID_CUDA = 3, KIND_CUDA = 2 };

struct cuda_id {
  uint64_t device, context, warp_size, grid, grid_dim[3], block_dim[3], block[3], thread[3];
};

struct _ompd_aspace_cont {
  // 0 for the device.
  int pid, memory;
  // Where symbols are looked for, in this process. The target has the same files.
  void *library;
};

static long blocks_held;
static int refuses_memory;
// One read in this many has a byte changed.
static unsigned noise;
// The byte at this address reads as one more.
static uint64_t altered;
static FILE *commands, *answers;

static ompd_rc_t allocate(ompd_size_t size, void **block) {
  if (refuses_memory) return ompd_rc_nomem;
  blocks_held++;
  *block = memset(malloc(size), 0xa5, size);
  return ompd_rc_ok;
}

static ompd_rc_t release(void *block) {
  blocks_held--;
  free(block);
  return ompd_rc_ok;
}

static ompd_rc_t sizes(ompd_address_space_context_t *space, ompd_device_type_sizes_t *sizes) {
  *sizes = (ompd_device_type_sizes_t){1, 2, 4, 8, 8, 8};
  return ompd_rc_ok;
}

// What warpstep says to a command.
static char *ask(const char *format, ...) {
  static char answer[1 << 17];
  va_list arguments;
  va_start(arguments, format);
  vfprintf(commands, format, arguments);
  va_end(arguments);
  fputs("\necho \\n@@\\n\n", commands);
  fflush(commands);
  for (char *end = answer; fgets(end, answer + sizeof answer - end, answers); end += strlen(end))
    if (!strcmp(end, "@@\n")) return answer;
  printf("warpstep has ended:\n%s", answer);
  exit(1);
}

// A thread's context is its block and warp. Only shared memory differs between threads.
static void focus(ompd_thread_context_t *thread) {
  static uintptr_t block = -1;
  uintptr_t wanted = (uintptr_t)thread >> 8;
  if (thread && wanted != block) ask("cuda block %lu thread 0,0", block = wanted);
  if (!thread) block = -1;
}

static ompd_rc_t find_thread(ompd_address_space_context_t *space, ompd_thread_id_t kind, ompd_size_t size,
                             const void *id, ompd_thread_context_t **thread) {
  const struct cuda_id *cuda = id;
  *thread = (ompd_thread_context_t *)(cuda->block[0] << 8 | (cuda->thread[1] + 1));
  return kind == ID_CUDA && size == sizeof *cuda ? ompd_rc_ok : ompd_rc_unsupported;
}

static uint64_t load_address(int pid, const char *file) {
  char line[4096], *path = realpath(file, 0);
  uint64_t start = 0;
  sprintf(line, "/proc/%d/maps", pid);
  FILE *maps = fopen(line, "r");
  while (!start && fgets(line, sizeof line, maps))
    if (strstr(line, path)) start = strtoull(line, 0, 16);
  fclose(maps);
  free(path);
  return start;
}

static ompd_rc_t look_up(ompd_address_space_context_t *space, ompd_thread_context_t *thread, const char *name,
                         ompd_address_t *address, const char *file) {
  Dl_info own;
  *address = (ompd_address_t){ompd_segment_none, 0};
  if (!space->pid) {
    if (thread) focus(thread);
    address->address = strtoull(ask("output (unsigned long) &%s", name), 0, 10);
  } else if (dladdr(dlsym(space->library, name), &own)) {
    uint64_t offset = (char *)dlsym(space->library, name) - (char *)own.dli_fbase;
    address->address = load_address(space->pid, own.dli_fname) + offset;
  }
  return address->address ? ompd_rc_ok : ompd_rc_error;
}

static ompd_rc_t read_memory(ompd_address_space_context_t *space, ompd_thread_context_t *thread,
                             const ompd_address_t *address, ompd_size_t size, void *buffer) {
  unsigned char *bytes = buffer;
  if (!space->pid) {
    if (thread) focus(thread);
    char *next = ask("x/%luxb %#lx", size, address->address);
    for (ompd_size_t index = 0; index < size; index++) {
      if (!(next = strstr(next, "\t0x"))) return ompd_rc_device_read_error;
      bytes[index] = strtoul(next, &next, 16);
    }
  } else if (pread(space->memory, buffer, size, address->address) != (ssize_t)size) {
    return ompd_rc_device_read_error;
  }
  if (altered - address->address < size) bytes[altered - address->address]++;
  if (noise && rand() % noise == 0) bytes[rand() % size] = rand();
  return ompd_rc_ok;
}

static ompd_address_space_context_t open_process(int pid) {
  char path[64];
  sprintf(path, "/proc/%d/mem", pid);
  return (ompd_address_space_context_t){pid, open(path, O_RDONLY), RTLD_DEFAULT};
}

static const ompd_callbacks_t callbacks = {
    .alloc_memory = allocate,
    .free_memory = release,
    .sizeof_type = sizes,
    .symbol_addr_lookup = look_up,
    .read_memory = read_memory,
    .get_thread_context_for_thread_id = find_thread,
};
