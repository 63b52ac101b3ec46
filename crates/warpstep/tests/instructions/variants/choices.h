// Results that the specification leaves open, as docs/instructions.md promises them.
#pragma once
#include "floating.h"
#include "integer.h"

inline void define_choices() {
  SAME_TYPE("div." INTEGERS, 2, x.b ? x.a / x.b : -1)
  SAME_TYPE("rem." INTEGERS, 2, x.b ? x.a % x.b : -1)
  // Between a subtraction and an addition the flag means "no borrow", as nvcc's 128-bit division assumes.
  Kind u32 = kind("u32");
  Variant &after_sub = define("addc.u32 $d, 0, 0", {u32}, {u32, u32}, [](In x) { return x.a >= x.b; });
  after_sub.before = "sub.cc.u32 %w, $a, $b";
  Variant &after_add = define("subc.u32 $d, 1, 0", {u32}, {u32, u32}, [](In x) { return (x.a + x.b) >> 32; });
  after_add.before = "add.cc.u32 %w, $a, $b";
  Kind f32 = kind("f32");
  Variant &unfused = define("add.f32 $d, %product, $c", {f32}, {f32, f32, f32}, [](In x) {
    Real product = binary32.value(binary32.round(binary32.value(x.a) * binary32.value(x.b)));
    return binary32.round(float(product) + float(binary32.value(x.c)));
  });
  unfused.before = ".reg .f32 %product; mul.f32 %product, $a, $b";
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
