//! Instructions that compilers seldom emit, or that RDNA 3 lacks, against their manuals' formulas on the host.

use amdgpu::Target::{self, *};

use super::snippets::{Machine, Snippet, mixed};

const THREADS: usize = 512;
const EDGES: [u32; 16] = [
    0,
    1,
    0x8000_0000,
    0xffff_ffff,
    0x7fff_ffff,
    0x3f80_0000,
    0xbf00_0000,
    0x7f80_0000,
    0xff80_0000,
    0x7fc0_0000,
    0x0080_0000,
    0x7f00_0000,
    0x8000_7fff,
    0x4370_0000,
    0x43e8_0000,
    0x4770_0000,
];

/// One thread's view of the registers before the instruction. `v0` to `v5` are sources, and `v7` is 0.
struct In<'t> {
    a: u32,
    b: u32,
    c: u32,
    /// `v6`, which gets the result.
    old: u32,
    lane: usize,
    wave: &'t [Vec<u32>],
}

impl In<'_> {
    fn floats(&self) -> [f32; 3] {
        [self.a, self.b, self.c].map(f32::from_bits)
    }

    fn wide(&self, first: usize) -> u64 {
        u64::from(self.wave[self.lane][first + 1]) << 32 | u64::from(self.wave[self.lane][first])
    }

    /// `v0` of another lane, or the old result if there is none.
    fn from(&self, lane: Option<usize>) -> u32 {
        lane.and_then(|lane| self.wave.get(lane)).map_or(self.old, |registers| registers[0])
    }
}

fn signed(word: u32, at: u32, bits: u32) -> i64 {
    i64::from((word >> at << (32 - bits)) as i32 >> (32 - bits))
}

fn unsigned(word: u32, at: u32, bits: u32) -> i64 {
    i64::from(word >> at << (32 - bits) >> (32 - bits))
}

fn distance(a: u32, b: u32, is_masked: bool) -> u32 {
    let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    pairs.filter(|&(_, b)| b != 0 || !is_masked).map(|(a, b)| u32::from(a.abs_diff(b))).sum()
}

/// The size of an 8-bit float's low seven bits, were they a number.
fn byte_size(code: u32, fraction: u32, bias: i32) -> f32 {
    let (exponent, rest) = ((code >> fraction) as i32, code & ((1 << fraction) - 1));
    (rest + (u32::from(exponent > 0) << fraction)) as f32
        * 2f32.powi(exponent.max(1) - bias - fraction as i32)
}

/// The code whose size is nearest, up to `overflow`, which stands for all that is too large.
fn nearest_byte(value: f32, fraction: u32, bias: i32, overflow: u32) -> u32 {
    let is_past = |&code: &u32| {
        let middle = (byte_size(code, fraction, bias) + byte_size(code + 1, fraction, bias)) / 2.0;
        value.abs() > middle || value.abs() == middle && code % 2 == 1 || value.is_nan()
    };
    (0..overflow).take_while(is_past).count() as u32
}

fn cdna_byte(value: f32, fraction: u32, bias: i32) -> u32 {
    let code = nearest_byte(value, fraction, bias, 0x80);
    if code == 0 { 0 } else { code | value.to_bits() >> 31 << 7 }
}

fn of_byte(byte: u32, fraction: u32, bias: i32, is_nan: bool) -> u32 {
    if is_nan { NAN } else { byte_size(byte & 0x7f, fraction, bias).to_bits() | byte >> 7 << 31 }
}

const NAN: u32 = 0x7fff_ffff;

fn single(value: f32) -> u32 {
    if value.is_nan() { NAN } else { value.to_bits() }
}

/// Both words of a double as one, and 0 for a NaN.
fn folded(value: f64) -> u32 {
    if value.is_nan() { 0 } else { value.to_bits() as u32 ^ (value.to_bits() >> 32) as u32 }
}

fn extreme(values: &[f32], is_least: bool) -> f32 {
    let ordered = values.iter().copied();
    let chosen = if is_least { ordered.min_by(f32::total_cmp) } else { ordered.max_by(f32::total_cmp) };
    if values.iter().any(|value| value.is_nan()) { f32::NAN } else { chosen.unwrap() }
}

type Case = (&'static str, fn(&In) -> u32);

/// Adding `v7` to the estimate hides from warpstep that these steps are a division.
const DIVISIONS: &[Case] = &[
    (
        "v_div_scale_f32 v8, s[0:1], v1, v1, v0; v_rcp_f32 v9, v8; v_div_scale_f32 v10, vcc, v0, v1, v0; \
         v_fma_f32 v11, -v8, v9, 1.0; v_fma_f32 v9, v11, v9, v9; v_mul_f32 v11, v10, v9; v_fma_f32 v12, -v8, v11, v10; \
         v_fma_f32 v11, v12, v9, v11; v_fma_f32 v8, -v8, v11, v10; v_div_fmas_f32 v8, v8, v9, v11; v_add_u32 v8, v8, v7; \
         v_div_fixup_f32 v6, v8, v1, v0",
        |x| single(x.floats()[0] / x.floats()[1]),
    ),
    (
        "v_div_scale_f64 v[8:9], s[0:1], v[2:3], v[2:3], v[0:1]; v_rcp_f64 v[10:11], v[8:9]; \
         v_fma_f64 v[12:13], -v[8:9], v[10:11], 1.0; v_fma_f64 v[10:11], v[10:11], v[12:13], v[10:11]; \
         v_div_scale_f64 v[12:13], vcc, v[0:1], v[2:3], v[0:1]; v_mul_f64 v[14:15], v[12:13], v[10:11]; \
         v_fma_f64 v[8:9], -v[8:9], v[14:15], v[12:13]; v_div_fmas_f64 v[8:9], v[8:9], v[10:11], v[14:15]; \
         v_add_u32 v8, v8, v7; v_div_fixup_f64 v[8:9], v[8:9], v[2:3], v[0:1]; v_xor_b32 v6, v8, v9; \
         v_cmp_o_f64 vcc, v[8:9], v[8:9]; v_cndmask_b32 v6, 0, v6, vcc",
        |x| folded(f64::from_bits(x.wide(0)) / f64::from_bits(x.wide(2))),
    ),
];

#[rustfmt::skip]
const CDNA: &[Case] = &[
    ("v_add_u32_sdwa v6, sext(v0), v1 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_3 src1_sel:WORD_1",
        |x| x.old & !0xff00 | ((signed(x.a, 24, 8) + unsigned(x.b, 16, 16)) as u32 & 0xff) << 8),
    ("v_xor_b32_sdwa v6, v0, sext(v1) dst_sel:BYTE_2 dst_unused:UNUSED_SEXT src0_sel:DWORD src1_sel:BYTE_0",
        |x| (signed(x.a ^ x.b, 0, 8) << 16) as u32),
    ("v_max_i16_sdwa v6, sext(v0), v1 dst_sel:WORD_1 dst_unused:UNUSED_PAD src0_sel:BYTE_1 src1_sel:WORD_1",
        |x| (signed(x.a, 8, 8).max(signed(x.b, 16, 16)) << 16) as u32),
    ("v_cmp_lt_u32_sdwa s[0:1], v0, v1 src0_sel:WORD_0 src1_sel:BYTE_2; v_cndmask_b32 v6, 3, -|v2|, s[0:1]",
        |x| if x.a & 0xffff < x.b >> 16 & 0xff { x.c | 1 << 31 } else { 3 }),
    ("v_sub_u16 v6, v0, v1", |x| x.a.wrapping_sub(x.b) & 0xffff),
    ("v_mad_u16 v6, v0, v1, v2 op_sel:[1,0,0,1] clamp",
        |x| x.old & 0xffff | ((unsigned(x.a, 16, 16) * unsigned(x.b, 0, 16) + unsigned(x.c, 0, 16)).min(0xffff) as u32) << 16),
    ("v_mad_i32_i24 v6, v0, v1, v2 clamp",
        |x| (signed(x.a, 0, 24) * signed(x.b, 0, 24) + signed(x.c, 0, 32)).clamp(i32::MIN.into(), i32::MAX.into()) as u32),
    ("v_mad_i64_i32 v[8:9], vcc, v0, v1, v[2:3]; v_addc_co_u32 v6, vcc, v8, v9, vcc", |x| {
        let exact = i128::from(signed(x.a, 0, 32) * signed(x.b, 0, 32)) + i128::from(x.wide(2) as i64);
        (exact + (exact >> 32) + (exact >> 64 & 1)) as u32
    }),
    ("v_subrev_co_u32 v6, s[0:1], v0, v1 clamp", |x| x.b.saturating_sub(x.a)),
    ("v_mbcnt_lo_u32_b32 v6, v0, v2; v_mbcnt_hi_u32_b32 v6, v1, v6",
        |x| x.c.wrapping_add((x.wide(0) & ((1 << x.lane) - 1)).count_ones())),
    ("v_pk_fma_f32 v[8:9], v[0:1], v[2:3], v[4:5] op_sel:[1,0,0] op_sel_hi:[0,0,1] neg_hi:[0,1,0]; v_mov_b32 v6, v9",
        |x| single(x.floats()[0].mul_add(-x.floats()[2], f32::from_bits(x.wave[x.lane][5])))),
    ("v_pk_mov_b32 v[6:7], v[0:1], v[2:3] op_sel:[1,0]; v_sub_u32 v6, v6, v7", |x| x.b.wrapping_sub(x.c)),
    ("v_dot2_i32_i16 v6, v0, v1, v2 clamp", |x| {
        let products = signed(x.a, 0, 16) * signed(x.b, 0, 16) + signed(x.a, 16, 16) * signed(x.b, 16, 16);
        (products + signed(x.c, 0, 32)).clamp(i32::MIN.into(), i32::MAX.into()) as u32
    }),
    ("v_dot8c_i32_i4 v6, v0, v1",
        |x| x.old.wrapping_add((0..8).map(|at| signed(x.a, 4 * at, 4) * signed(x.b, 4 * at, 4)).sum::<i64>() as u32)),
    ("v_accvgpr_write_b32 a9, v1; v_accvgpr_mov_b32 a1, a9; v_accvgpr_read_b32 v6, a1", |x| x.b),
    ("v_mov_b32 v6, v0 row_bcast:15 row_mask:0xa", |x| x.from((x.lane / 16 % 2 == 1).then(|| x.lane / 16 * 16 - 1))),
    ("v_mov_b32 v6, v0 row_bcast:31 row_mask:0xc", |x| x.from((x.lane >= 32).then_some(31))),
    ("v_mov_b32 v6, v0 wave_shl:1", |x| x.from(Some(x.lane + 1))),
    ("v_mov_b32 v6, v0 wave_ror:1 bank_mask:0x9", |x| x.from(matches!(x.lane / 4 % 4, 0 | 3).then_some((x.lane + 63) % 64))),
    ("v_or_b32 v6, v0, v1 wave_shr:1 bound_ctrl:1", |x| x.b | if x.lane == 0 { 0 } else { x.from(Some(x.lane - 1)) }),
    ("v_mov_b32 v6, v0 row_newbcast:5", |x| x.from(Some(x.lane / 16 * 16 + 5))),
];

#[rustfmt::skip]
const GFX942: &[Case] = &[
    ("v_cvt_f32_fp8_sdwa v6, v0 src0_sel:BYTE_2; v_mul_f32 v6, 1.0, v6", |x| of_byte(x.a >> 16 & 0xff, 3, 8, x.a >> 16 & 0xff == 0x80)),
    ("v_cvt_pk_f32_bf8_sdwa v[8:9], v0 src0_sel:WORD_1; v_mul_f32 v6, 1.0, v9", |x| of_byte(x.a >> 24, 2, 16, x.a >> 24 == 0x80)),
    ("v_cvt_pk_fp8_f32 v6, v0, v1 op_sel:[0,0,1]",
        |x| x.old & 0xffff | cdna_byte(x.floats()[0], 3, 8) << 16 | cdna_byte(x.floats()[1], 3, 8) << 24),
    ("v_cvt_pk_bf8_f32 v6, v0, v1", |x| x.old & !0xffff | cdna_byte(x.floats()[0], 2, 16) | cdna_byte(x.floats()[1], 2, 16) << 8),
    ("v_lshl_add_u64 v[8:9], v[0:1], 3, v[2:3]; v_mov_b32 v6, v9", |x| ((x.wide(0) << 3).wrapping_add(x.wide(2)) >> 32) as u32),
];

#[rustfmt::skip]
const GFX1201: &[Case] = &[
    ("v_cvt_f32_fp8 v6, v0 byte_sel:1; v_mul_f32 v6, 1.0, v6", |x| of_byte(x.a >> 8 & 0xff, 3, 7, x.a >> 8 & 0x7f == 0x7f)),
    ("v_cvt_pk_fp8_f32 v6, v0, v1; v_and_b32 v6, 0x7f7f, v6",
        |x| nearest_byte(x.floats()[0], 3, 7, 0x7f) | nearest_byte(x.floats()[1], 3, 7, 0x7f) << 8),
    ("v_minimum3_f32 v6, v0, v1, v2", |x| single(extreme(&x.floats(), true))),
    ("v_minimummaximum_f32 v6, v0, v1, v2", |x| single(extreme(&[extreme(&x.floats()[..2], true), x.floats()[2]], false))),
    ("v_readlane_b32 s0, v0, 5; v_readlane_b32 s1, v1, 6; s_mov_b32 s2, 2.0; s_fmac_f32 s2, s0, s1; s_cmp_nlt_f32 s2, s1; \
      s_cselect_b32 s2, s2, 7; v_mov_b32 v6, s2", |x| {
        let [a, b] = [x.wave[5][0], x.wave[6][1]].map(f32::from_bits);
        if a.mul_add(b, 2.0) < b { 7 } else { single(a.mul_add(b, 2.0)) }
    }),
    ("v_readlane_b32 s0, v2, 9; s_cvt_f32_u32 s0, s0; v_s_sqrt_f32 s0, s0; s_cvt_u32_f32 s0, s0; v_mov_b32 v6, s0",
        |x| (x.wave[9][2] as f32).sqrt() as u32),
    ("s_round_mode 3; v_cvt_f32_u32 v6, v0; s_round_mode 0; v_cvt_u32_f32 v6, v6",
        |x| x.a & (u32::MAX << 8u32.saturating_sub(x.a.leading_zeros()))),
    ("s_round_mode 1; v_mul_f32 v6, v0, v1; s_round_mode 0", |x| {
        let exact = f64::from(x.floats()[0]) * f64::from(x.floats()[1]);
        single(if f64::from(exact as f32) < exact { (exact as f32).next_up() } else { exact as f32 })
    }),
    ("v_permlanex16_var_b32 v6, v0, v1", |x| x.from(Some((x.lane & 16 ^ 16) + (x.b & 15) as usize))),
    ("v_mov_b32 v6, v0 dpp8:[7,0,1,2,3,4,5,6]", |x| x.from(Some(x.lane / 8 * 8 + (x.lane + 7) % 8))),
    ("v_xor3_b32 v6, v0, v1, v2 row_xmask:5", |x| x.from(Some(x.lane ^ 5)) ^ x.b ^ x.c),
    ("v_dot4_i32_iu8 v6, v0, v1, v2 neg_lo:[0,1,0]",
        |x| x.c.wrapping_add((0..4).map(|at| unsigned(x.a, 8 * at, 8) * signed(x.b, 8 * at, 8)).sum::<i64>() as u32)),
];

#[rustfmt::skip]
const ALL: &[Case] = &[
    ("v_perm_b32 v6, v0, v1, v2; v_and_b32 v8, 0x0f0f0f0f, v2; v_perm_b32 v8, v0, v1, v8; v_xor_b32 v6, v6, v8", |x| {
        let bytes = (u64::from(x.a) << 32 | u64::from(x.b)).to_le_bytes();
        let pick = |selector: u8| match usize::from(selector) {
            at @ 0..8 => bytes[at],
            at @ 8..12 => (bytes[2 * at - 15] >> 7) * 0xff,
            at => if at == 12 { 0 } else { 0xff },
        };
        u32::from_le_bytes(x.c.to_le_bytes().map(|selector| pick(selector) ^ pick(selector & 15)))
    }),
    ("v_bfe_i32 v6, v0, v1, v2", |x| if x.c & 31 == 0 { 0 } else { signed((x.a as i32 >> (x.b & 31)) as u32, 0, x.c & 31) as u32 }),
    ("v_msad_u8 v6, v0, v1, v2 clamp", |x| x.c.saturating_add(distance(x.a, x.b, true))),
    ("v_qsad_pk_u16_u8 v[8:9], v[0:1], v2, v[4:5]; v_lshrrev_b32 v6, 16, v9",
        |x| (distance((x.wide(0) >> 24) as u32, x.c, false) + (x.wide(4) >> 48) as u32) & 0xffff),
    ("v_lerp_u8 v6, v0, v1, v2",
        |x| (0..32).step_by(8).map(|at| (((unsigned(x.a, at, 8) + unsigned(x.b, at, 8) + unsigned(x.c, at, 1)) / 2) as u32) << at).sum()),
    ("v_pk_sub_i16 v6, v0, v1 op_sel:[1,0] op_sel_hi:[0,1] clamp",
        |x| u32::from(((x.a >> 16) as i16).saturating_sub(x.b as i16) as u16) | ((x.a as i16).saturating_sub((x.b >> 16) as i16) as u32) << 16),
    ("v_cvt_pk_i16_i32 v6, v0, v1",
        |x| (x.a as i32).clamp(-0x8000, 0x7fff) as u32 & 0xffff | ((x.b as i32).clamp(-0x8000, 0x7fff) as u32) << 16),
    ("v_mul_f32 v6, v0, v1 clamp", |x| {
        let product = x.floats()[0] * x.floats()[1];
        if product > 0.0 { product.min(1.0).to_bits() } else { 0 }
    }),
    ("v_mov_b32 v6, v0 row_shr:3", |x| x.from((x.lane % 16 >= 3).then(|| x.lane - 3))),
    ("v_mov_b32 v6, v0 row_ror:3", |x| x.from(Some(x.lane / 16 * 16 + (x.lane + 13) % 16))),
    ("v_mov_b32 v6, v0 row_half_mirror", |x| x.from(Some(x.lane / 8 * 8 + 7 - x.lane % 8))),
];

/// Every pair of edges comes first.
fn registers(thread: usize) -> Vec<u32> {
    let register = |number: usize| match number {
        0 | 1 if thread < 256 => EDGES[thread >> (4 * number) & 15],
        3 if thread < 256 => EDGES[thread & 15],
        ..7 => mixed((8 * thread + number) as u32),
        _ => 0,
    };
    (0..16).map(register).collect()
}

#[test]
fn rare_instructions_follow_their_formulas() {
    let threads: Vec<_> = (0..THREADS).map(registers).collect();
    let sets: [(Target, &[&[Case]]); 3] =
        [(Gfx90a, &[CDNA]), (Gfx942, &[ALL, CDNA, GFX942, DIVISIONS]), (Gfx1201, &[ALL, GFX1201])];
    let mut wrong = Vec::new();
    for (target, cases) in sets.map(|(target, sets)| (target, sets.concat())) {
        let snippet = |&(code, _): &Case| Snippet { code: code.to_owned(), threads: threads.clone() };
        let results = Machine::of(target).run(&cases.iter().map(snippet).collect::<Vec<_>>());
        let lanes = target.lanes() as usize;
        for ((code, formula), results) in cases.into_iter().zip(results) {
            wrong.extend(threads.iter().zip(results).enumerate().find_map(|(thread, (before, after))| {
                let (lane, wave) = (thread % lanes, &threads[thread / lanes * lanes..][..lanes]);
                let expected =
                    formula(&In { a: before[0], b: before[1], c: before[2], old: before[6], lane, wave });
                (after[6] != expected).then(|| {
                    format!("{target} {code} of {:x?}: {:x}, not {expected:x}", &before[..7], after[6])
                })
            }));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
