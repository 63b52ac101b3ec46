//! Tensor-core instructions, and the narrow floats that they work on; see docs/reference/cuda/tensor-cores.md.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;

use crate::instructions::{all_right, configurations};
use crate::support::{check, compile, fixture, generated, nvcc, run, toolkit, warpstep};

fn variants(family: &str) {
    let program = nvcc("matrices/variants.cpp", &["-std=c++17", "-cudart=none", "-ldl"]);
    // ptxas checks that every kernel is legal PTX, even when it compiles only the first.
    let ptx = run(Command::new(&program).args(["--ptx", family])).exits(0).stdout;
    let mut ptxas = Command::new(toolkit().root.join("bin/ptxas"));
    compile("legal.cubin", ptxas.args(["-arch=sm_90a", "--entry=v0"]).arg(generated("variants.ptx", &ptx)));
    for (command, isa) in configurations() {
        let ran =
            run(warpstep(&[command, "--arch", "sm_90"]).arg(&program).arg(family).env("WARPSTEP_ISA", isa));
        assert_eq!(all_right(&ran, &format!("{family}, {command} on {isa}")), ptx.matches(".entry").count());
    }
}

#[test]
fn every_variant_gives_what_the_host_computes() {
    ["mma", "wmma", "wgmma", "moves", "vector_atomics"].into_iter().for_each(variants);
}

#[test]
fn narrow_floats_round_as_the_toolkit_does_on_the_host() {
    let program = nvcc("matrices/narrow_floats.cu", &["-O1", "-arch=compute_90"]);
    for isa in engine::Isa::available() {
        let ran = run(warpstep(&["run", "--arch", "sm_90"]).arg(&program).env("WARPSTEP_ISA", isa.name()));
        assert_ne!(all_right(&ran, isa.name()), 0);
    }
}

const KERNELS: &str = "matrices/kernels.cu";

fn kernels(mode: &str) -> PathBuf {
    let visible = ["-Xcompiler", "-rdynamic", "--device-entity-has-hidden-visibility=false"];
    nvcc(KERNELS, &[&[mode, "-w", "-gencode=arch=compute_90a,code=compute_90a"], &visible[..]].concat())
}

/// The lines that end with `// KIND: NAME`.
fn marked_lines() -> BTreeMap<(String, String), BTreeSet<u64>> {
    let mut marked = BTreeMap::<_, BTreeSet<_>>::new();
    for (text, line) in std::fs::read_to_string(fixture(KERNELS)).unwrap().lines().zip(1..) {
        if let Some((kind, name)) = text.split_once(";  // ").and_then(|(_, mark)| mark.split_once(": ")) {
            marked.entry((kind.to_owned(), name.to_owned())).or_default().insert(line);
        }
    }
    marked
}

#[test]
fn each_bug_is_found_at_its_lines_and_its_fix_is_clean() {
    let (marked, options) = (marked_lines(), ["--arch", "sm_90", "--check-nan"]);
    assert!(marked.len() > 12);
    for (mode, program) in ["-lineinfo", "-G"].map(|mode| (mode, kernels(mode))) {
        for ((kind, name), wanted) in &marked {
            let bad = check(&options, &program, &[name, "bad"]);
            let findings = bad.findings().iter().filter(|finding| finding["kind"] == **kind);
            let places = findings.flat_map(|finding| finding["locations"].as_array().unwrap());
            let own = places.filter(|place| place["file"].as_str().unwrap().ends_with("kernels.cu"));
            let lines: BTreeSet<u64> = own.map(|place| place["line"].as_u64().unwrap()).collect();
            let is_hidden = mode == "-G" && name.starts_with("optimised");
            assert!(
                is_hidden || lines.is_superset(wanted),
                "{name}: no {kind} at {wanted:?}\n{}",
                bad.ran.stderr
            );

            let good = check(&options, &program, &[name, "good"]).ran;
            assert_eq!((good.status, &*good.stdout), (0, "16\n"), "{name}: {}", good.stderr);
        }
    }
}

#[test]
fn half_a_warpgroup_is_a_finding() {
    let checked = check(&["--arch", "sm_90"], kernels("-lineinfo"), &["operand_too_short", "good", "64"]);
    let [finding] = checked.findings() else { panic!("{}", checked.ran.stderr) };
    assert_eq!(finding["kind"], "warp-mask");
    assert!(checked.ran.stderr.contains("needs a warpgroup of 128 threads"), "{}", checked.ran.stderr);
}

#[test]
fn a_descriptor_with_no_mask_is_refused() {
    let program = kernels("-lineinfo");
    let ran =
        |case| run(warpstep(&["run", "--arch", "sm_90"]).arg(&program).args(["unmasked_descriptor", case]));
    assert_eq!(ran("good").exits(0).stdout, "16\n");
    assert!(ran("bad").exits(125).stderr.contains("(address & 0x3FFFF) >> 4"));
}

#[test]
fn the_debugger_steps_over_a_product_both_ways() {
    let lines = &marked_lines()[&("race".to_owned(), "overwrites_operand".to_owned())];
    let stop = format!("break kernels.cu:{}", lines.first().unwrap());
    let commands =
        [&stop, "run", "print second[0]", "next", "print second[0]", "reverse-next", "print second[0]"];
    let mut debugger = warpstep(&["debug", "-batch", "--arch", "sm_90"]);
    debugger.args(commands.into_iter().chain(["delete", "continue"]).flat_map(|command| ["-ex", command]));
    let output =
        run(debugger.arg("--args").arg(kernels("-G")).args(["overwrites_operand", "good"])).exits(0).stdout;
    let printed: Vec<&str> = output.lines().filter(|line| line.starts_with('$') || *line == "16").collect();
    assert_eq!(printed, ["$1 = -nan(0x7fffff)", "$2 = 16", "$3 = -nan(0x7fffff)", "16"], "{output}");
}
