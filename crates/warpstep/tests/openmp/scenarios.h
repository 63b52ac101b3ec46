// A program of scenarios. It runs those that its arguments name, or with none, all.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef FIXED
#define FIX(...) __VA_ARGS__
#define BUG(...)
#define EITHER(bug, fix) fix
#define EXPECT(truth) assert(truth)
#else
#define FIX(...)
#define BUG(...) __VA_ARGS__
#define EITHER(bug, fix) bug
#define EXPECT(truth) (void)(truth)
#endif

enum { N = 100, TOTAL = N * (N - 1) / 2 };

static struct { const char *name; void (*run)(void); } scenarios[64];
static int scenario_count;

#define SCENARIO(function)                                        \
  static void function(void);                                     \
  __attribute__((constructor)) static void add_##function(void) { \
    scenarios[scenario_count].name = #function;                   \
    scenarios[scenario_count++].run = function;                   \
  }                                                               \
  static void function(void)

static int *counting(void) {
  int *numbers = (int *)malloc(N * sizeof(int));
  for (int i = 0; i < N; i++) numbers[i] = i;
  return numbers;
}

int main(int argc, char **argv) {
  int ran = 0;
  for (int at = 0; at < scenario_count; at++) {
    int is_wanted = argc == 1;
    for (int word = 1; word < argc; word++) is_wanted |= !strcmp(argv[word], scenarios[at].name);
    if (is_wanted) scenarios[at].run(), ran++;
  }
  printf("ran %d\n", ran);
}
