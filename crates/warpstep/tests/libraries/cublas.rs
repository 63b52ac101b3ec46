//! cuBLAS and cuBLASLt, and through them what all the stand-ins share.

use std::fs;
use std::path::PathBuf;

use super::program;
use crate::recordings::replays_alike_with;
use crate::support::{check, fixture};

fn routines() -> PathBuf {
    program("routines.cu", &["-lcublas"])
}

fn line_of(scenario: &str) -> usize {
    let source = fs::read_to_string(fixture("libraries/routines.cu")).unwrap();
    source.lines().position(|line| line.ends_with(&format!("// BUG: {scenario}"))).unwrap() + 1
}

#[test]
fn every_level_agrees_with_the_reference_blas() {
    let checked = check(&[], program("blas.cpp", &["-lcublas", "-ldl"]), &[]);
    assert_eq!(checked.ran.exits(0).stdout, "1650 calls agree\n");
}

#[test]
fn batches_mixed_types_and_epilogues_agree_with_the_host() {
    let checked = check(&[], program("blas_extensions.cpp", &["-lcublas", "-lcublasLt"]), &[]);
    assert_eq!(checked.ran.exits(0).stdout, "PASS\n");
}

#[test]
fn a_call_is_a_command_in_its_stream_and_is_replayed() {
    for scenario in ["clean", "held-up", "captured", "threads", "shared"] {
        check(&[], routines(), &[scenario]).ran.exits(0);
        assert!(replays_alike_with(&routines(), &[scenario]), "{scenario}");
    }
}

#[test]
fn a_bad_operand_is_one_finding_at_the_call() {
    for (scenario, kind, words) in [
        ("stride", "out-of-bounds", "cublasSscal, in `x`: read of 36 bytes"),
        ("huge", "out-of-bounds", "cublasSsyr, in `x`"),
        ("batch", "out-of-bounds", "in `C`: write of 16 bytes"),
        ("host", "host-pointer", "cublasSdot, in `y`"),
        ("freed", "use-after-free", "cublasSasum, in `x`"),
        ("misaligned", "misaligned", "not aligned to 4 bytes"),
        ("alpha", "api-error", "alpha is in device memory"),
        ("unset", "uninitialized", "cublasSnrm2 computes with unset elements of `x`, first at offset 24"),
        // A recording doesn't know what a library's copy left unset.
        ("copied", "uninitialized", "first at offset 0"),
        ("race", "race", "cublasSscal"),
    ] {
        let checked = check(&[], routines(), &[scenario]);
        let [finding] = checked.findings() else { panic!("{scenario}: {:?}", checked.ran) };
        assert!(finding["kind"] == kind && finding["message"].as_str().unwrap().contains(words), "{finding}");
        let role = if kind == "race" { "other" } else { "fault" };
        let place =
            finding["locations"].as_array().unwrap().iter().find(|place| place["role"] == role).unwrap();
        assert_eq!(place["line"], line_of(scenario), "{finding}");
        assert!(replays_alike_with(&routines(), &[scenario]), "{scenario}");
    }
}

#[test]
fn a_function_that_we_lack_is_named_with_its_line() {
    let said = check(&[], routines(), &["lacking"]).ran.exits(125).stderr;
    assert!(
        said.contains("cublasXtMaxBoards") && said.contains(&format!("routines.cu:{}", line_of("lacking"))),
        "{said}"
    );
}
