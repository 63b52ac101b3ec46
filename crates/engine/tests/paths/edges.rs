//! Each operation that machine code has a template or a scalar form for, and the doubles, on the cross product of
//! edge values. Every way of running it, in every mode, gives the bits that the portable interpreter does.

use std::fmt::Write;

use warpstep_engine::*;

use crate::ways::{REFERENCE, Way, others, parse};

/// `(a|b)` stands for each in turn. The operands are `w` a word, `d` two, `f` a single, `g` a double, `h` two
/// halves and `p` a truth value, with the result first. `F` and `G` are about to be rounded.
#[rustfmt::skip]
const INSTRUCTIONS: &[(&str, &str)] = &[
    ("(mov.b32|not.b32|neg.s32|abs.s32|cvt.s32.s8|cvt.u32.u8|cvt.s32.s16|cvt.u32.u16)", "ww"), ("cvt.(s64.s32|u64.u32)", "dw"),
    ("(add|sub|mul.lo|mul.hi|min|max|shr).(s32|u32)", "www"), ("(and|or|xor|shl).b32", "www"), ("selp.b32", "wwwp"),
    ("(mad.lo.s32|bfe.s32|bfe.u32)", "wwww"), ("shf.(l|r).(wrap|clamp).b32", "wwww"),
    ("mul.wide.(s32|u32)", "dww"), ("mad.wide.(s32|u32)", "dwwd"), ("(add|sub|mul.lo).(s64|u64)", "ddd"), ("mad.lo.s64", "dddd"),
    ("(shl.b64|shr.s64|shr.u64)", "ddw"), ("setp.(eq|ne|lt|le|gt|ge).(s32|u32)", "pww"), ("setp.(eq|ne|lt|le|gt|ge).(s64|u64)", "pdd"),
    ("(add|sub|mul).(rn|rz|rm|rp)(|.ftz)(|.sat).f32", "fff"), ("fma.(rn|rz|rm|rp)(|.ftz)(|.sat).f32", "ffff"),
    ("(div.rn|div.full|min|max|min.NaN|max.NaN)(|.ftz).f32", "fff"),
    ("(abs|neg|rcp.rn|sqrt.rn|sqrt.approx|rsqrt.approx|ex2.approx)(|.ftz).f32", "ff"),
    ("cvt(|.rni|.rzi|.rmi|.rpi)(|.ftz)(|.sat).f32.f32", "ff"), ("cvt.rn.f32.s32", "fw"),
    ("setp.(eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan)(|.ftz).f32", "pff"),
    ("(add.rn|sub.rn|mul.rn|div.rn|min|max).f64", "ggg"), ("fma.rn.f64", "gggg"), ("cvt.f64.f32", "gf"), ("cvt.rn.f32.f64", "fg"),
    ("(abs|neg|rcp.rn|sqrt.rn|rsqrt.approx|cvt.rni.f64|cvt.rzi.f64|cvt.rmi.f64|cvt.rpi.f64).f64", "gg"),
    ("(div|rem).(s32|u32)", "www"), ("popc.b32", "ww"), ("popc.b64", "wd"), ("(min|max).(s64|u64)", "ddd"), ("prmt.b32", "wwww"),
    ("(dp4a|dp2a.hi).(s32.u32|u32.s32)", "wwww"), ("div.approx(|.ftz).f32", "fff"), ("(add|mul).(rz|rp).f64", "ggg"), ("fma.rm.f64", "gggg"),
    ("setp.(eq|ne|lt|ge|ltu|neu|nan).f64", "pgg"), ("cvt.rn.f32.(u32|u8|s16)", "fw"), ("cvt.rn.f64.(s32|u32|s16)", "gw"), ("cvt.rn.f64.(s64|u64)", "gd"),
    ("cvt.(rni|rzi|rmi|rpi)(|.ftz).(s32|u32|s8|u16).f32", "wF"), ("cvt.(rni|rzi|rmi).(s32|u32).f64", "wG"),
    ("(rcp|rsqrt).approx.ftz.f64", "gg"), ("(div|rem|mul.hi).(s64|u64)", "ddd"), ("(abs.s64|brev.b64)", "dd"),
    ("(clz.b32|brev.b32|bfind.s32|bfind.shiftamt.u32)", "ww"), ("(clz.b64|bfind.u64|bfind.shiftamt.s64)", "wd"),
    ("cvt.rn.f32.(s64|u64)", "fd"), ("cvt.(rni|rzi|rmi.ftz).(s64|u64).f32", "dF"), ("cvt.(rni|rzi|rpi).(s64|u64).f64", "dG"),
    ("(add|sub|mul).f16x2", "hhh"), ("fma.rn.f16x2", "hhhh"), ("set.(lt|neu).u32.f16x2", "whh"), ("cvt.rn.(f16x2|bf16x2).f32", "wFF"),
];
const WORDS: &[u64] = &[
    0,
    1,
    8,
    31,
    32,
    33,
    63,
    64,
    255,
    264,
    0x7fff_ffff,
    0x8000_0000,
    0x8000_0001,
    0xffff_ffe0,
    0xffff_ffff,
    0x1234_8765,
];
const WIDES: &[u64] = &[
    0,
    1,
    3,
    0xffff_ffff,
    1 << 32,
    1 << 31,
    u64::MAX >> 1,
    1 << 63,
    u64::MAX,
    !0 << 32,
    0x0123_4567_89ab_cdef,
];

/// Ties, and the ends of integers' and halves' ranges.
const LIMITS: &[f64] = &[
    -0.5,
    1.5,
    2.5,
    127.5,
    -128.5,
    65519.0,
    65535.5,
    2147483647.5,
    -2147483648.5,
    3e9,
    4294967296.0,
    3e-8,
    9223372036854775808.0,
    18446744073709551616.0,
];

/// Zeros, subnormals, the least and the largest normals, neighbours of 1, infinities, and NaNs of both kinds whose
/// payloads have no bit in common.
fn floats(exponent: u32, fraction: u32) -> Vec<u64> {
    let (least, infinity, sign) =
        (1 << fraction, ((1 << exponent) - 1) << fraction, 1 << (exponent + fraction));
    let one = infinity >> 1 & infinity;
    let positive = [0, 1, least - 1, least, one - 1, one, one + least + least / 4, infinity - 1, infinity];
    let nans =
        [infinity + least / 2, infinity + least / 4, sign + infinity + 1, sign + infinity + least / 2 + 2];
    positive.into_iter().chain([0, 1, least, one + 1, infinity].map(|size| sign | size)).chain(nans).collect()
}

fn edges(kind: char) -> Vec<u64> {
    match kind {
        'w' => WORDS.into(),
        'd' => WIDES.into(),
        'f' => floats(8, 23),
        'g' => floats(11, 52),
        'F' => floats(8, 23)
            .into_iter()
            .chain(LIMITS.iter().map(|&limit| (limit as f32).to_bits().into()))
            .collect(),
        'G' => floats(11, 52).into_iter().chain(LIMITS.iter().map(|limit| limit.to_bits())).collect(),
        'h' => {
            floats(5, 10).into_iter().zip(floats(5, 10).into_iter().rev()).map(|(a, b)| a << 16 | b).collect()
        }
        _ => vec![0, 1],
    }
}

fn spellings(pattern: &str) -> Vec<String> {
    let Some((start, rest)) = pattern.split_once('(') else { return vec![pattern.to_owned()] };
    let (choices, end) = rest.split_once(')').unwrap();
    choices.split('|').flat_map(|choice| spellings(&format!("{start}{choice}{end}"))).collect()
}

/// Each thread has a row of three sources. It runs the instruction on them, on those of its warp's first
/// thread, which are uniform, and with each source as each of its edges in a literal.
fn kernel(name: &str, kinds: &[char]) -> (String, usize) {
    let ty = |kind| if matches!(kind, 'd' | 'g' | 'G') { "b64" } else { "b32" };
    let mut text =
        ".version 8.0\n.target sm_80\n.address_size 64\n.entry edges(.param .u64 rows, .param .u64 results) {
        .reg .b32 row, first, word; .reg .b64 own, same, out;
        mov.u32 first, %ctaid.x; mov.u32 row, %tid.x; mad.lo.u32 row, first, 32, row;
        ld.param.u64 same, [rows]; mad.wide.u32 own, row, 24, same; mad.wide.u32 same, first, 24 * 33, same;
        ld.param.u64 out, [results]; mad.wide.u32 out, row, 8 * FORMS, out;\n"
            .to_owned();
    let literals = (1..kinds.len()).filter(|&at| !matches!(kinds[at], 'p' | 'h') && !name.starts_with("cvt"));
    let literals =
        literals.flat_map(|at| edges(kinds[at]).into_iter().map(move |bits| ("own", Some((at, bits)))));
    let forms: Vec<_> = [("own", None), ("same", None)].into_iter().chain(literals).collect();
    for (index, &(base, literal)) in forms.iter().enumerate() {
        text += "{";
        let mut operands = Vec::new();
        for (at, &kind) in kinds.iter().enumerate() {
            write!(text, ".reg .{} x{at};", if kind == 'p' { "pred" } else { ty(kind) }).unwrap();
            match kind {
                _ if at == 0 => {}
                'p' => {
                    write!(text, "ld.global.b32 word, [{base}+{}]; setp.ne.u32 x{at}, word, 0;", 8 * at - 8)
                        .unwrap()
                }
                _ => write!(text, "ld.global.{} x{at}, [{base}+{}];", ty(kind), 8 * at - 8).unwrap(),
            }
            operands.push(match literal.filter(|literal| literal.0 == at) {
                Some((_, bits)) if kind == 'f' => format!("0f{bits:08x}"),
                Some((_, bits)) if kind == 'g' => format!("0d{bits:016x}"),
                Some((_, bits)) => format!("{bits:#x}"),
                None => format!("x{at}"),
            });
        }
        let (prepare, result) =
            if kinds[0] == 'p' { ("selp.b32 word, 1, 0, x0;", "word") } else { ("", "x0") };
        let (operands, ty) = (operands.join(", "), ty(kinds[0]));
        writeln!(text, "{name} {operands}; {prepare} st.global.{ty} [out+{}], {result}; }}", 8 * index)
            .unwrap();
    }
    (text.replace("FORMS", &forms.len().to_string()) + "ret; }", forms.len())
}

fn rows(sources: &[char]) -> Vec<[u64; 3]> {
    let mut rows = vec![[0; 3]];
    for (at, &kind) in sources.iter().enumerate() {
        let longer = |row: [u64; 3]| {
            edges(kind)
                .into_iter()
                .map(move |edge| std::array::from_fn(|it| if it == at { edge } else { row[it] }))
        };
        rows = rows.into_iter().flat_map(longer).collect();
    }
    rows.iter().copied().cycle().take(rows.len().next_multiple_of(32) * 33 / 32 + 33).collect()
}

fn results(
    module: &std::sync::Arc<ptx::Module>,
    rows: &[[u64; 3]],
    forms: usize,
    setting: (Mode, Checks),
    way: Way,
) -> Vec<u8> {
    let ((program, mut memory), blocks) = (way.link(module, setting), rows.len() / 33);
    let bytes: Vec<u8> = rows.as_flattened().iter().flat_map(|edge| edge.to_le_bytes()).collect();
    let sizes = [bytes.len(), 8 * forms * 32 * blocks].map(|size| size as u64);
    let arrays = sizes.map(|size| memory.allocate(size, Origin::Host(0)).unwrap());
    memory.bytes_mut(arrays[0], sizes[0]).unwrap().copy_from_slice(&bytes);
    let [grid, block] = [blocks as u32, 32].map(|x| Dim3 { x, y: 1, z: 1 });
    let launch = Launch::new(grid, block, arrays.iter().flat_map(|array| array.0.to_le_bytes()).collect());
    let mut grid = Grid::new(program.kernel("edges").unwrap().unwrap(), launch);
    way.finish(&mut grid, &mut memory, setting.0);
    assert_eq!(grid.take_faults(), []);
    assert!(grid.kernel().has_machine_code() || way.native != Native::Always, "{way:?} has compiled nothing");
    memory.bytes(arrays[1], sizes[1]).unwrap().to_vec()
}

#[test]
fn each_operation_gives_the_same_bits_in_every_way() {
    for (name, kinds) in INSTRUCTIONS
        .iter()
        .flat_map(|(pattern, kinds)| spellings(pattern).into_iter().map(move |name| (name, kinds)))
    {
        let kinds: Vec<char> = kinds.chars().collect();
        let ((text, forms), rows) = (kernel(&name, &kinds), rows(&kinds[1..]));
        let module = parse(&text);
        let wanted = results(&module, &rows, forms, (Mode::Run, Checks::NONE), REFERENCE);
        for setting in [(Mode::Run, Checks::NONE), (Mode::Check, Checks::USUAL), (Mode::Debug, Checks::NONE)]
        {
            for way in others(setting.0).into_iter().filter(|way| way.native != Native::WhenHot) {
                let seen = results(&module, &rows, forms, setting, way);
                let pairs = || seen.chunks(8).zip(wanted.chunks(8));
                if let Some((at, (seen, wanted))) =
                    (seen != wanted).then(|| pairs().enumerate().find(|(_, (a, b))| a != b)).flatten()
                {
                    let (row, form) = (rows[at / forms], at % forms);
                    panic!(
                        "{name} of {row:x?}, form {form}, {:?}, {way:?}: {seen:x?} and not {wanted:x?}",
                        setting.0
                    );
                }
            }
        }
    }
}
