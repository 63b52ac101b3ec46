// cuFFT against the definition of the discrete Fourier transform.
#include <cmath>
#include <complex>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cufftXt.h>
#include <numeric>

#include "modes.h"

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;
using Sizes = std::vector<long long>;

long long product(const Sizes &sizes) { return std::accumulate(sizes.begin(), sizes.end(), 1LL, std::multiplies<>()); }

// Multiples of 1/16, which every type holds exactly.
Signal noise(size_t count, bool is_real) {
  Signal values(count);
  for (auto &value : values) value = Complex(rand() % 33 - 16, is_real ? 0 : rand() % 33 - 16) / 16.;
  return values;
}

Signal dft(Signal values, const Sizes &sizes, int sign) {
  long long inner = product(sizes);
  for (long long n : sizes) {
    inner /= n;
    Signal next(values.size());
    for (size_t at = 0; at < values.size(); at++)
      for (long long j = 0, k = at / inner % n; j < n; j++)
        next[at] += values[at + (j - k) * inner] * std::polar(1., sign * 2 * M_PI * (j * k % n) / n);
    values = next;
  }
  return values;
}

Signal halved(const Signal &spectrum, long long n) {
  Signal half;
  for (size_t at = 0; at < spectrum.size(); at++)
    if (at % n <= n / 2) half.push_back(spectrum[at]);
  return half;
}

// Where one side's elements are, by the manual's formula. `parts` is 2 for a complex side.
struct Side {
  Sizes counts, embed;
  long long stride, distance, parts;

  size_t place(size_t index) const {
    size_t offset = 0, step = stride;
    for (int d = counts.size() - 1; d >= 0; d--) offset += index % counts[d] * step, index /= counts[d], step *= embed[d];
    return (index * distance + offset) * parts;
  }
};

enum Kind { C2C, C2C_INVERSE, R2C, C2R };
enum Layout { BASIC, IN_PLACE, PADDED, INTERLEAVED };

// Only the input's elements are set, and the buffers end with their last elements.
template <class T> void compare(cudaDataType real, cudaDataType complex, double tolerance, Sizes sizes, int batch, Kind kind, Layout layout) {
  long long n = sizes.back(), len = product(sizes);
  Signal input = noise(len * batch, kind >= R2C), output = dft(input, sizes, kind == C2C_INVERSE ? 1 : -1);
  Side sides[2] = {{sizes, sizes, 1, 0, kind >= R2C ? 1 : 2}, {sizes, sizes, 1, 0, 2}};
  if (kind >= R2C) {
    output = halved(output, n);
    sides[1].embed.back() = sides[1].counts.back() = n / 2 + 1;
    if (layout == IN_PLACE) sides[0].embed.back() = 2 * (n / 2 + 1);
  }
  if (kind == C2R) {
    std::swap(input, output), std::swap(sides[0], sides[1]);
    for (auto &value : output) value *= len;
  }
  for (int at : {0, 1}) {
    Side &side = sides[at];
    if (layout == PADDED) for (auto &size : side.embed) size += 2 + 2 * at;
    side.stride = layout == PADDED ? 3 - at : layout == INTERLEAVED ? batch : 1;
    side.distance = layout == INTERLEAVED ? 1 : product(side.embed) * side.stride + 6 * (layout == PADDED);
  }
  auto &[from, to] = sides;
  size_t room[2] = {from.place(input.size() - 1) + from.parts, to.place(output.size() - 1) + to.parts};
  T *in = unset<T>(layout == IN_PLACE ? std::max(room[0], room[1]) : room[0]), *out = layout == IN_PLACE ? in : unset<T>(room[1]);
  for (size_t at = 0; at < input.size(); at++) {
    T parts[2] = {T(input[at].real()), T(input[at].imag())};
    OK(cudaMemcpy(in + from.place(at), parts, from.parts * sizeof(T), cudaMemcpyHostToDevice));
  }
  cufftHandle plan;
  size_t work;
  OK(cufftCreate(&plan));
  OK(cufftXtMakePlanMany(plan, sizes.size(), sizes.data(), layout >= PADDED ? from.embed.data() : nullptr, from.stride, from.distance,
                         kind == R2C ? real : complex, layout >= PADDED ? to.embed.data() : nullptr, to.stride, to.distance,
                         kind == C2R ? real : complex, batch, &work, complex));
  OK(cufftXtExec(plan, in, out, kind == C2C_INVERSE || kind == C2R ? CUFFT_INVERSE : CUFFT_FORWARD));
  auto got = download(out, room[1]);
  for (size_t at = 0; at < output.size(); at++) {
    Complex value(double(got[to.place(at)]), to.parts == 2 ? double(got[to.place(at) + 1]) : 0);
    if (!(std::abs(value - output[at]) <= tolerance * len))
      printf("%zu bytes, %lld points, kind %d, layout %d: element %zu is wrong\n", sizeof(T), len, kind, layout, at), exit(2);
  }
  OK(cufftDestroy(plan));
}

template <class T> std::vector<T> flat(const Signal &values, int parts = 2) {
  std::vector<T> all;
  for (auto value : values)
    for (int part = 0; part < parts; part++) all.push_back(part ? value.imag() : value.real());
  return all;
}

template <class T> bool near(const std::vector<T> &got, const std::vector<T> &wanted, double scale = 1) {
  return std::equal(got.begin(), got.end(), wanted.begin(), wanted.end(), [=](T a, T b) { return std::fabs(a - scale * b) < 2e-3; });
}

// Each way to make a plan of 4 by 6 points gives the same transform.
void plans() {
  Signal x = noise(24, true);
  int n[] = {1, 4, 6};
  long long wide[] = {4, 6};
  size_t size;
  cufftHandle plan[7];
  OK(cufftPlan2d(&plan[0], 4, 6, CUFFT_D2Z));
  OK(cufftPlan3d(&plan[1], 1, 4, 6, CUFFT_D2Z));
  OK(cufftPlanMany(&plan[2], 2, n + 1, nullptr, 0, 0, nullptr, 0, 0, CUFFT_D2Z, 1));
  for (int at = 3; at < 7; at++) OK(cufftCreate(&plan[at]));
  OK(cufftEstimate1d(6, CUFFT_D2Z, 4, &size) || cufftEstimate2d(4, 6, CUFFT_D2Z, &size) || cufftEstimate3d(2, 4, 6, CUFFT_D2Z, &size));
  OK(cufftEstimateMany(3, n, nullptr, 1, 0, nullptr, 1, 0, CUFFT_D2Z, 1, &size));
  OK(cufftGetSize2d(plan[3], 4, 6, CUFFT_D2Z, &size) || cufftSetAutoAllocation(plan[3], 0));
  OK(cufftMakePlan2d(plan[3], 4, 6, CUFFT_D2Z, &size) || cufftGetSize(plan[3], &size));
  OK(cufftSetWorkArea(plan[3], unset<char>(size + 1)));
  OK(cufftMakePlan3d(plan[4], 4, 1, 6, CUFFT_D2Z, &size));
  OK(cufftMakePlanMany(plan[5], 3, n, nullptr, 1, 0, nullptr, 1, 0, CUFFT_D2Z, 1, &size));
  OK(cufftMakePlanMany64(plan[6], 2, wide, nullptr, 1, 0, nullptr, 1, 0, CUFFT_D2Z, 1, &size));
  for (cufftHandle each : plan) {
    double *out = unset<double>(32);
    OK(cufftExecD2Z(each, upload(flat<double>(x, 1)), (cufftDoubleComplex *)out));
    EXPECT(near(download(out, 32), flat<double>(halved(dft(x, {4, 6}, -1), 6))));
  }
}

// The first and last bins of a real signal have no imaginary parts, so a program need not set them.
void ignored_parts(int first_set) {
  float *spectrum = unset<float>(10), *wave = unset<float>(8), values[] = {1, 0, 0, 0, 0, 0, 0, 0, 2};
  OK(cudaMemcpy(spectrum, values, 4, cudaMemcpyHostToDevice));
  OK(cudaMemcpy(spectrum + first_set, values + first_set, 4 * (9 - first_set), cudaMemcpyHostToDevice));
  cufftHandle plan;
  OK(cufftPlan1d(&plan, 8, CUFFT_C2R, 1));
  OK(cufftExecC2R(plan, (cufftComplex *)spectrum, wave));  // BUG: unset
  if (first_set == 2) EXPECT(near(download(wave, 8), {3, -1, 3, -1, 3, -1, 3, -1}));
}

// Capturing runs nothing, and each launch transforms again.
void graph() {
  Signal x = noise(12, false), twice = dft(dft(x, {12}, -1), {12}, -1);
  auto data = (cufftComplex *)upload(flat<float>(x));
  cudaStream_t stream = new_stream();
  cufftHandle plan;
  OK(cufftPlan1d(&plan, 12, CUFFT_C2C, 1) || cufftSetStream(plan, stream));
  cudaGraphExec_t transform = captured(stream, [&] { OK(cufftExecC2C(plan, data, data, CUFFT_FORWARD)); });
  EXPECT(download((float *)data, 24) == flat<float>(x));
  OK(cudaGraphLaunch(transform, stream) || cudaGraphLaunch(transform, stream) || cudaStreamSynchronize(stream));
  EXPECT(near(download((float *)data, 24), flat<float>(twice)));
}

// Large enough for several threads.
void large() {
  const int n = 384;
  Signal wave(n * n), spike(n * n);
  for (int at = 0; at < n * n; at++) wave[at] = std::polar(1. / n, 2 * M_PI * (at / n * 5 + at % n * 301) / n);
  spike[5 * n + 301] = n;
  auto data = (cufftDoubleComplex *)upload(flat<double>(wave));
  cufftHandle plan;
  OK(cufftPlan2d(&plan, n, n, CUFFT_Z2Z) || cufftExecZ2Z(plan, data, data, CUFFT_FORWARD));
  EXPECT(near(download((double *)data, 2 * n * n), flat<double>(spike)));
}

void right() {
  for (Kind kind : {C2C, C2C_INVERSE, R2C, C2R}) {
    for (Layout layout : {BASIC, IN_PLACE, PADDED, INTERLEAVED}) {
      for (Sizes sizes : {Sizes{2}, {16}, {37}, {6, 5}, {3, 8}, {4, 3, 6}}) compare<float>(CUDA_R_32F, CUDA_C_32F, 1e-5, sizes, 2, kind, layout);
      compare<double>(CUDA_R_64F, CUDA_C_64F, 1e-13, {2, 3, 5}, 3, kind, layout);
    }
    compare<half>(CUDA_R_16F, CUDA_C_16F, 4e-3, {4, 8}, 2, kind, BASIC);
    compare<nv_bfloat16>(CUDA_R_16BF, CUDA_C_16BF, 3e-2, {16}, 2, kind, BASIC);
  }
  plans(), graph(), large();
}

void spread_case(Sizes sizes, int batch, bool is_real) {
  int gpus[] = {0, 1};
  long long n = sizes.back(), len = product(sizes);
  Signal x = noise(len * batch, is_real), y = dft(x, sizes, -1);
  std::vector<float> signal, spectrum = flat<float>(is_real ? halved(y, n) : y), got = spectrum;
  for (size_t at = 0; is_real && at < x.size(); at++) {
    signal.push_back(x[at].real());
    if (at % n == n - 1) signal.resize(signal.size() + 2 - n % 2);
  }
  if (!is_real) signal = flat<float>(x);
  cufftHandle plan[2];
  size_t work[2];
  for (int at : {0, 1}) {
    cudaStream_t stream;
    OK(cufftCreate(&plan[at]) || cufftXtSetGPUs(plan[at], 2, gpus));
    if (is_real) OK(cudaStreamCreate(&stream) || cufftSetStream(plan[at], stream));
    OK(cufftMakePlanMany64(plan[at], sizes.size(), sizes.data(), nullptr, 1, 0, nullptr, 1, 0, !is_real ? CUFFT_C2C : at ? CUFFT_C2R : CUFFT_R2C, batch, work));
  }
  cudaLibXtDesc *data;
  OK(cufftXtMalloc(plan[0], &data, CUFFT_XT_FORMAT_INPLACE) || cufftXtMemcpy(plan[0], data, signal.data(), CUFFT_COPY_HOST_TO_DEVICE));
  OK(cufftXtExecDescriptor(plan[0], data, data, CUFFT_FORWARD) || cudaSetDevice(1));
  if (batch == 1 && sizes.size() == 3) {
    // The second GPU starts with its half of the second dimension.
    EXPECT(data->subFormat == CUFFT_XT_FORMAT_INPLACE_SHUFFLED);
    size_t start = (sizes[1] + 1) / 2 * (spectrum.size() / sizes[0] / sizes[1]);
    EXPECT(near(download((float *)data->descriptor->data[1], 2), {spectrum[start], spectrum[start + 1]}));
  }
  OK(cudaSetDevice(0) || cufftXtMemcpy(plan[0], got.data(), data, CUFFT_COPY_DEVICE_TO_HOST));
  EXPECT(near(got, spectrum));
  OK(cufftXtExecDescriptor(plan[1], data, data, CUFFT_INVERSE) || cufftXtMemcpy(plan[1], got.data(), data, CUFFT_COPY_DEVICE_TO_HOST));
  for (size_t at = 0; at < got.size(); at++) got[at] = is_real && at % (n / 2 * 2 + 2) >= n ? 0 : got[at] / len;
  EXPECT(near(got, signal));
  OK(cufftXtFree(data));
}

void spread() {
  spread_case({64}, 1, false);
  for (bool is_real : {false, true}) spread_case({12}, 3, is_real), spread_case({33, 32}, 1, is_real), spread_case({5, 7, 6}, 1, is_real);
}

void errors() {
  cufftHandle plan, other;
  size_t size;
  int n[] = {8, 8, 8, 8};
  long long odd = 12;
  auto data = (cufftComplex *)upload(std::vector<float>(256));
  SHOW("no points", cufftPlan1d(&other, 0, CUFFT_C2C, 1));
  SHOW("negative size", cufftPlan2d(&other, 4, -4, CUFFT_C2C));
  SHOW("no batch", cufftPlan1d(&other, 8, CUFFT_C2C, 0));
  SHOW("bad type", cufftPlan1d(&other, 8, cufftType(7), 1));
  SHOW("rank 4", cufftPlanMany(&other, 4, n, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, 1));
  SHOW("stride 0", cufftPlanMany(&other, 1, n, n, 0, 8, n, 1, 8, CUFFT_C2C, 1));
  OK(cufftCreate(&other));
  SHOW("not made", cufftExecC2C(other, data, data, CUFFT_FORWARD));
  SHOW("half of 12", cufftXtMakePlanMany(other, 1, &odd, nullptr, 1, 0, CUDA_C_16F, nullptr, 1, 0, CUDA_C_16F, 1, &size, CUDA_C_16F));
  OK(cufftCreate(&other));
  SHOW("mixed types", cufftXtMakePlanMany(other, 1, &odd, nullptr, 1, 0, CUDA_C_32F, nullptr, 1, 0, CUDA_C_64F, 1, &size, CUDA_C_32F));
  OK(cufftPlan1d(&plan, 8, CUFFT_C2C, 1) || cufftPlan1d(&other, 8, CUFFT_R2C, 1));
  SHOW("bad direction", cufftExecC2C(plan, data, data, 0));
  SHOW("other precision", cufftExecZ2Z(plan, (cufftDoubleComplex *)data, (cufftDoubleComplex *)data, CUFFT_FORWARD));
  SHOW("other kind", cufftExecR2C(plan, (float *)data, data + 16));
  SHOW("misaligned", cufftExecR2C(other, (float *)data + 1, data + 16));
  SHOW("null data", cufftExecC2C(plan, nullptr, data, CUFFT_FORWARD));
  OK(cufftDestroy(plan));
  SHOW("destroyed", cufftExecC2C(plan, data, data, CUFFT_FORWARD));
  SHOW("destroyed twice", cufftDestroy(plan));
  SHOW("null plan", cufftPlan1d(nullptr, 8, CUFFT_C2C, 1));
}

void no_padding() {
  float *image = upload(std::vector<float>(64));
  cufftHandle plan;
  OK(cufftPlan2d(&plan, 8, 8, CUFFT_R2C));
  cufftExecR2C(plan, image, (cufftComplex *)image);  // BUG: no-padding
}

void vast() {
  cufftHandle plan;
  OK(cufftPlan3d(&plan, 1 << 30, 1 << 10, 1 << 10, CUFFT_C2C));
  cufftExecC2C(plan, unset<cufftComplex>(8), unset<cufftComplex>(8), CUFFT_FORWARD);  // BUG: vast
}

void race() {
  auto data = (cufftComplex *)upload(std::vector<float>(16, 1));
  cufftHandle plan;
  OK(cufftPlan1d(&plan, 8, CUFFT_C2C, 1) || cufftSetStream(plan, new_stream()));
  cufftExecC2C(plan, data, data, CUFFT_FORWARD);  // BUG: race
  download(data, 8);
}

// Two streams, with one plan, or with two that have one work area.
void in_two_streams(int plans, int areas) {
  cufftHandle plan[2];
  size_t size;
  char *work = nullptr;
  for (int at : {0, 1}) {
    auto data = (cufftComplex *)upload(std::vector<float>(16, 1));
    if (at < plans) OK(cufftCreate(&plan[at]) || cufftSetAutoAllocation(plan[at], !areas) || cufftMakePlan1d(plan[at], 8, CUFFT_C2C, 1, &size));
    if (at < areas) work = unset<char>(size);
    if (areas) OK(cufftSetWorkArea(plan[at], work));
    OK(cufftSetStream(plan[at % plans], new_stream()));
    cufftExecC2C(plan[at % plans], data, data, CUFFT_FORWARD);  // BUG: work
  }
  for (int at = 0; at < plans; at++) OK(cufftDestroy(plan[at]));
}

void no_work_area() {
  auto data = (cufftComplex *)upload(std::vector<float>(16, 1));
  cufftHandle plan;
  size_t size;
  OK(cufftCreate(&plan) || cufftSetAutoAllocation(plan, 0) || cufftMakePlan1d(plan, 8, CUFFT_C2C, 1, &size));
  cufftExecC2C(plan, data, data, CUFFT_FORWARD);  // BUG: no-work-area
}

void twice_to_real(bool restores) {
  float *kept = upload(std::vector<float>(10, 1)), *spectrum = unset<float>(10), *signal = unset<float>(8);
  cufftHandle plan;
  OK(cufftPlan1d(&plan, 8, CUFFT_C2R, 1));
  for (int round : {0, 1}) {
    if (restores || !round) OK(cudaMemcpy(spectrum, kept, 40, cudaMemcpyDeviceToDevice));
    cufftExecC2R(plan, (cufftComplex *)spectrum, signal);  // BUG: spent-input
  }
}

int main(int argc, char **argv) {
  return run_mode(argc, argv, {{"right", right}, {"spread", spread}, {"errors", errors}, {"no-padding", no_padding}, {"vast", vast}, {"race", race},
                               {"one-plan", [] { in_two_streams(1, 0); }}, {"one-area", [] { in_two_streams(2, 1); }},
                               {"no-work-area", no_work_area}, {"spent-input", [] { twice_to_real(false); }},
                               {"own-work", [] { in_two_streams(2, 0), in_two_streams(2, 2), twice_to_real(true); }},
                               {"ignored-parts", [] { ignored_parts(2); }}, {"unset", [] { ignored_parts(3); }}});
}
