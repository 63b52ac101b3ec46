//! Findings from host calls, sticky errors, kernel output, the log, and deaths on either side.

use std::fs;
use std::path::PathBuf;

use crate::support::{Ran, check, fixture, nvcc, run, warpstep};

fn program() -> PathBuf {
    nvcc("api/reported.cu", &["-g", "-lineinfo"])
}

fn run_scenario(arguments: &[&str]) -> Ran {
    run(warpstep(&["run", "--"]).arg(program()).args(arguments))
}

#[test]
fn a_bad_call_is_a_finding_at_the_users_line() {
    let source = fs::read_to_string(fixture("api/reported.cu")).unwrap();
    for (scenario, kind, status) in [
        ("interior_free", "invalid-free", 1),
        ("double_free", "invalid-free", 1),
        ("free_of_pinned", "invalid-free", 1),
        ("free_of_ordinary", "invalid-free", 1),
        ("long_copy", "out-of-bounds", 1),
        ("long_fill", "out-of-bounds", 1),
        ("long_symbol_copy", "out-of-bounds", 1),
        ("copy_after_reset", "use-after-free", 1),
        ("swapped_copy", "host-pointer", 1),
        ("ordinary_argument", "host-pointer", 1),
        ("crash", "out-of-bounds", 1),
    ] {
        let checked = check(&[], program(), &[scenario]);
        let [finding] = checked.findings() else { panic!("{scenario}: {:#?}", checked.ran) };
        assert_eq!((finding["kind"].as_str(), checked.ran.status), (Some(kind), status), "{scenario}");
        assert!(!checked.ran.stderr.contains(" gave "), "{:#?}", checked.ran);
        for (line, text) in (1..).zip(source.lines()) {
            let Some((_, role)) = text.split_once(&format!("// {scenario} ")) else { continue };
            let shown =
                finding["locations"].as_array().unwrap().iter().find(|place| place["role"] == role).unwrap();
            assert!(
                shown["line"] == line && shown["file"].as_str().unwrap().ends_with("reported.cu"),
                "{finding:#}"
            );
        }
    }
}

#[test]
fn a_fault_is_sticky_until_the_device_is_reset() {
    for (arguments, kind) in [(&["sticky"][..], "out-of-bounds"), (&["sticky", "misaligned"], "misaligned")] {
        let ran = run_scenario(arguments).exits(0);
        assert!(ran.stderr.lines().count() == 1 && ran.stderr.contains(kind), "{ran:?}");
    }
    assert!(run_scenario(&["assertion"]).exits(0).stderr.contains("value == 1"));
}

#[test]
fn kernel_output_comes_at_each_synchronisation_and_at_exit() {
    let expected = "host 1\nhost 2\nkernel 1\nhost 3\nkernel 2\nhost 4\nkernel 3\n";
    assert_eq!(run_scenario(&["printing"]).exits(0).stdout, expected);
}

#[test]
fn a_function_that_we_lack_is_named_once() {
    let ran = run_scenario(&["unsupported"]).exits(0);
    assert_eq!(ran.stderr.matches("cudaIpcCloseMemHandle is not supported").count(), 1, "{ran:?}");
}

#[test]
fn the_log_has_arguments_and_results() {
    let file = tempfile::NamedTempFile::new().unwrap();
    run(warpstep(&["run", "--log"]).arg(file.path()).arg("--").arg(program()).arg("interior_free")).exits(0);
    let log = fs::read_to_string(file.path()).unwrap();
    let (_, rest) = log.split_once("cudaMalloc(pointer=&0x").expect(&log);
    let address =
        u64::from_str_radix(rest.split_once(", size=64) = cudaSuccess\n").expect(&log).0, 16).unwrap();
    assert!(
        log.contains(&format!("cudaFree(pointer={:#x}) = cudaErrorInvalidValue\n", address + 4)),
        "{log}"
    );
}

#[test]
fn a_waiting_program_stops_when_its_device_is_gone() {
    let ran = run_scenario(&["cut_off"]).exits(125);
    assert!(ran.stdout == "waiting\n" && ran.stderr.contains("lost its device"), "{ran:?}");
}
