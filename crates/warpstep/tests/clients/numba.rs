//! numba-cuda, unmodified.

use std::path::Path;
use std::sync::LazyLock;

use super::Script;
use crate::support::{Checked, at_home, check_python, python, run, warpstep};

static NUMBA: LazyLock<Script> = LazyLock::new(|| Script::new("numba"));

#[test]
fn computes_what_numpy_does() {
    NUMBA.is_correct(&["--leak-check"]);
}

#[test]
fn bugs_are_found_at_their_python_lines() {
    let checked = NUMBA.check(&[], "bugs");
    let expected = [
        "out-of-bounds, read, call, allocation, launch",
        "out-of-bounds, shared",
        "out-of-bounds, local",
        "race, store, load",
        "uninitialized, unset",
        "out-of-bounds, read, call, pooled",
    ];
    assert_eq!(NUMBA.findings(&checked), expected, "{}", checked.ran.stderr);
    let findings = checked.findings();
    assert_eq!((&findings[0]["kernel"], &findings[0]["count"]), (&"shift".into(), &2.into()));
    assert_eq!(findings[0]["locations"][0]["function"], "following");
    assert_eq!([1, 2].map(|index| &findings[index]["object"]["name"]), ["tile", "own"]);
    assert!(checked.ran.stderr.contains("note: the kernel was launched here"));
}

#[test]
fn numbas_own_ways_with_memory_hide_no_bug() {
    let checked = NUMBA.check(&["--strict"], "hidden");
    let found = NUMBA.findings(&checked);
    let expected =
        ["out-of-bounds, allocated", "uninitialized, zeros", "use-after-free, axis, freed", "assert, axis"];
    assert_eq!(found, expected, "{}", checked.ran.stderr);
    assert_eq!(checked.findings()[3]["count"], 1);
}

#[test]
fn workers_share_one_report() {
    let script = NUMBA.0.to_str().unwrap();
    let under_pytest = check_python(&[], &["-m", "pytest", "-n", "2", "-p", "no:cacheprovider", script]);
    assert!(under_pytest.ran.stdout.contains("2 failed"), "{:#?}", under_pytest.ran);
    let mut findings = [NUMBA.findings(&NUMBA.check(&[], "workers")), NUMBA.findings(&under_pytest)].concat();
    findings.sort();
    assert_eq!(
        findings,
        ["first test", "fork", "second test", "spawn"].map(|it| format!("out-of-bounds, {it}"))
    );
}

/// Without warpstep's adapters, Numba uses its cache as it would with a GPU.
#[test]
fn the_cache_serves_warpstep_and_a_gpu_apart() {
    let home = tempfile::tempdir().unwrap();
    let unadapted = "import runpy, sys; sys.modules['warpstep_clients'].AFTER.clear(); \
                     runpy.run_path(sys.argv.pop(1), run_name='__main__')";
    let unadapted = ["-c", unadapted];
    let hits_and_lines = |options: &[&str]| {
        let (report, mut command) = (home.path().join("report.json"), warpstep(&["check", "--json"]));
        command.arg(&report).arg("--").arg(python()).args(options).args([&NUMBA.0, Path::new("cached")]);
        let checked = Checked::read(run(at_home(&mut command, home.path())).exits(1), &report);
        let has_line = NUMBA.findings(&checked) == ["out-of-bounds, cached"];
        (checked.ran.stdout, has_line)
    };
    assert_eq!(hits_and_lines(&unadapted), ("hits: 0\n".into(), false));
    assert_eq!(hits_and_lines(&[]), ("hits: 0\n".into(), true));
    assert_eq!(hits_and_lines(&unadapted), ("hits: 1\n".into(), false));
    std::fs::remove_dir_all(home.path().join(".cache/warpstep")).unwrap();
    assert_eq!(hits_and_lines(&[]), ("hits: 1\n".into(), true));
}
