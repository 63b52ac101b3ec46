// Thrust's radix sort and merge sort. It prints what bench.cpp does: name, work, seconds, and ok or WRONG.
#include <thrust/device_vector.h>
#include <thrust/sort.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <random>

// With a comparison of the user's, Thrust can't sort by digits.
struct Ascending {
  __host__ __device__ bool operator()(unsigned a, unsigned b) const { return a < b; }
};

template <class... Order> static bool measure(const char *name, size_t count, Order... order) {
  std::vector<unsigned> keys(count), sorted(count);
  std::generate(keys.begin(), keys.end(), std::mt19937(1));
  double best = 1e30;
  for (int round = 0; round < 3; round++) {
    thrust::device_vector<unsigned> device(keys.begin(), keys.end());
    auto start = std::chrono::steady_clock::now();
    thrust::sort(device.begin(), device.end(), order...);
    cudaDeviceSynchronize();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    thrust::copy(device.begin(), device.end(), sorted.begin());
  }
  std::sort(keys.begin(), keys.end());
  printf("%s %zu %.6f %s\n", name, count, best, keys == sorted ? "ok" : "WRONG");
  return keys == sorted;
}

int main() { return measure("radix", 1 << 20) && measure("merge", 1 << 20, Ascending()) ? 0 : 3; }
