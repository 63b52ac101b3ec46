//! Random kernels with branches, loops, calls and accesses of every shape, some of them bad.

use std::fmt::Write;

/// The bytes of each of the two global arrays, and of the shared one.
pub const ARRAY_BYTES: usize = 8192;
/// How many words each thread leaves in the results.
pub const RESULT_WORDS: usize = WORDS + 2 * WIDES + TRUTHS;
const WORDS: usize = 8;
const WIDES: usize = 4;
const TRUTHS: usize = 3;

/// Each instruction with its operands: `r` a word, `d` two, `p` a truth value, `m` a sign's mask, and `s` a word
/// that is often a small number. Capitals are results.
#[rustfmt::skip]
const INTEGER: &[(&str, &str)] = &[
    ("mov.b32", "Rr"), ("mov.b64", "Dd"), ("add.s32|sub.s32|mul.lo.s32|or.b32", "Rrs"), ("mad.lo.s32", "Rrsr"),
    ("add.s32|sub.s32|mul.lo.s32|and.b32|or.b32|xor.b32", "Rrr"), ("not.b32|neg.s32|abs.s32|popc.b32|brev.b32", "Rr"),
    ("shl.b32|shr.u32|shr.s32", "Rrs"), ("shl.b64|shr.u64|shr.s64", "Dds"), ("mul.wide.s32|mul.wide.u32", "Drs"),
    ("cvt.s64.s32|cvt.u64.u32", "Dr"), ("and.b32", "Rrs"), ("cvt.u32.u64", "Rd"), ("cvt.s32.s8|cvt.u32.u16|cvt.s32.s16", "Rr"),
    ("add.s64|sub.s64|mul.lo.s64|and.b64|or.b64|min.s64", "Ddd"), ("mad.lo.s64", "Dddd"), ("mad.wide.s32", "Drsd"),
    ("min.s32|min.u32|max.s32|max.u32|mul.hi.s32|mul.hi.u32|div.s32|rem.u32", "Rrr"), ("selp.b32", "Rrrp"),
    ("bfe.u32|bfe.s32|shf.l.wrap.b32|shf.r.clamp.b32|shf.r.wrap.b32|prmt.b32", "Rrss"), ("bfi.b32", "Rrrss"),
    ("setp.lt.s32|setp.le.s32|setp.gt.u32|setp.ge.u32|setp.eq.s32|setp.ne.s32", "Prs"),
    ("setp.lt.s64|setp.le.s64|setp.lt.u64|setp.ge.u64|setp.eq.s64|setp.ne.s64", "Pdd"),
    ("and.pred|or.pred|xor.pred", "Ppp"), ("not.pred|mov.pred", "Pp"), ("xor.b32|div.u32|rem.s32", "Rrs"), ("selp.b64", "Dddp"),
    ("lop3.b32", "Rrrrt"), ("mul.lo.s64|mul.hi.u64|div.u64|rem.s64|xor.b64|max.u64", "Ddd"), ("not.b64|abs.s64", "Dd"),
];
#[rustfmt::skip]
const FLOAT: &[(&str, &str)] = &[
    ("add.f32|sub.f32|mul.f32|div.rn.f32|min.f32|max.f32|add.ftz.f32|mul.sat.f32|max.ftz.f32|min.NaN.f32|add.rm.f32|sub.rm.ftz.f32|mul.rp.f32|mul.rz.ftz.f32", "Rff"),
    ("fma.rn.f32|fma.rn.ftz.sat.f32|fma.rm.f32|fma.rz.ftz.f32|fma.rp.f32", "Rfff"),
    ("abs.f32|neg.f32|sqrt.rn.f32|rcp.rn.f32|rsqrt.approx.f32|rsqrt.approx.ftz.f32|ex2.approx.ftz.f32|ex2.approx.f32", "Rf"),
    ("cvt.rn.f32.s32|cvt.rn.f32.u32|cvt.rzi.s32.f32|cvt.rni.s32.f32|cvt.sat.f32.f32|cvt.ftz.f32.f32", "Rf"),
    ("cvt.rni.f32.f32|cvt.rmi.f32.f32|cvt.rpi.ftz.f32.f32|cvt.rzi.f32.f32", "Rf"),
    ("setp.lt.f32|setp.ltu.f32|setp.le.f32|setp.geu.f32|setp.eq.ftz.f32|setp.equ.f32|setp.ne.f32|setp.neu.f32|setp.nan.f32|setp.num.f32", "Pff"),
    ("and.b32|or.b32|xor.b32", "Rfm"),
    ("add.rn.f64|mul.rn.f64|sub.rn.f64|max.f64", "Dgg"), ("fma.rn.f64", "Dggg"), ("neg.f64|sqrt.rn.f64", "Dg"), ("setp.lt.f64", "Pgg"),
    ("cvt.f64.f32|cvt.rn.f64.s32", "Dr"), ("cvt.rn.f32.f64", "Rd"),
];
pub const EDGES: &[u32] = &[
    0,
    1,
    2,
    31,
    32,
    33,
    64,
    !0,
    !15,
    0x7fff_fff0,
    0x7fff_ffff,
    0x8000_0000,
    0x8000_0001,
    0x3f80_0000,
    0xbfc0_0000,
    0x4020_0000,
    0x7f80_0000,
    0xff80_0000,
    0x7fc0_0001,
    0x0080_0000,
    0x4f00_0000,
];

pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    pub fn word(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 32) as u32
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.word() as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

struct Writer<'r> {
    random: &'r mut Random,
    text: String,
    labels: usize,
    /// The labels ahead that end the enclosing branches and loops.
    ways_out: Vec<String>,
    has_stack: bool,
    /// It makes no bad access, and leaves nothing unset.
    is_careful: bool,
}

macro_rules! line {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        writeln!($writer.text, "{line}").unwrap()
    }};
}

/// The kernel takes two arrays, room for the results, and a number.
pub fn random(random: &mut Random) -> String {
    let (has_stack, is_careful) = (random.below(3) == 0, random.below(2) == 0);
    let mut writer =
        Writer { random, text: String::new(), labels: 0, ways_out: Vec::new(), has_stack, is_careful };
    writer.kernel();
    writer.text
}

impl Writer<'_> {
    fn kernel(&mut self) {
        line!(
            self,
            ".version 8.0\n.target sm_80\n.address_size 64
            .func (.param .b32 out) mixed(.param .b32 a, .param .b32 b) {{
                .reg .b32 %x<3>; .reg .pred %q;
                ld.param.b32 %x0, [a]; ld.param.b32 %x1, [b]; mad.lo.s32 %x2, %x0, 3, %x1;
                setp.lt.u32 %q, %x0, 40; @%q bra small; xor.b32 %x2, %x2, %x1;
                small: st.param.b32 [out], %x2; ret;
            }}
            .entry random(.param .u64 first, .param .u64 second, .param .u64 results, .param .u32 number) {{
            .reg .b32 %r<{WORDS}>, %t<4>, %k<4>, %n, %local, %global; .reg .b64 %d<{WIDES}>, %base<2>, %at, %by;
            .reg .pred %p<{TRUTHS}>, %q;
            .shared .align 16 .b8 tile[{ARRAY_BYTES}];
            ld.param.u64 %base0, [first]; ld.param.u64 %base1, [second]; ld.param.u32 %n, [number];
            mov.u32 %t0, %ntid.x; mov.u32 %t1, %tid.y; mov.u32 %t2, %tid.x; mad.lo.s32 %local, %t1, %t0, %t2;
            mov.u32 %t1, %ntid.y; mul.lo.s32 %t3, %t0, %t1; mov.u32 %t1, %ctaid.x; mad.lo.s32 %global, %t1, %t3, %local;"
        );
        if self.has_stack {
            line!(self, ".local .align 16 .b8 stack[64];");
        }
        if self.is_careful {
            line!(
                self,
                "mov.u32 %k0, %local; mov.u32 %t1, tile;
                fill: mad.lo.s32 %t2, %k0, 4, %t1; st.shared.b32 [%t2], %k0; add.s32 %k0, %k0, %t3;
                setp.lt.u32 %q, %k0, {}; @%q bra fill; bar.sync 0;",
                ARRAY_BYTES / 4
            );
        }
        for word in 0..WORDS {
            let source = self
                .random
                .pick(&["%local", "%global", "%tid.x", "%tid.y", "%ctaid.x", "%n", "%laneid", "7"]);
            line!(self, "mov.u32 %r{word}, {source};");
        }
        (0..WIDES).for_each(|wide| line!(self, "cvt.s64.s32 %d{wide}, %r{wide};"));
        (0..TRUTHS).for_each(|truth| line!(self, "setp.lt.s32 %p{truth}, %r{truth}, {};", 1 + 20 * truth));
        for phase in 0..1 + self.random.below(4) {
            // Some phases are repeated, which puts their barriers in a loop.
            line!(self, "mov.u32 %k3, {}; phase{phase}:", self.random.pick(&[1, 1, 3]));
            self.statements(0);
            line!(self, "bar.sync 0; sub.s32 %k3, %k3, 1; setp.gt.s32 %q, %k3, 0; @%q bra phase{phase};");
        }
        line!(self, "ld.param.u64 %at, [results]; mad.wide.u32 %at, %global, {}, %at;", 4 * RESULT_WORDS);
        // Some values are left to die.
        let mut places = (0..).step_by(4);
        let words = (0..WORDS).map(|word| format!("mov.b32 %t0, %r{word};"));
        let halves = (0..2 * WIDES)
            .map(|half| format!("mov.b64 {{%t{}, %t{}}}, %d{};", half % 2, 1 - half % 2, half / 2));
        for value in
            words.chain(halves).chain((0..TRUTHS).map(|truth| format!("selp.b32 %t0, 1, 0, %p{truth};")))
        {
            if self.random.below(5) > 0 {
                line!(self, "{value} st.global.b32 [%at+{}], %t0;", places.next().unwrap());
            }
        }
        line!(self, "ret; }}");
    }

    fn operand(&mut self, kind: char) -> String {
        match kind {
            'r' if self.random.below(6) == 0 => self.random.pick(EDGES).to_string(),
            'f' if self.random.below(6) == 0 => format!("0f{:08x}", self.random.pick(EDGES)),
            'r' | 's' if self.random.below(6) == 0 => {
                self.random.pick(&["%n", "%local", "%global"]).to_owned()
            }
            's' if self.random.below(3) > 0 => {
                self.random.pick(&[-3, -1, 0, 1, 2, 4, 5, 16, 30, 31, 32, 32, 40, 255, 256, -32]).to_string()
            }
            'd' if self.random.below(6) == 0 => {
                self.random.pick(&[-20, 4, 0xffff_fff0_i64, 1 << 32, 1 << 40]).to_string()
            }
            'm' => self.random.pick(&[0x7fff_ffff, 0x8000_0000_u32]).to_string(),
            't' => self.random.below(256).to_string(),
            'D' | 'd' | 'g' => format!("%d{}", self.random.below(WIDES)),
            'P' | 'p' => format!("%p{}", self.random.below(TRUTHS)),
            _ => format!("%r{}", self.random.below(WORDS)),
        }
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..1 + self.random.below(12 >> depth) {
            let (a, b, truth) = (self.operand('R'), self.operand('R'), self.operand('p'));
            self.labels += 1;
            let label = self.labels;
            match self.random.below(if depth < 3 { 44 } else { 37 }) {
                0..18 => self.compute(INTEGER),
                18 => self.extend_by_shifting(),
                19..23 => self.compute(FLOAT),
                23..32 => self.access(),
                32 => self.collective(&a, &b, &truth),
                33 => self.call(&a, &b),
                34 => line!(self, "setp.eq.u32 %q, {a}, 5; @%q exit;"),
                35..37 if depth > 0 => {
                    let way_out = self.random.below(self.ways_out.len());
                    line!(self, "@{truth} bra {};", self.ways_out[way_out]);
                }
                35..37 => {}
                37..41 => {
                    self.ways_out.push(format!("join{label}"));
                    line!(self, "@{truth} bra other{label};");
                    self.statements(depth + 1);
                    line!(self, "bra join{label}; other{label}:");
                    (0..self.random.below(2)).for_each(|_| self.statements(depth + 1));
                    line!(self, "join{label}:");
                    self.ways_out.pop();
                }
                _ => {
                    self.ways_out.extend([format!("next{label}"), format!("done{label}")]);
                    line!(self, "and.b32 %k{depth}, {}, 7; again{label}:", self.operand('s'));
                    self.statements(depth + 1);
                    line!(
                        self,
                        "next{label}: sub.s32 %k{depth}, %k{depth}, 1; setp.gt.s32 %q, %k{depth}, 0;"
                    );
                    line!(self, "@%q bra again{label}; done{label}:");
                    self.ways_out.truncate(self.ways_out.len() - 2);
                }
            }
        }
    }

    fn call(&mut self, a: &str, b: &str) {
        line!(
            self,
            "{{ .param .b32 x; .param .b32 y; .param .b32 z; st.param.b32 [x], {a}; st.param.b32 [y], {b};
            call (z), mixed, (x, y); ld.param.b32 {a}, [z]; }}"
        )
    }

    fn extend_by_shifting(&mut self) {
        let (wide, by, addend) = (self.operand('D'), self.random.pick(&[30, 32]), self.operand('d'));
        line!(self, "shl.b64 %by, {wide}, 32; add.s64 %by, %by, {addend}; shr.s64 {wide}, %by, {by};")
    }

    fn collective(&mut self, a: &str, b: &str, truth: &str) {
        if self.random.below(3) == 0 {
            let vote = self.random.pick(&["ballot.b32", "ballot.b32", "all.pred", "any.pred"]);
            let result = if vote.ends_with("pred") { self.operand('P') } else { a.to_owned() };
            return line!(self, "activemask.b32 %t0; vote.sync.{vote} {result}, {truth}, %t0;");
        }
        let (mode, bounds) = self.random.pick(&[("up", 0), ("down", 31), ("bfly", 31), ("idx", 0x101f)]);
        let lane = self.operand('s');
        line!(self, "activemask.b32 %t0; shfl.sync.{mode}.b32 {a}|{truth}, {b}, {lane}, {bounds}, %t0;")
    }

    fn compute(&mut self, table: &[(&str, &str)]) {
        let (names, kinds) = self.random.pick(table);
        let name = self.random.pick(&names.split('|').collect::<Vec<_>>());
        // A conversion takes registers.
        let kinds =
            kinds.chars().map(|kind| if name.starts_with("cvt") { kind.to_ascii_uppercase() } else { kind });
        let operands: Vec<String> = kinds.map(|kind| self.operand(kind)).collect();
        line!(self, "{name} {};", operands.join(", "));
    }

    fn access(&mut self) {
        let (ty, size) = self.random.pick(&[
            ("u8", 1),
            ("s16", 2),
            ("b32", 4),
            ("b32", 4),
            ("b32", 4),
            ("b64", 8),
            ("v4.b32", 16),
        ]);
        let space = self.random.pick(&[
            "global",
            "global",
            "shared",
            "shared",
            if self.has_stack { "local" } else { "global" },
        ]);
        let (index, array) = (self.operand('R'), self.random.below(2));
        let is_write = self.random.below(3) == 0 && (array == 1 || space != "global");
        let elements = if space == "local" { 64 } else { ARRAY_BYTES } / size;
        let mut offset = 0;
        match self.random.below(if self.is_careful { 3 } else { 5 }) {
            0 if space != "local" => {
                let thread = self.random.pick(&["%local", "%local", "%tid.x", "%tid.y"]);
                match self.random.below(6) {
                    0 => line!(self, "mul.lo.s32 %t0, {thread}, {};", self.random.pick(&[2, 3])),
                    1 => line!(self, "xor.b32 %t0, {thread}, {};", self.random.pick(&[1, 7, 16])),
                    2 => line!(self, "and.b32 %t0, {index}, 33; xor.b32 %t0, %t0, {thread};"),
                    _ => line!(self, "mov.b32 %t0, {thread};"),
                }
            }
            0..2 => line!(self, "and.b32 %t0, {index}, {};", elements - 1),
            2 => line!(
                self,
                "and.b32 %t0, {index}, {}; add.s32 %t0, %t0, {};",
                elements / 4 - 1,
                if space == "local" { "1" } else { "%tid.x" }
            ),
            _ => {
                offset = self.random.pick(&[0, 0, 0, 16, -16, 2, 4096]);
                line!(self, "mov.b32 %t0, {index};");
            }
        }
        let is_generic = self.random.below(4) == 0;
        match space {
            "global" => line!(self, "mov.b64 %at, %base{array};"),
            _ => line!(self, "mov.u64 %at, {};", if space == "shared" { "tile" } else { "stack" }),
        }
        if is_generic {
            line!(self, "cvta.{space}.u64 %at, %at;");
            if self.random.below(4) == 0 {
                line!(self, "selp.b64 %at, %at, %base1, {};", self.operand('p'));
            }
        }
        let widening = self.random.pick(&["s32", "s32", "u32"]);
        line!(self, "mul.wide.{widening} %by, %t0, {size}; add.s64 %at, %at, %by;");
        let (place, suffix) =
            (format!("[%at+{offset}]"), if is_generic { String::new() } else { format!(".{space}") });
        let first = self.random.below(WORDS - 3);
        let value = match size {
            8 => self.operand('D'),
            16 => format!("{{%r{first}, %r{}, %r{}, %r{}}}", first + 1, first + 2, first + 3),
            _ => self.operand('R'),
        };
        match (is_write, size == 4 && space != "local", self.random.below(6)) {
            (true, true, 0..2) => {
                line!(
                    self,
                    "red{suffix}.{} {place}, {value};",
                    self.random.pick(&["add.u32", "add.u32", "xor.b32", "max.s32", "min.u32", "and.b32"])
                )
            }
            (true, true, 2) => {
                let op = self.random.pick(&["max.u32", "add.f32", "add.u32", "exch.b32"]);
                line!(self, "atom{suffix}.{op} {value}, {place}, {index};")
            }
            (true, false, 2) if size == 8 && space != "local" => {
                line!(
                    self,
                    "atom{suffix}.add.{} {value}, {place}, {value};",
                    self.random.pick(&["u64", "f64"])
                )
            }
            (_, _, 3) if space != "local" && !self.is_careful => {
                for element in [0, 2, -1] {
                    let place = format!("[%at+{}]", offset + element * size as i32);
                    match is_write && self.random.below(2) == 0 {
                        true => line!(self, "st{suffix}.{ty} {place}, {value};"),
                        false => line!(self, "ld{suffix}.{ty} {value}, {place};"),
                    }
                    self.compute(INTEGER);
                }
            }
            (true, true, 4) if !self.is_careful => line!(self, "st.volatile{suffix}.{ty} {place}, {value};"),
            (true, ..) => line!(self, "st{suffix}.{ty} {place}, {value};"),
            (false, true, 0) => line!(self, "ld.volatile{suffix}.{ty} {value}, {place};"),
            (false, true, 1..3) if !self.is_careful => {
                for word in 0..2 + self.random.below(4) as i32 {
                    line!(self, "ld{suffix}.b32 {}, [%at+{}];", self.operand('R'), offset + 4 * word);
                    self.compute(INTEGER);
                }
            }
            (false, ..) => line!(self, "ld{suffix}.{ty} {value}, {place};"),
        }
    }
}
