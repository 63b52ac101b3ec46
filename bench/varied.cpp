// Runs the kernels of varied.h.
#include <numeric>
#include "harness.h"

using Bytes = std::vector<uint8_t>;
using Doubles = std::vector<double>;

// Times a kernel whose last buffer gets `count` results, and checks those.
template <class T, class Kernel, class F>
static Result measure(Kernel kernel, Shape all, Shape group, std::vector<Buffer> args, int n, size_t count, F right) {
  args.push_back(put(std::vector<T>(count)));
  double t = best_time([&] { launch(kernel, all, group, args, n); });
  std::vector<T> out = download<T>(args.back(), count);
  return {double(count), t, holds(count, 8192, [&](size_t i) { return right(i, out[i]); })};
}

template <class T, class From> static std::vector<T> as(const From &values) { return {values.begin(), values.end()}; }

static Result run_fill(double scale) {
  size_t n = round_to(scale * (1 << 23), 256);
  return measure<int>(NAMED(fill), {n}, {256}, {}, n, n, [](size_t i, int got) { return got == int(i); });
}

template <bool tiled> static Result run_transpose(double scale) {
  size_t n = round_to(2048 * std::sqrt(scale), 32);
  Floats in = floats(n * n);
  auto right = [&](size_t i, float got) { return got == in[i % n * n + i / n]; };
  return tiled ? measure<float>(NAMED(tiles), {n, n / 4}, {32, 8}, {put(in)}, n, n * n, right)
               : measure<float>(NAMED(transpose), {n, n}, {16, 16}, {put(in)}, n, n * n, right);
}

static Result run_scan(double scale) {
  size_t n = round_to(scale * (1 << 21), 256);
  Ints in = ints(n, 1000);
  return measure<int>(NAMED(scan), {n}, {256}, {put(in)}, n, n, [&](size_t i, int got) {
    return got == std::accumulate(&in[i / 256 * 256], &in[i], in[i]);
  });
}

static Result run_sweeps(double scale) {
  size_t n = round_to(scale * (1 << 21), 512);
  Ints in = ints(n, 1000);
  return measure<int>(NAMED(sweeps), {n / 2}, {256}, {put(in)}, n, n, [&](size_t i, int got) {
    return got == std::accumulate(&in[i / 512 * 512], &in[i], 0);
  });
}

static Result run_bitonic(double scale) {
  size_t n = round_to(scale * (1 << 19), 256);
  Ints keys = ints(n, 1 << 30);
  Buffer in = put(keys);
  for (auto first = keys.begin(); first != keys.end(); first += 256) std::sort(first, first + 256);
  return measure<int>(NAMED(bitonic), {n}, {256}, {in}, n, n, [&](size_t i, int got) { return got == keys[i]; });
}

static Result run_median(double scale) {
  size_t n = round_to(scale * (1 << 19), 256);
  Ints in = ints(n + 8, 1 << 30);
  return measure<int>(NAMED(median), {n}, {256}, {put(in)}, n, n, [&](size_t i, int got) {
    Ints window(&in[i], &in[i] + 9);
    std::sort(window.begin(), window.end());
    return got == window[4];
  });
}

static Result run_tally(double scale) {
  size_t n = round_to(scale * 150000, 256);
  Ints in = ints(32 * n, 1000);
  return measure<int>(NAMED(tally), {n}, {256}, {put(in)}, n, n, [&](size_t i, int got) {
    int counts[16] = {};
    for (size_t k = 0; k < 32; k++) counts[in[k * n + i] & 15]++;
    return got == *std::max_element(counts, counts + 16);
  });
}

static Result run_hash(double scale) {
  size_t n = round_to(scale * (1 << 20), 256);
  return measure<uint64_t>(NAMED(hash), {n}, {256}, {}, n, n, [](uint64_t x, uint64_t got) {
    for (int k = 0; k < 16; k++) x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9 + k, x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return got == x;
  });
}

static Result run_power(double scale) {
  const int prime = 1000000007;
  size_t n = round_to(scale * (1 << 16), 256);
  // By Fermat's little theorem, it finds inverses.
  return measure<int>(NAMED(power), {n}, {256}, {}, prime, n, [&](uint64_t i, int got) { return i * got % prime == (i > 0); });
}

static Result run_collatz(double scale) {
  size_t n = round_to(scale * (1 << 17), 256);
  return measure<int>(NAMED(collatz), {n}, {256}, {}, n, n, [](uint64_t x, int got) {
    for (x++; x != 1; got--) x = x & 1 ? 3 * x + 1 : x >> 1;
    return got == 0;
  });
}

static Result run_search(double scale) {
  size_t n = round_to(scale * (1 << 18), 256);
  Ints sorted = ints(1 << 16, 1 << 30), keys = ints(n, 1 << 30);
  std::sort(sorted.begin(), sorted.end());
  return measure<int>(NAMED(search), {n}, {256}, {put(sorted), put(keys)}, sorted.size(), n, [&](size_t i, int got) {
    return got == std::lower_bound(sorted.begin(), sorted.end(), keys[i]) - sorted.begin();
  });
}

static Result run_doubles(double scale) {
  size_t n = round_to(scale * (1 << 20), 256);
  Doubles in = as<double>(floats(n));
  return measure<double>(NAMED(doubles), {n}, {256}, {put(in)}, n, n, [&](size_t i, double got) {
    double x = in[i], sum = 0;
    for (int k = 0; k < 12; k++) sum = sum * x + 1.0 / (k + 1);
    return std::fabs(got - sum / std::sqrt(1 + x * x) - std::exp(-x) * std::log(1 + x)) < 1e-12;
  });
}

static Result run_jacobi(double scale) {
  size_t n = round_to(1024 * std::sqrt(scale), 16);
  Doubles in = as<double>(floats(n * n));
  return measure<double>(NAMED(jacobi), {n, n}, {16, 16}, {put(in)}, n, n * n, [&](size_t i, double got) {
    bool edge = i % n == 0 || i % n == n - 1 || i < n || i >= n * n - n;
    return got == (edge ? 0 : 0.25 * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]));
  });
}

static Result run_grey(double scale) {
  size_t n = round_to(scale * (1 << 22), 256);
  Bytes rgb = as<uint8_t>(ints(3 * n, 256));
  return measure<uint8_t>(NAMED(grey), {n}, {256}, {put(rgb)}, n, n, [&](size_t i, int got) {
    return got == (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
  });
}

static Result run_blur(double scale) {
  int n = round_to(2048 * std::sqrt(scale), 16);
  Bytes in = as<uint8_t>(ints(n * n, 256));
  return measure<uint8_t>(NAMED(blur), {size_t(n), size_t(n)}, {16, 16}, {put(in)}, n, n * n, [&](int i, int got) {
    int sum = 0;
    for (int k = 0; k < 9; k++) sum += in[std::clamp(i / n + k / 3 - 1, 0, n - 1) * n + std::clamp(i % n + k % 3 - 1, 0, n - 1)];
    return got == sum / 9;
  });
}

static Result run_halves(double scale) {
  size_t n = round_to(scale * (1 << 23), 256);
  std::vector<uint16_t> in = as<uint16_t>(ints(n, 0x4000));
  auto value = [](int bits) { return std::ldexp(bits < 1024 ? 2 * bits : 1024 + bits % 1024, bits / 1024 - 25); };
  return measure<uint16_t>(NAMED(halves), {n}, {256}, {put(in)}, n, n, [&](size_t i, int got) {
    return close_to(value(got), std::max(0.5 * value(in[i]) - 0.25, 0.0));
  });
}

static Result run_waves(double scale) {
  size_t n = round_to(scale * (1 << 21), 256);
  Floats in = floats(n);
  return measure<float>(NAMED(waves), {n}, {256}, {put(in)}, n, n, [&](size_t i, float got) {
    return close_to(got, std::sin(8.0 * in[i]) * std::cos(3.0 * in[i]) + std::tanh(2.0 * in[i] - 1));
  });
}

static Result run_matmul(double scale) {
  size_t n = round_to(400 * std::cbrt(scale), 16);
  Floats a = floats(n * n), b = floats(n * n);
  Result result = measure<float>(NAMED(matmul), {n, n}, {16, 16}, {put(a), put(b)}, n, n * n, [&](size_t i, float got) {
    double sum = 0;
    for (size_t k = 0; k < n; k++) sum += a[i / n * n + k] * b[k * n + i % n];
    return close_to(got, sum);
  });
  return result.work *= n, result;
}

static Result run_counters(double scale) {
  size_t n = round_to(scale * (1 << 19), 256);
  Ints in = ints(n, 4096), bins(4096);
  for (int v : in) bins[v] += ROUNDS;
  Result result = measure<int>(NAMED(counters), {n}, {256}, {put(in)}, n, 4096, [&](size_t i, int got) { return got == bins[i]; });
  return result.work = n, result;
}

int main(int argc, char **argv) {
  return run_all(argc, argv, {
      {"fill", run_fill}, {"transpose", run_transpose<false>}, {"tiles", run_transpose<true>}, {"scan", run_scan},
      {"sweeps", run_sweeps}, {"bitonic", run_bitonic}, {"median", run_median}, {"tally", run_tally},
      {"hash", run_hash}, {"power", run_power}, {"collatz", run_collatz}, {"search", run_search},
      {"doubles", run_doubles}, {"jacobi", run_jacobi}, {"grey", run_grey}, {"blur", run_blur},
      {"halves", run_halves}, {"waves", run_waves}, {"matmul", run_matmul}, {"counters", run_counters}});
}
