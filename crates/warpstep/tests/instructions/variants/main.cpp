// Runs every variant of a family of PTX instructions and compares the results with a host reference.
//
//   variants [--print | --ptx] FAMILY [PREFIX]
//
// PREFIX keeps the variants whose text starts with it. --print lists every input and result, to
// record what a GPU gives. --ptx prints the kernels instead of running them.
//
// The kernels are written at run time, since nvcc would take many minutes over as many inline ones.
#include "driver.h"
#include "choices.h"
#include "collective.h"
#include "hopper.h"
#include "kernel.h"
#include "memory.h"
#include "video.h"

namespace {

const std::map<string, void (*)()> families{{"integer", define_integer},       {"floating", define_floating},
                                            {"comparison", define_comparison}, {"conversion", define_conversion},
                                            {"memory", define_memory},         {"collective", define_collective},
                                            {"video", define_video},           {"choices", define_choices},
                                            {"hopper", define_hopper}};

// Input rows, which variants with the same kinds of source share.
struct Rows {
  std::vector<Row> host;
  CUdeviceptr device = 0;
};

Rows &rows_for(const Variant &variant) {
  static std::map<std::pair<Kinds, size_t>, Rows> cache;
  Rows &rows = cache[{variant.sources, variant.sample}];
  if (rows.host.empty()) rows.host = make_rows(variant.sources, variant.sample);
  return rows;
}

class Trial {
 public:
  Trial(const Variant &variant, size_t number)
      : variant(variant), rows(rows_for(variant)), name("v" + std::to_string(number)) {
    Random random{number};
    forms = make_forms(variant, random);
    uniform_row = random.below(rows.host.size() - form_rows / 32);
  }

  void write(string &ptx) const { KernelWriter(ptx, name, variant, forms, uniform_row); }

  // Returns whether every result was right.
  bool run(CUmodule module, bool prints) const {
    std::vector<u64> results = launch(module);
    for (size_t index = forms.size(); index-- > 0;) {
      size_t count = index + 1 == forms.size() ? rows.host.size() : form_rows;
      for (size_t first = 0; first < count; first += 32) {
        const u64 *got = &results[(index * form_rows + first) * variant.results.size()];
        if (!check_warp(forms[index], first, got, prints)) return false;
      }
    }
    return true;
  }

 private:
  const Variant &variant;
  Rows &rows;
  string name;
  std::vector<Form> forms;
  size_t uniform_row;

  std::vector<u64> launch(CUmodule module) const {
    activity = variant.text.c_str();
    if (!rows.device) {
      DRIVER(cuMemAlloc, &rows.device, rows.host.size() * sizeof(Row));
      DRIVER(cuMemcpyHtoD, rows.device, rows.host.data(), rows.host.size() * sizeof(Row));
    }
    std::vector<u64> results(((forms.size() - 1) * form_rows + rows.host.size()) * variant.results.size());
    CUdeviceptr out;
    CUfunction kernel;
    void *arguments[] = {&rows.device, &out, (void *)image().data()};
    DRIVER(cuMemAlloc, &out, 8 * results.size());
    DRIVER(cuModuleGetFunction, &kernel, module, name.c_str());
    DRIVER(cuLaunchKernel, kernel, rows.host.size() / 32, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr);
    DRIVER(cuMemcpyDtoH, results.data(), out, 8 * results.size());
    DRIVER(cuMemFree, out);
    return results;
  }

  i128 source(const Form &form, size_t row, size_t i) const {
    if (i >= variant.sources.size()) return 0;
    u64 bits = rows.host[form.feed[i] == Feed::own_row ? row : uniform_row + row / 32][i];
    if (form.feed[i] == Feed::literal) bits = form.literal[i];
    if (form.feed[i] == Feed::rising) bits += row % 32;
    if (form.feed[i] == Feed::falling) bits -= 3 * (row % 32);
    return extend(bits, variant.sources[i]->bits, variant.sources[i]->is_signed);
  }

  Wants expected(const Form &form, size_t row, In x) const {
    if (form.running() >> x.lane & 1) return variant.reference(x);
    Wants wants;
    for (size_t i = 0, field = 0; i < variant.results.size(); i++) {
      Kind kind = variant.results[i];
      u64 old = i == 0 && form.in_place >= 0 ? u64(source(form, row, form.in_place)) : form.old_value();
      for (int shift = 0; shift < kind->bits; shift += kind->field_bits()) wants.field[field++] = old >> shift;
    }
    if (variant.skipped) variant.skipped(x, wants);
    return wants;
  }

  bool check_warp(const Form &form, size_t first, const u64 *got, bool prints) const {
    Inputs warp[32];
    for (int lane = 0; lane < 32; lane++) {
      size_t row = first + lane;
      warp[lane] = {source(form, row, 0),
                    source(form, row, 1),
                    source(form, row, 2),
                    source(form, row, 3),
                    lane,
                    form.members(lane),
                    warp};
    }
    for (In x : warp) {
      Wants wants = expected(form, first + x.lane, x);
      const Want *field = wants.field;
      for (size_t i = 0; i < variant.results.size(); i++, got++) {
        Kind kind = variant.results[i];
        for (int bits = kind->field_bits(), shift = 0; shift < kind->bits; shift += bits) {
          Want want = field++->cut_to(bits);
          u64 value = *got >> shift & ones(bits);
          if (prints || !want.allows(value)) report(form, first + x.lane, i, shift, value, want);
          if (!prints && !want.allows(value)) return false;
        }
      }
    }
    return true;
  }

  void report(const Form &form, size_t row, int result, int shift, u64 got, Want want) const {
    printf("%s %s (%s, lane %zu):", name.c_str(), variant.text.c_str(), form.name.c_str(), row % 32);
    for (size_t i = 0; i < variant.sources.size(); i++) {
      printf(" $%c=%llx", "abcz"[i], u64(source(form, row, i)) & ones(variant.sources[i]->bits));
    }
    printf(" gives $%c%s=%llx", "defg"[result], shift ? ".high" : "", got);
    auto range = [](u64 low, u64 high) { return low == high ? hex(low) : hex(low) + ".." + hex(high); };
    string first = range(want.low, want.high), second = range(want.other_low, want.other_high);
    if (!want.allows(got)) printf(", wanted %s", (first == second ? first : first + " or " + second).c_str());
    puts("");
  }
};

void start_device() {
  CUdevice device;
  CUcontext context;
  DRIVER(cuInit, 0);
  DRIVER(cuDeviceGet, &device, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, device);
  DRIVER(cuCtxSetCurrent, context);
}

}  // namespace

int main(int argc, char **argv) {
  std::deque<string> arguments(argv + 1, argv + argc);
  string option;
  if (!arguments.empty() && (arguments[0] == "--print" || arguments[0] == "--ptx")) {
    option = arguments[0];
    arguments.pop_front();
  }
  if (arguments.empty() || arguments.size() > 2 || !families.count(arguments[0])) {
    fprintf(stderr, "usage: variants [--print | --ptx] FAMILY [PREFIX]\nfamilies:");
    for (const auto &family : families) fprintf(stderr, " %s", family.first.c_str());
    fprintf(stderr, "\n");
    return 2;
  }
  families.at(arguments[0])();
  std::deque<Trial> trials;
  for (size_t i = 0; i < table.size(); i++) {
    if (arguments.size() == 1 || table[i].text.rfind(arguments[1], 0) == 0) trials.emplace_back(table[i], i);
  }
  string target = arguments[0] == "hopper" ? "sm_90" : "sm_80";
  string ptx = ".version 8.8\n.target " + target + "\n.address_size 64\n" + module_variables();
  for (const Trial &trial : trials) trial.write(ptx);
  if (option == "--ptx") return fputs(ptx.c_str(), stdout) < 0;

  start_device();
  CUmodule module;
  DRIVER(cuModuleLoadData, &module, ptx.c_str());
  size_t wrong = 0;
  for (const Trial &trial : trials) wrong += !trial.run(module, option == "--print");
  if (option.empty()) printf("%zu variants, %zu wrong\n", trials.size(), wrong);
  return wrong || trials.empty();
}
