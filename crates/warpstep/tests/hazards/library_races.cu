// Correct uses of NVIDIA's headers that race by the letter of the memory model, against the standard library's
// results. With an argument: a real bug close to them.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/remove.h>
#include <thrust/unique.h>
#include <algorithm>
#include <cstdio>
#include <cub/device/device_run_length_encode.cuh>
#include <numeric>
#include <string>
#include <vector>

namespace cg = cooperative_groups;
using Ints = std::vector<int>;
using Device = thrust::device_vector<int>;
constexpr int THREADS = 256, TILE = 128, N = 12000;

struct Odd { __host__ __device__ bool operator()(int value) const { return value & 1; } };

static int failures;
static int *raw(Device &values) { return values.data().get(); }
static void expect(const char *name, const Device &got, const Ints &wanted) {
  Ints host(wanted.size());
  thrust::copy_n(got.begin(), host.size(), host.begin());
  if (host != wanted) failures++, printf("%s is wrong\n", name);
}

// The program's own data lies on both sides of the tiles' scratch.
__global__ void collectives(int *out, bool passes_by_shuffle) {
  __shared__ struct { int before[THREADS]; cg::block_tile_memory<THREADS> scratch; int after[THREADS]; } shared;
  auto tile = cg::tiled_partition<TILE>(cg::this_thread_block(shared.scratch));
  int id = threadIdx.x, sum = 0;
  for (int round = 0; round < 3; round++) {
    sum += cg::reduce(tile, id, cg::plus<int>());
    sum += cg::reduce(tile, id + round, cg::greater<int>());
    sum += cg::inclusive_scan(tile, id);
    sum += cg::exclusive_scan(tile, round);
    sum += tile.any(id == 5);
    sum += tile.all(id != 5);
    sum += tile.shfl(id, 70);
    shared.before[id] = id + round;
    tile.sync();
    sum += shared.before[id ^ (TILE - 1)];
    tile.sync();
  }
  if (passes_by_shuffle) {
    shared.after[id] = sum;
    sum = __shfl_xor_sync(~0u, sum, 1);
    if (id < 2) sum += shared.after[id ^ 1];
  }
  out[id] = sum;
}

static void large_tiles(bool passes_by_shuffle) {
  Ints wanted(THREADS);
  for (int id = 0; id < THREADS; id++) {
    int first = id / TILE * TILE, last = first + TILE - 1, rank = id - first;
    for (int round = 0; round < 3; round++)
      wanted[id] += (first + last) * TILE / 2 + last + round + (first + id) * (rank + 1) / 2 + round * rank + 1 +
                    first + 70 + (id ^ (TILE - 1)) + round;
  }
  Device out(THREADS);
  collectives<<<1, THREADS>>>(raw(out), passes_by_shuffle);
  expect("collectives", out, wanted);
}

static void runs(const Ints &in) {
  Ints offsets, lengths;
  for (int start = 0, end = 0; start < N; start = end) {
    while (end < N && in[end] == in[start]) end++;
    if (end - start > 1) offsets.push_back(start), lengths.push_back(end - start);
  }
  Device data(in.begin(), in.end()), starts(N), sizes(N), count(1);
  void *scratch = nullptr;
  size_t size = 0;
  for (int pass = 0; pass < 2; pass++) {
    cub::DeviceRunLengthEncode::NonTrivialRuns(scratch, size, raw(data), raw(starts), raw(sizes), raw(count), N);
    pass ? cudaFree(scratch) : cudaMalloc(&scratch, size);
  }
  expect("offsets", starts, offsets), expect("lengths", sizes, lengths), expect("runs", count, {int(offsets.size())});
}

static void in_place(const Ints &in) {
  Ints distinct = in, even = in;
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  even.erase(std::remove_if(even.begin(), even.end(), Odd()), even.end());
  const Device data(in.begin(), in.end());
  Device keys = data, values = data;
  thrust::unique(keys.begin(), keys.end()), expect("unique", keys, distinct);
  keys = data;
  thrust::unique_by_key(keys.begin(), keys.end(), values.begin());
  expect("unique keys", keys, distinct), expect("their values", values, distinct);
  keys = data;
  thrust::remove_if(keys.begin(), keys.end(), Odd()), expect("remove_if", keys, even);
}

int main(int argc, char **argv) {
  std::string bug = argc > 1 ? argv[1] : "";
  Ints distinct(N), repeated(N);
  std::iota(distinct.begin(), distinct.end(), 0);
  for (int i = 0; i < N; i++) repeated[i] = i * 2 / 5 + i / 7;
  if (bug == "shuffle") {
    large_tiles(true);
  } else if (bug == "overlap") {
    Device data(distinct.begin(), distinct.end());
    thrust::unique_copy(data.begin(), data.end() - 3, data.begin() + 3);
  } else {
    large_tiles(false), runs(repeated), in_place(repeated), in_place(distinct), in_place(Ints(N, 2));
    puts(failures ? "FAIL" : "PASS");
  }
}
