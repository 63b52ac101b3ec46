//! PyTorch, unmodified, from its CUDA wheel. That is a large download, so `cargo xtask pytorch` runs these.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Checked, Ran, at_home, fixture, run, toolkit, warpstep};

/// Compiling a language model takes longer than the usual deadline.
const DEADLINE: &str = "1800";

static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| xtask::python::install_pytorch().unwrap());

/// `warpstep ARGS -- python SCRIPT...`, with empty caches. The model stays in the tests' own cache.
fn python(home: &Path, args: &[&str], script: &[&str]) -> Ran {
    let mut command = Command::new("timeout");
    command.args([DEADLINE, env!("CARGO_BIN_EXE_warpstep")]).args(args).arg("--").arg(&*PYTHON).args(script);
    let path = format!("{}:{}", PYTHON.parent().unwrap().display(), std::env::var("PATH").unwrap());
    at_home(&mut command, home).env("PATH", path).env("CUDA_HOME", &toolkit().root);
    let output = command.env("HF_HOME", xtask::cache().unwrap().join("models")).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    Ran { status: output.status.code().unwrap_or(-1), stdout, stderr }
}

fn script(name: &str) -> String {
    fixture(format!("pytorch/{name}.py")).to_str().unwrap().to_owned()
}

fn check(options: &[&str], script: &[&str]) -> Checked {
    let home = tempfile::tempdir().unwrap();
    let ran = python(home.path(), &[&["check", "--json", "report.json"], options].concat(), script);
    Checked::read(ran, &home.path().join("report.json"))
}

#[track_caller]
fn assert_correct(options: &[&str], script: &[&str]) {
    let ran = check(options, script).ran.exits(0);
    assert!(ran.stdout.ends_with("correct\n"), "{ran:#?}");
}

/// The text of the line that a finding is shown at.
fn shown_line(finding: &Value) -> String {
    let place = &finding["locations"][0];
    let text = fs::read_to_string(place["file"].as_str().unwrap()).unwrap();
    text.lines().nth(place["line"].as_u64().unwrap() as usize - 1).unwrap().to_owned()
}

#[track_caller]
fn assert_has_the_marked_bugs(Checked { ran, report }: Checked) {
    let source = fs::read_to_string(script("bugs")).unwrap();
    let mut marked: Vec<&str> =
        source.lines().filter(|line| line.contains("  # ") && line.contains(": ")).collect();
    for finding in report["findings"].as_array().unwrap() {
        let line = shown_line(finding);
        let mark = line.split_once("  # ").and_then(|(_, mark)| mark.split_once(": "));
        let (kind, words) = mark.unwrap_or_else(|| panic!("a false alarm: {finding:#}"));
        assert!(finding["kind"] == kind && finding.to_string().contains(words), "{line}\n{finding:#}");
        marked.retain(|it| *it != line);
    }
    assert!(marked.is_empty(), "missed {marked:#?}\n{}", ran.stderr);
    assert!(!ran.stderr.contains("warpstep_clients") && !ran.stderr.contains("Traceback"), "{}", ran.stderr);
}

#[test]
#[ignore = "cargo xtask pytorch"]
fn programs_compute_what_they_do_on_the_cpu() {
    assert_correct(&[], &[&script("correct")]);
}

#[test]
#[ignore = "cargo xtask pytorch"]
fn tensors_move_between_devices() {
    assert_correct(&["--devices", "2", "--arch", "sm_90"], &[&script("correct"), "two_devices", "attention"]);
}

#[test]
#[ignore = "cargo xtask pytorch"]
fn bugs_are_found_at_the_users_lines() {
    assert_has_the_marked_bugs(check(&[], &[&script("bugs")]));
}

#[test]
#[ignore = "cargo xtask pytorch"]
fn a_replay_finds_the_same_bugs_without_pytorch() {
    let home = tempfile::tempdir().unwrap();
    python(home.path(), &["record", "-o", "run.wsr"], &[&script("bugs")]);
    let ran = run(warpstep(&["check", "--json", "report.json", "run.wsr"]).current_dir(home.path()));
    assert_has_the_marked_bugs(Checked::read(ran, &home.path().join("report.json")));
}

#[test]
#[ignore = "cargo xtask pytorch"]
fn operators_agree_with_the_cpu() {
    for dtype in ["float32", "bfloat16"] {
        println!("{dtype}: {}", check(&[], &[&script("operators"), "3", dtype]).ran.exits(0).stdout);
    }
}

#[test]
#[ignore = "cargo xtask pytorch"]
fn a_compiled_language_model_generates_the_cpus_tokens() {
    assert_correct(&[], &[&script("generation")]);
}

#[test]
#[ignore = "cargo xtask pytorch"]
fn an_extensions_bug_is_found_in_its_source() {
    let home = tempfile::tempdir().unwrap();
    let ran = python(home.path(), &["check", "--json", "report.json"], &[&script("extension")]).exits(1);
    let checked = Checked::read(ran, &home.path().join("report.json"));
    let [finding] = checked.findings() else { panic!("{:#?}", checked.ran) };
    assert!(
        finding["kind"] == "out-of-bounds" && shown_line(finding).ends_with("// past the end"),
        "{finding:#}"
    );
    assert!(checked.ran.stdout.ends_with("correct\n"), "{:#?}", checked.ran);
}

#[test]
#[ignore = "cargo xtask pytorch"]
fn tritons_kernels_for_amd_take_the_same_tensors() {
    for target in ["gfx942", "gfx1100"] {
        let checked = check(&["--arch", target], &[&script("amd")]);
        let [finding] = checked.findings() else { panic!("{:#?}", checked.ran) };
        assert_eq!((checked.ran.stdout.trim_end(), &finding["kind"]), (target, &"assert".into()));
        assert!(shown_line(finding).contains("device_assert"));
    }
}

#[test]
#[ignore = "cargo xtask pytorch"]
fn the_examples_test_fails_with_its_finding() {
    let example = xtask::root().join("examples/tests/test_relu.py");
    let checked = check(&[], &["-m", "pytest", "-p", "no:cacheprovider", example.to_str().unwrap()]);
    assert!(checked.ran.stdout.contains("1 failed"), "{:#?}", checked.ran);
    assert!(
        !checked.findings().is_empty() && checked.findings().iter().all(|it| it["kind"] == "uninitialized")
    );
    assert!(shown_line(&checked.findings()[0]).contains("assert_close"));
}
