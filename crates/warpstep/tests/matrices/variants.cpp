// Runs every dense matrix instruction, and the atomics that gather their sums, against the host.
// The layouts are the PTX ISA's.
//
//   variants [--ptx] mma | wmma | wgmma | moves | vector_atomics
#include "operands.h"

namespace {

// "Matrix Fragments for mma": where element `i` of a lane's fragment belongs. A wgmma has 16 rows for each warp.
Place in_a(const Matrix &a, int thread, int i) {
  int packed = a.element.per_register(), halves = std::min(a.rows / 8, 2), index = i / packed;
  return {thread / 32 * 16 + thread % 32 / 4 + 8 * (index % halves),
          thread % 4 * packed + i % packed + 4 * packed * (index / halves)};
}

Place in_b(const Matrix &b, int lane, int i) {
  int packed = b.element.per_register();
  return {lane % 4 * packed + i % packed + i / packed * 4 * packed, lane / 4};
}

Place in_sums(const Matrix &, int thread, int i) {
  return {thread / 32 * 16 + thread % 32 / 4 + (i & 2) * 4, thread % 4 * 2 + (i & 1) + i / 4 * 8};
}

string spread(Trial &t, const string &name, Matrix &matrix, Place (*place)(const Matrix &, int, int)) {
  return t.fragment(name, matrix.element, matrix.values.size() / t.threads,
                    [&](int thread, int i) { return matrix.bits_at(place(matrix, thread, i)); });
}

// Leaves one term in each sum, and makes it too small for a double to hold beside C.
void make_inexact(Matrix &a) {
  for (int i = 0; i < a.rows * a.columns; i++) a.values[i] *= i % a.columns == i / a.columns % a.columns ? 0x1p-55L : 0;
}

void define_mma(const string &name) {
  Opcode op(name);
  auto [m, n, k] = Shape(op);
  auto types = types_of(op);
  Matrix a(types[1], m, k), b(types[2], k, n), c(types[3], m, n);
  if (op.rounding() != Rounding::nearest_even) make_inexact(a);
  Matrix d = product(op, types[0], a, b, &c);
  Trial &t = trial(name);
  t.add(name + " " + spread(t, "%d", d, in_sums) + ", " + spread(t, "%a", a, in_a) + ", " + spread(t, "%b", b, in_b) +
        ", " + spread(t, "%c", c, in_sums));
}

// m8n8k4 on halves is four products, each in two groups of four lanes.
void define_quads(const string &name) {
  Opcode op(name);
  auto types = types_of(op);
  std::vector<Matrix> a, b, c, d;
  for (int i = 0; i < 4; i++) {
    a.emplace_back("f16", 8, 4), b.emplace_back("f16", 4, 8), c.emplace_back(types[3], 8, 8);
    d.push_back(product(op, types[0], a[i], b[i], &c[i]));
  }
  Trial &t = trial(name);
  auto fragment = [&](const string &name, std::vector<Matrix> &four, int count, auto place) {
    return t.fragment(name, four[0].element, count,
                      [&](int lane, int i) { return four[lane % 16 / 4].bits_at(place(lane, lane < 16 ? 0 : 4, i)); });
  };
  auto sums = [&](const string &name, std::vector<Matrix> &four) {
    return fragment(name, four, 8, [&](int lane, int high, int i) {
      if (four[0].element.bits == 16) return Place{lane % 4 + high, i};
      return Place{(lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)};
    });
  };
  string left = fragment("%a", a, 4, [&](int lane, int high, int i) {
    return op.words[4] == "row" ? Place{lane % 4 + high, i} : Place{i + high, lane % 4};
  });
  string right = fragment("%b", b, 4, [&](int lane, int high, int i) {
    return op.words[5] == "row" ? Place{lane % 4, i + high} : Place{i, lane % 4 + high};
  });
  t.add(name + " " + sums("%d", d) + ", " + left + ", " + right + ", " + sums("%c", c));
}

void define_all_mma() {
  for (const char *pattern :
       {"m16n8(k8|k16).row.col.(f16.f16.f16.f16|f32.f16.f16.f32|f32.bf16.bf16.f32)",
        "m16n8(k4|k8).row.col.f32.tf32.tf32.f32", "m16n8(k16|k32).row.col.f32.(e4m3|e5m2).(e4m3|e5m2).f32",
        "m16n8(k16|k32).row.col.f16.(e4m3|e5m2).(e4m3|e5m2).f16",
        "(m8n8k4|m16n8k4|m16n8k8|m16n8k16).row.col(|.rn|.rz|.rm|.rp).f64.f64.f64.f64",
        "(m8n8k16|m16n8k16|m16n8k32).row.col(|.satfinite).s32.(s8|u8).(s8|u8).s32",
        "(m8n8k32|m16n8k32|m16n8k64).row.col(|.satfinite).s32.(s4|u4).(s4|u4).s32",
        "(m8n8k128|m16n8k128|m16n8k256).row.col.s32.b1.b1.s32.(xor|and).popc"}) {
    for (const string &name : each(pattern)) define_mma("mma.sync.aligned." + name);
  }
  for (const string &name : each("(row|col).(row|col).(f16.f16.f16.f16|f32.f16.f16.f16|f32.f16.f16.f32)")) {
    define_quads("mma.sync.aligned.m8n8k4." + name);
  }
}

// The matrix as memory has it, with `stride` elements from one row or column to the next.
Words laid_out(Matrix &matrix, bool by_rows, int stride) {
  Words words((by_rows ? matrix.rows : matrix.columns) * stride * matrix.element.bits / 32);
  for (int i = 0; i < matrix.rows; i++) {
    for (int j = 0; j < matrix.columns; j++) {
      put(words, by_rows ? i * stride + j : j * stride + i, matrix.element.bits, matrix.bits_at({i, j}));
    }
  }
  return words;
}

// Loads or stores a fragment, in a state space and with a stride that are drawn at random.
string wmma_transfer(Trial &t, const string &role, Matrix &matrix, const string &shape, string layout = "") {
  if (layout.empty()) layout = chance.below(2) ? "row" : "col";
  const Element &element = matrix.element;
  int width = layout == "row" ? matrix.columns : matrix.rows, stride = width, unit = 256 / element.bits;
  if (chance.below(2)) stride = (width / unit + 1) * unit;
  int count = matrix.values.size() / 32 / element.per_register();
  if (element.name == "f16" && role < "c") count = 8;
  string list, space = chance.pick(std::vector<string>{"", ".global", role == "d" ? "" : ".shared"});
  t.declarations += (element.bits == 64 ? ".reg .b64 %" : ".reg .b32 %") + role + "<" + to_string(count) + ">;\n";
  for (int i = 0; i < count; i++) list += (i ? ", %" : "{%") + role + to_string(i);
  list += "}";
  Words words = laid_out(matrix, layout == "row", stride);
  string rest = ".sync.aligned." + layout + "." + shape + space + "." + element.name;
  string last = stride == width ? "" : ", " + to_string(stride);
  if (role == "d") {
    t.wanted = words;
    return list + "|wmma.store.d" + rest + " [%out], " + list + last;
  }
  if (space == ".shared") t.share("tile_" + role, words);
  string address = space == ".shared" ? "tile_" + role : "%in+" + to_string(t.give(words));
  t.add("wmma.load." + role + rest + " " + list + ", [" + address + "]" + last);
  return list;
}

void define_wmma(const string &name) {
  Opcode op(name);
  auto [m, n, k] = Shape(op);
  auto types = types_of(op);
  if (types.size() == 2) types = {types[0], "f16", "f16", types[1]};
  auto layouts = std::find(op.words.begin(), op.words.end(), "aligned") + 1;
  Matrix a(types[1], m, k), b(types[2], k, n), c(types[3], m, n);
  if (op.rounding() != Rounding::nearest_even) make_inexact(a);
  Matrix d = product(op, types[0], a, b, &c);
  Trial &t = trial(name);
  string sources = wmma_transfer(t, "a", a, layouts[2], layouts[0]);
  sources += ", " + wmma_transfer(t, "b", b, layouts[2], layouts[1]);
  sources += ", " + wmma_transfer(t, "c", c, layouts[2]);
  string results = wmma_transfer(t, "d", d, layouts[2]);
  t.add(name + " " + results.substr(0, results.find('|')) + ", " + sources);
  t.add(results.substr(results.find('|') + 1));
}

void define_all_wmma() {
  const string any = "wmma.mma.sync.aligned.(row|col).(row|col).", wide = any + "(m16n16k16|m8n32k16|m32n8k16).";
  for (const string &pattern : std::vector<string>{
           wide + "(f16|f32).(f16|f32)", wide + "f32.bf16.bf16.f32", wide + "s32.(s8.s8|u8.u8).s32(|.satfinite)",
           any + "m16n16k8.f32.tf32.tf32.f32", any + "m8n8k4(|.rn|.rz|.rm|.rp).f64.f64.f64.f64",
           "wmma.mma.sync.aligned.row.col.m8n8k32.s32.(s4.s4|u4.u4).s32(|.satfinite)",
           "wmma.mma.(xor|and).popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32"}) {
    for (const string &name : each(pattern)) define_wmma(name);
  }
}

// Puts a factor in shared memory by "Canonical Layouts", and its descriptor in `target`.
// `value(line, k)` gives the bits for a row of A or a column of B.
template <class Value>
void describe(Trial &t, const string &target, int lines, int bits, int mode, bool transposed, Value value) {
  const int T = 128 / bits, depth = 256 / bits, units = std::array{1, 8, 4, 2}[mode], atom = 8 * units * T;
  // The offsets are in elements here. Either may be the greater.
  int across = transposed && mode ? (lines + units * T - 1) / (units * T) : lines / 8, inner = atom,
      outer = across * atom;
  if (chance.below(2)) outer = atom, inner = 2 * atom;
  int LBO = transposed && mode ? inner : outer, SBO = transposed && mode ? outer : inner;
  if (mode && !transposed) SBO = atom, LBO = T;
  // A kernel steps along the sum by moving the start, and may begin the pattern off its boundary.
  int skipped = transposed || !mode ? 0 : 32 * chance.below(units / 2), pattern = mode ? 128 * chance.below(2) : 0;
  Words words;
  for (int line = 0; line < lines; line++) {
    for (int k = 0; k < depth; k++) {
      int offset = !transposed ? line % 8 * units * T + line / 8 * SBO + k % T + k / T * (mode ? T : LBO)
                   : mode      ? line % (units * T) + line / (units * T) * LBO + k % 8 * units * T + k / 8 * SBO
                               : line % T + line / T * SBO + k % 8 * T + k / 8 * LBO;
      int byte = offset * bits / 8 + skipped;
      byte = pattern + (byte ^ (byte >> 7 & (units - 1)) << 4);
      put(words, (byte * 8 + offset * bits % 8) / bits, bits, value(line, k));
    }
  }
  string name = t.dynamic_shared || chance.below(2) ? "factor_" + target.substr(1) : "dynamic";
  t.share(name, words);
  u64 fields = u64(LBO / T) << 16 | u64(SBO / T) << 32 | u64(pattern >> 7) << 49 | u64(mode) << 62;
  t.add("mov.u64 %at, " + name);
  t.add("add.u64 %at, %at, " + to_string(pattern + skipped));
  t.add("bfe.u64 %at, %at, 4, 14");
  t.add("or.b64 " + target + ", %at, " + to_string(fields));
}

void define_wgmma(const string &name, int mode, bool transposed) {
  Opcode op(name);
  auto [m, n, k] = Shape(op);
  auto types = types_of(op);
  Matrix a(types[1], m, k), b(types[2], k, n), c(types[0], m, n);
  bool in_registers = !chance.below(3), adds = chance.below(4), is_float = !a.element.is_int();
  int scale_a = is_float && chance.below(2) ? -1 : 1, scale_b = is_float && chance.below(2) ? -1 : 1;
  Matrix d = product(op, types[0], a, b, adds ? &c : nullptr, scale_a * scale_b);
  Trial &t = trial(name + " with swizzle mode " + to_string(mode) + (transposed ? ", transposed" : ""));
  t.threads = 128;
  // A GPU ignores the low 13 bits of a tf32.
  auto noise = [&] { return types[1] == "tf32" ? chance.below(1 << 13) : 0; };
  int bits = a.element.bits;
  if (!in_registers) {
    describe(t, "%left", m, bits, mode, transposed, [&](int i, int k) { return a.bits_at({i, k}) | noise(); });
  }
  describe(t, "%right", n, bits, mode, transposed, [&](int j, int k) { return b.bits_at({k, j}) | noise(); });
  string left = in_registers ? spread(t, "%a", a, in_a) : "%left", sums = spread(t, "%d", d, in_sums), rest;
  spread(t, "%c", c, in_sums);
  for (int i = 0; i < n * c.element.bits / 64; i++) t.add("mov.b32 %d" + to_string(i) + ", %c" + to_string(i));
  if (is_float) rest += ", " + to_string(scale_a) + ", " + to_string(scale_b);
  for (int i = in_registers; i < 2 && bits == 16; i++) rest += ", " + to_string(transposed);
  t.add(string("setp.") + (adds ? "lt" : "ge") + ".u32 %p, %t, 128");
  t.add("fence.proxy.async");
  t.add("bar.sync 0");
  t.add("wgmma.fence.sync.aligned");
  t.add(name + " " + sums + ", " + left + ", %right, " + (chance.below(2) ? "%p" : to_string(adds)) + rest);
  t.add("wgmma.commit_group.sync.aligned");
  t.add("wgmma.wait_group.sync.aligned 0");
}

void define_all_wgmma() {
  const string start = "wgmma.mma_async.sync.aligned.m64n";
  for (int n = 8; n <= 256; n += 8) define_wgmma(start + to_string(n) + "k16.f32.f16.f16", n / 8 % 4, n / 32 % 2);
  for (const char *pattern :
       {"k16.(f16.f16.f16|f32.bf16.bf16)", "k8.f32.tf32.tf32", "k32.(f16|f32).(e4m3|e5m2).(e4m3|e5m2)",
        "k32(|.satfinite).s32.(s8|u8).(s8|u8)", "k256.s32.b1.b1.and.popc"}) {
    for (const string &rest : each(pattern)) {
      for (int variant = 0; variant < (rest[1] == '1' ? 8 : 4); variant++) {
        define_wgmma(start + to_string(chance.pick(std::array{8, 16, 24, 48, 80})) + rest, variant % 4, variant / 4);
      }
    }
  }
}

// "Each thread loads fragments of a row": lane 4r + c has elements 2c and 2c + 1 of row r, or of column r.
void define_move(const string &name) {
  Opcode op(name);
  int count = op.has("x4") ? 4 : op.has("x2") ? 2 : 1;
  Trial &t = trial(name);
  std::vector<uint16_t> values(8 * 8 * count);
  for (uint16_t &value : values) value = chance.next();
  auto tiles = [&](const string &name, bool transposed) {
    return t.fragment(name, Element{"f16"}, 2 * count, [&](int lane, int i) {
      int line = lane / 4, within = lane % 4 * 2 + i % 2;
      return values[i / 2 * 64 + (transposed ? within * 8 + line : line * 8 + within)];
    });
  };
  if (op.has("movmatrix")) {
    tiles("%a", false), tiles("%d", true);
    return t.add(name + " %d0, %a0");
  }
  // The lines are scattered, and the lanes that give none have wild addresses.
  Words memory(4 * 37), offsets(32, 0x7777777);
  for (int line = 0; line < 8 * count; line++) {
    offsets[line] = line * 11 % 37 * 16;
    for (int i = 0; i < 8; i++) put(memory, offsets[line] / 2 + i, 16, values[8 * line + i]);
  }
  bool loads = op.has("ldmatrix");
  t.share("lines", loads ? memory : Words(memory.size()));
  t.registers("%o", offsets, false, false);
  string registers = tiles(loads ? "%d" : "%a", op.has("trans"));
  t.add(name.find("shared") == string::npos ? "mov.u64 %at, %shared" : "mov.u64 %at, lines");
  t.add("mad.wide.u32 %at, %o0, 1, %at");
  t.add("sub.u64 %at, %at, 48");
  t.add(name + (loads ? " " + registers + ", [%at+48]" : " [%at+48], " + registers));
  if (loads) return;
  t.add("bar.sync 0");
  t.copy("%out", "%shared", memory.size());
  t.wanted = memory;
}

void define_all_moves() {
  for (const string &name : each("(ld|st)matrix.sync.aligned.m8n8.(x1|x2|x4)(|.trans)(|.shared|.shared::cta).b16")) {
    define_move(name);
  }
  define_move("movmatrix.sync.aligned.m8n8.trans.b16");
}

// Every lane updates the same vector, one after another.
void define_vector_atomic(const string &name) {
  Opcode op(name);
  const string &type = op.from_end(0);
  Element element{type.substr(0, type.find('x'))};
  int registers = op.from_end(1)[1] - '0', bits = type.back() == '2' ? 32 : 16, count = registers * bits / element.bits;
  Matrix values(element.name, 33, count);
  Trial &t = trial(name);
  t.fragment("%a", element, count, [&](int lane, int i) { return values.bits_at({lane, i}); });
  string list, olds;
  for (int i = 0; i < registers; i++) {
    list += (i ? ", %v" : "{%v") + to_string(i), olds += (i ? ", %w" : "{%w") + to_string(i);
    if (bits == 32) t.add("mov.b32 %v" + to_string(i) + ", %a" + to_string(i));
    else if (i % 2) t.add("mov.b32 {%v" + to_string(i - 1) + ", %v" + to_string(i) + "}, %a" + to_string(i / 2));
  }
  t.declarations += ".reg .b" + to_string(bits) + " %v<8>, %w<8>;\n";
  bool returns = op.has("atom");
  t.add(name + (returns ? " " + olds + "}," : "") + " [%out], " + list + "}");
  t.add("mad.wide.u32 %at, %t, 16, %out");
  if (returns) t.add("st.global.v" + to_string(registers) + ".b" + to_string(bits) + " [%at+16], " + olds + "}");
  for (int i = 0; i < count; i++) {
    Real held = 0;
    for (int lane = 0; lane < 32; lane++) {
      if (returns) put(t.wanted, (lane + 1) * 128 / element.bits + i, element.bits, element.encode(held));
      Real own = values.at(lane, i);
      held = op.has("add") ? held + own : op.has("min") ? std::min(held, own) : std::max(held, own);
    }
    put(t.wanted, i, element.bits, element.encode(held));
  }
}

void define_all_vector_atomics() {
  for (const char *pattern : {"add.(v2|v4).f32", "(add|min|max).noftz.(v2|v4).(f16|bf16|f16x2|bf16x2)"}) {
    for (const string &name : each(string("(atom|red).global.") + pattern)) define_vector_atomic(name);
  }
  for (const string &name : each("red.global.(add|min|max).noftz.v8.(f16|bf16)")) define_vector_atomic(name);

  // Each lane gets the 16 bytes of the one before it.
  Trial &t = trial("atom.exch.b128");
  t.wanted.resize(4 * 33);
  for (uint32_t lane = 0; lane < 32; lane++)
    t.wanted[lane == 31 ? 0 : 4 * lane + 8] = t.wanted[lane == 31 ? 2 : 4 * lane + 10] = lane;
  t.declarations += ".reg .b128 %own, %old;\n";
  t.give({0});
  t.add("cvt.u64.u32 %left, %t");
  t.add("mov.b128 %own, {%left, %left}");
  t.add("atom.global.exch.b128 %old, [%out], %own");
  t.add("mad.wide.u32 %at, %t, 16, %out");
  t.add("st.global.b128 [%at+16], %old");
}

bool passes(const Trial &t, CUfunction kernel) {
  activity = t.title.c_str();
  Words got(t.wanted.size());
  CUdeviceptr in, out;
  void *arguments[] = {&in, &out};
  DRIVER(cuMemAlloc, &in, 4 * t.input.size());
  DRIVER(cuMemAlloc, &out, 4 * got.size());
  DRIVER(cuMemcpyHtoD, in, t.input.data(), 4 * t.input.size());
  DRIVER(cuMemsetD32, out, 0, got.size());
  DRIVER(cuLaunchKernel, kernel, 1, 1, 1, t.threads, 1, 1, t.dynamic_shared, nullptr, arguments, nullptr);
  DRIVER(cuMemcpyDtoH, got.data(), out, 4 * got.size());
  DRIVER(cuMemFree, in);
  DRIVER(cuMemFree, out);
  auto [have, want] = std::mismatch(got.begin(), got.end(), t.wanted.begin());
  if (have != got.end()) printf("%s: word %td is %x, not %x\n", activity, have - got.begin(), *have, *want);
  return have == got.end();
}

}  // namespace

int main(int argc, char **argv) {
  const std::map<string, void (*)()> families{{"mma", define_all_mma},
                                              {"wmma", define_all_wmma},
                                              {"wgmma", define_all_wgmma},
                                              {"moves", define_all_moves},
                                              {"vector_atomics", define_all_vector_atomics}};
  families.at(argv[argc - 1])();
  string ptx = ".version 8.8\n.target sm_90a\n.address_size 64\n.extern .shared .align 1024 .b8 dynamic[];\n";
  for (size_t i = 0; i < trials.size(); i++) ptx += trials[i].kernel("v" + to_string(i));
  if (argv[1] == string("--ptx")) return fputs(ptx.c_str(), stdout) < 0;

  CUcontext context;
  CUmodule module;
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);
  DRIVER(cuModuleLoadData, &module, ptx.c_str());
  size_t wrong = 0;
  for (size_t i = 0; i < trials.size(); i++) {
    CUfunction kernel;
    DRIVER(cuModuleGetFunction, &kernel, module, ("v" + to_string(i)).c_str());
    wrong += !passes(trials[i], kernel);
  }
  printf("%zu variants, %zu wrong\n", trials.size(), wrong);
  return wrong != 0;
}
