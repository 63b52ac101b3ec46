//! The OMPD library under a debugger written in C, and OpenMP in `warpstep debug`.

mod sessions;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{compile, fixture, generated, offloaded, run, warpstep};

/// What the driver's program starts with, and what the library should then say of it.
const ENVIRONMENT: [(&str, &str); 11] = [
    ("OMP_NUM_THREADS", "5"),
    ("OMP_DYNAMIC", "false"),
    ("OMP_THREAD_LIMIT", "40"),
    ("OMP_MAX_ACTIVE_LEVELS", "4"),
    ("OMP_SCHEDULE", "guided,12"),
    ("OMP_NUM_TEAMS", "6"),
    ("OMP_TEAMS_THREAD_LIMIT", "11"),
    ("OMP_CANCELLATION", "true"),
    ("OMP_MAX_TASK_PRIORITY", "13"),
    ("OMP_AFFINITY_FORMAT", "thread %n é"),
    ("OMP_ALLOCATOR", "omp_large_cap_mem_alloc"),
];

/// The library as a user gets it.
fn library() -> PathBuf {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("lib ömpd.so");
    run(warpstep(&["libompd"]).arg(&file)).exits(0);
    generated("libompd.so", std::fs::read(file).unwrap())
}

fn llvm_file(path: &str) -> PathBuf {
    Path::new(run(Command::new("clang-22").arg("-print-resource-dir")).exits(0).stdout.trim()).join(path)
}

fn driver(scenario: &str) -> Command {
    let (library, mut gcc) = (library(), Command::new("gcc-12"));
    gcc.args(["-g", "-fopenmp", "-foffload=disable", "-idirafter"]).arg(llvm_file("include"));
    let mut driver = Command::new(compile("driver", gcc.arg(fixture("ompd/driver.c")).arg(&library)));
    driver.arg(scenario).env("LD_LIBRARY_PATH", library.parent().unwrap());
    driver.envs(ENVIRONMENT).env("OMP_WAIT_POLICY", "passive");
    driver
}

#[track_caller]
fn agrees_on_the_host(driver: &mut Command, version: &str) {
    let said = run(driver).exits(0).stdout;
    assert_eq!(said.lines().next(), Some(version));
    let settings = ENVIRONMENT.map(|(name, value)| format!("{name}={value}"));
    for line in
        settings.iter().map(String::as_str).chain(["0x20 ompt_state_wait_taskwait", "0x100 ompt_state_idle"])
    {
        assert!(said.lines().any(|own| own == line), "no {line} in:\n{said}");
    }
}

#[test]
fn host_threads_are_as_they_say() {
    agrees_on_the_host(&mut driver("host"), "libgomp of GCC 12, OpenMP 201511 (201511)");
}

/// The first was built for size, so its code differs too.
#[test]
fn so_are_those_of_newer_releases() {
    for (release, version) in [
        ("13.1.0", "libgomp of GCC 13, OpenMP 201511 (201511)"),
        ("16.2.0", "libgomp of GCC 16, OpenMP 202111 (202111)"),
    ] {
        agrees_on_the_host(
            driver("host").env("LD_PRELOAD", xtask::conda::libgomp(release).unwrap()),
            version,
        );
    }
}

#[test]
fn device_threads_are_as_they_say() {
    let mut driver = driver("device");
    driver.arg(warpstep(&[]).get_program()).arg(offloaded("gcc-12", "ompd/teams.c", &[]));
    let said = run(&mut driver).exits(0).stdout;
    assert!(said.starts_with("libgomp of GCC 12,") && said.contains("\nOMP_NUM_THREADS=4\n"), "{said}");
    assert!(said.ends_with("\n16 records\n"), "{said}");
}

#[test]
fn each_misuse_has_its_code() {
    run(&mut driver("errors")).exits(0);
}

#[test]
fn an_unknown_runtime_is_incompatible() {
    for other in [xtask::conda::libgomp("11.4.0").unwrap(), llvm_file("../../libomp.so"), "libm.so.6".into()]
    {
        run(driver("unknown").arg(other)).exits(0);
    }
}

#[test]
fn corrupt_memory_causes_no_crash_hang_or_leak() {
    run(&mut driver("noise")).exits(0);
}

#[test]
fn a_file_that_cannot_be_written_is_named() {
    let failed = run(&mut warpstep(&["libompd", "/no such folder/libompd.so"])).exits(125);
    assert!(failed.stderr.contains("cannot write /no such folder/libompd.so"), "{}", failed.stderr);
}
