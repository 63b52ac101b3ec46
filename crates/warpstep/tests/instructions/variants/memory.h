// Loads, stores, atomics, address conversions and fences.
#pragma once
#include "conversion.h"

// The bytes that loads find in every space.
inline const std::array<unsigned char, 2048> &image() {
  static const auto bytes = [] {
    std::array<unsigned char, 2048> bytes;
    Random random{4};
    for (unsigned char &byte : bytes) byte = random.next();
    return bytes;
  }();
  return bytes;
}

// Stores and atomics have 32 bytes of scratch memory for each of at most this many rows.
constexpr size_t scratch_rows = 2048;

inline string module_variables() {
  string bytes;
  for (unsigned char byte : image()) bytes += (bytes.empty() ? "" : ",") + std::to_string(byte);
  return ".global .align 16 .b8 in_global[2048] = {" + bytes + "};\n.const .align 16 .b8 in_const[2048] = {" + bytes +
         "};\n.global .align 128 .b8 scratch_global[" + std::to_string(32 * scratch_rows) + "];\n";
}

// A state space, addressed directly or through a generic address.
struct Place {
  string space;
  bool generic;

  string suffix() const { return generic ? "" : "." + space; }
  // Points %at at the variable `name`_`space`.
  string point_at(const string &name) const {
    return (generic ? "cvta." + space + ".u64" : "mov.u64") + " %at, " + name + "_" + space;
  }
  string with_image() const {
    if (space != "shared" && space != "local") return point_at("in");
    // Lanes share the work of filling shared memory, but each has its own local memory.
    bool shared = space == "shared";
    return "." + space + " .align 16 .b8 in_" + space + "[2048]; .reg .b64 %i, %word; " +
           (shared ? "mul.wide.u32 %i, %l, 8" : "mov.u64 %i, 0") +
           "; fill: mov.u64 %x, in_global; add.u64 %x, %x, %i; ld.global.u64 %word, [%x]; mov.u64 %x, in_" + space +
           "; add.u64 %x, %x, %i; st." + space + ".u64 [%x], %word; add.u64 %i, %i, " + (shared ? "256" : "8") +
           "; setp.lt.u64 %q, %i, 2048; @%q bra fill; bar.sync 0; " + point_at("in");
  }
  // Points %at at this thread's own scratch bytes, `stride` apart from its neighbour's.
  string with_scratch(int stride) const {
    bool global = space == "global";
    return (global ? "" : "." + space + " .align 32 .b8 scratch_" + space + "[1024]; ") + point_at("scratch") +
           "; mad.wide.u32 %at, " + (global ? "%row, " : "%l, ") + std::to_string(stride) + ", %at";
  }
};

inline std::vector<Place> places(const string &pattern) {
  std::vector<Place> all;
  for (const string &space : each(pattern)) all.insert(all.end(), {{space, false}, {space, true}});
  return all;
}

// What an ld or st moves: `count` elements, each in a register of kind `holder`.
struct Shape {
  string suffix;
  IntegerType element;
  int count;
  Kind holder;

  int bytes() const { return count * element.bits / 8; }
  string registers(const char *letters) const {
    string list;
    for (int i = 0; i < count; i++) list += (i ? ", $" : "$") + string(1, letters[i]);
    return count > 1 ? "{" + list + "}" : list;
  }
  Wants at(size_t offset) const {
    Wants wants;
    for (int i = 0; i < count; i++) {
      u64 bits = 0;
      memcpy(&bits, &image()[offset + i * element.bits / 8], element.bits / 8);
      wants.field[i] = element.wrap(bits);
    }
    return wants;
  }
};

inline std::vector<Shape> shapes() {
  std::vector<Shape> all;
  for (const string &type : each("(b8|b16|b32|b64|u8|u16|u32|u64|s8|s16|s32|s64|f32|f64)")) {
    IntegerType element{type};
    for (int count : {1, 2, 4}) {
      if (count * element.bits > 128) continue;
      for (Kind holder : type[0] == 'f' ? Kinds{kind(type)} : element.registers()) {
        all.push_back({(count > 1 ? ".v" + std::to_string(count) : "") + "." + type, element, count, holder});
      }
    }
  }
  return all;
}

inline Variant &define_load(const string &opcode, const Place &place, const Shape &shape, const string &extra = "") {
  Variant &load = define(opcode + shape.suffix + " " + shape.registers("defg") + ", [%x+16]" + extra,
                         Kinds(shape.count, shape.holder), {kind("index")},
                         [=](In x) { return shape.at(16 + x.a * shape.bytes()); });
  load.setup = place.with_image();
  load.before = "mad.wide.u32 %x, $a, " + std::to_string(shape.bytes()) + ", %at";
  load.sample = 128;
  return load;
}

// Dense stores leave no gaps between lanes. The others land inside 32 bytes that are all read back.
inline Variant &define_store(const string &opcode, const Place &place, const Shape &shape, bool dense,
                             const string &extra = "") {
  int size = dense ? shape.bytes() : 32, offset = dense ? 0 : shape.bytes(), unit = std::min(size, 8);
  auto contents = [=](const Inputs *stored) {
    unsigned char bytes[32];
    memset(bytes, 0xa5, sizeof bytes);
    for (int i = 0, width = shape.element.bits / 8; stored && i < shape.count; i++) {
      u64 value = std::array{stored->a, stored->b, stored->c, stored->z}[i];
      memcpy(bytes + offset + i * width, &value, width);
    }
    Wants wants;
    for (int i = 0; i < size / unit; i++) {
      u64 word = 0;
      memcpy(&word, bytes + i * unit, unit);
      wants.field[i] = word;
    }
    return wants;
  };
  Variant &store =
      define(opcode + shape.suffix + " [%at+" + std::to_string(offset) + "], " + shape.registers("abcz") + extra,
             Kinds(size / unit, kind("u64")), Kinds(shape.count, shape.holder), [=](In x) { return contents(&x); });
  store.setup = place.with_scratch(size);
  store.before = "mov.b64 %x, 0xa5a5a5a5a5a5a5a5";
  for (int i = 0; i < size / unit; i++) {
    string type = place.suffix() + ".u" + std::to_string(8 * unit), address = "[%at+" + std::to_string(i * unit) + "]";
    store.before += "; st" + type + " " + address + ", %x";
    store.after += (i ? "; ld" : "ld") + type + " $" + "defg"[i] + ", " + address;
  }
  store.skipped = [=](In, Wants &wants) { wants = contents(nullptr); };
  store.sample = 128;
  return store;
}

inline void define_transfers() {
  const Place global{"global", false}, shared{"shared", false};
  for (const Shape &shape : shapes()) {
    for (const Place &place : places("(global|shared|local|const|param)"))
      define_load("ld" + place.suffix(), place, shape);
    define_load("ld.global.nc", global, shape);
    for (const Place &place : places("(global|shared|local)")) {
      for (bool dense : {true, false}) define_store("st" + place.suffix(), place, shape, dense);
    }
    // ldu needs one address for the whole warp.
    for (const Place &place : places("global")) {
      Variant &load = define_load("ldu" + place.suffix(), place, shape);
      load.before = "mov.u64 %x, %at";
      load.reference = [=](In) { return shape.at(16); };
    }
  }
  const Shape word{".u32", {"u32"}, 1, kind("u32")};
  for (const string &space : each("(global|shared|local|const|param)")) {
    define("ld." + space + ".u32 $d, [in_" + space + "+44]", {word.holder}, {}, [=](In) { return word.at(44); }).setup =
        Place{space, false}.with_image();
  }
  Variant &narrow = define_load("ld.shared", shared, word);
  narrow.text = "ld.shared.u32 $d, [%w+-8]";
  narrow.before = "mov.u32 %w, in_shared; mad.lo.u32 %w, $a, 4, %w; add.u32 %w, %w, 24";

  for (const Place &place : places("(global|shared)")) {
    for (const string &order : each("(.weak|.volatile|.relaxed.cta|.relaxed.gpu|.relaxed.sys)")) {
      define_load("ld" + order + place.suffix(), place, word);
      define_store("st" + order + place.suffix(), place, word, true);
    }
    for (const string &scope : each("(.cta|.gpu|.sys)")) {
      define_load("ld.acquire" + scope + place.suffix(), place, word);
      define_store("st.release" + scope + place.suffix(), place, word, true);
    }
    Variant &wide = define("mov.b128 {$d, $e}, %wide", Kinds(2, kind("b64")), Kinds(2, kind("b64")),
                           [](In x) { return Wants(x.a, x.b); });
    wide.setup = ".reg .b128 %wide, %other; " + place.with_scratch(16);
    wide.before = "mov.b128 %other, {$a, $b}; st" + place.suffix() + ".b128 [%at], %other; ld" + place.suffix() +
                  ".b128 %wide, [%at]";
  }
  const string eviction = "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate";
  for (const string &opcode :
       each("ld.(global.ca|global.cg|global.cs|global.lu|global.cv|global.ca.nc|global.cg.nc|global.cs.nc|"
            "global.L2::64B|global.L2::128B|global.nc.L2::256B|mmio.relaxed.sys.global)")) {
    define_load(opcode, global, word);
  }
  for (const string &opcode : each("ld.global(|.nc).(" + eviction + ")")) define_load(opcode, global, word);
  for (const string &opcode : each("st.global.(wb|cg|cs|wt|" + eviction + ")"))
    define_store(opcode, global, word, true);
  define_store("st.mmio.relaxed.sys.global", global, word, true);
  define_load("ld.shared::cta", shared, word);
  define_store("st.shared::cta", shared, word, true);
  const string policy = "; .reg .b64 %policy; createpolicy.fractional.L2::evict_last.b64 %policy, 0.5";
  define_load("ld.global.L2::cache_hint", global, word, ", %policy").setup += policy;
  define_store("st.global.L2::cache_hint", global, word, true, ", %policy").setup += policy;
}

// What an atomic leaves in memory that held $a.
inline Reference atomic_update(const Opcode &op, const Place &place) {
  if (Kind t = op.type(); t->format) {
    FloatRules rules(op, *t->format);
    rules.ftz = t == kind("f32") && place.space == "global";
    return [=](In x) {
      auto at = [&](int shift) {
        auto read = [&](i128 bits) { return rules.read(bits >> shift & ones(t->field_bits())); };
        return rules.write(
            exactly(rules.rounding, [](Real a, Real b, Real) { return a + b; }, read(x.a), read(x.b), 0));
      };
      return t->packed ? Wants(at(0), at(16)) : Wants(at(0));
    };
  }
  static const std::map<string, i128 (*)(In)> updates{
      {"and", [](In x) { return x.a & x.b; }},
      {"or", [](In x) { return x.a | x.b; }},
      {"xor", [](In x) { return x.a ^ x.b; }},
      {"add", [](In x) { return x.a + x.b; }},
      {"min", [](In x) { return std::min(x.a, x.b); }},
      {"max", [](In x) { return std::max(x.a, x.b); }},
      {"inc", [](In x) { return x.a >= x.b ? 0 : x.a + 1; }},
      {"dec", [](In x) { return x.a == 0 || x.a > x.b ? x.b : x.a - 1; }},
      {"exch", [](In x) { return x.b; }},
      {"cas", [](In x) { return x.a == x.b ? x.c : x.a; }}};
  return updates.at(op.from_end(1));
}

// The results are the old value, if the instruction returns it, and what memory then holds.
inline void define_atomic(const string &name, const Place &place) {
  Opcode op(name);
  Kind t = op.type();
  bool returns = op.has("atom"), swaps = op.has("cas");
  int fields = t->packed ? 2 : 1, first = returns ? fields : 0;
  auto put_old = [=](In x, Wants &wants, int at) {
    for (int i = 0; i < fields; i++) wants.field[at + i] = x.a >> 16 * i;
  };
  Reference update = atomic_update(op, place);
  Variant &atomic = define(name + (returns ? " $d, [%at], $b" : " [%at], $b") + (swaps ? ", $c" : ""),
                           Kinds(returns ? 2 : 1, t), Kinds(swaps ? 3 : 2, t), [=](In x) {
                             Wants wants;
                             put_old(x, wants, 0);
                             std::copy_n(update(x).field, fields, wants.field + first);
                             return wants;
                           });
  string type = place.suffix() + t->register_type;
  atomic.setup = place.with_scratch(t->bits / 8);
  atomic.before = "st" + type + " [%at], $a";
  atomic.after = "ld" + type + (returns ? " $e" : " $d") + ", [%at]";
  atomic.skipped = [=](In x, Wants &wants) { put_old(x, wants, first); };
  atomic.sample = scratch_rows;
}

inline void define_atomics() {
  for (const Place &place : places("(global|shared)")) {
    string space = place.suffix(), either = "(atom|red)" + space;
    for (const string &pattern :
         {either + ".(and|or|xor).(b32|b64)", either + ".add.(u32|s32|u64|f32|f64|noftz.f16|noftz.f16x2)",
          either + ".(inc|dec).u32", either + ".(min|max).(u32|s32|u64|s64)",
          "atom" + space + ".(exch.b32|exch.b64|cas.b16|cas.b32|cas.b64)",
          "(atom.relaxed|atom.acquire|atom.release|atom.acq_rel|red.relaxed|red.release).(cta|gpu|sys)" + space +
              ".add.u32"}) {
      for (const string &name : each(pattern)) define_atomic(name, place);
    }
  }
}

inline void define_addresses() {
  const std::vector<string> spaces = each("(global|shared|local|const|param)");
  for (const string &space : spaces) {
    string setup = Place{space, true}.with_image();
    for (const string &asked : spaces) {
      // Parameters lie inside the global window. Whether constants do is not stated.
      Want inside = asked == "global" && space == "const"
                        ? Want::anything()
                        : Want(asked == space || (asked == "global" && space == "param"));
      Variant &test =
          define("isspacep." + asked + " $d, %x", {kind("pred")}, {kind("index")}, [=](In) { return inside; });
      test.setup = setup;
      test.before = "mad.wide.u32 %x, $a, 4, %at";
      test.sample = 128;
    }
    // Triton keeps a parameter's address in a word.
    if (space == "param") {
      define_load("ld", Place{space, false}, {".u32", {"u32"}, 1, kind("u32")}).before +=
          "; and.b64 %x, %x, 0xffffffff; cvta.param.u64 %x, %x";
    }
    // Each direction is judged by what a load through the converted address finds.
    for (bool to_generic : {true, false}) {
      Place from{space, !to_generic}, to{space, to_generic};
      define_load("ld" + to.suffix(), from, {".u32", {"u32"}, 1, kind("u32")}).before +=
          (to_generic ? "; cvta." : "; cvta.to.") + space + ".u64 %x, %x";
    }
  }
}

// These have no result of their own: memory must hold the same afterwards.
inline void define_hints() {
  std::vector<string> all = each("(fence|fence.sc|fence.acq_rel).(cta|gpu|sys)");
  for (const string &text :
       each("(membar.cta|membar.gl|membar.sys|fence.proxy.alias|membar.proxy.alias|nanosleep.u32 20|pmevent 1|"
            "prefetch.global.L1 [%at]|prefetch.global.L2 [%at]|prefetch.L2 [%at]|prefetchu.L1 [%at]|"
            "prefetch.global.L2::evict_last [%at]|applypriority.global.L2::evict_normal [scratch_global], 128|"
            "bar.warp.sync %members)")) {
    all.push_back(text);
  }
  for (const string &text : all) {
    Variant &hint = define(text + " ", {kind("u32")}, {kind("u32")}, [](In x) { return x.a; });
    hint.setup = Place{"global", true}.with_scratch(4);
    hint.before = "st.u32 [%at], $a";
    hint.after = "ld.u32 $d, [%at]";
    hint.skipped = [](In x, Wants &wants) { wants = x.a; };
    hint.sample = 128;
  }
}

inline void define_memory() {
  define_transfers();
  define_atomics();
  define_addresses();
  define_hints();
}
