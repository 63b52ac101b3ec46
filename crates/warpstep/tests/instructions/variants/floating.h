// Floating-point arithmetic in every format, exact and approximate.
#pragma once
#include "variant.h"

#define ROUNDED "(.rn|.rz|.rm|.rp)"
#define HALVES "(f16|f16x2)"
#define BFLOATS "(bf16|bf16x2)"

// An instruction's modifiers, applied to values of one format.
struct FloatRules {
  const Format &format;
  Rounding rounding;
  bool ftz, sat, relu, finite, keeps_nan;

  FloatRules(const Opcode &op, const Format &format)
      : format(format),
        rounding(op.rounding()),
        ftz(op.has("ftz")),
        sat(op.has("sat")),
        relu(op.has("relu")),
        finite(op.has("satfinite")),
        keeps_nan(op.has("NaN")) {}

  Real read(u64 bits) const { return format.value(format.flush(bits, ftz)); }

  Want write(Real exact) const {
    if (std::isnan(exact)) return sat ? Want(0) : relu ? Want(format.canonical_nan()) : format.any_nan();
    if (sat && !(exact > 0 && exact < 1)) return exact > 0 ? format.one() : 0;
    u64 bits = format.round(exact, rounding), flushed = format.flush(bits, ftz);
    // Whether -0 is "negative" for .relu is open.
    if (relu && std::signbit(exact)) return Want::either(0, flushed == format.sign() ? flushed : 0);
    if (finite && format.magnitude(bits) == format.infinity()) return bits - 1;
    // So is whether .ftz flushes a result that only rounding lifts to the least normal number.
    if (ftz && format.magnitude(bits) == format.least_normal() && fabsl(exact) < fabsl(format.value(bits))) {
      return Want::either(bits, bits & format.sign());
    }
    return flushed;
  }
};
using Rules = const FloatRules &;

// Defines each spelling of `pattern`; `element` gives the result for one set of source values.
inline void define_elementwise(const string &pattern, int arity, std::function<Want(Rules, Real, Real, Real)> element,
                               size_t sample = 0) {
  for (const string &name : each(pattern)) {
    Opcode op(name);
    Kind t = op.type();
    FloatRules rules(op, *t->format);
    define(name, {t}, Kinds(arity, t), [=](In x) {
      auto at = [&](int shift) {
        auto source = [&](i128 bits, int index) {
          return index < arity ? rules.read(bits >> shift & ones(t->field_bits())) : 0;
        };
        return element(rules, source(x.a, 0), source(x.b, 1), source(x.c, 2));
      };
      return t->packed ? Wants(at(0), at(16)) : Wants(at(0));
    }).sample = sample;
  }
}

inline void define_rounded(const string &pattern, int arity, Real (*operation)(Real, Real, Real), size_t sample = 0) {
  define_elementwise(
      pattern, arity, [=](Rules r, Real a, Real b, Real c) { return r.write(exactly(r.rounding, operation, a, b, c)); },
      sample);
}

inline void define_exact_floats() {
  const std::pair<string, Real (*)(Real, Real, Real)> basics[] = {{"add", [](Real a, Real b, Real) { return a + b; }},
                                                                  {"sub", [](Real a, Real b, Real) { return a - b; }},
                                                                  {"mul", [](Real a, Real b, Real) { return a * b; }}};
  for (const auto &[name, operation] : basics) {
    for (const char *rest :
         {"(|.rn|.rz|.rm|.rp)(.f32|.ftz.f32|.sat.f32|.ftz.sat.f32|.f64)", "(|.rn)(|.ftz)(|.sat)." HALVES}) {
      define_rounded(name + rest, 2, operation);
    }
  }
  define_rounded("fma" ROUNDED "(.f32|.ftz.f32|.f64)", 3, fmal);
  define_rounded("fma.rn.(f16|bf16)", 3, fmal);
  for (const char *pattern :
       {"fma" ROUNDED "(|.ftz).sat.f32", "mad" ROUNDED "(.f32|.ftz.f32|.sat.f32|.ftz.sat.f32|.f64)",
        "fma.rn(.ftz|.sat|.relu|.ftz.sat|.ftz.relu)." HALVES, "fma.rn.(f16x2|bf16x2)", "fma.rn.relu." BFLOATS}) {
    define_rounded(pattern, 3, fmal, 2048);
  }
  const string full = "(.f32|.ftz.f32|.f64)";
  define_rounded("div" ROUNDED + full, 2, [](Real a, Real b, Real) { return a / b; });
  define_rounded("rcp" ROUNDED + full, 1, [](Real a, Real, Real) { return 1 / a; });
  define_rounded("sqrt" ROUNDED + full, 1, [](Real a, Real, Real) { return sqrtl(a); });

  const string every = "(.f32|.ftz.f32|.f16|.ftz.f16|.f16x2|.ftz.f16x2|.bf16|.bf16x2|.f64)";
  define_elementwise("abs" + every, 1, [](Rules r, Real a, Real, Real) { return r.write(fabsl(a)); });
  define_elementwise("neg" + every, 1, [](Rules r, Real a, Real, Real) { return r.write(-a); });
  for (bool least : {true, false}) {
    for (const char *rest : {"(|.ftz)(|.NaN).(f32|f16|f16x2)", "(|.NaN)." BFLOATS, ".f64"}) {
      define_elementwise((least ? "min" : "max") + string(rest), 2, [=](Rules r, Real a, Real b, Real) -> Want {
        if (std::isnan(a) || std::isnan(b))
          return r.keeps_nan ? Want(r.format.canonical_nan()) : r.write(std::isnan(a) ? b : a);
        bool a_is_less = a == b ? std::signbit(a) : a < b;
        return r.write(a_is_less == least ? a : b);
      });
    }
  }
  SAME_TYPE("copysign.(f32|f64)", 2, (x.a & t->format->sign()) | t->format->magnitude(x.b))
  for (const string &name : each("testp.(finite|infinite|number|notanumber|normal|subnormal).(f32|f64)")) {
    Opcode op(name);
    const Format &f = *op.type()->format;
    define(name, {kind("pred")}, {op.type()}, [=](In x) {
      u64 size = f.magnitude(x.a);
      if (size > f.infinity()) return op.has("notanumber");
      if (op.has("number")) return true;
      if (size == f.infinity()) return op.has("infinite");
      // Zero counts as normal.
      return op.has("finite") || op.has(size && size < f.least_normal() ? "subnormal" : "normal");
    });
  }
}

// Zeros and infinities have exact results; the rest are within the documented error.
inline Want approximately(Rules r, Real a, Real exact, Real error) {
  return a == 0 || !std::isfinite(a) ? r.write(exact) : r.format.within_error(exact, error, r.ftz);
}

inline void define_approximate_floats() {
  auto unary = [](const string &pattern, std::function<Want(Rules, Real)> element) {
    define_elementwise(pattern, 1, [=](Rules r, Real a, Real, Real) { return element(r, a); });
  };
  auto relative = [&](const string &pattern, Real (*function)(Real), Real power) {
    unary(pattern,
          [=](Rules r, Real a) { return approximately(r, a, function(a), fabsl(function(a)) * exp2l(power)); });
  };
  auto rsqrt = [](Real a) { return 1 / sqrtl(a); };
  define_elementwise("div.full(|.ftz).f32", 2,
                     [](Rules r, Real a, Real b, Real) { return r.format.within_ulps(a / b, 2, r.ftz); });
  define_elementwise("div.approx(|.ftz).f32", 2, [](Rules r, Real a, Real b, Real) {
    if (b != 0 && fabsl(b) < 0x1p-126L) return Want::anything();
    return r.format.within_ulps(fabsl(b) > 0x1p126L ? a * copysignl(0, b) : a / b, 2, r.ftz);
  });
  unary("rcp.approx(|.ftz).f32", [](Rules r, Real a) { return r.format.within_ulps(1 / a, 1, r.ftz); });
  relative("sqrt.approx(|.ftz).f32", sqrtl, -23);
  relative("rsqrt.approx(|.ftz).f32", rsqrt, -22.9);
  // PTX gives no bound here, but CUDA's rsqrt, which is good to 1 ulp, compiles to it.
  unary("rsqrt.approx.f64", [=](Rules r, Real a) { return r.format.within_ulps(rsqrt(a), 1, false); });
  for (bool sine : {true, false}) {
    unary(string(sine ? "sin" : "cos") + ".approx(|.ftz).f32", [=](Rules r, Real a) {
      if (std::isfinite(a) && fabsl(a) > 100 * M_PI) return Want::anything();
      return approximately(r, a, sine ? sinl(a) : cosl(a), exp2l(fabsl(a) <= 2 * M_PI ? -20.5 : -14.7));
    });
  }
  unary("lg2.approx(|.ftz).f32", [](Rules r, Real a) {
    return approximately(r, a, log2l(a), 0x1p-22L * (a > 0.5 && a < 2 ? 1 : fabsl(log2l(a))));
  });
  unary("ex2.approx(|.ftz).f32", [](Rules r, Real a) { return r.format.within_ulps(exp2l(a), a == 0 ? 0 : 2, r.ftz); });
  relative("ex2.approx." HALVES, exp2l, -9.9);
  relative("tanh.approx.f32", tanhl, -11);
  unary("tanh.approx." HALVES, [](Rules r, Real a) { return approximately(r, a, tanhl(a), exp2l(-10.987)); });
  // These work on the upper word alone. They have no stated bound: allow its last bit to be off.
  for (bool root : {false, true}) {
    define(
        root ? "rsqrt.approx.ftz.f64" : "rcp.approx.ftz.f64", {kind("two words")}, {kind("f64")}, [=](In x) -> Wants {
          const Format upper{11, 20};
          // A NaN whose payload lies in the lower word looks like an infinity from there.
          if (binary64.is_nan(x.a) && !upper.is_nan(x.a >> 32)) return {0, Want::anything()};
          Real a = upper.value(upper.flush(x.a >> 32, true));
          return {0, std::isnan(a) ? Want(upper.canonical_nan()) : upper.within_ulps(root ? rsqrt(a) : 1 / a, 1, true)};
        });
  }
}

inline void define_floating() {
  define_exact_floats();
  define_approximate_floats();
}
