// printf, assert, trap and the device heap.
#pragma once
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <cmath>
#include <string>

#include "expect.h"

__host__ __device__ inline void print_everything(const char *text) {
  printf("no arguments, 100%%\n");
  for (long long n : {0ll, 1ll, -1ll, 42ll, 255ll, -32769ll, 0x7fffffffll, -0x80000000ll, -0x7fffffffffffffffll - 1}) {
    int i = n;
    printf("%d %i %u %o %x %X|%hd %hu %hx|%ld %lu %lld %llu %llx %llo\n", i, i, i, i, i, i, i, i, i, long(n), long(n),
           n, n, n, n);
    printf("[%8d] [%-8d] [%08d] [%+d] [% d] [%.5d] [%8.3d] [%.0d] [%#x] [%#o] [%#010X] [%+-6d]\n", i, i, i, i, i, i, i,
           i, i, i, i, i);
    printf("[%*d] [%*d] [%.*d] [%*.*x] %hhd %hhu %zu\n", 7, i, -7, i, 4, i, 9, 3, i, i, i, size_t(n));
  }
  for (double x : {0.0, -0.0, 1.0, 0.5, 2.5, -1.0 / 3, 9.9999996, 1e-5, 123456789.0, 1e100, 5e-324, double(INFINITY),
                   double(NAN)}) {
    printf("%f %F %e %E %g %G %a %A %lf\n", x, x, x, x, x, x, x, x, x);
    printf("[%12.3f] [%-12.1e] [%012.4g] [%+.0f] [% f] [%#.0f] [%#g] [%.17g] [%.2a] [%*.*f]\n", x, x, x, x, x, x, x, x,
           x, 10, 2, x);
  }
  printf("%c%c [%3c] [%-3c] %d %f %d\n", 'o', 'k', 'a', 'b', char(7), 1.5f, short(-2));
  printf("[%s] [%12s] [%-12s] [%.3s] [%*.*s] [%s] [%s]\n", text, text, text, text, 6, 2, text, "",
         "gr\xc3\xbc\xc3\x9f \xff");
  char local[] = {'o', 'w', text[0], 0};
  printf("%s %p [%20p] %s\n", local, (void *)0x1234abcd, (void *)0xffff00001234, "%d");
  printf("no newline, ");
  printf("then one\n");
}

__global__ void print_on_device(const char *text) { print_everything(text); }

__global__ void print_counts(int *counts) {
  counts[0] = printf("none\n");
  counts[1] = printf("%d %s %f\n", 1, "two", 3.0);
}

__global__ void print_each_thread() {
  if (global_id() % 3) printf("%u\n", global_id());
}

template <class Action>
std::string stdout_of(Action action) {
  FILE *file = tmpfile();
  fflush(stdout);
  int saved = dup(1);
  dup2(fileno(file), 1);
  action();
  cudaDeviceSynchronize();
  fflush(stdout);
  dup2(saved, 1);
  rewind(file);
  std::string text;
  for (int c; (c = fgetc(file)) != EOF;) text += c;
  return text;
}

inline void printing() {
  char *text = strcpy(zeroed<char>(8), "managed");
  std::string got = stdout_of([&] { print_on_device<<<1, 1>>>(text); }),
              wanted = stdout_of([&] { print_everything(text); });
  EXPECT(got == wanted, true);
  for (size_t at = 0; got != wanted && at < std::min(got.size(), wanted.size());) {
    std::string ours = got.substr(at, got.find('\n', at) - at), theirs = wanted.substr(at, wanted.find('\n', at) - at);
    at += ours.size() + 1;
    if (ours != theirs) return (void)printf("got    %s\nwanted %s\n", ours.c_str(), theirs.c_str());
  }

  // Unlike the host's, the device's printf returns the number of arguments.
  int *counts = zeroed<int>(2);
  EXPECT(stdout_of([&] { print_counts<<<1, 1>>>(counts); }) == "none\n1 two 3.000000\n", true);
  EXPECT(counts[0], 0);
  EXPECT(counts[1], 3);

  std::string lines = "\n" + stdout_of([] { print_each_thread<<<3, 50>>>(); });
  EXPECT(std::count(lines.begin(), lines.end(), '\n'), 101);
  for (int id = 0; id < 150; id++)
    EXPECT_AT(id, lines.find("\n" + std::to_string(id) + "\n") != std::string::npos, id % 3 != 0);
  finish_launch();
}

__global__ void insist(unsigned culprit) { assert(global_id() != culprit); }

inline void assertion() {
  insist<<<2, 40>>>(1000);
  finish_launch();
  insist<<<2, 40>>>(45);
  EXPECT(cudaDeviceSynchronize(), cudaErrorAssert);
  EXPECT(cudaDeviceSynchronize(), cudaErrorAssert);
}

__global__ void trap_in(unsigned culprit) {
  if (global_id() == culprit) __trap();
}

inline void trap() {
  trap_in<<<2, 40>>>(1000);
  finish_launch();
  trap_in<<<2, 40>>>(45);
  EXPECT(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
}

struct Node {
  Node *next;
  unsigned value;
  __device__ Node(Node *next, unsigned value) : next(next), value(value) {}
  __device__ virtual ~Node() { delete next; }
};

__global__ void build_lists(Node **lists) {
  unsigned id = global_id();
  for (unsigned i = 0; i < id % 4; i++) lists[id] = new Node(lists[id], id + i);
}

// The lists outlive the launch that made them, and other threads free them.
__global__ void consume_lists(Node **lists, u64 *sums) {
  unsigned id = gridDim.x * blockDim.x - 1 - global_id();
  for (Node *node = lists[id]; node; node = node->next) sums[id] += node->value;
  delete lists[id];
}

__device__ u64 own_allocation(unsigned id) {
  unsigned char *bytes = (unsigned char *)malloc(id + 1);
  u64 total = u64(bytes) % 16;
  memset(bytes, id, id + 1);
  __syncthreads();
  for (unsigned i = 0; i <= id; i++) total += bytes[i];
  free(bytes);
  free(nullptr);
  return total;
}

// The default heap holds 8 MiB: too much fails, and what is freed can be had again.
__global__ void exhaust_heap(void *volatile *slot, unsigned *successes) {
  for (int i = 0; i < 20; i++) {
    *slot = malloc(i == 7 ? 64 << 20 : 1 << 20);
    *successes |= (*slot != nullptr) << i;
    free(*slot);
  }
}

inline void heap() {
  GIVES(own_allocation, id * (id + 1));
  Node **lists = zeroed<Node *>(200);
  u64 *sums = zeroed<u64>(200);
  unsigned *successes = zeroed<unsigned>(1);
  build_lists<<<4, 50>>>(lists);
  consume_lists<<<2, 100>>>(lists, sums);
  exhaust_heap<<<1, 1>>>(zeroed<void *>(1), successes);
  finish_launch();
  for (unsigned id = 0; id < 200; id++) EXPECT_AT(id, sums[id], id % 4 * id + id % 4 * (id % 4 - 1) / 2);
  EXPECT(*successes, 0xfff7f);
}
