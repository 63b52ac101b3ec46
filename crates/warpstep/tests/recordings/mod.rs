//! `record`, and `check` and `debug` on what it writes. A live `check` gives the expected findings.

mod backwards;
mod format;
mod hostile;
mod launches;
mod placed;
mod stores;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Checked, Ran, at_home, fixture, nvcc, offloaded, python, run, warpstep};

fn program() -> PathBuf {
    nvcc("recordings/scenarios.cu", &["-g", "-G"])
}

/// A recording in a folder of its own.
struct Recorded {
    folder: TempDir,
    path: PathBuf,
}

impl Recorded {
    fn blank() -> Recorded {
        let folder = tempfile::tempdir().unwrap();
        Recorded { path: folder.path().join("a run é.wsr"), folder }
    }

    fn command(&self, options: &[&str], program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = warpstep(&["record", "--jobs", "1", "-o"]);
        command.arg(&self.path).args(options).arg("--").arg(program).args(args);
        command
    }

    fn scenario(args: &[&str], status: i32) -> Recorded {
        let recorded = Recorded::blank();
        run(&mut recorded.command(&[], program(), args)).exits(status);
        recorded
    }

    fn check(&self, options: &[&str]) -> Checked {
        check(options, &self.path, &[])
    }

    fn debug(&self, commands: &[&str]) -> Ran {
        debug(&self.path, commands)
    }

    /// Replays it, and expects what the program's own check gave.
    #[track_caller]
    fn assert_like(&self, live: &Checked, options: &[&str]) -> Checked {
        let replayed = self.check(options);
        assert!(!replayed.ran.stderr.contains("diverge"), "{}", replayed.ran.stderr);
        assert_eq!(without_addresses(&replayed.report), without_addresses(&live.report));
        assert_eq!(replayed.ran.status, live.ran.status);
        replayed
    }
}

fn debug(recording: &Path, commands: &[&str]) -> Ran {
    let commands = commands.iter().flat_map(|command| ["-ex", command]);
    run(warpstep(&["debug", "-batch"]).args(commands).arg(recording))
}

/// On one thread even a program with a race does the same in every run.
fn check(options: &[&str], program: impl AsRef<OsStr>, args: &[&str]) -> Checked {
    crate::support::check(&[&["--jobs", "1"], options].concat(), program, args)
}

/// Whether a program's recording gives the report that the program does, once that has been deleted.
pub fn replays_alike(program: &Path) -> bool {
    replays_alike_with(program, &[])
}

pub fn replays_alike_with(program: &Path, args: &[&str]) -> bool {
    let recorded = Recorded::blank();
    let copy = recorded.folder.path().join("app");
    fs::copy(program, &copy).unwrap();
    let live = check(&[], &copy, args);
    run(&mut recorded.command(&[], &copy, args));
    fs::remove_file(copy).unwrap();
    let replayed = recorded.check(&[]);
    (!replayed.ran.stderr.contains("diverge") || !live.findings().is_empty())
        && without_addresses(&replayed.report) == without_addresses(&live.report)
}

/// The host's addresses differ from run to run. They lie above the device's.
fn without_addresses(report: &Value) -> String {
    let address = regex_lite::Regex::new(r"0x[5-7][0-9a-f]{11}\b").unwrap();
    address.replace_all(&report.to_string(), "HOST").into()
}

fn kinds(checked: &Checked) -> Vec<&str> {
    checked.findings().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[test]
fn a_recording_needs_neither_the_program_nor_its_source() {
    // The build names a folder that exists only while the program is checked and recorded.
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("deleted sources");
    let source = folder.join("gone.cu");
    fs::create_dir_all(&folder).unwrap();
    fs::copy(fixture("recordings/scenarios.cu"), &source).unwrap();
    let app = folder.join("app");
    fs::copy(nvcc(&source, &["-g", "-lineinfo"]), &app).unwrap();
    let (recorded, while_checking) = (Recorded::blank(), Recorded::blank());
    let live = check(&["--leak-check", "--record", while_checking.path.to_str().unwrap()], &app, &["bugs"]);
    run(recorded.command(&[], &app, &["bugs", "an-argument"]).env("TOKEN", "a-secret")).exits(3);
    fs::remove_dir_all(&folder).unwrap();

    for kind in ["out-of-bounds", "invalid-free", "uninitialized", "race", "host-pointer", "leak"] {
        assert!(kinds(&live).contains(&kind), "{kind}: {}", live.ran.stderr);
    }
    for recording in [&recorded, &while_checking] {
        let Ran { stdout, stderr, .. } = recording.assert_like(&live, &["--leak-check"]).ran;
        assert_eq!(stdout, live.ran.stdout);
        assert!(
            stderr.contains("data[*index + threadIdx.x] += 1;") && stderr.contains("cudaFree(data + 1);")
        );
    }
    assert!(recorded.debug(&["list twice"]).exits(0).stdout.contains("int doubled = data[i] * 2;"));
    let content = format::content(&recorded.path);
    assert!(
        content.contains("cudaFree") && !content.contains("a-secret") && !content.contains("an-argument")
    );
    let listed = run(warpstep(&["inspect"]).arg(&recorded.path)).exits(0);
    assert!(listed.stdout.contains("twice(int*)") && listed.stderr.contains("10 launches"), "{listed:?}");
}

#[test]
fn the_hosts_own_stores_and_timing_are_replayed() {
    for (scenario, printed) in
        [("shared", "first is 5\n"), ("flag", "first is 210\n"), ("threads", "first is 0\n")]
    {
        let live = check(&[], program(), &[scenario]);
        assert_eq!(live.findings().is_empty(), scenario != "shared");
        let recorded = Recorded::scenario(&[scenario], 0);
        assert_eq!(recorded.assert_like(&live, &[]).ran.stdout, printed);
    }
}

#[test]
fn a_crash_and_several_processes_are_replayed() {
    let (recorded, program) = (Recorded::blank(), program());
    let script = ["-c", "\"$0\" chain; exec \"$0\" aborts 3", program.to_str().unwrap()];
    run(&mut recorded.command(&[], "sh", &script)).exits(134);
    let replayed = recorded.assert_like(&check(&[], "sh", &script), &[]);
    assert_eq!((replayed.findings().len(), &replayed.report["exit_status"]), (4, &134.into()));
}

#[test]
fn openmp_keeps_its_constructs_and_variables() {
    let libraries = ["-O0", "-foffload-options=-lm -latomic", "-lm"];
    let (program, recorded) = (offloaded("gcc-12", "openmp/mistakes.c", &libraries), Recorded::blank());
    let copy = recorded.folder.path().join("mistakes");
    fs::copy(program, &copy).unwrap();
    let live = check(&["--record", recorded.path.to_str().unwrap()], &copy, &["sum_in_teams"]);
    fs::remove_file(copy).unwrap();
    assert!(!recorded.assert_like(&live, &[]).findings().is_empty());
    let shown = recorded.debug(&["run", "info omp maps", "print a[7]", "omp team 2"]).exits(0);
    assert!(shown.stdout.contains("$1 = 7") && shown.stdout.contains("OpenMP team 2"), "{shown:?}");
    assert!(shown.stderr.contains("which a recording doesn't have"), "{shown:?}");
}

#[test]
fn python_keeps_its_frames_and_variables() {
    let recorded = Recorded::blank();
    let script = recorded.folder.path().join("app.py");
    let text = "import numpy\nfrom numba import cuda\n\n@cuda.jit\ndef spill(out):\n    i = cuda.grid(1)\n    \
                out[i] = i\n\nspill[1, 9](cuda.to_device(numpy.zeros(8)))\n";
    fs::write(&script, text).unwrap();
    let mut record = recorded.command(&["--debug-info"], python(), &["app.py"]);
    run(at_home(&mut record, recorded.folder.path())).exits(0);
    fs::remove_file(script).unwrap();
    let checked = recorded.check(&[]);
    assert_eq!(kinds(&checked), ["out-of-bounds"]);
    assert!(checked.ran.stderr.contains("out[i] = i") && checked.ran.stderr.contains("spill[1, 9]"));
    let shown = recorded.debug(&["run", "print i", "backtrace"]).exits(0);
    assert!(shown.stdout.contains("$1 = 8") && shown.stdout.contains("app.py:9"), "{shown:?}");
}

#[test]
fn a_replay_says_when_it_diverges() {
    for (args, how) in [(&["racy"][..], "cudaMemcpy at "), (&["racy", "managed"], "managed or pinned memory")]
    {
        let recorded = Recorded::blank();
        run(&mut recorded.command(&["--seed", "1"], program(), args)).exits(0);
        let said = |seed: &[&str]| recorded.check(seed).ran.stderr;
        assert!(!said(&[]).contains("diverges"));
        let said = said(&["--seed", "2"]);
        assert!(
            said.contains(&format!("diverges from the recording after launch 1 (`last_wins`): {how}")),
            "{said}"
        );
    }
    let edited = Recorded::scenario(&["chain"], 0).debug(&[
        "tbreak show",
        "run",
        "print *(int *)data = 1",
        "c",
        "c",
        "c",
    ]);
    assert!(edited.stderr.contains("reads back other bytes than the program got"), "{edited:?}");
}

#[test]
fn merged_shards_equal_the_whole() {
    let (recorded, program) = (Recorded::blank(), program());
    let script = ["-c", "\"$0\" chain; \"$0\" bugs", program.to_str().unwrap()];
    run(&mut recorded.command(&[], "sh", &script)).exits(3);
    let in_folder = |words: &[&str]| run(warpstep(words).current_dir(recorded.folder.path()));
    let check = |name: &str, shard: &[&str]| {
        let (json, lcov) = (format!("{name}.json"), format!("{name}.info"));
        let words =
            ["check", recorded.path.to_str().unwrap(), "--leak-check", "--json", &json, "--coverage", &lcov];
        in_folder(&[&words, shard, &["--jobs", "1"]].concat());
        json
    };
    let results = |name: &str| {
        let read =
            |end: &str| fs::read_to_string(recorded.folder.path().join(format!("{name}.{end}"))).unwrap();
        let report: Value = serde_json::from_str(&read("json")).unwrap();
        (report["findings"].as_array().unwrap().clone(), report["exit_status"].clone(), read("info"))
    };
    check("whole", &[]);
    // There are 15 launches, so the last count gives each a shard, and leaves one with nothing.
    for count in [2, 16] {
        let shard = |index| check(&format!("shard{index}"), &["--shard", &format!("{index}/{count}")]);
        let shards: Vec<String> = (1..=count).rev().map(shard).collect();
        assert!(results("shard2").0.len() < results("whole").0.len());
        let merge = ["report", "merge", "--json", "merged.json", "--coverage", "merged.info"];
        in_folder(&Vec::from_iter(merge.into_iter().chain(shards.iter().map(String::as_str)))).exits(1);
        assert_eq!(results("merged"), results("whole"));
    }
}

#[test]
fn mistaken_commands_are_refused() {
    let (recorded, program) = (Recorded::scenario(&["chain"], 0), program());
    let (file, program) = (recorded.path.to_str().unwrap(), program.to_str().unwrap());
    let before = fs::read(file).unwrap();
    for (words, reason) in [
        (&["run", file][..], "is a recording"),
        (&["record", "-o", file, file], "is a recording"),
        (&["record", "-o", file, "cat", file], "names that file"),
        (&["record", "-o", "/dev/full", program, "chain"], "No space left on device"),
        (&["record", "-o", "/no/such/folder", program], "cannot write the recording"),
        (&["check", "--json", file, file], "a run é.wsr"),
        (&["check", "--", file, "chain"], "takes no arguments"),
        (&["check", file, "true"], "takes no arguments"),
        (&["check", "--arch", "sm_90", file], "--arch can't change"),
        (&["check", "--shard", "1/2", program], "is none"),
        (&["check", "--shard", "0/2", file], "from 1 to N"),
        (&["check", file, "--shard", "3/2"], "from 1 to N"),
    ] {
        let ran = run(&mut warpstep(words)).exits(125);
        assert!(ran.stderr.contains(reason), "{words:?}: {}", ran.stderr);
    }
    assert_eq!(fs::read(file).unwrap(), before);
}
