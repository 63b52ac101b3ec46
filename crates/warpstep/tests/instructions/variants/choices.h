// Results that the specification leaves open, as docs/instructions.md promises them.
#pragma once
#include "floating.h"
#include "integer.h"

inline void define_choices() {
  SAME_TYPE("div." INTEGERS, 2, x.b ? x.a / x.b : -1)
  SAME_TYPE("rem." INTEGERS, 2, x.b ? x.a % x.b : -1)
  const std::pair<string, Real (*)(Real, Real)> operations[] = {
      {"add.(f32|rz.f32|f16|f16x2)", [](Real a, Real b) { return a + b; }},
      {"mul.(f32|ftz.f32|f16|f16x2)", [](Real a, Real b) { return a * b; }},
      {"div.rn.f32", [](Real a, Real b) { return a / b; }}};
  for (const auto &operation : operations) {
    define_elementwise(operation.first, 2, [=](Rules r, Real a, Real b, Real) {
      return std::isnan(operation.second(a, b)) ? Want(r.format.canonical_nan()) : Want::anything();
    });
  }
}
