//! Filters, limits and suppressions.

use std::fs;

use super::{BUGS, Folder, KINDS, SOURCE, line_of, program};
use crate::support::{Checked, check, generated, nvcc, run};

fn check_bugs(options: &[&str]) -> Checked {
    check(options, program("-lineinfo"), &BUGS)
}

fn kinds(checked: &Checked) -> String {
    let kinds: Vec<&str> =
        checked.findings().iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
    kinds.join(" ")
}

#[test]
fn filters_choose_by_check_and_by_kernel() {
    for (options, expected) in [
        ("--tool memcheck", "out-of-bounds invalid-free"),
        ("--tool memcheck --leak-check full", "out-of-bounds invalid-free leak leak"),
        ("--tool racecheck", "race"),
        ("--tool=initcheck", "uninitialized"),
        ("--tool synccheck", "warp-mask"),
        ("--checks race,warp-mask", "race warp-mask"),
        ("--checks leak", "leak leak"),
        ("--checks misaligned", ""),
        ("--skip-checks race --skip-checks invalid-free", "out-of-bounds uninitialized warp-mask"),
        ("--kernel-name kne=_Z4racyPi", "race invalid-free"),
        ("--kernel-name kns=un", "out-of-bounds uninitialized invalid-free"),
        ("--kernel-name kernel_substring=un,regex=^.{4,5}$", "uninitialized invalid-free"),
        ("--kernel-name overrun --kernel-name regex=mas?k", "out-of-bounds warp-mask invalid-free"),
        ("--kernel-name-exclude kns=un", "race warp-mask invalid-free"),
        ("--kernel-name kne=rac", "invalid-free"),
    ] {
        let checked = check_bugs(&options.split(' ').collect::<Vec<_>>());
        assert_eq!(kinds(&checked), expected, "{options}");
        let stderr = checked.ran.exits((!expected.is_empty()).into()).stderr;
        assert_eq!(stderr.matches("error[").count(), expected.split_whitespace().count(), "{stderr}");
        assert_eq!(stderr.contains("selected no kernel"), options.ends_with("=rac"), "{stderr}");
    }
    // The checks for races, unset values and masks were off, or they would count here.
    assert_eq!(check_bugs(&["--checks=misaligned"]).report["left_out"]["filtered"], 2);
}

#[test]
fn limits_cut_the_reports_or_only_the_text() {
    for (option, printed, kept, summary) in [
        ("--max-errors=2", 2, 2, "2 findings (3 more past --max-errors)"),
        ("--print-limit=2", 2, 5, "and 3 more past --print-limit"),
        ("--print-limit=0", 5, 5, "5 findings\n"),
    ] {
        let checked = check_bugs(&[option, "--error-exitcode", "9"]);
        assert_eq!(kinds(&checked), KINDS[..kept].join(" "));
        let stderr = checked.ran.exits(9).stderr;
        assert!(stderr.matches("error[").count() == printed && stderr.contains(summary), "{stderr}");
    }
}

#[test]
fn a_log_file_takes_the_messages() {
    let folder = Folder::new();
    let mut command = folder.check(&["--log-file", "%q{JOB}%%.%p"], &program("-lineinfo"), &["race"]);
    let running = crate::support::Running::start(command.env("JOB", "night"));
    let name = format!("night%.{}", running.pid().as_raw_pid());
    assert_eq!(running.finish().exits(1).stderr, "");
    assert!(folder.read(&name).starts_with("error[race]") && folder.read(&name).contains("1 finding"));

    let ran = run(&mut folder.check(&["--log-file=log"], "./absent".as_ref(), &[])).exits(125);
    assert!(ran.stderr.contains("cannot run") && folder.read("log") == ran.stderr);
}

#[test]
fn generated_suppressions_outlast_edits_and_hide_nothing_new() {
    let folder = Folder::new();
    let (before, after) = (generated("bugs.cu", SOURCE), generated("bugs.cu", format!("\n\n{SOURCE}")));
    let [before, after] = [before, after].map(|source| nvcc(source, &["-lineinfo", "-g"]));
    run(&mut folder.check(&["--gen-suppressions=known", "--max-errors=1"], &before, &BUGS[1..])).exits(1);
    let ran = run(&mut folder.check(&["--suppressions=known"], &after, &BUGS[1..])).exits(0);
    assert_eq!(ran.stderr, "warpstep: no findings (4 suppressed)\n");

    let ran = run(&mut folder.check(&["--suppressions=known"], &after, &["race", "overrun"])).exits(1);
    assert!(ran.stderr.starts_with("error[out-of-bounds]") && ran.stderr.contains("-ex run -ex c --args"));
}

#[test]
fn each_key_of_a_suppression_must_match() {
    let folder = Folder::new();
    let line = format!("kind: race|line: {}", line_of("race"));
    for (entry, hidden) in [
        ("kind: *|kernel: overrun", "out-of-bounds"),
        ("kind: *|kernel: un*", "uninitialized"),
        ("kind: race|kernel: unset", ""),
        ("kind: *|call: cudaFree", "invalid-free"),
        ("kind: race|file: * é&.cu", "race"),
        ("kind: race|file: é&.cu", ""),
        ("kind: *|function: masked", "warp-mask"),
        (&line, "race"),
        ("kind: race|line: 1", ""),
        ("kind: *|code: __syncwarp( 1 );", "warp-mask"),
    ] {
        let text = format!("\u{feff}# known|warpstep-suppressions 1||  {entry}").replace('|', "\r\n");
        fs::write(folder.path("known"), text).unwrap();
        let checked = check_bugs(&["--suppressions", folder.path("known").to_str().unwrap()]);
        let expected: Vec<&str> = KINDS.into_iter().filter(|kind| *kind != hidden).collect();
        assert_eq!(kinds(&checked), expected.join(" "), "{entry}");
    }
}

#[test]
fn bad_options_are_refused_before_the_program_runs() {
    let folder = Folder::new();
    let refused = |options: &[&str], complaint: &str| {
        let ran = run(&mut folder.check(options, "echo".as_ref(), &["ran"])).exits(125);
        assert!(ran.stdout.is_empty() && ran.stderr.contains(complaint), "{ran:#?}");
    };
    for (text, complaint) in [
        ("kind: race", "line 1: the file must start with"),
        ("warpstep-suppressions 2", "upgrade warpstep"),
        ("warpstep-suppressions 1\nkernel: a", "line 2: each entry starts with `kind:`"),
        ("warpstep-suppressions 1\nkind: rase", "`rase` is no kind"),
        ("warpstep-suppressions 1\nkind: race\nkernal: a", "line 3: `kernal` is no key"),
        ("warpstep-suppressions 1\nkind: race\nfile: a\nfile: b", "already has a `file`"),
        ("w\0a\0", "UTF-16"),
    ] {
        fs::write(folder.path("known"), text).unwrap();
        refused(&["--suppressions=known"], complaint);
    }
    fs::write(folder.path("known"), "# mine").unwrap();
    refused(&["--suppressions=known", "--gen-suppressions=./known"], "a file of its own");
    assert_eq!(folder.read("known"), "# mine");
    refused(&["--suppressions=absent"], "cannot read the suppressions `absent`");
    refused(&["--html=no/page"], "cannot write the report `no/page`");
    refused(&["--checks=races"], "possible values");
    refused(&["--kernel-name=name=a"], "`name` is no key");
    refused(&["--kernel-name=regex=("], "--kernel-name");
    refused(&["--log-file=100%"], "write each %");
}
