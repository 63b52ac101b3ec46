// What the specification allows a result to be.
#pragma once
#include <algorithm>
#include <cstdint>
#include <initializer_list>

using u64 = unsigned long long;
using i128 = __int128;
using u128 = unsigned __int128;

inline u64 ones(int bits) { return bits >= 64 ? ~0ull : (1ull << bits) - 1; }

// The low `bits` of `value`, as a signed or unsigned number.
inline i128 extend(u128 value, int bits, bool is_signed) {
  value <<= 128 - bits;
  return is_signed ? i128(value) >> (128 - bits) : i128(value >> (128 - bits));
}

inline i128 saturate(i128 value, int bits, bool is_signed) {
  i128 top = ones(bits - is_signed);
  return std::clamp<i128>(value, is_signed ? -top - 1 : 0, top);
}

// Two ranges of bit patterns: enough for one value, either of two, any NaN, or an interval of
// floats that spans zero.
struct Want {
  u64 low, high, other_low, other_high;

  Want(i128 bits = 0) : Want(bits, bits, bits, bits) {}
  Want(u64 a, u64 b, u64 c, u64 d) : low(a), high(b), other_low(c), other_high(d) {}
  static Want either(u64 a, u64 b) { return {a, a, b, b}; }
  static Want anything() { return {0, ~0ull, 0, ~0ull}; }

  Want cut_to(int bits) const {
    u64 mask = ones(bits);
    return {low & mask, high & mask, other_low & mask, other_high & mask};
  }
  bool allows(u64 got) const { return (low <= got && got <= high) || (other_low <= got && got <= other_high); }
};

// One `Want` for each result; a packed result takes two, its low half first.
struct Wants {
  Want field[4];

  Wants(i128 bits = 0) : field{bits} {}
  Wants(Want only) : field{only} {}
  Wants(Want a, Want b, Want c = {}, Want d = {}) : field{a, b, c, d} {}
};
