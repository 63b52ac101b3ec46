// Teams, nested regions and tasks on the device. The driver stops at each call of `look`.
#include <stdio.h>
#include <unistd.h>

#include "record.h"

#pragma omp declare target
void look(void) {}

static void show(enum origin origin, int generations) {
  struct record *it = note(origin, generations);
  it->is_current = 1;
  look();
  it->is_current = 0;
}
#pragma omp end declare target

static void team(void) {
  show(IMPLICIT, 0);
  omp_set_dynamic(0);
  omp_set_schedule(omp_sched_guided, 3 + omp_get_team_num());
#pragma omp parallel num_threads(3)
  {
    omp_set_num_threads(5 + omp_get_thread_num());
    show(IMPLICIT, 1);
    if (omp_get_thread_num() == 1) {
#pragma omp parallel
      show(IMPLICIT, 2);
    } else if (omp_get_thread_num() == 2) {
#pragma omp task if (0) final(1)
      show(UNDEFERRED, 2);
    } else {
#pragma omp task
      {
        omp_set_default_allocator(omp_low_lat_mem_alloc);
        show(DEFERRED, 2);
      }
    }
  }
  show(IMPLICIT, 0);
}

int main(void) {
  printf("process %d\n", getpid());
  fflush(stdout);
#pragma omp target teams num_teams(2) thread_limit(4)
  team();
}
