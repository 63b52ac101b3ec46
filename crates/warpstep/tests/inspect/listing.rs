//! What is listed, and how it is written out.

use std::process::Command;

use serde_json::json;

use super::{KERNELS, each, inspect, items, library, named, only_module};
use crate::support::{fixture, generated, nvcc, run, warpstep};

#[test]
fn json_describes_the_source() {
    let module = only_module(&library(&["-G", "-arch=sm_80"]));
    assert_eq!((&module["target"], &module["target_options"]), (&json!("sm_80"), &json!(["debug"])));
    assert!(module["ptx_version"].as_str().unwrap().starts_with("9."));
    assert_eq!(each(&module["kernels"], "demangled"), KERNELS);
    assert!(items(&module["source_files"]).contains(&json!(fixture("inspect/library.cu"))));
    assert_eq!(module["unsupported"], json!([]));

    // As C lays out a struct of char, float*, Pair and short.
    let gather = named(&module["kernels"], KERNELS[1]);
    let layout: Vec<_> =
        items(&gather["parameters"]).iter().map(|p| json!([p["offset"], p["size"]])).collect();
    assert_eq!(json!(layout), json!([[0, 1], [8, 8], [16, 16], [32, 2]]));
    assert_eq!(
        (&gather["name"], &gather["max_threads"]),
        (&json!("_ZN5maths6gatherEcPf4Pairs"), &json!([128, 1, 1]))
    );

    for (space, name, size) in [("global", "table", 16), ("constant", "scale", 12), ("shared", "tile", 128)] {
        assert_eq!(named(&module["variables"][space], name)["size"], size, "{name}");
    }
    assert_eq!(named(&module["variables"]["global"], "total")["managed"], true);
    assert_eq!(named(&module["variables"]["shared"], "spill")["external"], true);
    assert_eq!(named(&module["functions"], "vprintf")["external"], true);
    assert_eq!(named(&module["functions"], "bump(int)")["external"], false);
}

#[test]
fn text_lists_the_same() {
    let ran = inspect(&library(&[]), &[]).exits(0);
    assert_eq!(ran.stderr, "");
    let lines = [
        "    maths::gather(char, float*, Pair, short)",
        "      symbol _ZN5maths6gatherEcPf4Pairs",
        "      parameter 2: b8[16], 16 bytes at offset 16",
        "      at most 128 threads in a block",
        "  constant variables:\n    scale: b8[12], 12 bytes",
        "    maths::gather(char, float*, Pair, short)::tile: b8[128], 128 bytes",
        "  source files: none (the PTX has no line information)",
    ];
    for line in lines {
        assert!(ran.stdout.contains(&format!("\n{line}\n")), "{line}\n{}", ran.stdout);
    }
}

#[test]
fn an_instruction_that_cannot_run_is_named_with_its_place() {
    let ptx = nvcc("inspect/unsupported.cu", &["-ptx", "-lineinfo"]);
    let module = only_module(&ptx);
    assert_eq!(each(&module["unsupported"], "opcode"), ["frobnicate.b32"; 2]);
    let first = &module["unsupported"][0];
    let text = std::fs::read_to_string(&ptx).unwrap();
    assert_eq!(first["ptx_line"], text.lines().position(|line| line.contains("frobnicate.b32")).unwrap() + 1);
    let file = fixture("inspect/unsupported.cu");
    assert_eq!(first["locations"], json!([{"file": file, "line": 3}, {"file": file, "line": 8}]));

    let listing = inspect(&ptx, &[]).exits(0).stdout;
    let place =
        format!("2 times, first at {}:8, PTX line {}, in odd(int*)", file.display(), first["ptx_line"]);
    assert!(listing.contains("    frobnicate.b32: ") && listing.contains(&place), "{listing}");
}

#[test]
fn a_module_that_cannot_run_is_listed_with_a_warning() {
    let ran =
        inspect(&generated("narrow.ptx", ".version 8.0\n.target sm_80\n.entry k() { ret; }"), &[]).exits(0);
    assert!(ran.stdout.contains("32-bit\n  kernels:\n    k\n"), "{}", ran.stdout);
    assert!(ran.stderr.contains("warning: module 1 can't run") && ran.stderr.contains(".address_size 64"));
}

#[test]
fn names_from_the_file_cannot_drive_the_terminal() {
    let ptx = generated(
        "naïve name.ptx",
        ".version 8.0\n.target sm_80\n.address_size 64\n.file 1 \"\\033[2J\\n.cu\"",
    );
    let listing = inspect(&ptx, &[]).exits(0).stdout;
    assert!(listing.contains("naïve name.ptx\n") && listing.ends_with("    \\u{1b}[2J\\n.cu\n"), "{listing}");
}

#[test]
fn input_may_be_a_pipe() {
    let script = r#"cat "$1" | "$0" inspect /dev/stdin"#;
    let ran = run(Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_warpstep")]).arg(library(&[])));
    assert!(ran.exits(0).stdout.contains(KERNELS[1]));
}

#[test]
fn a_closed_pipe_is_no_error_but_a_full_disk_is() {
    for flags in [&[][..], &["--json"], &["--emit", "ptx"]] {
        let mut command = warpstep(&["inspect"]);
        command.arg(library(&[])).args(flags);
        let (_, closed) = std::io::pipe().unwrap();
        let piped = command.stdout(closed).output().unwrap();
        assert_eq!((piped.status.code(), piped.stderr.as_slice()), (Some(0), &b""[..]));
        let full = command.stdout(std::fs::File::create("/dev/full").unwrap()).output().unwrap();
        assert_eq!(full.status.code(), Some(125));
        assert!(String::from_utf8_lossy(&full.stderr).contains("cannot write"));
    }
}
