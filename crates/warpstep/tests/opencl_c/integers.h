// Integer functions and conversions.
#pragma once
#include "elementwise.h"

using Wide = __int128;

inline void integers(const Type &t) {
  const Type &u = integer(t.bits, false), &s = integer(t.bits, true);
  int bits = t.bits;
  auto wrapped = [=](Wide value) { return t.decode(value); };
  auto high = [=](Real x, Real y) {
    return t.is_signed ? Wide(x) * Wide(y) >> bits : Wide((unsigned __int128)x * (unsigned __int128)y >> bits);
  };
  auto rotated = [=](uint64_t x, int n) { return wrapped(Wide(x) << n | Wide(x) >> (bits - n)); };
  std::vector<Case> cases = {
      {"abs(x)", u, {t}, HOST(fabsl(x))},
      {"abs_diff(x, y)", u, {t, t}, HOST(fabsl(x - y))},
      {"add_sat(x, y)", t, {t, t}, HOST(t.saturated(x + y))},
      {"sub_sat(x, y)", t, {t, t}, HOST(t.saturated(x - y))},
      {"hadd(x, y)", t, {t, t}, HOST((Wide(x) + Wide(y)) >> 1)},
      {"rhadd(x, y)", t, {t, t}, HOST((Wide(x) + Wide(y) + 1) >> 1)},
      {"min(x, y)", t, {t, t}, HOST(fminl(x, y))},
      {"max(x, y)", t, {t, t}, HOST(fmaxl(x, y))},
      {"clamp(x, y, z)", t, {t, t, t}, HOST(WHERE(y <= z, fminl(fmaxl(x, y), z)))},
      {"clz(x)", t, {t}, HOST(x == 0 ? bits : bits - 1 - ilogbl(t.encode(x)))},
      {"popcount(x)", t, {t}, HOST(__builtin_popcountll(t.encode(x)))},
      {"rotate(x, y)", t, {t, t}, HOST(rotated(t.encode(x), t.encode(y) % bits))},
      {"mul_hi(x, y)", t, {t, t}, HOST(high(x, y))},
      {"mad_hi(x, y, z)", t, {t, t, t}, HOST(wrapped(high(x, y) + Wide(z)))},
      {"mad_sat(x, y, z)", t, {t, t, t}, HOST(t.saturated(fmal(x, y, z)))},
      {"bitselect(x, y, z)", t, {t, t, t}, HOST(wrapped((Wide(x) & ~Wide(z)) | (Wide(y) & Wide(z))))},
      {"select(x, y, (" + s.name + "@)(vec_step(X) == 1 ? z >> " + std::to_string(bits - 1) + " : z))", t, {t, t, s}, HOST(z < 0 ? y : x)},
  };
  if (bits < 64) cases.push_back({"upsample(x, y)", integer(2 * bits, t.is_signed), {t, u}, HOST(ldexpl(x, bits) + y)});
  if (bits == 32) {
    cases.push_back({"mad24(x >> 8, y >> 8, z)", t, {t, t, t}, HOST(wrapped((Wide(x) >> 8) * (Wide(y) >> 8) + Wide(z)))});
    cases.push_back({"mul24(x >> 8, y >> 8)", t, {t, t}, HOST(wrapped((Wide(x) >> 8) * (Wide(y) >> 8)))});
  }
  run_cases(cases);
}

inline void conversions(const Type &from) {
  static const std::pair<const char *, Rounding> MODES[] = {
      {"", nullptr}, {"_rte", rintl}, {"_rtz", truncl}, {"_rtp", ceill}, {"_rtn", floorl}};
  std::vector<Case> cases;
  for (const Type &to : all_types()) {
    for (auto [suffix, chosen] : MODES) {
      Rounding round = chosen ? chosen : to.digits ? rintl : truncl;
      auto add = [&, suffix = suffix](const char *saturation, decltype(Case::host) host) {
        cases.push_back({"convert_" + to.name + "@" + saturation + suffix + "(x)", to, {from}, host});
      };
      if (to.digits) {
        add("", HOST(to.rounded(x, round)));
      } else if (from.digits || !chosen || thorough) {
        add("_sat", HOST(to.saturated(round(x))));
        if (!from.digits) add("", HOST(to.decode(Wide(x))));
        else if (!chosen || thorough) add("", HOST(WHERE(to.saturated(round(x)) == round(x), round(x))));
      }
    }
  }
  for (auto [suffix, chosen] : MODES) {
    if (from.digits <= HALF.digits) break;
    Rounding round = chosen ? chosen : rintl;
    for (std::string aligned : {"", "a"}) {
      std::string store = "vstore" + aligned + "_half@" + suffix, load = "vload" + aligned + "_half@";
      // There is no aligned form for scalars.
      store = "\n#if @ + 0\n" + store + "\n#else\nvstore_half" + suffix + "\n#endif\n";
      load = "\n#if @ + 0\n" + load + "\n#else\nvload_half\n#endif\n";
      cases.push_back({"({ half16 h[2]; " + store + "(x, 1, (half *)h); " + load + "(1, (half *)h); })", FLOAT, {from},
                       HOST(HALF.rounded(x, round))});
    }
  }
  run_cases(cases);
}
