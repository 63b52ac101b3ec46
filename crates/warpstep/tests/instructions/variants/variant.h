// The table of instruction variants, and the vocabulary for filling it.
#pragma once
#include <deque>
#include <functional>

#include "operand.h"

using std::string;

// One thread's sources: integers by their type's sign, floats as bits.
struct Inputs {
  i128 a, b, c, z;
  // For collectives: this lane, the lanes in `%members`, and all 32 lanes' sources.
  int lane;
  unsigned members;
  const Inputs *warp;
};
using In = const Inputs &;
using Reference = std::function<Wants(In)>;

struct Variant {
  // One instruction. Its sources are $a $b $c $z, and its results $d $e $f $g.
  string text;
  Kinds results, sources;
  Reference reference;
  // Run by all lanes: once in the kernel, and around each use of the instruction.
  string setup, before, after;
  // For a lane that skips the instruction, corrects the results that `after` sets.
  std::function<void(In, Wants &)> skipped;
  // How many input rows to try; 0 is all.
  size_t sample = 0;
};

// A deque, since `define` hands out references.
inline std::deque<Variant> table;

// Without operands in `text`, they are the results and then the sources.
inline Variant &define(string text, Kinds results, Kinds sources, Reference reference) {
  if (text.find(' ') == string::npos) {
    for (size_t i = 0; i < results.size(); i++) text += (i ? "|$" : " $") + string(1, "defg"[i]);
    for (size_t i = 0; i < sources.size(); i++) text += ", $" + string(1, "abcz"[i]);
  }
  table.push_back({text, results, sources, reference});
  return table.back();
}

// Every spelling of a pattern: "a(|.x).(b|c)" gives a.b, a.c, a.x.b and a.x.c.
inline std::vector<string> each(const string &pattern) {
  size_t open = pattern.find('('), close = pattern.find(')');
  if (open == string::npos) return {pattern};
  std::vector<string> all;
  for (size_t start = open + 1; start <= close;) {
    size_t end = pattern.find_first_of("|)", start);
    string choice = pattern.substr(0, open) + pattern.substr(start, end - start);
    for (const string &rest : each(pattern.substr(close + 1))) all.push_back(choice + rest);
    start = end + 1;
  }
  return all;
}

// The words of an opcode, split at its dots.
struct Opcode {
  std::vector<string> words{""};

  Opcode(const string &text) {
    for (char c : text.substr(0, text.find(' '))) {
      if (c == '.') words.emplace_back();
      else words.back() += c;
    }
  }
  bool has(const string &word) const { return std::count(words.begin(), words.end(), word); }
  const string &from_end(int n) const { return words[words.size() - 1 - n]; }
  Kind type(int n = 0) const { return kind(from_end(n)); }
  Rounding rounding() const {
    if (has("rz") || has("rzi")) return Rounding::zero;
    if (has("rm") || has("rmi")) return Rounding::down;
    if (has("rp") || has("rpi")) return Rounding::up;
    return has("rna") ? Rounding::nearest_away : Rounding::nearest_even;
  }
};

// Defines each spelling of `pattern`, with `arity` sources and a result of its own type `t`.
#define SAME_TYPE(pattern, arity, ...)                                              \
  for (const string &name : each(pattern)) {                                        \
    Kind t = Opcode(name).type();                                                   \
    define(name, {t}, Kinds(arity, t), [=](In x) -> Wants { return __VA_ARGS__; }); \
  }
