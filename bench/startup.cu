// One small kernel. Prints whether it ran, then the peak resident kB of this process and of its parent.
#include <unistd.h>
#include <cstdio>

__global__ void answer(int *out) { *out = 42; }

static long peak_kilobytes(int pid) {
  char line[256];
  snprintf(line, sizeof line, "/proc/%d/status", pid);
  FILE *status = fopen(line, "r");
  long peak = -1;
  while (status && fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
  return peak;
}

int main() {
  int *out = nullptr, result = 0;
  cudaMalloc(&out, sizeof result);
  answer<<<1, 1>>>(out);
  cudaMemcpy(&result, out, sizeof result, cudaMemcpyDeviceToHost);
  cudaFree(out);
  printf("%d %ld %ld\n", result == 42, peak_kilobytes(getpid()), peak_kilobytes(getppid()));
}
