//! The program gets what it would get without warpstep.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use super::{run_steps, script, subject};
use crate::support::{Checked, Running, check, compile, generated, run, warpstep};

#[test]
fn a_copy_or_a_symlink_works_from_any_folder() {
    let folder = tempfile::Builder::new().prefix("naïve: a folder").tempdir().unwrap();
    // Copied by another process: ours might fork with the file open, and then it could not be run.
    run(Command::new("cp").arg(warpstep(&[]).get_program()).arg(folder.path().join("copy"))).exits(0);
    std::os::unix::fs::symlink("copy", folder.path().join("link")).unwrap();
    for name in ["copy", "link"] {
        let mut command = Command::new(folder.path().join(name));
        command.args(["run", "--"]).arg(subject()).arg("kernel").current_dir("/").env_clear();
        let ran = run(&mut command).exits(0);
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("42\n", ""));
    }
}

#[test]
fn the_users_preload_and_library_path_are_kept() {
    let source = generated("greeting.c", "int getpid(void) { return 12345; }");
    let library = compile("libgreeting.so", Command::new("gcc").args(["-shared", "-fPIC"]).arg(source));
    let folder = library.parent().unwrap();
    let mut command = script(&["run"], r#"echo "$LD_LIBRARY_PATH"; exec "$0" kernel pid"#);
    let ran = run(command.env("LD_PRELOAD", "libgreeting.so").env("LD_LIBRARY_PATH", folder)).exits(0);
    assert_eq!(ran.stdout, format!("{}\n42\n12345\n", folder.display()));
}

#[test]
fn stdin_and_arguments_arrive_unchanged() {
    let mut command = script(&["run"], r#"cat; printf '%s|' "$@" | od -An -tx1"#);
    command.args([&b"\xff"[..], b"", b"--", b"-h", b"a b"].map(OsStr::from_bytes));
    let mut running = Running::start(&mut command);
    running.send("typed\n");
    assert_eq!(running.finish().exits(0).stdout, "typed\n ff 7c 7c 2d 2d 7c 2d 68 7c 61 20 62 7c\n");
}

#[test]
fn the_program_inherits_no_descriptor_or_signal_state_of_ours() {
    let probe = ["sh", "-c", "ls /proc/self/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"];
    // Signals 32 and 33 are the C library's own, and it changes them when a process starts its first thread.
    let under_nohup = |prefix: &[&OsStr]| {
        let output = run(Command::new("nohup").args(prefix).args(probe)).exits(0).stdout;
        let (rest, ignored) = output.trim_end().rsplit_once('\t').unwrap();
        (rest.to_owned(), u64::from_str_radix(ignored, 16).unwrap() & !(3 << 31))
    };
    assert_eq!(under_nohup(&[warpstep(&[]).get_program(), "run".as_ref(), "--".as_ref()]), under_nohup(&[]));
}

#[test]
fn the_exit_status_is_the_programs() {
    run(&mut run_steps(&["kernel", "7"])).exits(7);
    check(&[], subject(), &["kernel", "7"]).ran.exits(7);
    let crashed = run(&mut run_steps(&["crash"])).exits(128 + 11);
    assert!(crashed.stderr.contains("killed by signal 11"), "{}", crashed.stderr);
}

#[test]
fn a_launch_that_is_never_waited_for_is_checked_even_after_a_crash() {
    for (ending, complete) in [("0", true), ("crash", false)] {
        let checked = check(&[], subject(), &["bug", ending]);
        assert_eq!(checked.findings()[0]["kind"], "out-of-bounds");
        assert_eq!(checked.report["complete"], complete);
        checked.ran.exits(1);
    }
}

#[test]
fn the_processes_of_a_test_runner_share_one_report() {
    let report = tempfile::NamedTempFile::new().unwrap();
    // As under ctest: several at once, in another folder and session, with their output captured.
    let runner = r#"cd /; printf 'bug\nkernel\nbug\nkernel\nbug\n' | xargs -P 3 -n 1 setsid -w "$0" | sort"#;
    let ran = run(&mut script(&["check", "--json", report.path().to_str().unwrap()], runner)).exits(1);
    assert_eq!(ran.stdout, "42\n42\n");
    let checked = Checked::read(ran, report.path());
    assert_eq!(checked.findings().iter().map(|finding| finding["count"].clone()).collect::<Vec<_>>(), [3]);
}

#[test]
fn a_process_in_the_background_keeps_its_device() {
    // The script ends once the subject has connected, and the subject goes on when stdin closes.
    let text =
        r#"exec 3<&0; { "$0" pid read kernel <&3 & } | { read -r _; exec 4<&0; cat <&4 & }; echo ending"#;
    let mut running = Running::start(&mut script(&["run"], text));
    assert_eq!(running.line(), "ending");
    assert_eq!(running.finish().exits(0).stdout, "42\n");
}

#[test]
fn the_log_has_each_call_and_a_file_for_each_process() {
    let folder = tempfile::tempdir().unwrap();
    let twice = r#""$0" pid kernel; "$0" pid"#;
    let ran = run(script(&["run", "--log", "100%%.%p"], twice).current_dir(&folder)).exits(0);
    let [first, _, second] = ran.stdout.lines().collect::<Vec<_>>()[..] else { panic!("{ran:?}") };
    let read = |name: String| fs::read_to_string(folder.path().join(name)).unwrap();
    let (first, second) = (read(format!("100%.{first}")), read(format!("100%.{second}")));
    assert!(
        first.lines().any(|line| line.contains("cudaMalloc(") && line.contains("cudaSuccess")),
        "{first}"
    );
    assert!(first.contains("cudaMemcpy(") && !second.contains("cudaMemcpy("), "{second}");

    run(script(&["check", "--log", "all"], twice).current_dir(&folder)).exits(0);
    assert_eq!(read("all".to_owned()).matches("cudaMalloc(").count(), 2);
}
