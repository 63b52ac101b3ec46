// Matrices on the host, and the kernels that try one instruction on them.
#pragma once
#include "../instructions/variants/driver.h"
#include "../instructions/variants/variant.h"

using std::to_string;
using Words = std::vector<uint32_t>;

inline Random chance{1};

struct Element {
  string name;
  int bits = name == "e4m3" || name == "e5m2" ? 8 : std::stoi(name.substr(name.find_first_of("123468")));

  bool is_int() const { return name[0] == 's' || name[0] == 'u' || name == "b1"; }
  int per_register() const { return std::max(1, 32 / bits); }

  u64 encode(Real value) const {
    static const std::map<string, Format> formats{{"f16", binary16}, {"bf16", bfloat16}, {"tf32", binary32},
                                                  {"f32", binary32}, {"f64", binary64},  {"e4m3", {4, 3}},
                                                  {"e5m2", {5, 2}}};
    return is_int() ? u64((long long)value) & ones(bits) : formats.at(name).round(value);
  }

  // Every sum of products of these floats is exact in a half, so no order of rounding shows.
  Real draw() const {
    if (name == "s32") return chance.pick(std::vector<Real>{0x7fffff00, -0x7fffff00, 12345, -7});
    if (is_int()) return extend(chance.next(), bits, name[0] == 's');
    static const std::vector<Real> floats{-3, -2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2, 3};
    return chance.pick(floats);
  }
};

// Writes element `index` of an array of `bits`-wide elements.
inline void put(Words &words, size_t index, int bits, u64 value) {
  words.resize(std::max(words.size(), ((index + 1) * bits + 31) / 32));
  for (int done = 0; done < bits; done += 32) {
    size_t at = index * bits + done;
    uint32_t mask = ones(bits) << at % 32;
    words[at / 32] = (words[at / 32] & ~mask) | (value >> done << at % 32 & mask);
  }
}

struct Place {
  int row, column;
};

struct Matrix {
  Element element;
  int rows, columns;
  std::vector<Real> values;

  Matrix(const string &type, int rows, int columns) : element{type}, rows(rows), columns(columns) {
    for (int i = 0; i < rows * columns; i++) values.push_back(element.draw());
  }
  Real &at(int row, int column) { return values[row * columns + column]; }
  u64 bits_at(Place place) { return element.encode(at(place.row, place.column)); }
};

// `sign * a * b + c`, as the modifiers of `op` define it.
inline Matrix product(const Opcode &op, const string &type, Matrix &a, Matrix &b, Matrix *c, int sign = 1) {
  Matrix d(type, a.rows, b.columns);
  const bool counts_differences = op.has("xor"), saturates = op.has("satfinite");
  for (int i = 0; i < d.rows; i++) {
    for (int j = 0; j < d.columns; j++) {
      Real sum = c ? c->at(i, j) : 0;
      for (int k = 0; k < a.columns; k++)
        sum += counts_differences ? a.at(i, k) != b.at(k, j) : sign * a.at(i, k) * b.at(k, j);
      if (saturates) sum = saturate(i128(sum), 32, true);
      d.at(i, j) = type == "f64" ? binary64.value(binary64.round(sum, op.rounding())) : sum;
    }
  }
  return d;
}

// The kernel gets `input` at %in, and must leave `wanted` at %out.
struct Trial {
  string title;
  int threads = 32, dynamic_shared = 0;
  string declarations, code;
  Words input, wanted;

  void add(const string &line) { code += line + ";\n"; }

  // Appends to the input, and returns where.
  size_t give(const Words &words) {
    size_t offset = (4 * input.size() + 127) / 128 * 128;
    input.resize(offset / 4);
    input.insert(input.end(), words.begin(), words.end());
    return offset;
  }

  // Declares a vector of registers. `words` has each thread's, one thread after another.
  string registers(const string &name, const Words &words, bool is_wide, bool is_result) {
    size_t size = is_wide ? 8 : 4, count = 4 * words.size() / size / threads;
    string type = is_wide ? ".b64 " : ".b32 ", list, &text = is_result ? stores : code;
    size_t start = is_result ? 0 : give(words);
    if (is_result) wanted = words;
    declarations += ".reg " + type + name + "<" + to_string(count) + ">;\n";
    text += "mad.wide.u32 %at, %t, " + to_string(count * size) + (is_result ? ", %out;\n" : ", %in;\n");
    for (size_t i = 0; i < count; i++) {
      string one = name + to_string(i), place = "[%at+" + to_string(start + i * size) + "]";
      text +=
          is_result ? "st.global" + type + place + ", " + one + ";\n" : "ld.global" + type + one + ", " + place + ";\n";
      list += (i ? ", " : "{") + one;
    }
    return list + "}";
  }

  // `bits(thread, i)` gives each of a thread's `count` elements.
  template <class Bits>
  string fragment(const string &name, const Element &element, int count, Bits bits) {
    Words words;
    for (int i = 0; i < threads * count; i++) put(words, i, element.bits, bits(i / count, i % count));
    return registers(name, words, element.bits == 64, name == "%d");
  }

  // Copies `count` words from one address to another, all threads together.
  void copy(const string &to, const string &from, size_t count) {
    string label = "copy" + to_string(code.size());
    add("mov.u32 %i, %t");
    add(label + ": setp.ge.u32 %p, %i, " + to_string(count));
    add("@%p bra " + label + "_done");
    add("mad.wide.u32 %at, %i, 4, " + from);
    add("ld.b32 %word, [%at]");
    add("mad.wide.u32 %at, %i, 4, " + to);
    add("st.b32 [%at], %word");
    add("add.u32 %i, %i, " + to_string(threads));
    add("bra " + label);
    add(label + "_done: bar.sync 0");
  }

  // Puts words in shared memory, and its generic address in %shared.
  void share(const string &name, const Words &words) {
    if (name == "dynamic") dynamic_shared = 4 * words.size();
    else declarations += ".shared .align 1024 .b32 " + name + "[" + to_string(words.size()) + "];\n";
    add("cvta.shared.u64 %shared, " + name);
    add("add.u64 %from, %in, " + to_string(give(words)));
    copy("%shared", "%from", words.size());
  }

  string kernel(const string &name) const {
    return "// " + title + "\n.entry " + name + "(.param .u64 in, .param .u64 out) {\n" +
           ".reg .b64 %in, %out, %at, %from, %shared, %left, %right;\n.reg .b32 %t, %i, %word;\n.reg .pred %p;\n" +
           declarations + "ld.param.u64 %in, [in];\nld.param.u64 %out, [out];\nmov.u32 %t, %tid.x;\n" + code + stores +
           "ret;\n}\n";
  }

 private:
  string stores;
};

inline std::deque<Trial> trials;

inline Trial &trial(const string &title) {
  trials.emplace_back().title = title;
  return trials.back();
}

struct Shape {
  int m, n, k;

  Shape(const Opcode &op) {
    for (const string &word : op.words) sscanf(word.c_str(), "m%dn%dk%d", &m, &n, &k);
  }
};

// The types in an opcode, from the left.
inline std::vector<string> types_of(const Opcode &op) {
  static const std::vector<string> all = each("(f16|bf16|tf32|f32|f64|e4m3|e5m2|s32|s8|u8|s4|u4|b1)");
  std::vector<string> types;
  for (const string &word : op.words) {
    if (std::count(all.begin(), all.end(), word)) types.push_back(word);
  }
  return types;
}
