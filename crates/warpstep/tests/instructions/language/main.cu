// CUDA C++ as people write it, checked against the host. The argument names a scenario.
#include "atomics.h"
#include "barriers.h"
#include "calls.h"
#include "groups.h"
#include "library.h"
#include "maths.h"

int main(int argc, char **argv) {
  const std::pair<std::string, void (*)()> scenarios[] = {
      {"calls", calls},
      {"special_registers", special_registers},
      {"barriers", barriers},
      {"contended_atomics", contended_atomics},
      {"spin_locks", spin_locks},
      {"ordered_results", ordered_results},
      {"groups", groups},
      {"printing", printing},
      {"assertion", assertion},
      {"trap", trap},
      {"heap", heap},
      {"maths", maths},
  };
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
