// The arithmetic that came after compute capability 8.0, up to 9.0.
#pragma once
#include "conversion.h"

inline void define_integer_pairs() {
  for (const string &name :
       each("(add.u16x2|add.s16x2|min.u16x2|max.u16x2|min.s16x2|max.s16x2|min.relu.s16x2|max.relu.s16x2)")) {
    Opcode op(name);
    define(name, {kind("two halves")}, Kinds(2, kind("register")), [=](In x) {
      auto at = [&](int shift) {
        i128 a = extend(x.a >> shift, 16, op.has("s16x2")), b = extend(x.b >> shift, 16, op.has("s16x2"));
        i128 result = op.has("add") ? a + b : op.has("min") ? std::min(a, b) : std::max(a, b);
        return op.has("relu") && result < 0 ? 0 : result;
      };
      return Wants(at(0), at(16));
    });
  }
  SAME_TYPE("min.relu.s32", 2, std::max<i128>(std::min(x.a, x.b), 0))
  SAME_TYPE("max.relu.s32", 2, std::max<i128>(std::max(x.a, x.b), 0))
}

inline void define_extremes_by_size() {
  for (bool least : {true, false}) {
    for (const char *rest : {"(|.ftz)(|.NaN).xorsign.abs.(f32|f16|f16x2)", "(|.NaN).xorsign.abs." BFLOATS}) {
      define_elementwise((least ? "min" : "max") + string(rest), 2, [=](Rules r, Real a, Real b, Real) -> Want {
        if (r.keeps_nan && (std::isnan(a) || std::isnan(b))) return r.format.canonical_nan();
        Real size = least ? fminl(fabsl(a), fabsl(b)) : fmaxl(fabsl(a), fabsl(b));
        return r.write(std::signbit(a) != std::signbit(b) ? -size : size);
      });
    }
  }
}

// An 8-bit float, as the nearest of all its finite values. E4M3 uses its top exponent for numbers too.
struct ByteFloat {
  bool is_e4m3;

  Real value(u64 bits) const {
    if (!is_e4m3) return Format{5, 2}.value(bits);
    return (bits & 0x7f) == 0x7f ? NAN : Format{5, 3}.value((bits & 0x80) << 1 | (bits & 0x7f)) * 256;
  }

  u64 round(Real x, bool relu) const {
    if (std::isnan(x)) return 0x7f;
    if (relu && std::signbit(x)) return 0;
    u64 bits = 0;
    for (; std::isfinite(value(bits + 1)); bits++) {
      Real middle = (value(bits) + value(bits + 1)) / 2;
      if (fabsl(x) < middle || (fabsl(x) == middle && bits % 2 == 0)) break;
    }
    return bits | std::signbit(x) << 7;
  }
};

inline void define_byte_floats() {
  for (const string &name : each("cvt.rn.satfinite(|.relu).(e4m3x2|e5m2x2).(f32|f16x2)")) {
    Opcode op(name);
    Kind from = op.type();
    define(name, {kind("b16")}, Kinds(from->packed ? 1 : 2, from), [=](In x) {
      auto byte = [&](u64 bits) {
        return ByteFloat{op.has("e4m3x2")}.round(from->format->value(bits), op.has("relu"));
      };
      return from->packed ? byte(x.a >> 16) << 8 | byte(x.a & 0xffff) : byte(x.a) << 8 | byte(x.b);
    }).sample = 1024;
  }
  for (const string &name : each("cvt.rn(|.relu).f16x2.(e4m3x2|e5m2x2)")) {
    Opcode op(name);
    FloatRules result(op, binary16);
    ByteFloat from{op.has("e4m3x2")};
    static Operand in_register = *kind("b16");
    in_register.literal_domain = 0;
    define(name, {kind("f16x2")}, {&in_register},
           [=](In x) { return Wants(result.write(from.value(x.a & 0xff)), result.write(from.value(x.a >> 8))); });
  }
}

inline void define_hopper() {
  define_integer_pairs();
  define_extremes_by_size();
  define_byte_floats();
  define_rounded("add(|.rn)." BFLOATS, 2, [](Real a, Real b, Real) { return a + b; });
  define_rounded("sub(|.rn)." BFLOATS, 2, [](Real a, Real b, Real) { return a - b; });
  define_rounded("mul(|.rn)." BFLOATS, 2, [](Real a, Real b, Real) { return a * b; });
  define_elementwise("ex2.approx.ftz." BFLOATS, 1,
                     [](Rules r, Real a, Real, Real) { return approximately(r, a, exp2l(a), exp2l(a) * 0x1p-7L); });
  define_elementwise("tanh.approx." BFLOATS, 1,
                     [](Rules r, Real a, Real, Real) { return approximately(r, a, tanhl(a), 0x1p-8L); });
  for (const char *pattern :
       {"cvt" ROUNDED ".(bf16.f64|bf16.f16|f16.bf16|bf16.f32)", "cvt.f64.bf16", "cvt(.rni|.rzi|.rmi|.rpi).bf16.bf16"}) {
    define_float_to_float(pattern);
  }
  for (const string &name : each("(u|s)(16|32|64)")) {
    define("cvt.rn.bf16." + name, {kind("bf16")}, {kind(name)}, [](In x) { return bfloat16.round(x.a); });
  }
  for (const string &name : each("cvt(.rn|.rz)(|.relu).tf32.f32")) {
    static const Format tf32{8, 10};
    FloatRules result(name, tf32);
    define(name, {kind("b32")}, {kind("f32")}, [=](In x) {
      Want bits = result.write(binary32.value(x.a));
      return binary32.is_nan(x.a) ? binary32.any_nan() : Want::either(bits.low << 13, bits.other_low << 13);
    });
  }
  for (const string &name : each("setp.(lt|geu).bf16")) {
    define(name, {kind("pred")}, Kinds(2, kind("bf16")),
           [=](In x) { return (bfloat16.value(x.a) < bfloat16.value(x.b)) == Opcode(name).has("lt"); });
  }
}
