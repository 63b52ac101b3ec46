// OpenCL C's scalar types, with every value held in a long double, and the inputs that are tried.
#pragma once
#include <cfloat>
#include <cmath>
#include <cstdint>

#include "device.h"

using Real = long double;
static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any 64-bit integer");
using Rounding = Real (*)(Real);

inline uint64_t random_bits() {
  static uint64_t state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  uint64_t mixed = (state ^ state >> 32) * 0x9e3779b97f4a7c15;
  return mixed ^ mixed >> 29;
}

// From -1 to 1.
inline Real random_unit() { return ldexpl((int64_t)random_bits(), -63); }

struct Type {
  std::string name;
  int bits;
  bool is_signed;
  // Of a floating-point type's significand; 0 for an integer.
  int digits = 0;

  int bias() const { return (1 << (bits - digits - 1)) - 1; }
  Real highest() const { return digits ? ldexpl(2 - ldexpl(2, -digits), bias()) : ldexpl(1, bits - is_signed) - 1; }
  Real lowest() const { return digits ? -highest() : is_signed ? -highest() - 1 : 0; }
  int exponent(Real x) const { return std::max(x == 0 ? INT32_MIN : ilogbl(x), 1 - bias()); }
  Real ulp(Real x) const { return ldexpl(1, exponent(x) - digits + 1); }
  Real saturated(Real x) const { return std::isnan(x) ? 0 : fminl(fmaxl(x, lowest()), highest()); }

  Real rounded(Real x, Rounding round = rintl) const {
    if (!std::isfinite(x)) return x;
    Real result = round(x / ulp(x)) * ulp(x);
    bool outward = fabsl(round(copysignl(0.75, x))) == 1;
    return fabsl(result) <= highest() ? result : copysignl(outward ? INFINITY : highest(), x);
  }

  // `x` is a value of this type.
  uint64_t encode(Real x) const {
    if (!digits) return (uint64_t)(__int128)x & UINT64_MAX >> (64 - bits);
    uint64_t sign = (uint64_t)std::signbit(x) << (bits - 1), unit = 1ull << (digits - 1);
    if (!std::isfinite(x)) return sign | (2 * bias() + 1) * unit | (std::isnan(x) ? unit / 2 : 0);
    return sign | ((exponent(x) + bias() - 1) * unit + (uint64_t)(fabsl(x) / ulp(x)));
  }

  Real decode(uint64_t raw) const {
    raw <<= 64 - bits;
    if (!digits) return is_signed ? (Real)((int64_t)raw >> (64 - bits)) : (Real)(raw >> (64 - bits));
    uint64_t unit = 1ull << (digits - 1), fraction = raw >> (64 - bits) & (unit - 1);
    int field = raw << 1 >> (64 - bits + digits);
    Real size = field == 2 * bias() + 1 ? (fraction ? NAN : INFINITY)
                                        : ldexpl(field ? unit + fraction : fraction, std::max(field, 1) - bias() - digits + 1);
    return raw >> 63 ? -size : size;
  }

  Bytes pack(const std::vector<Real> &values) const {
    Bytes bytes(values.size() * bits / 8);
    for (size_t i = 0; i < values.size(); i++) {
      uint64_t raw = encode(values[i]);
      memcpy(&bytes[i * bits / 8], &raw, bits / 8);
    }
    return bytes;
  }

  Real unpack(const Bytes &bytes, size_t index) const {
    uint64_t raw = 0;
    memcpy(&raw, &bytes[index * bits / 8], bits / 8);
    return decode(raw);
  }

  std::vector<Real> edges() const {
    std::vector<Real> sizes = {0, 1, 2, 3, 127, 128, 255, 32768, 0x1p31, 0x1p63, highest(), highest() - 1};
    if (digits) {
      Real tiny = ulp(0), normal = ldexpl(1, 1 - bias()), edge = logl(highest());
      sizes.insert(sizes.end(), {INFINITY, NAN, tiny, normal, normal - tiny, 0.5, 1.5, 2.5, 1 + ulp(1), 1 - ulp(0.5),
                                 0.5 - ulp(0.25), M_PI_2l, M_PIl, edge, edge + 0.6, ldexpl(1, digits) - 1});
    }
    std::vector<Real> values;
    for (Real size : sizes)
      for (Real value : {size, -size}) values.push_back(digits ? rounded(value) : decode(encode(value)));
    return values;
  }

  Real random() const {
    if (!digits) return decode((int64_t)random_bits() >> (random_bits() % 2 ? 0 : random_bits() % 64));
    switch (random_bits() % 6) {
      case 0: return decode(random_bits());
      case 1: return rounded(random_unit());
      case 2: return rounded(1 + ldexpl(random_unit(), -(int)(random_bits() % digits)));
      case 3: return rounded(M_PI_2l * rintl(ldexpl(random_unit(), random_bits() % 24)));
      default: return rounded(ldexpl(random_unit(), random_bits() % 14 - 2));
    }
  }
};

inline const std::vector<Type> INTEGERS = {{"char", 8, true},  {"uchar", 8, false}, {"short", 16, true}, {"ushort", 16, false},
                                           {"int", 32, true},  {"uint", 32, false}, {"long", 64, true},  {"ulong", 64, false}};
inline const std::vector<Type> FLOATS = {{"half", 16, true, 11}, {"float", 32, true, 24}, {"double", 64, true, 53}};
inline const Type &INT = INTEGERS[4], &HALF = FLOATS[0], &FLOAT = FLOATS[1];

inline const Type &integer(int bits, bool is_signed) { return INTEGERS[2 * ilogb(bits / 8) + !is_signed]; }

inline std::vector<Type> all_types() {
  std::vector<Type> types = INTEGERS;
  types.insert(types.end(), FLOATS.begin(), FLOATS.end());
  return types;
}
