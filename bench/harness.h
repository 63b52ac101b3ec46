// Times kernels and checks their results. The options are [-s SCALE] [-k KERNEL] [-o OPENCL_BUILD_OPTIONS].
// Prints one line a kernel: name, units of work, seconds, and ok or WRONG.
// The time is the best of three launches, so it leaves out compilation.
#pragma once
#include <unistd.h>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include "device.h"

using Floats = std::vector<float>;
using Ints = std::vector<int>;
struct Result { double work, seconds; bool ok; };

static const int ROUNDS = 3;
static std::mt19937 random_bits(1);
static std::vector<Buffer> live;

template <class T> static Buffer put(const std::vector<T> &host) { return live.emplace_back(upload(host)); }
static size_t round_to(double size, size_t step) { return std::max<size_t>(1, size / step) * step; }
static bool close_to(double got, double want) { return std::fabs(got - want) <= 1e-3 * (1 + std::fabs(want)); }

static Floats floats(size_t count) {
  Floats values(count);
  for (float &v : values) v = (random_bits() >> 8) / 16777216.0f;
  return values;
}

static Ints ints(size_t count, unsigned below) {
  Ints values(count);
  for (int &v : values) v = random_bits() % below;
  return values;
}

template <class F> static double best_time(F run) {
  double best = 1e30;
  for (int round = 0; round < ROUNDS; round++) {
    finish();
    auto start = std::chrono::steady_clock::now();
    run();
    finish();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

// Checks about `samples` results, spread evenly and with the last among them.
template <class F> static bool holds(size_t count, size_t samples, F right) {
  for (size_t i = 0; i < count; i += (count / samples) | 1)
    if (!right(i)) return false;
  return right(count - 1);
}

static int run_all(int argc, char **argv, std::vector<std::pair<const char *, Result (*)(double)>> all) {
  double scale = 1;
  std::string only, build_options;
  for (int flag; (flag = getopt(argc, argv, "s:k:o:")) != -1;) {
    if (flag == 's') scale = atof(optarg);
    else if (flag == 'k') only = optarg;
    else if (flag == 'o') build_options = optarg;
    else return 2;
  }
  open_device(build_options.c_str());
  int ran = 0, wrong = 0;
  for (auto [name, run] : all) {
    if (!only.empty() && only != name) continue;
    Result result = run(scale);
    printf("%s %.0f %.6f %s\n", name, result.work, result.seconds, result.ok ? "ok" : "WRONG");
    fflush(stdout);
    for (Buffer buffer : live) release(buffer);
    live.clear();
    ran++, wrong += !result.ok;
  }
  return ran && !wrong ? 0 : 3;
}
