// Compares functions that treat each element by itself with the host's arithmetic.
#pragma once
#include <functional>
#include <map>
#include <optional>

#include "numbers.h"

// `--thorough` tries every width of each function with many more inputs, and prints the largest errors.
inline bool thorough;

// No value means that the specification leaves the result open.
using Wanted = std::optional<Real>;
#define HOST(...) [=]([[maybe_unused]] Real x, [[maybe_unused]] Real y, [[maybe_unused]] Real z) -> Wanted { return __VA_ARGS__; }
#define WHERE(truth, ...) ((truth) ? Wanted(__VA_ARGS__) : std::nullopt)

struct Case {
  // Of x, y and z. `@` stands for the width's suffix, and X and R for the types of x and of the result.
  std::string expression;
  Type result;
  std::vector<Type> operands;
  std::function<Wanted(Real, Real, Real)> host;
  // 0 asks for the correctly rounded value.
  Real ulps = 0;
};

inline std::string replaced(std::string text, const std::string &from, const std::string &to) {
  for (size_t at = 0; (at = text.find(from, at)) != text.npos; at += to.size()) text.replace(at, from.size(), to);
  return text;
}

inline std::string kernel_source(const Case &test, int width, const std::string &name) {
  std::string parameters = "global " + test.result.name + " *out", body;
  for (size_t i = 0; i < test.operands.size(); i++) {
    std::string x(1, "xyz"[i]), type = test.operands[i].name;
    parameters += ", global " + type + " *" + x + "s";
    body += type + "@ " + x + " = " + (width == 1 ? x + "s[i]; " : "vload@(i, " + x + "s); ");
  }
  body += "typedef " + test.operands[0].name + "@ X; typedef " + test.result.name + "@ R; R r = " + test.expression;
  body += width == 1 ? "; out[i] = r;" : "; vstore@(r, i, out);";
  return replaced("kernel void " + name + "(" + parameters + ") { size_t i = get_global_id(0); " + body + " }\n", "@",
                  width == 1 ? "" : std::to_string(width));
}

// Every pair of edge values, then seeded random ones. The count divides by every width.
inline const std::vector<std::vector<Real>> &inputs(const std::vector<Type> &operands) {
  static std::map<std::string, std::vector<std::vector<Real>>> made;
  std::string key;
  for (const Type &type : operands) key += type.name + " ";
  auto &columns = made[key];
  if (!columns.empty()) return columns;
  size_t first = operands[0].edges().size(), pairs = first * (operands.size() > 1 ? operands[1].edges().size() : 1);
  columns.assign(3, std::vector<Real>((pairs / 48 + (thorough ? 2000 : 32)) * 48));
  for (size_t n = 0; n < operands.size(); n++) {
    std::vector<Real> edges = operands[n].edges();
    for (size_t i = 0; i < columns[n].size(); i++) {
      size_t edge = n == 0 ? i : n == 1 ? i / first : random_bits();
      columns[n][i] = i < pairs ? edges[edge % edges.size()] : operands[n].random();
    }
  }
  return columns;
}

// Infinite if the value is of the wrong kind. An overflow counts as the next power of two.
inline Real error_in_ulps(const Type &type, Real got, Real exact, bool exactly) {
  if (!type.digits) return got == exact ? 0 : INFINITY;
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) && std::isnan(got) ? 0 : INFINITY;
  if (std::signbit(got) != std::signbit(exact)) return INFINITY;
  if (got == type.rounded(exact)) return 0;
  if (exactly || exact == 0 || std::isinf(exact)) return INFINITY;
  return fabsl((std::isinf(got) ? ldexpl(copysignl(2, got), type.bias()) : got) - exact) / type.ulp(exact);
}

inline void run_cases(const std::vector<Case> &cases) {
  static const std::vector<int> WIDTHS = {1, 2, 3, 4, 8, 16};
  static size_t turn;
  auto widths = [&](size_t n) { return thorough ? WIDTHS : std::vector<int>{1, WIDTHS[1 + (n + turn) % 5]}; };
  auto name = [](size_t n, int width) { return "case" + std::to_string(n) + "_" + std::to_string(width); };
  std::string source = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n";
  for (size_t n = 0; n < cases.size(); n++)
    for (int width : widths(n)) source += kernel_source(cases[n], width, name(n, width));
  cl_program program = build(source);
  for (size_t n = 0; n < cases.size(); n++) {
    const Case &test = cases[n];
    const auto &in = inputs(test.operands);
    size_t count = in[0].size(), arity = test.operands.size();
    auto packed = [&](size_t i) { return i < arity ? test.operands[i].pack(in[i]) : Bytes(1); };
    Memory x(packed(0)), y(packed(1)), z(packed(2));
    std::vector<Wanted> wanted;
    for (size_t i = 0; i < count; i++) wanted.push_back(test.host(in[0][i], in[1][i], in[2][i]));
    Real worst = 0;
    for (int width : widths(n)) {
      Memory out(count * test.result.bits / 8);
      std::vector<Argument> arguments = {out, x, y, z};
      arguments.erase(arguments.begin() + 1 + arity, arguments.end());
      launch(program, name(n, width), arguments, {count / width});
      Bytes bytes = out.read<unsigned char>();
      for (size_t i = 0, wrong = 0; i < count && wrong < 2; i++) {
        if (!wanted[i]) continue;
        Real got = test.result.unpack(bytes, i), error = error_in_ulps(test.result, got, *wanted[i], test.ulps == 0);
        worst = fmaxl(worst, error);
        wrong += !EXPECT(error <= test.ulps, "%s of %s x%d at (%.21Lg, %.21Lg, %.21Lg) is %.21Lg, not %.21Lg (%.3Lg ulp)",
                         test.expression.c_str(), test.operands[0].name.c_str(), width, in[0][i], in[1][i], in[2][i],
                         got, *wanted[i], error);
      }
    }
    if (thorough && test.ulps > 0)
      printf("%s %s: %.2Lf of %Lg ulp\n", test.result.name.c_str(), test.expression.c_str(), worst, test.ulps);
  }
  turn++;
  clReleaseProgram(program);
}
