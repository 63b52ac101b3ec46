//! Holds every row of the decoder's tables to LLVM's assembler, and writes the manual's table of what can't run.
//! To accept a changed table, run this with `INSTA_UPDATE=always`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use amdgpu::{Target, decode, names};
use serde_json::Value;

use super::snippets::Machine;
use crate::support::{fixture, run, warpstep};

const HEADING: &str = "| target | opcodes | that run | those that stop with a message |\n|---|---|---|---|\n";

/// The fixed bits of each encoding on any target, and the position and size of its opcode.
const ENCODINGS: [(u32, u32, u32); 26] = [
    (0xbe80_0000, 8, 8),
    (0x8000_0000, 23, 7),
    (0xbf00_0000, 16, 8),
    (0x7e00_0000, 9, 7),
    (0x0000_0000, 25, 6),
    (0x7c00_0000, 17, 8),
    (0xd000_0000, 16, 11),
    (0xcc00_0000, 16, 7),
    (0xcc00_4000, 16, 7),
    (0xca00_0000, 17, 5),
    (0xc002_0000, 18, 8),
    (0xf400_0000, 18, 8),
    (0xf400_0000, 13, 6),
    (0xd800_0000, 17, 9),
    (0xd801_0000, 17, 8),
    (0xdc00_0000, 14, 11),
    (0xec00_0000, 14, 8),
    (0xed00_0000, 14, 8),
    (0xee00_0000, 14, 8),
    (0xe000_0000, 18, 8),
    (0xe001_0000, 18, 7),
    (0xe800_0000, 15, 4),
    (0xc400_0000, 14, 8),
    (0xb000_0000, 23, 5),
    (0xb07c_0000, 23, 5),
    (0xd380_4000, 16, 7),
];

/// Operands that suit one encoding or another, in the first word and in the second.
const OPERANDS: [(u32, u32); 8] = [
    (0x120, 0x1234),
    (0, 0),
    (0x7c, 0x0010_0000),
    (0x120, 0x007c_0000),
    (0x120, 0x007f_0000),
    (0x040, 0x0582_8120),
    (0x040, 0x1d82_8120),
    (0x040, 0x0010_0520),
];

/// What the assembler makes of each line that it takes: its own text, and the bytes.
fn assembled(target: Target, lines: String) -> Vec<(String, Vec<u8>)> {
    let mut assembler = Command::new("llvm-mc-22");
    assembler.args(["-triple=amdgcn-amd-amdhsa", "-show-encoding", &format!("-mcpu={target}")]);
    let piped = assembler.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = piped.spawn().expect("`cargo xtask test` installs llvm-mc-22");
    let mut input = child.stdin.take().unwrap();
    std::thread::spawn(move || input.write_all(lines.as_bytes()));
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    let parse = |line: &str| {
        let (text, bytes) = line.split_once("; encoding: [")?;
        let bytes =
            bytes.trim_end_matches(']').split(',').map(|byte| u8::from_str_radix(byte.get(2..)?, 16).ok());
        Some((text.trim().to_owned(), bytes.collect::<Option<_>>()?))
    };
    output.lines().filter(|line| !line.contains("Invalid register")).filter_map(parse).collect()
}

/// An instruction with each of the target's opcodes, by its name.
fn samples(target: Target) -> BTreeMap<&'static str, String> {
    let mut lines = BTreeSet::new();
    for (fixed, at, bits) in ENCODINGS {
        for (opcode, (first, second)) in (0..1 << bits).flat_map(|opcode| OPERANDS.map(|it| (opcode, it))) {
            let bytes = [fixed | opcode << at | first, second, 0x1234].map(u32::to_le_bytes).concat();
            lines
                .extend(decode(&bytes, target, target.lanes()).map(|instruction| format!("{instruction}\n")));
        }
    }
    // Only LLVM names the formats of typed buffers.
    let plain = |text: &str| {
        text.split(' ').filter(|word| !word.starts_with("format:")).collect::<Vec<_>>().join(" ")
    };
    let mut samples = BTreeMap::new();
    for (text, bytes) in assembled(target, lines.into_iter().collect()) {
        let instruction =
            decode(&bytes, target, target.lanes()).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(
            (plain(&instruction.to_string()), instruction.size.into()),
            (plain(&text), bytes.len()),
            "{target}"
        );
        // The plainest is the one that a compiler would emit.
        let is_odd = text.contains(" gds") || text.contains(" lds") || instruction.immediate != 0;
        let sample = (is_odd, text.len(), text);
        let best = samples
            .entry(instruction.dual.map_or(instruction.name, |second| second.name))
            .or_insert(sample.clone());
        *best = sample.min(best.clone());
    }
    assert_eq!(samples.keys().copied().collect::<BTreeSet<_>>(), names(target).collect(), "{target}");
    samples.into_iter().map(|(name, (_, _, text))| (name, text)).collect()
}

/// Names those that are refused, with a star for what follows the shortest start that no other has.
fn row(target: Target) -> String {
    // Whether these run depends on their operands.
    const VARYING: [&str; 7] = [
        "s_getreg_b32",
        "s_setreg_b32",
        "s_setreg_imm32_b32",
        "s_sendmsg",
        "s_sendmsg_rtn_b32",
        "s_sendmsg_rtn_b64",
        "s_setpc_b64",
    ];
    let samples = samples(target);
    let object = Machine::of(target).code_object(&samples.values().cloned().collect::<Vec<_>>());
    let listing: Value =
        serde_json::from_str(&run(warpstep(&["inspect", "--json"]).arg(object)).exits(0).stdout).unwrap();
    let refusals = listing["modules"][0]["unsupported"].as_array().unwrap();
    let stopped: BTreeSet<&str> =
        refusals.iter().map(|refusal| refusal["function"].as_str().unwrap()).collect();
    let is_refused =
        |index: usize, name| stopped.contains(format!("k{index}").as_str()) && !VARYING.contains(&name);
    let (refused, running): (Vec<_>, Vec<_>) =
        samples.keys().enumerate().partition(|&(index, name)| is_refused(index, name));
    let pattern = |name: &str| {
        let starts = name.match_indices('_').map(|(at, _)| &name[..=at]);
        let is_family =
            |start: &&str| refused.iter().filter(|(_, other)| other.starts_with(start)).count() > 1;
        let own =
            starts.filter(is_family).find(|start| !running.iter().any(|(_, other)| other.starts_with(start)));
        own.map_or(format!("`{name}` "), |start| format!("`{start}*` "))
    };
    let patterns: BTreeSet<String> = refused.iter().map(|(_, name)| pattern(name)).collect();
    format!(
        "| {target} | {} | {} | {}|\n",
        samples.len(),
        running.len(),
        patterns.into_iter().collect::<String>()
    )
}

#[test]
fn llvm_agrees_on_every_opcode_and_the_manual_has_those_that_are_refused() {
    let table: String = Target::ALL.map(row).concat();
    let page = fixture("../../../docs/reference/amd-instructions.md");
    let manual = fs::read_to_string(&page).unwrap();
    let (before, rest) = manual.split_once(HEADING).unwrap();
    let current = format!("{before}{HEADING}{table}\n{}", rest.split_once("\n\n").unwrap().1);
    if std::env::var_os("INSTA_UPDATE").is_some_and(|value| value == "always") {
        fs::write(&page, &current).unwrap();
    }
    assert!(fs::read_to_string(page).unwrap() == current, "run this test with INSTA_UPDATE=always:\n{table}");
}
