//! Matrix products and moves of tiles give the bits that the portable interpreter does, in every way.

use std::fmt::Write;

use warpstep_engine::*;

use crate::kernel::Random;
use crate::ways::{REFERENCE, Way, others, parse};

/// The shape and the types, then how many words each lane has of A, B, C and D.
#[rustfmt::skip]
const PRODUCTS: &[(&str, [usize; 4])] = &[
    ("m16n8k16.row.col.f32.f16.f16.f32", [4, 2, 4, 4]), ("m16n8k16.row.col.f16.f16.f16.f16", [4, 2, 2, 2]),
    ("m16n8k8.row.col.f32.f16.f16.f32", [2, 1, 4, 4]), ("m16n8k16.row.col.f32.bf16.bf16.f32", [4, 2, 4, 4]),
    ("m16n8k8.row.col.f32.tf32.tf32.f32", [4, 2, 4, 4]), ("m16n8k4.row.col.f32.tf32.tf32.f32", [2, 1, 4, 4]),
    ("m16n8k32.row.col.f32.e4m3.e5m2.f32", [4, 2, 4, 4]), ("m16n8k32.row.col.s32.s8.u8.s32", [4, 2, 4, 4]),
    ("m8n8k16.row.col.satfinite.s32.u8.s8.s32", [1, 1, 2, 2]), ("m16n8k64.row.col.s32.s4.u4.s32", [4, 2, 4, 4]),
];
const WORDS: usize = 10;
const BLOCKS: usize = 8;

fn list(first: usize, count: usize) -> String {
    format!("{{{}}}", (first..first + count).map(|word| format!("%r{word}")).collect::<Vec<_>>().join(", "))
}

/// Each statement starts from the thread's own words, and leaves four results in the first of them. `%at` is a line
/// of the tile that each lane has by its number, and `%any` one that it has by chance.
fn statements() -> Vec<String> {
    let product = |&(name, [a, b, c, d]): &(&str, [usize; 4])| {
        format!("mma.sync.aligned.{name} {}, {}, {}, {};", list(0, d), list(0, a), list(4, b), list(6, c))
    };
    let mut all: Vec<String> = PRODUCTS.iter().map(product).collect();
    // Four with one A, of which the third needs the first's result and the last overwrites the A.
    let (name, a) = (PRODUCTS[1].0, list(0, 4));
    let chained = [(6, 4, 6), (8, 8, 4), (4, 4, 6), (0, 8, 8)].map(|(d, b, c)| {
        format!("mma.sync.aligned.{name} {}, {a}, {}, {};", list(d, 2), list(b, 2), list(c, 2))
    });
    all.push(chained.concat() + "mov.b32 %r2, %r4; mov.b32 %r3, %r5;");
    all.push("movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r1;".to_owned());
    for (count, layout) in [1, 2, 4].into_iter().flat_map(|count| [(count, ""), (count, ".trans")]) {
        let (rest, words) = (format!("sync.aligned.m8n8.x{count}{layout}.shared.b16"), list(0, count));
        all.extend(["%at", "%any"].map(|address| format!("ldmatrix.{rest} {words}, [{address}];")));
        let (sync, again) = ("bar.warp.sync -1;", format!("ld.shared.v4.b32 {}, [%at];", list(0, 4)));
        all.push(format!("{sync} stmatrix.{rest} [%at], {words}; {sync} {again}"));
    }
    all
}

fn kernel(statements: &[String]) -> String {
    let mut text = format!(
        ".version 8.4\n.target sm_90\n.address_size 64\n.entry matrices(.param .u64 words, .param .u64 results) {{
        .reg .b32 %r<{WORDS}>, %lane, %at, %any; .reg .b64 %own, %out; .shared .align 16 .b8 tile[512];
        mov.u32 %lane, %tid.x; mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 32, %lane;
        ld.param.u64 %own, [words]; mad.wide.u32 %own, %r0, 64, %own;
        ld.param.u64 %out, [results]; mad.wide.u32 %out, %r0, {}, %out;
        ld.global.v4.b32 {words}, [%own+48]; mov.u32 %at, tile; and.b32 %any, %r0, 496; add.u32 %any, %any, %at;
        mad.lo.u32 %at, %lane, 16, %at; st.shared.v4.b32 [%at], {words}; bar.sync 0;\n",
        16 * statements.len(),
        words = list(0, 4),
    );
    for (index, statement) in statements.iter().enumerate() {
        (0..WORDS).for_each(|word| write!(text, "ld.global.b32 %r{word}, [%own+{}];", 4 * word).unwrap());
        writeln!(text, "{statement} st.global.v4.b32 [%out+{}], {};", 16 * index, list(0, 4)).unwrap();
    }
    text + "ret; }"
}

#[test]
fn matrices_give_the_same_bits_in_every_way() {
    let (statements, random) = (statements(), &mut Random::new(1));
    // Every other block has only small numbers, or most sums would be infinities and NaNs.
    let word =
        |index: usize| random.word() & if (index / (32 * 16)).is_multiple_of(2) { 0xbfbf_bfbf } else { !0 };
    let bytes: Vec<u8> = (0..BLOCKS * 32 * 16).map(word).flat_map(u32::to_le_bytes).collect();
    let module = parse(&kernel(&statements));
    let results = |setting: (Mode, Checks), way: Way| {
        let (program, mut memory) = way.link(&module, setting);
        let sizes = [bytes.len(), BLOCKS * 32 * 16 * statements.len()].map(|size| size as u64);
        let arrays = sizes.map(|size| memory.allocate(size, Origin::Host(0)).unwrap());
        memory.bytes_mut(arrays[0], sizes[0]).unwrap().copy_from_slice(&bytes);
        let [grid, block] = [BLOCKS as u32, 32].map(|x| Dim3 { x, y: 1, z: 1 });
        let launch =
            Launch::new(grid, block, arrays.iter().flat_map(|array| array.0.to_le_bytes()).collect());
        let mut grid = Grid::new(program.kernel("matrices").unwrap().unwrap(), launch);
        way.finish(&mut grid, &mut memory, setting.0);
        assert_eq!(grid.take_faults(), []);
        memory.bytes(arrays[1], sizes[1]).unwrap().to_vec()
    };
    let wanted = results((Mode::Run, Checks::NONE), REFERENCE);
    for setting in [(Mode::Run, Checks::NONE), (Mode::Check, Checks::USUAL)] {
        for way in others(setting.0) {
            let differing = results(setting, way).iter().zip(&wanted).position(|(a, b)| a != b);
            let statement = differing.map(|byte| &statements[byte / 16 % statements.len()]);
            assert_eq!(statement, None, "{:?}, {way:?}", setting.0);
        }
    }
}
