// CUDA C++ as people write it, checked against the host. The argument names a scenario.
#include "atomics.h"
#include "barriers.h"
#include "calls.h"
#include "groups.h"
#include "library.h"
#include "maths.h"

int main(int argc, char **argv) {
#define SCENARIO(name) \
  {                    \
    #name, name        \
  }
  const std::pair<std::string, void (*)()> scenarios[] = {SCENARIO(calls),      SCENARIO(special_registers),
                                                          SCENARIO(barriers),   SCENARIO(contended_atomics),
                                                          SCENARIO(spin_locks), SCENARIO(ordered_results),
                                                          SCENARIO(groups),     SCENARIO(printing),
                                                          SCENARIO(assertion),  SCENARIO(heap),
                                                          SCENARIO(maths)};
  for (const auto &[name, scenario] : scenarios) {
    if (argc != 2 || name != argv[1]) continue;
    scenario();
    printf("%d comparisons, %d wrong\n", comparisons, failures);
    return failures != 0;
  }
  fprintf(stderr, "usage: language SCENARIO\nscenarios:");
  for (const auto &scenario : scenarios) fprintf(stderr, " %s", scenario.first.c_str());
  fprintf(stderr, "\n");
  return 2;
}
