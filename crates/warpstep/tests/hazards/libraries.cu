// Thrust's and CUB's device-wide and block-wide algorithms, against the standard library's.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/merge.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <algorithm>
#include <cstdio>
#include <cub/cub.cuh>
#include <numeric>
#include <vector>

using Ints = std::vector<int>;
using Device = thrust::device_vector<int>;
constexpr int THREADS = 128, EACH = 4, TILE = THREADS * EACH;

struct Odd { __host__ __device__ bool operator()(int value) const { return value & 1; } };
struct Greater { __host__ __device__ bool operator()(int a, int b) const { return a > b; } };

__global__ void block_wide(const int *in, int *sorted, int *merged, int *scanned, int *sum, int *bins) {
  using Load = cub::BlockLoad<int, THREADS, EACH, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<int, THREADS, EACH, cub::BLOCK_STORE_TRANSPOSE>;
  using Radix = cub::BlockRadixSort<int, THREADS, EACH>;
  using Merge = cub::BlockMergeSort<int, THREADS, EACH>;
  using Scan = cub::BlockScan<int, THREADS>;
  using Reduce = cub::BlockReduce<int, THREADS>;
  using Histogram = cub::BlockHistogram<int, THREADS, EACH, 256>;
  __shared__ union {
    Load::TempStorage load; Store::TempStorage store; Radix::TempStorage radix; Merge::TempStorage merge;
    Scan::TempStorage scan; Reduce::TempStorage reduce; Histogram::TempStorage histogram;
  } scratch;
  int items[EACH], copy[EACH];
  auto store = [&](int *out) { __syncthreads(), Store(scratch.store).Store(out, copy), __syncthreads(); };
  Load(scratch.load).Load(in, items), __syncthreads();
  Scan(scratch.scan).InclusiveSum(items, copy), store(scanned);
  for (int k = 0; k < EACH; k++) copy[k] = items[k];
  Radix(scratch.radix).Sort(copy), store(sorted);
  Merge(scratch.merge).Sort(copy, Greater()), store(merged);
  int total = Reduce(scratch.reduce).Sum(items);
  if (threadIdx.x == 0) *sum = total;
  __syncthreads();
  Histogram(scratch.histogram).Histogram(items, bins);
}

static int failures;
static void expect(const char *name, const Device &got, const Ints &wanted) {
  Ints host(wanted.size());
  thrust::copy_n(got.begin(), host.size(), host.begin());
  if (host != wanted) failures++, printf("%s is wrong\n", name);
}
static int *raw(Device &values) { return values.data().get(); }

// The scratch memory is left unset, as CUB allows.
template <class F> static void with_scratch(F run) {
  void *scratch = nullptr;
  size_t size = 0;
  run(scratch, size), cudaMalloc(&scratch, size), run(scratch, size), cudaFree(scratch);
}

static Ints sorted(Ints values) { return std::sort(values.begin(), values.end()), values; }
static Ints scanned(Ints values) { return std::partial_sum(values.begin(), values.end(), values.begin()), values; }
static Ints counted(const Ints &values) {
  Ints bins(256);
  for (int value : values) bins[value]++;
  return bins;
}

static void device_wide(const Ints &in) {
  int n = in.size();
  Ints up = sorted(in), odd, twice(2 * n);
  std::copy_if(in.begin(), in.end(), back_inserter(odd), Odd());
  std::merge(up.begin(), up.end(), up.begin(), up.end(), twice.begin());
  Device data(in.begin(), in.end()), out(2 * n + 256), keys = data;
  thrust::sort(keys.begin(), keys.end(), Greater()), expect("merge sort", keys, Ints(up.rbegin(), up.rend()));
  thrust::sort(keys.begin(), keys.end()), expect("radix sort", keys, up);
  thrust::merge(keys.begin(), keys.end(), keys.begin(), keys.end(), out.begin()), expect("merge", out, twice);
  thrust::inclusive_scan(data.begin(), data.end(), out.begin()), expect("scan", out, scanned(in));
  thrust::copy_if(data.begin(), data.end(), out.begin(), Odd()), expect("select", out, odd);
  with_scratch([&](void *scratch, size_t &size) { cub::DeviceReduce::Sum(scratch, size, raw(data), raw(out), n); });
  expect("reduce", out, {scanned(in).back()});
  with_scratch([&](void *scratch, size_t &size) {
    cub::DeviceHistogram::HistogramEven(scratch, size, raw(data), raw(out), 257, 0, 256, n);
  });
  expect("histogram", out, counted(in));
}

int main() {
  Ints in(20011);
  for (size_t i = 0; i < in.size(); i++) in[i] = (i * 7919 + i / 77) % 256;
  device_wide(in);
  device_wide(Ints(in.begin(), in.begin() + 333));

  in.resize(TILE);
  Device data(in.begin(), in.end()), up(TILE), down(TILE), sums(TILE), sum(1), bins(256);
  block_wide<<<1, THREADS>>>(raw(data), raw(up), raw(down), raw(sums), raw(sum), raw(bins));
  Ints order = sorted(in);
  expect("block radix sort", up, order), expect("block merge sort", down, Ints(order.rbegin(), order.rend()));
  expect("block scan", sums, scanned(in)), expect("block reduce", sum, {scanned(in).back()});
  expect("block histogram", bins, counted(in));
  puts(failures ? "FAIL" : "PASS");
  return failures;
}
