//! OpenCL C: its built-in functions against the host's arithmetic, their lines, and the compiler's setting.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Ran, Running, check, compile, fixture, run, warpstep};

fn builtins() -> PathBuf {
    let source = fixture("opencl_c/builtins.cpp");
    compile("builtins", Command::new("g++").args(["-std=gnu++17", "-Wall"]).arg(source).arg("-lOpenCL"))
}

fn kernel(name: &str) -> String {
    fixture("opencl_c").join(name).into_os_string().into_string().unwrap()
}

fn command(scenarios: &[&str]) -> Command {
    let mut command = warpstep(&["run", "--"]);
    command.arg(builtins()).args(scenarios);
    command
}

fn assert_passed(ran: Ran) {
    let stdout = ran.exits(0).stdout;
    assert!(stdout.starts_with("0 of "), "{stdout}");
}

/// Under `check`, so that a finding inside a built-in function fails too.
fn assert_right_and_clean(scenarios: &[&str]) {
    assert_passed(check(&[], builtins(), scenarios).ran);
}

#[test]
fn maths_is_within_its_bounds() {
    assert_right_and_clean(&["float", "double", "half"]);
}

#[test]
fn maths_is_within_its_bounds_without_vector_instructions() {
    assert_passed(run(command(&["float", "double"]).env("WARPSTEP_ISA", "portable")));
}

#[test]
fn integer_functions_are_exact() {
    assert_right_and_clean(&["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"]);
}

#[test]
fn conversions_round_and_saturate() {
    let types = ["half", "float", "double", "char", "ushort", "int", "long", "ulong"];
    assert_right_and_clean(&types.map(|name| format!("convert_{name}")).each_ref().map(String::as_str));
}

#[test]
fn work_items_cooperate_with_and_without_optimisation() {
    assert_right_and_clean(&["groups", "-cl-opt-disable", "groups"]);
}

#[test]
fn images_are_converted_and_sampled() {
    assert_right_and_clean(&["images"]);
}

const PRINTED: &str = "plain
0 text c  2.50 -1099511627776 0xabcd%
1.00,2.00,3.00,4.00 5
1 0xfa,0xfb,0xfc,0xfd -1,0,1 2
-7,8,9 65535,1 8589934592,-1
0.5,-2 1e+100,2,3 1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1
";

#[test]
fn printf_takes_vectors() {
    assert_eq!(check(&[], builtins(), &[&kernel("print.cl")]).ran.exits(0).stdout, PRINTED);
}

#[test]
fn findings_land_on_the_marked_lines_with_and_without_optimisation() {
    for (name, option) in ["faults.cl", "hazards.cl", "orders.cl"]
        .into_iter()
        .flat_map(|it| [(it, "-w"), (it, "-cl-opt-disable")])
    {
        let path = kernel(name);
        let text = fs::read_to_string(&path).unwrap();
        let marks =
            text.lines().zip(1..).filter_map(|(text, line)| Some((line, text.split_once(";  // ")?.1)));
        let checked = check(&[], builtins(), &["-cl-std=CL3.0", option, &path]);
        let found = checked.findings().iter().flat_map(|finding| {
            let kind = finding["kind"].as_str().unwrap();
            let places = finding["locations"].as_array().unwrap().iter();
            let places = places.take(if kind == "barrier-divergence" { 2 } else { 1 });
            places.map(move |place| (place, kind))
        });
        let found = found.map(|(place, kind)| {
            assert_eq!(place["file"], *path);
            (place["line"].as_u64().unwrap(), kind)
        });
        assert_eq!(found.collect::<BTreeSet<_>>(), marks.collect(), "{option}\n{}", checked.ran.stderr);
        assert!(!checked.ran.stderr.contains("_$_"), "{}", checked.ran.stderr);
    }
}

#[test]
fn run_reports_any_overrun_but_gets_past_one_into_padding() {
    let overrun = |index: &str| run(&mut command(&[&format!("-DINDEX={index}"), &kernel("overrun.cl")]));
    let (near, far) = (overrun("63").exits(0), overrun("64").exits(2));
    assert_eq!((&*near.stdout, &*far.stdout), ("0\n", ""));
    for ran in [near, far] {
        assert!(ran.stderr.contains("overrun.cl:3: out-of-bounds"), "{}", ran.stderr);
    }
}

#[test]
fn padding_keeps_what_is_stored_in_it() {
    let ran = run(&mut command(&["padding"]));
    assert!(ran.stderr.contains(":4: out-of-bounds"), "{ran:?}");
    assert_passed(ran);
}

#[test]
fn a_kernel_is_one_frame_and_step_passes_over_built_in_functions() {
    let commands = ["break k", "run", "step", "step", "step", "backtrace", "step", "step"];
    let mut debug = warpstep(&["debug", "--host-debugger", "none", "-batch"]);
    debug
        .args(commands.iter().flat_map(|it| ["-ex", it]))
        .arg("--args")
        .arg(builtins())
        .arg(kernel("steps.cl"));
    let stdout = run(&mut debug).exits(0).stdout;
    let lines: Vec<_> =
        stdout.lines().filter_map(|line| line.split_once('\t')?.0.parse::<u32>().ok()).collect();
    assert_eq!(lines, [6, 7, 8, 2, 9, 10], "{stdout}");
    let frames: Vec<_> = stdout.lines().filter(|line| line.starts_with('#')).collect();
    assert!(
        frames.len() == 2 && frames[1].contains(" in k") && frames[1].ends_with("steps.cl:8"),
        "{stdout}"
    );
}

fn script(path: &Path, text: &str) {
    // A child writes it, since a file that this process has open for writing while it forks can't be run.
    assert!(
        Command::new("sh")
            .args(["-c", "printf %s \"$1\" > \"$0\""])
            .arg(path)
            .arg(text)
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn the_cache_saves_compiling_and_survives_races_and_damage() {
    let folder = tempfile::tempdir().unwrap();
    let (clang, calls) = (folder.path().join("clang"), folder.path().join("clang.calls"));
    script(&clang, "#!/bin/sh\necho >> \"$0.calls\"\nexec clang-22 \"$@\"\n");
    let start = || {
        let mut command = command(&[&kernel("print.cl")]);
        Running::start(command.env("XDG_CACHE_HOME", folder.path()).env("WARPSTEP_CLANG", &clang))
    };
    let finish = |running: Running| assert_eq!(running.finish().exits(0).stdout, PRINTED);
    [start(), start(), start()].into_iter().for_each(finish);
    fs::remove_file(&calls).unwrap();
    finish(start());
    assert!(!calls.exists());
    for entry in fs::read_dir(folder.path().join("warpstep/opencl")).unwrap() {
        let path = entry.unwrap().path();
        if let Ok(bytes) = fs::read(&path) {
            fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
        }
    }
    finish(start());
    assert!(calls.exists());
}

#[test]
fn a_home_that_cannot_be_written_is_no_obstacle() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().join("a file");
    fs::write(&home, "").unwrap();
    let mut command = command(&[&kernel("print.cl")]);
    command.env_remove("XDG_CACHE_HOME").env("HOME", home).env("TMPDIR", folder.path());
    assert_eq!(run(&mut command).exits(0).stdout, PRINTED);
}

#[test]
fn without_a_suitable_clang_the_message_says_what_to_install() {
    let folder = tempfile::tempdir().unwrap();
    let message = || {
        let stderr = run(command(&[&kernel("print.cl")]).env("PATH", folder.path())).stderr;
        let ours: Vec<_> = stderr.lines().filter(|line| line.starts_with("warpstep: ")).collect();
        assert!(ours.len() == 1 && ours[0].contains("apt install clang-22"), "{stderr}");
        stderr
    };
    assert!(message().contains("there is none on the PATH"));
    script(&folder.path().join("clang"), "#!/bin/sh\necho 'Debian clang version 14.0.6'\n");
    assert!(message().contains("/clang is version 14."));
}
