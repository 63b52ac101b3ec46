//! Bounds inside an allocation, the poison in unset memory, and calls that must be refused.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Checked, check, fixture, nvcc, run, toolkit, warpstep};

/// Each finding's kind and message.
fn told(checked: &Checked) -> Vec<String> {
    let text = |finding: &Value, key| finding[key].as_str().unwrap().to_owned();
    checked.findings().iter().map(|it| format!("{}: {}", text(it, "kind"), text(it, "message"))).collect()
}

fn lines_with(file: &str, mark: &str) -> Vec<(u64, String)> {
    let source = std::fs::read_to_string(fixture(file)).unwrap();
    (1..)
        .zip(source.lines())
        .filter_map(|(line, text)| Some((line, text.split_once(mark)?.1.to_owned())))
        .collect()
}

/// Records without checks, and checks the recording.
fn replayed(program: &Path, args: &[&str]) -> Checked {
    let file = tempfile::NamedTempFile::new().unwrap();
    run(warpstep(&["record", "-o"]).arg(file.path()).arg("--").arg(program).args(args));
    let checked = check(&[], file.path(), &[]);
    assert!(!checked.ran.stderr.contains("diverge"), "{}", checked.ran.stderr);
    checked
}

#[test]
fn an_array_in_a_structure_has_its_own_bounds() {
    let program = nvcc("bounds/members.cu", &["-G", "-w"]);
    let good = check(&[], &program, &["0"]);
    assert!(good.findings().is_empty() && good.ran.status == 0, "{}", good.ran.stderr);
    for bad in [check(&[], &program, &["1"]), replayed(&program, &["1"])] {
        let blamed = |finding: &Value| {
            let mut places = finding["locations"].as_array().unwrap().iter();
            let own = places.find(|place| place["file"].as_str().unwrap().ends_with("members.cu")).unwrap();
            assert_eq!(
                [&finding["kind"], &finding["object"]["kind"]],
                ["out-of-bounds", "member"],
                "{finding}"
            );
            (own["line"].as_u64().unwrap(), finding["object"]["name"].as_str().unwrap().to_owned())
        };
        let wanted = BTreeSet::from_iter(lines_with("bounds/members.cu", "  // member: "));
        assert_eq!(BTreeSet::from_iter(bad.findings().iter().map(blamed)), wanted);
    }
    run(warpstep(&["run", "--"]).arg(&program).arg("1")).exits(0);
}

fn pools() -> PathBuf {
    let headers = xtask::toolkit::nvtx_headers().unwrap();
    nvcc("bounds/pools.cu", &["-lineinfo", "-g", "-I", headers.to_str().unwrap()])
}

#[test]
fn declared_regions_have_bounds_lifetimes_and_permissions() {
    #[rustfmt::skip]
    let scenarios = [
        ("gap", "out-of-bounds: write of 4 bytes just past the end of the 160-byte suballocation `weights`"),
        ("neighbour", "out-of-bounds: write of 4 bytes just past the end of the 256-byte suballocation"),
        ("backwards", "out-of-bounds: write of 4 bytes starts 4 bytes before the 256-byte suballocation"),
        ("from_the_start", "out-of-bounds: write of 4 bytes just past the end of the 160-byte suballocation"),
        ("resized", "out-of-bounds: write of 4 bytes just past the end of the 192-byte suballocation"),
        ("freed", "use-after-free: write of 4 bytes in the 256-byte suballocation that was freed"),
        ("by_handle", "use-after-free: write of 4 bytes in the 32-byte suballocation that was freed"),
        ("reset", "use-after-free: write of 4 bytes in the 256-byte suballocation that was freed"),
        ("queued", "use-after-free: read of 4 bytes in the 256-byte suballocation that was freed"),
        ("stale", "uninitialized: an unset value from"),
        ("nested", "out-of-bounds: write of 4 bytes just past the end of the 32-byte suballocation"),
        ("layout", "out-of-bounds: write of 4 bytes at offset 0 of the 256-byte pool, where there is no"),
        ("copy", "out-of-bounds: cudaMemcpy: read of 164 bytes runs 4 bytes over the end of the 160-byte"),
        ("read_only", "read-only: write of 4 bytes to the 256-byte suballocation"),
        ("write_only", "write-only: read of 4 bytes from the 256-byte suballocation"),
        ("atomic", "no-access: atomic access of 4 bytes in the 256-byte device allocation, whose permissions"),
        ("device", "read-only: write of 4 bytes to the 256-byte suballocation"),
        ("peers", "read-only: write of 4 bytes to the 256-byte device allocation"),
        ("bound", "no-access: write of 4 bytes in the 160-byte suballocation, whose permissions"),
        ("marked", "uninitialized: an unset value from the 256-byte device allocation"),
    ];
    let (program, mut complaints) = (pools(), Vec::new());
    for (name, wanted) in scenarios {
        let (good, bad) = (check(&[], &program, &[name, "good"]), check(&[], &program, &[name, "bad"]));
        let is_clean = good.ran.status == 0 && good.report.get("notes").is_none();
        if !is_clean || !matches!(&told(&bad)[..], [only] if only.starts_with(wanted)) {
            complaints.push(format!("{name}: {}{:?}", good.ran.stderr, told(&bad)));
        }
        if matches!(name, "gap" | "neighbour" | "stale" | "bound") {
            assert_eq!(told(&replayed(&program, &[name, "bad"])), told(&bad));
        }
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
    run(warpstep(&["run", "--"]).arg(&program).args(["gap", "bad"])).exits(0);
    let ignored = check(&[], &program, &["outside", "bad"]).ran.exits(0).stderr;
    assert!(ignored.contains("nvtxMemRegionsRegister was ignored: the region is not within"), "{ignored}");
}

fn poison() -> PathBuf {
    nvcc("bounds/poison.cu", &["-lineinfo", "-g", "-w"])
}

#[test]
fn unset_memory_reads_as_nan_in_every_format() {
    assert_eq!(check(&[], poison(), &["everywhere"]).ran.exits(0).stdout, "111111 111 1 111\n");
    assert_eq!(replayed(&poison(), &["everywhere"]).findings().len(), 0);
    assert_eq!(run(warpstep(&["run", "--"]).arg(poison()).arg("everywhere")).stdout, "000000 010 0 000\n");
}

#[test]
fn a_copy_of_unset_bytes_is_named_if_the_program_fails_and_found_if_checks_are_strict() {
    let line = lines_with("bounds/poison.cu", "// the copy")[0].0;
    let message =
        "cudaMemcpy copies unset bytes to the host, first at offset 128 of the 256-byte device allocation";
    let note = format!("poison.cu:{line}: {message}");
    for failed in
        [check(&[], poison(), &["whole"]), check(&[], poison(), &["pinned"]), replayed(&poison(), &["whole"])]
    {
        let notes = failed.report["notes"].as_array().unwrap();
        assert!(notes.len() == 1 && notes[0].as_str().unwrap().ends_with(&note), "{notes:?}");
        assert!(failed.findings().is_empty() && failed.ran.exits(1).stderr.contains(&note));
    }
    assert_eq!(check(&[], poison(), &["part"]).ran.exits(0).stderr, "warpstep: no findings\n");
    let strict = check(&["--strict"], poison(), &["part"]);
    assert_eq!(told(&strict), [format!("uninitialized: {message}")]);
    assert_eq!(strict.findings()[0]["locations"][0]["line"], line);
}

#[test]
fn a_bit_stays_unset_beside_one_that_is_set() {
    assert_eq!(told(&check(&[], poison(), &["bits", "good"])), [""; 0]);
    let bad = told(&check(&[], poison(), &["bits", "bad"]));
    assert_eq!(bad, ["uninitialized: an unset value from the 256-byte device allocation decides a branch"]);
}

#[test]
fn documented_refusals_hold_and_registers_are_ptxass() {
    let source = fixture("bounds/refusals.cu");
    let mut compiler = toolkit().nvcc();
    let log =
        run(compiler.args(["-arch=sm_80", "-cubin", "-Xptxas=-v", "-w", "-o", "/dev/null"]).arg(&source))
            .stderr;
    let used = log.split_once("'hungry'").and_then(|(_, rest)| rest.split_once("Used ")?.1.split_once(' '));
    let registers: u32 = used.unwrap().0.parse().unwrap();
    assert!(registers > 64, "{registers} would fit any block");
    let output = |target: &str, toolkit: &Path| {
        let mut command = warpstep(&["run", "--"]);
        command.arg(nvcc(&source, &[target, "-w"])).env("CUDA_HOME", toolkit);
        run(&mut command).exits(0).stdout
    };
    assert_eq!(output("-arch=sm_80", Path::new("/")), format!("{registers} registers\n"));
    assert_eq!(output("-arch=compute_80", &toolkit().root), format!("{registers} registers\n"));
}
