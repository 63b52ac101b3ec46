// Binary floating-point formats, on top of the host's `long double`.
#pragma once
#include <cfenv>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "want.h"

using Real = long double;
static_assert(LDBL_MANT_DIG >= 64, "every 64-bit integer must be exact");

enum class Rounding { nearest_even, nearest_away, zero, down, up };

inline Real round_to_integer(Real x, Rounding mode) {
  switch (mode) {
    case Rounding::nearest_even: return rintl(x);
    case Rounding::nearest_away: return roundl(x);
    case Rounding::zero: return truncl(x);
    case Rounding::down: return floorl(x);
    default: return ceill(x);
  }
}

// The result of one host operation, rounded to odd: cut short, with the last bit set if anything
// was lost. Rounding that again to a narrower format gives the correctly rounded result.
template <class Operation>
Real exactly(Rounding mode, Operation operation, Real a, Real b, Real c) {
  auto in_mode = [&](int host_mode) {
    volatile Real x = a, y = b, z = c;
    fesetround(host_mode);
    volatile Real result = operation(x, y, z);
    fesetround(FE_TONEAREST);
    return Real(result);
  };
  Real below = in_mode(FE_DOWNWARD), above = in_mode(FE_UPWARD);
  // Equal bounds may still be zeros of opposite sign, as in x - x.
  if (below == above) return mode == Rounding::down ? below : above;
  unsigned char lowest_byte;
  memcpy(&lowest_byte, &below, 1);
  return lowest_byte & 1 ? below : above;
}

struct Format {
  int exponent_bits, fraction_bits;

  int bits() const { return 1 + exponent_bits + fraction_bits; }
  int bias() const { return ones(exponent_bits - 1); }
  u64 sign() const { return 1ull << (bits() - 1); }
  u64 infinity() const { return ones(exponent_bits) << fraction_bits; }
  u64 least_normal() const { return 1ull << fraction_bits; }
  u64 one() const { return u64(bias()) << fraction_bits; }
  u64 canonical_nan() const { return sign() - 1; }
  u64 magnitude(u64 x) const { return x & (sign() - 1); }
  bool is_nan(u64 x) const { return magnitude(x) > infinity(); }
  u64 flush(u64 x, bool ftz) const { return ftz && magnitude(x) < least_normal() ? x & sign() : x; }

  Real value(u64 x) const {
    Real size;
    if (magnitude(x) >= infinity()) {
      size = is_nan(x) ? NAN : INFINITY;
    } else {
      int exponent = magnitude(x) >> fraction_bits;
      u64 significand = (x & ones(fraction_bits)) | (exponent ? least_normal() : 0);
      size = scalbnl(significand, std::max(exponent, 1) - bias() - fraction_bits);
    }
    return x & sign() ? -size : size;
  }

  u64 round(Real x, Rounding mode = Rounding::nearest_even) const {
    if (std::isnan(x)) return canonical_nan();
    u64 negative = std::signbit(x) ? sign() : 0;
    if (x == 0 || std::isinf(x)) return negative | (x == 0 ? 0 : infinity());
    int exponent = std::max(ilogbl(x), 1 - bias());
    if (exponent > bias()) {
      bool inwards = mode == Rounding::zero || mode == (negative ? Rounding::up : Rounding::down);
      return negative | (infinity() - inwards);
    }
    // A significand that rounds up to the next power of two carries into the exponent.
    u64 significand = fabsl(round_to_integer(scalbnl(x, fraction_bits - exponent), mode));
    return negative | ((u64(exponent + bias() - 1) << fraction_bits) + significand);
  }

  Want any_nan() const {
    return {infinity() + 1, canonical_nan(), sign() | (infinity() + 1), sign() | canonical_nan()};
  }

  // Every value from `low` to `high`.
  Want between(u64 low, u64 high) const {
    if ((low ^ high) & sign()) return {0, high, sign(), low};
    auto [first, last] = std::minmax(low, high);
    return {first, last, first, last};
  }

  Want within_error(Real exact, Real error, bool ftz) const {
    if (std::isnan(exact)) return any_nan();
    if (std::isinf(exact)) return round(exact);
    return between(flush(round(exact - error), ftz), flush(round(exact + error), ftz));
  }

  Want within_ulps(Real exact, u64 ulps, bool ftz) const {
    if (std::isnan(exact)) return any_nan();
    if (exact == 0 || std::isinf(exact)) return round(exact);
    u64 nearest = round(exact), size = magnitude(nearest), negative = nearest & sign();
    return between(flush(negative | (size - std::min(size, ulps)), ftz),
                   flush(negative | std::min(size + ulps, infinity()), ftz));
  }
};

inline const Format binary16{5, 10}, bfloat16{8, 7}, binary32{8, 23}, binary64{11, 52};
