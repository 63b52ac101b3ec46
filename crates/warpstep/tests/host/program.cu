// Host code to stop in. The argument picks what it does.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

struct Point {
  int x;
  float y;
};

__device__ int counter = 7;

__host__ __device__ int square(int n) {
  return n * n;
}

__global__ void fill(int *out, Point *points, int base) {
  int i = threadIdx.x;
  out[i] = base + square(i);
  points[i] = {i + counter, i / 2.0f};
}

__global__ void wait_for(volatile int *flag) {
  while (!*flag) {
  }
  *flag = 2;
}

int launch(int *out, int base) {
  Point *points;
  cudaMalloc(&points, 4 * sizeof(Point));
  fill<<<1, 4>>>(out, points, base);
  int area = square(base);
  cudaFree(points);
  return area;
}

void crash(int *device) {
  *device = 1;
}

int recurse(int depth) {
  volatile int frame[64] = {depth};
  return recurse(depth + 1) + frame[0];
}

void spin() {
  volatile bool spinning = true;
  puts("spinning");
  fflush(stdout);
  while (spinning) usleep(1000);
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  Point origin = {3, 1.5f};
  int *out;
  cudaMalloc(&out, 4 * sizeof(int));
  for (int round = 1; round <= 3; round++) {
    origin.x += launch(out, 10 * round);
  }
  if (!strcmp(mode, "crash")) crash(out);
  if (!strcmp(mode, "abort")) abort();
  if (!strcmp(mode, "overflow")) recurse(0);
  if (!strcmp(mode, "spin")) spin();
  if (!strcmp(mode, "misuse")) cudaFree(out + 1);
  if (!strcmp(mode, "thread")) std::thread(launch, out, 500).join();
  if (!strcmp(mode, "library")) ((void (*)(int))dlsym(dlopen(argv[2], RTLD_NOW), "plug_in"))(42);
  if (!strcmp(mode, "poll")) {
    int *flag;
    cudaMallocHost(&flag, sizeof(int));
    *flag = 0;
    wait_for<<<1, 1>>>(flag);
    *flag = 1;
    cudaDeviceSynchronize();
  }
  printf("total %d\n", origin.x);
}
