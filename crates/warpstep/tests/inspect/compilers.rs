//! The dialects of clang and GCC, and agreement with ptxas on what compilers seldom write.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::{each, items, modules, named, only_module};
use crate::support::{compile, fixture, generated, toolkit};

fn clang(source: &str, flags: &str) -> PathBuf {
    let ptx = ["-S", "-Xclang", "-target-feature", "-Xclang", "+ptx78"];
    compile("clang.ptx", Command::new("clang-22").args(flags.split(' ')).args(ptx).arg(fixture(source)))
}

fn ptxas(source: &Path) -> Vec<u8> {
    let ptxas = toolkit().root.join("bin/ptxas");
    fs::read(compile("peer.cubin", Command::new(ptxas).args(["-c", "-arch=sm_80"]).arg(source))).unwrap()
}

#[test]
fn clang_cuda() {
    for level in ["-O0", "-O2"] {
        let flags = "-x cuda --cuda-device-only --cuda-gpu-arch=sm_80 -nocudainc -nocudalib --cuda-noopt-device-debug -g";
        let module = only_module(&clang("inspect/clang.cu", &format!("{flags} {level}")));
        assert_eq!(each(&module["kernels"], "demangled"), ["count(Shape const*, int*)"]);
        assert_eq!(named(&module["variables"]["shared"], "seen")["size"], 32);
        assert_eq!(named(&module["variables"]["global"], "names")["size"], 16);
        assert!(items(&module["source_files"]).contains(&json!(fixture("inspect/clang.cu"))));
    }
}

#[test]
fn clang_opencl() {
    for level in ["-O0", "-O2"] {
        let flags = "-x cl --target=nvptx64-nvidia-nvcl -march=sm_75 -g -Xclang -finclude-default-header";
        let module = only_module(&clang("inspect/blend.cl", &format!("{flags} {level}")));
        let kernel = named(&module["kernels"], "blend");
        assert_eq!(items(&kernel["parameters"]).iter().map(|p| &p["offset"]).collect::<Vec<_>>(), [0, 8, 16]);
        assert_eq!(named(&module["variables"]["constant"], "weights")["size"], 12);
        assert_eq!(named(&module["functions"], "get_global_id(unsigned int)")["external"], true);
    }
}

#[test]
fn gcc_offloading() {
    let flags = "-g -fopenmp -foffload=nvptx-none -fcf-protection=none -fno-stack-protector -no-pie";
    let program =
        compile("offload", Command::new("gcc-12").args(flags.split(' ')).arg(fixture("inspect/offload.c")));
    let modules = modules(&program);
    let embedded = String::from_utf8_lossy(&fs::read(&program).unwrap()).matches("\n.version ").count();
    assert!(modules.len() == embedded && embedded > 10, "{} of {embedded}", modules.len());
    assert_eq!(each(&modules[0]["kernels"], "name"), ["main$_omp_fn$0"]);
    modules.iter().for_each(|module| assert_eq!(module["unsupported"], json!([])));
    let mut functions = modules.iter().flat_map(|module| items(&module["functions"]));
    assert!(functions.any(|function| function["name"] == "GOMP_parallel" && function["external"] == false));
}

#[test]
fn the_parsers_handwritten_ptx_is_legal() {
    let source = fixture("../../ptx/tests/parsing/handwritten.ptx");
    assert!(ptxas(&source).starts_with(b"\x7fELF"));
    assert_eq!(each(&only_module(&source)["kernels"], "name"), ["tuned"]);
}

/// ptxas puts an initialiser's bytes in the cubin as they are. Shifting right shows signedness.
#[test]
fn constants_fold_as_in_ptxas() {
    let integers = "0x7fAb, 017, 0b101, 10U, WARP_SZ * 2, 1 + 2 * 3 - 4, (1 + 2) * 3, 10 - 3 - 2, -7 / 2, -7U / 2, \
        -7 % 3, (7 % 3 - 5) >> 1, ((7 & 3) - 5) >> 1, ((7 ^ 3) - 9) >> 1, ~0 >> 1, (.s64)~0 >> 1, (.u64)-8 >> 1, \
        -8 >> 1U, 1 << 65, 0x8000000000000000 >> 1, 1 | 2 ^ 7 & 4, 1 << 2 + 1, -1 < 0, -1 < 0U, 3 >= 3 == 1, \
        2 != 2, 1.5 < 2.5, !5, 0 || 2 && 3, 0 ? 1 : 0 ? 2 : 3, (1 ? -2 : 2U) >> 1";
    let floats = "1.5, .25, 1., 1e3, 2.5E-3, -0.0, 0d3FF8000000000001, 1.0 / 3.0 + 2.0 * 0.1";
    let declarations = [
        format!(".s64 x[] = {{ {integers} }}"),
        format!(".f64 x[] = {{ {floats} }}"),
        ".u64 x[3][2] = {{7, 6}, {8, 5}, {9}}".into(),
    ];
    for declaration in declarations {
        let text =
            format!(".version 8.0\n.target sm_80\n.address_size 64\n.visible .global {declaration};\n");
        let module = ptx::Module::parse("constants", text.as_bytes()).unwrap();
        let values = module.variables[0].initializer.iter().map(|initial| match initial {
            ptx::Initial::Literal(ptx::Literal::Int(bits) | ptx::Literal::F64(bits)) => *bits,
            other => panic!("{other:?}"),
        });
        let bytes: Vec<u8> = values.clone().flat_map(u64::to_le_bytes).collect();
        let cubin = ptxas(&generated("constants.ptx", &text));
        assert!(
            cubin.windows(bytes.len()).any(|window| window == bytes),
            "{:x?}",
            values.collect::<Vec<_>>()
        );
    }
}
