//! The host as a party to races, and what its stores set. The programs say where their labels come from.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::support::{Checked, check, check_python, compile, fixture, nvcc, run, warpstep};

const BUGS: &str = "host_races/bugs.cu";
const CORRECT: &str = "host_races/correct.cu";
const OPENCL: &str = "host_races/opencl.cpp";

fn program(source: &str) -> PathBuf {
    match source {
        OPENCL => compile("host", Command::new("g++").arg("-g").arg(fixture(source)).arg("-lOpenCL")),
        CORRECT => nvcc(source, &["-g", "-O3", "-lineinfo"]),
        _ => nvcc(source, &["-g", "-lineinfo"]),
    }
}

#[track_caller]
fn assert_clean(checked: &Checked, scenario: &str) {
    assert!(checked.findings().is_empty() && checked.ran.status == 0, "{scenario}: {:#?}", checked.ran);
}

/// `places` has a role and the name of its line.
#[track_caller]
fn assert_finds(checked: &Checked, kind: &str, places: &[(&str, &str)]) {
    let [finding] = checked.findings() else { panic!("{places:?}: {:#?}", checked.ran) };
    let is_shown = |&(role, name): &(&str, &str)| {
        let shown = finding["locations"].as_array().unwrap().iter().find(|at| at["role"] == role);
        shown.is_some_and(|at| {
            let text = fs::read_to_string(at["file"].as_str().unwrap()).unwrap_or_default();
            let line = (1..).zip(text.lines()).find(|(number, _)| at["line"] == *number);
            line.is_some_and(|(_, line)| line.ends_with(&format!(" @{name}")))
        })
    };
    let is_right = finding["kind"] == kind && places.iter().all(is_shown) && checked.ran.status == 1;
    assert!(is_right && !checked.ran.stderr.contains("not so"), "{places:?}: {}", checked.ran.stderr);
}

fn bug(source: &str, scenario: &str, kind: &str, places: &[(&str, &str)]) {
    assert_clean(&check(&[], program(source), &[scenario, "fixed"]), scenario);
    assert_finds(&check(&[], program(source), &[scenario]), kind, places);
}

fn races(source: &str, all: &[(&str, &str)]) {
    for &(scenario, command) in all {
        bug(source, scenario, "race", &[("fault", scenario), ("other", command)]);
    }
}

#[test]
fn a_race_shows_the_hosts_line_and_the_kernels() {
    races(
        BUGS,
        &[
            ("result", "put"),
            ("input", "get"),
            ("managed_variable", "put_variable"),
            ("atomic_sum", "sum"),
            ("one_field", "put_x"),
            ("large_copy", "put"),
            ("after_sleep", "put"),
            ("in_thread", "put"),
            ("behind_host_function", "put"),
            ("flag_ignored", "put_and_flag"),
            ("after_flag", "go_on"),
            ("after_long_copies", "put"),
        ],
    );
}

#[test]
fn a_race_shows_the_hosts_line_and_the_copys() {
    races(
        BUGS,
        &[
            ("refill", "upload"),
            ("other_stream", "download"),
            ("other_half", "upload"),
            ("registered", "download"),
            ("registered_local", "download"),
            ("written_out", "download"),
            ("read_in", "upload"),
            ("in_host_function", "download"),
            ("graph_input", "upload"),
            ("busy_page", "upload"),
        ],
    );
}

#[test]
fn opencl_commands_that_do_not_block_keep_the_hosts_memory() {
    races(
        OPENCL,
        &[("local", "read"), ("heap", "read"), ("source", "write"), ("freed", "write"), ("mapped", "map")],
    );
}

#[test]
fn a_race_in_python_shows_its_lines() {
    const SCRIPT: &str = "host_races/pinned.py";
    let path = fixture(SCRIPT).to_str().unwrap().to_owned();
    assert_clean(&check_python(&[], &[&path, "fixed"]), SCRIPT);
    assert_finds(&check_python(&[], &[&path]), "race", &[("fault", "pinned"), ("other", "download")]);
}

#[test]
fn a_graph_needs_its_host_memory_at_each_launch() {
    bug(BUGS, "freed_source", "use-after-free", &[("fault", "upload"), ("freed", "freed_source")]);
    bug(BUGS, "freed_target", "use-after-free", &[("fault", "download"), ("freed", "freed_target")]);
    bug(BUGS, "returned_source", "use-after-free", &[("fault", "upload")]);
}

#[test]
fn what_the_host_never_stored_is_unset() {
    bug(BUGS, "unset_managed", "uninitialized", &[("fault", "bump")]);
    bug(BUGS, "unset_staging", "uninitialized", &[("fault", "choose")]);
    bug(BUGS, "unset_char", "uninitialized", &[("fault", "choose_char")]);
    bug(BUGS, "unset_in_vast", "uninitialized", &[("fault", "choose")]);
}

#[test]
fn the_debugger_stops_at_a_race_and_at_a_crash_but_not_at_a_guard() {
    let debug = |source, commands: &[&str], arguments: &[&str]| {
        let mut command = warpstep(&["debug", "-batch"]);
        command.args(commands.iter().flat_map(|&it| ["-ex", it]));
        run(command.arg("--args").arg(program(source)).args(arguments))
    };
    // The first breakpoint has the host debugger attach before there are guards.
    let attached = ["break main", "run", "continue", "backtrace", "continue"];
    for commands in [&attached[..], &["run", "backtrace", "continue"]] {
        let ran = debug(BUGS, commands, &["result"]);
        let is_shown = ran.stdout.lines().any(|it| it.starts_with("#0") && it.contains("result_scenario"))
            && ran.stdout.contains("exited normally");
        assert!(is_shown && ran.stderr.matches("error[race]").count() == 1, "{ran:#?}");
        assert!(!ran.stdout.contains("SIGSEGV"), "{ran:#?}");
    }
    let ran = debug(BUGS, &attached[..3], &["flag_ignored", "fixed"]);
    assert!(ran.stdout.contains("exited normally") && !ran.stderr.contains("error["), "{ran:#?}");
    for commands in [&attached[..4], &["run", "backtrace"]] {
        let ran = debug(CORRECT, commands, &["crash"]);
        let top = ran.stdout.lines().find(|line| line.starts_with("#0"));
        assert!(
            ran.stdout.contains("SIGSEGV") && top.is_some_and(|it| it.contains("crash_scenario")),
            "{ran:#?}"
        );
    }
}

#[test]
fn correct_programs_behave_as_they_would_unwatched() {
    for scenario in run(&mut Command::new(program(CORRECT))).stdout.lines() {
        let checked = check(&[], program(CORRECT), &[scenario]);
        if scenario == "crash" {
            assert!(
                checked.findings().is_empty() && checked.ran.stderr.contains("signal 11"),
                "{:#?}",
                checked.ran
            );
        } else {
            assert_clean(&checked, scenario);
        }
    }
}

#[test]
fn a_replay_finds_what_the_host_did() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.wsr");
    for (source, scenario) in [
        (BUGS, "result"),
        (BUGS, "other_half"),
        (BUGS, "managed_variable"),
        (BUGS, "freed_source"),
        (BUGS, "unset_managed"),
        (BUGS, "unset_in_vast"),
        (BUGS, "flag_ignored"),
        (BUGS, "after_flag"),
        (BUGS, "busy_page"),
        (OPENCL, "heap"),
    ] {
        for arguments in [&[scenario][..], &[scenario, "fixed"]] {
            run(warpstep(&["record", "-o"]).arg(&path).arg("--").arg(program(source)).args(arguments))
                .exits(0);
            let [live, replayed] =
                [check(&[], program(source), arguments), check(&[], &path, &[])].map(|checked| {
                    let parts =
                        |finding: &Value| ["message", "locations", "count"].map(|key| finding[key].clone());
                    (
                        checked.findings().iter().map(parts).collect::<Vec<_>>(),
                        checked.ran.stderr.contains("diverge"),
                    )
                });
            assert_eq!(replayed, live, "{arguments:?}");
        }
    }
}
