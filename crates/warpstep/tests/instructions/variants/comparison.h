// set, setp, selp and slct.
#pragma once
#include "variant.h"

// A comparison, as the set of orderings for which it holds.
struct Comparison {
  enum { less = 1, equal = 2, greater = 4, unordered = 8 };
  int holds_for;

  Comparison(const string &name) {
    static const std::map<string, int> ordered{{"eq", equal},
                                               {"ne", less | greater},
                                               {"lt", less},
                                               {"le", less | equal},
                                               {"gt", greater},
                                               {"ge", greater | equal},
                                               {"lo", less},
                                               {"ls", less | equal},
                                               {"hi", greater},
                                               {"hs", greater | equal},
                                               {"nu", less | equal | greater},
                                               {"na", 0}};
    holds_for = ordered.at(name.substr(0, 2)) | (name.size() == 3 && name != "num" ? unordered : 0);
  }

  template <class Number>
  bool operator()(Number a, Number b) const {
    return holds_for & (a < b ? less : a == b ? equal : a > b ? greater : unordered);
  }
};

inline string comparisons_of(const string &type) {
  if (type[0] == 'b') return "(eq|ne)";
  if (type[0] == 's') return "(eq|ne|lt|le|gt|ge)";
  if (type[0] == 'u') return "(eq|ne|lt|le|gt|ge|lo|ls|hi|hs)";
  return "(eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan)";
}

// `name` is a set or setp; `target` is a set's result type, "pred", or "pair" for p|q.
inline void define_compare(const string &name, const string &target, bool negates) {
  Opcode op(name);
  Kind t = op.type(), pred = kind("pred");
  Comparison comparison(op.words[1]);
  bool ftz = op.has("ftz"), both = op.has("and"), any = op.has("or"), combines = both || any || op.has("xor");
  bool pair = target == "pair";
  Kind result = pair ? pred : kind(t->packed && target[0] != 'f' ? "two halves" : target);
  i128 yes = result->format ? result->format->one() : -1;
  Kinds sources{t, t};
  if (combines) sources.push_back(pred);
  string text = name + (pair ? " $d|$e" : " $d") + ", $a, $b" + (!combines ? "" : negates ? ", !$c" : ", $c");
  define(text, Kinds(pair ? 2 : 1, result), sources, [=](In x) {
    auto holds = [&](int shift) {
      if (!t->format) return comparison(x.a, x.b);
      auto value = [&](i128 bits) {
        return t->format->value(t->format->flush(bits >> shift & ones(t->field_bits()), ftz));
      };
      return comparison(value(x.a), value(x.b));
    };
    auto answer = [&](bool holds) -> i128 {
      bool other = x.c != negates;
      return (!combines ? holds : both ? holds && other : any ? holds || other : holds != other) ? yes : 0;
    };
    bool first = holds(0);
    return Wants(answer(first), answer(t->packed ? holds(16) : !first));
  }).sample = combines ? 256 : 0;
}

inline void define_comparison() {
  Random random{3};
  for (const string &type : each("(b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64|f16|f16x2)")) {
    string targets = type == "f16x2" ? "(pair|f16x2|u32|s32)"
                     : type == "f16" ? "(pred|f16|u16|s16|u32|s32)"
                                     : "(pred|pair|f16|f32|u32|s32)";
    for (const string &target : each(targets)) {
      string tests = comparisons_of(target == "f16" && type[0] == 'u' ? "s" : type);
      string ftz = type[0] == 'f' && type != "f64" ? "(|.ftz)" : "";
      bool is_setp = target[0] == 'p';
      string head = (is_setp ? "setp." : "set.") + tests, tail = ftz + (is_setp ? "" : "." + target) + "." + type;
      for (const string &name : each(head + "(|.and|.or|.xor)" + tail)) define_compare(name, target, random.below(2));
    }
  }
  Kind pred = kind("pred"), s32 = kind("s32");
  define("setp.lt.s32 _|$d, $a, $b", {pred}, {s32, s32}, [](In x) { return x.a >= x.b; });
  define("setp.lt.s32 $d|_, $a, $b", {pred}, {s32, s32}, [](In x) { return x.a < x.b; });
  for (const string &type : each("(b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64)")) {
    Kind t = kind(type);
    define("selp." + type, {t}, {t, t, pred}, [](In x) { return x.c ? x.a : x.b; });
    define("slct." + type + ".s32", {t}, {t, t, s32}, [](In x) { return x.c >= 0 ? x.a : x.b; }).sample = 1024;
    for (bool ftz : {false, true}) {
      define((ftz ? "slct.ftz." : "slct.") + type + ".f32", {t}, {t, t, kind("f32")}, [=](In x) {
        return binary32.value(binary32.flush(x.c, ftz)) >= 0 ? x.a : x.b;
      }).sample = 1024;
    }
  }
}
