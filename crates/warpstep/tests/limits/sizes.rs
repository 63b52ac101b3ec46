//! Input at each limit is taken, and input just past it is refused.

use std::fs;
use std::path::Path;

use super::{module, steps, subject};
use crate::support::{Ran, run, warpstep};

fn inspect(file: &Path) -> Ran {
    run(warpstep(&["inspect"]).arg(file))
}

#[test]
fn ptx_nests_a_hundred_deep() {
    let scopes = |depth| module(&("{".repeat(depth) + &"}".repeat(depth)));
    let brackets =
        |depth| module(&format!("st.global.u32 [p], {}1{};", "(".repeat(depth), ")".repeat(depth)));
    for (at, past) in [(scopes(100), scopes(101)), (brackets(98), brackets(101))] {
        let ran = steps(&["run"], &["module", at.to_str().unwrap(), "sync"]);
        assert_eq!(ran.exits(0).stdout, "cudaSuccess\n");
        assert!(inspect(&past).exits(125).stderr.contains("limit of 100 levels"));
    }
}

/// Loops are no nesting to the parser, and have no limit.
#[test]
fn loops_nest_deeper_than_any_pass_follows() {
    let heads = (0..300).map(|level| format!("L{level}: add.u32 r, r, 1;\n"));
    let ends = (0..300).rev().map(|level| format!("@q bra L{level};\n"));
    let loops: String = heads.chain(ends).collect();
    let setup = ".reg .pred q; .reg .b32 r; ld.global.u32 r, [p]; setp.ne.u32 q, r, 0;";
    let file = module(&format!("{setup}\n{loops}setp.ne.u32 q, r, 300; @q trap;"));
    let mut command = warpstep(&["run", "--"]);
    command.arg(subject()).arg("module").arg(file).arg("sync").env("WARPSTEP_NATIVE", "always");
    assert_eq!(run(&mut command).exits(0).stdout, "cudaSuccess\n");
}

#[test]
fn a_text_one_byte_past_a_gibibyte_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, ".version 8.0\n").unwrap();
    file.as_file().set_len((1 << 30) + 1).unwrap();
    assert!(inspect(file.path()).exits(125).stderr.contains("limit of 1 GiB"));
}

/// The entry has no data, so the refusal tells whether the size alone was the reason.
#[test]
fn a_gibibyte_may_be_decompressed() {
    let problem = |size: u64| {
        // A fatbin's header, and that of one entry of PTX in LZ4.
        let words = [0x0010_0001_ba55_ed50, 64, 0x40_0000_0001, 0, 0, 80 << 32, 0, 0x2000, 0, size];
        ptx::load("test", &words.map(u64::to_le_bytes).concat(), device::CAPABILITY).unwrap_err().to_string()
    };
    assert!(problem(1 << 30).contains("does not decompress"));
    assert!(problem((1 << 30) + 1).contains("limit of 1 GiB"));
}

#[test]
fn the_deepest_expression_is_evaluated() {
    let print = |language: &str, expression: String| {
        let (language, print) = (format!("set language {language}"), format!("print {expression}"));
        let ran = run(&mut warpstep(&["debug", "-nx", "-batch", "-ex", &language, "-ex", &print]));
        ran.stdout + &ran.stderr
    };
    let brackets = |depth| format!("{}7{}", "(".repeat(depth), ")".repeat(depth));
    assert_eq!(print("c++", brackets(499)), "$1 = 7\n");
    assert_eq!(print("c++", "~".repeat(999) + "7"), "$1 = -8\n");
    assert!(print("c++", "~".repeat(1000) + "7").contains("the limit is 1000 tokens"));
    assert_eq!(print("python", brackets(49)), "$1 = 7\n");
    assert!(print("python", brackets(50)).contains("the limit is 50"));
}
