//! `warpstep debug` on real programs. Each `.gdb` script has its reviewed transcript beside it.

mod calling;
mod compiled;
mod invocation;
mod past;
mod random_flow;
mod terminal;
mod walk_through;
mod waves;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{compile, fixture, nvcc, python, run, warpstep};

/// The kernels to step through, built with these flags.
pub fn control(flags: &[&str]) -> PathBuf {
    nvcc("debug/control.cu", flags)
}

/// Kernels with many threads, output and findings.
pub fn crowd() -> PathBuf {
    nvcc("debug/crowd.cu", &["-G"])
}

fn clang_ptx() -> PathBuf {
    let mut clang = Command::new("clang-22");
    clang.args(["-x", "cuda", "--cuda-device-only", "-nocudainc", "-nocudalib", "--cuda-gpu-arch=sm_75"]);
    clang.args(["-Xclang", "-target-feature", "-Xclang", "+ptx78", "-g", "-O0", "-S"]);
    compile("clang.ptx", clang.arg(fixture("debug/clang.cu")))
}

/// Runs each line of a script as a command of its own, so that an error doesn't end it.
fn check_script(name: &str, program: &[&OsStr]) {
    let mut debug = Command::new("sh");
    debug.args(["-c", "exec \"$@\" 2>&1", "sh"]).arg(warpstep(&[]).get_program()).args(["debug", "-batch"]);
    debug.args(["--host-debugger", "none"]);
    for line in std::fs::read_to_string(fixture(format!("debug/{name}.gdb"))).unwrap().lines() {
        let prompt = if line.starts_with('#') { "" } else { "(warpstep) " };
        // An indented line is in a list of `commands`, which would take in the echo too.
        if !line.starts_with(' ') {
            debug.arg("-ex").arg(format!("echo {prompt}{}\\n", line.replace('\\', "\\\\")));
        }
        debug.args(["-ex", line]);
    }
    debug.args(program.first().map(|_| "--args")).args(program).current_dir(fixture("debug"));
    let mut transcript = steady(&run(&mut debug).stdout).replace(fixture("debug/").to_str().unwrap(), "");
    for folder in
        program.iter().filter_map(|path| Path::new(path).parent()?.to_str()).filter(|it| !it.is_empty())
    {
        transcript = transcript.replace(folder, "BUILD");
    }
    insta::with_settings!({snapshot_path => ".", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, transcript);
    });
}

/// Hides what depends on the compiler's version or on the run: addresses, process ids and header lines.
/// Of a finding's report, which has tests of its own, only the first line stays.
pub fn steady(transcript: &str) -> String {
    let mut is_in_report = false;
    let transcript: &String = &transcript
        .split_inclusive('\n')
        .filter(|line| {
            let is_shown = !is_in_report;
            is_in_report = line.starts_with("error[") || (is_in_report && *line != "\n");
            is_shown
        })
        .collect();
    let is_address = |before: &str, digits: usize| {
        digits > 8 || before.ends_with(" at ") || ((2..8).contains(&digits) && before.ends_with("  "))
    };
    let mut text = hide(transcript, "0x", is_address);
    for marker in ["(process ", ".hpp:"] {
        text = hide(&text, marker, |_, _| true);
    }
    text
}

/// Replaces the digits after each `marker` for which `wanted` holds of the text before and their count.
fn hide(text: &str, marker: &str, wanted: impl Fn(&str, usize) -> bool) -> String {
    let mut parts = text.split(marker);
    let mut hidden = parts.next().unwrap().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_hexdigit());
        let kept =
            if wanted(&hidden, part.len() - rest.len()) { format!("_{rest}") } else { part.to_owned() };
        hidden = hidden + marker + &kept;
    }
    hidden
}

macro_rules! scripts {
    ($($name:ident: [$($word:expr),*];)*) => {
        $(#[test] fn $name() { check_script(stringify!($name), &[$($word.as_os_str()),*]) })*
    };
}

scripts! {
    commands: [];
    expressions: [];
    numba: [python(), Path::new("numba_app.py")];
    variables: [nvcc("debug/values.cu", &["-G"])];
    calls: [calling::program()];
    assignments: [calling::program()];
    vectors: [calling::opencl_program()];
    stepping: [control(&["-G"])];
    breakpoints: [control(&["-G"])];
    divergence: [control(&["-G"])];
    barriers: [control(&["-G"])];
    findings: [control(&["-G"])];
    actions: [control(&["-G"])];
    advancing: [control(&["-G"])];
    overview: [control(&["-G"])];
    crowds: [crowd()];
    hazards: [crowd()];
    clang_threads: [nvcc("debug/loader.cu", &[]), clang_ptx()];
    lines_only: [control(&["-lineinfo"])];
    no_information: [control(&[])];
    clang: [nvcc("debug/loader.cu", &[]), clang_ptx()];
    clang_calls: [nvcc("debug/loader.cu", &[]), clang_ptx()];
    reverse: [past::program()];
    watchpoints: [past::program()];
    writers: [past::program()];
    forgetting: [past::program()];
    locking: [past::program()];
    clang_past: [nvcc("debug/loader.cu", &[]), clang_ptx()];
    linked: [linked_program()];
    wave_frames: [waves::program("gfx942", &["-O0", "-g"])];
    wave_lanes: [waves::program("gfx942", &["-O0", "-g"])];
    wave_past: [waves::program("gfx942", &["-O0", "-g"])];
    wave_code: [waves::program("gfx1100", &["-O2", "-g"])];
}

#[test]
fn a_line_that_makes_an_inlined_call_has_one_stop_for_each_visit() {
    let commands = ["break clang.cu:26 if i == 2", "run", "print k", "continue", "print k", "continue"];
    let mut debug = warpstep(&["debug", "-batch", "--host-debugger", "none"]);
    debug.args(commands.iter().flat_map(|command| ["-ex", command]));
    let ran =
        crate::support::run(debug.arg("--args").arg(nvcc("debug/loader.cu", &[])).arg(clang_ptx())).exits(0);
    let printed: Vec<&str> = ran.stdout.lines().filter(|line| line.starts_with('$')).collect();
    assert_eq!(printed, ["$1 = 0", "$2 = 1"], "{ran:#?}");
    assert!(ran.stdout.contains("exited normally"), "{ran:#?}");
}

fn linked_program() -> PathBuf {
    let callee = nvcc("debug/linked.cu", &["-G", "-dc", "-DCALLEE"]);
    let object = crate::support::generated("callee.o", std::fs::read(callee).unwrap());
    nvcc("debug/linked.cu", &["-G", "-rdc=true", object.to_str().unwrap()])
}
