//! Values that were taken from an RDNA 3 GPU. `hardware.txt` has their source and their format.

use amdgpu::Target;

use super::snippets::{Machine, SCALARS, Snippet};

const REGISTERS: usize = 16;

#[test]
fn instructions_give_what_hardware_gave() {
    let lines = include_str!("hardware.txt").lines().filter(|line| !line.starts_with('#'));
    let (snippets, expected): (Vec<_>, Vec<_>) = lines
        .map(|line| {
            let ((threads, rest), (_, expected)) =
                (line.split_once(" | ").unwrap(), line.rsplit_once(" | ").unwrap());
            let code = rest[..rest.len() - expected.len() - 3].to_owned();
            (Snippet { code, threads: vec![vec![0; REGISTERS]; threads.parse().unwrap()] }, expected)
        })
        .unzip();
    assert!(snippets.len() > 600);
    let results = Machine { flushes_singles: true, ..Machine::of(Target::Gfx1100) }.run(&snippets);
    for ((snippet, expected), threads) in snippets.iter().zip(expected).zip(results) {
        for claim in expected.split(' ') {
            let (place, bits) = claim.split_once('=').unwrap();
            let (register, lane) = place.split_once('@').unwrap_or((place, "0"));
            let (value, mask) = bits.split_once('/').unwrap_or((bits, "ffffffff"));
            let [value, mask] = [value, mask].map(|word| u32::from_str_radix(word, 16).unwrap());
            let scalar = SCALARS.iter().position(|name| *name == register);
            let index = scalar.map_or_else(|| register[1..].parse().unwrap(), |index| REGISTERS + index);
            let found = threads[lane.parse::<usize>().unwrap()][index];
            assert!(found & mask == value, "{}: {found:x} is not {claim}", snippet.code);
        }
    }
}
