// Runs a loop, and says how much memory the program and warpstep gained after its first tenth.
#include <stdio.h>
#include <unistd.h>

static long resident_kib(int process) {
  char path[64], line[256];
  long kib = -1;
  snprintf(path, sizeof path, "/proc/%d/status", process);
  FILE *status = fopen(path, "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "VmRSS: %ld", &kib);
  fclose(status);
  return kib;
}

static void measure_growth(int rounds, void (*round)(int), void (*wait)(void)) {
  long before[2] = {0, 0};
  for (int i = 0; i < rounds; i++) {
    if (i == rounds / 10) wait(), before[0] = resident_kib(getpid()), before[1] = resident_kib(getppid());
    round(i);
  }
  wait();
  printf("program %ld KiB %+ld, warpstep %ld KiB %+ld\n", before[0], resident_kib(getpid()) - before[0], before[1],
         resident_kib(getppid()) - before[1]);
}
