// subject STEP...: does each step in turn, for the launcher's tests.
#include <signal.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void store(int *p, int i) { p[i] = 42; }

// It keeps changing memory, so it is endless but no deadlock.
__global__ void endless(volatile unsigned long long *p, volatile int *started) {
  *started = 1;
  for (unsigned long long i = 0;; i++) *p = i;
}

static void announce(int signal) {
  const char *line = signal == SIGWINCH ? "last\n" : "signal\n";
  if (write(1, line, strlen(line)) < 0 || signal == SIGWINCH) _exit(0);
}

int main(int argc, char **argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  int *p = nullptr, seen = 0;
  cudaMalloc(&p, 8);
  for (int i = 1; i < argc; i++) {
    auto is = [&](const char *step) { return !strcmp(argv[i], step); };
    if (is("kernel")) {
      store<<<1, 1>>>(p, 0);
      cudaMemcpy(&seen, p, sizeof seen, cudaMemcpyDeviceToHost);
      printf("%d\n", seen);
    } else if (is("bug")) {
      store<<<1, 1>>>(p, 2);
    } else if (is("endless")) {
      volatile int *started;
      cudaMallocHost((void **)&started, sizeof(int));
      *started = 0;
      endless<<<1, 1>>>((unsigned long long *)p, started);
      cudaStreamQuery(0);
      while (!*started) usleep(1000);
      puts("running");
    } else if (is("sync")) {
      cudaDeviceSynchronize();
    } else if (is("catch")) {
      // SA_NODEFER and one line for each delivery, so that a second one shows.
      struct sigaction action = {};
      action.sa_handler = announce;
      action.sa_flags = SA_NODEFER;
      for (int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH}) sigaction(signal, &action, nullptr);
    } else if (is("pid")) {
      printf("%d\n", getpid());
    } else if (is("read")) {
      getchar();
    } else if (is("pause")) {
      puts("paused");
      for (;;) pause();
    } else if (is("crash")) {
      raise(SIGSEGV);
    } else {
      return atoi(argv[i]);
    }
  }
}
