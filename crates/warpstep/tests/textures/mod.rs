//! Arrays, textures and surfaces: their results, their findings, and the debugger.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::{check, fixture, nvcc, run, warpstep};

fn bugs() -> PathBuf {
    nvcc("textures/bugs.cu", &["-g", "-G"])
}

/// The number of the first line of `bugs.cu` that has this text.
fn line_of(text: &str) -> usize {
    let source = std::fs::read_to_string(fixture("textures/bugs.cu")).unwrap();
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

#[test]
fn correct_programs_get_the_specified_results_and_no_finding() {
    let flags = ["--extended-lambda", "-arch=compute_75", "-Wno-deprecated-declarations"];
    let program = nvcc("textures/textures.cu", &flags);
    let listed = run(warpstep(&["run", "--"]).arg(&program)).exits(0).stdout;
    assert!(listed.lines().count() > 10);
    for name in listed.lines() {
        assert_eq!(run(warpstep(&["run", "--"]).arg(&program).arg(name)).exits(0).stderr, "");
        let checked = check(&[], &program, &[name]);
        let is_meant = |finding: &Value| name == "wrong_calls" && finding["kind"] == "api-error";
        let is_clean = checked.findings().iter().all(is_meant) && checked.report["exit_status"] == 0;
        assert!(is_clean, "{name}: {:#?}", checked.ran);
    }
}

const FETCH: &str = "float texel =";
const WRITE: &str = "surf2Dwrite(100.f";
const CREATE: &str = "cudaCreateTextureObject";

/// A scenario, its finding's kind, a part of its message, and the lines that it names.
const BUGS: &[(&str, &str, &str, &[&str])] = &[
    ("destroyed", "use-after-free", "texture object that was destroyed", &[FETCH, CREATE, "cudaDestroyTex"]),
    ("freed_array", "use-after-free", "read of 4 bytes", &[FETCH, "  cudaFreeArray"]),
    ("freed_under_surface", "use-after-free", "write of 4 bytes", &[WRITE, "OK(cudaFreeArray"]),
    ("never_made", "invalid-texture", "0x63, which is no texture object", &[FETCH]),
    ("surface_as_texture", "invalid-texture", "surface object as a texture", &[FETCH, "cudaCreateSurface"]),
    ("layered", "invalid-texture", "2D fetch from a layered 2D texture", &[FETCH, CREATE]),
    ("past_the_row", "out-of-bounds", "write of 4 bytes outside a surface, at byte 32 of 32", &[WRITE]),
    ("past_the_last_row", "out-of-bounds", "outside a surface, at row 2 of 2", &[WRITE]),
    ("texels_for_bytes", "misaligned", "at offset 1", &[WRITE]),
    ("one_texel", "race", "write", &[WRITE]),
    ("blur_in_place", "race", "read", &["float left =", "surf2Dwrite(left"]),
    ("two_streams", "race", "read", &[FETCH, WRITE]),
    ("column_never_copied", "uninitialized", "global memory", &["= texel * 2", FETCH]),
    ("longer_than_its_memory", "out-of-bounds", "past the end of the 16-byte", &[FETCH]),
];

#[test]
fn each_bug_is_found_at_its_lines() {
    let (program, source) = (bugs(), fixture("textures/bugs.cu"));
    for (scenario, kind, message, lines) in BUGS {
        let checked = check(&[], &program, &[scenario]);
        let [finding] = checked.findings() else { panic!("{scenario}: {:#?}", checked.ran) };
        let is_named = |text: &&str| {
            let mut locations = finding["locations"].as_array().unwrap().iter();
            locations.any(|at| at["file"] == source.to_str().unwrap() && at["line"] == line_of(text))
        };
        let is_right = finding["kind"] == *kind && finding["message"].as_str().unwrap().contains(message);
        assert!(is_right && lines.iter().all(is_named), "{scenario}: {}", checked.ran.stderr);
        assert_eq!(checked.ran.stdout, "cudaSuccess\n");
        assert_eq!(checked.ran.stderr.contains("write to a second buffer"), *scenario == "blur_in_place");
    }
    assert!(check(&[], &program, &["correct"]).findings().is_empty());
}

#[test]
fn a_trap_fails_the_launch_when_nothing_is_checked() {
    let ran = run(warpstep(&["run", "--"]).arg(bugs()).arg("past_the_row"));
    assert!(
        ran.stdout == "cudaErrorIllegalAddress\n" && ran.stderr.contains("outside a surface"),
        "{ran:#?}"
    );
}

fn debug(scenario: &str, commands: &[&str]) -> String {
    let mut command = warpstep(&["debug", "-batch", "--host-debugger", "none"]);
    command.args(commands.iter().flat_map(|line| ["-ex", line]));
    let ran = run(command.arg("--args").arg(bugs()).arg(scenario));
    ran.stdout + &ran.stderr
}

#[test]
fn going_backwards_undoes_surface_writes() {
    let [doubling, last] =
        ["* 2, surface", "] = value"].map(|text| format!("break bugs.cu:{}", line_of(text)));
    // If the array kept its doubled texels, running forwards again would double them again.
    let there_and_back = ["print value", &doubling, "reverse-continue", "print value"];
    let again = ["set variable value = 0", "continue", "print value"];
    let transcript = debug("correct", &[&[&last, "run"][..], &there_and_back, &again].concat());
    let printed: Vec<&str> = transcript.lines().filter(|line| line.starts_with('$')).collect();
    assert_eq!(printed, ["$1 = 17", "$2 = 8.5", "$3 = 17"], "{transcript}");
}

#[test]
fn the_debugger_stops_at_a_bad_access_in_its_thread() {
    let transcript = debug("past_the_row", &["run", "print threadIdx.x", "continue"]);
    assert!(transcript.contains("outside a surface") && transcript.contains("$1 = 8\n"), "{transcript}");
    assert!(transcript.contains("cudaSuccess"), "{transcript}");
}
