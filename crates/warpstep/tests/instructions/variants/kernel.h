// The kernel for one variant: it uses the instruction in several forms, since an engine may take a
// different path for each.
#pragma once
#include "variant.h"

// A block is one warp. The plain form sees every row; the others see this many.
constexpr size_t form_rows = 128;
// The lanes that run the instruction in a partial form.
constexpr unsigned chosen_lanes = 0x6b1d00f6;

enum class Flow { straight, guard, negated_guard, branch, both_branches, two_groups };
enum class Feed { own_row, uniform, literal, rising, falling };

struct Form {
  string name;
  Flow flow = Flow::straight;
  std::array<Feed, 4> feed{};
  Row literal{};
  // The source whose register also takes the first result, or -1.
  int in_place = -1;

  unsigned running() const {
    if (flow == Flow::guard || flow == Flow::branch) return chosen_lanes;
    return flow == Flow::negated_guard ? ~chosen_lanes : ~0u;
  }
  unsigned members(int lane) const {
    if (flow != Flow::two_groups) return running();
    return chosen_lanes >> lane & 1 ? chosen_lanes : ~chosen_lanes;
  }
  // What a result's register holds beforehand.
  u64 old_value() const { return flow == Flow::guard ? 0x5a6b5a6b5a6b5a6b : 0x3c4e3c4e3c4e3c4e; }
};

// The plain form comes last.
inline std::vector<Form> make_forms(const Variant &variant, Random &random) {
  std::vector<Form> forms{{"guarded", Flow::guard}, {"in a branch", Flow::branch}};
  if (variant.text.find("%members") != string::npos) {
    forms.push_back({"in two branches", Flow::both_branches});
    forms.push_back({"in two groups", Flow::two_groups});
  }
  auto feeding = [&](string name, Feed feed) -> Form & {
    return forms.emplace_back(Form{name, Flow::straight, {feed, feed, feed, feed}});
  };
  feeding("uniform", Feed::uniform);
  feeding("uniform and guarded", Feed::uniform).flow = Flow::negated_guard;
  for (size_t i = 0; i < variant.sources.size(); i++) {
    Kind source = variant.sources[i];
    string name = string("$") + "abcz"[i];
    if (source->register_type == variant.results[0]->register_type) {
      Form &form = feeding("in place of " + name, Feed::own_row);
      form.in_place = i;
      if (random.below(2)) form.flow = Flow::negated_guard;
    }
    if (source->literal_domain) {
      Form &form = feeding("literal " + name, Feed::own_row);
      form.feed[i] = Feed::literal;
      form.literal[i] = (random.below(2) ? random.pick(source->edges) : draw(source, random)) & source->literal_domain;
    }
    bool whole = source->is_integer() && source->domain == ones(source->bits);
    if (whole || source == kind("index")) {
      feeding("stepping " + name, Feed::uniform).feed[i] = whole && random.below(2) ? Feed::falling : Feed::rising;
    }
  }
  feeding("plain", Feed::own_row);
  return forms;
}

inline string hex(u64 bits, int digits = 1) {
  char text[17];
  snprintf(text, sizeof text, "%0*llx", digits, bits);
  return text;
}

inline string literal_text(Kind kind, u64 bits) {
  bits &= ones(kind->bits);
  if (kind->register_type == ".f32") return "0f" + hex(bits, 8);
  if (kind->register_type == ".f64") return "0d" + hex(bits, 16);
  return kind->is_signed ? std::to_string((long long)extend(bits, kind->bits, true)) : "0x" + hex(bits);
}

class KernelWriter {
 public:
  // Block `b` takes its uniform sources from row `uniform_row + b`.
  KernelWriter(string &out, const string &name, const Variant &variant, const std::vector<Form> &forms,
               size_t uniform_row)
      : out(out), variant(variant) {
    bool has_image = variant.setup.find("in_param") != string::npos;
    out += ".visible .entry " + name + "(.param .u64 rows, .param .u64 results" +
           (has_image ? ", .param .align 16 .b8 in_param[2048]" : "") + ")\n{\n" +
           ".reg .b32 %l, %blk, %row, %members, %w; .reg .b64 %own, %same, %out, %at, %x;\n"
           ".reg .pred %chosen, %q; .reg .b8 %byte<4>;\n"
           "mov.u32 %l, %tid.x; mov.u32 %blk, %ctaid.x; mad.lo.u32 %row, %blk, 32, %l;\n"
           "ld.param.u64 %x, [rows]; mad.wide.u32 %own, %row, 32, %x; mad.wide.u32 %same, %blk, 32, %x;\n";
    line("add.u64 %same, %same, " + std::to_string(32 * uniform_row));
    line("ld.param.u64 %x, [results]");
    line("mad.wide.u32 %out, %row, " + std::to_string(8 * variant.results.size()) + ", %x");
    line("shr.u32 %w, 0x" + hex(chosen_lanes) + ", %l; and.b32 %w, %w, 1; setp.ne.u32 %chosen, %w, 0");
    line(variant.setup);
    write(forms.back(), forms.size() - 1);
    line("setp.ge.u32 %q, %row, " + std::to_string(form_rows) + "; @%q ret");
    for (size_t i = 0; i + 1 < forms.size(); i++) write(forms[i], i);
    out += "ret;\n}\n";
  }

 private:
  string &out;
  const Variant &variant;
  string operand[26];

  void line(const string &text) {
    if (text.empty()) return;
    for (size_t i = 0; i < text.size(); i++) {
      if (text[i] == '$') out += operand[text[++i] - 'a'];
      else out += text[i];
    }
    out += ";\n";
  }

  void load(const Form &form, int i) {
    Kind kind = variant.sources[i];
    string &name = operand["abcz"[i] - 'a'], bits = std::to_string(kind->bits);
    if (form.feed[i] == Feed::literal) {
      name = literal_text(kind, form.literal[i]);
      return;
    }
    name = string("%") + "abcz"[i];
    line(".reg " + kind->register_type + " " + name);
    string from = (form.feed[i] == Feed::own_row ? ", [%own+" : ", [%same+") + std::to_string(8 * i) + "]";
    if (kind->bits == 1) {
      line("ld.global.b32 %w" + from + "; setp.ne.u32 " + name + ", %w, 0");
    } else if (form.feed[i] == Feed::rising || form.feed[i] == Feed::falling) {
      line(".reg .b" + bits + " %base, %step; ld.global.b" + bits + " %base" + from);
      line("cvt.u" + bits + ".u32 %step, %l");
      line("mad.lo.s" + bits + " " + name + ", %step, " + (form.feed[i] == Feed::rising ? "1" : "-3") + ", %base");
    } else {
      line("ld.global.b" + bits + " " + name + from);
    }
  }

  void write(const Form &form, size_t index) {
    out += "{ // " + form.name + "\n";
    for (size_t i = 0; i < variant.sources.size(); i++) load(form, i);
    for (size_t i = 0; i < variant.results.size(); i++) {
      Kind kind = variant.results[i];
      string &name = operand["defg"[i] - 'a'];
      if (i == 0 && form.in_place >= 0) {
        name = operand["abcz"[form.in_place] - 'a'];
        continue;
      }
      name = string("%") + "defg"[i];
      line(".reg " + kind->register_type + " " + name);
      if (form.running() != ~0u)
        line("mov" + kind->register_type + " " + name + ", " + literal_text(kind, form.old_value()));
    }
    if (variant.text.find("%members") != string::npos) {
      int chosen = __builtin_ctz(chosen_lanes), other = __builtin_ctz(~chosen_lanes);
      line("selp.b32 %members, 0x" + hex(form.members(chosen)) + ", 0x" + hex(form.members(other)) + ", %chosen");
    }
    line(variant.before);
    execute(form.flow);
    line(variant.after);
    for (size_t i = 0; i < variant.results.size(); i++) {
      string to = " [%out+" + std::to_string(8 * (index * form_rows * variant.results.size() + i)) + "], ";
      string name = operand["defg"[i] - 'a'];
      int bits = variant.results[i]->bits;
      line(bits == 1 ? "selp.u32 %w, 1, 0, " + name + "; st.global.b32" + to + "%w"
                     : "st.global.b" + std::to_string(bits) + to + name);
    }
    out += "}\n";
  }

  void execute(Flow flow) {
    const string &text = variant.text;
    switch (flow) {
      case Flow::guard: return line("@%chosen " + text);
      case Flow::negated_guard: return line("@!%chosen " + text);
      case Flow::branch: line("@!%chosen bra joined; " + text); break;
      case Flow::both_branches: line("@!%chosen bra other; " + text + "; bra joined; other: " + text); break;
      default: return line(text);
    }
    out += "joined:\n";
  }
};
