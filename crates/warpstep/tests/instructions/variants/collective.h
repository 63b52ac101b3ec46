// Instructions that exchange values within a warp.
#pragma once
#include "variant.h"

// The members of `x`'s group for which `test` holds.
template <class Test>
unsigned members_where(In x, Test test) {
  unsigned mask = 0;
  for (int lane = 0; lane < 32; lane++) mask |= unsigned(bool(test(x.warp[lane]))) << lane;
  return mask & x.members;
}

inline void define_shuffles() {
  Kind pred = kind("pred");
  for (const string &name : each("shfl.sync.(up|down|bfly|idx).b32")) {
    char mode = Opcode(name).words[2][0];
    auto shuffle = [=](In x) {
      int step = x.b & 31, segment = x.c >> 8 & 31, first = x.lane & segment, limit = first | (x.c & 31 & ~segment);
      int source = mode == 'u'   ? x.lane - step
                   : mode == 'd' ? x.lane + step
                   : mode == 'b' ? x.lane ^ step
                                 : first | (step & ~segment);
      bool in_range = mode == 'u' ? source >= limit : source <= limit;
      if (!in_range) source = x.lane;
      return Wants(x.members >> source & 1 ? Want(x.warp[source].a) : Want::anything(), in_range);
    };
    for (Kind t : {kind("b32"), kind("f32")}) {
      define(name + " $d, $a, $b, $c, %members", {t}, {t, kind("lane"), kind("segment")}, shuffle);
      define(name + " $d|$e, $a, $b, $c, %members", {t, pred}, {t, kind("register"), kind("segment")}, shuffle);
    }
  }
}

inline void define_collective() {
  define_shuffles();
  Kind b32 = kind("b32"), pred = kind("pred");
  for (bool negates : {false, true}) {
    string operands = negates ? " $d, !$a, %members" : " $d, $a, %members";
    auto ballot = [=](In x) { return members_where(x, [&](In other) { return other.a != negates; }); };
    define("vote.sync.ballot.b32" + operands, {b32}, {pred}, ballot);
    define("vote.sync.all.pred" + operands, {pred}, {pred}, [=](In x) { return ballot(x) == x.members; });
    define("vote.sync.any.pred" + operands, {pred}, {pred}, [=](In x) { return ballot(x) != 0; });
    define("vote.sync.uni.pred" + operands, {pred}, {pred},
           [=](In x) { return ballot(x) == 0 || ballot(x) == x.members; });
  }
  auto equals = [](In x) { return members_where(x, [&](In other) { return other.a == x.a; }); };
  auto all_equal = [=](In x) { return equals(x) == x.members ? Wants(x.members, 1) : Wants(0, 0); };
  for (Kind t : {b32, kind("b64")}) {
    define("match.any.sync" + t->register_type + " $d, $a, %members", {b32}, {t}, equals);
    define("match.all.sync" + t->register_type + " $d, $a, %members", {b32}, {t}, all_equal);
    define("match.all.sync" + t->register_type + " $d|$e, $a, %members", {b32, pred}, {t}, all_equal);
  }
  const std::pair<string, i128 (*)(i128, i128)> reductions[] = {
      {"add.(u32|s32)", [](i128 a, i128 b) { return a + b; }},
      {"min.(u32|s32)", [](i128 a, i128 b) { return std::min(a, b); }},
      {"max.(u32|s32)", [](i128 a, i128 b) { return std::max(a, b); }},
      {"and.b32", [](i128 a, i128 b) { return a & b; }},
      {"or.b32", [](i128 a, i128 b) { return a | b; }},
      {"xor.b32", [](i128 a, i128 b) { return a ^ b; }}};
  for (const auto &reduction : reductions) {
    for (const string &name : each("redux.sync." + reduction.first)) {
      Kind t = Opcode(name).type();
      define(name + " $d, $a, %members", {t}, {t}, [=](In x) {
        i128 total = x.a;
        for (int lane = 0; lane < 32; lane++) {
          if (lane != x.lane && x.members >> lane & 1) total = reduction.second(total, x.warp[lane].a);
        }
        return total;
      });
    }
  }
}
