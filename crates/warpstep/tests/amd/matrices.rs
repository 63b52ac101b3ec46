//! Every MFMA and WMMA, with their modifiers, against the checksums in `matrices.txt`.

use amdgpu::Target;

use super::snippets::{Machine, Snippet, mixed};

/// The first registers of A, of B, and of a sparse A's indices. C and D come before them.
const A: u32 = 32;
const B: u32 = 40;
const INDICES: u32 = 48;

/// Floats are ±1, ±1.5, ±2 and ±3, so that every sum is exact. Integers have any bits.
fn word(target: Target, element: &str, register: u32, lane: u32) -> u32 {
    // The bits of an element, those of 1, and where its fraction's first is.
    let (bits, one, first) = match (element, target) {
        ("f16", _) => (16, 0x3c00, 9),
        ("bf16", _) => (16, 0x3f80, 6),
        ("f32" | "xf32", _) => (32, 0x3f80_0000, 22),
        ("f64", _) if register.is_multiple_of(2) => return 0,
        ("f64", _) => (32, 0x3ff0_0000, 19),
        ("fp8", _) => (8, if target == Target::Gfx942 { 0x40 } else { 0x38 }, 2),
        ("bf8", _) => (8, if target == Target::Gfx942 { 0x40 } else { 0x3c }, 1),
        _ => return mixed(64 * register + lane),
    };
    let (random, each) = (mixed(64 * register + lane), u32::MAX / (u32::MAX >> (32 - bits)));
    (one * each + (random & ((3 << first) * each))) | random & each << (bits - 1)
}

/// Each nibble names two of four places, in order.
fn indices(lane: u32) -> u32 {
    let random = mixed(64 * INDICES + lane);
    (0..32).step_by(4).map(|at| [4, 8, 12, 9, 13, 14, 4, 14][(random >> at & 7) as usize] << at).sum()
}

#[test]
fn products_have_amds_layouts() {
    let lines = include_str!("matrices.txt").lines().filter(|line| !line.starts_with('#'));
    let cases: Vec<Vec<&str>> = lines.map(|line| line.splitn(7, ' ').collect()).collect();
    assert!(cases.len() > 150);
    for cases in cases.chunk_by(|a, b| a[..2] == b[..2]) {
        let (target, lanes) = (Target::from_name(cases[0][0]).unwrap(), cases[0][1].parse().unwrap());
        let snippet = |case: &Vec<&str>| {
            let register = |number: u32, lane: u32| match number {
                INDICES => indices(lane),
                ..A => word(target, case[2], number, lane),
                // gfx1100 wants the same factors in each row of lanes.
                _ => word(
                    target,
                    case[if number < B { 3 } else { 4 }],
                    number,
                    if target == Target::Gfx1100 { lane % 16 } else { lane },
                ),
            };
            let threads =
                (0..lanes).map(|lane| (0..INDICES + 4).map(|number| register(number, lane)).collect());
            Snippet { code: case[6].to_owned(), threads: threads.collect() }
        };
        let results =
            Machine { lanes, ..Machine::of(target) }.run(&cases.iter().map(snippet).collect::<Vec<_>>());
        for (case, threads) in cases.iter().zip(results) {
            let checksum = threads
                .iter()
                .flat_map(|registers| &registers[..A as usize])
                .fold(0, |sum, word| mixed(sum ^ word));
            assert_eq!(format!("{checksum:08x}"), case[5], "{case:?}");
        }
    }
}
