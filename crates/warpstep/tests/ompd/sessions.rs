//! `info omp`, `omp`, and mapped variables at the prompt. Each `.gdb` script has its reviewed transcript beside it.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::llvm_file;
use crate::debug::steady;
use crate::support::{fixture, offloaded, run, warpstep};

fn mapped() -> PathBuf {
    offloaded("gcc-12", "ompd/mapped.c", &[])
}

fn optimised() -> PathBuf {
    offloaded("gcc-12", "ompd/mapped.c", &["-O2", "-gz"])
}

/// What a session writes on both streams, each command after a prompt.
fn transcript<'a>(program: &Path, options: &[&str], commands: impl IntoIterator<Item = &'a str>) -> String {
    let mut debug = Command::new("sh");
    debug.args(["-c", "exec \"$@\" 2>&1", "sh"]).arg(warpstep(&["debug"]).get_program());
    debug.args(["debug", "-batch"]).args(options).current_dir(fixture("ompd"));
    for command in commands {
        debug.args(["-ex", &format!("echo (warpstep) {}\\n", command.replace('\\', "\\\\")), "-ex", command]);
    }
    run(debug.arg(program)).stdout.replace(fixture("ompd/").to_str().unwrap(), "")
}

fn check_script(name: &str) {
    let script = std::fs::read_to_string(fixture(format!("ompd/{name}.gdb"))).unwrap();
    let transcript = steady(&transcript(&mapped(), &[], script.lines()));
    // Threads' ids differ in length too, and with them the columns.
    let hidden = |pattern: &str, text: &str, by| {
        regex_lite::Regex::new(pattern).unwrap().replace_all(text, by).into_owned()
    };
    let transcript = hidden(r"(LWPs?) \d+(, \d+)* *", &transcript, "$1 _ ");
    let transcript = hidden(r"Runs on +", &transcript, "Runs on ");
    insta::with_settings!({snapshot_path => ".", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, transcript);
    });
}

/// Runs to a place, and expects each command's output to contain its answer.
#[track_caller]
fn check_answers(program: &Path, options: &[&str], place: &str, answers: &[(&str, &str)]) {
    let stop = format!("break {place}");
    let said = transcript(program, options, [&stop, "run"].into_iter().chain(answers.iter().map(|it| it.0)));
    let outputs: Vec<&str> = said.split("(warpstep) ").skip(3).collect();
    assert_eq!(outputs.len(), answers.len(), "{said}");
    for (output, (_, answer)) in outputs.iter().zip(answers) {
        assert!(output.contains(answer), "no `{answer}` in:\n{output}\nof:\n{said}");
    }
}

#[test]
fn in_a_target_region() {
    check_script("target");
}

#[test]
fn in_nested_regions_on_the_host() {
    check_script("nested");
}

#[test]
fn optimised_code_has_its_mapped_variables_too() {
    let answers = [
        ("print x[4:3]", "= {2, 2.5, 3}\n"),
        ("print part[50:2]", "= {2500, 2601}\n"),
        ("print p", "= {id = 1, weight = 2.5}\n"),
        ("print first", "no location for \"first\" on the device. The region has its own copy, which was 4 "),
    ];
    check_answers(&optimised(), &["--host-debugger", "lldb"], "mapped.c:31", &answers);
}

#[test]
fn only_a_section_of_an_array_needs_the_host_debugger() {
    let answers = [
        ("print x[5] + whole[1]", "= 22.5\n"),
        ("print part[50]", "only the host frame that started the region can tell"),
        ("info omp parallel", "warps 0, 1, 2\n"),
    ];
    check_answers(&mapped(), &["--host-debugger", "none"], "mapped.c:31", &answers);
}

#[test]
fn breakpoints_go_before_the_first_statement_and_to_the_right_side() {
    let answers = [("print count", "= 10\n"), ("next", "count *= 2;"), ("print count", "= -1\n")];
    check_answers(&offloaded("g++-12", "ompd/members.cpp", &[]), &[], "members.cpp:26", &answers);
    // Optimised, the region has the lines of an inlined function that comes before this line.
    let answers = [("backtrace 1", "#0  work ("), ("break amplify", "(2 locations)")];
    check_answers(&optimised(), &[], "mapped.c:26", &answers);
}

#[test]
fn cpp_has_members_and_references() {
    let answers = [
        ("print samples[0:length]", "= {0.5, 1.5, 2.5}\n"),
        ("print grid[1:2]", "= {{3, 4}, {5, 6}}\n"),
        ("print tuning::level + steps[3]", "= 7\n"),
        ("info omp maps", "this->samples[0:3]\n"),
        ("print count = 20", "= 20\n"),
        // 1.5 + 20 + 6 + 3 + 3, which is 041.
        ("continue", "exited with code 041"),
    ];
    check_answers(&offloaded("g++-12", "ompd/members.cpp", &[]), &[], "members.cpp:16", &answers);
}

#[test]
fn fortran_arrays_are_shown_as_they_lie() {
    let answers = [
        ("print x", "= {1, 2, 3, 4}\n"),
        ("print grid", "= {{1, 2, 3}, {4, 5, 6}}\n"),
        ("print weights", "= {{5, 6}, {7, 8}}\n"),
        ("print i", "no location"),
    ];
    check_answers(&offloaded("gfortran-12", "ompd/arrays.f90", &[]), &[], "arrays.f90:11", &answers);
}

/// LLVM's plug-in for GDB finds the library through `ompd_dll_locations`.
#[test]
fn another_debugger_finds_the_library_and_uses_it() {
    let plugin = llvm_file("../../../share/gdb/python/ompd/__init__.py");
    let preload = "set exec-wrapper env LD_PRELOAD=$PRELOAD";
    let commands = [preload, "break meet", "run on the host", "ompd init", "ompd icvs"];
    let mut gdb = warpstep(&["run", "--", "sh", "-c", "PRELOAD=$LD_PRELOAD LD_PRELOAD= exec \"$@\"", "sh"]);
    gdb.args(["gdb", "-batch", "-nx", "-x"])
        .arg(plugin)
        .args(commands.iter().flat_map(|command| ["-ex", command]));
    let ran = run(gdb.arg(mapped()));
    let lines: Vec<Vec<&str>> = ran.stdout.lines().map(|line| line.split_whitespace().collect()).collect();
    for row in
        [["levels-var", "parallel", "2"], ["thread-num-var", "thread", "1"], ["nthreads-var", "task", "9"]]
    {
        assert!(lines.contains(&row.to_vec()), "no {row:?} in {ran:#?}");
    }
}
