// The scalar and SIMD video instructions. Each opcode is tried with seeded selectors.
#pragma once
#include "comparison.h"

#define SIGNS ".(u32|s32)"

// A byte, half-word or whole word of a register.
struct Part {
  string selector;
  int bits = selector.empty() ? 32 : selector[1] == 'b' ? 8 : 16;
  int shift = selector.empty() ? 0 : bits * (selector[2] - '0');

  i128 read(i128 word, bool is_signed) const { return extend(word >> shift, bits, is_signed); }
  i128 merge(i128 value, i128 into) const { return (into & ~(ones(bits) << shift)) | (value & ones(bits)) << shift; }
};

inline Part draw_part(Random &random, bool may_be_whole = true) {
  return {may_be_whole && random.below(2) ? "" : random.pick(each("(.b0|.b1|.b2|.b3|.h0|.h1)"))};
}

// What the scalar and SIMD forms share: types, the first operation, and saturation.
struct VideoRules {
  bool result_signed, a_signed, b_signed, sat;
  std::function<i128(i128, i128)> operation;

  VideoRules(const Opcode &op) : sat(op.has("sat")) {
    string name = op.words[0].substr(0, op.words[0].find_first_of("24"));
    bool compares = name == "vset", wraps = op.has("wrap");
    result_signed = !compares && op.words[1] == "s32";
    a_signed = op.words[2 - compares] == "s32";
    b_signed = op.words[3 - compares] == "s32";
    auto count = [=](i128 b) -> int { return wraps ? b & 31 : std::min<i128>(b, 32); };
    if (compares) operation = Comparison(op.words[3]);
    if (name == "vadd") operation = std::plus<i128>();
    if (name == "vsub") operation = std::minus<i128>();
    if (name == "vmad") operation = std::multiplies<i128>();
    if (name == "vabsdiff") operation = [](i128 a, i128 b) { return a < b ? b - a : a - b; };
    if (name == "vmin") operation = [](i128 a, i128 b) { return std::min(a, b); };
    if (name == "vmax") operation = [](i128 a, i128 b) { return std::max(a, b); };
    if (name == "vavrg") operation = [](i128 a, i128 b) { return (a + b + (a + b >= 0)) >> 1; };
    if (name == "vshl") operation = [=](i128 a, i128 b) { return a * (i128(1) << count(b)); };
    if (name == "vshr") operation = [=](i128 a, i128 b) { return a >> count(b); };
  }

  i128 limit(i128 value, int bits) const { return sat ? saturate(value, bits, result_signed) : value; }
};

inline void define_video_variant(const string &text, int arity, Reference reference) {
  define(text, {kind("register")}, Kinds(arity, kind("register")), reference).sample = 384;
}

inline void define_scalar_video(const string &name, const string &second, Random &random) {
  VideoRules rules(name);
  bool merges = second == "merge", orders = second == ".min" || second == ".max";
  Part a = draw_part(random), b = draw_part(random), d = merges ? draw_part(random, false) : Part{};
  string text = name + (merges ? "" : second) + " $d" + d.selector + ", $a" + a.selector + ", $b" + b.selector;
  define_video_variant(second.empty() ? text : text + ", $c", second.empty() ? 2 : 3, [=](In x) -> Want {
    i128 value = rules.operation(a.read(x.a, rules.a_signed), b.read(x.b, rules.b_signed));
    // The specification passes this value on in 34 bits, then in 33, and is silent on overflow.
    if (rules.sat && value != extend(value, 34, true)) return Want::anything();
    value = rules.limit(value, d.bits);
    if (orders && value != extend(value, 33, true)) return Want::anything();
    i128 c = extend(x.c, 32, rules.result_signed);
    if (orders) return second == ".min" ? std::min(value, c) : std::max(value, c);
    return second == ".add" ? value + c : d.merge(value, c);
  });
}

// `negated` holds the letters of the sources that have a minus sign.
inline void define_vmad(const string &name, const string &negated, Random &random) {
  Opcode op(name);
  VideoRules rules(op);
  Part a = draw_part(random), b = draw_part(random);
  auto source = [&](char letter) {
    return (negated.find(letter) == string::npos ? ", $" : ", -$") + string(1, letter);
  };
  bool minus_product = negated == "a" || negated == "b", minus_c = negated == "c", plus_one = op.has("po");
  bool signed_product = rules.a_signed || rules.b_signed || minus_product;
  int scale = op.has("shr7") ? 7 : op.has("shr15") ? 15 : 0;
  define_video_variant(name + " $d" + source('a') + a.selector + source('b') + b.selector + source('c'), 3,
                       [=](In x) -> Want {
                         // In (u32 * u32) - c, the prose calls c unsigned and the pseudocode signed.
                         if (minus_c && !signed_product && x.c >> 31 && (scale || rules.sat)) return Want::anything();
                         i128 product = rules.operation(a.read(x.a, rules.a_signed), b.read(x.b, rules.b_signed));
                         i128 c = extend(x.c, 32, signed_product);
                         i128 sum = ((minus_product ? -product : product) + (minus_c ? -c : c) + plus_one) >> scale;
                         return rules.sat ? saturate(sum, 32, signed_product || minus_c) : sum;
                       });
}

inline void define_simd_video(const string &name, bool selects, Random &random) {
  Opcode op(name);
  VideoRules rules(op);
  int count = op.words[0].back() - '0', bits = 32 / count, mask = selects ? 1 + random.below(ones(count)) : ones(count);
  bool accumulates = op.has("add");
  std::array<int, 4> from_a, from_b;
  string d = count == 2 ? ".h" : ".b", a = d, b = d;
  for (int i = count - 1; i >= 0; i--) {
    a += '0' + (from_a[i] = selects ? random.below(2 * count) : i);
    b += '0' + (from_b[i] = selects ? random.below(2 * count) : count + i);
    if (mask >> i & 1) d += '0' + i;
  }
  define_video_variant(name + (selects ? " $d" + d + ", $a" + a + ", $b" + b + ", $c" : ""), 3, [=](In x) {
    i128 both = x.b << 32 | x.a, result = x.c;
    for (int i = 0; i < count; i++) {
      if (!(mask >> i & 1)) continue;
      i128 value = rules.limit(rules.operation(extend(both >> bits * from_a[i], bits, rules.a_signed),
                                               extend(both >> bits * from_b[i], bits, rules.b_signed)),
                               bits);
      result = accumulates ? result + value : Part{"", bits, bits * i}.merge(value, result);
    }
    return result;
  });
}

inline void define_video() {
  Random random{5};
  for (const char *pattern :
       {"v(add|sub|absdiff|min|max)" SIGNS SIGNS SIGNS "(|.sat)", "v(shl|shr)" SIGNS SIGNS ".u32(|.sat).(clamp|wrap)",
        "vset" SIGNS SIGNS ".(eq|ne|lt|le|gt|ge)"}) {
    for (const string &name : each(pattern)) {
      for (const string &second : each("(|.add|.min|.max|merge)")) define_scalar_video(name, second, random);
    }
  }
  for (const string &name : each("vmad" SIGNS SIGNS SIGNS "(|.po)(|.sat)(|.shr7|.shr15)")) {
    for (const string &negated : each(Opcode(name).has("po") ? "" : "(|a|b|ab|c)")) define_vmad(name, negated, random);
  }
  for (const char *pattern : {"v(add|sub|avrg|absdiff|min|max)(2|4)" SIGNS SIGNS SIGNS "(|.sat|.add)",
                              "vset(2|4)" SIGNS SIGNS ".(eq|ne|lt|le|gt|ge)(|.add)"}) {
    for (const string &name : each(pattern)) {
      for (bool selects : {false, true}) define_simd_video(name, selects, random);
    }
  }
}
